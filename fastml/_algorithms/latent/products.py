"""Matrix products on our pool, in the factors' own precision. Hold BLAS to one thread."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastml._algorithms.linear.design import add_up
from fastml._algorithms.linear.scores import linear_scores
from fastml._kernels.common.product import TILE_BYTES, empty_panel
from fastml._kernels.common.simd import LANES
from fastml._kernels.latent import thin
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import checkpoint, run_tasks

T = TypeVar("T")

_TASK_NS = 100_000
_SMALL = 1 << 18  # multiplications, for which BLAS starts no thread
_LARGE = 1 << 21  # multiplications, from which the tile earns back its set-up
_CACHED = 1 << 17  # elements
_BLOCK_ROWS, _SINGLE_ROWS = 128, 4096
_STRIP = 64
_SAMPLED_ROWS = 16


def product(A: Any, B: np.ndarray) -> np.ndarray:
    """Return A @ B as a C array. A is CSR or, like B, an array in any layout."""
    if not isinstance(A, np.ndarray):
        return linear_scores(A, B.T).astype(B.dtype, copy=False) if B.size else A @ B
    (n_rows, depth), n_columns = A.shape, B.shape[1]
    if n_rows * depth * n_columns <= _SMALL:
        return A @ B
    if n_columns <= 6 < n_rows and A.flags.f_contiguous and _multiplier(B.T, A.T) is _by_tile:
        return product(B.T, A.T).T.copy()  # the tile's six rows then read A once, and in order
    multiply, dtype, total_ns = _multiplier(A, B), np.result_type(A, B), _guess_ns(A, B)

    def part(start: int, stop: int) -> np.ndarray:
        return multiply(A[:, start:stop], B[start:stop], np.empty((n_rows, n_columns), dtype))

    if depth >= max(n_rows, n_columns) and n_rows * n_columns <= 2 * _CACHED:
        return add_up(_in_blocks(part, depth, total_ns, 200))
    out = np.empty((n_rows, n_columns), dtype)
    if n_rows >= min(n_columns, 2 * depth):
        task, length = lambda a, b: multiply(A[a:b], B, out[a:b]), n_rows
    else:
        task, length = lambda a, b: multiply(A, B[:, a:b], out[:, a:b]), n_columns
    _in_blocks(task, length, total_ns, 96)
    return out


def _guess_ns(A: np.ndarray, B: np.ndarray) -> float:
    """Return a guess of a product's time on one core: its arithmetic, and its memory traffic."""
    traffic = A.size + B.size + len(A) * B.shape[1]
    return B.itemsize * (A.size * B.shape[1] / 400 + traffic / 16)


