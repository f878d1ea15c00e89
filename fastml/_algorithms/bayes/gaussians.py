"""Weighted Gaussians: their factors, densities and samples."""

from typing import Any

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fastml._algorithms.bayes.posterior import Joint, log_of
from fastml._kernels.bayes.densities import WIDTH, log_densities
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.pool import checkpoint

_LOG_2PI = float(np.log(2 * np.pi))
_ROUNDING = 1e-15  # the share of a column's variance that rounding alone can leave unexplained
_CALL_NS = 50_000_000


class SingularError(np.linalg.LinAlgError):
    """In a group, a column is constant or follows from the columns before it."""

    def __init__(self, group: int, column: int) -> None:
        super().__init__(group, column)
        self.group, self.column = group, column


class Gaussians(Joint):
    """Groups with prior weights, in which F (x - mean) is standard normal.

    `factors` holds each group's F: a diagonal, or a lower triangle. One triangle may serve all.
    """

    def __init__(self, priors: Any, means: Any, factors: Any) -> None:
        self.priors, self.means, self.factors = (
            np.ascontiguousarray(part, np.float64) for part in (priors, means, factors)
        )
        k, d = self.means.shape
        fits = self.priors.shape == (k,) and self.factors.shape in ((k, d), (k, d, d), (1, d, d))
        if not fits or not self.means.size:
            raise ValueError("The shapes of the weights, means and variances disagree. Fit again.")
        self.n_groups, self.is_diagonal = k, self.factors.ndim == 2
        diagonals = self.factors if self.is_diagonal else self.factors.diagonal(0, 1, 2)
        self.offsets = log_of(self.priors) + np.log(abs(diagonals)).sum(axis=1) - d * _LOG_2PI / 2

    def row_ns(self, X: np.ndarray) -> float:
        """Return a guess of the time to score one row."""
        d = X.shape[1]
        return d * (0.5 + self.n_groups * (0.05 if self.is_diagonal else 0.015 * (d + 4)))

    def fill(self, X: np.ndarray, start: int, stop: int, scores: np.ndarray) -> None:
        """Set each column of `scores` to the weighted log-densities of a row."""
        if X.shape[1] != self.means.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the means {self.means.shape[1]}.")
        factors = (self.factors, None) if self.is_diagonal else (None, self.factors)
        panel = aligned_empty((X.shape[1], WIDTH), np.float64)
        step = int(_CALL_NS / (self.row_ns(X) * WIDTH) + 1) * WIDTH
        for first in range(start, stop, step):
            checkpoint()
            rows = X[first : min(first + step, stop)]
            log_densities(rows, self.means, *factors, self.offsets, panel, scores, first - start)

    def covariances(self) -> np.ndarray:
        """Return the variances or covariance matrices that the factors stand for."""
        if self.is_diagonal:
            return self.factors**-2
        roots = np.array([lapack.dtrtri(factor, lower=True)[0] for factor in self.factors])
        return roots @ roots.swapaxes(1, 2)

    @single_threaded_blas()
    def sample(self, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return random rows and their groups, in the order of the groups."""
        rows, groups = standard_rows(self.priors, n_rows, self.means.shape[1], seed)
        parts = np.split(rows, np.searchsorted(groups, np.arange(1, self.n_groups)))
        for group, part in enumerate(parts):
            factor = self.factors[group % len(self.factors)]
            gaps = (
                part / factor if self.is_diagonal else solve_triangular(factor, part.T, 0, True).T
            )
            part[:] = self.means[group] + gaps
        return rows, groups


def standard_rows(
    priors: np.ndarray, n_rows: int, n_columns: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return standard normal rows, and a group for each, sorted."""
    require_memory(24 * n_rows * (n_columns + 1), "The sample", "Draw fewer rows at a time.")
    random = np.random.default_rng(seed)
    sizes = random.multinomial(n_rows, priors / priors.sum())
    return random.standard_normal((n_rows, n_columns)), np.arange(len(priors)).repeat(sizes)


def whitening_factors(covariances: np.ndarray, tol: float = 0.0, margin: float = 1.0) -> np.ndarray:
    """Return the factors of each group's variances or covariance matrix, or raise SingularError.

    The variance of a column given the earlier ones must exceed `tol`, or that share of its own,
    and `margin` times what rounding can leave.
    """
    if covariances.ndim == 2:
        _require_all(covariances > 0)
        return covariances**-0.5
    factors = np.empty(covariances.shape)
    for group, covariance in enumerate(covariances):
        root, failed_at = lapack.dpotrf(covariance.T, lower=False, clean=True)
        if failed_at:
            raise SingularError(group, failed_at - 1)
        factors[group] = lapack.dtrtri(root, lower=False, overwrite_c=True)[0].T
    variances = covariances.diagonal(0, 1, 2)
    least = np.maximum(tol * np.minimum(variances, 1), margin * _ROUNDING * variances)
    _require_all(factors.diagonal(0, 1, 2) ** -2 > least)
    return factors


def _require_all(varies: np.ndarray) -> None:
    if not varies.all():
        raise SingularError(*np.argwhere(~varies)[0])
