"""The versioned state that pickle, joblib, skops and `fastml.save` all carry.

Stored models must open in every later release, so the state names no private module: a public
class goes by its public path, and any other by its key in `RECORDS`. To change what a class
stores, raise `FORMAT` and convert older states in `Stored.__setstate__`. Format 2 only adds
forms, so a state of format 1 needs no conversion.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

FORMAT = 2

# The private classes that fitted state may hold, and where each lives now. Keys never change.
RECORDS: dict[str, str] = {
    "neighbors.Index": "fastml._algorithms.neighbors.index.Index",
    "neighbors.Metric": "fastml._algorithms.neighbors.metric.Metric",
    "tree.Members": "fastml._algorithms.tree.quantiles.Members",
    "tree.PackedMembers": "fastml._algorithms.tree.member_packing.PackedMembers",
    "tree.Tree": "fastml._algorithms.tree.structure.Tree",
    "tree.Trees": "fastml._algorithms.tree.store.Trees",
}

_RECORD_KEY = "__fastml_record__"


class ModelError(ValueError):
    """A model cannot be stored, or what was stored cannot be opened."""


class Stored:
    """A public class whose instances can be stored, and are checked when they come back."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__module__ = re.sub(r"^(fastml\.[a-z]\w*)\._.*", r"\1", cls.__module__)

    def _check_state(self) -> None:
        """Raise ValueError unless kernels can safely follow the fitted state."""
        raise NotImplementedError

    def _has_state(self) -> bool:
        return True

    def _stored_form(self) -> "Stored":
        """Return the model that a file holds in the place of this one."""
        return self

    def _packed(self) -> dict[str, Any]:
        """Return smaller forms of some fitted attributes, to be stored in their place."""
        return {}

    def _unpack(self) -> None:
        """Undo `_packed` in a state that has just come back, and is not yet checked."""

    def __getstate__(self) -> dict[str, Any]:
        with blaming(self, "cannot be stored, since its fitted attributes were changed"):
            _verify(self)
        return {"format": FORMAT, "attributes": _flattened(vars(self) | self._packed())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"])
        vars(self).update(_rebuilt(state["attributes"]))
        with blaming(self, "is damaged"):
            self._unpack()
            _verify(self)


def check_format(version: int) -> None:
    """Refuse a model that a later release stored."""
    if version > FORMAT:
        raise ModelError(
            f"This model was stored in format {version}, and this release of fastml reads formats "
            f"up to {FORMAT}. Upgrade fastml."
        )


def is_ours(kind: type) -> bool:
    """Return whether fastml defines this class, as opposed to a user's subclass."""
    return kind.__module__.startswith("fastml.")


def _verify(model: Stored) -> None:
    kind = type(model)
    if is_ours(kind) and kind._has_state(model):
        kind._check_state(model)


@contextmanager
def blaming(model: Stored, complaint: str) -> Iterator[None]:
    """Turn whatever a malformed state raises into a ModelError that names the model."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"This {type(model).__name__} {complaint}: {error}.") from error


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the members of a built-in container; leave anything else alone."""
    if type(value) is dict:
        return {key: function(member) for key, member in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


def _flattened(value: Any) -> Any:
    """Return `value` with each record in it turned into a dict."""
    kind = type(value)
    if not is_ours(kind) or isinstance(value, Stored):
        return _mapped(_flattened, value)
    path = f"{kind.__module__}.{kind.__qualname__}"
    names = [name for name, home in RECORDS.items() if home == path]
    if not names:
        raise ModelError(f"{path} cannot be stored: it is not listed in {__name__}.RECORDS.")
    fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
    return {_RECORD_KEY: names[0], **_flattened(fields)}


def _rebuilt(value: Any) -> Any:
    if isinstance(value, np.memmap):
        return np.asarray(value)  # Numba dispatches slowly on subclasses
    value = _mapped(_rebuilt, value)
    if type(value) is not dict or _RECORD_KEY not in value:
        return value
    module, name = RECORDS[value.pop(_RECORD_KEY)].rsplit(".", 1)
    kind = getattr(import_module(module), name)
    if issubclass(kind, tuple):
        return kind(**value)
    record = object.__new__(kind)
    vars(record).update(value)
    return record
