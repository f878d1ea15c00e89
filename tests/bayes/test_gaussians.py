"""The two shared passes, against SciPy and NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from fastml._algorithms.bayes.gaussians import Gaussians, whitening_factors
from fastml._algorithms.bayes.moments import class_moments, merge_class_moments, shared_moments


@given(st.integers(1, 70), st.integers(1, 11), st.integers(1, 4), st.sampled_from([0, 1e9]))
@pytest.mark.parametrize("form", ["full", "tied", "diag"])
def test_densities_are_scipys(form, n, d, k, origin):
    rng = np.random.default_rng([n, d, k])
    X, means = origin + rng.normal(size=(n, d)), origin + rng.normal(size=(k, d))
    roots, priors = rng.normal(size=(k, d, 2 * d + 2)), rng.dirichlet(np.ones(k))
    full = roots @ roots.swapaxes(1, 2)
    covariances = {"full": full, "tied": full[:1], "diag": full.diagonal(0, 1, 2)}[form]
    model = Gaussians(priors, means, whitening_factors(covariances))

    normals = [
        stats.multivariate_normal(means[i], covariances[i % len(covariances)]) for i in range(k)
    ]
    joint = np.column_stack([normal.logpdf(X) for normal in normals]) + np.log(priors)
    assert_allclose(model.scores(X), joint, rtol=1e-11)
    assert_allclose(model.log_evidence(X), special.logsumexp(joint, axis=1), rtol=1e-11)
    assert_allclose(model.posteriors(X), special.softmax(joint, axis=1), rtol=1e-9)
    assert_allclose(model.log_posteriors(X), special.log_softmax(joint, axis=1), atol=1e-10)
    assert_array_equal(model.likeliest(X), joint.argmax(axis=1))
    assert_allclose(model.covariances(), covariances, atol=1e-10)


def test_a_tie_goes_to_the_first_group():
    model = Gaussians([1 / 3] * 3, [[9], [-1], [1]], np.ones((3, 1)))
    assert_array_equal(model.likeliest(np.array([[0.0], [5.0]])), [1, 0])


def test_a_row_whose_density_overflows_is_refused():
    model = Gaussians([0.5, 0.5], [[0], [1]], [[1], [1]])
    for method in model.likeliest, model.posteriors, model.log_evidence, model.scores:
        with pytest.raises(ValueError, match="overflows"):
            method(np.array([[0], [1e200]]))


def expected_scatter(X, weights, diagonal):
    scatter = np.atleast_2d(np.cov(X.T, aweights=weights, ddof=0)) * weights.sum()
    return scatter.diagonal() if diagonal else scatter


@pytest.mark.parametrize("diagonal", [True, False])
@pytest.mark.parametrize(("n", "d"), [(40, 1), (9000, 15), (300, 16), (5000, 50)])
def test_moments_are_numpys(n, d, diagonal):
    rng = np.random.default_rng(d)
    X, weights = 1e6 + rng.normal(size=(n, d)), rng.integers(3, size=n).astype(float)
    codes = rng.choice(np.int32([0, 1, 3]), n)
    shares = (codes == np.arange(4)[:, None]) * weights

    hard = class_moments(X, codes, weights, 4, diagonal)
    far_off = np.zeros((4, d))
    soft = shared_moments(X, lambda a, b: shares[:, a:b].copy(), far_off, diagonal, 0)

    for found in hard, soft:
        assert_allclose(found.weights, shares.sum(axis=1))
        assert not found.scatters[2].any()
        for code in 0, 1, 3:
            assert_allclose(found.means[code], np.average(X, 0, shares[code]), rtol=1e-13)
            expected = expected_scatter(X, shares[code], diagonal)
            assert_allclose(found.scatters[code], expected, atol=1e-10 * n)


def test_moments_of_blocks_merge_into_those_of_all_rows():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(90, 3)) * [1, 1, 0] + [0, 1e6, 0.1], rng.random(90)
    codes = np.arange(90, dtype=np.int32) // 30
    blocks = np.split(np.arange(90), [0, 1, 40])  # one is empty, and each lacks a class

    merged = merge_class_moments([class_moments(X[b], codes[b], weights[b], 3) for b in blocks])

    for found, expected in zip(merged, class_moments(X, codes, weights, 3), strict=True):
        assert_allclose(found, expected, rtol=1e-9)
    assert not merged.scatters[:, 2].any()


def test_squares_that_overflow_are_refused():
    with pytest.raises(ValueError, match="squares overflow"):
        class_moments(np.array([[0], [1e200]]), np.int32([0, 0]), np.ones(2), 1)
