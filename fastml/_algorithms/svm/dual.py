"""The dual problem of every support vector machine, and its solver.

    maximise    targets . w - epsilon |w|_1 - w . K w / 2
    subject to  low <= w <= high,  and sum(w) fixed

The solver works through blocks of the rows that violate the optimality conditions the most. After
each block it updates the gradient of the rows that are still active, and it sets aside (shrinks)
rows that are far from violating. Kernel values are float32 for as long as that makes progress, and
each row carries a bound on the error this has caused. A solve ends only once float64 has confirmed
every row that its bound leaves in doubt.
"""

from typing import NamedTuple

import numpy as np

from fastml._algorithms.svm.block import Block, Cache, Matrix
from fastml._kernels.svm.smo import Box, find_slopes
from fastml._runtime.progress import Advance

_SAFETY = 0.9  # aim below tol, so that rounding seldom forces another round
_BLOCK_REDUCTION = 0.1  # a block is solved to this share of the active rows' violation
_SMALLEST_BLOCK = 1024
_SHRINK = 0.25  # of the violation: rows this far on the right side of the middle are set aside
_STINT = 40  # steps for each row of a block, after which Newton's method gets as much time
_SINGLE_RESOLUTION = 1e-6


class Problem(NamedTuple):
    """One machine, on some rows of a kernel matrix. `start` is feasible."""

    rows: np.ndarray
    targets: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: float
    start: np.ndarray


class Settings(NamedTuple):
    """An estimator's options. `max_iter` is negative for no limit; `cache_size` is in MB."""

    tol: float
    max_iter: int
    shrinking: bool
    cache_size: float


class Solution(NamedTuple):
    """The machine K @ weights + intercept, and by how much it misses the KKT conditions."""

    weights: np.ndarray
    intercept: float
    violation: float
    n_steps: int


class _Slopes(NamedTuple):
    rises: np.ndarray
    falls: np.ndarray
    top: float
    bottom: float


