"""The kernel perceptron (Aizerman, Braverman and Rozonoer, 1964), one class against the rest.

The result is that of visiting the rows one at a time. But every row's score is kept up to date, a
block of mistakes at a time, so an epoch costs time only for the mistakes that it makes.
"""

from typing import NamedTuple

import numpy as np

from fastml._algorithms.gram import Gram
from fastml._kernels.kernel_methods.perceptron import correct_mistakes
from fastml._runtime.pool import checkpoint
from fastml._runtime.progress import Advance

_BLOCK = 256


class Perceptrons(NamedTuple):
    """Each machine's last coefficient for each row, and its mean over all visits."""

    last: np.ndarray
    mean: np.ndarray
    n_epochs: int
    converged: bool


def train_perceptrons(
    gram: Gram,
    signs: np.ndarray,
    bias: float,
    max_epochs: int,
    rng: np.random.Generator | None,
    advance: Advance,
) -> Perceptrons:
    """Train a machine for each row of `signs` on the kernel K + bias. `rng` shuffles each epoch."""
    gram.diagonal()  # raises if the values overflow
    n = signs.shape[1]
    scores, coefficients, lateness = np.zeros((3, *signs.shape))
    epoch, converged = 0, False
    while epoch < max_epochs and not converged:
        order = np.arange(n) if rng is None else rng.permutation(n)
        for start in range(0, n, _BLOCK):
            checkpoint()
            rows = order[start : start + _BLOCK]
            wanted, found = signs.take(rows, axis=1), scores.take(rows, axis=1)
            if (wanted * found > 0).all():
                continue
            gram.row_writer(rows, np.float64)(rows, square := np.empty((rows.size, rows.size)))
            changes = np.zeros_like(found)
            correct_mistakes(square, bias, wanted, found, changes)
            places = np.flatnonzero(changes.any(axis=0))
            changes, wrong = changes[:, places], rows[places]
            coefficients[:, wrong] += changes
            lateness[:, wrong] += changes * (epoch * n + start + places)
            scores += gram.product(changes, None, wrong) + bias * changes.sum(axis=1, keepdims=True)
        epoch, converged = epoch + 1, bool((signs * scores > 0).all())
        advance(1)
    return Perceptrons(coefficients, coefficients - lateness / (epoch * n), epoch, converged)
