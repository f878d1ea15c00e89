"""Kernel methods other than support vector machines. All use the RBF kernel unless they say so."""

from functools import partial

import numpy as np

from . import data
from .common import SIZES, Benchmark, find


class _Fit:
    params = [SIZES, ["fastml"]]
    path, options, large = "", {}, 0

    def load(self, n_rows):
        return data.classes(n_rows, 20)

    def prepare(self, size, library):
        X, y = self.load(2 * (300 if size == "small" else self.large))
        self.queries, self.truth = X[1::2].copy(), y[1::2]
        return partial(find(f"{library}.{self.path}")(**self.options).fit, X[::2].copy(), y[::2])

    def score(self, model):
        return model.score(self.queries, self.truth)


class _Apply:
    """Turns a benchmark of a fit into one of the fitted model, on as many new rows."""

    method = "predict"

    def prepare(self, size, library):
        self.model = super().prepare(size, library)()
        return partial(getattr(self.model, self.method), self.queries)

    def score(self, result):
        return super().score(self.model)


class KernelRidgeFit(_Fit, Benchmark):
    """KernelRidge fit, RBF kernel: 6,000 x 20."""

    params = [SIZES, ["fastml", "sklearn"]]
    path, options, large = "kernel_ridge.KernelRidge", {"kernel": "rbf"}, 6000

    def load(self, n_rows):
        return data.table(n_rows, 20)


class KernelRidgePredict(_Apply, KernelRidgeFit):
    """KernelRidge predict, RBF kernel: 6,000 x 20 queries, fitted on as many rows."""


class KernelPCAFit(_Fit, Benchmark):
    """KernelPCA fit, RBF kernel: 6,000 x 20, five components."""

    params = [SIZES, ["fastml", "sklearn"]]
    path, options, large = "decomposition.KernelPCA", {"n_components": 5, "kernel": "rbf"}, 6000

    def score(self, model):
        return np.sum(model.eigenvalues_)


class KernelPCATransform(_Apply, KernelPCAFit):
    """KernelPCA transform, RBF kernel: 6,000 x 20 rows, fitted on as many, five components."""

    method = "transform"


class KernelKMeansFit(_Fit, Benchmark):
    """KernelKMeans fit, RBF kernel: 20,000 x 20, eight clusters."""

    path, options, large = "cluster.KernelKMeans", {"random_state": 0}, 20_000

    def load(self, n_rows):
        return data.blobs(n_rows, 20, 8)

    def score(self, model):
        return -model.inertia_


class KernelKMeansPredict(_Apply, KernelKMeansFit):
    """KernelKMeans predict, RBF kernel: 20,000 x 20 queries, fitted on as many rows."""


class KernelPerceptronFit(_Fit, Benchmark):
    """KernelPerceptron fit, RBF kernel: 20,000 x 20, ten epochs, averaged."""

    path, large = "kernel_methods.KernelPerceptron", 20_000
    options = {"max_iter": 10, "average": True, "random_state": 0}


class KernelPerceptronPredict(_Apply, KernelPerceptronFit):
    """KernelPerceptron predict, RBF kernel: 20,000 x 20 queries, fitted on as many rows."""


class KernelLogisticFit(_Fit, Benchmark):
    """KernelLogisticRegression fit, RBF kernel: 4,000 x 20, two classes."""

    path, large = "kernel_methods.KernelLogisticRegression", 4000


class KernelLogisticPredict(_Apply, KernelLogisticFit):
    """KernelLogisticRegression predict_proba, RBF kernel: 4,000 x 20, fitted on as many rows."""

    method = "predict_proba"


class KernelNeighborsPredict(_Apply, _Fit, Benchmark):
    """KernelNeighborsClassifier predict, cubic kernel: 10,000 x 20 queries among as many rows."""

    path, large = "kernel_methods.KernelNeighborsClassifier", 10_000
    options = {"kernel": "poly", "coef0": 1}
