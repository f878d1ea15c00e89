"""Trained machines in LIBSVM's layout: their values and their votes."""

from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.gram import Gram, Groups
from fastml._kernels.svm.pairs import Machines
from fastml._kernels.svm.votes import count_votes
from fastml._runtime.pool import run_blocks

_SCREENING_NS = 1e6  # less work than this is done in float64 at once


class Votes(NamedTuple):
    """For each class and row: the machines surely won and lost, and the sum of their values."""

    wins: np.ndarray
    losses: np.ndarray
    margins: np.ndarray

    def scores(self) -> np.ndarray:
        """Return the wins of each row and class, plus under a third of a vote to break ties."""
        return np.ascontiguousarray((self.wins + self.margins / (3 * (abs(self.margins) + 1))).T)


class Committee(NamedTuple):
    """Machines in LIBSVM's layout, as columns of a kernel matrix.

    Support vectors are grouped by class, and each has a coefficient against every other class. A
    machine's value is positive for the first of its two classes; but as in scikit-learn, a lone
    machine's is positive for the second. Without classes there is one group and one machine.
    """

    columns: np.ndarray
    n_support: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def of(cls, machines: Machines, codes: np.ndarray | None = None) -> Self:
        """Lay out solved machines. `codes` has each row's class."""
        support = np.flatnonzero(machines.coefficients.any(axis=0))
        n_support = np.array([support.size])
        if codes is not None:
            support = support[np.argsort(codes[support], kind="stable")]
            n_support = np.bincount(codes[support], minlength=len(machines.coefficients) + 1)
        coefficients = machines.coefficients.take(support, axis=1)
        return cls(support, n_support.astype(np.int32), coefficients, machines.intercepts)

    def owners(self) -> np.ndarray:
        """Return the machine to which each coefficient belongs."""
        return _machine_numbers(self.n_support.size).repeat(self.n_support, axis=0).T

    def normals(self, vectors: Any) -> Any:
        """Return each machine's weighted sum of the support vectors: sparse if they are."""
        used = self.coefficients.nonzero()
        places, shape = (self.owners()[used], used[1]), (self.intercepts.size, self.columns.size)
        return sparse.coo_array((self.coefficients[used], places), shape) @ vectors

    def sums(self, gram: Gram, rows: np.ndarray | None, dtype: type = np.float64) -> np.ndarray:
        """Return each machine's value for each row, without its intercept."""
        groups = None
        if self.intercepts.size > 1:
            starts = np.zeros(self.n_support.size + 1, np.intp)
            starts[1:] = self.n_support.cumsum()
            groups = Groups(starts, _machine_numbers(self.n_support.size))
        return gram.product(self.coefficients, rows, self.columns, dtype, groups)

    def votes(self, sums: np.ndarray, doubts: tuple[np.ndarray, np.ndarray] | None = None) -> Votes:
        """Count the votes. `doubts` bounds the errors of the sums, as `count_votes` describes."""
        n_machines, n_rows = sums.shape
        bounds = doubts or (np.zeros((2, n_machines)), np.zeros(n_rows))
        votes = Votes(*np.zeros((3, self.n_support.size, n_rows)))
        terms = (-sums, -self.intercepts) if n_machines == 1 else (sums, self.intercepts)
        count = partial(count_votes, *map(np.ascontiguousarray, terms), *bounds)
        run_blocks(lambda start, stop: count(start, stop, *votes), n_rows, n_machines / 2)
        return votes

    def elect(self, sums: np.ndarray) -> np.ndarray:
        """Return the class with most votes for each row; a tie goes to the first."""
        if len(sums) == 1:
            return (sums[0] + self.intercepts[0] > 0).astype(np.intp)
        return self.votes(sums).wins.argmax(axis=0)

    def winners(self, gram: Gram) -> np.ndarray:
        """Return `elect(sums(gram))`, sooner.

        Float32 settles most rows. Those that its error bound leaves open are redone in float64.
        """
        is_long = gram.shape[0] * gram.shape[1] * gram.entry_ns > _SCREENING_NS
        errors = gram.single_errors() if is_long and gram.shape[0] > 32 else None
        if errors is None or not 1e-15 < (sizes := abs(self.coefficients)).max() < 1e15:
            return self.elect(self.sums(gram, None))
        n_classes, owners = self.n_support.size, self.owners().ravel()
        parts = sizes * errors[1], sizes
        doubts = np.array([np.bincount(owners, x.ravel(), self.intercepts.size) for x in parts])
        wins, losses, _ = self.votes(self.sums(gram, None, np.float32), (doubts, errors[0]))
        winners = wins.argmax(axis=0)
        n_contenders = (n_classes - 1 - losses >= wins.max(axis=0)).sum(axis=0)
        close = np.flatnonzero(n_contenders > 1)
        winners[close] = self.elect(self.sums(gram, close))
        return winners


@cache
def class_pairs(n_classes: int) -> np.ndarray:
    """Return each machine's two classes, first the one for which it is positive."""
    return np.array(
        [[1, 0]] if n_classes == 2 else np.transpose(np.triu_indices(n_classes, 1)), order="C"
    )


@cache
def _machine_numbers(n_classes: int) -> np.ndarray:
    """Return the machine of each class (a row) against each of the others."""
    first, second = np.triu_indices(n_classes, 1)
    numbers = np.zeros((n_classes, max(n_classes - 1, 1)), np.intp)
    numbers[first, second - 1] = numbers[second, first] = np.arange(first.size)
    return numbers
