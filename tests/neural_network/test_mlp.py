import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network as theirs
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from fastml._algorithms.neural.solvers import hold_out
from fastml.neural_network import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(330, 6))
CLASSES = np.array(list("abc"))[X[:, :3].argmax(axis=1)]
NUMBERS = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
TASKS = {
    "multiclass": ("MLPClassifier", CLASSES, {}),
    "binary": ("MLPClassifier", NUMBERS > 0, {"activation": "logistic"}),
    "multilabel": ("MLPClassifier", (X[:, :2] > 0).astype(int), {"activation": "tanh"}),
    "regression": ("MLPRegressor", NUMBERS, {"hidden_layer_sizes": (9, 5)}),
    "multioutput": ("MLPRegressor", X[:, :3] ** 2, {"hidden_layer_sizes": 7}),
    "poisson": ("MLPRegressor", np.rint(NUMBERS**2), {"loss": "poisson"}),
    "no hidden layer": ("MLPRegressor", NUMBERS, {"hidden_layer_sizes": ()}),
}
SOLVERS = {
    "adam": {"alpha": 0.1, "beta_1": 0.8, "beta_2": 0.99, "epsilon": 1e-6, "batch_size": 50},
    "nesterov": {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
    "momentum": {"solver": "sgd", "nesterovs_momentum": False, "momentum": 0.5, "shuffle": False},
    "adaptive": {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "n_iter_no_change": 1},
}


def flat(model):
    return np.concatenate([*model.coefs_, *model.intercepts_], axis=None)


@pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
@pytest.mark.parametrize(("name", "y", "options"), TASKS.values(), ids=TASKS)
def test_a_seed_gives_scikit_learns_network(name, y, options, solver):
    found, expected = (
        getattr(module, name)(max_iter=14, random_state=3, **options, **solver).fit(X, y)
        for module in (fastml.neural_network, theirs)
    )
    assert_allclose(flat(found), flat(expected), atol=1e-9)
    assert_allclose(found.loss_curve_, expected.loss_curve_, rtol=1e-9)
    assert found.best_loss_ == pytest.approx(expected.best_loss_)
    for attribute in "n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_":
        assert getattr(found, attribute) == getattr(expected, attribute)
    if name == "MLPClassifier":
        assert_array_equal(found.predict(X), expected.predict(X), strict=True)
        assert_allclose(found.predict_log_proba(X), expected.predict_log_proba(X), atol=1e-9)
    else:
        assert_allclose(found.predict(X), expected.predict(X), atol=1e-9, strict=True)


def test_lbfgs_takes_scikit_learns_steps():
    options = {"solver": "lbfgs", "max_iter": 10, "random_state": 0}
    weights = np.arange(len(X)) % 3
    found = MLPClassifier(**options).fit(X, CLASSES, weights)
    expected = theirs.MLPClassifier(**options).fit(X, CLASSES, weights)
    assert_allclose(flat(found), flat(expected), atol=1e-8)
    assert (found.n_iter_, found.loss_) == (10, pytest.approx(expected.loss_))
    assert not hasattr(found, "partial_fit")


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_a_weight_repeats_or_drops_a_row(solver):
    model = MLPRegressor(
        hidden_layer_sizes=8, solver=solver, alpha=2, max_iter=8, batch_size=999, random_state=0
    )
    weights = np.arange(len(X)) % 4
    expected = flat(model.fit(X.repeat(weights, axis=0), NUMBERS.repeat(weights)))
    assert_allclose(flat(model.fit(X, NUMBERS, weights)), expected, atol=1e-9)


def test_weights_count_in_batches_of_one_row():
    model = MLPRegressor(
        hidden_layer_sizes=(), solver="sgd", batch_size=1, learning_rate="cosine", random_state=0
    )
    model.fit(np.zeros((100, 1)), np.arange(100) % 2, np.tile([1, 3], 50))
    assert model.predict([[0]]) == pytest.approx(0.75, abs=0.03)


def test_sparse_input_gives_the_dense_network():
    model, dense = MLPClassifier(max_iter=5, random_state=0), np.where(X > 0, X, 0)
    expected = model.fit(dense, CLASSES).predict_proba(dense)
    rows = sparse.csc_array(dense)
    assert_allclose(model.fit(rows, CLASSES).predict_proba(rows), expected, atol=1e-12)


def test_float32_stays_float32():
    model = MLPClassifier(max_iter=5, random_state=0)
    expected = model.fit(X, CLASSES).predict_proba(X)
    found = model.fit(X.astype("f4"), CLASSES).predict_proba(X.astype("f4"))
    assert found.dtype == model.coefs_[0].dtype == np.float32
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("schedule", ["constant", "invscaling", "cosine"])
def test_partial_fits_add_up_to_a_fit_even_through_a_pickle(solver, schedule):
    options = {"solver": solver, "learning_rate": schedule, "max_iter": 4, "shuffle": False}
    whole, stream = (MLPClassifier(random_state=0, **options) for _ in range(2))
    for _ in range(4):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(X, CLASSES, classes=list("cab"))))
    assert_array_equal(flat(stream), flat(whole.fit(X, CLASSES)))
    assert stream.loss_curve_ == whole.loss_curve_


def test_partial_fit_takes_some_classes_but_no_new_ones():
    model = MLPClassifier()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, CLASSES)
    for _ in range(30):
        model.partial_fit(X, ["c"] * len(X), classes=list("abc"))
    assert set(model.predict(X)) == {"c"}
    with pytest.raises(ValueError, match="not in classes"):
        model.partial_fit(X[:1], ["d"])
    with pytest.raises(ValueError, match="not the same"):
        model.partial_fit(X[:1], ["a"], classes=list("ab"))


