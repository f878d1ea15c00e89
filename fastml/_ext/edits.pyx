"""Edit distances and alignments of one short sequence with others, by bit vectors.

Its rows are cut into strips of a few words, which stay in registers. A result is ready in less
time than Numba takes to accept its arguments.
"""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastml._ext.coded cimport DELETE, INSERT, PAIR, Coded, Tokens, code_at, sequence, stretch
from fastml._ext.dispatch cimport cloned, inlined
from fastml._ext.myers cimport n_pieces, next_column, start_of, zeros

cdef extern from *:
    int popcount "__builtin_popcountll"(uint64_t bits) noexcept nogil

cdef enum:
    BITS = 63
    STRIP_WORDS = 6
    TILE = 512  # columns between the states that an alignment keeps
    WORTH_THE_GIL = 2000  # columns; fewer are swept without letting go of it
    FEW_EDITS = 255
    LIKELY_ALIKE = 4  # tokens that two sequences share at their ends


cdef enum Mode:
    BARE  # the codes are bytes, and there is one strip
    ANY, TRACED


cdef struct Column:
    uint64_t[STRIP_WORDS] up, down


cdef struct Strip:
    Tokens rows
    int substitution, n_words
    uint64_t* masks  # by code and word: the rows that hold it
    # These may be NULL.
    uint8_t* steps  # by column: `hold` and `loss` of the row above, then of the last
    Column* states  # the column to go on from, then a place for the one reached
    uint64_t* trace  # by column and word: `pairs` and `up`


cdef inline Strip _new_strip(Py_ssize_t length, int substitution) noexcept nogil:
    """Return an empty strip of the height that cuts so many rows into the fewest equal ones."""
    cdef Strip strip
    memset(&strip, 0, sizeof(strip))
    strip.substitution = substitution
    strip.n_words = n_pieces(length, BITS * n_pieces(length, BITS * STRIP_WORDS)) if length else 1
    return strip


cdef inline inlined _set_masks(const Strip* strip, bint is_wide, bint is_on) noexcept nogil:
    cdef Tokens rows = strip.rows
    cdef Py_ssize_t i, k, place, n_words = strip.n_words
    cdef uint64_t* masks
    cdef uint64_t bit
    rows.is_wide = is_wide
    for k in range(n_words):
        masks, bit = strip.masks + k, 1
        for i in range(k * BITS, min((k + 1) * BITS, rows.length)):
            place = code_at(rows, i) * n_words
            masks[place] = masks[place] | bit if is_on else 0
            bit += bit


cdef inline inlined _sweep_words(
    int substitution, int n_words, Mode mode, const Strip* strip, Tokens b, int64_t* rise
) noexcept nogil:
    cdef uint64_t[STRIP_WORDS] up, down
    cdef uint64_t hold, loss, pairs, is_row
    cdef uint64_t* trace = strip.trace
    cdef const uint64_t* masks = strip.masks
    cdef const uint64_t* equal
    cdef uint8_t* steps = NULL if mode == BARE else strip.steps
    cdef Column* states = NULL if mode == BARE else strip.states
    cdef Py_ssize_t j, k
    b.is_wide = mode != BARE and b.is_wide
    for k in range(n_words):
        up[k] = states.up[k] if states else <uint64_t>-1 >> 1
        down[k] = states.down[k] if states else 0
    for j in range(b.length):
        equal, hold, loss = masks + code_at(b, j) * n_words, 0, 0
        if steps:
            hold, loss = steps[j] & 1, steps[j] >> 1
        for k in range(n_words):
            next_column(substitution, equal[k], &up[k], &down[k], &hold, &loss, &pairs)
            if mode == TRACED:
                trace[2 * (j * n_words + k)], trace[2 * (j * n_words + k) + 1] = pairs, up[k]
        if steps and mode != TRACED:
            steps[j] = hold | loss << 1
    for k in range(n_words):
        if states:
            states[1].up[k], states[1].down[k] = up[k], down[k]
        is_row = (<uint64_t>1 << max(min(strip.rows.length - k * BITS, BITS), 0)) - 1
        rise[0] += popcount(up[k] & is_row)
        rise[0] -= popcount((~up[k] if substitution == 2 else down[k]) & is_row)


cdef inline inlined _sweep_sized(
    int substitution, Mode mode, const Strip* strip, Tokens b, int64_t* rise
) noexcept nogil:
    if strip.n_words == 1:
        _sweep_words(substitution, 1, mode, strip, b, rise)
    elif strip.n_words == 2:
        _sweep_words(substitution, 2, mode, strip, b, rise)
    elif strip.n_words == 3:
        _sweep_words(substitution, 3, mode, strip, b, rise)
    elif strip.n_words == 4:
        _sweep_words(substitution, 4, mode, strip, b, rise)
    elif strip.n_words == 5:
        _sweep_words(substitution, 5, mode, strip, b, rise)
    else:
        _sweep_words(substitution, STRIP_WORDS, mode, strip, b, rise)


cdef inline inlined _sweep_in(
    Mode mode, const Strip* strip, Tokens b, int64_t* rise
) noexcept nogil:
    if strip.substitution == 1:
        _sweep_sized(1, mode, strip, b, rise)
    else:
        _sweep_sized(2, mode, strip, b, rise)


