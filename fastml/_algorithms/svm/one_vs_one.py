"""A machine for each pair of classes: training them, laying them out, and counting their votes."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastml._algorithms.gram import Gram, Groups
from fastml._algorithms.svm.block import Matrix
from fastml._algorithms.svm.dual import Settings
from fastml._algorithms.svm.problems import Machine, classification, solve_all
from fastml._kernels.svm.votes import count_votes
from fastml._runtime.pool import run_blocks
from fastml._runtime.progress import Advance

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
    machine's is positive for the second.
    """

    columns: np.ndarray
    n_support: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    def sums(self, gram: Gram, rows: np.ndarray | None, dtype: type = np.float64) -> np.ndarray:
        """Return each machine's value for each row, without its intercept."""
        starts = np.concatenate([[0], np.cumsum(self.n_support)])
        outputs = _machine_numbers(self.n_support.size)
        groups = Groups(starts, outputs) if len(outputs) > 2 else None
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

    def winners(self, gram: Gram) -> np.ndarray:
        """Return the class with most votes for each row; a tie goes to the first.

        Float32 settles most rows. Those that its error bound leaves open are redone in float64.
        """
        is_long = gram.shape[0] * gram.shape[1] * gram.entry_ns > _SCREENING_NS
        errors = gram.single_errors() if is_long and gram.shape[0] > 32 else None
        sizes = None if errors is None else abs(self.coefficients)
        if errors is None or sizes is None or not 1e-15 < sizes.max() < 1e15:
            return self.votes(self.sums(gram, None)).wins.argmax(axis=0)
        n_classes = self.n_support.size
        owners = _machine_numbers(n_classes).repeat(self.n_support, axis=0).T.ravel()
        doubts = np.array(
            [
                np.bincount(owners, w.ravel(), self.intercepts.size)
                for w in (sizes * errors[1], sizes)
            ]
        )
        wins, losses, _ = self.votes(self.sums(gram, None, np.float32), (doubts, errors[0]))
        winners = wins.argmax(axis=0)
        n_contenders = (n_classes - 1 - losses >= wins.max(axis=0)).sum(axis=0)
        close = np.flatnonzero(n_contenders > 1)
        winners[close] = self.votes(self.sums(gram, close)).wins.argmax(axis=0)
        return winners


@cache
def _machine_numbers(n_classes: int) -> np.ndarray:
    """Return the machine of each class (a row) against each of the others."""
    first, second = np.triu_indices(n_classes, 1)
    numbers = np.empty((n_classes, n_classes - 1), np.intp)
    numbers[first, second - 1] = numbers[second, first] = np.arange(first.size)
    return numbers


def train_pairs(
    matrix: Matrix,
    members: Sequence[np.ndarray],
    costs: np.ndarray,
    settings: Settings,
    advance: Advance,
) -> list[Machine]:
    """Return a machine for each pair of classes, given each class's rows."""
    pairs = combinations(members[::-1] if len(members) == 2 else members, 2)
    problems = [partial(classification, *pair, costs) for pair in pairs]
    most_rows = sum(sorted(map(len, members))[-2:])
    return solve_all(matrix, problems, most_rows, settings, advance)


def lay_out(machines: Sequence[Machine], codes: np.ndarray, n_classes: int) -> Committee:
    """Return the committee of machines that `train_pairs` gave. `codes` has each row's class."""
    rows = np.concatenate([machine.support for machine in machines])
    support = np.flatnonzero(np.bincount(rows, minlength=1))
    support = support[np.argsort(codes[support], kind="stable")]
    places = np.empty(codes.size, np.intp)
    places[support] = np.arange(support.size)

    pair_sums = np.array([sum(pair) for pair in combinations(range(n_classes), 2)])
    own = codes[rows]
    rival = pair_sums.repeat([machine.support.size for machine in machines]) - own
    coefficients = np.zeros((n_classes - 1, support.size))
    weights = np.concatenate([machine.weights for machine in machines])
    coefficients[rival - (rival > own), places[rows]] = weights
    n_support = np.bincount(codes[support], minlength=n_classes).astype(np.int32)
    return Committee(support, n_support, coefficients, np.array([m.intercept for m in machines]))
