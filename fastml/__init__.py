"""Classical machine learning with scikit-learn's interface, on compiled kernels.

The families load on first use, so importing this package costs almost nothing.
"""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

from fastml._runtime.threads import set_threads

__version__ = "0.1.0"
__all__ = ["set_threads"]

_FAMILIES = [module.name for module in iter_modules(__path__) if not module.name.startswith("_")]


def __getattr__(name: str) -> ModuleType:
    if name in _FAMILIES:
        return import_module(f"fastml.{name}")
    raise AttributeError(f"module 'fastml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_FAMILIES]
