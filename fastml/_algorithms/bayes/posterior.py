"""Bayes' rule: from the joint log-probabilities of rows and groups to what users ask for."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._kernels.bayes.densities import WIDTH, find_peaks, to_shares
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import run_blocks

_UNDERFLOW = -700.0
_CACHED_SCORES = 1 << 16

Finish = Callable[[np.ndarray, int], np.ndarray]
"""Given a block of scores and the number of its rows, returns the answers for those rows."""


class Joint(ABC):
    """A model of log p(row, group). Rows are scored a block at a time, which stays in the cache."""

    n_groups: int

    @abstractmethod
    def row_ns(self, X: Any) -> float:
        """Return a guess of the time to score one row."""

    @abstractmethod
    def fill(self, X: Any, start: int, stop: int, scores: np.ndarray) -> None:
        """Set each column of `scores` to the scores of a row; the spare ones to anything finite."""

    def block(self, X: Any, start: int, stop: int) -> np.ndarray:
        """Return the scores of some rows as columns, padded to whole vectors."""
        scores = aligned_empty((self.n_groups, -(-(stop - start) // WIDTH) * WIDTH), np.float64)
        self.fill(X, start, stop, scores)
        return scores

    def scores(self, X: Any) -> np.ndarray:
        """Return log p(row, group)."""

        def checked(scores: np.ndarray, n_rows: int) -> np.ndarray:
            _require_finite(scores.max(axis=0))
            return scores[:, :n_rows].T

        return self._collect(X, checked, np.empty((X.shape[0], self.n_groups)))

    def likeliest(self, X: Any) -> np.ndarray:
        """Return the most probable group of each row."""
        return self._collect(X, lambda s, n: _best(s)[:n], np.empty(X.shape[0], np.intp))

    def posteriors(self, X: Any) -> np.ndarray:
        """Return p(group | row)."""

        def shares(scores: np.ndarray, n_rows: int) -> np.ndarray:
            normalise(scores)
            return scores[:, :n_rows].T

        return self._collect(X, shares, np.empty((X.shape[0], self.n_groups)))

    def log_posteriors(self, X: Any) -> np.ndarray:
        """Return log p(group | row), which is right even where the probability underflows."""

        def log_shares(scores: np.ndarray, n_rows: int) -> np.ndarray:
            peaks, log_totals = normalise(scores.copy())
            return (scores - peaks - log_totals)[:, :n_rows].T

        return self._collect(X, log_shares, np.empty((X.shape[0], self.n_groups)))

    def log_evidence(self, X: Any) -> np.ndarray:
        """Return log p(row)."""
        return self._collect(X, lambda s, n: normalise(s).sum(axis=0)[:n], np.empty(X.shape[0]))

    def _collect(self, X: Any, finish: Finish, out: np.ndarray) -> np.ndarray:
        step = max(_CACHED_SCORES // (self.n_groups * WIDTH), 4) * WIDTH

        def answer(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                last = min(first + step, stop)
                out[first:last] = finish(self.block(X, first, last), last - first)

        # Blocks go back to Python often, so they are made longer than the pool's shortest.
        row_ns = (self.row_ns(X) + self.n_groups + 4) / 4
        run_blocks(answer, X.shape[0], row_ns, multiple_of=WIDTH)
        return out


def normalise(scores: np.ndarray, lowest: float = _UNDERFLOW) -> np.ndarray:
    """Turn a block into posteriors in place, and return two rows whose sum is log p(row)."""
    totals = np.empty((2, scores.shape[1]))
    to_shares(scores, lowest, totals)
    _require_finite(totals)
    np.log(totals[1], out=totals[1])
    return totals


def _best(scores: np.ndarray) -> np.ndarray:
    peaks, groups = np.empty(scores.shape[1]), np.empty(scores.shape[1], np.int64)
    find_peaks(scores, peaks, groups)
    _require_finite(peaks)
    return groups


def log_of(probabilities: Any) -> np.ndarray:
    """Return logarithms, that of zero being minus infinity."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def _require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise ValueError(
            "X has a row whose log-probability overflows in every class or component. "
            "Look for huge values, or for priors that rule out every class seen so far."
        )