class Solver:
    """Solves one problem. Arrays are indexed by position in `problem.rows`."""

    def __init__(
        self, matrix: Matrix, problem: Problem, settings: Settings, cache: Cache, advance: Advance
    ) -> None:
        self._matrix, self._problem, self._settings = matrix, problem, settings
        self._cache, self._advance = cache, advance
        self._box = Box(problem.low, problem.high, float(problem.epsilon))
        self._everyone = np.arange(problem.rows.size)
        self._largest_target = abs(problem.targets).max(initial=0)
        # Rows i and j have a kernel value that is right to within the sum of their entry errors.
        self._entry_errors = None
        if matrix.single_errors is not None and self._largest_target < 1e12:
            self._entry_errors = matrix.single_errors[problem.rows]
        self._dtype: type = np.float64 if self._entry_errors is None else np.float32
        self._weights = problem.start.copy()
        self._gradient = problem.targets.copy()  # targets - K @ weights
        self._errors = np.zeros(problem.rows.size)  # bounds on the gradient's float32 errors
        self._n_steps = 0
        patience = 10**7 + 1000 * problem.rows.size
        self._most_steps = settings.max_iter if settings.max_iter >= 0 else patience

    def solve(self) -> Solution:
        """Return the optimum, or the best point reached when steps or precision ran out."""
        self._propagate(self._everyone, self._weights)
        best = np.inf
        while True:
            self._descend()
            slopes = self._verify()
            violation = slopes.top - slopes.bottom
            if violation <= self._settings.tol or self._n_steps >= self._most_steps:
                break
            if not violation < best / 2:
                if self._dtype is np.float64:
                    break
                violation = np.inf
                self._widen()
            best = violation
        return Solution(self._weights, self._intercept(slopes), max(violation, 0.0), self._n_steps)

    def _slopes(self, positions: np.ndarray) -> _Slopes:
        rises, falls = np.empty((2, positions.size))
        extremes = find_slopes(self._box, self._weights, self._gradient, positions, rises, falls)
        return _Slopes(rises, falls, *extremes)

    def _widen(self) -> None:
        self._dtype, self._entry_errors = np.float64, None
        self._recompute(self._everyone)

    def _resolution(self) -> float:
        """Return the least violation that the working precision can tell from zero."""
        if self._dtype is np.float32:
            return _SINGLE_RESOLUTION * self._problem.epsilon + 1e-12
        terms = abs(self._matrix.diagonal[self._problem.rows] * self._weights)
        return 1e-15 * (self._largest_target + terms.max(initial=0))

    def _descend(self) -> None:
        """Solve blocks until no row violates, as far as the working precision can tell."""
        active = self._everyone
        shrunk: list[tuple[np.ndarray, np.ndarray]] = []  # rows, and the weights when they left
        while self._n_steps < self._most_steps:
            slopes = self._slopes(active)
            violation = slopes.top - slopes.bottom
            goal = max(_SAFETY * self._settings.tol, self._resolution())
            if not violation > goal:
                if not shrunk:
                    return
                active = self._restore(shrunk)
                continue
            chosen = self._choose(slopes)
            members = active if chosen is None else active[chosen]
            reduction = 10 * _SINGLE_RESOLUTION if chosen is None else _BLOCK_REDUCTION
            changes = self._solve_block(members, slopes, max(goal, reduction * violation))
            if not changes.any():
                if self._dtype is np.float64:
                    break
                self._widen()
                active, shrunk = self._everyone, []
            elif chosen is not None:
                is_idle = ~chosen & self._idle(slopes)
                if self._settings.shrinking and np.count_nonzero(is_idle) > active.size / 8:
                    shrunk.append((active[is_idle], self._weights - changes))
                    active, chosen = active[~is_idle], chosen[~is_idle]
                self._propagate(active[~chosen], changes)
        self._restore(shrunk)

    @staticmethod
    def _idle(slopes: _Slopes) -> np.ndarray:
        """Return a mask of the rows that sit at a bound and are unlikely to leave it."""
        middle, margin = (slopes.top + slopes.bottom) / 2, _SHRINK * (slopes.top - slopes.bottom)
        return (slopes.rises < middle - margin) & (slopes.falls > middle + margin)

    def _restore(self, shrunk: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Bring the gradient of the shrunk rows up to date, and return all rows."""
        while shrunk:
            positions, weights = shrunk.pop()
            self._propagate(positions, self._weights - weights)
        return self._everyone

    def _choose(self, slopes: _Slopes) -> np.ndarray | None:
        """Return a mask of the next block among the active rows, or None for all of them."""
        n_active, most = slopes.rises.size, self._cache.most_rows(self._dtype)
        usual = max(_SMALLEST_BLOCK, int(500 * self._matrix.gram.entry_ns))
        if n_active <= min(2 * usual, most):
            return None
        free = np.flatnonzero(slopes.rises == slopes.falls)
        size = min(max(usual, int(1.5 * free.size)), most)
        if n_active <= min(1.5 * size, most):
            return None
        chosen = np.zeros(n_active, bool)
        if free.size < 0.7 * size:
            chosen[free] = True
        for scores, share in (-slopes.rises, 2), (slopes.falls.copy(), 1):
            scores[chosen] = np.inf
            count = (size - np.count_nonzero(chosen)) // share
            chosen[np.argpartition(scores, count)[:count]] = True
        return chosen

    def _solve_block(self, members: np.ndarray, slopes: _Slopes, tolerance: float) -> np.ndarray:
        """Optimise the members and update their gradient; return the change of all weights.

        Nothing changes if the rounding of float32 would swamp the progress.
        """
        problem, weights = self._problem, self._weights[members]
        box = Box(problem.low[members], problem.high[members], self._box.epsilon)
        # Only differences count, so centring leaves float32's digits for them.
        gradient = self._gradient[members] - (slopes.top + slopes.bottom) / 2
        block = Block(
            self._matrix, problem.rows[members], box, weights, gradient, self._cache, self._dtype
        )
        stint = _STINT * members.size
        n_steps = block.solve(tolerance, min(stint, self._most_steps - self._n_steps))
        if n_steps == stint:
            block.accelerate(stint * (100 + members.size / 4))
        self._n_steps += n_steps
        self._advance(n_steps)

        changes = np.zeros(self._weights.size)
        changes[members] = weights - self._weights[members]
        if self._entry_errors is not None:
            # Roundings are mostly independent, and far below their bounds.
            noise = np.square(self._entry_errors * changes).sum() ** 0.5 / 16
            if not noise < 0.1 * (slopes.top - slopes.bottom):
                return np.zeros_like(changes)
        self._weights[members] = weights
        self._gradient[members] -= block.effect()
        self._note_errors(members, changes)
        return changes

    def _product(self, positions: np.ndarray, weights: np.ndarray, dtype: type) -> np.ndarray:
        rows, used = self._problem.rows, np.flatnonzero(weights)
        return self._matrix.gram.product(weights[used], rows[positions], rows[used], dtype)

    def _propagate(self, positions: np.ndarray, changes: np.ndarray) -> None:
        """Update some rows' gradient for a change of the weights."""
        if changes.any():
            self._gradient[positions] -= self._product(positions, changes, self._dtype)
            self._note_errors(positions, changes)

    def _note_errors(self, positions: np.ndarray, changes: np.ndarray) -> None:
        if self._entry_errors is not None:
            errors, sizes = self._entry_errors, abs(changes)
            self._errors[positions] += errors[positions] * sizes.sum() + (errors * sizes).sum()

    def _recompute(self, positions: np.ndarray) -> None:
        exact = self._product(positions, self._weights, np.float64)
        self._gradient[positions] = self._problem.targets[positions] - exact
        self._errors[positions] = 0

    def _verify(self) -> _Slopes:
        """Return all slopes, after recomputing in float64 each one that could be an extreme."""
        rises, falls, _, _ = self._slopes(self._everyone)
        errors = self._errors
        is_doubtful = rises + errors >= (rises - errors).max(initial=-np.inf)
        is_doubtful |= falls - errors <= (falls + errors).min(initial=np.inf)
        self._recompute(
            np.flatnonzero(is_doubtful) if self._dtype is np.float32 else self._everyone
        )
        return self._slopes(self._everyone)

    @staticmethod
    def _intercept(slopes: _Slopes) -> float:
        """Return the mean slope of the free rows, or else the middle of the range that is left."""
        free = slopes.rises[slopes.rises == slopes.falls]
        ends = [end for end in (slopes.top, slopes.bottom) if abs(end) < np.inf]
        return float(free.sum() / free.size if free.size else sum(ends) / max(len(ends), 1))
