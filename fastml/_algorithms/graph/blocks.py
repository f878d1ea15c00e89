"""Cutting a pass over a graph's rows into calls."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastml._runtime.pool import checkpoint, run_blocks

_EDGES_PER_CALL = 1 << 23


def in_turn(n_rows: int, n_edges: int) -> Iterator[tuple[int, int]]:
    """Yield the row ranges of a pass that must run in order, short enough for Ctrl-C."""
    size = n_rows * _EDGES_PER_CALL // max(n_edges + n_rows, _EDGES_PER_CALL) + 1
    for start in range(0, n_rows, size):
        checkpoint()
        yield start, min(start + size, n_rows)


def over_rows(
    indptr: np.ndarray, edge_ns: float, task: Callable[..., Any], *args: Any
) -> list[Any]:
    """Return `task(*args, start, stop)` for each block of rows, computed on the pool."""
    n_rows = len(indptr) - 1
    row_ns = edge_ns * (4 + int(indptr[-1] - indptr[0]) / n_rows)
    return run_blocks(partial(task, *args), n_rows, row_ns)
