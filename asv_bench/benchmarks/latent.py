"""Matrix decompositions, ratings and maps."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_swiss_roll

from . import data
from .common import CORES, SIZES, Benchmark, find


class _Fit:
    params = [SIZES, ["fastml", "sklearn"]]
    path, options, large = "", {}, 0

    def load(self, n_rows):
        return abs(data.images(n_rows, 28 if n_rows == self.large else 8)[0])

    def prepare(self, size, library):
        self.X = self.load(100 if size == "small" else self.large)
        return partial(find(f"{library}.{self.path}")(**self.options).fit, self.X)

    def score(self, model):
        """Minus the relative error of some rebuilt rows."""
        rows = self.X[:200]
        rows = rows.toarray() if sparse.issparse(rows) else rows
        rebuilt = model.inverse_transform(model.transform(rows))
        return -np.linalg.norm(rebuilt - rows) / np.linalg.norm(rows)


class _Transform:
    """Turns a benchmark of a fit into one of the fitted model."""

    def queries(self):
        return self.X

    def prepare(self, size, library):
        self.model = super().prepare(size, library)()
        return partial(self.model.transform, self.queries())

    def score(self, result):
        return super().score(self.model)


class _Documents(_Fit):
    def load(self, n_rows):
        return data.documents(n_rows, n_words=n_rows)[0]


class PCAFit(_Fit, Benchmark):
    """PCA fit: 60,000 x 784 float32 images, 50 components."""

    path, options, large = "decomposition.PCA", {"n_components": 50}, 60_000


class PCATransform(_Transform, PCAFit):
    """PCA transform: 60,000 x 784 float32 images, 50 components."""


class PCAInverseTransform(_Transform, PCAFit):
    """PCA inverse_transform: 60,000 x 784 float32 images, 50 components."""

    def prepare(self, size, library):
        codes = super().prepare(size, library)()
        return partial(self.model.inverse_transform, codes)


class PCASparseFit(_Documents, Benchmark):
    """PCA fit: 20,000 x 20,000 sparse word counts, 20 components."""

    path, options, large = "decomposition.PCA", {"n_components": 20}, 20_000


class TruncatedSVDFit(_Documents, Benchmark):
    """TruncatedSVD fit: 20,000 x 20,000 sparse word counts, 50 components."""

    path, options, large = "decomposition.TruncatedSVD", {"n_components": 50}, 20_000


class TruncatedSVDTransform(_Transform, TruncatedSVDFit):
    """TruncatedSVD transform: 20,000 x 20,000 sparse word counts, 50 components."""


class NMFFit(_Fit, Benchmark):
    """NMF fit: 10,000 x 784 float32 images, 32 components."""

    path, options, large = "decomposition.NMF", {"n_components": 32, "random_state": 0}, 10_000


class NMFTransform(_Transform, NMFFit):
    """NMF transform: 10,000 x 784 float32 images, 32 components."""


class NMFSparseFit(_Documents, Benchmark):
    """NMF fit: 20,000 x 20,000 sparse word counts, 16 components."""

    path, options, large = "decomposition.NMF", {"n_components": 16, "random_state": 0}, 20_000


class SparsePCAFit(_Fit, Benchmark):
    """SparsePCA fit: 2,000 x 784 images, 8 components, 5 steps."""

    path, options, large = "decomposition.SparsePCA", {"n_components": 8, "max_iter": 5}, 2000


class DictionaryLearningFit(_Fit, Benchmark):
    """DictionaryLearning fit: 1,000 x 784 images, 32 atoms, 3 steps."""

    path, large = "decomposition.DictionaryLearning", 1000
    options = {"n_components": 32, "max_iter": 3, "transform_n_nonzero_coefs": 5}


class SparseCoderTransform(_Transform, _Fit, Benchmark):
    """SparseCoder transform by matching pursuit: 5,000 x 784 images, 10 of 100 atoms."""

    path, large = "decomposition.SparseCoder", 5000

    def load(self, n_rows):
        X = super().load(n_rows)
        atoms = X[:100] / np.linalg.norm(X[:100], axis=1, keepdims=True)
        self.options = {"dictionary": atoms, "transform_n_nonzero_coefs": 10}
        return X + 0.01


class MatrixFactorizationFit(Benchmark):
    """MatrixFactorization fit: a million ratings by 10,000 users of 2,000 items, 10 factors."""

    params = [SIZES, ["fastml"]]

    def prepare(self, size, library):
        rng, n = np.random.default_rng(0), 5000 if size == "small" else 1_000_000
        users, items = rng.normal(size=(n // 100, 5)), rng.normal(size=(n // 500, 5))
        pairs = rng.integers([len(users), len(items)], size=(2 * n, 2))
        ratings = (users[pairs[:, 0]] * items[pairs[:, 1]]).sum(axis=1) + rng.normal(size=2 * n)
        self.held_out = pairs[n:], ratings[n:]
        model = find("fastml.recommend.MatrixFactorization")(random_state=0)
        return partial(model.fit, pairs[:n], ratings[:n])

    def score(self, model):
        return model.score(*self.held_out)


class MatrixFactorizationPredict(MatrixFactorizationFit):
    """MatrixFactorization predict: a million pairs, 10 factors."""

    def prepare(self, size, library):
        return partial(super().prepare(size, library)().predict, self.held_out[0])

    def score(self, predicted):
        return 1 - np.var(predicted - self.held_out[1]) / np.var(self.held_out[1])


class _Map(_Fit):
    def load(self, n_rows):
        return data.blobs(n_rows, 10, 5)[0]

    def score(self, model):
        """The correlation between some distances in X and on the map."""
        return np.corrcoef(pdist(self.X[:500]), pdist(model.embedding_[:500]))[0, 1]


class ClassicalMDSFit(_Map, Benchmark):
    """ClassicalMDS fit: 3,000 x 10, Manhattan distances."""

    path, options, large = "manifold.ClassicalMDS", {"metric": "manhattan"}, 3000


class MDSFit(_Map, Benchmark):
    """MDS fit: 1,500 x 10, from classical scaling."""

    path, options, large = "manifold.MDS", {"init": "classical_mds"}, 1500


class SammonFit(_Map, Benchmark):
    """Sammon fit: 1,500 x 10."""

    params = [SIZES, ["fastml"]]
    path, large = "manifold.Sammon", 1500


class IsomapFit(_Map, Benchmark):
    """Isomap fit: a Swiss roll of 4,000 points, 10 neighbours."""

    path, options, large = "manifold.Isomap", {"n_neighbors": 10}, 4000

    def load(self, n_rows):
        return make_swiss_roll(n_rows, random_state=0)[0]


class IsomapTransform(_Transform, IsomapFit):
    """Isomap transform: a Swiss roll of 4,000 points, 10 neighbours."""


def divergence(X, points):
    """Return a map's exact Kullback-Leibler divergence from affinities of perplexity 30."""
    n, k = len(X), 90
    distances, rows = find("sklearn.neighbors.NearestNeighbors")(n_neighbors=k).fit(X).kneighbors()
    costs = (distances**2 - distances[:, :1] ** 2) / distances[:, -1:] ** 2
    log_beta = np.zeros((n, 1))
    for halving in range(20):
        chances = np.exp(-costs * np.exp(log_beta))
        chances /= chances.sum(axis=1, keepdims=True)
        entropy = -(chances * np.log(chances + 1e-30)).sum(axis=1, keepdims=True)
        log_beta += np.sign(entropy - np.log(30)) * 8 / 2**halving
    links = sparse.csr_array((chances.ravel(), rows.ravel(), k * np.arange(n + 1)), (n, n))
    links = ((links + links.T) / (2 * n)).tocoo()
    blocks = np.array_split(points, -(-n // 8))
    total = sum((1 / (1 + cdist(block, points, "sqeuclidean"))).sum() for block in blocks) - n
    spans = 1 + ((points[links.row] - points[links.col]) ** 2).sum(axis=1)
    return links.data @ np.log(links.data * spans * total + 1e-300)


class TSNEFit(Benchmark):
    """TSNE fit: 2,000 images in 50 principal components. The score is minus the divergence."""

    params = [SIZES, ["fastml", "sklearn", "opentsne"]]
    rows = {"small": 100, "large": 2000}

    def prepare(self, size, library):
        n_rows = self.rows[size]
        images = data.images(n_rows, 16)[0]
        self.X = find("sklearn.decomposition.PCA")(50, random_state=0).fit_transform(images)
        if library == "opentsne":
            return partial(find("openTSNE.TSNE")(n_jobs=CORES, random_state=0).fit, self.X)
        options = {"max_iter": 250, "method": "exact"} if size == "small" else {}
        self.model = find(f"{library}.manifold.TSNE")(n_jobs=CORES, random_state=0, **options)
        return partial(self.model.fit_transform, self.X)

    def score(self, points):
        return -divergence(self.X, np.asarray(points))


class TSNELargeFit(TSNEFit):
    """TSNE fit: 70,000 images in 50 principal components. The score is minus the divergence."""

    params = [SIZES, ["fastml", "opentsne"]]
    rows = {"small": 100, "large": 70_000}
    repeat, timeout = 1, 1200


class TSNETransform(TSNEFit):
    """TSNE transform: 10,000 new rows on a map of as many, in 50 columns."""

    params = [SIZES, ["fastml", "opentsne"]]
    rows = {"small": 100, "large": 10_000}

    def prepare(self, size, library):
        self.points = super().prepare(size, library)()
        noise = np.random.default_rng(0).standard_normal(self.X.shape, np.float32)
        model = self.points if library == "opentsne" else self.model
        return partial(model.transform, self.X + 0.1 * noise)

    def score(self, places):
        """The share of rows that land among the ten points nearest their original."""
        nearest = KDTree(self.points).query(places, 10)[1]
        return (nearest == np.arange(len(places))[:, None]).any(axis=1).mean()
