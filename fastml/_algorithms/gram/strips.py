"""A symmetric matrix for many products. Only its upper half is computed and kept."""

from typing import Any

import numpy as np

from fastml._algorithms.gram.base import Gram
from fastml._algorithms.linear.design import aligned_zeros
from fastml._kernels.gram.stored import add_strip
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import checkpoint, run_tasks

_WIDTH = 256
_PADDING = 16  # a multiple of every CPU's vector
_TASK_NS = 100_000


class Strips:
    """The values among some rows, in blocks of columns. Each is read once for both of its rows.

    `diagonal` has each row's value with itself. Values below a positive `least` are dropped.
    """

    def __init__(self, values: Gram, rows: np.ndarray, diagonal: Any, least: float = 0.0) -> None:
        self._n_rows, self._size = rows.size, rows.size + -rows.size % _PADDING
        rows = rows.take(np.arange(self._size), mode="clip")
        halves = np.zeros(self._size)  # the diagonal is its own mirror image
        halves[: self._n_rows] = diagonal / 2
        starts = range(0, self._size, _WIDTH)[::-1]  # the longest first, to balance the threads

        def fill(number: int) -> np.ndarray:
            start, stop = starts[number], min(starts[number] + _WIDTH, self._size)
            strip = aligned_empty((stop, stop - start), np.float64)
            values.row_writer(rows[start:stop], np.float64)(rows[:stop], strip)
            if least:
                strip *= strip > least
            strip[start:] = np.triu(strip[start:])
            np.fill_diagonal(strip[start:], halves[start:stop])
            return strip

        self._strips = run_tasks(fill, len(starts), total_ns=self._size**2)
        self._room = np.empty((0, 0, 0))

    def product(self, vectors: np.ndarray) -> np.ndarray:
        """Return some rows times the matrix."""
        total_ns = self._size**2 * (len(vectors) + 2) // 40
        n_tasks = max(min(total_ns // _TASK_NS, len(self._strips) // 2, 16), 1)
        if self._room.shape[1] != len(vectors):
            self._room = aligned_zeros(1 + n_tasks, len(vectors), self._size)
        padded, parts = self._room[0], self._room[1:]
        padded[:, : self._n_rows] = vectors

        def add(task: int) -> None:
            parts[task] = 0
            for strip in self._strips[task::n_tasks]:
                checkpoint()
                add_strip(strip, padded, parts[task])

        run_tasks(add, n_tasks)
        return parts.sum(axis=0)[:, : self._n_rows]
