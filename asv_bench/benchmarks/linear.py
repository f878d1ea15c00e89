from abc import abstractmethod

import numpy as np

from .common import SIZES, Benchmark, find
from .data import classes, documents, table

ALONE = [SIZES, ["fastml"]]


def five_classes(n_rows, n_features):
    return classes(n_rows, n_features, 5)


def counts(n_rows, n_features):
    X, y = table(n_rows, n_features)
    return X, np.random.default_rng(0).poisson(np.exp(y / 2))


class Fit(Benchmark):
    params = [SIZES, ["fastml", "sklearn"]]

    @abstractmethod
    def case(self):
        """Return the estimator's path and parameters, and the data's maker and large shape."""

    def prepare(self, size, library):
        path, params, make, shape = self.case()
        self.X, self.y = make(*(shape if size == "large" else (300, min(shape[1], 20))))
        self.model = find(f"{library}.{path}")(**params)
        return lambda: self.model.fit(self.X, self.y)

    def score(self, model):
        return model.score(self.X, self.y)


class LinearRegressionFit(Fit):
    """LinearRegression fit, 200,000 x 100."""

    def case(self):
        return "linear_model.LinearRegression", {}, table, (200_000, 100)


class RidgeFit(Fit):
    """Ridge fit, 200,000 x 100."""

    def case(self):
        return "linear_model.Ridge", {}, table, (200_000, 100)


class SparseRidgeFit(Fit):
    """Ridge fit, 50,000 sparse documents."""

    def case(self):
        return "linear_model.Ridge", {}, documents, (50_000, 20_000)


class RidgeCVFit(Fit):
    """RidgeCV fit by leave-one-out, 100,000 x 100."""

    def case(self):
        return "linear_model.RidgeCV", {}, table, (100_000, 100)


class RidgeClassifierFit(Fit):
    """RidgeClassifier fit, 200,000 x 100, 5 classes."""

    def case(self):
        return "linear_model.RidgeClassifier", {}, five_classes, (200_000, 100)


class LassoFit(Fit):
    """Lasso fit, 20,000 x 1,000."""

    def case(self):
        return "linear_model.Lasso", {"alpha": 0.01}, table, (20_000, 1_000)


class ElasticNetFit(Fit):
    """ElasticNet fit, 50,000 sparse documents."""

    def case(self):
        return "linear_model.ElasticNet", {"alpha": 0.0001}, documents, (50_000, 20_000)


class LassoCVFit(Fit):
    """LassoCV fit, 100 penalties and 5 folds, 20,000 x 200."""

    def case(self):
        return "linear_model.LassoCV", {}, table, (20_000, 200)


class LogisticFit(Fit):
    """LogisticRegression fit, 200,000 x 100."""

    def case(self):
        return "linear_model.LogisticRegression", {"max_iter": 1000}, classes, (200_000, 100)


class SoftmaxFit(Fit):
    """LogisticRegression fit, 50,000 sparse documents of 8 topics."""

    def case(self):
        return "linear_model.LogisticRegression", {"max_iter": 1000}, documents, (50_000, 20_000)


class L1LogisticFit(Fit):
    """LogisticRegression fit with an L1 penalty, 20,000 x 100."""

    def case(self):
        return (
            "linear_model.LogisticRegression",
            {"l1_ratio": 1, "solver": "liblinear"},
            classes,
            (20_000, 100),
        )


class HuberFit(Fit):
    """HuberRegressor fit, 100,000 x 30."""

    def case(self):
        return "linear_model.HuberRegressor", {}, table, (100_000, 30)


class HuberNearlySquareFit(Fit):
    """HuberRegressor fit, 300 x 200."""

    def case(self):
        return "linear_model.HuberRegressor", {}, table, (300, 200)


class QuantileFit(Fit):
    """QuantileRegressor fit at the median, 5,000 x 10."""

    def case(self):
        return "linear_model.QuantileRegressor", {"alpha": 0}, table, (5_000, 10)


class PoissonFit(Fit):
    """PoissonRegressor fit, 200,000 x 50."""

    def case(self):
        return "linear_model.PoissonRegressor", {"alpha": 0.001}, counts, (200_000, 50)


