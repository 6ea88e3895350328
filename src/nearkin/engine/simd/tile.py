"""The scan's inner loop: a few queries against a panel of rows, in bytes, all in registers.

Each tile is called as ``tile(rows, panel, queries, starts, chosen, height, sums)``:

- ``rows[panel, word, row]`` is a 32-bit word with four columns of one row;
- ``chosen[:height]`` numbers the queries, for a constant ``height`` up to HEIGHT;
- ``queries[number]`` holds a query's words, and its sums over each SPAN of them start from
  ``starts[number, span]``;
- ``sums[query * PANEL + row]`` receives a 32-bit result for each pair, wrapped on overflow.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearkin.engine.simd.emit import I8, I16, I32, I64, Emitter, Value, operation
from nearkin.engine.simd.target import ARM_DOT, AVX2, AVX512, REGISTER, VNNI

PANEL = 64
HEIGHT = 6
_PART = PANEL if AVX512 else 16
"""Rows done at once: HEIGHT x _PART sums fill three quarters of the vector registers."""

IN_HALVES = (AVX512 or AVX2) and not VNNI
"""Whether each half of a word has a 16-bit sum of its own, which takes half the multiplications."""
SPAN = 16 if IN_HALVES else 1 << 30
"""The words after which those sums are widened."""
QUERY_LEVELS = 63 if IN_HALVES else 127
"""The largest query byte for `sum_products`, so that the two products in a half never saturate."""
LONGEST_ROW_HALF, LONGEST_QUERY_HALF = 224, 141
"""The greatest length of a half's values over a span. Rounding adds less than 3 to each, so a dot
product fits 16 bits. On the way there, a sum may wrap without harm."""
ROW_OFFSET = 0 if ARM_DOT else 128
"""What `sum_products` wants added to each signed row byte: x86 multiplies unsigned by signed."""

_FIRST = I64(0)
_ONE_WORD = ir.VectorType(I32, 1)
_WORDS = ir.VectorType(I32, REGISTER // 4)
_HALVES = ir.VectorType(I16, REGISTER // 2)
_BYTES = ir.VectorType(I8, REGISTER)
_ONES = _BYTES([1] * REGISTER)
_OF_HALVES = "x86.avx512.pmaddw.d.512" if AVX512 else "x86.avx2.pmadd.wd"


def _arm_dot(emit: Emitter, name: str, *operands: Any) -> Any:
    return emit.intrinsic(f"aarch64.neon.{name}", _WORDS, *operands, overloads=[_WORDS, _BYTES])


def _add_products(emit: Emitter, sums: Any, row: Any, query: Any) -> Any:
    """Add to each word of `sums` the four products of its bytes: IN_HALVES, two to a half."""
    if ARM_DOT:
        return _arm_dot(emit, "sdot", sums, row, query)
    if VNNI:
        return emit.intrinsic(f"x86.avx512.vpdpbusd.{8 * REGISTER}", _WORDS, sums, row, query)
    if IN_HALVES:
        of_bytes = "x86.avx512.pmaddubs.w.512" if AVX512 else "x86.avx2.pmadd.ub.sw"
        pairs = emit.intrinsic(of_bytes, _HALVES, row, query)
        return emit.bitcast(emit.add(emit.bitcast(sums, _HALVES), pairs), _WORDS)
    eight, sixteen = _HALVES([8] * _HALVES.count), _WORDS([16] * _WORDS.count)
    a, b = emit.bitcast(row, _HALVES), emit.bitcast(query, _HALVES)
    for x, y in (emit.shl(a, eight), emit.shl(b, eight)), (a, b):
        pairs = emit.bitcast(emit.mul(emit.lshr(x, eight), emit.ashr(y, eight)), _WORDS)
        for half in emit.shl(pairs, sixteen), pairs:
            sums = emit.add(sums, emit.ashr(half, sixteen))
    return sums


def _widen(emit: Emitter, sums: Any) -> Any:
    halves, ones = emit.bitcast(sums, _HALVES), _HALVES([1] * _HALVES.count)
    return emit.intrinsic(_OF_HALVES, _WORDS, halves, ones)


@operation(lambda starts, words: starts)
def cancel_offset(emit: Emitter, starts: Value, words: Value) -> Any:
    """Take from some queries' `starts` what ROW_OFFSET adds to their products with one word."""
    parts, offsets = [], _BYTES([ROW_OFFSET] * REGISTER)
    for first in range(0, starts.kind.count, _WORDS.count):
        sums, own = (emit.pick(v.ir, range(first, first + _WORDS.count)) for v in (starts, words))
        parts.append(_add_products(emit, sums, offsets, emit.neg(emit.bitcast(own, _BYTES))))
    return emit.join(parts)


def _add_fine_products(emit: Emitter, sums: Any, row: Any, query: Any) -> Any:
    """Add to each word of `sums` the two products of the signed halves of that word."""
    a, b = emit.bitcast(row, _HALVES), emit.bitcast(query, _HALVES)
    if VNNI:
        words = emit.bitcast(a, _WORDS), emit.bitcast(b, _WORDS)
        return emit.intrinsic(f"x86.avx512.vpdpwssd.{8 * REGISTER}", _WORDS, sums, *words)
    if AVX512 or AVX2:
        return emit.add(sums, emit.intrinsic(_OF_HALVES, _WORDS, a, b))
    wide = ir.VectorType(I32, _HALVES.count)
    products = emit.mul(emit.sext(a, wide), emit.sext(b, wide))
    for side in 0, 1:
        sums = emit.add(sums, emit.pick(products, range(side, wide.count, 2)))
    return sums


