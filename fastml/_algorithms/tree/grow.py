"""Scheduling the growth of trees: by feature near a root, then by subtree, or by whole trees."""

import copy
import math
import threading
from collections.abc import Callable

import numpy as np

from fastml._algorithms.tree.builder import STACK_DEPTH, Batch, Builder
from fastml._algorithms.tree.finish import finish
from fastml._algorithms.tree.problem import Problem
from fastml._algorithms.tree.store import Trees
from fastml._kernels.tree.frontier import Frontier, abandon
from fastml._kernels.tree.grow import plant
from fastml._kernels.tree.records import DEPTH, NO_GAIN, SEED, SLOT, START, STOP, TREE
from fastml._runtime.pool import available_threads, checkpoint, run_tasks

_CALL_NS = 50e6  # between checks for Ctrl-C
_SHARING_NS = 300e3  # the least time between offers of work to idle threads
_SLICE_NS = 1e6, 200e6  # the shortest and longest search of a slice of a node's features
_SLICE_FEATURES = 12  # fewer would not repay laying out the node once more
_ROOT_SLICES = 16


class Grower:
    """Grows any number of trees on one problem. Threads may call it at once.

    `is_alone` says that no other tree grows meanwhile, so a root is worth sharing among threads.
    """

    def __init__(self, problem: Problem, *, is_alone: bool) -> None:
        self.problem, self.is_alone = problem, is_alone
        self._builders: dict[tuple[int, np.dtype, bool], Builder] = {}
        settings = problem.settings
        n_sums = 1 if problem.targets is None else len(problem.targets)
        slowness = (
            60 if settings.criterion == "absolute_error" else 10 if settings.is_oblique else 1
        )
        self._row_ns = 1.5 * settings.max_features * n_sums * slowness
        if problem.sparse is not None:
            density = len(problem.sparse[0].indices) / (problem.n_rows * problem.n_features)
            self._row_ns *= 1 if slowness > 1 else min(0.02 + 4 * density, 1)
        self._row_ns += 3 + (problem.widths[0] - 1) * settings.max_features / 16

    def grow(self, weights: np.ndarray, seeds: np.ndarray) -> tuple[Trees, Batch]:
        """Grow a tree for each seed, and line of weights. Those follow the problem's order."""
        exponent = 0 if weights.dtype.kind == "i" else math.frexp(weights.max())[1]
        exponent *= abs(exponent) > 64  # only extreme weights are scaled, to keep squares in range
        batch = Batch(
            self.problem, self._typed(np.ldexp(weights, -exponent) if exponent else weights)
        )
        plant(batch.growth, batch.n_held)
        roots = np.zeros((len(seeds), 6), np.int64)
        roots[:, TREE], roots[:, SEED] = np.arange(len(seeds)), seeds
        roots[:, START] = roots[:, TREE] * self.problem.n_rows
        roots[:, STOP], roots[:, SLOT] = roots[:, START] + batch.n_held, 2 * roots[:, START]
        roots = roots[batch.n_held >= batch.rules.min_split]
        if self.problem.settings.max_leaves is None:
            self._grow_subtrees(batch, self._split_largest(batch, roots))
        else:
            self._grow_best_first(batch, roots, self.problem.settings.max_leaves)
        return finish(self.problem, batch, exponent), batch

    def _typed(self, weights: np.ndarray) -> np.ndarray:
        """Return the weights as float64, or as int32 where whole counts are quicker."""
        problem, settings = self.problem, self.problem.settings
        is_rare = settings.is_oblique or settings.signs is not None or problem.sparse is not None
        if problem.labels is None or is_rare or weights.dtype.kind == "f":
            return weights.astype(np.float64, copy=False)
        return weights

    def _builder(self, batch: Batch) -> Builder:
        key = threading.get_ident(), batch.growth.weights.dtype, batch.rules.min_rows > 1
        if key not in self._builders:
            self._builders[key] = Builder(self.problem, *key[1:])
        return self._builders[key]

    def _budget(self, nanoseconds: float) -> int:
        return int(nanoseconds / self._row_ns) + 1

    def _n_slices(self, node: np.ndarray) -> int:
        """Return into how many parts a node's search is cut. It depends on no thread count."""
        n_features = self.problem.settings.max_features
        node_ns = (node[STOP] - node[START]) * self._row_ns
        if node_ns < 2 * _SLICE_NS[0] or self.problem.settings.is_oblique:
            return 1
        wanted = self.is_alone * (_ROOT_SLICES >> 2 * int(node[DEPTH]))
        wanted = int(min(wanted, n_features / _SLICE_FEATURES, node_ns / _SLICE_NS[0]))
        return min(
            max(1 << wanted.bit_length() >> 1, math.ceil(node_ns / _SLICE_NS[1])), n_features
        )

    def _best_feature(
        self, batch: Batch, node: np.ndarray, frontier: Frontier | None = None
    ) -> np.ndarray | None:
        """Search slices of a large node's features at once; return the winner, if there is one."""
        n_slices, problem = self._n_slices(node), self.problem
        if n_slices == 1:
            return None
        drawn = np.random.default_rng(abs(int(node[SEED]))).permutation(problem.n_features)
        slices = np.array_split(drawn[: problem.settings.max_features].astype(np.int32), n_slices)
        trial = copy.copy(batch)  # in which no gain is enough to split
        trial.growth = batch.growth._replace(floors=batch.growth.floors + np.array([0, np.inf]))
        idle = frontier and frontier._replace(counts=np.zeros(2, np.int64))

        def search(number: int) -> tuple[int, float, int]:
            builder, features = self._builder(batch), slices[number]
            return builder.run(trial, node[None], 1, 1, features=features, frontier=idle)

        _, gains, features = zip(*run_tasks(search, n_slices), strict=True)
        return None if max(gains) == NO_GAIN else np.array([features[np.argmax(gains)]], np.int32)

    def _split_largest(self, batch: Batch, nodes: np.ndarray) -> np.ndarray:
        """Split the nodes that are searched in slices, and return those that are left."""
        if self.problem.n_rows * self._row_ns < 2 * _SLICE_NS[0]:
            return nodes
        waiting, rest = list(nodes), []
        while waiting:
            node = waiting.pop()
            if self._n_slices(node) == 1:
                rest.append(node)
            else:
                pending, winner = _stack(node[None]), self._best_feature(batch, node)
                n_pending = self._builder(batch).run(batch, pending, 1, 1, features=winner)[0]
                waiting.extend(pending[:n_pending])
        return np.array(rest, np.int64).reshape(-1, 6)

    def _grow_subtrees(self, batch: Batch, nodes: np.ndarray) -> None:
        total_ns = self.problem.tree_ns * len(batch.n_held)
        is_shared = total_ns > 4 * _SHARING_NS and batch.rules.max_depth > 1
        n_threads = available_threads() if is_shared else 1
        budget = self._budget(np.clip(total_ns / 200, _SHARING_NS, _CALL_NS))

        def run(pending: np.ndarray, n_pending: int) -> int:
            checkpoint()
            allowed = budget if n_threads > 1 else self._budget(_CALL_NS)
            return self._builder(batch).run(batch, pending, n_pending, allowed)[0]

        if n_threads > 1:
            pool = _SharedNodes(nodes, n_threads)
            run_tasks(lambda _: pool.work(run), n_threads)
        else:
            pending, n_pending = _stack(nodes), len(nodes)
            while n_pending:
                n_pending = run(pending, n_pending)

    def _grow_best_first(self, batch: Batch, roots: np.ndarray, max_leaves: int) -> None:
        size, budget = batch.growth.weights.size, self._budget(_CALL_NS)
        heap, counts = np.empty(self.problem.n_rows, np.int64), np.empty(2, np.int64)
        frontier = Frontier(heap, np.empty(size), np.empty((size, 6), np.int64), counts)
        for root in roots:
            pending, n_pending, counts[:] = _stack(root[None]), 1, (0, max_leaves - 1)
            while n_pending:
                checkpoint()
                winner = self._best_feature(batch, pending[n_pending - 1], frontier)
                allowed = budget if winner is None else 1
                n_pending = self._builder(batch).run(
                    batch, pending, n_pending, allowed, features=winner, frontier=frontier
                )[0]
            abandon(frontier, batch.growth.rows, self._builder(batch).work.spare)


