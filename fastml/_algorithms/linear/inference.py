"""Standard errors of unpenalised fits."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

_ALIASED = 1e-6  # a parameter with this share in a null direction is not identified


class Inference(NamedTuple):
    """A row for each output, whose last element is the intercept's; and the degrees of freedom."""

    estimates: np.ndarray
    standard_errors: np.ndarray
    dof: float


def spreads(factor: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return the roots of the diagonal of factor factor', or NaN where a parameter is aliased.

    The columns of `null` are the directions along which the data say nothing.
    """
    lengths = np.sqrt(np.einsum("ij,ij->i", factor, factor))
    return np.where(null.any(axis=1), np.nan, lengths)


def without_noise(null: np.ndarray) -> np.ndarray:
    """Return null directions of unit columns, with exact zeros for the columns not involved."""
    return null * (abs(null).max(axis=1, initial=0) > _ALIASED)[:, None]


def with_intercept(
    directions: np.ndarray, own: np.ndarray | float, origin: np.ndarray
) -> np.ndarray:
    """Append how far each direction moves the intercept, given how far it moves it at `origin`."""
    moves = own - origin @ directions
    is_noise = abs(moves) <= 1e-9 * (abs(own) + abs(origin) @ abs(directions))
    return np.vstack([directions, np.where(is_noise, 0, moves)])


def likelihood_errors(hessian: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return the standard errors, a row for each output, from the Hessian of a log-likelihood."""
    scales = np.sqrt(hessian.diagonal())
    scales[scales == 0] = 1
    values, vectors = linalg.eigh(hessian / scales / scales[:, None], driver="evd")
    is_known, n_outputs = values > 1e-13 * values[-1], len(hessian) // (len(origin) + 1)
    factor = vectors[:, is_known] / np.sqrt(values[is_known]) / scales[:, None]
    null = without_noise(vectors[:, ~is_known]) / scales[:, None]

    def output(k: int) -> np.ndarray:
        own = (part[k::n_outputs] for part in (factor, null))
        return spreads(*(with_intercept(part[:-1], part[-1], origin) for part in own))

    return np.array([output(k) for k in range(n_outputs)])
