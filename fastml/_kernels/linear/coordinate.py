"""Coordinate descent on a convex quadratic plus an L1 penalty, perhaps with coef >= 0.

The quadratic is given by its Hessian, or for many coordinates by the columns of the data.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.linear.rows import Rows, entry, span
from fastml._runtime.jit import REORDER, inline, kernel

_JITTER = 1e-12  # makes the Hessian of collinear columns definite
_RETRIES = 8  # rounding can make a coordinate enter and leave for ever
_CHEAP = 20_000  # operations


class Support(NamedTuple):
    """Room for the non-zero coordinates, a Cholesky factor of their Hessian, and a step."""

    members: np.ndarray
    factor: np.ndarray
    step: np.ndarray


@inline
def best_coordinate(old: float, slope: float, curvature: float, l1: float, positive: bool) -> float:
    """Return the minimiser along one coordinate: a Newton step, then soft thresholding."""
    if curvature <= 0:
        return 0.0
    pull = old * curvature - slope
    return (max(pull - l1, 0.0) + (0.0 if positive else min(pull + l1, 0.0))) / curvature


@kernel
def descend_gram(
    hessian: np.ndarray,
    l1: np.ndarray,
    positive: bool,
    problems: np.ndarray,
    enough: np.ndarray,
    max_sweeps: int,
    support: Support,
    slopes: np.ndarray,
    coefs: np.ndarray,
    sweeps: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Improve coefs[p] for p in `problems`, until a sweep gains no more than enough[p].

    slopes[p] is the quadratic's gradient, and is kept so. Adds to sweeps[p] and sets gains[p].
    Sweeps crawl along the valleys of collinear columns, so whenever they have cost as much as
    solving exactly for the non-zero coordinates would, that is done.
    """
    for problem in problems:
        coef, slope, credit, is_exact = coefs[problem], slopes[problem], 0.0, False
        retries = _RETRIES
        for _ in range(max_sweeps):
            gain, size = 0.0, 0
            for j in range(coef.size):
                new = best_coordinate(coef[j], slope[j], hessian[j, j], l1[j], positive)
                if new != coef[j]:
                    gain += hessian[j, j] * (new - coef[j]) ** 2
                    credit += coef.size
                    if is_exact and coef[j] == 0 and retries > 0:  # a valley may open beyond it
                        is_exact, retries = False, retries - 1
                    _move(hessian, j, new, coef, slope)
                support.members[size] = j
                size += new != 0
            sweeps[problem] += 1
            gains[problem] = gain
            cost, is_done = size**3 / 6, gain <= enough[problem]
            if is_done and (is_exact or cost > 4 * credit + _CHEAP):
                break
            is_exact = (is_done or credit > cost) and size <= len(support.factor)
            if is_exact:
                _solve_support(hessian, l1, positive, support, size, coef, slope)
                credit = 0.0
            elif is_done:
                break


@kernel
def lasso_gaps(
    errors: np.ndarray,
    coefs: np.ndarray,
    slopes: np.ndarray,
    l1: float,
    l2: float,
    positive: bool,
    out: np.ndarray,
) -> None:
    """Set out[0] to the duality gap of each row of `coefs`, and out[1] to its objective.

    `errors` are the squared errors, which like `slopes` include the L2 term.
    """
    for p in range(len(coefs)):
        size = along = violations = steepest = 0.0
        for j in range(coefs.shape[1]):
            coef, slope = coefs[p, j], slopes[p, j]
            pull = -slope if positive else abs(slope)
            size, along, steepest = size + l1 * abs(coef), along + coef * slope, max(steepest, pull)
            violation = max(pull - l1, 0.0) if coef == 0 else slope + math.copysign(l1, coef)
            violations += violation * violation
        scale, error = l1 / steepest if steepest > l1 else 1.0, max(errors[p], 0.0)
        gap = error * (1 - scale) * (1 - scale) / 2 + scale * along + size
        if l2 > 0:  # strong convexity gives a bound too, and the only useful one if l1 is zero
            gap = min(gap, violations / (2 * l2))
        out[0, p], out[1, p] = max(gap, 0.0), error / 2 + size


@inline
def _move(hessian: np.ndarray, j: int, new: float, coef: np.ndarray, slope: np.ndarray) -> None:
    _add(new - coef[j], hessian[j], 0, coef.size, slope)
    coef[j] = new


@inline(fastmath=REORDER)
def _add(factor: float, source: np.ndarray, start: int, stop: int, target: np.ndarray) -> None:
    for i in range(start, stop):
        target[i] += factor * source[i]


