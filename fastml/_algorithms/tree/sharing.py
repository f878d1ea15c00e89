"""The threads of a growing tree: how they share its nodes, and stay open to Ctrl-C."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from fastml._kernels.tree.records import START, STOP
from fastml._runtime.pool import checkpoint

_STACK_DEPTH = 40  # the smaller child is split first, so at most one node waits per bit of a size
_BUNDLES = 4  # for each thread
_LONGEST_NS = 50e6  # as guessed; the cache misses of a huge node take several times that


def interruptibly(nanoseconds: float, kernel: Any, *arguments: Any) -> Any:
    """Call a kernel that cannot pause. If it may take long, another thread runs it.

    Ctrl-C then leaves that thread to finish alone, in arrays that only it still refers to.
    """
    if nanoseconds < _LONGEST_NS:
        return kernel(*arguments)
    # The process may exit while that thread runs, and must not tear down LLVM under it.
    kernel.compile(tuple(map(kernel.typeof_pyval, arguments)))
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(kernel(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="fastml", daemon=True).start()
    while wait([outcome], 0.05).not_done:
        checkpoint()
    return outcome.result()


def stack_of(nodes: np.ndarray) -> np.ndarray:
    """Return waiting nodes, with room for the children that the kernel stacks on them."""
    return np.concatenate([nodes, np.empty((_STACK_DEPTH, 6), np.int64)])


class SharedNodes:
    """Each thread grows subtrees, and gives up its largest waiting node when another is idle."""

    def __init__(self, nodes: np.ndarray, n_threads: int) -> None:
        nodes = nodes[(nodes[:, STOP] - nodes[:, START]).argsort()]
        n_bundles = min(len(nodes), _BUNDLES * n_threads)
        self._bundles = [nodes[first::n_bundles] for first in range(n_bundles)]
        self._n_threads, self._n_busy = n_threads, 0
        self._changed = threading.Condition()

    def work(self, run: Callable[[np.ndarray, int], int]) -> None:
        """Call `run(pending, n_pending)`, which returns how many are left, until none is."""
        while (nodes := self._take()) is not None:
            pending, n_pending = stack_of(nodes), len(nodes)
            while n_pending := run(pending, n_pending):
                if n_pending > 1 and self._n_busy + len(self._bundles) < self._n_threads:
                    with self._changed:
                        self._bundles.append(pending[:1].copy())
                        self._changed.notify()
                    pending[:-1], n_pending = pending[1:], n_pending - 1
            with self._changed:
                self._n_busy -= 1
                self._changed.notify_all()

    def _take(self) -> np.ndarray | None:
        with self._changed:
            while self._n_busy and not self._bundles:
                self._changed.wait(0.05)
                checkpoint()  # a busy thread may have failed
            if not self._bundles:
                return None
            self._n_busy += 1
            return self._bundles.pop()