def _stack(nodes: np.ndarray) -> np.ndarray:
    return np.concatenate([nodes, np.empty((STACK_DEPTH, 6), np.int64)])


class _SharedNodes:
    """Each thread grows a subtree, and gives up its largest waiting node when another is idle."""

    def __init__(self, nodes: np.ndarray, n_threads: int) -> None:
        self._nodes = sorted(nodes, key=lambda node: node[STOP] - node[START])
        self._n_threads, self._n_busy = n_threads, 0
        self._changed = threading.Condition()

    def work(self, run: Callable[[np.ndarray, int], int]) -> None:
        while (node := self._take()) is not None:
            pending, n_pending = _stack(node[None]), 1
            while n_pending := run(pending, n_pending):
                if n_pending > 1 and self._n_busy + len(self._nodes) < self._n_threads:
                    with self._changed:
                        self._nodes.append(pending[0].copy())
                        self._changed.notify()
                    pending[:-1], n_pending = pending[1:], n_pending - 1
            with self._changed:
                self._n_busy -= 1
                self._changed.notify_all()

    def _take(self) -> np.ndarray | None:
        with self._changed:
            while self._n_busy and not self._nodes:
                self._changed.wait(0.05)
                checkpoint()  # a busy thread may have failed
            if not self._nodes:
                return None
            self._n_busy += 1
            return self._nodes.pop()
