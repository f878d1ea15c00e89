import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

from fastml import cluster, ensemble, linear_model, neighbors, svm, to_sklearn, tree
from fastml._protocol.export import _COMPLETIONS
from tests.contract.catalogue import CASES, METHODS
from tests.storage.test_every_model import inputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4)).astype(np.float32)
TARGET = X[:, 0] * X[:, 1] + X[:, 2]
LABELS = np.digitize(TARGET, [-0.5, 0.5])
CONVERTIBLE = {
    type(case.estimator).__name__: case
    for case in reversed(CASES)
    if type(case.estimator).__name__ in _COMPLETIONS
}


def fit(model, labels=LABELS):
    return model.fit(X, labels if is_classifier(model) else TARGET)


def assert_equal_models(model, X):
    twin = pickle.loads(pickle.dumps(to_sklearn(model)))
    assert type(twin).__module__.startswith("sklearn.")
    assert type(twin).__name__ == type(model).__name__
    for name in METHODS:
        if hasattr(model, name):
            assert_allclose(
                getattr(twin, name)(X), getattr(model, name)(X), atol=1e-5, err_msg=name
            )
    return twin


@pytest.mark.parametrize("name", _COMPLETIONS)
def test_the_twin_answers_alike_and_can_be_fitted_anew(name):
    case = CONVERTIBLE[name]
    for X, y in inputs(case):
        twin = assert_equal_models(case.new().fit(X, y), X)
    clone(twin).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_kernel(kernel, n_classes):
    rows = X.astype(float)
    for held in [rows @ rows.T] if kernel == "precomputed" else [rows, sparse.csr_array(rows)]:
        assert_equal_models(svm.SVC(kernel=kernel).fit(held, LABELS % n_classes), held)


def test_missing_values_and_several_outputs():
    holed = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    forest = ensemble.RandomForestRegressor(5, random_state=0).fit(holed, np.c_[TARGET, LABELS])
    twin = assert_equal_models(forest, holed)
    assert_allclose(twin.feature_importances_, forest.feature_importances_)
    forest = ensemble.ExtraTreesClassifier(5).fit(holed, np.c_[LABELS + 5, TARGET > 0])
    assert_array_equal(to_sklearn(forest).predict(holed), forest.predict(holed))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("offset", [0, 9000])
def test_rounded_measurements_that_lie_on_a_threshold(dtype, offset):
    rows = np.round(X.astype(float) + offset, 1).astype(dtype)
    forest = ensemble.RandomForestRegressor(5, random_state=0).fit(rows, TARGET)
    assert_equal_models(forest, rows)


def test_ridge_with_several_labels_for_each_row():
    assert_equal_models(linear_model.RidgeClassifier().fit(X, (X[:, :3] > 0).astype(int)), X)


SECONDS = pd.DataFrame({"when": 1.8e9 + np.arange(150)})
COLOURS = pd.DataFrame({"colour": np.array(["red", "green", "blue"])[LABELS]})


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (tree.DecisionTreeClassifier(), COLOURS, "categorical splits.*'colour'"),
        (ensemble.RandomForestClassifier(3), COLOURS, "categorical splits.*'colour'"),
        (tree.DecisionTreeClassifier(), SECONDS, "float32.*'when'"),
        (ensemble.ExtraTreesRegressor(3), SECONDS, "float32.*'when'"),
        (tree.ObliqueTreeClassifier(), X, "ObliqueTreeClassifier.*only these"),
        (neighbors.KNeighborsClassifier(), X, "only these"),
        (svm.SVC(probability=True), X, "probability=True"),
        (svm.SVC(kernel=lambda a, b: a @ b.T), X, "callable kernel"),
        (cluster.KMeans(metric="cosine"), X, "metric='cosine'"),
    ],
)
def test_what_scikit_learn_cannot_express_is_refused_by_name(model, data, message):
    with pytest.raises(ValueError, match=message):
        to_sklearn(model.fit(data, LABELS))


def test_the_fit_counts_and_not_parameters_set_after_it():
    with pytest.raises(ValueError, match="cosine"):
        to_sklearn(fit(cluster.KMeans(metric="cosine")).set_params(metric="euclidean"))
    assert_equal_models(fit(cluster.KMeans()).set_params(metric="cosine"), X)
    forest = fit(ensemble.RandomForestRegressor(5)).set_params(n_estimators=2)
    imported = treelite.sklearn.import_model(to_sklearn(forest))
    assert_allclose(treelite.gtil.predict(imported, X).ravel(), forest.predict(X), atol=1e-6)


def test_folds_from_a_generator():
    assert_equal_models(fit(linear_model.RidgeCV(cv=KFold(3).split(X))), X)


def test_only_a_fitted_model_of_ours_is_taken():
    with pytest.raises(NotFittedError):
        to_sklearn(svm.SVC())
    with pytest.raises(TypeError, match="fastml's own"):
        to_sklearn("model")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # raised by importing shap
def test_shap_values_add_up_to_our_predictions():
    import shap

    forest = fit(ensemble.RandomForestRegressor(5, random_state=0))
    explanation = shap.TreeExplainer(to_sklearn(forest))(X)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, forest.predict(X), atol=1e-6)


def test_treelite_predicts_what_we_do():
    forest = fit(ensemble.RandomForestClassifier(5, random_state=0))
    imported = treelite.sklearn.import_model(to_sklearn(forest))
    assert_allclose(treelite.gtil.predict(imported, X)[:, 0], forest.predict_proba(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore:::skl2onnx", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(),
        ensemble.RandomForestRegressor(5),
        svm.SVC(decision_function_shape="ovo"),
        svm.SVR(),
        cluster.KMeans(3, random_state=0),
        linear_model.LogisticRegression(),
    ],
    ids=repr,
)
def test_onnx_predicts_what_we_do(model):
    graph = skl2onnx.to_onnx(to_sklearn(fit(model)), X[:1])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0].ravel(), model.predict(X), atol=1e-4)
