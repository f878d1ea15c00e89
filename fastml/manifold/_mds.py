"""Maps that minimise a stress: metric and ordinal scaling, and Sammon's mapping."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.manifold.scaling import (
    OrdinalStress,
    SammonStress,
    Scaling,
    Stress,
    majorise,
)
from fastml._protocol.distances import METRIC
from fastml._protocol.estimator import fitting, warn_not_converged
from fastml._protocol.inputs import FLOAT64, check_matrix
from fastml._protocol.parameters import (
    BOOLEAN,
    N_JOBS,
    RANDOM_STATE,
    VERBOSE,
    Rule,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._runtime.progress import progress_bar
from fastml.manifold._scaling import SCALING_RULES, DistanceMap

_STRESS_RULES = SCALING_RULES | {
    "n_init": integer(1),
    "init": one_of("random", "classical_mds"),
    "max_iter": integer(1),
    "eps": real(0),
    "verbose": VERBOSE,
    "n_jobs": N_JOBS,
    "random_state": RANDOM_STATE,
}


class StressMap(DistanceMap, ABC):
    """A map that is improved by majorisation, from the best of some starts."""

    n_init: int
    init: str
    max_iter: int
    eps: float
    verbose: int
    random_state: Any

    @abstractmethod
    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Map the rows of X, starting from the map `init` if that is given. y is not used."""

    def fit_transform(self, X: Any, y: Any = None, init: Any = None) -> np.ndarray:
        """Map the rows of X as `fit` does, and return `embedding_`."""
        return self.fit(X, init=init).embedding_

    def _minimise(self, X: np.ndarray, stress: Stress, init: Any, relative: bool) -> Scaling:
        if init is not None:
            starts = [check_matrix(init, "init", dtypes=FLOAT64)]
            if len(starts[0]) != len(X):
                raise ValueError(f"init must have a row for each of the {len(X)} rows of X.")
        elif self.init == "classical_mds":
            starts = [self._classical(X).vectors]
        else:
            random = np.random.RandomState(draw_seed(self.random_state))
            starts = list(random.uniform(size=(self.n_init, len(X), self.n_components)))
        n_steps = len(starts) * self.max_iter
        with progress_bar(self.verbose, type(self).__name__, n_steps, "step") as advance:
            maps = [majorise(stress, start, self.eps, self.max_iter, advance) for start in starts]
        best = min(maps, key=lambda found: found.relative_stress if relative else found.stress)
        if not best.converged and self.eps > 0:
            warn_not_converged(self, "the stress was still falling. Raise max_iter or eps.")
        self.embedding_, self.n_iter_ = best.points, best.n_iter
        return best


class MDS(StressMap):
    """The map whose distances best match the given ones, or only their order, found by SMACOF.

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions.
    metric_mds : bool, default=True
        Whether to match the distances themselves. If not, only their order counts.
    n_init : int, default=1
        The number of random starts, of which the best is kept.
    init : {"random", "classical_mds", "warn"}, default="warn"
        The first map. "warn" is scikit-learn's name for its default, which is "random".
    max_iter : int, default=300
        The most steps from each start.
    verbose : int, default=0
        Whether to show a progress bar.
    eps : float, default=1e-6
        Stop when a step lowers the stress by less than this share of the squared distances.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    random_state : int, random generator or None, default=None
        Seeds the random starts.
    dissimilarity : {"euclidean", "precomputed", "deprecated"}, default="deprecated"
        scikit-learn's older name for `metric`.
    metric : str, default="euclidean"
        A metric of `NearestNeighbors`, or "precomputed". A boolean stands for `metric_mds`.
    metric_params : dict, default=None
        The metric's parameters.
    normalized_stress : bool or "auto", default="auto"
        Whether `stress_` is Kruskal's Stress-1. "auto" means only without `metric_mds`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    stress_ : float
        The sum over pairs of the squared error in their distance, or Stress-1.
    dissimilarity_matrix_ : ndarray of shape (n_samples, n_samples)
    n_iter_ : int

    Examples
    --------
    >>> from fastml.manifold import MDS
    >>> MDS(1, init="classical_mds").fit_transform([[0, 0], [0.6, 0.8], [3, 4]]).round(2).ravel()
    array([-2., -1.,  3.])
    """

    _rules: ClassVar[Mapping[str, Rule]] = _STRESS_RULES | {
        "metric_mds": BOOLEAN,
        "init": one_of("random", "classical_mds", "warn"),
        "dissimilarity": one_of("euclidean", "precomputed", "deprecated"),
        "metric": METRIC | BOOLEAN,
        "normalized_stress": BOOLEAN | one_of("auto"),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric_mds: bool = True,
        n_init: int = 1,
        init: str = "warn",
        max_iter: int = 300,
        verbose: int = 0,
        eps: float = 1e-6,
        n_jobs: int | None = None,
        random_state: Any = None,
        dissimilarity: str = "deprecated",
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        normalized_stress: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.metric_mds = metric_mds
        self.n_init = n_init
        self.init = init
        self.max_iter = max_iter
        self.verbose = verbose
        self.eps = eps
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.dissimilarity = dissimilarity
        self.metric = metric
        self.metric_params = metric_params
        self.normalized_stress = normalized_stress

    def _metric(self) -> str:
        if self.dissimilarity != "deprecated":
            return self.dissimilarity
        return self.metric if isinstance(self.metric, str) else "euclidean"

    @fitting
    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Map the rows of X, starting from the map `init` if that is given. y is not used."""
        is_named = isinstance(self.metric, str)
        if is_named and self.metric not in ("euclidean", self._metric()):
            raise ValueError("dissimilarity and metric disagree. Give only metric.")
        is_metric = self.metric_mds and (is_named or self.metric)
        X = self._measure(X, 2 if is_metric else 8)
        stress = (Stress if is_metric else OrdinalStress)(self.dissimilarity_matrix_)
        is_auto = self.normalized_stress == "auto"
        relative = not is_metric if is_auto else bool(self.normalized_stress)
        best = self._minimise(X, stress, init, relative)
        self.stress_ = best.relative_stress**0.5 if relative else best.stress
        return self


class Sammon(StressMap):
    """A map that keeps small distances best: each squared error is divided by its distance.

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions.
    init : {"classical_mds", "random"}, default="classical_mds"
        The first map.
    n_init, max_iter, metric, metric_params, random_state, n_jobs, verbose : optional
        As in `MDS`.
    eps : float, default=1e-6
        Stop when a step lowers `stress_` by less than this.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    stress_ : float
        Sammon's error: the sum of those quotients over the sum of the distances.
    dissimilarity_matrix_ : ndarray of shape (n_samples, n_samples)
    n_iter_ : int

    Examples
    --------
    >>> from fastml.manifold import Sammon
    >>> Sammon(1).fit_transform([[0, 0], [0.6, 0.8], [3, 4]]).round(2).ravel()
    array([-2., -1.,  3.])
    """

    _rules: ClassVar[Mapping[str, Rule]] = _STRESS_RULES

    def __init__(
        self,
        n_components: int = 2,
        *,
        init: str = "classical_mds",
        n_init: int = 1,
        max_iter: int = 1000,
        eps: float = 1e-6,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.eps = eps
        self.metric = metric
        self.metric_params = metric_params
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Map the rows of X, starting from the map `init` if that is given. y is not used."""
        X = self._measure(X, 4)
        stress = SammonStress(self.dissimilarity_matrix_)
        self.stress_ = self._minimise(X, stress, init, relative=True).relative_stress
        return self
