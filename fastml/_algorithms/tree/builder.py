"""One thread's means of growing trees: its scratch space, and the options of the kernel."""

from typing import Any

import numpy as np

from fastml._algorithms.tree.problem import Problem
from fastml._algorithms.tree.sharing import interruptibly
from fastml._kernels.common.rng import new_stream
from fastml._kernels.common.simd import LANES
from fastml._kernels.tree.absolute import Medians
from fastml._kernels.tree.categories import FEW_LEVELS, Subsets
from fastml._kernels.tree.chance import FEW_ROWS
from fastml._kernels.tree.encode import ROW_STEP
from fastml._kernels.tree.frontier import Frontier
from fastml._kernels.tree.grow import grow, plant
from fastml._kernels.tree.monotony import Monotony
from fastml._kernels.tree.oblique import MOST_TERMS, PROJECTION_CODES, Oblique
from fastml._kernels.tree.records import LEFT, START, STOP, Growth, Rules, Work
from fastml._kernels.tree.scan import MOST_COMPARED, NARROWING
from fastml._kernels.tree.screen import FEWEST_SCREENED, TINY_ROWS
from fastml._kernels.tree.sparse import LISTING_COST, Sparse
from fastml._kernels.tree.sums import COPIES
from fastml._runtime.memory import aligned_empty

_MOST_BUCKETS = 2048


class Batch:
    """Trees that grow together, on the rows of a problem with weights[tree] each."""

    def __init__(self, problem: Problem, weights: np.ndarray) -> None:
        settings, size = problem.settings, weights.size
        totals = weights.sum(axis=1)
        floors = np.empty((len(weights), 2))
        floors[:, 0] = settings.min_weight_fraction * totals
        floors[:, 1] = (
            problem.gain_of(settings.min_decrease) * totals if settings.min_decrease else 0
        )
        min_rows = settings.min_leaf
        if min_rows > 1 and ((weights == 1) | (weights == 0)).all():  # weights then count rows
            floors[:, 0], min_rows = np.maximum(floors[:, 0], min_rows), 1
        is_poisson = settings.criterion == "poisson"
        # Screening pays with several features, and cannot try both sides for missing values.
        is_screened = settings.max_features > FEWEST_SCREENED + 1 and not problem.has_missing
        limits = settings.max_depth, settings.min_split, min_rows, settings.max_features
        tiny_rows = FEW_ROWS if settings.is_random else TINY_ROWS
        self.rules = Rules(*limits, is_poisson, tiny_rows * is_screened)
        rows, links = np.empty(size + LANES, np.int32), np.empty((size, 5), np.int32)
        self.growth = Growth(weights, floors, rows, links, np.empty(size))
        self.n_held = np.empty(len(weights), np.int64)
        plant(weights, rows, self.n_held)
        links[:: problem.n_rows, LEFT] = 0  # each root starts as a leaf
        self.frontier: Frontier | None = None
        self.limits = None if settings.signs is None else np.tile([-np.inf, np.inf], (size, 1))
        n_terms = min(problem.n_features, MOST_TERMS)
        self.terms: Any = np.empty((size, n_terms), np.int32) if settings.is_oblique else None
        self.slopes: Any = np.empty((size, n_terms)) if settings.is_oblique else None


class Builder:
    """Scratch space for one problem, one type of weights, and with or without a plane of ones."""

    def __init__(self, problem: Problem, dtype: np.dtype, counts_rows: bool) -> None:
        self.problem, settings, n_rows = problem, problem.settings, problem.n_rows
        n_groups, n_planes = problem.widths[0], 1 + counts_rows
        if problem.targets is not None:
            n_groups, n_planes = 1, n_planes + len(problem.targets) + 1
        n_channels = n_groups + n_planes - 1
        width = min(max(n_rows, MOST_COMPARED), _MOST_BUCKETS)
        self.subsets = self.sparse = self.medians = self.oblique = None
        if settings.is_categorical is not None:
            n_levels = int(problem.n_levels[settings.is_categorical].max())
            width = max(width, n_levels, 1 << (FEW_LEVELS - 1))
            self.subsets = _subsets(settings.is_categorical, n_levels, n_channels)
        if problem.sparse is not None:
            self.sparse = _sparse(problem, n_groups, n_planes)
        if settings.criterion == "absolute_error":
            self.medians = medians_of(problem.scaled_targets)
        if settings.is_oblique:
            self.oblique = _oblique(problem)
        n_codes = PROJECTION_CODES if settings.is_oblique else int(problem.n_levels.max())
        n_views = n_codes.bit_length() // NARROWING + 2
        self.work = _work(n_rows, n_views, n_groups, n_planes, width, dtype)
        self.features = np.arange(problem.n_features, dtype=np.int32)
        self.order, self.stream = self.features.copy(), new_stream(0)
        self.chance = new_stream(0) if settings.is_random else None

    def run(
        self,
        batch: Batch,
        pending: np.ndarray,
        n_pending: int,
        budget: int,
        *,
        features: np.ndarray | None = None,
    ) -> tuple[int, float, int]:
        """Call the kernel `grow`, on all features unless some are given."""
        problem, settings = self.problem, self.problem.settings
        monotony = oblique = None
        is_exhaustive = self.medians is None and self.chance is None
        if settings.signs is not None and batch.limits is not None:
            monotony = Monotony(settings.signs, batch.limits, np.empty(3))
        if self.oblique is not None:
            oblique = Oblique(batch.terms, batch.slopes, *self.oblique)
        largest = 0  # other searches can be cut into slices that are short enough
        if self.medians is not None or self.oblique is not None:
            largest = (pending[:n_pending, STOP] - pending[:n_pending, START]).max(initial=0)
        return interruptibly(
            largest * problem.row_ns,
            grow,
            pending,
            n_pending,
            budget,
            self.work,
            batch.growth,
            batch.rules,
            problem.columns,
            self.features if features is None else features,
            self.order,
            self.stream,
            problem.labels,
            problem.scaled_targets,
            self.sparse is None or None,
            self.sparse,
            settings.criterion in ("gini", "squared_error") or None,
            settings.criterion in ("entropy", "poisson") or None,
            self.medians,
            is_exhaustive or None,
            self.medians is self.sparse is self.subsets is monotony is None or None,
            self.chance,
            monotony,
            self.subsets,
            oblique,
            batch.frontier,
        )


