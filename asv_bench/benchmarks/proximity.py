"""DBSCAN, linkage and consensus clustering."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from . import data
from .common import CORES, SIZES, Benchmark, find


def dbscan(library, X, eps, min_samples=5):
    """Return a call that gives the labels."""
    if library == "dbscan":
        run = find("dbscan.DBSCAN")
        return lambda: run(X, eps=eps, min_samples=min_samples)[0]
    model = find(f"{library}.cluster.DBSCAN")(eps, min_samples=min_samples, n_jobs=CORES)
    return lambda: model.fit_predict(X)


class Density(Benchmark):
    """Scored by the share of rows that are in a cluster."""

    def score(self, labels):
        return np.mean(labels >= 0)


class DBSCANNarrow(Density):
    """DBSCAN: 200,000 x 3 overlapping blobs, with about 10 neighbours a row."""

    params = [SIZES, ["fastml", "sklearn", "dbscan"]]

    def prepare(self, size, library):
        n_rows = {"small": 2000, "large": 200_000}[size]
        return dbscan(library, data.blobs(n_rows, 3, 40)[0], 9 / n_rows ** (1 / 3))


class DBSCANWide(Density):
    """DBSCAN: 20,000 x 32 blobs."""

    params = [SIZES, ["fastml", "sklearn", "sklearnex"]]

    def prepare(self, size, library):
        return dbscan(library, data.blobs({"small": 500, "large": 20_000}[size], 32, 20)[0], 6)


class DBSCANCrowded(Density):
    """DBSCAN: 2 million points in a cube, with a thousand neighbours a point."""

    params = [SIZES, ["fastml", "dbscan"]]  # scikit-learn would need 16 GB

    def prepare(self, size, library):
        n_rows = {"small": 20_000, "large": 2_000_000}[size]
        eps = (1100 / n_rows / (4 / 3 * np.pi)) ** (1 / 3)  # the faces of the cube cut some balls
        return dbscan(library, np.random.default_rng(0).random((n_rows, 3)), eps, 100)


def heights(library, X, method):
    """Return a call that gives the heights of the merges."""
    if library == "genieclust":
        model = find("genieclust.Genie")(gini_threshold=1.0)
        return lambda: model.fit(X).distances_
    if library == "sklearn":
        kind = find("sklearn.cluster.AgglomerativeClustering")
        return lambda: kind(linkage=method, compute_distances=True).fit(X).distances_
    lean = "" if method in ("average", "complete") else "_vector"
    paths = {"fastml": "fastml.cluster.linkage", "fastcluster": f"fastcluster.linkage{lean}"}
    linkage = find(paths[library])
    return lambda: linkage(X, method)[:, 2]


class Linkage(Benchmark):
    """Scored by minus the log of the total height, on which all libraries should agree."""

    params = [SIZES, ["fastml", "sklearn", "fastcluster"]]

    def score(self, heights):
        return -np.log(heights.sum())


def blobs(size, n_rows, n_features):
    return data.blobs({"small": 500, "large": n_rows}[size], n_features, 20)[0]


class SingleLinkageHuge(Linkage):
    """Single linkage: 2 million x 3 overlapping blobs."""

    params = [SIZES, ["fastml", "genieclust"]]  # the others take quadratic time

    def prepare(self, size, library):
        return heights(library, blobs(size, 2_000_000, 3), "single")


class SingleLinkageWide(Linkage):
    """Single linkage: 10,000 x 32 blobs."""

    def prepare(self, size, library):
        return heights(library, blobs(size, 10_000, 32), "single")


class WardLinkage(Linkage):
    """Ward linkage: 10,000 x 3 overlapping blobs."""

    def prepare(self, size, library):
        return heights(library, blobs(size, 10_000, 3), "ward")


class CentroidLinkage(Linkage):
    """Centroid linkage: 10,000 x 8 blobs."""

    params = [SIZES, ["fastml", "fastcluster"]]

    def prepare(self, size, library):
        return heights(library, blobs(size, 10_000, 8), "centroid")


class AverageLinkage(Linkage):
    """Average linkage: 10,000 x 32 blobs."""

    def prepare(self, size, library):
        return heights(library, blobs(size, 10_000, 32), "average")


class ConnectedWard(Linkage):
    """AgglomerativeClustering: Ward along the 10-neighbour graph of 20,000 x 3 blobs."""

    params = [SIZES, ["fastml", "sklearn"]]

    def prepare(self, size, library):
        X = blobs(size, 20_000, 3)
        graph = find("fastml.neighbors.kneighbors_graph")(X, 10)
        kind = find(f"{library}.cluster.AgglomerativeClustering")
        return lambda: kind(connectivity=graph, compute_distances=True).fit(X).distances_


class Consensus(Benchmark):
    """ConsensusClustering: 20 clusterings of 50,000 rows, each with a third of its labels wrong."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        rng = np.random.default_rng(0)
        self.truth = rng.integers(8, size={"small": 500, "large": 50_000}[size])
        guesses = rng.integers(8, size=(len(self.truth), 20))
        votes = np.where(rng.random(guesses.shape) < 0.38, guesses, self.truth[:, None])
        kind = find("fastml.cluster.ConsensusClustering")
        return lambda: kind(estimators="precomputed", random_state=0).fit_predict(votes)

    def score(self, labels):
        return adjusted_rand_score(self.truth, labels)
