"""Principal axes and singular vectors, by the cheapest route that is accurate.

Each route works on X'X or XX', which squares the condition number. So components are found in
tiers: those that are weak beside the first are found again from the data, with the strong ones
taken out, and so on. Columns of any mix of scales then keep their digits.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.latent.centred import (
    Centred,
    by_iteration,
    by_rows,
    by_single_rows,
    least_iterated,
)
from fastml._algorithms.latent.lanczos import Pairs
from fastml._algorithms.latent.scatter import TOLERANCE, by_columns, finite, tiered_pairs
from fastml._algorithms.linear.moments import Moments
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory

_LEAST_SQUARE = 1e-290

_Found = tuple[Pairs, np.ndarray, np.ndarray]
"""The axes, and each column's mean and sum of squares about that."""


class Axes(NamedTuple):
    """Orthonormal rows, the data's sum of squares along each, and its moments."""

    components: np.ndarray
    squares: np.ndarray
    mean: np.ndarray
    column_squares: np.ndarray  # about the mean
    n_rows: int

    @property
    def total(self) -> float:
        """The sum of squares about the mean."""
        return max(float(self.column_squares.sum()), 0.0)

    def left_out(self) -> float:
        """Return the sum of squares off principal axes. A huge column's rounding does not count."""
        rest = self.column_squares - np.einsum("i,ij->j", self.squares, self.components**2)
        return float(rest[rest > 1e-13 * abs(self.column_squares)].sum())


@single_threaded_blas()
def axes_of_moments(found: Moments, k: int, scatter_along: Callable[[Any], np.ndarray]) -> Axes:
    """Return the first k principal axes of the rows behind some moments.

    `scatter_along(axes)` measures the rows' scatter within a few weak axes.
    """
    pairs = tiered_pairs(finite(found.scatter), k, scatter_along)
    return _axes(pairs, found.mean, found.scatter.diagonal(), round(found.weight))


@single_threaded_blas()
def leading_axes(X: Any, k: int, *, centre: bool, tol: float = 0.0) -> Axes:
    """Return the first k right singular vectors of X, or of X minus its mean.

    NaN or infinity in X raises ValueError, as every route first adds up the columns' squares.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        axes = _axes(*_by_cheapest_route(X, k, centre, tol or TOLERANCE), X.shape[0])
    if axes.total < _LEAST_SQUARE and 0 < max(X.max(), -X.min()) < _LEAST_SQUARE**0.5:
        raise ValueError("The squares of X underflow. Multiply X by a large number.")
    return axes


def _by_cheapest_route(X: Any, k: int, centre: bool, tol: float) -> _Found:
    (n_rows, n_columns), side, matrix = X.shape, min(X.shape), None
    # Dense X'X or XX' is formed so quickly that iterating on X itself pays only later.
    if side > least_iterated(k) + isinstance(X, np.ndarray) * min(700 + 40 * k, 3000):
        matrix = Centred(X, centre)
        if pairs := by_iteration(matrix, k, tol):
            return pairs, matrix.mean, matrix.column_squares
    what = f"{k:,} components of a {n_rows:,} x {n_columns:,} matrix"
    require_memory(32 * side**2 + 24 * k * n_columns, f"Finding {what}", "Ask for fewer.")
    if n_columns <= n_rows:
        pairs, found = by_columns(X, k, centre, tol)
        return pairs, found.mean, found.scatter.diagonal()
    if isinstance(X, np.ndarray) and X.dtype == np.float32 and 0 < 4 * k < side:
        single = Centred(X, centre, np.float32)
        if pairs := by_single_rows(single, k, tol):
            return pairs, single.mean, single.column_squares
    matrix = matrix or Centred(X, centre)
    return by_rows(matrix, k, tol), matrix.mean, matrix.column_squares


def _axes(pairs: Pairs, mean: np.ndarray, column_squares: np.ndarray, n_rows: int) -> Axes:
    """Sort the pairs, and make each vector's largest entry positive."""
    order = np.argsort(-pairs[0], kind="stable")
    squares, rows = np.maximum(pairs[0][order], 0), pairs[1][order]
    rows *= np.sign(rows[np.arange(len(rows)), abs(rows).argmax(axis=1)])[:, None]
    return Axes(rows, squares, mean, column_squares, n_rows)
