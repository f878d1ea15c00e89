"""Principal axes and singular vectors, by the cheapest route that is accurate.

Each route works on X'X or XX', which squares the condition number. So components that are weak
beside the first are found again from the data, with the strong ones taken out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastml._algorithms.latent.lanczos import Pairs, lanczos, top_eigenpairs
from fastml._algorithms.latent.products import (
    cached_spans,
    product,
    project,
    shifted_products,
    transposed,
)
from fastml._algorithms.linear.design import Design, add_up, centred_design
from fastml._algorithms.linear.moments import Moments, merge_moments, moments
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_tasks

_WEAK = 1e-8  # of the greatest eigenvalue; below it, half of the digits are gone
_WEAK_IN_SINGLE = 1e-4
_SINGLE_COLUMNS = 128  # from here on, float32 rows are multiplied in float32
_TASK_ROWS = 8192
_HELD_SCORES = 1 << 22
_TOLERANCE = 1e-8


class Axes(NamedTuple):
    """Orthonormal rows, the data's sum of squares along each, and its moments."""

    components: np.ndarray
    squares: np.ndarray
    mean: np.ndarray
    total: float  # the sum of squares about the mean
    n_rows: int


def axes_of_moments(found: Moments, k: int, scatter_along: Callable[[Any], np.ndarray]) -> Axes:
    """Return the first k principal axes of the rows behind some moments.

    `scatter_along(axes)` measures the rows' scatter within a few weak axes.
    """
    with single_threaded_blas():
        pairs = _refined_pairs(_finite(found.scatter), k, _WEAK, scatter_along)
    return _axes(pairs, found.mean, found.scatter.trace(), round(found.weight))


@single_threaded_blas()
def leading_axes(X: Any, k: int, *, centre: bool, tol: float = 0.0, seed: int = 0) -> Axes:
    """Return the first k right singular vectors of X, or of X minus its mean."""
    (n_rows, n_columns), side = X.shape, min(X.shape)
    is_tall = isinstance(X, np.ndarray) and n_columns <= min(1000, n_rows / 10)
    with np.errstate(over="ignore", invalid="ignore"):
        if side > 300 + 12 * k and not is_tall:
            matrix = _Centred(X, centre)
            if pairs := _iterate(matrix, k, tol or _TOLERANCE, seed):
                return _axes(pairs, matrix.mean, matrix.total, n_rows)
        what = f"{k:,} components of a {n_rows:,} x {n_columns:,} matrix"
        require_memory(32 * side**2 + 24 * k * n_columns, f"Finding {what}", "Ask for fewer.")
        return _by_columns(X, k, centre) if n_columns <= n_rows else _by_rows(X, k, centre)


def _axes(pairs: Pairs, mean: np.ndarray, total: float, n_rows: int) -> Axes:
    """Sort the pairs, and make each vector's largest entry positive."""
    order = np.argsort(-pairs[0], kind="stable")
    squares, rows = np.maximum(pairs[0][order], 0), pairs[1][order]
    rows *= np.sign(rows[np.arange(len(rows)), abs(rows).argmax(axis=1)])[:, None]
    return Axes(rows, squares, mean, max(float(total), 0.0), n_rows)


def _finite(squares: Any) -> Any:
    if not np.isfinite(squares).all():
        raise ValueError("The squares of X overflow. Divide X by a large number.")
    return squares


def _by_columns(X: Any, k: int, centre: bool) -> Axes:
    def second_moments(found: Moments) -> np.ndarray:
        offset = 0 if centre else found.weight * np.outer(found.mean, found.mean)
        return _finite(found.scatter + offset)

    single = _single_moments(X)
    found = single or moments(X, np.ones(X.shape[0]))
    matrix, limit = second_moments(found), _WEAK_IN_SINGLE if single else _WEAK

    def scatter_along(axes: np.ndarray) -> np.ndarray:
        return second_moments(_moments_along(X, axes, found.mean if centre else None))

    pairs = _refined_pairs(matrix, k, limit, scatter_along)
    return _axes(pairs, found.mean, found.scatter.trace(), X.shape[0])


def _refined_pairs(
    matrix: np.ndarray, k: int, limit: float, scatter_along: Callable[[Any], np.ndarray]
) -> Pairs:
    """Return the top eigenpairs. Those below `limit` times the first are found again."""
    values, vectors = top_eigenpairs(matrix, k)
    if k and values[-1] < limit * values[0]:
        if k < len(matrix):
            values, vectors = top_eigenpairs(matrix, len(matrix))
        weak = values < limit * values[0]
        values[weak], turn = top_eigenpairs(scatter_along(vectors[weak]), weak.sum())
        vectors[weak] = turn @ vectors[weak]
    return values[:k], vectors[:k]


