"""One clustering that agrees with many."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastml._algorithms.kmeans.lloyd import best_of, lloyd
from fastml._algorithms.kmeans.rows import Rows
from fastml._algorithms.kmeans.seeding import plusplus
from fastml._protocol.ecosystem import ClusterMixin, Tags, clone, get_tags
from fastml._protocol.estimator import Estimator, fitting, warn_not_converged
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import N_JOBS, RANDOM_STATE, Rule, draw_seed, integer, one_of
from fastml._protocol.state import require_array
from fastml._protocol.tokens import as_tokens, encode
from fastml.cluster._kmeans import KMeans


def _are_clusterers(value: Any) -> bool:
    members = value if isinstance(value, list | tuple) else [value]
    return len(members) > 0 and all(hasattr(member, "fit_predict") for member in members)


class ConsensusClustering(ClusterMixin, Estimator):
    """Combine many clusterings into one, however each numbers its clusters.

    A row is described by the cluster that each clustering gives it, one-hot coded, and k-means
    groups those descriptions. That seeks the partition of greatest category utility (Topchy, Jain
    and Punch, 2005), in memory linear in the rows. The label -1 is noise, and agrees with nothing.

    Parameters
    ----------
    n_clusters : int, default=None
        The number of clusters. None takes the median number among the clusterings. There are fewer
        if the clusterings tell fewer kinds of row apart.
    estimators : clusterer, list of clusterers or "precomputed", default=None
        What makes the clusterings. None is `KMeans` with `n_clusters`, or 8. With "precomputed",
        each column of X holds the labels of one clustering, as numbers or text.
    n_runs : int, default=20
        How often to fit each clusterer that has a `random_state`, with a new seed each time.
    n_init : int, default=10
        The number of starts of the search for the consensus.
    random_state : int, generator or None, default=None
        Seeds the runs and the starts.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, numbered by first appearance; -1 if every clustering calls it noise.
    agreement_ : ndarray of shape (n_samples,)
        The share of its cluster that a clustering puts together with the row, on average.
    n_clusters_ : int
        The number of clusters found.

    Examples
    --------
    >>> from fastml.cluster import ConsensusClustering
    >>> votes = [[0, 7, 1], [0, 7, 1], [0, 7, 0], [1, 3, 0], [1, 3, 0]]
    >>> ConsensusClustering(estimators="precomputed", random_state=0).fit_predict(votes)
    array([0, 0, 0, 1, 1])
    """

    _rules: ClassVar = {
        "n_clusters": integer(1) | one_of(None),
        "estimators": Rule("a clusterer or a list of them", _are_clusterers)
        | one_of("precomputed", None),
        "n_runs": integer(1),
        "n_init": integer(1),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        estimators: Any = None,
        n_runs: int = 20,
        n_init: int = 10,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.estimators = estimators
        self.n_runs = n_runs
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X many times, or take its columns as clusterings, and combine."""
        random = np.random.RandomState(draw_seed(self.random_state))
        clusterings = self._given(X) if isinstance(self.estimators, str) else self._run(X, random)
        codes = np.column_stack([_by_first_row(labels) for labels in clusterings])
        is_placed = codes.max(axis=1) >= 0
        self.labels_, self.agreement_ = np.full(len(codes), -1, np.intp), np.zeros(len(codes))
        if is_placed.any():
            labels, self.agreement_[is_placed] = self._combine(codes[is_placed], random)
            self.labels_[is_placed] = _by_first_row(labels)
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self

    def _given(self, X: Any) -> list[np.ndarray]:
        table = np.asarray(X)
        if table.ndim != 2 or table.size == 0:
            raise ValueError(
                "X must have a row for each sample and a column for each clustering; got the "
                f"shape {table.shape}. Use numpy.column_stack on a list of labellings."
            )
        self.n_features_in_ = table.shape[1]
        return list(table.T)

    def _run(self, X: Any, random: np.random.RandomState) -> list[np.ndarray]:
        if self.estimators is None:
            X = check_features(self, X, reset=True, accept_sparse=True)
        else:  # they check X in their own ways, and a pipeline may need its frame
            self.n_features_in_ = np.shape(X)[-1]
        clusterings = []
        for member in self._members():
            seeds = [name for name in member.get_params() if name.endswith("random_state")]
            for _ in range(self.n_runs if seeds else 1):
                seeded = clone(member).set_params(**dict.fromkeys(seeds, draw_seed(random)))
                clusterings.append(seeded.fit_predict(X))
        return clusterings

    def _members(self) -> list[Any]:
        if self.estimators is None:
            return [KMeans(self.n_clusters or 8)]
        return (
            [*self.estimators] if isinstance(self.estimators, list | tuple) else [self.estimators]
        )

    def _combine(
        self, codes: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's cluster and agreement. Rows that nothing tells apart count as one."""
        whole_rows = codes.view(f"V{codes.strides[0]}").ravel()
        _, firsts, kinds = np.unique(whole_rows, return_index=True, return_inverse=True)
        codes, widths = codes[firsts], codes.max(axis=0) + 1
        rows, columns = np.nonzero(codes >= 0)
        places = rows, (codes + widths.cumsum() - widths)[rows, columns]
        one_hot = sparse.csr_array((np.ones(rows.size), places), (len(codes), widths.sum()))

        n_clusters = min(self.n_clusters or int(np.median(widths[widths > 0])), len(codes))
        table, weights = Rows(one_hot), np.bincount(kinds).astype(np.float64)
        starts = (plusplus(table, weights, n_clusters, random) for _ in range(self.n_init))
        best = best_of(lloyd(table, weights, start, tol=0) for start in starts)
        if not best.converged:
            warn_not_converged(self, "the consensus was still changing. Try another n_clusters.")
        agreement = np.bincount(rows, best.centers[best.labels[rows], places[1]]) / widths.size
        return best.labels[kinds], agreement[kinds]

    def _check_state(self) -> None:
        require_array("agreement_", self.agreement_, np.float64, len(self.labels_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if not isinstance(self.estimators, str):
            tags.input_tags.sparse = all(get_tags(m).input_tags.sparse for m in self._members())
        return tags


def _by_first_row(labels: Any) -> np.ndarray:
    """Renumber clusters in the order of their first rows. Noise stays -1."""
    name = "the labels of a clustering"
    vocabulary, codes = encode(as_tokens(labels, name), name)
    firsts = np.full(len(vocabulary), codes.size)
    np.minimum.at(firsts, codes, np.arange(codes.size))
    is_noise = np.array([label in (-1, "-1") for label in vocabulary.tolist()])
    ranks = np.where(is_noise, codes.size, firsts).argsort().argsort()
    return np.where(is_noise, -1, ranks).astype(np.int32)[codes]
