# Sorted lists of the nearest points, one in each lane, kept without a branch.
#
# The bits of non-negative floats are in the order of their values, so entries are compared as
# integers: by distance, then by row.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from fastml._ext.dispatch cimport inlined
from fastml._ext.lanes cimport LANES

cdef struct Entry:
    int64_t[LANES] distance
    int64_t[LANES] row


cdef inline int64_t _precedes(int64_t a, int64_t a_row, int64_t b, int64_t b_row) noexcept nogil:
    """Return all ones if so, and zero if not."""
    return (a - b + ((a_row - b_row) >> 63)) >> 63


cdef inline inlined set_entry(Entry* entry, const double* distances, int64_t row) noexcept nogil:
    cdef Py_ssize_t lane
    memcpy(entry.distance, distances, sizeof(entry.distance))
    for lane in range(LANES):
        entry.row[lane] = row


cdef inline inlined clear(Entry* entries, Py_ssize_t n, int64_t last_row) noexcept nogil:
    """Fill with entries that no real one follows."""
    cdef Py_ssize_t i, lane
    for i in range(n):
        for lane in range(LANES):
            entries[i].distance[lane], entries[i].row[lane] = <int64_t>0x7FF << 52, last_row


cdef inline inlined insert(Entry* ranked, Py_ssize_t k, const Entry* new) noexcept nogil:
    """Insert one entry among k sorted ones, dropping the last."""
    cdef int64_t[LANES] moving, moving_row
    cdef int64_t held, held_row, swaps, change, row_change
    cdef Py_ssize_t i, lane
    for lane in range(LANES):
        moving[lane], moving_row[lane] = new.distance[lane], new.row[lane]
    for i in range(k):
        for lane in range(LANES):
            held, held_row = ranked[i].distance[lane], ranked[i].row[lane]
            swaps = _precedes(new.distance[lane], new.row[lane], held, held_row)
            change = (held ^ moving[lane]) & swaps
            row_change = (held_row ^ moving_row[lane]) & swaps
            ranked[i].distance[lane], ranked[i].row[lane] = held ^ change, held_row ^ row_change
            moving[lane] ^= change
            moving_row[lane] ^= row_change


cdef inline inlined _order(Entry* first, Entry* second) noexcept nogil:
    cdef int64_t[LANES] change, row_change  # three loops, as the entries might overlap
    cdef int64_t swaps
    cdef Py_ssize_t lane
    for lane in range(LANES):
        swaps = _precedes(
            second.distance[lane], second.row[lane], first.distance[lane], first.row[lane]
        )
        change[lane] = (first.distance[lane] ^ second.distance[lane]) & swaps
        row_change[lane] = (first.row[lane] ^ second.row[lane]) & swaps
    for lane in range(LANES):
        first.distance[lane] ^= change[lane]
        first.row[lane] ^= row_change[lane]
    for lane in range(LANES):
        second.distance[lane] ^= change[lane]
        second.row[lane] ^= row_change[lane]


cdef inline inlined _stage(
    Entry* entries, Py_ssize_t n, Py_ssize_t half, Py_ssize_t flip
) noexcept nogil:
    """In each run of 2 * half entries, order entry i of the lower half with entry i ^ flip."""
    cdef Py_ssize_t pair, i
    for pair in range(n // 2):
        i = pair + (pair & -half)
        _order(entries + i, entries + (i ^ flip))


cdef inline inlined _untangle(Entry* entries, Py_ssize_t n, Py_ssize_t run) noexcept nogil:
    """Sort each run of entries that first rise and then fall, or the reverse."""
    while run > 1:
        run //= 2
        _stage(entries, n, run, run)


cdef inline inlined merge(
    Entry* ranked, Py_ssize_t size, Entry* new, Py_ssize_t n_new
) noexcept nogil:
    """Keep the least of `size` sorted entries and of no more new ones. Both are powers of two.

    This is Batcher's bitonic network, which for long lists does less than inserting one by one.
    """
    cdef Py_ssize_t i, half = 1
    while half < n_new:
        _stage(new, n_new, half, 2 * half - 1)
        _untangle(new, n_new, half)
        half *= 2
    for i in range(n_new):
        _order(ranked + size - 1 - i, new + i)
    _untangle(ranked, size, size)
