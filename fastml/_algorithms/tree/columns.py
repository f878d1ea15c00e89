"""Encoding X for the split search, once for all the trees that will grow on it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._kernels.common.csr import Csr
from fastml._kernels.tree.encode import collect_values, rank_values
from fastml._kernels.tree.records import FIRST_LEVEL, MISSING, OFFSET, WIDTH, Columns
from fastml._runtime.pool import checkpoint, run_tasks

_MOST_RECENT = 1 << 15
_BLOCK_COLUMNS = 16
_BLOCK_VALUES = 1 << 21
_FEWEST_PACKED = 4096
_OVERREAD = 4  # codes of any width are read and written four bytes at a time


class Encoded(NamedTuple):
    """The codes of X's rows, taken in a given order."""

    columns: Columns
    n_levels: np.ndarray  # of each column
    sparse: tuple[Csr, Csr, int] | None  # by row, by column, and the code of zero


def encode(X: Any, order: np.ndarray) -> Encoded:
    """Encode X[order]. X is a C or Fortran array, or CSR."""
    return _encode_dense(X, order) if isinstance(X, np.ndarray) else _encode_sparse(X[order])


def _argsort(values: np.ndarray) -> np.ndarray:
    """Sort values with their places in their lowest bits, which is quicker than `argsort`."""
    if len(values) < _FEWEST_PACKED:
        return values.argsort()
    bits, mask = values.view(np.int64), (1 << len(values).bit_length()) - 1
    order = (bits ^ (bits >> 63 & 2**63 - 1)) & ~mask | np.arange(len(values))
    order.sort()
    order &= mask
    nearly = values.take(order)  # those that differ only in the lost bits may be out of order
    return order[nearly.argsort(kind="stable")] if (nearly[1:] < nearly[:-1]).any() else order


def _encode_dense(X: np.ndarray, order: np.ndarray) -> Encoded:
    n_rows, n_features = X.shape
    steps = (n_features, 1) if X.flags.c_contiguous else (1, n_rows)
    flat = X.ravel("K")
    size = max(min(_BLOCK_COLUMNS, _BLOCK_VALUES // n_rows), 1)
    if n_rows > 4000:  # enough for several threads
        size = min(size, -(-n_features // 4))

    layout, n_levels = np.empty((n_features, 4), np.int64), np.zeros(n_features, np.int64)

    def encode_block(block: int) -> tuple[np.ndarray, np.ndarray]:
        own = slice(block * size, (block + 1) * size)
        counts = n_levels[own]
        recent = np.zeros((len(counts), min(2 << n_rows.bit_length(), _MOST_RECENT)), np.uint32)
        values, picks = np.empty((len(counts), n_rows)), np.empty((len(counts), n_rows), np.int32)
        collect_values(flat[own.start * steps[1] :], *steps, order, recent, values, counts, picks)
        checkpoint()
        orders = np.concatenate([_argsort(values[c, :n]) for c, n in enumerate(counts.tolist())])
        codes, levels = np.empty(4 * picks.size + _OVERREAD, np.uint8), np.empty(len(orders))
        n_bytes, n_listed = rank_values(values, orders, picks, counts, layout[own], codes, levels)
        return codes[:n_bytes].copy(), levels[:n_listed]

    blocks = run_tasks(encode_block, -(-n_features // size), total_ns=4 * X.size)
    codes, levels = zip(*blocks, strict=True)
    layout[:, OFFSET] = (layout[:, WIDTH].cumsum() - layout[:, WIDTH]) * n_rows
    layout[:, FIRST_LEVEL] = n_levels.cumsum() - n_levels
    codes = np.concatenate([*codes, np.zeros(_OVERREAD, np.uint8)])
    return Encoded(Columns(codes, layout, np.concatenate(levels)), n_levels, None)


def _encode_sparse(X: Any) -> Encoded:
    levels, codes = np.unique(np.append(X.data, 0).astype(np.float64), return_inverse=True)
    by_row = sparse.csr_array((codes[:-1].astype(np.int32), X.indices, X.indptr), shape=X.shape)
    layout = np.zeros((X.shape[1], 4), np.int64)
    layout[:, MISSING] = -1

    def parts(matrix: Any) -> Csr:
        indices = matrix.indices.astype(np.int32, copy=False)
        return Csr(matrix.indptr.astype(np.int64), indices, matrix.data)

    both = parts(by_row), parts(by_row.tocsc()), int(codes[-1])
    return Encoded(Columns(np.empty(0, np.uint8), layout, levels), np.array([len(levels)]), both)
