"""Turns a model into JSON and a list of arrays, and back.

JSON's own values and lists stand for themselves. Anything else is an object with one key, which
names its kind. Decoding builds those kinds and fastml's public classes, and nothing more.
"""

import datetime
import math
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.utils.metadata_routing import MetadataRequest

from fastml._protocol.sparse import check_sparse_structure
from fastml._protocol.stored import ModelError, Stored, is_ours

_DATES = {"date": datetime.date, "datetime": datetime.datetime, "time": datetime.time}
# What else users hold as ids, states and bins, and the arguments that build each anew.
_VALUES: dict[str, Callable[[Any], list[Any]]] = {
    "builtins.frozenset": lambda members: [list(members)],
    "builtins.set": lambda members: [list(members)],
    "datetime.timedelta": lambda span: [span.days, span.seconds, span.microseconds],
    "decimal.Decimal": lambda number: [str(number)],
    "pandas.Interval": lambda interval: [interval.left, interval.right, interval.closed],
    "pandas.Period": lambda period: [period.start_time, period.freqstr],
    "pandas.Timedelta": lambda span: [span.to_timedelta64()],
    "pandas.Timestamp": lambda moment: [moment.isoformat()],
    "uuid.UUID": lambda identifier: [identifier.hex],
}
_SPARSE = {
    name: getattr(sparse, name)
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for name in (f"{layout}_array", f"{layout}_matrix")
}
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
}
_ROUTING = "_metadata_request"  # where set_fit_request and its like keep their choices


class Encoder:
    """Collects a model's arrays while describing the rest."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        """Return the JSON form of `value`, which an error would call `where`."""
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value), where)}
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if type(value) is list:
            return [self.encode(member, f"{where}[{i}]") for i, member in enumerate(value)]
        kind, content = self._tagged(value, where)
        return {kind: content}

    def _tagged(self, value: Any, where: str) -> tuple[str, Any]:
        if isinstance(value, Stored) and is_ours(type(value)):
            return "model", self._model(value._stored_form(), where)
        if type(value) in (tuple, range):
            return "tuple", self.encode(list(value), where)
        if type(value) in _SPARSE.values():  # before dicts, since a DOK matrix is one
            rows = value.tocsr()
            parts = [rows.data, rows.indices, rows.indptr, [int(n) for n in rows.shape]]
            return "csr", [type(value).__name__, *self.encode(parts, where)]
        if isinstance(value, dict):
            pairs = [[key, member] for key, member in value.items()]
            return "dict", [self.encode(pair, f"{where}[{pair[0]!r}]") for pair in pairs]
        if type(value) is bytes:
            return "bytes", value.hex()
        if type(value) in _DATES.values():
            return "iso", [type(value).__name__, value.isoformat()]
        name = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
        if name in _VALUES:
            return "value", [name, self.encode(_VALUES[name](value), where)]
        if isinstance(value, np.random.RandomState):
            return "random_state", self.encode(value.get_state(legacy=False), where)
        if isinstance(value, np.random.Generator):
            return "generator", self.encode(value.bit_generator.state, where)
        if hasattr(type(value), "__array__"):  # a frame too: estimators read only its values
            return self._array(np.asarray(value), where)
        what = "a function" if callable(value) else f"a {type(value).__module__} object"
        raise ModelError(
            f"{where} is {what}, {value!r:.80}. A model file holds only fastml's own classes and "
            "plain data, so that opening it runs no code. Store this model with joblib or skops, "
            "or first reset with set_params a parameter that only fit reads, such as cv."
        )

    def _array(self, array: np.ndarray, where: str) -> tuple[str, Any]:
        if array.dtype.hasobject:
            return "objects", [list(array.shape), self.encode(array.ravel().tolist(), where)]
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return "array", self._numbers[id(array)]

    def _model(self, model: Stored, where: str) -> dict[str, Any]:
        state = model.__getstate__()
        attributes = state["attributes"]
        _require_methods(type(model), attributes)
        if isinstance(attributes.get(_ROUTING), MetadataRequest):
            attributes[_ROUTING] = attributes[_ROUTING]._serialize()
        return {
            "class": f"{type(model).__module__}.{type(model).__name__}",
            "attributes": {
                name: self.encode(value, f"{where}.{name}") for name, value in attributes.items()
            },
        }


class Decoder:
    """Rebuilds a model of the given format version around its arrays."""

    def __init__(self, arrays: list[np.ndarray], version: int) -> None:
        self._arrays, self._version = arrays, version

    def decode(self, node: Any) -> Any:
        """Return the value that `Encoder.encode` described."""
        if isinstance(node, list):
            return [self.decode(member) for member in node]
        if not isinstance(node, dict):
            return node
        ((kind, content),) = node.items()
        if kind == "model":
            return self._model(content["class"], content["attributes"])
        match kind, self.decode(content):
            case "array", int(number):
                return self._arrays[number]
            case "scalar", np.ndarray(ndim=0) as array:
                return array[()]
            case "float", str(text):
                return float(text)
            case "tuple", list(members):
                return tuple(members)
            case "dict", list(pairs):
                return dict(pairs)
            case "bytes", str(digits):
                return bytes.fromhex(digits)
            case "iso", [name, text]:
                return _DATES[name].fromisoformat(text)  # type: ignore[attr-defined]
            case "value", [str(name), list(arguments)] if name in _VALUES:
                module, name = name.split(".")
                return getattr(import_module(module), name)(*arguments)
            case "objects", [shape, list(members)]:
                return np.fromiter(members, object, len(members)).reshape(shape)
            case "csr", [name, data, indices, indptr, shape]:
                rows = sparse.csr_matrix if name == "csr_matrix" else sparse.csr_array
                matrix = rows((data, indices, indptr), shape=tuple(shape))
                check_sparse_structure(matrix, "a stored matrix")
                return matrix if name.startswith("csr") else _SPARSE[name](matrix)
            case "random_state", dict(state):
                legacy = np.random.RandomState(_bit_generator(state))
                legacy.set_state(state)
                return legacy
            case "generator", dict(state):
                return np.random.Generator(_bit_generator(state))
        raise ValueError(f"it holds a malformed {kind!r}")

    def _model(self, path: str, encoded: dict[str, Any]) -> Stored:
        kind = _public_class(path)
        attributes = {name: self.decode(node) for name, node in encoded.items()}
        routing = attributes.pop(_ROUTING, {})
        _require_methods(kind, attributes)
        model = object.__new__(kind)
        model.__setstate__({"format": self._version, "attributes": attributes})
        with config_context(enable_metadata_routing=True):
            for method, requests in routing.items():
                getattr(model, f"set_{method}_request")(**requests)
        return model


def _require_methods(kind: type, attributes: dict[str, Any]) -> None:
    if hidden := [name for name in attributes if callable(getattr(kind, name, None))]:
        raise ModelError(f"An attribute of this {kind.__name__} replaces the method {hidden[0]}.")


def _public_class(path: str) -> type[Stored]:
    parts = re.fullmatch(r"(fastml\.[a-z]\w*)\.([A-Z]\w*)", path)
    try:
        kind = getattr(import_module(parts[1]), parts[2]) if parts else None
    except (ModuleNotFoundError, AttributeError):
        kind = None
    if not (isinstance(kind, type) and issubclass(kind, Stored)):
        raise ModelError(f"It holds a {path}, which this release of fastml does not have.")
    return kind


def _bit_generator(state: dict[str, Any]) -> Any:
    # NumPy reads its buffer at these positions without checking them.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("a random generator's position is out of range")
    generator = _BIT_GENERATORS[state["bit_generator"]](0)
    generator.state = state
    return generator