def _moments_along(X: Any, axes: np.ndarray, origin: np.ndarray | None) -> Moments:
    """Return the moments of the rows' coordinates on some axes, never holding all of those."""
    size, merged = max(_HELD_SCORES // len(axes), len(axes)), None
    for start in range(0, X.shape[0], size):
        scores = project(X[start : start + size], axes, origin)
        part = moments(scores, np.ones(len(scores)))
        merged = merge_moments([merged, part]) if merged else part
    return merged or part


def _single_moments(X: Any) -> Moments | None:
    """Return the moments of wide float32 rows from float32 products, if those are in range."""
    if not isinstance(X, np.ndarray) or X.dtype != np.float32 or X.shape[1] < _SINGLE_COLUMNS:
        return None
    n_rows, n_columns = X.shape
    origin = X[:: max(n_rows // 256, 1)].mean(axis=0, dtype=np.float64).astype(np.float32)
    n_tasks = 2 * int(np.clip(min(n_rows // _TASK_ROWS, 2e6 // n_columns**2), 1, 16))

    def add(task: int) -> np.ndarray:
        start, stop = (n_rows * i // n_tasks for i in (task, task + 1))
        return shifted_products(X[start:stop], origin)

    sums = add_up(run_tasks(add, n_tasks, total_ns=X.size * n_columns / 100))
    sums = np.tril(sums) + np.tril(sums, -1).T
    if not 1e-20 < sums[:-1, :-1].trace() < np.inf:
        return None
    shift = sums[-1, :-1] / n_rows
    return Moments(n_rows, origin + shift, sums[:-1, :-1] - n_rows * np.outer(shift, shift))


class _Centred:
    """X, or X minus its mean, as the matrix `rows - offset`. A sparse one stays sparse."""

    def __init__(self, X: Any, centre: bool) -> None:
        ones, self.shape = np.ones(X.shape[0]), X.shape
        design = centred_design(X, ones)
        sums, squares = design.column_moments(ones)
        self.mean, self.offset = design.origin + sums / len(ones), np.zeros(X.shape[1])
        self.total = _finite((squares - sums**2 / len(ones)).sum())
        if design.is_sparse:
            self.rows = (design.matrix if centre else X).astype(np.float64, copy=False)
            self.offset += centre * sums / len(ones)
        else:
            self.rows = np.empty(X.shape) if centre else X.astype(np.float64, copy=False)
            if centre:
                Design(X).over_blocks(
                    lambda a, b: np.subtract(X[a:b], self.mean, self.rows[a:b]), 3
                )
        self._columns = transposed(self.rows)

    def scores(self, axes: np.ndarray) -> np.ndarray:
        """Return axes @ matrix.T."""
        return (product(self.rows, axes.T) - axes @ self.offset).T

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Return weights @ matrix."""
        if isinstance(self.rows, np.ndarray):
            return product(weights, self.rows)
        return (product(self._columns, weights.T) - np.outer(self.offset, weights.sum(axis=1))).T

    def row_products(self) -> np.ndarray:
        """Return matrix @ matrix.T."""
        if isinstance(self.rows, np.ndarray):
            return product(self.rows, self._columns)
        spans, shifts = cached_spans(0, self.shape[0], self.shape[0]), self.rows @ self.offset
        matrix = np.vstack([(self.rows[a:b] @ self._columns).toarray() for a, b in spans])
        return matrix - shifts - shifts[:, None] + self.offset @ self.offset

    def right_pairs(self, left: np.ndarray) -> Pairs:
        """Return the squared singular values and right vectors within a span of left vectors."""
        columns, singular, _ = linalg.svd(self.combine(left).T, False, check_finite=False)
        return singular**2, columns.T


def _by_rows(X: Any, k: int, centre: bool) -> Axes:
    matrix = _Centred(X, centre)
    products = _finite(matrix.row_products())
    values, left = top_eigenpairs(products, max(k, 1))
    if values[-1] < _WEAK * values[0]:
        left = np.eye(len(products))
    values, vectors = matrix.right_pairs(left)
    return _axes((values[:k], vectors[:k]), matrix.mean, matrix.total, X.shape[0])


def _iterate(matrix: _Centred, k: int, tol: float, seed: int) -> Pairs | None:
    is_wide = matrix.shape[0] < matrix.shape[1]
    inner, outer = (matrix.combine, matrix.scores) if is_wide else (matrix.scores, matrix.combine)
    width = 16 if isinstance(matrix.rows, np.ndarray) else 8

    def search(known: np.ndarray) -> Pairs | None:
        count = max(k - len(known), 1)
        found = lanczos(
            lambda rows: _finite(outer(inner(rows))), known, count, width=width, tol=tol, seed=seed
        )
        return found[:2] if found else None

    if not (pairs := search(np.empty((0, min(matrix.shape))))):
        return None
    values, vectors = pairs
    if (weak := values < _WEAK * values[0]).any():
        if not (pairs := search(vectors[~weak])):
            return None
        values[weak], vectors[weak] = pairs
    if is_wide:
        values, vectors = matrix.right_pairs(vectors)
    return values[:k], vectors[:k]
