"""Classification, regression and novelty detection as dual problems, and solving many at once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastml._algorithms.svm.block import Cache, Matrix
from fastml._algorithms.svm.dual import Problem, Settings, Solver
from fastml._runtime.memory import memory_limit
from fastml._runtime.pool import available_threads, checkpoint, run_tasks
from fastml._runtime.progress import Advance

_CACHE_SHARES = 4  # so many machines can always be solved side by side


class Machine(NamedTuple):
    """K[:, support] @ weights + intercept, and how well it was solved."""

    support: np.ndarray
    weights: np.ndarray
    intercept: float
    violation: float
    n_steps: int


def classification(positive: np.ndarray, negative: np.ndarray, costs: np.ndarray) -> Problem:
    """Return the problem of separating two sets of rows. `costs` has each row's C."""
    rows = np.concatenate([positive, negative])
    signs = np.ones(rows.size)
    signs[positive.size :] = -1
    ends = signs * costs[rows]
    return Problem(rows, signs, np.minimum(ends, 0), np.maximum(ends, 0), 0.0, np.zeros(rows.size))


def regression(y: np.ndarray, costs: np.ndarray, epsilon: float) -> Problem:
    """Return the problem of fitting y to within epsilon. One signed weight serves each row."""
    rows = np.flatnonzero(costs)
    return Problem(rows, y[rows], -costs[rows], costs[rows], float(epsilon), np.zeros(rows.size))


def novelty(targets: np.ndarray, weights: np.ndarray, nu: float) -> Problem:
    """Return the problem of separating all but a share nu of the rows from the origin."""
    rows = np.flatnonzero(weights)
    high = weights[rows]
    before = np.cumsum(high) - high
    start = high.copy() if nu == 1 else np.clip(nu * high.sum() - before, 0, high)
    return Problem(rows, targets[rows], np.zeros(rows.size), high, 0.0, start)


def solve_all(
    matrix: Matrix,
    problems: Sequence[Callable[[], Problem]],
    most_rows: int,
    settings: Settings,
    advance: Advance,
) -> list[Machine]:
    """Solve problems of up to `most_rows` rows, as many at a time as the cache has room for.

    A problem's share of the cache shapes its blocks, so that share is the same on any machine.
    """
    budget = min(settings.cache_size * 2**20, memory_limit() / 2)
    share = min(budget / min(len(problems), _CACHE_SHARES), 8 * (most_rows + 64) ** 2)
    n_lanes = min(available_threads(), len(problems), int(budget / share))
    waiting = iter(range(len(problems)))
    machines: dict[int, Machine] = {}

    def work(lane: int) -> None:
        cache = Cache(share)
        for number in waiting:
            checkpoint()
            problem = problems[number]()
            weights, intercept, violation, n_steps = Solver(
                matrix, problem, settings, cache, advance
            ).solve()
            used = np.flatnonzero(weights)
            machines[number] = Machine(
                problem.rows[used], weights[used], intercept, violation, n_steps
            )

    run_tasks(work, n_lanes, total_ns=len(problems) * most_rows**2 * matrix.gram.entry_ns)
    return [machines[number] for number in range(len(problems))]
