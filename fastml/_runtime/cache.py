"""The store of compiled kernels.

Numba's own cache watches only a kernel's file, needs a writable folder even to read, and shares
an index file between processes that may race. Here an entry is one file named after everything
that its code depends on, so it can never be stale and needs no index.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from fastml._runtime import cpu

_PACKAGE = Path(__file__).parents[1]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def cache_folder() -> Path:
    """Return the folder of the kernels compiled for this CPU, Python and Numba."""
    root = Path(numba.config.CACHE_DIR or user_cache_dir(), "fastml")
    versions = sys.implementation.cache_tag, numba.__version__
    return root / f"{cpu.NAME}-{_digest(cpu.TRIPLE, sorted(cpu.FEATURES), versions)}"


def _files_digest(files: Iterable[Path]) -> str:
    return _digest(*(hashlib.sha256(file.read_bytes()).digest() for file in sorted(files)))


_COMPILER = [_PACKAGE / f"_runtime/{name}.py" for name in ("cache", "compiler", "cpu", "jit")]
_SHARED = _files_digest([*_PACKAGE.glob("_kernels/common/**/*.py"), *_COMPILER])


@cache
def _sources_digest(folder: Path) -> str:
    """Digest all that a kernel in `folder` can call: its neighbours and the common blocks."""
    options = numba.config.BOUNDSCHECK or 0, int(numba.config.OPT)
    return _digest(options, _SHARED, _files_digest(folder.glob("*.py")))


def current_entries() -> list[Path]:
    """Return the entries that fit this CPU and this copy of fastml."""
    digests = {_sources_digest(folder) for folder in _PACKAGE.glob("_kernels/*/")}
    return [entry for entry in cache_folder().glob("*.nbc") if entry.name.split("-")[1] in digests]


class KernelCache(NullCache):
    """Loads and saves the compiled forms of one kernel, for Numba's dispatcher."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        # Taken at import: by the first call, an upgrade may have replaced the files.
        self._sources = _sources_digest(Path(function.__code__.co_filename).parent)

    def _entry(self, signature: Any) -> Path:
        parts = self._name, self._sources, _digest(str(signature))
        return cache_folder() / f"{'-'.join(parts)}.nbc"

    def load_overload(self, signature: Any, target_context: Any) -> CompileResult | None:
        """Return the stored code, or None so that it is compiled."""
        try:
            stored = pickle.loads(self._entry(signature).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # Kernels use none of Numba's run-time library, so its slow registries stay unloaded.
        return CompileResult._rebuild(target_context, *stored)

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        """Store the code atomically. A read-only or full disk only costs the next start-up."""
        if compiled.library.has_dynamic_globals:
            raise TypeError(
                f"{self._name} holds an address of this process; pass it as an argument"
            )
        entry = self._entry(signature)
        draft = entry.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(dumps(compiled._reduce()))
                draft.replace(entry)
            finally:
                draft.unlink(missing_ok=True)
