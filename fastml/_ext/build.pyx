"""Building a k-d tree, up to ten levels in one pass over the points.

Halving a box along its widest side gives two boxes of one shape, so both are next halved along
the same feature. Several levels of such splits form a grid, and a counting sort by grid cell does
them all at once. Crowded cells are shrunk to their points and divided again.

Sorting records only `depths[i]`, the depth of the split that falls just before point i, so ranges
are independent of each other. `link_nodes` then reads the tree off that array. The sort is stable:
identical points end in one leaf, in the order of their rows.
"""

from cython cimport floating
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy, memset

from fastml._ext.dispatch cimport inlined

import numpy as np

cdef enum:
    MOST_BITS = 10
    MOST_CELLS = 1 << MOST_BITS
    MEDIAN_DEPTH = 64  # midpoints have failed to balance a branch this deep
    LAST_DEPTH = 200  # no cell is divided from here on, which bounds every stack
    NO_SPLIT = 255
    SAMPLE = 15

UNSPLIT = NO_SPLIT
MOST_DEPTH = LAST_DEPTH + MOST_BITS

cdef struct Axis:
    Py_ssize_t feature
    int n_bits
    double origin, scale
    uint16_t[MOST_CELLS] code  # each slab's bits, in their places in the cell's number

cdef struct Plan:
    int n_bits, n_axes  # with no axes, the one split is `feature > pivot`
    Py_ssize_t feature
    double pivot
    Axis[MOST_BITS] axes

cdef struct Cell:
    int32_t start, stop, depth


cdef inline inlined _bound_narrow(
    const floating* points, Py_ssize_t n, Py_ssize_t d, floating* box
) noexcept nogil:
    cdef floating[4] low, high
    cdef Py_ssize_t i, feature
    for feature in range(d):
        low[feature] = high[feature] = points[feature]
    for i in range(1, n):
        for feature in range(d):
            low[feature] = min(points[i * d + feature], low[feature])
            high[feature] = max(points[i * d + feature], high[feature])
    for feature in range(d):
        box[feature], box[d + feature] = low[feature], high[feature]


cdef void _bound(const floating* points, Py_ssize_t n, Py_ssize_t d, floating* box) noexcept nogil:
    """Set box to the least and then the greatest value of each feature."""
    cdef Py_ssize_t i, feature
    if d == 2:
        _bound_narrow(points, n, 2, box)
    elif d == 3:
        _bound_narrow(points, n, 3, box)
    else:
        for feature in range(d):
            box[feature] = box[d + feature] = points[feature]
        for i in range(1, n):
            for feature in range(d):
                box[feature] = min(points[i * d + feature], box[feature])
                box[d + feature] = max(points[i * d + feature], box[d + feature])


