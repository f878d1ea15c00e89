"""Metrics. Each but "precomputed" is a Minkowski distance between suitably embedded rows.

Cosine distance is half the squared distance between unit vectors, and the haversine distance is
the arc over the chord between points on the unit sphere.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

# How a reduced distance is reported; the values of `Finish` in _ext/lanes.pxd.
_FINISHES = {"minkowski": 0, "sqeuclidean": 1, "precomputed": 1, "cosine": 2, "haversine": 3}
NAMES = tuple(_FINISHES)
_SAFE_EXPONENT = 400  # of a term; the rest of float64's range is left for the spread of the gaps


class Metric(NamedTuple):
    """A distance between rows."""

    name: str = "minkowski"
    p: float = 2.0
    periods: np.ndarray | None = None  # of each embedded feature, in a periodic box
    scales: np.ndarray | None = None  # each feature is multiplied by its own
    unit: float = 1.0  # and each distance by this

    @property
    def finish(self) -> int:
        """How a reduced distance is reported."""
        return _FINISHES[self.name]

    @property
    def keeps_rows(self) -> bool:
        """Whether rows are their own embedding."""
        is_plain = self.periods is None and self.scales is None
        return is_plain and self.name not in ("cosine", "haversine")

    @property
    def is_vectorized(self) -> bool:
        """Whether its terms need no call of pow, which is a hundred times slower."""
        return self.p in (1, 2, 3, 4, 5, 6, 7, np.inf)

    def embedded_width(self, n_features: int) -> int:
        """Return how many columns `embed` gives."""
        return n_features + (self.name in ("cosine", "haversine"))


EUCLIDEAN = Metric()


def in_safe_units(metric: Metric, X: Any) -> Metric:
    """Return the metric, rescaled by a power of two if powers of X would underflow or overflow."""
    if metric.name != "minkowski" or metric.p == np.inf or metric.periods is not None:
        return metric
    values = X if isinstance(X, np.ndarray) else X.data
    sample = values[:: len(values) // 16 + 1]
    if abs(math.frexp(abs(sample).max(initial=0))[1]) * metric.p < _SAFE_EXPONENT:
        return metric
    exponent = math.frexp(max(values.max(), -values.min()))[1]
    unit = 2.0 ** min(max(exponent, -1000), 1000)
    scales = np.ones(X.shape[1]) if metric.scales is None else metric.scales
    return metric._replace(scales=scales / unit, unit=unit)


def embed(metric: Metric, X: Any) -> Any:
    """Return the rows between which the metric is a Minkowski distance; X itself if it can."""
    if metric.name == "precomputed":
        if (X.data if sparse.issparse(X) else X).min(initial=0) < 0:
            raise ValueError("Negative values in data passed as precomputed distances.")
        return X
    if metric.name == "haversine":
        return _on_sphere(X.toarray() if sparse.issparse(X) else X)
    if metric.name == "cosine":
        return _sparse_directions(X) if sparse.issparse(X) else _directions(X)
    if metric.scales is not None:
        X = _scaled(X, metric.scales)
    if metric.periods is None:
        return X
    return np.mod(X, metric.periods, out=X.astype(np.float64), where=metric.periods < np.inf)


def _scaled(X: Any, scales: np.ndarray) -> Any:
    with np.errstate(over="ignore"):
        values = X.data * scales[X.indices] if sparse.issparse(X) else X * scales
    if not np.isfinite(values).all():
        raise ValueError("X is too large to measure on the scale of the fitted rows. Rescale it.")
    if sparse.issparse(X):
        return sparse.csr_array((values, X.indices, X.indptr), X.shape)
    return values


def _on_sphere(X: np.ndarray) -> np.ndarray:
    latitude, longitude = X.T.astype(np.float64)
    if abs(latitude).max() > np.pi or abs(longitude).max() > 2 * np.pi + 1e-6:
        raise ValueError(
            "The haversine metric takes (latitude, longitude) in radians, but X reaches "
            f"{abs(X).max():g}, which looks like degrees. Convert it with numpy.radians(X)."
        )
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _directions(X: np.ndarray) -> np.ndarray:
    """Return unit rows. Rows of zeros point along a last column, at right angles to all others."""
    lengths = np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64))
    is_extreme = (lengths < 1e-30) | (lengths > 1e30)
    directions = np.zeros((len(X), X.shape[1] + 1), X.dtype)
    np.divide(X, np.where(is_extreme, 1, lengths)[:, None].astype(X.dtype), out=directions[:, :-1])
    if is_extreme.any():
        rows = directions[is_extreme].astype(np.float64)
        rows[:, -1] = ~rows.any(axis=1)
        rows /= abs(rows).max(axis=1, keepdims=True)
        directions[is_extreme] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return directions


def _sparse_directions(X: Any) -> Any:
    """Return `_directions` of a CSR matrix."""
    n_rows, n_features = X.shape
    values, indices, indptr = X.data.astype(np.float64), X.indices, X.indptr
    is_zero = reduce_rows(np.maximum, abs(values), indptr) == 0
    if is_zero.any():
        ends = indptr[1:][is_zero]
        values, indices = np.insert(values, ends, 1), np.insert(indices, ends, n_features)
        indptr = indptr + np.append(0, is_zero.cumsum())
    sizes = np.diff(indptr)
    values /= reduce_rows(np.maximum, abs(values), indptr).repeat(sizes)
    values /= np.sqrt(reduce_rows(np.add, values * values, indptr)).repeat(sizes)
    return sparse.csr_array(
        (values, indices, indptr.astype(indices.dtype)), (n_rows, n_features + 1)
    )


def reduce_rows(operation: np.ufunc, values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """Reduce the values of each row of a CSR matrix. An empty row gives zero."""
    is_filled = indptr[1:] > indptr[:-1]
    result = np.zeros((len(is_filled), *values.shape[1:]))
    result[is_filled] = operation.reduceat(values, indptr[:-1][is_filled])
    return result
