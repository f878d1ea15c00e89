"""The scan of a lone query, which has no others to fill the lanes, so features fill them.

That sums a distance in another order than `measure` does, and often stops part of the way. So it
only rules points out. Those that are left are measured exactly, a point in each lane.
"""

from cython cimport floating
from libc.math cimport INFINITY

from fastml._ext.dispatch cimport cloned, inlined
from fastml._ext.heap cimport offer
from fastml._ext.lanes cimport (
    GREATEST, LANES, MAGNITUDE, SQUARE, WHOLE_POWER, Norm, Term,
    add_term, greater, measure, norm_of, on_cache_line,
)

import numpy as np

cdef enum:
    WIDTH = 8  # features in a step
    RUN = 4 * WIDTH  # features between two looks at the limit

FEWEST_FEATURES = WIDTH

cdef struct Sieve:
    Norm norm
    const double* query
    double limit  # the greatest reduced distance still wanted
    double[WIDTH] is_new  # 0 where the last step overlaps the one before it, and otherwise 1
    double* lanes
    double* out
    Py_ssize_t k  # if not 0, the limit follows a heap of the least distances
    double* least
    Py_ssize_t* least_rows


cdef inline inlined _fold(double* totals, Term term, Py_ssize_t half, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(half):
        if term == GREATEST:
            out[i] = greater(totals[i], totals[half + i])
        else:
            out[i] = totals[i] + totals[half + i]


cdef inline inlined _bound(
    const Sieve* s, Term term, const floating* point, double limit, double* bound
) noexcept nogil:
    """Sum the point's terms in any order, until they pass the limit."""
    cdef double[WIDTH] totals, folded
    cdef double gap
    cdef Py_ssize_t i, stop, first = 0, last = s.norm.n_features - WIDTH
    for i in range(WIDTH):
        totals[i] = 0
    while True:
        stop = min(first + RUN, last)
        while first < stop:
            for i in range(WIDTH):
                add_term(&totals[i], term, s.query[first + i] - point[first + i], s.norm.p)
            first += WIDTH
        if first >= last:
            for i in range(WIDTH):
                gap = s.query[last + i] - point[last + i]
                add_term(&totals[i], term, gap * s.is_new[i], s.norm.p)
        _fold(totals, term, 4, folded)
        _fold(folded, term, 2, folded)
        _fold(folded, term, 1, bound)
        if first >= last or bound[0] > limit:
            return


cdef inline inlined _list_near(
    const Sieve* s, Term term, const floating* points, Py_ssize_t n_points,
    Py_ssize_t* row, Py_ssize_t* near, Py_ssize_t* n_near,
) noexcept nogil:
    """Advance `row` until LANES points may be within the limit, or none is left."""
    cdef double bound, limit = s.limit * (1 + 1e-6)  # the order of a sum changes it by less
    cdef Py_ssize_t at = row[0], n = 0
    while at < n_points and n < LANES:
        _bound(s, term, points + at * s.norm.n_features, limit, &bound)
        if not bound > limit:
            near[n] = at
            n += 1
        at += 1
    row[0], n_near[0] = at, n


cdef cloned _sift(Sieve* s, const floating* points, Py_ssize_t n_points) noexcept nogil:
    cdef Py_ssize_t[LANES] near
    cdef double[LANES] distances
    cdef Py_ssize_t n, lane, feature, row = 0, d = s.norm.n_features
    while row < n_points:
        if s.norm.term == SQUARE:
            _list_near(s, SQUARE, points, n_points, &row, near, &n)
        elif s.norm.term == MAGNITUDE:
            _list_near(s, MAGNITUDE, points, n_points, &row, near, &n)
        elif s.norm.term == WHOLE_POWER:
            _list_near(s, WHOLE_POWER, points, n_points, &row, near, &n)
        else:  # no distance that is not reduced is less than the greatest gap
            _list_near(s, GREATEST, points, n_points, &row, near, &n)
        for feature in range(d):
            for lane in range(n):
                s.lanes[feature * LANES + lane] = points[near[lane] * d + feature]
        measure(&s.norm, False, LANES, s.lanes, s.query, 1, distances)
        for lane in range(n):
            s.out[near[lane]] = distances[lane]
            if s.k:
                offer(s.least, s.least_rows, s.k, distances[lane], 0)
                s.limit = s.least[0]


def sift(
    metric, const double[::1] query, const floating[:, ::1] points, double limit, Py_ssize_t k,
    double[::1] out,
):
    """Set out[i] to the reduced distance of point i, or leave it if that is surely unwanted.

    The k nearest are wanted or, if k is 0, all within the limit. The metric is not periodic, and
    any power that it reduces is whole.
    """
    cdef Py_ssize_t i, d = points.shape[1]
    cdef double[::1] room = np.zeros((d + 1) * LANES + k + 1)
    cdef Py_ssize_t[::1] rows = np.zeros(k + 1, np.intp)
    room[:k] = INFINITY
    cdef Sieve s
    s.norm, s.query, s.limit, s.out = norm_of(metric, d), &query[0], limit, &out[0]
    s.k, s.least, s.least_rows, s.lanes = k, &room[0], &rows[0], on_cache_line(&room[k])
    for i in range(WIDTH):
        s.is_new[i] = i >= WIDTH - 1 - (d - 1) % WIDTH
    with nogil:
        _sift(&s, &points[0, 0], points.shape[0])
