"""The vector type, and the words that make and convert vectors.

Each word is a Numba intrinsic: it receives the types of its arguments and returns its signature
with a function that emits LLVM IR. A signature that asks for a vector where a scalar was passed
gets that scalar repeated.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_cast, models, register_model

from fastml._runtime.cpu import REGISTER_BYTES

LANES = REGISTER_BYTES // 4
INT32 = ir.IntType(32)

Word = tuple[Any, Callable[..., Any]]


class Vector(types.Type):
    """The Numba type of `lanes` numbers, or booleans, held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = types.unliteral(dtype), lanes
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        super().__init__(f"{self.dtype}x{lanes}")

    @property
    def llvm(self) -> ir.VectorType:
        """The same type in LLVM."""
        if self.is_float:
            element = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        else:
            element = ir.IntType(getattr(self.dtype, "bitwidth", 1))
        return ir.VectorType(element, self.lanes)

    @property
    def suffix(self) -> str:
        """How LLVM's overloaded intrinsics spell this type."""
        return f"v{self.lanes}{self.llvm.element.intrinsic_name}"

    def of(self, dtype: Any) -> "Vector":
        """Return the type with as many lanes of `dtype`."""
        return Vector(dtype, self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def word(define: Callable[..., Word]) -> Any:
    """Declare a word of the vocabulary. Constant arguments reach `define` as literal types."""
    return intrinsic(prefer_literal=True)(define)


def emits(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt `emit(builder, *arguments)` to the form that Numba calls."""
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's intrinsics."""
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def shuffle(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    """Emit the vector of the given lanes of `first` followed by `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(list(picks)))


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    """Emit the vector that holds `scalar` in every lane."""
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
    return shuffle(builder, single, single, [0] * lanes)


def shared_type(*operands: Any) -> Vector:
    """Return the one vector type among `operands`, the rest being scalars."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if len(vectors) != 1:
        raise TypeError(f"expected vectors of one type, got {operands}; use simd.convert")
    return vectors.pop()


def width(lanes: Any) -> tuple[int, Any]:
    """Return the lane count that an optional constant argument asks for, and its type."""
    if isinstance(lanes, types.IntegerLiteral):
        return lanes.literal_value, lanes
    if lanes is None:
        return LANES, types.none
    raise TypeError("the number of lanes must be a constant")


@lower_cast(types.Number, Vector)
@lower_cast(types.Boolean, Vector)
def _repeat_scalar(context: Any, builder: Any, scalar: Any, vector: Vector, value: Any) -> Any:
    return repeat(builder, context.cast(builder, value, scalar, vector.dtype), vector.lanes)


@word
def splat(typing: Any, scalar: Any, lanes: Any = None) -> Word:
    """Repeat a scalar, keeping its type: write `splat(np.float32(0))` for float32."""
    n_lanes, lanes = width(lanes)
    vector = Vector(scalar, n_lanes)
    return vector(vector, lanes), emits(lambda builder, repeated, _: repeated)


@word
def full_like(typing: Any, vector: Any, scalar: Any) -> Word:
    """Repeat a scalar, in the type and width of `vector`."""
    return vector(vector, vector), emits(lambda builder, _, repeated: repeated)


@word
def iota(typing: Any, lanes: Any = None) -> Word:
    """Return the int32 vector 0, 1, 2, ..."""
    n_lanes, lanes = width(lanes)
    vector = Vector(types.int32, n_lanes)
    return vector(lanes), emits(lambda builder, _: vector.llvm(list(range(n_lanes))))


@word
def convert(typing: Any, vector: Any, dtype: Any) -> Word:
    """Convert each lane to `np.float64`, `array.dtype` or the like, as `astype` would."""
    result = vector.of(dtype.dtype)
    widens = result.dtype.bitwidth > getattr(vector.dtype, "bitwidth", 1)
    if vector.is_float and result.is_float:
        cast = "fpext" if widens else "fptrunc"
    elif vector.is_float:
        cast = "fptosi" if result.is_signed else "fptoui"
    elif result.is_float:
        cast = "sitofp" if vector.is_signed else "uitofp"
    else:
        cast = ("sext" if vector.is_signed else "zext") if widens else "trunc"
    return result(vector, dtype), emits(
        lambda builder, v, _: getattr(builder, cast)(v, result.llvm)
    )


@word
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Word:
    """Read the same bits as another type, as `view` would."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), emits(lambda builder, v, _: builder.bitcast(v, result.llvm))
