"""Passes that sum a loss over rows, and leave its derivatives for each row."""

import math

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.chances import class_scores, top_score
from fastml._kernels.linear.losses import Loss, derivatives, logistic
from fastml._kernels.linear.rows import WIDTH, Rows, row_add, row_dot
from fastml._runtime.jit import REORDER, kernel


@kernel
def loss_pass(
    X: Rows,
    start: int,
    stop: int,
    coef: np.ndarray,
    loss: Loss,
    targets: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """Return the weighted loss of the scores X coef + offsets, and add to its gradient.

    The intercept comes last in `coef` and `gradient`, and `offsets` may be empty. Sets the rows'
    weighted `slopes` and `curvatures`.
    """
    values = slope_sums = simd.splat(0.0, WIDTH)
    chunk = WIDTH if X.origin.size > 256 else 4 * WIDTH  # rows stay cached between two visits
    for first in range(start, stop, chunk):
        last = min(first + chunk, stop)
        for row in range(first, last):
            slopes[row] = row_dot(X, row, coef) + coef[-1] + (offsets[row] if offsets.size else 0.0)
        for row in range(first, last, WIDTH):
            left = last - row
            weight = simd.load_first(weights, row, left, WIDTH)
            scores = simd.where(weight > 0.0, simd.load_first(slopes, row, left, WIDTH), 0.0)
            value, slope, bend = derivatives(
                loss, scores, simd.load_first(targets, row, left, WIDTH)
            )
            values += value * weight
            slope_sums += slope * weight
            simd.store_first(slopes, row, left, slope * weight)
            simd.store_first(curvatures, row, left, bend * weight)
        for row in range(first, last):
            if slopes[row] != 0:
                row_add(X, row, slopes[row], gradient)
    gradient[-1] += simd.reduce_sum(slope_sums)
    return simd.reduce_sum(values)


@kernel
def softmax_pass(
    scores: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    chances: np.ndarray,
    norms: np.ndarray,
    slope_sums: np.ndarray,
) -> float:
    """Return the weighted cross-entropy, and set `chances`.

    `scores` become the weighted slopes, which are added to `slope_sums`; that has `WIDTH` spare
    elements. `norms` is scratch.
    """
    n_classes, total = scores.shape[1], 0.0
    for row in range(len(scores)):
        top, sums = top_score(scores, row), simd.splat(0.0, WIDTH)
        for k in range(0, n_classes, WIDTH):
            # The floor is lost in the sum, and keeps products from being subnormal.
            odds = simd.exp(simd.maximum(class_scores(scores, row, k) - top, -150.0))
            sums += odds
            simd.store_first(chances, (row, k), n_classes - k, odds)
        norms[row] = simd.reduce_sum(sums)
        total += weights[row] * (top - scores[row, codes[row]])
    for row in range(len(scores)):
        share, weight = 1.0 / norms[row], weights[row]
        total += weight * math.log(norms[row])
        for k in range(0, n_classes, WIDTH):
            left = n_classes - k
            chance = simd.load_first(chances, (row, k), left, WIDTH) * share
            slope = simd.where(simd.iota(WIDTH) == codes[row] - k, chance - 1.0, chance) * weight
            simd.store_first(chances, (row, k), left, chance)
            simd.store_first(scores, (row, k), left, slope)
            simd.store(slope_sums, k, simd.load(slope_sums, k, WIDTH) + slope)
    return total


@kernel
def pair_pass(
    start: int,
    stop: int,
    worse: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    base: int,
    sums: np.ndarray,
) -> float:
    """Return the logistic loss of preferring each row to the rows in range(*worse[row]).

    A pair weighs the product of its rows' weights. Each row's slope and curvature are added to
    sums[:, row - base], which has `WIDTH` spare columns.
    """
    values = simd.splat(0.0, WIDTH)
    for row in range(start, stop):
        own_slope = own_bend = simd.splat(0.0, WIDTH)
        for other in range(worse[row, 0], worse[row, 1], WIDTH):
            left, at = worse[row, 1] - other, other - base
            weight = simd.load_first(weights, other, left, WIDTH) * weights[row]
            value, slope, bend = logistic(scores[row] - simd.load_first(scores, other, left, WIDTH))
            values += value * weight
            own_slope += slope * weight
            own_bend += bend * weight
            simd.store(sums, (0, at), simd.load(sums, (0, at), WIDTH) - slope * weight)
            simd.store(sums, (1, at), simd.load(sums, (1, at), WIDTH) + bend * weight)
        sums[0, row - base] += simd.reduce_sum(own_slope)
        sums[1, row - base] += simd.reduce_sum(own_bend)
    return simd.reduce_sum(values)


@kernel(fastmath=REORDER)
def ordered_pairs(
    start: int, stop: int, worse: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> float:
    """Return the weight of the pairs of `pair_pass` whose scores are in order; a tie is a half."""
    total = 0.0
    for row in range(start, stop):
        for other in range(worse[row, 0], worse[row, 1]):
            halves = (scores[row] > scores[other]) + (scores[row] >= scores[other])
            total += weights[row] * weights[other] * halves
    return total / 2
