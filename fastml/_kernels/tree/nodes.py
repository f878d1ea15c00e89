"""Passes over whole trees. Nodes are in preorder, so a left child directly follows its parent."""

import numpy as np

from fastml._kernels.tree.records import LEFT, RIGHT, as_int
from fastml._runtime.jit import inline, kernel


@kernel
def number_nodes(
    links: np.ndarray, firsts: np.ndarray, stack: np.ndarray, splits: np.ndarray, leaves: np.ndarray
) -> bool:
    """Give each split and leaf its tree's node number; return whether the links form such trees.

    Tree t has the splits firsts[t] to firsts[t + 1]. `stack` is as long as `splits`.
    """
    for tree in range(firsts.size - 1):
        first, stop = firsts[tree], firsts[tree + 1]
        parent, side, split, n_leaves, depth = first, LEFT, first, 0, 0
        link = 0 if stop > first else ~0
        for node in range(2 * (stop - first) + 1):
            if link == split - parent and split < stop:
                splits[split] = node
                stack[depth] = parent = split
                side, split, depth = LEFT, split + 1, depth + 1
            elif link == ~n_leaves:
                leaves[first + tree + n_leaves] = node
                n_leaves += 1
                if depth == 0:
                    break
                parent, side, depth = stack[depth - 1], RIGHT, depth - 1
            else:
                return False
            link = links[parent, side]
        if split != stop or n_leaves != stop - first + 1:
            return False
    return True


@kernel
def link_splits(forks: np.ndarray, stack: np.ndarray, links: np.ndarray) -> None:
    """Link the splits of a forest, given in bits 0 and 1 whether the left and right child split."""
    depth = n_leaves = 0
    for split in range(forks.size):
        stack[depth] = parent = split
        side, depth = 0, depth + 1
        while not forks[parent] >> side & 1:
            links[parent, LEFT + side], n_leaves = ~n_leaves, n_leaves + 1
            if depth == 0:
                n_leaves = 0  # the tree is complete
                break
            parent, side, depth = stack[depth - 1], 1, depth - 1
        else:
            links[parent, LEFT + side] = split + 1 - parent


@inline
def _outermost(links: np.ndarray, split: int, step: int, then: int) -> int:
    """Return the leaf that is reached by one step to the side `step`, and the rest to `then`."""
    side = as_int(step)
    while links[split, side] > 0:
        split, side = split + links[split, side], then
    return ~links[split, side]


@kernel
def confine_rows(
    links: np.ndarray,
    splits: np.ndarray,
    first_leaves: np.ndarray,
    limits: np.ndarray,
    are_sets: bool,
    begins: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Bring bounds[row, side] down to limits[turn, side] for the rows on that side of splits[turn].

    Sets, held in bits, are intersected. A leaf holds rows[begins[leaf]:begins[leaf + 1]], and the
    leaves of a split's tree start at first_leaves[turn].
    """
    for turn in range(splits.size):
        for side in range(2):
            first = first_leaves[turn] + _outermost(links, splits[turn], LEFT + side, LEFT)
            last = first_leaves[turn] + _outermost(links, splits[turn], LEFT + side, RIGHT)
            for j in range(begins[first], begins[last + 1]):
                bound, limit = bounds[rows[j], side], limits[turn, side]
                bounds[rows[j], side] = bound & limit if are_sets else min(bound, limit)


@kernel
def add_up(right: np.ndarray, amounts: np.ndarray) -> None:
    """Add to each node's line of `amounts` those of all the nodes below it."""
    for node in range(right.size - 1, -1, -1):
        if right[node] > 0:
            for column in range(amounts.shape[1]):
                amounts[node, column] += amounts[node + 1, column] + amounts[right[node], column]


@kernel
def add_down(right: np.ndarray, amounts: np.ndarray) -> None:
    """Add to each node's amount those of all the nodes above it."""
    for node in range(right.size):
        if right[node] > 0:
            amounts[node + 1] += amounts[node]
            amounts[right[node]] += amounts[node]


@kernel
def trace_paths(
    parents: np.ndarray, leaves: np.ndarray, indptr: np.ndarray, indices: np.ndarray
) -> None:
    """Fill each row of a CSR matrix with the nodes from the root to its leaf."""
    for row in range(leaves.size):
        node = leaves[row]
        for entry in range(indptr[row + 1] - 1, indptr[row] - 1, -1):
            indices[entry], node = node, parents[node]


@kernel
def find_falls(
    right: np.ndarray,
    tests: np.ndarray,
    weights: np.ndarray,
    impurities: np.ndarray,
    falls: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Set how much each split lowers the tree's impurity, and add that to totals[1 + feature]."""
    half = weights[0] ** -0.5  # applied twice, since a whole reciprocal may overflow
    for node in range(right.size):
        if right[node] > 0:
            fall = impurities[node] * (weights[node] * half * half)
            for child in node + 1, right[node]:
                fall -= impurities[child] * (weights[child] * half * half)
            falls[node] = fall = 0.0 if fall < 0 else fall
            totals[(tests[node] >> 2) + 1] += fall


@kernel
def mark_needless(right: np.ndarray, costs: np.ndarray, slack: float, is_cut: np.ndarray) -> None:
    """Mark, from the bottom up, each split that does not lower the cost by more than rounding.

    `costs` holds each node's as a leaf, and becomes that of its best subtree.
    """
    for node in range(right.size - 1, -1, -1):
        if right[node] > 0:
            below = costs[node + 1] + costs[right[node]]
            is_cut[node] = costs[node] <= below * (1 + slack)
            costs[node] = min(costs[node], below)


@inline
def _meld(alphas: np.ndarray, heirs: np.ndarray, a: int, b: int) -> int:
    """Merge two skew heaps, with the largest alpha on top. The last node stands for none."""
    tail = none = alphas.size - 1
    while a != none and b != none:
        if alphas[a] < alphas[b]:
            a, b = b, a
        heirs[tail, 0], tail, rest = a, a, heirs[a, 1]
        heirs[a, 1], a = heirs[a, 0], rest
    heirs[tail, 0] = a if b == none else b
    return heirs[none, 0]


@kernel
def weakest_links(
    right: np.ndarray,
    savings: np.ndarray,
    n_splits: np.ndarray,
    alphas: np.ndarray,
    heirs: np.ndarray,
    tops: np.ndarray,
) -> None:
    """Find the steps of cost-complexity pruning, in O(n log n).

    A split starts as a step of its own, which saves savings[node] with n_splits[node] = 1. It
    absorbs the steps below it that would outlast it, and their n_splits become 0. `heirs` and
    `tops` start as the last node, a leaf.
    """
    none = right.size - 1
    for node in range(none, -1, -1):
        if right[node] > 0:
            top = _meld(alphas, heirs, tops[node + 1], tops[right[node]])
            while top != none and alphas[top] >= savings[node] / n_splits[node]:
                savings[node] += savings[top]
                n_splits[node] += n_splits[top]
                n_splits[top] = 0
                top = _meld(alphas, heirs, heirs[top, 0], heirs[top, 1])
            alphas[node] = savings[node] / n_splits[node]
            tops[node] = _meld(alphas, heirs, top, node)
