"""Sending rows down stored trees."""

from typing import Any

import numpy as np

from fastml._algorithms.tree.nodes import leaf_values, node_numbers
from fastml._algorithms.tree.store import Trees
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.tree.walk import room_for, walk
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import available_threads, run_tasks

_WALK_NS = 20
_WALKERS = 512
_BLOCK_WALKS = 1 << 20
_BLOCK_BYTES = 1 << 19  # of X; more rows keep a tree in the cache for longer, until they evict it


def _walk(trees: Trees, X: Any, *outputs: Any) -> None:
    n_rows, is_dense = X.shape[0], isinstance(X, np.ndarray)
    rows = (X, None) if is_dense else (None, csr_parts(X))
    model = (
        trees.offsets,
        trees.links.ravel(),
        trees.thresholds,
        trees.details if trees.details.size else None,
    )

    def walk_rows(start: int, stop: int) -> None:
        n_walkers = max(stop - start, min((stop - start) * len(trees), _WALKERS))
        walk(*rows, start, stop, *model, *room_for(n_walkers), *outputs)

    if n_rows * len(trees) * _WALK_NS < 200_000:
        return walk_rows(0, n_rows)
    most = max(_BLOCK_BYTES // (X[0].nbytes if is_dense else 128), _WALKERS)
    most, n_threads = max(min(most, _BLOCK_WALKS // len(trees)), 1), available_threads()
    size = -(-n_rows // (-(-n_rows // (most * n_threads)) * n_threads))
    run_tasks(lambda i: walk_rows(i * size, min((i + 1) * size, n_rows)), -(-n_rows // size))
    return None


def summed_values(trees: Trees, X: Any) -> np.ndarray:
    """Return the sum over the trees of each row's leaf's outputs, or shares of every class."""
    sums = np.zeros((X.shape[0], sum(trees.widths)))
    _walk(trees, X, None, trees.values, trees.ends, trees.classes, trees.shares, sums)
    return sums


def leaf_numbers(trees: Trees, X: Any) -> np.ndarray:
    """Return for each tree and row which leaf, counted from the left, the row reaches."""
    require_memory(8 * len(trees) * X.shape[0], "Listing the leaves", "Pass fewer rows at a time.")
    leaves = np.empty((len(trees), X.shape[0]), np.intp)
    _walk(trees, X, leaves, None, None, None, None, None)
    return leaves


def leaf_nodes(trees: Trees, X: Any) -> np.ndarray:
    """Return for each tree and row the node number of the leaf that the row reaches."""
    return node_numbers(trees)[1][leaf_numbers(trees, X) + trees.first_leaves[:-1, None]]


def likeliest_classes(tree: Trees, X: Any) -> np.ndarray:
    """Return the class with the largest share of each row's leaf, in one tree with one output."""
    if len(tree.sizes) > X.shape[0]:
        return summed_values(tree, X).argmax(axis=1)
    return leaf_values(tree).argmax(axis=1)[leaf_numbers(tree, X)[0]]
