"""Checks for `_check_state`, which stands between a stored model and the kernels."""

from typing import Any

import numpy as np

from fastml._protocol.sparse import check_sparse_structure


def require(condition: Any, expectation: str) -> None:
    """Raise ValueError, saying what should have held, unless `condition` does."""
    if not condition:
        raise ValueError(f"expected that {expectation}")


def require_array(name: str, array: Any, dtypes: Any, *shape: int | None) -> None:
    """Require a C-contiguous array of a dtype, or one of several. None stands for any length."""
    dtypes = dtypes if isinstance(dtypes, tuple) else (dtypes,)
    require(isinstance(array, np.ndarray) and array.flags.c_contiguous, f"{name} is a C array")
    require(array.dtype in dtypes, f"{name} has a dtype in {dtypes}")
    _require_shape(name, array, shape)


def require_indices(name: str, array: np.ndarray, start: int, stop: int) -> None:
    """Require that every element lies in range(start, stop)."""
    within = array.size == 0 or (start <= array.min() and array.max() < stop)
    require(within, f"{name} lies in range({start}, {stop})")


def require_csr(name: str, matrix: Any, *shape: int | None) -> None:
    """Require a well-formed CSR matrix of floats."""
    require(getattr(matrix, "format", None) == "csr", f"{name} is a CSR matrix")
    require_array(f"{name}.data", matrix.data, (np.float32, np.float64), None)
    _require_shape(name, matrix, shape)
    check_sparse_structure(matrix, name)


def _require_shape(name: str, array: Any, shape: tuple[int | None, ...]) -> None:
    fits = all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=False))
    require(array.ndim == len(shape) and fits, f"{name} has the shape {shape}")
