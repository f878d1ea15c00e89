"""Numba's compiler, adjusted so that plainly written kernels are fast and compile quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonRewrites


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.BaseTuple.from_types([_unsigned(part) for part in index])
    is_variable = isinstance(index, types.Integer) and not isinstance(index, types.Literal)
    return types.uintp if is_variable else index


@register_pass(mutates_CFG=False, analysis_only=False)
class _DropWraparound(FunctionPass):
    """Treats computed array indices as unsigned.

    The test for a negative index costs instructions at every access and stops loops from
    vectorising. A constant index, as in `array[-1]`, still counts from the end.
    """

    _name = "fastml_drop_wraparound"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            is_access = isinstance(node, ir.SetItem) or getattr(node, "op", None) == "getitem"
            if is_access and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[node]  # the map refuses to overwrite
                state.calltypes[node] = signature.replace(args=(array, _unsigned(index), *value))
        return True


class KernelCompiler(CompilerBase):
    """The pipeline of a function that Python calls."""

    def define_pipelines(self) -> list[Any]:
        """Return Numba's usual passes, and ours."""
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_DropWraparound, NopythonRewrites)
        passes.finalize()
        return [passes]


class _UnoptimisedLibrary(JITCodeLibrary):
    """Stays LLVM IR: the kernel that it is inlined into is optimised and assembled anyway."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class InlineCompiler(KernelCompiler):
    """The pipeline of a function that only kernels call."""

    def define_pipelines(self) -> list[Any]:
        """Return the kernels' passes, writing to a library that is never assembled."""
        codegen = self.state.targetctx.codegen()
        self.state.library = _UnoptimisedLibrary(codegen, self.state.func_id.func_qualname)
        return super().define_pipelines()


def _writable(argument: Any) -> Any:
    if isinstance(argument, types.Array):
        return argument.copy(readonly=False)
    if isinstance(argument, types.BaseTuple):
        fields = [_writable(field) for field in argument]
        return types.BaseTuple.from_types(fields, getattr(argument, "instance_class", None))
    return argument


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that searching them for cycles takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class KernelDispatcher(CPUDispatcher):
    """Serves read-only arrays (data frames, memory maps) with the code for writable ones."""

    def compile(self, signature: tuple[Any, ...]) -> Any:
        """Return the entry point for these argument types."""
        shared = tuple(_writable(argument) for argument in signature)
        with global_compiler_lock, _collector_paused():
            entry_point = super().compile(shared)
            if shared != signature and signature not in self.overloads:
                self._insert([argument._code for argument in signature], entry_point, False)
                self.overloads[signature] = self.overloads[shared]
        return entry_point


class InlineDispatcher(CPUDispatcher):
    """Compiles once for all constant arguments, which LLVM folds after inlining anyway."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Return how a kernel calls this function with arguments of these types."""
        keywords = {name: types.unliteral(argument) for name, argument in kws.items()}
        return super().get_call_template(tuple(map(types.unliteral, args)), keywords)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        """Refuse: there is no machine code to call."""
        raise TypeError(f"{self.__name__} is @inline, so only a @kernel can call it")
