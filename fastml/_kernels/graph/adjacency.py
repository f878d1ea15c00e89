"""Checking an adjacency matrix, and making a dense one sparse."""

import numpy as np

from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import kernel

_MIXERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


@kernel
def survey_entries(
    indices: np.ndarray, weight_bits: np.ndarray, start: int, stop: int
) -> tuple[np.uint32, np.uint64]:
    """Return the greatest index and the greatest weight in a range of entries, both as unsigned.

    In that order NaN, infinity and all negative numbers come after every valid value.
    """
    index, weight = np.uint32(0), np.uint64(0)
    for entry in range(start, stop):
        index = max(index, np.uint32(indices[entry]))
        weight = max(weight, weight_bits[entry])
    return index, weight


@kernel
def asymmetry(
    indptr: np.ndarray, indices: np.ndarray, weight_bits: np.ndarray, start: int, stop: int
) -> np.uint64:
    """Return a sum of hashes of some rows' entries, in which mirror images cancel.

    Over all rows it is zero modulo 2**64 for a symmetric matrix, and all but never for another.
    Unlike looking up each mirror image, this reads memory in order.
    """
    total = np.uint64(0)
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            column, bits = int(indices[entry]), weight_bits[entry]
            ends = np.uint64(min(row, column) << 32 | max(row, column))
            mixed = ends * _MIXERS[0] + bits
            mixed = (mixed ^ mixed >> _HALF) * _MIXERS[1]
            mixed = mixed ^ mixed >> _HALF if bits and row != column else np.uint64(0)
            total += mixed if row < column else -mixed
    return total


@kernel
def copy_nonzeros(dense: np.ndarray, graph: Csr, start: int, stop: int) -> None:
    """Fill some rows of `graph`, whose `indptr` is already set, with the non-zeros of `dense`."""
    indptr, indices, weights = graph
    for row in range(start, stop):
        entry, column = indptr[row], 0
        while entry < indptr[row + 1]:
            indices[entry], weights[entry] = column, dense[row, column]
            entry += dense[row, column] != 0
            column += 1
