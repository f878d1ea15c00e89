"""Stepwise selection for least squares with the sweep operator (Goodnight, 1979).

Sweeping a column of the scatter matrix of [X, y] adds it to the regression or takes it out, in
time quadratic in the number of columns. The swept matrix prices every next step at once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from fastml._algorithms.linear.design import (
    centred_design,
    refuse_tiny_columns,
    require_squarable_targets,
)
from fastml._algorithms.linear.moments import Moments, design_moments, moments
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import checkpoint
from fastml._runtime.progress import Advance

_ALIASED = 1e-11  # the share of a column's variance that must be its own for it to enter
_EXACT = 1e-12  # errors below this share of y's variance are rounding
_CANCELLED = 1e-9  # and below this one they have so few digits that they are measured again


class _Regression:
    """The regression of the last column on the chosen ones, all scaled to unit scatter.

    That column is y, less a fit whose coefficients are `taken`. `noise` is the rounding in a value.
    """

    def __init__(self, noise: float, train: Moments, test: Moments | None = None) -> None:
        diagonal = train.scatter.diagonal().copy()
        diagonal[-1] += train.weight * noise**2
        self.scales = scales = np.sqrt(np.where(diagonal > 0, diagonal, 1))
        self.floor = max(train.weight * (noise / scales[-1]) ** 2, _EXACT)
        self.sizes = np.hypot(train.mean, np.sqrt(abs(diagonal) / train.weight))
        self.taken = np.zeros(len(scales) - 1)
        self.swept, self.weight = train.scatter / scales / scales[:, None], train.weight
        self.chosen, self.y_scatter = np.zeros(len(scales) - 1, bool), scales[-1] ** 2
        if test is not None:
            shift = test.mean - train.mean
            self.test = (
                (test.scatter / test.weight + np.outer(shift, shift)) / scales / scales[:, None]
            )

    def can_move(self) -> np.ndarray:
        return self.chosen | (self.swept.diagonal()[:-1] > _ALIASED)

    def sweep(self, j: int) -> None:
        pivot, column = self.swept[j, j], self.swept[j].copy()
        self.swept -= np.outer(column, column / pivot)
        self.swept[j] = self.swept[:, j] = column / abs(pivot)
        self.swept[j, j] = -1 / pivot
        self.chosen[j] = not self.chosen[j]

    def coefficients(self) -> np.ndarray:
        """Return the present fit, in the units of the data."""
        return self.swept[-1, :-1] * self.chosen * self.scales[-1] / self.scales[:-1]

    def put_back(self, coef: np.ndarray) -> None:
        """Account for a fit, on chosen columns, that was taken from y."""
        self.taken = coef * self.scales[:-1] / self.scales[-1]
        self.swept[-1, :-1] = self.swept[:-1, -1] = self.swept[-1, :-1] + self.taken

    def _steps(self) -> np.ndarray:
        pulls, pivots = self.swept[-1, :-1], self.swept.diagonal()[:-1]
        return np.divide(pulls, pivots, out=np.zeros_like(pulls), where=self.can_move())

    def errors(self) -> np.ndarray:
        """Return the residual sum of squares after sweeping each column, and then the present."""
        gains = np.append(self._steps() * self.swept[-1, :-1], 0)
        return np.maximum(self.swept[-1, -1] - gains, self.floor)

    def test_errors(self) -> np.ndarray:
        """Return the mean squared error on the test rows, in the way of `errors`."""
        # Column j is the part of column j that the chosen ones do not explain, or for a chosen
        # one the direction in which taking it out moves the coefficients.
        inside = np.flatnonzero(self.chosen)
        on_inside, is_outside = -self.swept[inside], np.append(~self.chosen, True)
        images = self.test[:, inside] @ on_inside + self.test * is_outside
        squares = (on_inside * images[inside]).sum(axis=0) + images.diagonal() * is_outside
        residual = np.append(self.taken - self.swept[-1, :-1] * self.chosen, 1)
        image = self.test @ residual
        with_residual = image[inside] @ on_inside + image * is_outside
        steps = np.append(self._steps(), 0)
        errors = residual @ image - 2 * steps * with_residual + steps**2 * squares
        return self.y_scatter * np.maximum(errors, self.floor / self.weight)


class Search(NamedTuple):
    """How to search. `level` is the z-test's, and `folds` the weights of training and test rows."""

    direction: str
    criterion: str
    level: float
    max_features: int
    folds: Sequence[tuple[np.ndarray, np.ndarray]]


