"""Python functions to machine code, through Numba's compiler.

`njit` would optimise and assemble every small function and then again its callers, which doubles
the wait for a first answer. Here pieces are only translated, and each kernel is optimised once.
"""

from collections.abc import Callable
from functools import cache, partial
from graphlib import TopologicalSorter
from typing import Any

import numba
from numba import types
from numba.core import cgutils, compiler, ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.pythonapi import NativeValue, PythonAPI
from numba.core.registry import cpu_target
from numba.core.typed_passes import NoPythonSupportedFeatureValidation
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from nearkin.engine.simd.target import REGISTER, optimise


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        # Otherwise a spilled vector may straddle two cache lines, or pages, and stall a loop.
        for function in module.functions:
            if not function.is_declaration:
                function.attributes.alignstack = REGISTER
                function.attributes.add("noredzone")  # Alone, `alignstack` would not be written.
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Piece(_Library):
    """Code that is only ever linked into a kernel, along with the libraries that it calls."""

    def finalize(self) -> None:
        self._finalized = True


def _callees(library: Any) -> list[Any]:
    return library._linking_libraries if isinstance(library, _Piece) else []


class _Whole(_Library):
    """A kernel. It takes one round of optimisation, where Numba would spend three."""

    def finalize(self) -> None:
        """Link each piece once, after all its callers: the linker drops what is not yet called."""
        graph, waiting = {}, list(self._linking_libraries)
        while waiting:
            if (library := waiting.pop()) not in graph:
                graph[library] = _callees(library)
                waiting += graph[library]
        self._linking_libraries[:] = reversed([*TopologicalSorter(graph).static_order()])
        super().finalize()

    def _optimize_final_module(self) -> None:
        optimise(self._final_module, self._codegen._tm)


@register_pass(mutates_CFG=False, analysis_only=False)
class _NoNegativeIndices(FunctionPass):  # type: ignore[misc]
    """Make computed indices unsigned, which spares each access the test for a negative one."""

    _name = "nearkin_no_negative_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            if isinstance(node, ir.SetItem) or getattr(node, "op", None) == "getitem":
                array, index, *value = signature.args
                if isinstance(array, types.Array):
                    del state.calltypes[node]
                    state.calltypes[node] = signature.replace(
                        args=(array, _unsigned(index), *value)
                    )
        return True


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_unsigned, index)))
    return types.uint64 if isinstance(index, types.Integer) else index


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_NoNegativeIndices, NoPythonSupportedFeatureValidation)
        passes.finalize()
        return [passes]


class _Unbroken(models.TupleModel):  # type: ignore[misc]
    """A tuple that is passed as one value. Numba would write out every field at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@register_model(types.NamedTuple)  # type: ignore[untyped-decorator]
def _model_for(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("nearkin.engine.")
    return (_Unbroken if is_ours else models.TupleModel)(manager, kind)


class _Entrance(PythonAPI):  # type: ignore[misc]
    """Takes arguments in directly. Numba's calls for each would cost more than a small search."""

    def to_native_value(self, kind: Any, value: Any) -> Any:
        if kind == types.float64:
            return NativeValue(self.float_as_double(value))
        if not isinstance(kind, types.Array):
            return super().to_native_value(kind, value)
        context, builder, word = self.context, self.builder, cgutils.intp_t

        def field(number: int, pointer: Any) -> Any:
            # NumPy's ABI: after the object's head come data, ndim, shape and strides, a word each.
            at = word(object.__basicsize__ + number * word.width // 8)
            return builder.load(cgutils.pointer_add(builder, value, at, pointer.as_pointer()))

        array, axes = context.make_array(kind)(context, builder), word.as_pointer()
        shape, strides = (
            [
                builder.load(builder.gep(field(number, axes), [word(axis)]))
                for axis in range(kind.ndim)
            ]
            for number in (2, 3)
        )
        size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        data = field(0, array.data.type)
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
        )
        return NativeValue(array._getvalue())


def compile_function(
    function: Callable[..., Any], kinds: tuple[Any, ...], whole: bool, inlined: bool = False
) -> Any:
    """Compile for these argument types: a `whole` kernel for Python to call, or a piece of one."""
    context = cpu_target.target_context
    if whole:
        context.refresh()
        context = context.subtarget(get_python_api=partial(_Entrance, context))
    flags = compiler.Flags()
    # Kernels allocate nothing, so they need no reference counts; callers pass in scratch space.
    flags.nrt, flags.error_model, flags.no_cfunc_wrapper = False, "numpy", True
    flags.boundscheck, flags.release_gil = bool(numba.config.BOUNDSCHECK), whole
    flags.no_compile = flags.no_cpython_wrapper = not whole
    flags.forceinline = inlined
    library = (_Whole if whole else _Piece)(context.codegen(), function.__name__)
    library.enable_object_caching()
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, kinds, None, flags, {}, library, _Pipeline
    )


def make_callable(name: Any, pick: Callable[..., Callable[..., Any]], inlined: bool = True) -> None:
    """Let kernels call `name`, which stands for the function that `pick` gives for their types."""

    @cache
    def piece(kinds: tuple[Any, ...]) -> Any:
        return compile_function(pick(*kinds), kinds, whole=False, inlined=inlined)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(name)

        def generic(self, kinds: Any, keywords: Any) -> Any:
            return piece(tuple(map(types.unliteral, kinds))).signature

    infer_global(name, types.Function(Template))

    @lower_builtin(name, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = piece(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)
