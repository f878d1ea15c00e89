"""Distances from rows to centres, as plain Lloyd's defines them.

A kernel that serves both kinds of rows takes `dense` and `sparse`, one of which is None.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.common.tile import TILE_ROWS, distance_tile, four_from, panel_width
from fastml._runtime.jit import inline, kernel


class Sparse(NamedTuple):
    """CSR rows, and a point that is zero except in the columns that every row stores.

    Measuring from that point keeps the digits of columns far from zero, and the rows sparse.
    """

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    origin: np.ndarray


@inline
def prefetch_row(X: np.ndarray, row: int) -> None:
    """Start loading a row."""
    for feature in range(0, X.shape[1], 64 // X.itemsize):
        simd.prefetch(X, (row, feature))
    simd.prefetch(X, (row, X.shape[1] - 1))


@inline
def squared_distance(X: np.ndarray, row: int, centers: np.ndarray, center: int) -> float:
    """Return the float64 sum of squared differences. It decides every close call."""
    n_features = X.shape[1]
    tail = n_features - n_features % LANES
    gap = simd.convert(simd.load_first(X, (row, tail), n_features - tail), np.float64)
    gap -= simd.load_first(centers, (center, tail), n_features - tail)
    total = gap * gap
    for first in range(0, tail, LANES):
        gap = simd.convert(simd.load(X, (row, first)), np.float64)
        gap -= simd.load(centers, (center, first))
        total = simd.fma(gap, gap, total)
    return simd.reduce_sum(total)


@inline
def sparse_squared_distance(X: Sparse, row: int, center: np.ndarray, norm: float) -> float:
    """Return the squared distance to a centre whose own from X.origin is `norm`."""
    stored = covered = 0.0
    for entry in range(X.indptr[row], X.indptr[row + 1]):
        column = X.indices[entry]
        stored += (X.data[entry] - center[column]) ** 2
        covered += (center[column] - X.origin[column]) ** 2
    return stored + max(norm - covered, 0.0)


@kernel
def own_distances(
    dense: Any,
    sparse: Any,
    centers: np.ndarray,
    norms: Any,
    labels: np.ndarray,
    out: np.ndarray,
    start: int,
) -> None:
    """Fill `out` with the squared distances from the rows from `start` on to their centres."""
    for i in range(out.size):
        row = start + i
        label = np.int64(labels[row])
        if dense is not None:
            out[i] = squared_distance(dense, row, centers, label)
        if sparse is not None:
            out[i] = sparse_squared_distance(sparse, row, centers[label], norms[label])


@inline
def nearest_center(X: np.ndarray, row: int, centers: np.ndarray, scores: Any, limit: float) -> int:
    """Return the first of the centres nearest to a row, or -1 if no distance is finite.

    Centres scored above `limit` are passed over.
    """
    nearest, least = -1, np.inf
    for center in range(centers.shape[0]):
        if center >= scores.size or not scores[center] > limit:
            distance = squared_distance(X, row, centers, center)
            nearest, least = (center, distance) if distance < least else (nearest, least)
    return nearest


@kernel
def nearest_centers(X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> None:
    """Label each row, with no set-up: the way for few rows or few centres."""
    for row in range(labels.size):
        labels[row] = nearest_center(X, row, centers, centers[:0, 0], 0.0)


@kernel
def all_distances(X: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """Set out[i, j] to the distance from X[i] to the j-th centre packed in `panels`."""
    width = panel_width(panels)
    for panel in range(panels.shape[0]):
        room = out.shape[1] - panel * width
        for first in range(0, X.shape[0], TILE_ROWS):
            rows = four_from(first, X.shape[0])
            tile = distance_tile(panels, panel, X, rows)
            for i in range(TILE_ROWS):
                distances = simd.convert(simd.sqrt(tile[i]), out.dtype)
                if room >= width:
                    simd.store(out, (rows[i], panel * width), distances)
                else:
                    simd.store_first(out, (rows[i], panel * width), room, distances)
