"""gamma="scale" against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastml._algorithms.gram import fit_kernel
from fastml.svm import SVC


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 3), (1, 2.0**40), (2.0**490, 2.0**520)])
def test_it_follows_the_weighted_variance_at_any_offset(convert, scale, offset):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(-1, 2, (500, 7)), rng.integers(3, size=500)
    kernel = fit_kernel(SVC(), convert(float(scale) * X + offset), weights.astype(float))
    assert_allclose(kernel.gamma * scale**2, 1 / (7 * X.repeat(weights, axis=0).var()), rtol=1e-11)
