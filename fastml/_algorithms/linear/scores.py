"""X times a few vectors, and what classifiers make of that, in one reading of X.

X is an array of floats in C or Fortran order, or a CSR matrix whose columns may be unsorted. Sums
are in float64. No coefficient is skipped, so NaN or infinity in a row shows in all of its scores.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.latent.affine import affine_map, flattened
from fastml._kernels.linear import chances, products
from fastml._kernels.linear.rows import Rows
from fastml._runtime.pool import run_blocks

Multiplier = Callable[[int, int, np.ndarray], bool]

_NO_ORIGIN = np.empty(0)
_CACHED = 1 << 16  # elements
_TINY = 1 << 12  # multiplications, too few to earn back the set-up of a kernel


def row_multiplier(X: Any, coef: np.ndarray, bias: Any, origin: Any = None) -> Multiplier:
    """Return `multiply(start, stop, out)`, which sets `out` to X[start:stop] @ coef.T + bias.

    `out` is a C array of float64. True means that all of it is known to be finite. Dense rows may
    be measured from an `origin`.
    """
    is_dense = isinstance(X, np.ndarray)
    if is_dense and (len(coef) > 1 or origin is not None):
        fill = affine_map(X, np.asarray(coef, float), origin, bias)
        return lambda start, stop, out: fill(X[start:stop], out)
    bias = np.full(len(coef), bias, float)
    is_ready = coef.flags.f_contiguous and coef.dtype == float
    if not is_dense and not is_ready and X.data.size < 1.5 * X.shape[1]:  # too few to transpose for
        given = flattened(coef if coef.dtype == np.float32 else np.asarray(coef, float))
        return lambda start, stop, out: products.multiply_scant(_rows(X), start, *given, bias, out)
    columns = np.ascontiguousarray(coef.T, float)

    def multiply(start: int, stop: int, out: np.ndarray) -> bool:
        if is_dense and not X.flags.fnc:
            return products.multiply_dense(
                X[start:stop].ravel(), columns.ravel(), bias[0], out.ravel()
            )
        if len(coef) > 1:
            return products.multiply_matrix(_rows(X), start, stop, columns, bias, out)
        if is_dense:
            products.multiply_columns(X.T, start, stop, columns.ravel(), out.ravel())
        else:
            products.multiply(_rows(X), start, stop, columns.ravel(), out.ravel())
        out += bias
        return False

    return multiply


def _rows(X: Any) -> Rows:
    return Rows(X.indptr, X.indices, X.data, _NO_ORIGIN)


def linear_scores(X: Any, coef: np.ndarray, intercept: Any = 0.0) -> np.ndarray:
    """Return X @ coef.T + intercept. Raise ValueError if that is not finite."""
    scores = np.empty((X.shape[0], coef.size // X.shape[1]))
    _score_blocks(X, coef, intercept, scores)
    return scores if coef.ndim == 2 else scores[:, 0]


def best_classes(X: Any, coef: np.ndarray, intercept: Any) -> np.ndarray:
    """Return the position of each row's highest score. A single score is the second class's."""
    best = np.empty(X.shape[0], np.intp)

    def finish(rows: slice, scores: np.ndarray) -> None:
        best[rows] = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)

    _score_blocks(X, coef, intercept, None, finish)
    return best


def class_chances(
    X: Any, coef: np.ndarray, intercept: Any, *, is_log: bool, against_rest: bool = False
) -> np.ndarray:
    """Return the probabilities or their logarithms: the softmax of the scores, or one's sigmoid.

    With `against_rest`, several scores each give a sigmoid, and those are scaled to sum to one.
    """
    n_scores = coef.size // X.shape[1]
    out = np.empty((X.shape[0], max(n_scores, 2)))

    def finish(rows: slice, scores: np.ndarray) -> None:
        if n_scores == 1:
            out[rows, 0], out[rows, 1] = -scores[:, 0], scores[:, 0]
            chances.to_sigmoids(out[rows].ravel(), is_log)
            return
        if against_rest:
            chances.to_sigmoids(scores.ravel(), True)
        chances.to_softmax(scores, is_log)

    _score_blocks(X, coef, intercept, None if n_scores == 1 else out, finish)
    return out


def grade_chances(
    X: Any, coef: np.ndarray, _: Any, *, thresholds: np.ndarray, ranks: np.ndarray, only_best: bool
) -> np.ndarray:
    """Return the probability that a score plus logistic noise falls in each rank's interval.

    With `only_best`, return the position of each row's greatest instead.
    """
    out = np.empty(X.shape[0], np.intp) if only_best else np.empty((X.shape[0], len(ranks)))
    shares = -np.expm1(-np.diff(thresholds))[:, None]
    places = np.where(ranks < len(thresholds), ranks, -1)  # the top rank is above the last one
    countdown = np.arange(len(ranks), 0, -1).astype(np.min_scalar_type(len(ranks)))[:, None]

    def finish(rows: slice, scores: np.ndarray) -> None:
        below, above = sides = np.empty((2, len(thresholds), len(scores)))
        np.negative(np.subtract(thresholds[:, None], scores[:, 0], out=below), out=above)
        chances.to_sigmoids(sides.ravel(), False)
        # The difference of two sigmoids, in a form that does not cancel.
        below[1:] *= above[:-1]
        below[1:] *= shares
        found = sides.reshape(-1, len(scores))[places]
        if only_best:  # argmax would transpose, then make a call for each row
            out[rows] = len(ranks) - ((found == found.max(axis=0)) * countdown).max(axis=0)
        else:
            out[rows] = found.T

    _score_blocks(X, coef, 0.0, None, finish, len(ranks))
    return out


def _score_blocks(
    X: Any,
    coef: np.ndarray,
    intercept: Any,
    kept: np.ndarray | None,
    finish: Callable[[slice, np.ndarray], None] | None = None,
    n_derived: int = 0,
) -> None:
    """Hand each block's scores to `finish` while they are in the cache, and in `kept` if given.

    `n_derived` is how many more numbers that makes of each row.
    """
    (n_rows, n_features), is_dense = X.shape, isinstance(X, np.ndarray)
    coef, n_values = coef.reshape(-1, n_features), X.size
    width, is_tiny = len(coef), is_dense and n_values * len(coef) < _TINY
    if not is_tiny:
        multiply = row_multiplier(X, coef, intercept)

    def score(start: int, stop: int) -> None:
        size = max(_CACHED // (width + n_derived), 6)
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            scores = np.empty((rows.stop - first, width)) if kept is None else kept[rows]
            if is_tiny:
                np.add(np.einsum("ij,kj->ik", X[rows], coef), intercept, out=scores)
            is_finite = not is_tiny and multiply(first, rows.stop, scores)
            if not is_finite and np.count_nonzero(np.isfinite(scores)) < scores.size:
                raise ValueError("X has values so large that a row's score overflows. Rescale it.")
            if finish:
                finish(rows, scores)

    # An underestimate, since blocks that go back to Python often should be long.
    product_ns = n_values / n_rows * (0.1 + width / 150) * (1 if is_dense else 3)
    run_blocks(score, n_rows, 2 + product_ns + (width + n_derived) / (2 if finish else 8))
