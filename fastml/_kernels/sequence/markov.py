"""Scores, walks and most probable paths of a Markov chain.

A step from state i goes to j with probability steps[i, j] + spread[i]. Keeping the part that all
destinations share out of the matrix leaves it sparse under smoothing.
"""

import numpy as np

from fastml._kernels.common.csr import Csr
from fastml._runtime.jit import inline, kernel

_LEAST_PRODUCT = 1e-150  # a product of two greater numbers cannot underflow


@kernel
def fill_table(steps: Csr, table: np.ndarray) -> None:
    """Write the steps into a flat matrix of zeros, unless that is empty."""
    n_states = steps.indptr.size - 1
    for state in range(n_states if table.size else 0):
        for entry in range(steps.indptr[state], steps.indptr[state + 1]):
            table[state * n_states + steps.indices[entry]] = steps.data[entry]


@inline
def _listed_step(steps: Csr, source: int, target: int) -> float:
    entry, span = steps.indptr[source], steps.indptr[source + 1] - steps.indptr[source]
    while span > 1:
        half = span >> 1
        entry += half * (steps.indices[entry + half] <= target)
        span -= half
    return steps.data[entry] if span and steps.indices[entry] == target else 0.0


@kernel
def score_paths(
    steps: Csr,
    table: np.ndarray,
    spread: np.ndarray,
    initial: np.ndarray,
    codes: np.ndarray,
    offsets: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write each path's log-probability. `table` is `steps` as a flat matrix, or empty."""
    for path in range(scores.size):
        score, product = 0.0, 1.0
        for i in range(offsets[path], offsets[path + 1]):
            if i == offsets[path]:
                chance = initial[codes[i]]
            elif table.size:
                chance = table[codes[i - 1] * spread.size + codes[i]] + spread[codes[i - 1]]
            else:
                chance = _listed_step(steps, codes[i - 1], codes[i]) + spread[codes[i - 1]]
            if min(product, chance) < _LEAST_PRODUCT:
                score, product = score + np.log(product), 1.0
            product *= chance
        scores[path] = score + np.log(product)


@kernel
def walk(
    running_sums: Csr, spread: np.ndarray, draws: np.ndarray, start: int, path: np.ndarray
) -> None:
    """Draw path[start:start + len(draws)], given `path[start - 1]`. A state already set is kept.

    `running_sums` holds the cumulative sums of all rows of `steps`, after a leading zero.
    """
    sums, n_states = running_sums.data, spread.size
    for step in range(draws.size):
        if path[start + step] >= 0:
            continue
        state = path[start + step - 1]
        entry, end = running_sums.indptr[state], running_sums.indptr[state + 1]
        target = sums[entry] + draws[step]
        if entry == end or (target >= sums[end] and spread[state] > 0):
            path[start + step] = min(max((target - sums[end]) / spread[state], 0), n_states - 1)
            continue
        span = end - entry
        while span > 1:
            half = span >> 1
            entry += half * (sums[entry + half] <= target)
            span -= half
        path[start + step] = running_sums.indices[entry]


@kernel
def extend_paths(
    arrivals: Csr, spread: np.ndarray, known: np.ndarray, best: np.ndarray, previous: np.ndarray
) -> None:
    """Take one step of Viterbi's algorithm for each row of `previous`, in logarithms.

    Row j of `arrivals` holds the whole probability of each step to j that `steps` lists.
    best[0, j] is that of the best path that ends in j, before and after, and best[1] is scratch.
    known[t] is the state at step t, or -1. Ties go to the lowest state.
    """
    n_states = spread.size
    for step in range(previous.shape[0]):
        shared, shared_from = -np.inf, 0
        for state in range(n_states):
            best[1, state] = best[0, state]
            best[0, state] = -np.inf
            if best[1, state] + spread[state] > shared:
                shared, shared_from = best[1, state] + spread[state], state
        first, stop = (0, n_states) if known[step] < 0 else (known[step], known[step] + 1)
        for state in range(first, stop):
            top, top_from = -np.inf, 0
            for entry in range(arrivals.indptr[state], arrivals.indptr[state + 1]):
                score = best[1, arrivals.indices[entry]] + arrivals.data[entry]
                if score > top:
                    top, top_from = score, arrivals.indices[entry]
            if shared > top or (shared == top and shared_from < top_from):
                top, top_from = shared, shared_from
            best[0, state], previous[step, state] = top, top_from
