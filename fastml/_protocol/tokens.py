"""Tokens are hashable values of any type: items, states, ids. Kernels see them as int32 codes."""

from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from fastml._protocol.state import require
from fastml._protocol.targets import is_missing
from fastml._runtime.memory import require_int32


class Ragged(NamedTuple):
    """Sequence i is values[offsets[i]:offsets[i + 1]]."""

    values: np.ndarray
    offsets: np.ndarray


def as_tokens(values: Any, name: str) -> np.ndarray:
    """Return a string's characters, or the members of a list, array or series, as a 1-D array."""
    if isinstance(values, str):
        return np.frombuffer(values.encode("utf-32-le", "surrogatepass"), "<U1")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop them or fill them in.")
    if hasattr(values, "__array__"):
        if (array := np.asarray(values)).ndim != 1:
            raise ValueError(f"{name} must have one dimension; got the shape {array.shape}.")
        return array.astype(object) if array.dtype == "U1" and "" in array else array
    if not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a string, list or array; got {values!r:.60}.")
    return np.fromiter(values, object)


def as_column(values: Any, name: str) -> Any:
    """Return tokens for `encode` and `find` alone. pandas' text and categories stay its arrays."""
    is_extended = hasattr(values, "factorize") and not isinstance(values.dtype, np.dtype)
    return getattr(values, "array", values) if is_extended else as_tokens(values, name)


def as_sequences(sequences: Any, name: str, *, ordered: bool = True) -> Ragged:
    """Join sequences end to end. Unless `ordered`, they may be sets, but not strings."""
    kinds = "strings or lists" if ordered else "lists or sets"
    advice = f"{name} must be a list of {kinds}. Put a single one in brackets"
    if isinstance(sequences, str | bytes | Mapping) or not isinstance(sequences, Iterable):
        raise TypeError(f"{advice}; got {sequences!r:.60}.")
    is_frame = hasattr(sequences, "columns")
    if is_frame and len(sequences.columns) == 1:  # type: ignore[attr-defined]
        raise ValueError(f"{name} is a frame of one column. Pass the column itself.")
    sequences = np.asarray(sequences) if is_frame else sequences
    if type(sequences) is np.ndarray and sequences.ndim == 2:
        offsets = np.arange(len(sequences) + 1) * sequences.shape[1]
        return Ragged(as_tokens(sequences.ravel(), name), offsets)
    members = list(sequences)
    types = set(map(type, members))
    for kind in types:
        if issubclass(kind, Set if ordered else str | bytes) or not hasattr(kind, "__len__"):
            raise TypeError(f"{advice}; it holds a {kind.__name__}.")
    offsets = np.zeros(len(members) + 1, np.int64)
    np.fromiter(map(len, members), np.int64, len(members)).cumsum(out=offsets[1:])
    if all(issubclass(kind, str) for kind in types):
        return Ragged(as_tokens("".join(members), name), offsets)
    if types == {np.ndarray} and len({member.dtype for member in members}) == 1:
        return Ragged(as_tokens(np.concatenate(members), name), offsets)
    return Ragged(np.fromiter(chain.from_iterable(members), object, offsets[-1]), offsets)


