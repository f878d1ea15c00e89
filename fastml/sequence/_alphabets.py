"""Codes for the tokens on both sides of a comparison, equal where the tokens are."""

from collections.abc import Set
from typing import Any

import numpy as np

from fastml._algorithms.sequence.coded import Coded, from_arrays, read
from fastml._protocol.tokens import as_sequences, as_tokens, encode, listed

Alphabet = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The vocabulary, and the codes in it of the tokens on the left and on the right."""


def are_text(a: Any, b: Any) -> bool:
    """Return whether both sequences are strings."""
    return isinstance(a, str) and isinstance(b, str)


def pair_alphabet(a: Any, b: Any) -> Alphabet:
    """Return the alphabet of two sequences."""
    if isinstance(a, Set) or isinstance(b, Set):
        raise TypeError("a and b must be strings, lists or arrays; a set has no order.")
    return _joint_alphabet(as_tokens(a, "a"), as_tokens(b, "b"), "a or b")


def coded_pair(alphabet: Alphabet) -> Coded:
    """Return the two sequences of a `pair_alphabet`."""
    vocabulary, a, b = alphabet
    offsets = np.array([0, len(a), len(a) + len(b)])
    return from_arrays(np.concatenate([a, b]), offsets, len(vocabulary))


def read_all(A: Any, B: Any, needs_alphabet: bool) -> tuple[Coded, int, int, Any]:
    """Return A's sequences followed by B's if any, how many each has, and perhaps the alphabet."""
    if not needs_alphabet:
        rows, columns = _members(A), () if B is None else _members(B)
        if coded := read(rows, columns):
            return coded, len(rows), len(rows if B is None else columns), None
    left = as_sequences(A, "A")
    right = left if B is None else as_sequences(B, "B")
    vocabulary, codes, more = alphabet = _joint_alphabet(left.values, right.values, "A or B")
    offsets = left.offsets
    if B is not None:
        offsets = np.concatenate([offsets, right.offsets[1:] + len(codes)])
        codes = np.concatenate([codes, more])
    coded = from_arrays(codes, offsets, len(vocabulary))
    return coded, len(left.offsets) - 1, len(right.offsets) - 1, alphabet


def _members(sequences: Any) -> Any:
    """Return a column's members as a list, and anything else as it is."""
    is_column = getattr(sequences, "ndim", 0) == 1 and hasattr(sequences, "tolist")
    return sequences.tolist() if is_column else sequences


def _joint_alphabet(a: np.ndarray, b: np.ndarray, name: str) -> Alphabet:
    """Return the alphabet of two arrays of tokens."""
    if a is b:
        vocabulary, codes = encode(a, name)
        return vocabulary, codes, codes
    if a.dtype.kind != b.dtype.kind:  # NumPy would make 1 equal "1", and round large integers
        a, b = _as_objects(a, name), _as_objects(b, name)
    vocabulary, codes = encode(np.concatenate([a, b]), name)
    return vocabulary, codes[: len(a)], codes[len(a) :]


def _as_objects(tokens: np.ndarray, name: str) -> np.ndarray:
    """Unlike `astype(object)`, keep times as times, and the null character."""
    vocabulary, codes = encode(tokens, name)
    return np.fromiter(listed(vocabulary), object, len(vocabulary))[codes]
