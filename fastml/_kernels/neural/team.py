"""Lets threads share tasks inside one kernel call, where waking a thread would take too long.

Tasks are numbered, and come in phases of equal size. A phase opens when the one before is done. A
waiting thread holds no task, so any one thread can finish alone, however late the others come.

A task's writes are released by the swap that counts it as done. Only swaps change that count, so
the acquiring read that opens a phase sees the writes of every earlier task, on any CPU.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastml._kernels.common.simd.vector import INT32, Word, call_llvm, word
from fastml._runtime.jit import inline

_CLAIMED, _DONE = 0, 1


def new_tally() -> np.ndarray:
    """Return the counts of the tasks claimed and done."""
    return np.zeros(2, np.int64)


def abandon(tally: np.ndarray, stop: int) -> None:
    """Send home the threads that wait for a task that will never be done."""
    tally[_CLAIMED] = stop


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    tally = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(tally.data, [arguments[1]])


@word
def _read(typing: Any, tally: Any, index: Any) -> Word:
    def emit(context: Any, builder: Any, *call: Any) -> Any:
        address = _address(context, builder, *call)
        return builder.load_atomic(address, "acquire", 8, typ=ir.IntType(64))

    return types.int64(tally, types.intp), emit


@word
def _advance(typing: Any, tally: Any, index: Any, seen: Any) -> Word:
    """Add one to a count if it still equals `seen`, and return whether it did."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _address(context, builder, signature, arguments), arguments[2]
        swap = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "seq_cst")
        return builder.extract_value(swap, 1)

    return types.boolean(tally, types.intp, types.int64), emit


@word
def _yield_core(typing: Any) -> Word:
    return types.int32(), lambda context, builder, *_: call_llvm(builder, "sched_yield", INT32)


@inline
def claim(tally: np.ndarray, phase_size: int, stop: int) -> int:
    """Wait for an open task and return its number, or `stop` once all before that are claimed."""
    while True:
        task = _read(tally, _CLAIMED)
        if _read(tally, _DONE) < task - task % phase_size and task < stop:
            _yield_core()
        elif task == stop or _advance(tally, _CLAIMED, task):
            return task


@inline
def finish(tally: np.ndarray) -> None:
    """Count a task as done, and publish what it wrote."""
    while not _advance(tally, _DONE, _read(tally, _DONE)):
        pass
