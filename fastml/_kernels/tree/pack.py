"""Turning grown trees into their stored form."""

import math

import numpy as np

from fastml._kernels.tree.encode import halfway
from fastml._kernels.tree.records import (
    ABOVE,
    BELOW,
    DETAILED,
    FIRST_LEVEL,
    LEFT,
    RIGHT,
    TEST,
    Columns,
    Growth,
    as_int,
)
from fastml._runtime.jit import kernel


@kernel
def pack_splits(
    growth: Growth,
    columns: Columns,
    n_held: np.ndarray,
    stack: np.ndarray,
    links: np.ndarray,
    thresholds: np.ndarray,
    is_fine: np.ndarray,
    spans: np.ndarray,
    leaves: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """List each tree's splits in preorder, and the start and size of its leaves from the left.

    A split's span is the start, middle and stop of its rows. Tree t holds n_held[t] rows, and
    firsts[t + 1] is set to the number of splits up to its end. A split `is_fine` if its nearest
    values would not both stay on their sides once rounded to float32.
    """
    n_splits = n_leaves = 0
    for tree in range(n_held.size):
        start = tree * growth.weights.shape[1]
        stop, middle, first_leaf = (
            start + n_held[tree],
            as_int(growth.links[start, LEFT]),
            n_leaves,
        )
        parent, side, depth = links.shape[0] - 1, LEFT, 0  # the root's parent is a spare line
        while True:
            if middle:
                links[parent, side] = n_splits - parent
                links[n_splits, TEST] = growth.links[middle, TEST]
                spans[n_splits, 0], spans[n_splits, 1], spans[n_splits, 2] = start, middle, stop
                stack[depth] = n_splits
                parent, side, stop, depth, n_splits = (
                    n_splits,
                    LEFT,
                    middle,
                    depth + 1,
                    n_splits + 1,
                )
            else:
                links[parent, side] = ~(n_leaves - first_leaf)
                leaves[0, n_leaves], leaves[1, n_leaves] = start, stop - start
                n_leaves += 1
                if depth == 0:
                    break
                parent, side, depth = stack[depth - 1], RIGHT, depth - 1
                start = middle = spans[parent, 1]
                stop = spans[parent, 2]
            middle = growth.links[middle, side]
        firsts[tree + 1] = n_splits
    for split in range(n_splits):  # in a loop of its own, so that the cache misses overlap
        middle = spans[split, 1]
        threshold, test = growth.thresholds[middle], links[split, TEST]
        is_fine[split] = False
        if not test & DETAILED:
            first = columns.layout[test >> 2, FIRST_LEVEL]
            below = columns.levels[first + growth.links[middle, BELOW]]
            above = columns.levels[first + growth.links[middle, ABOVE]]
            threshold = halfway(below, above) if threshold != threshold else threshold
            is_above = (threshold < np.float32(above)) | (above == np.inf)
            is_fine[split] = not (is_above & (np.float32(below) <= threshold))
        thresholds[split] = threshold


@kernel
def summarise_labels(
    rows: np.ndarray,
    amounts: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    ends: np.ndarray,
    classes: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Set each leaf's weight, and list the classes in it with their shares, up to ends[leaf].

    `rows` and `amounts` are the rows and weights of a `Growth`.
    """
    end = 0
    for leaf in range(starts.size):
        tree, begin = starts[leaf] // amounts.shape[1], end
        previous, total, weight = -1, 0.0, 0.0
        for position in range(starts[leaf], starts[leaf] + sizes[leaf]):
            row = rows[position]
            if labels[row] != previous:
                previous, total, end = labels[row], 0.0, end + 1
            total += amounts[tree, row]
            weight += amounts[tree, row]
            classes[end - 1], shares[end - 1] = previous, total
        for entry in range(begin, end):
            shares[entry] /= weight
        weights[leaf], ends[leaf] = weight, end


@kernel
def summarise_targets(
    rows: np.ndarray,
    amounts: np.ndarray,
    targets: np.ndarray,
    is_poisson: bool,
    starts: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    impurities: np.ndarray,
) -> None:
    """Set each leaf's weight, means, and mean squared error or half Poisson deviance."""
    for leaf in range(starts.size):
        tree, start = starts[leaf] // amounts.shape[1], starts[leaf]
        weight = error = 0.0
        for target in range(targets.shape[0]):
            origin, total, weight = targets[target, rows[start]], 0.0, 0.0
            for position in range(start, start + sizes[leaf]):
                amount = amounts[tree, rows[position]]
                total += amount * (targets[target, rows[position]] - origin)
                weight += amount
            mean = values[leaf, target] = origin + total / weight
            for position in range(start, start + sizes[leaf]):
                value = targets[target, rows[position]]
                if not is_poisson:
                    loss = (value - mean) * (value - mean)
                else:
                    loss = (value * math.log(value / mean) if value else 0.0) - value + mean
                error += amounts[tree, rows[position]] * loss
        weights[leaf], impurities[leaf] = weight, max(error, 0) / (weight * targets.shape[0])
