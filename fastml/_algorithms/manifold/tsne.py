"""t-SNE (van der Maaten and Hinton, 2008): fitting a map, and placing new rows on it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.manifold.forces import Forces, table_of
from fastml._kernels.manifold import tsne as kernels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_int32
from fastml._runtime.pool import checkpoint, run_blocks
from fastml._runtime.progress import Advance

START_SPREAD = 1e-4
EARLY_STEPS = 250
_CHECK_STEPS = 50
_REGROUP_STEPS = 10
_PLACING_STEPS = 30


class Schedule(NamedTuple):
    """How to descend. There is a rate for the steps with exaggeration, and one for the rest."""

    exaggeration: float
    rates: tuple[float, float]
    max_iter: int
    patience: int
    least_gradient: float


class Map(NamedTuple):
    """The points, their Kullback-Leibler divergence, and the number of the last step."""

    points: np.ndarray
    divergence: float
    last_step: int


def neighbour_chances(nearest: tuple[np.ndarray, np.ndarray], perplexity: float, n: int) -> Any:
    """Return the CSR matrix of each row's chance to pick each of its neighbours among n points.

    `nearest` is the neighbours' sorted distances, which are overwritten, and their numbers.
    """
    distances, rows = nearest
    require_int32(2 * rows.size, "links between neighbours")
    chances, k = np.empty(rows.shape, np.float32), rows.shape[1]

    def calibrate(start: int, stop: int) -> None:
        kernels.calibrate(distances[start:stop], float(perplexity), chances[start:stop])

    run_blocks(calibrate, len(rows), 30 * k)
    edges = np.arange(0, rows.size + 1, k, dtype=np.int32)
    return sparse.csr_array((chances.ravel(), rows.astype(np.int32).ravel(), edges), (len(rows), n))


@single_threaded_blas()
def fit_map(chances: Any, start: np.ndarray, angle: float, plan: Schedule, advance: Advance) -> Map:
    """Descend from `start`, first with the attraction exaggerated."""
    (n_points, n_dimensions), table = start.shape, table_of(start)
    links = chances + chances.T
    links.data /= 2 * n_points
    forces, weights = Forces(links, n_dimensions, angle), np.empty_like(links.data)
    scale, best, best_step = 2 * (forces.freedom + 1) / forces.freedom, np.inf, 0

    def total_weight() -> float:
        return max(float(forces.push[:, -1].sum(dtype=np.float64)) - n_points, 1e-12)

    def divergence() -> float:
        forces.measure(table, table, weights)

        def add(first: int, stop: int) -> float:
            logs = np.log(links.data[first:stop] / np.maximum(weights[first:stop], 1e-30) + 1e-37)
            return (logs * links.data[first:stop]).sum(dtype=np.float64)

        return float(sum(run_blocks(add, links.nnz, 1)) + np.log(total_weight()))

    for step in range(plan.max_iter):
        checkpoint()
        is_early = step < EARLY_STEPS
        if step in (0, EARLY_STEPS):
            gains, steps = np.ones_like(table), np.zeros_like(table)
        if step % _REGROUP_STEPS == 0:
            _recentre(table, steps)
            forces.regroup(table)
        forces.measure(table, table)
        downhill = forces.push * (scale / total_weight())
        downhill += forces.pull * (scale * (plan.exaggeration if is_early else 1.0))
        downhill[:, -1] = 0
        rate, momentum = (plan.rates[0], 0.5) if is_early else (plan.rates[1], 0.8)
        kernels.descend(downhill, float(rate), momentum, gains, steps, table)
        advance(1)
        if not is_early and (step + 1) % _CHECK_STEPS == 0:
            best, best_step = min((best, best_step), (divergence(), step))
            is_flat = np.linalg.norm(downhill * gains) <= plan.least_gradient
            if is_flat or (step > best_step and step - best_step > plan.patience):
                break
    return Map(table[:, :n_dimensions].copy(), divergence(), step)


def _recentre(table: np.ndarray, steps: np.ndarray) -> None:
    """Keep a map that exaggeration shrinks from collapsing into one float32 value."""
    table -= np.full(len(table), 1 / len(table), np.float32) @ table
    if 0 < (extent := max(table.max(), -table.min())) < START_SPREAD:
        for part in table, steps:
            part /= extent / np.float32(START_SPREAD)


@single_threaded_blas()
def place(chances: Any, points: np.ndarray, start: np.ndarray, angle: float) -> np.ndarray:
    """Move each new row to where its chances on the fixed map best match those given.

    A row feels no other new row. Dividing its force by its stiffness makes a safe step.
    """
    sources, table = table_of(points), table_of(start)
    forces = Forces(chances, points.shape[1], angle)
    forces.regroup(sources, together=False)
    for _ in range(_PLACING_STEPS):
        forces.measure(sources, table)
        force = forces.pull + forces.push / forces.push[:, -1:]
        table[:, :-1] += force[:, :-1] / forces.pull[:, -1:]
    return table[:, : points.shape[1]].copy()
