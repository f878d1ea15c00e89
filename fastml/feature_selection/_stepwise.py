"""Stepwise selection for least squares."""

from typing import Any, ClassVar, Self

import numpy as np

from fastml._algorithms.linear.design import Design
from fastml._algorithms.linear.stepwise import Search, select_stepwise
from fastml._protocol.cross_validation import SPLITTER, fold_weights
from fastml._protocol.ecosystem import Tags
from fastml._protocol.estimator import fitting
from fastml._protocol.inputs import check_features
from fastml._protocol.parameters import NONE, VERBOSE, integer, one_of, real
from fastml._protocol.selector import Selector
from fastml._protocol.state import require_array
from fastml._protocol.targets import check_targets, check_weights
from fastml._runtime.memory import require_memory
from fastml._runtime.progress import progress_bar


class StepwiseSelector(Selector):
    """Add or remove one column of a least-squares fit at a time, for as long as that helps.

    The data is read once. Each step then updates one factorisation, which prices all the
    candidates for the next. A column that the chosen ones already explain is never added.

    Parameters
    ----------
    direction : {"forward", "backward", "both"}, default="forward"
        Add to no columns, remove from all of them, or start from none and do either.
    criterion : {"bic", "aic", "validation", "z-test"}, default="bic"
        What to lower: an information criterion, or the squared error over the folds of `cv`.
        "z-test" adds columns that are significant given the others, and removes those that are not.
    significance : float, default=0.05
        The level of the z-test.
    cv : int, splitter or iterable of splits, default=None
        The folds for "validation". None means five.
    max_features : int, default=None
        The most columns to keep.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        Whether each column is selected.
    steps_ : ndarray of shape (n_steps,)
        The column that each step added or removed.
    scores_ : ndarray of shape (n_steps,)
        The criterion after each step; for the z-test, the column's p-value.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.feature_selection import StepwiseSelector
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 5))
    >>> StepwiseSelector().fit(X, X[:, 1] - 2 * X[:, 4] + rng.normal(size=200)).steps_
    array([4, 1])
    """

    _rules: ClassVar = {
        "direction": one_of("forward", "backward", "both"),
        "criterion": one_of("bic", "aic", "validation", "z-test"),
        "significance": real(0, 1, "()"),
        "cv": SPLITTER,
        "max_features": integer(1) | NONE,
        "verbose": VERBOSE,
    }
    n_features_in_: int

    def __init__(
        self,
        direction: str = "forward",
        *,
        criterion: str = "bic",
        significance: float = 0.05,
        cv: Any = None,
        max_features: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.direction = direction
        self.criterion = criterion
        self.significance = significance
        self.cv = cv
        self.max_features = max_features
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select the columns. `groups` goes to the splitter."""
        X = check_features(self, X, reset=True, accept_sparse=True, min_rows=2)
        y, weights = check_targets(y, X.shape[0]), check_weights(sample_weight, X.shape[0])
        if weights.sum() < min(np.count_nonzero(weights), 3):
            raise ValueError(
                f"sample_weight counts as repeated rows, but sums to {weights.sum():g}, which "
                "leaves nothing to judge a column by. Scale it to a mean of one."
            )
        folds = (
            fold_weights(self.cv, X, y, weights, groups) if self.criterion == "validation" else []
        )
        require_memory(
            8 * (2 * len(folds) + 4) * X.shape[1] ** 2,
            f"Stepwise selection among {X.shape[1]:,} columns",
            "Screen them with signal_to_noise first, or use Lasso.",
        )
        most = self.max_features or X.shape[1]
        search = Search(self.direction, self.criterion, self.significance, most, folds)
        with progress_bar(self.verbose, type(self).__name__, None, "step") as advance:
            self.support_, steps, scores = select_stepwise(X, y, weights, search, advance)
        self.steps_, self.scores_ = np.array(steps, np.intp), np.array(scores)
        return self

    def _take(self, X: Any, columns: np.ndarray) -> Any:
        if isinstance(X, np.ndarray):
            return X[:, columns]
        indptr, indices, data, _ = Design(X).take(columns).rows
        return type(X)((data, indices, indptr), (X.shape[0], len(columns)), copy=True)

    def _check_state(self) -> None:
        require_array("support_", self.support_, np.bool_, self.n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
