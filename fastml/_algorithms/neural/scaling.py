"""The means and scales by which networks standardise their data."""

import math
from typing import Any

import numpy as np

from fastml._algorithms.z_scores import mean_and_deviation


def stacked_units(mean: Any, scale: Any, width: int, dtype: np.dtype) -> np.ndarray:
    """Return each column's mean and scale as the two rows that `rescale` takes."""
    units = np.empty((2, width), dtype)
    units[0], units[1] = mean, scale
    return units


def root_mean_square(values: np.ndarray) -> float:
    """Return the one deviation that stands for those of all columns."""
    return math.hypot(*values.tolist()) / math.sqrt(len(values))


def overall_center_and_spread(X: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of all columns together."""
    means, within = mean_and_deviation(X, weights)
    mean, between = mean_and_deviation(means[:, None])
    return mean.item(), math.hypot(between.item(), root_mean_square(within))
