"""k-means and k-medoids."""

import tracemalloc

import numpy as np

from . import data
from .common import SIZES, Benchmark, find

PEERS = ["fastml", "sklearn", "sklearnex"]


class Clustering(Benchmark):
    """Scored by minus the log of the inertia, so that 0.01 is one per cent."""

    params = [SIZES, PEERS]

    def score(self, model):
        return -np.log(model.inertia_)


def lloyd(library, X, n_clusters, n_steps):
    """Return a fit that does the same iterations in every library."""
    kind = find(f"{library}.cluster.KMeans")
    start = X[:n_clusters] if isinstance(X, np.ndarray) else X[:n_clusters].toarray()
    return lambda: kind(n_clusters, init=start, n_init=1, max_iter=n_steps, tol=0).fit(X)


class LloydNarrow(Clustering):
    """KMeans: 30 iterations with 256 centres on 200,000 x 3 overlapping blobs."""

    def prepare(self, size, library):
        X, _ = data.blobs({"small": 2000, "large": 200_000}[size], 3, 40)
        return lloyd(library, X, 256, 30)


class LloydTable(Clustering):
    """KMeans: 30 iterations with 64 centres on a 200,000 x 32 table that has no clusters."""

    def prepare(self, size, library):
        return lloyd(library, data.table({"small": 1000, "large": 200_000}[size], 32)[0], 64, 30)


class LloydImages(Clustering):
    """KMeans: 20 iterations with 128 centres on 40,000 float32 images of 576 pixels."""

    def prepare(self, size, library):
        return lloyd(library, data.images({"small": 500, "large": 40_000}[size], 24)[0], 128, 20)


class LloydText(Clustering):
    """KMeans: 20 iterations with 20 centres on 50,000 sparse documents."""

    params = [SIZES, PEERS[:2]]

    def prepare(self, size, library):
        return lloyd(library, data.documents({"small": 300, "large": 50_000}[size])[0], 20, 20)


class DefaultFit(Clustering):
    """KMeans: seeding and iterating to the end, with 50 centres on 200,000 x 16 blobs."""

    def prepare(self, size, library):
        X, _ = data.blobs({"small": 500, "large": 200_000}[size], 16, 50)
        kind = find(f"{library}.cluster.KMeans")
        return lambda: kind(50, random_state=0).fit(X)


class TenMillionRows(Clustering):
    """KMeans: seeding and 20 iterations with 256 centres on 10,000,000 x 16 float32 blobs."""

    params = [SIZES, ["fastml"]]
    repeat = 1
    timeout = 900

    def prepare(self, size, library):
        self.X, _ = data.blobs({"small": 20_000, "large": 10_000_000}[size], 16, 256, np.float32)
        kind = find(f"{library}.cluster.KMeans")
        return lambda: kind(256, max_iter=20, random_state=0).fit(self.X)

    def track_extra_memory(self, size, library):
        tracemalloc.start()
        self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / self.X.nbytes

    track_extra_memory.unit = "times the data"


class MiniBatchFit(Clustering):
    """MiniBatchKMeans: a default fit with 100 centres on 500,000 x 16 blobs."""

    params = [SIZES, PEERS[:2]]

    def prepare(self, size, library):
        X, _ = data.blobs({"small": 2000, "large": 500_000}[size], 16, 100)
        kind = find(f"{library}.cluster.MiniBatchKMeans")
        return lambda: kind(100, random_state=0).fit(X)


class MedoidsFit(Clustering):
    """KMedoids: 20 medoids of 8,000 x 16 blobs."""

    params = [SIZES, ["fastml", "kmedoids"]]

    def prepare(self, size, library):
        X, _ = data.blobs({"small": 300, "large": 8000}[size], 16, 20)
        kind = find("fastml.cluster.KMedoids" if library == "fastml" else "kmedoids.KMedoids")
        return lambda: kind(20, metric="euclidean", random_state=0).fit(X)


class Predict(Benchmark):
    """KMeans and MiniBatchKMeans: the nearest of 100 centres for 1,000,000 x 16 rows."""

    params = [SIZES, PEERS]
    estimator = "cluster.KMeans"

    def prepare(self, size, library):
        self.X, _ = data.blobs({"small": 1000, "large": 1_000_000}[size], 16, 100)
        kind = find(f"{library}.{self.estimator}")
        self.model = kind(100, random_state=0).fit(self.X[:1000])
        return lambda: self.model.predict(self.X)

    def score(self, labels):
        return -np.log(np.square(self.X - self.model.cluster_centers_[labels]).sum())


class MedoidsPredict(Predict):
    """KMedoids: the nearest of 100 medoids for 1,000,000 x 16 rows."""

    params = [SIZES, ["fastml"]]
    estimator = "cluster.KMedoids"
