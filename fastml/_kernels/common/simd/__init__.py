"""Explicit vector instructions for kernels, the same source on every CPU.

A vector has `LANES` lanes of any numeric type unless a width is given: one register of float32 or
int32, two of float64. So values, indices and masks of different types line up lane by lane. A
wider vector is several registers, which unrolls a loop for free.

Vectors take Python's arithmetic, bitwise and comparison operators, and a scalar operand is
converted to the vector's type and repeated. Comparisons give masks, which are boolean vectors.
"""

from fastml._kernels.common.simd.arithmetic import absolute, exp, fma, maximum, minimum, sqrt, where
from fastml._kernels.common.simd.lanes import (
    any_lane,
    bits,
    compress,
    count,
    lane,
    popcount,
    prefix_sum,
    reduce_max,
    reduce_min,
    reduce_sum,
    trailing_zeros,
)
from fastml._kernels.common.simd.memory import (
    gather,
    load,
    load_first,
    prefetch,
    store,
    store_first,
)
from fastml._kernels.common.simd.vector import LANES, convert, full_like, iota, reinterpret, splat

__all__ = [
    "LANES",
    "absolute",
    "any_lane",
    "bits",
    "compress",
    "convert",
    "count",
    "exp",
    "fma",
    "full_like",
    "gather",
    "iota",
    "lane",
    "load",
    "load_first",
    "maximum",
    "minimum",
    "popcount",
    "prefetch",
    "prefix_sum",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "reinterpret",
    "splat",
    "sqrt",
    "store",
    "store_first",
    "trailing_zeros",
    "where",
]
