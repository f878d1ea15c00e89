"""The nodes between a tree's root and its leaves."""

import numpy as np

from fastml._algorithms.tree.nodes import depths, node_numbers, right_children
from fastml._algorithms.tree.store import Trees, offsets_of
from fastml._kernels.tree.nodes import trace_paths
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks


def paths_to(right: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes on the way to each of `leaves` in turn, and where each way begins."""
    indptr = offsets_of((depths(right) + 1)[leaves])
    require_memory(16.0 * indptr[-1], "The decision path", "Pass fewer rows at a time.")
    parents, splits = np.zeros(len(right), np.int64), np.flatnonzero(right > 0)
    parents[splits + 1] = parents[right[splits]] = splits
    indices = np.empty(indptr[-1], np.int32)

    def trace(start: int, stop: int) -> None:
        trace_paths(parents, leaves[start:stop], indptr[start:], indices)

    run_blocks(trace, len(leaves), 2.0 * len(indices) / max(len(leaves), 1))
    return indices, indptr


def path_parts(tree: Trees, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Return the CSR arrays and width of a matrix with a 1 for each node on the way to a leaf.

    The leaves are counted from the left.
    """
    splits, numbers = node_numbers(tree)
    indices, indptr = paths_to(right_children(tree, splits, numbers), numbers[leaves])
    return np.ones(len(indices), np.intp), indices, indptr, len(splits) + len(numbers)
