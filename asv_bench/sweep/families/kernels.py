"""Kernel machines. Their fits cost the square or the cube of the rows, so most get fewer."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.metaestimators import available_if

from asv_bench.sweep.subject import estimator
from asv_bench.sweep.tables import non_negative

SPARSE = {"columns": (200,), "forms": ("sparse",)}
WIDE = {"columns": (200,)}
ANY_ROWS = {"large": 100_000, "power": 1}  # scikit-learn would form the matrix: 80 GB
square = partial(estimator, large=5_000, model_rows=1_000, power=2)
cube = partial(estimator, large=2_000, model_rows=1_000, power=3)


class OnExactFeatures(BaseEstimator):
    """A linear learner on a Nystroem map of every row, which is the RBF kernel's exact one."""

    def __init__(self, learner):
        self.learner = learner

    def fit(self, X, y):
        self.pipeline_ = make_pipeline(Nystroem(n_components=X.shape[0]), self.learner).fit(X, y)
        return self

    def predict(self, X):
        return self.pipeline_.predict(X)

    @available_if(lambda self: hasattr(self.learner, "decision_function"))
    def decision_function(self, X):
        return self.pipeline_.decision_function(X)

    @available_if(lambda self: hasattr(self.learner, "predict_proba"))
    def predict_proba(self, X):
        return self.pipeline_.predict_proba(X)


class CubicNeighbors(BaseEstimator):
    """Neighbours by the distances that the cubic kernel's matrix gives."""

    def fit(self, X, y):
        self.X_, self.own_ = X, self._own(X)
        self.voters_ = KNeighborsClassifier(metric="precomputed").fit(self._squares(X), y)
        return self

    def predict(self, X):
        return self.voters_.predict(self._squares(X))

    def predict_proba(self, X):
        return self.voters_.predict_proba(self._squares(X))

    def _own(self, X):
        return ((X * X).mean(axis=1) + 1) ** 3

    def _squares(self, X):
        return np.maximum(self._own(X)[:, None] + self.own_ - 2 * polynomial_kernel(X, self.X_), 0)


def on_exact_features(learner):
    return {"peer": partial(OnExactFeatures, learner), "peer_params": {}}


def with_income(X):
    return X * np.append(3e4, np.ones(X.shape[1] - 1))


def inverse(model, table):
    return model.inverse_transform(table.X[:, :5])


def svc(setting, **params):
    return square("svm.SVC", setting, params=params)


def ridge(setting, options=None, **params):
    return cube("kernel_ridge.KernelRidge", setting, params=params, **options or {})


def pca(setting, options=None, **params):
    params = {"n_components": 5, "kernel": "rbf"} | params
    return square("decomposition.KernelPCA", setting, params=params, **options or {})


SUBJECTS = [
    square("svm.SVC"),
    square("svm.SVC", "100,000 rows", large=100_000, peer=None),
    square("svm.SVC", "30 classes", classes=30),
    square("svm.SVC", "weights", weighted=True),
    square(
        "svm.SVC",
        "linear",
        params={"kernel": "linear"},
        forms=("float64", "sparse"),
        columns=(10, 200),
    ),
    square("svm.SVC", "linear, 10 classes", params={"kernel": "linear"}, classes=10),
    # Beside such a column, scikit-learn's solver takes far too long to wait for.
    square(
        "svm.SVC", "linear, unscaled", params={"kernel": "linear"}, content=with_income, peer=None
    ),
    svc("poly", kernel="poly"),
    svc("sigmoid", kernel="sigmoid"),
    svc("callable", kernel=rbf_kernel),
    square(
        "svm.SVC",
        "precomputed",
        params={"kernel": "precomputed"},
        content=rbf_kernel,
        model_rows=5_000,
    ),
    svc("C=100", C=100),
    svc("probability", probability=True),
    square("svm.SVR"),
    square("svm.SVR", "linear", params={"kernel": "linear"}),
    square("svm.SVR", "C=30, weights", params={"C": 30}, weighted=True),
    square("svm.OneClassSVM"),
    square("svm.OneClassSVM", "nu=0.02", params={"nu": 0.02}),
    cube("kernel_ridge.KernelRidge"),
    ridge("100,000 rows", ANY_ROWS | {"peer": None}),
    ridge("rbf", {"forms": ("float64", "float32", "sparse"), "columns": (10, 200)}, kernel="rbf"),
    ridge("poly, weights", {"weighted": True}, kernel="poly"),
    ridge("laplacian", kernel="laplacian"),
    ridge("cosine", SPARSE, kernel="cosine"),
    ridge("chi2", {"content": non_negative}, kernel="chi2", gamma=0.1),
    cube("decomposition.KernelPCA", large=1_000),
    pca("linear, 100,000 rows", ANY_ROWS | {"peer": None}, kernel="linear"),
    pca("linear", WIDE | {"forms": ("float64", "sparse"), "large": 3_000}, kernel="linear"),
    pca("rbf", {"forms": ("float64", "float32", "sparse"), "columns": (10, 200), "large": 3_000}),
    pca("rbf, 50 components", {"large": 2_000, "power": 3}, n_components=50),
    pca("rbf, all components", {"large": 1_000, "power": 3}, n_components=None),
    pca(
        "inverse",
        {"large": 2_000, "power": 3, "more": {"inverse_transform": inverse}},
        fit_inverse_transform=True,
    ),
    square(
        "cluster.KernelKMeans", large=2_000, model_rows=300, **on_exact_features(KMeans(n_init=3))
    ),
    square("cluster.KernelKMeans", "50 clusters", params={"n_clusters": 50}, peer=None),
    square(
        "kernel_methods.KernelPerceptron",
        params={"max_iter": 5, "average": True},
        large=2_000,
        model_rows=300,
        **on_exact_features(SGDClassifier("perceptron", max_iter=5, average=True)),
    ),
    cube(
        "kernel_methods.KernelLogisticRegression",
        large=1_500,
        model_rows=300,
        **on_exact_features(LogisticRegression()),
    ),
    cube(
        "kernel_methods.KernelLogisticRegression",
        "10 classes",
        classes=10,
        large=1_500,
        model_rows=300,
        **on_exact_features(LogisticRegression()),
    ),
    estimator(
        "kernel_methods.KernelLogisticRegression",
        "linear",
        params={"kernel": "linear"},
        peer=LogisticRegression,
        peer_params={},
    ),
    estimator(
        "kernel_methods.KernelNeighborsClassifier",
        peer=KNeighborsClassifier,
        methods=("predict",),
        large=10_000,
        model_rows=1_000,
    ),
    estimator(
        "kernel_methods.KernelNeighborsClassifier",
        "100,000 rows",
        peer=KNeighborsClassifier,
        methods=("predict_proba", "kneighbors"),
        model_rows=300,
    ),
    square(
        "kernel_methods.KernelNeighborsClassifier",
        "poly",
        params={"kernel": "poly", "gamma": "auto", "coef0": 1},
        peer=CubicNeighbors,
        peer_params={},
    ),
]
