"""`python -m fastml compile`.

Kernels are compiled for the types that they are called with, so the cache is filled by running
small jobs. Numba fixes its target when it is imported, so they run in processes of their own.
"""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pkgutil import walk_packages
from typing import Any
from unittest.mock import patch

from fastml import _kernels
from fastml._cli.targets import LEVELS, Target
from fastml._cli.workloads import FAMILIES, run_workload
from fastml._runtime.cache import cache_folder, current_entries
from fastml._runtime.compiler import KernelDispatcher
from fastml._runtime.threads import usable_cores

Calls = dict[str, list[Any]]  # each kernel's name, and the argument types that it has met


def compile_for(target: Target, families: list[str]) -> str:
    """Fill the cache for `target`, and return what the user should know."""
    if unknown := set(families) - set(FAMILIES):
        raise ValueError(f"There is no family {min(unknown)!r}; choose from {', '.join(FAMILIES)}.")
    root = cache_folder().parent
    root.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=root).close()  # the cache itself ignores a read-only folder

    runnable = target.runnable_part()
    calls = _map_on(runnable, _run_workload, families or FAMILIES)
    if runnable != target:
        _map_on(target, _compile_calls, calls)
    (summary,) = _map_on(target, _summary, [None])
    if target.name not in LEVELS or target == Target.parse(None):
        return summary
    settings = " ".join(f"{name}={shlex.quote(v)}" for name, v in target.environment().items())
    return f"{summary}\nTo use them on any CPU of that level, deploy with\n{settings}"


def all_kernels() -> dict[str, KernelDispatcher]:
    """Return every kernel of fastml by its dotted name."""
    modules = walk_packages(_kernels.__path__, f"{_kernels.__name__}.")
    return {
        f"{member.__module__}.{member.__name__}": member
        for module in modules
        for member in vars(import_module(module.name)).values()
        if isinstance(member, KernelDispatcher)
    }


def _map_on(target: Target, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    processes = partial(ProcessPoolExecutor, usable_cores(), get_context("spawn"))
    with patch.dict(os.environ, target.environment()), processes() as pool:
        return list(pool.map(function, items))


def _run_workload(family: str) -> Calls:
    run_workload(family)
    return {name: kernel.signatures for name, kernel in all_kernels().items()}


def _compile_calls(calls: Calls) -> None:
    for name, kernel in all_kernels().items():
        for signature in calls.get(name, []):
            kernel.compile(signature)


def _summary(_: None) -> str:
    return f"{len(current_entries())} kernels are compiled in {cache_folder()}"
