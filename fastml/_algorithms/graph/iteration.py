"""The lowest non-zero eigenpairs of L x = value M x on a connected graph, by block iteration.

A block of Ritz vectors is improved in one of two ways, whichever its Ritz values show to be
cheaper. Where they are tiny, as on a mesh, a step of LOBPCG (Knyazev, 2001) is preconditioned by
multigrid. Where they are not, as on an expander, a Chebyshev polynomial in L damps the rest of the
spectrum (Zhou and Saad, 2007): a Krylov method that needs no inner products.
"""

import math

import numpy as np

from fastml._algorithms.graph.blocks import over_rows
from fastml._algorithms.graph.multilevel import Multigrid
from fastml._algorithms.graph.spectrum import EPSILON, Eigenpairs, spectrum_of
from fastml._algorithms.linear.design import aligned_zeros
from fastml._kernels.common.rng import new_stream
from fastml._kernels.graph import panels
from fastml._kernels.graph.basis import CHUNK, draw_noise, project, recombine
from fastml._kernels.graph.levels import NEGLIGIBLE, Level
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import block_size, checkpoint, run_blocks, run_tasks

_EDGE_NS = 0.25
_MOST_STEPS = 2000
_PATIENCE = 10  # steps without progress
_RESOLUTION = 1e-28  # of the mean eigenvalue
_MOST_FILTERS = 100
_MOST_DEGREE = 300
_MOST_GROWTH = math.log(1e6)  # of one vector over another in a filter; the Gram matrix squares it
_SHIFT = 1e-3  # of the highest wanted value: harmless to it, and it tames far smaller ones


def iterate(level: Level, n_wanted: int, tol: float) -> Eigenpairs:
    """Return the pairs, each with an allowed residual."""
    block = _Block(level, n_wanted)
    n_filters = 0
    for step in range(_MOST_STEPS):
        residual, allowed = block.residual_norm(), block.spectrum.allowed_residual(block.top, tol)
        if residual <= allowed:
            return block.pairs(converged=True)
        degree = block.filter_degree(residual / allowed, is_early=step < 2) if allowed else 0
        if degree and n_filters < _MOST_FILTERS:
            n_filters += 1
            block.filter(degree)
            continue
        block.precondition()
        if not allowed and block.has_settled(tol):
            return block.pairs(converged=True)
        block.descend()
    return block.pairs(converged=False)


