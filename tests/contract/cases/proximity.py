from fastml.cluster import DBSCAN, AgglomerativeClustering, ConsensusClustering
from tests.contract.catalogue import Case

CASES = [
    Case(AgglomerativeClustering()),
    Case(ConsensusClustering(3, n_runs=3, n_init=2)),
    Case(DBSCAN()),
]
