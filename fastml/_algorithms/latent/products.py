"""Matrix products on our pool, in the factors' own precision. Hold BLAS to one thread."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.design import Design, add_up
from fastml._kernels.latent import thin
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import checkpoint, run_blocks

_SMALL = 1 << 17  # multiplications, for which BLAS starts no thread
_BLOCK_ROWS, _SINGLE_BLOCKS = 128, 32
_CACHED = 1 << 18  # elements


def product(A: Any, B: np.ndarray) -> np.ndarray:
    """Return A @ B as a C array. A is CSR or, like B, an array in any layout."""
    if not isinstance(A, np.ndarray):
        return Design(A).times(B.astype(np.float64, copy=False)).astype(B.dtype, copy=False)
    (n_rows, depth), n_columns = A.shape, B.shape[1]
    longest = max(n_rows, depth, n_columns)
    # An underestimate: BLAS packs its factors anew at each call, so blocks should be long.
    item_ns = n_rows * depth * n_columns / max(longest, 1) * A.itemsize / 2000
    if n_rows * depth * n_columns <= _SMALL:
        return A @ B
    if depth == longest and n_rows * n_columns <= _CACHED:
        return add_up(run_blocks(lambda a, b: A[:, a:b] @ B[a:b], depth, item_ns, multiple_of=512))
    out = np.empty((n_rows, n_columns), np.result_type(A, B))

    def fill(start: int, stop: int) -> None:
        if n_rows >= n_columns:
            np.matmul(A[start:stop], B, out=out[start:stop])
        else:
            np.matmul(A, B[:, start:stop], out=out[:, start:stop])

    length = max(n_rows, n_columns)
    run_blocks(fill, length, item_ns * longest / length, multiple_of=128)
    return out


def thin_product(A: Any, B: np.ndarray) -> np.ndarray:
    """Return `product(A, B)`, faster if A is large, dense and float32, and B has few columns."""
    (n_rows, depth), k = A.shape, B.shape[1]
    width = -(-k // thin.WIDTH) * thin.WIDTH
    is_single = isinstance(A, np.ndarray) and A.dtype == B.dtype == np.float32
    if not is_single or A.size < _CACHED or k > 64 or width > 2 * k:
        return product(A, B)
    padded = aligned_empty((depth, width), np.float32)
    padded[:, :k], padded[:, k:] = B, 0
    out = np.zeros((n_rows + thin.TILE_ROWS, width), np.float32)
    run_blocks(
        lambda a, b: thin.add_product(A, padded, a, b, out),
        n_rows,
        depth * width / 400,
        multiple_of=8 * thin.TILE_ROWS,
    )
    return np.ascontiguousarray(out[:n_rows, :k])


def shifted_products(X: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return the lower triangle of A'A, for A = [X - origin, 1]. Short sums are made in float32."""
    size, width = X.shape[1] + 1, thin.WIDTH
    n_strips = -(-size // width)
    # An odd number of cache lines in a row keeps a column's elements out of one cache set.
    block = np.ones((_BLOCK_ROWS, 16 * (-(-n_strips * width // 16) | 1)), np.float32)
    strip = aligned_empty((_BLOCK_ROWS, width), np.float32)
    recent = np.zeros((n_strips, size + thin.TILE_ROWS, width), np.float32)
    sums = np.zeros(recent.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        for count, start in enumerate(range(0, len(X), _BLOCK_ROWS), 1):
            checkpoint()
            rows = block[: len(X) - start]
            np.subtract(X[start : start + len(rows)], origin, out=rows[:, : size - 1])
            thin.add_lower_products(rows.T, size, strip[: len(rows)], recent)
            if count % _SINGLE_BLOCKS == 0:
                sums += recent
                recent.fill(0)
        return np.hstack(list(sums + recent))[:size, :size]


def transposed(X: Any) -> Any:
    """Return the transpose in a form that `product` takes."""
    return X.T if isinstance(X, np.ndarray) else X.T.tocsr()


def dense_rows(X: Any, start: int, stop: int) -> np.ndarray:
    """Return some rows of an array or CSR matrix as an array. Never write to it."""
    return X[start:stop] if isinstance(X, np.ndarray) else X[start:stop].toarray()


def cached_spans(start: int, stop: int, n_columns: int) -> list[tuple[int, int]]:
    """Cut a range of rows into pieces that stay in the cache."""
    size = max(_CACHED // max(n_columns, 1) // 2, 16)
    return [(first, min(first + size, stop)) for first in range(start, stop, size)]


def project(X: Any, axes: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """Return (X - mean) @ axes.T. Dense rows are centred first, to keep far columns' digits."""
    if isinstance(X, np.ndarray) and X.size * len(axes) <= _SMALL:
        return (X if mean is None else X - mean) @ axes.T
    with single_threaded_blas():
        if mean is None:
            return product(X, axes.T.astype(np.result_type(X.dtype, axes), copy=False))
        out = np.empty((X.shape[0], len(axes)), np.result_type(X.dtype, axes))
        if not isinstance(X, np.ndarray):
            columns = axes.T.astype(np.float64)
            return np.subtract(product(X, columns), mean @ columns, out=out)

        def fill(start: int, stop: int) -> None:
            for first, last in cached_spans(start, stop, X.shape[1]):
                np.matmul(X[first:last] - mean, axes.T, out=out[first:last])

        run_blocks(fill, len(X), X.shape[1] * (0.2 + len(axes) / 100), multiple_of=64)
        return out
