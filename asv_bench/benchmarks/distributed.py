"""k-means and logistic regression on Dask.

The large size runs on a local cluster of two worker processes, and the small one on threads.
"""

import atexit
import tempfile
from contextlib import ExitStack

import numpy as np

from .common import SIZES, Benchmark, find

N_WORKERS = 2
WORKER_BYTES = 600_000_000
N_FEATURES = 32
N_CLUSTERS = 16
COLUMNS = [f"x{j}" for j in range(N_FEATURES)]
BLOCK_ROWS = {"small": 500, "large": 100_000}


def block(number, n_rows):
    """Return a frame of blobs, with noisy labels y."""
    truth, rng = np.random.default_rng(0), np.random.default_rng(number + 1)
    centers, coef = truth.normal(size=(N_CLUSTERS, N_FEATURES)), truth.normal(size=N_FEATURES) / 4
    X = centers[rng.integers(N_CLUSTERS, size=n_rows)] + rng.normal(size=(n_rows, N_FEATURES))
    labels = (X @ coef > rng.logistic(size=n_rows)).astype(int)
    return find("pandas.DataFrame")(X, columns=COLUMNS).assign(y=labels)


class OnDask(Benchmark):
    """Scored on a block of new rows."""

    params = [SIZES, ["fastml", "dask_ml"]]
    repeat = 1
    number = 1
    worker_bytes = None

    def prepare(self, size, library):
        self.resources = ExitStack()
        atexit.register(self.resources.close)  # asv would call a teardown after every sample
        model, self.held_out = self.model(library), block(10**6, BLOCK_ROWS[size])
        if size == "large":
            cluster = find("distributed.LocalCluster")(
                n_workers=N_WORKERS,
                threads_per_worker=1,
                memory_limit=self.worker_bytes,
                host="127.0.0.1",
                dashboard_address=None,
            )
            self.resources.enter_context(cluster)
            self.resources.enter_context(cluster.get_client())
        X, y = self.data(size)
        if library != "fastml":
            model.fit(X[:1000], y[:1000])  # it too imports and compiles on the workers
        return lambda: model.fit(X, y)

    def data(self, size):
        frame = self.frame(20, size)
        parts = frame[COLUMNS], frame["y"]
        lengths = [BLOCK_ROWS[size]] * frame.npartitions
        X, y = (part.to_dask_array(lengths) for part in parts)
        X, y = find("dask.persist")(X.map_blocks(np.ascontiguousarray), y)
        X.sum().compute()  # waits for the workers
        return X, y

    def frame(self, n_blocks, size):
        return find("dask.dataframe.from_map")(block, range(n_blocks), n_rows=BLOCK_ROWS[size])


class KMeansOnDask(OnDask):
    """KMeans on Dask: seeding and fitting 16 centres on 2,000,000 x 32 blobs in workers' memory."""

    def model(self, library):
        home = "fastml.dask" if library == "fastml" else "dask_ml.cluster"
        return find(f"{home}.KMeans")(N_CLUSTERS, random_state=0)

    def score(self, model):
        X = self.held_out[COLUMNS].to_numpy()
        distances = find("scipy.spatial.distance.cdist")(X, model.cluster_centers_, "sqeuclidean")
        return -np.log(distances.min(axis=1).mean())


class LogisticOnDask(OnDask):
    """LogisticRegression on Dask: 2,000,000 x 32 rows in workers' memory."""

    def model(self, library):
        if library == "fastml":
            return find("fastml.dask.LogisticRegression")()
        # The quickest of its solvers here.
        return find("dask_ml.linear_model.LogisticRegression")(solver="newton")

    def score(self, model):
        scores = self.held_out[COLUMNS].to_numpy() @ model.coef_.ravel() + model.intercept_
        return -np.logaddexp(0, scores * (1 - 2 * self.held_out["y"].to_numpy())).mean()


class FromFiles:
    """Reads Parquet files that hold four times as much as the workers' memory limits together."""

    params = [SIZES, ["fastml"]]
    worker_bytes = WORKER_BYTES

    def data(self, size):
        folder = self.resources.enter_context(tempfile.TemporaryDirectory())
        n_bytes, block_bytes = 4 * N_WORKERS * WORKER_BYTES, 8 * N_FEATURES * BLOCK_ROWS[size]
        frame = self.frame(-(-n_bytes // block_bytes) if size == "large" else 2, size)
        frame.to_parquet(folder, compression=None, use_dictionary=False, write_index=False)
        frame = find("dask.dataframe.read_parquet")(folder)
        return frame[COLUMNS], frame["y"]


class KMeansFromFiles(FromFiles, KMeansOnDask):
    """KMeans on Dask: 18,800,000 x 32 from 4.8 GB of Parquet, on two workers of 0.6 GB."""


class LogisticFromFiles(FromFiles, LogisticOnDask):
    """LogisticRegression on Dask: 18,800,000 x 32 from 4.8 GB of Parquet, on the same workers."""
