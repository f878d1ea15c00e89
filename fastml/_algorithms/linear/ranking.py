"""The logistic loss on preferred pairs of rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.design import Design, centred_design, refuse_tiny_columns
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._algorithms.linear.losses import penalty_on
from fastml._algorithms.linear.moments import gram, gram_row_ns
from fastml._algorithms.linear.newton import Curvature, Point, cholesky_solver, minimise_smooth
from fastml._algorithms.linear.objectives import STAND_IN_STEPS, LinearObjective
from fastml._algorithms.linear.spikes import spiked_columns, with_spikes
from fastml._kernels.linear.passes import ordered_pairs, pair_pass
from fastml._kernels.linear.rows import WIDTH
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_tasks

_PAIRS_PER_TASK = 200_000, 20_000_000


class _Pairs:
    """Every pair of rows of one group that differ in grade.

    They are never stored: in the `order` of group and grade, the rows worse than a row are a range.
    """

    def __init__(self, grades: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> None:
        self.order = np.lexsort((grades, groups))
        new_group = np.diff(groups[self.order], prepend=-1) != 0
        new_grade = new_group | (np.diff(grades[self.order], prepend=np.inf) != 0)
        starts = np.column_stack([new_group, new_grade]) * np.arange(len(groups))[:, None]
        self.worse, self.weights = np.maximum.accumulate(starts), weights[self.order]
        below = np.diff(np.append(0, self.weights.cumsum())[self.worse])[:, 0]
        self.weight = float((self.weights * below).sum())
        if self.weight == 0:
            raise ValueError(
                "No row is preferred to another. Ranking needs a group with more than 1 sample, "
                "of different y and non-zero weight."
            )
        counts = np.diff(self.worse).cumsum()
        self.count = counts[-1]
        cuts = np.arange(0, self.count, np.clip(self.count // 16, *_PAIRS_PER_TASK))
        self._bounds = np.unique(np.append(np.searchsorted(counts, cuts), len(groups)))

    def over_blocks(self, task: Callable[[int, int], Any]) -> Iterator[Any]:
        """Yield `task(start, stop)` for blocks of rows, a few at a time as results may be long."""

        def run(bounds: np.ndarray) -> list[Any]:
            return run_tasks(lambda i: task(bounds[i], bounds[i + 1]), len(bounds) - 1)

        for first in range(0, len(self._bounds) - 1, 64):
            yield from run(self._bounds[first : first + 65])


def concordance(scores: np.ndarray, grades: Any, groups: Any, weights: Any) -> float:
    """Return the weighted share of the preferred pairs that the scores put in order."""
    pairs = _Pairs(grades, groups, weights)
    given = pairs.worse, scores[pairs.order], pairs.weights
    return sum(pairs.over_blocks(lambda *block: ordered_pairs(*block, *given))) / pairs.weight


class _PreferredPairs(LinearObjective):
    """The logistic loss of the preferred pairs. A point's state is each row's curvature."""

    def __init__(self, design: Design, grades: Any, groups: np.ndarray, weights: Any) -> None:
        super().__init__(design, weights, True)
        self.groups, self.pairs = groups, _Pairs(grades, groups, weights)
        self.step_ns += 2 * self.pairs.count

    def evaluate(self, coef: np.ndarray) -> Point:
        pairs, scores = self.pairs, self.design.times(coef[:-1])[self.pairs.order]

        def add(start: int, stop: int) -> tuple[float, slice, np.ndarray]:
            base = pairs.worse[start, 0]
            sums = np.zeros((2, stop - base + WIDTH))
            value = pair_pass(start, stop, pairs.worse, scores, pairs.weights, base, sums)
            return value, slice(base, stop), sums[:, :-WIDTH]

        value, totals = 0.0, np.zeros((2, len(scores)))
        for part, rows, sums in pairs.over_blocks(add):
            value += part
            totals[:, pairs.order[rows]] += sums
        return Point(value, np.append(self.design.transposed_times(totals[0]), 0), totals[1])

    def hessian_steps(self) -> float:
        """Count the products of the groups' sums too, which are fuller than sparse rows."""
        design, size = self.design, len(self.groups) / (self.groups.max() + 1)
        filled = min(size * design.row_size, design.n_columns) * design.is_sparse
        return self.steps_for(gram_row_ns(design) + 0.4 * filled**2 / size, design.n_columns + 1)

    def curvature(self, point: Point, l2: np.ndarray, budget: int) -> Curvature:
        """Return the scatter within groups, each row weighted by the curvature of its pairs."""
        bends, design = point.state, self.design
        if (steps := self.hessian_steps()) > budget:
            return self.row_curvature(bends, l2, budget)
        totals = np.maximum(np.bincount(self.groups, bends), 1e-300)[self.groups]
        places = np.array([self.groups, np.arange(len(bends))], np.int32)
        members = sparse.csr_array((bends / np.sqrt(totals), places))
        rows = design.as_scipy() if design.is_sparse else design.dense_block(0, len(bends))
        sums = members @ rows
        if design.is_sparse:
            sums.sort_indices()
        hessian = self.weighted_gram(bends)
        noise = 1e-12 * hessian.diagonal()
        hessian[:-1, :-1] -= gram(Design(sums), np.ones(sums.shape[0]))[:-1, :-1]
        hessian[-1] = hessian[:, -1] = 0
        solve = cholesky_solver(hessian, l2 + noise)
        return Curvature(solve, max(int(steps), STAND_IN_STEPS // 3), False)


@single_threaded_blas()
def fit_ranker(
    X: Any, grades: np.ndarray, groups: np.ndarray, weights: Any, alpha: float, settings: Settings
) -> tuple[Fit, float]:
    """Minimise the pairs' loss plus alpha |coef|**2 / 2, and return the mean loss too."""
    design = centred_design(X, weights).compressed()
    refuse_tiny_columns(design, weights, alpha)
    design = with_spikes(design, spiked_columns(design, weights, alpha))
    objective = _PreferredPairs(design, grades, groups, weights)
    l2, start = penalty_on(X.shape[1], 0, alpha).l2, np.zeros(X.shape[1] + 1)
    found = minimise_smooth(objective, l2, start, settings.tol, settings.max_iter, settings.advance)
    fit = Fit(found.coef[:-1].copy(), 0.0, found.n_iter, found.converged)
    return fit, found.point.value / objective.pairs.weight
