"""The perceptron's rule, on one block of rows."""

import numpy as np

from fastml._runtime.jit import kernel


@kernel
def correct_mistakes(
    square: np.ndarray, bias: float, signs: np.ndarray, scores: np.ndarray, changes: np.ndarray
) -> None:
    """Visit the rows in order. A wrong one gets its sign as a change, which moves the scores."""
    for machine in range(signs.shape[0]):
        for row in range(signs.shape[1]):
            sign = signs[machine, row]
            if not sign * scores[machine, row] > 0:
                changes[machine, row] = sign
                for other in range(signs.shape[1]):
                    scores[machine, other] += sign * (square[row, other] + bias)
