# The table of an edit distance with unit costs, a machine word of cells at a time (Myers, 1999).
#
# Neighbouring cells differ by at most one, so a column is two bit vectors: the rows at which the
# distance goes `up`, and those at which it goes `down`. A substitution costs 1, or 2, which is no
# better than two gaps and so measures the longest common subsequence. A word's top bit is no row:
# it catches what carries over.

from libc.stdint cimport uint32_t, uint64_t

from fastml._ext.dispatch cimport inlined

ctypedef fused word:
    uint32_t
    uint64_t


cdef inline inlined next_column(
    int substitution, word equal, word* up, word* down, word* hold, word* loss, word* pairs
) noexcept nogil:
    """Move a word one column on. `equal` marks the rows that have the column's token.

    Along a row the distance gains one, except at a `hold`, which may be a `loss` of one.
    These bits tell what the row before the word did, and then what its last row does. `pairs`
    marks the cells that a best path reaches diagonally.
    """
    cdef int top = 8 * sizeof(word) - 1
    cdef word kept = equal & up[0], carried = kept + up[0] + loss[0]
    cdef word is_free, holds, losses
    if substitution == 2:
        up[0] = (carried | (up[0] ^ kept)) & (<word>-1 >> 1)
        loss[0], pairs[0] = carried >> top, equal
        return
    is_free = equal | down[0]
    holds = ((carried | up[0] | equal) & ~down[0]) << 1 | hold[0]
    losses = (kept | (up[0] & ~carried)) << 1 | loss[0]
    pairs[0] = equal | ~((carried ^ up[0]) | down[0])
    up[0], down[0] = losses | (holds & ~is_free), is_free & ~holds
    hold[0], loss[0] = holds >> top, losses >> top


cdef inline Py_ssize_t n_pieces(Py_ssize_t size, Py_ssize_t each) noexcept nogil:
    return (size + each - 1) // each


cdef inline bytes zeros(Py_ssize_t n_bytes):
    """Return scratch space, of which `start_of` gives the first cache line."""
    return bytes(n_bytes + 64)


cdef inline char* start_of(char* room) noexcept:
    return <char*>(<size_t>room + 63 & ~<size_t>63)
