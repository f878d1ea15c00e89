import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import mixture as peer
from sklearn.exceptions import ConvergenceWarning

from fastml.mixture import GaussianMixture

each_type = pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def blobs(n=300, d=4):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(n, d)) @ (np.eye(d) + 0.3 * rng.normal(size=(d, d)))
    return noise + 2 * rng.normal(size=(3, d))[np.arange(n) % 3]


def start(X, form):
    d = X.shape[1]
    shapes = {"full": [np.eye(d) + 0.1] * 3, "tied": np.eye(d) + 0.1, "diag": np.ones((3, d))}
    return {
        "n_components": 3,
        "covariance_type": form,
        "weights_init": [0.2, 0.3, 0.5],
        "means_init": X[:3],
        "precisions_init": shapes.get(form, [1, 2, 3]),
    }


def matrices(model):
    k, d = model.means_.shape
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(model.covariances_, (k, d, d))
    return model.covariances_.reshape(k, -1, 1) * np.eye(d)


@each_type
@pytest.mark.parametrize(("n", "d"), [(9000, 4), (400, 49)])
def test_steps_are_scikit_learns(form, n, d):
    X = blobs(n, d)
    kinds = GaussianMixture, peer.GaussianMixture
    ours, theirs = (kind(**start(X, form), max_iter=4).fit(X) for kind in kinds)
    for name in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-8, err_msg=name)
    assert_allclose(ours.lower_bounds_, theirs.lower_bounds_)
    assert_allclose([ours.aic(X), ours.bic(X)], [theirs.aic(X), theirs.bic(X)])


@each_type
@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_em_never_lowers_the_likelihood(form, init):
    X, weights = blobs(), np.random.default_rng(1).random(300)
    options = {"covariance_type": form, "init_params": init, "reg_covar": 1e-10, "random_state": 0}
    model = GaussianMixture(3, tol=0, max_iter=25, **options).fit(X, sample_weight=weights)
    steps = np.diff([*model.lower_bounds_, model.score(X, sample_weight=weights)])
    assert steps.min() > -1e-12
    assert steps.sum() > 0


@each_type
def test_densities_are_scipys_and_samples_follow_them(form):
    X = blobs()
    model = GaussianMixture(**start(X, form), random_state=0).fit(X)
    parts = list(zip(model.weights_, model.means_, matrices(model), strict=True))
    density = sum(w * stats.multivariate_normal(m, c).pdf(X) for w, m, c in parts)
    assert_allclose(model.score_samples(X), np.log(density))

    rows, labels = model.sample(60_000)
    for label, (weight, mean, covariance) in enumerate(parts):
        assert (labels == label).mean() == pytest.approx(weight, abs=0.01)
        assert_allclose(rows[labels == label].mean(axis=0), mean, atol=0.06)
        assert_allclose(np.cov(rows[labels == label].T), covariance, atol=0.05 * covariance.max())


@each_type
def test_weights_repeat_or_drop_rows(form):
    X, weights = blobs(), np.arange(300) % 4
    repeated = X.repeat(weights, axis=0)
    expected = GaussianMixture(**start(X, form)).fit(repeated)
    model = GaussianMixture(**start(X, form)).fit(X, sample_weight=weights)
    assert_allclose(model.covariances_, expected.covariances_)
    assert model.bic(X, weights) == pytest.approx(expected.bic(repeated))


@each_type
def test_the_origin_changes_nothing(form):
    near, far = (GaussianMixture(**start(X, form)).fit(X) for X in (blobs(), blobs() + 1.7e9))
    assert_allclose(far.covariances_, near.covariances_, atol=1e-5)


@each_type
def test_collapse_is_finite_or_named(form):
    X = np.repeat([[0.1, 3e7], [5e6, 0.7]], 20, axis=0)
    model = GaussianMixture(3, covariance_type=form, random_state=0).fit(X)  # one stays empty
    assert_allclose(np.sort(model.weights_), [0, 0.5, 0.5], atol=1e-12)
    assert model.score(X) == pytest.approx(np.log(0.5 / (2 * np.pi * 1e-6)))
    with pytest.raises(ValueError, match=r"collapsed.*reg_covar"):
        model.set_params(reg_covar=0).fit(X)


def test_warm_starts_continue_and_more_starts_do_no_worse():
    X = blobs()
    options = {"n_components": 5, "init_params": "random_from_data", "random_state": 0, "tol": 0}
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        whole = GaussianMixture(**options, max_iter=6).fit(X)
    halves = GaussianMixture(**options, max_iter=3, warm_start=True).fit(X).fit(X)
    assert_array_equal(halves.means_, whole.means_)
    assert GaussianMixture(**options, max_iter=6, n_init=9).fit(X).lower_bound_ > whole.lower_bound_
    with pytest.raises(ValueError, match="warm_start needs the same"):
        halves.fit(X[:, :2])


@each_type
def test_no_steps_keep_the_start(form):
    X = blobs()
    model = GaussianMixture(**start(X, form), max_iter=0).fit(X)
    assert_allclose(model.precisions_, model.precisions_init)


def test_a_model_can_be_assigned_with_any_root_of_its_precisions():
    X = blobs()
    fitted, assigned = GaussianMixture(**start(X, "full")).fit(X), GaussianMixture(3)
    assigned.weights_, assigned.means_ = fitted.weights_, fitted.means_
    assigned.precisions_cholesky_ = np.linalg.cholesky(fitted.precisions_)
    assert_allclose(assigned.score_samples(X), fitted.score_samples(X))


@pytest.mark.parametrize(
    "bad",
    [
        {"weights_init": [1, 1, 1]},
        {"means_init": np.ones((3, 2))},
        {"precisions_init": np.eye(4)},
        {"precisions_init": np.ones((3, 4, 4))},
    ],
)
def test_a_bad_start_is_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must"):
        GaussianMixture(**start(blobs(), "full") | bad).fit(blobs())
