import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.mixture import GaussianMixture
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


@pytest.mark.parametrize("spread", [3e7, 3e16])
def test_a_timestamp_drowns_no_signal(spread):
    mixed = np.column_stack([X, spread * np.random.default_rng(1).random(60)])
    expected = GaussianNB(var_smoothing=0).fit(mixed, y).predict_proba(mixed)
    np.testing.assert_allclose(GaussianNB().fit(mixed, y).predict_proba(mixed), expected, atol=1e-7)


@pytest.mark.parametrize("seconds", [3600, 86_400, 7 * 86_400, 30 * 86_400])
def test_a_timestamp_of_any_span_leaves_the_rare_class_its_rows(seconds):
    rng, labels = np.random.default_rng(3), np.arange(500) % 10 == 0
    rows = np.column_stack([rng.normal(4.0 * labels), 1.7e9 + seconds * rng.random(500)])
    expected = GaussianNB(var_smoothing=0).fit(rows, labels).predict_proba(rows)
    found = GaussianNB().fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("days", [2, 7, 30])
def test_a_timestamp_that_tells_a_little_drowns_no_signal(days):
    rng, labels = np.random.default_rng(3), np.arange(2000) % 10 == 0
    times = 1.7e9 + 86_400 * days * (rng.random(2000) + 0.3 * labels)
    rows = np.column_stack([rng.normal(4.0 * labels, 0.5), times])
    expected = GaussianNB(var_smoothing=0).fit(rows, labels).predict_proba(rows)
    found = GaussianNB().fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_smoothing_follows_a_wide_column_that_tells_the_classes_apart():
    rows, labels = load_breast_cancer(return_X_y=True)
    assert GaussianNB().fit(rows, labels).epsilon_ == pytest.approx(1e-9 * rows.var(axis=0).max())


def weak_signal_and_nanoseconds():
    rng, labels = np.random.default_rng(2), np.arange(400) // 200
    return np.column_stack([rng.normal(labels), 1.7e18 + 3e16 * rng.random(400)]), labels


def test_a_timestamp_drowns_no_signal_under_weights_that_sum_to_one():
    rows, labels = weak_signal_and_nanoseconds()
    found = GaussianNB().fit(rows, labels, np.full(400, 1 / 400))
    np.testing.assert_allclose(found.var_, GaussianNB(var_smoothing=0).fit(rows, labels).var_)


def test_batches_lose_no_column_that_a_timestamp_drowns_at_first():
    (rows, labels), stream = weak_signal_and_nanoseconds(), GaussianNB()
    for batch in np.split(np.arange(400), 20):
        stream.partial_fit(rows[batch], labels[batch], classes=[0, 1])
    np.testing.assert_allclose(stream.var_, GaussianNB().fit(rows, labels).var_)


def test_smoothing_still_drowns_a_column_of_rounding_noise():
    mixed = np.column_stack([X, 1e-17 * np.random.default_rng(1).normal(size=60)])
    assert GaussianNB().fit(mixed, y).epsilon_ == pytest.approx(1e-9 * X.var(axis=0).max())


@pytest.mark.parametrize("form", ["full", "diag"])
@pytest.mark.parametrize("scale", [5e-4, 1e-4, 1e-100])
def test_a_mixture_of_tiny_columns_keeps_its_components(scale, form):
    rows, model = X + 3 * y[:, None], GaussianMixture(3, covariance_type=form, random_state=0)
    expected = model.fit(rows).predict_proba(rows)
    found = model.fit(rows * scale).predict_proba(rows * scale)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("scale", np.geomspace(1e-6, 1, 13))
def test_a_row_of_unequal_components_stays_apart_at_every_scale(scale):
    labels = np.arange(12).repeat([10, 100] * 6)
    rows = scale * np.random.default_rng(4).normal(labels, 0.05)[:, None]
    model = GaussianMixture(12, means_init=scale * np.arange(12)[:, None], random_state=0)
    np.testing.assert_array_equal(model.fit_predict(rows), labels)


def test_a_tiny_reg_covar_still_keeps_a_mixture_of_equal_columns_finite():
    rows = 1e-12 * X[:, [0, 0]]
    assert np.isfinite(GaussianMixture(reg_covar=1e-20).fit(rows).score(rows))
