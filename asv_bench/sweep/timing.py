"""Times a subject's calls, spending time only where the verdict is close.

The peer runs in another process, which ends itself once it is plainly the slower.
"""

import math
import multiprocessing
import os
import signal
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import lru_cache
from time import perf_counter, process_time, sleep
from typing import NamedTuple

from asv_bench.sweep.families import subjects_of

PATIENCE = 3  # times fastml's own time, after which a peer is stopped
CLOSE = 1.5  # a lesser lead is measured again
EXCESS = 2  # times the algorithm's growth: the room left for logarithms and caches
_LEAST_WAIT = 0.3  # seconds; to start a peer again costs about as much
_GLANCE, _LOOK = 0.004, 0.03  # seconds spent on repeating a call


class Timing(NamedTuple):
    subject: str
    shape: str
    method: str
    seconds: float
    peer_seconds: float | None
    is_stopped: bool  # the peer needed more than `peer_seconds`
    growth: float | None  # the time over that of a tenth of the rows
    needed_growth: float

    @property
    def lead(self):
        return self.peer_seconds and self.peer_seconds / self.seconds


def least_time(call, budget, before_each=lambda: None):
    """Return the least time of as many calls as fill `budget` seconds."""
    times = []
    while sum(times) < budget:
        before_each()
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


@lru_cache(maxsize=1)
def _peer_calls(family, number, shape):
    subject = subjects_of(family)[number]
    try:
        return subject.peer(subject.table(shape))
    except NotImplementedError:
        return {}


def _peer_time(job, method, budget, limit):
    warnings.simplefilter("ignore")
    if call := _peer_calls(*job).get(method):
        try:  # by default the alarm ends the process, even within compiled code
            return least_time(call, budget, lambda: signal.setitimer(signal.ITIMER_REAL, limit))
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            _let_threads_rest()
    return None


def _let_threads_rest():
    """BLAS's threads spin for a while after a call, and would take a core from the next timing."""
    for _ in range(100):
        used = process_time()
        sleep(0.005)
        if process_time() - used < 0.001:
            return


class Peers:
    """The peers' process. It comes from a fork server, since forked thread pools can hang."""

    def __init__(self, families):
        self._context = multiprocessing.get_context("forkserver")
        modules = [f"asv_bench.sweep.families.{family}" for family in families]
        self._context.set_forkserver_preload([__name__, "pandas", "sklearn.ensemble", *modules])
        self._start()

    def _start(self):
        self._process = ProcessPoolExecutor(1, self._context, initializer=os.setpgrp)
        self._group = self._process.submit(os.getpgrp).result()

    def close(self):
        """End the process, and any workers that a peer has started."""
        with suppress(ProcessLookupError):
            os.killpg(self._group, signal.SIGTERM)
        self._process.shutdown()

    def time(self, job, method, budget, our_seconds):
        """Return the peer's time, and whether it was stopped then."""
        _let_threads_rest()
        limit, start = max(PATIENCE * our_seconds, _LEAST_WAIT), perf_counter()
        try:
            return self._process.submit(_peer_time, job, method, budget, limit).result(), False
        except BrokenExecutor:
            has_crashed = perf_counter() - start < limit
            self.close()
            self._start()
            if has_crashed:
                raise
            return limit, True


def measure(peers, family, number, shape, is_wanted):
    """Yield the timing of each wanted method of a family's subject, on a table of one shape."""
    subject = subjects_of(family)[number]
    tenths, needed = {}, 10**subject.power
    if shape.rows == subject.large and shape.form in (subject.forms[0], "sparse"):
        tenths = subject.ours(subject.table(shape._replace(rows=shape.rows // 10)))
    for method, call in subject.ours(subject.table(shape)).items():
        if not is_wanted(method):
            continue
        tenth = method in tenths and min(least_time(tenths[method], _GLANCE) for _ in range(2))
        ours, theirs = math.inf, (math.inf, True) if subject.peer else (None, False)
        for budget in _GLANCE, _LOOK, _LOOK:
            ours = min(ours, least_time(call, budget))
            if theirs[0] is not None:
                again = peers.time((family, number, shape), method, budget, ours)
                theirs = again if theirs[1] else min(theirs, again)
            growth = ours / tenth if tenth else None
            timing = Timing(str(subject), str(shape), method, ours, *theirs, growth, needed)
            if (timing.lead or math.inf) >= CLOSE and (growth or 0) <= EXCESS * needed:
                break
        yield timing
