"""Weighted Gaussians: their factors, densities and samples."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from fastml._algorithms.bayes.posterior import best_groups, log_of, normalise, require_finite
from fastml._kernels.bayes.densities import WIDTH, are_triangles, log_densities, row_log_densities
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.pool import checkpoint, run_blocks

_LOG_2PI = float(np.log(2 * np.pi))
_ROUNDING = 1e-15  # the share of a column's variance that rounding alone can leave unexplained
_CALL_NS = 50_000_000
_CACHED_SCORES = 1 << 16

Finish = Callable[[np.ndarray, int], np.ndarray]
"""Given a block of scores and the number of its rows, returns the answers for those rows."""


class SingularError(np.linalg.LinAlgError):
    """In a group, a column is constant or follows from the columns before it."""

    def __init__(self, group: int, column: int) -> None:
        super().__init__(group, column)
        self.group, self.column = group, column


class Gaussians:
    """Groups with prior weights, in which F (x - mean) is standard normal.

    `factors` holds each group's F: a diagonal, or a lower triangle. One triangle may serve all.
    Rows are scored a block at a time, which stays in the cache. NaN or infinity in one is refused.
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
        self._row_ns = d * (0.5 + k * (0.05 if self.is_diagonal else 0.015 * (d + 4)))

    def block(self, X: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Return the scores of some rows as columns, padded to whole vectors with finite ones."""
        if X.shape[1] != self.means.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the means {self.means.shape[1]}.")
        factors = (self.factors, None) if self.is_diagonal else (None, self.factors)
        scores = aligned_empty((self.n_groups, -(-(stop - start) // WIDTH) * WIDTH), np.float64)
        if len(X) == 1:
            row_log_densities(X[0], self.means, *factors, self.offsets, scores)
            return scores
        panel = aligned_empty((X.shape[1], WIDTH), np.float64)
        step = int(_CALL_NS / (self._row_ns * WIDTH) + 1) * WIDTH
        for first in range(start, stop, step):
            checkpoint()
            rows = X[first : min(first + step, stop)]
            log_densities(rows, self.means, *factors, self.offsets, panel, scores, first - start)
        return scores

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return log p(row, group)."""

        def checked(scores: np.ndarray, n_rows: int) -> np.ndarray:
            require_finite(scores.max(axis=0))
            return scores[:, :n_rows].T

        return self._collect(X, checked, np.empty((len(X), self.n_groups)))

    def likeliest(self, X: np.ndarray) -> np.ndarray:
        """Return the most probable group of each row."""
        return self._collect(X, lambda s, n: best_groups(s)[:n], np.empty(len(X), np.intp))

    def posteriors(self, X: np.ndarray) -> np.ndarray:
        """Return p(group | row)."""

        def shares(scores: np.ndarray, n_rows: int) -> np.ndarray:
            normalise(scores)
            return scores[:, :n_rows].T

        return self._collect(X, shares, np.empty((len(X), self.n_groups)))

    def log_posteriors(self, X: np.ndarray) -> np.ndarray:
        """Return log p(group | row), which is right even where the probability underflows."""

        def log_shares(scores: np.ndarray, n_rows: int) -> np.ndarray:
            peaks, log_totals = normalise(scores.copy())
            return (scores - peaks - log_totals)[:, :n_rows].T

        return self._collect(X, log_shares, np.empty((len(X), self.n_groups)))

    def log_evidence(self, X: np.ndarray) -> np.ndarray:
        """Return log p(row)."""
        return self._collect(X, lambda s, n: normalise(s).sum(axis=0)[:n], np.empty(len(X)))

    def _collect(self, X: np.ndarray, finish: Finish, out: np.ndarray) -> np.ndarray:
        step = max(_CACHED_SCORES // (self.n_groups * WIDTH), 4) * WIDTH

        def answer(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                last = min(first + step, stop)
                out[first:last] = finish(self.block(X, first, last), last - first)

        # Blocks go back to Python often, so they are made longer than the pool's shortest.
        row_ns = (self._row_ns + self.n_groups + 4) / 4
        run_blocks(answer, len(X), row_ns, multiple_of=WIDTH)
        return out

    def covariances(self) -> np.ndarray:
        """Return the variances or covariance matrices that the factors stand for."""
        roots = self._roots()
        return roots**2 if self.is_diagonal else roots @ roots.swapaxes(1, 2)

    def _roots(self) -> np.ndarray:
        if self.is_diagonal:
            return 1 / self.factors
        return np.array([lapack.dtrtri(factor, lower=True)[0] for factor in self.factors])

    @single_threaded_blas()
    def sample(self, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return random rows and their groups, in the order of the groups."""
        roots = self._roots()

        def colour(group: int, rows: np.ndarray) -> np.ndarray:
            root = roots[group % len(roots)]
            return rows * root if self.is_diagonal else rows @ root.T

        return draw_rows(self.priors, self.means, colour, self.means.shape[1], n_rows, seed)


def draw_rows(
    priors: np.ndarray,
    means: np.ndarray,
    colour: Callable[[int, np.ndarray], np.ndarray],
    rank: int,
    n_rows: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return random rows, and a group for each, sorted.

    `colour(group, rows)` gives a group's covariance to standard normal rows of `rank` columns.
    """
    n_columns = means.shape[1]
    require_memory(8 * n_rows * (n_columns + 1), "The sample", "Draw fewer rows at a time.")
    sizes = np.random.default_rng(seed).multinomial(n_rows, priors / priors.sum())
    rows, groups = np.empty((n_rows, n_columns)), np.arange(len(priors)).repeat(sizes)
    edges = [0, *sizes.cumsum().tolist()]

    def draw(start: int, stop: int) -> None:
        random = np.random.default_rng([seed, start + 1])
        for group in range(groups[start], groups[stop - 1] + 1):
            part = rows[max(edges[group], start) : min(edges[group + 1], stop)]
            np.add(colour(group, random.standard_normal((len(part), rank))), means[group], part)

    run_blocks(draw, n_rows, n_columns * (2 + rank / 50))
    return rows, groups


def whitening_factors(covariances: np.ndarray, tol: float = 0.0, margin: float = 1.0) -> np.ndarray:
    """Return the factors of each group's variances or covariance matrix, or raise SingularError.

    The variance of a column given the earlier ones must exceed `tol`, or that share of its own,
    and `margin` times what rounding can leave.
    """
    if covariances.ndim == 2:
        _require_all(covariances > 0)
        deviations = np.sqrt(covariances)
        return np.reciprocal(deviations, deviations)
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


def as_triangles(matrices: np.ndarray) -> np.ndarray | None:
    """Return a stack of float64 matrices as a C array, or None unless all are lower triangles."""
    matrices = np.ascontiguousarray(matrices)
    return matrices if are_triangles(matrices) else None


def _require_all(varies: np.ndarray) -> None:
    if not varies.all():
        raise SingularError(*np.argwhere(~varies)[0])
