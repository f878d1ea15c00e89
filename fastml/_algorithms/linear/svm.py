"""Linear support vector machines: minimise penalty + sum of cost * loss.

As in LIBLINEAR, the intercept is the coefficient of a constant column, `bias`, and is penalised.
Wide problems go to dual coordinate descent, and the others to the primal solvers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.losses import Loss, Penalty, is_smooth, penalty_on
from fastml._algorithms.linear.objectives import RowLoss
from fastml._algorithms.linear.working_set import minimise
from fastml._kernels.common.rng import new_stream
from fastml._kernels.linear.dual import DualProblem, dual_sweep
from fastml._kernels.linear.order import shuffle
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import checkpoint, run_tasks
from fastml._runtime.progress import Advance

_DUAL_FROM_STEPS = 30  # the cost of a Hessian, in passes, from which the dual is tried first
_DUAL_PASSES = 100  # and the work that it may do before the primal takes over
_CALL_NS = 50_000_000


class Machine(NamedTuple):
    """The coefficients followed by the intercept, the iterations used, and if they sufficed."""

    coef: np.ndarray
    n_iter: int
    converged: bool


class Recipe(NamedTuple):
    """What all the machines of one fit share. A bias of zero means no intercept."""

    loss: Loss
    is_l1: bool
    bias: float
    tol: float
    max_iter: int
    seed: int


@single_threaded_blas()
def fit_machines(
    X: Any, n_machines: int, problem: Any, recipe: Recipe, advance: Advance
) -> list[Machine]:
    """Fit machines to X, where `problem(number)` gives the rows' targets and costs."""
    design = Design(X).compressed()
    bias, l1, l2 = recipe.bias, float(recipe.is_l1), float(not recipe.is_l1)
    penalty = penalty_on(design.n_columns, l1, l2)
    penalty.l1[-1], penalty.l2[-1] = l1 / (bias or 1), l2 / (bias or 1) ** 2
    lengths = design.squared_lengths()
    if not np.isfinite(lengths).all():
        raise ValueError("X has values so large that their squares overflow. Rescale it.")

    def fit(number: int) -> Machine:
        targets, costs = problem(number)
        objective = RowLoss(design, recipe.loss, targets, costs, bias > 0)
        machine = Machine(np.zeros(design.n_columns + 1), 0, False)
        if not recipe.is_l1 and objective.hessian_steps() > _DUAL_FROM_STEPS:
            machine = _descend_dual(objective, lengths, recipe, number)
        if not machine.converged:
            solve = _minimise_smooth if is_smooth(recipe.loss) else _minimise_kinked
            machine = solve(objective, penalty, machine.coef, recipe)
        advance(1)
        return machine

    return run_tasks(fit, n_machines, total_ns=5 * n_machines * design.n_rows * design.row_ns)


def _target_scale(objective: RowLoss) -> float:
    """Return the size of a residual that counts as large."""
    if objective.loss.is_signed:
        return 1.0
    weights = objective.weights / objective.weights.sum()
    mean = weights @ objective.targets
    return float(weights @ abs(objective.targets - mean) or abs(mean) or 1.0)


