"""Machines with a linear kernel, each of which collapses to one hyperplane."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.svm.committee import Committee
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks

_FEW_CELLS = 100_000  # making these dense is quicker than transposing the normals


def hyperplanes(
    committee: Committee, centred: Any, origin: np.ndarray, weight_sum: float
) -> tuple[Any, np.ndarray]:
    """Return the normals of machines trained on X - origin, and what to add to their intercepts.

    Each machine's weights add up to `weight_sum`. The normals are sparse if X is.
    """
    normals = committee.normals(centred[committee.columns]).reshape(-1, centred.shape[1])
    if weight_sum and origin.any():
        normals = normals + weight_sum * origin
    if sparse.issparse(centred):
        normals = sparse.csr_array(normals)
        return normals, -(normals @ origin)
    return normals, -np.einsum("ij,j->i", normals, origin)


def linear_sums(normals: Any, X: Any) -> np.ndarray:
    """Return normals @ X.T as a dense array."""
    if sparse.issparse(normals) and X.shape[0] * X.shape[1] <= _FEW_CELLS:
        return normals @ (X.toarray() if sparse.issparse(X) else X).T
    if sparse.issparse(X) or sparse.issparse(normals):
        sums = X @ normals.T
        return (sums.toarray() if sparse.issparse(sums) else sums).T
    sums = np.empty((len(normals), len(X)))

    def multiply(start: int, stop: int) -> None:
        sums[:, start:stop] = normals @ X[start:stop].T

    with single_threaded_blas():
        run_blocks(multiply, len(X), X.shape[1] * (len(normals) + 8) / 32)
    return sums
