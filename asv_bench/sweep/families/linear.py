"""Linear models, linear support vector machines and the selection of columns."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from sklearn import feature_selection, linear_model

from asv_bench.benchmarks.common import find
from asv_bench.sweep.subject import METHODS, Subject, estimator, function

ARRAYS = ("float64", "float32", "sparse")
# All linear models predict by the same code, so only the first of each kind times that in full.
FIT = {"methods": (), "forms": ARRAYS}
BOTH = {"methods": (), "columns": (10, 200), "forms": ("float64", "sparse")}
WIDE = {"methods": (), "columns": (200,), "forms": ("float64", "sparse")}
TEXT = WIDE | {
    "forms": ("sparse",),
    "large": 5_000,
}  # few enough rows for the columns to outnumber them
EPOCHS = {"max_iter": 3, "tol": None}
L1 = {"l1_ratio": 1, "C": 0.1}


def model(name, setting="", **options):
    return estimator(f"linear_model.{name}", setting, **options)


def with_targets(subject, change):
    """Return the subject on tables whose y is `change(y)`."""

    def changed(calls):
        return lambda table: calls(table._replace(y=change(table.y)))

    return replace(subject, ours=changed(subject.ours), peer=changed(subject.peer))


def several(y):
    return np.column_stack([np.sin(k * y) for k in range(1, 6)])


def counted(y):
    return np.random.default_rng(3).poisson(np.exp(y / 2))


def go_on(model, table):
    return model.partial_fit(table.X, table.y)


def minimax_program(table):
    rows, level = sparse.csr_array(table.X), np.ones((len(table.y), 1))
    sides = sparse.block_array([[rows, level, -level], [-rows, -level, -level]])
    costs = np.append(np.zeros(rows.shape[1] + 1), 1)
    return {"fit": partial(linprog, costs, sides, np.r_[table.y, -table.y], bounds=(None, None))}


def our_ranker(table):
    data = table.X, table.y, None, np.arange(len(table.y)) // 10
    ranker = find("fastml.linear_model.PairwiseRanker")().fit(*data)
    return {name: partial(getattr(ranker, name), *data) for name in ("fit", "score")}


def logistic_on_differences(table):
    def fit():
        first, second = (
            np.arange(0, len(table.y), 10)[:, None] + at for at in np.triu_indices(10, 1)
        )
        gaps = table.y[first.ravel()] - table.y[second.ravel()]
        first, second = first.ravel()[gaps != 0], second.ravel()[gaps != 0]
        peer = linear_model.LogisticRegression(fit_intercept=False)
        return peer.fit(table.X[first] - table.X[second], gaps[gaps != 0] > 0)

    return {"fit": fit}


def stepwise(setting, direction, criterion, **options):
    params = {"direction": direction, "criterion": criterion, "max_features": 3}
    path = "feature_selection.StepwiseSelector"
    peer = partial(feature_selection.SequentialFeatureSelector, linear_model.LinearRegression())
    # Its worker processes would outlive a peer that is stopped.
    theirs = {"direction": direction, "n_features_to_select": 3, "n_jobs": 1}
    options |= {"params": params, "peer": peer, "peer_params": theirs, "model_rows": 300}
    return estimator(path, setting, **options)


def scores(setting, peer, classes):
    path, peer = "feature_selection.signal_to_noise", f"sklearn.feature_selection.{peer}"
    return function(
        path, lambda f, t: f(t.X, t.y), setting, peer=peer, classes=classes, forms=ARRAYS
    )


SUBJECTS = [
    model("LinearRegression"),
    model("LinearRegression", "weights", weighted=True, methods=()),
    model("LinearRegression", "positive", params={"positive": True}, columns=(10, 200), methods=()),
    model("LinearRegression", "more columns than rows", **TEXT),
    model("Ridge", **FIT),
    model("Ridge", "more columns than rows", **TEXT),
    with_targets(model("Ridge", "5 targets", columns=(10, 200), forms=ARRAYS), several),
    model("Ridge", "positive", params={"positive": True}, **WIDE),
    # Leaving out rows of wide sparse data decomposes a square matrix, of the rows or the columns.
    model("RidgeCV", methods=(), forms=("float64", "float32")),
    model("RidgeCV", "sparse", **TEXT | {"large": 1_500, "power": 3}),
    model("RidgeCV", "5 folds", params={"cv": 5}, methods=()),
    model("RidgeClassifier", classes=5, **FIT),
    model("Lasso", params={"alpha": 0.003}, **FIT),
    model(
        "Lasso", "positive", params={"alpha": 0.003, "positive": True}, weighted=True, methods=()
    ),
    model("ElasticNet", params={"alpha": 0.001}, **FIT),
    model("LassoCV", params={"alphas": 10, "eps": 0.01, "cv": 3}, **BOTH),
    function(
        "linear_model.lasso_path",
        lambda path, table: path(table.X, table.y, alphas=10, eps=0.01),
        forms=ARRAYS,
    ),
    model("LogisticRegression", methods=(*METHODS, "predict_log_proba")),
    model(
        "LogisticRegression",
        "10 classes",
        classes=10,
        **BOTH | {"forms": ARRAYS, "methods": METHODS},
    ),
    model("LogisticRegression", "100 classes", classes=100, forms=("float64", "float32")),
    model("LogisticRegression", "no penalty", params={"C": np.inf}, weighted=True, methods=()),
    model("LogisticRegression", "l1", params=L1 | {"solver": "liblinear"}, **BOTH),
    model(
        "LogisticRegression", "l1, 5 classes", params=L1 | {"solver": "saga"}, classes=5, methods=()
    ),
    with_targets(model("PoissonRegressor", params={"alpha": 0.001}, **BOTH), counted),
    model("HuberRegressor", **BOTH),
    model("QuantileRegressor", params={"alpha": 0.001}, methods=(), forms=ARRAYS, columns=(10,)),
    # The simplex method's steps each cost the square of the columns.
    model(
        "QuantileRegressor", "wide", params={"alpha": 0.001}, **WIDE | {"large": 1_000, "power": 2}
    ),
    replace(model("ChebyshevRegressor", peer=None, columns=(10,), **FIT), peer=minimax_program),
    model(
        "OrdinalRegression",
        peer="sklearn.linear_model.LogisticRegression",
        classes=5,
        **BOTH | {"methods": METHODS},
    ),
    Subject(
        "linear_model.PairwiseRanker",
        our_ranker,
        logistic_on_differences,
        columns=(10, 60),
        forms=("float64", "sparse"),
        classes=5,
    ),
    model("SGDClassifier", params=EPOCHS, more={"partial_fit": go_on}, **FIT),
    model(
        "SGDClassifier", "log loss, 10 classes", params=EPOCHS | {"loss": "log_loss"}, classes=10
    ),
    model(
        "SGDClassifier",
        "elastic net, averaged",
        params=EPOCHS | {"penalty": "elasticnet", "average": True},
        **WIDE,
    ),
    model(
        "SGDClassifier",
        "early stopping",
        params={"early_stopping": True},
        weighted=True,
        methods=(),
    ),
    model("SGDRegressor", params=EPOCHS, more={"partial_fit": go_on}, **BOTH),
    model("Perceptron", params=EPOCHS, **BOTH),
    estimator("svm.LinearSVC", **FIT),
    estimator("svm.LinearSVC", "hinge", params={"loss": "hinge"}, **BOTH),
    estimator("svm.LinearSVC", "l1", params={"penalty": "l1", "C": 0.1}, **WIDE),
    estimator("svm.LinearSVC", "10 classes", classes=10, weighted=True, methods=()),
    estimator("svm.LinearSVR", **BOTH),
    estimator("svm.LinearSVR", "squared", params={"loss": "squared_epsilon_insensitive"}, **WIDE),
    # Selection keeps a square matrix of the columns, too large for the wide sparse table.
    stepwise("", "forward", "validation", columns=(10,)),
    stepwise("backward by BIC", "backward", "bic"),
    scores("", "f_classif", 2),
    scores("30 classes", "f_classif", 30),
    scores("numeric", "f_regression", 0),
]
