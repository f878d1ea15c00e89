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
from fastml._kernels.svm.smo import Box, find_slopes, judge
from fastml._runtime.progress import Advance

UNLIMITED = 2**62
SAFETY = 0.9  # aim below tol, so that rounding seldom forces another round
USUAL_BLOCK = 1280
_BLOCK_REDUCTION = 0.2  # a block is solved to this share of the active rows' violation
_IDLE_MARGIN = 0.25  # of the violation: rows this far on their safe side are shrunk
# Steps for each row of a block, after which Newton's method gets as much time. While that gains
# more than the steps did, they are cut short sooner.
STINT = 40
_BLOCK_EFFORT = 5000  # the steps that take as long as setting up a block
_SINGLE_RESOLUTION = 1e-6
_SINGLE_STALLS = 8  # blocks that use up their stint, after which float32 is held to blame


class Problem(NamedTuple):
    """One machine, on some rows of a kernel matrix. `start` is feasible."""

    rows: np.ndarray
    targets: np.ndarray
    low: np.ndarray
    high: np.ndarray
    epsilon: float
    start: np.ndarray


class Settings(NamedTuple):
    """An estimator's options. `max_iter` is UNLIMITED if the user set none."""

    tol: float
    max_iter: int
    shrinking: bool
    cache_bytes: float


class Solution(NamedTuple):
    """The machine K @ weights + intercept, and by how much it misses the KKT conditions."""

    weights: np.ndarray
    intercept: float
    violation: float
    n_steps: int


