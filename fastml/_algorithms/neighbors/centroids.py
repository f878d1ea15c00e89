"""The centres of classes of dense or CSR rows. `sizes` counts the rows with each code."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.kmeans import search
from fastml._algorithms.kmeans.rows import Rows
from fastml._algorithms.neighbors.index import Index, build_index, in_row_order
from fastml._algorithms.neighbors.metric import Metric, embed, in_safe_units, scaled
from fastml._algorithms.neighbors.queries import distances_to, nearest
from fastml._algorithms.neighbors.results import edges_of, owners
from fastml._algorithms.neighbors.scan import finished
from fastml._algorithms.z_scores import reordered_medians
from fastml._ext.pairs import measure_block
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks

_SAFE_EXPONENT = 300


def class_means(X: Any, codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the mean row of each class."""
    n_rows = len(codes)
    members = sparse.csc_array((np.ones(n_rows), codes, np.arange(n_rows + 1, dtype=np.int32)))
    means, first = _dense(members @ X) / sizes[:, None], _dense(X[:1])[0].astype(np.float64)
    # In a column that is nearly constant, the sums' rounding would pass for spread.
    is_flat = (abs(means - first) < 1e-7 * abs(first)).all(axis=0)
    if is_flat.any():
        offsets = _dense(X[:, is_flat]) - first[is_flat]
        means[:, is_flat] = first[is_flat] + members @ offsets / sizes[:, None]
    return means


def _dense(X: Any) -> np.ndarray:
    return X.toarray() if sparse.issparse(X) else X


def class_medians(X: Any, codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the median of each feature in each class."""
    medians = np.zeros((len(sizes), X.shape[1]))
    for code, members in enumerate(np.split(codes.argsort(kind="stable"), edges_of(sizes)[1:-1])):
        rows, columns = X[members], np.arange(X.shape[1])
        if sparse.issparse(rows):  # a column that is mostly zeros has a median of zero
            columns = np.flatnonzero(2 * np.bincount(rows.indices) >= len(members))
            rows = rows[:, columns].toarray()
        medians[code, columns] = reordered_medians(np.array(rows.T, np.float64, order="C"))
    return medians


def pooled_deviations(X: Any, codes: np.ndarray, centers: np.ndarray, means: np.ndarray) -> Any:
    """Return each feature's standard deviation about the centres of the rows' classes."""
    exponents = np.frexp(abs(means).max(axis=0))[1].clip(-1000, 1000)
    factors = np.ldexp(1.0, np.where(abs(exponents) > _SAFE_EXPONENT, -exponents, 0))
    if (factors != 1).any():  # the squares would leave float64
        X, centers = scaled(X, factors), centers * factors
    n_free = max(len(codes) - len(centers), 1)
    return np.sqrt(_squared_residuals(X, codes, centers) / n_free) / factors


def _squared_residuals(X: Any, codes: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return each feature's sum of squared differences from the centres of the rows' classes."""
    if sparse.issparse(X):
        places = codes[owners(X.indptr)].astype(np.intp) * X.shape[1] + X.indices
        stored = np.bincount(X.indices, (X.data - centers.ravel()[places]) ** 2, X.shape[1])
        n_stored = np.bincount(places, minlength=centers.size).reshape(centers.shape)
        return stored + ((np.bincount(codes)[:, None] - n_stored) * centers**2).sum(axis=0)

    def block(start: int, stop: int) -> np.ndarray:
        residuals = X[start:stop] - centers[codes[start:stop]]
        return np.einsum("ij,ij->j", residuals, residuals)

    return np.sum(run_blocks(block, len(X), item_ns=2 * X.shape[1]), axis=0)


def _center_index(X: Any, centers: np.ndarray, metric: Metric) -> Index:
    return build_index(sparse.csr_array(centers) if sparse.issparse(X) else centers, metric)


def center_distances(X: Any, centers: np.ndarray, metric: Metric) -> np.ndarray:
    """Return the distance of each row from each centre."""
    index = _center_index(X, centers, metric)
    if sparse.issparse(X):
        return distances_to(index, X)
    # Centres are too few to fill the lanes, so they are the queries.
    require_memory(8 * len(X) * len(centers), "The table of scores", "Predict in batches.")
    metric, centers, table = index.metric, in_row_order(index), np.empty((len(centers), len(X)))
    run_blocks(
        lambda a, b: measure_block(metric, centers, embed(metric, X[a:b]), table[:, a:b]),
        len(X),
        item_ns=X.shape[1] * (0.5 + len(centers) / 16),
    )
    return finished(index, table).T


def nearest_centers(X: Any, centers: np.ndarray, metric: Metric) -> np.ndarray:
    """Return each row's nearest centre; of several, the first."""
    if sparse.issparse(X) and metric.p == 2 and in_safe_units(metric, centers).unit == 1:
        return search.nearest(Rows(X), centers)  # made for a few dense centres
    return nearest(_center_index(X, centers, metric), X, 1).rows.ravel()
