"""The right singular vectors of a wide or a large matrix, by way of its left ones."""

from typing import Any

import numpy as np
from scipy import linalg

from fastml._algorithms.latent.lanczos import (
    Pairs,
    Search,
    lanczos,
    leading_eigenpairs,
    orthonormalised,
    top_eigenpairs,
)
from fastml._algorithms.latent.products import product, row_products, transposed
from fastml._algorithms.latent.scatter import WEAK, WEAK_IN_SINGLE, finite
from fastml._algorithms.linear.design import Design, centred_design
from fastml._algorithms.linear.moments import gram
from fastml._runtime.pool import run_blocks


class Centred:
    """X, or X minus its mean, as the matrix `rows - offset`. A sparse one stays sparse."""

    def __init__(self, X: Any, centre: bool, dtype: type = np.float64) -> None:
        ones, self.shape = np.ones(X.shape[0]), X.shape
        design = centred_design(X, ones)
        sums, squares = design.column_moments(ones)
        self.mean, self.offset = design.origin + sums / len(ones), np.zeros(X.shape[1])
        self.column_squares = squares - sums**2 / len(ones)  # about the mean
        self.sizes = self.column_squares + (0 if centre else len(ones) * self.mean**2)
        finite(self.sizes.sum())
        if design.is_sparse:
            self.rows = (design.matrix if centre else X).astype(np.float64, copy=False)
            self.offset += centre * sums / len(ones)
        elif centre:
            self.rows = np.empty(X.shape, dtype)
            run_blocks(lambda a, b: np.subtract(X[a:b], self.mean, self.rows[a:b]), *X.shape)
        else:
            self.rows = X.astype(dtype, copy=False)
        self._columns = transposed(self.rows)

    def scores(self, axes: np.ndarray) -> np.ndarray:
        """Return axes @ matrix.T."""
        return (product(self.rows, axes.T) - axes @ self.offset).T

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Return weights @ matrix."""
        if isinstance(self.rows, np.ndarray):
            return product(weights.astype(self.rows.dtype, copy=False), self.rows)
        return (product(self._columns, weights.T) - np.outer(self.offset, weights.sum(axis=1))).T

    def row_products(self) -> np.ndarray:
        """Return matrix @ matrix.T."""
        if isinstance(self.rows, np.ndarray):
            return row_products(self.rows)
        n_rows, n_columns = self.shape
        matrix = gram(Design(self._columns), np.ones(n_columns))[:n_rows, :n_rows].copy()
        if self.offset.any():
            shifts = self.rows @ self.offset - self.offset @ self.offset / 2
            matrix -= shifts
            matrix -= shifts[:, None]
        return matrix


def by_rows(matrix: Centred, k: int, tol: float) -> Pairs:
    """Return k squared singular values and right vectors, from the products of the rows."""
    products = finite(matrix.row_products())
    values, left = leading_eigenpairs(products, max(k, 1), tol)
    if values[-1] <= WEAK * values[0] and k < len(products):
        if len(products) > least_iterated(k) and (pairs := by_iteration(matrix, k, tol)):
            return pairs
        values, left = top_eigenpairs(products, len(products))
    n_strong = np.count_nonzero(values > WEAK * values[0])
    values, right = _unit_images(matrix.combine(left[:n_strong]))
    if n_strong < k:
        rest, weak = _pairs_beside(matrix.combine(left[n_strong:]), right)
        values, right = np.append(values, rest), np.vstack([right, weak])
    return values[:k], right[:k]


def by_single_rows(matrix: Centred, k: int, tol: float) -> Pairs | None:
    """Return the same from float32 products, unless those lose a component's digits."""
    if not 1e-20 < matrix.sizes.sum() < 1e30:
        return None
    values, left = leading_eigenpairs(matrix.row_products(), k, max(tol, 1e-6))
    is_accurate = values[-1] > WEAK_IN_SINGLE * values[0]
    return _unit_images(matrix.combine(left).astype(np.float64)) if is_accurate else None


