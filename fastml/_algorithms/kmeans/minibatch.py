"""Mini-batch k-means (Sculley, 2010): each centre is the mean of all rows it was ever given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._algorithms.kmeans.rows import Rows
from fastml._algorithms.kmeans.search import nearest
from fastml._kernels.kmeans.sums import Sums, move_centers, new_sums
from fastml._runtime.pool import run_blocks
from fastml._runtime.progress import Advance

_ROWS_PER_REVIEW = 10  # for each centre, between two searches for starved ones


class RunningMeans:
    """Centres that follow a stream of batches."""

    def __init__(
        self, centers: np.ndarray, masses: np.ndarray, n_unreviewed: int, starved_ratio: float
    ) -> None:
        self.centers = np.empty_like(centers, order="C")
        self.n_unreviewed = n_unreviewed
        self._starved_ratio = starved_ratio
        self._sums = new_sums(*centers.shape)
        self._set(slice(None), centers, masses)

    @property
    def masses(self) -> np.ndarray:
        """The weight that each centre has been given."""
        return self._sums.weights.sum(axis=1)

    def learn(self, batch: Rows, labels: np.ndarray, weights: np.ndarray, random: Any) -> float:
        """Give each row of a batch to the centre of its label; return the sum of squared shifts."""
        n_clusters = len(self.centers)
        self.n_unreviewed += batch.n_rows
        is_due = self.n_unreviewed >= _ROWS_PER_REVIEW * n_clusters or not self._sums.counts.all()
        batch.move(weights, np.full_like(labels, -1), labels, self._sums, batch.n_rows)
        shift = sum(run_blocks(self._move_centers, n_clusters, batch.n_features))
        if is_due:
            self.n_unreviewed = 0
            shift += self._restart_starved(batch, weights, random)
        return shift

    def _move_centers(self, start: int, stop: int) -> float:
        sums = Sums(*(part[start:stop] for part in self._sums))
        unused = np.empty(stop - start, np.float32), np.empty((stop - start, 4), np.float32)
        return move_centers(sums, False, False, self.centers[start:stop], *unused)

    def _restart_starved(self, batch: Rows, weights: np.ndarray, random: Any) -> float:
        """Move the centres that have had few rows onto rows of the batch; return how far."""
        masses = self.masses
        is_starved = masses < min(self._starved_ratio, 1) * masses.max()
        if not is_starved.any():
            return 0.0
        offered = np.flatnonzero(weights)
        is_starved[np.argsort(masses, kind="stable")[len(offered) // 2 :]] = False
        starved = np.flatnonzero(is_starved)
        fresh = batch.take(offered[random.choice(len(offered), len(starved), replace=False)])
        shift = float(np.square(fresh - self.centers[starved]).sum())
        # With the least mass of the others, a new centre is not starved again at once.
        self._set(starved, fresh, np.full(len(starved), masses[~is_starved].min()))
        return shift

    def _set(self, clusters: Any, centers: np.ndarray, masses: np.ndarray) -> None:
        totals, weights, counts = self._sums
        self.centers[clusters] = centers
        totals[clusters, 0, : centers.shape[1]], totals[clusters, 1] = centers * masses[:, None], 0
        weights[clusters, 0], weights[clusters, 1], counts[clusters] = masses, 0, masses > 0


def batch_drawer(
    rows: Rows, weights: np.ndarray, size: int, random: np.random.RandomState
) -> Callable[[], Rows]:
    """Return a function that draws `size` rows by weight, with replacement."""
    edges = None if weights.min() == weights.max() else np.cumsum(weights)

    def draw() -> Rows:
        places = random.random_sample(size)
        if edges is None:
            return rows.subset((places * rows.n_rows).astype(np.intp))
        return rows.subset(edges.searchsorted(places * edges[-1], "right"))

    return draw


def follow_batches(
    means: RunningMeans,
    draw: Callable[[], Rows],
    random: np.random.RandomState,
    *,
    max_steps: int,
    n_rows: int,
    settled: float,
    patience: int | None,
    advance: Advance,
) -> tuple[int, float, bool]:
    """Learn until the shifts are `settled`, or `patience` batches bring no new low in inertia.

    Returns the steps, the smoothed inertia of a row, and whether one of the rules ended the run.
    """
    smoothed, lowest, n_stalled = 0.0, np.inf, 0
    for step in range(1, max_steps + 1):
        batch = draw()
        labels, weights = nearest(batch, means.centers), np.ones(batch.n_rows)
        inertia = batch.inertia(means.centers, labels, weights)
        shift = means.learn(batch, labels, weights, random)
        advance(1)
        # The first batch rates only the start, so the average begins again at the second.
        rate = min(2 * batch.n_rows / (n_rows + 1), 1) if step > 2 else 1
        smoothed += rate * (inertia / batch.n_rows - smoothed)
        if step > 1:
            lowest, n_stalled = (smoothed, 0) if smoothed < lowest else (lowest, n_stalled + 1)
            if (settled and shift <= settled) or (patience is not None and n_stalled >= patience):
                return step, smoothed, True
    return max_steps, smoothed, False
