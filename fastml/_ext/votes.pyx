"""Sums over each query's neighbours, which are the rows between two edges.

These are compiled ahead of time so that a first prediction compiles nothing. `weights` has one
value for each neighbour, or is None for ones.
"""

from libc.stdint cimport int32_t

from fastml._ext.heap cimport precedes

import numpy as np


def elect(
    const Py_ssize_t[::1] edges, const Py_ssize_t[::1] rows, const double[::1] weights,
    const int32_t[::1] codes, Py_ssize_t n_classes, Py_ssize_t[::1] winners,
):
    """Set each query's class with the most votes, the lowest of those tied."""
    cdef double[::1] tally = np.zeros(n_classes)
    cdef bint is_weighted = weights is not None
    cdef Py_ssize_t query, i, code, best
    cdef double most
    with nogil:
        for query in range(winners.shape[0]):
            for i in range(edges[query], edges[query + 1]):
                tally[codes[rows[i]]] += weights[i] if is_weighted else 1
            best, most = 0, 0
            for i in range(edges[query], edges[query + 1]):
                code = codes[rows[i]]
                if precedes(-tally[code], code, -most, best):
                    best, most = code, tally[code]
                tally[code] = 0
            winners[query] = best


def share(
    const Py_ssize_t[::1] edges, const Py_ssize_t[::1] rows, const double[::1] weights,
    const int32_t[::1] codes, double[:, ::1] table,
):
    """Fill a table of zeros with each class's share of each query's votes."""
    cdef bint is_weighted = weights is not None
    cdef Py_ssize_t query, i
    cdef double total, weight
    with nogil:
        for query in range(table.shape[0]):
            total = 0
            for i in range(edges[query], edges[query + 1]):
                weight = weights[i] if is_weighted else 1
                table[query, codes[rows[i]]] += weight
                total += weight
            for i in range(table.shape[1] if total else 0):
                table[query, i] /= total


def average(
    const Py_ssize_t[::1] edges, const Py_ssize_t[::1] rows, const double[::1] weights,
    const double[:, ::1] targets, double[:, ::1] table,
):
    """Fill a table of zeros with the mean targets of each query's neighbours; NaN for none."""
    cdef bint is_weighted = weights is not None
    cdef Py_ssize_t query, i, output
    cdef double total, weight
    with nogil:
        for query in range(table.shape[0]):
            total = 0
            for i in range(edges[query], edges[query + 1]):
                weight = weights[i] if is_weighted else 1
                total += weight
                for output in range(table.shape[1]):
                    table[query, output] += weight * targets[rows[i], output]
            for output in range(table.shape[1]):
                table[query, output] /= total
