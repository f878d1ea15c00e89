"""Least squares and ridge regression, by whichever route the shape of X makes cheapest."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.conjugate import conjugate_gradients
from fastml._algorithms.linear.design import (
    LEAST_VARIANCE,
    Design,
    centred_design,
    refuse_tiny_columns,
    refuse_underflow,
    require_squarable_targets,
)
from fastml._algorithms.linear.fits import Fit, LeastSquares, Settings
from fastml._algorithms.linear.inference import Inference, spreads, with_intercept
from fastml._algorithms.linear.losses import Penalty, named_loss
from fastml._algorithms.linear.normal import Normal, Root, normal_of, normal_root
from fastml._algorithms.linear.objectives import LinearObjective, RowLoss
from fastml._algorithms.linear.quadratic import GramDescent
from fastml._algorithms.linear.spikes import is_lost_in_products
from fastml._algorithms.linear.wide import solve_wide
from fastml._algorithms.linear.working_set import minimise_sparse
from fastml._runtime.blas import single_threaded_blas

CANCELLED = 1e-6  # of the targets' squares: smaller errors must be measured on the rows
_ALWAYS_DIRECT = 400  # columns, or rows


@single_threaded_blas()
def fit_least_squares(
    X: Any, Y: np.ndarray, weights: np.ndarray, l2: np.ndarray, positive: bool, settings: Settings
) -> LeastSquares:
    """Minimise the weighted squared error of each column of Y, plus sum(l2 * coef**2).

    `l2` broadcasts to (targets, columns). Of several minimisers, the shortest is returned.
    """
    if len(l2) > 1:
        fits = [
            fit_least_squares(X, Y[:, [k]], weights, l2[[k]], positive, settings)
            for k in range(len(l2))
        ]
        return stacked(fits)
    design, intercept = centred_design(X, weights, settings.fit_intercept), settings.fit_intercept
    (n, d), data = X.shape, (design, Y, weights)
    l2 = np.broadcast_to(l2[0], d)
    is_narrow = d <= _ALWAYS_DIRECT or (
        d <= n
        and (not design.is_sparse or LinearObjective(design, weights, True).hessian_steps() < 100)
    )
    is_wide = d > n and (l2.all() or not l2.any()) and not (design.is_sparse and is_narrow)
    if is_narrow and not (is_wide or positive):
        return solve_normal(normal_of(*data, intercept), l2, data, n, intercept)

    refuse_tiny_columns(design, weights, l2)
    if positive:
        fit = _non_negative(*data, l2, is_narrow, settings)
        is_done = fit.converged and not is_lost_in_products(design, weights)
        return LeastSquares(fit._replace(converged=is_done), "coordinate_descent")
    is_direct = is_wide and (n <= _ALWAYS_DIRECT or not design.is_sparse)
    found = solve_wide(*data, l2, intercept) if is_direct else None
    return found or LeastSquares(conjugate_gradients(*data, l2, settings), "sparse_cg")


def stacked(fits: list[LeastSquares]) -> LeastSquares:
    """Return the separate fits of several targets as one."""
    coefs, intercepts, n_iters, converged = zip(*(part.fit for part in fits), strict=True)
    fit = Fit(np.vstack(coefs), np.concatenate(intercepts), max(n_iters), all(converged))
    return LeastSquares(fit, fits[0].method)


def solve_normal(
    normal: Normal, l2: Any, data: Any, n_rows: int, intercept: bool, spike: float = 0.0
) -> LeastSquares:
    """Solve directly. `data` and `spike` are as for `normal_root`, and read if digits cancel."""
    _refuse_underflow(normal, l2)
    root = normal_root(normal, l2, data, spike)
    coef = root.shortest_solution()
    fit = Fit(coef.T.copy(), normal.y_mean - normal.x_mean @ coef, 1, not root.is_lost)
    if l2.any():
        return LeastSquares(fit, "cholesky")
    singular = np.zeros(min(n_rows, len(coef)))
    singular[: len(root.matrix)] = np.linalg.svdvals(root.matrix)[: len(singular)]
    inference = _inference(normal, root, fit, data, intercept)
    return LeastSquares(fit, "cholesky", singular, len(root.matrix), inference)


def _refuse_underflow(normal: Normal, l2: Any) -> None:
    squares = (normal.xx.diagonal() + l2) / normal.weight + normal.x_mean**2
    refuse_underflow((squares < LEAST_VARIANCE) & ((squares > 0) | (normal.x_mean != 0)))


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


def solve_non_negative(normal: Normal, l2: np.ndarray, max_iter: int) -> Fit:
    """Return the best coefficients that are not negative."""
    _refuse_underflow(normal, l2)
    coefs, slopes = np.zeros(normal.xy.shape[::-1]), -normal.xy.T.copy()
    sweeps, is_done = GramDescent(normal.xx + np.diag(l2)).improve(
        np.zeros(len(l2)), True, slopes, coefs, 1e-22 * normal.yy, max_iter
    )
    return Fit(coefs, normal.y_mean - coefs @ normal.x_mean, sweeps.max(), is_done.all())


def _non_negative(
    design: Design, Y: Any, weights: Any, l2: Any, is_narrow: bool, settings: Settings
) -> Fit:
    require_squarable_targets(Y)
    if is_narrow:
        normal = normal_of(design, Y, weights, settings.fit_intercept)
        return solve_non_negative(normal, l2, settings.max_iter)
    penalty = Penalty(np.zeros(len(l2) + 1), np.append(l2, 0), True)
    loss, fits = named_loss("squared_error"), []
    for y in Y.T.copy():
        objective = RowLoss(design, loss, y, weights, settings.fit_intercept)
        start = objective.start(None, np.average(y, weights=weights))
        found = minimise_sparse(objective, penalty, start, settings.tol, settings.max_iter)
        fits.append((*objective.unshifted(found.coef), found.n_iter, found.converged))
    coefs, intercepts, n_iters, converged = map(np.array, zip(*fits, strict=True))
    return Fit(coefs[:, 0], intercepts[:, 0], n_iters.max(), converged.all())
