"""Fixed-length vectors for Numba kernels.

Numba's auto-vectoriser will not keep a block of sums in registers across a loop. `Lanes` is a
plain LLVM vector with arithmetic on it, which LLVM lowers to whatever the processor has (SSE,
AVX2, AVX-512, NEON). Offsets are flat, in elements, into C-contiguous arrays, and are not checked.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

# The functions below are called from kernels only, with other arguments than they are written with.
instruction: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _spread(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * lanes.count)


def _address(context: Any, builder: Any, array: Any, values: Any, lanes: Lanes) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    element = builder.gep(data, [values[1]])
    return builder.bitcast(element, context.get_value_type(lanes).as_pointer())


@instruction
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, lanes), align=1)

    return lanes(array, types.intp, count), emit


@instruction
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    if lanes.dtype != array.dtype:
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, lanes), align=1)

    return types.void(array, types.intp, lanes), emit


@instruction
def full(_: Any, value: Any, count: Any) -> Any:
    """`count` float32 copies of a number."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    lanes = Lanes(types.float32, count.literal_value)
    return lanes(value, count), lambda c, b, _, values: _spread(c, b, values[0], value, lanes)


@instruction
def to_float(_: Any, integers: Any) -> Any:
    """Each lane's value as a signed integer, in float32."""
    lanes = Lanes(types.float32, integers.count)
    return lanes(integers), lambda c, b, _, values: b.sitofp(values[0], c.get_value_type(lanes))


@instruction
def reinterpret(_: Any, given: Any, dtype: Any) -> Any:
    lanes = Lanes(dtype.instance_type, given.count)
    return lanes(given, dtype), lambda c, b, _, v: b.bitcast(v[0], c.get_value_type(lanes))


@instruction
def bits_below(_: Any, left: Any, right: Any) -> Any:
    """A 32-bit word whose bit i says whether left[i] < right[i]."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bound = _spread(context, builder, values[1], right, left)
        return builder.bitcast(builder.fcmp_ordered("<", values[0], bound), ir.IntType(32))

    return types.uint32(left, right), emit


@instruction
def count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, values: builder.ctpop(values[0])


def _lanewise(on_floats: Callable[..., Any] | None, on_integers: str | None = None) -> Any:
    """A binary operation, either side of which may be a scalar."""

    @instruction
    def operation(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            a = _spread(context, builder, values[0], left, lanes)
            b = _spread(context, builder, values[1], right, lanes)
            if on_floats and isinstance(lanes.dtype, types.Float):
                return on_floats(builder, a, b)
            return getattr(builder, str(on_integers))(a, b)

        return lanes(left, right), emit

    return operation


def _define(symbols: list[Any], on_floats: str | None, on_integers: str | None) -> None:
    def fusable(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, str(on_floats))(a, b, flags=["contract"])

    operation = _lanewise(fusable if on_floats else None, on_integers)

    def apply(left: Any, right: Any) -> Any:
        return operation(left, right)

    def choose(left: Any, right: Any) -> Any:
        return apply if isinstance(left, Lanes) or isinstance(right, Lanes) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define([operator.add, operator.iadd], "fadd", "add")
_define([operator.sub, operator.isub], "fsub", "sub")
_define([operator.mul, operator.imul], "fmul", "mul")
_define([operator.truediv], "fdiv", None)
_define([operator.xor, operator.ixor], None, "xor")
_define([operator.lshift], None, "shl")
_define([operator.rshift], None, "lshr")


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


maximum = _lanewise(_larger)
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _fold(builder: Any, vector: Any, combine: Callable[..., Any], count: int) -> Any:
    while (size := vector.type.count) > count:
        low = _shuffle(builder, vector, vector, range(size // 2))
        high = _shuffle(builder, vector, vector, range(size // 2, size))
        vector = combine(low, high)
    return vector


def _reduction(combine: Callable[..., Any]) -> Any:
    @instruction
    def reduce(_: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            single = _fold(builder, values[0], partial(combine, builder), 1)
            return builder.extract_element(single, ir.IntType(32)(0))

        return lanes.dtype(lanes), emit

    return reduce


total = _reduction(ir.IRBuilder.fadd)
product = _reduction(ir.IRBuilder.fmul)
largest = _reduction(_larger)


@instruction
def eight_dots(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The dot products of `lanes` with the eight vectors of its length that start at `offset`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def pair(a: Any, b: Any, even: list[int], gap: int) -> Any:
            odd = [index + gap for index in even]
            return builder.fadd(_shuffle(builder, a, b, even), _shuffle(builder, a, b, odd))

        start = _address(context, builder, array, values, lanes)
        sums = []
        for row in range(8):
            vector = builder.load(builder.gep(start, [ir.IntType(32)(row)]), align=1)
            dot = None
            for first in range(0, lanes.count, 8):
                a, b = (
                    _shuffle(builder, v, v, range(first, first + 8)) for v in (vector, values[2])
                )
                term = builder.fmul(a, b, flags=["contract"])
                dot = term if dot is None else builder.fadd(dot, term, flags=["contract"])
            sums.append(dot)
        # Only the last shuffle crosses the 128-bit halves. Adding neighbours would be simpler, but
        # LLVM makes that a horizontal add, which is slow.
        for even, gap in (
            ([0, 8, 1, 9, 4, 12, 5, 13], 2),
            ([0, 1, 8, 9, 4, 5, 12, 13], 2),
            ([0, 1, 2, 3, 8, 9, 10, 11], 4),
        ):
            sums = [pair(a, b, even, gap) for a, b in zip(sums[::2], sums[1::2], strict=True)]
        return sums[0]

    return Lanes(types.float32, 8)(array, types.intp, lanes), emit


@instruction
def flush_denormals(_: Any, enabled: Any) -> Any:
    """Switch this thread's flush-to-zero mode; return what it was. Only x86 is slow without it."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if not builder.module.triple.startswith("x86_64"):
            return values[0]
        word, flag = ir.IntType(32), ir.IntType(32)(0x8000)
        slot = cgutils.alloca_once(builder, word)
        pointer = builder.bitcast(slot, cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [pointer.type])
        read, write = (
            cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        builder.call(read, [pointer])
        before = builder.load(slot)
        cleared = builder.and_(before, builder.not_(flag))
        builder.store(builder.select(values[0], builder.or_(before, flag), cleared), slot)
        builder.call(write, [pointer])
        return builder.icmp_unsigned("!=", before, cleared)

    return types.boolean(types.boolean), emit