cdef double _sample_median(const floating* values, Py_ssize_t n, Py_ssize_t stride) noexcept nogil:
    cdef double[SAMPLE] ranked
    cdef double value
    cdef Py_ssize_t i, place
    for i in range(SAMPLE):
        value, place = values[(2 * i + 1) * n // (2 * SAMPLE) * stride], i
        while place > 0 and ranked[place - 1] > value:
            ranked[place] = ranked[place - 1]
            place -= 1
        ranked[place] = value
    return ranked[SAMPLE // 2]


cdef bint _plan(
    Plan* plan, const floating* points, Py_ssize_t n, Py_ssize_t d, const floating* box,
    int depth, Py_ssize_t leaf_size, double* widths,
) noexcept nogil:
    """Choose the splits of a cell. Return whether there are any."""
    cdef int[MOST_BITS] axis_at
    cdef int level, a, slab, size
    cdef Py_ssize_t feature, widest
    cdef Axis* axis
    for feature in range(d):
        widths[feature] = <double>box[d + feature] - box[feature]
    plan.n_bits, plan.n_axes = 2, 0
    while plan.n_bits < MOST_BITS and leaf_size << plan.n_bits < 4 * n:
        plan.n_bits += 1

    for level in range(plan.n_bits):
        widest = 0
        for feature in range(1, d):
            if widths[feature] > widths[widest]:
                widest = feature
        if level == 0 and (widths[widest] == 0 or depth >= LAST_DEPTH):
            return False
        if level == 0 and (depth >= MEDIAN_DEPTH or not 1e-300 < widths[widest] < INFINITY):
            plan.n_bits, plan.feature = 1, widest
            plan.pivot = _sample_median(points + widest, n, d)
            if plan.pivot == box[d + widest]:
                plan.pivot = nextafter(plan.pivot, -INFINITY)
            return True
        a = 0
        while a < plan.n_axes and plan.axes[a].feature != widest:
            a += 1
        axis = &plan.axes[a]
        if a == plan.n_axes:
            plan.n_axes += 1
            axis.feature, axis.origin, axis.n_bits, axis.code[0] = widest, box[widest], 0, 0
        widths[widest] /= 2
        axis.scale = 1 / widths[widest]
        axis_at[level] = a

    for level in range(plan.n_bits - 1, -1, -1):
        axis = &plan.axes[axis_at[level]]
        size = 1 << axis.n_bits
        for slab in range(size):
            axis.code[size + slab] = axis.code[slab] | 1 << (plan.n_bits - 1 - level)
        axis.n_bits += 1
    return True


cdef void _count(
    const Plan* plan, const floating* points, Py_ssize_t n, Py_ssize_t d,
    uint16_t* cells, int32_t* counts,
) noexcept nogil:
    """Set each point's grid cell, and how many points each cell has."""
    cdef const Axis* axis
    cdef const floating* values
    cdef Py_ssize_t i, a, first = 0, stop
    cdef int last
    memset(counts, 0, sizeof(int32_t) << plan.n_bits)
    memset(cells, 0, n * sizeof(uint16_t))
    while first < n:
        stop = min(first + 256, n)  # stays in the cache from one axis to the next
        if plan.n_axes == 0:
            for i in range(first, stop):
                cells[i] = points[i * d + plan.feature] > plan.pivot
        for a in range(plan.n_axes):
            axis = &plan.axes[a]
            values, last = points + axis.feature, (1 << axis.n_bits) - 1
            for i in range(first, stop):
                cells[i] |= axis.code[min(<int>((values[i * d] - axis.origin) * axis.scale), last)]
        for i in range(first, stop):
            counts[cells[i]] += 1
        first = stop


cdef inline inlined _move(
    const floating* source, const int32_t* source_rows, const uint16_t* cells, Py_ssize_t n,
    Py_ssize_t d, int32_t* places, floating* points, int32_t* rows,
) noexcept nogil:
    cdef Py_ssize_t i, place
    for i in range(n):
        place = places[cells[i]]
        places[cells[i]] = place + 1
        rows[place] = source_rows[i]
        memcpy(points + place * d, source + i * d, d * sizeof(floating))


cdef void _scatter(
    const floating* source, const int32_t* source_rows, const uint16_t* cells, Py_ssize_t n,
    Py_ssize_t d, int32_t* places, floating* points, int32_t* rows,
) noexcept nogil:
    """Move each point to its cell's next place."""
    if d == 2:
        _move(source, source_rows, cells, n, 2, places, points, rows)
    elif d == 3:
        _move(source, source_rows, cells, n, 3, places, points, rows)
    else:
        _move(source, source_rows, cells, n, d, places, points, rows)


cdef Cell* _mark(
    const int32_t* edges, int n_cells, int depth, Py_ssize_t leaf_size, uint8_t* depths,
    Cell* crowded,
) noexcept nogil:
    """Record the splits among a grid's cells, and append those still crowded. Return the end."""
    cdef int half = n_cells // 2
    if edges[n_cells] - edges[0] <= leaf_size:
        return crowded
    if n_cells == 1:
        crowded[0] = Cell(edges[0], edges[1], depth)
        return crowded + 1
    if edges[0] < edges[half] < edges[n_cells]:
        depths[edges[half]] = depth
        depth += 1
    crowded = _mark(edges + half, half, depth, leaf_size, depths, crowded)
    return _mark(edges, half, depth, leaf_size, depths, crowded)


def bound(const floating[:, ::1] points):
    """Return the least and the greatest value of each feature."""
    box = np.empty((2, points.shape[1]), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] view = box
    with nogil:
        _bound(&points[0, 0], points.shape[0], points.shape[1], &view[0, 0])
    return box


cdef class Grid:
    """One pass of the sort, in steps that threads can share."""

    cdef Plan splits
    cdef int depth
    cdef Py_ssize_t leaf_size

    def __init__(self, int depth, Py_ssize_t leaf_size):
        self.depth, self.leaf_size = depth, leaf_size

    def plan(self, const floating[:, ::1] points, const floating[:, ::1] box):
        """Choose the splits of points that lie in box. Return whether there are any."""
        cdef double[::1] widths = np.empty(points.shape[1])
        return _plan(
            &self.splits, &points[0, 0], points.shape[0], points.shape[1], &box[0, 0],
            self.depth, self.leaf_size, &widths[0],
        )

    def count(self, const floating[:, ::1] points, uint16_t[::1] cells):
        """Set each point's cell, and return how many points each cell has."""
        counts = np.empty(1 << self.splits.n_bits, np.int32)
        cdef int32_t[::1] view = counts
        with nogil:
            _count(
                &self.splits, &points[0, 0], points.shape[0], points.shape[1], &cells[0], &view[0]
            )
        return counts

    def mark(self, const int32_t[::1] edges, uint8_t[::1] depths):
        """Record the splits, given where cells begin. Return crowded (start, stop, depth)."""
        crowded = np.empty((MOST_CELLS, 3), np.int32)
        cdef int32_t[:, ::1] view = crowded
        cdef Cell* first = <Cell*>&view[0, 0]
        cdef Cell* end = _mark(
            &edges[0], edges.shape[0] - 1, self.depth, self.leaf_size, &depths[0], first
        )
        return crowded[: end - first]


def scatter(
    const floating[:, ::1] source, const int32_t[::1] source_rows, const uint16_t[::1] cells,
    int32_t[::1] places, floating[:, ::1] points, int32_t[::1] rows,
):
    """Move each source point, and its row, to the next place of its cell."""
    with nogil:
        _scatter(
            &source[0, 0], &source_rows[0], &cells[0], source.shape[0], source.shape[1],
            &places[0], &points[0, 0], &rows[0],
        )


def sort_cells(
    floating[:, ::1] points, int32_t[::1] rows, uint8_t[::1] depths,
    const int32_t[:, ::1] crowded, Py_ssize_t leaf_size,
):
    """Sort each crowded (start, stop, depth) in place, down to its leaves."""
    cdef Py_ssize_t i, n, c, most = 0, d = points.shape[1]
    for i in range(crowded.shape[0]):
        most = max(most, crowded[i, 1] - crowded[i, 0])
    cdef floating[:, ::1] spare = np.empty((most + 2, d), "f" if floating is float else "d")
    cdef int32_t[::1] spare_rows = np.empty(most, np.int32)
    cdef uint16_t[::1] cells = np.empty(most, np.uint16)
    cdef double[::1] widths = np.empty(d)
    # Waiting cells are crowded and do not overlap.
    cdef int32_t[:, ::1] stack = np.empty((most // leaf_size + 1, 3), np.int32)
    cdef Cell* bottom = <Cell*>&stack[0, 0]
    cdef Cell* top
    cdef Cell cell
    cdef Plan plan
    cdef int32_t[MOST_CELLS + 1] edges
    cdef int32_t count, place
    cdef floating* first
    cdef floating* box = &spare[most, 0]
    with nogil:
        for i in range(crowded.shape[0]):
            bottom[0], top = Cell(crowded[i, 0], crowded[i, 1], crowded[i, 2]), bottom + 1
            while top != bottom:
                top -= 1
                cell = top[0]
                first, n = &points[cell.start, 0], cell.stop - cell.start
                _bound(first, n, d, box)
                if not _plan(&plan, first, n, d, box, cell.depth, leaf_size, &widths[0]):
                    continue
                _count(&plan, first, n, d, &cells[0], &edges[1])
                edges[0] = place = cell.start
                for c in range(1, (1 << plan.n_bits) + 1):
                    count, edges[c] = edges[c], place
                    place += count
                memcpy(&spare[0, 0], first, n * d * sizeof(floating))
                memcpy(&spare_rows[0], &rows[cell.start], n * sizeof(int32_t))
                # Scattering advances each cell's start to the start of the next.
                _scatter(
                    &spare[0, 0], &spare_rows[0], &cells[0], n, d, &edges[1],
                    &points[0, 0], &rows[0],
                )
                top = _mark(edges, 1 << plan.n_bits, cell.depth, leaf_size, &depths[0], top)


def link_nodes(const uint8_t[::1] depths, const Py_ssize_t[::1] splits):
    """Return the tree's nodes in preorder, as (start, stop, right child or 0 for a leaf).

    `splits` lists the places that have a depth. Going through them backwards, a subtree is
    complete once a shallower split is met, so nodes are numbered from the last.
    """
    nodes = np.empty((2 * splits.shape[0] + 1, 3), np.int32)
    cdef int32_t[:, ::1] view = nodes
    cdef int32_t[NO_SPLIT] waiting  # right subtrees whose left siblings are not yet complete
    cdef int32_t start, right, stop = depths.shape[0]
    cdef Py_ssize_t i, n_waiting = 0, node = view.shape[0]
    with nogil:
        for i in range(splits.shape[0] - 1, -2, -1):
            start = splits[i] if i >= 0 else 0
            node -= 1
            view[node, 0], view[node, 1], view[node, 2] = start, stop, 0
            while n_waiting and (i < 0 or depths[view[waiting[n_waiting - 1], 0]] > depths[start]):
                n_waiting -= 1
                node -= 1
                right = waiting[n_waiting]
                view[node, 0], view[node, 1], view[node, 2] = start, view[right, 1], right
            waiting[n_waiting] = node
            n_waiting += 1
            stop = start
    return nodes


def bound_leaves(
    const floating[:, ::1] points, const int32_t[:, ::1] nodes, floating[:, :, ::1] boxes
):
    """Set the box of each leaf among the nodes."""
    cdef Py_ssize_t node, n
    with nogil:
        for node in range(nodes.shape[0]):
            if nodes[node, 2] == 0:
                n = nodes[node, 1] - nodes[node, 0]
                _bound(&points[nodes[node, 0], 0], n, points.shape[1], &boxes[node, 0, 0])


def bound_branches(const int32_t[:, ::1] nodes, floating[:, :, ::1] boxes):
    """Set the box of each branch from those of the leaves."""
    cdef Py_ssize_t node, right, f
    with nogil:
        for node in range(nodes.shape[0] - 1, -1, -1):
            right = nodes[node, 2]
            for f in range(boxes.shape[2] if right else 0):
                boxes[node, 0, f] = min(boxes[node + 1, 0, f], boxes[right, 0, f])
                boxes[node, 1, f] = max(boxes[node + 1, 1, f], boxes[right, 1, f])
