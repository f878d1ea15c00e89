"""Novelty detection with a support vector machine."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import count_rows
from fastml._algorithms.svm.linear import linear_sums
from fastml._algorithms.svm.problems import novelty
from fastml._protocol.ecosystem import OutlierMixin
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.parameters import real
from fastml._protocol.state import require_array
from fastml._protocol.targets import check_weights
from fastml.svm._kernel_machine import MACHINE_RULES, KernelMachine


class OneClassSVM(OutlierMixin, KernelMachine):
    """Find a region that holds most of the data (Schölkopf et al., 2001).

    Parameters
    ----------
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", X holds kernel values against the training rows. A callable takes two
        sets of rows, or lists of any objects, and returns the matrix of their values.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on distances or dot products in the RBF, polynomial and sigmoid kernels. "auto"
        is 1 / n_features, and "scale" divides that by the weighted variance of X.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The fit ends when the KKT conditions hold to this on every row.
    nu : float, default=0.5
        At most this share of the training rows lie outside, and at least this share are support
        vectors.
    shrinking : bool, default=True
        Whether to set aside rows that look settled. They are checked again before the fit ends.
    cache_size : float, default=200
        The most megabytes of kernel values that the solver keeps.
    verbose : bool, default=False
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most steps for a machine. With -1 the solver gives up only on a hopeless problem.

    Attributes
    ----------
    support_ : ndarray of shape (n_vectors,)
        The training rows that are support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
        Those rows. Empty for a precomputed kernel.
    kkt_violation_ : float
        By how much the KKT conditions fail at worst, in float64.
    fit_status_ : int
        0 if that is at most `tol`, otherwise 1.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_vectors)
        The support vectors' coefficients.
    intercept_ : ndarray of shape (1,)
        The constant term.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        The features' weights, for a linear kernel.
    n_iter_ : int
        The steps taken.
    offset_ : ndarray of shape (1,)
        `score_samples` minus `decision_function`.

    Examples
    --------
    >>> from fastml.svm import OneClassSVM
    >>> model = OneClassSVM(gamma=0.1, nu=0.2).fit([[0], [1], [1.5], [2], [3]])
    >>> model.predict([[1.2], [9]])
    array([ 1, -1])
    """

    _rules = MACHINE_RULES | {"nu": real(0, 1, "(]")}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the region to the rows of X. y is not used."""
        X = self._check_rows(X, reset=True)
        weights = check_weights(sample_weight, count_rows(X))
        with self._training(X, weights) as training:
            targets, total = np.zeros(weights.size), self.nu * weights.sum()
            if training.origin.any():  # the term that centring took out of a linear kernel
                targets -= total * linear_sums(training.origin[None], training.centred)[0]
            machines = training.solve(novelty(targets, weights, self.nu))
            self._store(training, machines, weight_sum=total)
        self.offset_ = -self.intercept_
        return self

    @fitted
    def decision_function(self, X: Any) -> np.ndarray:
        """Return a value for each row that is positive inside the region."""
        return self._values(X)

    @fitted
    def score_samples(self, X: Any) -> np.ndarray:
        """Return `decision_function` without its constant term."""
        return self._values(X) + self.offset_

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return 1 for each row inside the region, and -1 for the others."""
        return np.where(self._values(X) > 0, 1, -1)

    def _check_state(self) -> None:
        super()._check_state()
        require_array("offset_", self.offset_, np.float64, 1)
