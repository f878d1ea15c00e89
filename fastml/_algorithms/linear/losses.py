"""The losses and penalties, by name."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.losses import LOGISTIC, PIECEWISE, POISSON, Loss

__all__ = ["Loss", "Penalty", "is_smooth", "named_loss", "penalty_on", "pinball_loss"]

_KINK = 1e300  # a stiffness that leaves no room between the linear pieces


def named_loss(name: str, epsilon: float = 0.0) -> Loss:
    """Return the loss that scikit-learn knows by this name."""
    inf, epsilon = math.inf, float(epsilon)
    match name:
        case "log_loss":
            return Loss(LOGISTIC, True)
        case "poisson":
            return Loss(POISSON)
        case "hinge":
            return Loss(PIECEWISE, True, 0.0, 1.0, _KINK)
        case "perceptron":  # the margin makes a score of zero count as a mistake
            return Loss(PIECEWISE, True, 0.0, 1.0, _KINK, margin=1e-150)
        case "squared_hinge":
            return Loss(PIECEWISE, True, 0.0, inf, 2.0)
        case "modified_huber":
            return Loss(PIECEWISE, True, 0.0, 4.0, 2.0)
        case "squared_error":
            return Loss(PIECEWISE, False, -inf, inf, 1.0)
        case "huber":
            return Loss(PIECEWISE, False, -epsilon, epsilon, 1.0)
        case "epsilon_insensitive":
            return Loss(PIECEWISE, False, -1.0, 1.0, _KINK, epsilon)
        case "squared_epsilon_insensitive":
            return Loss(PIECEWISE, False, -inf, inf, 2.0, epsilon)
    raise KeyError(name)


def pinball_loss(quantile: float) -> Loss:
    """Return the loss whose best constant score is this quantile of the targets."""
    return Loss(PIECEWISE, False, float(quantile) - 1, float(quantile), _KINK)


def is_smooth(loss: Loss) -> bool:
    """Return whether a loss has a continuous slope."""
    return loss.stiffness < _KINK


class Penalty(NamedTuple):
    """The sum of l1 |coef| + l2 coef**2 / 2, with strengths for each parameter.

    `positive` keeps all parameters but the intercepts at or above zero.
    """

    l1: np.ndarray
    l2: np.ndarray
    positive: bool = False

    def value(self, coef: np.ndarray) -> float:
        """Return the penalty on these parameters."""
        return float(self.l1 @ abs(coef) + (self.l2 * coef) @ coef / 2)


def penalty_on(n_columns: int, l1: float, l2: float, n_outputs: int = 1) -> Penalty:
    """Return the penalty that is the same for all coefficients and spares the intercepts."""
    strengths = np.zeros((2, (n_columns + 1) * n_outputs))
    strengths[0, :-n_outputs], strengths[1, :-n_outputs] = l1, l2
    return Penalty(strengths[0], strengths[1])
