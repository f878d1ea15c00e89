"""Exact neighbour search: one index, which walks a k-d tree or scans, whichever is faster."""

from fastml._algorithms.neighbors.index import Index, build_index
from fastml._algorithms.neighbors.metric import EUCLIDEAN, Metric
from fastml._algorithms.neighbors.queries import count_within, distances_to, nearest, within
from fastml._algorithms.neighbors.results import Nearest, Within

__all__ = [
    "EUCLIDEAN",
    "Index",
    "Metric",
    "Nearest",
    "Within",
    "build_index",
    "count_within",
    "distances_to",
    "nearest",
    "within",
]
