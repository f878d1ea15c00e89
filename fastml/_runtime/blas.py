"""Holds BLAS to one thread, so that our pool alone decides how work is split and summed."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, found only once loaded)

    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """The limit is process-wide, so the first caller sets it and the last one lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.undo = ExitStack()


_limit = _SharedLimit()
os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.Lock()))


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Run NumPy's and SciPy's BLAS and LAPACK on the calling thread. Also a decorator."""
    with _limit.lock:
        if _limit.holders == 0:
            _limit.undo.enter_context(_libraries().limit(limits=1))
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if _limit.holders == 0:
                _limit.undo.close()
