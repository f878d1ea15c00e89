"""Turning rows into lanes, in registers."""

from typing import Any

from llvmlite import ir
from numba import types

from fastml._kernels.common.simd.memory import address_of
from fastml._kernels.common.simd.vector import INT32, LANES, Vector, Word, shuffle, word

_INT64 = ir.IntType(64)


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit the transposition of each square that n vectors make with n adjacent lanes."""
    vectors = list(vectors)
    # Each round swaps one bit of the vector's number with that bit of the lane's.
    for bit in (1 << power for power in range(len(vectors).bit_length() - 1)):
        low = [LANES + i - bit if i & bit else i for i in range(LANES)]
        high = [pick + bit for pick in low]
        for i in (i for i in range(len(vectors)) if not i & bit):
            pair = vectors[i], vectors[i + bit]
            vectors[i], vectors[i + bit] = (shuffle(builder, *pair, half) for half in (low, high))
    return vectors


@word
def transpose(typing: Any, array: Any, index: Any) -> Word:
    """Transpose in place the LANES x LANES elements that follow a flat index."""
    pointer = Vector(array.dtype, LANES).llvm.as_pointer()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = address_of(context, builder, array, arguments, _INT64(LANES * LANES))
        places = [builder.gep(builder.bitcast(first, pointer), [INT32(i)]) for i in range(LANES)]
        rows = _transposed(builder, [builder.load(place, align=1) for place in places])
        for place, row in zip(places, rows, strict=True):
            builder.store(row, place, align=1)

    return types.void(array, types.intp), emit


@word
def gather_columns(typing: Any, table: Any, rows: Any) -> Word:
    """Return the four columns of table[rows], for `LANES` rows of a table four columns wide."""
    columns = types.UniTuple(Vector(table.dtype, LANES), 4)
    pointer = Vector(table.dtype, 4).llvm.as_pointer()

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def joined(lanes: range) -> Any:
            if len(lanes) > 1:
                halves = joined(lanes[: len(lanes) // 2]), joined(lanes[len(lanes) // 2 :])
                return shuffle(builder, *halves, range(4 * len(lanes)))
            row = builder.zext(builder.extract_element(arguments[1], INT32(lanes[0])), _INT64)
            place = arguments[0], builder.mul(row, _INT64(4))
            start = address_of(context, builder, table, place, _INT64(4))
            return builder.load(builder.bitcast(start, pointer), align=1)

        vectors = _transposed(builder, [joined(range(i, LANES, 4)) for i in range(4)])
        return context.make_tuple(builder, columns, vectors)

    return columns(table, rows), emit
