"""Conjugate gradients for least squares and ridge regression that are too large to factorise."""

import numpy as np

from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._algorithms.linear.normal import weighted_means
from fastml._runtime.pool import checkpoint

_ROUNDING = 1e-14


def conjugate_gradients(
    design: Design, Y: np.ndarray, weights: np.ndarray, l2: np.ndarray, settings: Settings
) -> Fit:
    """Solve the normal equations of all targets at once, centred but never formed.

    The residual is judged on scaled columns, so that a large one cannot hide the others. Vectors
    have a row for each target.
    """
    x_mean, y_mean = weighted_means(design, Y, weights, settings.fit_intercept)
    squares, origin = design.column_moments(weights)[1], x_mean + design.origin
    # In a wide matrix a step can spend more on empty columns than on the products.
    used = np.flatnonzero(squares) if 0 < np.mean(squares > 0) < 0.8 else np.arange(len(squares))
    design, x_mean, squares, l2 = design.take(used), x_mean[used], squares[used], l2[used]
    diagonal = l2 + 0.1 * np.maximum(squares - weights.sum() * x_mean**2, 1e-12 * squares)
    reach = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    # Of several minimisers, only unscaled steps lead to the shortest. They get half the iterations.
    is_penalised, even_reach = l2.any(), 1 / (diagonal.max() or 1)
    is_unique = is_penalised or design.n_rows > len(origin)
    n_unscaled = 0 if is_unique else settings.max_iter // 2

    def pulls(rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(design.transposed_times(rows.T).T)

    gaps = np.ascontiguousarray((Y - y_mean).T)
    units = np.maximum(abs(gaps).max(axis=1, keepdims=True), 1e-300)  # keep the squares in range
    gaps /= units
    residual, value = pulls(weights * gaps), np.vecdot(gaps, weights * gaps)
    coef, direction = np.zeros_like(residual), np.zeros_like(residual)
    least_value, size, n_iter = _ROUNDING * value, np.ones_like(value), 0
    tol = max(settings.tol / (4 if is_penalised else 1), _ROUNDING)
    enough = tol**2 * np.vecdot(residual, reach * residual)
    while True:
        checkpoint()
        step = reach * residual
        error = np.vecdot(residual, step)
        is_open = error > enough
        if is_penalised:  # a column that explains nearly all of y must not excuse the rest
            is_open |= error > tol * np.maximum(value, least_value)
        if not is_open.any() or n_iter == settings.max_iter:
            break
        if n_iter < n_unscaled:
            error = np.vecdot(residual, np.multiply(residual, even_reach, out=step))
        direction *= _ratios(error, size, is_open & (n_iter != n_unscaled))[:, None]
        direction += step
        image = np.ascontiguousarray(design.times(direction.T).T)
        image -= (direction @ x_mean)[:, None]
        image *= weights
        bent = pulls(image)
        if is_penalised:
            bent += np.multiply(l2, direction, out=step)
        length = _ratios(error, np.vecdot(direction, bent), is_open)
        coef += np.multiply(length[:, None], direction, out=step)
        residual -= np.multiply(length[:, None], bent, out=step)
        value, size, n_iter = value - length * error, error, n_iter + 1
    whole = np.zeros((len(coef), len(origin)))
    whole[:, used] = coef * units
    return Fit(whole, y_mean - whole @ origin, n_iter, not is_open.any())


def _ratios(a: np.ndarray, b: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros_like(a), where=where)
