"""Dense matrix products that Ctrl-C can stop."""

import numpy as np

from fastml._runtime.pool import run_blocks


def add_product(left: np.ndarray, right: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Add left @ right to `total`, and return that. The caller holds BLAS to one thread."""

    def add(start: int, stop: int) -> None:
        total[start:stop] += left[start:stop] @ right

    run_blocks(add, len(left), right.size / 30, multiple_of=64)
    return total
