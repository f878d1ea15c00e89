"""The data matrix as solvers see it: dense or sparse, behind the same few threaded products."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fastml._algorithms.linear.scores import Multiplier, row_multiplier
from fastml._kernels.linear import products
from fastml._kernels.linear.rows import SPARE, WIDTH, Rows
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import checkpoint, run_tasks

T = TypeVar("T")

MOSTLY_ZERO = 0.2  # the share of non-zeros below which skipping zeros beats vector instructions
LEAST_VARIANCE = 1e-290  # below this, squares lose digits to underflow, or their inverses overflow
_DROWNING = 1e-100  # a penalty from which columns that small change no prediction
_TASK_NS, _CALL_NS = 200_000, 50_000_000
_BALANCED_BLOCKS = 32
_SAMPLED_ROWS = 32


class Design:
    """The matrix X - origin, for a checked C array or CSR matrix X. It never changes X.

    Products of columns far from zero cancel, so models with a free intercept subtract
    `distant_origin`. Dense rows are shifted as they are read.
    """

    # How many times its column's usual size the worst value is, and each row's: see `with_spikes`.
    spike = 1.0
    row_spikes: Any = 1.0

    def __init__(self, X: Any, origin: np.ndarray | None = None) -> None:
        self.n_rows, self.n_columns = X.shape
        self.is_sparse = not isinstance(X, np.ndarray)
        self.origin = np.zeros(self.n_columns) if origin is None else origin
        if self.is_sparse:
            self.matrix = X if origin is None else shift_columns(X, origin)
            self.rows = Rows(self.matrix.indptr, self.matrix.indices, self.matrix.data, self.origin)
        else:
            self.matrix, self.rows = X, Rows(None, None, X.reshape(-1), self.origin)
        self.precision = X.data.dtype if self.is_sparse else X.dtype
        self.row_size = self.rows.data.size / self.n_rows
        self.row_ns = 4 + self.row_size * (0.7 if self.is_sparse else 0.2)

    def over_blocks(self, task: Callable[[int, int], T], passes: float, result: int = 0) -> list[T]:
        """Run `task` on blocks of rows. They are fewer if each returns `result` numbers to add."""
        return split_rows(task, self.n_rows, passes * self.row_ns, result)

    def times(self, coef: np.ndarray) -> np.ndarray:
        """Return the product with a vector or a thin matrix."""
        coef, out = np.ascontiguousarray(coef), np.empty((self.n_rows, *coef.shape[1:]))
        fill = self.multiplier(coef) if coef.size > len(coef) else None

        def multiply(start: int, stop: int) -> None:
            if fill is None:
                products.multiply(self.rows, start, stop, coef.ravel(), out[start:stop].ravel())
            else:
                fill(start, stop, out[start:stop])

        self.over_blocks(multiply, 1 + coef.size / len(coef) / 4)
        return out

    def transposed_times(self, factors: np.ndarray) -> np.ndarray:
        """Return the transpose's product with a vector or a thin matrix."""
        factors, width = np.ascontiguousarray(factors), factors.size // self.n_rows

        def add(start: int, stop: int) -> np.ndarray:
            if width > 1:
                return self.block_transposed_times(start, stop, factors[start:stop])
            sums = np.zeros((self.n_columns, *factors.shape[1:]))
            products.add_rows(self.rows, start, stop, factors.ravel(), sums.ravel())
            return sums

        return add_up(self.over_blocks(add, 1 + width / 4, self.n_columns * width))

    def multiplier(self, coef: np.ndarray, bias: Any = 0.0) -> Multiplier:
        """Return `multiply(start, stop, out)`, for the product of some rows with a thin matrix."""
        is_shifted = not self.is_sparse and self.origin.any()
        return row_multiplier(self.matrix, coef.T, bias, self.origin if is_shifted else None)

    def block_transposed_times(self, start: int, stop: int, factors: np.ndarray) -> np.ndarray:
        """Return the product of the transpose of some rows with a thin C matrix."""
        if self.is_sparse:
            sums = aligned_zeros(self.n_columns, _padded(factors.shape[1], WIDTH))
            products.add_outer(self.rows, start, stop, factors, sums)
            return sums[:, : factors.shape[1]]
        sums, whole = (
            aligned_zeros(factors.shape[1], _padded(self.n_columns, WIDTH)),
            len(factors) & -4,
        )
        products.add_dense_outer(self.rows, start, start + whole, factors, sums)
        sums = sums[:, : self.n_columns]
        if whole < len(factors):
            sums += factors[whole:].T @ self.dense_block(start + whole, stop)
        return sums.T

    def dense_block(self, start: int, stop: int) -> np.ndarray:
        """Return some rows as float64. Never write to them."""
        block = self.matrix[start:stop]
        if self.is_sparse:
            block = block.toarray()
        elif self.origin.any():
            return block - self.origin
        return block.astype(np.float64, copy=False)

    def column_moments(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sums of each column, and those of its squares."""

        def add(start: int, stop: int) -> np.ndarray:
            sums = np.zeros((2, self.n_columns))
            products.add_column_moments(self.rows, start, stop, weights, sums[0], sums[1])
            return sums

        sums = add_up(self.over_blocks(add, 2, 2 * self.n_columns))
        require_squarable(sums[1].max())
        return sums

    def squared_lengths(self) -> np.ndarray:
        """Return each row's squared length."""
        out = np.empty(self.n_rows)
        self.over_blocks(lambda start, stop: products.square_rows(self.rows, start, stop, out), 0.5)
        require_squarable(out.max())
        return out

    def take(self, columns: np.ndarray) -> "Design":
        """Return the design of the given columns, which are sorted and distinct."""
        if len(columns) == self.n_columns:
            return self
        if not self.is_sparse:
            taken = np.empty((self.n_rows, len(columns)), self.matrix.dtype)
            self.over_blocks(lambda a, b: self.matrix[a:b].take(columns, 1, taken[a:b], "clip"), 1)
            return Design(taken, self.origin[columns])
        index_type, room = self.rows.indices.dtype, self.rows.data.size + 1
        places = np.full(self.n_columns, -1, index_type)
        places[columns] = np.arange(len(columns))
        indptr, indices = np.zeros(self.n_rows + 1, index_type), np.empty(room, index_type)
        data = np.empty(room, self.rows.data.dtype)
        end = products.take_columns(self.rows, self.n_rows, places, indptr, indices, data)
        return Design(_Csr(indptr, indices[:end], data[:end], len(columns)))

    def density(self) -> float:
        """Return the share of non-zeros, judged by a few rows if the matrix is dense."""
        if self.is_sparse:
            return self.row_size / self.n_columns
        sample = self.matrix[:: max(self.n_rows // _SAMPLED_ROWS, 1)]
        return np.count_nonzero(sample != self.origin) / sample.size

    def compressed(self) -> "Design":
        """Return this design as CSR if it is dense but mostly zero, as one-hot tables are."""
        if self.is_sparse or self.n_columns < 32 or self.density() > MOSTLY_ZERO:
            return self
        indptr = np.zeros(self.n_rows + 1, np.int32)

        def compress(start: int, stop: int) -> Any:
            room = int((1.5 * MOSTLY_ZERO * (stop - start) + 3) * self.n_columns) + SPARE
            indices, data = np.empty(room, np.int32), np.empty(room)
            end = products.compress_rows(self.rows, start, stop, indptr[1:], indices, data)
            return None if end < 0 else (start, stop, indices[:end], data[:end])

        blocks = self.over_blocks(compress, 1)
        if None in blocks or sum(len(block[2]) for block in blocks) >= 2**31:
            return self
        if len(blocks) == 1:
            indices, data = blocks[0][2:]
        else:
            for start, stop, *_ in blocks:
                indptr[start + 1 : stop + 1] += indptr[start]
            indices, data = run_tasks(lambda i: np.concatenate([b[2 + i] for b in blocks]), 2)
        design = Design(_Csr(indptr, indices, data, self.n_columns))
        design.origin = self.origin  # already subtracted
        return design

    def as_scipy(self) -> Any:
        """Return a sparse design as a SciPy array."""
        parts = self.rows.data, self.rows.indices, self.rows.indptr
        return sparse.csr_array(parts, shape=(self.n_rows, self.n_columns))


class _Csr:
    """The arrays of a CSR matrix. Making SciPy's would take a good part of a small fit."""

    def __init__(self, indptr: Any, indices: Any, data: Any, n_columns: int) -> None:
        self.indptr, self.indices, self.data = indptr, indices, data
        self.shape = len(indptr) - 1, n_columns

    def __getitem__(self, rows: slice) -> Any:
        return sparse.csr_array((self.data, self.indices, self.indptr), shape=self.shape)[rows]


def _padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def split_rows(task: Callable[[int, int], T], n_rows: int, row_ns: float, result: int) -> list[T]:
    """Like `run_blocks`, but in blocks whose work outweighs adding up `result` numbers."""
    total_ns = n_rows * row_ns
    if total_ns < 2 * (_TASK_NS + result):
        checkpoint()
        return [task(0, n_rows)]
    wanted = max(min(total_ns / _TASK_NS, _BALANCED_BLOCKS), total_ns / _CALL_NS)
    n_blocks = min(2 * max(int(min(wanted, total_ns / (20 * result + 1)) / 2), 1), n_rows)
    return run_tasks(lambda i: task(n_rows * i // n_blocks, n_rows * (i + 1) // n_blocks), n_blocks)


def aligned_zeros(*shape: int) -> np.ndarray:
    """Return float64 zeros that start on a cache line."""
    array = aligned_empty(shape, np.float64)
    array.fill(0)
    return array


def require_squarable(sum_of_squares: float) -> None:
    """Raise ValueError if a sum of squares of the data has overflowed."""
    if not math.isfinite(sum_of_squares):
        raise ValueError("X or y has values so large that their squares overflow. Rescale them.")


def refuse_underflow(is_too_small: np.ndarray) -> None:
    """Raise ValueError if any column is marked as varying by less than `LEAST_VARIANCE`."""
    if is_too_small.any():
        raise ValueError(
            f"Column {is_too_small.argmax()} of X has values so small that their squares "
            "underflow. Rescale it."
        )


def refuse_tiny_columns(design: Design, weights: np.ndarray, penalty: Any = 0.0) -> None:
    """Refuse a column whose squares underflow, unless the `penalty` on it makes them irrelevant."""
    refuse_underflow(tiny_columns(design, weights, penalty))


def tiny_columns(design: Design, weights: np.ndarray, penalty: Any) -> np.ndarray:
    """Return the mask of the columns that `refuse_tiny_columns` refuses."""
    if np.min(penalty) >= _DROWNING:
        return np.zeros(design.n_columns, bool)
    # One ordinary value clears a column, so a few rows nearly always clear them all.
    if design.is_sparse:
        sizes = abs(design.rows.data)
    else:
        sample = design.dense_block(0, _SAMPLED_ROWS)
        sizes = abs(sample[weights[:_SAMPLED_ROWS] > 0]).max(axis=0, initial=0)
    if float(sizes.min(initial=1)) > _DROWNING:
        return np.zeros(design.n_columns, bool)
    squares = design.column_moments(weights)[1] / weights.sum()
    is_tiny = (squares < LEAST_VARIANCE) & (penalty < _DROWNING)
    if is_tiny.any():  # huge weights tell these from columns of zeros
        magnified = design.take(np.flatnonzero(is_tiny)).column_moments(1e300 * (weights > 0))
        is_tiny[is_tiny] = magnified[1] > 0
    return is_tiny


def require_squarable_targets(y: np.ndarray) -> None:
    """Raise ValueError if the squares of a column of y would underflow or overflow."""
    sizes = abs(y).max(axis=0)
    if ((sizes > 0) & (sizes < LEAST_VARIANCE**0.5)).any():
        raise ValueError("y has values so small that their squares underflow. Rescale it.")
    require_squarable(len(y) * float(sizes.max()) * float(sizes.max()))


def add_up(parts: list[Any]) -> Any:
    """Return the sum of the blocks' results, in their order. Overwrites the first."""
    total = parts[0]
    for part in parts[1:]:
        total += part
    return total


def distant_origin(X: Any, weights: np.ndarray) -> np.ndarray:
    """Return a value from each column whose spread is small beside its size, and 0 elsewhere."""
    rows: Any = slice(None, None, max(len(weights) // _SAMPLED_ROWS, 1))
    if not weights[rows].all():
        counted = np.flatnonzero(weights)
        rows = counted[:: max(len(counted) // _SAMPLED_ROWS, 1)]
    if isinstance(X, np.ndarray):
        sample = X[rows]
        first = sample[0].astype(np.float64)
        return first * (abs(sample - first).max(axis=0) < abs(first) / 4)
    # Only a column that every sampled row stores can be distant.
    picked = np.arange(len(weights))[rows]
    stored = [X.indices[X.indptr[row] : X.indptr[row + 1]] for row in picked]
    full = np.flatnonzero(np.bincount(np.concatenate(stored)) == len(picked))
    origin = np.zeros(X.shape[1])
    if len(full):
        origin[full] = distant_origin(X[picked][:, full].toarray(), weights[picked])
    return origin


def shift_columns(X: Any, origin: np.ndarray) -> Any:
    """Return the CSR matrix X - origin. The shifted columns fill in, so should be nearly full."""
    if not origin.any():
        return X
    shifts = sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
    shifted = sparse.csr_array(X, dtype=np.float64) - shifts.sorted_indices()
    shifted.sort_indices()
    return shifted


def centred_design(X: Any, weights: np.ndarray, fit_intercept: bool = True) -> Design:
    """Return the design of a model, shifted if a free intercept can make up for that."""
    return Design(X, distant_origin(X, weights) if fit_intercept else None)
