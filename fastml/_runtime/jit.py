"""`@kernel` and `@inline`: the only ways in which fastml compiles Python.

Code under either decorator runs without the GIL and compiles on first use. It differs from plain
Numba in four ways:

- It cannot allocate, so it counts no references. The caller passes outputs and scratch arrays,
  and gets scalars back.
- A computed index must not be negative; `NUMBA_BOUNDSCHECK=1` reports one that is.
- Division by zero gives infinity or NaN, as in NumPy.
- Arithmetic is strict IEEE, unless `fastmath=REORDER` lets sums be regrouped and fused.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from fastml._runtime.cache import KernelCache
from fastml._runtime.compiler import (
    InlineCompiler,
    InlineDispatcher,
    KernelCompiler,
    KernelDispatcher,
)

STRICT: frozenset[str] = frozenset()
# Never "nnan" or "ninf": they turn tests for NaN and infinity into constants.
REORDER = frozenset({"reassoc", "contract", "nsz"})

# A child forked while another thread compiles would inherit this lock held for ever.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def _options(fastmath: frozenset[str], **more: bool) -> dict[str, Any]:
    fixed = {"nopython": True, "_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return {**fixed, "fastmath": set(fastmath), **more}


def kernel(function: Any = None, *, fastmath: frozenset[str] = STRICT) -> Callable[..., Any]:
    """Compile a function for drivers to call, and keep its code on disk."""
    if function is None:
        return partial(kernel, fastmath=fastmath)
    options = _options(fastmath, nogil=True, forceinline=False)
    dispatcher = KernelDispatcher(function, targetoptions=options, pipeline_class=KernelCompiler)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def inline(function: Any = None, *, fastmath: frozenset[str] = STRICT) -> Callable[..., Any]:
    """Compile a function into each kernel that calls it. Python cannot call it."""
    if function is None:
        return partial(inline, fastmath=fastmath)
    options = _options(fastmath, no_cpython_wrapper=True, forceinline=True)
    return InlineDispatcher(function, targetoptions=options, pipeline_class=InlineCompiler)
