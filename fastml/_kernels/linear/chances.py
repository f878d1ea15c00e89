"""From the scores of classes to their probabilities."""

import math
from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.linear.losses import logistic
from fastml._kernels.linear.rows import WIDTH
from fastml._runtime.jit import inline, kernel

_LOWEST = -700.0  # lower log-odds give zero, which `simd.exp` never returns


@kernel
def to_sigmoids(scores: np.ndarray, is_log: bool) -> None:
    """Replace each score by its sigmoid, or the logarithm of that."""
    for i in range(0, scores.size, simd.LANES):
        some = simd.load_first(scores, i, scores.size - i)
        if is_log:
            found = -logistic(some)[0]
        else:
            found = simd.where(some > _LOWEST, 1.0 / (1.0 + simd.exp(-some)), 0.0)
        simd.store_first(scores, i, scores.size - i, found)


@kernel
def to_softmax(scores: np.ndarray, is_log: bool) -> None:
    """Replace each row by its softmax, or the logarithm of that."""
    n_classes = scores.shape[1]
    for row in range(len(scores)):
        top, sums = top_score(scores, row), simd.splat(0.0, WIDTH)
        for k in range(0, n_classes, WIDTH):
            gaps = class_scores(scores, row, k) - top
            odds = simd.where(gaps > _LOWEST, simd.exp(gaps), 0.0)
            sums += odds
            simd.store_first(scores, (row, k), n_classes - k, gaps if is_log else odds)
        total = simd.reduce_sum(sums)
        factor, shift = (1.0, -math.log(total)) if is_log else (1.0 / total, 0.0)
        for k in range(0, n_classes, WIDTH):
            some = simd.load_first(scores, (row, k), n_classes - k, WIDTH)
            simd.store_first(scores, (row, k), n_classes - k, some * factor + shift)


@inline
def top_score(scores: np.ndarray, row: int) -> float:
    """Return a row's highest score."""
    tops = simd.splat(-math.inf, WIDTH)
    for k in range(0, scores.shape[1], WIDTH):
        tops = simd.maximum(tops, class_scores(scores, row, k))
    return simd.reduce_max(tops)


@inline
def class_scores(scores: np.ndarray, row: int, k: int) -> Any:
    """Return `WIDTH` of a row's scores from class k on, and minus infinity past the last."""
    left = scores.shape[1] - k
    some = simd.load_first(scores, (row, k), left, WIDTH)
    return simd.where(simd.iota(WIDTH) < left, some, -math.inf)
