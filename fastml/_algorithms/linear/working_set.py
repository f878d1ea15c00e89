"""The solver for L1 penalties: proximal Newton on a growing working set.

Each iteration adds the parameters that most want to leave zero, minimises a quadratic model of the
loss over the set by coordinate descent, and backtracks on the true objective.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot

from fastml._algorithms.linear.line_search import GREATEST_SPIKE, ROUNDING, line_search
from fastml._algorithms.linear.losses import Penalty
from fastml._algorithms.linear.newton import Point, Solution, minimise_smooth
from fastml._algorithms.linear.quadratic import GramDescent, descend_columns
from fastml._runtime.progress import Advance, silent

_FIRST_SIZE = 64
_ALWAYS_GRAM, _NEVER_GRAM = 256, 1200  # parameters in the working set
_MAX_SWEEPS = 300


def minimise(
    objective: Any,
    penalty: Penalty,
    coef: np.ndarray,
    tol: float,
    max_iter: int,
    advance: Advance = silent,
) -> Solution:
    """Minimise objective + penalty from `coef`, with the solver that suits the penalty."""
    if penalty.positive or penalty.l1.any():
        return minimise_sparse(objective, penalty, coef, tol, max_iter, advance)
    return minimise_smooth(objective, penalty.l2, coef, tol, max_iter, advance)


def minimise_sparse(
    objective: Any,
    penalty: Penalty,
    coef: np.ndarray,
    tol: float,
    max_iter: int,
    advance: Advance = silent,
    is_optimal: Callable[[np.ndarray, Point], bool] | None = None,
    point: Point | None = None,
) -> Solution:
    """Minimise a `RowLoss` or `Softmax` plus the penalty from `coef`. Hold BLAS to one thread.

    It stops when `is_optimal` says so, or when the set holds every parameter that wants to move and
    a step promises less than tol**2 of the value. The point returned leaves the penalty out,
    and can be passed as the `point` at `coef` for the next penalty.
    """
    point, tol = point or objective.evaluate(coef), max(tol, 1e-11)
    value, spike = point.value + penalty.value(coef), objective.design.spike
    is_provable = spike <= GREATEST_SPIKE
    accuracy, vanished = 1e-5 * value, 1e-18 * value
    for iteration in range(1, max_iter + 1):
        advance(1)
        chosen, is_complete = _working_set(objective, penalty, coef, point.gradient)
        within = Penalty(penalty.l1[chosen], penalty.l2[chosen], penalty.positive)
        start = aim = coef[chosen]
        if chosen.size:
            aim = _model_minimum(objective, within, start, point, chosen, accuracy)
        slope = (point.gradient[chosen] + within.l2 * start) @ (aim - start)
        promise = float(-slope - within.l1 @ (abs(aim) - abs(start)))
        is_settled = is_complete and promise <= max(tol**2, ROUNDING / 100) * value
        probe = partial(_probe, objective, within, chosen, start, aim)
        coef, point, value = (found := line_search(probe, value, promise, spike)) or (
            coef,
            point,
            value,
        )
        # Beside a spike a small promise proves little.
        is_hidden = 1 < spike <= GREATEST_SPIKE and not _is_stationary(
            penalty, coef, point.gradient
        )
        if found is None:
            is_done = is_provable and not is_hidden and (is_settled or promise <= 1e-10 * value)
            return Solution(coef, point, iteration, is_done)
        is_settled &= not is_hidden
        if is_settled or value <= vanished or (is_optimal is not None and is_optimal(coef, point)):
            return Solution(coef, point, iteration, is_provable)
        accuracy = max(min(accuracy, promise * 1e-4), value * (tol / spike) ** 2 / 100)
    return Solution(coef, point, max_iter, False)


def _is_stationary(penalty: Penalty, coef: np.ndarray, gradient: np.ndarray) -> bool:
    """Return whether the L1 penalty balances the slopes of its parameters, to a hundredth."""
    slopes = gradient + penalty.l2 * coef
    pulls = -slopes if penalty.positive else abs(slopes)
    excess = np.where(coef == 0, pulls - penalty.l1, abs(slopes + penalty.l1 * np.sign(coef)))
    return bool((excess <= penalty.l1 / 100)[penalty.l1 > 0].all())


def _probe(
    objective: Any, within: Penalty, chosen: np.ndarray, start: Any, aim: Any, length: float
) -> tuple[float, float, tuple[np.ndarray, Point, float]]:
    """Evaluate part of the way to `aim`. All parameters that are not `chosen` are zero."""
    coef, step = np.zeros((objective.design.n_columns + 1) * objective.n_outputs), aim - start
    coef[chosen] = moved = start + length * step
    point = objective.evaluate(coef)
    slopes = point.gradient[chosen] + within.l2 * moved + within.l1 * np.sign(moved - 1e-9 * step)
    value = point.value + within.value(moved)
    return value, ddot(slopes, step) if step.size else 0.0, (coef, point, value)


def _working_set(
    objective: Any, penalty: Penalty, coef: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the parameters to work on, and whether they include all that want to move."""
    excess = (-gradient if penalty.positive else abs(gradient)) - penalty.l1
    is_kept = coef != 0
    is_kept[-objective.n_outputs :] = objective.fit_intercept
    # Those that nearly want to move often do once the others have.
    waiting = np.flatnonzero((excess > -0.05 * penalty.l1) & ~is_kept)
    room = max(int(is_kept.sum()), _FIRST_SIZE)
    is_complete = bool((excess[waiting] > 0).sum() <= room)
    if len(waiting) > room:
        waiting = waiting[np.argpartition(excess[waiting], -room)[-room:]]
    is_kept[waiting] = True
    return np.flatnonzero(is_kept), is_complete


