"""Proportional odds, for graded labels."""

from typing import Any

import numpy as np
from scipy.special import logit

from fastml._algorithms.linear.design import Design, centred_design, refuse_tiny_columns
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._algorithms.linear.losses import named_loss
from fastml._algorithms.linear.newton import (
    Curvature,
    Point,
    Solution,
    cholesky_solver,
    minimise_smooth,
)
from fastml._algorithms.linear.objectives import LinearObjective, RowLoss
from fastml._algorithms.linear.spikes import fit_beside_spikes
from fastml._runtime.blas import single_threaded_blas


class _ProportionalOdds(LinearObjective):
    """Minus the log-likelihood of P(code <= k) = sigmoid(threshold[k] - score).

    The parameters are the coefficients, then the thresholds. A row's loss is that of being below
    its upper threshold, plus that of being above its lower one, plus a term in the gap between.
    """

    def __init__(self, design: Design, codes: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(design, weights, True)
        self.totals, ones = np.bincount(codes, weights), np.ones(len(codes))
        top, loss = len(self.totals) - 1, named_loss("log_loss")
        self.sides = [
            (
                RowLoss(design, loss, -ones, weights * (codes < top), False),
                np.minimum(codes, top - 1),
            ),
            (RowLoss(design, loss, ones, weights * (codes > 0), False), np.maximum(codes - 1, 0)),
        ]

    def evaluate(self, coef: np.ndarray) -> Point:
        d = self.design.n_columns
        thresholds, inner, gaps = coef[d:], self.totals[1:-1], np.diff(coef[d:])
        if not (gaps > 0).all():
            return Point(np.inf, np.zeros_like(coef), None)
        shares = -np.expm1(-gaps)
        pulls = inner * np.exp(-gaps) / shares
        value, gradient = -float(inner @ np.log(shares)), np.zeros_like(coef)
        gradient[d:] = np.diff(pulls, prepend=0, append=0)
        bends = []
        for side, places in self.sides:
            side.offsets = -thresholds[places]
            point = side.evaluate(np.append(coef[:d], 0))
            value += point.value
            gradient[:d] += point.gradient[:d]
            gradient[d:] -= np.bincount(places, point.state[0], len(thresholds))
            bends.append(point.state[1])
        return Point(float(value), gradient, (bends, pulls / shares))

    def curvature(self, point: Point, l2: np.ndarray, budget: int) -> Curvature:
        """Return the curvatures of the centred coefficients and of the thresholds, uncoupled."""
        (bends, springs), d = point.state, self.design.n_columns
        own: Any = sum(
            np.bincount(places, side_bends, len(springs) + 1)
            for (_, places), side_bends in zip(self.sides, bends, strict=True)
        )
        differences = np.diff(np.eye(len(own)), axis=0)
        solve_thresholds = cholesky_solver(differences.T * springs @ differences, own)
        rows = self.row_curvature(bends[0] + bends[1], l2[: d + 1], budget)

        def solve(vector: np.ndarray) -> np.ndarray:
            pull = vector[d:].sum()  # moving all thresholds is moving an intercept the other way
            step = rows.solve(np.append(vector[:d], -pull))
            return np.append(step[:d], solve_thresholds(vector[d:]) - step[d] - pull / own.sum())

        return Curvature(solve, max(rows.steps, 3), False, rows.is_stiff)


@single_threaded_blas()
def fit_ordinal(
    X: Any, codes: np.ndarray, weights: Any, alpha: float, settings: Settings
) -> tuple[Fit, float]:
    """Fit proportional odds to codes that all have weight, and return the mean loss too.

    The fit's intercept is the thresholds.
    """
    design = centred_design(X, weights).compressed()
    refuse_tiny_columns(design, weights, alpha)
    d = design.n_columns

    def solve(design: Design, kept: np.ndarray) -> Solution:
        objective = _ProportionalOdds(design, codes, kept)
        start = np.append(np.zeros(d), logit(objective.totals.cumsum()[:-1] / kept.sum()))
        l2, limits = alpha * (np.arange(start.size) < d), (settings.tol, settings.max_iter)
        return minimise_smooth(objective, l2, start, *limits, settings.advance)

    def loss(own: np.ndarray, found: Solution) -> float:
        return _ProportionalOdds(design, codes, own).evaluate(found.coef).value

    found = fit_beside_spikes(design, weights, codes, alpha, solve, loss)
    coef = found.coef[:d].copy()
    fit = Fit(coef, found.coef[d:] + design.origin @ coef, found.n_iter, found.converged)
    return fit, found.point.value / weights.sum()
