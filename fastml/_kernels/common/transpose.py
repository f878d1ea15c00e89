"""Transposing a square of vectors in registers."""

from typing import Any

from numba import types

from fastml._kernels.common.simd.vector import INT32, LANES, Vector, Word, shuffle, word


@word
def transpose(typing: Any, square: Any) -> Word:
    """Transpose a C-contiguous array of the shape (LANES, LANES) in place."""
    row_pointer = Vector(square.dtype, LANES).llvm.as_pointer()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = builder.bitcast(
            context.make_array(square)(context, builder, arguments[0]).data, row_pointer
        )
        places = [builder.gep(first, [INT32(i)]) for i in range(LANES)]
        rows = [builder.load(place, align=1) for place in places]
        # Each round swaps one bit of the row number with that bit of the lane number.
        for bit in (1 << power for power in range(LANES.bit_length() - 1)):
            low = [LANES + i - bit if i & bit else i for i in range(LANES)]
            high = [pick + bit for pick in low]
            for i in (i for i in range(LANES) if not i & bit):
                pair = rows[i], rows[i + bit]
                rows[i], rows[i + bit] = shuffle(builder, *pair, low), shuffle(builder, *pair, high)
        for place, row in zip(places, rows, strict=True):
            builder.store(row, place, align=1)

    return types.void(square), emit
