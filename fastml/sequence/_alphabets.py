"""Codes for the tokens on both sides of a comparison, equal where the tokens are."""

from collections.abc import Set
from typing import Any

import numpy as np

from fastml._protocol.tokens import as_tokens, encode, listed

Alphabet = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The vocabulary, and the codes in it of the tokens on the left and on the right."""

_FEW_POINTS = 0x800  # Latin, Greek, Cyrillic, Hebrew and Arabic lie below


def are_text(a: Any, b: Any) -> bool:
    """Return whether both sequences are strings."""
    return isinstance(a, str) and isinstance(b, str)


def pair_codes(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """Return `joint_codes` of two sequences, by a shorter way for ASCII."""
    if are_text(a, b) and a.isascii() and b.isascii():
        return np.frombuffer(a.encode(), np.uint8), np.frombuffer(b.encode(), np.uint8), 128
    return joint_codes(*_pair_tokens(a, b))


def pair_alphabet(a: Any, b: Any) -> Alphabet:
    """Return the alphabet of two sequences."""
    return joint_alphabet(*_pair_tokens(a, b))


def _pair_tokens(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray, str]:
    if isinstance(a, Set) or isinstance(b, Set):
        raise TypeError("a and b must be strings, lists or arrays; a set has no order.")
    return as_tokens(a, "a"), as_tokens(b, "b"), "a or b"


def joint_codes(a: np.ndarray, b: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray, int]:
    """Return codes and a bound on them. The letters of most alphabets serve as their own."""
    if a.dtype == b.dtype == "<U1":
        points = [np.ascontiguousarray(letters).view(np.int32) for letters in (a, b)]
        if (last := max(int(side.max(initial=0)) for side in points)) < _FEW_POINTS:
            return points[0], points[1], last + 1
    vocabulary, a, b = joint_alphabet(a, b, name)
    return a, b, len(vocabulary)


def joint_alphabet(a: np.ndarray, b: np.ndarray, name: str) -> Alphabet:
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
