"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood, 2014).

A stream is one uint64 in an array, so that each task can own one and no draw depends on which
thread ran first.
"""

import numpy as np

from fastml._runtime.jit import inline

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def new_stream(seed: int) -> np.ndarray:
    """Return the state of a stream."""
    return np.array([seed], np.uint64)


@inline
def random_bits(stream: np.ndarray) -> np.uint64:
    """Return 64 random bits."""
    stream[0] += _STEP
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * _MIXERS[0]
    bits = (bits ^ (bits >> np.uint64(27))) * _MIXERS[1]
    return bits ^ (bits >> np.uint64(31))


@inline
def random_unit(stream: np.ndarray) -> float:
    """Return a float64 drawn uniformly from [0, 1)."""
    return np.int64(random_bits(stream) >> np.uint64(11)) * 2.0**-53


@inline
def random_below(stream: np.ndarray, n: int) -> np.int64:
    """Return an integer drawn uniformly from range(n)."""
    return np.int64(random_unit(stream) * n)
