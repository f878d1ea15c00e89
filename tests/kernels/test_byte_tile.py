import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastml._kernels.common import simd
from fastml._kernels.common.byte_tile import (
    MOST_FEATURES,
    choose_grid,
    closeness_tile,
    empty_byte_rows,
    pack_byte_panels,
    quantize,
)
from fastml._kernels.common.tile import four_from
from fastml._runtime.jit import kernel


@kernel
def all_closeness(panels, others, out):
    for panel in range(len(panels)):
        for first in range(0, len(out), 4):
            rows = four_from(first, len(out))
            tile = closeness_tile(panels, panel, others, rows)
            for i in range(4):
                simd.store(out, (rows[i], panel * panels.shape[2]), tile[i])


def quantized(X, origin, scale):
    rows = empty_byte_rows(*X.shape)
    quantize(X, origin, scale, rows, 0, len(X))
    return rows


def distances(X):
    return np.array([np.linalg.norm(X - row, axis=1) for row in X])


@pytest.mark.parametrize(("n_rows", "n_features"), [(70, 1), (70, 9), (5, 40), (3, MOST_FEATURES)])
def test_closeness_gives_the_squared_distance_between_codes(n_rows, n_features):
    X = np.random.default_rng(0).normal(size=(n_rows, n_features))
    X[0], X[1] = 100, -100  # the greatest sums that there can be
    rows = quantized(X, np.zeros(n_features), 30.0)
    panels = pack_byte_panels(rows, n_features)
    closeness = np.empty((n_rows, len(panels) * panels.shape[2]), np.int32)
    all_closeness(panels, rows, closeness)
    squares = rows.norms - 2 * closeness[:, :n_rows].astype(np.int64) + rows.norms[:, None] % 2
    assert_array_equal(squares, np.rint(distances(rows.codes.astype(float)) ** 2))


def test_the_errors_bound_true_distances_even_for_clipped_rows():
    X = 1e9 + np.random.default_rng(0).standard_cauchy((200, 5))
    origin, scale = choose_grid(X)
    rows = quantized(X, origin, scale)
    true, coded = scale * distances(X), distances(rows.codes.astype(float))
    assert (rows.error > 10 * rows.rounding).any()
    assert (true >= coded - rows.rounding - rows.rounding[:, None]).all()
    assert (true <= coded + rows.error + rows.error[:, None]).all()
