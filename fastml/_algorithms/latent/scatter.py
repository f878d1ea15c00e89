"""The right singular vectors of a tall matrix, from the products of its columns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from fastml._algorithms.latent.lanczos import Pairs, leading_eigenpairs
from fastml._algorithms.latent.products import product, project, shifted_products
from fastml._algorithms.linear.design import add_up
from fastml._algorithms.linear.moments import Moments, merge_moments, moments
from fastml._runtime.pool import run_tasks

TOLERANCE = 1e-8
WEAK = 1e-8  # of the greatest eigenvalue; below it, half of the digits are gone
WEAK_IN_SINGLE = 1e-4
_SINGLE_COLUMNS = 128  # from here on, float32 rows are multiplied in float32
_TASK_ROWS = 8192
_HELD_SCORES = 1 << 22


def finite(squares: Any) -> Any:
    """Return sums of squares of X, unless they have overflowed."""
    if not np.isfinite(squares).all():
        raise ValueError("The squares of X overflow. Divide X by a large number.")
    return squares


def by_columns(X: Any, k: int, centre: bool, tol: float) -> tuple[Pairs, Moments]:
    """Return k squared singular values and vectors of X, or X minus its mean, and its moments."""

    def second_moments(found: Moments) -> np.ndarray:
        offset = 0 if centre else found.weight * np.outer(found.mean, found.mean)
        return finite(found.scatter + offset)

    def solve(found: Moments, limit: float) -> tuple[Pairs, Moments]:
        def scatter_along(axes: np.ndarray) -> np.ndarray:
            return second_moments(_moments_along(X, axes, found.mean if centre else None))

        return tiered_pairs(second_moments(found), k, scatter_along, tol, limit), found

    if single := _single_moments(X):
        (values, rows), _ = solve(single, WEAK_IN_SINGLE)
        # Such a value may be only the rounding of the products, as where columns add up to one.
        if not ((values > 1e-24 * values[:1]) & (values < 1e-11 * values[:1])).any():
            return (values, rows), single
    return solve(moments(X, np.ones(X.shape[0])), WEAK)


def tiered_pairs(
    matrix: np.ndarray,
    k: int,
    scatter_along: Callable[[np.ndarray], np.ndarray],
    tol: float = TOLERANCE,
    limit: float = WEAK,
) -> Pairs:
    """Return a scatter matrix's top eigenpairs. Those below `limit` times the first are redone."""
    if (is_constant := matrix.diagonal() <= 0).any():  # such a column is an axis as it stands
        columns, n_varying = np.argsort(is_constant, kind="stable"), int((~is_constant).sum())
        units, varying = np.eye(len(matrix))[columns], columns[:n_varying]
        values, rows, count = np.zeros(k), units[:k].copy(), min(k, n_varying)
        if count:
            values[:count], rows[:count, varying] = tiered_pairs(
                matrix[np.ix_(varying, varying)],
                count,
                lambda axes: scatter_along(product(axes, units[:n_varying])),
                tol,
                limit,
            )
        return values, rows
    values, vectors = leading_eigenpairs(matrix, k, tol)
    if k == 0 or values[-1] >= limit * values[0]:
        if k and (is_slight := matrix.diagonal() < 1e-16 * values[-1]).any():
            # Entries in such columns are mostly rounding, and one product gives them digits.
            vectors[:, is_slight] = product(vectors, matrix[:, is_slight]) / values[:, None]
        return values, vectors
    is_strong = values >= limit * values[0]
    values, strong = values[is_strong], vectors[is_strong]
    # Reflecting the greatest columns first leaves a basis of the rest that keeps scales apart.
    order = np.argsort(-matrix.diagonal(), kind="stable")
    weak = linalg.qr(strong.T[order], check_finite=False)[0][order.argsort(), len(strong) :].T
    # It leans on the strong axes by a rounding error, which can outweigh all its own variance.
    # The matrix knows better, as each entry is accurate beside its own two columns.
    for _ in range(3):
        weak = weak - product(product(product(weak, matrix), strong.T) / values, strong)
    rest, turn = tiered_pairs(
        scatter_along(weak), k - len(strong), lambda axes: scatter_along(axes @ weak), tol
    )
    strong = strong - product(product(strong, weak.T), weak)
    return np.append(values, rest), np.vstack([strong, product(turn, weak)])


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
    if not isinstance(X, np.ndarray) or X.dtype != np.float32:
        return None
    n_rows, n_columns = X.shape
    if n_columns < _SINGLE_COLUMNS or n_rows < 3 * n_columns:
        return None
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
