"""Alternating least squares on the known entries of a matrix (Koren, Bell and Volinsky, 2009).

Each user and item has a row of factors and then a bias. It is drawn towards a prior that is linear
in its features (Agarwal and Chen, 2009), or towards zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.latent.products import product
from fastml._kernels.common.csr import Csr
from fastml._kernels.latent import entries as kernels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import per_thread, run_blocks
from fastml._runtime.progress import Advance

_LEAST_NOISE = 1e-4  # of the ratings' spread


def pair_products(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Return the entries of left @ right.T at the given places, which must be in range."""
    out, left, right = np.empty(len(rows), left.dtype), *map(np.ascontiguousarray, (left, right))

    def fill(start: int, stop: int) -> None:
        kernels.pair_products(left, right, rows[start:stop], columns[start:stop], out[start:stop])

    run_blocks(fill, len(rows), 3 + left.shape[1] / 4)
    return out


class Side:
    """The users, or the items: their ratings, their features, and the rows being fitted."""

    def __init__(
        self, own: np.ndarray, other: np.ndarray, values: np.ndarray, features: np.ndarray
    ) -> None:
        places = np.ones(len(own), bool), own, np.arange(len(own) + 1)
        grouped = sparse.csr_array(places, (len(own), len(features))).tocsc()  # a counting sort
        self._entries = Csr(grouped.indptr, other[grouped.indices], values[grouped.indices])
        counts = np.diff(grouped.indptr).astype(np.float64)
        self._features, self._is_rated = features, counts > 0
        # The root of the number of ratings in the row that a random rating is in. Noise of unit
        # size has singular values up to the sum of both sides' reaches.
        self.reach = np.sqrt(counts @ counts / len(own))
        rated = features * self._is_rated[:, None]
        # A ridge of one row's weight keeps redundant features harmless.
        self._regression = np.linalg.solve(
            product(rated.T, rated) + np.eye(features.shape[1]), rated.T
        )

    def start(
        self, other: "Side", n_components: int, spread: float, rng: np.random.Generator
    ) -> None:
        """Draw the first factors, and settle how far the features may explain them.

        Factors that followed their features for free would escape the penalty, and fit any noise.
        A prior of (1 - r**2) times the regression leaves r times the penalty on singular values
        within the features' span. So r is the size of noise there, over its size everywhere.
        """
        span = min(self._features.shape[1] / self._is_rated.sum(), 1)
        ratio = (other.reach + self.reach * np.sqrt(span)) / (other.reach + self.reach)
        self._prior_shares = np.append(np.full(n_components, 1 - ratio**2), 1)
        shape = len(self._features), n_components + 1
        require_memory(32 * (shape[0] + shape[1]) * shape[1], "The factors", "Lower n_components.")
        self.rows, self._priors = spread * rng.standard_normal(shape), np.zeros(shape)
        self.rows[:, -1] = 0
        self._scratch = per_thread(lambda: kernels.empty_scratch(shape[1]))

    def solve(self, other: "Side", penalties: np.ndarray) -> float:
        """Fit the rows and then their priors, and return the squared error."""
        n_rows, size = self.rows.shape
        given = self._entries, other.rows, penalties, self._priors
        row_ns = 100 + (len(self._entries.data) / n_rows + size) * (3 + size**2 / 40)
        errors = run_blocks(
            lambda a, b: kernels.solve_rows(*given, a, b, *self._scratch(), self.rows),
            n_rows,
            row_ns,
        )
        if self._features.size:
            self._priors = product(self._features, product(self._regression, self.rows))
            self.rows[~self._is_rated] = self._priors[~self._is_rated]
            self._priors *= self._prior_shares
        return sum(errors)

    def penalty(self, penalties: np.ndarray) -> float:
        """Return the penalty on the rows' gaps from their priors, and on the priors' slopes."""
        gaps = self.rows - self._priors
        gaps[~self._is_rated] = 0
        return np.einsum("ij,ij->j", self.rows, gaps) @ penalties


class Factors(NamedTuple):
    """A row of factors and a bias for each user and item, and how the fit went."""

    users: np.ndarray
    items: np.ndarray
    alpha: float
    n_iter: int
    converged: bool


@single_threaded_blas()
def alternate(
    pairs: tuple[np.ndarray, np.ndarray],
    values: np.ndarray,
    features: tuple[np.ndarray, np.ndarray],
    n_components: int,
    alphas: tuple[float | None, float],
    stopping: tuple[float, int],
    seed: int,
    advance: Advance,
) -> Factors:
    """Fit centred ratings, with a penalty on the factors and one on the biases.

    The factors' penalty shrinks every singular value of the fit by that much. So None stands for
    the greatest singular value that noise as large as the present errors would have.
    """
    (alpha, bias_alpha), (tol, max_iter) = alphas, stopping
    users, items = Side(*pairs, values, features[0]), Side(*pairs[::-1], values, features[1])
    noise = spread = float(values.std()) or 1.0
    rng, objective = np.random.default_rng(seed), np.inf
    for side, other in (users, items), (items, users):
        side.start(other, n_components, np.sqrt(spread / max(n_components, 1)), rng)
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        strength = (users.reach + items.reach) * noise if alpha is None else alpha
        penalties = np.append(np.full(n_components, float(strength)), bias_alpha)
        users.solve(items, penalties)
        error = items.solve(users, penalties)
        noise = max(np.sqrt(error / len(values)), _LEAST_NOISE * spread)
        before, objective = objective, error + users.penalty(penalties) + items.penalty(penalties)
        advance(1)
        rounding = 1e-12 * len(values) * spread**2
        if converged := abs(before - objective) <= tol * objective + rounding:
            break
    return Factors(users.rows, items.rows, float(strength), n_iter, converged)
