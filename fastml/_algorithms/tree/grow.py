"""Scheduling the growth of trees: by feature near a root, then by subtree, or by whole trees."""

import copy
import math
import threading

import numpy as np

from fastml._algorithms.tree.builder import Batch, Builder
from fastml._algorithms.tree.finish import finish
from fastml._algorithms.tree.problem import Problem
from fastml._algorithms.tree.sharing import SharedNodes, stack_of
from fastml._algorithms.tree.store import Trees
from fastml._kernels.tree.frontier import Frontier, abandon
from fastml._kernels.tree.records import DEPTH, LEFT, NO_GAIN, RIGHT, SEED, SLOT, START, STOP, TREE
from fastml._runtime.pool import available_threads, checkpoint, run_tasks

_CALL_NS = 50e6  # between checks for Ctrl-C
_SHARING_NS = 300e3  # the least time between offers of work to idle threads
_SLICE_NS = 1e6, 200e6  # the shortest and longest search of a slice of a node's features
_SLICE_FEATURES = 12  # fewer would not repay laying out the node once more
_ROOT_SLICES = 16
# A round starts from at most 1/4 of the splits left, each with at least 1/4 of the best gain.
_CAUTION = 4


class Grower:
    """Grows any number of trees on one problem. Threads may call it at once.

    `is_alone` says that no other tree grows meanwhile, so a root is worth sharing among threads.
    """

    def __init__(self, problem: Problem, *, is_alone: bool) -> None:
        self.problem, self.is_alone = problem, is_alone
        self._builders: dict[tuple[int, np.dtype, bool], Builder] = {}

    def grow(self, weights: np.ndarray, seeds: np.ndarray) -> tuple[Trees, Batch]:
        """Grow a tree for each seed, and line of weights. Those follow the problem's order."""
        exponent = 0 if weights.dtype.kind == "i" else math.frexp(weights.max())[1]
        exponent *= abs(exponent) > 64  # only extreme weights are scaled, to keep squares in range
        batch = Batch(
            self.problem, self._typed(np.ldexp(weights, -exponent) if exponent else weights)
        )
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
        return int(nanoseconds / self.problem.row_ns) + 1

    def _n_slices(self, node: np.ndarray) -> int:
        """Return into how many parts a node's search is cut. It depends on no thread count."""
        n_features = self.problem.settings.max_features
        node_ns = (node[STOP] - node[START]) * self.problem.row_ns
        if node_ns < 2 * _SLICE_NS[0] or self.problem.settings.is_oblique:
            return 1
        wanted = self.is_alone * (_ROOT_SLICES >> 2 * int(node[DEPTH]))
        wanted = int(min(wanted, n_features / _SLICE_FEATURES, node_ns / _SLICE_NS[0]))
        return min(
            max(1 << wanted.bit_length() >> 1, math.ceil(node_ns / _SLICE_NS[1])), n_features
        )

    def _best_feature(self, batch: Batch, node: np.ndarray) -> np.ndarray | None:
        """Search slices of a large node's features at once; return the winner, if there is one."""
        n_slices, problem = self._n_slices(node), self.problem
        if n_slices == 1:
            return None
        drawn = np.random.default_rng(abs(int(node[SEED]))).permutation(problem.n_features)
        slices = np.array_split(drawn[: problem.settings.max_features].astype(np.int32), n_slices)
        trial = copy.copy(batch)  # in which no gain is enough to split
        trial.growth = batch.growth._replace(floors=batch.growth.floors + np.array([0, np.inf]))
        trial.frontier = batch.frontier and batch.frontier._replace(counts=np.zeros(2, np.int64))

        def search(number: int) -> tuple[int, float, int]:
            builder, features = self._builder(batch), slices[number]
            return builder.run(trial, node[None], 1, 1, features=features)

        _, gains, features = zip(*run_tasks(search, n_slices), strict=True)
        return None if max(gains) == NO_GAIN else np.array([features[np.argmax(gains)]], np.int32)

    def _split_largest(self, batch: Batch, nodes: np.ndarray) -> np.ndarray:
        """Split the nodes that are searched in slices, and return those that are left."""
        if self.problem.n_rows * self.problem.row_ns < 2 * _SLICE_NS[0]:
            return nodes
        waiting, rest = list(nodes), []
        while waiting:
            node = waiting.pop()
            if self._n_slices(node) == 1:
                rest.append(node)
            else:
                pending, winner = stack_of(node[None]), self._best_feature(batch, node)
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
            pool = SharedNodes(nodes, n_threads)
            run_tasks(lambda _: pool.work(run), n_threads)
        else:
            pending, n_pending = stack_of(nodes), len(nodes)
            while n_pending:
                n_pending = run(pending, n_pending)

    def _grow_best_first(self, batch: Batch, roots: np.ndarray, max_leaves: int) -> None:
        size, budget = batch.growth.weights.size, self._budget(_CALL_NS)
        heap, counts = np.empty(self.problem.n_rows, np.int64), np.empty(2, np.int64)
        frontier = Frontier(heap, np.empty(size), np.empty((size, 6), np.int64), counts, np.inf)
        for root in roots:
            pending, n_pending, counts[:] = stack_of(root[None]), 1, (0, max_leaves - 1)
            if self.is_alone and self.problem.n_rows * self.problem.row_ns > 4 * _SHARING_NS:
                self._grow_in_rounds(batch, root, frontier)
                n_pending = 0
            batch.frontier, builder = frontier, self._builder(batch)
            while n_pending or counts.all():
                checkpoint()
                winner = self._best_feature(batch, pending[n_pending - 1]) if n_pending else None
                allowed = (budget if winner is None else 1) * bool(n_pending)
                n_pending = builder.run(batch, pending, n_pending, allowed, features=winner)[0]
            abandon(frontier, batch.growth.rows, builder.work.spare)

    def _grow_in_rounds(self, batch: Batch, root: np.ndarray, frontier: Frontier) -> None:
        """Make the splits above a falling bar on all threads, and leave the last few in the heap.

        A round that makes too many is taken back. The rounds depend on no thread count.
        """
        gains, links, most = frontier.gains, batch.growth.links, int(frontier.counts[1])
        changing = [array for array in (batch.growth.rows, batch.limits) if array is not None]
        gains.fill(np.nan)
        nodes, bar, n_left, saved = root[None], np.inf, most, changing
        waiting = chosen = np.empty(0, np.int64)
        while True:
            counts = np.array([0, n_left - len(chosen)])
            batch.frontier = frontier._replace(heap=frontier.heap[:0], counts=counts, bar=bar)
            self._grow_subtrees(batch, self._split_largest(batch, nodes))
            if (n_made := np.count_nonzero(gains >= bar)) > most:
                slots = frontier.nodes[chosen, SLOT]
                links[slots >> 1, LEFT + (slots & 1)] = links[chosen, LEFT : RIGHT + 1] = 0
                for array, earlier in zip(changing, saved, strict=True):
                    array[:] = earlier
                break
            waiting, n_left = np.flatnonzero(gains < bar), most - int(n_made)
            waiting = waiting[(-gains[waiting]).argsort(kind="stable")]  # which makes it a heap
            best = waiting[: n_left // _CAUTION]
            n_rows = (frontier.nodes[best, STOP] - frontier.nodes[best, START]).sum()
            if n_rows * n_left * self.problem.row_ns <= 16 * _SHARING_NS * len(best):
                break  # what is left would not repay a round
            bar = min(max(gains[best[-1]], gains[best[0]] / _CAUTION), gains[best[0]])
            saved = [array.copy() for array in changing]
            chosen = waiting[gains[waiting] >= bar]
            batch.frontier = frontier._replace(
                heap=chosen.copy(), counts=np.full(2, len(chosen)), bar=bar
            )
            nodes = np.empty((2 * len(chosen), 6), np.int64)
            nodes = nodes[: self._builder(batch).run(batch, nodes, 0, 0)[0]]
        frontier.heap[: len(waiting)], frontier.counts[:] = waiting, (len(waiting), n_left)
