"""The nodes between a tree's root and its leaves."""

from collections.abc import Iterator

import numpy as np

from fastml._algorithms.tree.nodes import depths, node_numbers, right_children
from fastml._algorithms.tree.store import Trees, offsets_of
from fastml._runtime.memory import require_memory


def ancestors(right: np.ndarray, leaves: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Climb from `leaves` a step at a time, yielding which still climb and where they are."""
    parents, splits = np.full(len(right), -1), np.flatnonzero(right > 0)
    parents[splits + 1] = parents[right[splits]] = splits
    rows, nodes = np.arange(len(leaves)), leaves
    while len(rows):
        yield rows, nodes
        rows, nodes = rows[nodes > 0], parents[nodes[nodes > 0]]


def path_parts(tree: Trees, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return the CSR arrays and width of a matrix with a 1 for each node on the way to `leaves`."""
    right = right_children(tree, *node_numbers(tree))
    indptr = offsets_of(depths(right)[leaves] + 1)
    require_memory(16.0 * indptr[-1], "The decision path", "Pass fewer rows at a time.")
    indices = np.empty(indptr[-1], np.int32)
    for step, (rows, nodes) in enumerate(ancestors(right, leaves)):
        indices[indptr[rows + 1] - 1 - step] = nodes
    return np.ones(len(indices), np.intp), indices, indptr, len(right)
