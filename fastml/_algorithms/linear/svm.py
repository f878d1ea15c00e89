"""Linear support vector machines: minimise penalty + sum of cost * loss.

As in LIBLINEAR, the intercept is the coefficient of a constant column, `bias`, and is penalised.
Wide problems go to dual coordinate descent, and the others to the primal solvers.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.design import Design, aligned_zeros
from fastml._algorithms.linear.distant import FAR, DistantColumns
from fastml._algorithms.linear.interior import minimise_inside
from fastml._algorithms.linear.line_search import GREATEST_SPIKE
from fastml._algorithms.linear.losses import Loss, is_smooth, penalty_on
from fastml._algorithms.linear.multipliers import is_gap_small, minimise_kinked, target_scale
from fastml._algorithms.linear.newton import Solution
from fastml._algorithms.linear.objectives import LinearObjective, RowLoss
from fastml._algorithms.linear.spikes import (
    fit_beside_spikes,
    spiked_columns,
    with_spikes,
)
from fastml._algorithms.linear.tied import TiedColumns
from fastml._algorithms.linear.working_set import minimise
from fastml._kernels.common.rng import new_stream
from fastml._kernels.linear.dual import MACHINES, DualProblem, dual_sweep, extrapolate
from fastml._kernels.linear.order import shuffle
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import checkpoint, run_tasks
from fastml._runtime.progress import Advance

_DUAL_FROM_STEPS = 30  # the cost of a Hessian, in passes, from which the dual is tried first
_DUAL_PASSES = 100  # and the work that it may do on a smooth loss before the primal takes over
_INTERIOR_ROWS = 50  # for each column. Beyond, Hessians of only the rows near a kink are cheaper
_PLAIN_SWEEPS = 32  # which finish an easy problem sooner than momentum would
_WARM_UP = 10  # pushes until the momentum is a half. Nesterov's 3 stirs up the sweeps' noise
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
    X: Any,
    n_machines: int,
    problem: Callable[[int], tuple[np.ndarray, np.ndarray]],
    recipe: Recipe,
    advance: Advance,
) -> list[Machine]:
    """Fit machines to X, where `problem(number)` gives the rows' targets and costs."""
    design = Design(X).compressed()
    lengths = design.squared_lengths()
    is_wide = LinearObjective(design, lengths, True).hessian_steps() > _DUAL_FROM_STEPS
    solve = partial(_fit_machines, n_machines, problem, advance, is_wide and not recipe.is_l1)
    if lengths.max() < FAR**2:
        return solve(design, lengths, recipe)
    distant = DistantColumns(X, problem(0)[1], recipe.bias, is_wide)
    if not distant.are_parallel:
        return solve(design, lengths, recipe)
    if recipe.is_l1:  # which no reflection keeps
        if not distant.do_vary:
            return solve(design, lengths, recipe)
        tied = TiedColumns(X, distant.weights, distant.shifts, recipe.bias)

        def fit(number: int) -> Machine:
            given = _primal(recipe.loss), recipe.loss, *problem(number)
            found = tied.solve(*given, recipe.tol, recipe.max_iter)
            advance(1)
            return Machine(*found)

        return run_tasks(fit, n_machines)
    design = Design(distant.reflected(X)).compressed()
    machines = solve(design, design.squared_lengths(), recipe._replace(bias=distant.bias_left))
    return [machine._replace(coef=distant.restored(machine.coef)) for machine in machines]


def _primal(loss: Loss) -> Callable[..., Solution]:
    return minimise if is_smooth(loss) else minimise_kinked


