from fastml.outliers import ClusterDetector, OutliernessRatio, ZScoreDetector
from tests.contract.catalogue import Case

CASES = [
    Case(ClusterDetector(3)),
    Case(ClusterDetector(2, method="mixture")),
    Case(OutliernessRatio(5)),
    Case(ZScoreDetector(2.0)),
    Case(ZScoreDetector(robust=True, contamination=0.1)),
]
