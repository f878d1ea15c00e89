"""The stationary distribution of a Markov chain.

States are taken out by Grassmann, Taksar and Heyman's elimination (1985). It never subtracts, so
rare steps stay exact.
"""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.sequence.markov import Chain
from fastml._algorithms.sequence.products import add_product
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory

_MOST_ELIMINATED = 400  # so few states go straight to the dense elimination
_DENSE_SHARE = 1 / 30  # and so do those of a matrix this full
_PANEL = 128
_STEPS_TO_HALVE = 250  # an iteration whose gap shrinks more slowly is given up
_SETTLED = 1e-11
_LEAST_FLOW = 1e-280
# Weights are found twice, with what underflow may have lost added to either side of each balance.
_DOUBT = np.array([[1e-300], [0]])
_ENTRY_BYTES = 60  # at the peak of a sparse round
_TOO_LARGE = "Solving this slowly mixing chain", "Fit with a larger alpha, or use marginal."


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
    weights = np.zeros(n_states + 1)
    weights[recurrent] = _solve(_jumps(graph[recurrent][:, recurrent]))
    return weights[:-1] / weights[:-1].sum()


def _jumps(steps: Any) -> Any:
    """Drop the steps from a state to itself, which the balance of flows does not need."""
    return steps - sparse.diags_array(steps.diagonal())


def _solve(jumps: Any) -> np.ndarray:
    """Return the weights under which as much flows into each state as out of it.

    Rounds of unlinked states are taken out until the rest is small or dense. Iteration is tried
    once, before the first round that would make the matrix grow.
    """
    rounds, weights, may_iterate = [], None, True
    while (size := jumps.shape[0]) > _MOST_ELIMINATED:
        leaving = jumps.sum(axis=1)
        is_taken, n_added, n_removed = _unlinked_states(jumps, leaving >= _LEAST_FLOW)
        if may_iterate and n_added > n_removed:
            if (weights := _iterate(jumps, leaving)) is not None:
                break
            may_iterate = False
        if jumps.nnz > _DENSE_SHARE * size**2 or not is_taken.any():
            break
        require_memory(_ENTRY_BYTES * (jumps.nnz + n_added), *_TOO_LARGE)
        taken, kept = np.flatnonzero(is_taken), np.flatnonzero(~is_taken)
        onward = sparse.diags_array(1 / leaving[taken]) @ jumps[taken][:, kept]
        jumps = jumps[kept]
        rounds.append((is_taken, inward := jumps[:, taken], leaving[taken]))
        jumps = _jumps(jumps[:, kept] + inward @ onward)

    if weights is None:
        require_memory(8 * size**2, *_TOO_LARGE)
        weights = _eliminate(jumps.toarray())
    for is_taken, inward, leaving in reversed(rounds):
        known, weights = weights, np.empty((2, len(is_taken)))
        weights[:, ~is_taken], weights[:, is_taken] = known, (known @ inward + _DOUBT) / leaving
        weights /= weights.sum(axis=1, keepdims=True)
    if not np.allclose(weights[0], weights[1], rtol=1e-9, atol=1e-15):
        raise ValueError(
            "This chain has no unique stationary distribution in floating point: some groups of "
            f"states meet with a chance below {_LEAST_FLOW}. Fit with a larger alpha."
        )
    return weights[1]


def _unlinked_states(jumps: Any, is_eligible: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Mark states with few links and none to each other. Count the jumps that they add and remove.

    Taking a state out joins each jump into it to each jump out of it.
    """
    size, targets = jumps.shape[0], jumps.indices
    n_in, n_out = np.bincount(targets, minlength=size).astype(float), np.diff(jumps.indptr)
    ties = np.random.default_rng(size).random(size)  # by number, a path would lose one at a time
    costs = np.where(is_eligible, n_in * n_out + ties, np.inf)
    is_taken = is_eligible & (costs <= np.median(costs) + 1)
    sources = np.arange(size, dtype=targets.dtype).repeat(n_out)
    is_taken[np.where(costs[sources] < costs[targets], targets, sources)] = False
    return is_taken, (n_in * n_out)[is_taken].sum(), (n_in + n_out)[is_taken].sum()


def _eliminate(matrix: np.ndarray) -> np.ndarray:
    """Take out all states of a dense matrix, last first. Products are put off to a panel's end."""
    leaving = np.ones(len(matrix))
    for stop in range(len(matrix), 1, -_PANEL):
        start = max(stop - _PANEL, 1)
        rows, columns = matrix[start:stop, :stop], matrix[:stop, start:stop].T.copy()
        for last in reversed(range(start, stop)):
            i = last - start
            rows[i, :last] += columns[i + 1 :, last] @ rows[i + 1 :, :last]
            columns[i, :last] += rows[i + 1 :, last] @ columns[i + 1 :, :last]
            leaving[last] = rows[i, :last].sum()
            rows[i, :last] /= leaving[last] or 1
        add_product(columns.T[:start], rows[:, :start], matrix[:start, :start])
        matrix[start:stop, :stop] = columns  # all that the way back needs

    weights = np.ones((2, len(matrix)))
    for last in range(1, len(matrix)):
        weights[:, last] = weights[:, :last] @ matrix[last, :last] + _DOUBT[:, 0]
        weights[:, :last] *= leaving[last] + _DOUBT[::-1]
        weights[:, : last + 1] /= weights[:, : last + 1].sum(axis=1, keepdims=True)
    return weights


def _iterate(jumps: Any, leaving: np.ndarray) -> np.ndarray | None:
    """Step from two starts until they agree. Return None if the chain mixes too slowly.

    One start alone would seem settled when groups of states are joined only by rare steps.
    """
    if leaving.min() < _LEAST_FLOW:
        return None
    arrivals = (jumps / leaving[:, None]).T.tocsr()
    flow, other = np.ones(len(leaving)), np.random.default_rng(0).random(len(leaving))
    last_gap = np.inf
    while True:
        for _ in range(_STEPS_TO_HALVE):
            for start in flow, other:
                start += 4 * (arrivals @ start)  # a whole step would cycle on a periodic chain
                start /= start.sum()
            gaps = abs(flow - other) / (flow + other + _LEAST_FLOW)
            if gaps.max() <= _SETTLED:
                weights = np.array([other, flow]) / leaving
                return weights / weights.sum(axis=1, keepdims=True)
        if not gaps.sum() < last_gap / 2:
            return None
        last_gap = gaps.sum()
