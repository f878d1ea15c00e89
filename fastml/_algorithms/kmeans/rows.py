"""What k-means asks of its rows, dense or sparse.

Centres are C-ordered float64. A `table` for sparse rows may also be made of float32 ones.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._kernels.common.simd import LANES
from fastml._kernels.common.tile import empty_panels, pack_panels
from fastml._kernels.kmeans.bounds import BATCH, HUGE
from fastml._kernels.kmeans.distances import Sparse, all_distances, own_distances
from fastml._kernels.kmeans.sparse import (
    DOUBLES,
    Table,
    all_sparse_distances,
    count_streaks,
    fill_columns,
    fill_norms,
)
from fastml._kernels.kmeans.sums import Sums, add_offsets, move_rows, new_sums
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.pool import available_threads, checkpoint, run_blocks, run_tasks

TOO_LARGE = "X is too large: its squared distances overflow. Scale it down."
_VALUES_PER_CALL = 1 << 25
_LEAST_SPREAD = 1e-150
_SUSPECT_TOTAL = 1e-280  # more than the squares of any rows within the least spread add up to


class Rows:
    """A checked array or CSR matrix, in the form that the kernels take. Nothing is copied."""

    def __init__(self, X: Any) -> None:
        self.X = X
        self.n_rows, self.n_features = X.shape
        self.dense: Any = X
        self.sparse: Any = None
        self.row_size = self.n_features  # values stored, on average
        if type(X) is not np.ndarray and issparse(X):
            self.dense, self.sparse = None, Sparse(X.indptr, X.indices, X.data, _sparse_origin(X))
            self.row_size = X.nnz // self.n_rows + 1
        self.row_ns = 3 + self.row_size * (0.2 if self.sparse is None else 2)  # to read one

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return some rows as centres."""
        if self.sparse is None:
            return np.asarray(self.X[indices], np.float64)
        indptr, columns, data, _ = self.sparse
        centers = np.zeros((len(indices), self.n_features))
        for center, row in zip(centers, indices, strict=True):  # quicker than SciPy's indexing
            stored = slice(indptr[row], indptr[row + 1])
            center[columns[stored]] = data[stored]
        return centers

    def subset(self, indices: np.ndarray) -> "Rows":
        """Return a copy of some rows."""
        return Rows(self.X.take(indices, axis=0) if self.sparse is None else self.X[indices])

    def norms(self, centers: np.ndarray) -> Any:
        """Return the centres' squared distances from the origin of sparse rows."""
        if self.sparse is None:
            return None
        norms = np.empty(len(centers))
        fill_norms(centers, self.sparse.origin, norms)
        return norms

    def rounding_noise(self, centers: np.ndarray) -> np.ndarray:
        """Return the squared distance that a row may show to each centre if that is its mean."""
        eps, norms = np.finfo(np.float64).eps, self.norms(centers)
        noise = np.einsum("ij,ij->i", centers, centers) * (2 * eps) ** 2
        return noise if norms is None else noise + 8 * eps * norms

    def table(self, centers: np.ndarray) -> Table:
        """Return the centres for sparse rows; by columns too, if these are read often enough."""
        table = Table(centers, self.norms(centers), np.empty((0, 0)))
        if self.X.nnz > 2 * self.n_features:
            shape = self.n_features, len(centers) + -len(centers) % DOUBLES
            table = table._replace(columns=aligned_empty(shape, np.float64))
            origin = self.sparse.origin
            run_blocks(partial(fill_columns, table, origin), self.n_features, len(centers) / 2)
        return table

    def panels(self, centers: np.ndarray, dtype: Any) -> np.ndarray:
        """Return the centres laid out for `all_distances`."""
        panels = empty_panels(len(centers), self.n_features, dtype)
        pack_panels(centers, np.arange(len(centers)), np.zeros(self.n_features), panels)
        return panels

    def search_ns(self, n_centers: int) -> float:
        """Return a guess of the time to compare a row with all centres."""
        pair_ns = (self.row_size + 4) * (0.01 if self.sparse is None else 0.15)
        return self.row_ns + n_centers * pair_ns

    def distances(self, centers: np.ndarray, dtype: Any) -> np.ndarray:
        """Return the distance from every row to every centre, as `dtype`."""
        shape = self.n_rows, len(centers)
        n_bytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
        require_memory(n_bytes, "The matrix of distances", "Transform fewer rows at a time.")
        out = np.empty(shape, dtype)
        packed: Any
        if self.sparse is None:
            # Float32 holds greater and lesser distances than it can square.
            is_narrow = dtype == np.float32 and 1e-10 < abs(centers).max() < HUGE
            packed = self.panels(centers, np.float32 if is_narrow else np.float64)
        else:
            packed = self.table(centers)

        def fill(start: int, stop: int) -> None:
            if self.sparse is None:
                all_distances(self.dense[start:stop], packed, out[start:stop])
            else:
                all_sparse_distances(self.sparse, packed, out[start:stop], start)

        run_blocks(fill, self.n_rows, 2 * self.search_ns(len(centers)) + len(centers))
        return out

    def own_distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each row's squared distance to the centre of its label."""
        norms, out = self.norms(centers), np.empty(self.n_rows)

        def fill(start: int, stop: int) -> None:
            own_distances(self.dense, self.sparse, centers, norms, labels, out[start:stop], start)

        run_blocks(fill, self.n_rows, self.row_ns)
        return out

    def inertia(self, centers: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
        """Return the weighted sum of `own_distances`."""
        inertia = weighted_sum(self.own_distances(centers, labels), weights)
        self.check_squares(inertia, centers)
        return inertia

    def check_squares(self, total: float, centers: np.ndarray) -> None:
        """Refuse the rows if a `total` of their squared distances to centres left float64."""
        if not total < np.inf:
            raise ValueError(TOO_LARGE)
        if total < _SUSPECT_TOTAL:
            ends = [self.X.min(axis=0), self.X.max(axis=0)]
            ends = [end.toarray() if issparse(end) else end for end in ends]
            if 0 < (spread := np.ptp(np.vstack([centers, *ends]), axis=0).max()) < _LEAST_SPREAD:
                raise ValueError(
                    f"X is too small: its rows lie within {spread:.1e} of each other, so their "
                    "squared distances underflow. Scale it up."
                )

    def sums(self, weights: np.ndarray, labels: np.ndarray, n_clusters: int) -> Sums:
        """Return the sums of the clusters that int32 `labels` give."""
        sums = new_sums(n_clusters, self.n_features)
        self.move(weights, np.full(self.n_rows, -1, np.int32), labels, sums, self.n_rows)
        return sums

    def move(
        self, weights: np.ndarray, before: np.ndarray, after: np.ndarray, sums: Sums, guess: int
    ) -> int:
        """Update `sums` for a change of labels, of about `guess` rows; return how many moved."""
        n_clusters, step = len(sums.counts), _VALUES_PER_CALL // self.row_size + 1
        arrays = self.dense, self.sparse, weights, before, after, sums
        total_ns = 2 * guess * self.row_ns
        if total_ns < 4e5 and self.n_rows <= step:
            return move_rows(*arrays, np.empty(BATCH, np.int32), 0, n_clusters, 0, self.n_rows)
        n_parts = min(available_threads(), n_clusters)

        def move_part(part: int) -> int:
            clusters = part * n_clusters // n_parts, (part + 1) * n_clusters // n_parts
            n_moved, listed = 0, np.empty(BATCH, np.int32)
            for start in range(0, self.n_rows, step):
                checkpoint()
                n_moved += move_rows(
                    *arrays, listed, *clusters, start, min(start + step, self.n_rows)
                )
            return n_moved

        return sum(run_tasks(move_part, n_parts))

    def mean_variance(self, weights: np.ndarray) -> float:
        """Return the mean of the columns' weighted variances."""
        shares = weights / weights.sum()
        if self.sparse is None:
            origin = self.X[shares.argmax()].astype(np.float64)

            def add_block(start: int, stop: int) -> np.ndarray:
                total = np.zeros(self.n_features + LANES)
                add_offsets(self.X[start:stop], shares[start:stop], origin, total)
                return total[:-LANES]

            mean = origin + sum(run_blocks(add_block, self.n_rows, self.row_ns))
        else:
            indptr, indices, data, origin = self.sparse
            offsets = (data - origin[indices]) * shares.repeat(np.diff(indptr))
            mean = origin + np.bincount(indices, offsets, self.n_features)
        return self.inertia(mean[None], np.zeros(self.n_rows, np.int32), shares) / self.n_features


def totals_of(sums: Sums, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cluster's weighted sum of rows, and its weight."""
    rows, weights, _ = sums
    return rows[:, 0, :n_features] + rows[:, 1, :n_features], weights[:, 0] + weights[:, 1]


def weighted_sum(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the dot product, without BLAS, whose sums depend on its threads."""
    return float(np.einsum("i,i", values, weights))


def middle_of(points: np.ndarray, dtype: Any) -> np.ndarray:
    """Return a point amid the given ones that outliers cannot drag, and a vector of padding."""
    sample = np.sort(points[:: len(points) // 32 + 1], axis=0)
    middle, largest = np.zeros(points.shape[1] + LANES, dtype), float(np.finfo(dtype).max)
    middle[:-LANES] = np.minimum(np.maximum(sample[len(sample) // 2], -largest), largest)
    return middle


def _sparse_origin(X: Any) -> np.ndarray:
    """Return the first row, in just the columns that every row stores."""
    first, origin = X.indices[: X.indptr[1]], np.zeros(X.shape[1])
    streaks = np.zeros(X.shape[1], np.int32)
    count_streaks(X.indptr, X.indices, streaks)
    origin[first] = np.where(streaks[first] == X.shape[0], X.data[: len(first)], 0)
    return origin