def _model_minimum(
    objective: Any, penalty: Penalty, start: Any, point: Point, chosen: np.ndarray, enough: float
) -> np.ndarray:
    """Return the minimum of the quadratic model in the chosen parameters, given their penalty."""
    design, n_outputs = objective.design, objective.n_outputs
    features, outputs = np.divmod(chosen, n_outputs)
    is_used = np.zeros(design.n_columns + 1, bool)
    is_used[features] = is_used[0] = True  # never empty
    columns = is_used[:-1].nonzero()[0]
    part, within = design.take(columns), np.searchsorted(columns, features) * n_outputs + outputs
    (l1, l2, positive), slopes = penalty, point.gradient[chosen]

    entries = part.n_rows * part.row_size * len(chosen) / len(columns)
    is_large = len(chosen) > _NEVER_GRAM or len(chosen) ** 2 > 2 * entries
    if len(chosen) > _ALWAYS_GRAM and is_large and hasattr(objective, "couplings"):
        model = objective.couplings(point), slopes, penalty
        return descend_columns(part, within, *model, start, enough, _MAX_SWEEPS)

    hessian, slopes = objective.hessian(point, part, within), slopes + l2 * start
    hessian.flat[:: len(hessian) + 1] += l2 + 1e-12 * hessian.diagonal()  # definite, if rounded
    # Unpenalised intercepts are solved for exactly, which centres the columns for the rest.
    n = len(chosen) - (n_outputs if objective.fit_intercept and not l1[-1] else 0)
    solved = np.linalg.solve(hessian[n:, n:], np.column_stack([hessian[n:, :n], -slopes[n:]]))
    follow, own_step = solved[:, :-1], solved[:, -1]
    reduced = hessian[:n, :n] - hessian[:n, n:] @ follow
    new, reduced_slopes = start.copy(), slopes[:n] + hessian[:n, n:] @ own_step
    problem = reduced_slopes[None], new[None, :n], np.array([enough])
    GramDescent(reduced).improve(l1[:n], positive, *problem, _MAX_SWEEPS)
    new[n:] += own_step - follow @ (new[:n] - start[:n])
    return new
