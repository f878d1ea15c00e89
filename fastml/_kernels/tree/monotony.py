"""Monotonic constraints.

A split on a constrained feature must order its sides' values. The point halfway between them then
bounds every value below it: from above on one side, and from below on the other.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.tree.records import Node, Work
from fastml._runtime.jit import inline, kernel


class Monotony(NamedTuple):
    """The constraints, and what they ask of each waiting node."""

    signs: np.ndarray  # for each feature: 1, -1 or 0
    limits: np.ndarray  # (position, 2): the floor and ceiling of the node that starts there
    trend: np.ndarray  # the sign, floor and ceiling in force for the feature being searched


@inline
def set_trend(monotony: Monotony, feature: int, start: int) -> None:
    """Put a feature's constraint in force."""
    sign = monotony.trend[0] = monotony.signs[feature]
    monotony.trend[1] = monotony.limits[start, 0] if sign else -np.inf
    monotony.trend[2] = monotony.limits[start, 1] if sign else np.inf


@inline
def follows(monotony: Monotony, left: Any, right: Any) -> Any:
    """Return whether the values of two sides, scalars or vectors, keep the trend."""
    sign, floor, ceiling = monotony.trend[0], monotony.trend[1], monotony.trend[2]
    is_within = (left >= floor) & (left <= ceiling) & (right >= floor) & (right <= ceiling)
    return is_within & ((right - left) * sign >= 0)


@inline
def side_mean(work: Work, node: Node, cut: int, is_left: bool) -> float:
    """Return the mean target, or the positive class's share, on one side of the kept split."""
    amount = weight = 0.0
    for j in range(node.size):
        if (work.kept[j] <= cut) == is_left:
            weight += work.planes[0, j]
            if node.first_scored:
                amount += work.planes[1, j]
            elif j >= work.edges[0, 1]:
                amount += work.planes[0, j]
    return node.mean + amount / weight


@inline
def pass_limits(
    limits: np.ndarray, parent: int, left: int, right: int, sign: int, middle: float
) -> None:
    """Give two children their limits. One of them may take the parent's place."""
    floor, ceiling = limits[parent, 0], limits[parent, 1]
    middle = min(max(middle, floor), ceiling)
    limits[left, 0], limits[left, 1] = (
        middle if sign < 0 else floor,
        middle if sign > 0 else ceiling,
    )
    limits[right, 0] = middle if sign > 0 else floor
    limits[right, 1] = middle if sign < 0 else ceiling


@kernel
def find_limits(
    right: np.ndarray, signs: np.ndarray, values: np.ndarray, limits: np.ndarray
) -> None:
    """Pass limits[0] down a finished tree, given each node's sign and unconstrained value."""
    for node in range(right.size):
        if right[node] > 0:
            middle = (values[node + 1] + values[right[node]]) / 2
            pass_limits(limits, node, node + 1, right[node], signs[node], middle)
