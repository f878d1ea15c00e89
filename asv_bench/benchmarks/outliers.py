"""Outlier detectors, beside the same scores made with scikit-learn."""

import numpy as np
from sklearn.metrics import roc_auc_score

from . import data
from .common import CORES, SIZES, Benchmark, find


class Detection(Benchmark):
    """Fits and then scores rows, 1% of them displaced. Rated by the area under the ROC curve."""

    params = [SIZES, ["fastml", "sklearn"]]

    def rows(self, size, n_rows, n_features):
        X, _ = data.blobs({"small": 1000, "large": n_rows}[size], n_features, 8)
        X[::100] += 8 * np.random.default_rng(0).normal(size=X[::100].shape)
        return X

    def score(self, scores):
        return roc_auc_score(np.arange(len(scores)) % 100 > 0, scores)


def detect(name, X, **params):
    model = find(f"fastml.outliers.{name}")(**params)
    return lambda: model.fit(X).score_samples(X)


class ZScores(Detection):
    """ZScoreDetector: robust fit and scores of 1,000,000 x 16 blobs."""

    def prepare(self, size, library):
        X = self.rows(size, 1_000_000, 16)
        if library == "fastml":
            return detect("ZScoreDetector", X, robust=True)
        scaler = find("sklearn.preprocessing.RobustScaler")()
        return lambda: -abs(scaler.fit_transform(X)).max(axis=1)


class CentreDistances(Detection):
    """ClusterDetector: fit and scores with 8 centres on 200,000 x 16 blobs."""

    def prepare(self, size, library):
        X = self.rows(size, 200_000, 16)
        if library == "fastml":
            return detect("ClusterDetector", X, random_state=0)
        model = find("sklearn.cluster.KMeans")(random_state=0)
        return lambda: -model.fit_transform(X).min(axis=1)


class NeighbourRatios(Detection):
    """OutliernessRatio: fit and scores of 100,000 x 4 blobs, beside LocalOutlierFactor."""

    def prepare(self, size, library):
        X = self.rows(size, 100_000, 4)
        if library == "fastml":
            return detect("OutliernessRatio", X)
        model = find("sklearn.neighbors.LocalOutlierFactor")(novelty=True, n_jobs=CORES)
        return lambda: model.fit(X).score_samples(X)
