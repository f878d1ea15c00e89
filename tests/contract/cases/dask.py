from fastml.dask import KMeans, RandomForestClassifier, RandomForestRegressor
from tests.contract.cases.kmeans import RANDOM_START
from tests.contract.cases.trees import RESAMPLED
from tests.contract.catalogue import Case

# These check the path for data in memory. tests/dask takes the same cases through Dask.
CASES = [
    Case(KMeans(3), RANDOM_START),
    Case(RandomForestClassifier(5), RESAMPLED),
    Case(RandomForestRegressor(5), RESAMPLED),
]
