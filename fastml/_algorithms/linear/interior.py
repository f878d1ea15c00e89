"""An interior-point method, for losses with kinks on few rows, or few for each column.

Newton's method finds the rows on the kinks a few at a time. This takes about ten Hessians in all.
It finds the saddle point, least in coef and greatest in the rows' pulls, of

    sum(weight * pull * residual) + sum(l2 * coef**2) / 2,  where low <= pull <= high.

A loss with a dead zone has two pulls for each row, one at either edge. Huber's loss adds
width * (budget - sum(weight * pull**2) / 2), and is least in the width >= 0 too.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastml._algorithms.linear.moments import gram
from fastml._algorithms.linear.multipliers import duality_gap
from fastml._algorithms.linear.newton import cholesky_factor
from fastml._algorithms.linear.objectives import RowLoss
from fastml._kernels.linear.interior import (
    BOUND_FIELDS,
    PRICES,
    SHARES,
    SLACKS,
    Iterate,
    interior_step,
)

_MOST_STEPS = 50
_FINEST_GAP = 1e-18  # of the first


def central_path(
    objective: RowLoss, l2: np.ndarray, low: Any, high: Any, edges: np.ndarray, budget: float = 0.0
) -> Iterator[tuple[Iterate, float]]:
    """Yield the iterate, which changes in place, and its gap after each step. Hold BLAS to one.

    `edges` has a row of targets for each of the rows' pulls. Without a `budget` there is no width.
    The path ends when rounding or slow progress make it useless.
    """
    design, weights, n, d = objective.design, objective.weights, edges.size, len(l2)
    edges, bounds = edges * (weights > 0), np.empty((BOUND_FIELDS, 2 * n + bool(budget)))
    sides = bounds[:, : 2 * n].reshape(BOUND_FIELDS, 2, *edges.shape)
    size = float(weights @ abs(edges[0]) / weights.sum()) or 1.0
    sides[SLACKS], sides[SHARES] = (high - low) / 2, weights
    sides[PRICES] = np.maximum([edges, -edges], 0) + size
    if budget:
        bounds[[SLACKS, PRICES, SHARES], -1] = budget / weights.mean(), size / 3, weights.mean()
    pulls = np.full(edges.shape, (low + high) / 2).ravel()
    at, (slacks, prices) = Iterate(np.zeros(d), pulls, edges.ravel(), bounds), bounds[:2]
    scratch, gap = (np.empty(d + bool(budget)), np.empty(design.n_rows)), np.inf
    given = design.rows, at, l2, objective.fit_intercept, float(budget)
    least_gap = _FINEST_GAP * size * weights.sum()
    for _ in range(_MOST_STEPS):
        ratios = prices / slacks
        gives = 1 / (ratios[:n] + ratios[n : 2 * n] + (prices[-1] if budget else 0))
        # The width moves the residuals as would the coefficient of a column of the pulls.
        hessian = gram(
            design, weights * _by_row(gives, weights), pulls[:, None] if budget else None
        )
        if not objective.fit_intercept:
            hessian[d - 1] = hessian[:, d - 1] = 0
        diagonal = np.append(l2, bounds[SHARES, -1] / ratios[-1]) if budget else l2
        gap = interior_step(*given, gives, cholesky_factor(hessian, diagonal).T, *scratch)
        yield at, gap
        if not gap > least_gap:
            return


def _by_row(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    n = len(like)
    return values if len(values) == n else values[:n] + values[n:]


def minimise_inside(
    objective: RowLoss, l2: np.ndarray, tol: float, max_iter: int
) -> tuple[np.ndarray, int, bool]:
    """Minimise a loss with kinks plus an L2 penalty on every parameter.

    Return the parameters, the steps taken, and whether they made the duality gap small.
    """
    loss, targets, weights = objective.loss, objective.targets, objective.weights
    low: Any = loss.low
    high: Any = loss.high
    edges = targets[None]
    if loss.is_signed:
        low, high = np.minimum(high * targets, 0), np.maximum(high * targets, 0)
    elif loss.epsilon:
        low, high = np.array([[0], [low]]), np.array([[high], [0]])
        edges = targets + np.array([[-loss.epsilon], [loss.epsilon]])
    coef, n_steps, share = np.zeros(len(l2)), 0, max(tol, 1e-12) / 10
    value = duality_gap(objective, coef, 0.0, 0 * weights)[1]
    if not value:
        return coef, min(max_iter, 1), True
    path = central_path(objective, l2, low, high, edges)
    for n_steps, (at, gap) in zip(range(1, max_iter + 1), path, strict=False):
        coef = at.coef
        if gap <= share * value:
            forces = weights * _by_row(at.pulls, weights)
            gap, value = duality_gap(objective, coef, l2 @ coef**2 / 2, -forces)
            # The pulls prove that gap only for the parameters that they balance.
            pulled = objective.design.transposed_times(forces)
            imbalance = np.append(pulled, forces.sum() * objective.fit_intercept) - l2 * coef
            if gap + imbalance @ (imbalance / l2) / 2 <= share * value:
                return coef, n_steps, True
    return coef, n_steps, False
