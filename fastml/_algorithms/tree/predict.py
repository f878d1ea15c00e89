"""Sending rows down stored trees."""

from typing import Any

import numpy as np

from fastml._algorithms.tree.nodes import leaf_values, node_numbers
from fastml._algorithms.tree.store import Trees
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.tree.walk import SparseRows, room_for, walk
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import available_threads, run_tasks

_WALK_NS = 20
_WALKERS = 512
_FEWEST_STAGED = 20
_MOST_MARKS = 2048  # bits a row
_BLOCK_WALKS = 1 << 20
_BLOCK_RENUMBERED = 1 << 17
_BLOCK_BYTES = 1 << 19  # of X; more rows keep a tree in the cache for longer, until they evict it


def _sparse_rows(trees: Trees, X: Any, start: int, stop: int) -> SparseRows:
    """Return a block of X with a few bytes of marks an entry, unless the trees are too small."""
    n_entries = len(X.data) // X.shape[0]
    n_bits = min(32 << n_entries.bit_length(), _MOST_MARKS) if len(trees.links) > n_entries else 1
    marks = np.full((n_bits, (stop - start + 31) // 32), -(n_bits == 1), np.int32)
    return SparseRows(*csr_parts(X), start, marks)


def _walk(trees: Trees, X: Any, *outputs: Any) -> None:
    n_rows, is_dense = X.shape[0], isinstance(X, np.ndarray)
    model = (
        trees.offsets,
        trees.links.ravel(),
        trees.thresholds,
        trees.details if trees.details.size else None,
    )

    def walk_rows(start: int, stop: int) -> None:
        n_walkers = max(stop - start, min((stop - start) * len(trees), _WALKERS))
        rows = (X, None) if is_dense else (None, _sparse_rows(trees, X, start, stop))
        walk(*rows, start, stop, *model, *room_for(n_walkers), *outputs)

    if n_rows * len(trees) * _WALK_NS < 200_000:
        return walk_rows(0, n_rows)
    most = max(_BLOCK_BYTES // (X[0].nbytes if is_dense else 128), _WALKERS)
    most, n_threads = max(min(most, _BLOCK_WALKS // len(trees)), 1), available_threads()
    size = -(-n_rows // (-(-n_rows // (most * n_threads)) * n_threads))
    run_tasks(lambda i: walk_rows(i * size, min((i + 1) * size, n_rows)), -(-n_rows // size))
    return None


def summed_values(trees: Trees, X: Any, sums: np.ndarray | None = None) -> np.ndarray:
    """Add up each row's leaves' outputs, or shares of every class, starting from `sums` or 0."""
    sums = np.zeros((X.shape[0], sum(trees.widths))) if sums is None else sums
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
    numbers, firsts, leaves = node_numbers(trees)[1], trees.first_leaves, leaf_numbers(trees, X)
    size = max(_BLOCK_RENUMBERED // X.shape[0], 1)

    def renumber(block: int) -> None:
        some = slice(block * size, (block + 1) * size)
        numbers.take(leaves[some] + firsts[:-1][some, None], out=leaves[some], mode="clip")

    run_tasks(renumber, -(-len(trees) // size))
    return leaves


def likeliest_classes(trees: Trees, X: Any) -> np.ndarray:
    """Return the class with the largest mean share for each row, in trees with one output."""
    n_trees, n_rows = len(trees), X.shape[0]
    if n_trees == 1 and 16 * len(trees.sizes) <= n_rows:
        return leaf_values(trees).argmax(axis=1)[leaf_numbers(trees, X)[0]]
    if n_trees < _FEWEST_STAGED or n_rows < _WALKERS or not isinstance(X, np.ndarray):
        return (summed_values(trees, X) / n_trees).argmax(axis=1)
    # A row whose class leads by more than the number of trees left need not visit them.
    n_first = n_trees * 3 // 5
    sums = summed_values(trees[:n_first], X)
    classes = sums.argmax(axis=1)
    leading = np.take_along_axis(sums, classes[:, None], axis=1)[:, 0]
    rows = np.flatnonzero(2 * leading - n_first <= n_trees - n_first + 1e-6)  # against all others
    if len(rows):
        sums = summed_values(trees[n_first:], X[rows], sums[rows])
        classes[rows] = (sums / n_trees).argmax(axis=1)
    return classes