def _fit_machines(
    n_machines: int,
    problem: Any,
    advance: Advance,
    is_dual: bool,
    design: Design,
    lengths: Any,
    recipe: Recipe,
) -> list[Machine]:
    size, greatest_square = MACHINES if is_dual and design.is_sparse else 1, lengths.max()

    def finish(objective: RowLoss, start: Machine | None) -> Machine:
        y, costs = objective.targets, objective.weights
        penalty = 1 / (costs.max() or 1)
        columns = spiked_columns(design, costs, penalty, greatest_square)
        if not columns.size:
            return _fit_primal(objective, recipe, start)
        start = start and start._replace(coef=0 * start.coef)  # spikes throw the dual far off

        def fit(design: Design, kept: np.ndarray) -> Machine:
            own = RowLoss(design, recipe.loss, y, kept, recipe.bias > 0)
            return _fit_primal(own, recipe, start)

        def loss(own: np.ndarray, found: Machine) -> float:
            return RowLoss(design, recipe.loss, y, own, True).evaluate(found.coef).value

        if recipe.loss.is_signed:
            return fit_beside_spikes(design, costs, y, penalty, fit, loss)
        return fit(with_spikes(design, columns, only_shared=is_smooth(recipe.loss)), costs)

    def fit(group: int) -> list[Machine]:
        numbers = range(n_machines)[group * size :][:size]
        objectives = [
            RowLoss(design, recipe.loss, y, c, recipe.bias > 0) for y, c in map(problem, numbers)
        ]
        starts: Any = (
            _DualDescent(objectives, lengths, recipe, group).solve() if is_dual else [None]
        )
        machines = []
        for objective, start in zip(objectives, starts, strict=True):
            # Beside vaster values, rounding parts the coefficients from the duals that prove them.
            is_done = start is not None and start.converged and greatest_square < GREATEST_SPIKE**2
            machines.append(start if is_done else finish(objective, start))
            advance(1)
        return machines

    total_ns = 5 * n_machines * design.n_rows * design.row_ns
    groups = run_tasks(fit, -(-n_machines // size), total_ns=total_ns)
    return [machine for group in groups for machine in group]


def _fit_primal(objective: RowLoss, recipe: Recipe, start: Machine | None) -> Machine:
    (n, d), l1, l2 = objective.design.matrix.shape, float(recipe.is_l1), float(not recipe.is_l1)
    penalty, bias = penalty_on(d, l1, l2), recipe.bias or 1
    penalty.l1[-1], penalty.l2[-1] = l1 / bias, l2 / bias**2
    if not (start or l1 or is_smooth(recipe.loss)) and n <= _INTERIOR_ROWS * (100 + d):
        start = Machine(*minimise_inside(objective, penalty.l2, recipe.tol, recipe.max_iter))
        if start.converged:
            return start
    coef = start.coef if start else np.zeros(d + 1)
    found = _primal(recipe.loss)(objective, penalty, coef, recipe.tol, recipe.max_iter)
    return Machine(found.coef, found.n_iter, found.converged)


class _DualDescent:
    """The duals of one machine, or of several side by side. Spare lanes repeat the machines."""

    def __init__(self, objectives: list[RowLoss], lengths: Any, recipe: Recipe, group: int) -> None:
        self.objectives, self.recipe, self.design = objectives, recipe, objectives[0].design
        self.lanes = () if len(objectives) == 1 else (MACHINES,)
        filled = (objectives * MACHINES)[: math.prod(self.lanes)]
        shape = self.design.n_rows, *self.lanes
        targets = np.column_stack([objective.targets for objective in filled]).reshape(shape)
        costs = np.column_stack([objective.weights for objective in filled]).reshape(shape)
        self.problem = DualProblem(targets, np.maximum(costs, 1e-100), lengths, recipe.bias)
        self.order = np.flatnonzero(sum(objective.weights for objective in objectives))
        self.stream = new_stream(recipe.seed + (group << 32))
        self.duals = aligned_zeros(*shape)
        self.coef = aligned_zeros(self.design.n_columns + 1, *self.lanes)
        self.per_call, self.n_sweeps = int(_CALL_NS / self.design.row_ns) + 1, 0
        self.before, self.n_pushes, self.last_value = self.duals, 0, -np.inf

    def solve(self) -> list[Machine]:
        """Sweep until the duality gaps over all the rows, shrunk ones included, are small."""
        recipe, n_rows, scale = self.recipe, len(self.order), target_scale(self.objectives[0])
        smooth = is_smooth(recipe.loss)
        patience = min(_DUAL_PASSES, recipe.max_iter) if smooth else recipe.max_iter
        passes, worst, converged = 0.0, scale, False
        while passes < patience:
            passes, before = passes + 1, worst
            n_active, worst, gaps = self._sweep(n_rows, before)
            enough = max(recipe.tol, 1e-12) ** 2 * self._values() if smooth else 0
            converged = bool(
                (gaps <= enough).all() if smooth else worst < scale / 10 and self._is_optimal()
            )
            if converged:
                break
            # Rows shrunk too soon get another chance, the sooner if this sweep found some.
            aim = worst / 10 if worst > 1.5 * before or passes == 1 else recipe.tol * scale / 4
            pause = min(passes + max(passes / 4, 8), patience)
            while worst > aim and passes < pause and not (smooth and (gaps <= enough).all()):
                passes += max(n_active / n_rows, 0.05)
                n_active, worst, gaps = self._sweep(n_active, worst)
        return [Machine(coef, math.ceil(passes), converged) for coef in self._primals()]

    def _sweep(self, n_active: int, last_worst: float) -> tuple[int, float, np.ndarray]:
        self.n_sweeps += 1
        if self.n_sweeps >= _PLAIN_SWEEPS and self.n_sweeps % 2 == 0:
            self._push()
        shuffle(self.order, n_active, self.stream)
        given = self.design.rows, self.problem, self.recipe.loss, self.order
        kept, worst, gaps = 0, 0.0, np.zeros((1, *self.lanes))
        for start in range(0, n_active, self.per_call):
            checkpoint()
            rows = start, min(start + self.per_call, n_active), kept, 0.4 * last_worst
            kept, found = dual_sweep(*given, *rows, self.duals, self.coef, gaps)
            worst = max(worst, found)
        return kept, worst, gaps

    def _push(self) -> None:
        """Add Nesterov's momentum, which starts anew if the dual objective has fallen.

        Sweeps alone crawl when about as many duals are free as there are columns.
        """
        if not self.n_pushes:
            self.before = self.duals.copy()
        given, n_rows = (self.design.rows, self.problem, self.recipe.loss), self.design.n_rows
        momentum = self.n_pushes / (self.n_pushes + _WARM_UP)
        value = -np.vdot(self.coef, self.coef) / 2
        for start in range(0, n_rows, self.per_call):
            checkpoint()
            rows = start, min(start + self.per_call, n_rows)
            value += extrapolate(*given, *rows, momentum, self.before, self.duals, self.coef)
        self.n_pushes, self.last_value = (self.n_pushes + 1) * (value >= self.last_value), value

    def _values(self) -> np.ndarray:
        """Return about the objectives: for a squared hinge, half the sum of the duals."""
        duals, loss = self.duals, self.recipe.loss
        gains = (
            duals if loss.is_signed else duals * self.problem.targets - loss.epsilon * abs(duals)
        )
        return np.ones(len(gains)) @ gains / 2

    def _primals(self) -> np.ndarray:
        table = self.coef.reshape(len(self.coef), -1).T[: len(self.objectives)].copy()
        table[:, -1] *= self.recipe.bias
        return table

    def _is_optimal(self) -> bool:
        slopes = -self.duals * (self.problem.targets if self.recipe.loss.is_signed else 1)
        columns = (array.reshape(len(array), -1).T for array in (self.coef, slopes))
        return all(
            is_gap_small(objective, primal, coef @ coef / 2, own_slopes, self.recipe.tol)
            for objective, primal, coef, own_slopes in zip(
                self.objectives, self._primals(), *columns, strict=False
            )
        )
