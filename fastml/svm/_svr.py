"""Support vector regression."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import count_rows
from fastml._algorithms.svm.problems import regression
from fastml._protocol.ecosystem import RegressorMixin
from fastml._protocol.estimator import fitted, fitting
from fastml._protocol.parameters import real
from fastml._protocol.targets import check_targets, check_weights
from fastml.svm._kernel_machine import COST, MACHINE_RULES, KernelMachine, row_costs


class SVR(RegressorMixin, KernelMachine):
    """Kernel regression that ignores errors smaller than epsilon.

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
    C : float, default=1.0
        The cost of each unit of error beyond epsilon. Smaller values give a smoother fit.
    epsilon : float, default=0.1
        The largest error that costs nothing.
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

    Examples
    --------
    >>> from fastml.svm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[4]]).round(2)
    array([9.])
    """

    _rules = MACHINE_RULES | {"C": COST, "epsilon": real(0)}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the machine. A row's weight multiplies its C."""
        X = self._check_rows(X, reset=True)
        y, weights = check_targets(y, count_rows(X)), check_weights(sample_weight, count_rows(X))
        # A target far from zero would leave the solver few digits for its variation.
        level = y[weights.argmax()]
        problem = regression(y - level, row_costs(self.C, weights), self.epsilon)
        with self._training(
            X, weights, abs(problem.targets).mean() / problem.high.mean()
        ) as training:
            machines = training.solve(problem)
            is_far_off = machines.violations[0] > max(self.tol, 0.01 * np.ptp(problem.targets))
            if np.isinf(self.C) and is_far_off and machines.n_steps[0] != self.max_iter:
                raise ValueError(
                    "C=inf allows no error beyond epsilon, but this kernel cannot fit y so "
                    "closely. Use a finite C or a larger epsilon."
                )
            self._store(training, machines)
        self.intercept_ = self.intercept_ + level
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the fitted value for each row."""
        return self._values(X)
