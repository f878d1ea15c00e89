"""Logistic regression."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.logistic import Logistic, fit_logistic
from fastml._algorithms.linear.scores import class_chances
from fastml._protocol.ecosystem import ConvergenceWarning
from fastml._protocol.estimator import fitted, fitting, warn
from fastml._protocol.parameters import (
    BOOLEAN,
    CLASS_WEIGHT,
    N_JOBS,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    integer,
    one_of,
    real,
)
from fastml._protocol.targets import Labels, class_weights
from fastml._runtime.progress import progress_bar
from fastml.linear_model._base import (
    LinearClassifier,
    SparseCoefMixin,
    require_two_classes,
    warn_if_short,
)
from fastml.linear_model._summary import SummaryMixin


class LogisticRegression(SummaryMixin, SparseCoefMixin, LinearClassifier):
    """Logistic regression for two classes, and softmax regression for more.

    It minimises ``C * sum(weight * log_loss) + l1_ratio * |coef| + (1 - l1_ratio) * coef**2 / 2``.
    Columns need no scaling. Without a penalty, `summary` gives standard errors.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        Another way to say l1_ratio=0, l1_ratio=1, a ratio between, and C=inf.
    C : float, default=1.0
        The inverse strength of the penalty. Infinity means none.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1.
    tol : float, default=1e-4
        The fit ends after a step that promises less than tol**2 of the objective.
    fit_intercept : bool, default=True
        Whether to fit intercepts, which are never penalised.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    max_iter : int, default=100
        The most Newton iterations. On wide data each includes several quasi-Newton steps.
    verbose : int, default=0
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether to start from the last fit.
    n_jobs : int, default=None
        The number of threads. None uses every core.
    solver, dual, intercept_scaling, random_state : any
        Accepted for compatibility: the answer is the same, and the fastest method is used.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : ndarray of shape (n_classes,) or (1,)
    classes_ : ndarray of shape (n_classes,)
    n_iter_ : ndarray of shape (1,)

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[0], [3]]).round(2)
    array([[0.5 , 0.5 ],
           [0.05, 0.95]])
    """

    _rules: ClassVar = {
        "penalty": one_of("l2", "l1", "elasticnet", None, "deprecated"),
        "C": real(0, ends="(]"),
        "l1_ratio": real(0, 1) | NONE,
        "dual": BOOLEAN,
        "tol": real(0),
        "fit_intercept": BOOLEAN,
        "intercept_scaling": POSITIVE,
        "class_weight": CLASS_WEIGHT,
        "random_state": RANDOM_STATE,
        "solver": one_of("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"),
        "max_iter": integer(0),
        "verbose": VERBOSE,
        "warm_start": BOOLEAN,
        "n_jobs": N_JOBS,
    }
    _summary_needs = "penalty=None, classes that overlap, and at most a few thousand coefficients"

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _strengths(self) -> tuple[float, float]:
        """Return those of the L1 and the L2 penalty, from either spelling."""
        if self.penalty is None:
            if self.C not in (1, np.inf) or self.l1_ratio:
                warn("penalty=None overrides C and l1_ratio. Leave penalty out to use them.")
            return 0.0, 0.0
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio between 0 and 1.')
        ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != ratio:
            warn(f"penalty={self.penalty!r} overrides l1_ratio. Leave penalty out to use it.")
        return ratio / self.C, (1 - ratio) / self.C

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the penalised log loss."""
        strengths = self._strengths()
        X, labels, weights = self._check_data(X, y, sample_weight)
        if self.class_weight is not None:
            weights = weights * self._class_factors(labels, weights)[labels.codes]
        n_classes = len(labels.classes)
        start = self._warm_start(1 if n_classes == 2 else n_classes)
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:
            settings = Settings(bool(self.fit_intercept), self.tol, self.max_iter, start, advance)
            found = fit_logistic(X, labels.codes, n_classes, weights, strengths, settings)
        self._keep(found)
        return self

    def _class_factors(self, labels: Labels, weights: np.ndarray) -> np.ndarray:
        factors = class_weights(self.class_weight, labels, weights)
        require_two_classes(self, labels, weights * factors[labels.codes])
        return factors

    def _keep(self, found: Logistic) -> None:
        if found.is_separable:
            warn(
                "The classes are separable, wholly or in part, so without a penalty the likelihood "
                "has no maximum and some coefficients grow without bound. Use a finite C.",
                ConvergenceWarning,
            )
        else:
            warn_if_short(self, found.converged)
        self.coef_, self.intercept_ = found.coef, found.intercept
        self.n_iter_ = np.array([found.n_iter], np.int32)
        self._keep_inference(found.inference, len(found.coef) == 1)

    @fitted
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each class."""
        return self._apply(class_chances, X, is_log=False)

    @fitted
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithms of `predict_proba`, which stay finite however small that is."""
        return self._apply(class_chances, X, is_log=True)
