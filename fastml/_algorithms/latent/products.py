"""Matrix products on our pool, in the factors' own precision. Hold BLAS to one thread."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastml._algorithms.latent.affine import (
    affine_map,
    affine_map_in_parts,
    flattened,
    transposed_product,
)
from fastml._algorithms.linear.design import add_up
from fastml._algorithms.linear.scores import linear_scores, row_multiplier
from fastml._kernels.common.product import TILE_BYTES, empty_panel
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
_FEW_ROWS = 32  # too few to earn back a copy of the axes
_DEEPEST = 4096  # columns whose axes stay in the cache
_UNCACHED_BYTES = 1 << 25
_CLASHING = 1 << 14  # bytes; columns a multiple of this apart share a few sets of the cache
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def product(A: Any, B: np.ndarray) -> np.ndarray:
    """Return A @ B as a C array. A is CSR or, like B, an array in any layout."""
    if not isinstance(A, np.ndarray):
        return _sparse_product(A, B).astype(B.dtype, copy=False)
    (n_rows, depth), n_columns = A.shape, B.shape[1]
    if A.size * n_columns <= (_SMALL if A.size >= _CACHED / 2 else 4 * _SMALL):
        return A @ B
    if (out := _streamed(A, B)) is not None:
        return out
    if B.flags.c_contiguous and B.size >= 8 * _CACHED and (out := _streamed(B.T, A.T)) is not None:
        return out.T.copy()
    if n_columns <= 6 < n_rows and A.flags.f_contiguous and _multiplier(B.T, A.T) is _by_tile:
        return product(B.T, A.T).T.copy()  # the tile's six rows then read A once, and in order
    multiply, dtype, total_ns = _multiplier(A, B), np.result_type(A, B), _guess_ns(A, n_columns)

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


def _streamed(A: np.ndarray, B: np.ndarray) -> np.ndarray | None:
    """Return A @ B if B is so thin that the time goes on reading A, which is then fetched ahead."""
    (n_rows, depth), (length, width) = A.shape, B.shape
    is_regular = depth == length and A.dtype == B.dtype and A.dtype in _FLOATS
    if not (is_regular and 3 < width <= 64 and A.size >= _CACHED / 2):
        return None
    if A.flags.f_contiguous and depth >= min(n_rows, 1024) and n_rows * width <= 2 * _CACHED:
        share = partial(transposed_product, A.T, B)
        return add_up(_in_blocks(share, depth, _guess_ns(A, width), 128))
    if A.flags.c_contiguous and n_rows >= max(_FEW_ROWS, 4 * width) and depth <= _DEEPEST:
        return project(A, B.T)
    return None


def _sparse_product(A: Any, B: np.ndarray) -> np.ndarray:
    if not B.size:
        return A @ B
    if A.data.size * B.shape[1] + B.size > _SMALL:
        return linear_scores(A, B.T)
    out = np.empty((A.shape[0], B.shape[1]))
    row_multiplier(A, B.T, 0.0)(0, len(out), out)
    return out


def _guess_ns(A: np.ndarray, width: int) -> float:
    """Return a guess of a product's time on one core: its arithmetic, and its memory traffic."""
    n_rows, depth = A.shape
    return A.itemsize * (A.size * width / 400 + (A.size + (n_rows + depth) * width) / 16)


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