class _Slopes(NamedTuple):
    """The objective's slope as each weight grows, and as it shrinks; and their extremes."""

    rises: np.ndarray
    falls: np.ndarray
    top: float
    bottom: float

    @property
    def violation(self) -> float:
        return self.top - self.bottom

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def idle(self) -> np.ndarray:
        """Return a mask of the rows that sit at a bound and are unlikely to leave it."""
        margin = _IDLE_MARGIN * self.violation
        return (self.rises < self.middle - margin) & (self.falls > self.middle + margin)

    def choose(self, usual: int, most: int) -> np.ndarray | None:
        """Return a mask of the next block: the free rows, and violators. None means all rows."""
        if self.rises.size <= min(2 * usual, most):
            return None
        chosen = self.rises == self.falls
        n_free = int(np.count_nonzero(chosen))
        size = min(max(usual, 3 * n_free // 2), most)
        if self.rises.size <= min(1.5 * size, most):
            return None
        if n_free > 0.7 * size:
            chosen[:] = False
        for slack, n_sides in (self.middle - self.rises, 2), (self.falls - self.middle, 1):
            slack[chosen] = np.inf
            count = int(size - np.count_nonzero(chosen)) // n_sides
            # On noisy data the worst violators are all alike, and few can move before the rest
            # are satisfied. So most of the block is an even sample of the worse half.
            n_worst = count // 4
            n_sampled = count - n_worst
            stride = max(int(np.count_nonzero(slack < 0)) // (2 * count), 1)
            pool = np.argpartition(slack, n_worst + n_sampled * stride)
            pool = pool[: n_worst + n_sampled * stride]
            pool = pool[np.argpartition(slack[pool], n_worst)]
            chosen[pool[:n_worst]] = chosen[pool[n_worst::stride]] = True
        return chosen


class Solver:
    """Solves one problem. Arrays are indexed by position in `problem.rows`."""

    def __init__(
        self, matrix: Matrix, problem: Problem, settings: Settings, cache: Cache, advance: Advance
    ) -> None:
        self._matrix, self._problem, self._settings = matrix, problem, settings
        self._cache, self._advance = cache, advance
        self._box = Box(problem.low, problem.high, problem.epsilon)
        self._everyone = np.arange(problem.rows.size)
        self._weights = problem.start.copy()
        self._gradient = problem.targets.copy()  # targets - K @ weights
        self._n_steps = self._n_stalls = 0
        self._stint: float = STINT
        # The effort, in steps, after which a problem without max_iter counts as hopeless.
        self._patience = (
            10**7 + 1000 * problem.rows.size if settings.max_iter == UNLIMITED else np.inf
        )

        self._largest_target = abs(problem.targets).max(initial=0)
        # In float32, the kernel value of two rows is right to within the sum of their entry errors.
        self._entry_errors = np.zeros(problem.rows.size)
        self._dtype: type = np.float64
        if matrix.single_errors is not None and self._largest_target < 1e12:
            self._entry_errors, self._dtype = matrix.single_errors[problem.rows], np.float32
        self._travel = abs(problem.start)  # of each weight, since `_errors` was brought up to date
        self._errors = np.zeros(problem.rows.size)  # bounds on the gradient's errors

    @np.errstate(over="ignore", invalid="ignore")  # an unbounded problem ends in a vast violation
    def solve(self) -> Solution:
        """Return the optimum, or the best point reached when steps or precision ran out."""
        self._propagate(self._everyone, self._weights)
        best = np.inf
        while True:
            self._descend()
            self._verify()
            violation, intercept = judge(self._box, self._weights, self._gradient)
            if violation <= self._settings.tol or not self._may_step():
                break
            if violation < best / 2:
                best = violation
            elif self._dtype is np.float32:
                self._widen()
                best = np.inf
            else:
                break
        return Solution(self._weights, intercept, violation, self._n_steps)

    def _may_step(self) -> bool:
        return self._n_steps < self._settings.max_iter and self._patience > 0

    def _slopes(self, positions: np.ndarray) -> _Slopes:
        rises, falls = np.empty(positions.size), np.empty(positions.size)
        extremes = find_slopes(self._box, self._weights, self._gradient, positions, rises, falls)
        return _Slopes(rises, falls, *extremes)

    def _widen(self) -> None:
        self._dtype = np.float64
        self._recompute(self._everyone)

    def _goal(self) -> float:
        """Return the violation to aim for: under tol, if the working precision can tell that."""
        resolution = _SINGLE_RESOLUTION * self._problem.epsilon + 1e-12
        if self._dtype is np.float64:
            terms = abs(self._matrix.diagonal[self._problem.rows] * self._weights)
            resolution = 1e-15 * (self._largest_target + terms.max(initial=0))
        return max(SAFETY * self._settings.tol, resolution)

    def _descend(self) -> None:
        """Solve blocks until no row violates, as far as the working precision can tell."""
        # Costly kernel values favour large blocks, whose cached rows serve more steps.
        usual = max(USUAL_BLOCK, int(500 * self._matrix.gram.entry_ns))
        active = self._everyone
        shrunk: list[tuple[np.ndarray, np.ndarray]] = []  # rows, and the weights when they left
        while self._may_step():
            slopes, goal = self._slopes(active), self._goal()
            if not slopes.violation > goal:
                if not shrunk:
                    return
                active = self._restore(shrunk)
                continue
            if self._settings.shrinking and self._n_steps and active.size > usual:
                is_idle = slopes.idle()
                if np.count_nonzero(is_idle) > active.size / 8:
                    shrunk.append((active[is_idle], self._weights.copy()))
                    active = active[~is_idle]
                    continue
            chosen = slopes.choose(usual, self._cache.most_rows(self._dtype))
            is_last = chosen is None and (not shrunk or active.size <= usual)
            reduction = 10 * _SINGLE_RESOLUTION if is_last else _BLOCK_REDUCTION
            members = active if chosen is None else active[chosen]
            changes = self._solve_block(members, slopes, max(goal, reduction * slopes.violation))
            if not changes.any():
                if self._dtype is np.float64:
                    break
                self._widen()
                active, shrunk = self._everyone, []
            elif chosen is not None:
                self._propagate(active[~chosen], changes, members)
        self._restore(shrunk)

    def _restore(self, shrunk: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Bring the gradient of the shrunk rows up to date, and return all rows."""
        while shrunk:
            positions, weights = shrunk.pop()
            self._propagate(positions, self._weights - weights)
        return self._everyone

    def _solve_block(self, members: np.ndarray, slopes: _Slopes, tolerance: float) -> np.ndarray:
        """Optimise the members and update their gradient; return the change of their weights.

        Nothing changes if the rounding of float32 would swamp the progress, or keeps stalling it.
        """
        rows = self._problem.rows[members]
        box = Box(self._box.low[members], self._box.high[members], self._box.epsilon)
        # Only differences count, so centring leaves float32's digits for them.
        gradient = self._gradient[members] - slopes.middle
        block = Block(
            self._matrix, rows, box, self._weights[members], gradient, self._cache, self._dtype
        )
        stint = int(self._stint * members.size)
        n_steps = block.solve(tolerance, min(stint, self._settings.max_iter - self._n_steps))
        if n_steps == stint:
            self._n_stalls, pairwise_gain = self._n_stalls + 1, block.gain()
            self._patience -= block.accelerate(STINT * members.size + _BLOCK_EFFORT) + _BLOCK_EFFORT
            is_crawling = block.gain() > 2 * pairwise_gain
            self._stint = max(self._stint / 4, 1) if is_crawling else min(2 * self._stint, STINT)
        self._n_steps += n_steps
        self._patience -= n_steps
        self._advance(n_steps)

        changes = block.changes()
        if self._dtype is np.float32:
            # Roundings are mostly independent, and far below their bounds.
            noise = np.square(self._entry_errors[members] * changes).sum() ** 0.5 / 16
            if not noise < 0.1 * slopes.violation or self._n_stalls > _SINGLE_STALLS:
                return np.zeros_like(changes)
        self._weights[members] = block.weights
        self._gradient[members] -= block.effect(changes)
        self._travel[members] += abs(changes)
        return changes

    def _propagate(
        self, positions: np.ndarray, changes: np.ndarray, members: np.ndarray | None = None
    ) -> None:
        """Update some rows' gradient for a change of the members' weights, or of all weights."""
        moved = (changes != 0).nonzero()[0]
        if moved.size:
            rows = self._problem.rows
            columns = rows[moved if members is None else members[moved]]
            self._gradient[positions] -= self._matrix.gram.product(
                changes[moved], rows[positions], columns, self._dtype
            )

    def _recompute(self, positions: np.ndarray) -> None:
        rows, used = self._problem.rows, (self._weights != 0).nonzero()[0]
        exact = self._matrix.gram.product(self._weights[used], rows[positions], rows[used])
        self._gradient[positions] = self._problem.targets[positions] - exact
        self._errors[positions] = 0

    def _verify(self) -> None:
        """Recompute in float64 each gradient that could give the greatest rise or least fall."""
        doubtful = self._everyone
        if self._dtype is np.float32:
            errors, entries, travel = self._errors, self._entry_errors, self._travel
            errors += entries * travel.sum() + (entries * travel).sum()
            travel[:] = 0
            rises, falls, _, _ = self._slopes(self._everyone)
            is_doubtful = rises + errors >= (rises - errors).max(initial=-np.inf)
            is_doubtful |= falls - errors <= (falls + errors).min(initial=np.inf)
            doubtful = is_doubtful.nonzero()[0]
        self._recompute(doubtful)
