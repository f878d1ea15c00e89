"""Bayes' rule on a block of scores: log p(row, group), with a column for each row."""

from typing import Any

import numpy as np

from fastml._kernels.bayes.densities import find_peaks, to_shares

_UNDERFLOW = -700.0


def normalise(scores: np.ndarray, lowest: float = _UNDERFLOW) -> np.ndarray:
    """Turn a block into posteriors in place, and return two rows whose sum is log p(row)."""
    totals = np.empty((2, scores.shape[1]))
    to_shares(scores, lowest, totals)
    require_finite(totals)
    np.log(totals[1], out=totals[1])
    return totals


def best_groups(scores: np.ndarray) -> np.ndarray:
    """Return the first group of the highest score for each row."""
    peaks, groups = np.empty(scores.shape[1]), np.empty(scores.shape[1], np.int64)
    find_peaks(scores, peaks, groups)
    require_finite(peaks)
    return groups


def log_of(probabilities: Any) -> np.ndarray:
    """Return logarithms, that of zero being minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def require_finite(values: np.ndarray) -> None:
    """Raise ValueError unless what was found for each row is finite."""
    if not np.isfinite(values).all():
        raise ValueError(
            "X has a row whose log-probability overflows in every class or component. "
            "Look for huge values, or for priors that rule out every class seen so far."
        )
