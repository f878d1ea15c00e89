"""Searching a k-d tree with a packet of nearby queries, one in each vector lane.

The packet enters a node if any lane might gain from it, nearest box first by the lanes' vote, so
each branch is paid for once and all arithmetic is vectorised. A scan is a tree of one leaf.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cython cimport floating
from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastml._ext.dispatch cimport cloned, inlined, prefetch, trailing_zeros
from fastml._ext.lanes cimport (
    ARC, GREATEST, LANES, POWER, ROOT, Norm,
    fill_lanes, finish_all, finished, greater, lesser, measure, norm_of, on_cache_line,
    reduced_radius,
)
from fastml._ext.ranks cimport Entry, clear, insert, merge, set_entry

import numpy as np

cdef enum:
    STACK = 256  # deeper than any tree
    BATCH = 32  # points measured before any is kept
    MOST_INSERTED = 20  # for more neighbours, merging beats inserting
    FEWEST_WHOLE = 512  # smaller nodes are not worth trying to count at once
    NODE_WORK = 12  # a branch takes about as long as this many points
    PAUSE_TERMS = 1 << 26  # coordinates measured between two looks for Ctrl-C
    PAUSE_POWERS = 1 << 18  # the same, where each needs pow

PACKET = LANES

cdef enum Goal:
    INSERT, MERGE  # the k nearest
    COUNT, COLLECT  # all within a radius

cdef struct Node:
    int32_t start, stop, right

cdef struct Search:
    Norm norm
    const Node* nodes  # NULL for a scan
    const int32_t* rows  # NULL for a scan
    Py_ssize_t n_points
    Goal goal
    Py_ssize_t k
    double slack  # a box is entered if its distance times this is within the limit
    double* distances
    Py_ssize_t* neighbors
    Py_ssize_t work, fewest_whole
    Py_ssize_t until_pause  # in coordinates
    void* checkpoint  # a function, which raises if the search should stop
    void* errors  # a list, for the exception that stops the search
    bint is_stopped
    # The present packet.
    double* lanes
    double* reaches  # from each lane to the far side of a box
    const double* zeros
    double[LANES] limit  # the greatest reduced distance still wanted
    Py_ssize_t[LANES] place  # in the output; the count so far under COUNT
    Entry* ranked
    Entry* pending  # under MERGE, up to half as many as are ranked
    Py_ssize_t n_ranked, n_pending


cdef inline bint _any_within(const double* distances, const double* limit) noexcept nogil:
    cdef int64_t found = 0
    cdef Py_ssize_t lane
    for lane in range(LANES):
        found |= distances[lane] <= limit[lane]
    return found != 0


cdef inline inlined _mark_wanted(
    const double* distances, Py_ssize_t n, const double* limit, uint64_t* wanted
) noexcept nogil:
    """Set bit i if any lane wants the ith of n points. The lanes are combined only once."""
    cdef uint64_t[LANES] marks
    cdef uint64_t bit = 1, union = 0
    cdef Py_ssize_t i, lane
    for lane in range(LANES):
        marks[lane] = 0
    for i in range(n):
        for lane in range(LANES):
            marks[lane] |= bit & -<uint64_t>(distances[i * LANES + lane] <= limit[lane])
        bit <<= 1
    for lane in range(LANES):
        union |= marks[lane]
    wanted[0] = union


cdef cloned _merge_pending(Search* s) noexcept nogil:
    cdef Py_ssize_t size = 1
    while size < s.n_pending:
        size *= 2
    clear(s.pending + s.n_pending, size - s.n_pending, s.n_points - 1)
    merge(s.ranked, s.n_ranked, s.pending, size)
    s.n_pending = 0


cdef inline inlined _keep(Search* s, const double* distances, Py_ssize_t row) noexcept nogil:
    """Give one point to the lanes that want it."""
    cdef Py_ssize_t lane
    if s.goal == INSERT:
        insert(s.ranked, s.k, distances, row)
    elif s.goal == MERGE:
        set_entry(s.pending + s.n_pending, distances, row)
        s.n_pending += 1
        if 2 * s.n_pending == s.n_ranked:
            _merge_pending(s)
    elif s.goal == COUNT:
        for lane in range(LANES):
            s.place[lane] += distances[lane] <= s.limit[lane]
    else:
        for lane in range(LANES):
            if distances[lane] <= s.limit[lane]:
                s.neighbors[s.place[lane]] = row
                s.distances[s.place[lane]] = finished(&s.norm, distances[lane])
                s.place[lane] += 1


cdef void _pause(Search* s) noexcept with gil:
    """Look for Ctrl-C, as one packet may take seconds. A stopped packet wants no more points."""
    s.until_pause = PAUSE_POWERS if s.norm.term == POWER else PAUSE_TERMS
    try:
        PyErr_CheckSignals()
        (<object>s.checkpoint)()
    except BaseException as error:
        (<list>s.errors).append(error)
        s.is_stopped = True
        for lane in range(LANES):
            s.limit[lane] = -1


cdef inline inlined _scan(
    Search* s, const floating* points, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef double[(BATCH + 1) * LANES] room
    cdef double* distances = on_cache_line(room)
    cdef uint64_t wanted
    cdef Py_ssize_t i, n
    s.work += stop - start
    while start < stop:
        n = min(stop - start, <Py_ssize_t>BATCH)
        measure(&s.norm, False, s.lanes, points + start * s.norm.n_features, n, distances)
        _mark_wanted(distances, n, s.limit, &wanted)
        while wanted:
            i = trailing_zeros(wanted)
            wanted &= wanted - 1
            _keep(s, distances + i * LANES, start + i if s.rows == NULL else s.rows[start + i])
        if s.k:
            memcpy(s.limit, s.ranked[s.k - 1].distance, sizeof(s.limit))
        start += n
        s.until_pause -= n * s.norm.n_features
        if s.until_pause < 0:
            _pause(s)
            if s.is_stopped:
                break


cdef inline bint _is_point(const floating* box, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(d):
        if box[feature] != box[d + feature]:
            return False
    return True


cdef bint _count_whole(Search* s, Node node, const floating* box) noexcept nogil:
    """Count a large node's points at once, if each lane wants all of them or none."""
    cdef double[LANES] near, far
    cdef Py_ssize_t i, feature, lane, d = s.norm.n_features
    for feature in range(d):
        for i in range(feature * LANES, (feature + 1) * LANES):
            s.reaches[i] = greater(s.lanes[i] - box[feature], box[d + feature] - s.lanes[i])
    measure(&s.norm, True, s.lanes, box, 1, near)
    measure(&s.norm, False, s.reaches, s.zeros, 1, far)
    for lane in range(LANES):
        if near[lane] <= s.limit[lane] < far[lane]:
            return False
    for lane in range(LANES):
        s.place[lane] += (node.stop - node.start) * (far[lane] <= s.limit[lane])
    return True


