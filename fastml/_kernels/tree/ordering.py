"""Stable sorts, for the few searches that need one."""

import numpy as np

from fastml._kernels.tree.encode import extremes
from fastml._runtime.jit import inline

_RUN = 8
_FEWEST_COUNTED = 48


@inline
def argsort(keys: np.ndarray, size: int, orders: np.ndarray) -> None:
    """Set orders[0, :size] to the order of keys[:size], by merging. orders[1] is scratch."""
    side, width = 0, _RUN
    while width < size:
        side, width = 1 - side, 2 * width
    for j in range(size):
        place = j
        while place % _RUN and keys[orders[side, place - 1]] > keys[j]:
            orders[side, place] = orders[side, place - 1]
            place -= 1
        orders[side, place] = j
    width = _RUN
    while width < size:
        for begin in range(0, size, 2 * width):
            middle, end = min(begin + width, size), min(begin + 2 * width, size)
            a, b = begin, middle
            for place in range(begin, end):
                first, second = orders[side, min(a, middle - 1)], orders[side, min(b, end - 1)]
                takes_second = (a == middle) | ((b < end) & (keys[second] < keys[first]))
                orders[1 - side, place] = second if takes_second else first
                a, b = a + 1 - takes_second, b + takes_second
        side, width = 1 - side, 2 * width


@inline
def order_codes(codes: np.ndarray, size: int, orders: np.ndarray, tallies: np.ndarray) -> None:
    """Do as `argsort` for whole numbers, by counting one byte after another if they are many."""
    if size < _FEWEST_COUNTED:
        argsort(codes, size, orders)
        return
    low, high = extremes(codes, 0, size, -1)
    n_bytes = 1
    while (high - low) >> 8 * n_bytes:
        n_bytes += 1
    for j in range(size):
        orders[n_bytes & 1, j] = j
    for byte in range(n_bytes):
        side, shift, place = (n_bytes - byte) & 1, 8 * byte, 0
        for digit in range(tallies.size):
            tallies[digit] = 0
        for j in range(size):
            tallies[(codes[j] - low) >> shift & 255] += 1
        for digit in range(tallies.size):
            tallies[digit], place = place, place + tallies[digit]
        for j in range(size):
            digit = (codes[orders[side, j]] - low) >> shift & 255
            orders[1 - side, tallies[digit]] = orders[side, j]
            tallies[digit] += 1
