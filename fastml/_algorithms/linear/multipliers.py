"""The method of multipliers, for losses with kinks: hinge, epsilon-insensitive and pinball."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.line_search import GREATEST_SPIKE
from fastml._algorithms.linear.losses import Penalty
from fastml._algorithms.linear.newton import Solution
from fastml._algorithms.linear.objectives import RowLoss
from fastml._algorithms.linear.working_set import minimise


def minimise_kinked(
    objective: RowLoss, penalty: Penalty, coef: np.ndarray, tol: float, max_iter: int
) -> Solution:
    """Minimise objective + penalty from `coef`, until the duality gap is small.

    Each round smooths the loss around the last duals, which makes it a shifted Huber loss. The
    point returned is that of the last such loss, whose rows' slopes are the duals.
    """
    design, targets, costs = objective.design, objective.targets, objective.weights
    scale, tol = target_scale(objective), max(tol, 1e-12)
    stiffness, slopes, n_iter = 1 / scale, np.zeros(design.n_rows), 0
    while True:
        offsets = np.divide(slopes, costs * stiffness, out=np.zeros_like(slopes), where=costs > 0)
        offsets += objective.offsets if objective.offsets.size else 0
        smooth = objective.loss._replace(stiffness=stiffness)
        smoothed = RowLoss(design, smooth, targets, costs, objective.fit_intercept, offsets)
        found = minimise(smoothed, penalty, coef, tol**0.5 / 10, max_iter - n_iter)
        coef, slopes, n_iter = found.coef, found.point.state[0], n_iter + found.n_iter
        is_done = found.converged and is_gap_small(
            objective, coef, penalty.value(coef), slopes, tol / 5
        )
        is_futile = design.spike > GREATEST_SPIKE and stiffness * scale > 1 / tol
        if is_done or is_futile or n_iter >= max_iter:
            return Solution(coef, found.point, n_iter, is_done)
        stiffness = min(2 * stiffness, 1e8 / scale)


def target_scale(objective: RowLoss) -> float:
    """Return the size of a residual that counts as large."""
    if objective.loss.is_signed:
        return 1.0
    weights = objective.weights / objective.weights.sum()
    mean = weights @ objective.targets
    return float(weights @ abs(objective.targets - mean) + 1e-3 * abs(mean)) or 1.0


def is_gap_small(objective: RowLoss, coef: Any, penalty: float, slopes: Any, tol: float) -> bool:
    """Test the `duality_gap`."""
    gap, value = duality_gap(objective, coef, penalty, slopes)
    return gap <= tol / 2 * value


def duality_gap(objective: RowLoss, coef: Any, penalty: float, slopes: Any) -> tuple[float, float]:
    """Return the gap and the value of a loss with kinks, if `coef` is the best for `slopes`."""
    loss, residuals = objective.loss, objective.residuals(coef)
    misses = residuals * objective.targets if loss.is_signed else residuals
    losses = np.maximum(loss.high * (misses - loss.epsilon), loss.low * (misses + loss.epsilon))
    value = objective.weights @ np.maximum(losses, 0)
    gap = value + slopes @ residuals + loss.epsilon * abs(slopes).sum()
    return float(gap), float(value + penalty)
