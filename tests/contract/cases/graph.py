from fastml.cluster import SpectralClustering
from fastml.manifold import SpectralEmbedding
from fastml.semi_supervised import LabelPropagation, LabelSpreading
from tests.contract.catalogue import Case

CASES = [
    Case(SpectralClustering(3, n_init=2, gamma=0.005)),
    Case(SpectralClustering(3, affinity="nearest_neighbors", n_neighbors=5, assign_labels="sweep")),
    Case(SpectralEmbedding(n_neighbors=8)),
    Case(LabelPropagation()),
    Case(LabelSpreading("knn", n_neighbors=3)),
]
