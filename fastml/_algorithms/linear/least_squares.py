"""Least squares and ridge regression, by whichever route the shape of X makes cheapest."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastml._algorithms.linear.conjugate import conjugate_gradients
from fastml._algorithms.linear.design import (
    LEAST_VARIANCE,
    Design,
    centred_design,
    refuse_underflow,
)
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._algorithms.linear.inference import Inference, spreads, with_intercept
from fastml._algorithms.linear.losses import Penalty, named_loss
from fastml._algorithms.linear.moments import gram
from fastml._algorithms.linear.normal import (
    Normal,
    Root,
    graded_svd,
    normal_of,
    normal_root,
    trusted_cholesky,
)
from fastml._algorithms.linear.objectives import LinearObjective, RowLoss
from fastml._algorithms.linear.quadratic import GramDescent
from fastml._algorithms.linear.working_set import minimise_sparse
from fastml._runtime.blas import single_threaded_blas

CANCELLED = 1e-6  # of the targets' squares: smaller errors must be measured on the rows
_ALWAYS_DIRECT = 400  # columns


class LeastSquares(NamedTuple):
    """A fit with a row for each target, its method, and what an unpenalised direct one finds."""

    fit: Fit
    method: str
    singular_values: np.ndarray | None = None
    rank: int | None = None
    inference: Inference | None = None


@single_threaded_blas()
def fit_least_squares(
    X: Any, Y: np.ndarray, weights: np.ndarray, l2: np.ndarray, positive: bool, settings: Settings
) -> LeastSquares:
    """Minimise the weighted squared error of each column of Y, plus sum(l2 * coef**2).

    `l2` broadcasts to (targets, columns). Of several minimisers, the shortest is returned.
    """
    design = centred_design(X, weights, settings.fit_intercept)
    if len(l2) > 1:
        fits = [
            fit_least_squares(X, Y[:, [k]], weights, l2[[k]], positive, settings)
            for k in range(len(l2))
        ]
        return stacked(fits)
    l2, data = np.broadcast_to(l2[0], design.n_columns), (design, Y, weights)
    is_narrow = design.n_columns <= _ALWAYS_DIRECT or (
        design.n_columns <= design.n_rows
        and (not design.is_sparse or LinearObjective(design, weights, True).hessian_steps() < 100)
    )
    if positive:
        return LeastSquares(_non_negative(*data, l2, is_narrow, settings), "coordinate_descent")
    if not is_narrow and (design.is_sparse or (l2.any() and not l2.all())):
        means = weighted_means(*data, settings.fit_intercept)
        return LeastSquares(conjugate_gradients(*data, means, l2, settings), "sparse_cg")
    if not design.is_sparse and design.n_columns > design.n_rows and (l2.all() or not l2.any()):
        return _solve_wide(*data, l2, settings.fit_intercept)

    normal = normal_of(*data, settings.fit_intercept)
    return solve_normal(normal, l2, data, design.n_rows, settings.fit_intercept)


def stacked(fits: list[LeastSquares]) -> LeastSquares:
    """Return the separate fits of several targets as one."""
    coefs, intercepts, n_iters, converged = zip(*(part.fit for part in fits), strict=True)
    fit = Fit(np.vstack(coefs), np.concatenate(intercepts), max(n_iters), all(converged))
    return LeastSquares(fit, fits[0].method)


def solve_normal(normal: Normal, l2: Any, data: Any, n_rows: int, intercept: bool) -> LeastSquares:
    """Solve directly. `data` is as for `normal_root`, and is read only if digits have cancelled."""
    squares = (normal.xx.diagonal() + l2) / normal.weight + normal.x_mean**2
    refuse_underflow((squares < LEAST_VARIANCE) & ((squares > 0) | (normal.x_mean != 0)))
    root = normal_root(normal, l2, data)
    coef = root.shortest_solution()
    fit = Fit(coef.T.copy(), normal.y_mean - normal.x_mean @ coef, 1, True)
    if l2.any():
        return LeastSquares(fit, "cholesky")
    singular = np.zeros(min(n_rows, len(coef)))
    singular[: len(root.matrix)] = np.linalg.svdvals(root.matrix)[: len(singular)]
    inference = _inference(normal, root, fit, data, intercept)
    return LeastSquares(fit, "cholesky", singular, len(root.matrix), inference)


def _inference(
    normal: Normal, root: Root, fit: Fit, data: Any, intercept: bool
) -> Inference | None:
    if (dof := normal.weight - len(root.matrix) - intercept) <= 0:
        return None
    errors = normal.yy - (root.projected**2).sum(axis=0)
    if data and (errors < CANCELLED * normal.yy).any():
        design, Y, weights = data
        fitted = design.times(fit.coef.T) - fit.coef @ (normal.x_mean - design.origin)
        errors = weights @ (Y - normal.y_mean - fitted) ** 2
    unit = spreads(
        *(with_intercept(part, 0.0, normal.x_mean) for part in (root.inverse(), root.null))
    )
    unit[-1] = np.sqrt(unit[-1] ** 2 + 1 / normal.weight)
    estimates = np.column_stack([fit.coef, fit.intercept])
    return Inference(estimates, np.outer(np.sqrt(errors / dof), unit), float(dof))


def weighted_means(design: Design, Y: Any, weights: Any, intercept: bool) -> tuple[Any, Any]:
    """Return the means of a design's columns and of the targets, or zeros without an intercept."""
    shares = weights * (intercept / weights.sum())
    return design.transposed_times(shares), shares @ Y


