"""Encoding X for the split search, once for all the trees that will grow on it."""

from typing import Any, NamedTuple

import numpy as np

from fastml._kernels.common.csr import Csr
from fastml._kernels.tree.encode import collect_values, rank_values
from fastml._kernels.tree.records import FIRST_LEVEL, MISSING, OFFSET, WIDTH, Columns
from fastml._runtime.pool import checkpoint, run_tasks

_MOST_RECENT = 1 << 15
_BLOCK_COLUMNS = 16
_BLOCK_VALUES = 1 << 21
_OVERREAD = 4  # codes of any width are read and written four bytes at a time


class Encoded(NamedTuple):
    """The codes of X's rows, taken in a given order."""

    columns: Columns
    n_levels: np.ndarray  # of each column
    sparse: tuple[Csr, Csr, int] | None  # by row, by column, and the code of zero


def encode(X: Any, order: np.ndarray) -> Encoded:
    """Encode X[order]. X is a C or Fortran array, or CSR."""
    return _encode_dense(X, order) if isinstance(X, np.ndarray) else _encode_sparse(X[order])


def _encode_dense(X: np.ndarray, order: np.ndarray) -> Encoded:
    n_rows, n_features = X.shape
    steps = (n_features, 1) if X.flags.c_contiguous else (1, n_rows)
    flat = X.ravel("K")
    size = max(min(_BLOCK_COLUMNS, _BLOCK_VALUES // n_rows), 1)
    if n_rows > 4000:  # enough for several threads
        size = min(size, -(-n_features // 4))

    def encode_block(block: int) -> list[tuple[np.ndarray, np.ndarray]]:
        n_columns = min(size, n_features - block * size)
        recent = np.zeros((n_columns, min(2 << n_rows.bit_length(), _MOST_RECENT)), np.uint32)
        values, picks = np.empty((n_columns, n_rows)), np.empty((n_columns, n_rows), np.int32)
        counts = np.zeros(n_columns, np.int64)
        collect_values(
            flat[block * size * steps[1] :], *steps, order, recent, values, counts, picks
        )
        return [_rank(values[c, :count], picks[c]) for c, count in enumerate(counts.tolist())]

    blocks = run_tasks(encode_block, -(-n_features // size), total_ns=4 * X.size)
    codes, levels = zip(*(column for block in blocks for column in block), strict=True)
    n_bytes, n_levels = np.array([*map(len, codes)]), np.array([*map(len, levels)])
    layout = np.empty((n_features, 4), np.int64)
    layout[:, OFFSET] = n_bytes.cumsum() - n_bytes
    layout[:, WIDTH] = (n_bytes - _OVERREAD) // n_rows
    layout[:, FIRST_LEVEL] = n_levels.cumsum() - n_levels
    columns = Columns(np.concatenate(codes), layout, np.concatenate(levels))
    has_missing = columns.levels[layout[:, FIRST_LEVEL] + n_levels - 1] == np.inf
    layout[:, MISSING] = np.where(has_missing, n_levels - 1, -1)
    return Encoded(columns, n_levels, None)


def _rank(values: np.ndarray, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    checkpoint()
    levels, codes = np.empty(len(values)), np.empty(4 * len(picks) + _OVERREAD, np.uint8)
    n_levels, width = rank_values(values, values.argsort(), picks, levels, codes)
    codes = codes[: width * len(picks) + _OVERREAD]
    return codes if width == 4 else codes.copy(), levels[:n_levels]


def _encode_sparse(X: Any) -> Encoded:
    by_column = X.tocsc()
    levels, codes = np.unique(np.append(by_column.data, 0).astype(np.float64), return_inverse=True)
    layout = np.zeros((X.shape[1], 4), np.int64)
    layout[:, MISSING] = -1

    def parts(matrix: Any, data: np.ndarray) -> Csr:
        indices = matrix.indices.astype(np.int32, copy=False)
        return Csr(matrix.indptr.astype(np.int64), indices, data.astype(np.int32))

    sparse = parts(X, codes[:0]), parts(by_column, codes), int(codes[-1])
    return Encoded(Columns(np.empty(0, np.uint8), layout, levels), np.array([len(levels)]), sparse)
