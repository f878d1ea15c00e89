"""k-medoids by FasterPAM, on distances that are kept if they fit and otherwise measured anew."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from fastml._algorithms.neighbors import Index, Metric, build_index, scan
from fastml._algorithms.neighbors.index import in_row_order
from fastml._kernels.kmeans.medoids import Medoids, draw_medoid, try_swaps
from fastml._runtime.memory import memory_limit, require_memory
from fastml._runtime.pool import checkpoint, run_blocks
from fastml._runtime.progress import Advance, silent

_KEPT_BYTES = 1 << 30
_BLOCK_ENTRIES = 1 << 22
_FARTHEST = 1e30
_WIDE, _BAND = 64, 64  # features, and rows


class Distances:
    """The distances from all rows to any of them: float32, in units of a typical one."""

    def __init__(self, X: Any, metric: Metric) -> None:
        index = build_index(X, metric)
        if metric.name == "precomputed":  # a medoid's distances are a column
            index = index._replace(points=X.T)
        self._index = index if index.rows is None else Index(index.metric, in_row_order(index))
        self.n_rows, self.unit = X.shape[0], 1.0
        sample = self._measure(self._index.points[:1], np.float64)
        if (sample := np.sort(sample[sample > 0])).size:
            self.unit = 2.0 ** math.frexp(sample[sample.size // 2])[1]
        self._height = max(_BLOCK_ENTRIES // self.n_rows, 1)
        self.starts = range(0, self.n_rows, self._height)
        self._room = min(_KEPT_BYTES, memory_limit() // 8)
        self._kept: dict[int, np.ndarray] = {}

    def to(self, rows: Any) -> np.ndarray:
        """Return a line of distances for each of the given rows."""
        if len(self.starts) == 1:  # all are needed soon, and measuring a few costs nearly as much
            return self.block(0)[rows]
        return self._measure(self._index.points[rows], np.float32)

    def block(self, start: int) -> np.ndarray:
        """Return the lines of the rows from one of `starts` to the next."""
        if (block := self._kept.get(start)) is None:
            block = (
                self._all()
                if len(self.starts) == 1
                else self.to(slice(start, start + self._height))
            )
            if block.nbytes <= self._room:
                self._kept[start] = block
                self._room -= block.nbytes
        return block

    def _all(self) -> np.ndarray:
        """Return all lines. Between wide rows, a distance is sooner mirrored than measured."""
        metric, points = self._index[:2]
        if metric.name == "precomputed" or issparse(points) or points.shape[1] < _WIDE:
            return self._measure(points, np.float32)
        lines = np.empty((self.n_rows,) * 2, np.float32)

        def fill(first: int, stop: int) -> None:
            for start in range(first, stop, _BAND):
                end = start + _BAND
                band = self._measure(points[start:end], np.float32, Index(metric, points[:end]))
                lines[start:end, :end], lines[:start, start:end] = band, band[:, :start].T

        run_blocks(fill, self.n_rows, points.size / 30, multiple_of=_BAND)
        return lines

    def _measure(self, queries: Any, dtype: type, index: Index | None = None) -> np.ndarray:
        index = index or self._index
        lines: np.ndarray = np.empty((queries.shape[0], index.points.shape[0]), dtype)

        def store(part: slice, reduced: np.ndarray) -> None:
            distances = scan.finished(index, np.ascontiguousarray(reduced))
            np.multiply(distances, 1 / self.unit, out=lines[part], casting="same_kind")
            if dtype is np.float32:
                np.minimum(lines[part], _FARTHEST, out=lines[part])

        with np.errstate(over="ignore"):
            scan.map_blocks(index, queries, store)
        return lines


class MedoidRun(NamedTuple):
    """The end of a run."""

    rows: np.ndarray
    cost: float  # in the unit of the distances
    n_iter: int
    converged: bool


def spread_rows(
    distances: Distances, weights: np.ndarray, n_clusters: int, random: np.random.Generator
) -> np.ndarray:
    """Return rows drawn in proportion to their weight and their distance from earlier ones."""
    rows, line = np.empty(n_clusters, np.intp), np.full(distances.n_rows, _FARTHEST, np.float32)
    state = weights / weights.max(), line.astype(np.float64), np.empty(distances.n_rows)
    for number, share in enumerate(random.random(n_clusters).tolist()):
        rows[number] = row = draw_medoid(line, *state, share)
        line = distances.to(slice(row, row + 1))[0]
    return rows


def faster_pam(
    distances: Distances,
    weights: np.ndarray,
    start: np.ndarray,
    max_iter: int,
    advance: Advance = silent,
) -> MedoidRun:
    """Pass over the rows until none of them can replace a medoid with any gain."""
    n_rows = distances.n_rows
    require_memory(4 * n_rows * len(start), "The table of medoids", "Use fewer clusters.")
    labels, nearest = np.zeros(n_rows, np.int32), np.zeros(n_rows, np.float32)
    second, losses = np.full(n_rows, np.inf, np.float32), np.zeros(len(start))
    state = Medoids(start.copy(), distances.to(start), weights, labels, nearest, second, losses)
    scratch = np.empty(n_rows, np.int32), np.empty(len(start))
    n_blocks = len(distances.starts)
    n_tried = n_quiet = 0
    while n_quiet < n_blocks and n_tried < max_iter * n_blocks:
        checkpoint()
        first = distances.starts[n_tried % n_blocks]
        has_swapped = try_swaps(distances.block(first), first, state, *scratch)
        n_tried, n_quiet = n_tried + 1, 0 if has_swapped else n_quiet + 1
        advance(n_tried % n_blocks == 0)
    cost = float((weights * nearest).sum())
    return MedoidRun(state.rows, cost, -(-n_tried // n_blocks), n_quiet == n_blocks)
