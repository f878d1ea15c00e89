"""The check of probability tables that users give."""

from typing import Any

import numpy as np

_SLACK = 1e-6  # float32 tables, and thirds written to seven places


def check_distributions(values: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return a new float64 array of this shape whose last axis sums to one."""
    table = np.asarray(values, order="C")
    if table.shape != shape or table.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be numbers in the shape {shape}; got {table.dtype} in {table.shape}."
        )
    if table.size and table.min() >= 0 and table.max() <= 1 + _SLACK:
        totals = table.sum(axis=-1, dtype=np.float64, keepdims=True)
        if abs(totals - 1).max() <= _SLACK:
            return table / totals
    raise ValueError(f"{name} must hold probabilities that sum to 1 along its last axis.")
