"""Reading and writing stretches of flat arrays."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from fastml._kernels.common import simd
from fastml._kernels.common.simd.vector import Word, call_llvm, word
from fastml._runtime.jit import inline


@word
def part(typing: Any, array: Any, start: Any, size: Any) -> Word:
    """Return `array[start : start + size]`, which compiles several times faster this way."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        rest = builder.sub(view.nitems, arguments[1])
        rest = call_llvm(builder, "llvm.smax.i64", rest.type, rest, rest.type(0))
        view.nitems = call_llvm(builder, "llvm.smin.i64", rest.type, rest, arguments[2])
        view.shape = cgutils.pack_array(builder, [view.nitems])
        view.data = builder.gep(view.data, [arguments[1]])
        return view._getvalue()

    return array(array, types.intp, types.intp), emit


@inline
def clear(array: np.ndarray) -> None:
    """Set every element to zero."""
    for i in range(array.size):
        array[i] = 0


@inline
def take(array: np.ndarray, start: int, n: int) -> Any:
    """Load a vector, or only n elements if that is fewer. Most CPUs are slow at the latter."""
    return simd.load(array, start) if n >= simd.LANES else simd.load_first(array, start, n)


@inline
def put(array: np.ndarray, start: int, n: int, vector: Any) -> None:
    """Store a vector, or only its first n lanes if that is fewer."""
    if n >= simd.LANES:
        simd.store(array, start, vector)
    else:
        simd.store_first(array, start, n, vector)
