"""How many threads a call may use."""

import os
import sys
import threading
from functools import cache
from numbers import Integral


class _Call(threading.local):
    """The settings of the call that this thread is making."""

    n_jobs: int | None = None


current_call = _Call()
_caps: list["set_threads"] = []  # the latest holds; blocks in several threads may end in any order


class set_threads:
    """Cap the threads of every fastml call in this process.

    The cap applies at once. Used as a context manager, it ends with the block.

    Parameters
    ----------
    n : int or None
        The most threads that a call may use, whatever its `n_jobs`. None lifts the cap.

    Examples
    --------
    >>> import fastml
    >>> with fastml.set_threads(1):
    ...     pass  # fits and predictions here stay on the calling thread
    """

    def __init__(self, n: int | None) -> None:
        if n is not None and (not isinstance(n, Integral) or isinstance(n, bool) or n < 1):
            raise ValueError(f"n must be a positive integer, or None for no cap; got {n!r}.")
        self._most = sys.maxsize if n is None else int(n)
        _caps.append(self)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _caps.remove(self)


@cache
def _allotted_cores() -> int:
    from joblib import cpu_count  # slow to import; follows CPU affinity and container quotas

    return cpu_count()


os.register_at_fork(after_in_child=_allotted_cores.cache_clear)


def usable_cores() -> int:
    """Return the cores that this process may use. joblib and Dask set OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = _allotted_cores()
    return min(cores, int(limit)) if limit.isdigit() and int(limit) > 0 else cores


def thread_count() -> int:
    """Return the threads open to the current call, by its `n_jobs` and `set_threads`."""
    n_jobs = current_call.n_jobs or -1
    wanted = int(n_jobs) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))
    return min([wanted, *(cap._most for cap in _caps[-1:])])
