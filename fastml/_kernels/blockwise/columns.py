"""Products of the columns of a block that is stored by columns, as a frame's is."""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._runtime.jit import inline, kernel

PACKED_ROWS = 256
_DOUBLES = simd.LANES // 2


@inline
def _pack(values: np.ndarray, origin: float, roots: np.ndarray, out: np.ndarray) -> None:
    for row in range(values.size):
        out[row] = (values[row] - origin) * roots[row]


@inline
def _add_four(sums: Any, packed: np.ndarray, column: int, left: int, row: int) -> Any:
    values = simd.load(packed, (column, row), _DOUBLES)
    return (
        simd.fma(values, simd.load(packed, (left, row), _DOUBLES), sums[0]),
        simd.fma(values, simd.load(packed, (left + 1, row), _DOUBLES), sums[1]),
        simd.fma(values, simd.load(packed, (left + 2, row), _DOUBLES), sums[2]),
        simd.fma(values, simd.load(packed, (left + 3, row), _DOUBLES), sums[3]),
    )


@kernel
def add_column_products(
    X: np.ndarray,
    stride: int,
    y: np.ndarray,
    origin: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    packed: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add the weighted products of the columns of [X, y] - origin and a column of ones.

    X is flat, and its columns start `stride` apart. Those of y are its lines. `packed` is zeros,
    `PACKED_ROWS` wide. Like `products`, it has a multiple of four lines.
    """
    ones, zero = origin.size, simd.splat(0.0, _DOUBLES)
    width, roots = ones - len(y), packed[ones]
    for first in range(start, stop, PACKED_ROWS):
        last = min(first + PACKED_ROWS, stop)
        own = weights[first:last]
        for row in range(own.size):
            roots[row] = np.sqrt(own[row])
        for column in range(width):
            at = column * stride
            _pack(X[at + first : at + last], origin[column], roots, packed[column])
        for column in range(width, ones):
            _pack(y[column - width, first:last], origin[column], roots, packed[column])
        for column in range(ones + 1):
            for row in range(own.size, PACKED_ROWS):
                packed[column, row] = 0
        for top in range(0, ones + 1, 2):
            for left in range(0, top + 2, 4):
                upper = lower = zero, zero, zero, zero
                for row in range(0, own.size, _DOUBLES):
                    upper = _add_four(upper, packed, top, left, row)
                    lower = _add_four(lower, packed, top + 1, left, row)
                for i in range(4):
                    products[top, left + i] += simd.reduce_sum(upper[i])
                    products[top + 1, left + i] += simd.reduce_sum(lower[i])
    for column in range(ones + 1):
        for left in range(column):
            products[left, column] = products[column, left]
