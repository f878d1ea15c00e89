"""What the drivers of the linear models take and return."""

from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.linear.inference import Inference
from fastml._runtime.progress import Advance, silent


class Settings(NamedTuple):
    """What most fits take. `start` is None, or the coefficients and intercepts to begin from."""

    fit_intercept: bool
    tol: float
    max_iter: int
    start: tuple[np.ndarray, Any] | None = None
    advance: Advance = silent


class Fit(NamedTuple):
    """A model for the data as given, the iterations used, and whether they sufficed."""

    coef: np.ndarray
    intercept: Any
    n_iter: int
    converged: bool | np.bool_


class LeastSquares(NamedTuple):
    """A fit with a row for each target, its method, and what an unpenalised direct one finds."""

    fit: Fit
    method: str
    singular_values: np.ndarray | None = None
    rank: int | None = None
    inference: Inference | None = None
