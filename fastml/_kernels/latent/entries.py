"""Factor models of scattered entries: their values, and least squares on each row's."""

import math

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import REORDER, inline, kernel

WIDTH = max(simd.LANES // 2, 4)
_CHUNK = 64  # entries, whose factors stay in the first-level cache


@kernel(fastmath=REORDER)
def pair_products(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Set out[i] to left[rows[i]] @ right[columns[i]]."""
    for i in range(out.size):
        total = 0.0
        for j in range(left.shape[1]):
            total += left[rows[i], j] * right[columns[i], j]
        out[i] = total


@kernel
def solve_rows(
    entries: Csr,
    other: np.ndarray,
    penalties: np.ndarray,
    priors: np.ndarray,
    start: int,
    stop: int,
    packed: np.ndarray,
    system: np.ndarray,
    own: np.ndarray,
) -> float:
    """Set each row of `own` by ridge regression towards its prior. Return the squared error.

    A row of `own` or `other` is factors and then a bias. `packed` and `system` are scratch, zero
    at first, with a whole number of vectors in a row and room for one more column than `own`.
    """
    (indptr, indices, values), size, error = entries, own.shape[1], 0.0
    for row in range(start, stop):
        for i in range(0, system.size, WIDTH):
            simd.store(system, i, simd.splat(0.0, WIDTH))
        for first in range(indptr[row], indptr[row + 1], len(packed)):
            count = min(len(packed), indptr[row + 1] - first)
            for i in range(count):
                column = indices[first + i]
                for j in range(0, size, WIDTH):
                    simd.store(packed, (i, j), simd.load_first(other, (column, j), size - j, WIDTH))
                packed[i, size - 1] = 1.0
                packed[i, size] = values[first + i] - other[column, size - 1]
            _add_products(packed, count, size + 1, system)
        for i in range(size):
            system[i, i] += penalties[i]
            system[i, size] += penalties[i] * priors[row, i]
            system[size, size] += penalties[i] * priors[row, i] ** 2
        _eliminate(system, size)
        error += system[size, size]
        for i in range(size - 1, -1, -1):
            rest = system[i, size]
            for j in range(i + 1, size):
                rest -= system[i, j] * own[row, j]
            own[row, i] = rest / system[i, i] if system[i, i] > 0 else 0.0
            error -= penalties[i] * (own[row, i] - priors[row, i]) ** 2
    return math.fabs(error)


@inline
def _add_products(packed: np.ndarray, count: int, size: int, system: np.ndarray) -> None:
    """Add the upper triangle of packed[:count]' packed[:count]."""
    for top in range(0, size, 4):
        for left in range(top & -WIDTH, size, WIDTH):
            a, b = simd.load(system, (top, left), WIDTH), simd.load(system, (top + 1, left), WIDTH)
            c = simd.load(system, (top + 2, left), WIDTH)
            d = simd.load(system, (top + 3, left), WIDTH)
            for i in range(count):
                values = simd.load(packed, (i, left), WIDTH)
                a, b = simd.fma(values, packed[i, top], a), simd.fma(values, packed[i, top + 1], b)
                c = simd.fma(values, packed[i, top + 2], c)
                d = simd.fma(values, packed[i, top + 3], d)
            simd.store(system, (top, left), a)
            simd.store(system, (top + 1, left), b)
            simd.store(system, (top + 2, left), c)
            simd.store(system, (top + 3, left), d)


@inline
def _eliminate(system: np.ndarray, size: int) -> None:
    """Run Gaussian elimination on the upper triangle. The last corner becomes the minimum."""
    for i in range(size):
        scale = -1 / system[i, i] if system[i, i] > 0 else 0.0
        for below in range(i + 1, size + 1):
            factor = system[i, below] * scale
            for j in range(below & -WIDTH, size + 1, WIDTH):
                pivot, old = simd.load(system, (i, j), WIDTH), simd.load(system, (below, j), WIDTH)
                simd.store(system, (below, j), simd.fma(pivot, factor, old))


def empty_scratch(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `packed` and `system` for rows of `size` unknowns."""
    padded = (size // WIDTH + 1) * WIDTH
    return np.zeros((_CHUNK, padded)), np.zeros((padded, padded))
