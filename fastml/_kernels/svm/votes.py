"""Counting the votes of one-vs-one machines."""

import numpy as np

from fastml._runtime.jit import kernel


@kernel
def count_votes(
    values: np.ndarray,
    intercepts: np.ndarray,
    doubts: np.ndarray,
    scales: np.ndarray,
    start: int,
    stop: int,
    wins: np.ndarray,
    losses: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Add up each class's certain wins, certain losses and margins, in the columns start:stop.

    A machine's value, with its intercept, favours the first of its two classes unless negative. It
    is uncertain within doubts[0, machine] + doubts[1, machine] * scales[column] of zero.
    """
    machine = 0
    for first in range(wins.shape[0]):
        for second in range(first + 1, wins.shape[0]):
            intercept, fixed, scaled = intercepts[machine], doubts[0, machine], doubts[1, machine]
            for column in range(start, stop):
                value = values[machine, column] + intercept
                doubt = fixed + scaled * scales[column]
                wins[first, column] += value >= doubt
                losses[second, column] += value >= doubt
                wins[second, column] += value < -doubt
                losses[first, column] += value < -doubt
                margins[first, column] += value
                margins[second, column] -= value
            machine += 1
