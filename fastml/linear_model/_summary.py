"""Standard errors and tests of the coefficients of unpenalised models."""

from typing import Any, ClassVar

import numpy as np
from scipy.special import stdtr

from fastml._algorithms.linear.inference import Inference
from fastml._protocol.ecosystem import Bunch
from fastml._protocol.estimator import fitted


class SummaryMixin:
    """Keeps the inference of a fit, and reports it."""

    _summary_needs: ClassVar[str]
    fit_intercept: bool
    n_features_in_: int

    def _keep_inference(self, inference: Inference | None, is_single: bool) -> None:
        self._inference_: Any = None
        if inference is not None:
            kept = 0 if is_single else slice(None), slice(None if self.fit_intercept else -1)
            estimates, errors = (array[kept].copy() for array in inference[:2])
            self._inference_ = estimates, errors, inference.dof

    @fitted
    def summary(self) -> Bunch:
        """Return the standard error, z-score and two-sided p-value of each coefficient.

        Weights count as repeated rows. A coefficient of collinear columns has NaN.

        Returns
        -------
        Bunch
            `name`, `estimate`, `standard_error`, `z_score` and `p_value`, each with an element for
            each feature and a last one for any intercept; `pandas.DataFrame` takes it as it is.
            With several targets, all but `name` have a row for each. With more than two classes
            they have a row for each class after the first, compared with the first.
        """
        if vars(self).get("_inference_") is None:
            raise ValueError(f"This fit has no standard errors. They need {self._summary_needs}.")
        estimates, errors, dof = self._inference_
        names = vars(self).get("feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
            z_scores = estimates / errors
        return Bunch(
            name=np.array([*names, "intercept"][: estimates.shape[-1]], object),
            estimate=estimates.copy(),
            standard_error=errors.copy(),
            z_score=z_scores,
            p_value=2 * stdtr(dof, -abs(z_scores)),
        )
