"""Sums over each query's neighbours: votes for classes, and means of targets.

`weights` has one value for each neighbour, or is None if all count equally. A query with no
neighbours gets class 0, shares of zero, or a mean of NaN.
"""

import numpy as np

from fastml._algorithms.neighbors.results import Nearest, Within, as_runs
from fastml._ext import votes
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks


def winners(
    found: Nearest | Within,
    weights: np.ndarray | None,
    codes: np.ndarray,
    n_classes: int,
    class_weights: np.ndarray | None,
) -> np.ndarray:
    """Return the class with the most votes for each query; the lowest of those tied."""
    _, rows, edges = as_runs(found)
    best = np.empty(len(edges) - 1, np.intp)
    weights = _with_classes(weights, class_weights, codes, rows, edges)
    run_blocks(
        lambda a, b: votes.elect(edges[a : b + 1], rows, weights, codes, n_classes, best[a:b]),
        len(best),
        item_ns=4 * len(rows) / len(best),
    )
    return best


def shares(
    found: Nearest | Within,
    weights: np.ndarray | None,
    codes: np.ndarray,
    n_classes: int,
    class_weights: np.ndarray | None,
) -> np.ndarray:
    """Return each class's share of the votes for each query."""
    _, rows, edges = as_runs(found)
    shape = len(edges) - 1, n_classes
    require_memory(8 * shape[0] * n_classes, "The table of probabilities", "Predict in batches.")
    table = np.zeros(shape)
    weights = _with_classes(weights, class_weights, codes, rows, edges)
    run_blocks(
        lambda a, b: votes.share(edges[a : b + 1], rows, weights, codes, table[a:b]),
        len(table),
        item_ns=4 * len(rows) / len(table) + n_classes,
    )
    return table


def means(found: Nearest | Within, weights: np.ndarray | None, targets: np.ndarray) -> np.ndarray:
    """Return the weighted mean of the neighbours' rows of `targets` for each query."""
    _, rows, edges = as_runs(found)
    _require_some_weight(weights, edges)
    table = np.zeros((len(edges) - 1, targets.shape[1]))
    run_blocks(
        lambda a, b: votes.average(edges[a : b + 1], rows, weights, targets, table[a:b]),
        len(table),
        item_ns=(3 + targets.shape[1]) * len(rows) / len(table),
    )
    return table


def _with_classes(
    weights: np.ndarray | None,
    class_weights: np.ndarray | None,
    codes: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
) -> np.ndarray | None:
    if class_weights is not None:
        weights = class_weights[codes[rows]] * (1 if weights is None else weights)
    _require_some_weight(weights, edges)
    return weights


def _require_some_weight(weights: np.ndarray | None, edges: np.ndarray) -> None:
    if weights is None or weights.all():
        return
    if not np.logical_or.reduceat(weights != 0, edges[:-1][np.diff(edges) > 0]).all():
        raise ValueError(
            "All neighbors of some sample are getting zero weights. Change weights or "
            "class_weight, or use more neighbours."
        )
