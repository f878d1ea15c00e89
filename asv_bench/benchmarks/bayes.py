"""Probabilistic models, decisions and resampling."""

from functools import partial

import numpy as np

from . import data
from .common import SIZES, Benchmark, find


class _Fit:
    params = [SIZES, ["fastml", "sklearn"]]
    path, options, large = "", {}, 100_000

    def load(self, n_rows):
        return data.classes(n_rows, 50, 10)

    def make(self, library):
        return find(f"{library}.{self.path}")(**self.options)

    def prepare(self, size, library):
        X, y = self.load(2 * (1000 if size == "small" else self.large))
        self.queries, self.truth = X[1::2].copy(), y[1::2]
        return partial(self.make(library).fit, X[::2].copy(), y[::2])

    def score(self, model):
        return model.score(self.queries, self.truth)


class _Predict:
    """Turns a benchmark of a fit into one of the fitted model, on as many new rows."""

    def prepare(self, size, library):
        self.model = super().prepare(size, library)()
        return partial(self.model.predict_proba, self.queries)

    def score(self, result):
        return super().score(self.model)


class LinearDiscriminantFit(_Fit, Benchmark):
    """LinearDiscriminantAnalysis fit: 100,000 x 50, 10 classes."""

    path = "discriminant_analysis.LinearDiscriminantAnalysis"


class LinearDiscriminantPredict(_Predict, LinearDiscriminantFit):
    """LinearDiscriminantAnalysis predict_proba: 100,000 x 50, 10 classes."""


class QuadraticDiscriminantFit(_Fit, Benchmark):
    """QuadraticDiscriminantAnalysis fit: 100,000 x 50, 10 classes."""

    path = "discriminant_analysis.QuadraticDiscriminantAnalysis"


class QuadraticDiscriminantPredict(_Predict, QuadraticDiscriminantFit):
    """QuadraticDiscriminantAnalysis predict_proba: 100,000 x 50, 10 classes."""


class GaussianNBFit(_Fit, Benchmark):
    """GaussianNB fit: 100,000 x 50, 10 classes."""

    path = "naive_bayes.GaussianNB"


class GaussianNBPredict(_Predict, GaussianNBFit):
    """GaussianNB predict_proba: 100,000 x 50, 10 classes."""


class MultinomialNBFit(_Fit, Benchmark):
    """MultinomialNB fit: 100,000 sparse documents, 8 classes."""

    path = "naive_bayes.MultinomialNB"

    def load(self, n_rows):
        return data.documents(n_rows)


class MultinomialNBPredict(_Predict, MultinomialNBFit):
    """MultinomialNB predict_proba: 100,000 sparse documents, 8 classes."""


class BernoulliNBFit(_Fit, Benchmark):
    """BernoulliNB fit: 100,000 sparse documents, 8 classes."""

    path = "naive_bayes.BernoulliNB"

    def load(self, n_rows):
        return data.documents(n_rows)


class BernoulliNBPredict(_Predict, BernoulliNBFit):
    """BernoulliNB predict_proba: 100,000 sparse documents, 8 classes."""


class CategoricalNBFit(_Fit, Benchmark):
    """CategoricalNB fit: 100,000 x 50, 6 categories, 10 classes."""

    path = "naive_bayes.CategoricalNB"

    def load(self, n_rows):
        X, y = super().load(n_rows)
        return np.digitize(X, np.linspace(-1, 1, 5)), y


class CategoricalNBPredict(_Predict, CategoricalNBFit):
    """CategoricalNB predict_proba: 100,000 x 50, 6 categories, 10 classes."""


class GaussianMixtureFit(_Fit, Benchmark):
    """GaussianMixture fit, 20 steps: 30,000 x 12, 12 full covariances."""

    path = "mixture.GaussianMixture"
    options, large = {"n_components": 12, "max_iter": 20, "tol": 0, "random_state": 0}, 30_000

    def load(self, n_rows):
        return data.blobs(n_rows, 12, 12)


class GaussianMixturePredict(_Predict, GaussianMixtureFit):
    """GaussianMixture predict_proba: 30,000 x 12, 12 full covariances."""


class MinimumRiskFit(_Fit, Benchmark):
    """MinimumRiskClassifier fit around GaussianNB: 100,000 x 50, 10 classes."""

    params = [SIZES, ["fastml"]]
    path = "naive_bayes.GaussianNB"

    def make(self, library):
        wrap = find("fastml.decision.MinimumRiskClassifier")
        return wrap(super().make(library), abstain_cost=0.85, priors=np.full(10, 0.1))


class MinimumRiskPredict(MinimumRiskFit):
    """MinimumRiskClassifier predict around GaussianNB: 100,000 x 50, 10 classes."""

    def prepare(self, size, library):
        return partial(super().prepare(size, library)().predict, self.queries)

    def score(self, actions):
        return np.mean(actions == self.truth)


class Bootstrap(Benchmark):
    """bootstrap of each library's GaussianNB, 50 refits: 20,000 x 50."""

    params = [SIZES, ["fastml", "sklearn"]]

    def prepare(self, size, library):
        X, y = data.classes(300 if size == "small" else 20_000, 50)
        model = find(f"{library}.naive_bayes.GaussianNB")()
        return self.resampler(model, X, y, n_resamples=50, random_state=0)

    def resampler(self, model, X, y, **options):
        return partial(find("fastml.evaluation.bootstrap"), model, X, y, **options)

    def score(self, result):
        return result.estimate


class BiasVariance(Bootstrap):
    """bias_variance of each library's GaussianNB, 50 refits: 10,000 x 50."""

    def resampler(self, model, X, y, **options):
        halves = X[::2], y[::2], X[1::2].copy(), y[1::2]
        return partial(find("fastml.evaluation.bias_variance"), model, *halves, **options)

    def score(self, result):
        return -result.loss
