from typing import Any

import numpy as np

FEWEST_FEATURES: int

def sift(
    metric: Any, query: np.ndarray, points: np.ndarray, limit: float, k: int, out: np.ndarray
) -> None: ...