def encode(tokens: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct tokens, sorted if they can be, and each token's place among them."""
    if not isinstance(tokens, np.ndarray):  # from `as_column`: it makes no object for each token
        places, distinct = tokens.factorize(use_na_sentinel=False)
        vocabulary, codes = encode(as_tokens(distinct, name), name)
        return vocabulary, codes.take(places)
    if tokens.dtype == "<U1":
        points, codes = _encode_numbers(tokens.view("<u4"))
        return np.fromiter(map(chr, points.tolist()), object), codes
    if tokens.dtype.kind in "biufmM":
        vocabulary, codes = _encode_numbers(tokens)
    else:
        vocabulary, codes = _encode_objects(tokens.tolist(), name)
    if _has_missing(vocabulary):
        raise ValueError(f"{name} has missing values (None or NaN). Drop them or fill them in.")
    require_int32(len(vocabulary), f"distinct values in {name}")
    return vocabulary, codes


def _has_missing(tokens: np.ndarray) -> bool:
    if tokens.dtype != object:
        return tokens.dtype.kind not in "biu" and bool((tokens != tokens).any())
    return set(map(type, tokens)) != {str} and any(map(is_missing, tokens))


def _encode_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if numbers.dtype.kind in "biu" and numbers.size:
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < 4 * numbers.size + 1024 and high < 2**63:  # marking beats sorting
            places = np.subtract(numbers, low, dtype=np.intp, casting="unsafe")
            is_present = np.zeros(high - low + 1, bool)
            is_present[places] = True
            vocabulary = (is_present.nonzero()[0] + low).astype(numbers.dtype)
            return vocabulary, (is_present.cumsum(dtype=np.int32) - 1).take(places)
    vocabulary, codes = np.unique(numbers, return_inverse=True)
    return vocabulary, codes.astype(np.int32)


def _encode_objects(tokens: list[Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    try:
        distinct = list(dict.fromkeys(tokens))
    except TypeError as error:
        raise TypeError(f"{name} must hold strings, numbers or tuples; {error}.") from None
    if (kinds := set(map(type, distinct))) not in ({str}, {int}):
        distinct = list(map(_plain, distinct))
        kinds = set(map(type, distinct))
    with suppress(TypeError):
        distinct = sorted(distinct)
    code_of = dict(zip(distinct, count()))
    codes = np.fromiter(map(code_of.__getitem__, tokens), np.int32, len(tokens))
    are_int64 = kinds == {int} and max(map(abs, distinct)) < 2**63
    dtype = kinds.pop() if are_int64 or kinds in ({bool}, {float}) else object
    return np.fromiter(distinct, dtype, len(distinct)), codes


def _plain(token: Any) -> Any:
    return token.item() if isinstance(token, np.generic) and token.dtype.kind in "biufU" else token


def listed(tokens: np.ndarray) -> list[Any]:
    """Return tokens as Python values. Times stay NumPy's, which `tolist` may turn into integers."""
    return list(tokens) if tokens.dtype.kind in "mM" else tokens.tolist()


def find(vocabulary: np.ndarray, tokens: Any, name: str) -> np.ndarray:
    """Return each token's place in a vocabulary, or -1 where it has none."""
    are_whole = type(tokens) is np.ndarray and vocabulary.dtype.kind == tokens.dtype.kind == "i"
    is_worth_a_table = are_whole and 0 < len(vocabulary) <= len(tokens)
    if is_worth_a_table and (places := _look_up(vocabulary, tokens)) is not None:
        return places
    distinct, codes = encode(tokens, name)
    if vocabulary.dtype == distinct.dtype or vocabulary.dtype.kind == distinct.dtype.kind == "i":
        with suppress(TypeError):  # bisection spares making a dict of a large vocabulary
            places = vocabulary[:-1].searchsorted(distinct).astype(np.int32)
            is_found = vocabulary[places] == distinct
            if is_found.all() or (vocabulary[:-1] < vocabulary[1:]).all():
                return np.where(is_found, places, -1).take(codes)
    place_of = dict(zip(listed(vocabulary), count()))
    return np.array([place_of.get(token, -1) for token in listed(distinct)], np.int32).take(codes)


def _look_up(vocabulary: np.ndarray, numbers: np.ndarray) -> np.ndarray | None:
    """Find whole numbers in a table, unless that would be large. Its ends stand for all others."""
    low, high = vocabulary.item(vocabulary.argmin()) - 1, vocabulary.item(vocabulary.argmax()) + 1
    if high - low > 4 * len(numbers) or max(-low, high) > 2**62:
        return None
    table = np.full(high - low + 1, -1, np.int32)
    table[np.subtract(vocabulary, low, dtype=np.int64)] = np.arange(len(vocabulary))
    return table.take(np.subtract(numbers, low, dtype=np.int64), mode="clip")


def find_known(vocabulary: np.ndarray, tokens: Any, name: str, kind: str) -> np.ndarray:
    """Return each token's place in a vocabulary of some `kind`, such as "state", that has all."""
    places = find(vocabulary, tokens, name)
    if (places < 0).any():
        stranger = listed(np.asarray(tokens[places < 0][:1]))[0]
        known = ", ".join(map(repr, listed(vocabulary[:8]))) + ", ..." * (len(vocabulary) > 8)
        raise ValueError(f"{name} has the unknown {kind} {stranger!r}. The {kind}s are {known}.")
    return places


def check_vocabulary(tokens: Any, name: str) -> np.ndarray:
    """Return the distinct tokens that a user lists, in the user's order."""
    vocabulary, codes = encode(as_tokens(tokens, name), name)
    if not 0 < len(vocabulary) == len(codes):
        raise ValueError(f"{name} must list one or more values, each once; got {tokens!r:.80}.")
    return vocabulary[codes]


def require_vocabulary(name: str, vocabulary: Any) -> int:
    """Vet a vocabulary for `_check_state`, and return its size."""
    is_flat = isinstance(vocabulary, np.ndarray) and vocabulary.ndim == 1
    require(is_flat and vocabulary.size > 0, f"{name} is a 1-D array, not empty")
    return len(vocabulary)
