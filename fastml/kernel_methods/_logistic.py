"""Kernel logistic regression."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import fit_kernel, gram, shifted
from fastml._algorithms.kernel_methods.features import features
from fastml._algorithms.kernel_methods.linear import in_terms_of_rows
from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.logistic import fit_logistic
from fastml._algorithms.linear.scores import class_chances
from fastml._protocol.estimator import fitted, fitting, warn, warn_not_converged
from fastml._protocol.kernels import KERNEL_RULES
from fastml._protocol.parameters import BOOLEAN, POSITIVE, VERBOSE, integer
from fastml._runtime.progress import progress_bar
from fastml.kernel_methods._expansion import ExpansionClassifier

_HARMLESS = 0.01  # about the most that what is left out of the kernel may move a score


class KernelLogisticRegression(ExpansionClassifier):
    """Logistic or softmax regression with an L2 penalty, in a kernel's feature space.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the log loss against half of the squared norm, as in `LogisticRegression`.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        As in `SVC`. A callable takes two sets of rows and returns the matrix of their values.
    degree : int, default=3
        The degree of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on distances or dot products. "auto" is 1 / n_features, and "scale" divides
        that by the variance of X.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    fit_intercept : bool, default=True
        Whether each score has a constant term, which is not penalised.
    tol : float, default=1e-4
        The fit ends when a step promises less than tol**2 of the objective.
    max_iter : int, default=100
        The most iterations.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    support_ : ndarray of shape (n_vectors,)
        Training rows that span all the others in the feature space.
    support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
        Those rows. Empty for a precomputed kernel.
    dual_coef_ : ndarray of shape (1, n_vectors) or (n_classes, n_vectors)
        Their coefficients in each score.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Each score's constant term.
    n_iter_ : int
        The iterations used.

    Examples
    --------
    >>> from fastml.kernel_methods import KernelLogisticRegression
    >>> model = KernelLogisticRegression(C=100).fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    >>> model.predict_proba([[1, 1], [0.5, 0.5]]).round(1)
    array([[1. , 0. ],
           [0.5, 0.5]])
    """

    _rules = KERNEL_RULES | {
        "C": POSITIVE,
        "fit_intercept": BOOLEAN,
        "tol": POSITIVE,
        "max_iter": integer(1),
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 100,
        verbose: int = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the penalised log loss."""
        X, codes, weights = self._check_data(X, y, sample_weight)
        kernel = fit_kernel(self, X, weights, may_shift=self.fit_intercept)
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:
            space = None if kernel.name == "linear" else features(gram(kernel, X))
            rows = space.coordinates if space else shifted(X, kernel.origin)
            settings = Settings(bool(self.fit_intercept), self.tol, self.max_iter, None, advance)
            labels = codes, self.classes_.size, weights
            found = fit_logistic(rows, *labels, (0.0, 1 / self.C), settings)
        if not found.converged:
            warn_not_converged(self, "the loss was still falling. Raise max_iter or lower C.")
        if space is None:
            self._normals_ = np.ascontiguousarray(found.coef)
            support, coefficients = in_terms_of_rows(rows, found.coef)
        else:
            support, coefficients = space.basis, space.dual(found.coef)
            if support.size < codes.size and space.resolution * self.C * weights.mean() > _HARMLESS:
                warn(
                    "The kernel's values are so large that rounding may hide the smaller columns. "
                    "Scale them with StandardScaler, or lower C."
                )
        self._store(kernel, X, support, coefficients, found.intercept)
        self.n_iter_ = found.n_iter
        return self

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each class."""
        return self._apply(class_chances, X, is_log=False)

    @fitted
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        return self._apply(class_chances, X, is_log=True)
