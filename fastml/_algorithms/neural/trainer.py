"""Holds a network's buffers, and runs passes over the data on the pool."""

from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.neural.network import Network
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.common.product import empty_panel
from fastml._kernels.neural.team import abandon, new_tally
from fastml._kernels.neural.training import Examples, Model, Rule, Scratch, train
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import available_threads, per_thread, run_tasks

_MOST_SHARDS = 8
_SHARD_NS = 10_000  # less work than this does not pay for a thread's wait
_SHARD_USES = 64  # products for each weight, to pay for one more gradient to write and sum
_SHARED_NS = 2_000_000  # a shorter call ends before a woken thread has filled its cache
_CALL_NS = 50_000_000  # Ctrl-C waits for the call


class Data(NamedTuple):
    """Row i of X should give targets[codes[i]]. X and the targets have one dtype."""

    X: Any
    targets: np.ndarray
    codes: np.ndarray  # int32
    weights: np.ndarray  # float64


class Trainer:
    """Changes `parameters` and `moments` in place. Those that have no moments are frozen."""

    def __init__(
        self,
        network: Network,
        parameters: np.ndarray,
        moments: np.ndarray,
        data: Data,
        rule: Rule,
        batch_size: int,
        n_steps: int = 0,
    ) -> None:
        self.rule, self.batch_size, self.n_steps = rule, batch_size, n_steps
        layers, dtype, X = network.layers.copy(), parameters.dtype, data.X
        network.check_width(X)
        self._sparse = None if isinstance(X, np.ndarray) else csr_parts(X)
        flat = X.ravel() if self._sparse is None else np.empty(0, dtype)
        self._examples = Examples(flat, *data[1:], float(np.finfo(dtype).eps))

        uses = batch_size * int(layers["n_weights"] @ layers["n_windows"]) / parameters.size
        batch_ns = 3 * batch_size * network.row_ns
        worthwhile = min(uses / _SHARD_USES, batch_ns / _SHARD_NS, batch_size, _MOST_SHARDS)
        n_shards = 1 << int(max(worthwhile, 1)).bit_length() - 1  # two's powers share out evenly
        self._n_rounds = -(-batch_size // (n_shards * network.chunk))
        self._task_ns = (batch_ns / self._n_rounds + parameters.size) / n_shards
        n_bytes = (n_shards + 4) * parameters.nbytes
        require_memory(n_bytes, "Training this network", "Use smaller layers or batches.")
        gradients = np.empty((n_shards, moments.shape[1]), dtype)
        losses = np.empty((n_shards, 2))
        self.model = Model(layers, network.offsets, parameters, gradients, moments, losses)

        row_size = layers["n_out"].sum() + (X.shape[1] if self._sparse is None else 0)
        size = -(-batch_size // (n_shards * self._n_rounds)) * row_size
        self._tally = new_tally()
        self._scratch = per_thread(
            lambda: Scratch(np.empty(size, dtype), np.empty(size, dtype), empty_panel(dtype))
        )

    def run(self, order: np.ndarray, rates: np.ndarray, seed: int) -> tuple[float, float]:
        """Take a step for each batch of the rows `order`, each at its own rate.

        Return the loss and the penalty, both per row. `seed` draws the dropout and noise.
        """
        n_steps, rule = -(-len(order) // self.batch_size), self.rule
        n_shards, tally, stop = len(self.model.gradients), self._tally, 0
        n_tasks = n_steps * (self._n_rounds + 1) * n_shards
        tasks_per_call = int(_CALL_NS // (self._task_ns + 1000) + 1) * n_shards
        job = self.model, self._examples, self._sparse, rule, order, self.batch_size, self._n_rounds
        self.model.losses.fill(0)
        tally.fill(0)

        def work(_: int) -> None:
            try:
                train(*job, rates, self.n_steps, seed, tally, stop, self._scratch())
            except BaseException:  # Ctrl-C, or a bounds check that failed in the middle of a task
                abandon(tally, stop)
                raise

        for start in range(0, n_tasks, tasks_per_call):
            stop = min(start + tasks_per_call, n_tasks)
            is_long = (stop - start) * self._task_ns > _SHARED_NS
            run_tasks(work, min(n_shards, available_threads()) if is_long else 1)
        self.n_steps += n_steps
        loss, penalty = map(sum, self.model.losses.T.tolist())
        return loss / len(order), penalty / len(order)
