"""One scale for all columns, by which networks standardise pixels and the like."""

import math

import numpy as np

from fastml._algorithms.z_scores import mean_and_deviation


def root_mean_square(values: np.ndarray) -> float:
    """Return the one deviation that stands for those of all columns."""
    return math.hypot(*values.tolist()) / math.sqrt(len(values))


def overall_center_and_spread(X: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of all columns together."""
    means, within = mean_and_deviation(X, weights)
    mean, between = mean_and_deviation(means[:, None])
    return mean.item(), math.hypot(between.item(), root_mean_square(within))
