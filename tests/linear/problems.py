"""Seeded problems, and the optimality conditions that the tests recompute."""

import numpy as np
import pytest
from scipy import sparse

each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])


def table(n_rows=200, n_columns=6, density=1.0, seed=0):
    """Return X, a noisy linear target, and whole weights of which some are zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(0.3, 1, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    signal = X @ (rng.normal(size=n_columns) * (np.arange(n_columns) % 3 < 2))
    y = signal / signal.std() + 0.7 * rng.normal(size=n_rows)
    return X, y, rng.integers(0, 4, n_rows).astype(float)


def classes(y, n_classes):
    return np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))


def awkward(X):
    """Return columns that span the same as X's and a constant: unscaled, offset and collinear."""
    scales = np.logspace(-6, 6, X.shape[1])
    moved = X * scales + 1e5 * scales * (np.arange(X.shape[1]) % 2)
    moved[:, 2] = X[:, 0] + 1e-4 * X[:, 2]
    return np.c_[moved, moved[:, 0], np.full(len(X), 0.1)]


def violation(gradient, coef, l1=0.0, positive=False):
    """Return how far zero is from the subdifferential of a smooth part plus l1 |coef|."""
    at_zero = np.maximum((-gradient if positive else abs(gradient)) - l1, 0)
    return np.where(coef == 0, at_zero, abs(gradient + l1 * np.sign(coef))).max()
