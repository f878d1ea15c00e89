"""Classes that share a covariance: their linear scores, Fisher's axes, densities and samples."""

from typing import NamedTuple

import numpy as np

from fastml._algorithms.bayes.covariance import Whitening
from fastml._algorithms.bayes.gaussians import Gaussians, draw_rows
from fastml._algorithms.bayes.posterior import log_of
from fastml._algorithms.latent.products import project

_DISTANT = 1e3  # deviations from the origin, beyond which scores measured from it lose six digits
_ROWS_AT_ONCE = 1 << 16


class TiedClasses(NamedTuple):
    """Gaussians of one covariance. Hold BLAS to one thread around these methods."""

    priors: np.ndarray
    means: np.ndarray
    whitening: Whitening

    @property
    def centre(self) -> np.ndarray:
        """The mean over all classes."""
        return self.means[0] + self.priors @ (self.means - self.means[0])

    def linear_scores(self, from_centre: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients and intercept of each class, or of the log-odds of two.

        The means are measured from the origin, unless `from_centre` or that would cancel.
        """
        origin = self.centre
        is_near = np.linalg.norm(self.whitening.apply(origin)) < _DISTANT
        if is_near and not from_centre:
            origin = np.zeros_like(origin)
        gaps = self.whitening.apply(self.means - origin)
        coef = self.whitening.transposed(gaps)
        intercept = log_of(self.priors) - (gaps**2).sum(axis=1) / 2 - coef @ origin
        if len(coef) == 2:
            return np.diff(coef, axis=0), np.diff(intercept)
        return coef, intercept

    def axes(self, total: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return Fisher's axes as columns, and the variance between the classes along each.

        That is the variance of the means, or the excess of `total`, the covariance of all rows.
        """
        whiten = self.whitening.apply
        if total is None:
            gaps = whiten(self.means - self.centre) * np.sqrt(self.priors)[:, None]
            _, spreads, turns = np.linalg.svd(gaps, full_matrices=False)
            between = spreads**2
        else:
            variances, turns = np.linalg.eigh(whiten(whiten(total).T))
            between, turns = variances[::-1] - 1, turns.T[::-1]
        axes = self.whitening.transposed(turns)
        # An axis's sign is arbitrary: make its largest element positive.
        signs = np.sign(axes[np.arange(len(axes)), abs(axes).argmax(axis=1)])
        return np.ascontiguousarray(axes.T * signs), between

    def log_densities(self, X: np.ndarray) -> np.ndarray:
        """Return the log-density of each row, within the directions that vary."""
        matrix, scales, log_det = self.whitening
        if matrix is None:
            factors = np.broadcast_to(1 / scales, self.means.shape)
            return Gaussians(self.priors, self.means, factors).log_evidence(X)
        if not matrix.size:
            return np.zeros(len(X))
        centre = self.centre
        means = (self.means - centre) @ matrix
        round_ = Gaussians(self.priors, means, np.ones(means.shape))
        blocks = np.split(X, range(_ROWS_AT_ONCE, len(X), _ROWS_AT_ONCE))
        parts = [
            round_.log_evidence(project(block, matrix.T, centre, checks=True)) for block in blocks
        ]
        return np.concatenate(parts) - log_det / 2

    def sample(self, n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return random rows and their classes, in the order of the classes."""
        colour, rank = self.whitening.colouring(), self.whitening.rank
        return draw_rows(self.priors, self.means, lambda _, rows: colour(rows), rank, n_rows, seed)
