"""Columns far from zero under an L1 penalty, which no reflection keeps.

The rows get these columns centred, and a free column of ones for the `level` that this takes from
their scores. Two more rows tie the level to what the coefficients and the intercept make of it:
each has a loss on one side of equality. Shifting them by what is left of the difference, again and
again, is the method of multipliers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import Design, shift_columns
from fastml._algorithms.linear.losses import Loss, penalty_on
from fastml._algorithms.linear.multipliers import target_scale
from fastml._algorithms.linear.newton import Solution
from fastml._algorithms.linear.objectives import RowLoss

_FIRMNESS = 30.0  # the tie's cost over that of all the rows
_SIDES = np.array([1.0, -1.0])


class TiedColumns:
    """The parameters are X's coefficients, that of the column of `bias`, and the level."""

    def __init__(self, X: Any, weights: np.ndarray, origin: np.ndarray, bias: float) -> None:
        """`origin` is zero but for the distant columns, of which one at least must vary."""
        is_sparse, n_rows = sparse.issparse(X), X.shape[0]
        centred = shift_columns(X, origin) if is_sparse else X - origin
        variances = Design(centred).column_moments(weights)[1] / weights.sum()
        self.spreads, self.bias = np.sqrt(np.append(variances, 0)), bias
        self.origin = np.append(origin, bias)
        sizes = np.divide(self.origin, self.spreads, out=0 * self.origin, where=self.spreads > 0)
        # So the tie is in units of the scores, and no stiffer than a row.
        self.tie = np.append(self.origin, -1) / np.linalg.norm(sizes)
        self.least_cost = 1 / self.spreads[abs(sizes).argmax()]  # to outweigh the penalty
        added, ties = np.tile([0.0, 1.0], (n_rows, 1)), np.tile(self.tie, (2, 1))
        if is_sparse:
            top = sparse.hstack([centred, sparse.csr_array(added)], "csr", float)
            self.design = Design(sparse.vstack([top, sparse.csr_array(ties)], "csr"))
        else:
            self.design = Design(np.block([[centred, added], [ties]])).compressed()

    def solve(
        self, solver: Callable[..., Solution], loss: Loss, y: Any, costs: Any, tol: float, most: int
    ) -> tuple[np.ndarray, int, bool]:
        """Return the coefficients and intercept, the iterations used, and if they sufficed."""
        cost, offsets = _FIRMNESS * (costs.sum() + self.least_cost), np.zeros(len(y) + 2)
        scale = target_scale(RowLoss(self.design, loss, y, costs, False))
        targets, costs = np.append(y, _SIDES * loss.is_signed), np.append(costs, [cost, cost])
        offsets[-2:] = _SIDES * (1 if loss.is_signed else loss.epsilon)
        objective = RowLoss(self.design, loss, targets, costs, False, offsets)
        penalty = penalty_on(self.design.n_columns, 1, 0)
        penalty.l1[-2] = 0
        coef, n_iter, before, haste = np.zeros(len(penalty.l1)), 0, np.inf, 1.0
        while True:
            found = solver(objective, penalty, coef, tol, most - n_iter)
            coef, n_iter, slack = found.coef, n_iter + found.n_iter, self.tie @ found.coef[:-1]
            if not found.converged or abs(slack) <= max(tol / 10, 1e-7) * scale:
                return self._untied(coef[:-2], coef[-2], cost / scale), n_iter, found.converged
            # The slack stands still until the pull is enough to move a coefficient from zero.
            before, haste = slack, 4 * haste if slack / before > 0.5 else 1.0
            offsets[-2:] += haste * slack

    def _untied(self, coef: np.ndarray, level: float, curvature: float) -> np.ndarray:
        """Make the tie exact, by moving the parameter for which that costs least."""
        distant = np.flatnonzero(self.origin)
        moves = (level - self.origin @ coef) / self.origin[distant]
        costs = (abs(moves) - abs(coef[distant])).clip(0)
        best = np.argmin(costs + curvature * (moves * self.spreads[distant]) ** 2)
        coef[distant[best]] += moves[best]
        coef[-1] *= self.bias
        return coef
