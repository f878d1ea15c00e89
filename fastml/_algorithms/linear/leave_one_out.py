"""Ridge regression's leave-one-out errors for many penalties, from one decomposition."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastml._algorithms.linear.design import Design, centred_design
from fastml._algorithms.linear.least_squares import centred_columns, row_products, weighted_means
from fastml._algorithms.linear.normal import TRUSTED, graded_svd, jacobi_svd, normal_of, normal_root
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory


class LeftOut(NamedTuple):
    """The errors of the fits that leave out one row, and the fits to all the rows.

    `errors` is y minus its prediction by row, target and penalty, and zero in rows of weight zero.
    `fit` takes each target's position among the penalties, and gives coefficients and intercepts.
    """

    errors: np.ndarray
    fit: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@single_threaded_blas()
def leave_one_out(
    X: Any, Y: np.ndarray, weights: np.ndarray, alphas: np.ndarray, fit_intercept: bool
) -> LeftOut:
    """Fit ridge regression at each penalty, with and without each row."""
    if not weights.all():
        errors, counts = np.zeros((*Y.shape, len(alphas))), weights > 0
        errors[counts], fit = leave_one_out(
            X[counts], Y[counts], weights[counts], alphas, fit_intercept
        )
        return LeftOut(errors, fit)
    design = centred_design(X, weights, fit_intercept)
    solve = _by_columns if design.n_columns < design.n_rows else _by_rows
    return solve(design, Y, weights, alphas, fit_intercept)


def _by_columns(design: Design, Y: Any, weights: Any, alphas: Any, intercept: bool) -> LeftOut:
    """Divide each residual by one minus its row's leverage."""
    normal = normal_of(design, Y, weights, intercept)
    values, axes = linalg.eigh(normal.xx, driver="evd")
    pulls = axes.T @ normal.xy
    if values[0] + alphas.min() < TRUSTED * values[-1]:  # squaring has cost too many digits
        root = normal_root(normal, 0.0, (design, Y, weights))
        left, singular, right, _ = graded_svd(root.matrix)
        values, axes, pulls = singular**2, right.T, left.T @ root.projected * singular[:, None]
    gains, axes = 1 / (values[:, None] + alphas), np.ascontiguousarray(axes)
    coefs, centre = pulls[:, :, None] * gains[:, None], (normal.x_mean - design.origin) @ axes
    errors = np.empty((*Y.shape, len(alphas)))

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, 1024):
            rows = slice(first, min(first + 1024, stop))
            turned = np.empty((rows.stop - first, len(values)))
            design.block_times(first, rows.stop, axes, turned)
            turned -= centre
            residuals = (Y[rows] - normal.y_mean)[:, :, None] - np.tensordot(turned, coefs, 1)
            leverage = weights[rows, None] * (turned**2 @ gains + intercept / normal.weight)
            errors[rows] = residuals / np.maximum(1 - leverage, 1e-15)[:, None]

    @single_threaded_blas()
    def fit(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef = (axes @ (pulls * gains[:, chosen])).T.copy()
        return coef, normal.y_mean - coef @ normal.x_mean

    design.over_blocks(fill, 4 + (len(values) + len(alphas)) / 4)
    return LeftOut(errors, fit)


def _by_rows(design: Design, Y: Any, weights: Any, alphas: Any, intercept: bool) -> LeftOut:
    """Divide each dual coefficient by its diagonal element of the inverse (Rifkin and Lippert)."""
    n, roots = design.n_rows, np.sqrt(weights)[:, None]
    require_memory(40 * n**2, f"Leaving out each of {n:,} rows", "Pass cv=5.")
    x_mean, y_mean = weighted_means(design, Y, weights, intercept)
    # In the products of the rows, very long columns would round the others away.
    squares = design.column_moments(weights)[1] - weights.sum() * x_mean**2
    is_long = TRUSTED * squares > max(np.partition(squares, -n)[-n], alphas.min())
    products = _centred_products(design, x_mean, is_long)
    # The intercept's direction is made the last eigenvector, and then left out.
    products += intercept * (2 * weights @ products.diagonal() + 1) / weights.sum()
    values, vectors = linalg.eigh(products * roots * roots.T, driver="evd")
    values, vectors = np.maximum(values[: n - intercept], 0), vectors[:, : n - intercept]
    long_axes = np.empty((0, len(values)))
    if is_long.any():
        long = (design.take(np.flatnonzero(is_long)).dense_block(0, n) - x_mean[is_long]) * roots
        left, singular, right = jacobi_svd(np.hstack([np.diag(values**0.5), vectors.T @ long]))
        values, vectors = singular**2, vectors @ left
        long_axes = right[:, len(values) :].T * singular
    gains = 1 / (values[:, None] + alphas)
    turned = (vectors.T @ ((Y - y_mean) * roots))[:, :, None] * gains[:, None]
    duals = np.tensordot(vectors, turned, 1)

    @single_threaded_blas()
    def fit(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors = duals[:, np.arange(len(chosen)), chosen] * roots
        coef = design.transposed_times(factors).T - np.outer(factors.sum(axis=0), x_mean)
        coef[:, is_long] = (long_axes @ turned[:, np.arange(len(chosen)), chosen]).T
        return coef, y_mean - coef @ (x_mean + design.origin)

    return LeftOut(duals / (vectors**2 @ gains * roots)[:, None], fit)


def _centred_products(design: Design, mean: np.ndarray, is_skipped: np.ndarray) -> np.ndarray:
    """Return the products of all pairs of rows less their mean, without the skipped columns."""
    if not design.is_sparse:
        columns = centred_columns(design, mean)
        columns[is_skipped] = 0
        return row_products(columns)
    rows, mean = design.as_scipy().astype(np.float64), mean * ~is_skipped
    rows.data[is_skipped[rows.indices]] = 0
    shifts = design.times(mean)
    return (rows @ rows.T).toarray() - shifts - shifts[:, None] + mean @ mean
