"""Least squares with more columns than rows, through the products of the rows."""

import numpy as np
from scipy import linalg

from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.fits import Fit, LeastSquares
from fastml._algorithms.linear.moments import gram
from fastml._algorithms.linear.normal import graded_svd, trusted_cholesky, weighted_means
from fastml._algorithms.linear.spikes import VAST, rank_precision, shared_spike_in


def row_products(
    design: Design, mean: np.ndarray, weights: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Return R diag(factors) R', for the rows R less their mean and times their weights' roots."""
    if design.is_sparse:
        products = gram(Design(design.as_scipy().T.tocsr()), factors)[:-1, :-1]
        pull = mean * factors
        shifts = design.times(pull) - mean @ pull / 2
        products -= shifts
        products -= shifts[:, None]
    else:
        columns = np.subtract(design.dense_block(0, design.n_rows).T, mean[:, None], order="C")
        products = gram(Design(columns), factors)[:-1, :-1]
    roots = np.sqrt(weights)
    products *= roots
    products *= roots[:, None]
    return products


def with_null_filled(products: np.ndarray, weights: np.ndarray, value: float) -> np.ndarray:
    """Give an eigenvalue to the direction that centring leaves null. No target has a part in it."""
    unit = np.sqrt(weights / weights.sum())
    filled = np.outer(unit * value, unit)
    filled += products
    return filled


def combined_rows(design: Design, mean: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return a sum of the rows less their mean for each column of `factors`."""
    return design.transposed_times(factors).T - np.outer(factors.sum(axis=0), mean)


def solve_wide(
    design: Design, Y: np.ndarray, weights: np.ndarray, l2: np.ndarray, intercept: bool
) -> LeastSquares | None:
    """Solve with all the columns penalised, or none. Give up on sparse rows that are dependent."""
    x_mean, y_mean = weighted_means(design, Y, weights, intercept)
    n, roots, ridge = design.n_rows, np.sqrt(weights)[:, None], float(l2.any())
    factors, targets = 1 / l2 if ridge else np.ones(len(l2)), (Y - y_mean) * roots
    products = row_products(design, x_mean, weights, factors)
    filled = with_null_filled(products, weights, intercept * products.trace() / n)
    filled.flat[:: n + 1] += ridge
    singular, rank, spike = None, None, 1.0
    if (factor := trusted_cholesky(filled)) is not None:
        duals = linalg.cho_solve((factor, False), targets, check_finite=False)
        coef = combined_rows(design, x_mean, duals * roots) * factors
        if not (ridge or design.is_sparse):
            singular, rank = np.sqrt(np.maximum(linalg.eigvalsh(products)[::-1], 0)), n - intercept
    elif design.is_sparse:
        return None
    else:
        rows = (design.dense_block(0, n) - x_mean) * roots * np.sqrt(factors)
        spike = shared_spike_in(design, weights)
        precision = np.float64 if ridge else rank_precision(design, spike)
        left, singular, right, noise = graded_svd(rows, precision)
        is_kept = singular > noise * (4 if ridge else 100)
        gains = np.divide(singular, singular**2 + ridge, out=np.zeros(n), where=is_kept)
        coef, rank = (targets.T @ left * gains) @ right * np.sqrt(factors), int(is_kept.sum())
    intercepts = y_mean - coef @ (x_mean + design.origin)
    fit = Fit(np.ascontiguousarray(coef), intercepts, 1, spike <= VAST)
    return LeastSquares(fit, "cholesky", singular, rank)
