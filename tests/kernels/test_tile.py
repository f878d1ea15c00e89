import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from fastml._kernels.common import simd
from fastml._kernels.common.tile import (
    TILE_ROWS,
    distance_tile,
    empty_panels,
    four_from,
    pack_panels,
    panel_width,
    product_tile,
)
from fastml._runtime.jit import kernel


@kernel
def fill(panels, others, products, distances):
    for panel in range(len(panels)):
        for first in range(0, len(others), TILE_ROWS):
            rows = four_from(first, len(others))
            dots = product_tile(panels, panel, others, rows)
            squares = distance_tile(panels, panel, others, rows)
            for i in range(TILE_ROWS):
                simd.store(products, (rows[i], panel * panel_width(panels)), dots[i])
                simd.store(distances, (rows[i], panel * panel_width(panels)), squares[i])


@given(
    st.integers(1, 150),
    st.integers(1, 9),
    st.integers(1, 20),
    st.sampled_from([np.float32, np.float64]),
)
def test_tiles_equal_the_definitions_far_from_the_origin(n_rows, n_others, n_features, dtype):
    rng = np.random.default_rng(n_rows)  # whole numbers keep every sum exact
    near = rng.integers(-9, 9, (200, n_features))
    others = rng.integers(-9, 9, (n_others, n_features)).astype(dtype)
    rows, origin = rng.permutation(200)[:n_rows], np.full(n_features, 1.8e9)
    panels = empty_panels(n_rows, n_features, dtype)
    products, distances = np.empty((2, n_others, panels[:, 0].size), dtype)

    pack_panels(near + origin, rows, origin, panels)
    fill(panels, others, products, distances)

    assert_array_equal(products[:, :n_rows], others @ near[rows].T)
    assert_array_equal(distances[:, :n_rows], cdist(others, near[rows], "sqeuclidean"))
