"""Edit distances of many sequences with many. A panel of them has a vector's lane for each."""

from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from fastml._ext.coded cimport Coded, Tokens, code_at, sequence
from fastml._ext.dispatch cimport cloned, inlined
from fastml._ext.myers cimport n_pieces, next_column, start_of, zeros

cdef extern from *:
    ctypedef uint32_t* Lanes "uint32_t* __restrict"

cdef enum:
    PANEL = 64
    NARROW = 16  # the lanes of one vector
    PANEL_BITS = 31

PANEL_SHAPE = PANEL_BITS, PANEL


cdef inline inlined _step_lanes(
    int substitution, int n_lanes, const uint32_t* equal,
    Lanes up, Lanes down, Lanes hold, Lanes loss,
) noexcept nogil:
    cdef uint32_t pairs
    cdef int lane
    for lane in range(n_lanes):
        next_column(
            substitution, equal[lane], up + lane, down + lane, hold + lane, loss + lane, &pairs
        )


cdef inline uint32_t _ones(uint32_t bits) noexcept nogil:
    """Count bits in a way that vectorises on any CPU."""
    bits -= bits >> 1 & 0x55555555u
    bits = (bits & 0x33333333u) + (bits >> 2 & 0x33333333u)
    bits = bits + (bits >> 4) & 0x0F0F0F0Fu
    bits += bits >> 8
    return bits + (bits >> 16) & 63u


cdef inline inlined _sweep_panel(
    int substitution, int n_lanes, Py_ssize_t height, const uint32_t* masks, const uint32_t* is_row,
    Tokens b, Lanes up, Lanes down, int32_t* rises,
) noexcept nogil:
    """Set `rises` to each lane's count of ups less downs, or of downs if a substitution costs 2."""
    cdef uint32_t[PANEL] hold, loss
    cdef Py_ssize_t j, k, at, lane
    cdef const uint32_t* equal
    for k in range(height):
        for lane in range(n_lanes):
            up[k * PANEL + lane] = <uint32_t>-1 >> 1
            if substitution == 1:
                down[k * PANEL + lane] = 0
    for j in range(b.length):
        equal = masks + code_at(b, j) * height * PANEL
        for lane in range(n_lanes):
            hold[lane] = loss[lane] = 0
        for k in range(height):
            at = k * PANEL
            _step_lanes(substitution, n_lanes, equal + at, up + at, down + at, hold, loss)
    for lane in range(n_lanes):
        rises[lane] = 0
    for k in range(height):
        for lane in range(n_lanes):
            at = k * PANEL + lane
            if substitution == 1:
                rises[lane] += _ones(up[at] & is_row[at]) - _ones(down[at] & is_row[at])
            else:
                rises[lane] += _ones(~up[at] & is_row[at])


cdef inline inlined _measure_panel(
    int substitution, int n_lanes, Py_ssize_t height, uint32_t* masks, uint32_t* is_row, Tokens b,
    const int32_t* lengths, bint counts_common, double* found,
) noexcept nogil:
    """Set each lane's distance from b, or common length. The state has its room after `is_row`."""
    cdef int32_t[PANEL] rises
    cdef Py_ssize_t size = height * PANEL
    cdef uint32_t* up = is_row + size
    cdef int lane
    if height == 1:
        _sweep_panel(substitution, n_lanes, 1, masks, is_row, b, up, up + PANEL, rises)
    else:
        _sweep_panel(substitution, n_lanes, height, masks, is_row, b, up, up + size, rises)
    for lane in range(n_lanes):
        found[lane] = <double>b.length + rises[lane] if substitution == 1 else rises[lane]
    for lane in range(n_lanes if substitution == 2 and not counts_common else 0):
        found[lane] = <double>b.length + lengths[lane] - 2 * found[lane]


cdef inline inlined _flip_masks(
    Tokens a, Py_ssize_t size, uint32_t* masks, uint32_t* is_row
) noexcept nogil:
    """Flip each token's bit, in one lane of the masks of its code and in that of `is_row`."""
    cdef Py_ssize_t k, bit, height
    for k in range(n_pieces(a.length, PANEL_BITS)):
        height = min(a.length - k * PANEL_BITS, PANEL_BITS)
        is_row[k * PANEL] ^= (1u << height) - 1
        for bit in range(height):
            masks[code_at(a, k * PANEL_BITS + bit) * size + k * PANEL] ^= 1u << bit


cdef inline Py_ssize_t _panel_height(Tokens last) noexcept nogil:
    return max(n_pieces(last.length, PANEL_BITS), 1)