def row_products(columns: np.ndarray) -> np.ndarray:
    """Return the products of all pairs of rows of the matrix whose transpose is given."""
    return gram(Design(columns), np.ones(len(columns)))[:-1, :-1]


def centred_columns(design: Design, mean: np.ndarray) -> np.ndarray:
    """Return the transpose of a dense design less its mean, as a new C array."""
    return np.subtract(design.dense_block(0, design.n_rows).T, mean[:, None], order="C")


def _solve_wide(design: Design, Y: Any, weights: Any, l2: Any, intercept: bool) -> LeastSquares:
    """Solve through the products of the rows. All the columns are penalised, or none."""
    x_mean, y_mean = weighted_means(design, Y, weights, intercept)
    roots, ridge = np.sqrt(weights)[:, None], float(l2.any())
    scales = np.sqrt(l2) if ridge else 1.0
    rows, targets = centred_columns(design, x_mean).T, (Y - y_mean) * roots
    rows *= roots
    rows /= scales
    products = row_products(rows.T)
    # Centring leaves one null direction, which the targets are orthogonal to.
    filled = products + roots * roots.T * (intercept * products.trace() / len(rows) / weights.sum())
    filled.flat[:: len(rows) + 1] += ridge
    singular, rank = None, len(rows) - intercept
    if (factor := trusted_cholesky(filled)) is not None:
        coef = linalg.cho_solve((factor, False), targets).T @ rows
        if not ridge:
            singular = np.sqrt(np.maximum(linalg.eigvalsh(products)[::-1], 0))
    else:
        left, singular, right, noise = graded_svd(rows, np.float64 if ridge else design.precision)
        is_kept = singular > noise * (4 if ridge else 100)
        gains = np.divide(singular, singular**2 + ridge, out=np.zeros(len(rows)), where=is_kept)
        coef, rank = (targets.T @ left * gains) @ right, int(is_kept.sum())
    coef /= scales
    fit = Fit(coef, y_mean - coef @ (x_mean + design.origin), 1, True)
    return LeastSquares(fit, "cholesky", singular, rank)


def solve_non_negative(normal: Normal, l2: np.ndarray, max_iter: int) -> Fit:
    """Return the best coefficients that are not negative."""
    coefs, slopes = np.zeros(normal.xy.shape[::-1]), -normal.xy.T.copy()
    sweeps, is_done = GramDescent(normal.xx + np.diag(l2)).improve(
        np.zeros(len(l2)), True, slopes, coefs, 1e-22 * normal.yy, max_iter
    )
    return Fit(coefs, normal.y_mean - coefs @ normal.x_mean, sweeps.max(), is_done.all())


def _non_negative(
    design: Design, Y: Any, weights: Any, l2: Any, is_narrow: bool, settings: Settings
) -> Fit:
    if is_narrow:
        normal = normal_of(design, Y, weights, settings.fit_intercept)
        return solve_non_negative(normal, l2, settings.max_iter)
    penalty, loss = (
        Penalty(np.zeros(len(l2) + 1), np.append(l2, 0), True),
        named_loss("squared_error"),
    )
    fits = []
    for y in Y.T.copy():
        objective = RowLoss(design, loss, y, weights, settings.fit_intercept)
        start = objective.start(None, np.average(y, weights=weights))
        found = minimise_sparse(objective, penalty, start, settings.tol, settings.max_iter)
        fits.append((*objective.unshifted(found.coef), found.n_iter, found.converged))
    coefs, intercepts, n_iters, converged = map(np.array, zip(*fits, strict=True))
    return Fit(coefs[:, 0], intercepts[:, 0], n_iters.max(), converged.all())
