"""Ridge regression's leave-one-out errors for many penalties, from one decomposition."""

from typing import Any

import numpy as np
from scipy import linalg

from fastml._algorithms.linear.design import Design, centred_design
from fastml._algorithms.linear.least_squares import row_products, weighted_means
from fastml._algorithms.linear.normal import normal_of, normal_root
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory


@single_threaded_blas()
def leave_one_out_errors(
    X: Any, Y: np.ndarray, weights: np.ndarray, alphas: np.ndarray, fit_intercept: bool
) -> np.ndarray:
    """Return y minus its prediction by the fit without its row, by row, target and penalty.

    The errors of rows of weight zero are zero.
    """
    if not weights.all():
        errors, counts = np.zeros((*Y.shape, len(alphas))), weights > 0
        given = X[counts], Y[counts], weights[counts], alphas, fit_intercept
        errors[counts] = leave_one_out_errors(*given)
        return errors
    design = centred_design(X, weights, fit_intercept)
    solve = _by_columns if design.n_columns < design.n_rows else _by_rows
    return solve(design, Y, weights, alphas, fit_intercept)


def _by_columns(design: Design, Y: Any, weights: Any, alphas: Any, intercept: bool) -> np.ndarray:
    """Divide each residual by one minus its row's leverage."""
    normal = normal_of(design, Y, weights, intercept)
    root = normal_root(normal, 0.0, (design, Y, weights))
    left, singular, right = np.linalg.svd(root.matrix, full_matrices=False)
    gains, axes = 1 / (singular[:, None] ** 2 + alphas), right.T.copy()
    coefs = (left.T @ root.projected * singular[:, None])[:, :, None] * gains[:, None]
    errors, centre = np.empty((*Y.shape, len(alphas))), (normal.x_mean - design.origin) @ axes

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, 1024):
            rows = slice(first, min(first + 1024, stop))
            turned = np.empty((rows.stop - first, len(singular)))
            design.block_times(first, rows.stop, axes, turned)
            turned -= centre
            residuals = (Y[rows] - normal.y_mean)[:, :, None] - np.tensordot(turned, coefs, 1)
            leverage = weights[rows, None] * (turned**2 @ gains + intercept / normal.weight)
            errors[rows] = residuals / np.maximum(1 - leverage, 1e-15)[:, None]

    design.over_blocks(fill, 4 + (len(singular) + len(alphas)) / 4)
    return errors


def _by_rows(design: Design, Y: Any, weights: Any, alphas: Any, intercept: bool) -> np.ndarray:
    """Divide each dual coefficient by its diagonal element of the inverse (Rifkin and Lippert)."""
    n = design.n_rows
    require_memory(40 * n**2, f"Leaving out each of {n:,} rows", "Pass cv=5.")
    x_mean, y_mean = weighted_means(design, Y, weights, intercept)
    if design.is_sparse:
        rows, shifts = design.as_scipy().astype(np.float64), design.times(x_mean)
        products = (rows @ rows.T).toarray() - shifts - shifts[:, None] + x_mean @ x_mean
    else:
        products = row_products(design.dense_block(0, n) - x_mean)
    roots = np.sqrt(weights)[:, None]
    # The intercept's direction is made the last eigenvector, and then left out.
    products += intercept * (2 * weights @ products.diagonal() + 1) / weights.sum()
    values, vectors = linalg.eigh(products * roots * roots.T, driver="evd")
    values, vectors = np.maximum(values[: n - intercept], 0), vectors[:, : n - intercept]
    gains = 1 / (values[:, None] + alphas)
    turned = (vectors.T @ ((Y - y_mean) * roots))[:, :, None] * gains[:, None]
    return np.tensordot(vectors, turned, 1) / (vectors**2 @ gains * roots)[:, None]
