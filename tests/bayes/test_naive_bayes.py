import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import naive_bayes as peer
from sklearn.base import clone

from fastml.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

MODELS = [
    GaussianNB(var_smoothing=0.01),
    GaussianNB(var_smoothing=0, priors=[0.2, 0.3, 0.5]),
    MultinomialNB(alpha=np.linspace(0.1, 2, 11), fit_prior=False),
    BernoulliNB(binarize=1, class_prior=[0.2, 0.3, 0.5]),
    CategoricalNB(alpha=0.5, min_categories=4),
]


def counts(n=200):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(3, size=n))
    return rng.poisson(0.5 + 2 * rng.random((3, 11))[y]).astype(float), np.array(list("abc"))[y]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_whole_and_batched_fits_are_scikit_learns(model):
    X, y = counts()
    weights = 1 + np.arange(len(X)) % 3
    theirs = getattr(peer, type(model).__name__)(**model.get_params())
    expected = theirs.fit(X.repeat(weights, 0), y.repeat(weights)).predict_joint_log_proba(X)
    batched = clone(model)
    for rows in np.split(np.arange(len(X)), [1, 2, 90]):
        batched.partial_fit(X[rows], y[rows], list("cba"), weights[rows])
    for fitted in clone(model).fit(X, y, weights), batched:
        assert_allclose(fitted.predict_joint_log_proba(X), expected)
        assert_allclose(fitted.predict_proba(X), theirs.predict_proba(X))
        assert_array_equal(fitted.class_count_, theirs.class_count_)


@pytest.mark.parametrize("model", [MultinomialNB(), BernoulliNB(binarize=1)], ids=str)
def test_sparse_rows_give_the_dense_answer(model):
    X, y = counts(30_000)
    expected = model.fit(X, y).predict_log_proba(X)
    X = sparse.csc_matrix(X)
    assert_allclose(model.fit(X, y).predict_log_proba(X), expected, atol=1e-12)


def test_gaussian_densities_are_scipys_far_from_the_origin():
    X, y = counts()
    model = GaussianNB(var_smoothing=0).fit(X + 1.7e9, y)
    own = X[y == "b"]
    expected = stats.norm(own.mean(0), own.std(0)).logpdf(X).sum(1) + np.log(len(own) / len(X))
    assert_allclose(model.predict_joint_log_proba(X + 1.7e9)[:, 1], expected, rtol=1e-6)


def test_constant_columns_and_lone_rows_are_finite_or_named():
    X, y = [[0.1, 5], [0.1, 5], [0.1, 5], [0.1, 9]], [0, 0, 0, 1]
    assert_allclose(GaussianNB().fit(X, y).predict_proba(X), np.eye(2)[y])
    assert_allclose(GaussianNB().fit(np.ones((4, 2)), y).predict_proba([[1, 1]]), [[0.75, 0.25]])
    with pytest.raises(ValueError, match="Column 0 is constant in class 0"):
        GaussianNB(var_smoothing=0).fit(X, y)


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, CategoricalNB])
def test_no_smoothing_gives_no_nan(kind):
    model = kind(alpha=0).partial_fit([[1, 0], [0, 1]], [0, 1], classes=[0, 1, 2])
    expected = [[1, 0, 0], [0.5, 0.5, 0]]
    assert_allclose(model.predict_proba([[1, 0], [1, 1]]), expected, atol=1e-200)


def test_a_refused_batch_changes_nothing():
    X, y = counts()
    with pytest.raises(ValueError, match="classes must be passed"):
        MultinomialNB().partial_fit(X, y)
    model = MultinomialNB().fit(X, y)
    before = model.feature_count_.copy()
    with pytest.raises(ValueError, match=r"not in classes: \['z'\]"):
        model.partial_fit(X[:1], ["z"])
    with pytest.raises(ValueError, match="Number of priors"):
        model.set_params(class_prior=[1]).partial_fit(X, y)
    assert_array_equal(model.feature_count_, before)


def test_values_that_a_model_cannot_count_are_refused():
    model = CategoricalNB().fit([[0, 0], [1, 2]], [0, 1])
    with pytest.raises(ValueError, match="Column 0 of X has the category 2"):
        model.predict([[2, 0]])
    with pytest.raises(ValueError, match="Negative values"):
        model.predict([[-1, 0]])
    with pytest.raises(ValueError, match="table of categories needs"):
        model.fit([[0], [1e30]], [0, 1])
    with pytest.raises(ValueError, match="between 0 and 1"):
        BernoulliNB(binarize=None).fit([[0], [2]], [0, 1])


def test_categories_of_dropped_rows_can_be_predicted_and_change_no_other():
    X, y = np.array([[0, 1], [1, 0], [1, 1], [3, 0]]), [0, 1, 1, 0]
    model, without = CategoricalNB().fit(X, y, [1, 1, 1, 0]), CategoricalNB().fit(X[:3], y[:3])
    assert_allclose(model.predict_joint_log_proba(X[:3]), without.predict_joint_log_proba(X[:3]))
    joint = np.array([1 / 3 * 1 / 3 * 1 / 3, 2 / 3 * 1 / 4 * 2 / 4])
    assert_allclose(model.predict_proba(X[3:]), [joint / joint.sum()])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("model", [*MODELS[1:], BernoulliNB(binarize=None)], ids=str)
def test_values_that_are_not_finite_are_named_in_any_row(model, value):
    X, y = counts(3000)
    X, model = np.minimum(X, 1), clone(model)
    model.fit(X, y)
    X[-1, -1], message = value, "contains NaN" if np.isnan(value) else "contains infinity"
    for method in model.predict, model.predict_proba, model.predict_joint_log_proba:
        with pytest.raises(ValueError, match=message):
            method(X)
    for weights in None, np.arange(len(X))[::-1]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, weights)


@pytest.mark.parametrize("kind", [MultinomialNB, BernoulliNB, CategoricalNB])
def test_a_class_of_prior_zero_is_impossible_and_a_lone_class_certain(kind):
    X = [[1, 0], [0, 1]]
    model = kind(class_prior=[0, 1]).fit(X, [0, 1])
    assert_array_equal(model.predict_log_proba(X), [[-np.inf, 0]] * 2)
    assert_array_equal(np.isinf(model.predict_joint_log_proba(X)), [[True, False]] * 2)
    model = kind().fit(X, [7, 7])
    assert_array_equal(model.predict(X), [7, 7])
    assert_array_equal(model.predict_proba(X), [[1], [1]])
    assert_array_equal(model.predict_log_proba(X), [[0], [0]])


@pytest.mark.parametrize("pieces", [1, 2])
@pytest.mark.parametrize("model", [MultinomialNB(), BernoulliNB(binarize=1)], ids=str)
def test_sparse_counts_may_be_unsorted_and_in_pieces(model, pieces):
    X, y = counts()
    tidy, expected = sparse.csr_array(X[::-1]), model.fit(pieces * X, y).predict_proba(pieces * X)
    parts = tidy.data[::-1].repeat(pieces).astype(int), tidy.indices[::-1].repeat(pieces)
    untidy = sparse.csr_array((*parts, pieces * (tidy.nnz - tidy.indptr[::-1])), X.shape)
    assert_allclose(model.fit(untidy, y).predict_proba(untidy), expected)
    assert_array_equal(untidy.indices, tidy.indices[::-1].repeat(pieces))
