"""k-means on Dask."""

from typing import Any, ClassVar

import numpy as np

import fastml.cluster
from fastml._algorithms.blockwise import kmeans
from fastml._algorithms.blockwise.passes import Block, added
from fastml._algorithms.directions import unit_rows
from fastml._algorithms.kmeans.lloyd import best_of
from fastml._algorithms.kmeans.rows import Rows
from fastml._protocol.ecosystem import ConvergenceWarning
from fastml._protocol.estimator import warn, warn_not_converged
from fastml._protocol.parameters import draw_seed
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.progress import progress_bar
from fastml.dask._base import DaskEstimator
from fastml.dask._blocks import Blocks


class KMeans(DaskEstimator, fastml.cluster.KMeans):
    """k-means of a Dask array or frame: k-means|| seeding, then exact Lloyd's iterations.

    Parameters
    ----------
    init : {"k-means++", "random"} or array, default="k-means++"
        On Dask, "k-means++" is its parallel form, k-means||.
    n_clusters, n_init, max_iter, tol, metric : as for `fastml.cluster.KMeans`
    verbose, random_state, copy_x, algorithm : as for `fastml.cluster.KMeans`

    Attributes
    ----------
    cluster_centers_, inertia_, n_iter_ : as for `fastml.cluster.KMeans`
    labels_ : Dask array
        Each row's nearest centre, found lazily. It is not stored with the model.

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import KMeans
    >>> X = da.from_array([[0, 0], [0, 2], [9, 0], [9, 2]], chunks=2)
    >>> KMeans(2, random_state=0).fit(X).inertia_
    4.0
    """

    _rules: ClassVar = fastml.cluster.KMeans._rules | {
        "init": fastml.cluster.KMeans._rules["init"].advising(
            {"k-means||": 'On Dask, the default "k-means++" is k-means||.'}
        )
    }

    @property
    def _on_workers(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if isinstance(vars(self).get("labels_"), np.ndarray) else ("labels_",)

    @single_threaded_blas()  # once, rather than for each pass
    def _fit_blocks(self, blocks: Blocks) -> None:
        if callable(self.init) or (isinstance(self.init, str) and self.init == "random-partition"):
            raise ValueError('On Dask, init must be "k-means++", "random" or an array of centres.')
        self._is_cosine_ = self.metric == "cosine"
        rows = blocks.numeric().then(kmeans.directions) if self._is_cosine_ else blocks.numeric()
        rows = rows.kept()
        random = np.random.RandomState(draw_seed(self.random_state))
        survey: Any = kmeans.survey(rows, self.n_clusters, random.randint(2**31))
        n_starts = self._count_starts(survey, when_random=10)
        whole = kmeans.joined(rows.map_here(lambda block: block) or [])
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:

            def run(number: int) -> Any:
                start = self._start_on(rows, survey.drawn, number > 0, random)
                limits = self.tol * survey.mean_variance, self.max_iter
                settings = *limits, self._is_cosine_, advance
                if whole:
                    return kmeans.lloyd_at_once(rows, whole, start, *settings)
                return kmeans.lloyd_by_blocks(rows, start, *settings)

            best: Any = best_of(map(run, range(n_starts)))

        if not best.converged:
            warn_not_converged(self, "the centres still moved at max_iter. Raise it, or tol.")
        if (n_found := np.count_nonzero(best.counts)) < self.n_clusters:
            message = f"X has distinct rows for only {n_found} of the {self.n_clusters} clusters."
            warn(message, ConvergenceWarning)
        self.cluster_centers_, self.n_iter_ = best.centers.astype(survey.drawn.dtype), best.n_iter
        # Zero rows cost too under the cosine, and the iterations did not see them.
        self.inertia_ = self._inertia(blocks) if self._is_cosine_ else best.inertia
        self.labels_ = self.predict(blocks.X)

    def _start_on(self, rows: Blocks, drawn: np.ndarray, draws_anew: bool, random: Any) -> Any:
        """Return starting centres in the type of `drawn`, the survey's sample of the rows."""
        if draws_anew:
            drawn = kmeans.draw(rows, None, self.n_clusters, random.randint(2**31))
        if not isinstance(self.init, str):
            start = self._start(Rows(drawn), np.empty(0), None)
        elif self.init == "random":
            start = np.resize(drawn, (self.n_clusters, rows.n_features))
        else:
            start = kmeans.parallel_start(rows, drawn, self.n_clusters, random)
        if self._is_cosine_:
            start, is_zero = unit_rows(start)
            start[is_zero, 0] = 1  # any direction will do
        return start.astype(drawn.dtype)

    def _score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        return -self._inertia(Blocks(X, None, sample_weight))

    def _inertia(self, blocks: Blocks) -> float:
        return -blocks.reduce(_score_block, added, self.to_local())


def _score_block(block: Block, model: Any) -> float:
    return model.score(block.X, sample_weight=block.weights)
