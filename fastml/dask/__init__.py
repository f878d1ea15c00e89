"""Estimators that learn from Dask arrays and frames, and lazy predictions from any model."""

try:
    import dask.array
    import dask.dataframe  # noqa: F401
except ImportError as error:
    raise ImportError("fastml.dask needs Dask. Run: pip install 'fastml[dask]'") from error

from fastml.dask._forest import RandomForestClassifier, RandomForestRegressor
from fastml.dask._kmeans import KMeans
from fastml.dask._lazy import predict, predict_proba, transform
from fastml.dask._linear import LinearRegression, LogisticRegression, Ridge
from fastml.dask._naive_bayes import GaussianNB
from fastml.dask._neighbors import NearestNeighbors
from fastml.dask._pca import PCA

__all__ = [
    "PCA",
    "GaussianNB",
    "KMeans",
    "LinearRegression",
    "LogisticRegression",
    "NearestNeighbors",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "predict",
    "predict_proba",
    "transform",
]
