import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import discriminant_analysis as peer
from sklearn.covariance import OAS

from fastml.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from fastml.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA

each_model = pytest.mark.parametrize("kind", [LDA, QDA])
REGULARISED = [
    {"solver": "eigen", "shrinkage": 0.3},
    {"solver": "eigen", "shrinkage": "auto"},
    {"solver": "eigen", "covariance_estimator": OAS()},
]


def classes(n=150, d=5, k=3):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(n) % (k + 1) % k)
    mixed = rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / d)
    return mixed * (1 + y[:, None] / 2) + 2 * rng.normal(size=(k, d))[y], y


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("options", [{}, {"solver": "lsqr"}, {"solver": "eigen"}, *REGULARISED])
def test_lda_is_scikit_learns(options, skewed, k):
    X, y = classes(k=k)
    priors = np.arange(1, k + 1) / sum(range(k + 1)) if skewed else None
    options = options | {"priors": priors, "store_covariance": True}
    ours, theirs = (kind(**options).fit(X, y) for kind in (LDA, peer.LinearDiscriminantAnalysis))
    for name in "coef_", "intercept_", "means_", "covariance_", "priors_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    if ours.solver == "lsqr" or (ours.solver == "eigen" and skewed):  # it has no sound axes
        assert_allclose(
            ours.scalings_.T @ ours.covariance_ @ ours.scalings_, np.eye(k - 1), 0, 1e-9
        )
        assert ours.explained_variance_ratio_.sum() == pytest.approx(1)
    else:
        assert_allclose(abs(ours.transform(X)), abs(theirs.transform(X)), atol=1e-9)
        assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)


@pytest.mark.parametrize(
    "options", [{}, {"reg_param": 0.2, "priors": [0.1, 0.2, 0.7]}, *REGULARISED]
)
def test_qda_is_scikit_learns(options):
    X, y = classes()
    kinds = QDA, peer.QuadraticDiscriminantAnalysis
    ours, theirs = (kind(**options, store_covariance=True).fit(X, y) for kind in kinds)
    for name in "means_", "covariance_", "scalings_", "rotations_":
        assert_allclose(np.abs(getattr(ours, name)), np.abs(getattr(theirs, name)), atol=1e-9)
    assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-9)


def class_covariances(model):
    return np.broadcast_to(model.covariance_, (3, *[model.n_features_in_] * 2))


@each_model
@pytest.mark.parametrize("isotropic", [False, True])
def test_densities_are_scipys_and_samples_follow_them(kind, isotropic):
    X, y = classes()
    model = kind(isotropic=isotropic, store_covariance=True).fit(X, y + 10)
    parts = list(zip(model.priors_, model.means_, class_covariances(model), strict=True))
    joint = np.array([p * stats.multivariate_normal(m, c).pdf(X) for p, m, c in parts])
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=0)))
    assert_allclose(model.predict_proba(X), (joint / joint.sum(axis=0)).T)

    rows, labels = model.sample(60_000, random_state=0)
    for label, (prior, mean, covariance) in enumerate(parts, 10):
        assert (labels == label).mean() == pytest.approx(prior, abs=0.01)
        assert_allclose(rows[labels == label].mean(axis=0), mean, atol=0.08)
        assert_allclose(np.cov(rows[labels == label].T), covariance, atol=0.05 * covariance.max())


def test_isotropic_models_have_the_mean_variance():
    X, y = classes()
    variances = np.array([X[y == code].var(axis=0).mean() for code in range(3)])
    linear, quadratic = (
        kind(isotropic=True, store_covariance=True).fit(X, y) for kind in (LDA, QDA)
    )
    assert_allclose(linear.covariance_, variances @ linear.priors_ * np.eye(5))
    assert_allclose(quadratic.covariance_, variances[:, None, None] * np.eye(5))


