"""Each word against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._runtime.jit import REORDER, STRICT, kernel

FLOATS = [np.float32, np.float64]
NUMBERS = [*FLOATS, np.int32, np.int64, np.uint32]


def whole_numbers(dtype, seed=0, n=LANES):
    return np.random.default_rng(seed).integers(-50, 50, n).astype(dtype)


@kernel
def elementwise(first, second, out):
    a, b = simd.load(first, 0), simd.load(second, 0)
    simd.store(out, (0, 0), 3 * a - b + 1)
    simd.store(out, (1, 0), simd.minimum(a, b))
    simd.store(out, (2, 0), simd.maximum(a, 7))
    simd.store(out, (3, 0), simd.where((a < b) & ~(a == 4) | (b >= 30), a, 0))
    simd.store(out, (4, 0), simd.convert(simd.iota(), out.dtype) + simd.splat(second[1]))
    a += -b
    simd.store(out, (5, 0), simd.prefix_sum(a))


@pytest.mark.parametrize("dtype", NUMBERS)
def test_operators(dtype):
    a, b, out = whole_numbers(dtype, 1), whole_numbers(dtype, 2), np.empty((6, LANES), dtype)
    elementwise(a, b, out)
    expected = [
        3 * a - b + 1,
        np.minimum(a, b),
        np.maximum(a, 7),
        np.where((a < b) & (a != 4) | (b >= 30), a, 0),
        np.arange(LANES, dtype=dtype) + b[1],
        np.cumsum(a - b, dtype=dtype),
    ]
    assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_functions(dtype):
    @kernel
    def evaluate(values, out):
        x = simd.load(values, 0)
        simd.store(out, 0, simd.fma(x, 2, simd.sqrt(simd.absolute(x))) / 4)

    x, out = whole_numbers(dtype), np.empty(LANES, dtype)
    evaluate(x, out)
    assert_array_equal(out, (2 * x + np.sqrt(abs(x))) / 4)


def test_bit_operations():
    @kernel
    def evaluate(floats, out):
        words = simd.reinterpret(simd.load(floats, 0), np.int32)
        simd.store(out, 0, simd.popcount((words >> 20) ^ (words << 3)))
        return simd.popcount(-1), simd.trailing_zeros(40), simd.trailing_zeros(0)

    floats, out = whole_numbers(np.float32), np.empty(LANES, np.int32)
    assert evaluate(floats, out) == (64, 3, 64)
    words = floats.view(np.int32)
    assert_array_equal(out, np.bitwise_count(((words >> 20) ^ (words << 3)).view(np.uint32)))


@pytest.mark.parametrize("source", [*FLOATS, np.int8, np.uint8, np.int64])
@pytest.mark.parametrize("target", [np.float32, np.int32])
def test_convert(source, target):
    @kernel
    def convert(values, out):
        simd.store(out, 0, simd.convert(simd.load(values, 0), out.dtype))

    values, out = whole_numbers(source), np.empty(LANES, target)
    convert(values, out)
    assert_array_equal(out, values.astype(target))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("fastmath", [STRICT, REORDER])
def test_exp(dtype, fastmath):
    def exp(values, out):
        for i in range(0, values.size, LANES):
            simd.store(out, i, simd.exp(simd.load(values, i)))

    exp.__qualname__ += str(len(fastmath))
    reach = 87 if dtype is np.float32 else 708
    x = np.r_[np.linspace(-reach, reach, 4092), 0, -np.inf, np.inf, np.nan].astype(dtype)
    out = np.empty_like(x)
    kernel(exp, fastmath=fastmath)(x, out)
    assert_allclose(out[:-4], np.exp(x[:-4].astype(np.longdouble)), rtol=2 * np.finfo(dtype).eps)
    assert out[-4] == 1
    assert np.finfo(dtype).tiny < out[-3] < 1e-37 < 1e37 < out[-2] < np.inf
    assert np.isnan(out[-1])


@pytest.mark.parametrize("dtype", NUMBERS)
def test_reductions(dtype):
    @kernel
    def reduce(values):
        v = simd.load(values, 0)
        extremes = simd.reduce_min(v), simd.reduce_max(v), simd.lane(v, 2)
        masks = simd.bits(v > 9), simd.count(v > 9), simd.any_lane(v > 9), simd.any_lane(v == 77)
        return simd.reduce_sum(v), *extremes, *masks

    v = abs(whole_numbers(np.int64)).astype(dtype)
    as_bits = sum(1 << i for i in np.flatnonzero(v > 9))
    assert reduce(v) == (v.sum(), v.min(), v.max(), v[2], as_bits, sum(v > 9), any(v > 9), False)


@pytest.mark.parametrize("dtype", [*NUMBERS, np.uint8])
def test_compress_filters_in_order(dtype):
    @kernel
    def keep(values, wanted, out):
        n = 0
        for i in range(0, values.size, LANES):
            mask = simd.load(wanted, i) != 0
            simd.store(out, n, simd.compress(simd.load(values, i), mask))
            n += simd.count(mask)
        return n

    wanted = (np.arange(256)[:, None] >> np.arange(8) & 1).ravel().astype(np.uint8)
    values, out = whole_numbers(dtype, n=wanted.size), np.empty(wanted.size, dtype)
    n_kept = keep(values, wanted, out)
    assert_array_equal(out[:n_kept], values[wanted == 1])


@pytest.mark.parametrize("n", [-3, 0, 1, 3, 1000])
def test_ragged_ends_touch_only_their_elements(n):
    @kernel
    def copy(values, n, padded, partial):
        simd.prefetch(values, 10**9)
        simd.store(padded, 0, simd.load_first(values, 0, n, 8))
        simd.store_first(partial, 0, n, simd.splat(1.0, 8))

    kept = np.clip(n, 0, 8)
    padded, partial = np.full(8, np.nan), np.zeros(9)
    copy(np.ones(kept), n, padded, partial)
    assert_array_equal(padded, np.arange(8) < kept)
    assert_array_equal(partial, np.arange(9) < kept)


def test_gather():
    @kernel
    def gather(values, indices, out):
        simd.store(out, 0, simd.gather(values, simd.load(indices, 0)))

    values, indices = whole_numbers(np.float64, n=200), np.arange(199, 99, -1, dtype=np.uint8)
    out = np.empty(LANES)
    gather(values, indices, out)
    assert_array_equal(out, values[indices[:LANES]])