def least_iterated(k: int) -> int:
    """Return the shorter side from which `by_iteration` beats a full decomposition."""
    return 300 + 12 * k


def by_iteration(matrix: Centred, k: int, tol: float) -> Pairs | None:
    """Return the same by block Lanczos, tier by tier, or None if that does not pay."""
    is_wide, values = matrix.shape[0] < matrix.shape[1], np.empty(0)
    left, right = (np.empty((0, size)) for size in matrix.shape)
    while len(values) < k:
        if not (found := _search(matrix, left, right, k - len(values), tol)):
            return None
        tier = found.rows[found.values >= min(WEAK * found.values[0], found.values[0])]
        is_lopsided = found.values.sum() > (1 - WEAK) * matrix.sizes.sum()
        if len(tier) == k and not is_wide and not is_lopsided:
            return found.values, found.rows
        tier = tier if is_wide else orthonormalised(matrix.scores(tier), left)[0]
        more, vectors = _pairs_beside(matrix.combine(tier), right)
        values, left = np.append(values, more), np.vstack([left, tier])
        right = np.vstack([right, vectors])
    return values, right


def _search(matrix: Centred, left: Any, right: Any, k: int, tol: float) -> Search | None:
    """Search the shorter side, with some known pairs taken out on both sides."""
    sides = [(matrix.scores, left), (matrix.combine, right)]
    (inner, far), (outer, near) = sides[::-1] if matrix.shape[0] < matrix.shape[1] else sides

    def apply(rows: np.ndarray) -> np.ndarray:
        return _beside(finite(outer(_beside(inner(_beside(rows, near)), far))), near)

    # A column that the known vectors account for leaves no rounding behind.
    noise = 1e-30 * matrix.sizes @ np.maximum(1 - (right**2).sum(axis=0), 0)
    width = 16 if isinstance(matrix.rows, np.ndarray) else 8
    return lanczos(apply, near, k, width=width, tol=tol, noise=noise)


def _beside(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the part of the rows that is orthogonal to the orthonormal `known` rows."""
    for _ in range(2 if len(known) else 0):  # a huge column would magnify the first's rounding
        rows = rows - product(product(rows, known.T), known)
    return rows


def _unit_images(rows: np.ndarray) -> Pairs:
    """Return the squared lengths and directions of nearly orthogonal rows, longest first."""
    factor = np.linalg.cholesky(row_products(rows))
    inverse = linalg.solve_triangular(factor, np.eye(len(rows)), lower=True, check_finite=False)
    return factor.diagonal() ** 2, product(inverse, rows)


def _pairs_beside(rows: np.ndarray, known: np.ndarray) -> Pairs:
    """Return the squared singular values and right vectors of any rows' part `_beside` others.

    They come from products with the rows where they can, since those leave each column as accurate
    as it was. A QR factorisation would spread the rounding of the greatest column over all.
    """
    for _ in range(3):
        before, rows = abs(rows).max(axis=1), _beside(rows, known)
        if not (is_shrinking := abs(rows).max(axis=1) < before / 4).any():
            break
    rows = np.where(is_shrinking[:, None], 0, rows)  # these lie within the known rows' span
    values, turn = top_eigenpairs(row_products(rows), len(rows))
    if values[0] < 1e-290:  # nothing is left, so any further directions will do
        start = np.random.default_rng(len(known)).standard_normal(rows.shape)
        return np.zeros(len(rows)), orthonormalised(start, known)[0]
    n_strong, rows = np.count_nonzero(values > WEAK * values[0]), product(turn, rows)
    values, right = _unit_images(rows[:n_strong])
    right = _beside(right, known)
    if n_strong == len(rows):
        return values, right
    rest, weak = _pairs_beside(rows[n_strong:], np.vstack([known, right]))
    return np.append(values, rest), np.vstack([right, weak])
