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
_LARGE = 1 << 21  # multiplications, from which the tile earns back its set-up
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
    multiply, dtype, total_ns = _multiplier(A, B), np.result_type(A, B), _guess_ns(A, B)

    def part(start: int, stop: int) -> np.ndarray:
        return multiply(A[:, start:stop], B[start:stop], np.empty((n_rows, n_columns), dtype))

    if depth >= max(n_rows, n_columns) and n_rows * n_columns <= 2 * _CACHED:
        return add_up(run_blocks(part, depth, total_ns / depth, multiple_of=512))
    out = np.empty((n_rows, n_columns), dtype)
    if n_rows >= min(n_columns, 2 * depth):
        task, length = lambda a, b: multiply(A[a:b], B, out[a:b]), n_rows
    else:
        task, length = lambda a, b: multiply(A, B[:, a:b], out[:, a:b]), n_columns
    run_blocks(task, length, total_ns / length, multiple_of=_band(depth) // 2)
    return out


def _guess_ns(A: np.ndarray, B: np.ndarray) -> float:
    """Underestimate a product's time: each call copies a factor anew, so blocks should be long."""
    traffic = A.size + B.size + len(A) * B.shape[1]
    return B.itemsize * (A.size * B.shape[1] / 3000 + traffic / 100)


def _band(depth: int) -> int:
    """Return the rows that share a copy of the right factor. Many would scatter a short product."""
    return 12 * min(depth // 4 + 1, 32)


def _multiplier(A: np.ndarray, B: np.ndarray) -> Callable[..., np.ndarray]:
    """Return the quicker of BLAS and our tile, which need not copy A but has a fixed width."""
    if A.dtype != B.dtype or A.size * B.shape[1] < _LARGE or len(A) < 6:
        return _by_blas
    is_filled = 2 * B.shape[1] * B.itemsize >= TILE_BYTES
    return _by_tile if is_filled or (A.flags.c_contiguous and len(B) >= 32) else _by_blas


def _by_blas(A: np.ndarray, B: np.ndarray, out: np.ndarray, bias: Any = None) -> np.ndarray:
    np.matmul(A, B, out=out)
    return out if bias is None else np.add(out, bias, out=out)


def _by_tile(A: np.ndarray, B: np.ndarray, out: np.ndarray, bias: Any = None) -> np.ndarray:
    A, B = (part if min(part.strides) > 0 else part.copy() for part in (A, B))
    (a, row_step, column_step), (c, out_step, _) = _flattened(A), _flattened(out)
    rows, bias = np.arange(len(A)), np.ascontiguousarray(() if bias is None else bias, A.dtype)
    left = a, rows * row_step, np.arange(len(B)) * column_step
    given = left, _flattened(B), bias, (c, rows * out_step, B.shape[1])
    thin.multiply_bands(*given, _band(len(B)), empty_panel(A.dtype))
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
    if not isinstance(X, np.ndarray):
        shift = 0.0 if mean is None else -np.einsum("ij,j->i", axes, mean, dtype=np.float64)
        shift = shift if offset is None else shift + offset
        out = linear_scores(X, axes, shift) if len(axes) else np.empty((X.shape[0], 0))
        return out.astype(dtype, copy=False)
    out, columns = np.empty((len(X), len(axes)), dtype), np.ascontiguousarray(axes.T, dtype)
    multiply, is_copied = _multiplier(X, columns), mean is not None or X.dtype != dtype

    def fill(start: int, stop: int) -> None:
        for first, last in cached_spans(start, stop, min(X.shape[1], 2048) * is_copied):
            rows = X[first:last] if mean is None else X[first:last] - mean
            multiply(rows.astype(dtype, copy=False), columns, out[first:last], offset)

    with single_threaded_blas():
        row_ns = _guess_ns(X, columns) / len(X) + is_copied * X.shape[1] / 8
        run_blocks(fill, len(X), row_ns, multiple_of=48)
    return out
