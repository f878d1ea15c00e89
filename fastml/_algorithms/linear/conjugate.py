"""Conjugate gradients for least squares and ridge regression that are too large to factorise."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._runtime.pool import checkpoint

_ROUNDING = 1e-14


def conjugate_gradients(
    design: Design, Y: Any, weights: Any, means: tuple[Any, Any], l2: Any, settings: Settings
) -> Fit:
    """Solve the normal equations of all targets at once, centred on `means` but never formed.

    The residual is judged on scaled columns, so that a large one cannot hide the others.
    """
    (x_mean, y_mean), squares = means, design.column_moments(weights)[1]
    diagonal = l2 + 0.1 * np.maximum(squares - weights.sum() * x_mean**2, 1e-12 * squares)
    reach = 1 / np.where(diagonal > 0, diagonal, 1)[:, None]
    # Of several minimisers, only unscaled steps lead to the shortest. They get half the iterations.
    is_penalised = l2.any()
    is_unique = is_penalised or design.n_rows > design.n_columns
    n_unscaled = 0 if is_unique else settings.max_iter // 2
    weights, l2, gaps = weights[:, None], l2[:, None], Y - y_mean

    residual = np.array(design.transposed_times(weights * gaps))
    coef, direction = np.zeros_like(residual), np.zeros_like(residual)
    value = _dots(gaps, weights * gaps)
    least_value, size, n_iter = _ROUNDING * value, np.ones_like(value), 0
    tol = max(settings.tol / (4 if is_penalised else 1), _ROUNDING)
    enough = tol**2 * _dots(residual, reach * residual)
    while True:
        checkpoint()
        step = reach * residual
        error = _dots(residual, step)
        is_open = error > enough
        if is_penalised:  # a column that explains nearly all of y must not excuse the rest
            is_open |= error > tol * np.maximum(value, least_value)
        if not is_open.any() or n_iter == settings.max_iter:
            break
        if n_iter < n_unscaled:
            step, error = residual, _dots(residual, residual)
        direction *= _ratios(error, size, is_open & (n_iter != n_unscaled))
        direction += step
        image = design.times(direction)
        image -= x_mean @ direction
        image *= weights
        bent = design.transposed_times(image)
        if is_penalised:
            bent = bent + l2 * direction
        length = _ratios(error, _dots(direction, bent), is_open)
        coef += length * direction
        bent *= length
        residual -= bent
        value, size, n_iter = value - length * error, error, n_iter + 1
    return Fit(coef.T.copy(), y_mean - (x_mean + design.origin) @ coef, n_iter, not is_open.any())


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", a, b)


def _ratios(a: np.ndarray, b: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros_like(a), where=where)