def test_a_warm_start_goes_on_but_only_with_the_same_layers():
    model = MLPRegressor(max_iter=5, warm_start=True, random_state=0)
    first = model.fit(X, NUMBERS).loss_
    assert model.fit(X, NUMBERS).loss_curve_[5] < first
    with pytest.raises(ValueError, match="Fit anew after changing the layers"):
        model.set_params(hidden_layer_sizes=3).fit(X, NUMBERS)


def test_early_stopping_in_a_pipeline():
    images, digits = load_digits(return_X_y=True)
    network = MLPClassifier(32, learning_rate_init=0.01, early_stopping=True, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(images[::2], digits[::2])
    assert model.score(images[1::2], digits[1::2]) > 0.9
    assert len(network.loss_curve_) == len(network.validation_scores_) == network.n_iter_ < 200
    assert network.best_validation_score_ == max(network.validation_scores_)


def test_early_stopping_keeps_the_best_epoch():
    noisy = NUMBERS + np.random.default_rng(1).normal(size=len(X))
    model = MLPRegressor(learning_rate_init=0.02, early_stopping=True, random_state=0).fit(X, noisy)
    kept, best_epoch = flat(model), np.argmax(model.validation_scores_) + 1
    assert best_epoch < model.n_iter_
    assert_array_equal(flat(model.set_params(max_iter=best_epoch).fit(X, noisy)), kept)


def test_held_out_rows_have_each_class_in_proportion():
    strata = np.repeat([0, 1, 2], [170, 20, 10])
    rest, held = hold_out(np.arange(200), strata, 20, np.random.default_rng(0))
    assert np.bincount(strata[held]).tolist() == [17, 2, 1]
    assert sorted([*rest, *held]) == list(range(200))


def test_more_restarts_never_lose_and_sometimes_gain():
    models = (
        MLPRegressor(hidden_layer_sizes=2, max_iter=5, n_init=n, random_state=0)
        for n in range(1, 7)
    )
    losses = [model.fit(X, NUMBERS).loss_ for model in models]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(("y", "surest"), [(CLASSES, 0.8), (X[:, 0] > 0, 0.85)])
def test_label_smoothing_sets_the_confidence(y, surest):
    indicators = (y[:, None] == np.unique(y)).astype(float)
    model = MLPClassifier((), solver="lbfgs", label_smoothing=0.3, random_state=0)
    assert_allclose(model.fit(indicators, y).predict_proba(indicators).max(1), surest, atol=0.01)


def test_dropout_disturbs_training_but_not_prediction():
    options = {"learning_rate_init": 0.01, "random_state": 0}
    plain, dropped = (MLPRegressor(dropout=p, **options).fit(X, NUMBERS) for p in (0, 0.5))
    assert dropped.loss_ > 2 * plain.loss_
    assert dropped.score(X, NUMBERS) > 0.85
    hidden = np.maximum(X @ dropped.coefs_[0] + dropped.intercepts_[0], 0)
    assert_allclose(dropped.predict(X), hidden @ dropped.coefs_[1][:, 0] + dropped.intercepts_[1])


def test_the_l1_penalty_finds_the_lasso_solution():
    orthonormal = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(len(X))
    options = {"learning_rate": "cosine", "learning_rate_init": 0.05, "n_iter_no_change": np.inf}
    model = MLPRegressor(
        hidden_layer_sizes=(), alpha=0.5 * len(X), l1_ratio=1, batch_size=len(X), **options
    )
    model.set_params(random_state=0).fit(orthonormal, orthonormal @ [2, -1, 0.3, -0.2, 0, 0])
    assert_allclose(model.coefs_[0][:, 0], [1.5, -0.5, 0, 0, 0, 0], atol=0.01)


@pytest.mark.parametrize("early_stopping", [False, True])
def test_divergence_stops_the_fit_with_advice(early_stopping):
    model = MLPRegressor(solver="sgd", early_stopping=early_stopping, random_state=0)
    with pytest.raises(ValueError, match=r"NaN.*Scale the features.*learning_rate_init"):
        model.fit(1e4 * X, 1e4 * NUMBERS)
    assert not hasattr(model, "coefs_")


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_running_out_of_iterations_warns(solver):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        MLPRegressor(solver=solver, max_iter=2).fit(X, NUMBERS)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (MLPRegressor(hidden_layer_sizes=(5, 0)), NUMBERS, "hidden_layer_sizes must be"),
        (MLPRegressor(hidden_layer_sizes=(10**6, 10**6)), NUMBERS, "GB of memory"),
        (MLPRegressor(solver="lbfgs", dropout=0.5), NUMBERS, "dropout needs solver='adam'"),
        (MLPRegressor(loss="poisson"), NUMBERS, "negative values"),
        (MLPRegressor(early_stopping=True, validation_fraction=0), NUMBERS, "too small"),
        (MLPClassifier(), np.c_[CLASSES, CLASSES], "only 0 and 1"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_assigned_weights_are_used_if_they_have_the_right_shape():
    model = MLPRegressor(hidden_layer_sizes=(), max_iter=1).fit(X, NUMBERS)
    model.coefs_, model.intercepts_ = [np.arange(12).reshape(6, 2)[:, :1]], [[1]]
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), X @ np.arange(0, 12, 2) + 1)
    model.coefs_ = [np.ones((5, 1))]
    with pytest.raises(ValueError, match="have the shapes"):
        model.predict(X)
