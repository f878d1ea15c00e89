"""Ridge regression's leave-one-out errors for many penalties, without refitting."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg.lapack import dtrtri

from fastml._algorithms.linear.design import (
    Design,
    centred_design,
    refuse_tiny_columns,
    require_squarable_targets,
)
from fastml._algorithms.linear.normal import (
    TRUSTED,
    graded_svd,
    jacobi_svd,
    normal_of,
    normal_root,
    trusted_cholesky,
    weighted_means,
)
from fastml._algorithms.linear.spikes import VAST, shared_spike_in
from fastml._algorithms.linear.wide import combined_rows, row_products, with_null_filled
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import checkpoint

_FEW_PENALTIES = 4  # an inverse for each costs less than the eigenvectors


class LeftOut(NamedTuple):
    """The errors of the fits that leave out one row, and the fits to all the rows.

    `errors` is y minus its prediction by row, target and penalty, and zero in rows of weight zero.
    `fit` takes each target's position among the penalties, and gives coefficients and intercepts.
    """

    errors: np.ndarray
    fit: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    is_lost: bool  # to the rounding of spikes


@single_threaded_blas()
def leave_one_out(
    X: Any, Y: np.ndarray, weights: np.ndarray, alphas: np.ndarray, fit_intercept: bool
) -> LeftOut:
    """Fit ridge regression at each penalty, with and without each row."""
    if not weights.all():
        errors, counts = np.zeros((*Y.shape, len(alphas))), weights > 0
        errors[counts], fit, is_lost = leave_one_out(
            X[counts], Y[counts], weights[counts], alphas, fit_intercept
        )
        return LeftOut(errors, fit, is_lost)
    design = centred_design(X, weights, fit_intercept)
    refuse_tiny_columns(design, weights, alphas.min())
    require_squarable_targets(Y)
    solve = _by_columns if design.n_columns < design.n_rows else _by_rows
    return solve(design, Y, weights, alphas, fit_intercept)


def _by_columns(design: Design, Y: Any, weights: Any, alphas: Any, intercept: bool) -> LeftOut:
    """Divide each residual by one minus its row's leverage."""
    normal = normal_of(design, Y, weights, intercept)
    values, axes = linalg.eigh(normal.xx, driver="evd")
    pulls, is_lost = axes.T @ normal.xy, False
    if values[0] + alphas.min() < TRUSTED * values[-1]:  # squaring has cost too many digits
        root = normal_root(normal, 0.0, (design, Y, weights))
        left, singular, right, _ = graded_svd(root.matrix)
        values, axes, pulls = singular**2, right.T, left.T @ root.projected * singular[:, None]
        is_lost = root.is_lost
    gains, axes = 1 / (values[:, None] + alphas), np.ascontiguousarray(axes)
    coefs, centre = pulls[:, :, None] * gains[:, None], (normal.x_mean - design.origin) @ axes
    errors, turn = np.empty((*Y.shape, len(alphas))), design.multiplier(axes, -centre)

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, 1024):
            rows = slice(first, min(first + 1024, stop))
            turned = np.empty((rows.stop - first, len(values)))
            turn(first, rows.stop, turned)
            residuals = (Y[rows] - normal.y_mean)[:, :, None] - np.tensordot(turned, coefs, 1)
            leverage = weights[rows, None] * (turned**2 @ gains + intercept / normal.weight)
            errors[rows] = residuals / np.maximum(1 - leverage, 1e-15)[:, None]

    @single_threaded_blas()
    def fit(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef = (axes @ (pulls * gains[:, chosen])).T.copy()
        return coef, normal.y_mean - coef @ normal.x_mean

    design.over_blocks(fill, 4 + (len(values) + len(alphas)) / 4)
    return LeftOut(errors, fit, is_lost)


def _by_rows(design: Design, Y: Any, weights: Any, alphas: Any, intercept: bool) -> LeftOut:
    """Divide each dual coefficient by its diagonal element of the inverse (Rifkin and Lippert)."""
    n, roots = design.n_rows, np.sqrt(weights)[:, None]
    require_memory(40 * n**2, f"Leaving out each of {n:,} rows", "Pass cv=5.")
    x_mean, y_mean = weighted_means(design, Y, weights, intercept)
    # In the products of the rows, very long columns would round the others away.
    squares = design.column_moments(weights)[1] - weights.sum() * x_mean**2
    is_long = TRUSTED * squares > max(np.partition(squares, -n)[-n], alphas.min())
    products = row_products(design, x_mean, weights, 1.0 * ~is_long)
    targets, long = (Y - y_mean) * roots, np.empty((n, 0))
    if is_long.any():
        long = (design.take(np.flatnonzero(is_long)).dense_block(0, n) - x_mean[is_long]) * roots
    given = products, targets, weights, alphas, intercept
    found = None if long.size or len(alphas) > _FEW_PENALTIES else _by_inverses(*given)
    duals, diagonals, long_coefs = found or _by_eigenvectors(*given, long)

    @single_threaded_blas()
    def fit(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = np.s_[:, np.arange(len(chosen)), chosen]
        coef = combined_rows(design, x_mean, duals[own] * roots)
        coef[:, is_long] = long_coefs[own].T
        return coef, y_mean - coef @ (x_mean + design.origin)

    is_lost = long.shape[1] > 1 and shared_spike_in(design, weights) > VAST
    return LeftOut(duals / (diagonals * roots)[:, None], fit, is_lost)


def _by_inverses(products: Any, targets: Any, weights: Any, alphas: Any, intercept: bool) -> Any:
    """Return what `_by_eigenvectors` does without long columns, or None if digits would be lost."""
    n, filling = len(products), intercept * (products.trace() + alphas.max()) / len(products)
    duals, diagonals = np.empty((*targets.shape, len(alphas))), np.empty((n, len(alphas)))
    for i, alpha in enumerate(alphas):
        checkpoint()
        filled = with_null_filled(products, weights, filling)
        filled.flat[:: n + 1] += alpha
        if (factor := trusted_cholesky(filled)) is None:
            return None
        root = dtrtri(factor, overwrite_c=True)[0]
        duals[..., i], diagonals[:, i] = (
            root @ (root.T @ targets),
            np.einsum("ij,ij->i", root, root),
        )
    diagonals -= intercept * np.outer(weights / weights.sum(), 1 / (filling + alphas))
    return duals, diagonals, duals[:0]


def _by_eigenvectors(
    products: Any, targets: Any, weights: Any, alphas: Any, intercept: bool, long: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the duals, the inverses' diagonals and the long columns' coefficients, by penalty."""
    # The intercept's direction is made the last eigenvector, and then left out.
    filled = with_null_filled(products, weights, intercept * (2 * products.trace() + 1))
    (values, vectors), n_kept = linalg.eigh(filled, driver="evd"), len(products) - intercept
    values, vectors = np.maximum(values[:n_kept], 0), vectors[:, :n_kept]
    long_axes = np.empty((0, n_kept))
    if long.size:
        left, singular, right = jacobi_svd(np.hstack([np.diag(values**0.5), vectors.T @ long]))
        values, vectors, long_axes = singular**2, vectors @ left, right[:, n_kept:].T * singular
    gains = 1 / (values[:, None] + alphas)
    turned = (vectors.T @ targets)[:, :, None] * gains[:, None]
    return np.tensordot(vectors, turned, 1), vectors**2 @ gains, np.tensordot(long_axes, turned, 1)
