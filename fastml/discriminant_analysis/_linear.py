"""Linear discriminant analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.bayes import covariance
from fastml._algorithms.bayes.covariance import Whitening
from fastml._algorithms.bayes.fisher import TiedClasses
from fastml._algorithms.bayes.linear import LinearJoint
from fastml._algorithms.bayes.moments import GroupMoments, class_moments, underflowed
from fastml._algorithms.latent.products import project
from fastml._algorithms.linear.design import refuse_underflow
from fastml._algorithms.linear.moments import moments
from fastml._protocol.ecosystem import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import NONE, integer, one_of
from fastml._runtime.blas import single_threaded_blas
from fastml.discriminant_analysis._base import DiscriminantAnalysis


class LinearDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DiscriminantAnalysis
):
    """Classify by Gaussians of one covariance, and project onto the axes that part the classes.

    Parameters
    ----------
    solver : {"svd", "lsqr", "eigen"}, default="svd"
        Whose conventions to follow. "svd" pools the classes by their sizes unless the covariance
        is regularised, and the others by `priors`. "eigen" does not centre in `transform`.
    shrinkage : float or "auto", default=None
        How far to move each covariance towards its mean variance times the identity, from 0 to 1.
        "auto" shrinks the correlations, by Ledoit and Wolf's rule.
    priors : array of shape (n_classes,), default=None
        The probability of each class. None takes its share of the rows.
    n_components : int, default=None
        The number of axes for `transform`: at most, and by default, min(n_classes - 1, n_features).
    store_covariance : bool, default=False
        Whether "svd" keeps `covariance_`. The other solvers always do.
    tol : float, default=1e-4
        With standardised columns, a direction whose deviation within classes is below this is left
        out.
    covariance_estimator : estimator, default=None
        Gives each class's `covariance_`, as those of `sklearn.covariance` do.
    isotropic : bool, default=False
        Whether there is one variance for all directions and classes.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    means_ : ndarray of shape (n_classes, n_features)
    xbar_ : ndarray of shape (n_features,)
        The mean over all classes.
    priors_, classes_ : ndarray of shape (n_classes,)
    covariance_ : ndarray of shape (n_features, n_features)
    scalings_ : ndarray of shape (n_features, n_axes)
        The axes, best first. Along each, the variance within classes is 1.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the variance between classes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.discriminant_analysis import LinearDiscriminantAnalysis
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LinearDiscriminantAnalysis().fit(X, y)
    >>> model.score(X, y), model.transform(X).shape
    (0.98, (150, 2))
    """

    _rules: ClassVar = DiscriminantAnalysis._rules | {
        "solver": one_of("svd", "lsqr", "eigen"),
        "n_components": integer(1) | NONE,
    }
    _query_options: ClassVar = {"order": None}

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        *,
        isotropic: bool = False,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.isotropic = isotropic

    @fitting
    @single_threaded_blas()
    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the classes' means and their shared covariance."""
        X, codes = self._check_data(X, y)
        n_classes = len(self.classes_)
        if len(X) == n_classes:
            raise ValueError("The number of samples must be more than the number of classes.")
        most = min(n_classes - 1, X.shape[1])
        if (self.n_components or 0) > most:
            raise ValueError(
                f"n_components cannot be larger than min(n_features, n_classes - 1), here {most}."
            )
        classes = class_moments(X, codes, np.ones(len(X)), n_classes)
        refuse_underflow(underflowed(classes))
        self.means_ = classes.means
        self._whitening_, self._scales_, self._log_det_ = self._whiten(X, codes, classes)
        model = self._model()
        self.xbar_ = model.centre
        self.coef_, self.intercept_ = model.linear_scores(from_centre=self.solver == "svd")
        self._is_centred_ = self.solver != "eigen"
        # The covariance of all rows exceeds the shared one only if both weigh the classes alike.
        by_excess = self.solver == "eigen" and self.priors is None and not self.isotropic
        axes, between = model.axes(self._total_covariance(X) if by_excess else None)
        self.scalings_ = axes if by_excess else axes[:, :most].copy()
        self.explained_variance_ratio_ = between[: self.n_components or most] / (between.sum() or 1)
        return self

    def _whiten(self, X: np.ndarray, codes: np.ndarray, classes: GroupMoments) -> Whitening:
        """Return the whitening of the shared covariance, and set `covariance_` if it is kept."""
        n_rows, n_features = X.shape
        is_plain = self.solver == "svd" and not self.shrinkage and not self._needs_rows
        is_kept = self.store_covariance or self.solver != "svd"
        shares = classes.weights / n_rows if is_plain else self.priors_
        variances = shares @ classes.covariances()
        if self.isotropic:
            variance = (
                variances.mean() or covariance.separator_variances(0, self.means_).mean() or 1
            )
            if is_kept:
                self.covariance_ = variance * np.eye(n_features)
            return Whitening(
                None, np.full(n_features, variance**0.5), n_features * np.log(variance)
            )
        if is_kept:
            self.covariance_ = self._pooled(X, codes, classes, self.priors_)
        if is_plain and n_rows < n_features:
            root = (X - self.means_[codes]) / np.sqrt(n_rows)
            extra = covariance.separator_variances(variances, self.means_)
            columns = np.flatnonzero(extra)
            if n_rows + len(columns) < n_features:
                spikes = (columns[:, None] == np.arange(n_features)) * np.sqrt(extra)
                return covariance.whiten_root(np.vstack([root, spikes]), self.tol)
        is_same = is_kept and (self.priors is None or not is_plain)
        within = self.covariance_ if is_same else self._pooled(X, codes, classes, shares)
        extra = covariance.separator_variances(within.diagonal(), self.means_)
        return covariance.whiten_covariance(within + np.diag(extra), self.tol)

    def _pooled(
        self, X: np.ndarray, codes: np.ndarray, classes: GroupMoments, shares: np.ndarray
    ) -> np.ndarray:
        if self._needs_rows:
            parts = (s * self._covariance_from_rows(X[codes == i]) for i, s in enumerate(shares))
            return sum(parts, np.zeros(()))
        within = covariance.pooled_covariance(X, codes, classes, shares)
        return covariance.shrunk(within, self.shrinkage or 0.0)

    def _total_covariance(self, X: np.ndarray) -> np.ndarray:
        if self._needs_rows:
            return self._covariance_from_rows(X)
        total = moments(X, np.ones(len(X))).scatter / len(X)
        return covariance.shrunk(total, self.shrinkage or 0.0)

    def _model(self) -> TiedClasses:
        whitening = Whitening(self._whitening_, self._scales_, self._log_det_)
        return TiedClasses(np.asarray(self.priors_), np.asarray(self.means_), whitening)

    def _joint(self) -> LinearJoint:
        return LinearJoint(self.coef_, self.intercept_, len(self.classes_), self.n_features_in_)

    @single_threaded_blas()
    def _draw(self, n_samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self._model().sample(n_samples, seed)

    @fitted
    @single_threaded_blas()
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-density of each row, over all classes, in the directions that vary."""
        X = check_features(self, X, reset=False)
        self._check_state()
        return self._model().log_densities(X)

    @fitted
    def transform(self, X: Any) -> np.ndarray:
        """Return the rows' coordinates along the best `n_components` axes."""
        d, axes = self.n_features_in_, np.asarray(self.scalings_, np.float64)
        self._require_shapes(xbar_=(d,), scalings_=(d, axes.shape[-1]))
        axes = axes[:, : self._n_features_out]
        if not axes.size:
            return np.empty((len(check_features(self, X, reset=False)), 0))
        origin = np.asarray(self.xbar_, np.float64) if self._is_centred_ else None
        return self._answer(lambda X: project(X, axes.T, origin, checks=True), X)

    @property
    def _n_features_out(self) -> int:
        return len(self.explained_variance_ratio_)

    def _check_state(self) -> None:
        k, d = len(self.classes_), self.n_features_in_
        n_scores = 1 if k == 2 else k
        self._require_shapes(
            coef_=(n_scores, d),
            intercept_=(n_scores,),
            priors_=(k,),
            means_=(k, d),
            xbar_=(d,),
            scalings_=(d, np.shape(self.scalings_)[-1]),
            _scales_=(d,),
        )
        if self._whitening_ is not None:
            self._require_shapes(_whitening_=(d, self._whitening_.shape[-1]))
