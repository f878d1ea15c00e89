"""The line search that the Newton-like solvers share."""

import math
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

ROUNDING = 1e-14  # of a sum of losses, relative to it
_SUFFICIENT_DECREASE = 1e-4
_REFINEMENTS = 8


def line_search(
    probe: Callable[[float], tuple[float, float, T]], value: float, promise: float
) -> T | None:
    """Return what `probe` gave at a good length up to 1 on a convex function, if there is one.

    `probe(length)` gives the value and the slope there; at 0 they are `value` and `-promise`. A
    shortened step must also flatten the slope (Wolfe): one that stops before the kink which cut
    it short would only lead to the same direction again.
    """
    low, low_value, low_slope, best, refinements = 0.0, value, -promise, None, 0
    length, high, high_value, high_slope = 1.0, 1.0, math.inf, math.inf
    is_noise = promise < 100 * ROUNDING * value  # values tell nothing by now, but slopes do
    for _ in range(3 if is_noise else 40):
        reached, slope, result = probe(length)
        if is_noise:
            is_better = reached < value * (1 + 1e-10) and slope < 0.9 * promise
        else:
            is_better = value - reached >= _SUFFICIENT_DECREASE * length * promise
        if not is_better:
            high, high_value, high_slope = length, reached, slope
        elif length == 1 or slope > -0.5 * promise or refinements == _REFINEMENTS:
            return result
        else:
            low, low_value, low_slope, best = length, reached, slope, result
            refinements += 1
        # Aim at the minimum of a parabola and a line, in either order, that fit both ends.
        width, share = high - low, 0.1
        rise, turn = high_value - low_value - low_slope * width, high_slope - low_slope
        if 0 < rise < math.inf and 0 < turn < math.inf:
            bending, vertex = 2 * rise / turn / width, -low_slope / turn
            share = 1 - bending * (1 - vertex) if bending <= 1 else (2 - bending) * vertex
        length = low + width * min(max(share, 0.05), 0.9 if best is not None else 0.5)
    return best
