"""A loss summed over the rows of a design, as a function of the coefficients.

Parameters are flat: a row for each column and a last one for the intercepts, with an element for
each output. Without an intercept those have no gradient, so they stay at zero.
"""

from typing import Any

import numpy as np

from fastml._algorithms.linear.design import Design, add_up
from fastml._algorithms.linear.losses import Loss
from fastml._algorithms.linear.moments import gram, gram_row_ns
from fastml._algorithms.linear.newton import Curvature, Point, Solve, exact_curvature
from fastml._kernels.linear.passes import loss_pass

MOST_FACTORISED = 4000  # parameters
STAND_IN_STEPS = 10
_NO_OFFSETS = np.empty(0)
_STEP_NS = 30_000  # Python's share of a step


class LinearObjective:
    """What objectives share: a design, its rows' weights, and curvature from weights for rows."""

    n_outputs = 1

    def __init__(self, design: Design, weights: np.ndarray, fit_intercept: bool) -> None:
        self.design, self.weights, self.fit_intercept = design, weights, fit_intercept
        self.step_ns = _STEP_NS + design.n_rows * (2 * design.row_ns) + 20 * design.n_columns

    def steps_for(self, row_ns: float, size: int, n_factors: int = 1) -> float:
        """Return how many steps cost as much as a pass and the factorising of its result."""
        if size > MOST_FACTORISED:
            return np.inf
        total_ns = self.design.n_rows * row_ns + n_factors * size**2 * (3 + size / 100)
        return max(round(total_ns / self.step_ns), 1)

    def hessian_steps(self) -> float:
        """Return how many steps cost as much as a Hessian of one output."""
        return self.steps_for(gram_row_ns(self.design), self.design.n_columns + 1)

    def weighted_gram(self, bends: np.ndarray, design: Design | None = None) -> np.ndarray:
        """Return the Hessian of a loss whose rows have these curvatures."""
        hessian = gram(design or self.design, bends)
        if not self.fit_intercept:
            hessian[-1] = hessian[:, -1] = 0
        return hessian

    def row_curvature(self, bends: np.ndarray, l2: np.ndarray, budget: int) -> Curvature:
        """Return the curvature of one output, for use on each; exact if `budget` pays for that."""
        l2 = l2[:: self.n_outputs]
        if (steps := self.hessian_steps()) <= budget:
            return exact_curvature(self.weighted_gram(bends), l2, steps)
        return Curvature(self.diagonal_solver(bends, l2, self.n_outputs), STAND_IN_STEPS, False)

    def diagonal_solver(self, bends: np.ndarray, l2: np.ndarray, n_outputs: int) -> Solve:
        """Return the solver that treats the columns, once centred, as uncorrelated."""
        return self.moments_solver(bends.sum(), self.design.column_moments(bends), l2, n_outputs)

    def moments_solver(self, total: float, moments: Any, l2: np.ndarray, n_outputs: int) -> Solve:
        """Return `diagonal_solver` from the sum of the bends, and the `column_moments` by them."""
        (sums, squares), total = moments, total * self.fit_intercept
        intercept_reach = 1 / (total + l2[-1]) if total > 0 else 0.0
        means = sums * intercept_reach
        spreads = np.maximum(squares - means * sums, 1e-12 * squares)
        # Directions that the rows do not span all have the curvature l2, which scaling by the
        # full diagonal would scatter (Hsia, Chiang and Lin, 2018).
        diagonal = l2[:-1] + spreads * (0.1 if self.design.is_sparse else 1.0)
        reach = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)[:, None]

        def solve(vector: np.ndarray) -> np.ndarray:
            slopes, step = vector.reshape(-1, n_outputs), np.empty_like(vector)
            moves = step.reshape(slopes.shape)
            np.dot(means[:, None], -slopes[-1:], out=moves[:-1])
            moves[:-1] += slopes[:-1]
            moves[:-1] *= reach
            moves[-1] = slopes[-1] * intercept_reach - means @ moves[:-1]
            return step

        return solve

    def unshifted(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each output's coefficients and intercept, for the data before it was shifted."""
        table = coef.reshape(-1, self.n_outputs)
        return table[:-1].T.copy(), table[-1] - self.design.origin @ table[:-1]

    def start(self, model: tuple[np.ndarray, Any] | None, intercepts: Any) -> np.ndarray:
        """Return the parameters of an `unshifted` model, or else of these intercepts alone."""
        table = np.zeros((self.design.n_columns + 1, self.n_outputs))
        if model is not None:
            table[:-1] = model[0].reshape(self.n_outputs, -1).T
            intercepts = model[1] + self.design.origin @ table[:-1]
        table[-1] = intercepts * self.fit_intercept
        return table.ravel()


class RowLoss(LinearObjective):
    """The sum of weight * loss(score + offset, target), plus a constant.

    A point's state is each row's weighted slope and curvature.
    """

    def __init__(
        self,
        design: Design,
        loss: Loss,
        targets: np.ndarray,
        weights: np.ndarray,
        fit_intercept: bool,
        offsets: np.ndarray = _NO_OFFSETS,
        constant: float = 0.0,
    ) -> None:
        super().__init__(design, weights, fit_intercept)
        self.loss, self.targets, self.offsets, self.constant = loss, targets, offsets, constant

    def evaluate(self, coef: np.ndarray) -> Point:
        """Return the value and the gradient, from one pass over the rows."""
        design = self.design
        slopes, bends = np.empty(design.n_rows), np.empty(design.n_rows)
        given = coef, self.loss, self.targets, self.weights, self.offsets

        def add(start: int, stop: int) -> np.ndarray:
            sums = np.zeros(coef.size + 1)
            sums[0] = loss_pass(design.rows, start, stop, *given, slopes, bends, sums[1:])
            return sums

        sums = add_up(design.over_blocks(add, 2, coef.size))
        if not self.fit_intercept:
            sums[-1] = 0
        return Point(float(sums[0]) + self.constant, sums[1:], (slopes, bends))

    def residuals(self, coef: np.ndarray) -> np.ndarray:
        """Return each row's target minus its score and its offset."""
        residuals = self.targets - self.design.times(coef[:-1]) - coef[-1]
        return residuals - self.offsets if self.offsets.size else residuals

    def curvature(self, point: Point, l2: np.ndarray, budget: int) -> Curvature:
        """Return the best curvature that `budget` steps pay for."""
        return self.row_curvature(point.state[1], l2, budget)

    def hessian(self, point: Point, part: Design, chosen: np.ndarray) -> np.ndarray:
        """Return the Hessian of the `chosen` parameters of the model on some of the columns."""
        hessian = self.weighted_gram(self.couplings(point)[0][0], part)
        return hessian if len(chosen) == len(hessian) else hessian[np.ix_(chosen, chosen)]

    def couplings(self, point: Point) -> tuple[np.ndarray, Any]:
        """Return the rows' curvatures as a matrix of one row; no chances couple the outputs."""
        # A linear piece of the loss would make a quadratic model unbounded.
        return np.maximum(point.state[1], 1e-9 * self.weights / self.design.row_spikes**2)[
            None
        ], None