@inline
def _solve_support(
    hessian: Any, l1: Any, positive: bool, support: Support, size: int, coef: Any, slope: Any
) -> None:
    """Minimise over the non-zero coordinates with their signs fixed, dropping any that reach 0."""
    members, factor, step = support
    _factorise(hessian, members, size, factor)
    while True:
        for i in range(size):
            j = members[i]
            step[i] = -slope[j] - math.copysign(l1[j], coef[j]) if coef[j] != 0 else 0.0
        substitute(factor, size, step)
        length, blocker = 1.0, -1
        for i in range(size):
            j = members[i]
            has_kink = positive or l1[j] > 0
            if has_kink and coef[j] * (coef[j] + length * step[i]) < 0:
                length, blocker = -coef[j] / step[i], i
        for i in range(size):
            j = members[i]
            if coef[j] != 0:
                _move(hessian, j, 0.0 if i == blocker else coef[j] + length * step[i], coef, slope)
        if blocker < 0:
            return
        _drop(factor, size, blocker, step)


@inline
def _factorise(hessian: np.ndarray, members: np.ndarray, size: int, factor: np.ndarray) -> None:
    """Set the upper triangle R of `factor` so that R'R is the Hessian of the members."""
    for i in range(size):
        row, diagonal = factor[i], hessian[members[i], members[i]]
        for j in range(i, size):
            row[j] = hessian[members[i], members[j]]
        for k in range(i):
            _add(-factor[k, i], factor[k], i, size, row)
        row[i] = max(row[i], 0.0) + _JITTER * diagonal
        scale = 1.0 / math.sqrt(row[i])
        for j in range(i, size):
            row[j] *= scale


@inline(fastmath=REORDER)
def substitute(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Solve R'R x = vector in place."""
    for i in range(size):
        vector[i] /= factor[i, i]
        _add(-vector[i], factor[i], i + 1, size, vector)
    for i in range(size - 1, -1, -1):
        rest = vector[i]
        for j in range(i + 1, size):
            rest -= factor[i, j] * vector[j]
        vector[i] = rest / factor[i, i]


@inline
def _drop(factor: np.ndarray, size: int, gone: int, spare: np.ndarray) -> None:
    """Cut a member loose from the others, rotating its row into those below (Givens)."""
    for j in range(size):
        spare[j] = factor[gone, j]
        factor[gone, j] = factor[j, gone] = 0.0
    factor[gone, gone] = 1.0
    for i in range(gone + 1, size):
        length = math.sqrt(factor[i, i] ** 2 + spare[i] ** 2)
        cos, sin = factor[i, i] / length, spare[i] / length
        for j in range(i, size):
            upper, lower = factor[i, j], spare[j]
            factor[i, j], spare[j] = cos * upper + sin * lower, cos * lower - sin * upper


class Coordinates(NamedTuple):
    """For each coordinate: its column and output, the quadratic's slope at the start, and so on."""

    columns: np.ndarray
    outputs: np.ndarray
    slopes: np.ndarray
    curvatures: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    positive: np.ndarray


@kernel(fastmath=REORDER)
def sweep_columns(
    columns: Rows,
    coordinates: Coordinates,
    visits: np.ndarray,
    bends: np.ndarray,
    chances: Any,
    moves: np.ndarray,
    mean_moves: np.ndarray,
    coef: np.ndarray,
) -> float:
    """Minimise along each coordinate in `visits`, and return the gain.

    moves[output, row] is how far a score has moved, and `bends` the loss's curvature in it. A
    softmax couples a row's scores through `mean_moves`, their mean under `chances`.
    """
    gain = 0.0
    for j in visits:
        start, stop = span(columns, coordinates.columns[j])
        output, l2 = coordinates.outputs[j], coordinates.l2[j]
        moved, bend = moves[output], bends[output]
        slope, curvature = coordinates.slopes[j] + l2 * coef[j], coordinates.curvatures[j] + l2
        for position in range(start, stop):
            row, value = entry(columns, start, position)
            move = moved[row] if chances is None else moved[row] - mean_moves[row]
            slope += value * bend[row] * move
        new = best_coordinate(coef[j], slope, curvature, coordinates.l1[j], coordinates.positive[j])
        if new != coef[j]:
            change, coef[j] = new - coef[j], new
            gain += curvature * change**2
            for position in range(start, stop):
                row, value = entry(columns, start, position)
                moved[row] += change * value
                if chances is not None:
                    mean_moves[row] += change * value * chances[output, row]
    return gain
