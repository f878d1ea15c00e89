"""What can be asked of a Markov chain whose states are numbered."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._algorithms.sequence.products import add_product
from fastml._kernels.common.csr import Csr, csr_parts
from fastml._kernels.sequence.markov import extend_paths, walk
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory

_FEW_CELLS = 1 << 16  # a dense matrix of this size is made sooner than SciPy indexes a sparse one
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


def _suits_dense(n_states: int, n_steps: int) -> bool:
    return n_states**2 <= 4 * n_steps + _FEW_CELLS


def count_steps(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_states: int, alpha: float
) -> Chain:
    """Return the chain of weighted steps, with `alpha` added to the count of each possible one."""
    if _suits_dense(n_states, len(sources)):
        cells = np.bincount(sources * np.intp(n_states) + targets, weights, n_states**2)
        seen = np.flatnonzero(cells > 0)
        parts: Any = (
            cells[seen],
            seen % n_states,
            seen.searchsorted(np.arange(n_states + 1) * n_states),
        )
    else:
        parts = weights, (sources, targets)
    steps = sparse.csr_array(parts, (n_states, n_states), np.float64)
    totals = steps @ np.ones(n_states) + alpha * n_states
    steps.data /= totals.repeat(np.diff(steps.indptr))
    # A state that was never left goes anywhere, as it does for any positive alpha.
    spread = np.divide(alpha, totals, out=np.full(n_states, 1 / n_states), where=totals > 0)
    return Chain(steps, spread)


def step_probabilities(chain: Chain, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the probability of each step."""
    if _suits_dense(n_states := len(chain.spread), len(sources)):
        return chain.dense().take(sources * np.intp(n_states) + targets)
    return chain.steps[sources, targets] + chain.spread[sources] if len(sources) else np.empty(0)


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
        for bit in range(n_steps.bit_length()):
            if bit:
                power = add_product(power, power, np.zeros_like(power))
                power /= power.sum(axis=1, keepdims=True)  # or rounding would double each time
            if n_steps >> bit & 1:
                distribution = distribution @ power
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
