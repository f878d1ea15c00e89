from fastml.cluster import KMeans, KMedoids, MiniBatchKMeans
from tests.contract.catalogue import Case

RANDOM_START = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "the start is drawn by row order, so weights equal repeats only in distribution",
)

CASES = [
    Case(KMeans(3), RANDOM_START),
    Case(KMeans(3, metric="cosine", init="random-partition", n_init=2), RANDOM_START),
    Case(MiniBatchKMeans(3, max_iter=5), RANDOM_START),
    Case(KMedoids(3), RANDOM_START),
]
