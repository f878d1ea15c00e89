import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastml
from fastml._protocol.estimator import with_jobs
from fastml._runtime.pool import checkpoint, per_thread, run_blocks, run_tasks
from fastml._runtime.threads import thread_count
from tests.processes import in_fork, run_python

pytestmark = pytest.mark.usefixtures("four_cores")


def threads_that_meet(n):
    """Run n tasks that can only finish together."""
    barrier = threading.Barrier(n, timeout=30)
    return len(set(run_tasks(lambda _: (barrier.wait(), threading.get_ident())[1], n)))


def test_tasks_run_at_once():
    assert threads_that_meet(4) == 4


def test_a_forked_child_gets_its_own_workers():
    threads_that_meet(4)
    assert in_fork(lambda: threads_that_meet(4)) == 4


@given(st.integers(0, 10**6), st.floats(0.1, 1e6), st.sampled_from([1, 16, 64]))
def test_blocks_cover_the_range_in_the_same_way_on_any_threads(n, item_ns, multiple):
    def blocks(threads):
        with fastml.set_threads(threads):
            return run_blocks(lambda *block: block, n, item_ns, multiple_of=multiple)

    starts, stops = zip(*blocks(1), strict=True)
    assert [*starts, n] == [0, *stops]
    assert all(start % multiple == 0 for start in starts)
    assert blocks(3) == blocks(1)


def test_small_and_nested_work_stays_on_its_thread():
    def identities(**options):
        return set(run_tasks(lambda _: (time.sleep(0.001), threading.get_ident())[1], 9, **options))

    assert identities(total_ns=1000) == {threading.get_ident()}
    assert all(run_tasks(lambda _: identities() == {threading.get_ident()}, 4))


def test_many_callers_share_the_pool():
    with ThreadPoolExecutor(8) as callers:
        results = list(callers.map(lambda k: run_tasks(lambda i: i * k, 200), range(40)))
    assert results == [[i * k for i in range(200)] for k in range(40)]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_stops_endless_tasks_and_reaches_the_caller(error):
    barrier = threading.Barrier(4, timeout=30)

    def task(number):
        barrier.wait()
        if number == 2:
            raise error
        while True:
            checkpoint()

    with pytest.raises(error):
        run_tasks(task, 100)
    assert threads_that_meet(4) == 4


def test_ctrl_c_while_waiting_for_a_worker_stops_it():
    barrier, caller = threading.Barrier(2, timeout=30), threading.get_ident()
    stopped = []

    def task(_):
        barrier.wait()
        if threading.get_ident() != caller:
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
            try:
                while True:
                    checkpoint()
            finally:
                stopped.append(True)

    def interrupted():
        nonlocal caller
        caller = threading.get_ident()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            run_tasks(task, 2)
        return stopped

    assert in_fork(interrupted) == [True]


def test_the_pool_serves_threads_that_outlive_the_main_one():
    code = """
        import threading
        from fastml._protocol.estimator import with_jobs
        from fastml._runtime.pool import run_tasks, thread_count

        def late():
            threading.main_thread().join()
            print(with_jobs(2, run_tasks, abs, 3))

        with_jobs(2, run_tasks, abs, 3)
        threading.Thread(target=late).start()
    """
    assert run_python(code) == "[0, 1, 2]"


def test_each_thread_has_its_own_scratch():
    scratch, barrier = per_thread(list), threading.Barrier(3, timeout=30)
    with fastml.set_threads(3):
        assert len(set(run_tasks(lambda _: (barrier.wait(), id(scratch()))[1], 6))) == 3


@pytest.mark.parametrize(
    ("n_jobs", "omp", "cap", "expected"),
    [
        (None, "", None, 4),
        (-1, "", None, 4),
        (-2, "", None, 3),
        (-9, "", None, 1),
        (6, "", None, 6),
        (6, "", 2, 2),
        (None, "", 8, 4),
        (None, "3,1", None, 3),
        (None, "9", None, 4),
        (None, "many", None, 4),
    ],
)
def test_thread_count(monkeypatch, n_jobs, omp, cap, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    with fastml.set_threads(cap):
        assert with_jobs(n_jobs, thread_count) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_cpu_affinity_is_respected():
    code = """
        import os
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        from fastml._runtime.threads import thread_count
        print(thread_count())
    """
    assert run_python(code) == "1"


def test_set_threads_lasts_until_changed_or_to_the_end_of_its_block(monkeypatch):
    monkeypatch.setattr("fastml._runtime.threads._caps", [])
    fastml.set_threads(3)
    first, second = fastml.set_threads(1), fastml.set_threads(2)  # blocks in two threads
    first.__exit__()
    assert thread_count() == 2
    second.__exit__()
    assert thread_count() == 3
    fastml.set_threads(None)
    assert thread_count() == 4


def test_workers_share_the_callers_floating_point_settings():
    barrier = threading.Barrier(4, timeout=30)
    with np.errstate(over="ignore"):
        assert run_tasks(lambda _: (barrier.wait(), np.geterr()["over"])[1], 4) == ["ignore"] * 4


@pytest.mark.parametrize("n", [0, -1, 1.5, True, "2"])
def test_set_threads_refuses_other_values(n):
    with pytest.raises(ValueError, match="positive integer"):
        fastml.set_threads(n)


def test_overlapping_blas_limits_end_with_the_last_holder():
    # The limit is process-wide, so other tests' threads must not share the process.
    code = """
        import scipy.linalg
        from threadpoolctl import threadpool_info, threadpool_limits
        from fastml._runtime.blas import single_threaded_blas

        holders = single_threaded_blas(), single_threaded_blas()
        with threadpool_limits(2, "blas"):
            for holder in holders:
                holder.__enter__()
            for holder in holders:
                holder.__exit__(None, None, None)
                print({b["num_threads"] for b in threadpool_info() if b["user_api"] == "blas"})
    """
    assert run_python(code).split() == ["{1}", "{2}"]


def test_an_interrupt_while_limiting_blas_leaves_no_limit():
    code = """
        from threadpoolctl import threadpool_limits
        from fastml._runtime.blas import _libraries, single_threaded_blas

        library = _libraries()[0]

        def limit_then_interrupt(n_threads):
            del library.set_num_threads
            library.set_num_threads(n_threads)
            raise KeyboardInterrupt

        with threadpool_limits(2, "blas"):
            library.set_num_threads = limit_then_interrupt
            try:
                single_threaded_blas().__enter__()
            except KeyboardInterrupt:
                print(library.num_threads)
    """
    assert run_python(code).split() == ["2"]


def test_any_thread_sets_and_lifts_the_blas_limit():
    code = """
        import operator
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_limits
        from fastml._runtime.blas import _libraries, single_threaded_blas

        libraries, other = _libraries(), ThreadPoolExecutor(1)
        here, there = operator.call, lambda *call: other.submit(*call).result()
        with threadpool_limits(2, "blas"):
            for enter, leave in (there, here), (here, there):
                enter((holder := single_threaded_blas()).__enter__)
                print({library.num_threads for library in libraries})
                leave(holder.__exit__, None, None, None)
                print({library.num_threads for library in libraries})
    """
    assert run_python(code).split() == ["{1}", "{2}"] * 2
