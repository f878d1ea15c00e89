"""Best-first growth: splits wait in a heap, and only the best becomes part of the tree.

Best-first order makes every split that a path of gains above some bar leads to, before any other.
Threads can therefore make those in any order, and without a heap.
"""

from typing import NamedTuple

import numpy as np

from fastml._kernels.tree.records import START, STOP
from fastml._runtime.jit import inline, kernel


class Frontier(NamedTuple):
    """The splits of one tree that are found but not yet made."""

    heap: np.ndarray  # their positions
    gains: np.ndarray  # by position
    nodes: np.ndarray  # by position: the node that each would split
    counts: np.ndarray  # how many wait, and how many more may be made
    bar: float  # a split that gains this much does not wait


@inline
def postpone(frontier: Frontier, position: int, gain: float, node: tuple[int, ...]) -> bool:
    """Note a split and add it to any heap; return False if it is to be made at once instead."""
    heap, gains, place = frontier.heap, frontier.gains, frontier.counts[0]
    gains[position] = gain
    if gain >= frontier.bar and frontier.counts[1] >= 0:
        frontier.counts[1] -= 1  # threads may miss a count, which only delays this brake
        return False
    for field in range(len(node)):
        frontier.nodes[position, field] = node[field]
    if heap.size == 0:
        return True
    while place > 0 and gains[heap[(place - 1) >> 1]] < gain:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = position
    frontier.counts[0] += 1
    return True


@inline
def take_best(frontier: Frontier, n_pending: int) -> int:
    """Return the position of the split to make now, or 0 if there is none."""
    heap, gains, counts = frontier.heap, frontier.gains, frontier.counts
    if counts[0] == 0 or counts[1] == 0 or (n_pending > 0 and gains[heap[0]] < frontier.bar):
        return 0
    counts[0] -= 1
    counts[1] -= 1
    best, moved, place = heap[0], heap[counts[0]], 0
    while 2 * place + 1 < counts[0]:
        child, sibling = 2 * place + 1, min(2 * place + 2, counts[0] - 1)
        if gains[heap[sibling]] > gains[heap[child]]:
            child = sibling
        if gains[heap[child]] <= gains[moved]:
            break
        heap[place], place = heap[child], child
    heap[place] = moved
    return best


@kernel
def abandon(frontier: Frontier, rows: np.ndarray, spare: np.ndarray) -> None:
    """Merge the sides of each split that was never made, so that every leaf's rows ascend."""
    for waiting in range(frontier.counts[0]):
        middle = frontier.heap[waiting]
        start, stop = frontier.nodes[middle, START], frontier.nodes[middle, STOP]
        for j in range(middle - start):
            spare[j] = rows[start + j]
        left, right = 0, middle
        while left < middle - start:
            first, second = spare[left], rows[right]  # `rows` is padded
            takes_second = (right < stop) & (second < first)
            rows[start + left + right - middle] = second if takes_second else first
            left, right = left + 1 - takes_second, right + takes_second
