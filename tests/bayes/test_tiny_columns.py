import numpy as np
import pytest

from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.naive_bayes import GaussianNB

MODELS = [GaussianNB, LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis]
y = np.arange(60) % 3
X = np.random.default_rng(0).normal(size=(60, 2)) + y[:, None]


@pytest.mark.parametrize("model", MODELS)
def test_tiny_columns_give_the_same_probabilities(model):
    found = model().fit(X * 1e-140, y).predict_proba(X * 1e-140)
    np.testing.assert_allclose(found, model().fit(X, y).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-150, 1e-160, 1e-300])
@pytest.mark.parametrize("model", MODELS)
def test_columns_whose_squares_underflow_are_refused(model, scale):
    with pytest.raises(ValueError, match=r"Column 0 .* underflow"):
        model().fit(X * scale, y)


def test_smoothing_drowns_a_tiny_column_beside_an_ordinary_one():
    mixed = X * [1, 1e-200]
    alone = GaussianNB().fit(X[:, :1], y).predict_proba(X[:, :1])
    np.testing.assert_allclose(GaussianNB().fit(mixed, y).predict_proba(mixed), alone)
