"""What a kernel matrix can do, however it is held."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastml._algorithms.gram.function import Kernel
from fastml._kernels.common.tile import PANEL_BYTES
from fastml._kernels.gram.chunk import CHUNK, Terms
from fastml._runtime.memory import aligned_empty, require_memory

RowWriter = Callable[[np.ndarray, np.ndarray], None]
"""Given row numbers and a C array with as many rows, fills the array."""

_SINGLE_ROUNDOFF = 2.0**-24


class Groups(NamedTuple):
    """Columns starts[g]:starts[g + 1], under row r of the coefficients, add to outputs[g, r]."""

    starts: np.ndarray
    outputs: np.ndarray


class Gram(ABC):
    """The kernel values between the rows of X and of Y. Rows and columns are intp arrays."""

    shape: tuple[int, int]
    entry_ns: float  # a rough guess of the time to compute one value
    batch_rows = 32  # so many rows are best asked for together

    @abstractmethod
    def diagonal(self) -> np.ndarray:
        """Return each row of X's value with itself. Raises ValueError if one is not finite."""

    @abstractmethod
    def single_errors(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return (a, b) such that float32 misses entry (i, j) by less than a[i] + b[j].

        Returns None if float32 would be too coarse to use, or no quicker.
        """

    @abstractmethod
    def row_writer(self, columns: np.ndarray, dtype: DTypeLike) -> RowWriter:
        """Prepare to compute rows of the matrix, cut to these columns."""

    @abstractmethod
    def _sum_terms(self, rows: np.ndarray, columns: np.ndarray, terms: Terms, out: Any) -> None:
        """Add the sums to out[:, :len(rows)], in the precision of the terms' coefficients."""

    def matrix(self, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Return the whole matrix, in a new array."""
        n_bytes = self.shape[0] * self.shape[1] * np.dtype(dtype).itemsize
        what = "A {:,} x {:,} kernel matrix".format(*self.shape)
        require_memory(n_bytes, what, "Use fewer rows, or SVC or SVR, which never form it.")
        out = np.empty(self.shape, dtype)
        write, step = self.row_writer(np.arange(self.shape[1]), dtype), 4096
        for start in range(0, len(out), step):
            write(np.arange(start, min(start + step, len(out))), out[start : start + step])
        return out

    def product(
        self,
        coefficients: np.ndarray,
        rows: np.ndarray | None = None,
        columns: np.ndarray | None = None,
        dtype: DTypeLike = np.float64,
        groups: Groups | None = None,
    ) -> np.ndarray:
        """Return coefficients @ K[rows][:, columns].T as float64, with K evaluated in `dtype`.

        `coefficients` is a vector, or a matrix with a row for each output.
        """
        rows = np.arange(self.shape[0]) if rows is None else rows
        columns = np.arange(self.shape[1]) if columns is None else columns
        weights = np.array(coefficients, dtype, order="C", ndmin=2, copy=None)
        if groups is None:
            groups = Groups(np.array([0, columns.size]), np.arange(len(weights))[None])
        out = np.zeros((groups.outputs.max() + 1, padded_size(rows.size, dtype)))
        if rows.size and columns.size:
            self._sum_terms(rows, columns, Terms(weights, *groups), out)
        return out[0, : rows.size] if coefficients.ndim == 1 else out[:, : rows.size]


class ComputedGram(Gram):
    """A matrix whose values come from a formula of dot products and squared norms."""

    def __init__(self, kernel: Kernel, norms: tuple[np.ndarray, np.ndarray], n_terms: int) -> None:
        self._kernel, self._formula = kernel, kernel.formula()
        self._row_norms, self._column_norms = norms
        self._n_terms = n_terms
        self.shape = self._row_norms.size, self._column_norms.size

    def diagonal(self) -> np.ndarray:
        """Return each row of X's value with itself."""
        norms, kernel = self._row_norms, self._kernel
        finite_diagonal(norms)
        is_rbf = kernel.name == "rbf"
        return np.ones(norms.size) if is_rbf else finite_diagonal(kernel.of_products(norms))

    def single_errors(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the bounds, unless float32 would lose most digits or leave its range."""
        sides = self._row_norms, self._column_norms
        if not all(1e-20 < norms.max(initial=0) < 1e20 for norms in sides):
            return None
        a, b = (_SINGLE_ROUNDOFF * self._kernel.sensitivities(n, self._n_terms) for n in sides)
        limit = 0.05 if self._kernel.name in ("rbf", "sigmoid") else 1e6
        return (a, b) if max(a.max(), b.max()) < limit and self._kernel.gamma < 1e20 else None


def finite_diagonal(values: np.ndarray) -> np.ndarray:
    """Return `values` unless some have overflowed."""
    if not np.isfinite(values).all():
        raise ValueError(
            "The kernel's values are not finite: X holds numbers that are too large for it. "
            "Scale the columns with StandardScaler, or lower gamma or degree."
        )
    return values


def panel_rows(dtype: DTypeLike) -> int:
    """Return the rows in a panel."""
    return PANEL_BYTES // np.dtype(dtype).itemsize


def padded_size(n_rows: int, dtype: DTypeLike) -> int:
    """Return `n_rows` rounded up to whole panels."""
    return n_rows + -n_rows % panel_rows(dtype)


def panel_norms(norms: np.ndarray, rows: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Return norms[rows], padded to whole panels."""
    out = np.zeros(padded_size(rows.size, dtype), dtype)
    out[: rows.size] = norms[rows]
    return out


def empty_chunk(dtype: DTypeLike) -> np.ndarray:
    """Return the scratch space of one thread."""
    return aligned_empty((CHUNK, panel_rows(dtype)), dtype)
