"""The log loss of all the blocks, as an objective for the single-machine solvers."""

from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.blockwise.passes import Block, Passes, added, each_by
from fastml._algorithms.linear.design import LEAST_VARIANCE, Design, refuse_underflow
from fastml._algorithms.linear.logistic import log_loss_of
from fastml._algorithms.linear.moments import gram_row_ns
from fastml._algorithms.linear.newton import Curvature, Point, cholesky_solver, exact_curvature
from fastml._algorithms.linear.objectives import STAND_IN_STEPS, LinearObjective
from fastml._algorithms.linear.softmax import balanced
from fastml._algorithms.linear.spikes import FAR, least_size, size_sums, usual_sizes
from fastml._runtime.memory import require_memory

_FETCH_NS = 2.0  # to schedule, read and check one value in a pass
_CHEAP_STEPS = 2  # a Hessian that costs no more is summed in the same pass as each gradient


class Outline(NamedTuple):
    """What the solvers ask of a `Design` whose rows are elsewhere."""

    n_rows: int
    row_size: float
    is_sparse: bool
    origin: np.ndarray
    columns: np.ndarray
    spike: float = 1.0
    usual: Any = None  # each column's usual size, if there is a spike

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return len(self.columns)

    @property
    def row_ns(self) -> float:
        """A guess of the time to read a row."""
        return 4 + self.row_size * _FETCH_NS / 2

    def take(self, columns: np.ndarray) -> "Outline":
        """Return the outline of some of the columns."""
        return self._replace(origin=self.origin[columns], columns=columns)


def merge_outlines(parts: list[Outline]) -> Outline:
    """Return the outline of all the rows, with the origin of the largest part."""
    n_rows = sum(part.n_rows for part in parts)
    row_size = sum(part.n_rows * part.row_size for part in parts) / n_rows
    return max(parts, key=itemgetter(0))._replace(n_rows=n_rows, row_size=row_size)


def outline_of(design: Design) -> Outline:
    """Return the outline of one block."""
    columns = np.arange(design.n_columns)
    return Outline(design.n_rows, design.row_size, design.is_sparse, design.origin, columns)


def with_spike(outline: Outline, blocks: Passes, penalty: float) -> Outline:
    """Return an outline that records the worst spike in all the blocks, from one more pass."""
    merge = each_by(partial(reduce, np.maximum), added)
    peaks, sums = blocks.reduce(_sizes, merge, outline.origin, least_size(penalty))
    spike = float((peaks / (usual := usual_sizes(sums))).max())
    return outline._replace(spike=spike, usual=usual) if spike > FAR else outline


