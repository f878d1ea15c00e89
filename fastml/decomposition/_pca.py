"""Principal component analysis."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.latent.dimension import are_real, likeliest_dimension
from fastml._algorithms.latent.products import cached_spans, dense_rows, project
from fastml._algorithms.latent.svd import Axes, leading_axes
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features, in_one_pass
from fastml._protocol.parameters import BOOLEAN, RANDOM_STATE, Rule, integer, one_of, real
from fastml._protocol.state import require
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.pool import run_blocks
from fastml.decomposition._factors import FactorModel, check_rank, rebuilt

SOLVER_RULES = {
    "tol": real(0),
    "n_oversamples": integer(1),
    "power_iteration_normalizer": one_of("auto", "QR", "LU", "none"),
    "random_state": RANDOM_STATE,
}


class PCA(FactorModel):
    """Principal component analysis of dense or sparse rows. The answer is always exact.

    Parameters
    ----------
    n_components : int, float or "mle", default=None
        How many to keep: a number, all, the fewest that explain more than a share of the
        variance, or as many as Minka's evidence favours.
    copy : bool, default=True
        X is never changed, whatever the value.
    whiten : bool, default=False
        Whether `transform` scales each component to unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        All stand for the exact answer, which is found by the fastest method.
    tol : float, default=0.0
        The residual of each eigenvalue, relative to itself, where the method iterates. 0 means
        1e-8.
    iterated_power, n_oversamples, power_iteration_normalizer, random_state : optional
        They tune an approximation of the answer, which is the same here for every value.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The axes, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        Each axis' variance, its share of the total, and the length of the centred X along it.
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the axes left out.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> from fastml.decomposition import PCA
    >>> PCA(0.95).fit([[0, 0], [3, 4], [6, 8]]).components_.round(2)
    array([[0.6, 0.8]])
    """

    _may_be_empty = True
    _rules: ClassVar[Mapping[str, Rule]] = SOLVER_RULES | {
        "n_components": integer(0) | real(0, 1, "()") | one_of("mle", None),
        "copy": BOOLEAN,
        "whiten": BOOLEAN,
        "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
        "iterated_power": integer(0) | one_of("auto"),
    }

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. y is not used."""

        def find(X: Any) -> None:
            axes = leading_axes(X, self._count_axes(X.shape), centre=True, tol=self.tol)
            self._keep(axes, X.dtype)

        in_one_pass(find, self, X, reset=True, accept_sparse=True)
        return self

    def _count_axes(self, shape: tuple[int, int]) -> int:
        """Return how many axes `_keep` needs to see."""
        if self.n_components == "mle" and shape[0] < shape[1]:
            raise ValueError("n_components='mle' needs n_samples >= n_features. Give a number.")
        is_count = isinstance(self.n_components, Integral)
        return check_rank(self.n_components, shape) if is_count else min(shape)

    def _keep(self, axes: Axes, dtype: np.dtype) -> None:
        """Set the fitted attributes from the axes that `n_components` asks for."""
        freedom, k = max(axes.n_rows - 1, 1), len(axes.squares)
        shares, most = axes.squares / (axes.total or 1), min(axes.n_rows, len(axes.mean))
        if self.n_components == "mle":
            is_real = are_real(axes.components, np.sqrt(axes.squares / freedom), axes.mean, dtype)
            k = likeliest_dimension(np.sort(axes.squares * is_real)[::-1], axes.n_rows)
        elif 0 < (self.n_components or 0) < 1:
            k = min(int(shares.cumsum().searchsorted(self.n_components, "right")) + 1, k)
        rest = axes.squares[k:].sum() if len(shares) == most else axes.left_out()
        self.components_, self.mean_ = axes.components[:k].astype(dtype), axes.mean.astype(dtype)
        self.explained_variance_ = (axes.squares[:k] / freedom).astype(dtype)
        self.explained_variance_ratio_ = shares[:k].astype(dtype)
        self.singular_values_ = np.sqrt(axes.squares[:k]).astype(dtype)
        self.noise_variance_ = float(rest / freedom / max(most - k, 1))
        self.n_components_, self.n_samples_ = k, axes.n_rows

    def _scales(self) -> np.ndarray:
        """Return the divisors that whiten. An axis with nothing but rounding is not magnified."""
        scales = self.singular_values_ / max(self.n_samples_ - 1, 1) ** 0.5
        is_real = are_real(self._components(), scales, self.mean_, scales.dtype)
        return np.where(is_real, scales, scales.max(initial=0) or 1)

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return each row's coordinates on the components."""
        axes = self._components()
        return self._coordinates(
            X, axes / self._scales()[:, None] if self.whiten else axes, self.mean_
        )

    @fitted
    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the rows that have these coordinates, and nothing outside the components."""
        axes = self._components() * self._scales()[:, None] if self.whiten else self._components()
        return rebuilt(X, axes, self.mean_)

    def _model_variances(self) -> tuple[np.ndarray, float]:
        """Return probabilistic PCA's variances along the components, and across them."""
        return np.maximum(self.explained_variance_, self.noise_variance_), self.noise_variance_

    def _inverse_variances(self) -> tuple[np.ndarray, float]:
        along, across = self._model_variances()
        is_complete = len(along) == self.n_features_in_
        if not along.all() or not (across or is_complete):
            raise ValueError("The model's covariance is singular. Fit fewer components.")
        return 1 / along, 0.0 if is_complete else 1 / across

    def _matrix(self, along: np.ndarray, across: float) -> np.ndarray:
        axes = self._components().T
        matrix = project(axes * (along - across), axes)
        matrix.ravel()[:: len(matrix) + 1] += across
        return matrix

    @fitted
    def get_covariance(self) -> np.ndarray:
        """Return the covariance under probabilistic PCA (Tipping and Bishop, 1999)."""
        return self._matrix(*self._model_variances())

    @fitted
    def get_precision(self) -> np.ndarray:
        """Return the inverse of `get_covariance()`."""
        return self._matrix(*self._inverse_variances())

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log-likelihood under probabilistic PCA."""
        X = check_features(self, X, reset=False, accept_sparse=True)
        (along, across), axes = self._inverse_variances(), self._components()
        scores, cost = (
            project(X, axes, self.mean_),
            np.empty(X.shape[0], np.result_type(X.dtype, axes)),
        )

        def measure(start: int, stop: int) -> None:
            for first, last in cached_spans(start, stop, X.shape[1]):
                part = scores[first:last]
                cost[first:last] = np.square(part) @ along
                if across:
                    rest = dense_rows(X, first, last) - self.mean_
                    rest -= part @ axes
                    cost[first:last] += across * np.einsum("ij,ij->i", rest, rest)

        with single_threaded_blas():
            run_blocks(measure, len(cost), X.shape[1] / 2 + axes.size / 100)
        volume = np.log(along).sum() + (X.shape[1] - len(axes)) * np.log(across or 1)
        return (cost + float(X.shape[1] * np.log(2 * np.pi) - volume)) / -2

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _check_state(self) -> None:
        for spreads in self.explained_variance_, self.singular_values_:
            shapes = np.shape(spreads) + np.shape(self.mean_)
            require(shapes == self._components().shape, "the variances and mean_ fit components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
