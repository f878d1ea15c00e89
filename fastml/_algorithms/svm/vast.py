"""Linear machines beside columns of vast scale, such as timestamps or incomes.

Dot products of rows lose the other columns beside such a one, and leave the dual problem too
ill-conditioned to solve. So the kernel gets it shrunk by a ratio r. That makes the penalty on its
slope v too strong: v**2 / 2 for (v / r)**2 / 2. Centring the excess on the last solution's slope,
again and again, is the proximal point method (Rockafellar, 1976), whose limit is exact.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import Kernel, gram
from fastml._algorithms.gram.columns import column_variances, divided, shifted
from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.line_search import GREATEST_SPIKE
from fastml._algorithms.linear.spikes import shared_spike, spiked_columns
from fastml._algorithms.svm.block import Cache, Matrix, Vast
from fastml._algorithms.svm.dual import Problem, Settings, Solution, Solver
from fastml._kernels.svm.smo import Box, judge
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.progress import Advance

_VAST = 10.0  # a variance this many times that of a usual row
_MOST_USUAL = 1e8  # a variance beyond which a column is never taken as the usual one
_MOST_COLUMNS = 64
_MOST_ROUNDS = 100
_GROWTH = 3.0
_SAFE_SCORE = 1e7
_GREATEST_OUTLIER = 1e21  # times its column's usual size


def shrink(X: Any, matrix: Matrix, softness: float, machine_rows: float) -> tuple[Any, Matrix]:
    """Return X with any vast columns centred and shrunk, and its linear kernel's matrix.

    `matrix` is that of X. `softness`, the targets' spread over C, is the least variance to shrink
    to: with less, the penalty would outweigh the loss, and the rounds would creep.
    """
    variances, n_columns = column_variances(X), X.shape[1]
    varying = np.sort(variances[variances > 0])
    usual = varying[(varying.size - 1) // 4] if varying.size else 0
    level = max(softness, varying.size * usual if usual < _MOST_USUAL else 0)
    # Pairwise steps on a few rows are so cheap that the rounds pay only for larger columns.
    columns = np.flatnonzero(variances > max(_VAST, 5000 / machine_rows) * level)
    if not (level and 0 < columns.size <= _MOST_COLUMNS and np.isfinite(variances).all()):
        return X, matrix
    origin, ratios = np.zeros(n_columns), np.ones(n_columns)
    ratios[columns] = np.sqrt(variances[columns] / level)
    values = X[:, columns].toarray() if sparse.issparse(X) else X[:, columns]
    origin[columns] = np.median(values, axis=0)
    X = divided(shifted(X, origin), ratios)
    vast = Vast(columns, (values - origin[columns]) / ratios[columns], X, origin, ratios)
    return X, _linear_matrix(X)._replace(vast=vast)


def solve(
    matrix: Matrix, problem: Problem, settings: Settings, cache: Cache, advance: Advance
) -> tuple[Solution, np.ndarray]:
    """Return the solution, and what its slopes in the vast columns add to the kernel's sums."""
    if (vast := matrix.vast) is None:
        return Solver(matrix, problem, settings, cache, advance).solve(), np.empty(0)
    values, ratios = vast.values[problem.rows], vast.ratios[vast.columns]
    box = Box(problem.low, problem.high, problem.epsilon)
    found, working, rows = Solution(problem.start, 0.0, np.inf, 0), matrix, problem.rows
    slopes, gains, before = np.zeros(ratios.size), np.ones(ratios.size), np.inf
    with single_threaded_blas():
        for _ in range(_MOST_ROUNDS):
            offsets = slopes * (1 - (gains / ratios) ** 2)
            targets, n_steps = problem.targets - values @ offsets, found.n_steps
            near = problem._replace(rows=rows, targets=targets, start=found.weights)
            near = _without_safe_rows(near, values @ slopes)
            rest = settings._replace(tol=settings.tol / 2, max_iter=settings.max_iter - n_steps)
            found = Solver(working, near, rest, cache, advance).solve()
            found = found._replace(n_steps=n_steps + found.n_steps)
            pulls = found.weights @ values
            slopes = offsets + gains**2 * pulls
            excess = pulls - slopes / ratios**2  # zero at the optimum
            if (weights := _balanced(box, found.weights, values, excess)) is not None:
                offsets = slopes - weights @ values
                sums = matrix.gram.product(weights, problem.rows, problem.rows) + values @ offsets
                violation, intercept = judge(box, weights, problem.targets - sums)
                if violation <= settings.tol:
                    if _may_hide_columns(values * ratios):
                        violation = max(1.0, 2 * settings.tol)  # it is unknown
                    return Solution(weights, intercept, violation, found.n_steps), offsets
            if found.violation > settings.tol:
                break
            # A slope creeps if its column matters on a finer scale than its spread: shrink it less.
            sizes = abs(excess)
            is_creeping = (sizes > before / 4) & (sizes > sizes.max() / 10) & (gains < ratios)
            before = sizes
            if is_creeping.any():
                gains = np.minimum(np.where(is_creeping, _GROWTH * gains, gains), ratios)
                divisors = np.ones(vast.ratios.size)
                divisors[vast.columns] = 1 / gains
                X = divided(vast.shrunk[problem.rows], divisors)
                working, rows = _linear_matrix(X), np.arange(len(values))
        drift = np.ptp(values @ (gains**2 * excess))
    return found._replace(violation=max(found.violation, drift)), slopes - pulls


def _may_hide_columns(values: np.ndarray) -> bool:
    """Return whether outliers shrink the rest of their columns to less than rounding."""
    if abs(values).max() < GREATEST_SPIKE:
        return False
    columns = spiked_columns(Design(np.ascontiguousarray(values)), np.ones(len(values)), 1.0)
    return abs(columns).max(initial=0) > _GREATEST_OUTLIER or shared_spike(columns) > GREATEST_SPIKE


def _without_safe_rows(problem: Problem, scores: np.ndarray) -> Problem:
    """Hold at zero the rows whose vast columns' `scores` are far on the side of their class.

    The rounding of such an outlier's target would hide the other rows' violations.
    """
    bounds = np.where(scores > 0, problem.low, problem.high)
    is_kept = (abs(scores) < _SAFE_SCORE) | (bounds != 0) | (problem.start != 0)
    targets, low, high = (part * is_kept for part in (problem.targets, problem.low, problem.high))
    return problem._replace(targets=targets, low=low, high=high)


def _linear_matrix(X: Any) -> Matrix:
    return Matrix.of(gram(Kernel("linear"), X))


def _balanced(box: Box, weights: np.ndarray, values: np.ndarray, excess: Any) -> np.ndarray | None:
    """Take `excess` off weights @ values by moving free weights, if they have the room."""
    rooms = np.minimum(np.minimum(weights - box.low, box.high - weights), abs(weights))
    free, wanted = np.flatnonzero(rooms), np.append(excess, 0)
    terms = np.c_[values[free], np.ones(free.size)].T * rooms[free]
    moves = np.linalg.lstsq(terms, wanted)[0]
    rounding = 1e-14 * (abs(weights) @ abs(values)).max()
    if abs(moves).max(initial=0) >= 1 or abs(terms @ moves - wanted).max() > rounding:
        return None
    weights = weights.copy()
    weights[free] -= moves * rooms[free]
    return weights
