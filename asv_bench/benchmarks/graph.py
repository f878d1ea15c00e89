"""Graph cuts, PageRank, spectral clustering and embedding, and label diffusion."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg
from scipy.spatial import KDTree
from sklearn.manifold import trustworthiness
from sklearn.metrics import normalized_mutual_info_score

from . import data
from .common import SIZES, Benchmark, find

ESTIMATORS = ["fastml", "sklearn"]


def undirected(heads, tails, n):
    ends = heads.astype(np.int32), tails.astype(np.int32)
    half = sparse.csr_array((np.ones(len(heads)), ends), shape=(n, n))
    return half + half.T


def grid(n):
    """Return a lattice of n vertices, a little longer than it is wide."""
    height = round((n / 1.6) ** 0.5)
    numbers = np.arange(n // height * height).reshape(height, -1)
    heads, tails = np.append(numbers[:, :-1], numbers[:-1]), np.append(numbers[:, 1:], numbers[1:])
    return undirected(heads, tails, numbers.size)


def neighbours(n):
    """Return the 12-nearest-neighbour graph of random points in a rectangle."""
    X = np.random.default_rng(0).random((n, 2)) * [1.6, 1]
    nearest = KDTree(X).query(X, range(2, 14), workers=-1)[1]
    return undirected(np.arange(n).repeat(12), nearest.ravel(), n)


def social(n):
    """Return a graph with hubs, whose edges mostly stay within 20 communities."""
    rng, heads = np.random.default_rng(0), np.arange(n).repeat(10)
    communities = np.where(rng.random(heads.size) < 0.99, heads, rng.permutation(heads)) % 20
    tails = (n // 20 * rng.random(heads.size) ** 3).astype(int) * 20 + communities
    return undirected(heads[heads != tails], tails[heads != tails], n)


class Bisection(Benchmark):
    """The peers find the Fiedler vector and sweep it in NumPy. Scored by minus log sparsity."""

    params = [[1000, 100_000, 1_000_000], ["fastml", "scipy", "pyamg"]]
    timeout = 600

    def bisect(self, A, library):
        degrees = A.sum(axis=1)
        if library == "fastml":
            bisection = find("fastml.graph.spectral_bisection")
            return lambda: bisection(A, degrees).score
        multigrid = find("pyamg.smoothed_aggregation_solver") if library == "pyamg" else None
        roots, n = np.sqrt(degrees), len(degrees)

        def call():
            walk = A / roots / roots[:, None]
            laplacian = sparse.csr_matrix((1 + 1e-9) * sparse.eye_array(n) - walk)
            if multigrid is None:
                vector = self.scipy_vector(laplacian)
            else:
                cycle = multigrid(laplacian, B=roots[:, None]).aspreconditioner()
                start = np.random.default_rng(0).normal(size=(n, 1))
                options = {"Y": roots[:, None], "largest": False, "tol": 1e-7, "maxiter": 300}
                vector = linalg.lobpcg(laplacian, start, M=cycle, **options)[1][:, 0]
            order = np.argsort(vector / roots)
            earlier = sparse.tril(A[order][:, order]).sum(axis=1)
            cuts, inside = np.cumsum([degrees[order] - 2 * earlier, degrees[order]], axis=1)[:, :-1]
            return (cuts / inside / (degrees.sum() - inside)).min()

        return call

    def scipy_vector(self, laplacian):
        return linalg.eigsh(laplacian.tocsc(), 2, sigma=0, tol=1e-7)[1][:, 1]

    def score(self, sparsity):
        return -np.log(sparsity)


class BisectGrid(Bisection):
    """spectral_bisection of a grid of 1,000,000 vertices."""

    def prepare(self, size, library):
        return self.bisect(grid(size), library)


class BisectNeighbours(Bisection):
    """spectral_bisection of the 12-nearest-neighbour graph of 1,000,000 points in a plane."""

    def prepare(self, size, library):
        return self.bisect(neighbours(size), library)


class BisectSocial(Bisection):
    """spectral_bisection of a graph of 100,000 vertices with hubs and communities."""

    params = [SIZES, ["fastml", "scipy"]]

    def prepare(self, size, library):
        return self.bisect(social({"small": 1000, "large": 100_000}[size]), library)

    def scipy_vector(self, laplacian):  # a factor would fill in
        return linalg.eigsh(laplacian, 2, which="SA", tol=1e-7)[1][:, 1]


class PageRank(Benchmark):
    """pagerank to an error of 1e-6, on a graph of 200,000 vertices with hubs and communities."""

    params = [SIZES, ["fastml", "scipy"]]

    def prepare(self, size, library):
        self.A = social({"small": 1000, "large": 200_000}[size])
        if library == "fastml":
            pagerank = find("fastml.graph.pagerank")
            return lambda: pagerank(self.A)
        return lambda: self.power_iteration(1e-6)

    def power_iteration(self, tol):
        n, shares = self.A.shape[0], 0.85 / self.A.sum(axis=1)
        before, ranks = np.zeros(n), np.full(n, 1 / n)
        while abs(ranks - before).sum() * 0.85 / 0.15 > tol:
            before, ranks = ranks, self.A.T @ (shares * ranks) + 0.15 / n
        return ranks

    def score(self, ranks):
        return min(6, -np.log10(abs(ranks - self.power_iteration(1e-10)).sum()))


class Clustering(Benchmark):
    """Scored by the mutual information with the digits."""

    params = [SIZES, ESTIMATORS]

    def cluster(self, n_rows, library, **params):
        X, self.y = data.images(n_rows)
        kind = find(f"{library}.cluster.SpectralClustering")
        return lambda: kind(10, random_state=0, n_jobs=-1, **params).fit_predict(X)

    def score(self, labels):
        return normalized_mutual_info_score(self.y, labels)


class ClusterNeighbours(Clustering):
    """SpectralClustering: 10 clusters on the neighbour graph of 10,000 images of 64 pixels."""

    def prepare(self, size, library):
        n_rows = {"small": 500, "large": 10_000}[size]
        return self.cluster(n_rows, library, affinity="nearest_neighbors", n_neighbors=15)


class ClusterRbf(Clustering):
    """SpectralClustering: 10 clusters on the RBF affinities of 4,000 images of 64 pixels."""

    def prepare(self, size, library):
        return self.cluster({"small": 300, "large": 4000}[size], library, gamma=0.5)


class Embed(Benchmark):
    """SpectralEmbedding of 10,000 images of 64 pixels, on 20 neighbours."""

    params = [SIZES, ESTIMATORS]

    def prepare(self, size, library):
        self.X, _ = data.images({"small": 500, "large": 10_000}[size])
        kind = find(f"{library}.manifold.SpectralEmbedding")
        return lambda: kind(n_neighbors=20, random_state=0, n_jobs=-1).fit_transform(self.X)

    def score(self, embedding):
        return trustworthiness(self.X[:1000], embedding[:1000])


class Diffusion(Benchmark):
    """A tenth of the rows are labelled. Scored by accuracy."""

    params = [SIZES, ESTIMATORS]

    def fit(self, path, n_rows, **params):
        self.X, self.y = data.blobs(n_rows, 6, 8)
        kind, partly = find(path), np.where(np.arange(n_rows) % 10, -1, self.y)
        return lambda: kind(n_jobs=-1, **params).fit(self.X, partly)

    def score(self, result):
        return np.mean(getattr(result, "transduction_", result) == self.y)


class PropagateNeighbours(Diffusion):
    """LabelPropagation.fit on the neighbour graph of 50,000 x 6 blobs."""

    def prepare(self, size, library):
        n_rows = {"small": 500, "large": 50_000}[size]
        return self.fit(f"{library}.semi_supervised.LabelPropagation", n_rows, kernel="knn")


class SpreadRbf(Diffusion):
    """LabelSpreading.fit on the RBF weights of 6,000 x 6 blobs."""

    def prepare(self, size, library):
        n_rows = {"small": 500, "large": 6000}[size]
        return self.fit(f"{library}.semi_supervised.LabelSpreading", n_rows, gamma=1)


class PropagatePredict(PropagateNeighbours):
    """LabelPropagation.predict of 50,000 x 6 blobs by their neighbours."""

    def prepare(self, size, library):
        model = super().prepare(size, library)()
        return lambda: model.predict(self.X)


class SpreadPredict(SpreadRbf):
    """LabelSpreading.predict of 6,000 x 6 blobs by RBF weights."""

    def prepare(self, size, library):
        model = super().prepare(size, library)()
        return lambda: model.predict(self.X)
