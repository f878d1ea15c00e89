"""Growing many trees on one problem, and judging them on the rows that they did not see."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.tree.grow import Grower
from fastml._algorithms.tree.predict import summed_values
from fastml._algorithms.tree.problem import Draws, Problem
from fastml._algorithms.tree.quantiles import Members, join_members, members_of
from fastml._algorithms.tree.store import Trees, join
from fastml._runtime.pool import available_threads, run_tasks
from fastml._runtime.progress import Advance

_BATCH_NS = 2e6  # small trees grow in batches, so that Python's share of the time stays small


def grow_forest(
    problem: Problem,
    seeds: np.ndarray,
    weigh: Callable[[np.ndarray], np.ndarray],
    keeps_members: bool,
    advance: Advance,
) -> tuple[Trees, Members | None]:
    """Grow a tree for each seed. `weigh(seeds)` gives their weights, in the problem's order."""
    grower, n_threads = Grower(problem, is_alone=False), available_threads()
    size = max(min(int(_BATCH_NS / problem.tree_ns), -(-len(seeds) // n_threads)), 1)

    def grow_batch(number: int) -> tuple[Trees, Any]:
        own = seeds[number * size : (number + 1) * size]
        weights = weigh(own)
        trees, batch = grower.grow(weights, own)
        advance(len(own))
        return trees, members_of(trees, batch, weights) if keeps_members else None

    n_batches = -(-len(seeds) // size)
    if 2 * n_batches <= n_threads:  # each tree then takes all threads
        batches = [grow_batch(number) for number in range(n_batches)]
    else:
        batches = run_tasks(grow_batch, n_batches)
    trees, members = zip(*batches, strict=True)
    return join(trees), join_members(members) if keeps_members else None


def out_of_bag(trees: Trees, X: Any, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mean prediction by the trees that did not draw it, and their number."""
    sums, n_judges = np.zeros((X.shape[0], sum(trees.widths))), np.zeros(X.shape[0], np.int64)
    for tree in range(len(trees)):
        rows = np.flatnonzero(draws(tree) == 0)
        if len(rows):
            sums[rows] += summed_values(trees[tree : tree + 1], X[rows])
            n_judges[rows] += 1
    return sums / np.maximum(n_judges, 1)[:, None], n_judges
