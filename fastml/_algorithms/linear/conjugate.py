"""Conjugate gradients for least squares and ridge regression that are too large to factorise.

Vectors have a row for each target.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.fits import Fit, Settings
from fastml._algorithms.linear.line_search import GREATEST_SPIKE
from fastml._algorithms.linear.moments import gram
from fastml._algorithms.linear.newton import cholesky_solver
from fastml._algorithms.linear.normal import weighted_means
from fastml._algorithms.linear.spikes import shared_spike, spiked_columns
from fastml._runtime.pool import checkpoint

Map = Callable[[np.ndarray], np.ndarray]

_ROUNDING = 1e-14
_HEAVY, _TOO_HEAVY = 4.0, 1e9  # a column's sum of squares over a row's
_MOST_HEAVY = 2000


def conjugate_gradients(
    design: Design, Y: np.ndarray, weights: np.ndarray, l2: np.ndarray, settings: Settings
) -> Fit:
    """Solve the normal equations of all targets at once, centred but never formed.

    The residual is judged on scaled columns, so that a large one cannot hide the others.
    """
    x_mean, y_mean = weighted_means(design, Y, weights, settings.fit_intercept)
    squares, origin = design.column_moments(weights)[1], x_mean + design.origin
    # In a wide matrix a step can spend more on empty columns than on the products.
    used = np.flatnonzero(squares) if 0 < np.mean(squares > 0) < 0.8 else np.arange(len(squares))
    design, x_mean, squares, l2 = design.take(used), x_mean[used], squares[used], l2[used]
    diagonal = l2 + 0.1 * np.maximum(squares - weights.sum() * x_mean**2, 1e-12 * squares)
    reach = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    is_penalised = l2.any()

    def scores(coef: np.ndarray) -> np.ndarray:
        return np.subtract(design.times(coef.T).T, (coef @ x_mean)[:, None], order="C")

    def pulls(rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(design.transposed_times(rows.T).T)

    def bend(direction: np.ndarray) -> np.ndarray:
        bent = pulls(weights * scores(direction))
        return np.add(bent, l2 * direction, out=bent) if is_penalised else bent

    gaps = np.ascontiguousarray((Y - y_mean).T)
    units = np.maximum(abs(gaps).max(axis=1, keepdims=True), 1e-300)  # keep the squares in range
    gaps /= units
    residual, value = pulls(weights * gaps), np.vecdot(gaps, weights * gaps)
    spike = shared_spike(
        spiked_columns(
            design, weights, l2.min(initial=1), squares.max(initial=0) / weights[weights > 0].min()
        )
    )
    tol = max(settings.tol / spike / (4 if is_penalised else 1), _ROUNDING)
    enough = tol**2 * np.vecdot(residual, reach * residual)

    def is_short(error: np.ndarray, gain: np.ndarray) -> np.ndarray:
        # With a penalty, a column that explains nearly all of y must not excuse the rest.
        left = tol * np.maximum(value - gain, _ROUNDING * value) if is_penalised else np.inf
        return error > np.minimum(enough, left)

    coef, n_iter = np.zeros_like(residual), 0
    if not is_penalised and design.n_rows <= len(origin):
        # Of several minimisers, only unscaled steps lead to the shortest. They get half the work.
        if metric := _row_metric(design, weights, squares, settings.fit_intercept):
            start = pulls(metric(gaps))
            aim, most = (tol / 2) ** 2 * np.vecdot(start, start), settings.max_iter // 4
            n_iter, _ = _descend(
                lambda v: pulls(metric(scores(v))), 1.0, lambda e, _: e > aim, most, start, coef
            )
            residual = pulls(weights * (gaps - scores(coef)))
        even, most = 1 / (diagonal.max() or 1), settings.max_iter // 2 - n_iter
        given = bend, even, lambda *_: np.vecdot(residual, reach * residual) > enough
        n_iter += _descend(*given, most, residual, coef)[0]
    n_more, is_done = _descend(bend, reach, is_short, settings.max_iter - n_iter, residual, coef)
    whole = np.zeros((len(coef), len(origin)))
    whole[:, used] = coef * units
    return Fit(whole, y_mean - whole @ origin, n_iter + n_more, is_done and spike <= GREATEST_SPIKE)


def _descend(
    bend: Map, reach: Any, is_short: Any, most: int, residual: np.ndarray, coef: np.ndarray
) -> tuple[int, bool]:
    """Improve `coef` and its `residual` in place. Return the steps, and whether they sufficed.

    `bend` is the matrix and `reach` scales the steps. `is_short(error, gain)` marks the targets
    that need more, from the scaled residual's square and twice the fall of the quadratic.
    """
    direction, step = np.zeros_like(residual), np.empty_like(residual)
    size, gain, n_iter = np.ones(len(coef)), np.zeros(len(coef)), 0
    while True:
        checkpoint()
        error = np.vecdot(residual, np.multiply(reach, residual, out=step))
        is_open = is_short(error, gain)
        if not is_open.any() or n_iter == most:
            return n_iter, not is_open.any()
        direction *= _ratios(error, size, is_open)[:, None]
        direction += step
        bent = bend(direction)
        length = _ratios(error, np.vecdot(direction, bent), is_open)
        coef += np.multiply(length[:, None], direction, out=step)
        residual -= np.multiply(length[:, None], bent, out=step)
        gain, size, n_iter = gain + length * error, error, n_iter + 1


def _row_metric(design: Design, weights: Any, squares: Any, fit_intercept: bool) -> Map | None:
    """Return a stand-in for the inverse of X X', if heavy columns make that worth having.

    A fit that leaves no error is the same in any measure of the errors, and in this one it takes
    few steps. It is exact for the heavy columns (Woodbury), and diagonal for the others.
    """
    shares, squares = weights / weights.mean(), squares / weights.mean()
    most = min(int(design.rows.data.size**0.5 / 2), _MOST_HEAVY, design.n_rows // 4) + 1
    heavy = np.argpartition(-squares, most - 1)[:most]
    usual = np.delete(squares, heavy).sum() / design.n_rows
    heavy = np.sort(heavy[squares[heavy] > _HEAVY * usual])
    is_wide = np.count_nonzero(squares) > np.count_nonzero(weights)
    if not (is_wide and heavy.size and squares.max() < _TOO_HEAVY * usual):
        return None
    part = design.take(heavy)
    gives = shares / ((design.squared_lengths() - part.squared_lengths()).clip(0) + usual / 10)
    solve = cholesky_solver(gram(part, gives)[:-1, :-1], 1.0)

    def metric(errors: np.ndarray) -> np.ndarray:
        pulled = part.transposed_times((gives * errors).T)
        found = gives * (errors - part.times(solve(pulled).reshape(pulled.shape)).T)
        return found - np.outer(found.mean(axis=1) * fit_intercept, shares)

    return metric


def _ratios(a: np.ndarray, b: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.divide(a, b, out=np.zeros_like(a), where=where)
