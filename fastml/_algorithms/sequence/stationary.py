"""The stationary distribution of a Markov chain."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.sequence.markov import Chain
from fastml._runtime.blas import single_threaded_blas

_MOST_ELIMINATED = 400
_MOST_ITERATIONS = 10_000
_SETTLED = 1e-11


class NotUnique(Exception):
    """The chain has several closed classes. `args` holds the first state of each."""


@single_threaded_blas()
def stationary_distribution(chain: Chain) -> np.ndarray:
    """Return the one distribution that a step leaves unchanged, periodic chain or not."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    # Sending the spread through an extra state keeps the graph sparse, and leaves the proportions
    # among the real states as they were.
    n_states = len(chain.spread)
    to_hub, from_hub = n_states * chain.spread[:, None], np.full((1, n_states), 1 / n_states)
    graph = sparse.block_array([[chain.steps, to_hub], [from_hub, None]], format="csr")
    graph.eliminate_zeros()
    n_classes, classes = connected_components(graph, connection="strong")
    sources, targets = classes.repeat(np.diff(graph.indptr)), classes[graph.indices]
    closed = np.setdiff1d(np.arange(n_classes), sources[sources != targets])
    if len(closed) > 1:
        raise NotUnique(*np.sort(np.unique(classes, return_index=True)[1][closed]))

    recurrent = np.flatnonzero(classes == closed[0])
    graph = graph[recurrent][:, recurrent]
    is_small = len(recurrent) <= _MOST_ELIMINATED
    weights = np.zeros(n_states + 1)
    weights[recurrent] = _eliminate(graph.toarray()) if is_small else _iterate(graph)
    return weights[:-1] / weights[:-1].sum()


def _eliminate(matrix: np.ndarray) -> np.ndarray:
    """Grassmann, Taksar and Heyman's elimination. It never subtracts, so rare steps stay exact."""
    leaving = np.ones(len(matrix))
    for last in range(len(matrix) - 1, 0, -1):
        leaving[last] = matrix[last, :last].sum()
        matrix[:last, :last] += np.outer(matrix[:last, last], matrix[last, :last] / leaving[last])
    weights = np.ones(len(matrix))
    for last in range(1, len(matrix)):
        weights[last] = weights[:last] @ matrix[:last, last]
        weights[:last] *= leaving[last]
        weights[: last + 1] /= weights[: last + 1].sum()
    return weights


def _iterate(graph: Any) -> np.ndarray:
    """Step from two starts until they agree. A chain that mixes too slowly gets a sparse solve.

    One start alone would seem settled when groups of states are joined only by rare steps.
    """
    from scipy.sparse.linalg import spsolve  # slow to import

    # Work with the jumps between distinct states, so that long stays cost no iterations.
    jumps = graph - sparse.diags_array(graph.diagonal())
    leaving = jumps.sum(axis=1)
    arrivals = (jumps / leaving[:, None]).T.tocsr()
    flow, other = np.ones(len(leaving)), np.random.default_rng(0).random(len(leaving))
    for _ in range(_MOST_ITERATIONS):
        for start in flow, other:
            start += 4 * (arrivals @ start)  # a whole step would cycle on a periodic chain
            start /= start.sum()
        if (abs(flow - other) <= _SETTLED * (flow + _SETTLED)).all():
            return flow / leaving
    pinned = np.arange(len(flow)) == flow.argmax()
    system = (sparse.eye_array(len(flow)) - arrivals).tocsr()[~pinned]
    flow[~pinned] = spsolve(system[:, ~pinned], -(system[:, pinned] @ flow[pinned]))
    return flow.clip(0) / leaving
