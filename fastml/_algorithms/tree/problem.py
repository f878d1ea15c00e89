"""What trees are asked to learn, prepared once for all of them."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.tree.columns import encode
from fastml._kernels.tree.grow import draw_rows
from fastml._kernels.tree.records import MISSING
from fastml._runtime.memory import require_memory

CLASS_CRITERIA = "gini", "entropy"
_DRAWS_AT_ONCE = 20_000_000

Draws = Callable[[int], np.ndarray]  # how often the tree of this number drew each row


class Settings(NamedTuple):
    """An estimator's parameters, with fractions and names resolved."""

    criterion: str
    is_random: bool
    max_depth: int
    min_split: int
    min_leaf: int
    min_weight_fraction: float
    max_features: int
    max_leaves: int | None
    min_decrease: float
    ccp_alpha: float
    signs: np.ndarray | None  # of the monotonic constraints
    is_categorical: np.ndarray | None
    is_oblique: bool


class Problem:
    """Encoded rows and their targets. Rows with one label each are sorted by it.

    `y` has a column for each output, and `widths` the outputs' numbers of classes; 1 in regression.
    """

    def __init__(self, X: Any, y: np.ndarray, widths: tuple[int, ...], settings: Settings) -> None:
        self.settings, self.widths = settings, widths
        self.n_rows, self.n_features = X.shape
        self.order = np.arange(self.n_rows)
        self.labels = self.targets = None
        self.scaled_targets, self.exponent = None, 0
        if settings.criterion not in CLASS_CRITERIA:
            self.targets = np.ascontiguousarray(y.T)
            # Scaling by a power of two is exact, and keeps squares within range.
            self.exponent = math.frexp(max(y.max(), -y.min()))[1]
            self.scaled_targets = np.ldexp(self.targets, -self.exponent)
        elif len(widths) == 1:
            self.order = y[:, 0].astype(np.uint16).argsort(kind="stable")
            self.labels = y[:, 0][self.order]
        else:
            require_memory(
                24 * len(y) * sum(widths), "A tree of so many classes", "Fit each output."
            )
            columns = [y[:, k] == np.arange(width)[:, None] for k, width in enumerate(widths)]
            self.targets = self.scaled_targets = np.concatenate(columns).astype(np.float64)
        self.columns, self.n_levels, self.sparse = encode(X, self.order)
        self.has_missing = bool(self.columns.layout[:, MISSING].max() >= 0)

    @cached_property
    def places(self) -> np.ndarray:
        """Where each of the user's rows is in `order`."""
        places = np.empty_like(self.order)
        places[self.order] = np.arange(self.n_rows)
        return places

    def arranged(self, weights: np.ndarray | None) -> np.ndarray:
        """Return the user's weights in the order of the encoded rows; whole ones for None."""
        return np.ones(self.n_rows, np.int32) if weights is None else weights[self.order]

    @cached_property
    def row_ns(self) -> float:
        """A rough guess of the time that a node's search takes for each of its rows."""
        settings, n_sums = self.settings, 1 if self.targets is None else len(self.targets)
        slowness = (
            25 if settings.criterion == "absolute_error" else 10 if settings.is_oblique else 1
        )
        row_ns = 1.5 * settings.max_features * n_sums * slowness
        if self.sparse is not None and slowness == 1:
            density = len(self.sparse[0].indices) / (self.n_rows * self.n_features)
            row_ns *= min(0.02 + 4 * density, 1)
        return row_ns + (3 + (self.widths[0] - 1) * settings.max_features / 16)

    @property
    def tree_ns(self) -> float:
        """A rough guess of the time to grow one tree."""
        depth = min(self.settings.max_depth, self.n_rows.bit_length())
        return self.n_rows * depth * (self.settings.max_features + 2.0)

    def gain_of(self, decrease: float) -> float:
        """Return a fall in impurity, in the units in which the kernels count gains."""
        criterion = self.settings.criterion
        decrease *= len(self.widths) * (math.log(2) if criterion == "entropy" else 1)
        with np.errstate(over="ignore"):
            return np.ldexp(decrease, -self.exponent * (2 if criterion == "squared_error" else 1))


class Bootstrap:
    """Samples of `n_draws` rows, drawn with replacement and in proportion to any weights.

    Stored forests hold only the seeds, so which rows a seed draws must never change.
    """

    def __init__(self, n_draws: int, weights: np.ndarray | None) -> None:
        self.n_draws = n_draws
        self.cumulative, self.guide = np.empty(0), np.empty(0, np.int64)
        if weights is not None:
            self.cumulative = np.cumsum(weights / weights.max())
            self.cumulative /= self.cumulative[-1]
            self.guide = self.cumulative.searchsorted(
                np.arange(len(weights)) / len(weights), "right"
            )

    def counts(self, seeds: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Return how often each seed's sample holds each row, with row i's count at places[i]."""
        counts, streams = np.zeros((len(seeds), len(places)), np.int32), seeds.astype(np.uint64)
        for done in range(0, self.n_draws, _DRAWS_AT_ONCE):
            n_draws = min(self.n_draws - done, _DRAWS_AT_ONCE)
            draw_rows(streams, n_draws, self.cumulative, self.guide, places, counts)
        return counts