cdef cloned _walk(Search* s, const floating* points, const floating* boxes) noexcept nogil:
    """Show the packet every point that it may want."""
    cdef int32_t[STACK] waiting
    cdef double[STACK][LANES] waiting_gaps
    cdef double[LANES] left_gaps, right_gaps
    cdef Py_ssize_t lane, stop, node = 0, n_waiting = 0, d = s.norm.n_features
    cdef int64_t votes, wants_left, wants_right
    cdef double left, right
    cdef Node here = Node(0, s.n_points, 0)
    while True:
        if s.nodes != NULL:
            here = s.nodes[node]
        if here.stop - here.start >= s.fewest_whole and _count_whole(s, here, boxes + 2 * d * node):
            s.work += NODE_WORK
        elif here.right:
            s.work += NODE_WORK
            measure(&s.norm, True, s.lanes, boxes + 2 * d * (node + 1), 1, left_gaps)
            measure(&s.norm, True, s.lanes, boxes + 2 * d * here.right, 1, right_gaps)
            # Four tallies, a byte each, share one sum across the lanes.
            votes = 0
            for lane in range(LANES):
                left, right = left_gaps[lane] * s.slack, right_gaps[lane] * s.slack
                wants_left, wants_right = left <= s.limit[lane], right <= s.limit[lane]
                votes += wants_left | wants_right << 8
                votes += (wants_left & (left <= right)) << 16 | (wants_right & (right < left)) << 24
            if votes >> 24 > (votes >> 16 & 255):
                waiting[n_waiting], node = node + 1, here.right
                for lane in range(LANES):
                    waiting_gaps[n_waiting][lane] = left_gaps[lane] * s.slack
                n_waiting += votes & 255 != 0
                continue
            if votes:
                waiting[n_waiting], node = here.right, node + 1
                for lane in range(LANES):
                    waiting_gaps[n_waiting][lane] = right_gaps[lane] * s.slack
                n_waiting += votes >> 8 & 255 != 0
                continue
        else:
            stop = here.stop
            if s.k and stop - here.start > max(s.k, BATCH) and boxes != NULL:
                if _is_point(boxes + 2 * d * node, d):
                    stop = here.start + s.k  # identical points, lowest rows first
            _scan(s, points, here.start, stop)
        while True:
            if n_waiting == 0:
                return
            n_waiting -= 1
            if _any_within(waiting_gaps[n_waiting], s.limit):
                break
        node = waiting[n_waiting]


