"""Networks across the lanes of a vector: Batcher's bitonic sort, and transposing."""

from typing import Any

from nearkin.engine.simd.emit import Emitter, Value, operation

_PILE = 16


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


@operation(lambda lanes, hands: lanes)
def deal(emit: Emitter, lanes: Value, hands: Value) -> Any:
    """Deal the lanes out like cards, to a power of two of hands: the transpose of rows so long."""
    starts = range(0, lanes.kind.count, _PILE)
    piles = [emit.pick(lanes.ir, range(start, start + _PILE)) for start in starts]
    for _ in range(hands.kind.literal_value.bit_length() - 1):
        pairs = list(zip(piles[::2], piles[1::2], strict=True))
        piles = [emit.pick(a, range(side, 2 * _PILE, 2), b) for side in (0, 1) for a, b in pairs]
    return emit.join(piles)
