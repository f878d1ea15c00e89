"""NMF's first factors: random, or from singular vectors (Boutsidis and Gallopoulos, 2008)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.latent.nmf import Side
from fastml._algorithms.latent.products import project, stored_values
from fastml._algorithms.latent.svd import leading_axes

_ROUGH = 1e-3  # a start needs no exact singular vectors


def first_factors(
    side: Side, k: int, method: str, random: Callable[[], np.random.RandomState]
) -> tuple[np.ndarray, np.ndarray]:
    """Return W and V by one of the methods that NMF's `init` names."""
    X = _filled(side.X) if side.has_gaps else side.X
    mean = float(stored_values(X).sum()) / X.shape[0] / X.shape[1]
    if method == "random":
        V = random().standard_normal((k, X.shape[1])).T
        W = random().standard_normal((X.shape[0], k))
        W, V = (np.sqrt(mean / k) * abs(factor) for factor in (W, V))
    else:
        V = leading_axes(X, k, centre=False, tol=_ROUGH).components.astype(X.dtype)
        W, V = _larger_halves(project(X, V), V.T)
        # The mean, but in the root of the data's unit, as the factors are, if that is far from 1.
        unit = min(10 * float(stored_values(X).max(initial=0)), 1) or 1
        level = 0 if method == "nndsvd" else min(mean / np.sqrt(unit), np.sqrt(mean))
        for factor in W, V:
            is_zero = factor <= 1e-6 * np.sqrt(mean)
            factor[is_zero] = level
            if method == "nndsvdar":
                factor[is_zero] = abs(level * random().standard_normal(is_zero.sum()) / 100)
    return np.ascontiguousarray(W, X.dtype), np.ascontiguousarray(V, X.dtype)


def _filled(X: Any) -> Any:
    """Return X with the mean of its known stored values in place of NaN."""
    X = X.copy()
    values = stored_values(X)
    values[np.isnan(values)] = np.nanmean(values)
    return X


def _larger_halves(W: np.ndarray, V: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep each pair of columns' positive or negative parts, and give the two equal lengths."""

    def lengths(signs: Any) -> list[np.ndarray]:
        return [np.linalg.norm(np.maximum(factor * signs, 0), axis=0) for factor in (W, V)]

    signs = np.where(np.multiply(*lengths(1)) >= np.multiply(*lengths(-1)), 1, -1).astype(W.dtype)
    left, right = (np.where(length > 0, length, 1) for length in lengths(signs))
    balance = np.sqrt(right / left)
    return np.maximum(W * signs, 0) * balance, np.maximum(V * signs, 0) / balance
