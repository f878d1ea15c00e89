"""Neighbour search on Dask."""

from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from scipy import sparse

import fastml.neighbors
from fastml._algorithms.blockwise.neighbors import (
    merge_nearest,
    merge_within,
    nearest_in,
    within_in,
)
from fastml._algorithms.blockwise.passes import Block, added
from fastml._algorithms.neighbors import Index, Metric, Nearest, Within, build_index
from fastml._algorithms.neighbors.results import sort_runs
from fastml._protocol.distances import check_metric
from fastml._protocol.estimator import fitted
from fastml._protocol.parameters import integer
from fastml._runtime.memory import require_memory
from fastml.dask._base import DaskEstimator
from fastml.dask._blocks import Blocks, require_rows
from fastml.dask._graphs import as_array, computed, held, is_dask, merged, task


class NearestNeighbors(DaskEstimator, fastml.neighbors.NearestNeighbors):
    """Exact neighbour search in a Dask array or frame, from an index for each block.

    The indexes stay on the workers. They hold the rows, so `to_local`, `fastml.save` and pickle
    have to gather those.

    Parameters
    ----------
    n_neighbors, radius, metric, p, metric_params : as for `fastml.neighbors.NearestNeighbors`
        On Dask, `metric` cannot be "precomputed".
    algorithm, leaf_size, eps, boxsize : as for the same
    n_jobs : int, default=None
        On Dask, the threads of each task. None is one.

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import NearestNeighbors
    >>> X = da.from_array([[0, 0], [3, 4], [9, 9]], chunks=(1, 2))
    >>> NearestNeighbors(n_neighbors=2).fit(X).kneighbors([[0, 4]])
    (array([[3., 4.]]), array([[1, 0]]))
    """

    _on_workers = "_blocks_", "_indexes_"

    def _fit_blocks(self, blocks: Blocks) -> None:
        if self.metric == "precomputed":
            raise ValueError('On Dask, metric cannot be "precomputed". Pass the rows themselves.')
        self._build_index(np.zeros((1, blocks.n_features)))  # checks and names the metric
        del self._index_
        metric, blocks = (self.metric, self.p, self.metric_params, self.boxsize), blocks.numeric()
        if built := blocks.map_here(_index, metric, self.leaf_size):
            indexes, blocks.lengths = list(map(held, built)), list(map(_size, built))
        else:
            indexes = dask.persist(*blocks.map(_index, metric, self.leaf_size))
            blocks.lengths = computed([task(_size, index) for index in indexes])
        sizes = blocks.known_lengths()
        require_rows(any(sizes))
        firsts = (np.cumsum(sizes) - sizes).tolist()
        self._indexes_ = {i: (indexes[i], firsts[i]) for i, size in enumerate(sizes) if size}
        self._blocks_, self.n_samples_fit_ = blocks, sum(sizes)

    @property
    def _is_in_blocks(self) -> bool:
        return "_indexes_" in vars(self)

    @fitted
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows to each row of X, as the single-machine method does.

        The answers are lazy Dask arrays if X is a Dask collection, or None for the training rows.
        """
        if not (is_dask(X) or (X is None and self._is_in_blocks)):
            return super().kneighbors(X, n_neighbors, return_distance)
        k = self._count(n_neighbors, X is None)
        queries = (
            self._blocks_ if X is None else Blocks(X).check_columns(self, reset=False).numeric()
        )
        found = [
            self._nearest_to(part, k, number if X is None else None)
            for number, part in enumerate(queries.map(_rows))
        ]
        distances, rows = (
            as_array(
                [task(partial(_field, i, none), part) for part in found], queries.lengths, none
            )
            for i, none in enumerate([np.empty((0, k)), np.empty((0, k), np.intp)])
        )
        return (distances, rows) if return_distance else rows

    def _count(self, n_neighbors: int | None, drops_self: bool) -> int:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        integer(1, self.n_samples_fit_ - drops_self).check("n_neighbors", k)
        self._rules["eps"].check("eps", self.eps)
        return int(k)

    def _nearest_to(self, queries: Delayed, k: int, own_block: int | None) -> Delayed:
        indexes = self._indexes_ if self._is_in_blocks else {0: (held(self._index_), 0)}
        parts = []
        for number, (index, first) in indexes.items():
            search = partial(_search, first, k, self.eps, number == own_block)
            parts.append(task(search, index, queries, n_jobs=self.n_jobs))
        return merged(partial(merge_nearest, k), parts)

    def _nearest(
        self, X: Any, n_neighbors: int | None = None, include_self: bool = False
    ) -> Nearest:
        if is_dask(X) or (X is None and self._is_in_blocks):
            return Nearest(*dask.compute(*self.kneighbors(X, n_neighbors)))
        if not self._is_in_blocks:
            return super()._nearest(X, n_neighbors, include_self)
        queries = held(self._check_queries(X))
        return self._nearest_to(queries, self._count(n_neighbors, False), None).compute()

    def _within(
        self, X: Any, radius: Any = None, sort: bool = False, include_self: bool = False
    ) -> Within:
        if not self._is_in_blocks:
            return super()._within(X, radius, sort, include_self)
        if X is None:
            raise ValueError("On Dask, a search by radius needs X. Pass a block of it at a time.")
        queries = self._check_queries(X)
        radii = self._radii(radius, queries.shape[0])
        queries = held(queries)
        parts = [
            task(within_in, index, first, queries, radii, n_jobs=self.n_jobs)
            for index, first in self._indexes_.values()
        ]
        found = merged(merge_within, parts).compute()
        if sort:
            sort_runs(found)
        return found

    def to_local(self) -> Any:
        """Return the single-machine estimator, which needs no Dask. This gathers all the rows."""
        local = super().to_local()
        if self._is_in_blocks:
            n_bytes = self._blocks_.reduce(_bytes, added)
            require_memory(3 * n_bytes, "Gathering the indexed rows", "Store X, and fit again.")
            parts = [X for X in dask.compute(*self._blocks_.map(_rows)) if X is not None]
            stack = partial(sparse.vstack, format="csr") if sparse.issparse(parts[0]) else np.vstack
            local._build_index(stack(parts))
        return local


def _index(block: Block, metric: tuple[Any, ...], leaf_size: int) -> Index:
    return build_index(block.X, Metric(*check_metric(block.X, *metric)), leaf_size=leaf_size)


def _size(index: Index | None) -> int:
    return 0 if index is None else index.points.shape[0]


def _rows(block: Block) -> Any:
    return block.X


def _bytes(block: Block) -> int:
    return block.X.size * block.X.dtype.itemsize


def _search(first: int, k: int, eps: float, is_own: bool, index: Index, queries: Any) -> Any:
    if queries is None:  # an empty block
        return None
    return nearest_in(index, first, None if is_own else queries, k, eps)


def _field(number: int, empty: np.ndarray, found: Nearest | None) -> np.ndarray:
    return empty if found is None else found[number]
