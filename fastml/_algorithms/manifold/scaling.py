"""Multidimensional scaling: classical, and by majorising a stress (de Leeuw, 1977)."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastml._algorithms.gram import Kernel, gram
from fastml._algorithms.kernel_methods.components import Spectrum, kernel_spectrum
from fastml._algorithms.linear.design import add_up
from fastml._kernels.manifold.stress import pull_points
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks
from fastml._runtime.progress import Advance

_COINCIDENT = 1e-9  # of the greatest distance


def require_squarable(distances: np.ndarray) -> None:
    """Refuse distances whose squares would leave the range of floats."""
    if (greatest := distances.max()) > 1e150:
        raise ValueError("The squared distances overflow. Divide X by a large number.")
    if 0 < greatest < 1e-145:
        raise ValueError("The squared distances underflow. Multiply X by a large number.")


def inner_products(distances: np.ndarray) -> np.ndarray:
    """Return the matrix that centring turns into the products of points so far apart."""
    products = np.square(distances, dtype=np.float64)
    products *= -0.5
    return products


def classical_spectrum(distances: np.ndarray, k: int) -> Spectrum:
    """Return the k greatest eigenpairs of the centred `inner_products`."""
    return kernel_spectrum(gram(Kernel("precomputed"), inner_products(distances)), k, 0, None, 0)


class Stress:
    """The sum over pairs of (distance - target)**2. Changes count against the squared distances."""

    weights: Any = None

    def __init__(self, distances: np.ndarray) -> None:
        self.distances = distances

    def targets(self, points: np.ndarray) -> np.ndarray:
        """Return the distances that a map should have."""
        return self.distances

    def solve(self, pulls: np.ndarray) -> np.ndarray:
        """Return the map that minimises the majorising quadratic: Guttman's transform."""
        return pulls / pulls.shape[1]

    def unit(self, squares: float) -> float:
        """Return the stress that counts as large, for a map with these squared distances."""
        return squares


class OrdinalStress(Stress):
    """Kruskal's stress, whose targets need only keep the order of the given distances."""

    def __init__(self, distances: np.ndarray) -> None:
        from scipy.spatial.distance import squareform  # slow to import

        super().__init__(distances)
        given = squareform(distances, checks=False)
        self._order = given.argsort(kind="stable")[np.count_nonzero(given == 0) :]
        self._firsts = np.flatnonzero(np.diff(given[self._order], prepend=0))
        self._counts = np.diff(self._firsts, append=len(self._order))

    def targets(self, points: np.ndarray) -> np.ndarray:
        """Regress the map's distances on that order. Equal distances share a target."""
        from scipy.optimize import isotonic_regression
        from scipy.spatial.distance import pdist, squareform

        if not self._order.size:
            return self.distances
        distances = pdist(points.T)
        means = np.add.reduceat(distances[self._order], self._firsts) / self._counts
        levels, targets = isotonic_regression(means, weights=self._counts).x, 0 * distances
        levels *= np.sqrt(len(targets) / (levels**2 @ self._counts or 1))
        targets[self._order] = levels.repeat(self._counts)
        return squareform(targets)


class SammonStress(Stress):
    """Weights each pair by 1 / target (Sammon, 1969). A vast weight keeps equal rows together."""

    def __init__(self, distances: np.ndarray) -> None:
        super().__init__(distances)
        floor = _COINCIDENT * distances.max() or 1.0
        self.weights = 1 / np.maximum(distances, floor)
        np.fill_diagonal(self.weights, 0)
        # A constant makes the Laplacian definite, and changes no solution whose mean is zero.
        laplacian = 1 / max(distances.max(), floor) - self.weights
        laplacian.flat[:: len(distances) + 1] += self.weights.sum(axis=1)
        with single_threaded_blas():
            self._factor = linalg.cho_factor(laplacian.T, overwrite_a=True, check_finite=False)
        self._total = distances.sum() / 2

    def solve(self, pulls: np.ndarray) -> np.ndarray:
        """Return the weighted Guttman transform."""
        return np.ascontiguousarray(linalg.cho_solve(self._factor, pulls.T, check_finite=False).T)

    def unit(self, squares: float) -> float:
        """Return the sum of the targets."""
        return self._total


class Scaling(NamedTuple):
    """A map, its stress, that over its `unit`, and how the fit went."""

    points: np.ndarray
    stress: float
    relative_stress: float
    n_iter: int
    converged: bool


@single_threaded_blas()
def majorise(
    stress: Stress, start: np.ndarray, eps: float, max_iter: int, advance: Advance
) -> Scaling:
    """Improve a map until a step lowers its relative stress by less than `eps`."""
    n_points, targets = len(start), stress.distances
    points = np.array(start.T, np.float64, order="C")
    pulls, value = np.empty_like(points), 0.0

    def pull(first: int, stop: int) -> np.ndarray:
        given = targets, stress.weights, points, first, stop
        return np.array(pull_points(*given, np.empty(n_points), pulls))

    for n_iter in range(max_iter + 1):
        before, (value, squares) = value, add_up(run_blocks(pull, n_points, n_points / 2)) / 2
        unit = stress.unit(squares) or 1.0
        if (converged := n_iter > 1 and before - value < eps * unit) or n_iter == max_iter:
            break
        points = stress.solve(pulls)
        targets = stress.targets(points)
        advance(1)
    return Scaling(points.T.copy(), float(value), float(value / unit), n_iter, bool(converged))
