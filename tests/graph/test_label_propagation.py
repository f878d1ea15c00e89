import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import semi_supervised
from sklearn.exceptions import ConvergenceWarning

from fastml.semi_supervised import LabelPropagation, LabelSpreading

each_kind = pytest.mark.parametrize("kind", [LabelPropagation, LabelSpreading])


def partly_labelled(n_classes, n_rows=400):
    X = np.random.default_rng(0).random((n_rows, 2))
    return X, np.where(np.arange(n_rows) % 3, -1, 10 * (X[:, 0] * n_classes).astype(int))


def near(A, B):
    return sparse.csr_array(np.maximum(0.2 - cdist(A, B), 0))


@each_kind
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("kernel", ["rbf", "knn", near, lambda A, B: near(A, B).toarray()])
def test_the_answers_are_scikit_learns(kind, n_classes, kernel):
    X, y = partly_labelled(n_classes)
    ours = kind(kernel).fit(X, y)
    theirs = getattr(semi_supervised, kind.__name__)(kernel).fit(X, y)
    assert_allclose(ours.label_distributions_, theirs.label_distributions_, atol=1e-10)
    assert_array_equal(ours.transduction_, theirs.transduction_)
    assert ours.n_iter_ == theirs.n_iter_
    assert_allclose(
        ours.predict_proba(X[:50] + 0.01), theirs.predict_proba(X[:50] + 0.01), atol=1e-10
    )


@each_kind
def test_a_row_far_from_all_others_follows_the_nearest(kind):
    X, y = partly_labelled(2)
    assert_array_equal(kind().fit(X, y).predict([[-50, 0.5], [50, 0.5]]), [0, 10])


@each_kind
@pytest.mark.parametrize("kernel", ["rbf", "knn"])
def test_rows_that_no_label_reaches_are_reported(kind, kernel):
    X, y = partly_labelled(2)
    X[:20], y[:20] = X[:20] + 100, -1
    with pytest.warns(UserWarning, match="No label reached 20 rows"):
        model = kind(kernel).fit(X, y)
    assert not model.label_distributions_[:20].any()
    assert_array_equal(model.transduction_[:20], 10)  # they lie far to the right
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("hold", [list, lambda y: np.array(y, object), pd.Categorical])
def test_text_labels_may_stand_beside_minus_one(hold):
    y = hold([-1, "a", "b", -1])
    model = LabelPropagation().fit([[0], [0.1], [1], [1.1]], y)
    assert_array_equal(model.transduction_, ["a", "a", "b", "b"])


@each_kind
def test_running_out_of_iterations_is_reported(kind):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert kind(max_iter=2).fit(*partly_labelled(2)).n_iter_ == 2


@pytest.mark.parametrize(
    ("kernel", "y", "message"),
    [
        ("rbf", np.full(9, -1), "-1 for every row"),
        ("rbf", np.zeros(2_000_000, int), 'GB of memory.*kernel="knn"'),
        (lambda A, B: -A @ B.T, np.zeros(9, int), "non-negative weights"),
    ],
)
def test_bad_input_gets_a_clear_error(kernel, y, message):
    with pytest.raises(ValueError, match=message):
        LabelSpreading(kernel).fit(np.ones((len(y), 1)), y)


def test_a_callable_may_return_a_sparse_graph_of_many_rows():
    y = np.arange(500_000) % 3
    model = LabelPropagation(lambda A, B: sparse.eye_array(len(A))).fit(np.zeros((len(y), 1)), y)
    assert_array_equal(model.transduction_, y)
