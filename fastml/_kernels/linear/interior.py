"""One predictor-corrector step (Mehrotra, 1992) towards the saddle point of a loss with kinks.

`_algorithms/linear/interior.py` states the problem.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.coordinate import substitute
from fastml._kernels.linear.rows import Rows, row_add, row_dot
from fastml._runtime.jit import REORDER, inline, kernel

SLACKS, PRICES, SHARES, _OPENING, _RISE, _AIMS = range(6)
BOUND_FIELDS = 6
_TO_BOUNDARY = 0.99


class Iterate(NamedTuple):
    """The parameters, and for each pull its value and residual: all rows' first, then any second.

    `bounds` has a column for each pull's upper bound, each one's lower bound, and last any width.
    A bound's slack times its price, weighed by its share, is its part of the gap.
    """

    coef: np.ndarray
    pulls: np.ndarray
    residuals: np.ndarray
    bounds: np.ndarray


@kernel(fastmath=REORDER)
def interior_step(
    X: Rows,
    at: Iterate,
    l2: np.ndarray,
    has_intercept: bool,
    budget: float,
    gives: np.ndarray,
    factor: np.ndarray,
    move: np.ndarray,
    image: np.ndarray,
) -> float:
    """Find how far the gap could fall, move `at` that far along the path, and return the new gap.

    A pull changes by its element of `gives` for each unit of its residual. `factor` is the upper
    Cholesky factor of the resulting Hessian, in which any width follows the intercept. `move`, of
    that size, and `image`, with an element for each row, are scratch.
    """
    bounds, n_pulls, n_rows, last = at.bounds, at.pulls.size, image.size, at.coef.size - 1
    n_edges, n_bounds, gap, total, length = n_pulls // n_rows, bounds.shape[1], 0.0, 0.0, 0.0
    slacks, prices, shares = bounds[SLACKS], bounds[PRICES], bounds[SHARES]
    opening, rise, aims = bounds[_OPENING], bounds[_RISE], bounds[_AIMS]
    width = prices[-1] if budget > 0 else 0.0
    for i in range(n_bounds):
        aims[i] = 0.0  # for each price, if its slack stood still
        gap += shares[i] * slacks[i] * prices[i]
        total += shares[i]
    for attempt in range(2):
        for j in range(last + 1):
            move[j] = -l2[j] * at.coef[j]
        spent = 0.0
        for row in range(n_rows):
            force = 0.0
            for edge in range(n_edges):
                i = edge * n_rows + row
                pull = at.pulls[i]
                free = (at.residuals[i] - width * pull - aims[i] + aims[n_pulls + i]) * gives[i]
                opening[i] = free
                force += shares[i] * (pull + free)
                spent += shares[i] * pull * (pull / 2 + free)
            row_add(X, row, force, move)
            move[last] += force * has_intercept
        if budget > 0:
            move[-1] = spent - budget + aims[-1] * shares[-1] * slacks[-1] / width
        substitute(factor, move.size, move)
        widening = move[-1] if budget > 0 else 0.0
        for row in range(n_rows):
            # A row of no weight stands aside, so that it cannot shorten the step.
            image[row] = row_dot(X, row, move) + move[last] if shares[row] > 0 else 0.0
            for edge in range(n_edges):
                i = edge * n_rows + row
                turn = opening[i] - (image[row] + widening * at.pulls[i]) * gives[i]
                opening[i], opening[n_pulls + i] = -turn, turn
        if budget > 0:
            opening[-1] = (aims[-1] - width - widening) * slacks[-1] / width
        length, crossed = _follow_prices(bounds)
        if attempt == 0:
            level = (1 - length + length**2 * crossed / gap) ** 3 * gap / total
            for i in range(n_bounds):
                aims[i] = (level - opening[i] * rise[i]) / slacks[i]
    for j in range(last + 1):
        at.coef[j] += length * move[j]
    for first in range(0, n_pulls, n_rows):
        for row in range(n_rows):
            at.pulls[first + row] -= length * opening[first + row]
            at.residuals[first + row] -= length * image[row]
    gap = 0.0
    for i in range(n_bounds):
        slacks[i] += length * opening[i]
        prices[i] += length * rise[i]
        gap += shares[i] * slacks[i] * prices[i]
    return gap


@inline(fastmath=REORDER)
def _follow_prices(bounds: np.ndarray) -> tuple[float, float]:
    """Set the prices' changes. Return the longest safe step, and the gap's second-order change."""
    steepest, crossed = _TO_BOUNDARY, 0.0
    for i in range(bounds.shape[1]):
        price, growth = bounds[PRICES, i], bounds[_OPENING, i] / bounds[SLACKS, i]
        bounds[_RISE, i] = rise = bounds[_AIMS, i] - price * (1 + growth)
        crossed += bounds[SHARES, i] * bounds[_OPENING, i] * rise
        steepest = max(steepest, max(-growth, -rise / price))
    return _TO_BOUNDARY / steepest, crossed
