"""k-means|| seeding (Bahmani et al., 2012), and Lloyd's iteration from the blocks' sums."""

from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.bayes.moments import GroupMoments, merge_class_moments
from fastml._algorithms.blockwise.passes import Block, Passes, added, each_by
from fastml._algorithms.blockwise.pools import Hand, gather
from fastml._algorithms.directions import unit_rows
from fastml._algorithms.kmeans.lloyd import best_of, lloyd
from fastml._algorithms.kmeans.rows import Rows, totals_of
from fastml._algorithms.kmeans.search import nearest
from fastml._algorithms.kmeans.seeding import plusplus
from fastml._algorithms.linear.design import centred_design
from fastml._kernels.kmeans.sums import Sums, move_centers, new_sums
from fastml._runtime.progress import Advance

_ROUNDS = 3  # of draws by distance, after the one by weight alone
_LOCAL_STARTS = 5


class Picks(NamedTuple):
    """The rows of least key, in order, each with the number of its block and its place there."""

    keys: np.ndarray
    places: np.ndarray
    rows: np.ndarray


class Survey(NamedTuple):
    """What the first pass finds. `drawn` holds rows drawn by weight, in X's type."""

    n_rows: int
    n_features: int
    mean_variance: float
    drawn: np.ndarray


class Run(NamedTuple):
    """The end of Lloyd's iteration, with each cluster's count of rows that have weight."""

    centers: np.ndarray
    counts: np.ndarray
    inertia: float
    n_iter: int
    converged: bool


class Whole(NamedTuple):
    """The blocks as one table, and the row at which each starts, by its number."""

    rows: Rows
    weights: np.ndarray
    firsts: dict[int, int]


def directions(block: Block) -> Block:
    """Scale the rows to unit length. A zero row has no direction, and loses its weight."""
    X, is_zero = unit_rows(block.X)
    return block._replace(X=X, weights=np.where(is_zero, 0, block.weights))


def survey(blocks: Passes, n_clusters: int, seed: int) -> Survey:
    """Count and measure the rows, and draw the first candidates, in one pass."""
    count = _draws_for(n_clusters)
    merge = each_by(sum, merge_class_moments, partial(_least, count))
    n_rows, spread, picks = blocks.reduce(_survey_block, merge, count, seed)
    return Survey(n_rows, blocks.n_features, float(spread.covariances().mean()), picks.rows)


def _survey_block(block: Block, count: int, seed: int) -> tuple[Any, ...]:
    design, weight = centred_design(block.X, block.weights), block.weights.sum()
    sums, squares = design.column_moments(block.weights)[:, None]
    scatters = np.maximum(squares - sums**2 / weight, 0)
    spread = GroupMoments(np.array([weight]), design.origin + sums / weight, scatters)
    return design.n_rows, spread, _draw_block(block, None, count, seed)


def draw(blocks: Passes, known: np.ndarray | None, n_clusters: int, seed: int) -> np.ndarray:
    """Draw candidates, in proportion to weight times squared distance from the `known` ones."""
    count = _draws_for(n_clusters)
    return blocks.reduce(_draw_block, partial(_least, count), known, count, seed).rows


def _draws_for(n_clusters: int) -> int:
    return 2 * n_clusters + 8


def _draw_block(block: Block, known: np.ndarray | None, count: int, seed: int) -> Picks:
    # The least exponential keys are a weighted sample (Efraimidis and Spirakis, 2006). That needs
    # no total of the distances, so a round takes one pass where the paper's takes two.
    rows, chances = Rows(block.X), block.weights
    if known is not None:
        chances = chances * rows.own_distances(known, nearest(rows, known))
    keys = np.random.default_rng([seed, block.number]).standard_exponential(rows.n_rows)
    with np.errstate(divide="ignore", over="ignore"):
        return _pick(block, keys / chances, count)


def _pick(block: Block, keys: np.ndarray, count: int) -> Picks:
    """Return a block's rows of least finite key."""
    cutoff = np.partition(keys, count)[count] if count < len(keys) else np.inf
    near = np.flatnonzero((keys <= cutoff) & (keys < np.inf))
    near = near[np.argsort(keys[near], kind="stable")[:count]]
    places = np.column_stack([np.full(len(near), block.number), near])
    return Picks(keys[near], places, Rows(block.X).take(near).astype(block.X.dtype))