def _in_blocks(task: Callable[[int, int], T], length: int, total_ns: float, unit: int) -> list[T]:
    """Like `run_blocks`, but in an even number of longer blocks, since each takes some set-up."""
    if total_ns < 2 * _TASK_NS:
        return [task(0, length)]
    n_pairs = int(max(min(math.sqrt(total_ns / _TASK_NS) / 2, 16), total_ns / 1e8, 1))
    size = -(-length // (2 * n_pairs))
    size += -size % unit if size > 4 * unit else 0
    return run_tasks(lambda i: task(i * size, min((i + 1) * size, length)), -(-length // size))


def _band(depth: int) -> int:
    """Return the rows that share a copy of the right factor. Many would scatter a short product."""
    return 12 * min(depth // 4 + 1, 32)


def _multiplier(A: np.ndarray, B: np.ndarray) -> Callable[..., np.ndarray]:
    """Return the quicker of BLAS and our tile, which need not copy A but has a fixed width."""
    if A.dtype != B.dtype or A.dtype.char not in "fd" or A.shape[1] != len(B):
        return _by_blas  # which converts or refuses
    if A.size * B.shape[1] < _LARGE or len(A) < 4 or B.shape[1] == 1:
        return _by_blas
    n_tiles = B.shape[1] * B.itemsize / TILE_BYTES
    pays = n_tiles >= 3 or (len(B) >= 32 and (n_tiles >= 0.5 or A.flags.c_contiguous))
    return _by_tile if pays else _by_blas


def _by_blas(A: np.ndarray, B: np.ndarray, out: np.ndarray, bias: Any = None) -> np.ndarray:
    np.matmul(A, B, out=out)
    return out if bias is None else np.add(out, bias, out=out)


def _by_tile(A: np.ndarray, B: np.ndarray, out: np.ndarray, bias: Any = None) -> np.ndarray:
    A, B = (part if min(part.strides) > 0 else part.copy() for part in (A, B))
    (a, row_step, column_step), (c, out_step, _) = _flattened(A), _flattened(out)
    # Not an empty bias: even a fully masked load is slow if it points at an unmapped page.
    rows, shifts = np.arange(len(A)), np.full(B.shape[1], 0 if bias is None else bias, A.dtype)
    left = a, rows * row_step, np.arange(len(B)) * column_step
    given = left, _flattened(B), shifts, (c, rows * out_step, B.shape[1])
    thin.multiply_bands(*given, _band(len(B)), empty_panel(A.dtype))
    return out


def _projector(A: np.ndarray, B: np.ndarray) -> Callable[..., np.ndarray]:
    """Return `_multiplier`, or dot products if B would leave most of the tile's lanes empty."""
    depth, width = B.shape
    is_narrow = 1 < width <= 2 * thin.DOTS and depth >= max(32, 6 * width)
    is_cached = B.nbytes <= 1 << 15 and len(A) >= 64
    fits = A.flags.c_contiguous and A.shape[1] == depth and B.dtype.char in "fd"
    return _by_dots if is_narrow and is_cached and fits else _multiplier(A, B)


def _by_dots(A: np.ndarray, B: np.ndarray, out: np.ndarray, bias: Any = None) -> np.ndarray:
    depth, width = B.shape
    axes = aligned_empty((width + -width % thin.DOTS, depth + -depth % LANES), B.dtype)
    axes.fill(0)
    axes[:width, :depth] = B.T
    thin.dot_rows(A, axes, np.full(width, 0 if bias is None else bias, A.dtype), out)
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
    block, columns = aligned_empty((_BLOCK_ROWS * step,), np.float32), np.arange(size)
    block.fill(0)
    tables = columns, step * np.arange(_BLOCK_ROWS), width * columns
    sums = np.zeros((n_strips, size * width))
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(X), _SINGLE_ROWS):
            recent, stop = np.zeros(sums.shape, np.float32), min(start + _SINGLE_ROWS, len(X))
            for first, last in cached_spans(start, stop, size // 8):
                checkpoint()
                rows = np.ascontiguousarray(X[first:last])
                thin.add_lower_products(rows, origin, block, tables, recent, panel)
            sums += recent
    return np.hstack(list(sums.reshape(-1, size, width)))[:, :size]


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
    """Return (X - mean) @ axes.T + offset. Distant dense rows are centred first."""
    if isinstance(X, np.ndarray) and X.size * len(axes) <= _SMALL:
        out = (X if mean is None else X - mean) @ axes.T
        return out if offset is None else out + offset
    dtype = np.result_type(X.dtype, axes)
    if mean is not None and not _is_distant(X, mean):
        shift = np.einsum("ij,j->i", axes, mean, dtype=np.float64)
        mean, offset = None, -shift if offset is None else offset - shift
    if not isinstance(X, np.ndarray):
        if len(axes) == 0:
            return np.empty((X.shape[0], 0), dtype)
        return linear_scores(X, axes, 0.0 if offset is None else offset).astype(dtype, copy=False)
    out, columns = np.empty((len(X), len(axes)), dtype), np.ascontiguousarray(axes.T, dtype)
    multiply, is_copied = _projector(X, columns), mean is not None or X.dtype != dtype

    def fill(start: int, stop: int) -> None:
        for first, last in cached_spans(start, stop, min(X.shape[1], 2048) * is_copied):
            rows = X[first:last] if mean is None else X[first:last] - mean
            multiply(rows.astype(dtype, copy=False), columns, out[first:last], offset)

    with single_threaded_blas():
        _in_blocks(fill, len(X), _guess_ns(X, columns) + is_copied * X.size / 4, 96)
    return out


def _is_distant(X: Any, mean: np.ndarray) -> bool:
    """Return whether a column of dense X lies so near its mean that a product would cancel."""
    if not isinstance(X, np.ndarray):
        return False
    if len(X) < 8 * _SAMPLED_ROWS:  # it is quicker to centre than to ask
        return True
    sample = X[:: len(X) // _SAMPLED_ROWS]
    return bool((8 * abs(sample - mean) < abs(mean)).sum(axis=0).max() > len(sample) / 2)
