"""Disjoint sets, and the trees of merges that are built with them.

`parents[i] <= i` always holds, so a set's root is its lowest member whatever the order of the
unions. Threads may share the array: a root is replaced atomically, and any other write only
shortens a path (Anderson and Woll, 1991).
"""

from typing import Any

import numpy as np
from numba import types

from fastml._kernels.common.simd.vector import Word, word
from fastml._runtime.jit import inline, kernel


@word
def _replace(typing: Any, array: Any, index: Any, old: Any, new: Any) -> Word:
    """Set array[index] to `new` if it is `old`, atomically. Return what it was."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        outcome = builder.cmpxchg(builder.gep(data, [arguments[1]]), *arguments[2:], "seq_cst")
        return builder.extract_value(outcome, 0)

    return array.dtype(array, types.intp, array.dtype, array.dtype), emit


@inline
def find(parents: np.ndarray, member: int) -> int:
    """Return the root of a member's set, halving the path to it."""
    while True:
        parent = parents[member]
        grandparent = parents[parent]
        if parent == grandparent:
            return parent
        parents[member] = grandparent
        member = grandparent


@inline
def unite(parents: np.ndarray, a: int, b: int) -> int:
    """Join the sets of two members, and return the root."""
    while True:
        a, b = find(parents, a), find(parents, b)
        low, high = min(a, b), max(a, b)
        if low == high or _replace(parents, high, high, low) == high:
            return low


@kernel
def unite_pairs(parents: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> None:
    """Join the sets of each pair."""
    for pair in range(firsts.size):
        unite(parents, firsts[pair], seconds[pair])


@kernel
def number_sets(parents: np.ndarray, order: np.ndarray, labels: np.ndarray) -> None:
    """Number the sets of the members in `order` as they first appear. `labels` starts at -1."""
    n_sets = 0
    for member in order:
        root = find(parents, member)
        if labels[root] < 0:
            labels[root] = n_sets
            n_sets += 1
        labels[member] = labels[root]


@kernel
def link_edges(
    edges: np.ndarray, parents: np.ndarray, clusters: np.ndarray, n_done: int, merges: np.ndarray
) -> int:
    """Extend a linkage matrix by each edge (row, row, height) that joins two clusters.

    `clusters` holds the number in the matrix of each root's cluster. Returns the merges done.
    """
    n_rows = parents.size
    for edge in range(len(edges)):
        a, b = find(parents, int(edges[edge, 0])), find(parents, int(edges[edge, 1]))
        if a == b:
            continue
        first, second = min(clusters[a], clusters[b]), max(clusters[a], clusters[b])
        size = 0.0
        for child in (first, second):
            size += 1.0 if child < n_rows else merges[child - n_rows, 3]
        merges[n_done, 0], merges[n_done, 1] = first, second
        merges[n_done, 2], merges[n_done, 3] = edges[edge, 2], size
        parents[max(a, b)], clusters[min(a, b)] = min(a, b), n_rows + n_done
        n_done += 1
    return n_done


@inline
def record(edges: np.ndarray, place: int, a: int, b: int, height: float) -> None:
    """Note that the clusters of rows a and b merge at a height."""
    edges[place, 0], edges[place, 1], edges[place, 2] = a, b, height


@kernel
def hand_down(children: np.ndarray, labels: np.ndarray) -> None:
    """Give the label of each merged cluster that has one to all that lies below it."""
    n_rows = labels.size - len(children)
    for merge in range(len(children) - 1, -1, -1):
        label = labels[n_rows + merge]
        if label >= 0:
            labels[children[merge, 0]] = labels[children[merge, 1]] = label
