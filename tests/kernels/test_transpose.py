import numpy as np
from numpy.testing import assert_array_equal

from fastml._kernels.common import simd
from fastml._kernels.common.simd import LANES
from fastml._kernels.common.transpose import gather_columns, transpose
from fastml._runtime.jit import kernel


@kernel
def transpose_second(squares):
    transpose(squares, LANES * LANES)


@kernel
def gather_all(table, rows, out):
    columns = gather_columns(table, simd.load(rows, 0))
    for i in range(4):
        simd.store(out, i * LANES, columns[i])


def test_a_square_is_transposed_and_its_neighbours_are_left():
    squares = np.arange(3 * LANES**2, dtype=np.float32).reshape(3, LANES, LANES)
    expected = np.array([squares[0], squares[1].T, squares[2]])
    transpose_second(squares)
    assert_array_equal(squares, expected)


def test_gathered_rows_become_lanes():
    table = np.arange(200, dtype=np.float32).reshape(50, 4)
    rows = np.random.default_rng(0).integers(50, size=LANES, dtype=np.int32)
    out = np.empty((4, LANES), np.float32)
    gather_all(table, rows, out)
    assert_array_equal(out, table[rows].T)
