"""Distances outside a tree: whole blocks, listed pairs, and the choice of the nearest of them."""

from cython cimport floating
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from fastml._ext.dispatch cimport cloned
from fastml._ext.heap cimport heap_sort, offer
from fastml._ext.lanes cimport LANES, Norm, fill_lanes, finish_all, measure, norm_of, on_cache_line

import numpy as np


cdef cloned _measure_block(
    const Norm* norm, const double* queries, Py_ssize_t n_queries,
    const floating* points, Py_ssize_t n_points, double* lanes, double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef double[LANES] distances
    cdef Py_ssize_t i, lane, first = 0, d = norm.n_features
    while first < n_points:
        fill_lanes(points + first * d, n_points - first, d, lanes)
        for i in range(n_queries):
            measure(norm, False, LANES, lanes, queries + i * d, 1, distances)
            if first + LANES <= n_points:
                for lane in range(LANES):
                    out[i * stride + first + lane] = distances[lane]
            else:
                for lane in range(n_points - first):
                    out[i * stride + first + lane] = distances[lane]
        first += LANES


def measure_block(
    metric, const double[:, ::1] queries, const floating[:, ::1] points, double[:, :] out
):
    """Set out, whose rows are contiguous, to the reduced distance of each query from each point."""
    cdef Norm norm = norm_of(metric, points.shape[1])
    cdef double[::1] scratch = np.empty((points.shape[1] + 1) * LANES)
    cdef double* lanes = on_cache_line(&scratch[0])
    with nogil:
        _measure_block(
            &norm, &queries[0, 0], queries.shape[0], &points[0, 0], points.shape[0], lanes,
            &out[0, 0], out.strides[0] // sizeof(double),
        )


def measure_pairs(
    const double[:, ::1] queries, const floating[:, ::1] points,
    const int32_t[::1] query_of, const int32_t[::1] point_of,
):
    """Return each listed pair's squared distance, with the bits that `measure` gives."""
    squares = np.empty(query_of.shape[0])
    cdef double[::1] out = squares
    cdef (const double*)[4] query
    cdef (const floating*)[4] point
    cdef double[4] total
    cdef double gap
    cdef Py_ssize_t i, feature, first = 0, n = out.shape[0]
    with nogil:
        while first < n:  # four sums at once hide the latency of adding in order
            for i in range(4):
                query[i] = &queries[query_of[min(first + i, n - 1)], 0]
                point[i] = &points[point_of[min(first + i, n - 1)], 0]
                total[i] = 0
            for feature in range(points.shape[1]):
                for i in range(4):
                    gap = query[i][feature] - point[i][feature]
                    total[i] += gap * gap
            for i in range(min(4, n - first)):
                out[first + i] = total[i]
            first += 4
    return squares


cdef cloned _finish(Norm norm, double* reduced, Py_ssize_t n) noexcept nogil:
    finish_all(norm, reduced, n)


def finish(metric, double[::1] reduced):
    """Turn reduced distances into distances, in place."""
    cdef Norm norm = norm_of(metric, 0)
    with nogil:
        _finish(norm, &reduced[0], reduced.shape[0])


def offer_block(
    const double[:, ::1] block, const int32_t[::1] rows,
    double[:, ::1] distances, Py_ssize_t[:, ::1] neighbors,
):
    """Offer block[i, j], the distance of rows[j] (of j if that is None), to the heap of query i."""
    cdef Py_ssize_t i, j, k = distances.shape[1]
    cdef bint is_renumbered = rows is not None
    with nogil:
        for i in range(block.shape[0]):
            for j in range(block.shape[1]):
                if block[i, j] <= distances[i, 0]:
                    offer(
                        &distances[i, 0], &neighbors[i, 0], k, block[i, j],
                        rows[j] if is_renumbered else j,
                    )


def offer_pairs(
    const int32_t[::1] query_of, const int32_t[::1] rows, const double[::1] values,
    double[:, ::1] distances, Py_ssize_t[:, ::1] neighbors,
):
    """Offer each (value, row) to the heap of its query."""
    cdef Py_ssize_t i, query
    with nogil:
        for i in range(values.shape[0]):
            query = query_of[i]
            offer(
                &distances[query, 0], &neighbors[query, 0], distances.shape[1], values[i], rows[i]
            )


def sort_runs(const Py_ssize_t[::1] edges, double[::1] distances, Py_ssize_t[::1] neighbors):
    """Sort the entries between each two edges, nearest first."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(edges.shape[0] - 1):
            heap_sort(&distances[edges[i]], &neighbors[edges[i]], edges[i + 1] - edges[i])


def extent(const double[:, ::1] distances):
    """Return the least and the greatest distance, of rows that are each in rising order."""
    cdef double least = INFINITY, greatest = 0
    cdef Py_ssize_t i, last = distances.shape[1] - 1
    for i in range(distances.shape[0]):
        least, greatest = min(distances[i, 0], least), max(distances[i, last], greatest)
    return least, greatest


cdef cloned _count_fine(
    const floating* values, Py_ssize_t n, double bound, Py_ssize_t* count
) noexcept nogil:
    cdef Py_ssize_t i, total = 0
    for i in range(n):
        total += (values[i] != 0) & (fabs(values[i]) < bound)
    count[0] = total


def has_fine_values(const floating[::1] values, double bound):
    """Return whether a value lies within the bound of zero, and is not zero."""
    cdef Py_ssize_t count
    with nogil:
        _count_fine(&values[0], values.shape[0], bound, &count)
    return count > 0


def drop_own(double[::1] distances, Py_ssize_t[::1] neighbors, Py_ssize_t k):
    """Shorten run i from k + 1 entries to k, by dropping row i or else the last, and close up."""
    cdef Py_ssize_t i, j, source
    cdef bint has_passed
    with nogil:
        for i in range(distances.shape[0] // (k + 1)):
            has_passed = False
            for j in range(i * k, (i + 1) * k):
                has_passed |= neighbors[i + j] == i
                source = i + j + has_passed
                distances[j], neighbors[j] = distances[source], neighbors[source]
