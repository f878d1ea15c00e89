"""Moving vectors between arrays and registers.

Arrays are C-contiguous. An index is a tuple, or one integer that counts elements from the start
of the array whatever its shape. With bounds checks on, the whole span must lie within the array.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastml._kernels.common.simd.vector import INT32, Vector, Word, call_llvm, repeat, width, word

_INT64 = ir.IntType(64)


def _index_type(array: Any, index: Any) -> Any:
    if array.layout != "C":
        raise TypeError(f"vector access needs a C-contiguous array, got {array}")
    is_tuple = isinstance(index, types.BaseTuple)
    return types.UniTuple(types.intp, array.ndim) if is_tuple else types.intp


def address_of(context: Any, builder: Any, array: Any, place: Any, span: Any) -> Any:
    """Emit the address of `place`, an array and an index, from which `span` elements are used."""
    value, index = place
    fields = context.make_array(array)(context, builder, value)
    if isinstance(index.type, ir.ArrayType):
        shape = cgutils.unpack_tuple(builder, fields.shape)
        index, *inner = cgutils.unpack_tuple(builder, index)
        for size, position in zip(shape[1:], inner, strict=True):
            index = builder.add(builder.mul(index, size), position)
    if context.enable_boundscheck and span is not None:
        with builder.if_then(builder.icmp_signed(">", span, _INT64(0))):
            for end in index, builder.add(index, builder.sub(span, _INT64(1))):
                cgutils.do_boundscheck(context, builder, end, fields.nitems)
    return builder.gep(fields.data, [index])


def _first_lanes(builder: Any, n: Any, vector: Vector) -> tuple[Any, Any]:
    """Emit n cut to the vector's width, and the mask of that many lanes."""
    span = call_llvm(builder, "llvm.smin.i64", _INT64, n, _INT64(vector.lanes))
    positions = vector.of(types.int32).llvm(list(range(vector.lanes)))
    limit = repeat(builder, builder.trunc(span, INT32), vector.lanes)
    return span, builder.icmp_signed("<", positions, limit)


@word
def load(typing: Any, array: Any, index: Any, lanes: Any = None) -> Word:
    """Return the elements from `index` on."""
    n_lanes, lanes = width(lanes)
    vector = Vector(array.dtype, n_lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = address_of(context, builder, array, arguments[:2], _INT64(n_lanes))
        return builder.load(builder.bitcast(start, vector.llvm.as_pointer()), align=1)

    return vector(array, _index_type(array, index), lanes), emit


@word
def store(typing: Any, array: Any, index: Any, vector: Any) -> Word:
    """Write a vector of the array's type from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = address_of(context, builder, array, arguments[:2], _INT64(vector.lanes))
        builder.store(arguments[2], builder.bitcast(start, vector.llvm.as_pointer()), align=1)

    return types.void(array, _index_type(array, index), vector.of(array.dtype)), emit


@word
def load_first(typing: Any, array: Any, index: Any, n: Any, lanes: Any = None) -> Word:
    """Load at most n elements and fill the other lanes with zero: the ragged end of a loop."""
    n_lanes, lanes = width(lanes)
    vector = Vector(array.dtype, n_lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        span, mask = _first_lanes(builder, arguments[2], vector)
        start = address_of(context, builder, array, arguments[:2], span)
        name = f"llvm.masked.load.{vector.suffix}.p0"
        return call_llvm(builder, name, vector.llvm, start, INT32(1), mask, vector.llvm(None))

    return vector(array, _index_type(array, index), types.intp, lanes), emit


@word
def store_first(typing: Any, array: Any, index: Any, n: Any, vector: Any) -> Word:
    """Store at most the first n lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        span, mask = _first_lanes(builder, arguments[2], vector)
        start = address_of(context, builder, array, arguments[:2], span)
        name = f"llvm.masked.store.{vector.suffix}.p0"
        call_llvm(builder, name, ir.VoidType(), arguments[3], start, INT32(1), mask)

    return types.void(array, _index_type(array, index), types.intp, vector.of(array.dtype)), emit


@word
def gather(typing: Any, array: Any, indices: Any) -> Word:
    """Return the elements at a vector of indices. Scalar loads are often as fast: measure."""
    vector = indices.of(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Separate loads, which every CPU has and which match the gather instruction on AMD.
        gathered = vector.llvm(None)
        for position in map(INT32, range(vector.lanes)):
            index = builder.extract_element(arguments[1], position)
            index = context.cast(builder, index, indices.dtype, types.intp)
            address = address_of(context, builder, array, (arguments[0], index), _INT64(1))
            gathered = builder.insert_element(gathered, builder.load(address), position)
        return gathered

    return vector(array, indices), emit


@word
def prefetch(typing: Any, array: Any, index: Any) -> Word:
    """Start loading an element's cache line. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = address_of(context, builder, array, arguments, None)
        start = builder.bitcast(start, cgutils.voidptr_t)
        for_reading, keep_close, is_data = INT32(0), INT32(3), INT32(1)
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), start, for_reading, keep_close, is_data
        )

    return types.void(array, _index_type(array, index)), emit
