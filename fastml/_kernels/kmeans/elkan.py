"""The nearest centre for wide rows, with a lower bound for every row and centre (Elkan, 2003).

A distance is so dear here that it pays to skip them one by one. Bounds are stored with the
centre's `drift`, the length of its path so far, added on, so a moving centre rewrites none.
Distances are sums of squared differences in X's own type, and float64 decides close calls.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.common.tile import TILE_ROWS, Four, four_from
from fastml._kernels.kmeans.bounds import HUGE, TINY, Bounds, list_stale
from fastml._kernels.kmeans.distances import prefetch_row, squared_distance
from fastml._runtime.jit import inline, kernel

_BATCH = 512  # rows whose bounds stay in the cache between their test and their use
_AHEAD = 8  # rows between a prefetch and its use


class Memory(NamedTuple):
    """The lower bounds. Both arrays have whole vectors of centres."""

    distances: np.ndarray  # (row, centre): the distance when last computed, plus the drift by then
    drift: np.ndarray


@inline
def _four_distances(X: np.ndarray, row: int, centers: np.ndarray, four: Four) -> Any:
    """Return the distances from a row to four centres, whose rows are padded with zeros."""
    n_features, stride = X.shape[1], centers.shape[1]
    a = b = c = d = simd.full_like(simd.load(centers, 0), 0)
    for first in range(0, n_features, LANES):
        at, n_left = row * n_features + first, n_features - first
        values = simd.load(X, at) if n_left >= LANES else simd.load_first(X, at, n_left)
        a = _add_square(values - simd.load(centers, four[0] * stride + first), a)
        b = _add_square(values - simd.load(centers, four[1] * stride + first), b)
        c = _add_square(values - simd.load(centers, four[2] * stride + first), c)
        d = _add_square(values - simd.load(centers, four[3] * stride + first), d)
    return _length(a), _length(b), _length(c), _length(d)


@inline
def _add_square(gap: Any, total: Any) -> Any:
    return simd.fma(gap, gap, total)


@inline
def _length(squares: Any) -> float:
    return np.sqrt(simd.reduce_sum(squares))


@inline
def _rivals(memory: Memory, row: int, label: int, reach: float, error: float, out: Any) -> Any:
    """List the other centres that may be within `reach`; return their count and least bound."""
    n_rivals, least = 0, simd.splat(np.float32(HUGE))
    for first in range(0, memory.drift.size, LANES):
        stored = simd.minimum(simd.load(memory.distances, (row, first)), HUGE)
        lower = stored * (1 - error) - simd.load(memory.drift, first)
        centers = simd.iota() + first
        lower = simd.where(centers == label, np.inf, lower)
        least = simd.minimum(lower, least)
        if out is not None:
            is_rival = lower <= min(reach, HUGE)  # never the padding, whose bound is infinite
            simd.store(out, n_rivals, simd.compress(centers, is_rival))
            n_rivals += simd.count(is_rival)
    return n_rivals, simd.reduce_min(least)


@inline
def _search(
    X: np.ndarray, row: int, label: Any, centers: Any, memory: Memory, error: float, rivals: Any
) -> Any:
    """Return a row's nearest centre and a bound on its distance, renewing the bounds that fail."""
    exact, padded = centers
    own = np.sqrt(squared_distance(X, row, exact, label))
    memory.distances[row, label] = own + memory.drift[label]
    n_rivals = _rivals(memory, row, label, own * (1 + error) + TINY, error, rivals)[0]
    for first in range(0, n_rivals, TILE_ROWS):
        i, j, k, m = four_from(first, n_rivals)
        four = rivals[i], rivals[j], rivals[k], rivals[m]
        distances = _four_distances(X, row, padded, four)
        for place in range(min(TILE_ROWS, n_rivals - first)):
            rival, distance = np.int64(four[place]), distances[place]
            memory.distances[row, rival] = distance + memory.drift[rival]
            if min(distance, HUGE) <= own * (1 + error) + TINY:
                theirs = squared_distance(X, row, exact, rival)
                ours = squared_distance(X, row, exact, label)
                if theirs < ours or (theirs == ours and rival < label):
                    label, own = rival, np.sqrt(theirs)
    return label, own * (1 + error) + TINY


@kernel
def assign_wide_rows(
    X: np.ndarray,
    centers: tuple[np.ndarray, np.ndarray],
    bounds: Bounds,
    memory: Memory,
    rows: np.ndarray,
    rivals: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Bring labels, bounds and memory up to date, and return how many rows needed distances.

    `centers` holds them in float64, and in X's type padded to whole vectors. `rows` (a batch) and
    `rivals` (the centres and a vector more) are scratch.
    """
    error = (X.shape[1] + 16) * 2.0**-24  # twice what a distance summed in float32 can have
    labels, upper, lower, _ = bounds
    n_searched = 0
    for batch in range(start, stop, _BATCH):
        n_stale = list_stale(bounds, batch, min(batch + _BATCH, stop), rows)
        n_open = 0
        for i in range(n_stale):
            prefetch_row(memory.distances, np.int64(rows[min(i + _AHEAD, n_stale - 1)]))
            row = np.int64(rows[i])
            lower[row] = _rivals(memory, row, np.int64(labels[row]), 0.0, error, None)[1]
            rows[n_open] = row
            n_open += not lower[row] > upper[row]
        for i in range(n_open):
            prefetch_row(X, np.int64(rows[min(i + 2, n_open - 1)]))
            row = np.int64(rows[i])
            label = np.int64(labels[row])
            labels[row], upper[row] = _search(X, row, label, centers, memory, error, rivals)
            lower[row] = _rivals(memory, row, np.int64(labels[row]), 0.0, error, None)[1]
        n_searched += n_open
    return n_searched
