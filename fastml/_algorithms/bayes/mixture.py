"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin, 1977).

A chunk of rows goes through both steps while it is in the cache, so the matrix of
responsibilities is never stored.
"""

import math
from typing import NamedTuple

import numpy as np

from fastml._algorithms.bayes.gaussians import Gaussians, whitening_factors
from fastml._algorithms.bayes.moments import GroupMoments, class_moments, shared_moments
from fastml._algorithms.bayes.posterior import normalise
from fastml._algorithms.kmeans.lloyd import lloyd
from fastml._algorithms.kmeans.rows import Rows
from fastml._algorithms.kmeans.seeding import plusplus, plusplus_rows
from fastml._algorithms.linear.design import LEAST_VARIANCE
from fastml._runtime.progress import Advance

_NEGLIGIBLE = -40.0  # a responsibility of e ** -40 is below the rounding of the row's others
_SMALL_REG = 1e-6
_LEAST_WEIGHT = 1e-300  # keeps the logarithm of an empty component's weight finite


class Family(NamedTuple):
    """The form of the covariances, and what is added to each variance."""

    covariance_type: str
    reg_covar: float

    @property
    def is_diagonal(self) -> bool:
        """Whether only variances are needed."""
        return self.covariance_type in ("diag", "spherical")

    def covariances(self, moments: GroupMoments) -> np.ndarray:
        """Return the likeliest covariances: variances for each column, or a stack of matrices."""
        if self.covariance_type == "tied":
            covariances = moments.scatters.sum(axis=0, keepdims=True) / moments.weights.sum()
        else:
            covariances = moments.covariances()
        if self.covariance_type == "spherical":
            covariances[:] = covariances.mean(axis=1, keepdims=True)
        identity = 1 if self.is_diagonal else np.eye(covariances.shape[1])
        return covariances + self.reg_covar * identity


def regularisation(X: np.ndarray, weights: np.ndarray, reg_covar: float) -> float:
    """Return what to add to each variance.

    A `reg_covar` that was meant to be small, yet exceeds a thousandth of every column's variance,
    would blur or merge components. A millionth of the largest variance then takes its place.
    """
    largest = class_moments(X, np.zeros(len(X), np.int32), weights, 1).covariances().max()
    is_drowned = largest / 1e3 < reg_covar <= _SMALL_REG and _SMALL_REG * largest > LEAST_VARIANCE
    return float(_SMALL_REG * largest) if is_drowned else reg_covar


class Run(NamedTuple):
    """A fitted mixture, and the mean log-likelihood that each step started from."""

    gaussians: Gaussians
    covariances: np.ndarray
    bounds: list[float]
    converged: bool


def first_moments(
    X: np.ndarray,
    weights: np.ndarray,
    n_components: int,
    family: Family,
    method: str,
    random: np.random.RandomState,
) -> GroupMoments:
    """Return the moments of the groups that one of the `init_params` starts from."""
    if method == "random":
        shares = random.uniform(size=(len(X), n_components))
        shares *= (weights / shares.sum(axis=1))[:, None]
        centres = np.tile(X[weights.argmax()].astype(np.float64), (n_components, 1))
        return shared_moments(
            X, lambda a, b: shares[a:b].T.copy(), centres, family.is_diagonal, family.reg_covar
        )
    if method == "kmeans":
        labels = np.zeros(len(X), np.int32)
        if n_components > 1:
            rows = Rows(X)
            labels = lloyd(rows, weights, plusplus(rows, weights, n_components, random)).labels
        return class_moments(X, labels, weights, n_components, family.is_diagonal)
    if method == "k-means++":
        picks = plusplus_rows(Rows(X), weights, n_components, random)
    else:
        chances = None if np.ptp(weights) == 0 else weights / weights.sum()
        picks = random.choice(len(X), n_components, replace=False, p=chances)
    labels = np.arange(n_components, dtype=np.int32)
    return class_moments(X[picks], labels, np.ones(n_components), n_components, family.is_diagonal)


def mixing_weights(moments: GroupMoments) -> np.ndarray:
    """Return each component's share of the rows."""
    return np.maximum(moments.weights / moments.weights.sum(), _LEAST_WEIGHT)


def expectation_maximisation(
    X: np.ndarray,
    weights: np.ndarray,
    gaussians: Gaussians,
    family: Family,
    *,
    bound: float,
    tol: float,
    max_iter: int,
    advance: Advance,
) -> Run:
    """Improve `gaussians` until the mean log-likelihood, last `bound`, moves by under `tol`."""
    bounds: list[float] = []
    converged, covariances = False, None
    while len(bounds) < max_iter and not converged:
        moments, likelihood = _expect(X, weights, gaussians, family)
        covariances = family.covariances(moments)
        gaussians = Gaussians(
            mixing_weights(moments), moments.means, whitening_factors(covariances)
        )
        converged, bound = abs(likelihood - bound) < tol, likelihood
        bounds.append(bound)
        advance(1)
    if covariances is None:
        covariances = gaussians.covariances()
    return Run(gaussians, covariances, bounds, converged)


def _expect(
    X: np.ndarray, weights: np.ndarray, gaussians: Gaussians, family: Family
) -> tuple[GroupMoments, float]:
    """Return the moments under the rows' responsibilities, and the mean log-likelihood."""
    likelihoods, is_weighted = {}, (weights != 1).any()

    def responsibilities(start: int, stop: int) -> np.ndarray:
        shares, n_rows = gaussians.block(X, start, stop), stop - start
        evidence = normalise(shares, _NEGLIGIBLE)[:, :n_rows]
        likelihoods[start] = (evidence @ weights[start:stop]).sum()
        if is_weighted:
            shares[:, :n_rows] *= weights[start:stop]
        return shares

    diagonal, floor = family.is_diagonal, family.reg_covar
    moments = shared_moments(X, responsibilities, gaussians.means, diagonal, floor)
    return moments, math.fsum(likelihoods.values()) / float(weights.sum())
