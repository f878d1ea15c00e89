"""t-distributed stochastic neighbour embedding."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.latent.products import project
from fastml._algorithms.latent.svd import leading_axes
from fastml._algorithms.manifold import tsne
from fastml._protocol.distances import METRIC, METRIC_PARAMS
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features, check_matrix
from fastml._protocol.parameters import (
    ARRAY,
    N_JOBS,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import progress_bar
from fastml.manifold._neighborhoods import NeighborMap
from fastml.neighbors import NearestNeighbors

_PLACING_PERPLEXITY = 5.0  # a new row belongs among its very nearest neighbours


class TSNE(NeighborMap):
    """A map on which rows stay near their neighbours (van der Maaten and Hinton, 2008).

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions. More than three need `method="exact"`.
    perplexity : float, default=30.0
        The effective number of each row's neighbours.
    early_exaggeration : float, default=12.0
        The factor on attraction in the first 250 steps, while clusters form.
    learning_rate : float or "auto", default="auto"
        "auto" is n_samples / 4 over the exaggeration in force, and at least 50.
    max_iter : int, default=1000
        The most steps; at least 250.
    n_iter_without_progress : int, default=300
        Stop when the divergence, checked every 50 steps, has not fallen for this long.
    min_grad_norm : float, default=1e-7
        Stop when the gradient is this short.
    metric : str, default="euclidean"
        A metric of `NearestNeighbors`, or "precomputed".
    metric_params : dict, default=None
        Its parameters.
    init : {"pca", "random"} or array of shape (n_samples, n_components), default="pca"
        The first map.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, random generator or None, default=None
        Seeds the random first map.
    method : {"barnes_hut", "exact"}, default="barnes_hut"
        Whether to link only near rows and sum distant points by cells, or to use all pairs.
    angle : float, default=0.5
        A cell counts as one point if its radius is at most this share of its distance.
    n_jobs : int, default=None
        The number of threads. None uses every core.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    kl_divergence_ : float
        The objective's final value.
    learning_rate_ : float
        The rate of the first 250 steps.
    n_iter_ : int
        The number of the last step, counted from 0.

    Examples
    --------
    >>> from fastml.manifold import TSNE
    >>> model = TSNE(perplexity=2).fit([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]])
    >>> model.transform([[8, 8]]).shape
    (1, 2)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_components": integer(1),
        "perplexity": POSITIVE,
        "early_exaggeration": real(1),
        "learning_rate": POSITIVE | one_of("auto"),
        "max_iter": integer(tsne.EARLY_STEPS),
        "n_iter_without_progress": integer(-1),
        "min_grad_norm": real(0),
        "metric": METRIC,
        "metric_params": METRIC_PARAMS,
        "init": one_of("pca", "random") | ARRAY,
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
        "method": one_of("barnes_hut", "exact"),
        "angle": real(0, 1),
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: Any = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: Any = "pca",
        verbose: int = 0,
        random_state: Any = None,
        method: str = "barnes_hut",
        angle: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.verbose = verbose
        self.random_state = random_state
        self.method = method
        self.angle = angle
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Map the rows of X. y is not used."""
        X = check_features(self, X, reset=True, accept_sparse=True, min_rows=2)
        n_rows, is_exact = X.shape[0], self.method == "exact"
        if self.perplexity >= n_rows:
            raise ValueError(
                f"perplexity ({self.perplexity}) must be less than n_samples ({n_rows}): it is "
                "the number of each row's neighbours. Lower it."
            )
        if self.n_components > 3 and not is_exact:
            raise ValueError("method='barnes_hut' maps to at most 3 dimensions. Use 'exact'.")
        k = n_rows - 1 if is_exact else min(n_rows - 1, int(3 * self.perplexity + 1))
        advice = "Use method='barnes_hut' and a small perplexity."
        require_memory(56 * n_rows * k, f"Linking {n_rows:,} rows to {k:,} each", advice)
        start = self._first_map(X)
        self._search_ = NearestNeighbors(metric=self.metric, metric_params=self.metric_params)
        self._search_.fit(X)
        chances = tsne.neighbour_chances(self._search_.kneighbors(None, k), self.perplexity, n_rows)

        early = late = self.learning_rate
        if self.learning_rate == "auto":  # Belkina et al., 2019
            early, late = max(n_rows / self.early_exaggeration / 4, 50), max(n_rows / 4, 50)
        stopping = self.max_iter, self.n_iter_without_progress, self.min_grad_norm
        plan = tsne.Schedule(float(self.early_exaggeration), (early, late), *stopping)
        with progress_bar(self.verbose, "TSNE", self.max_iter, "step") as advance:
            found = tsne.fit_map(chances, start, self._angle(), plan, advance)
        self.embedding_, self.kl_divergence_, self.n_iter_ = found
        self.learning_rate_ = float(early)
        return self

    def _angle(self) -> float:
        return 0.0 if self.method == "exact" else self.angle

    def _first_map(self, X: Any) -> np.ndarray:
        shape = X.shape[0], self.n_components
        if not isinstance(self.init, str):
            start = check_matrix(self.init, "init", dtypes=(np.float32,))
            if start.shape != shape or abs(start).max() > 1e6:
                raise ValueError(f"init must have the shape {shape}, and values within +-1e6.")
            return start
        start = np.random.RandomState(draw_seed(self.random_state)).standard_normal(shape)
        if self.init == "pca":
            if self.metric == "precomputed":
                raise ValueError("init='pca' needs rows, not distances. Use init='random'.")
            axes = leading_axes(X, min(self.n_components, *X.shape), centre=True)
            # Dimensions in which the rows do not vary would never open up, so they stay random.
            if k := np.count_nonzero(axes.squares > 1e-12 * axes.squares[0]):
                spread = np.sqrt(axes.squares[0] / axes.n_rows)
                start[:, :k] = project(X, axes.components[:k], axes.mean) / spread
        return tsne.START_SPREAD * start

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Map the rows of X, and return `embedding_`."""
        return self.fit(X).embedding_

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Place each row on the map, which stays as it is. A training row keeps its place."""
        X = check_features(self, X, reset=False, accept_sparse=True)
        self._check_parameters()
        points = check_matrix(self.embedding_, "embedding_", dtypes=(np.float32,))
        n_points, perplexity = self._check_search(self._search_), _PLACING_PERPLEXITY
        perplexity = min(perplexity, self.perplexity)
        distances, rows = self._search_.kneighbors(X, min(n_points, int(3 * perplexity + 1)))
        places, is_new = points[rows[:, 0]], distances[:, 0] > 0
        if is_new.any():
            nearest = distances[is_new], rows[is_new]
            chances = tsne.neighbour_chances(nearest, perplexity, n_points)
            places[is_new] = tsne.place(chances, points, places[is_new], self._angle())
        return places

    def _check_state(self) -> None:
        self._check_search(self._search_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
