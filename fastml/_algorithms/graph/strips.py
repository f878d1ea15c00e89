"""A dense symmetric matrix of affinities, of which only the upper half is computed and kept."""

import numpy as np

from fastml._algorithms.gram import Gram
from fastml._kernels.graph.diffusion import add_strip
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import checkpoint, run_tasks

UNDERFLOW = 1e-307  # RBF values never fall below about this, however far the rows are
_WIDTH = 256
_PADDING = 16  # a multiple of every CPU's vector
_TASK_NS = 100_000


class Strips:
    """The RBF values among some rows, in blocks of columns. Each row's own is set to `loop`."""

    def __init__(self, values: Gram, rows: np.ndarray, loop: float) -> None:
        self._n_rows, self._size = rows.size, rows.size + -rows.size % _PADDING
        rows = rows.take(np.arange(self._size), mode="clip")
        starts = range(0, self._size, _WIDTH)[::-1]  # the longest first, to balance the threads

        def fill(number: int) -> np.ndarray:
            start, stop = starts[number], min(starts[number] + _WIDTH, self._size)
            strip = aligned_empty((stop, stop - start), np.float64)
            values.row_writer(rows[start:stop], np.float64)(rows[:stop], strip)
            strip *= strip > UNDERFLOW
            np.fill_diagonal(strip[start:], loop)
            strip[start:] /= 2  # this square is its own mirror image
            return strip

        self._strips = run_tasks(fill, len(starts), total_ns=self._size**2)

    def product(self, vectors: np.ndarray) -> np.ndarray:
        """Return the matrix times a thin one."""
        lying = aligned_empty((vectors.shape[1], self._size), np.float64)
        lying[:, : self._n_rows], lying[:, self._n_rows :] = vectors.T, 0
        total_ns = self._size**2 * (len(lying) + 2) / 40
        n_tasks = int(np.clip(min(total_ns / _TASK_NS, len(self._strips) / 2), 1, 16))

        def add(task: int) -> np.ndarray:
            out = aligned_empty(lying.shape, np.float64)
            out.fill(0)
            for strip in self._strips[task::n_tasks]:
                checkpoint()
                add_strip(strip, lying, out)
            return out

        return np.sum(run_tasks(add, n_tasks), axis=0)[:, : self._n_rows].T
