"""Kernels that have no compiled formula, and whose matrix is therefore formed whole."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.gram.dense import DenseGram
from fastml._algorithms.gram.function import Kernel
from fastml._algorithms.gram.sparse import SparseGram
from fastml._algorithms.gram.stored import count_rows
from fastml._kernels.gram.dense import chi_squared
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_blocks


def tabulate(kernel: Kernel, X: Any, Y: Any) -> np.ndarray:
    """Return the kernel's values, checked."""
    shape = count_rows(X), count_rows(Y)
    if 0 in shape:
        return np.empty(shape)
    what = "The {:,} x {:,} matrix of this kernel".format(*shape)
    require_memory(8 * shape[0] * shape[1], what, 'Use fewer rows, or kernel="rbf" in SVC or SVR.')
    values = _values(kernel, X, Y)
    values = np.ascontiguousarray(values.toarray() if sparse.issparse(values) else values, float)
    if values.shape != shape:
        raise ValueError(
            f"kernel must return a matrix of the shape {shape}, with a value for each pair of rows "
            f"of its two arguments; got {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError(
            "kernel returned NaN or infinity; it must give finite values for all rows."
        )
    return values


def _values(kernel: Kernel, X: Any, Y: Any) -> Any:
    name = kernel.name
    if callable(name):
        return name(X, Y) if kernel.params is None else _pair_by_pair(name, kernel.params, X, Y)
    if name == "poly":
        held = SparseGram if sparse.issparse(X) or sparse.issparse(Y) else DenseGram
        return kernel.of_products(held(Kernel("linear"), X, Y).matrix())
    distances = _manhattan(X, Y) if name == "laplacian" else _chi_squared(X, Y)

    def finish(start: int, stop: int) -> None:
        rows = distances[start:stop]
        if name == "additive_chi2":
            rows *= -1
        else:
            np.exp(np.multiply(rows, -kernel.gamma, out=rows), out=rows)

    run_blocks(finish, len(distances), 2 * distances.shape[1])
    return distances


def _pair_by_pair(function: Any, params: dict[str, Any], X: Any, Y: Any) -> np.ndarray:
    rows, others = (
        [A[[i]] for i in range(A.shape[0])] if sparse.issparse(A) else list(A) for A in (X, Y)
    )
    values = np.empty((len(rows), len(others)))
    for i, row in enumerate(rows):
        for j, other in enumerate(others):
            values[i, j] = values[j, i] if X is Y and j < i else function(row, other, **params)
    return values


def _manhattan(X: Any, Y: Any) -> np.ndarray:
    from fastml._algorithms import neighbors  # other kernels need not import it

    return neighbors.distances_to(neighbors.build_index(Y, neighbors.Metric(p=1.0)), X)


def _chi_squared(X: Any, Y: Any) -> np.ndarray:
    if sparse.issparse(X) or sparse.issparse(Y):
        raise TypeError("The chi-squared kernels need dense input. Use X.toarray().")
    if X.min() < 0 or Y.min() < 0:
        raise ValueError("X contains negative values, but the chi-squared kernels need counts.")
    out = np.empty((len(X), len(Y)))
    run_blocks(lambda a, b: chi_squared(X[a:b], Y, out[a:b]), len(X), Y.size / 2)
    return out
