"""Classification, regression and novelty detection as dual problems."""

import numpy as np

from fastml._algorithms.svm.block import Cache, Matrix
from fastml._algorithms.svm.dual import Problem, Settings
from fastml._algorithms.svm.vast import solve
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


def no_machines(matrix: Matrix, n_rivals: int, n_machines: int) -> Machines:
    """Return room for machines, none of which is solved."""
    return Machines(
        coefficients=np.zeros((n_rivals, matrix.diagonal.size)),
        intercepts=np.zeros(n_machines),
        violations=np.full(n_machines, np.inf),
        n_steps=np.zeros(n_machines, np.intp),
        offsets=np.zeros((n_machines, matrix.vast.columns.size if matrix.vast else 0)),
    )


def solve_one(matrix: Matrix, problem: Problem, settings: Settings, advance: Advance) -> Machines:
    """Return the machine of a lone problem."""
    machines, cache = no_machines(matrix, 1, 1), Cache(settings.cache_bytes)
    solution, machines.offsets[0] = solve(matrix, problem, settings, cache, advance)
    machines.coefficients[0, problem.rows] = solution.weights
    _, machines.intercepts[0], machines.violations[0], machines.n_steps[0] = solution
    return machines
