"""Normal numbers, a vector at a time (Box and Muller, 1958)."""

import math

import numpy as np

from fastml._kernels.common import simd
from fastml._kernels.common.rng import random_unit
from fastml._runtime.jit import kernel

_WIDTH = 2 * simd.LANES  # several registers, since each step waits for the one before
PAIRED = 2 * _WIDTH  # numbers that are drawn together
_TERMS = 24  # of exp(i angle), which leave an error of 1e-13


@kernel
def fill_normal(stream: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, whose size is a multiple of `PAIRED`, with standard normal numbers."""
    for i in range(out.size):
        out[i] = 1 - random_unit(stream)
    for i in range(0, out.size, PAIRED):
        u = simd.convert(simd.load(out, i, _WIDTH), np.float64)
        # The bits of a float are nearly its logarithm. Halley's method cubes the error.
        log = (simd.convert(simd.reinterpret(u, np.int64), np.float64) / 2**52 - 1023) * math.log(2)
        for _ in range(2):
            power = simd.exp(log)
            log += 2 * (u - power) / (u + power)
        radius = simd.sqrt(2 * simd.absolute(log))
        angle = (2 * simd.convert(simd.load(out, i + _WIDTH, _WIDTH), np.float64) - 1) * math.pi
        x = y = simd.splat(0.0, _WIDTH)
        for term in range(_TERMS, 0, -1):
            turn = angle * (1 / term)
            x, y = simd.fma(-y, turn, radius), x * turn
        simd.store(out, i, simd.convert(x, out.dtype))
        simd.store(out, i + _WIDTH, simd.convert(y, out.dtype))
