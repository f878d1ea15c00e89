"""Kernel support vector machines."""

from functools import partial

from . import data
from .common import SIZES, Benchmark, find

LIBRARIES = ["fastml", "sklearn", "sklearnex"]


def rows(size, large):
    return 300 if size == "small" else large


class _Fit:
    """Fits on all but 500 rows of `load`, and scores on those."""

    params = [SIZES, LIBRARIES]
    name, options, large = "SVC", {}, 0

    def prepare(self, size, library):
        X, y = self.load(rows(size, self.large) + 500)
        self.held_out = X[:500], y[:500]
        return partial(find(f"{library}.svm.{self.name}")(**self.options).fit, X[500:], y[500:])

    def load(self, n_rows):
        return data.classes(n_rows, 20)

    def score(self, model):
        return model.score(*self.held_out)


class SVCFit(_Fit, Benchmark):
    """SVC fit, RBF kernel: 15,000 x 20, two noisy classes."""

    large = 15_000


class SVCFitHuge(_Fit, Benchmark):
    """SVC fit, RBF kernel: 100,000 x 20, two noisy classes."""

    large = 100_000
    number, repeat, timeout = 1, 1, 1800


class SVCFitImages(_Fit, Benchmark):
    """SVC fit, RBF kernel: 8,000 x 576 images, ten classes."""

    options, large = {"C": 10}, 8000

    def load(self, n_rows):
        return data.images(n_rows, 24)


class SVCFitText(_Fit, Benchmark):
    """SVC fit, linear kernel: 4,000 sparse documents, eight classes."""

    options, large = {"kernel": "linear"}, 4000

    def load(self, n_rows):
        return data.documents(n_rows)


class SVRFit(_Fit, Benchmark):
    """SVR fit, RBF kernel: 10,000 x 20."""

    name, large = "SVR", 10_000

    def load(self, n_rows):
        return data.table(n_rows, 20)


class OneClassSVMFit(_Fit, Benchmark):
    """OneClassSVM fit, RBF kernel: 20,000 x 20."""

    name, options, large = "OneClassSVM", {"nu": 0.1}, 20_000
    params = [SIZES, LIBRARIES[:2]]

    def score(self, model):
        return (model.predict(self.held_out[0]) == 1).mean()


class SVCPredict(Benchmark):
    """SVC predict, RBF kernel: 5,000 x 20 queries, five classes, fitted on as many rows."""

    params = [SIZES, LIBRARIES]
    name = "SVC"

    def load(self, n_rows):
        return data.classes(n_rows, 20, 5)

    def prepare(self, size, library):
        X, y = self.load(2 * rows(size, 5000))
        self.truth = y[1::2]
        model = find(f"{library}.svm.{self.name}")().fit(X[::2], y[::2])
        return partial(model.predict, X[1::2].copy())

    def score(self, predicted):
        return (predicted == self.truth).mean()


class SVRPredict(SVCPredict):
    """SVR predict, RBF kernel: 5,000 x 20 queries, fitted on as many rows."""

    name = "SVR"

    def load(self, n_rows):
        return data.table(n_rows, 20)

    def score(self, predicted):
        return 1 - ((predicted - self.truth) ** 2).mean() / self.truth.var()


class OneClassSVMPredict(SVCPredict):
    """OneClassSVM predict, RBF kernel: 5,000 x 20 queries, fitted on as many rows."""

    name = "OneClassSVM"
    params = [SIZES, LIBRARIES[:2]]

    def score(self, predicted):
        return (predicted == 1).mean()
