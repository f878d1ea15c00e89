"""Matrix products on our pool, in the factors' own precision. Hold BLAS to one thread."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastml._algorithms.linear.design import add_up
from fastml._algorithms.linear.scores import linear_scores
from fastml._kernels.common.product import TILE_BYTES, empty_panel
from fastml._kernels.latent import thin
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import checkpoint, run_blocks, run_tasks

_SMALL = 1 << 17  # multiplications, for which BLAS starts no thread
_LARGE = 1 << 22  # multiplications, from which the tile earns back its set-up
_CACHED = 1 << 17  # elements
_BLOCK_ROWS, _SINGLE_BLOCKS = 128, 32
_STRIP = 64


def product(A: Any, B: np.ndarray) -> np.ndarray:
    """Return A @ B as a C array. A is CSR or, like B, an array in any layout."""
    if not isinstance(A, np.ndarray):
        return linear_scores(A, B.T).astype(B.dtype, copy=False) if B.size else A @ B
    (n_rows, depth), n_columns = A.shape, B.shape[1]
    if n_rows * depth * n_columns <= _SMALL:
        return A @ B
    multiply, dtype = _multiplier(A, B), np.result_type(A, B)
    # An underestimate: each call copies a factor anew, so blocks should be long.
    total_ns = n_rows * depth * n_columns * dtype.itemsize / 3000

    def part(start: int, stop: int) -> np.ndarray:
        return multiply(A[:, start:stop], B[start:stop], np.empty((n_rows, n_columns), dtype))

    if depth >= max(n_rows, n_columns) and n_rows * n_columns <= 2 * _CACHED:
        return add_up(run_blocks(part, depth, total_ns / depth, multiple_of=512))
    out, length = np.empty((n_rows, n_columns), dtype), max(n_rows, n_columns)

    def fill(start: int, stop: int) -> None:
        if n_rows >= n_columns:
            multiply(A[start:stop], B, out[start:stop])
        else:
            multiply(A, B[:, start:stop], out[:, start:stop])

    run_blocks(fill, length, total_ns / length, multiple_of=192)
    return out


def _multiplier(A: np.ndarray, B: np.ndarray) -> Callable[..., np.ndarray]:
    """Return the quicker of BLAS and our tile, which need not copy A but has a fixed width."""
    is_tiled = A.dtype == B.dtype and A.size * B.shape[1] >= _LARGE and len(A) >= 6
    return _by_tile if is_tiled and 2 * B.shape[1] * B.itemsize >= TILE_BYTES else np.matmul


def _by_tile(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Do the work of `np.matmul`, for an `out` whose rows are contiguous."""
    A, B = (part if min(part.strides) > 0 else part.copy() for part in (A, B))
    (a, row_step, column_step), (c, out_step, _) = _flattened(A), _flattened(out)
    rows = np.arange(len(A))
    left = a, rows * row_step, np.arange(len(B)) * column_step
    thin.multiply_bands(left, _flattened(B), (c, rows * out_step, B.shape[1]), empty_panel(A.dtype))
    return out


def _flattened(A: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Return a vector over all the memory that a matrix spans, and the matrix's steps in it."""
    row_step, column_step = (stride // A.itemsize for stride in A.strides)
    if A.flags.forc:
        flat = A.ravel("K")
    else:
        size = (len(A) - 1) * row_step + (A.shape[1] - 1) * column_step + 1
        flat = as_strided(A, (size,), (A.itemsize,))
    return flat, row_step, column_step


def row_products(A: np.ndarray) -> np.ndarray:
    """Return A @ A.T, computing only half of it."""
    out, multiply = np.empty((len(A), len(A)), A.dtype), _multiplier(A, A.T)

    def fill(number: int) -> None:
        strip = slice(number * _STRIP, (number + 1) * _STRIP)
        for first, last in cached_spans(strip.start, len(A), A.shape[1] // 256):
            checkpoint()
            multiply(A[first:last], A[strip].T, out[first:last, strip])
        out[strip, strip.stop :] = out[strip.stop :, strip].T

    run_tasks(fill, -(-len(A) // _STRIP), total_ns=A.size * len(A) / 100)
    return out


def shifted_products(X: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return the lower triangle of A'A, for A = [X - origin, 1]. Short sums are made in float32."""
    size, width = X.shape[1] + 1, TILE_BYTES // 4
    n_strips, panel = -(-size // width), empty_panel(X.dtype)
    # An odd number of cache lines in a row keeps a column's elements out of one cache set.
    step = 16 * (-(-n_strips * width // 16) | 1)
    block, starts = np.ones((_BLOCK_ROWS, step), np.float32), step * np.arange(_BLOCK_ROWS)
    columns, recent = np.arange(size), np.zeros((n_strips, size * width), np.float32)
    sums, places = np.zeros(recent.shape), width * columns
    with np.errstate(over="ignore", invalid="ignore"):
        for count, start in enumerate(range(0, len(X), _BLOCK_ROWS), 1):
            checkpoint()
            rows = X[start : start + _BLOCK_ROWS]
            np.subtract(rows, origin, out=block[: len(rows), : size - 1])
            left = block.ravel(), columns, starts[: len(rows)]
            thin.add_lower_products(left, step, places, width, recent, panel)
            if count % _SINGLE_BLOCKS == 0:
                sums += recent
                recent.fill(0)
        return np.hstack(list((sums + recent).reshape(-1, size, width)))[:, :size]


def transposed(X: Any) -> Any:
    """Return the transpose in a form that `product` takes."""
    return X.T if isinstance(X, np.ndarray) else X.T.tocsr()


def dense_rows(X: Any, start: int, stop: int) -> np.ndarray:
    """Return some rows of an array or CSR matrix as an array. Never write to it."""
    return X[start:stop] if isinstance(X, np.ndarray) else X[start:stop].toarray()


def cached_spans(start: int, stop: int, n_columns: int) -> list[tuple[int, int]]:
    """Cut a range of rows into pieces that stay in the cache."""
    size = max(_CACHED // max(n_columns, 1), 16)
    return [(first, min(first + size, stop)) for first in range(start, stop, size)]


def project(X: Any, axes: np.ndarray, mean: Any = None, offset: Any = None) -> np.ndarray:
    """Return (X - mean) @ axes.T + offset. Dense rows are centred first, to keep their digits."""
    if isinstance(X, np.ndarray) and X.size * len(axes) <= _SMALL:
        out = (X if mean is None else X - mean) @ axes.T
        return out if offset is None else out + offset
    dtype = np.result_type(X.dtype, axes)
    with single_threaded_blas():
        if isinstance(X, np.ndarray):
            return _project_dense(X, np.ascontiguousarray(axes.T, dtype), mean, offset)
        columns = axes.T.astype(np.float64, copy=False)
        out = product(X, columns)
        if mean is not None:
            out -= mean @ columns
        return (out if offset is None else out + offset).astype(dtype, copy=False)


def _project_dense(X: np.ndarray, columns: np.ndarray, mean: Any, offset: Any) -> np.ndarray:
    if mean is None and offset is None and X.dtype == columns.dtype:
        return product(X, columns)
    out = np.empty((len(X), columns.shape[1]), columns.dtype)
    multiply, widest = _multiplier(X, columns), max(columns.shape)

    def fill(start: int, stop: int) -> None:
        for first, last in cached_spans(start, stop, min(widest, 2048)):
            rows = X[first:last] if mean is None else X[first:last] - mean
            part = multiply(rows.astype(out.dtype, copy=False), columns, out[first:last])
            if offset is not None:
                part += offset

    run_blocks(fill, len(X), widest / 5 + columns.size / 200, multiple_of=64)
    return out
