import numpy as np
import pytest
from scipy import sparse

from fastml._algorithms.directions import unit_rows


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_of_any_length_keep_their_direction(form):
    scales = np.array([0, 5e-324, 1e-200, 1e-126, 1, 1e125, 1e200, 4e307])
    unit, is_zero = unit_rows(form(scales[:, None] * [3, 0, -4]))
    np.testing.assert_array_equal(is_zero, scales == 0)
    np.testing.assert_allclose(unit @ np.eye(3), np.outer(scales > 0, [0.6, 0, -0.8]), rtol=1e-15)