def _by_blas(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> np.ndarray:
    return np.matmul(A, B, out=out)


def _by_tile(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> np.ndarray:
    (a, row_step, column_step), (c, out_step, _) = flattened(A), flattened(out)
    # Not an empty bias: even a fully masked load is slow if it points at an unmapped page.
    rows, shifts = np.arange(len(A)), np.zeros(B.shape[1], A.dtype)
    left = a, rows * row_step, np.arange(len(B)) * column_step
    given = left, flattened(B), shifts, (c, rows * out_step, B.shape[1])
    thin.multiply_bands(*given, _band(len(B)), empty_panel(A.dtype))
    return out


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


def stored_values(X: Any) -> np.ndarray:
    """Return an array itself, or the stored entries of a sparse matrix."""
    return X if isinstance(X, np.ndarray) else X.data


def dense_rows(X: Any, start: int, stop: int) -> np.ndarray:
    """Return some rows of an array or CSR matrix as an array. Never write to it."""
    return X[start:stop] if isinstance(X, np.ndarray) else X[start:stop].toarray()


def cached_spans(start: int, stop: int, n_columns: int) -> list[tuple[int, int]]:
    """Cut a range of rows into pieces that stay in the cache."""
    size = max(_CACHED // max(n_columns, 1), 16)
    return [(first, min(first + size, stop)) for first in range(start, stop, size)]


def project(
    X: Any, axes: np.ndarray, mean: Any = None, offset: Any = None, *, checks: bool = False
) -> np.ndarray:
    """Return (X - mean) @ axes.T + offset. Dense rows are centred first, so none is too distant.

    NaN or infinity in a row reaches all of its results. With `checks`, that raises ValueError.
    """
    is_finite = False
    if not isinstance(X, np.ndarray):
        out = _project_sparse(X, axes, mean, offset)
        is_finite = out.dtype == np.float64  # `linear_scores` has checked those
    elif mean is None and X.size * (len(axes) + 32) <= _SMALL and math.isfinite(np.vdot(X, X)):
        return X @ axes.T if offset is None else X @ axes.T + offset  # too small for a set-up
    elif len(X) < _FEW_ROWS or len(axes) < (2 if mean is None else 1) or not _are_regular(X, axes):
        out = _project_by_product(X, axes, mean, offset)
    else:
        out, is_finite = _project_by_kernel(X, axes, mean, offset)
    if checks and not is_finite and not np.isfinite(out).all():
        raise ValueError("The products of X overflow. Divide X by a large number.")
    return out


def _are_regular(X: np.ndarray, axes: np.ndarray) -> bool:
    return 0 < X.shape[1] == axes.shape[1] and X.dtype in _FLOATS and axes.dtype in _FLOATS


def _project_by_kernel(
    X: np.ndarray, axes: np.ndarray, mean: Any, offset: Any
) -> tuple[np.ndarray, bool]:
    """Return the projection, and whether all of it is known to be finite."""
    if axes.itemsize < 8 and (X.itemsize == 8 or getattr(mean, "itemsize", 0) == 8):
        axes = axes.astype(np.float64)
    (n_rows, depth), width, deepest = X.shape, len(axes), _DEEPEST
    if X.nbytes > _UNCACHED_BYTES and X.flags.fnc and X.strides[1] % _CLASHING == 0:
        # Lines that are fetched ahead would evict each other. Short rows have fewer in flight.
        deepest = min(max(512 // X.itemsize, 2 * width), _DEEPEST)
    if depth > deepest:
        n_parts = math.ceil(depth / deepest)
        fill = affine_map_in_parts(X, axes, mean, offset, math.ceil(depth / n_parts))
    else:
        fill = affine_map(X, axes, mean, offset)
    out = np.empty((n_rows, width), axes.dtype)
    if X.size * width <= 2 * _SMALL:
        return out, fill(X, out)
    blocks = _in_blocks(lambda a, b: fill(X[a:b], out[a:b]), n_rows, _guess_ns(X, width), 96)
    return out, all(blocks)


def _project_sparse(X: Any, axes: np.ndarray, mean: Any, offset: Any) -> np.ndarray:
    dtype, shift = np.result_type(X.dtype, axes), 0.0 if offset is None else offset
    if len(axes) == 0:
        return np.empty((X.shape[0], 0), dtype)
    if mean is not None:
        shift = shift - np.einsum("ij,j->i", axes, mean, dtype=np.float64)
    scores = linear_scores(X, axes, shift)
    if dtype == scores.dtype:
        return scores
    with np.errstate(over="ignore"):
        return scores.astype(dtype)


@np.errstate(invalid="ignore", over="ignore")
def _project_by_product(X: np.ndarray, axes: np.ndarray, mean: Any, offset: Any) -> np.ndarray:
    rows = X if mean is None else X - mean
    if X.size * len(axes) <= _SMALL:
        out = rows @ axes.T
    else:
        with single_threaded_blas():
            out = product(rows, axes.T)
    return out if offset is None else out + offset
