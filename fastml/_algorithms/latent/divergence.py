"""Beta divergences from W @ V.T, and their multiplicative updates (Févotte and Idier, 2011)."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from fastml._algorithms.latent.nmf import Factors, Side
from fastml._algorithms.latent.products import cached_spans, dense_rows, product
from fastml._algorithms.latent.ratings import pair_products
from fastml._kernels.latent.nonnegative import FLOOR, NEGLIGIBLE, rescale
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks
from fastml._runtime.progress import Advance

T = TypeVar("T")

_CHECK_STEPS = 10
_FEW_ENTRIES = 1 << 15


@single_threaded_blas()
def multiply(
    sides: tuple[Side, ...],
    start: tuple[np.ndarray, np.ndarray],
    beta: float,
    tol: float,
    max_iter: int,
    advance: Advance,
) -> Factors:
    """Update W, and V if there are two sides, until ten steps gain `tol` times the first error."""
    W, V = start
    error = first_error = reconstruction_error(sides[0], W, V, beta)
    update_W = _updater(sides[0], V, beta)
    for n_iter in range(1, max_iter + 1):
        W = update_W(W)
        if len(sides) == 2:
            V = _updater(sides[1], W, beta)(V)
            update_W = _updater(sides[0], V, beta)
        advance(1)
        if tol > 0 and n_iter % _CHECK_STEPS == 0:
            before, error = error, reconstruction_error(sides[0], W, V, beta)
            if before - error <= tol * first_error:
                return Factors(W, V, n_iter, True)
    return Factors(W, V, max_iter, False)


def _least_fitted(W: np.ndarray, V: np.ndarray) -> float:
    """Return a floor for the fitted values, which are divided by. Tiny data lowers it."""
    return FLOOR * min(float(W.max()) * float(V.max()) or 1.0, 1.0)


def _by_stored_entries(side: Side) -> bool:
    return not side.has_gaps and not isinstance(side.X, np.ndarray)


def _at_entries(X: Any, W: np.ndarray, V: np.ndarray) -> np.ndarray:
    rows = np.arange(len(W), dtype=X.indices.dtype).repeat(np.diff(X.indptr))
    return np.maximum(pair_products(W, V, rows, X.indices), _least_fitted(W, V))


def _over_blocks(
    side: Side, W: np.ndarray, V: np.ndarray, task: Callable[[np.ndarray, np.ndarray], T]
) -> list[T]:
    """Return `task(rows, their fitted values)` for dense pieces of X."""

    def run(start: int, stop: int) -> list[T]:
        spans = cached_spans(start, stop, len(V))
        return [task(dense_rows(side.X, a, b), W[a:b] @ V.T) for a, b in spans]

    if len(W) * len(V) <= _FEW_ENTRIES:
        return [task(dense_rows(side.X, 0, len(W)), W @ V.T)]
    blocks = run_blocks(run, len(W), len(V) * (1 + V.shape[1] / 50), multiple_of=16)
    return [part for block in blocks for part in block]


def _updater(side: Side, V: np.ndarray, beta: float) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that improves W. What depends on V alone is computed once."""
    X, is_squared = side.X, beta == 2 and not side.has_gaps
    if is_squared:
        cross, gram = product(X, V), product(V.T, V)
    elif beta == 1 and not side.has_gaps:
        totals = np.einsum("ij->j", V)

    def gradient_parts(floor: float, rows: np.ndarray, fitted: np.ndarray) -> Any:
        np.maximum(fitted, floor, out=fitted)
        if beta == 1 and not side.has_gaps:
            return np.divide(rows, fitted, out=fitted) @ V
        weights = fitted ** (beta - 1)
        ratios = np.divide(rows * weights, fitted, out=fitted)
        if side.has_gaps:
            weights[np.isnan(rows)] = ratios[np.isnan(rows)] = 0
        return np.array([ratios @ V, weights @ V])

    def update(W: np.ndarray) -> np.ndarray:
        if is_squared:
            up, down = cross, product(W, gram)
        elif beta == 1 and _by_stored_entries(side):
            ratios = X.data / _at_entries(X, W, V), X.indices, X.indptr
            up, down = product(sparse.csr_array(ratios, X.shape), V), totals
        else:
            parts = _over_blocks(side, W, V, partial(gradient_parts, _least_fitted(W, V)))
            up = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-2)
            up, down = (up, totals) if up.ndim == 2 else up
        if side.l1 or side.l2:
            down = down + side.l1 + side.l2 * W
        if not 1 <= beta <= 2:  # this power makes the step lower the divergence
            power = 1 / (2 - beta) if beta < 1 else 1 / (beta - 1)
            up, down = (up / np.where(down > 0, down, FLOOR)) ** power, np.ones_like(W)
        elif down.ndim == 1:
            down = np.tile(down, (len(W), 1))
        rescale(W, np.asarray(up, W.dtype), np.asarray(down, W.dtype), out := np.empty_like(W))
        return out

    return update


@single_threaded_blas()
def reconstruction_error(side: Side, W: np.ndarray, V: np.ndarray, beta: float) -> float:
    """Return the root of twice the divergence: for beta = 2, the Frobenius norm of the error."""
    X, floor = side.X, _least_fitted(W, V)
    if beta in (1, 2) and _by_stored_entries(side):
        W, V, values = W.astype(np.float64), V.astype(np.float64), X.data.astype(np.float64)
        if beta == 2:
            squares = (product(W.T, W) * product(V.T, V)).sum() + values @ values
            total = squares / 2 - (product(X, V) * W).sum()
        else:
            fitted = _at_entries(X, W, V)
            at_zeros = W.sum(axis=0) @ V.sum(axis=0) - fitted.sum()
            total = _divergence(values, fitted, 1, floor, False) + at_zeros
    else:
        measure = partial(_divergence, beta=beta, floor=floor, has_gaps=side.has_gaps)
        total = sum(_over_blocks(side, W, V, measure))
    return float(np.sqrt(2 * max(total, 0)))


def _divergence(x: np.ndarray, y: np.ndarray, beta: float, floor: float, has_gaps: bool) -> float:
    if has_gaps:
        x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    if beta == 2:
        return float(np.vdot(gaps := x - y, gaps)) / 2
    y = np.maximum(y, floor)
    if beta == 1:
        terms = x * np.log(np.maximum(x / y, NEGLIGIBLE)) - x + y
    elif beta == 0:
        terms = x / y - np.log(x / y) - 1
    else:
        terms = (x**beta + ((beta - 1) * y - beta * x) * y ** (beta - 1)) / (beta * (beta - 1))
    return float(terms.sum(dtype=np.float64))