def _work(n_rows: int, n_views: int, n_groups: int, n_planes: int, width: int, dtype: Any) -> Work:
    """Allocate for the worst case. Pages that are never touched cost nothing."""
    n_entries = n_views * (n_rows + n_groups) + (FEW_ROWS + 2) * LANES
    n_channels = n_groups + n_planes - 1
    width = -(-width // 16) * 16 + 2 * LANES
    return Work(
        rows=np.empty(n_rows + ROW_STEP + LANES, np.int32),
        codes=aligned_empty((n_entries,), np.int32),
        planes=np.empty((n_planes, n_entries), dtype),
        edges=np.empty((n_views, n_groups + 1), np.int64),
        bases=np.zeros((n_views, n_channels), dtype),
        frames=np.empty((n_views, 4), np.int64),
        table=aligned_empty((n_views, n_channels, width), dtype),
        bounds=np.empty((n_views, width)),
        cuts=aligned_empty((width,), np.int32),
        gains=aligned_empty((2, width), np.float64),
        counts=_aligned_zeros(COPIES * width, dtype),
        shares=np.empty(n_channels),
        kept=aligned_empty((n_rows + LANES,), np.int32),
        spare=np.empty(n_rows + n_groups + LANES, np.int32),
    )


def _aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    zeros = aligned_empty((size,), dtype)
    zeros.fill(0)
    return zeros


def _subsets(is_categorical: np.ndarray, n_levels: int, n_channels: int) -> Subsets:
    return Subsets(
        is_categorical,
        numbers=np.full(n_levels, -1, np.int32),
        present=np.empty(n_levels, np.int32),
        sums=np.empty((n_channels, n_levels)),
        keys=np.empty(n_levels),
        orders=np.empty((2, n_levels), np.int32),
        places=np.empty(n_levels, np.int32),
    )


def _sparse(problem: Problem, n_groups: int, n_planes: int) -> Sparse:
    assert problem.sparse is not None
    return Sparse(
        *problem.sparse,
        places=np.zeros(problem.n_rows, np.int32),
        heads=np.zeros((problem.n_features, 2), np.int64),
        listed=np.empty(
            (min(len(problem.sparse[0].indices) // LISTING_COST + 1, 2**31), 3), np.int32
        ),
        totals=np.empty((n_groups, n_planes)),
        found=np.empty((problem.n_rows + 1, 2), np.int32),
        state=np.zeros(3, np.int64),
    )


def medians_of(targets: Any) -> Medians:
    """Return the scratch space for finding medians of these targets."""
    n_rows = targets.shape[1]
    return Medians(
        targets,
        ranks=np.empty(targets.shape, np.int32),
        ranked=np.empty(targets.shape),
        keys=np.empty(n_rows),
        orders=np.empty((2, n_rows), np.int32),
        tallies=np.empty(256, np.int32),
        chain=np.empty((n_rows + 2, 2), np.int32),
        entries=np.empty((n_rows + 1, 2)),
        sums=np.empty((n_rows + 1, 2)),
        errors=np.empty(n_rows),
        centers=np.empty((2, n_rows)),
    )


def _oblique(problem: Problem) -> tuple[np.ndarray, ...]:
    """Return the fields of `Oblique` that follow the planes."""
    n_features, n_classes = problem.n_features, problem.widths[0]
    n_terms, is_categorical = min(n_features, MOST_TERMS), problem.settings.is_categorical
    return (
        np.ones(n_features, bool) if is_categorical is None else ~is_categorical,
        np.empty(n_terms + 1, np.int32),
        np.empty(n_terms),
        np.empty((n_terms + 1, problem.n_rows)),
        np.empty((n_terms, n_classes)),
        np.empty((n_terms, n_terms)),
        np.empty(max(n_features, n_classes)),
        np.empty((2, n_features), np.int32),
    )
