"""Holds BLAS to one thread, so that our pool alone decides how work is split and summed."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController


@cache
def _libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, found only once loaded)

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: LibController, n_threads: int) -> None:
    """Set the count from any thread: threadpoolctl would heed only the first that ever set it."""
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(n_threads)
    OpenBLASController.clear_controlling_thread()


class _SharedLimit:
    """The limit is process-wide, so the first caller sets it and the last one lifts it.

    Ctrl-C may cut `hold` short anywhere, so it notes what to undo before it does anything.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._holders: set[object] = set()
        self._usual: dict[LibController, int] = {}

    def hold(self, holder: object) -> None:
        with self.lock:
            self._holders.add(holder)
            if len(self._holders) == 1:
                for library in _libraries():
                    self._usual.setdefault(library, library.num_threads)
                    _set_threads(library, 1)

    def release(self, holder: object) -> None:
        with self.lock:
            self._holders.discard(holder)
            if not self._holders:
                for library, n_threads in self._usual.items():
                    _set_threads(library, n_threads)
                self._usual.clear()


_limit = _SharedLimit()
os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.Lock()))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Run NumPy's and SciPy's BLAS and LAPACK on the calling thread. Also a decorator."""
    holder = object()
    try:
        _limit.hold(holder)
        yield
    finally:
        _limit.release(holder)
