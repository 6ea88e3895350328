"""Networks across the lanes of a vector: Batcher's bitonic sort, and Hadamard's transform."""

import random
from typing import Any

from nearkin.engine.simd.emit import Emitter, Value, operation


def _exchange(emit: Emitter, lanes: Any, partner: int) -> Any:
    """Order each pair of lanes whose numbers differ by the bits of `partner`."""
    numbers = range(lanes.type.count)
    other = emit.pick(lanes, (lane ^ partner for lane in numbers))
    low, high = emit.elementwise("smin", lanes, other), emit.elementwise("smax", lanes, other)
    return emit.pick(low, (lane + len(numbers) * (lane ^ partner < lane) for lane in numbers), high)


def _sort_bitonic(emit: Emitter, lanes: Any, run: int) -> Any:
    while run := run // 2:
        lanes = _exchange(emit, lanes, run)
    return lanes


@operation(lambda lanes: lanes)
def sort_lanes(emit: Emitter, lanes: Value) -> Any:
    ordered = lanes.ir
    for stage in range(lanes.kind.count.bit_length() - 1):
        ordered = _sort_bitonic(emit, _exchange(emit, ordered, (2 << stage) - 1), 1 << stage)
    return ordered


@operation(lambda a, b: a)
def lower_half(emit: Emitter, a: Value, b: Value) -> Any:
    """The smaller half of two sorted vectors, sorted."""
    backwards = emit.pick(b.ir, reversed(range(b.kind.count)))
    return _sort_bitonic(emit, emit.elementwise("smin", a.ir, backwards), b.kind.count)


@operation(lambda lanes: lanes)
def rotate(emit: Emitter, lanes: Value) -> Any:
    """An orthogonal map that gives every lane an equal share of every other.

    Scrambled signs come first, or else equal lanes would all be gathered into one.
    """
    numbers, scramble = range(lanes.kind.count), random.Random(1)
    size = len(numbers) ** -0.5
    mixed = emit.fmul(lanes.ir, emit.result([scramble.choice((size, -size)) for _ in numbers]))
    for partner in (1 << stage for stage in range(len(numbers).bit_length() - 1)):
        signs = emit.result([-1.0 if lane & partner else 1.0 for lane in numbers])
        other = emit.pick(mixed, (lane ^ partner for lane in numbers))
        mixed = emit.elementwise("fmuladd", mixed, signs, other)
    return mixed
