"""Edit distances of long sequences with unit costs, a vector of words at a time.

The bit vectors are those of `_ext/myers.pxd`. Here each lane holds one of a column's consecutive
words, which takes gathers and shuffles that a C compiler would not find.
"""

from typing import Any

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, emits, shuffle, word
from fastml._runtime.jit import inline, kernel

STRIP_WORDS = simd.LANES
STRIP = 64 * STRIP_WORDS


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
