"""Classification, regression and novelty detection as dual problems."""

import numpy as np

from fastml._algorithms.svm.block import Cache, Matrix
from fastml._algorithms.svm.dual import Problem, Settings, Solver
from fastml._kernels.svm.pairs import Machines
from fastml._runtime.progress import Advance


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


def no_machines(n_rivals: int, n_rows: int, n_machines: int) -> Machines:
    """Return room for machines, none of which is solved."""
    violations, n_steps = np.full(n_machines, np.inf), np.zeros(n_machines, np.intp)
    return Machines(np.zeros((n_rivals, n_rows)), np.zeros(n_machines), violations, n_steps)


def solve_one(matrix: Matrix, problem: Problem, settings: Settings, advance: Advance) -> Machines:
    """Return the machine of a lone problem."""
    solution = Solver(matrix, problem, settings, Cache(settings.cache_bytes), advance).solve()
    machines = no_machines(1, matrix.diagonal.size, 1)
    machines.coefficients[0, problem.rows] = solution.weights
    _, machines.intercepts[0], machines.violations[0], machines.n_steps[0] = solution
    return machines
