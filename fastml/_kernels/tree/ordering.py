"""A stable sort for the few searches that need one."""

import numpy as np

from fastml._runtime.jit import inline

_RUN = 8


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
