"""Exact nearest-neighbour search, and the estimators built on it."""

from fastml.neighbors._classification import KNeighborsClassifier, RadiusNeighborsClassifier
from fastml.neighbors._graph import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from fastml.neighbors._kd_tree import BallTree, KDTree
from fastml.neighbors._lof import LocalOutlierFactor
from fastml.neighbors._nearest_centroid import NearestCentroid
from fastml.neighbors._regression import KNeighborsRegressor, RadiusNeighborsRegressor
from fastml.neighbors._unsupervised import NearestNeighbors

__all__ = [
    "BallTree",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestCentroid",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
