"""Arithmetic on Lanes. Most of it takes scalars too, so that one formula serves both.

A scalar that meets a vector is converted to the vector's element and fills every lane. Nothing
but `muladd` may be fused or reordered, so all else gives the same bits on every target.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from nearkin.engine.simd.emit import (
    I1,
    I64,
    Emitter,
    LanesType,
    Value,
    element,
    lane_count,
    like,
    operation,
)


def _common(*kinds: Any) -> Any:
    """The type in which operands meet: the vector among them, or else the first."""
    vectors = {kind for kind in kinds if isinstance(kind, LanesType)}
    if len(vectors) > 1:
        raise TypeError(f"cannot mix {kinds}")
    return vectors.pop() if vectors else types.unliteral(kinds[0])


def _meet(emit: Emitter, *values: Value) -> list[Any]:
    kind = _common(*(value.kind for value in values))
    return [emit.coerce(value, kind) for value in values]


def _is_float(*values: Value) -> bool:
    return isinstance(element(_common(*(value.kind for value in values))), types.Float)


def _define(function: Callable[..., Any], on_floats: str, on_integers: str, *flags: str) -> None:
    """Give Lanes an operator. A comparison has its sign as a flag, and yields a mask."""

    def result(a: Any, b: Any) -> Any:
        if isinstance(a, LanesType) or isinstance(b, LanesType):
            return like(_common(a, b), types.boolean) if flags else _common(a, b)
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = Emitter(context, builder, signature.return_type)
        values = list(map(Value, signature.args, args))
        instruction = getattr(builder, on_floats if _is_float(*values) else on_integers)
        return instruction(*flags, *_meet(emit, *values))

    type_callable(function)(lambda _: result)
    for pair in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *pair)(lower)


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", "sdiv")
_define(operator.and_, "", "and_")
_define(operator.or_, "", "or_")
_define(operator.lshift, "", "shl")
_define(operator.rshift, "", "ashr")
_define(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_define(operator.le, "fcmp_ordered", "icmp_signed", "<=")
_define(operator.gt, "fcmp_ordered", "icmp_signed", ">")
_define(operator.eq, "fcmp_ordered", "icmp_signed", "==")


@operation(lambda value, count: LanesType(types.unliteral(value), count.literal_value))
def splat(emit: Emitter, value: Value, count: Value) -> Any:
    """`count` lanes that all hold the value."""
    return emit.splat(value.ir, emit.result.count)


@operation(lambda lanes, count: LanesType(lanes.dtype, count.literal_value))
def repeat(emit: Emitter, lanes: Value, count: Value) -> Any:
    """`count` lanes, filled with copies of a shorter vector."""
    return emit.join([lanes.ir] * (emit.result.count // lanes.kind.count))


@operation(lambda count: LanesType(types.int32, lane_count(count)))
def lane_numbers(emit: Emitter, count: Value) -> Any:
    """0, 1, 2, ..."""
    return emit.result(list(range(emit.result.count)))


@operation(lambda value, dtype: like(value, dtype.instance_type))
def cast(emit: Emitter, value: Value, dtype: Value) -> Any:
    """Convert each number to another type."""
    old, new = element(value.kind), dtype.kind.instance_type
    if old == new:
        return value.ir
    wider = new.bitwidth > old.bitwidth
    if isinstance(old, types.Float):
        name = ("fpext" if wider else "fptrunc") if isinstance(new, types.Float) else "fptosi"
    elif isinstance(new, types.Float):
        name = "sitofp" if old.signed else "uitofp"
    else:
        name = ("sext" if old.signed else "zext") if wider else "trunc"
    return getattr(emit, name)(value.ir, emit.result)


@operation(lambda value, dtype: like(value, dtype.instance_type))
def reinterpret(emit: Emitter, value: Value, dtype: Value) -> Any:
    """The same bits as another type of the same width."""
    return emit.bitcast(value.ir, emit.result)


def _is_whole(value: Any) -> bool:
    return isinstance(getattr(value.type, "element", value.type), ir.IntType)


def _extreme(emit: Emitter, sign: str, a: Any, b: Any) -> Any:
    compare = emit.icmp_signed if _is_whole(a) else emit.fcmp_ordered
    return emit.select(compare(sign, a, b), a, b)


@operation(_common)
def minimum(emit: Emitter, a: Value, b: Value) -> Any:
    return _extreme(emit, "<", *_meet(emit, a, b))


@operation(_common)
def maximum(emit: Emitter, a: Value, b: Value) -> Any:
    return _extreme(emit, ">", *_meet(emit, a, b))


@operation(lambda mask, a, b: like(mask, element(_common(a, b))))
def where(emit: Emitter, mask: Value, a: Value, b: Value) -> Any:
    """`a` where the mask is true and `b` elsewhere, with no branch even for scalars."""
    kind = like(mask.kind, element(_common(a.kind, b.kind)))
    chosen = emit.select(mask.ir, emit.coerce(a, kind), emit.coerce(b, kind))
    chosen.set_metadata("unpredictable", emit.module.add_metadata([]))
    return chosen


def _wrap(name: str) -> Any:
    return operation(_common)(lambda emit, *values: emit.elementwise(name, *_meet(emit, *values)))


absolute = _wrap("fabs")
sqrt = _wrap("sqrt")
muladd = _wrap("fmuladd")
"""a * b + c, fused where the target can: for filters, never for a reported distance."""


def _fold(combine: Callable[[Emitter, Any, Any], Any]) -> Any:
    def result(lanes: Any, count: Any = None) -> Any:
        return lanes.dtype if count is None else LanesType(lanes.dtype, count.literal_value)

    def fold(emit: Emitter, lanes: Value, until: Value | None = None) -> Any:
        rest = lanes.ir
        while (half := rest.type.count // 2) >= (emit.result.count if until else 1):
            rest = combine(
                emit, emit.pick(rest, range(half)), emit.pick(rest, range(half, 2 * half))
            )
        return rest if until else emit.extract_element(rest, I64(0))

    return operation(result)(fold)


# Each reduces a vector by halves, in one fixed order: to a scalar, or to a given number of lanes.
fold_sum = _fold(lambda emit, a, b: emit.add(a, b) if _is_whole(a) else emit.fadd(a, b))
fold_min = _fold(lambda emit, a, b: _extreme(emit, "<", a, b))
fold_max = _fold(lambda emit, a, b: _extreme(emit, ">", a, b))


@operation(lambda before, lanes: lanes)
def shift_in(emit: Emitter, before: Value, lanes: Value) -> Any:
    """Move every lane up by one; the last lane of `before` comes in at the bottom."""
    count = lanes.kind.count
    return emit.pick(before.ir, range(count - 1, 2 * count - 1), lanes.ir)


@operation(lambda chosen, a, b: a)
def where_bits(emit: Emitter, chosen: Value, a: Value, b: Value) -> Any:
    """The lanes of `a` whose bits are set, and `b` in the others."""
    word = emit.trunc(chosen.ir, ir.IntType(a.kind.count))
    mask = emit.bitcast(word, ir.VectorType(I1, a.kind.count))
    return emit.select(mask, a.ir, emit.coerce(b, a.kind))


@operation(lambda mask: types.int64)
def bits(emit: Emitter, mask: Value) -> Any:
    """A mask as an integer, with lane 0 as its lowest bit."""
    return emit.zext(emit.bitcast(mask.ir, ir.IntType(mask.kind.count)), I64)


@operation(lambda word: types.int64)
def count_bits(emit: Emitter, word: Value) -> Any:
    return emit.ctpop(emit.integer(word))


@operation(lambda word: types.int64)
def lowest_bit(emit: Emitter, word: Value) -> Any:
    """The position of the lowest set bit of a word that has one."""
    return emit.cttz(emit.integer(word), I1(1))
