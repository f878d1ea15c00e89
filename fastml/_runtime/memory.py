"""Refusing jobs that are too large, and allocating for vector loads."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_CACHE_LINE = 64


class TooLargeError(MemoryError, ValueError):
    """A job was refused before it began, because it cannot fit."""


@cache
def memory_limit() -> int:
    """Return the bytes of memory of this machine, or of this container if that has less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Refuse `what` if it needs more than there is; `advice` names a cheaper choice."""
    if n_bytes > memory_limit():
        raise TooLargeError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, but there is only "
            f"{memory_limit() / 1e9:,.1f} GB. {advice}"
        )


def require_int32(count: int, what: str) -> None:
    """Refuse more of `what`, such as "rows in X", than a 32-bit index can number."""
    if count > (most := 2**31 - 1):
        raise TooLargeError(f"There are {count:,} {what}, but at most {most:,} can be indexed.")


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return `np.empty(shape, dtype)` starting on a cache line, so no vector load spans two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)
