"""Moving Lanes to and from arrays. Lanes run along the last axis, and indices never wrap."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin.engine.simd.emit import (
    I1,
    I8,
    I32,
    I64,
    Emitter,
    LanesType,
    Value,
    lane_count,
    operation,
)
from nearkin.engine.simd.target import AVX2, AVX512, REGISTER

_POINTER = ir.PointerType()


def _lanes_of(array: Any, index: Any, count: Any, *_: Any) -> LanesType:
    return LanesType(array.dtype, lane_count(count))


def _nothing(*_: Any) -> Any:
    return types.none


@operation(_lanes_of)
def load(emit: Emitter, array: Value, index: Value, count: Value) -> Any:
    """`count` items from `index` on."""
    *outer, first = emit.indices(index)
    if array.kind.layout == "C":
        return emit.read(array, [*outer, first], emit.result)
    return _one_by_one(emit, array, outer, lambda lane: emit.add(first, I64(lane)))


def _one_by_one(emit: Emitter, array: Value, outer: list[Any], last: Callable[[int], Any]) -> Any:
    lanes = emit.result(None)
    for lane in range(emit.result.count):
        item = emit.load(emit.pointer(array, [*outer, last(lane)], emit.result.element, I64(1)))
        lanes = emit.insert_element(lanes, item, I32(lane))
    return lanes


@operation(lambda array, places: LanesType(array.dtype, places.count))
def gather(emit: Emitter, array: Value, places: Value) -> Any:
    """The items at some places. On many processors, single loads beat the gather instruction."""
    return _one_by_one(
        emit, array, [], lambda lane: emit.zext(emit.extract_element(places.ir, I32(lane)), I64)
    )


def _up_to(
    emit: Emitter, array: Value, index: Value, kind: Any, most: Value, whole: Any, part: Any
) -> None:
    """Emit `whole(pointer)` if `most` items fill a vector, and else `part(pointer, mask)`.

    On AMD, masked loads do not set off the prefetcher, and masked stores can be slow.
    """
    left, count = emit.integer(most), I64(kind.count)
    pointer = emit.pointer(array, emit.indices(index), kind, emit.elementwise("umin", left, count))
    with emit.if_else(emit.icmp_signed(">=", left, count)) as (if_whole, if_part):
        with if_whole:
            whole(pointer)
        with if_part:
            part(pointer, emit.first(left, kind.count))


@operation(_lanes_of)
def load_first(emit: Emitter, array: Value, index: Value, count: Value, most: Value) -> Any:
    """Like `load`, but no more than `most` items are read, and the other lanes are zero."""
    if array.kind.layout != "C":
        raise TypeError(f"only `load` can read a strided array, such as {array.kind}")
    kind = emit.result
    lanes = cgutils.alloca_once(emit.builder, kind)

    def part(pointer: Any, mask: Any) -> None:
        given = pointer, I32(1), mask, kind(None)
        emit.store(emit.intrinsic("masked.load", kind, *given, overloads=[kind, _POINTER]), lanes)

    _up_to(emit, array, index, kind, most, lambda p: emit.store(emit.load(p, align=1), lanes), part)
    return emit.load(lanes)


@operation(_nothing)
def store(emit: Emitter, array: Value, index: Value, lanes: Value) -> None:
    emit.write(array, emit.indices(index), lanes.ir)


@operation(_nothing)
def store_first(emit: Emitter, array: Value, index: Value, lanes: Value, count: Value) -> None:
    """Store no more than the first `count` lanes."""
    kind = lanes.ir.type

    def part(pointer: Any, mask: Any) -> None:
        given = lanes.ir, pointer, I32(1), mask
        emit.intrinsic("masked.store", ir.VoidType(), *given, overloads=[kind, _POINTER])

    _up_to(emit, array, index, kind, count, lambda p: emit.store(lanes.ir, p, align=1), part)


def _compress_by_table(emit: Emitter, lanes: Any, chosen: Any) -> Any:
    """AVX2 has no compress instruction, so look up the permutation of 32-bit words."""
    count, words = lanes.type.count, ir.VectorType(I32, 8)
    each = 8 // count
    table = bytearray()
    for mask in range(1 << count):
        table += bytes(word for word in range(8) if mask >> (word // each) & 1).ljust(8, b"\0")
    constant = cgutils.make_bytearray(table)
    start = emit.context.insert_unique_const(emit.module, f"compress{count}", constant)
    entry = emit.gep(emit.bitcast(start, ir.VectorType(I8, 8).as_pointer()), [chosen])
    order = emit.zext(emit.load(entry, align=1), words)
    moved = emit.intrinsic("x86.avx2.permd", words, emit.bitcast(lanes, words), order)
    return emit.bitcast(moved, lanes.type)


@operation(lambda array, index, lanes, chosen: types.int64)
def append(emit: Emitter, array: Value, index: Value, lanes: Value, chosen: Value) -> Any:
    """Store the lanes whose bits are set side by side, and return the index after them.

    It may overwrite as many items as there are lanes.
    """
    *outer, at = emit.indices(index)
    size = lanes.kind.dtype.bitwidth // 8
    step = min(REGISTER // size, lanes.kind.count) if (AVX512 or AVX2) and size >= 4 else 1
    for first in range(0, lanes.kind.count, step):
        part = emit.pick(lanes.ir, range(first, first + step))
        own = emit.and_(emit.lshr(emit.integer(chosen), I64(first)), I64((1 << step) - 1))
        if step > 1 and AVX2:
            part = _compress_by_table(emit, part, own)
        elif step > 1:
            mask = emit.bitcast(emit.trunc(own, ir.IntType(step)), ir.VectorType(I1, step))
            part = emit.elementwise("experimental.vector.compress", part, mask, part)
        emit.write(array, [*outer, at], part)
        at = emit.add(at, emit.ctpop(own))
    return at


@operation(_nothing)
def prefetch(emit: Emitter, array: Value, index: Value) -> None:
    """Start to bring an item into the cache. Any index is safe."""
    pointer = emit.pointer(array, emit.indices(index), I8)
    emit.intrinsic("prefetch", ir.VoidType(), pointer, I32(0), I32(3), I32(1), overloads=[_POINTER])


@operation(lambda flag: types.boolean)
def is_set(emit: Emitter, flag: Value) -> Any:
    """Read afresh a one-byte flag that another thread may set."""
    byte = emit.load_atomic(emit.pointer(flag, [I64(0)], I8, I64(1)), "monotonic", 1)
    return emit.icmp_unsigned("!=", byte, I8(0))