def _least(count: int, parts: list[Picks]) -> Picks:
    joined = Picks(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(joined.keys, kind="stable")[:count]
    return Picks(*(part[order] for part in joined))


def parallel_start(
    blocks: Passes, drawn: np.ndarray, n_clusters: int, random: np.random.RandomState
) -> np.ndarray:
    """Return the centres of k-means||, from candidates that were `drawn` by weight."""
    candidates = drawn.astype(np.float64)
    for seed in random.randint(2**31, size=_ROUNDS):
        candidates = np.concatenate([candidates, draw(blocks, candidates, n_clusters, seed)])
    # The mean of a candidate's rows stands for them better than it does itself.
    sums = blocks.reduce(_sum_block, _merge_sums, candidates)
    _move(sums, candidates, False, False)
    masses = totals_of(sums, blocks.n_features)[1]
    rows, masses = Rows(candidates[masses > 0]), masses[masses > 0]
    if rows.n_rows <= n_clusters:
        return np.resize(rows.X, (n_clusters, blocks.n_features))
    starts = (plusplus(rows, masses, n_clusters, random) for _ in range(_LOCAL_STARTS))
    return best_of(lloyd(rows, masses, start) for start in starts).centers


def lloyd_by_blocks(
    blocks: Passes,
    start: np.ndarray,
    settled: float,
    max_iter: int,
    spherical: bool,
    advance: Advance,
) -> Run:
    """Take the steps of `lloyd` until the squared shifts sum to `settled`. `start` has X's type."""
    centers, n_iter, shift = start.astype(np.float64, order="C"), 0, np.inf
    is_single = start.dtype == np.float32
    while n_iter < max_iter and not shift <= settled:
        sums = blocks.reduce(_sum_block, _merge_sums, centers)
        if len(empty := np.flatnonzero(sums.counts == 0)):
            far = blocks.reduce(_farthest, partial(_least, len(empty)), centers, len(empty))
            sums = blocks.reduce(_sum_block, _merge_sums, centers, (far.places, empty))
        centers = centers.copy()
        shift = _move(sums, centers, is_single, spherical)
        n_iter += 1
        advance(1)
    sums, inertia = blocks.reduce(_rate_block, each_by(_merge_sums, sum), centers)
    converged = shift <= settled or _move(sums, centers.copy(), is_single, spherical) == 0
    return Run(centers, sums.counts, inertia, n_iter, converged)


def joined(blocks: list[Block | None]) -> Whole | None:
    """Return the blocks as one table, if Lloyd's iteration takes the same steps on that."""
    present = [block for block in blocks if block]
    are_alike = len({(type(block.X), block.X.dtype) for block in present}) == 1
    # Products with other weights are rounded, so that the order of a sum would settle ties.
    if not (are_alike and all(((w == 1) | (w == 0)).all() for *_, w in present)):
        return None
    X, _, weights = gather([Hand(block.X, np.empty(0), block.weights) for block in present])
    firsts = accumulate((len(block.weights) for block in present), initial=0)
    return Whole(Rows(X), weights, {block.number: next(firsts) for block in present})


def lloyd_at_once(
    blocks: Passes,
    whole: Whole,
    start: np.ndarray,
    settled: float,
    max_iter: int,
    spherical: bool,
    advance: Advance,
) -> Run:
    """Do as `lloyd_by_blocks` on the blocks' `whole`, where bounds spare most of each step."""
    rows, weights, firsts = whole
    summed = np.empty(rows.n_rows, np.int32)
    limits: Any = {"max_iter": max_iter, "settled": settled, "spherical": spherical}
    centers, _, _, n_iter, converged = lloyd(
        rows, weights, start, advance=advance, summed=summed, **limits
    )
    # Rows that came and went may have left a trace in the last bit, so the last step is redone.
    sums = blocks.reduce(_sum_labelled, _merge_sums, summed, firsts, len(centers))
    _move(sums, centers, start.dtype == np.float32, spherical)
    counts, inertia = blocks.reduce(_count_block, each_by(added, sum), centers)
    return Run(centers, counts, inertia, n_iter, converged)


def _sum_labelled(block: Block, labels: np.ndarray, firsts: dict[int, int], count: int) -> Sums:
    own = labels[firsts[block.number] :][: len(block.weights)]
    return _sums(Rows(block.X), block.weights, own, count)


def _count_block(block: Block, centers: np.ndarray) -> tuple[np.ndarray, float]:
    rows = Rows(block.X)
    labels = nearest(rows, centers)
    counts = np.bincount(labels[block.weights > 0], minlength=len(centers))
    return counts, rows.inertia(centers, labels, block.weights)


def _sum_block(block: Block, centers: np.ndarray, refills: Any = None) -> Sums:
    """Return the clusters' sums. `refills` has the places of some rows, and labels for them."""
    rows = Rows(block.X)
    labels = nearest(rows, centers)
    if refills is not None:
        places, clusters = refills
        own = np.flatnonzero(places[:, 0] == block.number)
        labels[places[own, 1]] = clusters[own]
    return _sums(rows, block.weights, labels, len(centers))


def _rate_block(block: Block, centers: np.ndarray) -> tuple[Sums, float]:
    rows = Rows(block.X)
    labels = nearest(rows, centers)
    inertia = rows.inertia(centers, labels, block.weights)
    return _sums(rows, block.weights, labels, len(centers)), inertia


def _farthest(block: Block, centers: np.ndarray, count: int) -> Picks:
    rows = Rows(block.X)
    labels = nearest(rows, centers)
    distances = rows.own_distances(centers, labels)
    is_spare = (distances > rows.rounding_noise(centers)[labels]) & (block.weights > 0)
    return _pick(block, np.where(is_spare, -distances, np.inf), count)


def _sums(rows: Rows, weights: np.ndarray, labels: np.ndarray, n_clusters: int) -> Sums:
    """Return sums without their padding, which depends on the worker's CPU."""
    sums = rows.sums(weights, labels, n_clusters)
    return sums._replace(rows=sums.rows[:, :, : rows.n_features].copy())


def _merge_sums(parts: list[Sums]) -> Sums:
    rows, weights, counts = zip(*parts, strict=True)
    return Sums(_compensated(rows), _compensated(weights), added(counts))


def _compensated(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    """Add sums that carry their errors along the second axis, by Knuth's two-sum."""
    total, error = parts[0][:, 0], parts[0][:, 1]
    for part in parts[1:]:
        before, total = total, total + part[:, 0]
        taken = total - before
        error = error + part[:, 1] + ((before - (total - taken)) + (part[:, 0] - taken))
    return np.stack([total, error], axis=1)


def _move(sums: Sums, centers: np.ndarray, is_single: bool, spherical: bool) -> float:
    """Move the centres to their means, and return the sum of the squared shifts."""
    padded = new_sums(*centers.shape).rows
    padded[:, :, : centers.shape[1]] = sums.rows
    unused = np.zeros(len(centers), np.float32), np.zeros((len(centers), 4), np.float32)
    return move_centers(sums._replace(rows=padded), is_single, spherical, centers, *unused)
