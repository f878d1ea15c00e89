"""X times a few vectors, and what classifiers make of that, in one reading of X.

X is an array of floats in C or Fortran order, or a CSR matrix whose columns may be unsorted. Sums
are in float64. No coefficient is skipped, so NaN or infinity in a row shows in all of its scores.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._kernels.common.product import empty_panel
from fastml._kernels.linear import chances, products
from fastml._kernels.linear.rows import Rows
from fastml._runtime.pool import run_blocks

NO_BIAS = _NO_ORIGIN = np.empty(0)
_CACHED = 1 << 16  # elements
_TINY = 1 << 12  # multiplications, too few to earn back the set-up of a kernel
_BAND = 192  # rows, which stay in the cache for every panel of the vectors


def multiply_rows(
    X: Any, start: int, stop: int, columns: np.ndarray, out: np.ndarray, bias: np.ndarray = NO_BIAS
) -> None:
    """Set `out` to X[start:stop] @ columns + bias. The other arrays are C arrays of float64."""
    (n_features, width), is_dense = columns.shape, isinstance(X, np.ndarray)
    if not is_dense:
        rows = Rows(X.indptr, X.indices, X.data, _NO_ORIGIN)
    if width == 1:
        if not is_dense:
            products.multiply(rows, start, stop, columns.ravel(), out.ravel())
        elif X.flags.c_contiguous:
            rows = Rows(None, None, X.ravel(), np.zeros(n_features))
            products.multiply(rows, start, stop, columns.ravel(), out.ravel())
        else:
            products.multiply_columns(X.T, start, stop, columns.ravel(), out.ravel())
        if bias.size:
            out += bias
    elif not is_dense:
        products.multiply_matrix(rows, start, stop, columns, bias, out)
    else:
        # Short pieces of long columns are too scattered for the CPU to fetch ahead.
        size = stop - start if X.flags.c_contiguous else max(_CACHED // n_features, _BAND)
        for first in range(start, stop, max(size, 1)):
            block = X[first : min(first + size, stop)]
            block = block if block.flags.forc else block.copy("K")
            _multiply_tiled(block, columns, bias, out[first - start :][:size])


def _multiply_tiled(X: np.ndarray, columns: np.ndarray, bias: Any, out: np.ndarray) -> None:
    (n_rows, n_features), band = X.shape, np.arange(_BAND)
    row_step, column_step = (n_features, 1) if X.flags.c_contiguous else (1, n_rows)
    left = X.ravel("K"), band * row_step, np.arange(n_features) * column_step
    places, panel = band * out.shape[1], empty_panel(out.dtype)
    products.multiply_tiled(left, columns.ravel(), bias, places, panel, out.ravel(), out.shape[1])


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


def _score_blocks(
    X: Any,
    coef: np.ndarray,
    intercept: Any,
    kept: np.ndarray | None,
    finish: Callable[[slice, np.ndarray], None] | None = None,
) -> None:
    """Hand each block's scores to `finish` while they are in the cache, and in `kept` if given."""
    (n_rows, n_features), is_dense = X.shape, isinstance(X, np.ndarray)
    coef, n_values = coef.reshape(-1, n_features), X.size
    if not is_dense and n_values < n_features / 4:  # transpose only the coefficients needed
        needed = np.arange(n_values, dtype=X.indices.dtype)
        X, coef = Rows(X.indptr, needed, X.data, _NO_ORIGIN), coef[:, X.indices]
    width, is_tiny = len(coef), is_dense and n_values * len(coef) < _TINY
    if not is_tiny:
        columns, bias = np.ascontiguousarray(coef.T, float), np.full(width, intercept, float)

    def score(start: int, stop: int) -> None:
        size = max(_CACHED // width, _BAND)
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            scores = np.empty((rows.stop - first, width)) if kept is None else kept[rows]
            if is_tiny:
                np.add(np.einsum("ij,kj->ik", X, coef), intercept, out=scores)
            else:
                multiply_rows(X, first, rows.stop, columns, scores, bias)
            if np.count_nonzero(np.isfinite(scores[:, 0])) < len(scores):
                raise ValueError("X has values so large that a row's score overflows. Rescale it.")
            if finish:
                finish(rows, scores)

    # An underestimate, since blocks that go back to Python often should be long.
    value_ns = (0.1 + width / 150) * (1 if is_dense else 3)
    run_blocks(score, n_rows, 2 + width / (2 if finish else 8) + n_values / n_rows * value_ns)
