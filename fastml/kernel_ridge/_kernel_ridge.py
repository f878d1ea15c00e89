"""Kernel ridge regression."""

import math
from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import Kernel, count_rows, expand, fit_kernel, gram
from fastml._algorithms.kernel_methods.linear import solve_linear_ridge, suits_linear_ridge
from fastml._algorithms.kernel_methods.ridge import solve_ridge
from fastml._algorithms.linear.scores import linear_scores
from fastml._protocol.ecosystem import MultiOutputMixin, RegressorMixin
from fastml._protocol.estimator import fitted, fitting, warn, warn_not_converged
from fastml._protocol.inputs import check_vector
from fastml._protocol.kernels import PAIRWISE_RULES, KernelEstimator
from fastml._protocol.parameters import ARRAY, real
from fastml._protocol.state import require
from fastml._protocol.targets import check_targets, check_weights


class KernelRidge(MultiOutputMixin, RegressorMixin, KernelEstimator):
    """Least squares with a squared penalty, in a kernel's feature space. It has no intercept.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
        The strength of the penalty.
    kernel : str or callable, default="linear"
        "linear", "poly", "rbf", "sigmoid", "cosine", "laplacian", "chi2", "additive_chi2" or
        "precomputed"; or a function of two rows that returns their value.
    gamma : float, default=None
        The factor on distances or dot products; 1 / n_features by default.
    degree : float, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1
        The constant term of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Each training row's coefficient.
    X_fit_ : ndarray or sparse matrix of shape (n_samples, n_features)
        The training rows. Empty for a precomputed kernel.

    Examples
    --------
    >>> from fastml.kernel_ridge import KernelRidge
    >>> model = KernelRidge(1e-6, kernel="poly", degree=2).fit([[0], [1], [2]], [0, 1, 4])
    >>> model.predict([[3]]).round(2)
    array([9.])
    """

    _rules = PAIRWISE_RULES | {"alpha": real(0) | ARRAY}

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve for the coefficients."""
        X = self._check_rows(X, reset=True)
        y = check_targets(y, count_rows(X), multi_output=True)
        targets, weights = y.reshape(len(y), -1), check_weights(sample_weight, len(y))
        alphas = np.ravel(self.alpha)
        alphas = alphas.repeat(targets.shape[1]) if alphas.size == 1 else alphas
        if (alphas := check_vector(alphas, "alpha", targets.shape[1])).min() < 0:
            raise ValueError(f"alpha must not be negative; got {self.alpha!r}.")

        kernel, self._normals_ = fit_kernel(self, X), None
        if kernel.name == "linear" and suits_linear_ridge(X):
            self._normals_, coefficients, converged = solve_linear_ridge(
                X, targets, alphas, weights
            )
            if not converged:
                warn_not_converged(self, "raise alpha, or scale the columns with StandardScaler.")
        else:
            coefficients, is_definite = solve_ridge(gram(kernel, X), targets, alphas, weights)
            if not is_definite:
                warn(
                    "The kernel matrix plus alpha is not positive definite, so this is a "
                    "least-squares solution. Raise alpha, or scale the columns with StandardScaler."
                )
        self._kernel_, self.X_fit_ = kernel._asdict(), self._kept_rows(X)
        self.dual_coef_ = coefficients.reshape(y.shape)
        return self

    @fitted
    def predict(self, X: Any) -> np.ndarray:
        """Return the fitted values for each row."""
        X = self._check_rows(X, reset=False)
        if self._normals_ is not None:
            return linear_scores(X, self._normals_).reshape(-1, *self.dual_coef_.shape[1:])
        return expand(Kernel(**self._kernel_), X, self.X_fit_, self.dual_coef_)

    def _check_state(self) -> None:
        require(self.dual_coef_.ndim in (1, 2), "dual_coef_ is a vector or a matrix")
        self._check_kernel("X_fit_", self.X_fit_, len(self.dual_coef_))
        self._check_normals(math.prod(self.dual_coef_.shape[1:]))
