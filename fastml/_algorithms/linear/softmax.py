"""The cross-entropy of a softmax over several classes' scores."""

from itertools import combinations_with_replacement

import numpy as np

from fastml._algorithms.linear.design import Design, add_up
from fastml._algorithms.linear.moments import gram_row_ns
from fastml._algorithms.linear.newton import (
    Curvature,
    Point,
    Solve,
    cholesky_solver,
    exact_curvature,
)
from fastml._algorithms.linear.objectives import STAND_IN_STEPS, LinearObjective
from fastml._kernels.linear.passes import softmax_pass
from fastml._kernels.linear.rows import WIDTH
from fastml._runtime.pool import run_tasks


class Softmax(LinearObjective):
    """The weighted cross-entropy of rows with the given class codes.

    A point's state is each row's probability of each class.
    """

    def __init__(
        self,
        design: Design,
        codes: np.ndarray,
        n_classes: int,
        weights: np.ndarray,
        fit_intercept: bool,
    ) -> None:
        super().__init__(design, weights, fit_intercept)
        self.codes, self.n_outputs = codes, n_classes
        self._passes = 2 + n_classes / 4 + (20 + 2 * n_classes) / design.row_ns
        self.step_ns += (
            design.n_rows * design.row_ns * self._passes + 20 * design.n_columns * n_classes
        )

    def evaluate(self, coef: np.ndarray) -> Point:
        """Return the value and the gradient."""
        design, table = self.design, coef.reshape(-1, self.n_outputs)
        chances = np.empty((design.n_rows, self.n_outputs))
        multiply = design.multiplier(table[:-1], table[-1])

        def add(start: int, stop: int) -> np.ndarray:
            sums, rows = np.zeros(1 + coef.size + WIDTH), slice(start, stop)
            scores, n_coefs = np.empty_like(chances[rows]), table[:-1].size
            multiply(start, stop, scores)
            given = self.codes[rows], self.weights[rows]
            outputs = chances[rows], np.empty(stop - start), sums[1 + n_coefs :]
            sums[0] = softmax_pass(scores, *given, *outputs)
            gradient = sums[1 : 1 + n_coefs].reshape(-1, self.n_outputs)
            gradient[:] = design.block_transposed_times(start, stop, scores)
            return sums

        sums = add_up(design.over_blocks(add, self._passes, coef.size))[:-WIDTH]
        if not self.fit_intercept:
            sums[-self.n_outputs :] = 0
        return Point(float(sums[0]), sums[1:], chances)

    def full_hessian_steps(self) -> float:
        """Return how many steps cost as much as the Hessian of all classes."""
        k, size = self.n_outputs, self.design.n_columns + 1
        return self.steps_for(k * (k + 1) / 2 * self._gram_row_ns(), k * size)

    def _gram_row_ns(self) -> float:
        return gram_row_ns(self.design) + 30_000 / self.design.n_rows  # with Python's share

    def curvature(self, point: Point, l2: np.ndarray, budget: int) -> Curvature:
        """Return the Hessian, or each class's own, or one for all, as `budget` steps allow."""
        k, design, chances = self.n_outputs, self.design, point.state
        if (steps := self.full_hessian_steps()) <= budget:
            hessian = self.hessian(point, design, np.arange(l2.size), 0.0)
            exact = exact_curvature(hessian, l2, steps, k)
            return exact._replace(solve=balanced(exact.solve, k))
        if (steps := self.steps_for(k * self._gram_row_ns(), design.n_columns + 1, k)) <= budget:
            solve = self._classwise_solver(chances, l2[::k])
        else:
            solve, steps, *_ = self.row_curvature(self.bends(point), l2, budget)
        return Curvature(balanced(solve, k), max(int(steps), STAND_IN_STEPS), False)

    def bends(self, point: Point) -> np.ndarray:
        """Return each row's weighted curvature, averaged over the classes."""
        spread = np.maximum(1 - np.einsum("ij,ij->i", point.state, point.state), 0)
        return self.weights * spread / (self.n_outputs - 1)

    def _classwise_solver(self, chances: np.ndarray, l2: np.ndarray) -> Solve:
        def factorise(k: int) -> Solve:
            own = chances[:, k].copy()
            return cholesky_solver(self.weighted_gram(self.weights * own * (1 - own)), l2)

        solvers = run_tasks(factorise, self.n_outputs)

        def solve(vector: np.ndarray) -> np.ndarray:
            columns = zip(solvers, vector.reshape(-1, self.n_outputs).T, strict=True)
            return np.column_stack([solver(column) for solver, column in columns]).ravel()

        return solve

    def hessian(
        self, point: Point, part: Design, chosen: np.ndarray, floor: float = 1e-9
    ) -> np.ndarray:
        """Return the Hessian of the `chosen` parameters of the model on some of the columns."""
        chances, (features, outputs) = point.state.T.copy(), np.divmod(chosen, self.n_outputs)
        places = [np.flatnonzero(outputs == k) for k in range(self.n_outputs)]
        pairs = list(combinations_with_replacement(np.unique(outputs), 2))
        hessian, floor = np.empty((len(chosen), len(chosen))), floor / self.design.row_spikes**2

        def others(k: int) -> np.ndarray:
            # A spike would magnify the rounding of the difference, until the Hessian is indefinite.
            return (
                1 - chances[k] if self.design.spike == 1 else np.delete(chances, k, 0).sum(axis=0)
            )

        def fill(number: int) -> None:
            a, b = pairs[number]
            bends = chances[a] * others(a) + floor if a == b else chances[a] * chances[b]
            design, rows, columns = part, features[places[a]], features[places[b]]
            if len(rows) + len(columns) < part.n_columns / 2:
                used = np.union1d(np.concatenate([rows, columns]), [0, part.n_columns])
                design = part.take(used[:-1])
                rows, columns = np.searchsorted(used, rows), np.searchsorted(used, columns)
            block = self.weighted_gram(self.weights * bends, design)[rows[:, None], columns]
            block *= 1 if a == b else -1
            hessian[places[a][:, None], places[b]] = block
            hessian[places[b][:, None], places[a]] = block.T

        is_shared = part.n_rows * gram_row_ns(part) > 100_000  # else Python's share dominates
        run_tasks(fill, len(pairs), total_ns=None if is_shared else 0)
        return hessian

    def couplings(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's weighted probabilities, and the probabilities themselves."""
        chances = point.state.T.copy()
        return np.maximum(chances, 1e-9 / self.design.row_spikes**2) * self.weights, chances


def balanced(solve: Solve, n_classes: int) -> Solve:
    """Keep steps from moving all classes alike: the loss ignores that, and L2 forbids it."""
    shares = np.full(n_classes, 1 / n_classes)

    def balanced_solve(vector: np.ndarray) -> np.ndarray:
        step = solve(vector).reshape(-1, n_classes)
        step -= (step @ shares)[:, None]
        return step.ravel()

    return balanced_solve