def _descend_dual(objective: RowLoss, lengths: Any, recipe: Recipe, number: int) -> Machine:
    """Sweep the duals until the duality gap over all rows, shrunk ones included, is small."""
    design, loss, costs = objective.design, objective.loss, objective.weights
    problem = DualProblem(objective.targets, costs, lengths, recipe.bias)
    order, stream = np.flatnonzero(costs), new_stream(recipe.seed + (number << 32))
    duals, coef = np.zeros(design.n_rows), np.zeros(design.n_columns + 1)
    per_call, scale = int(_CALL_NS / design.row_ns) + 1, _target_scale(objective)
    softness = np.divide(1 / loss.stiffness, costs, out=np.zeros_like(costs), where=costs > 0)

    def sweep(n_active: int, last_worst: float) -> tuple[int, float, float]:
        shuffle(order, n_active, stream)
        kept, worst, gap, slack = 0, 0.0, 0.0, 0.4 * last_worst
        for start in range(0, n_active, per_call):
            checkpoint()
            rows = order, start, min(start + per_call, n_active), kept
            kept, found, part = dual_sweep(design.rows, problem, loss, *rows, slack, duals, coef)
            worst, gap = max(worst, found), gap + part
        return kept, worst, gap

    def primal() -> np.ndarray:
        return np.append(coef[:-1], coef[-1] * recipe.bias)

    def is_optimal(worst: float, gap: float) -> bool:
        if is_smooth(loss):
            return gap <= enough
        slopes = -duals * objective.targets if loss.is_signed else -duals
        return worst < scale / 10 and _is_gap_small(
            objective, primal(), coef @ coef / 2, slopes, recipe.tol
        )

    patience = min(_DUAL_PASSES, recipe.max_iter) if is_smooth(loss) else recipe.max_iter
    passes, worst, enough = 0.0, scale, 0.0
    while passes < patience:
        passes, before = passes + 1, worst
        n_active, worst, gap = sweep(len(order), before)
        if is_optimal(worst, gap):
            return Machine(primal(), math.ceil(passes), True)
        # Rows that were shrunk too soon get another chance, the sooner if this sweep found some.
        aim = worst / 10 if worst > 1.5 * before or passes == 1 else recipe.tol * scale / 4
        pause = min(passes + max(passes / 2, 8), patience)
        enough = max(recipe.tol, 1e-12) ** 2 * (coef @ coef + duals**2 @ softness) / 2
        while worst > aim and gap > enough and passes < pause:
            passes += max(n_active / len(order), 0.05)
            n_active, worst, gap = sweep(n_active, worst)
    return Machine(primal(), math.ceil(passes), False)


def _is_gap_small(objective: RowLoss, coef: Any, penalty: float, slopes: Any, tol: float) -> bool:
    """Test the duality gap of a loss with kinks, if `coef` is the best for the rows' `slopes`."""
    value = objective.evaluate(coef).value
    residuals = objective.targets - objective.design.times(coef[:-1]) - coef[-1]
    gap = value + slopes @ residuals + objective.loss.epsilon * abs(slopes).sum()
    return gap <= tol / 2 * (value + penalty)


def _minimise_smooth(objective: RowLoss, penalty: Penalty, coef: Any, recipe: Recipe) -> Machine:
    found = minimise(objective, penalty, coef, recipe.tol, recipe.max_iter)
    return Machine(found.coef, found.n_iter, found.converged)


def _minimise_kinked(objective: RowLoss, penalty: Penalty, coef: Any, recipe: Recipe) -> Machine:
    """Minimise a loss with kinks by the method of multipliers, until the duality gap is small.

    Each round smooths the loss around the last duals, which makes it a shifted Huber loss.
    """
    design, loss, targets, costs = (
        objective.design,
        objective.loss,
        objective.targets,
        objective.weights,
    )
    scale, tol = _target_scale(objective), max(recipe.tol, 1e-12)
    stiffness, slopes, n_iter = 1 / scale, np.zeros(design.n_rows), 0
    while n_iter < recipe.max_iter:
        offsets = np.divide(slopes, costs * stiffness, out=np.zeros_like(slopes), where=costs > 0)
        smooth = loss._replace(stiffness=stiffness)
        smoothed = RowLoss(design, smooth, targets, costs, objective.fit_intercept, offsets)
        found = minimise(smoothed, penalty, coef, tol**0.5 / 30, recipe.max_iter - n_iter)
        coef, slopes, n_iter = found.coef, found.point.state[0], n_iter + found.n_iter
        if found.converged and _is_gap_small(objective, coef, penalty.value(coef), slopes, tol / 5):
            return Machine(coef, n_iter, True)
        stiffness = min(4 * stiffness, 1e8 / scale)
    return Machine(coef, n_iter, False)
