"""Each way to compare sequences, as the gains and costs of one maximisation."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastml._algorithms.sequence.alignment import Scheme
from fastml._protocol.parameters import CALLABLE, NONE, Rule, instance, real
from fastml._protocol.tokens import listed
from fastml._runtime.memory import require_memory
from fastml.sequence._alphabets import Alphabet

Prices = Mapping[Any, float] | Callable[..., float]

_HUGE = 1e100  # sums stay finite
_NUMBER, _COST, _PENALTY = real(-_HUGE, _HUGE), real(0, _HUGE), real(-_HUGE, 0)
_PRICES = instance("a dict", Mapping) | CALLABLE
_SUBSTITUTION, _OPTIONAL_PRICES = _COST | _PRICES, _PRICES | NONE


def edit_scheme(
    alphabet: Alphabet, insertion: float, deletion: float, substitution: float | Prices
) -> Scheme:
    """Return the scheme whose score is minus the edit distance."""
    _COST.check("insertion", insertion)
    _COST.check("deletion", deletion)
    _SUBSTITUTION.check("substitution", substitution)
    gaps = float(deletion), float(insertion)
    if not (callable(substitution) or isinstance(substitution, Mapping)):
        return Scheme(0.0, -float(substitution), *gaps)
    cost = _pair_prices("substitution", substitution, 0, 1)
    table = _table("substitution", alphabet, lambda x, y: 0 if x == y else cost(x, y), _COST)
    return Scheme(0.0, 0.0, *gaps, table=-table)


def subsequence_scheme(alphabet: Alphabet, weights: Prices | None) -> Scheme:
    """Return the scheme whose score is the length, or weight, of a common subsequence."""
    _OPTIONAL_PRICES.check("weights", weights)
    if weights is None:
        return Scheme(1.0, -1.0, 0.0, 0.0)
    weigh = weights if callable(weights) else lambda token: weights.get(token, 1)
    table = _empty_table("weights", alphabet[0])
    table.fill(-1)
    for code, token in enumerate(listed(alphabet[0])):
        _COST.check(f"The weight of {token!r}", weight := weigh(token))
        table[code, code] = weight
    return Scheme(0.0, 0.0, 0.0, 0.0, table=table)


def local_scheme(
    alphabet: Alphabet,
    match: float,
    mismatch: float,
    gap: float,
    gap_opening: float,
    scores: Prices | None,
) -> Scheme:
    """Return the scheme of a local alignment."""
    _COST.check("match", match)
    for name, penalty in ("mismatch", mismatch), ("gap", gap), ("gap_opening", gap_opening):
        _PENALTY.check(name, penalty)
    _OPTIONAL_PRICES.check("scores", scores)
    table = None
    if scores is not None:
        table = _table("scores", alphabet, _pair_prices("scores", scores, match, mismatch), _NUMBER)
    gaps = -float(gap), -float(gap), -float(gap_opening)
    return Scheme(float(match), float(mismatch), *gaps, is_local=True, table=table)


def _pair_prices(name: str, prices: Prices, same: float, other: float) -> Callable[..., float]:
    if callable(prices):
        return prices
    for key in prices:
        if not (isinstance(key, tuple) and len(key) == 2):
            raise ValueError(f"{name} must have pairs as keys, such as ('a', 'b'); got {key!r}.")
    return lambda x, y: prices.get((x, y), prices.get((y, x), same if x == y else other))


def _table(name: str, alphabet: Alphabet, price: Callable[..., float], rule: Rule) -> np.ndarray:
    """Return the price of each pair of tokens that can meet."""
    tokens, table = listed(alphabet[0]), _empty_table(name, alphabet[0])
    left, right = (np.flatnonzero(np.bincount(codes)).tolist() for codes in alphabet[1:])
    for i in left:
        row = [price(tokens[i], tokens[j]) for j in right]
        for j, value in zip(right, row, strict=True):
            if not rule.accepts(value):
                rule.check(f"{name} for {(tokens[i], tokens[j])!r}", value)
        table[i, right] = row
    return table


def _empty_table(name: str, vocabulary: np.ndarray) -> np.ndarray:
    size = len(vocabulary)
    what = f"A table of {name} for {size:,} distinct tokens"
    require_memory(32 * size**2, what, "Give all tokens the same costs, or merge rare ones.")
    return np.zeros((size, size))