class PerceptronFit(Fit):
    """Perceptron fit, 20 epochs, 100,000 x 50, 5 classes."""

    def case(self):
        return "linear_model.Perceptron", {"max_iter": 20, "tol": None}, five_classes, (100_000, 50)


class SGDClassifierFit(Fit):
    """SGDClassifier fit, 50,000 sparse documents of 8 topics."""

    def case(self):
        return "linear_model.SGDClassifier", {"random_state": 0}, documents, (50_000, 20_000)


class SGDRegressorFit(Fit):
    """SGDRegressor fit, 200,000 x 50."""

    def case(self):
        return "linear_model.SGDRegressor", {"random_state": 0}, table, (200_000, 50)


class ChebyshevFit(Fit):
    """ChebyshevRegressor fit, 100,000 x 20."""

    params = ALONE

    def case(self):
        return "linear_model.ChebyshevRegressor", {}, table, (100_000, 20)


class OrdinalFit(Fit):
    """OrdinalRegression fit, 200,000 x 50, 5 classes."""

    params = ALONE

    def case(self):
        return "linear_model.OrdinalRegression", {}, five_classes, (200_000, 50)


class RankerFit(Fit):
    """PairwiseRanker fit, 10,000 x 30 in one group of 5 grades."""

    params = ALONE

    def case(self):
        return "linear_model.PairwiseRanker", {}, five_classes, (10_000, 30)


class LinearSVCFit(Fit):
    """LinearSVC fit, 50,000 sparse documents of 8 topics."""

    def case(self):
        return "svm.LinearSVC", {"random_state": 0}, documents, (50_000, 20_000)


class LinearSVRFit(Fit):
    """LinearSVR fit, 50,000 x 30."""

    def case(self):
        return "svm.LinearSVR", {"random_state": 0}, table, (50_000, 30)


class LinearSVRSmallFit(Fit):
    """LinearSVR fit, 2,000 x 30."""

    def case(self):
        return "svm.LinearSVR", {"random_state": 0}, table, (2_000, 30)


class LogisticPredict(Fit):
    """LogisticRegression predict_proba, 200,000 x 100, 5 classes."""

    def case(self):
        return "linear_model.LogisticRegression", {}, five_classes, (200_000, 100)

    def prepare(self, size, library):
        model = super().prepare(size, library)()
        return lambda: model.predict_proba(self.X)

    def score(self, chances):
        return np.mean(chances.argmax(axis=1) == self.y)


class RidgePredictOneRow(Fit):
    """Ridge predict, 300 calls of one row of 100 columns."""

    def case(self):
        return "linear_model.Ridge", {}, table, (300, 100)

    def prepare(self, size, library):
        model = super().prepare(size, library)()
        return lambda: [model.predict(row[None])[0] for row in self.X]

    def score(self, predicted):
        return -np.mean((predicted - self.y) ** 2)


class LassoPath(Benchmark):
    """lasso_path, 100 penalties, 500 x 3,000."""

    params = [SIZES, ["fastml", "sklearn"]]

    def prepare(self, size, library):
        self.X, self.y = table(*{"small": (100, 20), "large": (500, 3000)}[size])
        path = find(f"{library}.linear_model.lasso_path")
        return lambda: path(self.X, self.y, eps=0.01)

    def score(self, path):
        alpha, coef = path[0][-1], path[1][:, -1]
        return -np.mean((self.X @ coef - self.y) ** 2) / 2 - alpha * abs(coef).sum()


class StepwiseFit(Benchmark):
    """Forward selection of at most 5 of 60 columns by 5-fold validation error, 5,000 rows."""

    params = [SIZES, ["fastml", "sklearn"]]

    def prepare(self, size, library):
        self.X, self.y = table(*{"small": (100, 6), "large": (5000, 60)}[size])
        self.regression = find(f"{library}.linear_model.LinearRegression")()
        if library == "fastml":
            kind = find("fastml.feature_selection.StepwiseSelector")
            selector = kind(criterion="validation", max_features=5)
        else:
            kind = find("sklearn.feature_selection.SequentialFeatureSelector")
            selector = kind(self.regression, n_features_to_select=5)
        return lambda: selector.fit(self.X, self.y)

    def score(self, selector):
        X = selector.transform(self.X)
        return self.regression.fit(X, self.y).score(X, self.y)
