import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.neighbors import KNeighborsClassifier

from fastml.evaluation import bias_variance, bootstrap
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import GaussianNB, MultinomialNB

RNG = np.random.default_rng(0)
X, y = RNG.poisson(3, (41, 3)) + RNG.random((41, 3)), np.arange(41) % 2


def test_the_spread_of_a_mean_is_its_standard_error():
    options = {"n_resamples": 600, "random_state": 0, "confidence": 0.9}
    result = bootstrap(GaussianMixture(max_iter=0), X, statistic=lambda m: m.means_[0], **options)
    error = X.std(axis=0) / np.sqrt(len(X))
    assert_allclose(result.estimate, X.mean(axis=0))
    assert_allclose(result.std, error, rtol=0.1)
    assert_allclose([result.low, result.high], stats.norm(X.mean(0), error).interval(0.9), 0.02)


def test_bias_and_variance_of_predicting_the_mean():
    target, truth = X[:, 0], np.array([0.0, 10.0])
    found = bias_variance(
        DummyRegressor(), X, target, X[:2], truth, n_resamples=600, random_state=0
    )
    assert found.variance == pytest.approx(target.var() / len(X), rel=0.15)
    assert found.bias == pytest.approx(np.mean((target.mean() - truth) ** 2), rel=0.01)
    assert found.loss == pytest.approx(found.bias + found.variance)


def test_bias_and_variance_of_predicting_the_majority():
    labels, truth = np.where(np.arange(41) < 23, "a", "b"), list("aaab")
    found = bias_variance(
        DummyClassifier(), X, labels, X[:4], truth, n_resamples=600, random_state=0
    )
    assert found.bias == 0.25
    assert found.variance == pytest.approx(stats.binom(41, 18 / 41).sf(20), abs=0.04)
    assert found.net_variance == pytest.approx(found.variance * (0.75 - 0.25))


def test_both_functions_make_the_same_refits():
    options = {"n_resamples": 9, "random_state": 3}
    scores = bootstrap(GaussianNB(), X, y, X_test=X[:9], y_test=y[:9], **options)
    split = bias_variance(GaussianNB(), X, y, X[:9], y[:9], **options)
    assert split.loss == pytest.approx(1 - scores.values.mean())


def test_scores_are_of_rows_left_out_even_with_precomputed_distances():
    options = {"scoring": "accuracy", "n_resamples": 9, "random_state": 0}
    plain = bootstrap(KNeighborsClassifier(1), X, y, **options)
    distances = np.linalg.norm(X[:, None] - X, axis=2)
    given = bootstrap(KNeighborsClassifier(1, metric="precomputed"), distances, y, **options)
    assert plain.estimate < 0.7  # the labels are noise, which drawn rows would recall
    assert_array_equal(given.values, plain.values)


def test_every_form_of_the_data_gives_the_same_refits():
    options = {"statistic": "feature_count_", "n_resamples": 3, "random_state": 0}
    expected = bootstrap(MultinomialNB(), X, y, **options).values
    for held in [
        (X.tolist(), y.tolist()),
        (pd.DataFrame(X, index=np.arange(41)[::-1]), pd.Series(y, index=np.arange(41)[::-1])),
        (pl.DataFrame(X), pl.Series(y)),
        (sparse.coo_array(X), y),
    ]:
        assert_allclose(bootstrap(MultinomialNB(), *held, **options).values, expected)


@pytest.mark.usefixtures("four_cores")
def test_the_seed_fixes_a_random_estimator_on_any_number_of_threads():
    model, options = DummyClassifier(strategy="uniform"), {"n_resamples": 8, "random_state": 0}
    one, three = (bootstrap(model, X, y, n_jobs=n, **options).values for n in (1, 3))
    assert_array_equal(one, three)


def test_every_resample_holds_every_class():
    labels = np.minimum(np.arange(41), 6)
    counts = bootstrap(GaussianNB(), X, labels, statistic="class_count_", n_resamples=20).values
    assert counts.shape == (20, 7)
    assert_array_equal(counts.sum(axis=1), 41)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": "coef_"}, "no attribute 'coef_'"),
        ({"statistic": "theta_", "scoring": "accuracy"}, "not both"),
        ({"statistic": lambda model: np.ones(int(model.class_count_[0]))}, "one shape"),
        ({"statistic": lambda model: np.nan}, "NaN or infinite in 5 of 5"),
        ({"X_test": X}, "y_test must be given"),
        ({"confidence": 95}, "confidence must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bootstrap(GaussianNB(), X, y, n_resamples=5, random_state=0, **options)
