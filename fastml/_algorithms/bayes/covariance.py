"""Covariance estimates for discriminant analysis: pooled, shrunk and whitened."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._algorithms.bayes.moments import GroupMoments, pooled
from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.moments import gram

_ROUNDING = 1e-13  # eigenvalues below this share of the largest are noise
_SEPARATOR_VARIANCE = 1e-8


class Whitening(NamedTuple):
    """A covariance C, as a matrix W with W' C W = I and a column for each direction that varies.

    The columns of scales[:, None] * W are orthogonal. W is None if C is diag(scales ** 2).
    `log_det` is the logarithm of the product of C's non-zero eigenvalues.
    """

    matrix: np.ndarray | None
    scales: np.ndarray
    log_det: float

    @property
    def rank(self) -> int:
        """The number of directions that vary."""
        return len(self.scales) if self.matrix is None else self.matrix.shape[1]

    def apply(self, rows: np.ndarray) -> np.ndarray:
        """Return rows @ W."""
        return rows / self.scales if self.matrix is None else rows @ self.matrix

    def transposed(self, rows: np.ndarray) -> np.ndarray:
        """Return rows @ W'."""
        return rows / self.scales if self.matrix is None else rows @ self.matrix.T

    def colouring(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that turns standard normal rows into rows of covariance C."""
        if self.matrix is None:
            return lambda rows: rows * self.scales
        axes = self.matrix * self.scales[:, None]
        root = (axes / (axes**2).sum(axis=0)).T * self.scales
        return lambda rows: rows @ root


def pooled_covariance(
    X: np.ndarray, codes: np.ndarray, classes: GroupMoments, shares: np.ndarray
) -> np.ndarray:
    """Return the classes' covariances, averaged by `shares`, from their diagonal moments."""
    weights = (shares / classes.weights)[codes]
    within = classes.covariances() * shares[:, None]
    whole = pooled(GroupMoments(shares, classes.means, within))
    if (100 * within.sum(axis=0) < whole.scatters).any():  # the subtraction below would cancel
        return gram(Design(X - classes.means[codes]), weights)[:-1, :-1]
    between = (classes.means - whole.means) * np.sqrt(shares)[:, None]
    return gram(Design(X, whole.means[0]), weights)[:-1, :-1] - between.T @ between


def shrunk(covariances: np.ndarray, shrinkage: float, target: float | None = None) -> np.ndarray:
    """Move covariances towards a multiple of the identity: `target`, or their mean variance."""
    result = (1 - shrinkage) * covariances
    variances = np.einsum("...ii->...i", covariances)
    goal = variances.mean(axis=-1, keepdims=True) if target is None else target
    np.einsum("...ii->...i", result)[:] += shrinkage * goal
    return result


def ledoit_wolf(rows: np.ndarray) -> np.ndarray:
    """Return the covariance of `rows`, its correlations shrunk by Ledoit and Wolf's rule (2004)."""
    n_rows, n_features = rows.shape
    gaps = rows - rows[0].astype(np.float64)
    gaps -= gaps.mean(axis=0)
    covariance = gram(Design(gaps), np.full(n_rows, 1 / n_rows))[:-1, :-1]
    scales = _deviations(covariance.diagonal())
    correlation, lengths = covariance / np.outer(scales, scales), np.square(gaps, gaps) @ scales**-2
    size = (correlation**2).sum()
    noise, distance = (
        ((lengths**2).mean() - size) / n_rows,
        size - correlation.trace() ** 2 / n_features,
    )
    shrinkage = np.clip(noise / distance, 0, 1) if distance > 0 else 0.0
    return shrunk(correlation, shrinkage) * np.outer(scales, scales)


def separator_variances(variances: np.ndarray | float, means: np.ndarray) -> np.ndarray:
    """Return a small variance for each column that differs between classes but not within them.

    Such a column tells the classes apart perfectly, yet would be dropped as singular.
    """
    return (variances == 0) * _SEPARATOR_VARIANCE * np.ptp(means, axis=0) ** 2


def whiten_covariance(covariance: np.ndarray, tol: float) -> Whitening:
    """Return the whitening of the directions whose deviation exceeds `tol`, in standard units."""
    scales = _deviations(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    kept = _varying(variances, tol)
    return _whitening(axes[:, kept], variances[kept], scales)


def whiten_root(root: np.ndarray, tol: float) -> Whitening:
    """Return `whiten_covariance(root' root)` without forming it, for more columns than rows."""
    scales = _deviations(np.einsum("ij,ij->j", root, root))
    root = root / scales
    variances, mixes = np.linalg.eigh(gram(Design(root.T.copy()), np.ones(root.shape[1]))[:-1, :-1])
    kept = _varying(variances, tol)
    return _whitening(root.T @ (mixes[:, kept] / np.sqrt(variances[kept])), variances[kept], scales)


def _deviations(variances: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(variances > 0, variances, 1))


def _varying(variances: np.ndarray, tol: float) -> np.ndarray:
    return variances > max(tol**2, _ROUNDING * variances[-1])


def _whitening(axes: np.ndarray, variances: np.ndarray, scales: np.ndarray) -> Whitening:
    if len(variances) == len(scales):
        stretch = 2 * np.log(scales).sum()
    else:
        stretched = axes * scales[:, None]
        stretch = np.linalg.slogdet(stretched.T @ stretched)[1]
    matrix = np.ascontiguousarray(axes / np.sqrt(variances) / scales[:, None])
    return Whitening(matrix, scales, float(stretch + np.log(variances).sum()))
