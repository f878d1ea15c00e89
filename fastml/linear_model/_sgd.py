"""What the estimators trained by gradient descent share."""

from typing import Any

import numpy as np

from fastml._algorithms.linear.losses import is_smooth, named_loss
from fastml._algorithms.linear.sgd import (
    Learner,
    Plan,
    averaged,
    badly_scaled_columns,
    descend,
    hold_out,
)
from fastml._protocol.estimator import warn, warn_not_converged
from fastml._protocol.inputs import check_vector
from fastml._protocol.parameters import (
    BOOLEAN,
    NONE,
    POSITIVE,
    RANDOM_STATE,
    VERBOSE,
    draw_seed,
    integer,
    one_of,
    real,
)
from fastml._protocol.state import require
from fastml._runtime.progress import progress_bar
from fastml.linear_model._base import LinearModel, SparseCoefMixin

REGRESSION_LOSSES = "squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"
DESCENT_RULES = {
    "penalty": one_of("l2", "l1", "elasticnet", None),
    "alpha": real(0),
    "l1_ratio": real(0, 1) | NONE,
    "fit_intercept": BOOLEAN,
    "max_iter": integer(1),
    "tol": real(0) | NONE,
    "shuffle": BOOLEAN,
    "verbose": VERBOSE,
    "random_state": RANDOM_STATE,
    "eta0": POSITIVE,
    "early_stopping": BOOLEAN,
    "validation_fraction": real(0, 1, "()"),
    "n_iter_no_change": integer(1),
    "warm_start": BOOLEAN,
    "batch_size": integer(1) | NONE,
}
SCHEDULE_RULES = {
    "epsilon": real(0),
    "learning_rate": one_of("constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"),
    "power_t": real(0),
    "average": BOOLEAN | integer(0),
}
_SPARSE_INTERCEPT_RATE = 0.01  # every row moves the intercept, but few move each coefficient


class GradientDescent(SparseCoefMixin, LinearModel):
    """A linear model trained by gradient descent.

    When it averages, `coef_` is the average, and `_iterates_` holds each output's last iterate and
    the sum so far, each with the intercept last.
    """

    t_: float
    _iterates_: np.ndarray | None

    def _descend(
        self: Any,
        X: Any,
        n_outputs: int,
        problem: Any,
        strata: np.ndarray | None,
        start: Any,
        is_partial: bool,
    ) -> np.ndarray:
        """Train on `problem(output)`'s targets and weights; return coefficients and intercepts."""
        if self.early_stopping and is_partial:
            raise ValueError("early_stopping should be False with partial_fit.")
        plan, continues = _plan(self, X, is_partial), is_partial and "t_" in vars(self)
        if not continues and (columns := badly_scaled_columns(X)).size:
            names = vars(self).get("feature_names_in_", np.arange(X.shape[1]))[columns[:5]].tolist()
            warn(
                f"{type(self).__name__} takes one step size for all columns, but some are badly "
                f"scaled: {names}. Put StandardScaler before it in a pipeline."
            )
        t, shape = float(self.t_) if continues else 1.0, (n_outputs, X.shape[1] + 1)
        iterates = np.zeros((2 if self.average else 1, *shape))
        if start is not None:
            iterates[0, :, :-1], iterates[0, :, -1] = start
        if continues and self.average:
            if self._iterates_ is None:  # averaging was switched on midway
                iterates[1] = iterates[0] * max(t - plan.average_from, 0)
            else:
                iterates[:] = self._iterates_
        totals = iterates[1] if self.average else [None] * n_outputs
        learners = [
            Learner(coef, total, t) for coef, total in zip(iterates[0], totals, strict=True)
        ]

        held_out = None
        if self.early_stopping:
            held_out = hold_out(problem(0)[1], strata, self.validation_fraction, plan.seed)
        with progress_bar(self.verbose, type(self).__name__, None, "epoch") as advance:
            learners = descend(X, problem, learners, plan, held_out, advance)
        if not all(learner.converged for learner in learners):
            warn_not_converged(
                self,
                f"it was still improving after max_iter={self.max_iter} epochs. Raise max_iter.",
            )

        table = np.array([averaged(learner, plan.average_from) for learner in learners])
        self.n_iter_ = max(learner.n_epochs for learner in learners)
        self.t_ = max(learner.t for learner in learners)
        if self.average:  # outputs that stopped early go on as if they had kept up
            iterates[0] = [learner.coef for learner in learners]
            iterates[1] = table * max(self.t_ - plan.average_from, 0)
        self._iterates_ = iterates if self.average else None
        return table

    def _start(self, n_outputs: int, coef_init: Any, intercept_init: Any) -> tuple[Any, Any]:
        """Return the given coefficients and intercepts, or else those kept, or else zeros."""
        coef, intercept = self._warm_start(n_outputs) or (0.0, 0.0)
        if coef_init is not None:
            size = n_outputs * self.n_features_in_
            coef = check_vector(np.ravel(coef_init), "coef_init", size).reshape(n_outputs, -1)
        if intercept_init is not None:
            intercept = check_vector(np.ravel(intercept_init), "intercept_init", n_outputs)
        return coef, intercept

    def _check_state(self) -> None:
        super()._check_state()
        if (iterates := vars(self).get("_iterates_")) is not None:
            shape = 2, np.size(self.intercept_), self.n_features_in_ + 1
            require(iterates.shape == shape, f"_iterates_ has the shape {shape}")
        require(1 <= vars(self).get("t_", 1) < 2**53, "t_ counts updates from 1")


def _plan(model: Any, X: Any, is_partial: bool) -> Plan:
    if model.learning_rate == "optimal" and model.alpha == 0:
        raise ValueError('learning_rate="optimal" needs alpha > 0. Use "constant" or "adaptive".')
    if model.learning_rate in ("pa1", "pa2") and model.loss not in ("hinge", "epsilon_insensitive"):
        raise ValueError(
            f"learning_rate={model.learning_rate!r} needs the hinge or epsilon_insensitive loss."
        )
    if model.penalty == "elasticnet" and model.l1_ratio is None:
        raise ValueError('penalty="elasticnet" needs an l1_ratio between 0 and 1.')
    strength = 0.0 if model.penalty is None else float(model.alpha)
    ratio = float({"l1": 1, "elasticnet": model.l1_ratio}.get(model.penalty, 0))
    intercept_rate = 1.0 if isinstance(X, np.ndarray) else _SPARSE_INTERCEPT_RATE
    loss, n_rows = named_loss(model.loss, model.epsilon), X.shape[0]
    # A part that happens to fit in one batch is not all the data: its own best step misleads.
    is_whole = model.batch_size is None or (not is_partial and model.batch_size >= max(n_rows, 2))
    return Plan(
        loss=loss,
        l1=strength * ratio,
        l2=strength * (1 - ratio),
        intercept_rate=intercept_rate * bool(model.fit_intercept),
        learning_rate=model.learning_rate,
        alpha=float(model.alpha),
        eta0=float(model.eta0),
        power_t=float(model.power_t),
        batch_size=min(model.batch_size or n_rows, n_rows),
        backtracks=is_whole and is_smooth(loss),
        shuffle=model.shuffle,
        average_from=float(model.average or np.inf),
        max_epochs=1 if is_partial else model.max_iter,
        tol=None if is_partial else model.tol,
        patience=model.n_iter_no_change,
        is_classifier=hasattr(model, "classes_"),
        seed=draw_seed(model.random_state),
    )
