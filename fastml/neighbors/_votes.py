"""How much each neighbour counts in a prediction."""

from typing import Any

import numpy as np

from fastml._algorithms.neighbors import Nearest, Within
from fastml._algorithms.neighbors.results import owners
from fastml._protocol.parameters import CALLABLE, one_of
from fastml.neighbors._base import split

WEIGHTS = one_of("uniform", "distance", None) | CALLABLE


def neighbor_weights(weights: Any, found: Nearest | Within) -> np.ndarray | None:
    """Return a weight for each neighbour in `found`, flat, or None if all are equal."""
    WEIGHTS.check("weights", weights)
    if weights is None or weights == "uniform":
        return None
    if weights == "distance":
        return _inverse_distances(found)
    if isinstance(found, Nearest):
        values = np.asarray(weights(found.distances), np.float64).ravel()
    else:
        values = np.concatenate(list(weights(split(found.distances, found.edges))), dtype=float)
    if values.shape != (found.rows.size,):
        raise ValueError("The weights function must return one weight for each distance.")
    return values


def _inverse_distances(found: Nearest | Within) -> np.ndarray:
    """Return 1 / distance, except that rows identical to a query take all of its weight."""
    with np.errstate(divide="ignore", over="ignore"):
        values = 1 / found.distances.ravel()
    is_identical = np.isinf(values)
    if is_identical.any():
        if isinstance(found, Nearest):
            is_decided = is_identical[:: found.rows.shape[1]].repeat(found.rows.shape[1])
        else:
            query_of = owners(found.edges)
            is_decided = np.isin(query_of, query_of[is_identical], kind="table")
        values[is_decided] = is_identical[is_decided]
    return values
