"""Machines with a linear kernel, each of which collapses to one hyperplane."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._algorithms.gram.columns import divided
from fastml._algorithms.linear.scores import linear_scores
from fastml._algorithms.svm.block import Vast

_FEW_CELLS = 100_000  # making these dense is quicker than transposing the normals


def hyperplanes(
    normals: Any, origin: np.ndarray, weight_sum: float, vast: Vast | None, offsets: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Return the normals of machines trained on X - origin, and what to add to their intercepts.

    `normals` are the weighted sums of the rows that the kernel had, and may be sparse. Each
    machine's weights add up to `weight_sum`.
    """
    held = sparse.csr_array if sparse.issparse(normals) else np.asarray
    if vast:
        places = sparse.eye_array(origin.size, format="csr")[vast.columns]
        normals = divided(held(normals + held(offsets) @ places), vast.ratios)
        origin = origin + vast.origin
    if weight_sum and origin.any():
        normals = normals + weight_sum * origin
    normals = held(normals)
    return normals, -linear_sums(normals, origin[None])[:, 0]


def linear_sums(normals: Any, X: Any) -> np.ndarray:
    """Return normals @ X.T as a dense array."""
    if not sparse.issparse(normals):
        return linear_scores(X, normals).T
    if X.shape[0] * X.shape[1] <= _FEW_CELLS:
        return normals @ (X.toarray() if sparse.issparse(X) else X).T
    sums = X @ normals.T
    return (sums.toarray() if sparse.issparse(sums) else sums).T
