"""The predictor of trees, forests and boosting.

A walker is a row in a tree. While many walkers share a node they are parted together, by vectors.
After that each takes one step in turn, and those that reach a leaf drop out. No branch then depends
on the data and their loads overlap, whether they are many rows in one tree or one row in many.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.records import DETAILED, LEFT, MISSING_RIGHT, RIGHT, TEST, as_int
from fastml._runtime.jit import inline, kernel

_CROWD = 16  # the fewest walkers that are parted together
SPLITS, ENTRIES, DETAILS, FINE = range(4)  # the columns of `offsets`


class SparseRows(NamedTuple):
    """A block of CSR rows. Most tests find a zero, and a clear bit says so without a search."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    start: int
    marks: np.ndarray  # (feature, word), wrapped around: a bit for each row; or one line, all set


def room_for(n_walkers: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scratch space in which `walk` moves this many walkers at a time."""
    return np.empty((8, n_walkers + LANES), np.int32), np.empty(n_walkers + LANES)


@inline
def _last_at_most(values: np.ndarray, first: int, size: int, wanted: Any) -> int:
    """Return the place of the last of `size` ascending values that is at most `wanted`."""
    while size > 1:
        half = size >> 1
        first += half * (values[first + half] <= wanted)
        size -= half
    return first


@inline
def _mark(sparse: SparseRows, n_rows: int) -> None:
    """Set the bit of each entry, in marks that are clear."""
    indptr, last = sparse.indptr[sparse.start :], sparse.marks.shape[0] - 1
    for row in range(n_rows * (last > 0)):
        for entry in range(indptr[row], indptr[row + 1]):
            sparse.marks[sparse.indices[entry] & last, row >> 5] |= 1 << (row & 31)


@inline
def _is_marked(sparse: SparseRows, row: int, feature: int) -> int:
    """Return 1 if the row may hold the feature."""
    place, last = row - sparse.start, sparse.marks.shape[0] - 1
    return sparse.marks[feature & last, place >> 5] >> (place & 31) & 1


@inline
def _value(dense: Any, sparse: Any, row: int, feature: int) -> float:
    value = 0.0
    if dense is not None:
        value = np.float64(dense[row, feature])
    if sparse is not None and _is_marked(sparse, row, feature):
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


@inline
def _part_crowd(
    dense: Any,
    sparse: Any,
    test: int,
    threshold: float,
    rows: np.ndarray,
    begin: int,
    end: int,
    tested: np.ndarray,
    spare: np.ndarray,
) -> int:
    """Move those of rows[begin:end] that go left to the front, and return where they end."""
    if sparse is None:
        for j in range(begin, end):
            tested[j] = _value(dense, sparse, rows[j], test >> 2)
    else:  # listing the few marked rows first leaves no branch to mispredict
        n_marked, marks = 0, sparse.marks[test >> 2 & sparse.marks.shape[0] - 1]
        for j in range(begin, end, LANES):
            is_row = simd.iota() < end - j
            places = simd.where(is_row, simd.load(rows, j) - sparse.start, 0)
            is_marked = is_row & (simd.gather(marks, places >> 5) >> (places & 31) & 1 > 0)
            simd.store(tested, j, simd.splat(0.0))
            simd.store(spare, n_marked, simd.compress(simd.iota() + j, is_marked))
            n_marked += simd.count(is_marked)
        for turn in range(n_marked):
            tested[spare[turn]] = _value(dense, sparse, rows[spare[turn]], test >> 2)
    middle, n_right = begin, 0
    for j in range(begin, end, LANES):
        some, values, is_row = simd.load(rows, j), simd.load(tested, j), simd.iota() < end - j
        is_right = ~(values <= threshold) if test & MISSING_RIGHT else values > threshold
        simd.store_first(rows, middle, end - j, simd.compress(some, is_row & ~is_right))
        simd.store(spare, n_right, simd.compress(some, is_row & is_right))
        middle += simd.count(is_row & ~is_right)
        n_right += simd.count(is_row & is_right)
    for j in range(0, n_right, LANES):
        simd.store_first(rows, middle + j, n_right - j, simd.load(spare, j))
    return middle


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
    tested: np.ndarray,
    leaves: Any,
    values: Any,
    ends: Any,
    classes: Any,
    shares: Any,
    sums: Any,
) -> None:
    """Send rows start to stop down the trees of `offsets`, whose `links` are flattened.

    Sets leaves[tree, row], or adds to sums[row] either the leaves' `values` or the `shares` of
    their `classes`. Trees are added in order, so sums do not depend on how rows are blocked.
    """
    if sparse is not None:
        _mark(sparse, stop - start)
    n_trees, tree, row = offsets.shape[0] - 1, 0, start
    owners, numbers = walkers[0], walkers[1]  # each walker's tree, and in the end its leaf
    # Those on their way: their number, their row, the last split, and the link taken from it.
    active, rows, at, steps = walkers[2], walkers[3], walkers[4], walkers[5]
    arrived, reached = walkers[6], walkers[7]
    most = tested.size - LANES
    while tree < n_trees:
        first_tree, first_row, n_walkers = tree, row, 0
        while n_walkers < most and tree < n_trees:
            begin, end = n_walkers, min(n_walkers + stop - row, most)
            for j in range(begin, end, LANES):
                simd.store(rows, j, simd.iota() + (row + j - begin))
                simd.store(owners, j, simd.splat(np.int32(tree)))
            split, depth, shift = offsets[tree, SPLITS] - 1, 0, begin - row
            step = 1 if offsets[tree + 1, SPLITS] > split + 1 else ~0
            n_walkers, row = end, end - shift
            while begin < n_walkers:  # `arrived` and `reached` serve as a stack here
                is_crowd = step > 0 and end - begin >= _CROWD and depth < most
                if is_crowd and not links[3 * (split + step) + TEST] & DETAILED:
                    split += step
                    arrived[depth], reached[depth], depth = split, end, depth + 1
                    test, step = links[3 * split + TEST], links[3 * split + LEFT]
                    end = _part_crowd(
                        dense, sparse, test, thresholds[split], rows, begin, end, tested, numbers
                    )
                    continue
                for j in range(begin, end, LANES):
                    simd.store(active, j, simd.load(rows, j) + shift)
                    simd.store(at, j, simd.splat(np.int32(split)))
                    simd.store(steps, j, simd.splat(np.int32(step)))
                begin = end
                if depth:
                    split, end, depth = arrived[depth - 1], reached[depth - 1], depth - 1
                    step = links[3 * split + RIGHT]
            if row == stop:
                tree, row = tree + 1, start

        n_active, n_arrived = n_walkers, 0
        while n_active:
            n_stepped, n_active = n_active, 0
            for j in range(0, n_stepped, LANES):
                link, who = simd.load(steps, j), simd.load(active, j)
                is_walker = simd.iota() < n_stepped - j
                goes_on, has_arrived = is_walker & (link > 0), is_walker & (link < 0)
                simd.store(at, n_active, simd.compress(simd.load(at, j) + link, goes_on))
                simd.store(rows, n_active, simd.compress(simd.load(rows, j), goes_on))
                simd.store(active, n_active, simd.compress(who, goes_on))
                simd.store(arrived, n_arrived, simd.compress(who, has_arrived))
                simd.store(reached, n_arrived, simd.compress(~link, has_arrived))
                n_active += simd.count(goes_on)
                n_arrived += simd.count(has_arrived)
            for turn in range(n_active):
                split = at[turn]
                test, threshold = links[3 * split + TEST], thresholds[split]
                if details is not None and test & DETAILED:
                    record = offsets[owners[active[turn]], DETAILS] + as_int(threshold)
                    side = _detailed_side(dense, sparse, rows[turn], test, details, record)
                else:
                    value = _value(dense, sparse, rows[turn], test >> 2)
                    side = (value > threshold) | (test & (value != value))
                steps[turn] = links[3 * split + LEFT + side]
        for j in range(n_arrived):
            numbers[arrived[j]] = reached[j]

        for walker in range(n_walkers):
            own_tree, number = owners[walker], numbers[walker]
            own_row = first_row + walker - (own_tree - first_tree) * (stop - start)
            leaf = offsets[own_tree, SPLITS] + own_tree + number
            if leaves is not None:
                leaves[own_tree, own_row] = number
            if values is not None:
                for output in range(values.shape[1]):
                    sums[own_row, output] += values[leaf, output]
            if shares is not None:
                first, before = offsets[own_tree, ENTRIES], ends[leaf - (number > 0)] * (number > 0)
                for entry in range(first + before, first + ends[leaf]):
                    sums[own_row, classes[entry]] += shares[entry]
