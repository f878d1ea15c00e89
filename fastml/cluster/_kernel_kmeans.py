"""Kernel k-means."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import (
    Kernel,
    StoredGram,
    count_rows,
    fit_kernel,
    gram,
    in_batches,
    is_worth_storing,
    shifted,
    tiny_unit,
)
from fastml._algorithms.kernel_methods.clusters import (
    center_scores,
    cluster_sums,
    lloyd,
    seed_labels,
)
from fastml._protocol.ecosystem import ClusterMixin, ConvergenceWarning
from fastml._protocol.estimator import fitted, fitting, warn, warn_not_converged
from fastml._protocol.kernels import KERNEL_RULES, KernelEstimator
from fastml._protocol.parameters import RANDOM_STATE, VERBOSE, draw_seed, integer
from fastml._protocol.state import require, require_array, require_indices
from fastml._protocol.targets import check_weights
from fastml._runtime.progress import progress_bar
from fastml.cluster._centroids import check_cluster_count


class KernelKMeans(ClusterMixin, KernelEstimator):
    """K-means in a kernel's feature space, whose clusters need not be convex.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        As in `SVC`. A callable takes two sets of rows and returns the matrix of their values.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on distances or dot products. "auto" is 1 / n_features, and "scale" divides
        that by the variance of X.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    n_init : int, default=3
        The runs from different k-means++ seeds. The one of least inertia is kept.
    max_iter : int, default=300
        The most iterations of a run.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, random generator or None, default=None
        Seeds the starts.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster.
    inertia_ : float
        The weighted sum of squared distances, in the feature space, from rows to their centres.
    n_iter_ : int
        The iterations of the run that was kept.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows, of which the centres are means. Empty for a precomputed kernel.

    Examples
    --------
    >>> from fastml.cluster import KernelKMeans
    >>> model = KernelKMeans(2, random_state=0).fit([[0], [1], [8], [9]])
    >>> bool(model.predict([[7]])[0] == model.labels_[2] != model.labels_[0])
    True
    """

    _rules = KERNEL_RULES | {
        "n_clusters": integer(1),
        "n_init": integer(1),
        "max_iter": integer(1),
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_init: int = 3,
        max_iter: int = 300,
        verbose: int = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.n_init = n_init
        self.max_iter = max_iter
        self.verbose = verbose
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X. y is not used."""
        X, k = self._check_rows(X, reset=True), self.n_clusters
        weights = check_weights(sample_weight, count_rows(X))
        check_cluster_count(k, weights.size)
        kernel = fit_kernel(self, X, weights, may_shift=True)
        if kernel.name == "linear":  # its clusters are the same in any unit
            kernel = kernel._replace(params=tiny_unit(shifted(X, kernel.origin)))
        if is_worth_storing(matrix := gram(kernel, X)):
            matrix = StoredGram(matrix.matrix())
        rng = np.random.default_rng(draw_seed(self.random_state))
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:
            starts = (seed_labels(matrix, weights, k, rng) for _ in range(self.n_init))
            runs = (lloyd(matrix, weights, start, k, self.max_iter, advance) for start in starts)
            best = min(runs, key=lambda run: run.inertia)

        if not best.converged:
            warn_not_converged(self, "rows still changed cluster. Raise max_iter.")
        if (n_found := np.isfinite(best.center_norms).sum()) < k:
            message = f"Only {n_found} of {k} clusters were found. X has too few distinct rows."
            warn(message, ConvergenceWarning)
        self._kernel_, self.X_fit_ = kernel._asdict(), self._kept_rows(X)
        self._members_, self._weights_ = best.members.astype(np.int32), weights.copy()
        self._center_norms_ = best.center_norms
        self.labels_ = best.labels.astype(np.int32)
        self.inertia_, self.n_iter_ = best.inertia * kernel.unit**2, best.n_iter
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the nearest centre for each row."""
        kernel, members, weights = Kernel(**self._kernel_), self._members_, self._weights_
        k, columns = self._center_norms_.size, np.arange(members.size)
        masses = np.bincount(members, weights, k)

        def nearest(rows: Any) -> np.ndarray:
            matrix = gram(kernel, rows, self.X_fit_)
            require(matrix.shape[1] == members.size, "X_fit_ holds the training rows")
            sums = cluster_sums(matrix, columns, weights, members, k)
            return center_scores(sums, masses, self._center_norms_).argmin(axis=0)

        cells = k if kernel.is_compiled() else members.size
        return in_batches(self._check_rows(X, reset=False), cells, nearest).astype(np.int32)

    def _check_state(self) -> None:
        require_array("the centres' norms", self._center_norms_, np.float64, None)
        require_array("the members", self._members_, np.int32, None)
        require_indices("the members", self._members_, 0, self._center_norms_.size)
        require_array("the weights", self._weights_, np.float64, self._members_.size)
        self._check_kernel("X_fit_", self.X_fit_, self._members_.size)
