"""Words that work across the lanes of a vector or the bits of a mask."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastml._kernels.common.simd.arithmetic import apply, choose
from fastml._kernels.common.simd.vector import (
    INT32,
    LANES,
    Vector,
    Word,
    call_llvm,
    emits,
    shuffle,
    word,
)
from fastml._runtime.cpu import REGISTER_BYTES

_INT64 = ir.IntType(64)


def _reduction(vector: Vector, combine: Callable[..., Any]) -> Word:
    def emit(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            low, high = (shuffle(builder, value, value, range(i, i + half)) for i in (0, half))
            value = combine(vector, builder, low, high)
        return builder.extract_element(value, INT32(0))

    return vector.dtype(vector), emits(emit)


@word
def reduce_sum(typing: Any, vector: Any) -> Word:
    """Return the sum of the lanes, added pairwise in the vector's type."""
    return _reduction(vector, partial(apply, "add"))


@word
def reduce_min(typing: Any, vector: Any) -> Word:
    """Return the least lane."""
    return _reduction(vector, partial(choose, "<"))


@word
def reduce_max(typing: Any, vector: Any) -> Word:
    """Return the greatest lane."""
    return _reduction(vector, partial(choose, ">"))


@word
def prefix_sum(typing: Any, vector: Any) -> Word:
    """Return the running sums of the lanes, as `cumsum` would."""

    def emit(builder: Any, value: Any) -> Any:
        for step in (2**power for power in range(vector.lanes.bit_length() - 1)):
            picks = range(vector.lanes - step, 2 * vector.lanes - step)
            moved_up = shuffle(builder, vector.llvm(None), value, picks)
            value = apply("add", vector, builder, value, moved_up)
        return value

    return vector(vector), emits(emit)


@word
def lane(typing: Any, vector: Any, position: Any) -> Word:
    """Return one lane."""
    return vector.dtype(vector, types.int32), emits(ir.IRBuilder.extract_element)


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _INT64)


def _popcount(builder: Any, integer: Any) -> Any:
    return builder.ctpop(integer)


@word
def bits(typing: Any, mask: Any) -> Word:
    """Return a mask of at most 64 lanes as an int64 whose bit i is lane i."""
    return types.int64(mask), emits(_bits)


@word
def any_lane(typing: Any, mask: Any) -> Word:
    """Return whether any lane of a mask is set."""
    name = f"llvm.vector.reduce.or.{mask.suffix}"
    return types.boolean(mask), emits(lambda builder, m: call_llvm(builder, name, ir.IntType(1), m))


@word
def count(typing: Any, mask: Any) -> Word:
    """Return how many lanes of a mask are set."""
    return types.int64(mask), emits(lambda builder, m: _popcount(builder, _bits(builder, m)))


@word
def popcount(typing: Any, integer: Any) -> Word:
    """Return how many bits are set in a 64-bit integer, or in each lane of a vector."""
    if isinstance(integer, Vector):
        name = f"llvm.ctpop.{integer.suffix}"
        return integer(integer), emits(lambda builder, v: call_llvm(builder, name, v.type, v))
    return types.int64(types.uint64), emits(_popcount)


@word
def trailing_zeros(typing: Any, integer: Any) -> Word:
    """Return the position of the lowest set bit of a 64-bit integer; 64 if there is none."""
    return types.int64(types.uint64), emits(lambda builder, i: builder.cttz(i, cgutils.false_bit))


def _compress_register(builder: Any, value: Any, mask: Any) -> Any:
    """Emit the compression of at most one register of integers."""
    if REGISTER_BYTES != 32 or value.type.count != 8 or value.type.element != INT32:
        name = f"llvm.experimental.vector.compress.v{value.type.count}{value.type.element}"
        return call_llvm(builder, name, value.type, value, mask, value.type(ir.Undefined))
    # AVX2 has no such instruction, so look up the permutation for the mask.
    orders = (bytes(i for i in range(8) if kept >> i & 1).ljust(8, b"\0") for kept in range(256))
    table = cgutils.make_bytearray(b"".join(orders))
    table = cgutils.global_constant(builder.module, "compress_orders", table)
    rows = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    order = builder.load(builder.gep(rows, [_bits(builder, mask)]), align=1)
    order = builder.zext(order, value.type)
    return call_llvm(builder, "llvm.x86.avx2.permd", value.type, value, order)


@word
def compress(typing: Any, vector: Any, mask: Any) -> Word:
    """Move the lanes of `mask` to the front, in order. The other lanes hold anything.

    Store the whole result and advance by `count(mask)` to filter or partition without branches.
    The vector has at most `LANES` lanes.
    """
    n, n_bits = vector.lanes, vector.dtype.bitwidth
    if n > LANES:
        raise TypeError(f"compress takes at most {LANES} lanes on this CPU, got {vector}")

    def emit(builder: Any, value: Any, kept: Any) -> Any:
        if n_bits < 32:
            words = builder.zext(value, ir.VectorType(INT32, n))
            return builder.trunc(_compress_register(builder, words, kept), vector.llvm)
        if n * n_bits <= 8 * REGISTER_BYTES:
            words = builder.bitcast(value, ir.VectorType(ir.IntType(n_bits), n))
            return builder.bitcast(_compress_register(builder, words, kept), vector.llvm)
        # Two registers: compress the low and the high halves of the elements apart.
        words = builder.bitcast(value, ir.VectorType(INT32, 2 * n))
        halves = (shuffle(builder, words, words, range(i, 2 * n, 2)) for i in (0, 1))
        low, high = (_compress_register(builder, half, kept) for half in halves)
        interleaved = [i + half for i in range(n) for half in (0, n)]
        return builder.bitcast(shuffle(builder, low, high, interleaved), vector.llvm)

    return vector(vector, mask), emits(emit)
