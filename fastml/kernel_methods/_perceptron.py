"""The kernel perceptron."""

from typing import Any, Self

import numpy as np

from fastml._algorithms.gram import fit_kernel, gram
from fastml._algorithms.kernel_methods.perceptron import train_perceptrons
from fastml._protocol.estimator import fitting, warn_not_converged
from fastml._protocol.kernels import KERNEL_RULES
from fastml._protocol.parameters import BOOLEAN, RANDOM_STATE, VERBOSE, draw_seed, integer
from fastml._runtime.progress import progress_bar
from fastml.kernel_methods._expansion import ExpansionClassifier


class KernelPerceptron(ExpansionClassifier):
    """Add each misclassified row to the model, until all are right. Each class faces the rest.

    Parameters
    ----------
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
        Whether each mistake also moves a constant term by one.
    max_iter : int, default=100
        The most passes over the rows.
    average : bool, default=False
        Whether to keep the mean of the models after each visit to a row, not the last one. That
        suits classes that overlap, and then reaching `max_iter` gives no warning.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new order.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, random generator or None, default=None
        Seeds the orders.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    support_ : ndarray of shape (n_vectors,)
        The training rows on which a mistake was made.
    support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
        Those rows. Empty for a precomputed kernel.
    dual_coef_ : ndarray of shape (1, n_vectors) or (n_classes, n_vectors)
        Their coefficients in each score.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Each score's constant term.
    n_iter_ : int
        The passes made.

    Examples
    --------
    >>> from fastml.kernel_methods import KernelPerceptron
    >>> X = [[0, 0], [1, 1], [0, 1], [1, 0]]
    >>> KernelPerceptron().fit(X, [0, 0, 1, 1]).predict(X)
    array([0, 0, 1, 1])
    """

    _rules = KERNEL_RULES | {
        "fit_intercept": BOOLEAN,
        "max_iter": integer(1),
        "average": BOOLEAN,
        "shuffle": BOOLEAN,
        "verbose": VERBOSE,
        "random_state": RANDOM_STATE,
    }

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        fit_intercept: bool = True,
        max_iter: int = 100,
        average: bool = False,
        shuffle: bool = True,
        verbose: int = False,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.average = average
        self.shuffle = shuffle
        self.verbose = verbose
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Pass over the rows until none is misclassified."""
        X, codes, _ = self._check_data(X, y, None)
        kernel, bias = fit_kernel(self, X, may_shift=self.fit_intercept), float(self.fit_intercept)
        owners = np.arange(self.classes_.size) if self.classes_.size > 2 else np.ones(1)
        signs = np.where(codes == owners[:, None], 1.0, -1.0)
        rng = np.random.default_rng(draw_seed(self.random_state)) if self.shuffle else None
        with progress_bar(self.verbose, type(self).__name__, self.max_iter, "epoch") as advance:
            found = train_perceptrons(gram(kernel, X), signs, bias, self.max_iter, rng, advance)
        if not (found.converged or self.average):
            advice = "Raise max_iter, or set average=True if the classes overlap."
            warn_not_converged(self, f"some rows are still misclassified. {advice}")
        coefficients = found.mean if self.average else found.last
        support = np.flatnonzero(found.last.any(axis=0))
        self._store(kernel, X, support, coefficients[:, support], bias * coefficients.sum(axis=1))
        self.n_iter_ = found.n_epochs
        return self
