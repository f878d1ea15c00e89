"""Huber's regression, whose scale is fitted with the coefficients."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.conjugate import conjugate_gradients
from fastml._algorithms.linear.design import (
    Design,
    centred_design,
    refuse_tiny_columns,
    require_squarable_targets,
)
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._algorithms.linear.interior import central_path
from fastml._algorithms.linear.losses import named_loss, penalty_on
from fastml._algorithms.linear.newton import Curvature, Point, exact_curvature, minimise_smooth
from fastml._algorithms.linear.objectives import RowLoss
from fastml._algorithms.linear.spikes import spiked_columns, with_spikes
from fastml._kernels.linear.interior import PRICES
from fastml._runtime.blas import single_threaded_blas

_START_STEPS = 2000
_LENT = 0.1
_FEW_INLIERS = 1.4  # for each column. With one, the scale vanishes
_DEAREST_HESSIAN = 300  # in passes, of which Newton's method would then take thousands
_BALANCED = 1e-9  # of the greatest pull that the rows could have on a column
_MOST_SPANNED = 2000  # rows
_FLOORS = np.logspace(-2, -8, 7)  # on the scale, in units of the targets


class _ScaledHuber(RowLoss):
    """Owen's (2007) sum of scale + scale * huber(residual / scale), at its best scale."""

    def __init__(
        self, design: Design, y: Any, weights: Any, epsilon: float, intercept: bool
    ) -> None:
        super().__init__(design, named_loss("huber", 2 * epsilon), y, weights, intercept)
        self.epsilon, self.least_scale, self.n_passes = epsilon, 0.0, 0

    def best_scale(self, residuals: np.ndarray) -> float:
        """Solve variance = mean(min(residual**2, epsilon**2 variance)) by Newton, from above."""
        squares, total = residuals**2, self.weights.sum()
        weighted, limit = self.weights * squares, self.epsilon**2
        variance = weighted.sum() / total
        while variance > self.least_scale**2:
            is_inside = squares <= limit * variance
            free = total - limit * (total - self.weights @ is_inside)
            if free <= 0 or (lower := weighted @ is_inside / free) >= variance * (1 - 1e-14):
                break
            variance = lower
        return max(float(variance) ** 0.5, self.least_scale)

    def evaluate(self, coef: np.ndarray) -> Point:
        scale = self.best_scale(residuals := self.residuals(coef))
        self.loss = self.loss._replace(stiffness=2 / scale)
        self.constant, self.n_passes = scale * self.weights.sum(), self.n_passes + 1
        value, gradient, (slopes, bends) = super().evaluate(coef)
        return Point(value, gradient, (slopes, bends, residuals))

    def curvature(self, point: Point, l2: np.ndarray, budget: int) -> Curvature:
        """Return a curvature that also serves fits close to a linear program.

        Those have fewer inliers than columns, so outliers lend some of the curvature that
        reweighted least squares gives them. And their iterations grow with the work done.
        """
        slopes, bends, residuals = point.state
        lent = np.divide(
            _LENT * slopes, -residuals, out=np.zeros_like(slopes), where=residuals != 0
        )
        found = self.row_curvature(np.maximum(bends, lent), l2, max(budget, self.n_passes))
        steps = min(self.n_passes // 4, self.design.n_columns)
        return found if found.is_exact else found._replace(steps=max(found.steps, steps))


def _wide_start(objective: _ScaledHuber, l2: np.ndarray, zero: np.ndarray, scale: float) -> Any:
    """Return the shortest least-squares fit, unless `zero` is better.

    Outside the span of the rows only the penalty has curvature, so quasi-Newton steps that stray
    there from a distant start are very slow to return.
    """
    design, intercept = objective.design, objective.fit_intercept
    data = design, objective.targets[:, None], objective.weights
    settings = Settings(intercept, 1e-8, _START_STEPS)
    fit = conjugate_gradients(*data, np.zeros(design.n_columns), settings)
    objective.least_scale = scale
    starts = zero, objective.start((fit.coef, fit.intercept), 0.0)
    return min(starts, key=lambda coef: objective.evaluate(coef).value + l2 @ coef**2 / 2)


def _through_interior(
    objective: _ScaledHuber, l2: np.ndarray, size: float, settings: Settings
) -> tuple[np.ndarray, int, bool]:
    """Return the parameters, the steps taken, and whether they sufficed. Sets the least scale."""
    weights, epsilon, tol = objective.weights, objective.epsilon, max(settings.tol, 1e-11)
    coef, n_steps, total, l2 = np.zeros(len(l2)), 0, weights.sum(), l2 / (2 * epsilon)
    path = central_path(objective, l2, -1, 1, objective.targets[None], total / (2 * epsilon**2))
    for n_steps, (at, gap) in zip(range(1, settings.max_iter + 1), path, strict=False):
        # A far outlier pulls no harder than a near one, but would swamp the tolerance.
        coef, value = at.coef, weights @ abs(at.residuals).clip(0, 10 * size) + l2 @ at.coef**2 / 2
        is_sharp = at.bounds[PRICES, -1] * total < 100 * gap  # the scale vanishes with the gap
        if gap <= (tol / 100 if is_sharp else max(tol**2, 1e-14)) * value + 1e-15 * size * total:
            objective.least_scale = max(tol * value / total * is_sharp, size * _FLOORS[-1])
            return coef, n_steps, _are_balanced(objective, at.pulls, l2 * coef)
    return coef, n_steps, False


def _are_balanced(objective: _ScaledHuber, pulls: np.ndarray, penalty_slopes: np.ndarray) -> bool:
    """Return whether the pulls prove the gap. Nearly collinear columns leave them off balance."""
    design, weights = objective.design, objective.weights
    excess = design.transposed_times(weights * pulls) - penalty_slopes[:-1]
    greatest = np.sqrt(design.column_moments(weights)[1]) * weights.sum() ** 0.5
    return bool((abs(excess) <= _BALANCED * greatest).all())


def _through_floors(
    objective: _ScaledHuber, l2: np.ndarray, size: float, coef: np.ndarray, settings: Settings
) -> tuple[np.ndarray, int, bool]:
    """Like `_through_interior`, by Newton's method from `coef`.

    If most rows fit exactly, the best scale is zero and the loss has kinks: approach that slowly.
    """
    n_iter, total = 0, objective.weights.sum()
    for objective.least_scale in size * _FLOORS:
        found = minimise_smooth(objective, l2, coef, settings.tol, settings.max_iter - n_iter)
        coef, n_iter = found.coef, n_iter + found.n_iter
        scale = objective.best_scale(found.point.state[2])
        is_sharp = scale * total < settings.tol * found.point.value  # the floor's cost
        if not found.converged or scale > objective.least_scale or is_sharp:
            break
    return coef, n_iter, found.converged


@single_threaded_blas()
def fit_huber(
    X: Any, y: np.ndarray, weights: np.ndarray, epsilon: float, alpha: float, settings: Settings
) -> tuple[Fit, float, np.ndarray]:
    """Return the fit that minimises Huber's loss + alpha |coef|**2, its scale, and the outliers."""
    design = centred_design(X, weights, settings.fit_intercept).compressed()
    refuse_tiny_columns(design, weights, alpha)
    require_squarable_targets(y)
    design = with_spikes(design, spiked_columns(design, weights, alpha), only_shared=True)
    origin, n_rows, basis = design.origin, np.count_nonzero(weights), None
    is_wide = design.n_columns > 1.5 * design.n_rows and not settings.start and design.spike == 1
    if is_wide and alpha and not design.is_sparse and design.n_rows <= _MOST_SPANNED:
        # The fit lies in the span of the rows, and turning that changes no length.
        basis, triangle = np.linalg.qr(design.dense_block(0, design.n_rows).T)
        design = Design(np.ascontiguousarray(triangle.T))
    middle = float(np.median(y[weights > 0])) * settings.fit_intercept
    gaps = abs(y - middle)[(weights > 0) & (y != middle)]
    size = float(np.median(gaps)) if gaps.size else 1.0
    objective = _ScaledHuber(design, y - middle, weights, epsilon, settings.fit_intercept)
    warm = settings.start and (settings.start[0], settings.start[1] - middle)
    coef, n_iter, is_done = objective.start(warm, 0.0), 0, False
    l2 = penalty_on(design.n_columns, 0, 2 * alpha).l2
    if not warm and n_rows * max(1 - epsilon**-2.0, 0.1) < _FEW_INLIERS * design.n_columns:
        if objective.hessian_steps() <= _DEAREST_HESSIAN and design.spike == 1:
            coef, n_iter, is_done = _through_interior(objective, l2, size, settings)
            if n_rows > design.n_columns + 1:  # columns equal to many digits escape its proof
                is_done &= not exact_curvature(objective.weighted_gram(weights), l2, 1).is_stiff
        elif design.is_sparse and design.n_columns > n_rows:
            coef = _wide_start(objective, l2, coef, size * _FLOORS[0])
    if not is_done:
        rest = settings._replace(max_iter=settings.max_iter - n_iter)
        coef, n_more, is_done = _through_floors(objective, l2, size, coef, rest)
        n_iter += n_more
    scale = objective.best_scale(residuals := objective.residuals(coef))
    slopes = coef[:-1] if basis is None else basis @ coef[:-1]
    fit = Fit(slopes, coef[-1] + middle - origin @ slopes, n_iter, is_done)
    return fit, scale, abs(residuals) > epsilon * scale
