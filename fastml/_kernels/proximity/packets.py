"""Distances from a packet of points, one in each lane, to a point or a box of the k-d tree.

Distances are reduced (sums of |gap| ** p for p of 1 or 2, the greatest gap for infinity) and have
the bits that the neighbour search gives. Rounding is monotonic, so the bounds of a box are exact.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._runtime.jit import inline, kernel

LEAST, GREATEST, TOTAL = range(3)


class Tree(NamedTuple):
    """The k-d tree of a neighbour index, in float64."""

    points: np.ndarray
    nodes: np.ndarray
    boxes: np.ndarray
    p: float


class Scratch(NamedTuple):
    """One thread's room for a walk."""

    packet: np.ndarray  # (1, feature, lane)
    stack: np.ndarray  # the nodes still to visit


@inline
def pack(points: np.ndarray, members: np.ndarray, first: int, packet: np.ndarray) -> None:
    """Fill the packet with the points that `members` lists from `first` on."""
    for lane in range(LANES):
        for feature in range(points.shape[1]):
            packet[0, feature, lane] = points[members[first + lane], feature]


@inline
def _extended(total: Any, gap: Any, p: float) -> Any:
    if p == 2:
        return total + gap * gap
    return total + simd.absolute(gap) if p == 1 else simd.maximum(total, simd.absolute(gap))


@inline
def to_point(packets: np.ndarray, packet: int, points: np.ndarray, point: int, p: float) -> Any:
    """Return each lane's distance from a point."""
    # Constants unroll the loop and settle its branches, for the commonest data.
    if p == 2 and points.shape[1] == 3:
        return _to_point(packets, packet, points, point, 2.0, 3)
    if p == 2 and points.shape[1] == 2:
        return _to_point(packets, packet, points, point, 2.0, 2)
    return _to_point(packets, packet, points, point, p, points.shape[1])


@inline
def _to_point(
    packets: np.ndarray, packet: int, points: np.ndarray, point: int, p: float, n_features: int
) -> Any:
    total = simd.splat(0.0)
    for feature in range(n_features):
        gap = simd.load(packets, (packet * n_features + feature) * LANES) - points[point, feature]
        total = _extended(total, gap, p)
    return total


@inline
def to_box(packet: np.ndarray, boxes: np.ndarray, node: int, p: float) -> tuple[Any, Any]:
    """Return each lane's distances from the nearest and the farthest place in a node's box."""
    near = far = simd.splat(0.0)
    for feature in range(boxes.shape[2]):
        values = simd.load(packet, (0, feature, 0))
        below, above = boxes[node, 0, feature] - values, values - boxes[node, 1, feature]
        near = _extended(near, simd.maximum(simd.maximum(below, above), 0.0), p)
        far = _extended(far, simd.minimum(below, above), p)
    return near, far


@inline
def push_children(tree: Tree, node: int, point: int, stack: np.ndarray, depth: int) -> int:
    """Stack a node's children, the one nearer to a point on top. Return the new depth."""
    left, right, lead = node + 1, tree.nodes[node, 2], 0.0
    for feature in range(tree.points.shape[1]):
        value = tree.points[point, feature]
        lead += max(tree.boxes[right, 0, feature] - value, value - tree.boxes[right, 1, feature], 0)
        lead -= max(tree.boxes[left, 0, feature] - value, value - tree.boxes[left, 1, feature], 0)
    nearer = left if lead >= 0 else right
    stack[depth], stack[depth + 1] = left + right - nearer, nearer
    return depth + 2


@inline
def first_least(least: Any, places: Any) -> tuple[float, int]:
    """Return the least of the lanes' values, and the lowest of the places that hold it."""
    value = simd.reduce_min(least)
    return value, simd.reduce_min(simd.where(least == value, places, 2**31 - 1))


@inline
def least_of(keys: np.ndarray, stop: int) -> tuple[float, int]:
    """Return the least of the keys before `stop`, and its place. Infinity must pad them."""
    least, places = simd.splat(np.inf), simd.iota()
    for first in range(0, stop, LANES):
        values = simd.load(keys, first)
        places = simd.where(values < least, simd.iota() + first, places)
        least = simd.minimum(values, least)
    return first_least(least, places)


@inline
def copy_lane(packets: np.ndarray, source: int, target: int) -> None:
    """Overwrite one packed point with another."""
    for feature in range(packets.shape[1]):
        value = packets[source // LANES, feature, source % LANES]
        packets[target // LANES, feature, target % LANES] = value


@kernel
def summarize(nodes: np.ndarray, values: np.ndarray, summary: np.ndarray) -> None:
    """Set the LEAST, GREATEST and TOTAL of the values of each node's points."""
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, 2]
        if right:
            least = min(summary[node + 1, LEAST], summary[right, LEAST])
            greatest = max(summary[node + 1, GREATEST], summary[right, GREATEST])
            total = summary[node + 1, TOTAL] + summary[right, TOTAL]
        else:
            least, greatest, total = np.inf, -np.inf, 0.0
            for point in range(nodes[node, 0], nodes[node, 1]):
                value = values[point]
                least, greatest, total = min(least, value), max(greatest, value), total + value
        summary[node, LEAST], summary[node, GREATEST], summary[node, TOTAL] = least, greatest, total