class _Block:
    """Ritz vectors with a few spares, which speed up the last of those wanted.

    The basis has `n_parts` parts of `n_panels` panels: the vectors, and perhaps the last steps that
    they took. Their corrections go after those. `top` is the highest wanted Ritz value.
    """

    def __init__(self, level: Level, n_wanted: int) -> None:
        n = len(level.masses)
        self.level, self.n_wanted, self.spectrum = level, n_wanted, spectrum_of(level)
        self.top, self.bound = self.spectrum
        self.width = 4 if n_wanted <= 2 else 8
        self.lanes = (0,) * self.width
        self.n_panels = math.ceil((1.2 * n_wanted + 1.5) / self.width)
        require_memory(
            48 * n * self.n_panels * self.width,
            f"Finding {n_wanted:,} eigenvectors of {n:,} vertices",
            "Ask for fewer.",
        )
        room = aligned_zeros(4 * self.n_panels, n, self.width)  # finite even before it is written
        self.basis, self.residuals = room[: 3 * self.n_panels], room[3 * self.n_panels :]
        self.multigrid = Multigrid(level, self.width)
        self.total_mass = level.masses.sum()
        self.least_energy, self.n_idle = np.inf, 0

        # Smoothed noise is a good start, and rough noise beside it keeps the rank full.
        stream = new_stream(0)
        for noise, weighed in zip(self.basis[self.n_panels :], self.residuals, strict=False):
            draw_noise(level.masses, stream, noise, weighed)
        self.multigrid.shift_near(1e-6 * self.top)
        self._solve(self.basis)
        self.known: np.ndarray | None = None
        self.rounding = np.zeros(0)
        self._rayleigh_ritz(2)
        self.n_parts = 1

    def pairs(self, converged: bool) -> Eigenpairs:
        """Return the wanted pairs."""
        return Eigenpairs(self.values[: self.n_wanted], self._wanted(self.basis), converged)

    def residual_norm(self) -> float:
        """Compute the residuals afresh, and return the greatest norm among the wanted."""
        shifts = -self.values.reshape(self.n_panels, self.width)

        def measure(start: int, stop: int) -> np.ndarray:
            squares = np.empty_like(shifts)
            for parts in zip(shifts, self.basis, self.residuals, squares, strict=False):
                panels.multiply(self.lanes, self.level, *parts, start, stop)
            return squares

        squares = np.sum(over_rows(self.level.indptr, _EDGE_NS * self.n_panels, measure), axis=0)
        return math.sqrt(squares.ravel()[: self.n_wanted].max())

    def precondition(self) -> None:
        """Add the corrections that multigrid makes of the residuals to the basis."""
        self.multigrid.shift_near(_SHIFT * self.top)
        self._solve(self.basis[self.n_parts * self.n_panels :])

    def has_settled(self, tol: float) -> bool:
        """Return whether the corrections have next to no energy.

        Rounding a vector can leave more residual on heavy edges than a tiny eigenvalue allows.
        Measured against the inverse of L, as here, that part all but vanishes. But the vectors are
        mixed at each step, so once they stop improving, each is allowed the rounding of any.
        """
        corrections = self._wanted(self.basis[self.n_parts * self.n_panels :])
        energies = np.einsum("ij,ij->j", corrections, self._wanted(self.residuals))
        rounding = (8 * EPSILON) ** 2 * self.level.degrees @ self._wanted(self.basis) ** 2
        energies = np.minimum(abs(energies), self.values[: self.n_wanted])  # all it could lose
        if energies.max() < self.least_energy / 2:
            self.least_energy, self.n_idle = energies.max(), 0
        self.n_idle += 1
        if self.n_idle > _PATIENCE:
            rounding = 10 * rounding.max() + _RESOLUTION * self.spectrum.typical
        return bool((energies <= 10 * tol**2 * self.top + rounding).all())

    def descend(self) -> None:
        """Take the best vectors in the span of the basis."""
        self._rayleigh_ritz(self.n_parts + 1)
        self.n_parts = 2

    def filter_degree(self, reduction: float, is_early: bool) -> int:
        """Return the degree of a filter toward this reduction, or zero if multigrid is cheaper."""
        cutoff = self.values[-1]
        # A step of LOBPCG costs about this many sparse products, and gains about as much as a
        # filter of degree sqrt(bound / cutoff). Early Ritz values still have far to fall.
        step_cost = 9 + 0.8 * len(self.values)
        least = self.bound / step_cost**2 * (5 if is_early else 1)
        if not least < cutoff < 0.9 * self.bound:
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
                over_rows(self.level.indptr, _EDGE_NS, panels.chebyshev_step, *arguments)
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
        counts = range(self.n_wanted, 0, -self.width)
        return np.hstack([panel[:, :count] for panel, count in zip(stack, counts, strict=False)])

    def _rayleigh_ritz(self, n_parts: int, is_repeat: bool = False) -> None:
        """Replace the vectors by the best in the span of the first parts, less their means."""
        basis, count = self.basis[: n_parts * self.n_panels], self.n_panels * self.width
        products, means = self._projected(basis)
        self.values, mixing = _lowest_pairs(products[0], products[1], self.top, count)
        self.top = float(self.values[self.n_wanted - 1])
        offsets = -means[:count] @ mixing[:count], -means[count:] @ mixing[count:]
        with_offsets = np.vstack([mixing, *offsets])

        def mix(start: int, stop: int) -> None:
            scratch = np.empty((CHUNK, len(mixing)))
            recombine(self.lanes, basis, with_offsets, self.n_panels, scratch, start, stop)

        run_blocks(mix, len(self.level.masses), 0.1 * mixing.size)

        # The products of the new vectors and steps follow from the old, until rounding builds up.
        change = np.hstack([mixing, mixing])
        change[:count, count:] = 0
        known = change.T @ products @ change
        rounding = products.diagonal(0, 1, 2).copy()
        if self.known is not None:
            rounding[:, : 2 * count] += self.rounding
        self.rounding = rounding @ change**2
        losses = (self.rounding / (abs(known.diagonal(0, 1, 2)) + NEGLIGIBLE)).max(axis=0)
        self.known = known if n_parts > 1 and losses.max() < 1e5 else None
        # Vectors made by cancellation are less orthogonal than they seem, so go over them again.
        if losses[: self.n_wanted].max() > 1e6 and not is_repeat:
            self._rayleigh_ritz(1, is_repeat=True)

    def _projected(self, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return S'LS and S'MS, stacked, for the basis S less its means; and those means."""
        size, n = len(basis) * self.width, basis.shape[1]
        if len(basis) < len(self.basis):
            self.known = None
        n_known = 0 if self.known is None else 2 * self.n_panels
        row_ns = (len(basis) - n_known) * (
            _EDGE_NS * (4 + len(self.level.indices) / n) + 0.1 * size
        )
        step = block_size(n, row_ns, CHUNK)

        def share(start: int, stop: int) -> np.ndarray:
            out, scratch = np.zeros((2, size + 1, size)), np.empty((CHUNK, 2, self.width))
            for first in range(start, stop, step):
                checkpoint()
                project(
                    self.lanes,
                    self.level,
                    basis,
                    n_known,
                    scratch,
                    out,
                    first,
                    min(first + step, stop),
                )
            return out

        # Blocks of fewer rows would return sums that take more memory than the basis.
        sums = np.sum(run_blocks(share, n, row_ns, multiple_of=4 * size), axis=0)
        upper, totals = sums[:, :-1], sums[1, -1]
        products = np.where(np.tri(size, dtype=bool), upper.transpose(0, 2, 1), upper)
        means = totals / self.total_mass
        products[1] -= np.outer(means, totals)
        if self.known is not None:
            products[:, : len(self.known[0]), : len(self.known[0])] = self.known
        return products, means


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
