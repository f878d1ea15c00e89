"""Kernel functions: their parameters, their values, and how far float32 can miss them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.gram.columns import far_origin
from fastml._kernels.gram.chunk import CHUNK, LINEAR, POLYNOMIAL, RBF, SIGMOID, Formula
from fastml._kernels.gram.dense import moments, squared_distances
from fastml._runtime.pool import run_blocks

_KINDS = {"linear": LINEAR, "poly": POLYNOMIAL, "rbf": RBF, "sigmoid": SIGMOID}
_LEAST_SPREAD = 1e-200  # with less, gamma nears overflow and squares near underflow
_MOST_CANCELLED = 16  # times the spread, of a sum of squares about zero


class Kernel(NamedTuple):
    """A kernel, by scikit-learn's name for it or as a function.

    A function takes two sets of rows if `params` is None, and otherwise two rows and those
    keywords. Rows are measured from `origin`, if there is one, and in a named kernel's `unit`.
    """

    name: str | Callable[..., Any]
    gamma: float = 1.0
    degree: float = 3
    coef0: float = 0.0
    params: dict[str, Any] | None = None
    origin: np.ndarray | None = None

    @property
    def unit(self) -> float:
        """What rows are divided by, where their squares would underflow."""
        return 1.0 if self.params is None or callable(self.name) else self.params["unit"]

    def is_compiled(self) -> bool:
        """Return whether there is a `formula`."""
        is_whole = self.name != "poly" or (self.degree % 1 == 0 and self.degree < 2**63)
        return isinstance(self.name, str) and self.name in _KINDS and is_whole

    def formula(self) -> Formula:
        """Return the form that compiled code takes."""
        return Formula(_KINDS[str(self.name)], self.gamma + 0.0, self.coef0 + 0.0, int(self.degree))

    def of_products(self, products: np.ndarray) -> np.ndarray:
        """Return the values at these dot products, for any formula but RBF."""
        if self.name == "linear":
            return products
        with np.errstate(over="ignore", invalid="ignore"):
            base = self.gamma * products + self.coef0
            if self.degree == 3 and self.name == "poly":  # a power takes thirty times as long
                return base * base * base
            return np.tanh(base) if self.name == "sigmoid" else base**self.degree

    def sensitivities(self, norms: np.ndarray, n_terms: int) -> np.ndarray:
        """Return s such that rounding moves the value of rows i and j by under u * (s[i] + s[j]).

        Here u is the unit roundoff, the rows have these squared norms, and a dot product has at
        most `n_terms` terms. The bound covers the value's part in a product with coefficients.
        """
        dot, summing = n_terms + 10, (CHUNK + 8) / 2
        with np.errstate(over="ignore", invalid="ignore"):
            if self.name == "rbf":
                return dot * self.gamma * norms + summing
            if self.name == "linear":
                return (dot / 2 + summing) * norms + 1e-30
            base = self.gamma * norms + abs(self.coef0)
            if self.name == "sigmoid":
                return dot / 2 * base + summing
            return (dot * self.degree / 2 + summing) * base**self.degree + 1e-30


def squared_norms(X: Any, origin: np.ndarray) -> np.ndarray:
    """Return the squared distance of each row of a dense X from `origin`."""
    norms = np.empty(len(X))
    run_blocks(lambda a, b: squared_distances(X[a:b], origin, norms[a:b]), len(X), X.shape[1] / 4)
    return norms


def fit_kernel(
    options: Any, X: Any, weights: np.ndarray | None = None, *, may_shift: bool = False
) -> Kernel:
    """Return the kernel that the attributes kernel, gamma, degree and coef0 of `options` name.

    A gamma of "auto" or None is 1 / n_features, and "scale" divides that by the variance of X. A
    callable takes single rows if there is an attribute kernel_params. With `may_shift`, a linear
    kernel gets an origin near the rows, which keeps their digits.
    """
    name, gamma = "poly" if options.kernel == "polynomial" else options.kernel, options.gamma
    if callable(name) and hasattr(options, "kernel_params"):
        return Kernel(name, params=dict(options.kernel_params or {}))
    if name == "linear" and may_shift and (origin := far_origin(X)).any():
        return Kernel(name, origin=origin)
    if callable(name) or name in ("linear", "precomputed"):
        return Kernel(name)
    params = None
    if gamma == "scale":
        shares = np.full(X.shape[0], 1 / X.shape[0]) if weights is None else weights / weights.sum()
        spread = _spread(X, shares)
        if spread < _LEAST_SPREAD and (params := tiny_unit(X)):
            spread = _spread(X / params["unit"], shares)
        gamma = 1 / spread if spread > 1e-300 else 1
    elif gamma in ("auto", None):
        gamma = 1 / X.shape[1]
    return Kernel(name, float(gamma), float(options.degree), float(options.coef0), params)


def tiny_unit(X: Any) -> dict[str, float] | None:
    """Return the `params` that measure rows by their largest value, if that is tiny."""
    peak = float(max(X.max(), -X.min()))
    return {"unit": max(peak, 1e-300)} if 0 < peak < 1e-50 else None


@np.errstate(over="ignore", invalid="ignore")
def _spread(X: Any, shares: np.ndarray) -> float:
    """Return the variance of all values times the columns, or zero if it is mere rounding."""
    n_features = X.shape[1]
    mean, spread = _mean_and_spread(X, shares, 0.0)
    if not n_features * mean**2 <= _MOST_CANCELLED * spread < np.inf:
        mean, spread = _mean_and_spread(X, shares, mean)
    if not np.isfinite(spread):
        raise ValueError("The variance of X is not finite. Scale the columns with StandardScaler.")
    return spread if spread > n_features * (1e-15 * mean) ** 2 else 0.0


def _mean_and_spread(X: Any, shares: np.ndarray, origin: float) -> tuple[float, float]:
    """Take one pass, which keeps the digits of the spread if `origin` lies near the mean."""
    n_rows, width = X.shape
    if sparse.issparse(X):
        edges, values = X.indptr.astype(np.intp), X.data
    else:
        edges, values = np.arange(0, X.size + 1, width), X.ravel()

    def block(start: int, stop: int) -> tuple[float, float]:
        return moments(edges[start : stop + 1], values, width, origin, shares[start:stop])

    total, squares = np.sum(run_blocks(block, n_rows, 3 + values.size / n_rows / 6), axis=0)
    return origin + total / width, float(squares - total**2 / width)