cdef cloned _sweep_each(
    Strip strip, Tokens whole, const Py_ssize_t* starts, Py_ssize_t count, int64_t* rises
) noexcept nogil:
    cdef Py_ssize_t i
    cdef Tokens b
    for i in range(count):
        b = stretch(whole, starts[i], starts[i + 1])
        if not (strip.steps or strip.states or strip.trace or b.is_wide):
            _sweep_in(BARE, &strip, b, rises + i)
            continue
        if strip.trace:
            _sweep_in(TRACED, &strip, b, rises + i)
        else:
            _sweep_in(ANY, &strip, b, rises + i)
        strip.steps = strip.steps + b.length if strip.steps else NULL
        strip.states = strip.states + 1 if strip.states else NULL


cdef int _sweep(
    Strip* strip, Tokens whole, const Py_ssize_t* starts, Py_ssize_t count, int64_t* rises,
    bint is_last,
) except -1:
    """Add to `rises` how the distance grows down the strip, at the end of each of some stretches.

    The masks are zeros, and are so again unless this `is_last`. Tracing leaves the steps alone.
    """
    if whole.is_wide:
        _set_masks(strip, True, True)
    else:
        _set_masks(strip, False, True)
    if starts[count] - starts[0] + count < WORTH_THE_GIL:
        _sweep_each(strip[0], whole, starts, count, rises)
    else:
        with nogil:
            _sweep_each(strip[0], whole, starts, count, rises)
    if not is_last:
        _set_masks(strip, whole.is_wide, False)
        PyErr_CheckSignals()
    return 0


cdef int _add_rises(
    Coded coded, Tokens a, const Py_ssize_t* starts, Py_ssize_t count, int substitution,
    int64_t* rises,
) except -1:
    """Add to `rises` the distance from `a` to each of some sequences, less that one's length."""
    cdef Strip strip = _new_strip(a.length, substitution)
    cdef Py_ssize_t top = 0, height = BITS * strip.n_words
    cdef Py_ssize_t n_steps = starts[count] - starts[0] if a.length > height else 0
    cdef size_t n_bytes = 8 * strip.n_words * coded.n_codes + n_steps
    cdef uint64_t[2048] small
    cdef bytes room = None if n_bytes <= sizeof(small) else zeros(n_bytes)
    strip.masks = <uint64_t*>(memset(small, 0, n_bytes) if room is None else <void*>start_of(room))
    if n_steps:
        strip.steps = <uint8_t*>(strip.masks + strip.n_words * coded.n_codes)
    while top < a.length:
        strip.rows = stretch(a, top, min(top + height, a.length))
        top += height
        _sweep(&strip, coded.whole, starts, count, rises, top >= a.length)
    return 0