def _sizes(block: Block, origin: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    rows = _rows(Design(block.X[block.weights > 0], origin))
    return _greatest(rows, axis=0), size_sums(rows, least)


def _rows(design: Design) -> Any:
    return design.as_scipy() if design.is_sparse else design.dense_block(0, design.n_rows)


def _greatest(rows: Any, axis: int) -> np.ndarray:
    sizes = abs(rows).max(axis=axis)
    return sizes if isinstance(sizes, np.ndarray) else sizes.toarray().ravel()


class BlockLogLoss(LinearObjective):
    """The sum of the losses of blocks whose y holds class codes.

    Nothing is kept for a row, so a point's state is its parameters and, if cheap, its Hessian.
    """

    def __init__(
        self, blocks: Passes, outline: Any, n_classes: int, fit_intercept: bool, is_smooth: bool
    ) -> None:
        super().__init__(outline, np.empty(0), fit_intercept)
        self.n_outputs = 1 if n_classes == 2 else n_classes
        self.step_ns += outline.n_rows * (20 + outline.row_size / 20) * self.n_outputs
        self._losses = blocks.then(_with_loss, outline, n_classes, fit_intercept)
        self._is_fused = is_smooth and self.full_hessian_steps() <= _CHEAP_STEPS

    def evaluate(self, coef: np.ndarray) -> Point:
        """Return the value and the gradient, from one pass."""
        value, gradient, hessian = self._losses.reduce(_evaluate, added, coef, self._is_fused)
        return Point(value, gradient.copy(), (coef, hessian))

    def full_hessian_steps(self) -> float:
        """Return how many steps cost as much as the Hessian of all classes."""
        k, size = self.n_outputs, self.design.n_columns + 1
        return self.steps_for(k * (k + 1) / 2 * gram_row_ns(self.design), k * size)

    def full_hessian(self, point: Point) -> np.ndarray:
        """Return the Hessian of all the parameters."""
        coef, hessian = point.state
        if not self._is_fused:
            hessian = self._losses.reduce(_evaluate, added, coef, True)[2]
        return hessian.copy()

    def curvature(self, point: Point, l2: np.ndarray, budget: int) -> Curvature:
        """Return the Hessian, or one for all classes, or a diagonal, as `budget` steps allow."""
        k, coef, is_stiff = self.n_outputs, point.state[0], False
        if is_exact := (steps := self.full_hessian_steps()) <= budget:
            solve, *_, is_stiff = exact_curvature(self.full_hessian(point), l2, steps, k)
            steps = 1 if self._is_fused else steps + 1
        elif (steps := self.hessian_steps()) <= budget:
            solve = cholesky_solver(self._losses.reduce(_gram, added, coef).copy(), l2[::k])
            steps = max(steps, STAND_IN_STEPS)
        else:
            total, moments = self._losses.reduce(_column_moments, added, coef)
            solve, steps = self.moments_solver(total, moments, l2[::k], k), STAND_IN_STEPS
        return Curvature(balanced(solve, k) if k > 1 else solve, int(steps), is_exact, is_stiff)

    def hessian(self, point: Point, part: Outline, chosen: np.ndarray) -> np.ndarray:
        """Return the Hessian of the `chosen` parameters of the model on some of the columns."""
        what = f"An L1 penalty with {len(chosen):,} coefficients in play"
        require_memory(80 * len(chosen) ** 2, what, "Lower C, or use l1_ratio=0.")
        return self._losses.reduce(_hessian, added, point.state[0], part.columns, chosen).copy()

    def refuse_tiny(self, is_suspect: np.ndarray) -> None:
        """Refuse a column whose squares underflow in some block, unless others make up for it."""
        total, (_, squares) = self._losses.reduce(_weighted_moments, added)
        refuse_underflow(is_suspect & (squares / total < LEAST_VARIANCE))

    def is_separated_by(self, parameters: np.ndarray) -> bool:
        """Return whether these parameters label every row of any weight rightly."""
        return self._losses.reduce(lambda block: block.y.is_separated_by(parameters), all)

    def greatest_score(self, parameters: np.ndarray) -> float:
        """Return the greatest size of a score of those rows."""
        return self._losses.reduce(lambda block: block.y.greatest_score(parameters), max)


def _with_loss(block: Block, outline: Outline, n_classes: int, fit_intercept: bool) -> Block:
    """Put the block's own objective in the place of its y."""
    design = Design(block.X, outline.origin)
    if outline.usual is not None:
        design.spike = outline.spike
        design.row_spikes = _greatest(_rows(design) * (1 / outline.usual), axis=1).clip(1)
    return block._replace(y=log_loss_of(design, block.y, n_classes, block.weights, fit_intercept))


def _evaluate(block: Block, coef: np.ndarray, with_hessian: bool) -> tuple[Any, ...]:
    point = block.y.evaluate(coef)
    return point.value, point.gradient, block.y.full_hessian(point) if with_hessian else 0


def _gram(block: Block, coef: np.ndarray) -> np.ndarray:
    loss = block.y
    return loss.weighted_gram(loss.bends(loss.evaluate(coef)))


def _column_moments(block: Block, coef: np.ndarray) -> tuple[float, np.ndarray]:
    loss = block.y
    bends = loss.bends(loss.evaluate(coef))
    return bends.sum(), loss.design.column_moments(bends)


def _weighted_moments(block: Block) -> tuple[float, np.ndarray]:
    return block.weights.sum(), block.y.design.column_moments(block.weights)


def _hessian(block: Block, coef: np.ndarray, columns: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    loss = block.y
    return loss.hessian(loss.evaluate(coef), loss.design.take(columns), chosen)
