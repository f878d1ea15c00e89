import numpy as np
from scipy import stats

from fastml._kernels.common.rng import new_stream, random_below, random_bits, random_unit
from fastml._runtime.jit import kernel


def test_the_bits_are_those_of_splitmix64():
    @kernel
    def draw(stream):
        return random_bits(stream), random_bits(stream)

    assert draw(new_stream(0)) == (0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4)


def test_draws_are_uniform():
    @kernel
    def draw(stream, units, digits):
        for i in range(units.size):
            units[i], digits[i] = random_unit(stream), random_below(stream, 10)

    units, digits = np.empty(10_000), np.empty(10_000, np.int64)
    draw(new_stream(1), units, digits)
    assert stats.kstest(units, "uniform").pvalue > 0.01
    assert set(digits) == set(range(10))
    assert stats.chisquare(np.bincount(digits)).pvalue > 0.01
