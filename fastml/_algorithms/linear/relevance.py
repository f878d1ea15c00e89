"""How far each column's signal about a target stands above its noise."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.design import centred_design, refuse_tiny_columns
from fastml._runtime.pool import run_tasks


def _ratio(signal: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Divide, giving 0 to a constant column and infinity to a noiseless one."""
    return np.divide(signal, noise, out=np.where(signal > 0, np.inf, 0.0), where=noise > 0)


def class_signal_to_noise(X: Any, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the gap between the means over the sum of the deviations, for the best class."""
    ones, counts = np.ones(len(codes)), np.bincount(codes)
    design = centred_design(X, ones)
    whole = design.column_moments(ones)
    refuse_tiny_columns(design, ones)

    def against_rest(k: int) -> np.ndarray:
        own = design.column_moments(1.0 * (codes == k))
        sides = own / counts[k], (whole - own) / (len(codes) - counts[k])
        noise: Any = sum(np.sqrt(np.maximum(squares - means**2, 0)) for means, squares in sides)
        return _ratio(abs(sides[0][0] - sides[1][0]), noise)

    return np.max(run_tasks(against_rest, 1 if n_classes == 2 else n_classes), axis=0)


def numeric_signal_to_noise(X: Any, y: np.ndarray) -> np.ndarray:
    """Return the deviation of each column's fitted line over that of its residuals."""
    ones, centred = np.ones(len(y)), y - y[0]  # exactly zero if y is constant
    centred /= abs(centred).max() or 1
    centred -= centred.mean()
    design = centred_design(X, ones)
    sums, squares = design.column_moments(ones)
    refuse_tiny_columns(design, ones)
    scatter = squares - sums**2 / len(y)
    products = design.transposed_times(centred)
    explained = np.divide(products**2, scatter, out=np.zeros_like(scatter), where=scatter > 0)
    return np.sqrt(_ratio(explained, np.square(centred).sum() - explained))
