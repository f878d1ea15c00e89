"""Three ways to compare two sequences, and their all-pairs form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.sequence.alignment import Scheme, align_pair, score_all, score_pair
from fastml._algorithms.sequence.coded import Coded, read
from fastml._algorithms.sequence.unit_costs import compare_all, unit_alignment, unit_distance
from fastml._protocol.estimator import with_jobs
from fastml._protocol.parameters import BOOLEAN
from fastml._protocol.tokens import listed
from fastml._runtime.memory import require_memory
from fastml.sequence._alphabets import are_text, coded_pair, pair_alphabet, read_all
from fastml.sequence._result import Alignment
from fastml.sequence._schemes import Prices, edit_scheme, local_scheme, subsequence_scheme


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
        `len(a) * len(b)` bytes, or a 300th of that with the default costs.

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
    if _are_unit_costs(insertion, deletion, substitution):
        if return_alignment is False:
            pair = read((a, b)) or coded_pair(pair_alphabet(a, b))
            return unit_distance(pair, substitution)  # type: ignore[arg-type]
        if return_alignment is True and substitution == 1:
            pair, a, b, _ = _read_pair(a, b, None)
            return Alignment(*unit_alignment(pair, 1), a, b)
    pair, a, b, alphabet = _read_pair(a, b, substitution)
    scheme = edit_scheme(alphabet, insertion, deletion, substitution)
    return _compare(pair, a, b, scheme, -1, return_alignment)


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
        pair = read((a, b)) or coded_pair(pair_alphabet(a, b))
        return (pair.n_tokens - unit_distance(pair, 2)) // 2
    pair, a, b, alphabet = _read_pair(a, b, weights)
    if return_alignment is True and weights is None:
        distance, moves = unit_alignment(pair, 2)
        return Alignment((pair.n_tokens - distance) // 2, moves, a, b)
    return _compare(pair, a, b, subsequence_scheme(alphabet, weights), 1, return_alignment)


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
    pair, a, b, alphabet = _read_pair(a, b, scores)
    scheme = local_scheme(alphabet, match, mismatch, gap, gap_opening, scores)
    return _compare(pair, a, b, scheme, 1, return_alignment)


_SURELY_FITS = 100_000  # pairs; wording a refusal takes as long as comparing a thousand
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
    is_edit, is_unit = measure is edit_distance, measure is not local_alignment
    if costs or not is_unit:
        costs = _with_defaults(measure, costs)
        is_unit = _are_unit_costs(**costs) if is_edit else costs.get("weights", {}) is None
    coded, m, n, alphabet = read_all(A, B, any(map(_names_tokens, costs.values())))
    if m * n > _SURELY_FITS:
        require_memory(8.0 * m * n, f"A {m:,} x {n:,} matrix", "Pass a few rows of A at a time.")
    scheme = None if is_unit else _SCHEMES[measure](alphabet, **costs)
    first, out = 0 if B is None else m, np.empty((m, n))
    if m * n and scheme:
        with_jobs(n_jobs, score_all, coded, first, scheme, -1 if is_edit else 1, out)
    elif m * n:
        substitution = costs.get("substitution", 1 if is_edit else 2)
        with_jobs(n_jobs, compare_all, coded, first, substitution, not is_edit, out)
    return out


def _with_defaults(measure: Callable[..., Any], costs: dict[str, Any]) -> dict[str, Any]:
    defaults = dict(measure.__kwdefaults__ or {})
    del defaults["return_alignment"]
    if unknown := costs.keys() - defaults.keys():
        raise TypeError(f"{min(unknown)} is not among this measure's costs: {', '.join(defaults)}.")
    return defaults | costs


def _are_unit_costs(insertion: Any, deletion: Any, substitution: Any) -> bool:
    are_whole = type(insertion) is type(deletion) is type(substitution) is int
    return are_whole and insertion == deletion == 1 and substitution in (1, 2)


def _names_tokens(cost: Any) -> bool:
    """Return whether a cost may be a dict or a function, which needs the alphabet."""
    return cost is not None and type(cost) is not int and type(cost) is not float


def _read_pair(a: Any, b: Any, cost: Any) -> tuple[Coded, Any, Any, Any]:
    """Return the codes, both sequences as strings or both as lists, and perhaps the alphabet."""
    if not _names_tokens(cost) and (pair := read((a, b))):
        return pair, a, b, None
    vocabulary, left, right = alphabet = pair_alphabet(a, b)
    if not are_text(a, b):
        a, b = listed(vocabulary[left]), listed(vocabulary[right])
    return coded_pair(alphabet), a, b, alphabet


def _compare(pair: Coded, a: Any, b: Any, scheme: Scheme, sign: int, aligned: bool) -> Any:
    BOOLEAN.check("return_alignment", aligned)
    number = int if all(map(float.is_integer, scheme.numbers())) else float
    if not aligned:
        return number(score_pair(pair, scheme, sign))
    score, moves, i, j = align_pair(pair, scheme, sign)
    return Alignment(number(score), moves, a, b, i, j)
