"""Intrinsics that only the graph kernels need."""

from typing import Any

from numba import types
from numba.core import cgutils

from fastml._kernels.common.simd.vector import Word, emits, word

Lanes = tuple[int, ...]
"""A tuple as long as a panel is wide. Its length is part of its type, so kernels specialise."""


@word
def lane_count(typing: Any, lanes: Any) -> Word:
    """Return `len(lanes)` as a constant, which can be the width of a vector."""
    count = types.literal(len(lanes))
    return count(lanes), lambda context, *_: context.get_constant(types.intp, len(lanes))


@word
def bit_length(typing: Any, integer: Any) -> Word:
    """Return `integer.bit_length()` for a non-negative integer."""

    def emit(builder: Any, value: Any) -> Any:
        return builder.sub(value.type(64), builder.ctlz(value, cgutils.false_bit))

    return types.int64(types.int64), emits(emit)