cdef cloned _begin_nearest(Search* s, const int32_t* slots, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t lane, j
    clear(s.ranked, s.n_ranked, s.n_points - 1)
    for lane in range(n):
        s.limit[lane], s.place[lane] = INFINITY, slots[lane] * s.k
        # The answers are scattered, and can be fetched during the search.
        for j in range(0, s.k + 7, 8):
            prefetch(s.distances + s.place[lane] + min(j, s.k - 1))
            prefetch(s.neighbors + s.place[lane] + min(j, s.k - 1))


cdef cloned _end_nearest(Search* s, Py_ssize_t n) noexcept nogil:
    cdef double[LANES] distances
    cdef Py_ssize_t lane, j
    for j in range(s.k):
        memcpy(distances, s.ranked[j].distance, sizeof(distances))
        finish_all(s.norm, distances, LANES)
        for lane in range(n):
            s.distances[s.place[lane] + j] = distances[lane]
            s.neighbors[s.place[lane] + j] = s.ranked[j].row[lane]


cdef class Searcher:
    """One thread's search of a dense Index, for the k nearest rows or, if k is 0, by radius.

    Each method takes `slots`, the place of each query in the answer, and sends `packet` queries
    together. It returns its work: about how many times a packet was measured against a point.
    """

    cdef Search s
    cdef const void* points
    cdef const void* boxes
    cdef bint is_single
    cdef Py_ssize_t packet
    cdef object owners
    cdef list errors

    def __init__(self, index, checkpoint, Py_ssize_t k=0, double eps=0, Py_ssize_t packet=LANES):
        cdef Search* s = &self.s
        cdef Py_ssize_t n_features = index.points.shape[1]
        s.norm, s.n_points, s.k = norm_of(index.metric, n_features), len(index.points), k
        is_power = s.norm.finish == ROOT and s.norm.term != GREATEST
        # Between antipodes, no slack in the chord is safe for the arc.
        s.slack = 1 if s.norm.finish == ARC else pow(1 + eps, s.norm.p if is_power else 1)
        s.slack = lesser(s.slack, 1e300)
        s.nodes, s.rows = <const Node*>_address(index.nodes), <const int32_t*>_address(index.rows)
        self.points, self.boxes = _address(index.points), _address(index.boxes)
        self.is_single, self.packet = index.points.itemsize == 4, packet

        s.n_ranked = k if k <= MOST_INSERTED else 1 << int(k - 1).bit_length()
        scratch = np.zeros((1 + n_features + (3 * s.n_ranked or 2 * n_features)) * LANES)
        s.lanes = on_cache_line(<double*>_address(scratch))
        s.ranked = <Entry*>(s.lanes + n_features * LANES)
        s.pending = s.ranked + s.n_ranked
        s.reaches, s.zeros = s.lanes + n_features * LANES, s.lanes + 2 * n_features * LANES
        s.fewest_whole = s.n_points + 1
        self.owners, self.errors = (index, checkpoint, scratch), []
        s.checkpoint = <void*>checkpoint
        s.errors, s.until_pause = <void*>self.errors, PAUSE_POWERS

    cdef int _run(self, const double* queries, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t lane
        fill_lanes(queries, n, self.s.norm.n_features, self.s.lanes)
        for lane in range(n, LANES):
            self.s.limit[lane] = -1
        if self.is_single:
            _walk(&self.s, <const float*>self.points, <const float*>self.boxes)
        else:
            _walk(&self.s, <const double*>self.points, <const double*>self.boxes)
        if self.s.is_stopped:
            with gil:
                raise self.errors[0]
        return 0

    def nearest(
        self, const double[:, ::1] queries, const int32_t[::1] slots,
        double[:, ::1] distances, Py_ssize_t[:, ::1] neighbors,
    ):
        """Write each query's k nearest rows, nearest first."""
        cdef Search* s = &self.s
        cdef Py_ssize_t size, first = 0
        s.goal, s.work = INSERT if s.k <= MOST_INSERTED else MERGE, 0
        s.distances, s.neighbors = &distances[0, 0], &neighbors[0, 0]
        with nogil:
            while first < queries.shape[0]:
                size = min(self.packet, queries.shape[0] - first)
                _begin_nearest(s, &slots[first], size)
                self._run(&queries[first, 0], size)
                if s.n_pending:
                    _merge_pending(s)
                _end_nearest(s, size)
                first += size
        return s.work

    def within(
        self, const double[:, ::1] queries, const int32_t[::1] slots, const double[:] radii,
        Py_ssize_t[::1] places, distances=None, neighbors=None,
    ):
        """Advance places[slot] for each row within radii[slot], first writing any outputs there."""
        cdef Search* s = &self.s
        cdef Py_ssize_t lane, size, first = 0
        cdef double radius = -1, limit = -1
        s.goal, s.work = COUNT if neighbors is None else COLLECT, 0
        counts_nodes = s.goal == COUNT and s.nodes != NULL and s.norm.periods == NULL
        s.fewest_whole = FEWEST_WHOLE if counts_nodes else s.n_points + 1
        s.distances, s.neighbors = <double*>_address(distances), <Py_ssize_t*>_address(neighbors)
        with nogil:
            while first < queries.shape[0]:
                size = min(self.packet, queries.shape[0] - first)
                for lane in range(size):
                    if radii[slots[first + lane]] != radius:
                        radius = radii[slots[first + lane]]
                        limit = reduced_radius(&s.norm, radius)
                    s.limit[lane], s.place[lane] = limit, places[slots[first + lane]]
                self._run(&queries[first, 0], size)
                for lane in range(size):
                    places[slots[first + lane]] = s.place[lane]
                first += size
        return s.work


def reduced_radii(metric, const double[:] radii):
    """Return, for each radius, the greatest reduced distance that is reported as at most it."""
    cdef Norm norm = norm_of(metric, 0)
    limits = np.empty(radii.shape[0])
    cdef double[::1] out = limits
    cdef Py_ssize_t i
    with nogil:
        for i in range(radii.shape[0]):
            if i and radii[i] == radii[i - 1]:
                out[i] = out[i - 1]
            else:
                out[i] = reduced_radius(&norm, radii[i])
    return limits


cdef void* _address(array) except? NULL:
    """Return where a contiguous array's data begins, or NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    PyBuffer_Release(&view)
    return view.buf