@pytest.mark.parametrize("model", [LDA(), LDA("lsqr"), LDA("eigen"), QDA()], ids=str)
def test_origin_and_scale_change_nothing(model):
    X, y = classes()
    expected = model.fit(X, y).predict_proba(X)
    moved = X * [1, 1e-12, 1e9, 1, 1] + [1.7e9, 0, 0, -4e6, 0]
    assert_allclose(model.fit(moved, y).predict_proba(moved), expected, atol=1e-5)


def test_lda_keeps_its_digits_when_classes_are_far_apart():
    X, y = classes()
    near, far = (LDA(store_covariance=True).fit(X + gap * y[:, None], y) for gap in (0, 1e8))
    assert_allclose(far.covariance_, near.covariance_, atol=1e-6)


@pytest.mark.parametrize("solver", ["svd", "lsqr", "eigen"])
def test_lda_ignores_constant_and_repeated_columns(solver):
    X, y = classes()
    padded = np.column_stack([X, np.full(len(X), 0.1), X[:, 0] - X[:, 1]])
    model = LDA(solver, store_covariance=True).fit(padded, y)
    assert_allclose(model.predict_proba(padded), LDA().fit(X, y).predict_proba(X), atol=1e-9)
    normals = (stats.multivariate_normal(m, model.covariance_, True) for m in model.means_)
    density = model.priors_ @ [normal.pdf(padded) for normal in normals]
    assert_allclose(model.score_samples(padded), np.log(density))


def test_lda_falls_back_on_the_priors_if_every_column_is_constant():
    model = LDA().fit(np.ones((4, 2)), [0, 0, 0, 1])
    assert_allclose(model.predict_proba([[1, 1]]), [[0.75, 0.25]])
    assert_array_equal(model.sample(2)[0], np.ones((2, 2)))


@pytest.mark.parametrize("d", [2, 100])
def test_lda_uses_a_column_that_only_differs_between_classes(d):
    X, y = np.random.default_rng(0).normal(size=(2, 30, d)), np.arange(30) % 3
    X[:, :, 0] = y
    assert LDA().fit(X[0], y).score(X[1], y) == 1


def test_lda_with_more_columns_than_rows_is_scikit_learns():
    X, y = classes(60, 200)
    ours, theirs = (kind().fit(X[:30], y[:30]) for kind in (LDA, peer.LinearDiscriminantAnalysis))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)


@each_model
@pytest.mark.parametrize("priors", [[0, 1], [1, 0]])
def test_a_prior_of_zero_rules_a_class_out(kind, priors):
    X, y = classes(k=2)
    assert_array_equal(kind(priors=priors).fit(X, y).predict_proba(X[:3]), [priors] * 3)


def test_a_class_of_one_row_is_learnt_or_named():
    X, y = classes()
    X[0], y[0] = 40, 7
    for model in LDA(), LDA(shrinkage="auto"), QDA(reg_param=0.1):
        assert model.fit(X, y).predict(X[:1]) == 7
    for model in QDA(), QDA(isotropic=True):
        with pytest.raises(ValueError, match=r"class 7 .* only 1 sample"):
            model.fit(X, y)


def test_qda_names_the_cause_of_a_singular_covariance():
    X, y = classes()
    with pytest.raises(np.linalg.LinAlgError, match=r"only \d samples for 5 features"):
        QDA().fit(X[:12], y[:12])
    for column in 0.1, X[y == 1, 0] + X[y == 1, 1]:
        X[y == 1, 3] = column
        with pytest.raises(np.linalg.LinAlgError, match=r"class 1 .* column 3 is constant"):
            QDA().fit(X, y)
        assert QDA(shrinkage=0.1).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LDA(n_components=3), "n_components cannot be larger"),
        (LDA(priors=[0.5, 0.5]), "priors has the shape"),
        (QDA(priors=[-1, 1, 1]), "non-negative"),
        (QDA(isotropic=True, shrinkage=0.5), "Only one of"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*classes())
