"""Rules for parameters, which combine with `|`: `integer(1) | one_of("auto", None)`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


@dataclass(frozen=True)
class Rule:
    """The values that a parameter may take."""

    description: str
    accepts: Callable[[Any], bool]
    advice: Mapping[Any, str] = field(default_factory=dict)

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
            {**self.advice, **other.advice},
        )

    def advising(self, advice: Mapping[Any, str]) -> "Rule":
        """Return this rule with a sentence for each refused value that users are likely to try."""
        return replace(self, advice={**self.advice, **advice})

    def check(self, name: str, value: Any) -> None:
        """Raise ParameterError unless the rule accepts `value`."""
        if not self.accepts(value):
            hints = [hint for refused, hint in self.advice.items() if _same(value, refused)]
            message = f"{name} must be {self.description}; got {value!r}."
            raise ParameterError(" ".join([message, *hints]))


def _same(value: Any, option: Any) -> bool:
    return value is option or (isinstance(value, str | Real | np.bool_) and value == option)


def _is_number(value: Any, kind: type) -> bool:
    if type(value) is int or (type(value) is float and kind is Real):  # an abstract check is slow
        return True
    return value is not None and isinstance(value, kind) and not isinstance(value, bool)


def integer(low: int, high: int | None = None) -> Rule:
    """Accept whole numbers from `low` to `high`, both included, that fit in 64 bits."""
    span = f"of at least {low}" if high is None else f"from {low} to {high}"
    most = 2**63 - 1 if high is None else high
    return Rule(f"an integer {span}", lambda n: _is_number(n, Integral) and low <= n <= most)


def real(low: float = -math.inf, high: float = math.inf, ends: str | None = None) -> Rule:
    """Accept numbers in an interval. `ends` is "[]", "(]" and so on; finite ends are included."""
    left, right = (
        tuple(ends) if ends else ("[" if low > -math.inf else "(", "]" if high < math.inf else ")")
    )

    def accepts(x: Any) -> bool:
        x = float(x) if isinstance(x, np.floating) else x  # an end may not fit in float32
        return _is_number(x, Real) and (
            low < x < high or (x == low and left == "[") or (x == high and right == "]")
        )

    return Rule(f"a number in {left}{low:g}, {high:g}{right}", accepts)


def one_of(*options: Any) -> Rule:
    """Accept the given strings, numbers or None."""
    listed = ", ".join(map(repr, options))
    description = listed if len(options) == 1 else f"one of {listed}"

    def accepts(value: Any) -> bool:
        if value is None or type(value) is str:  # the usual cases, which are quicker to compare
            return value in options
        return any(_same(value, option) for option in options)

    return Rule(description, accepts)


def instance(description: str, *kinds: type) -> Rule:
    """Accept instances of the given types."""
    return Rule(description, lambda value: isinstance(value, kinds))


def _is_array_like(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") or hasattr(value, "shape") or hasattr(value, "__array__")
    return is_sized and not isinstance(value, str | bytes | Mapping | np.generic)


NONE = one_of(None)
BOOLEAN = instance("a boolean", bool, np.bool_)
CALLABLE = Rule("a callable", callable)
ARRAY = Rule("an array", _is_array_like)
ESTIMATOR = Rule("an estimator", lambda value: hasattr(value, "fit"))
POSITIVE = real(0, ends="()")
CLASS_WEIGHT = instance("a dict", dict) | one_of("balanced", None)
N_JOBS = Rule("a non-zero integer", lambda n: _is_number(n, Integral) and n != 0) | NONE
RANDOM_STATE = (
    integer(0, 2**32 - 1)
    | instance("a NumPy random generator", np.random.RandomState, np.random.Generator)
    | NONE
)
VERBOSE = BOOLEAN | integer(0)


def draw_seed(random_state: Any) -> int:
    """Return a seed below 2**32. An integer is its own seed; a generator or None is advanced."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    # As in scikit-learn, None means NumPy's global generator, so that np.random.seed works.
    source = np.random if random_state is None else random_state
    return int(source.randint(2**32, dtype=np.uint32))
