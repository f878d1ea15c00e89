"""The base class of all estimators, and the decorators that keep its promises."""

import sys
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from types import FrameType
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from fastml._protocol.parameters import N_JOBS, Rule
from fastml._protocol.stored import Stored
from fastml._runtime.threads import current_call

Method = TypeVar("Method", bound=Callable[..., Any])


class Estimator(Stored, BaseEstimator):
    """A fastml estimator.

    A subclass gives a rule for each parameter in `_rules`, marks its methods with `@fitting` and
    `@fitted`, and keeps all that it learns in attributes whose names end with an underscore,
    private ones too. Those attributes are what a stored model holds, and `_check_state` vets them.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {}

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            if not rule.accepts(value := getattr(self, name)):
                rule.check(f"{type(self).__name__}'s {name}", value)

    def _has_state(self) -> bool:
        return self.__sklearn_is_fitted__()

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self) or any(map(is_fitted_name, vars(self)))


def is_fitted_name(name: str) -> bool:
    """Return whether an attribute of this name is learnt, as opposed to set by the user."""
    return name.endswith("_") and not name.startswith("__")


def with_jobs(n_jobs: int | None, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call `function` on `n_jobs` threads. None keeps the setting of any enclosing call."""
    if n_jobs is None:
        return function(*args, **kwargs)
    N_JOBS.check("n_jobs", n_jobs)
    outer = current_call.n_jobs
    try:
        current_call.n_jobs = n_jobs
        return function(*args, **kwargs)
    finally:
        current_call.n_jobs = outer


def fitting(method: Method) -> Method:
    """Mark a method that learns: it checks the parameters, obeys `n_jobs` and is all or nothing.

    Earlier fitted state is cleared first, except for `partial_fit` and under `warm_start`. It comes
    back if the method raises, so the method must rebind attributes and never change them in place.
    """
    continues = method.__name__ == "partial_fit"

    @wraps(method)
    def fit(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        self._check_parameters()
        before = vars(self).copy()
        # Arithmetic on a parameter such as np.uint8(200) would wrap, so the method sees Python's.
        narrow = {name: before[name] for name in self._rules if isinstance(before[name], np.number)}
        try:
            self.__dict__.update({name: number.item() for name, number in narrow.items()})
            if not continues and not before.get("warm_start"):
                for name in filter(is_fitted_name, before):
                    delattr(self, name)
            return with_jobs(before.get("n_jobs"), method, self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise
        finally:
            self.__dict__.update(narrow)

    return cast(Method, fit)


def fitted(method: Method) -> Method:
    """Mark a method or property that needs a fitted estimator. It obeys `n_jobs`."""

    @wraps(method)
    def use(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return with_jobs(vars(self).get("n_jobs"), method, self, *args, **kwargs)

    return cast(Method, use)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the line of the user's program that called fastml."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastml."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_not_converged(estimator: object, advice: str) -> None:
    """Raise ConvergenceWarning. `advice` says what was reached and what to change."""
    warn(f"{type(estimator).__name__} did not converge: {advice}", ConvergenceWarning)
