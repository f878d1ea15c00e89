"""Keeping every row labelled with its nearest centre while the centres move.

All three searches give the labels of plain Lloyd's. They differ in the distances that they skip.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastml._algorithms.kmeans.rows import TOO_LARGE, Rows, middle_of
from fastml._kernels.common.simd import LANES
from fastml._kernels.kmeans.bounds import BATCH, ROUND_UP, Bounds, localize_motion
from fastml._kernels.kmeans.distances import all_distances, nearest_centers
from fastml._kernels.kmeans.elkan import Memory, assign_wide_rows
from fastml._kernels.kmeans.screen import WIDTH, assign_rows, new_screen, new_stage
from fastml._kernels.kmeans.small import iterate
from fastml._kernels.kmeans.sparse import assign_sparse_rows, nearest_sparse
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import per_thread, run_blocks

# A bound for each centre is worth its upkeep from this many features on, with many centres or few.
_WIDE, _VERY_WIDE = 192, 512
_MANY_CENTERS = 64
_FREE_BOUNDS = 1 << 26  # bytes of such bounds that are allowed however small X is
_SMALL_NS = 200_000  # a search this short is not shared among threads
_FEW = 3  # rows or centres, too few to repay the packing of a tile


class Search(ABC):
    """The labels of the rows. Whoever moves `centers` fills `shifts` and `motion`."""

    def __init__(self, rows: Rows, centers: np.ndarray) -> None:
        self.rows, self.centers = rows, centers
        self.shifts = np.zeros(len(centers), np.float32)
        self.motion = np.zeros((len(centers), 4), np.float32)
        upper, lower = np.zeros((2, rows.n_rows + -rows.n_rows % LANES), np.float32)
        self._bounds = Bounds(np.zeros(len(upper), np.int32), upper, lower, self.motion)
        self.labels, self.upper = self._bounds.labels[: rows.n_rows], upper[: rows.n_rows]
        self._full_ns = rows.search_ns(len(centers))
        self._share_searched = 1.0

    def assign(self) -> np.ndarray:
        """Bring the labels up to date, and return them."""
        n_rows, task = self.rows.n_rows, self._task()
        row_ns = 1 + self._full_ns * max(self._share_searched, 0.15)
        self._share_searched = sum(run_blocks(task, n_rows, row_ns, multiple_of=WIDTH)) / n_rows
        return self.labels

    def relabel(self, rows: np.ndarray | slice, labels: np.ndarray) -> None:
        """Impose labels on some rows, whose bounds then hold no more."""
        self.labels[rows], self.upper[rows] = labels, np.inf

    @abstractmethod
    def _task(self) -> Callable[[int, int], int]:
        """Return the function that labels a block and counts the rows it had to search."""


class ScreenSearch(Search):
    """Two bounds a row, and a float32 tile for the rows where they fail."""

    def __init__(self, rows: Rows, centers: np.ndarray) -> None:
        super().__init__(rows, centers)
        self._scratch = per_thread(lambda: (new_stage(rows.n_features), new_screen(*centers.shape)))
        self._arrays = rows.X, centers, middle_of(centers, rows.X.dtype), self._bounds
        self.is_small = rows.n_rows * self._full_ns < _SMALL_NS
        # The distances between the centres tighten the bounds, if they cost little beside a search.
        is_cheap = len(centers) <= rows.n_rows // 32 and len(centers) * self._full_ns < 2e7
        self._is_local = is_cheap and not self.is_small

    def iterate(self, *arguments: Any) -> tuple[int, float]:
        """Run whole iterations on small data; the arguments are the kernel's from `weights` on."""
        return iterate(*self._arrays, *self._scratch(), *arguments)

    def _task(self) -> Callable[[int, int], int]:
        if self._is_local and self.shifts.any():
            gaps = np.empty((len(self.centers),) * 2, np.float32)
            all_distances(self.centers, self.rows.panels(self.centers, np.float64), gaps)
            np.fill_diagonal(gaps, np.inf)
            localize_motion(gaps, self.shifts, self.motion)
        return lambda start, stop: assign_rows(*self._arrays, *self._scratch(), start, stop)


