"""The predictor of trees, forests and boosting.

Many walkers, each a row in a tree, take one step in turn, and those that reach a leaf drop out.
No branch depends on the data and their loads overlap, whether the walkers are many rows in one
tree or one row in many trees.
"""

from typing import Any

import numpy as np

from fastml._kernels.tree.records import DETAILED, LEFT, MISSING_RIGHT, TEST, as_int
from fastml._runtime.jit import inline, kernel

WALKERS = 512
SPLITS, ENTRIES, DETAILS = range(3)  # the columns of `offsets`
_ROW, _TREE, _SPLIT, _ACTIVE = range(4)


@inline
def _last_at_most(values: np.ndarray, first: int, size: int, wanted: Any) -> int:
    """Return the place of the last of `size` ascending values that is at most `wanted`."""
    while size > 1:
        half = size >> 1
        first += half * (values[first + half] <= wanted)
        size -= half
    return first


@inline
def _value(dense: Any, sparse: Any, row: int, feature: int) -> float:
    value = 0.0
    if dense is not None:
        value = np.float64(dense[row, feature])
    if sparse is not None:
        first = as_int(sparse.indptr[row])
        size = sparse.indptr[row + 1] - first
        entry = _last_at_most(sparse.indices, first, size, feature)
        if size > 0 and sparse.indices[entry] == feature:
            value = np.float64(sparse.data[entry])
    return value


@inline
def _detailed_side(
    dense: Any, sparse: Any, row: int, test: int, details: np.ndarray, at: int
) -> int:
    """Return the side of a categorical or oblique split whose record starts at details[at].

    A categorical record is a count, and the levels that do not go with missing values. An oblique
    one is a count, the threshold, and each term's feature and slope.
    """
    size, missing_side = as_int(details[at]), test & MISSING_RIGHT
    if test >= 0:
        level = _value(dense, sparse, row, test >> 2)
        return missing_side ^ (details[_last_at_most(details, at + 1, size, level)] == level)
    projection = 0.0
    for term in range(at + 2, at + 2 + 2 * size, 2):
        projection += details[term + 1] * _value(dense, sparse, row, as_int(details[term]))
    return missing_side if projection != projection else as_int(projection > details[at + 1])


@kernel
def walk(
    dense: Any,
    sparse: Any,
    start: int,
    stop: int,
    offsets: np.ndarray,
    links: np.ndarray,
    thresholds: np.ndarray,
    details: Any,
    walkers: np.ndarray,
    leaves: Any,
    values: Any,
    ends: Any,
    classes: Any,
    shares: Any,
    sums: Any,
) -> None:
    """Send rows start to stop down the trees of `offsets`.

    Sets leaves[tree, row], or adds to sums[row] either the leaves' `values` or the `shares` of
    their `classes`. Trees are added in order, so sums do not depend on how rows are blocked.
    """
    n_trees, tree, row = offsets.shape[0] - 1, 0, start
    while tree < n_trees:
        n_walkers = n_active = 0
        while n_walkers < WALKERS and tree < n_trees:
            root = offsets[tree, SPLITS]
            is_split = offsets[tree + 1, SPLITS] > root
            walkers[_ROW, n_walkers], walkers[_TREE, n_walkers] = row, tree
            walkers[_SPLIT, n_walkers] = root if is_split else ~0
            walkers[_ACTIVE, n_active] = n_walkers
            n_walkers, n_active, row = n_walkers + 1, n_active + is_split, row + 1
            if row == stop:
                tree, row = tree + 1, start

        while n_active:
            n_stepping, n_active = n_active, 0
            for turn in range(n_stepping):
                walker = walkers[_ACTIVE, turn]
                split, own_row = walkers[_SPLIT, walker], walkers[_ROW, walker]
                test, threshold = links[split, TEST], thresholds[split]
                if details is not None and test & DETAILED:
                    at = offsets[walkers[_TREE, walker], DETAILS] + as_int(threshold)
                    side = _detailed_side(dense, sparse, own_row, test, details, at)
                else:
                    value = _value(dense, sparse, own_row, test >> 2)
                    side = (value > threshold) | (test & (value != value))
                child = links[split, LEFT + side]
                walkers[_SPLIT, walker] = child + (split & ~(child >> 63))
                walkers[_ACTIVE, n_active] = walker
                n_active += child > 0

        for walker in range(n_walkers):
            own_row, own_tree = walkers[_ROW, walker], walkers[_TREE, walker]
            number = ~walkers[_SPLIT, walker]
            leaf = offsets[own_tree, SPLITS] + own_tree + number
            if leaves is not None:
                leaves[own_tree, own_row] = number
            if values is not None:
                for output in range(values.shape[1]):
                    sums[own_row, output] += values[leaf, output]
            if shares is not None:
                first = offsets[own_tree, ENTRIES]
                for entry in range(first + (ends[leaf - 1] if number else 0), first + ends[leaf]):
                    sums[own_row, classes[entry]] += shares[entry]
