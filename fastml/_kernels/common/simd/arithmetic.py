"""Operators and functions that work lane by lane."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fastml._kernels.common.simd.vector import Vector, Word, call_llvm, emits, shared_type, word

# Each operator's instruction for floats, signed integers and unsigned integers or masks.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def apply(name: str, vector: Vector, builder: Any, a: Any, b: Any) -> Any:
    """Emit the operator of this name."""
    instruction = _INSTRUCTIONS[name][0 if vector.is_float else 1 if vector.is_signed else 2]
    if instruction is None:
        raise TypeError(f"{vector} has no operator {name}")
    return getattr(builder, instruction)(a, b)


def compare(symbol: str, vector: Vector, builder: Any, a: Any, b: Any) -> Any:
    """Emit a comparison. As in Python, only != holds for NaN."""
    if vector.is_float:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(symbol, a, b)


def choose(symbol: str, vector: Vector, builder: Any, a: Any, b: Any) -> Any:
    """Emit `a if a <symbol> b else b`, the form that x86 does in one instruction."""
    return builder.select(compare(symbol, vector, builder, a, b), a, b)


def _define(function: Any, emit: Callable[..., Any], arity: int, gives_mask: bool = False) -> None:
    """Teach Numba one of Python's operators for vectors."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            if not any(isinstance(operand, Vector) for operand in operands):
                return None
            vector = shared_type(*operands)
            return (vector.of(types.boolean) if gives_mask else vector)(*[vector] * arity)

    @lower_builtin(function, *[Vector] * arity)
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return emit(signature.args[0], builder, *operands)


for _name in _INSTRUCTIONS:
    _define(getattr(operator, f"__{_name}__"), partial(apply, _name), 2)
    _define(getattr(operator, f"__i{_name}__"), partial(apply, _name), 2)
for _name, _symbol in _COMPARISONS.items():
    _define(getattr(operator, _name), partial(compare, _symbol), 2, gives_mask=True)
_define(operator.neg, lambda v, builder, a: builder.fneg(a) if v.is_float else builder.neg(a), 1)
_define(operator.invert, lambda v, builder, a: builder.not_(a), 1)


def _call(name: str, vector: Vector, builder: Any, *operands: Any) -> Any:
    return call_llvm(builder, f"llvm.{name}.{vector.suffix}", vector.llvm, *operands)


@word
def fma(typing: Any, a: Any, b: Any, c: Any) -> Word:
    """Return a * b + c for floats, rounded once where the CPU can."""
    vector = shared_type(a, b, c)
    return vector(vector, vector, vector), emits(partial(_call, "fmuladd", vector))


@word
def minimum(typing: Any, a: Any, b: Any) -> Word:
    """Return the lesser of each pair; b where either is NaN."""
    vector = shared_type(a, b)
    return vector(vector, vector), emits(partial(choose, "<", vector))


@word
def maximum(typing: Any, a: Any, b: Any) -> Word:
    """Return the greater of each pair; b where either is NaN."""
    vector = shared_type(a, b)
    return vector(vector, vector), emits(partial(choose, ">", vector))


@word
def where(typing: Any, mask: Any, a: Any, b: Any) -> Word:
    """Return a in the lanes of `mask` and b in the others. One of the two may be a scalar."""
    vector = shared_type(a, b)
    return vector(mask, vector, vector), emits(lambda builder, *parts: builder.select(*parts))


@word
def absolute(typing: Any, vector: Any) -> Word:
    """Return the magnitude of each float."""
    return vector(vector), emits(partial(_call, "fabs", vector))


@word
def sqrt(typing: Any, vector: Any) -> Word:
    """Return the square root of each float."""
    return vector(vector), emits(partial(_call, "sqrt", vector))


@word
def exp(typing: Any, vector: Any) -> Word:
    """Return e ** x to about an ulp.

    Arguments are clamped to [-87, 88] in float32 and [-708, 709] in float64, so a result is never
    zero, subnormal (which is slow) or infinite.
    """
    single = vector.dtype == types.float32
    lowest, highest, mantissa_bits, degree = (-87, 88, 23, 7) if single else (-708, 709, 52, 13)
    # ln 2 in two parts, the first so short that its product with n is exact (Cody and Waite).
    ln2_head, ln2_tail = 355 / 512, -2.1219444005469058e-4
    # Adding this rounds to a whole number n and leaves n's biased exponent in the lowest bits.
    rounder = 1.5 * 2**mantissa_bits + (127 if single else 1023)
    integers = vector.of(types.int32 if single else types.int64).llvm

    def constant(value: float) -> Any:
        return vector.llvm([float(value)] * vector.lanes)

    def emit(builder: Any, x: Any) -> Any:
        multiply_add = partial(_call, "fmuladd", vector, builder)
        x = choose(">", vector, builder, constant(lowest), x)
        x = choose("<", vector, builder, constant(highest), x)
        rounded = multiply_add(x, constant(1 / math.log(2)), constant(rounder))
        # The fence keeps a REORDER kernel from cancelling the rounder.
        n = builder.fsub(_call("arithmetic.fence", vector, builder, rounded), constant(rounder))
        rest = multiply_add(n, constant(-ln2_tail), multiply_add(n, constant(-ln2_head), x))
        series = constant(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = multiply_add(series, rest, constant(1 / math.factorial(power)))
        two_to_n = builder.shl(builder.bitcast(rounded, integers), integers(mantissa_bits))
        return builder.fmul(series, builder.bitcast(two_to_n, vector.llvm))

    return vector(vector), emits(emit)