cdef cloned _compare_panel(
    Coded coded, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first, const Py_ssize_t* panel,
    Py_ssize_t n_lanes, int substitution, bint counts_common, bint is_half, bint is_last,
    uint32_t* masks, uint32_t* is_row, double* out, Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t row, lane, n_words, leftmost = panel[0], last = panel[n_lanes - 1]
    cdef Py_ssize_t height = _panel_height(sequence(coded, first + last))
    cdef Py_ssize_t size = height * PANEL
    cdef int32_t[PANEL] lengths
    cdef double[PANEL] found
    cdef bint is_run = True
    cdef Tokens b
    memset(lengths, 0, sizeof(lengths))
    for lane in range(n_lanes):
        b = sequence(coded, first + panel[lane])
        _flip_masks(b, size, masks + lane, is_row + lane)
        lengths[lane], is_run = b.length, is_run and panel[lane] == leftmost + lane
    for row in range(start, stop):
        b = sequence(coded, row)
        n_words = n_pieces(b.length, PANEL_BITS)
        if is_half and (n_words > height or n_words == height and row > last):
            continue
        if substitution == 1 and n_lanes <= NARROW:
            _measure_panel(1, NARROW, height, masks, is_row, b, lengths, counts_common, found)
        elif substitution == 1:
            _measure_panel(1, PANEL, height, masks, is_row, b, lengths, counts_common, found)
        elif n_lanes <= NARROW:
            _measure_panel(2, NARROW, height, masks, is_row, b, lengths, counts_common, found)
        else:
            _measure_panel(2, PANEL, height, masks, is_row, b, lengths, counts_common, found)
        for lane in range(n_lanes if is_run else 0):
            out[row * width + leftmost + lane] = found[lane]
        for lane in range(0 if is_run else n_lanes):
            out[row * width + panel[lane]] = found[lane]
        for lane in range(n_lanes if is_half else 0):
            out[panel[lane] * width + row] = found[lane]
    for lane in range(0 if is_last else n_lanes):
        _flip_masks(sequence(coded, first + panel[lane]), size, masks + lane, is_row + lane)


def compare_panels(
    Coded coded not None, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t first,
    const Py_ssize_t[::1] columns, int substitution, bint counts_common, bint is_half,
    double[:, ::1] out,
):
    """Write the distances, or common lengths, of the sequences start:stop to some `columns`.

    Column j is sequence `first + j`. They come in order of the words needed. With `is_half`, the
    columns are the rows, and a pair is left to the panel of its later member.
    """
    cdef Py_ssize_t n_lanes, end = columns.shape[0]
    cdef Py_ssize_t size = PANEL * _panel_height(sequence(coded, first + columns[end - 1]))
    cdef bytes room = zeros(4 * size * (coded.n_codes + 3))
    cdef uint32_t* masks = <uint32_t*>start_of(room)
    with nogil:
        while end:  # spare lanes fall to the shortest sequences
            n_lanes = min(end, PANEL)
            end -= n_lanes
            _compare_panel(
                coded, start, stop, first, &columns[end], n_lanes, substitution, counts_common,
                is_half, end == 0, masks, masks + coded.n_codes * size, &out[0, 0], out.shape[1],
            )
            memset(masks + coded.n_codes * size, 0, 4 * size)  # a lower panel's state was here


cdef cloned _save_gaps(
    Tokens a, const Tokens* others, Py_ssize_t longest, int32_t gaps, int32_t spared, int32_t* saved
) noexcept nogil:
    """Fill the zeros `saved` with what pairing tokens saves in gaps, by prefix of `a` and lane."""
    cdef int32_t[NARROW] codes, least, left, corner
    cdef int32_t code, best
    cdef Py_ssize_t i, j, lane
    for j in range(longest):
        for lane in range(NARROW):  # past its end, a sequence saves nothing
            codes[lane] = code_at(others[lane], j) if j < others[lane].length else -1
        for lane in range(NARROW):
            least[lane], left[lane], corner[lane] = spared if codes[lane] >= 0 else 0, 0, 0
        for i in range(a.length):
            code = code_at(a, i)
            for lane in range(NARROW):
                best = corner[lane] + (gaps if codes[lane] == code else least[lane])
                corner[lane] = saved[(i + 1) * NARROW + lane]
                left[lane] = max(left[lane], max(corner[lane], best))
                saved[(i + 1) * NARROW + lane] = left[lane]


def compare_cells(
    Coded coded not None, Py_ssize_t first, int32_t insertion, int32_t deletion,
    int32_t substitution, double[:, ::1] out,
):
    """Write the distances under whole costs, with no set-up. All their sums must fit in int32."""
    cdef bytes room = zeros(4 * NARROW * (coded.longest + 1))
    cdef int32_t* saved = <int32_t*>start_of(room)
    cdef int32_t gaps = insertion + deletion
    cdef Py_ssize_t row, group, lane, n_lanes, longest
    cdef Tokens[NARROW] others
    cdef Tokens a
    for group in range(n_pieces(out.shape[1], NARROW)):
        n_lanes, longest = min(out.shape[1] - group * NARROW, NARROW), 0
        for lane in range(NARROW):
            others[lane] = sequence(coded, first + group * NARROW + min(lane, n_lanes - 1))
            longest = max(longest, others[lane].length)
        for row in range(out.shape[0]):
            a = sequence(coded, row)
            memset(saved, 0, 4 * NARROW * (a.length + 1))
            _save_gaps(a, others, longest, gaps, gaps - substitution, saved)
            for lane in range(n_lanes):
                out[row, group * NARROW + lane] = (
                    a.length * deletion + others[lane].length * insertion
                    - saved[a.length * NARROW + lane]
                )
