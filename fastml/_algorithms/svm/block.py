"""One block of the dual problem, solved on a cache of its own kernel rows."""

from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.gram import Gram
from fastml._algorithms.svm.newton import newton_ns, newton_steps
from fastml._kernels.svm import smo
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import checkpoint

PADDING = 64  # a multiple of every CPU's vector and panel
_POSITIONS_PER_CALL = 1 << 28  # steps times rows, between two chances to interrupt
_MOST_NEWTON_ROWS = 2000


class Cache:
    """Room for the kernel rows of one block. Pages are touched only as rows arrive."""

    def __init__(self, most_bytes: float) -> None:
        self._most_bytes = most_bytes
        self._bytes = np.empty(0, np.uint8)

    def most_rows(self, dtype: type) -> int:
        """Return the size of the largest block whose whole matrix fits."""
        n_rows = int((self._most_bytes / np.dtype(dtype).itemsize) ** 0.5)
        return max(n_rows - n_rows % PADDING, PADDING)

    def square(self, size: int, dtype: type) -> np.ndarray:
        """Return a square array, which overwrites the last one."""
        n_bytes = size * size * np.dtype(dtype).itemsize
        if n_bytes > self._bytes.size:
            with_room_to_grow = max(min(2 * n_bytes, int(self._most_bytes)), n_bytes)
            self._bytes = aligned_empty((with_room_to_grow,), np.uint8)
        return np.ndarray((size, size), dtype, self._bytes)


class Vast(NamedTuple):
    """Columns that a linear kernel has as `values`, in `shrunk`, which is (X - origin) / ratios."""

    columns: np.ndarray
    values: np.ndarray
    shrunk: Any
    origin: np.ndarray
    ratios: np.ndarray


class Matrix(NamedTuple):
    """A square kernel matrix, with what all of its machines need to know of it."""

    gram: Gram
    diagonal: np.ndarray
    single_errors: np.ndarray | None
    vast: Vast | None = None

    @classmethod
    def of(cls, gram: Gram) -> "Matrix":
        """Examine a kernel matrix."""
        diagonal, errors = gram.diagonal(), gram.single_errors()
        return cls(gram, diagonal, None if errors is None else errors[0])


class Block:
    """Optimises the weights of some rows of the matrix in place, in the precision `dtype`."""

    def __init__(
        self,
        matrix: Matrix,
        rows: np.ndarray,
        box: smo.Box,
        weights: np.ndarray,
        gradient: np.ndarray,
        cache: Cache,
        dtype: type,
    ) -> None:
        n = rows.size
        size = n + -n % PADDING
        self._box, self.weights, self._gradient = box, weights, gradient
        self._before = weights.copy()
        self._batch_rows = matrix.gram.batch_rows
        self._rows = rows.take(np.arange(size), mode="clip")
        self._write_rows = matrix.gram.row_writer(self._rows, dtype)
        self._cache = cache.square(size, dtype)
        self._cache[0] = 0  # read by a step of length zero, even if no row is ever admitted
        self._slots, self._admitted = np.full(size, -1), np.empty(size, np.intp)
        self._n_admitted = 0
        self._table = aligned_empty((6, size), dtype)
        self._table[smo.DIAGONAL] = matrix.diagonal[self._rows]
        smo.fill_table(box, weights, gradient, self._table)

    def solve(self, tolerance: float, most_steps: int) -> int:
        """Step until the block violates by at most `tolerance`; return the steps taken."""
        table, slots, size = self._table, self._slots, self._slots.size
        state = self._box, self.weights, table, self._cache, slots
        n_steps, top, bottom = 0, -np.inf, np.inf
        while n_steps < most_steps and top < np.inf:
            checkpoint()
            first = self._n_admitted
            room = min(first + self._batch_rows * (1 + first // 256), size)
            stop, goal = smo.admit(
                table, slots, self._admitted, first, room, top, bottom, tolerance
            )
            if goal < 0:
                break
            if stop > first:
                self._write_rows(self._rows[self._admitted[first:stop]], self._cache[first:stop])
                self._n_admitted = stop
            allowed = min(most_steps - n_steps, _POSITIONS_PER_CALL // size)
            taken, top, bottom = smo.take_steps(*state, goal, allowed)
            if taken == 0 and stop == first:
                break
            n_steps += taken
        return n_steps

    def accelerate(self, effort: int) -> int:
        """Take Newton steps for as long as `effort` pairwise ones; return the effort spent.

        The block can take no pairwise steps afterwards.
        """
        (low, high, epsilon), weights = self._box, self.weights
        is_free = (weights > low) & (weights < high) & (weights != 0)
        free = np.flatnonzero(is_free & (self._slots[: weights.size] >= 0))
        step_effort = 1 + int(newton_ns(free.size) / (100 + weights.size / 4))
        if not 1 < free.size <= _MOST_NEWTON_ROWS or step_effort > effort:
            return 0
        signs = np.sign(weights[free])
        slopes = (self._gradient - self.effect(self.changes()))[free] - epsilon * signs
        bounds = np.where(signs > 0, 0, low[free]), np.where(signs < 0, 0, high[free])
        curvature = self._cache[np.ix_(self._slots[free], free)]
        weights[free], n_steps = newton_steps(
            curvature, slopes - slopes.mean(), weights[free], *bounds, effort // step_effort
        )
        return n_steps * step_effort

    def gain(self) -> float:
        """Return how much the objective has grown."""
        changes = self.changes()
        growth = abs(self.weights) - abs(self._before)
        gains = changes * (self._gradient - self.effect(changes) / 2) - self._box.epsilon * growth
        return float(gains.sum())

    def changes(self) -> np.ndarray:
        """Return how each weight has changed."""
        return self.weights - self._before

    def effect(self, changes: np.ndarray) -> np.ndarray:
        """Return the block's matrix times those changes."""
        effect = np.zeros(changes.size)
        smo.combine_rows(self._cache, changes[self._admitted[: self._n_admitted]], effect)
        return effect
