"""The thread pool on which drivers run kernels.

Work is cut into tasks by its size alone and results come back in task order, so no answer depends
on the thread count. The calling thread takes tasks too: it sees Ctrl-C between two of them, and a
job still finishes when other callers keep every worker busy.
"""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

from fastml._runtime.threads import thread_count

T = TypeVar("T")

_SHORTEST_BLOCK_NS = 100_000  # waking a worker takes about half of this
_LONGEST_BLOCK_NS = 50_000_000  # Ctrl-C waits for the blocks in progress
_BALANCED_BLOCKS = 64


class _Abandoned(BaseException):
    """Unwinds a task whose job has already failed elsewhere."""


class _Job:
    """Numbered tasks, which any thread may claim."""

    def __init__(self, task: Callable[[int], Any], n_tasks: int) -> None:
        self.task = task
        self.results: list[Any] = [None] * n_tasks
        self.errors: list[BaseException] = []
        self._tickets = count()

    def work(self) -> None:
        try:
            _this_thread.job = self
            while not self.errors and (number := next(self._tickets)) < len(self.results):
                self.results[number] = self.task(number)
        except BaseException as error:
            self.errors.append(error)
        finally:
            _this_thread.job = None


class _Invitation:
    """One worker's place in a job. The worker holds the lock for as long as it helps."""

    def __init__(self, job: _Job) -> None:
        self._job: _Job | None = job
        self._lock = threading.Lock()
        self._context = copy_context()  # so that np.errstate holds on every thread

    def accept(self) -> None:
        with self._lock:
            if self._job is not None:
                self._context.run(self._job.work)

    def withdraw(self) -> None:
        with self._lock:
            self._job = None


class _Workers:
    """Daemon threads, started on demand. An executor would refuse work once main has returned."""

    def __init__(self) -> None:
        self._invitations: SimpleQueue[_Invitation] = SimpleQueue()
        self._size = 0
        self._growing = threading.Lock()

    def invite(self, invitations: list[_Invitation]) -> None:
        with self._growing:
            while self._size < len(invitations):
                threading.Thread(target=self._serve, name="fastml", daemon=True).start()
                self._size += 1
        for invitation in invitations:
            self._invitations.put(invitation)

    def _serve(self) -> None:
        while True:
            self._invitations.get().accept()


class _Thread(threading.local):
    job: _Job | None = None


_this_thread = _Thread()
_workers = _Workers()
os.register_at_fork(after_in_child=_workers.__init__)  # type: ignore[misc]


def checkpoint() -> None:
    """Stop a long task if its job has failed or was interrupted. Call it between kernels."""
    job = _this_thread.job
    if job is not None and job.errors:
        raise _Abandoned


def available_threads() -> int:
    """Return the threads that `run_tasks` would use here: one, inside another task."""
    return thread_count() if _this_thread.job is None else 1


def run_tasks(task: Callable[[int], T], n_tasks: int, *, total_ns: float | None = None) -> list[T]:
    """Return `[task(0), ..., task(n_tasks - 1)]`, computed on the pool.

    Tasks start in order. They run inline when nested, or when `total_ns`, a rough guess of their
    time on one core, is too little to share. The first exception stops the job and is raised here.
    """
    is_small = n_tasks < 2 or (total_ns is not None and total_ns < 2 * _SHORTEST_BLOCK_NS)
    n_threads = 1 if is_small else min(available_threads(), n_tasks)
    if n_threads == 1:
        results = []
        for number in range(n_tasks):
            checkpoint()
            results.append(task(number))
        return results

    job = _Job(task, n_tasks)
    invitations = [_Invitation(job) for _ in range(n_threads - 1)]
    try:
        _workers.invite(invitations)
        job.work()
        for invitation in invitations:
            invitation.withdraw()
    except BaseException as interrupt:  # it came while waiting: the workers must hear of it
        job.errors.append(interrupt)
        for invitation in invitations:
            invitation.withdraw()
        raise
    if job.errors:
        raise job.errors[0]
    return job.results


def block_size(n_items: int, item_ns: float, multiple_of: int = 1) -> int:
    """Return the items in a block: enough to be worth a task, few enough to balance and stop."""
    total_ns = n_items * item_ns
    n_blocks = max(min(total_ns // _SHORTEST_BLOCK_NS, _BALANCED_BLOCKS), 1)
    n_blocks = int(max(n_blocks, total_ns // _LONGEST_BLOCK_NS))
    return max(-(-n_items // (n_blocks * multiple_of)), 1) * multiple_of


def run_blocks(
    task: Callable[[int, int], T], n_items: int, item_ns: float, *, multiple_of: int = 1
) -> list[T]:
    """Return `task(start, stop)` for each block of `range(n_items)`, in order.

    `item_ns` is a rough guess of one item's time in nanoseconds. It must come from the data's
    shape and never from a clock, since the blocks fix the order of floating-point sums.
    """
    if n_items * item_ns < 2 * _SHORTEST_BLOCK_NS:
        checkpoint()
        return [task(0, n_items)]
    size = block_size(n_items, item_ns, multiple_of)
    return run_tasks(lambda i: task(i * size, min((i + 1) * size, n_items)), -(-n_items // size))


def per_thread(make: Callable[[], T]) -> Callable[[], T]:
    """Return a function that gives each thread its own `make()`: scratch space for tasks."""
    made: dict[int, T] = {}

    def own() -> T:
        thread = threading.get_ident()
        if thread not in made:
            made[thread] = make()
        return made[thread]

    return own
