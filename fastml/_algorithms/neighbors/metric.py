"""Metrics. Each but "precomputed" is a Minkowski distance between suitably embedded rows.

Cosine distance is half the squared distance between unit vectors, and the haversine distance is
the arc over the chord between points on the unit sphere.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.directions import unit_rows

# How a reduced distance is reported; the values of `Finish` in _ext/lanes.pxd.
_FINISHES = {"minkowski": 0, "sqeuclidean": 1, "precomputed": 1, "cosine": 2, "haversine": 3}
NAMES = tuple(_FINISHES)
_SAFE_EXPONENT = 400  # of a term; the rest of float64's range is left for the spread of the gaps
_SQUARED_EXPONENT = 450  # of a gap whose square still leaves some room
_PLAIN_EXPONENT = 50  # of values that need no rescaling under any power
_SLOW_COST = 20
_SAMPLE_SIZE = 16
_SAMPLE_VALUES = 1 << 14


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
    def is_reduced(self) -> bool:
        """Whether searches compare sums of powers. Steeper ones would soon leave float64."""
        return self.p <= 7

    @property
    def sums_squares(self) -> bool:
        """Whether reduced distances are plain sums of squares, which products can screen."""
        return self.p == 2 and self.periods is None and self.is_reduced

    @property
    def term_cost(self) -> int:
        """About how many times as long as a square each of its terms takes."""
        return 1 if self.p in (1, 2, 3, 4, 5, 6, 7, np.inf) else _SLOW_COST

    @property
    def slow_power(self) -> float | None:
        """The `power` of the sparse kernels: p, unless they have a quicker way."""
        return None if self.p in (1, 2, np.inf) else self.p

    def embedded_width(self, n_features: int) -> int:
        """Return how many columns `embed` gives."""
        return n_features + (self.name in ("cosine", "haversine"))


class Unreduced(Metric):
    """A Minkowski metric that is measured as steep ones are: slowly, but at any scale."""

    @property
    def is_reduced(self) -> bool:
        return False

    @property
    def term_cost(self) -> int:
        return _SLOW_COST

    @property
    def slow_power(self) -> float:
        return self.p


EUCLIDEAN = Metric()


def in_safe_units(metric: Metric, X: Any) -> Metric:
    """Return the metric, rescaled by a power of two if powers of X's gaps would leave float64.

    Rows shrink only if a typical gap is huge, and grow only if all are tiny, so that a few wild
    rows never cost the others their digits.
    """
    if metric.name in ("cosine", "precomputed") or not metric.is_reduced:
        return metric
    X = X if metric.scales is None else scaled(X, metric.scales)
    if _is_plain(X):
        return metric
    gaps, safe = _sample_gaps(X), _SAFE_EXPONENT / metric.p
    if (typical := math.frexp(gaps[len(gaps) // 2])[1]) > safe:
        exponent = typical - int(safe)
    elif math.frexp(gaps[-1])[1] < -safe:
        halves = X / 2
        widest = (halves.max(axis=0) - halves.min(axis=0)).max() or abs(halves).max()
        exponent = min(max(math.frexp(widest)[1], math.frexp(abs(halves).max())[1] - 1000), 0)
    else:
        return metric
    if metric.name != "minkowski":
        if abs(typical) < _SQUARED_EXPONENT:
            return metric
        raise ValueError(
            f"The rows of X lie about {gaps[len(gaps) // 2]:.0e} apart, so the squares in their "
            f"{metric.name!r} distances leave float64. Rescale X, or use 'euclidean'."
        )
    unit = 2.0 ** min(max(exponent, -1000), 1000)
    scales = np.ones(X.shape[1]) if metric.scales is None else metric.scales
    with np.errstate(over="ignore"):  # a period too long for float64 is never reached
        periods = None if metric.periods is None else metric.periods / unit
    return metric._replace(periods=periods, scales=scales / unit, unit=unit)


def _is_plain(X: Any) -> bool:
    """Return whether a glance shows that X needs no rescaling. A sample would slow small fits."""
    if not isinstance(X, np.ndarray):
        return not np.count_nonzero(abs(np.frexp(X.data[:_SAMPLE_VALUES])[1]) > _PLAIN_EXPONENT)
    values = X[:: len(X) // _SAMPLE_SIZE + 1].ravel()
    is_spread = abs(X.item(0, -1) - X.item(-1, -1)) > 2.0**-_PLAIN_EXPONENT
    return is_spread and bool(np.vdot(values, values) < 4.0**_PLAIN_EXPONENT)


def _sample_gaps(X: Any) -> list[float]:
    """Return about how far some rows lie from each other, or else from zero, in rising order."""
    if isinstance(X, np.ndarray):
        rows = X[:: len(X) // _SAMPLE_SIZE + 1]
    else:
        filled = np.flatnonzero(np.diff(X.indptr))
        rows = X[filled[:: len(filled) // _SAMPLE_SIZE + 1]]
        rows = rows[:, np.unique(rows.indices)].toarray()
    halves = rows * 0.5  # whose differences cannot overflow
    gaps = abs(halves[1:] - halves[:-1]).max(axis=1).tolist()
    return sorted(filter(None, gaps)) or [float(abs(halves).max())]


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
        X = scaled(X, metric.scales)
    if metric.periods is None:
        return X
    # Adding a period to a small negative coordinate would cost it its digits, so it stays.
    is_outside = (-metric.periods / 2 > X) | (metric.periods <= X)
    return np.mod(X, metric.periods, out=X.astype(np.float64), where=is_outside)


def scaled(X: Any, scales: np.ndarray) -> Any:
    """Return dense or CSR rows with each feature multiplied by its own scale."""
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
    return unit_rows(X, appends_mask=True)[0]


def _sparse_directions(X: Any) -> Any:
    """Return `_directions` of a CSR matrix."""
    unit, is_zero = unit_rows(X.astype(np.float64, copy=False))
    unit.resize(X.shape[0], X.shape[1] + 1)
    if is_zero.any():
        ends = unit.indptr[1:][is_zero]
        unit.data = np.insert(unit.data, ends, 1)
        unit.indices = np.insert(unit.indices, ends, X.shape[1])
        unit.indptr = (unit.indptr + np.append(0, is_zero.cumsum())).astype(unit.indices.dtype)
    return unit
