"""The Lanes type, and the pieces of LLVM IR that every vector operation is made from."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

type Lanes = Any
"""In annotations: a vector, or a scalar where a formula serves both."""

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))


class LanesType(types.Type):  # type: ignore[misc]
    """A fixed number of scalars held in registers; LLVM splits it to fit the target."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes_{dtype}x{count}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def element(kind: Any) -> Any:
    """The scalar type of a scalar, a vector or an array."""
    return types.unliteral(getattr(kind, "dtype", kind))


def like(kind: Any, dtype: Any) -> Any:
    """The type with the shape of `kind` and another element."""
    return LanesType(dtype, kind.count) if isinstance(kind, LanesType) else dtype


def lane_count(count: Any) -> int:
    """A number of lanes, given as a constant or by a vector that has as many."""
    return int(count.count if isinstance(count, LanesType) else count.literal_value)


class Value(NamedTuple):
    """An argument of an operation: its Numba type and its IR."""

    kind: Any
    ir: Any


class Emitter:
    """An IR builder that knows about vectors and Numba's arrays."""

    def __init__(self, context: Any, builder: Any, result: Any) -> None:
        self.context, self.builder = context, builder
        self.result = context.get_value_type(result)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.builder, name)

    def intrinsic(self, name: str, result: Any, *args: Any, overloads: Sequence[Any] = ()) -> Any:
        """Call `llvm.<name>`, whose full name ends with the types that it is overloaded on."""
        suffixes = [
            f"v{kind.count}{kind.element.intrinsic_name}"
            if isinstance(kind, ir.VectorType)
            else kind.intrinsic_name
            for kind in overloads
        ]
        shape = ir.FunctionType(result, [arg.type for arg in args])
        name = ".".join(["llvm", name, *suffixes])
        return self.call(cgutils.get_or_insert_function(self.module, shape, name), args)

    def elementwise(self, name: str, *args: Any) -> Any:
        return self.intrinsic(name, args[0].type, *args, overloads=[args[0].type])

    def pick(self, a: Any, lanes: Iterable[int], b: Any = None) -> Any:
        """The given lanes of `a` followed by `b`."""
        order = list(lanes)
        return self.shuffle_vector(a, b or a, ir.VectorType(I32, len(order))(order))

    def join(self, parts: list[Any]) -> Any:
        """A power of two of vectors, end to end."""
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [self.pick(a, both, b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def splat(self, scalar: Any, count: int) -> Any:
        one = self.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
        return self.pick(one, [0] * count)

    def coerce(self, value: Value, kind: Any) -> Any:
        """Convert a scalar to the element of `kind`, and fill the lanes with it."""
        if isinstance(value.kind, LanesType):
            return value.ir
        scalar = self.context.cast(self.builder, value.ir, value.kind, element(kind))
        return self.splat(scalar, kind.count) if isinstance(kind, LanesType) else scalar

    def integer(self, value: Value) -> Any:
        return self.coerce(value, types.int64)

    def first(self, count: Any, lanes: int) -> Any:
        """A mask of the first `count` lanes; any count from 0 up will do."""
        count = self.trunc(self.elementwise("umin", count, I64(lanes)), I32)
        steps = ir.VectorType(I32, lanes)(list(range(lanes)))
        return self.icmp_signed("<", steps, self.splat(count, lanes))

    def array(self, array: Value) -> Any:
        return self.context.make_array(array.kind)(self.context, self.builder, array.ir)

    def extent(self, array: Value, axis: int = -1) -> Any:
        return self.extract_value(self.array(array).shape, axis % array.kind.ndim)

    def indices(self, index: Value) -> list[Any]:
        if isinstance(index.kind, types.BaseTuple):
            parts = zip(index.kind, cgutils.unpack_tuple(self.builder, index.ir), strict=True)
            return [self.integer(Value(*part)) for part in parts]
        return [self.integer(index)]

    def pointer(self, array: Value, index: Sequence[Any], kind: Any, span: Any = None) -> Any:
        """Point at an item as `kind`. Bounds checks, if on, cover `span` items from there."""
        if self.context.enable_boundscheck and span is not None:
            last = [*index[:-1], self.add(index[-1], self.sub(span, I64(1)))]
            with self.if_then(self.icmp_signed(">", span, I64(0))):
                for axis, at in [*enumerate(index), *enumerate(last)]:
                    cgutils.do_boundscheck(self.context, self.builder, at, self.extent(array, axis))
        item = cgutils.get_item_pointer(
            self.context, self.builder, array.kind, self.array(array), index, wraparound=False
        )
        return self.bitcast(item, kind.as_pointer())

    def read(self, array: Value, index: Sequence[Any], kind: Any) -> Any:
        return self.load(self.pointer(array, index, kind, I64(kind.count)), align=1)

    def write(self, array: Value, index: Sequence[Any], lanes: Any) -> None:
        self.store(lanes, self.pointer(array, index, lanes.type, I64(lanes.type.count)), align=1)


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(emitter, *values)` callable in kernels; `result` maps argument types to its own.

    Unlike a jitted function, an operation costs no compile of its own.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = map(Value, signature.args[0], cgutils.unpack_tuple(builder, args[0]))
            made = emit(Emitter(context, builder, signature.return_type), *values)
            return context.get_dummy_value() if made is None else made

        def resolve(_: Any, *kinds: Any) -> Any:
            return result(*kinds)(types.StarArgTuple.from_types(kinds)), lower

        resolve.__name__, resolve.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(prefer_literal=True)(resolve)

    return decorate