def _add_minima(emit: Emitter, sums: Any, row: Any, query: Any) -> Any:
    minima = emit.elementwise("umin", row, query)
    if ARM_DOT:
        return _arm_dot(emit, "udot", sums, minima, _ONES)
    return _add_products(emit, sums, minima, _ONES)


def _add_unequal_bytes(emit: Emitter, sums: Any, row: Any, query: Any) -> Any:
    return _add_minima(emit, sums, emit.xor(row, query), _ONES)


def _add_unequal_bits(emit: Emitter, sums: Any, row: Any, query: Any) -> Any:
    unequal = emit.xor(row, query)
    if AVX2 or IN_HALVES:  # These count bits only by the byte, from a table.
        return _add_products(emit, sums, emit.elementwise("ctpop", unequal), _ONES)
    return emit.add(sums, emit.elementwise("ctpop", emit.bitcast(unequal, _WORDS)))


def _keep_largest_gaps(emit: Emitter, gaps: Any, row: Any, query: Any) -> Any:
    gap = emit.sub(emit.elementwise("umax", row, query), emit.elementwise("umin", row, query))
    return emit.bitcast(emit.elementwise("umax", emit.bitcast(gaps, _BYTES), gap), _WORDS)


def _largest_byte(emit: Emitter, words: Any) -> Any:
    for shift in 8, 16:
        pair = words, emit.shl(words, _WORDS([shift] * _WORDS.count))
        largest = emit.elementwise("umax", *(emit.bitcast(each, _BYTES) for each in pair))
        words = emit.bitcast(largest, _WORDS)
    return emit.lshr(words, _WORDS([24] * _WORDS.count))


def _tile(step: Callable[..., Any], finish: Callable[..., Any] | None) -> Any:
    @operation(lambda *_: types.none)
    def tile(emit: Emitter, *arguments: Value) -> None:
        rows, panel, queries, starts, chosen, height, sums = arguments
        numbers = [
            emit.load(emit.pointer(chosen, [I64(query)], I64, I64(1)))
            for query in range(height.kind.literal_value)
        ]

        def spread(array: Value, number: Any, at: Any) -> Any:
            return emit.pick(emit.read(array, [number, at], _ONE_WORD), [0] * _WORDS.count)

        def do_part(part: Any, span: Any, first: Any, stop: Any) -> None:
            vectors = [emit.add(part, I64(row)) for row in range(0, _PART, _WORDS.count)]
            held = {
                (number, row): cgutils.alloca_once_value(emit.builder, spread(starts, number, span))
                for number in numbers
                for row in vectors
            }
            with cgutils.for_range(emit.builder, stop, first) as loop:
                word = [emit.integer(panel), loop.index]
                codes = {row: emit.read(rows, [*word, row], _WORDS) for row in vectors}
                for (number, row), total in held.items():
                    pair = codes[row], spread(queries, number, loop.index)
                    in_bytes = (emit.bitcast(each, _BYTES) for each in pair)
                    emit.store(step(emit, emit.load(total), *in_bytes), total)
            for query, number in enumerate(numbers):
                results = [emit.load(held[number, row]) for row in vectors]
                whole = emit.join([finish(emit, each) if finish else each for each in results])
                place = [emit.add(I64(query * PANEL), part)]
                if span is not _FIRST:
                    whole = emit.add(whole, emit.read(sums, place, whole.type))
                # Stored whole, so that a load straight after it can take the registers.
                emit.write(sums, place, whole)

        def do_span(span: Any, size: Any) -> None:
            first = emit.mul(span, size)
            stop = emit.elementwise("smin", words, emit.add(first, size))
            if _PART == PANEL:
                return do_part(I64(0), span, first, stop)
            with cgutils.for_range(emit.builder, I64(PANEL // _PART)) as loop:
                do_part(emit.mul(loop.index, I64(_PART)), span, first, stop)

        words = emit.extent(rows, 1)
        emit.assume(emit.icmp_signed(">", words, I64(0)))
        do_span(_FIRST, I64(SPAN) if finish is _widen else words)
        if finish is _widen:
            spans = emit.udiv(emit.add(words, I64(SPAN - 1)), I64(SPAN))
            with cgutils.for_range(emit.builder, spans, I64(1)) as loop:
                do_span(loop.index, I64(SPAN))

    return tile


_AFTER_BYTES = _widen if IN_HALVES else None

sum_products = _tile(_add_products, _AFTER_BYTES)
"""The dot product of row bytes, with their ROW_OFFSET, and signed query bytes."""
sum_fine_products = _tile(_add_fine_products, None)
"""The dot product of signed 16-bit numbers, two to a word."""
sum_minima = _tile(_add_minima, _AFTER_BYTES)
"""The sum of the smaller of each two unsigned bytes."""
count_unequal_bits = _tile(_add_unequal_bits, _AFTER_BYTES)
count_unequal_bytes = _tile(_add_unequal_bytes, _AFTER_BYTES)
largest_gap = _tile(_keep_largest_gaps, _largest_byte)
"""The largest difference of two unsigned bytes."""