cdef Py_ssize_t _few_edits(Tokens a, Tokens b, int substitution) noexcept:
    """Return the distance to b, which is no shorter, or -1 if it is not soon found (Ukkonen, 1985).

    With each further edit, a path slides down each diagonal for as long as the tokens agree.
    """
    cdef Py_ssize_t[2 * FEW_EDITS + 3] room
    cdef Py_ssize_t* rows = room + FEW_EDITS + 1  # the last one reached, by column less row
    cdef Py_ssize_t edits, k, i, start, last, before, m = a.length, n = b.length
    cdef Py_ssize_t budget = 2 * n + min(min(m, 4096) * n // 64, 4 * FEW_EDITS * FEW_EDITS)
    if n - m > FEW_EDITS or 4 * (n - m) * (n - m) > budget:
        return -1
    rows[0] = -1
    for edits in range(min(m, FEW_EDITS) + 1):
        rows[-edits - 1] = rows[edits + 1] = before = -2
        k = -edits
        while k <= edits:
            if substitution == 2:
                before = rows[k - 1]
            start = max(before, rows[k + 1] + 1, rows[k] + 1 if substitution == 1 else 0)
            last = min(m, n - k)
            i = start = min(start, last)
            while i < last and code_at(a, i) == code_at(b, i + k):
                i += 1
            if i == m and k == n - m:
                return edits
            budget -= 4 + i - start
            if budget < 0:
                return -1
            before = rows[k]
            rows[k] = i
            k += substitution
    return -1


def distance(Coded coded not None, Py_ssize_t i, Py_ssize_t j, int substitution, Py_ssize_t most):
    """Return the distance of two sequences, or None if it takes a table of over `most` rows."""
    cdef Tokens a = sequence(coded, i), b = sequence(coded, j)
    if a.length > b.length:
        a = b
        b = sequence(coded, i)
        j = i
    cdef Py_ssize_t first = 0, m = a.length, n = b.length
    while first < m and code_at(a, first) == code_at(b, first):
        first += 1
    while first < m and code_at(a, m - 1) == code_at(b, n - 1):
        m, n = m - 1, n - 1
    cdef int64_t total = -1
    if m - first > BITS and a.length - (m - first) >= LIKELY_ALIKE:
        total = _few_edits(stretch(a, first, m), stretch(b, first, n), substitution)
    if total >= 0:
        return total
    if m - first > most:
        return None
    cdef Py_ssize_t[2] ends = [coded.starts[j] + first, coded.starts[j] + n]
    total = n - first
    _add_rises(coded, stretch(a, first, m), ends, 1, substitution, &total)
    return total


def compare_one(
    Coded coded not None, Py_ssize_t one, Py_ssize_t first, int substitution, bint counts_common,
    double[:] out,
):
    """Write the distances, or common lengths, of one sequence to those from `first` on."""
    cdef Tokens a = sequence(coded, one)
    cdef const Py_ssize_t* starts = coded.starts + first
    cdef bytes room = zeros(8 * out.shape[0])
    cdef int64_t* rises = <int64_t*>start_of(room)
    cdef Py_ssize_t i, length
    _add_rises(coded, a, starts, out.shape[0], substitution, rises)
    for i in range(out.shape[0]):
        length = starts[i + 1] - starts[i]
        out[i] = (a.length - rises[i]) >> 1 if counts_common else length + rises[i]


def alignment_bytes(Coded pair not None):
    """Return the memory that `align` needs for its table."""
    cdef Py_ssize_t m = sequence(pair, 0).length, n = sequence(pair, 1).length
    cdef double n_strips = n_pieces(m, BITS * _new_strip(m, 1).n_words)
    return n_strips * (n + (n // TILE + 2) * sizeof(Column))


def align(Coded pair not None, int substitution):
    """Return the distance of two sequences, and the moves of a best path (after Hyyrö, 2004).

    From the end, a pair is preferred to a deletion, and that to an insertion. Only the borders of
    tiles are kept, and those tiles that the path enters are swept again.
    """
    cdef Tokens a = sequence(pair, 0), b = sequence(pair, 1)
    cdef Strip strip = _new_strip(a.length, substitution)
    cdef Py_ssize_t m = a.length, n = b.length, height = BITS * strip.n_words
    cdef Py_ssize_t n_strips = n_pieces(m, height) if n else 0, n_tiles = n_pieces(n, TILE)
    cdef Py_ssize_t n_masks = strip.n_words * pair.n_codes
    cdef Py_ssize_t n_traced = 2 * strip.n_words * min(n, TILE)
    cdef Py_ssize_t number, tile, k, n_states = n_strips * (n_tiles + 1)
    cdef bytes room = zeros(
        8 * (n_masks + n_traced + 2 * n_tiles + 1) + n_states * sizeof(Column)
        + n_strips * n + m + n
    )
    strip.masks = <uint64_t*>start_of(room)
    cdef int64_t* rises = <int64_t*>(strip.masks + n_masks + n_traced)
    cdef Py_ssize_t* edges = <Py_ssize_t*>(rises + n_tiles)
    cdef Column* states = <Column*>(edges + n_tiles + 1)
    cdef uint8_t* steps = <uint8_t*>(states + n_states)
    cdef uint8_t* end = steps + n_strips * n + m + n
    for tile in range(n_tiles + 1):
        edges[tile] = min(tile * TILE, n)

    # The last strip's steps are not needed, and its last tile is the first to be traced.
    for number in range(n_strips):
        strip.rows = stretch(a, number * height, min((number + 1) * height, m))
        strip.states = states + number * (n_tiles + 1)
        for k in range(strip.n_words):
            strip.states.up[k] = <uint64_t>-1 >> 1
        if number < n_strips - 1:
            strip.steps = <uint8_t*>memcpy(steps + (number + 1) * n, steps + number * n, n)
            _sweep(&strip, b, edges, n_tiles, rises, False)
        elif n_tiles > 1:
            strip.steps = <uint8_t*>memcpy(end - n, steps + number * n, n)
            _sweep(&strip, b, edges, n_tiles - 1, rises, False)

    cdef int64_t total = n + (rises[n_tiles - 1] if n else m), unused = 0
    cdef Py_ssize_t top, left, row, place, i = m, j = n
    cdef uint8_t* moves = end
    strip.trace = strip.masks + n_masks
    while i and j:
        number, tile = (i - 1) // height, (j - 1) // TILE
        top, left, edges[tile + 1] = number * height, edges[tile], j
        strip.rows = stretch(a, top, i)
        strip.steps = steps + number * n + left
        strip.states = states + number * (n_tiles + 1) + tile
        _sweep(&strip, b, edges + tile, 1, &total if moves == end else &unused, top == left == 0)
        while i > top and j > left:
            moves, row = moves - 1, i - 1 - top
            place = 2 * ((j - 1 - left) * strip.n_words + <size_t>row // BITS)
            if strip.trace[place] >> <size_t>row % BITS & 1:
                moves[0], i, j = PAIR, i - 1, j - 1
            elif strip.trace[place + 1] >> <size_t>row % BITS & 1:
                moves[0], i = DELETE, i - 1
            else:
                moves[0], j = INSERT, j - 1
    moves = <uint8_t*>memset(moves - i - j, DELETE if i else INSERT, i + j)
    return total, PyBytes_FromStringAndSize(<char*>moves, end - moves)