class ElkanSearch(Search):
    """A bound for every row and centre. The centres must be exact in X's type."""

    def __init__(self, rows: Rows, centers: np.ndarray) -> None:
        super().__init__(rows, centers)
        n_padded, n_features = (size + -size % LANES for size in centers.shape)
        self._padded = aligned_empty((len(centers), n_features), rows.X.dtype)
        self._padded.fill(0)
        distances = aligned_empty((rows.n_rows, n_padded), np.float32)
        drift = np.full(n_padded, -np.inf, np.float32)  # puts the padding out of reach
        drift[: len(centers)] = np.inf  # nothing is known yet
        self._memory = Memory(distances, drift)

    def _task(self) -> Callable[[int, int], int]:
        X, (n_centers, n_features) = self.rows.X, self.centers.shape
        distances, drift = self._memory
        self._padded[:, :n_features] = self.centers
        with np.errstate(over="ignore"):
            drift[:n_centers] = (drift[:n_centers] + self.shifts) * ROUND_UP
        if renews := drift.max() == np.inf or self._most_bounds_fail():
            panels = self.rows.panels(self.centers, X.dtype)
            drift[:n_centers], self._share_searched = 0, 1
        arrays = X, (self.centers, self._padded), self._bounds, self._memory

        def assign_block(start: int, stop: int) -> int:
            if renews:
                block = slice(start, stop)
                all_distances(X[block], panels, distances[block])
                distances[block, n_centers:] = np.inf
                self.relabel(block, distances[block].argmin(axis=1))
            scratch = np.empty(BATCH, np.int32), np.empty(drift.size + LANES, np.int32)
            return assign_wide_rows(*arrays, *scratch, start, stop)

        return assign_block

    def _most_bounds_fail(self) -> bool:
        """Return whether a sample of rows shows that the tile would renew all bounds sooner."""
        distances, drift = self._memory
        sample = slice(None, None, self.rows.n_rows // 64 + 1)
        reach = self.upper[sample, None]
        n_failures = np.count_nonzero(distances[sample] - drift <= reach) / len(reach)
        return bool(n_failures > 0.35 * max(len(self.centers), WIDTH))


class SparseSearch(Search):
    """Two bounds a row, and float64 products for the rows where they fail."""

    def _task(self) -> Callable[[int, int], int]:
        arrays = self.rows.sparse, self.rows.table(self.centers), self._bounds
        return lambda *block: assign_sparse_rows(*arrays, np.empty(BATCH, np.int32), *block)


def new_search(rows: Rows, centers: np.ndarray) -> Search:
    """Return the quickest search for many iterations."""
    if rows.sparse is not None:
        return SparseSearch(rows, centers)
    has_room = 4 * rows.n_rows * len(centers) <= max(2 * rows.X.nbytes, _FREE_BOUNDS)
    is_wide = rows.n_features >= (_WIDE if len(centers) >= _MANY_CENTERS else _VERY_WIDE)
    return (ElkanSearch if is_wide and has_room else ScreenSearch)(rows, centers)


def nearest(rows: Rows, centers: np.ndarray) -> np.ndarray:
    """Return each row's nearest centre; of several, the first. Refuses rows that are not finite."""
    X, labels = rows.X, np.empty(rows.n_rows, np.int32)
    if rows.sparse is not None:
        task = partial(nearest_sparse, rows.sparse, rows.table(centers), labels)
        run_blocks(task, rows.n_rows, rows.search_ns(len(centers)) / 3)
    elif min(len(X), len(centers)) <= _FEW:
        row_ns = len(centers) * (1 + rows.n_features / 20)
        run_blocks(lambda a, b: nearest_centers(X[a:b], centers, labels[a:b]), len(X), row_ns)
    else:
        search = ScreenSearch(rows, centers)
        labels = search.assign()
        labels[np.isnan(search.upper)] = -1
    if labels[labels.argmin()] < 0:
        raise ValueError(TOO_LARGE)
    return labels
