"""The Searcher, which sets up the walk of `walk.pxd` and feeds it packets of queries."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastml._ext.lanes cimport (
    ARC, GREATEST, LANES, POWER, ROOT, STEEP, Norm,
    fill_lanes, lesser, norm_of, on_cache_line, reduced_radius,
)
from fastml._ext.ranks cimport Entry, clear
from fastml._ext.shortlist cimport MOST_POINTS, TILE, narrow
from fastml._ext.walk cimport (
    COLLECT, COUNT, FEWEST_WHOLE, HEAP, INSERT, MERGE, MOST_INSERTED, PAUSE_POWERS, SPARE,
    Node, Search, begin_nearest, end_nearest, try_shortlist, walk_alone, walk_packet,
)

import numpy as np

PACKET = LANES


cdef class Searcher:
    """One thread's search of a dense Index, for the k nearest rows or, if k is 0, by radius.

    Each method takes `slots`, the place of each query in the answer, and returns its work: about
    how many times a packet was measured against a point. A `packet` of 1 sends each query alone.
    `shortlists` may be asked for where `can_shortlist`.
    """

    cdef Search s
    cdef const void* points
    cdef const void* boxes
    cdef bint is_single
    cdef Py_ssize_t packet
    cdef Py_ssize_t credit  # shortlists are tried while this is positive; ties spoil them
    cdef list owners, errors

    def __init__(
        self, index, checkpoint, Py_ssize_t k=0, double eps=0, Py_ssize_t packet=LANES,
        bint shortlists=False,
    ):
        cdef Search* s = &self.s
        cdef Py_ssize_t d
        s.n_points, d = index.points.shape
        s.norm, s.k = norm_of(index.metric, d), k
        is_power = s.norm.finish == ROOT and s.norm.term not in (GREATEST, STEEP)
        # Between antipodes, no slack in the chord is safe for the arc.
        s.slack = 1 if s.norm.finish == ARC else pow(1 + eps, s.norm.p if is_power else 1)
        s.slack = lesser(s.slack, 1e300) * (1 - 1e-11 if s.norm.term == POWER else 1)
        s.nodes, s.rows = <const Node*>_address(index.nodes), <const int32_t*>_address(index.rows)
        self.points, self.boxes = _address(index.points), _address(index.boxes)
        self.is_single, self.packet = index.points.itemsize == 4, packet
        self.owners, self.errors = [index, checkpoint], []
        s.checkpoint = <void*>checkpoint
        s.errors, s.until_pause = <void*>self.errors, PAUSE_POWERS
        s.fewest_whole = s.n_points + 1
        if packet == 1 and k:
            return

        s.n_ranked = k if k <= MOST_INSERTED else 1 << int(k - 1).bit_length()
        s.lanes = self._room((2 * d + 3 * s.n_ranked) * LANES + d)
        s.reaches = s.lanes + d * LANES
        s.ranked = <Entry*>(s.reaches + d * LANES)
        s.pending = s.ranked + s.n_ranked
        s.zeros = s.reaches + (d + 3 * s.n_ranked) * LANES
        if shortlists:
            self._narrow_points(d)

    cdef double* _room(self, Py_ssize_t size) except NULL:
        """Return zeros that last as long as the searcher."""
        self.owners.append(np.zeros(size + LANES))
        return on_cache_line(<double*>_address(self.owners[len(self.owners) - 1]))

    cdef int _narrow_points(self, Py_ssize_t d) except -1:
        cdef Search* s = &self.s
        cdef double* origin = self._room(d)
        cdef bint fits = True
        cdef Py_ssize_t feature, spare
        s.narrow_lanes = <float*>self._room((2 * LANES + s.n_points + TILE) * (d + 1) // 2)
        s.origin, s.narrow_queries = origin, s.narrow_lanes + LANES * (d + 1)
        s.narrow_points = s.narrow_queries + LANES * (d + 1)
        if self.is_single:
            for feature in range(d):
                origin[feature] = (<const float*>self.points)[feature]
            narrow(<const float*>self.points, s.n_points, d, origin, s.narrow_points, &fits)
        else:
            memcpy(origin, self.points, d * sizeof(double))
            narrow(<const double*>self.points, s.n_points, d, origin, s.narrow_points, &fits)
        for spare in range(s.n_points, s.n_points + TILE - 1):
            s.narrow_points[spare * (d + 1) + d] = INFINITY
        self.credit = 2 * fits
        return 0

    cdef bint _shortlist(self, const double* queries, Py_ssize_t n) noexcept nogil:
        cdef bint is_sure
        if self.is_single:
            try_shortlist(&self.s, <const float*>self.points, queries, n, &is_sure)
        else:
            try_shortlist(&self.s, <const double*>self.points, queries, n, &is_sure)
        self.credit += 1 if is_sure else -1
        if not is_sure:
            clear(self.s.ranked, self.s.n_ranked, self.s.n_points - 1)
        return is_sure

    cdef int _run(self, const double* queries, Py_ssize_t n) except -1 nogil:
        cdef Search* s = &self.s
        cdef Py_ssize_t lane
        if self.packet == 1:
            s.lanes = <double*>queries
            if self.is_single:
                walk_alone(s, <const float*>self.points, <const float*>self.boxes)
            else:
                walk_alone(s, <const double*>self.points, <const double*>self.boxes)
        else:
            fill_lanes(queries, n, s.norm.n_features, s.lanes)
            if self.credit and self._shortlist(queries, n):
                return 0
            for lane in range(n, LANES):
                s.limit[lane] = -1
            if self.is_single:
                walk_packet(s, <const float*>self.points, <const float*>self.boxes)
            else:
                walk_packet(s, <const double*>self.points, <const double*>self.boxes)
        if s.is_stopped:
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
        s.goal = HEAP if self.packet == 1 else INSERT if s.k <= MOST_INSERTED else MERGE
        s.distances, s.neighbors, s.work = &distances[0, 0], &neighbors[0, 0], 0
        with nogil:
            while first < queries.shape[0]:
                size = min(self.packet, queries.shape[0] - first)
                begin_nearest(s, &slots[first], size)
                self._run(&queries[first, 0], size)
                end_nearest(s, size)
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
        is_monotone = s.norm.periods == NULL and s.norm.term < POWER
        counts_nodes = s.goal == COUNT and s.nodes != NULL and is_monotone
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


def can_shortlist(index, Py_ssize_t k):
    """Return whether a search for the k nearest can be spared most of its exact distances."""
    cdef Py_ssize_t n_points, d
    n_points, d = index.points.shape
    if index.nodes is not None or not index.metric.sums_squares:
        return False
    fewest = (k + SPARE) * min(4 + d // 8, 16)  # each lane gathers its own points, which is slow
    return k <= MOST_INSERTED and fewest <= n_points <= min(MOST_POINTS, 2**21 // d)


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