def _prices(search: Search, whole: _Regression, folds: Sequence[_Regression]) -> tuple[Any, Any]:
    """Return the criterion after sweeping each column, and by how much that improves on now."""
    n, sizes = whole.weight, whole.chosen.sum() + np.append(np.where(whole.chosen, -1, 1), 0)
    if search.criterion == "validation":
        values = np.mean([fold.test_errors() for fold in folds], axis=0)
        return values[:-1], values[-1] - values[:-1] - 1e-9 * values[-1] * (sizes[:-1] - sizes[-1])
    errors = whole.errors()
    if search.criterion == "z-test":
        dof = np.maximum(n - np.maximum(sizes[:-1], sizes[-1]) - 1, 1)
        z = np.sqrt(abs(errors[:-1] - errors[-1]) / np.minimum(errors[:-1], errors[-1]) * dof)
        p_values = 2 * stdtr(dof, -z)
        is_due = np.where(whole.chosen, p_values > search.level, p_values < search.level)
        # Small p-values underflow, so candidates are ranked by z.
        return p_values, np.where(whole.chosen, 1 / (1 + z), z / (1 + z)) - ~is_due
    charge = 2 if search.criterion == "aic" else np.log(n)
    values = n * (np.log(2 * np.pi * errors * whole.y_scatter / n) + 1) + charge * (sizes + 1)
    return values[:-1], values[-1] - values[:-1]


@single_threaded_blas()
def select_stepwise(
    X: Any, y: np.ndarray, weights: np.ndarray, search: Search, advance: Advance
) -> tuple[np.ndarray, list[int], list[float]]:
    """Return the mask of the chosen columns, and each step's column and criterion."""
    design = centred_design(X, weights)
    refuse_tiny_columns(design, weights)
    require_squarable_targets(y)

    def regressions_of(targets: np.ndarray, noise: float) -> list[_Regression]:
        folds = [[moments(X, part, targets) for part in fold] for fold in search.folds]
        found = [design_moments(design, weights, targets)], *folds
        return [_Regression(noise, *parts) for parts in found]

    regressions = regressions_of(y[:, None], 0.0)
    whole, most = regressions[0], regressions[0].weight - 2  # leave a degree of freedom
    sizes, most_noise = whole.sizes, (_EXACT * whole.y_scatter / whole.weight) ** 0.5

    def can_move() -> np.ndarray:
        return np.logical_and.reduce([regression.can_move() for regression in regressions])

    def sweep(j: int) -> None:
        checkpoint()
        for regression in regressions:
            regression.sweep(j)

    def measure_again(coef: np.ndarray, chosen: np.ndarray) -> None:
        """Go on from the residuals, so that a column which nearly is y does not hide the others."""
        noise = 4 * float(np.finfo(design.precision).eps) * (sizes[:-1] @ abs(coef) + sizes[-1])
        residuals = y - y[weights.argmax()] - design.times(coef)
        regressions[:] = regressions_of(residuals[:, None], min(noise, most_noise))
        for j in np.flatnonzero(chosen).tolist():
            sweep(j)
        for regression in regressions:
            regression.put_back(coef)

    if search.direction == "backward":
        for j in range(X.shape[1]):
            if can_move()[j]:
                sweep(j)
        if whole.chosen.sum() > most:
            raise ValueError(
                f"Backward selection starts from all {X.shape[1]} columns, which fit "
                f'{whole.weight:g} sample(s) exactly. Use direction="forward".'
            )
    columns, values, seen = [], [], set()
    while (state := whole.chosen.tobytes()) not in seen:
        seen.add(state)
        if (
            whole.swept[-1, -1] < _CANCELLED
            and whole.floor == _EXACT
            and whole.coefficients().any()
        ):
            measure_again(whole.coefficients(), whole.chosen)
        whole, *folds = regressions
        size, (prices, gains) = whole.chosen.sum(), _prices(search, whole, folds)
        may_add = search.direction != "backward" and size + 1 <= min(search.max_features, most)
        is_open = can_move() & np.where(whole.chosen, search.direction != "forward", may_add)
        gains = np.where(is_open, gains, -np.inf)
        j = int(np.argmax(gains >= gains.max() - 1e-10 * abs(gains.max())))  # ties to the first
        if gains[j] <= 0 and size <= search.max_features:
            break
        sweep(j)
        columns.append(j)
        values.append(float(prices[j]))
        advance(1)
    return whole.chosen, columns, values
