"""k-means by Lloyd's algorithm, and its seeding."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.directions import unit_rows
from fastml._algorithms.kmeans.lloyd import Clustering, best_of, lloyd
from fastml._algorithms.kmeans.rows import Rows
from fastml._algorithms.kmeans.seeding import plusplus_rows
from fastml._protocol.estimator import fitting, warn_not_converged
from fastml._protocol.inputs import check_features, check_matrix, check_vector
from fastml._protocol.parameters import (
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    draw_seed,
    integer,
    one_of,
)
from fastml._protocol.targets import check_weights
from fastml._runtime.progress import progress_bar
from fastml.cluster._centroids import (
    SHARED_RULES,
    CentroidClusterer,
    check_cluster_count,
    warn_if_fewer_clusters,
)

_OTHER_METRICS = dict.fromkeys(
    ["manhattan", "cityblock", "l1", "minkowski", "precomputed"], "KMedoids takes any metric."
)


class KMeans(CentroidClusterer):
    """k-means clustering.

    From a given start the iterations are those of plain Lloyd's algorithm, with ties going to the
    first centre. Bounds skip the distances that cannot change a label.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres.
    init : {"k-means++", "random", "random-partition"}, array or callable, default="k-means++"
        The start: greedy k-means++, rows drawn at random, the means of a random split of the
        rows, an array of the shape (n_clusters, n_features), or a function
        `init(X, n_clusters, random_state)` that returns one.
    n_init : int or "auto", default="auto"
        The number of starts, of which the least inertia wins. "auto" is 1 for k-means++ or an
        array, and otherwise 10.
    max_iter : int, default=300
        The most iterations from one start.
    tol : float, default=1e-4
        Stop when the centres' squared shifts sum to at most this times the columns' mean variance.
    verbose : int or bool, default=0
        Whether to show a progress bar.
    random_state : int, random generator or None, default=None
        Seeds the starts.
    copy_x : bool, default=True
        Either value is accepted: X is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both give the same answer, so fastml picks its method by the shape of X.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means, for text and embeddings: only the directions of rows count,
        centres have unit length, and a distance is one minus the cosine.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in X's float type.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre.
    inertia_ : float
        The weighted sum of the squared distances, or of the cosine distances, to those centres.
    n_iter_ : int
        The iterations of the winning start.

    Examples
    --------
    >>> from fastml.cluster import KMeans
    >>> X = [[0, 0], [0, 2], [9, 0], [9, 2]]
    >>> model = KMeans(2, random_state=0).fit(X)
    >>> model.cluster_centers_
    array([[9., 1.],
           [0., 1.]])
    >>> model.predict([[1, 1], [7, 3]])
    array([1, 0], dtype=int32)
    """

    _rules: ClassVar = SHARED_RULES | {
        "copy_x": BOOLEAN,
        "algorithm": one_of("lloyd", "elkan"),
        "metric": one_of("euclidean", "cosine").advising(_OTHER_METRICS),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres, and label each row of X."""
        X = check_features(self, X, reset=True, accept_sparse=True)
        weights = check_weights(sample_weight, X.shape[0])
        self._is_cosine_ = self.metric == "cosine"
        best = (
            self._best_spherical_run(X, weights) if self._is_cosine_ else self._best_run(X, weights)
        )

        if not best.converged:
            advice = (
                f"the centres still moved after {best.n_iter} iterations. Raise max_iter or tol."
            )
            warn_not_converged(self, advice)
        warn_if_fewer_clusters(best.labels, self.n_clusters)
        self.cluster_centers_ = best.centers.astype(X.dtype, copy=False)
        self.labels_, self.inertia_, self.n_iter_ = best.labels, best.inertia, best.n_iter
        return self

    def _best_run(self, X: Any, weights: np.ndarray) -> Clustering:
        rows = Rows(X)
        n_starts = self._count_starts(rows, when_random=10)
        # Making a generator takes longer than a small fit from given centres.
        is_given = not (isinstance(self.init, str) or callable(self.init))
        random = None if is_given else np.random.RandomState(draw_seed(self.random_state))
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:

            def run() -> Clustering:
                start = self._start(rows, weights, random)
                if self._is_cosine_:
                    start, is_zero = unit_rows(start)
                    start[is_zero, 0] = 1  # any direction will do
                return lloyd(
                    rows,
                    weights,
                    start,
                    max_iter=self.max_iter,
                    tol=self.tol,
                    spherical=self._is_cosine_,
                    advance=advance,
                )

            return best_of(run() for _ in range(n_starts))

    def _best_spherical_run(self, X: Any, weights: np.ndarray) -> Clustering:
        """A zero row has no direction: it pulls no centre, and is at distance 1 from them all."""
        X, is_zero = unit_rows(X)
        pulling = np.where(is_zero, 0, weights)
        if not pulling.any():
            raise ValueError('metric="cosine" needs a row of X that is not zero and has weight.')
        best = self._best_run(X, pulling)
        best.labels[is_zero] = 0
        return best._replace(inertia=best.inertia / 2 + float(weights[is_zero].sum()))


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans` in one call.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
        The rows to cluster.
    n_clusters : int
        The number of centres.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights.
    return_n_iter : bool, default=False
        Whether to return the number of iterations too.
    **params : dict
        Other parameters of `KMeans`.

    Returns
    -------
    tuple
        The centres, the labels, the inertia and, if asked for, the number of iterations.

    Examples
    --------
    >>> from fastml.cluster import k_means
    >>> centers, labels, inertia = k_means([[0, 0], [0, 2], [9, 0], [9, 2]], 2, random_state=0)
    >>> inertia
    4.0
    """
    BOOLEAN.check("return_n_iter", return_n_iter)
    model = KMeans(n_clusters, **params).fit(X, sample_weight=sample_weight)
    result = model.cluster_centers_, model.labels_, model.inertia_
    return (*result, model.n_iter_) if return_n_iter else result


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Pick well-spread rows as starting centres, by greedy k-means++.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
        The rows to pick from.
    n_clusters : int
        How many to pick.
    sample_weight : array of shape (n_samples,), optional
        The rows' weights.
    x_squared_norms : array of shape (n_samples,), optional
        The rows' squared norms. They are accepted, but the distances here need none.
    random_state : int, random generator or None, default=None
        Seeds the draws.
    n_local_trials : int, optional
        The rows drawn for each pick, of which the best is kept; 2 + log(n_clusters) by default.
        1 gives the original k-means++.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The rows picked.
    indices : ndarray of shape (n_clusters,)
        Their places in X.

    Examples
    --------
    >>> from fastml.cluster import kmeans_plusplus
    >>> centers, indices = kmeans_plusplus([[0, 0], [0, 2], [9, 0], [9, 2]], 2, random_state=0)
    >>> indices
    array([2, 1])
    """
    integer(1).check("n_clusters", n_clusters)
    RANDOM_STATE.check("random_state", random_state)
    (integer(1) | NONE).check("n_local_trials", n_local_trials)
    # The distances from the first pick show NaN and infinity, if every row is measured.
    scan = sample_weight is not None or n_clusters == 1
    rows = Rows(check_matrix(X, "X", accept_sparse=True, scan=scan))
    check_cluster_count(n_clusters, rows.n_rows)
    weights = check_weights(sample_weight, rows.n_rows)
    if x_squared_norms is not None:
        check_vector(x_squared_norms, "x_squared_norms", rows.n_rows)
    random = np.random.RandomState(draw_seed(random_state))
    try:
        indices = plusplus_rows(rows, weights, n_clusters, random, n_local_trials)
    except ValueError:
        check_matrix(rows.X, "X", accept_sparse=True)  # names such a value
        raise
    return rows.take(indices).astype(rows.X.dtype), indices
