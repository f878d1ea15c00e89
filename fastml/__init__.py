"""Classical machine learning with scikit-learn's interface, on compiled kernels.

The families load on first use, so importing this package costs almost nothing.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from fastml._runtime.threads import set_threads

if TYPE_CHECKING:
    from fastml._protocol.export import to_sklearn
    from fastml._protocol.model_file import load, save

__version__ = "0.3.0"
__all__ = ["load", "save", "set_threads", "to_sklearn"]

_FAMILIES = [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]
_HOMES = {
    "load": "_protocol.model_file",
    "save": "_protocol.model_file",
    "to_sklearn": "_protocol.export",
}


def __getattr__(name: str) -> Any:
    if name in _FAMILIES:
        return import_module(f"fastml.{name}")
    if name in _HOMES:
        return getattr(import_module(f"fastml.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fastml' has no attribute {name!r}")


def __dir__() -> list[str]:
    # Tools such as help() fetch every name listed, and fastml.dask needs an optional extra.
    return [*__all__, *(family for family in _FAMILIES if family != "dask")]
