"""What the eigensolver's methods share: their result, and the residual that they must reach."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.graph.levels import Level

EPSILON = float(np.finfo(np.float64).eps)


class Eigenpairs(NamedTuple):
    """Ascending values, M-orthonormal vectors in columns, and whether their residuals passed."""

    values: np.ndarray
    vectors: np.ndarray
    converged: bool


class Spectrum(NamedTuple):
    """A typical eigenvalue, and a number that none exceeds."""

    typical: float
    bound: float

    def allowed_residual(self, top: float, tol: float) -> float:
        """Return the residual norm that passes, or zero if rounding puts it out of reach.

        It is `tol` of a typical eigenvalue, and less where `top`, the highest wanted, is tiny.
        """
        allowed = min(tol * max(self.typical, top), min(1e4 * tol, 0.1) * top)
        return allowed if allowed > 20 * EPSILON * self.bound else 0.0


def spectrum_of(level: Level) -> Spectrum:
    """Return what the degrees and masses tell of the eigenvalues."""
    typical = level.degrees.sum() / level.masses.sum()
    return Spectrum(float(typical), 2 * float((level.degrees / level.masses).max()))
