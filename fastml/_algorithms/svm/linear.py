"""Machines with a linear kernel, each of which collapses to one hyperplane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.svm.problems import Machine
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks


def hyperplanes(
    machines: Sequence[Machine], centred: Any, origin: np.ndarray, weight_sum: float
) -> tuple[Any, np.ndarray]:
    """Return the normals of machines trained on X - origin, and what to add to their intercepts.

    Each machine's weights add up to `weight_sum`. The normals are sparse if X is.
    """
    supports, weights, *_ = zip(*machines, strict=True)
    starts = np.cumsum([0, *map(len, supports)])
    parts = np.concatenate(weights), np.concatenate(supports), starts
    normals = sparse.csr_array(parts, (len(machines), centred.shape[0])) @ centred
    if weight_sum and origin.any():
        normals = normals + weight_sum * origin
    if sparse.issparse(centred):
        normals = sparse.csr_array(normals)
        return normals, -(normals @ origin)
    return normals, -np.einsum("ij,j->i", normals, origin)


def linear_sums(normals: Any, X: Any) -> np.ndarray:
    """Return normals @ X.T as a dense array."""
    if sparse.issparse(X) or sparse.issparse(normals):
        sums = X @ normals.T
        return (sums.toarray() if sparse.issparse(sums) else sums).T
    sums = np.empty((len(normals), len(X)))

    def multiply(start: int, stop: int) -> None:
        sums[:, start:stop] = normals @ X[start:stop].T

    with single_threaded_blas():
        run_blocks(multiply, len(X), X.shape[1] * (len(normals) + 8) / 32)
    return sums
