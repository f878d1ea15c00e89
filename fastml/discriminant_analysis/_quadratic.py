"""Quadratic discriminant analysis."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.bayes.covariance import shrunk
from fastml._algorithms.bayes.gaussians import Gaussians, SingularError, whitening_factors
from fastml._algorithms.bayes.moments import class_moments, underflowed
from fastml._algorithms.linear.design import refuse_underflow
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.parameters import one_of, real
from fastml._runtime.blas import single_threaded_blas
from fastml.discriminant_analysis._base import DiscriminantAnalysis


class QuadraticDiscriminantAnalysis(DiscriminantAnalysis):
    """Classify by a Gaussian for each class, each with its own covariance.

    Parameters
    ----------
    solver : {"svd", "eigen"}, default="svd"
        Both give the same model, which fastml finds by Cholesky factors.
    reg_param : float, default=0.0
        Replaces each covariance C by (1 - reg_param) C + reg_param I, after any shrinkage.
    store_covariance : bool, default=False
        Whether to keep `covariance_`.
    tol : float, default=1e-4
        A class is refused as singular if the variance of a column, given the earlier columns, is
        below both `tol` and that share of the column's own.
    isotropic : bool, default=False
        Whether each class has one variance for all directions.
    shrinkage, priors, covariance_estimator : as for LinearDiscriminantAnalysis

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
    priors_, classes_ : ndarray of shape (n_classes,)
    covariance_ : list of ndarray of shape (n_features, n_features)
        Only with `store_covariance`.

    Examples
    --------
    >>> from fastml.discriminant_analysis import QuadraticDiscriminantAnalysis
    >>> X, y = [[-1], [1], [-9], [9]], ["narrow", "narrow", "wide", "wide"]
    >>> QuadraticDiscriminantAnalysis().fit(X, y).predict([[-5], [0], [5]]).tolist()
    ['wide', 'narrow', 'wide']
    """

    _rules: ClassVar = DiscriminantAnalysis._rules | {
        "solver": one_of("svd", "eigen"),
        "reg_param": real(0, 1),
    }

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        reg_param: float = 0.0,
        store_covariance: bool = False,
        tol: float = 1e-4,
        covariance_estimator: Any = None,
        isotropic: bool = False,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.reg_param = reg_param
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.isotropic = isotropic

    @fitting
    @single_threaded_blas()
    def fit(self, X: Any, y: Any) -> Self:
        """Estimate each class's mean and covariance."""
        X, codes = self._check_data(X, y)
        n_classes, diagonal = len(self.classes_), self.isotropic or self._needs_rows
        if n_classes < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class.")
        moments = class_moments(X, codes, np.ones(len(X)), n_classes, diagonal)
        refuse_underflow(underflowed(moments))
        covariances = self._regularised(X, codes, moments.covariances())
        try:
            self._factors_ = whitening_factors(covariances, self.tol, margin=100)
        except SingularError as error:
            raise self._singular(error, int(moments.weights[error.group])) from None
        self.means_ = moments.means
        if self.store_covariance:
            self.covariance_ = list(map(np.diag, covariances) if self.isotropic else covariances)
        return self

    def _regularised(self, X: np.ndarray, codes: np.ndarray, covariances: Any) -> np.ndarray:
        if self.isotropic:
            variances = covariances.mean(axis=1, keepdims=True).repeat(X.shape[1], axis=1)
            return (1 - self.reg_param) * variances + self.reg_param
        if self._needs_rows:
            classes = (X[codes == code] for code in range(len(covariances)))
            covariances = np.array([self._covariance_from_rows(rows) for rows in classes])
        elif self.shrinkage:
            covariances = shrunk(covariances, self.shrinkage)
        return shrunk(covariances, self.reg_param, 1.0) if self.reg_param else covariances

    def _singular(self, error: SingularError, size: int) -> np.linalg.LinAlgError:
        if size == 1:
            cause = "y has only 1 sample in that class"
        elif size <= self.n_features_in_ and not self.isotropic:
            cause = f"it has only {size} samples for {self.n_features_in_} features"
        else:
            cause = f"within it, column {error.column} is constant or nearly follows from others"
        return np.linalg.LinAlgError(
            f"The covariance matrix of class {self.classes_[error.group]} is not full rank: "
            f"{cause}. Raise reg_param, or use LinearDiscriminantAnalysis."
        )

    def _joint(self) -> Gaussians:
        return Gaussians(self.priors_, self.means_, self._factors_)

    def _draw(self, n_samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self._joint().sample(n_samples, seed)

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-density of each row, over all classes."""
        return self._answer(self._joint().log_evidence, X)

    @property
    @fitted
    def scalings_(self) -> list[np.ndarray]:
        """Each class's variances along its principal axes, largest first. Computed when read."""
        return [np.linalg.svd(f, compute_uv=False)[::-1] ** -2 for f in self._square_factors()]

    @property
    @fitted
    def rotations_(self) -> list[np.ndarray]:
        """Each class's principal axes, as columns. Computed when read."""
        return [np.linalg.svd(factor)[2][::-1].T for factor in self._square_factors()]

    def _square_factors(self) -> Any:
        return self._factors_ if self._factors_.ndim == 3 else map(np.diag, self._factors_)

    def _check_state(self) -> None:
        k, d = len(self.classes_), self.n_features_in_
        factors = (k, d) if np.ndim(self._factors_) == 2 else (k, d, d)
        self._require_shapes(priors_=(k,), means_=(k, d), _factors_=factors)
