"""The Gaussian mixture."""

from itertools import count
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.bayes import mixture
from fastml._algorithms.bayes.gaussians import Gaussians, SingularError, whitening_factors
from fastml._algorithms.bayes.mixture import Family, Run
from fastml._protocol.ecosystem import DensityMixin
from fastml._protocol.estimator import Estimator, fitted, fitting, warn_not_converged
from fastml._protocol.generative import require_numbers, sampling_seed
from fastml._protocol.inputs import FLOAT64, check_features, check_matrix, in_one_pass
from fastml._protocol.parameters import (
    ARRAY,
    BOOLEAN,
    NONE,
    RANDOM_STATE,
    VERBOSE,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._protocol.probabilities import check_distributions
from fastml._protocol.targets import check_weights
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.progress import progress_bar
from fastml.mixture._forms import (
    factors_of_precisions,
    factors_of_roots,
    shown,
    shown_shape,
    stacked,
)


class GaussianMixture(DensityMixin, Estimator):
    """Fit a weighted sum of Gaussians by expectation-maximisation.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a variance for each component and
        feature, or one variance for each component.
    tol : float, default=1e-3
        Stop when a step changes the mean log-likelihood by less than this.
    reg_covar : float, default=1e-6
        Added to every variance, so that no component collapses onto a point. If it is at most 1e-6
        yet over a thousandth of every column's variance, a millionth of the largest is added.
    max_iter : int, default=100
        The most steps from each start.
    n_init : int, default=1
        The number of starts. The likeliest result is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from k-means clusters, from its seeds, from random responsibilities or random rows.
    weights_init, means_init, precisions_init : array, default=None
        Starting values that replace those of `init_params`, shaped as the attributes are.
    random_state : int, random generator or None, default=None
        Seeds the starts and `sample`.
    warm_start : bool, default=False
        Whether `fit` goes on from the last fit.
    verbose : int or bool, default=0
        Whether to show a progress bar.
    verbose_interval : int, default=10
        The steps between two updates of the bar.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        The covariances, their inverses P, and upper triangles U with U U' = P. For k components
        and d features, the four types have the shapes (k, d, d), (d, d), (k, d) and (k,).
    lower_bounds_ : list of float
        The mean log-likelihood that each step started from. `lower_bound_` is the last.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from fastml.mixture import GaussianMixture
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [2], [20], [22]])
    >>> sorted(model.means_.ravel().tolist())
    [1.0, 21.0]
    """

    _rules: ClassVar = {
        "n_components": integer(1),
        "covariance_type": one_of("full", "tied", "diag", "spherical"),
        "tol": real(0),
        "reg_covar": real(0),
        "max_iter": integer(0),
        "n_init": integer(1),
        "init_params": one_of("kmeans", "k-means++", "random", "random_from_data"),
        "weights_init": ARRAY | NONE,
        "means_init": ARRAY | NONE,
        "precisions_init": ARRAY | NONE,
        "random_state": RANDOM_STATE,
        "warm_start": BOOLEAN,
        "verbose": VERBOSE,
        "verbose_interval": integer(1),
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @fitting
    @single_threaded_blas()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture. `y` is ignored."""
        X = check_features(self, X, reset=True, min_rows=2)
        weights = check_weights(sample_weight, len(X))
        if not weights.all():
            X, weights = X[weights > 0], weights[weights > 0]
        if len(X) < self.n_components:
            raise ValueError(
                f"Expected n_samples >= n_components but got n_components = {self.n_components}, "
                f"n_samples = {len(X)} of non-zero weight."
            )
        try:
            best = self._best_run(X, weights)
        except SingularError as error:
            which = (
                "the components" if self.covariance_type == "tied" else f"component {error.group}"
            )
            raise ValueError(
                f"The covariance of {which} collapsed: column {error.column} is constant there, or "
                "follows from earlier columns. Increase reg_covar, use fewer components, or scale "
                "the columns."
            ) from None
        if self.max_iter and not best.converged:
            warn_not_converged(self, f"it took all {self.max_iter} steps. Raise max_iter or tol.")
        self._adopt(best)
        return self

    def _best_run(self, X: np.ndarray, weights: np.ndarray) -> Run:
        family = Family(self.covariance_type, mixture.regularisation(X, weights, self.reg_covar))
        is_warm = "converged_" in vars(self)
        if is_warm:
            starts: Any = [self._warm_start(X)]
        else:
            random = np.random.RandomState(draw_seed(self.random_state))
            starts = (self._start(X, weights, family, random) for _ in range(self.n_init))
        bound, steps = self.lower_bound_ if is_warm else -np.inf, count(1)
        with progress_bar(self.verbose, type(self).__name__, None, "step") as show:

            def advance(_: int) -> None:
                if next(steps) % self.verbose_interval == 0:
                    show(self.verbose_interval)

            limits: Any = {"bound": bound, "tol": self.tol, "max_iter": self.max_iter}
            runs = (
                mixture.expectation_maximisation(
                    X, weights, start, family, advance=advance, **limits
                )
                for start in starts
            )
            best = max(runs, key=lambda run: run.bounds[-1:])
            show((next(steps) - 1) % self.verbose_interval)
        return best

    def _warm_start(self, X: np.ndarray) -> Gaussians:
        is_same = np.shape(self.means_) == (self.n_components, X.shape[1])
        if not is_same or self._form != self.covariance_type:
            raise ValueError(
                "warm_start needs the same features, n_components and covariance_type as before."
            )
        return self._gaussians()

    def _start(
        self, X: np.ndarray, weights: np.ndarray, family: Family, random: np.random.RandomState
    ) -> Gaussians:
        k, d = self.n_components, X.shape[1]
        priors = means = factors = None
        if self.weights_init is not None:
            priors = check_distributions(self.weights_init, "weights_init", (k,))
        if self.means_init is not None:
            means = check_matrix(self.means_init, "means_init", dtypes=FLOAT64).copy()
            if means.shape != (k, d):
                raise ValueError(f"means_init must have the shape {(k, d)}; got {means.shape}.")
        if self.precisions_init is not None:
            given = stacked(self.precisions_init, "precisions_init", self.covariance_type, k, d)
            factors = factors_of_precisions(given, "precisions_init")
        if priors is None or means is None or factors is None:
            moments = mixture.first_moments(X, weights, k, family, self.init_params, random)
            priors = mixture.mixing_weights(moments) if priors is None else priors
            means = moments.means if means is None else means
            factors = whitening_factors(family.covariances(moments)) if factors is None else factors
        return Gaussians(priors, means, factors)

    def _adopt(self, run: Run) -> None:
        form, factors = self.covariance_type, run.gaussians.factors
        roots = factors if factors.ndim == 2 else factors.swapaxes(1, 2)
        self.weights_, self.means_ = run.gaussians.priors, run.gaussians.means
        self.covariances_ = shown(run.covariances, form)
        self.precisions_cholesky_ = shown(roots, form)
        self.precisions_ = shown(roots**2 if factors.ndim == 2 else roots @ factors, form)
        self.lower_bounds_, self.n_iter_ = run.bounds, len(run.bounds)
        self.lower_bound_: float = run.bounds[-1] if run.bounds else -np.inf
        self.converged_, self._covariance_type_ = run.converged, form

    @property
    def _form(self) -> str:
        """The fitted covariance type; the parameter, if the user assigned the attributes."""
        return vars(self).get("_covariance_type_", self.covariance_type)

    def _gaussians(self) -> Gaussians:
        k, d = np.shape(self.means_)
        roots = stacked(self.precisions_cholesky_, "precisions_cholesky_", self._form, k, d)
        return Gaussians(self.weights_, self.means_, factors_of_roots(roots))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Fit the mixture, and return the likeliest component of each row."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the likeliest component of each row."""
        return in_one_pass(self._gaussians().likeliest, self, X, reset=False)

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each component for each row."""
        return in_one_pass(self._gaussians().posteriors, self, X, reset=False)

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-density of each row."""
        return in_one_pass(self._gaussians().log_evidence, self, X, reset=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-density of the rows."""
        likelihood, n_rows = self._likelihood(X, sample_weight)
        return likelihood / n_rows

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion on these rows. Lower is better."""
        return -2 * self._likelihood(X, sample_weight)[0] + 2 * self._n_parameters()

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion, a weight counting as so many rows."""
        likelihood, n_rows = self._likelihood(X, sample_weight)
        return -2 * likelihood + self._n_parameters() * float(np.log(n_rows))

    def _likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        densities = self.score_samples(X)
        weights = check_weights(sample_weight, len(densities))
        return float((weights * densities).sum()), float(weights.sum())

    def _n_parameters(self) -> int:
        k, d = np.shape(self.means_)
        triangle = d * (d + 1) // 2
        spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
        return spreads[self._form] + k * d + k - 1

    @fitted
    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Return rows drawn from the mixture and their components, in the components' order."""
        seed = sampling_seed(n_samples, self.random_state)
        k, d = np.shape(self.means_)
        covariances = stacked(self.covariances_, "covariances_", self._form, k, d)
        model = Gaussians(self.weights_, self.means_, whitening_factors(covariances))
        return model.sample(n_samples, seed)

    def _check_state(self) -> None:
        k, d = np.shape(self.means_)
        require_numbers("means_", self.means_, (k, vars(self).get("n_features_in_", d)))
        require_numbers("weights_", self.weights_, (k,))
        for name in vars(self).keys() & {"covariances_", "precisions_", "precisions_cholesky_"}:
            require_numbers(name, getattr(self, name), shown_shape(self._form, k, d))
