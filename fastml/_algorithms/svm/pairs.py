"""Training a machine for each pair of classes, side by side."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fastml._algorithms.gram import StoredGram
from fastml._algorithms.svm import vast
from fastml._algorithms.svm.block import PADDING, Cache, Matrix
from fastml._algorithms.svm.committee import class_pairs
from fastml._algorithms.svm.dual import SAFETY, STINT, USUAL_BLOCK, Settings
from fastml._algorithms.svm.problems import classification, no_machines
from fastml._kernels.svm.pairs import Classes, Machines, Room, solve_pairs
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import available_threads, block_size, checkpoint, run_tasks
from fastml._runtime.progress import Advance

Job = TypeVar("Job")

_CACHE_SHARES = 4  # so many machines can always be solved side by side
_SOLVER_NS = 2.5e5  # what the general solver spends on a machine, however small
# Machines whose whole matrix would take less are mostly Python, so threads fight over the GIL.
_SHARED_MATRIX_NS = 1e6


def store_if_small(matrix: Matrix, n_machines: int, settings: Settings) -> tuple[Matrix, Settings]:
    """Form the whole matrix, out of the cache's allowance, if that is quick beside the machines."""
    gram, n_entries = matrix.gram, matrix.diagonal.size**2
    is_quick = n_machines > 1 and n_entries * (2 * gram.entry_ns + 1) < n_machines * _SOLVER_NS
    if isinstance(gram, StoredGram) or not is_quick or 16 * n_entries > settings.cache_bytes:
        return matrix, settings
    stored = matrix._replace(gram=StoredGram(gram.matrix()), single_errors=None)
    return stored, settings._replace(cache_bytes=settings.cache_bytes - 8 * n_entries)


def train_pairs(
    matrix: Matrix,
    members: Sequence[np.ndarray],
    costs: np.ndarray,
    settings: Settings,
    advance: Advance,
) -> Machines:
    """Return a machine for each of `class_pairs`, given each class's rows."""
    pairs, counts = class_pairs(len(members)), np.array([rows.size for rows in members])
    machines = no_machines(matrix, len(members) - 1, len(pairs))
    sizes = np.maximum(-(-counts[pairs].sum(axis=1) // PADDING), 1) * PADDING
    # A machine's share of the cache shapes its blocks, so it must not depend on the threads.
    share = min(settings.cache_bytes / min(len(pairs), _CACHE_SHARES), 8.0 * sizes.max() ** 2)

    def run(solve: Callable[[Job, Cache], None], jobs: list[Job], is_shared: bool) -> None:
        waiting = iter(jobs)

        def work(lane: int) -> None:
            cache = Cache(share)
            for job in waiting:
                checkpoint()
                solve(job, cache)

        n_lanes = min(available_threads(), len(jobs), int(settings.cache_bytes / share))
        run_tasks(work, n_lanes if is_shared else 1)

    def solve_alone(number: int, cache: Cache) -> None:
        first, second = pairs[number].tolist()
        problem = classification(members[first], members[second], costs)
        solution, machines.offsets[number] = vast.solve(matrix, problem, settings, cache, advance)
        weights, *figures = solution
        machines.coefficients[second - (second > first), members[first]] = weights[: counts[first]]
        machines.coefficients[first - (first > second), members[second]] = weights[counts[first] :]
        machines.intercepts[number], machines.violations[number], machines.n_steps[number] = figures

    if isinstance(matrix.gram, StoredGram) and not matrix.vast:
        classes = Classes(np.concatenate(members), np.cumsum([0, *counts]), costs)
        problems, tol = (matrix.gram.values, classes, pairs), SAFETY * settings.tol

        def solve_together(numbers: np.ndarray, cache: Cache) -> None:
            size = int(sizes[numbers[0]])
            table, square = aligned_empty((6, size), np.float64), cache.square(size, np.float64)
            room = Room(np.empty((3, size), np.intp), np.empty((6, size)), table, square)
            most_steps = min(STINT * size, settings.max_iter)
            solve_pairs(*problems, numbers, tol, most_steps, room, machines)
            advance(int(machines.n_steps[numbers].sum()))

        largest = min(2 * USUAL_BLOCK, Cache(share).most_rows(np.float64))
        run(solve_together, _batches(sizes, largest), _typical_ns(sizes).sum() > _SHARED_MATRIX_NS)

    unsolved = np.flatnonzero(machines.violations > settings.tol)
    matrix_ns = sizes[unsolved] ** 2 * matrix.gram.entry_ns
    run(solve_alone, unsolved.tolist(), matrix_ns.sum() > unsolved.size * _SHARED_MATRIX_NS)
    return machines


def _typical_ns(size: np.ndarray) -> np.ndarray:
    return size * (50 + size / 2)


def _batches(sizes: np.ndarray, largest: int) -> list[np.ndarray]:
    """Return the machines of at most `largest` rows, in batches of one size."""
    batches = []
    for size in np.unique(sizes[sizes <= largest])[::-1]:
        numbers = np.flatnonzero(sizes == size)
        step = min(block_size(numbers.size, float(_typical_ns(size))), 256)
        batches += [numbers[start : start + step] for start in range(0, numbers.size, step)]
    return batches
