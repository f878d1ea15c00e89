"""Edit distances with unit costs, a machine word of cells at a time (Myers, 1999).

Neighbouring cells of the table differ by at most one, so a column is two bit vectors: the rows at
which the distance goes `up`, and those at which it goes `down`. A substitution costs 1, or 2, which
is no better than two gaps and so measures the longest common subsequence.

Each lane of a vector holds one word. In `compare_panels` the lanes are different sequences, and in
`sweep_strip` they are consecutive words of one.
"""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, emits, shuffle, word
from fastml._runtime.jit import inline, kernel

STRIP_WORDS = simd.LANES
STRIP = 64 * STRIP_WORDS
PANEL = 4 * simd.LANES
PANEL_BITS = 32


class Coded(NamedTuple):
    """Sequence i is codes[offsets[i]:offsets[i + 1]], and every code is below `n_codes`."""

    codes: np.ndarray
    offsets: np.ndarray
    n_codes: int


@inline
def _next_column(substitution: int, equal: Any, up: Any, down: Any, gain: Any, loss: Any) -> tuple:
    """Return a word's `up` and `down` one column on, and the rows that gain and lose on the way.

    `equal` marks the rows that hold the column's token. The lowest bits of `gain` and `loss` tell
    what the row before the word did.
    """
    carried = (equal & up) + up + loss
    is_level = (carried ^ up) | equal
    losses = up & is_level
    if substitution == 2:
        return carried | (up & ~equal), down, ~losses, losses
    gains = down | ~(is_level | up)
    gain, loss, is_free = gains << 1 | gain, losses << 1 | loss, equal | down
    return loss | ~(is_free | gain), gain & is_free, gains, losses


@word
def _pushed(typing: Any, first: Any, vector: Any) -> Word:
    """Return a scalar followed by all lanes but the last."""
    picks = [0, *range(vector.lanes, 2 * vector.lanes - 1)]
    return vector(vector, vector), emits(lambda builder, a, b: shuffle(builder, a, b, picks))


@kernel
def sweep_strip(
    a: np.ndarray,
    b: np.ndarray,
    substitution: int,
    savings: np.ndarray,
    masks: np.ndarray,
    places: np.ndarray,
) -> int:
    """Carry `savings` from above to below the rows a, at most `STRIP`; return how much they grew.

    savings[j] is 1 minus the distance's step along the row at b[j]. The rest is scratch: `masks`
    has a row for each code and one more, and `places` is `2 * STRIP_WORDS` longer than b.
    """
    n, last_word = b.size, (a.size - 1) // 64
    zero, words = simd.splat(np.uint64(0)), simd.convert(simd.iota(), np.int64)
    # Each word runs a column behind the one before. Outside b it meets a code that equals none.
    for i in range(n + 2 * STRIP_WORDS):
        j = n + STRIP_WORDS - 1 - i
        places[i] = (b[j] if 0 <= j < n else len(masks) - 1) * STRIP_WORDS
        simd.store(masks, places[i], zero)
    for i in range(a.size):
        masks[a[i], i >> 6] |= np.uint64(1) << np.uint64(i & 63)

    last_row = simd.where(words == last_word, (zero + 1) << (a.size - 1) % 64, 0)
    up, down, gains, losses, growth = ~zero, zero, zero, zero, 0
    for j in range(n + last_word):
        above = savings[min(j, n - 1)]
        gain, loss = _pushed(above == 0, gains >> 63), _pushed(above == 2, losses >> 63)
        equal = simd.gather(masks, simd.load(places, n + STRIP_WORDS - 1 - j) + words)
        up, down, gains, losses = _next_column(substitution, equal, up, down, gain, loss)
        if j >= last_word:
            below = 1 - simd.any_lane(gains & last_row != 0) + simd.any_lane(losses & last_row != 0)
            growth += below - savings[j - last_word]
            savings[j - last_word] = below
    return growth


@kernel
def compare_panels(
    A: Coded,
    start: int,
    stop: int,
    B: Coded,
    columns: np.ndarray,
    substitution: int,
    counts_common: bool,
    is_half: bool,
    masks: np.ndarray,
    state: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the distances, or common lengths, of A's rows start:stop to some columns.

    `columns` comes in order of the words needed. With `is_half`, A is B, and a pair is left to the
    panel of its later member. `masks` is zeros, before and after, with a vector for each word of
    each code and of one more. `state` is scratch, with two for each word, and never empty.
    """
    zero = simd.splat(np.uint32(0), PANEL)
    for first in range(0, columns.size, PANEL):
        panel = columns[first : first + PANEL]
        last = panel[panel.size - 1]
        n_words = _words(B, last)
        size = n_words * PANEL
        _flip_masks(B, panel, size, masks)
        for row in range(start, stop):
            if is_half and (_words(A, row), row) > (n_words, last):
                continue
            for k in range(0, size, PANEL):
                simd.store(state, k, ~zero)
                simd.store(state, size + k, zero)
            for i in range(A.offsets[row], A.offsets[row + 1]):
                place, gain, loss = A.codes[i] * size, zero + 1, zero
                for k in range(0, size, PANEL):
                    equal, up = simd.load(masks, place + k, PANEL), simd.load(state, k, PANEL)
                    down = zero if substitution == 2 else simd.load(state, size + k, PANEL)
                    up, down, gain, loss = _next_column(substitution, equal, up, down, gain, loss)
                    gain, loss = gain >> PANEL_BITS - 1, loss >> PANEL_BITS - 1
                    simd.store(state, k, up)
                    if substitution == 1:
                        simd.store(state, size + k, down)

            total = zero if counts_common else zero + (A.offsets[row + 1] - A.offsets[row])
            for k in range(0, size, PANEL):
                is_row, up = (
                    simd.load(masks, B.n_codes * size + k, PANEL),
                    simd.load(state, k, PANEL),
                )
                down = ~up if substitution == 2 else simd.load(state, size + k, PANEL)
                downs = simd.popcount(down & is_row)
                total += downs if counts_common else simd.popcount(up & is_row) - downs
            simd.store(state, 0, total)
            for lane in range(panel.size):
                out[row, panel[lane]] = state[lane]
            for lane in range(panel.size if is_half else 0):
                out[panel[lane], row] = state[lane]
        _flip_masks(B, panel, size, masks)


@inline
def _words(sequences: Coded, i: int) -> int:
    return (sequences.offsets[i + 1] - sequences.offsets[i] + PANEL_BITS - 1) // PANEL_BITS


@inline
def _flip_masks(B: Coded, panel: np.ndarray, size: int, masks: np.ndarray) -> None:
    """Flip each token's bit in the masks of its code, and in the last ones, which mark all rows."""
    for lane in range(panel.size):
        start = B.offsets[panel[lane]]
        length = B.offsets[panel[lane] + 1] - start
        for top in range(0, length, PANEL_BITS):
            place, height = top // PANEL_BITS * PANEL + lane, min(length - top, PANEL_BITS)
            masks[B.n_codes * size + place] ^= (1 << height) - 1
            for bit in range(height):
                masks[B.codes[start + top + bit] * size + place] ^= 1 << bit
