"""Decision trees, forests and AdaBoost."""

from functools import partial

import numpy as np

from . import data
from .common import SIZES, Benchmark, find

WITH_INTEL = [SIZES, ["fastml", "sklearn", "sklearnex"]]
FOREST = {"n_estimators": 50, "n_jobs": -1}


class _Fit:
    """Fits on the rows of `load`, and scores on others."""

    params = [SIZES, ["fastml", "sklearn"]]
    name, options, large = "", {}, 20_000

    def load(self, n_rows, seed=0):
        return (data.table if "Regressor" in self.name else data.classes)(n_rows, 20, seed=seed)

    def prepare(self, size, library):
        n_rows = 300 if size == "small" else self.large
        self.held_out = self.load(min(n_rows, 20_000), seed=1)
        model = find(f"{library}.{self.name}")(random_state=0, **self.options)
        return partial(model.fit, *self.load(n_rows))

    def score(self, model):
        return model.score(*self.held_out)


class _Predict(_Fit):
    """Predicts the held-out rows."""

    def prepare(self, size, library):
        self.model = super().prepare(size, library)()
        return partial(self.model.predict, self.held_out[0])

    def score(self, _):
        return super().score(self.model)


class TreeFit(_Fit, Benchmark):
    """DecisionTreeClassifier fit: 100,000 x 20 continuous columns, two noisy classes."""

    name, large = "tree.DecisionTreeClassifier", 100_000


class TreeFitImages(_Fit, Benchmark):
    """DecisionTreeClassifier fit, entropy: 20,000 digit images of 64 coarse pixels."""

    name, options = "tree.DecisionTreeClassifier", {"criterion": "entropy"}

    def load(self, n_rows, seed=0):
        X, y = data.images(n_rows, seed=seed)
        return np.rint(16 * X), y


class TreeFitSparse(_Fit, Benchmark):
    """DecisionTreeClassifier fit: 10,000 sparse documents over 20,000 words."""

    name, large = "tree.DecisionTreeClassifier", 10_000

    def load(self, n_rows, seed=0):
        return data.documents(n_rows, seed=seed)


class TreeRegressorFit(_Fit, Benchmark):
    """DecisionTreeRegressor fit: 100,000 x 20."""

    name, large = "tree.DecisionTreeRegressor", 100_000


class ObliqueTreeFit(_Fit, Benchmark):
    """ObliqueTreeClassifier fit: 20,000 x 20."""

    name, params = "tree.ObliqueTreeClassifier", [SIZES, ["fastml"]]


class ForestFit(_Fit, Benchmark):
    """RandomForestClassifier fit, 50 trees: 20,000 x 20, two noisy classes."""

    name, options, params = "ensemble.RandomForestClassifier", FOREST, WITH_INTEL


class ForestRegressorFit(_Fit, Benchmark):
    """RandomForestRegressor fit, 50 trees: 10,000 x 20."""

    name, options, params, large = "ensemble.RandomForestRegressor", FOREST, WITH_INTEL, 10_000


class ExtraTreesFit(_Fit, Benchmark):
    """ExtraTreesClassifier fit, 50 trees: 20,000 x 20."""

    name, options = "ensemble.ExtraTreesClassifier", FOREST


class ExtraTreesRegressorFit(_Fit, Benchmark):
    """ExtraTreesRegressor fit, 50 trees: 20,000 x 20."""

    name, options = "ensemble.ExtraTreesRegressor", FOREST


class AdaBoostFit(_Fit, Benchmark):
    """AdaBoostClassifier fit, 50 stumps: 20,000 x 20."""

    name = "ensemble.AdaBoostClassifier"


class AdaBoostRegressorFit(_Fit, Benchmark):
    """AdaBoostRegressor fit, 50 trees of depth 3: 10,000 x 20."""

    name, large = "ensemble.AdaBoostRegressor", 10_000


class TreePredict(_Predict, Benchmark):
    """DecisionTreeClassifier predict: 20,000 x 20."""

    name = "tree.DecisionTreeClassifier"


class ForestPredict(_Predict, Benchmark):
    """RandomForestClassifier predict, 50 trees: 20,000 x 20."""

    name, options, params = "ensemble.RandomForestClassifier", FOREST, WITH_INTEL


class AdaBoostPredict(_Predict, Benchmark):
    """AdaBoostClassifier predict, 50 stumps: 20,000 x 20."""

    name = "ensemble.AdaBoostClassifier"


class ForestPredictOneRow(_Predict, Benchmark):
    """RandomForestClassifier predict of one row: 100 trees grown on 10,000 x 20."""

    name, params, large = "ensemble.RandomForestClassifier", WITH_INTEL, 10_000

    def prepare(self, size, library):
        super().prepare(size, library)
        return partial(self.model.predict, self.held_out[0][:1])
