"""Probabilities from one temperature (Guo et al., 2017), which cannot reorder the classes."""

from collections.abc import Sequence

import numpy as np

from fastml._algorithms.svm.block import Matrix
from fastml._algorithms.svm.committee import Committee
from fastml._algorithms.svm.dual import Settings
from fastml._algorithms.svm.pairs import train_pairs
from fastml._runtime.progress import Advance

FOLDS = 5
_LOG_RANGE = 9.0  # of the temperature, either side of one
_BISECTIONS = 16
_BATCH_CELLS = 1 << 22


def class_scores(committee: Committee, sums: np.ndarray) -> np.ndarray:
    """Return a score for each row and class. Two classes' scores differ by the machine's value."""
    votes = committee.votes(sums)
    return votes.margins.T / 2 if len(sums) == 1 else votes.scores()


def log_probabilities(scores: np.ndarray, temperature: float) -> np.ndarray:
    """Return the logarithm of the softmax of each row."""
    logits = (scores - scores.max(axis=1, keepdims=True)) / temperature
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def held_out_scores(
    matrix: Matrix,
    members: Sequence[np.ndarray],
    codes: np.ndarray,
    costs: np.ndarray,
    settings: Settings,
    advance: Advance,
    seed: int,
) -> np.ndarray:
    """Return each row's scores from machines trained without it, in stratified folds.

    The only row of a class is never held out, and its scores are all zero.
    """
    rng, folds = np.random.default_rng(seed), np.full(codes.size, -1)
    shuffled = [rng.permutation(rows) for rows in members if rows.size > 1]
    order = np.concatenate([np.empty(0, np.intp), *shuffled])
    folds[order] = np.arange(order.size) % FOLDS
    scores = np.zeros((codes.size, len(members)))
    for fold in range(min(FOLDS, order.size)):
        kept = [rows[folds[rows] != fold] for rows in members]
        machines = train_pairs(matrix, kept, costs, settings, advance)
        committee, held_out = Committee.of(machines, codes), np.flatnonzero(folds == fold)
        n_batches = 1 + held_out.size * committee.intercepts.size // _BATCH_CELLS
        for rows in np.array_split(held_out, n_batches):
            sums = committee.sums(matrix.gram, rows)
            if matrix.vast:
                sums += np.einsum("ij,kj->ik", machines.offsets, matrix.vast.values[rows])
            scores[rows] = class_scores(committee, sums)
    return scores


def fit_temperature(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """Return the temperature of least weighted log loss.

    As in Platt's method, a row's class gets a target just short of one, so that flawless scores
    still have a finite answer. The loss is convex in the inverse temperature.
    """
    own = scores[np.arange(codes.size), codes]
    n_rivals = scores.shape[1] - 1
    doubt = 1 / (np.count_nonzero(weights) + 2) / n_rivals
    wanted = own - doubt * (scores.shape[1] * own - scores.sum(axis=1))
    low, high = -_LOG_RANGE, _LOG_RANGE
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        expected = (np.exp(log_probabilities(scores, np.exp(middle))) * scores).sum(axis=1)
        low, high = (middle, high) if (weights * (expected - wanted)).sum() > 0 else (low, middle)
    return float(np.exp((low + high) / 2))
