"""What the estimators that label rows by their nearest mean have in common."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from fastml._algorithms.directions import unit_rows
from fastml._algorithms.kmeans.rows import Rows, weighted_sum
from fastml._algorithms.kmeans.search import nearest
from fastml._algorithms.kmeans.seeding import STARTS
from fastml._protocol.ecosystem import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    ConvergenceWarning,
    Tags,
    TransformerMixin,
)
from fastml._protocol.estimator import Estimator, fitted, warn
from fastml._protocol.inputs import FLOAT64, FLOATS, check_features, check_matrix, in_one_pass
from fastml._protocol.parameters import (
    ARRAY,
    CALLABLE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    one_of,
    real,
)
from fastml._protocol.sparse import canonical_csr
from fastml._protocol.targets import check_weights
from fastml._runtime.memory import require_memory

SHARED_RULES = {
    "n_clusters": integer(1),
    "init": one_of(*STARTS) | ARRAY | CALLABLE,
    "n_init": one_of("auto") | integer(1),
    "max_iter": integer(1),
    "tol": real(0),
    "verbose": VERBOSE,
    "random_state": RANDOM_STATE,
}


def check_cluster_count(n_clusters: int, n_rows: int) -> None:
    """Refuse more clusters than rows."""
    if n_rows < n_clusters:
        raise ValueError(
            f"n_samples={n_rows} should be >= n_clusters={n_clusters}. "
            "Ask for fewer clusters, or give more rows."
        )


def warn_if_fewer_clusters(labels: np.ndarray, n_clusters: int) -> None:
    """Warn if a cluster has no rows."""
    if (n_found := np.count_nonzero(np.bincount(labels))) < n_clusters:
        warn(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({n_clusters}). X may have too few distinct rows of non-zero weight.",
            ConvergenceWarning,
        )


class CentroidClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """A model that is its `cluster_centers_`."""

    n_clusters: int
    init: Any
    n_init: Any
    cluster_centers_: np.ndarray
    labels_: np.ndarray
    n_features_in_: int
    _is_cosine_ = False

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the cluster of each row of X."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit, and return the distance from each row of X to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the nearest centre of each row; of several, the first."""

        def label(X: Any) -> np.ndarray:
            rows, is_zero = self._queries(X)
            if rows.sparse is not None and rows.sparse.origin[X.indices[: X.indptr[1]]].any():
                rows = Rows(canonical_csr(rows.X))  # a repeated column would be shifted twice
            labels = nearest(rows, self._centers(rows))
            if is_zero is not None:
                labels[is_zero] = 0
            return labels

        return in_one_pass(label, self, X, reset=False, accept_sparse=True, sort=self._is_cosine_)

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return the distance from each row to each centre."""
        rows, is_zero = self._queries(check_features(self, X, reset=False, accept_sparse=True))
        dtype = np.promote_types(rows.X.dtype, self._float_type())
        distances = rows.distances(self._centers(rows), dtype)
        if is_zero is not None:
            distances *= distances / 2
            distances[is_zero] = 1
        return distances

    @fitted
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of X, so that higher is better."""

        def costs_of(X: Any) -> np.ndarray:
            (rows, is_zero), centers = self._queries(X), self._centers()
            squares = rows.own_distances(centers, nearest(rows, centers))
            return squares if is_zero is None else np.where(is_zero, 1, squares / 2)

        costs = in_one_pass(costs_of, self, X, reset=False, accept_sparse=True)
        return -weighted_sum(costs, check_weights(sample_weight, len(costs)))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _queries(self, X: Any) -> tuple[Rows, np.ndarray | None]:
        """Return checked rows. The cosine metric scales them, and marks those that are zero."""
        is_zero = None
        if self._is_cosine_:
            with np.errstate(invalid="ignore"):  # X may not have been scanned for infinity
                X, is_zero = unit_rows(X)
        return Rows(X), is_zero

    def _centers(self, queries: Rows | None = None) -> np.ndarray:
        """Return the centres as kernels take them. Users may have replaced them."""
        # Widening the long centres of text would take longer than labelling a few rows.
        dtypes = FLOAT64 if queries is None or queries.sparse is None else FLOATS
        centers = check_matrix(self.cluster_centers_, "cluster_centers_", dtypes=dtypes)
        if centers.shape[1] != self.n_features_in_:
            raise ValueError(
                f"cluster_centers_ must have {self.n_features_in_} columns; got {centers.shape[1]}."
            )
        return centers

    def _float_type(self) -> type:
        return np.float32 if np.asarray(self.cluster_centers_).dtype == np.float32 else np.float64

    def _count_starts(self, rows: Rows, when_random: int) -> int:
        """Check that the clusters suit the rows, and return how many starts to try."""
        check_cluster_count(self.n_clusters, rows.n_rows)
        n_bytes = 48 * int(self.n_clusters) * rows.n_features
        require_memory(n_bytes, "Keeping the centres", "Use fewer clusters or fewer features.")
        if isinstance(self.init, str) or callable(self.init):
            automatic = 1 if self.init == "k-means++" else when_random
            return automatic if self.n_init == "auto" else self.n_init
        if self.n_init not in ("auto", 1):
            message = f"init gives the centres, so only one start is run, not n_init={self.n_init}."
            warn(f"Explicit initial center position passed: {message}", RuntimeWarning)
        return 1

    def _start(self, rows: Rows, weights: np.ndarray, random: Any) -> np.ndarray:
        """Return starting centres. `random` is a RandomState, unless `init` is an array."""
        if isinstance(self.init, str):
            return STARTS[self.init](rows, weights, self.n_clusters, random)
        start = self.init
        if callable(start):
            start = start(rows.X, self.n_clusters, random_state=random)
        start = check_matrix(start, "init", dtypes=(rows.X.dtype.type,), accept_sparse=True)
        if start.shape != (self.n_clusters, rows.n_features):
            raise ValueError(
                f"The shape of the initial centers {start.shape} does not match the number of "
                f"clusters {self.n_clusters} and the number of features {rows.n_features}."
            )
        return np.asarray(start.toarray() if issparse(start) else start, np.float64)

    def _check_state(self) -> None:
        self._centers()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags
