"""SVC, SVR and OneClassSVM as their users meet them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from fastml._algorithms.gram import Gram
from fastml._algorithms.svm import committee
from fastml.svm import SVC, SVR, OneClassSVM
from tests.processes import run_python
from tests.reference.kernel_functions import dense, kernel_matrix

each_kind = pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def overlapping(n_rows, n_classes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    return rng.normal(size=(n_rows, 6)) + 1.5 * np.eye(6)[y], y


def values(model, X):
    return model.predict(X) if isinstance(model, SVR | libsvm.SVR) else model.decision_function(X)


@each_form
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(
    ("kind", "n_classes", "options"),
    [
        (SVC, 2, {"class_weight": "balanced"}),
        (SVC, 4, {}),
        (SVC, 4, {"decision_function_shape": "ovo"}),
        (SVR, 4, {}),
        (OneClassSVM, 1, {}),
    ],
)
def test_attributes_and_answers_are_scikit_learns(form, kernel, kind, n_classes, options):
    (X, y), queries = overlapping(120, n_classes), form(overlapping(50, n_classes, seed=1)[0])
    ours, theirs = (
        library(kernel=kernel, tol=1e-9, **options).fit(form(X), y)
        for library in (kind, getattr(libsvm, kind.__name__))
    )
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "shape_fit_"]
    for name in names + ["coef_"] * (kernel == "linear"):
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(found) == sparse.issparse(expected)
        assert type(found) is type(expected) or not name.endswith("coef_")
        assert_allclose(dense(found), dense(expected), atol=2e-3, err_msg=name)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert hasattr(ours, "coef_") == (kernel == "linear")
    assert_allclose(values(ours, queries), values(theirs, queries), atol=1e-3)
    assert_allclose(values(ours, queries[:1]), values(ours, queries)[:1], atol=1e-12)
    assert_allclose(ours.predict(queries), theirs.predict(queries), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 5])
def test_float32_never_changes_a_prediction(n_classes, monkeypatch):
    X, y = overlapping(1500, n_classes)
    model = SVC(C=10, decision_function_shape="ovo").fit(X, y)
    # Bisection finds rows that lie a hair's breadth either side of a boundary.
    near, far = overlapping(1000, n_classes, seed=1)[0].reshape(2, -1, 6)
    monkeypatch.setattr(committee, "_SCREENING_NS", np.inf)
    for _ in range(24):
        middle = (near + far) / 2
        is_same = (model.predict(middle) == model.predict(near))[:, None]
        near, far = np.where(is_same, middle, near), np.where(is_same, far, middle)
    queries = np.r_[near, far]
    exact = model.predict(queries)

    monkeypatch.setattr(committee, "_SCREENING_NS", 0)
    precisions, product = [], Gram.product
    monkeypatch.setattr(Gram, "product", lambda *args: precisions.append(args[4]) or product(*args))
    assert_array_equal(model.predict(queries), exact)
    assert precisions == [np.float32, np.float64]


def test_tied_votes_go_to_the_first_class_unless_ties_are_broken():
    X, y = overlapping(200, 6)
    queries = np.random.default_rng(1).normal(size=(500, 6))
    model = SVC().fit(X, y)
    scores = model.decision_function(queries)
    assert (scores.round().argmax(axis=1) != scores.argmax(axis=1)).any()
    assert_array_equal(model.predict(queries), scores.round().argmax(axis=1))
    assert_array_equal(model.set_params(break_ties=True).predict(queries), scores.argmax(axis=1))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_probabilities_are_calibrated_and_agree_with_predictions(n_classes):
    (X, y), (queries, truth) = overlapping(400, n_classes), overlapping(2000, n_classes, seed=1)
    model = SVC(probability=True, random_state=0).fit(X, y)
    chances, scores = model.predict_proba(queries), model.decision_function(queries)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(chances.argmax(axis=1), model.predict(queries))
    assert_array_equal(chances.argmax(axis=1), scores > 0 if n_classes == 2 else scores.argmax(1))
    assert abs(chances.max(axis=1).mean() - model.score(queries, truth)) < 0.05
    for power in 0.5, 2:
        other = chances**power / (chances**power).sum(axis=1, keepdims=True)
        assert log_loss(truth, chances) < log_loss(truth, other)


def test_probabilities_need_their_own_fit_but_not_many_rows():
    X, y = [[0], [1], [1.2], [3]], [0, 1, 1, 2]
    assert not hasattr(SVC().fit(X, y), "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        SVC().fit(X, y).set_params(probability=True).predict_proba(X)
    for n_rows in 2, 4:
        model = SVC(C=10, probability=True).fit(X[:n_rows], y[:n_rows])
        assert_array_equal(model.predict_proba(X[:n_rows]).argmax(axis=1), y[:n_rows])


@each_kind
def test_a_weight_repeats_or_drops_its_row(kind):
    X, y = overlapping(90, 3)
    weights = np.arange(90) % 4
    weighted = kind(tol=1e-9).fit(X, y, weights)
    repeated = kind(tol=1e-9).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(values(weighted, X), values(repeated, X), atol=1e-6)
    assert weights[weighted.support_].all()
    assert_array_equal(weighted.support_vectors_, X[weighted.support_])


@pytest.mark.parametrize("cache_size", [200, 0.01])
def test_classes_without_weight_are_never_predicted(cache_size):
    X, y = overlapping(120, 4)
    kept, model = y >= 2, SVC(class_weight="balanced", cache_size=cache_size)
    expected = model.fit(X[kept], y[kept]).predict(X)
    assert_array_equal(model.fit(X, y, kept).predict(X), expected)


@each_form
def test_a_linear_margin_survives_map_coordinates(form):
    rng = np.random.default_rng(0)
    X = np.r_[[[1, 5], [1, -5], [-1, 5], [-1, -5]], rng.uniform([2, -5], [9, 5], (60, 2))]
    X[4::2, 0] *= -1
    far = form(X + np.array([6.1e5, 4.9e6]))
    model = SVC(kernel="linear").fit(far, X[:, 0] > 0)
    assert_allclose(model.decision_function(far), X[:, 0], atol=0.01)


def test_a_linear_one_class_machine_depends_on_the_origin():
    X = overlapping(60, 1)[0] + 500
    model = OneClassSVM(kernel="linear", tol=1e-6).fit(X)
    expected = OneClassSVM(kernel="precomputed", tol=1e-6).fit(X @ X.T).decision_function(X @ X.T)
    assert_allclose(model.decision_function(X), expected, atol=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_the_default_kernel_ignores_scale_and_offset(scale, offset):
    X, y = overlapping(100, 3)
    moved = X * scale + offset
    expected = SVR(tol=1e-6).fit(X, y).predict(X)
    assert_allclose(
        SVR(tol=1e-6).fit(moved, y + offset).predict(moved) - offset, expected, atol=1e-4
    )


def test_a_hard_margin_leaves_no_row_inside():
    X, _ = overlapping(200, 1)
    signs = np.sign(X[:, 1] - 0.3)
    model = SVC(kernel="linear", C=np.inf).fit(X, signs, np.arange(200) > 0)
    assert_allclose((signs * model.decision_function(X))[1:].min(), 1, atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "sigmoid"])
def test_a_hard_margin_that_cannot_exist_is_an_error(kernel):
    X, y = overlapping(200, 3)
    X, y = np.r_[X, X[y == 0][:1]], np.r_[y, 1]
    with pytest.raises(ValueError, match=r"classes 0 and 1 cannot be separated.*finite C"):
        SVC(kernel=kernel, C=np.inf).fit(X, y)
    with pytest.raises(ValueError, match="finite C"):
        SVR(kernel=kernel, C=np.inf).fit(X, y)


def test_a_tube_that_holds_every_row_needs_no_support_vector():
    X, y = overlapping(40, 3)
    for kernel in "rbf", "linear":
        assert_allclose(SVR(kernel=kernel, epsilon=5).fit(X, y).predict(X), 1)


def test_cross_validation_cuts_a_precomputed_kernel():
    X, y = overlapping(90, 3)
    K = kernel_matrix(X, X, "rbf", 0.2)
    found = cross_val_score(SVC(kernel="precomputed"), K, y)
    assert_array_equal(found, cross_val_score(SVC(gamma=0.2), X, y))


def test_a_callable_kernel_may_compare_any_objects():
    def shared_letters(words, others):
        return [[len(set(word) & set(other)) for other in others] for word in words]

    model = SVC(kernel=shared_letters).fit(["abc", "cab", "xyz", "zzy"], [0, 0, 1, 1])
    assert model.predict(["baa", "yx"]).tolist() == [0, 1]


def test_a_callable_kernel_may_look_up_row_numbers():
    (X, y), numbers = overlapping(60, 3), np.arange(60)[:, None]
    K = kernel_matrix(X, X, "rbf", 0.2)
    model = SVC(kernel=lambda A, B: K[A, B.T]).fit(numbers, y)
    assert_array_equal(model.predict(numbers), SVC(gamma=0.2).fit(X, y).predict(X))


@each_kind
@pytest.mark.parametrize(
    ("options", "scale", "message"),
    [
        ({"kernel": "precomputed"}, 1, "must be a square matrix"),
        ({"kernel": lambda A, B: A @ B.T * np.nan}, 1, "kernel returned NaN"),
        ({"kernel": lambda A, B: A}, 1, r"must return a matrix of the shape \(30, 30\)"),
        ({"kernel": "poly", "gamma": 1, "degree": 200}, 100, "not finite.*StandardScaler"),
        ({}, 1e200, "not finite.*StandardScaler"),
    ],
)
def test_a_bad_kernel_gets_a_clear_error(kind, options, scale, message):
    X, y = overlapping(30, 2)
    with pytest.raises(ValueError, match=message):
        kind(**options).fit(X * scale, y)


def test_other_bad_input_gets_a_clear_error():
    X, y = overlapping(30, 2)
    for labels, weights in (y * 0, None), (y, y):
        with pytest.raises(ValueError, match="got 1 class"):
            SVC().fit(X, labels, weights)
    with pytest.raises(ValueError, match="class_weight must be finite and not negative"):
        SVC(class_weight={0: -1}).fit(X, y)
    with pytest.raises(ValueError, match="a column for each training row"):
        SVC(kernel="precomputed").fit(X @ X.T, y).predict(X)


@pytest.mark.parametrize("name", ["support_vectors_", "dual_coef_", "intercept_", "support_"])
def test_attributes_that_no_longer_fit_together_are_refused(name):
    X, y = overlapping(60, 3)
    model = SVC().fit(X, y)
    setattr(model, name, getattr(model, name)[1:])
    with pytest.raises(ValueError, match="expected that"):
        model.predict(X)


def test_ctrl_c_stops_a_long_fit():
    code = """
        import os, signal, threading
        import numpy as np
        from fastml.svm import SVC

        X = np.random.default_rng(0).normal(size=(400_000, 20))
        SVC().fit(X[:100], X[:100, 0] > 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        model = SVC()
        try:
            model.fit(X, np.arange(len(X)) % 2)
        except KeyboardInterrupt:
            print(hasattr(model, "classes_"))
    """
    assert run_python(code) == "False"
