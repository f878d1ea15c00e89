"""k-means from small batches of rows."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.kmeans.minibatch import RunningMeans, batch_drawer, follow_batches
from fastml._algorithms.kmeans.rows import Rows
from fastml._algorithms.kmeans.search import nearest
from fastml._protocol.estimator import fitting, warn, warn_not_converged
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import BOOLEAN, NONE, draw_seed, integer, real
from fastml._protocol.state import require, require_array
from fastml._protocol.targets import check_weights
from fastml._runtime.progress import progress_bar
from fastml.cluster._centroids import SHARED_RULES, CentroidClusterer


class MiniBatchKMeans(CentroidClusterer):
    """k-means that learns from one small batch at a time.

    It reads fewer rows than `KMeans` for a somewhat higher inertia, and can follow a stream.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    init : {"k-means++", "random", "random-partition"}, array or callable, default="k-means++"
        The start, as in `KMeans`, made from a sample of `init_size` rows.
    max_iter : int, default=100
        The most passes' worth of batches.
    batch_size : int, default=1024
        The rows in a batch, which `fit` draws by weight.
    verbose : int or bool, default=0
        Whether to show a progress bar.
    compute_labels : bool, default=True
        Whether to label all rows at the end, and measure their inertia.
    random_state : int, random generator or None, default=None
        Seeds the start and the batches.
    tol : float, default=0.0
        If positive, stop when a batch's squared shifts sum to at most this times the columns' mean
        variance.
    max_no_improvement : int or None, default=10
        Stop after this many batches without a new low in their smoothed inertia.
    init_size : int, optional
        The rows that a start is made from and rated on; three batches by default.
    n_init : int or "auto", default="auto"
        The number of starts, of which only the best is run. "auto" is 1 for k-means++ or an array,
        and otherwise 3.
    reassignment_ratio : float, default=0.01
        A centre that has had less than this share of the busiest one's rows is moved to a random
        row.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre, if `compute_labels`.
    inertia_ : float
        The weighted sum of the squared distances to those centres. Without `compute_labels`, `fit`
        estimates it from the last batches.
    n_iter_ : int
        The passes' worth of batches that `fit` used, rounded up.
    n_steps_ : int
        The batches so far.

    Examples
    --------
    >>> from fastml.cluster import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, random_state=0)
    >>> for batch in [[0, 0], [9, 0]], [[0, 2], [9, 2]]:
    ...     model = model.partial_fit(batch)
    >>> sorted(model.cluster_centers_.tolist())
    [[0.0, 1.0], [9.0, 1.0]]
    """

    _rules: ClassVar = SHARED_RULES | {
        "batch_size": integer(1),
        "compute_labels": BOOLEAN,
        "max_no_improvement": integer(0) | NONE,
        "init_size": integer(1) | NONE,
        "reassignment_ratio": real(0),
    }
    n_steps_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres from random batches of X."""
        rows = Rows(check_features(self, X, reset=True, accept_sparse=True))
        weights = check_weights(sample_weight, rows.n_rows)
        self._seed_ = draw_seed(self.random_state)
        random = np.random.RandomState(self._seed_)
        means = self._begin(rows, weights, random)
        size = min(int(self.batch_size), rows.n_rows)
        max_steps = int(self.max_iter) * rows.n_rows // size
        settled = self.tol and self.tol * rows.mean_variance(weights)
        with progress_bar(self.verbose, type(self).__name__, max_steps, "batch") as advance:
            self.n_steps_, row_inertia, converged = follow_batches(
                means,
                batch_drawer(rows, weights, size, random),
                random,
                max_steps=max_steps,
                n_rows=rows.n_rows,
                settled=settled,
                patience=self.max_no_improvement,
                advance=advance,
            )
        if settled and not converged:
            warn_not_converged(self, "the centres still moved by more than tol. Raise max_iter.")
        self.n_iter_ = -(-self.n_steps_ * size // rows.n_rows)
        self.inertia_ = row_inertia * float(weights.sum())
        return self._keep(means, rows.X.dtype, rows, weights)

    @fitting
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from X as one batch. The first must have at least `n_clusters` rows."""
        is_first = not hasattr(self, "n_steps_")
        rows = Rows(check_features(self, X, reset=is_first, accept_sparse=True))
        weights = check_weights(sample_weight, rows.n_rows)
        if is_first:
            self._seed_, self.n_steps_, dtype = draw_seed(self.random_state), 0, rows.X.dtype
            means = self._begin(rows, weights, np.random.RandomState(self._seed_))
        else:
            means, dtype = self._resume(), self._float_type()
        random = np.random.default_rng([self._seed_, self.n_steps_])
        means.learn(rows, nearest(rows, means.centers), weights, random)
        self.n_steps_ += 1
        return self._keep(means, dtype, rows, weights)

    def _begin(self, rows: Rows, weights: np.ndarray, random: Any) -> RunningMeans:
        """Return the best of the starts, each made from a sample and rated on another."""
        n_starts = self._count_starts(rows, when_random=3)
        size = int(self.init_size or 3 * int(self.batch_size))
        if size < self.n_clusters:
            if self.init_size:
                message = f"init_size={size} should be larger than n_clusters={self.n_clusters}."
                warn(f"{message} Using 3 * n_clusters instead.", RuntimeWarning)
            size = 3 * int(self.n_clusters)
        weighted = np.flatnonzero(weights)

        def sample() -> tuple[Rows, np.ndarray]:
            drawn = weighted[random.randint(len(weighted), size=min(size, rows.n_rows))]
            return rows.subset(drawn), weights[drawn]

        judges, votes = sample()
        starts = (
            self._start(*(sample() if size < len(weighted) else (rows, weights)), random)
            for _ in range(n_starts)
        )

        def inertia(centers: np.ndarray) -> float:
            return judges.inertia(centers, nearest(judges, centers), votes)

        best = next(starts) if n_starts == 1 else min(starts, key=inertia)
        return RunningMeans(best, np.zeros(len(best)), 0, self.reassignment_ratio)

    def _resume(self) -> RunningMeans:
        centers = self._centers()
        if not len(centers) == len(self._masses_) == self.n_clusters:
            raise ValueError(
                f"partial_fit cannot change the number of clusters, {len(self._masses_)}. "
                "Call fit, or start from a new estimator."
            )
        if self._remainders_ is not None:
            centers = centers + self._remainders_
        return RunningMeans(centers, self._masses_, self._n_unreviewed_, self.reassignment_ratio)

    def _keep(self, means: RunningMeans, dtype: Any, rows: Rows, weights: np.ndarray) -> Self:
        self.cluster_centers_ = means.centers.astype(dtype, copy=False)
        # A long stream moves float32 centres by less than their last digit, so keep the rest.
        is_rounded = dtype == np.float32
        self._remainders_: Any = means.centers - self.cluster_centers_ if is_rounded else None
        self._masses_: np.ndarray = means.masses
        self._n_unreviewed_: int = means.n_unreviewed
        if self.compute_labels:
            centers = self.cluster_centers_.astype(np.float64, copy=False)
            self.labels_ = nearest(rows, centers)
            self.inertia_ = rows.inertia(centers, self.labels_, weights)
        return self

    def _check_state(self) -> None:
        super()._check_state()
        require_array("_masses_", self._masses_, np.float64, None)
        if self._remainders_ is not None:
            shape = len(self._masses_), self.n_features_in_
            require_array("_remainders_", self._remainders_, np.float64, *shape)
        counts = self._seed_, self.n_steps_, self._n_unreviewed_
        require(all(map(integer(0).accepts, counts)), "the seed and counts are whole numbers")
