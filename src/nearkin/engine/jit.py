"""Compiling kernels on first use, and caching them safely.

Numba's own cache sees edits to one file only, trusts what it reads, and raises where it cannot
write. Here each compiled kernel is one checksummed file, named after all that shaped its code.
"""

import gc
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba import types
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.extending import NativeValue, lower_cast, models, register_model, unbox

from nearkin.engine.compiler import compile_function, make_callable
from nearkin.engine.simd.target import LLVM_VERSION, TARGET

_CHECKED = bool(numba.config.BOUNDSCHECK)


class Fixed(int):
    """An integer that is compiled in: a kernel is compiled once for each value that it meets."""


class _FixedType(types.Type):  # type: ignore[misc]
    """Numba drops the values of its own literal types inside tuples; this type keeps its value."""

    def __init__(self, value: int) -> None:
        self.value = value
        super().__init__(f"Fixed{value}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.int64 else None


register_model(_FixedType)(models.OpaqueModel)
unbox(_FixedType)(lambda kind, value, c: NativeValue(c.context.get_dummy_value()))
lower_cast(_FixedType, types.int64)(lambda c, b, kind, to, _: c.get_constant(to, kind.value))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A piece of a kernel, to be inlined wherever it is called."""
    make_callable(function, lambda *_: function)
    return function


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """A large piece of a kernel, to be compiled once however often it is called."""
    make_callable(function, lambda *_: function, inlined=False)
    return function


def choice(cases: dict[Any, Callable[..., Any]]) -> Any:
    """One of several functions, picked at compile time by a Fixed first argument."""

    def chosen(*_: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    make_callable(chosen, lambda key, *_: cases[key.value])
    return chosen


class kernel:
    """A function that Python calls, compiled for its arguments and run without the GIL.

    Arguments are numbers, C-ordered arrays and named tuples of these. A kernel allocates nothing,
    and an index that it computes must not be negative.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._source = _TOOLCHAIN + Path(function.__code__.co_filename).read_bytes()
        self._compiled: dict[Hashable, CompileResult] = {}
        self._by_kinds: dict[Hashable, Any] = {}

    def __call__(self, *args: Any) -> Any:
        return self._code_for(args)(*args)

    def given(self, *kinds: Hashable) -> Any:
        """The kernel without its look at each argument, which can take longer than a small job.

        The caller vouches that `kinds` decide all the types. Bounds checks, if on, verify that.
        """
        code = self._by_kinds.get(kinds)
        return code if code and not _CHECKED else partial(self._call_as, kinds)

    def known(self, *kinds: Hashable) -> Any:
        """The machine code behind `given`, or None before its first call."""
        return self._by_kinds.get(kinds)

    def _call_as(self, kinds: Hashable, *args: Any) -> Any:
        code = self._code_for(args)
        if self._by_kinds.setdefault(kinds, code) is not code:
            raise TypeError(f"{kinds} do not decide the types of {self._function.__name__}")
        return code(*args)

    def _code_for(self, args: tuple[Any, ...]) -> Any:
        key = _describe(args)
        if key not in self._compiled:
            with global_compiler_lock:
                if key not in self._compiled:
                    self._compiled[key] = self._load_or_compile(key, args)
        return self._compiled[key].entry_point

    def _load_or_compile(self, key: Hashable, args: tuple[Any, ...]) -> CompileResult:
        stamp = hashlib.sha256(self._source + repr(key).encode()).hexdigest()
        path = _cache_folder() / f"{self._function.__name__}-{stamp[:32]}"
        if (saved := _read(path)) is not None:
            return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(saved))
        _explain_wait()
        # Kernels compiled by different processes meet in this one, so each needs its own symbol.
        self._function.__qualname__ = path.name
        signature = tuple(map(_numba_type, args))
        with _without_collections():
            result = compile_function(self._function, signature, whole=True)
        _write(path, numba.core.serialize.dumps(result._reduce()))
        return result


@contextmanager
def _without_collections() -> Iterator[None]:
    """The compiler makes millions of objects, which the collector would search again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _describe(value: Any) -> Any:
    """All that decides a value's Numba type, found far more quickly than the type."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous or not value.flags.aligned:
            raise TypeError("a kernel takes only aligned arrays in C order")
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return type(value), *map(_describe, value)
    return value if isinstance(value, Fixed) else type(value)


def _numba_type(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_numba_type, value)), type(value))
    return _FixedType(int(value)) if isinstance(value, Fixed) else numba.typeof(value)


def _digest_toolchain() -> bytes:
    """A digest of the engine's sources and of everything that turns them into machine code."""
    versions = sys.version, numba.__version__, np.__version__, LLVM_VERSION
    digest = hashlib.sha256(repr((versions, TARGET, _CHECKED)).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


# Sources are read as they are imported: later, they may no longer be the code that is running.
_TOOLCHAIN = _digest_toolchain()


def _cache_folder() -> Path:
    if chosen := os.environ.get("NEARKIN_CACHE_DIR"):
        return Path(chosen)
    return platformdirs.user_cache_path("nearkin", appauthor=False)


def _read(path: Path) -> bytes | None:
    """The contents of a cache file, unless it is missing or damaged."""
    with suppress(OSError):
        data = path.read_bytes()
        if hashlib.sha256(path.name.encode() + data[32:]).digest() == data[:32]:
            return data[32:]
    return None


def _write(path: Path, data: bytes) -> None:
    """Add a whole file to the cache or none. Without a cache, each process compiles afresh."""
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(hashlib.sha256(path.name.encode() + data).digest() + data)
            draft.replace(path)


@cache
def _explain_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "nearkin: compiling this kind of search for your processor. "
            "It takes a few seconds, and later runs reuse it.",
            file=sys.stderr,
        )


if hasattr(os, "register_at_fork"):
    # A child must not inherit the lock from a thread that was compiling.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
