"""Three ways to compare two sequences, and their all-pairs form."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from fastml._algorithms.sequence.alignment import Coded, Scheme, align_pair, score_all, score_pair
from fastml._algorithms.sequence.unit_costs import common_length, compare_all, unit_distance
from fastml._protocol.estimator import with_jobs
from fastml._protocol.parameters import BOOLEAN
from fastml._protocol.tokens import as_sequences, listed
from fastml._runtime.memory import require_memory
from fastml.sequence._alphabets import (
    Alphabet,
    are_text,
    joint_alphabet,
    joint_codes,
    pair_alphabet,
    pair_codes,
)
from fastml.sequence._schemes import Prices, edit_scheme, local_scheme, subsequence_scheme


@dataclass(frozen=True)
class Alignment:
    """Two sequences set side by side. `print` shows them as two rows.

    Attributes
    ----------
    score : int or float
        What the function returns when no alignment is asked for.
    positions : list of (i, j)
        The columns of the alignment: `a[i]` stands opposite `b[j]`. None marks a gap.
    pairs : list of (x, y)
        The tokens at those positions.
    common : str or list
        The tokens that stand opposite their equals.
    """

    score: float
    positions: list[tuple[int | None, int | None]]
    pairs: list[tuple[Any, Any]]
    common: str | list[Any]

    def __str__(self) -> str:
        columns = [["-" if token is None else str(token) for token in pair] for pair in self.pairs]
        space = "" if isinstance(self.common, str) else " "
        rows = ([pair[side].ljust(max(map(len, pair))) for pair in columns] for side in (0, 1))
        return "\n".join(map(space.join, rows))


def edit_distance(
    a: Any,
    b: Any,
    *,
    insertion: float = 1,
    deletion: float = 1,
    substitution: float | Prices = 1,
    return_alignment: bool = False,
) -> Any:
    """Return the least cost of the edits that turn `a` into `b` (the Levenshtein distance).

    Parameters
    ----------
    a, b : str or sequence of hashable tokens
    insertion, deletion : float, default=1
        The cost of adding a token of `b`, and of dropping one of `a`.
    substitution : float, dict or callable, default=1
        The cost of replacing a token x by a different token y: one number, `substitution[x, y]`
        or `substitution(x, y)`. A dict's entry serves both directions unless both are listed, and
        an unlisted pair costs 1.
    return_alignment : bool, default=False
        Return an `Alignment`, with `score`, `positions`, `pairs` and `common`. This takes
        `len(a) * len(b)` bytes.

    Returns
    -------
    int, float or Alignment
        The distance is an integer if the costs are whole numbers.

    Examples
    --------
    >>> from fastml.sequence import edit_distance
    >>> edit_distance("kitten", "sitting")
    3
    >>> print(edit_distance("kitten", "sitting", return_alignment=True))
    kitten-
    sitting
    """
    if return_alignment is False and _are_unit_costs(insertion, deletion, substitution):
        return unit_distance(*pair_codes(a, b), cast(int, substitution))
    alphabet = pair_alphabet(a, b)
    scheme = edit_scheme(alphabet, insertion, deletion, substitution)
    return _compare(alphabet, scheme, -1, return_alignment, are_text(a, b))


def longest_common_subsequence(
    a: Any, b: Any, *, weights: Prices | None = None, return_alignment: bool = False
) -> Any:
    """Return the most tokens that `a` and `b` have in the same order, adjacent or not.

    Parameters
    ----------
    a, b : str or sequence of hashable tokens
    weights : dict or callable, optional
        What each token counts for, by default 1. The heaviest common subsequence is then found.
    return_alignment : bool, default=False
        Return an `Alignment`, as `edit_distance` does. Its `common` is the subsequence.

    Returns
    -------
    int, float or Alignment

    Examples
    --------
    >>> from fastml.sequence import longest_common_subsequence
    >>> longest_common_subsequence("chimpanzee", "human")
    4
    >>> longest_common_subsequence("chimpanzee", "human", return_alignment=True).common
    'hman'
    """
    if return_alignment is False and weights is None:
        return common_length(*pair_codes(a, b))
    alphabet = pair_alphabet(a, b)
    scheme = subsequence_scheme(alphabet, weights)
    return _compare(alphabet, scheme, 1, return_alignment, are_text(a, b))


def local_alignment(
    a: Any,
    b: Any,
    *,
    match: float = 1,
    mismatch: float = -1,
    gap: float = -1,
    gap_opening: float = 0,
    scores: Prices | None = None,
    return_alignment: bool = False,
) -> Any:
    """Return the best score of any stretch of `a` aligned with any stretch of `b`.

    Parameters
    ----------
    a, b : str or sequence of hashable tokens
    match, mismatch : float, default=1 and -1
        The score of two equal tokens, and of two different ones, which cannot be positive.
    gap, gap_opening : float, default=-1 and 0
        A gap of k tokens scores `gap_opening + k * gap`. Neither can be positive.
    scores : dict or callable, optional
        The score of x opposite y, as `scores[x, y]` or `scores(x, y)`. A dict's entry serves both
        directions unless both are listed, and an unlisted pair scores `match` or `mismatch`.
    return_alignment : bool, default=False
        Return an `Alignment` of the two stretches, as `edit_distance` does.

    Returns
    -------
    int, float or Alignment

    Examples
    --------
    >>> from fastml.sequence import local_alignment
    >>> best = local_alignment("TTTGATTACATTT", "CCGATACACC", return_alignment=True)
    >>> best.score, best.positions[0], best.common
    (5, (3, 2), 'GATACA')
    """
    alphabet = pair_alphabet(a, b)
    scheme = local_scheme(alphabet, match, mismatch, gap, gap_opening, scores)
    return _compare(alphabet, scheme, 1, return_alignment, are_text(a, b))


_SCHEMES: dict[Any, Callable[..., Scheme]] = {
    edit_distance: edit_scheme,
    longest_common_subsequence: subsequence_scheme,
    local_alignment: local_scheme,
}


def all_pairs(
    A: Any,
    B: Any = None,
    *,
    measure: Callable[..., Any] = edit_distance,
    n_jobs: int | None = None,
    **costs: Any,
) -> np.ndarray:
    """Compare every sequence of A with every sequence of B.

    Edit distances are ready for any estimator with `metric="precomputed"`.

    Parameters
    ----------
    A, B : iterable of strings or of sequences of tokens
        B is A by default.
    measure : function, default=edit_distance
        `edit_distance`, `longest_common_subsequence` or `local_alignment`.
    n_jobs : int, optional
        The number of threads. None uses every core.
    **costs : dict
        The costs or scores that `measure` takes.

    Returns
    -------
    ndarray of float64, of shape (len(A), len(B))
        Entry (i, j) is `measure(A[i], B[j], **costs)`.

    Examples
    --------
    >>> from fastml.sequence import all_pairs
    >>> all_pairs(["cat", "cart", "dog"])
    array([[0., 1., 3.],
           [1., 0., 4.],
           [3., 4., 0.]])
    """
    if not callable(measure) or measure not in _SCHEMES:
        names = ", ".join(function.__name__ for function in _SCHEMES)
        raise ValueError(f"measure must be one of the functions {names}; got {measure!r}.")
    defaults = dict(measure.__kwdefaults__ or {})
    del defaults["return_alignment"]
    if unknown := costs.keys() - defaults.keys():
        raise TypeError(f"{min(unknown)} is not among this measure's costs: {', '.join(defaults)}.")
    left = as_sequences(A, "A")
    right = left if B is None else as_sequences(B, "B")
    m, n = len(left.offsets) - 1, len(right.offsets) - 1
    require_memory(8.0 * m * n, f"A {m:,} x {n:,} matrix", "Pass a few rows of A at a time.")
    costs, is_edit = defaults | costs, measure is edit_distance
    compare: Callable[..., None]
    if _are_unit_costs(**costs) if is_edit else costs.get("weights", {}) is None:
        a, b, n_codes = joint_codes(left.values, right.values, "A or B")
        substitution = costs.get("substitution", 2)
        compare = partial(compare_all, substitution=substitution, counts_common=not is_edit)
    else:
        vocabulary, a, b = alphabet = joint_alphabet(left.values, right.values, "A or B")
        scheme, n_codes = _SCHEMES[measure](alphabet, **costs), len(vocabulary)
        compare = partial(score_all, scheme=scheme, sign=-1 if is_edit else 1)
    rows, out = Coded(a, left.offsets, n_codes), np.empty((m, n))
    columns = rows if B is None else Coded(b, right.offsets, n_codes)
    if out.size:
        with_jobs(n_jobs, compare, rows, columns, out=out)
    return out


def _are_unit_costs(insertion: Any, deletion: Any, substitution: Any) -> bool:
    are_whole = type(insertion) is type(deletion) is type(substitution) is int
    return are_whole and insertion == deletion == 1 and substitution in (1, 2)


def _compare(alphabet: Alphabet, scheme: Scheme, sign: int, aligned: bool, is_text: bool) -> Any:
    BOOLEAN.check("return_alignment", aligned)
    vocabulary, a, b = alphabet
    number = int if all(map(float.is_integer, scheme.numbers())) else float
    if not aligned:
        return number(score_pair(a, b, len(vocabulary), scheme, sign))
    score, positions = align_pair(a, b, len(vocabulary), scheme, sign)
    x, y = listed(vocabulary[a]), listed(vocabulary[b])
    pairs = [(None if i is None else x[i], None if j is None else y[j]) for i, j in positions]
    common: list[Any] = [left for left, right in pairs if left == right]
    return Alignment(number(score), positions, pairs, "".join(common) if is_text else common)
