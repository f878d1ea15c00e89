"""What the maps that are built on a neighbour search share."""

from typing import Any

import numpy as np

from fastml._protocol.ecosystem import ClassNamePrefixFeaturesOutMixin, Tags, TransformerMixin
from fastml._protocol.estimator import Estimator
from fastml._protocol.state import require
from fastml.neighbors import NearestNeighbors


class NeighborMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A map that keeps its training rows, to find the neighbours of new ones."""

    metric: str
    embedding_: np.ndarray

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _check_search(self, search: Any) -> int:
        """Vet a stored search and the map of its rows, and return their number."""
        require(isinstance(search, NearestNeighbors), "the search is a NearestNeighbors")
        shape = np.shape(self.embedding_)
        is_whole = len(shape) == 2 and shape[0] == search.n_samples_fit_ and shape[1] > 0
        require(is_whole, "embedding_ has a row for each training row")
        return shape[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
