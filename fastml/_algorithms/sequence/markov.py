"""What can be asked of a Markov chain whose states are numbered."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.sequence.products import add_product
from fastml._kernels.common.csr import Csr, csr_parts
from fastml._kernels.sequence.markov import extend_paths, fill_table, score_paths, walk
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks

_FEW_CELLS = 1 << 16  # so many are counted in less time than a sort takes to start
_CACHED_CELLS = 1 << 21
_STEP_BATCH = 1 << 18
_ENTRY_BATCH = 20_000_000


class Chain(NamedTuple):
    """State i goes to j with probability steps[i, j] + spread[i]; `steps` is canonical CSR."""

    steps: Any
    spread: np.ndarray

    def dense(self) -> np.ndarray:
        """Return the transition matrix."""
        n_states = len(self.spread)
        what = f"The transition matrix of {n_states:,} states"
        require_memory(8 * n_states**2, what, "The chain's methods work without it.")
        matrix = self.steps.toarray()
        matrix += self.spread[:, None]
        return matrix


def count_steps(codes: np.ndarray, weights: np.ndarray, n_states: int, alpha: float) -> Chain:
    """Return the chain of the steps to each state from the one before, which have these weights.

    `alpha` is added to the count of each possible step.
    """
    cells = codes.astype(np.intp)
    cells[1:] += cells[:-1] * n_states
    if n_states**2 <= 4 * len(cells) + _FEW_CELLS:
        counts = np.bincount(cells, weights)
        counts = counts[seen := (counts > 0).nonzero()[0]]
    else:
        seen, places = np.unique(cells[weights > 0], return_inverse=True)
        counts = np.bincount(places, weights[weights > 0]).astype(float)
    sources = seen // n_states
    totals = np.bincount(sources, counts, n_states) + alpha * n_states
    starts = sources.searchsorted(np.arange(n_states + 1))
    index_type = np.int32 if len(seen) < 2**31 else np.int64
    targets = (seen - sources * n_states).astype(index_type)
    parts = counts / totals[sources], targets, starts.astype(index_type)
    # A state that was never left goes anywhere, as it does for any positive alpha.
    spread = np.divide(alpha, totals, out=np.full(n_states, 1 / n_states), where=totals > 0)
    return Chain(sparse.csr_array(parts, (n_states, n_states)), spread)


def log_probabilities(
    chain: Chain, initial: np.ndarray, codes: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Return that of each sequence codes[offsets[i]:offsets[i + 1]]."""
    scores = np.empty(len(offsets) - 1)
    steps, n_states = csr_parts(chain.steps), len(initial)
    table = np.zeros(n_states**2 if n_states**2 < min(32 * len(codes), _CACHED_CELLS) else 0)
    fill_table(steps, table)

    def score(start: int, stop: int) -> None:
        score_paths(steps, table, chain.spread, initial, codes, offsets[start:], scores[start:stop])

    run_blocks(score, len(scores), 10 + (2 if table.size else 20) * len(codes) / (len(scores) + 1))
    return scores


def sample_paths(
    chain: Chain, initial: np.ndarray, n_paths: int, length: int, rng: np.random.Generator
) -> np.ndarray:
    """Return random paths as the rows of a matrix."""
    paths = np.full((n_paths, length), -1, np.int32)
    paths[:, 0] = rng.choice(len(initial), n_paths, p=initial)
    sums = Csr(chain.steps.indptr, chain.steps.indices, np.append(0, chain.steps.data.cumsum()))
    for start in range(0, paths.size, _STEP_BATCH):
        draws = rng.random(min(_STEP_BATCH, paths.size - start))
        walk(sums, chain.spread, draws, start, paths.reshape(-1))
    return paths


@single_threaded_blas()
def advance(chain: Chain, distribution: np.ndarray, n_steps: int) -> np.ndarray:
    """Return the distribution `n_steps` later, by single steps or by squaring the matrix."""
    n_states = len(distribution)
    if n_steps * (chain.steps.nnz + 10_000) < n_steps.bit_length() * n_states**3 / 30:
        arrivals = chain.steps.T.tocsr()
        for _ in range(n_steps):
            distribution = arrivals @ distribution + chain.spread @ distribution
    elif n_steps:
        require_memory(24 * n_states**2, "Squaring the transition matrix", "Take fewer steps.")
        power = chain.dense()
        while n_steps > 4 + n_states // 4:  # a product then saves more than it costs
            if n_steps & 1:
                distribution = distribution @ power
            power, n_steps = add_product(power, power, np.zeros(power.shape)), n_steps >> 1
            power *= 1 / (power @ np.ones((n_states, 1)))  # or rounding would double each time
        for _ in range(n_steps):
            distribution = distribution.dot(power)
    return distribution / distribution.sum()


def best_path(chain: Chain, initial: np.ndarray, known: np.ndarray) -> np.ndarray | None:
    """Return the most probable path through known[t] wherever that is not -1, if there is one."""
    n_steps, n_states = len(known) - 1, len(initial)
    arrivals = chain.steps.T.tocsr()
    with np.errstate(divide="ignore"):
        arrivals.data = np.log(arrivals.data + chain.spread[arrivals.indices])
        spread, best = np.log(chain.spread), np.log([initial, initial])
    previous = np.empty((n_steps, n_states), np.int32)
    batch = 1 + _ENTRY_BATCH // (arrivals.nnz + n_states)
    for start in range(0, n_steps, batch):
        steps = slice(start, start + batch)
        extend_paths(csr_parts(arrivals), spread, known[1:][steps], best, previous[steps])
    if best[0].max() == -np.inf:
        return None
    path, links = [int(best[0].argmax())], previous.data
    for step in reversed(range(n_steps)):
        path.append(links[step, path[-1]])
    return np.array(path[::-1])
