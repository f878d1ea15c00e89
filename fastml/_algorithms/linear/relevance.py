"""How far each column's signal about a target stands above its noise."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.design import centred_design
from fastml._runtime.pool import run_tasks


def _ratio(signal: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Divide, giving 0 to a constant column and infinity to a noiseless one."""
    return np.divide(signal, noise, out=np.where(signal > 0, np.inf, 0.0), where=noise > 0)


def class_signal_to_noise(X: Any, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the gap between the means over the sum of the deviations, for the best class."""
    design, counts = centred_design(X, np.ones(len(codes))), np.bincount(codes)
    sums = np.array(run_tasks(lambda k: design.column_moments(1.0 * (codes == k)), n_classes))
    sides = []
    for side, count in (sums, counts), (sums.sum(axis=0) - sums, len(codes) - counts):
        means, squares = (side / count[:, None, None]).swapaxes(0, 1)
        sides.append((means, np.sqrt(np.maximum(squares - means**2, 0))))
    (own, own_noise), (rest, rest_noise) = sides
    return _ratio(abs(own - rest), own_noise + rest_noise).max(axis=0)


def numeric_signal_to_noise(X: Any, y: np.ndarray) -> np.ndarray:
    """Return the deviation of each column's fitted line over that of its residuals."""
    ones, centred = np.ones(len(y)), y - y.mean()
    design = centred_design(X, ones)
    sums, squares = design.column_moments(ones)
    scatter = squares - sums**2 / len(y)
    products = design.transposed_times(centred)
    explained = np.divide(products**2, scatter, out=np.zeros_like(scatter), where=scatter > 0)
    return np.sqrt(_ratio(explained, np.square(centred).sum() - explained))
