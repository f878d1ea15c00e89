"""Neighbour search, from three dimensions to hundreds."""

import pickle
from abc import abstractmethod

import numpy as np

from . import data
from .common import SIZES, Benchmark, find

TREES = {
    "fastml": "fastml.neighbors.KDTree",
    "sklearn": "sklearn.neighbors.KDTree",
    "scipy": "scipy.spatial.KDTree",
    "pykdtree": "pykdtree.kdtree.KDTree",
}


def cloud(n_points, seed=0):
    return data.blobs(n_points, 3, 50, seed=seed)[0]


def query(tree, library, queries, k):
    return tree.query(queries, k=k, **({"workers": -1} if library == "scipy" else {}))[0]


class TreeBuild(Benchmark):
    """Build a k-d tree of 2 million 3-D points."""

    params = [SIZES, list(TREES)]

    def prepare(self, size, library):
        build, points = find(TREES[library]), cloud({"small": 2000, "large": 2_000_000}[size])
        return lambda: build(points)

    def score(self, tree):
        return -tree.query(cloud(100, seed=1), k=3)[0].mean()


class TreeQuery(Benchmark):
    """Find the 10 nearest of 500,000 3-D points for 300,000 queries."""

    params = [SIZES, list(TREES)]

    def prepare(self, size, library):
        n_points, n_queries = {"small": (2000, 500), "large": (500_000, 300_000)}[size]
        tree, queries = find(TREES[library])(cloud(n_points)), cloud(n_queries, seed=1)
        return lambda: query(tree, library, queries, 10)

    def score(self, distances):
        return -distances.mean()


class TreeAtScale(Benchmark):
    """Build a k-d tree of 10 million 3-D points and answer 10 million queries."""

    params = [SIZES, ["fastml", "scipy", "pykdtree"]]
    repeat = 1
    timeout = 600

    def prepare(self, size, library):
        n_points = {"small": 10_000, "large": 10_000_000}[size]
        self.build, self.points = find(TREES[library]), cloud(n_points)
        queries = cloud(n_points, seed=1)
        return lambda: query(self.build(self.points), library, queries, 1)

    def score(self, distances):
        return -distances.mean()

    def track_index_size(self, size, library):
        if library == "pykdtree":  # does not pickle
            return float("nan")
        return len(pickle.dumps(self.build(self.points))) / self.points.nbytes

    track_index_size.unit = "times the data"


class _FitAndPredict(Benchmark):
    params = [SIZES, ["fastml", "sklearn"]]
    options = {"n_jobs": -1}

    @abstractmethod
    def load(self, is_large):
        """Return X and y."""

    def prepare(self, size, library):
        make = find(f"{library}.neighbors.{self.estimator}")
        X, y = self.load(size == "large")
        cut = 4 * len(y) // 5
        train, test, self.truth = (X[:cut], y[:cut]), X[cut:], y[cut:]
        return lambda: make(**self.options).fit(*train).predict(test)

    def score(self, predicted):
        if self.truth.dtype.kind == "f":
            return -np.nanmean((predicted - self.truth) ** 2)
        return np.mean(predicted == self.truth)


class ClassifyTable(_FitAndPredict):
    """Fit and predict KNeighborsClassifier on 60,000 rows of 16 columns."""

    params = [SIZES, ["fastml", "sklearn", "sklearnex"]]
    estimator = "KNeighborsClassifier"

    def load(self, is_large):
        return data.classes(60_000 if is_large else 600, 16)


class ClassifyImages(ClassifyTable):
    """Fit and predict KNeighborsClassifier on 25,000 images of 576 pixels."""

    def load(self, is_large):
        return data.images(25_000, side=24) if is_large else data.images(600)


class ClassifyText(_FitAndPredict):
    """Fit and predict KNeighborsClassifier by cosine on 15,000 sparse documents."""

    estimator, options = "KNeighborsClassifier", {"metric": "cosine", "n_jobs": -1}

    def load(self, is_large):
        return data.documents(15_000 if is_large else 300)


class Regress(_FitAndPredict):
    """Fit and predict KNeighborsRegressor on 200,000 rows of 6 columns."""

    estimator = "KNeighborsRegressor"

    def load(self, is_large):
        return data.table(200_000 if is_large else 600, 6)


class RadiusRegress(Regress):
    """Fit and predict RadiusNeighborsRegressor on 200,000 rows of 6 columns."""

    estimator, options = "RadiusNeighborsRegressor", {"radius": 0.8, "n_jobs": -1}


class RadiusClassify(_FitAndPredict):
    """Fit and predict RadiusNeighborsClassifier on 200,000 rows of 6 columns."""

    estimator = "RadiusNeighborsClassifier"
    options = {"radius": 0.8, "outlier_label": 0, "n_jobs": -1}

    def load(self, is_large):
        return data.classes(200_000 if is_large else 600, 6)


class Centroids(_FitAndPredict):
    """Fit and predict NearestCentroid on 500,000 rows of 50 columns in 20 classes."""

    estimator, options = "NearestCentroid", {}

    def load(self, is_large):
        return data.blobs(500_000 if is_large else 600, 50, 20)


class ClassifyOneRow(Benchmark):
    """Predict 200 rows, one a call, by KNeighborsClassifier on 50,000 rows of 6 columns."""

    params, n_columns = ClassifyTable.params, 6

    def prepare(self, size, library):
        X, y = data.classes({"small": 600, "large": 50_000}[size], self.n_columns)
        model = find(f"{library}.neighbors.KNeighborsClassifier")().fit(X, y)
        rows, self.truth = data.classes(200, self.n_columns, seed=1)
        return lambda: [model.predict(row[None]) for row in rows]

    def score(self, predicted):
        return np.mean(np.ravel(predicted) == self.truth)


class ClassifyOneWideRow(ClassifyOneRow):
    """Predict 200 rows, one a call, by KNeighborsClassifier on 50,000 rows of 100 columns."""

    n_columns = 100


class Graph(Benchmark):
    """Join 300,000 3-D points to their 15 nearest with KNeighborsTransformer."""

    params = [SIZES, ["fastml", "sklearn"]]

    def prepare(self, size, library):
        model = find(f"{library}.neighbors.KNeighborsTransformer")(n_neighbors=15, n_jobs=-1)
        points = cloud({"small": 600, "large": 300_000}[size])
        return lambda: model.fit_transform(points)

    def score(self, graph):
        return -graph.data.mean()


class OutlierFactor(Benchmark):
    """Fit LocalOutlierFactor on 40,000 rows of 8 columns."""

    params = ClassifyTable.params

    def prepare(self, size, library):
        model = find(f"{library}.neighbors.LocalOutlierFactor")(n_jobs=-1)
        X = data.table({"small": 600, "large": 40_000}[size], 8)[0]
        return lambda: model.fit(X)

    def score(self, model):
        return np.median(model.negative_outlier_factor_)
