"""The lowest non-zero eigenpairs of L x = value M x on a connected graph, by block iteration.

A block of Ritz vectors is improved in one of two ways, whichever its Ritz values show to be
cheaper. Where they are tiny, as on a mesh, a step of LOBPCG (Knyazev, 2001) is preconditioned by
multigrid. Where they are not, as on an expander, a Chebyshev polynomial in L damps the rest of the
spectrum (Zhou and Saad, 2007): a Krylov method that needs no inner products.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._algorithms.graph.blocks import over_rows
from fastml._algorithms.graph.multilevel import Multigrid
from fastml._kernels.graph import panels
from fastml._kernels.graph.basis import CHUNK, project, recombine
from fastml._kernels.graph.levels import Level
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.pool import run_tasks

EPSILON = float(np.finfo(np.float64).eps)
_MOST_STEPS = 2000
_MOST_FILTERS = 100
_MOST_DEGREE = 300
_MOST_GROWTH = math.log(1e6)  # of one vector over another in a filter; the Gram matrix squares it
_SHIFT = 1e-3  # of the highest wanted value: harmless to it, and it tames far smaller ones


class Eigenpairs(NamedTuple):
    """Ascending values, M-orthonormal vectors in columns, and whether their residuals passed."""

    values: np.ndarray
    vectors: np.ndarray
    converged: bool


def spectral_bound(level: Level) -> float:
    """Return a number that no eigenvalue exceeds."""
    return 2 * float((level.degrees / level.masses).max())


def iterate(level: Level, n_wanted: int, tol: float) -> Eigenpairs:
    """Return the pairs, each residual within `tol` of the highest value."""
    block = _Block(level, n_wanted)
    n_filters = 0
    for _ in range(_MOST_STEPS):
        error = block.residual_norm() / block.top
        is_resolved = tol * block.top > 20 * EPSILON * block.bound
        if is_resolved and error <= tol:
            return block.pairs(converged=True)
        degree = block.filter_degree(error / tol) if is_resolved else 0
        if degree and n_filters < _MOST_FILTERS:
            n_filters += 1
            block.filter(degree)
            continue
        block.precondition()
        if not is_resolved and block.has_settled(tol):
            return block.pairs(converged=True)
        block.descend()
    return block.pairs(converged=False)


class _Block:
    """Ritz vectors with a few spares, which speed up the last of those wanted.

    The basis holds the vectors, then the last steps that they took, then their corrections.
    """

    def __init__(self, level: Level, n_wanted: int) -> None:
        n = len(level.masses)
        self.level, self.n_wanted, self.bound = level, n_wanted, spectral_bound(level)
        self.width = 4 if n_wanted <= 2 else 8
        self.lanes = (0,) * self.width
        self.n_panels = math.ceil((1.2 * n_wanted + 1.5) / self.width)
        require_memory(
            48 * n * self.n_panels * self.width,
            f"Finding {n_wanted:,} eigenvectors of {n:,} vertices",
            "Ask for fewer.",
        )
        room = aligned_empty((4 * self.n_panels, n, self.width), np.float64)
        self.basis, self.residuals = room[: 3 * self.n_panels], room[3 * self.n_panels :]
        self.multigrid = Multigrid(level, self.width)
        self.total_mass = level.masses.sum()

        # Smoothed noise is a good start, and rough noise beside it keeps the rank full.
        noise = self.basis[self.n_panels : 2 * self.n_panels]
        np.random.default_rng(0).random(out=noise)
        noise -= 0.5
        noise /= np.sqrt(level.masses)[:, None]
        self._center(noise)
        np.multiply(noise, level.masses[:, None], out=self.residuals)
        self.top = level.degrees.sum() / self.total_mass
        self.multigrid.shift_near(1e-6 * self.top)
        self._solve(self.basis)
        self._rayleigh_ritz(2)
        self.n_parts = 1

    def pairs(self, converged: bool) -> Eigenpairs:
        """Return the wanted pairs."""
        vectors = self._wanted(self.basis)
        return Eigenpairs(self.values[: self.n_wanted], vectors, converged)

    def residual_norm(self) -> float:
        """Compute the residuals afresh, and return the greatest norm among the wanted."""
        shifts = -self.values.reshape(self.n_panels, self.width)

        def measure(start: int, stop: int) -> np.ndarray:
            squares = np.empty_like(shifts)
            for parts in zip(shifts, self.basis, self.residuals, squares, strict=False):
                panels.multiply(self.lanes, self.level, *parts, start, stop)
            return squares

        squares = np.sum(over_rows(self.level.indptr, 0.6 * self.n_panels, measure), axis=0)
        return math.sqrt(squares.ravel()[: self.n_wanted].max())

    def precondition(self) -> None:
        """Add the corrections that multigrid makes of the residuals to the basis."""
        self.multigrid.shift_near(_SHIFT * self.top)
        self._solve(self.basis[self.n_parts * self.n_panels :])

    def has_settled(self, tol: float) -> bool:
        """Return whether the corrections have next to no energy.

        Rounding a vector can leave more residual on heavy edges than a tiny eigenvalue allows.
        Measured against the inverse of L, as here, that part all but vanishes.
        """
        corrections = self._wanted(self.basis[self.n_parts * self.n_panels :])
        energies = np.einsum("ij,ij->j", corrections, self._wanted(self.residuals))
        rounding = (8 * EPSILON) ** 2 * self.level.degrees @ self._wanted(self.basis) ** 2
        return bool((abs(energies) <= 0.1 * tol**2 * self.top + rounding).all())

    def descend(self) -> None:
        """Take the best vectors in the span of the basis."""
        self._rayleigh_ritz(self.n_parts + 1)
        self.n_parts = 2

    def filter_degree(self, reduction: float) -> int:
        """Return the degree of a filter toward this reduction, or zero if multigrid is cheaper."""
        cutoff = self.values[-1]
        # In sparse products, a step of LOBPCG costs this much, and is as good as a filter of
        # degree sqrt(bound / cutoff) / 2.
        step_cost = 7 + 0.6 * len(self.values)
        if not self.bound / (2 * step_cost) ** 2 < cutoff < 0.9 * self.bound:
            return 0
        fastest, slowest = self._growth(self.values[0]), self._growth(self.top)
        most = min(_MOST_GROWTH / max(fastest, EPSILON), _MOST_DEGREE)
        if slowest * most < 1:
            return 0
        return math.ceil(min(most, math.log(4 * reduction) / slowest))

    def filter(self, degree: int) -> None:
        """Multiply the vectors by the polynomial that is least from the last Ritz value up."""
        center, radius = (self.bound + self.values[-1]) / 2, (self.bound - self.values[-1]) / 2
        # The constant vector grows fastest, and must go before it rises from rounding to matter.
        period = math.ceil(math.log(1e12) / self._growth(0))

        def filter_panel(panel: int) -> None:
            x, before = self.basis[panel], self.residuals[panel]
            before.fill(0)
            for step in range(degree):
                if step % period == period - 1:
                    self._center(x)
                    self._center(before)
                arguments = self.lanes, self.level, (2 if step else 1) / radius, center, x, before
                over_rows(self.level.indptr, 0.5, panels.chebyshev_step, *arguments)
                x, before = before, x
            self.basis[panel] = x

        run_tasks(filter_panel, self.n_panels, total_ns=degree * self._pass_ns())
        self._rayleigh_ritz(1)
        self.n_parts = 1

    def _growth(self, value: float) -> float:
        """Return the logarithm of what each degree of the filter multiplies an eigenvector by."""
        cutoff = self.values[-1]
        return math.acosh(1 + 2 * max(cutoff - value, 0) / (self.bound - cutoff))

    def _center(self, x: np.ndarray) -> None:
        x -= (self.level.masses @ x)[..., None, :] / self.total_mass

    def _pass_ns(self) -> float:
        return 0.5 * self.n_panels * len(self.level.indices)

    def _solve(self, out: np.ndarray) -> None:
        run_tasks(
            lambda panel: self.multigrid.solve(self.residuals[panel], out[panel]),
            self.n_panels,
            total_ns=4 * self._pass_ns(),
        )

    def _wanted(self, stack: np.ndarray) -> np.ndarray:
        return np.hstack(list(stack[: self.n_panels]))[:, : self.n_wanted]

    def _rayleigh_ritz(self, n_parts: int, is_repeat: bool = False) -> None:
        """Replace the vectors by the best in the span of the first parts, less their means."""
        basis, indptr = self.basis[: n_parts * self.n_panels], self.level.indptr
        size = len(basis) * self.width
        edge_ns = len(basis) * (0.5 + 0.1 * size * len(indptr) / indptr[-1])

        def share(start: int, stop: int) -> np.ndarray:
            out, scratch = np.zeros((2, size + 1, size)), np.empty((CHUNK, 2, self.width))
            project(self.lanes, self.level, basis, scratch, out, start, stop)
            return out

        def mix(mixing: np.ndarray, start: int, stop: int) -> None:
            scratch = np.empty((CHUNK, size))
            recombine(self.lanes, basis, mixing, self.n_panels, scratch, start, stop)

        sums = np.sum(over_rows(indptr, edge_ns, share), axis=0)
        means = sums[1, -1] / self.total_mass
        lower = sums[:, :-1]
        energy, mass = np.where(np.tri(size, dtype=bool), lower, lower.transpose(0, 2, 1))
        mass -= np.outer(means, sums[1, -1])
        self.values, mixing = _lowest_pairs(energy, mass, self.top, self.n_panels * self.width)
        self.top = float(self.values[self.n_wanted - 1])
        over_rows(indptr, edge_ns / 3, partial(mix, np.vstack([mixing, -means @ mixing])))
        # Vectors made by cancellation are less orthogonal than they seem, so go over them again.
        lengths = sums[1].diagonal() @ mixing[:, : self.n_wanted] ** 2
        if lengths.max() > 1e6 and not is_repeat:
            self._rayleigh_ritz(1, is_repeat=True)


def _lowest_pairs(
    energy: np.ndarray, mass: np.ndarray, shift: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the small problem, whose basis may be dependent. Missing vectors come out zero.

    As the highest pairs of (mass, energy + shift * mass), values near `shift` keep their digits
    however rough some vectors of the basis are.
    """
    metric = energy + shift * mass
    lengths = metric.diagonal()
    scales = np.where(lengths > 0, lengths, np.inf) ** -0.5
    spread, axes = np.linalg.eigh(metric * scales * scales[:, None])
    is_kept = spread > 1e-13 * spread[-1]
    frame = scales[:, None] * axes[:, is_kept] / np.sqrt(spread[is_kept])
    inverses, turn = np.linalg.eigh(frame.T @ mass @ frame)
    inverses = np.maximum(inverses[: -count - 1 : -1], 1e-14 * inverses[-1])
    values, vectors = np.full(count, 1 / inverses[-1]), np.zeros((len(mass), count))
    values[: len(inverses)] = np.maximum(1 / inverses - shift, 1e-12 * shift)
    vectors[:, : len(inverses)] = frame @ turn[:, : -count - 1 : -1] / np.sqrt(inverses)
    return values, vectors
