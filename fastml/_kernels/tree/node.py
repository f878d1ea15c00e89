"""Laying out a node's rows as view 0, and parting them once its split is known."""

import math
from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.encode import ROW_STEP
from fastml._kernels.tree.records import Growth, Node, Rules, Work, as_int
from fastml._runtime.jit import inline

_TIED = 2.0**-42  # of the node's impurity: above rounding, far below any real difference


@inline
def load_rows(work: Work, rows: np.ndarray, start: int, size: int) -> None:
    """Copy a node's rows."""
    for j in range(0, size, LANES):
        simd.store(work.rows, j, simd.load(rows, start + j))
    simd.store(work.rows, size, simd.splat(rows[start], ROW_STEP))


@inline
def class_node(
    work: Work, growth: Growth, rules: Rules, labels: np.ndarray, tree: int, start: int, size: int
) -> Node:
    """Describe a node whose rows, and so their labels, ascend. Its ceiling is 0 if it is pure."""
    rows, shares = work.rows, work.shares
    n_groups = j = 0
    weight = squares = 0.0
    while j < size:
        work.edges[0, n_groups], label, total = j, labels[rows[j]], work.bases[0, 0]
        while j < size and labels[rows[j]] == label:
            amount = work.planes[0, j] = growth.weights[tree, rows[j]]
            total, j = total + amount, j + 1
        shares[n_groups], n_groups = total, n_groups + 1
        squares, weight = squares + total * weight, weight + total
    work.edges[0, n_groups] = size
    for group in range(n_groups):
        shares[group] /= weight
    gini = 2 * squares / weight
    n_channels = n_groups + (rules.min_rows > 1)
    least = growth.floors[tree, 0]
    return Node(
        start, size, n_groups, 0, n_groups, n_channels, weight, 0.0, gini, gini * _TIED, least
    )


@inline
def target_node(
    work: Work,
    growth: Growth,
    rules: Rules,
    targets: np.ndarray,
    tree: int,
    start: int,
    size: int,
    logarithmic: Any,
    medians: Any,
) -> Node:
    """Describe a node with numeric targets. Its ceiling is 0 if it is pure."""
    planes, rows, n_targets = work.planes, work.rows, targets.shape[0]
    squares = planes.shape[0] - 1
    weight = error = mean = scale = 0.0
    for j in range(size):
        planes[0, j], planes[squares, j] = growth.weights[tree, rows[j]], 0
        weight += planes[0, j]
    for target in range(n_targets):
        # Sums are taken about a value of the node, so a pure node has no error at all.
        origin, total = targets[target, rows[0]], 0.0
        for j in range(size):
            offset = planes[target + 1, j] = targets[target, rows[j]] - origin
            total += planes[0, j] * offset
        center, total = total / weight, 0.0
        mean = origin + center
        for j in range(size):
            residual = planes[target + 1, j] - center
            amount = planes[0, j] * residual
            planes[squares, j] += amount * residual
            error += amount * residual
            if logarithmic is not None:
                amount = planes[0, j] * targets[target, rows[j]]
            planes[target + 1, j] = amount
            total += amount
        work.shares[target + 1] = total / weight
        scale += total
    work.edges[0, 0], work.edges[0, 1] = 0, size
    tolerance = error * _TIED
    if logarithmic is not None:
        mean, tolerance = 0.0, scale * _TIED / 64
    if medians is not None:
        tolerance = math.sqrt(error * weight) * _TIED
    least = growth.floors[tree, 0]
    return Node(start, size, 1, 1, n_targets + 1, squares, weight, mean, error, tolerance, least)


@inline
def partition(
    work: Work, rows: np.ndarray, start: int, size: int, cut: int
) -> tuple[int, int, int]:
    """Move the rows that go left to the front, keeping both sides in order.

    Returns how many they are, and the codes next to the cut on either side.
    """
    n_left = n_right = 0
    below, above = simd.splat(np.int32(-1)), simd.splat(np.int32(2**31 - 1))
    for j in range(0, size, LANES):
        codes, some = simd.load(work.kept, j), simd.load(work.rows, j)
        is_row = simd.iota() < size - j
        is_left, is_right = is_row & (codes <= cut), is_row & (codes > cut)
        below = simd.where(is_left, simd.maximum(codes, below), below)
        above = simd.where(is_right, simd.minimum(codes, above), above)
        # Past the node's end lie another thread's rows.
        simd.store_first(rows, start + n_left, size - j, simd.compress(some, is_left))
        simd.store(work.spare, n_right, simd.compress(some, is_right))
        n_left += simd.count(is_left)
        n_right += simd.count(is_right)
    for j in range(0, n_right, LANES):
        simd.store_first(rows, start + n_left + j, n_right - j, simd.load(work.spare, j))
    return n_left, as_int(simd.reduce_max(below)), as_int(simd.reduce_min(above))
