"""Gaussian log-densities and Bayes' rule, with a row in each lane.

Scores are laid out (group, row), the rows padded to a multiple of `WIDTH`.
"""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.tile import PANEL_BYTES, TILE_ROWS, four_from
from fastml._runtime.jit import REORDER, inline, kernel

WIDTH = PANEL_BYTES // 8


@kernel
def log_densities(
    X: np.ndarray,
    means: np.ndarray,
    scales: Any,
    triangles: Any,
    offsets: np.ndarray,
    panel: np.ndarray,
    scores: np.ndarray,
    first: int,
) -> None:
    """Set scores[g, first + i] to offsets[g] - |F (X[i] - means[g])|^2 / 2.

    F is diag(scales[g]) or the lower triangle triangles[g], whichever is not None. A single
    triangle serves all groups. `panel` is scratch of the shape (n_features, WIDTH).
    """
    for start in range(0, len(X), WIDTH):
        for lane in range(0, WIDTH, TILE_ROWS):
            a, b, c, d = four_from(min(start + lane, len(X) - 1), len(X))
            for j in range(X.shape[1]):
                panel[j, lane], panel[j, lane + 1] = X[a, j], X[b, j]
                panel[j, lane + 2], panel[j, lane + 3] = X[c, j], X[d, j]
        for group in range(len(means)):
            squares = simd.splat(0.0, WIDTH)
            if scales is not None:
                for j in range(X.shape[1]):
                    z = (simd.load(panel, (j, 0), WIDTH) - means[group, j]) * scales[group, j]
                    squares = simd.fma(z, z, squares)
            if triangles is not None:
                squares = _mahalanobis(panel, means, triangles, group)
            simd.store(scores, (group, first + start), simd.fma(squares, -0.5, offsets[group]))


@inline
def _mahalanobis(panel: np.ndarray, means: np.ndarray, triangles: np.ndarray, group: int) -> Any:
    own, n_features = min(group, len(triangles) - 1), len(panel)
    squares = simd.splat(0.0, WIDTH)
    for top in range(0, n_features, TILE_ROWS):
        p, q, r, s = four_from(top, n_features)
        a = b = c = d = simd.splat(0.0, WIDTH)
        for j in range(s + 1):
            # Subtracting before multiplying keeps the digits of rows far from the origin.
            gaps = simd.load(panel, (j, 0), WIDTH) - means[group, j]
            a = simd.fma(gaps, triangles[own, p, j], a)
            b = simd.fma(gaps, triangles[own, q, j], b)
            c = simd.fma(gaps, triangles[own, r, j], c)
            d = simd.fma(gaps, triangles[own, s, j], d)
        squares = simd.fma(a, a, squares)
        if q > p:
            squares = simd.fma(b, b, squares)
        if r > q:
            squares = simd.fma(c, c, squares)
        if s > r:
            squares = simd.fma(d, d, squares)
    return squares


@kernel(fastmath=REORDER)
def row_log_densities(
    row: np.ndarray, means: np.ndarray, scales: Any, triangles: Any, offsets: Any, scores: Any
) -> None:
    """Do as `log_densities` for one row, with a feature in each lane, and fill all of `scores`."""
    for group in range(len(means)):
        squares = 0.0
        for i in range(row.size):
            z = 0.0
            if scales is not None:
                z = (row[i] - means[group, i]) * scales[group, i]
            if triangles is not None:
                own = min(group, len(triangles) - 1)
                for j in range(i + 1):
                    z += (row[j] - means[group, j]) * triangles[own, i, j]
            squares += z * z
        simd.store(scores, (group, 0), simd.splat(offsets[group] - squares / 2, WIDTH))


@kernel
def are_triangles(matrices: np.ndarray) -> bool:
    """Return whether a stack of matrices is zero above the diagonal."""
    n_found = 0
    for group in range(len(matrices)):
        for row in range(matrices.shape[1]):
            for column in range(row + 1, matrices.shape[2]):
                n_found += matrices[group, row, column] != 0
    return n_found == 0


@kernel
def to_shares(scores: np.ndarray, lowest: float, totals: np.ndarray) -> None:
    """Replace log-weights by shares that sum to one, zero for those `lowest` below their peak.

    The logarithm of a row's total weight is totals[0] + log(totals[1]).
    """
    for start in range(0, scores.shape[1], WIDTH):
        peak = simd.load(scores, (0, start), WIDTH)
        for group in range(1, len(scores)):
            peak = simd.maximum(simd.load(scores, (group, start), WIDTH), peak)
        total = simd.splat(0.0, WIDTH)
        for group in range(len(scores)):
            gap = simd.load(scores, (group, start), WIDTH) - peak
            share = simd.where(gap < lowest, 0.0, simd.exp(gap))
            simd.store(scores, (group, start), share)
            total += share
        simd.store(totals, (0, start), peak)
        simd.store(totals, (1, start), total)
        factor = 1.0 / total
        for group in range(len(scores)):
            simd.store(scores, (group, start), simd.load(scores, (group, start), WIDTH) * factor)


@kernel
def find_peaks(scores: np.ndarray, peaks: np.ndarray, groups: np.ndarray) -> None:
    """Set each row's highest score, and the first group that has it. A NaN becomes the peak."""
    for start in range(0, scores.shape[1], WIDTH):
        peak, best = simd.load(scores, (0, start), WIDTH), simd.splat(np.int64(0), WIDTH)
        for group in range(1, len(scores)):
            score = simd.load(scores, (group, start), WIDTH)
            is_higher = (score > peak) | (score != score)
            peak, best = simd.where(is_higher, score, peak), simd.where(is_higher, group, best)
        simd.store(peaks, start, peak)
        simd.store(groups, start, best)
