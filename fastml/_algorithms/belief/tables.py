"""Conditional probability tables: the last axis is a variable, and the others are its parents."""

import math
from collections.abc import Sequence

import numpy as np


def cells(family: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat place in a table of each row, given the codes along each axis."""
    places = family[0].astype(np.intp)
    for codes, size in zip(family[1:], shape[1:], strict=True):
        places *= size
        places += codes
    return places


def count_table(
    family: Sequence[np.ndarray], shape: tuple[int, ...], weights: np.ndarray, alpha: float
) -> np.ndarray:
    """Return the smoothed frequencies. Parents' states that never occur together get even odds."""
    table = np.bincount(cells(family, shape), weights, math.prod(shape)).reshape(shape) + alpha
    table += ~table.any(axis=-1, keepdims=True)
    table /= table.sum(axis=-1, keepdims=True)
    return table


def draw_states(table: np.ndarray, parents: Sequence[np.ndarray], draws: np.ndarray) -> np.ndarray:
    """Turn uniform draws into states, by bisecting the running sums of each row's distribution."""
    sums = table.cumsum(axis=-1)
    sums = (sums / sums[..., -1:]).ravel()  # each row now ends in exactly 1, above every draw
    first = cells([*parents, np.zeros(len(draws), np.int32)], table.shape)
    place, span = first.copy(), table.shape[-1]
    while span > 1:
        half = span // 2
        place += half * (sums[place + (half - 1)] <= draws)
        span -= half
    return (place - first).astype(np.int32)
