"""SIMD types of eight doubles or singles for kernels, so that values can stay in registers.

LLVM lowers these to the vector instructions that the CPU has. Only the clipped accesses check
bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_model,
    type_callable,
)

from monitor.model.arrays import Floats, Singles, emit_element_pointer, inlined

WIDTH = 8
DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
SINGLES = ir.VectorType(ir.FloatType(), WIDTH)
INDEXES = ir.VectorType(ir.IntType(32), WIDTH)
WORDS = ir.VectorType(ir.IntType(64), WIDTH)
BOOLEANS = ir.VectorType(ir.IntType(1), WIDTH)
MANTISSA_BITS, SQRT_HALF_BITS = 23, 0x3F3504F3  # Of a single.

Table = Singles | Floats
Lanes = Any  # Exists only in compiled code.


class _Vector(types.Type):  # type: ignore[misc]
    pass


_DOUBLES, _SINGLES, _MASK = _Vector("lanes"), _Vector("single_lanes"), _Vector("lane_mask")
_IR_TYPES = {_DOUBLES: DOUBLES, _SINGLES: SINGLES, _MASK: BOOLEANS}


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, value_type: _Vector) -> None:
        super().__init__(manager, value_type, _IR_TYPES[value_type])


def pad_to_width(channel_count: int) -> int:
    return -(-channel_count // WIDTH) * WIDTH


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def _get_vector_type(array: Any) -> _Vector:
    if array.layout != "C":
        raise TypeError(f"lanes need a contiguous array, not {array}")
    return _SINGLES if array.dtype == types.float32 else _DOUBLES


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Load the eight values that start at `array[index]`, in a C-ordered array."""
    vector = _get_vector_type(array)

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        first, ir_type = emit_element_pointer(context, builder, *call), _IR_TYPES[vector]
        pointer = builder.bitcast(first, ir_type.as_pointer())
        return builder.load(pointer, align=array.dtype.bitwidth // 8, typ=ir_type)

    return vector(array, types.UniTuple(types.intp, array.ndim)), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    vector = _get_vector_type(array)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = emit_element_pointer(context, builder, signature, arguments)
        pointer = builder.bitcast(first, _IR_TYPES[vector].as_pointer())
        builder.store(arguments[2], pointer, align=array.dtype.bitwidth // 8)

    return types.void(array, types.UniTuple(types.intp, array.ndim), vector), emit


def _emit_masked_call(
    context: Any, builder: Any, series_type: Any, series: Any, first: Any, lanes: Any = None
) -> Any:
    """Emit a store of `lanes`, or else a load, of the part of eight values that `series` has."""
    vector, bits = _IR_TYPES[_get_vector_type(series_type)], series_type.dtype.bitwidth
    array = context.make_array(series_type)(context, builder, series)
    firsts, lengths = (_emit_splat(builder, WORDS, value) for value in (first, array.nitems))
    mask = builder.icmp_unsigned("<", builder.add(firsts, WORDS(list(range(WIDTH)))), lengths)
    pointer = builder.bitcast(builder.gep(array.data, [first]), vector.as_pointer())
    operands = [pointer, ir.IntType(32)(bits // 8), mask]
    if lanes is None:
        name, result, operands = "load", vector, [*operands, vector([math.nan] * WIDTH)]
    else:
        name, result, operands = "store", ir.VoidType(), [lanes, *operands]
    function = builder.module.declare_intrinsic(
        f"llvm.masked.{name}.v{WIDTH}f{bits}.p0",
        fnty=ir.FunctionType(result, [operand.type for operand in operands]),
    )
    return builder.call(function, operands)


@_intrinsic
def _load_masked(_: Any, series: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_masked_call(context, builder, series, *arguments)

    return _get_vector_type(series)(series, types.intp), emit


@_intrinsic
def _store_masked(_: Any, series: Any, first: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _emit_masked_call(context, builder, series, *arguments)

    return types.void(series, types.intp, _get_vector_type(series)), emit


@inlined
def load_clipped(series: Table, first: int) -> Lanes:
    """Load series[first : first + 8], with NaN before index 0 and past the end."""
    if first >= 0 and first + WIDTH <= len(series):
        return load(series, (first,))
    return _load_masked(series, first)


@inlined
def store_clipped(series: Table, first: int, lanes: Lanes) -> None:
    """Store the lanes that are within `series`. `first` must not be negative."""
    if first + WIDTH <= len(series):
        store(series, (first,), lanes)
    else:
        _store_masked(series, first, lanes)


def _emit_splat(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INDEXES(None))


def _emit_broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _emit_splat(builder, _IR_TYPES[signature.return_type], arguments[0])


@_intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Copy `value` to eight doubles."""
    return _DOUBLES(types.float64), _emit_broadcast


@_intrinsic
def broadcast_single(_: Any, value: Any) -> Any:
    """Copy `value` to eight singles."""
    return _SINGLES(types.float32), _emit_broadcast


@_intrinsic
def to_doubles(_: Any, lanes: Any) -> Any:
    return _DOUBLES(_SINGLES), lambda _, builder, __, args: builder.fpext(args[0], DOUBLES)


@_intrinsic
def to_singles(_: Any, lanes: Any) -> Any:
    return _SINGLES(_DOUBLES), lambda _, builder, __, args: builder.fptrunc(args[0], SINGLES)


@_intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    signature = if_true(_MASK, if_true, if_true)
    return signature, lambda _, builder, __, arguments: builder.select(*arguments)


def _define_unary(name: str, vector: _Vector) -> Any:
    """Return the signature and the emitter of the LLVM intrinsic `name`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ir_type, bits = _IR_TYPES[vector], 32 if vector == _SINGLES else 64
        function = builder.module.declare_intrinsic(
            f"llvm.{name}.v{WIDTH}f{bits}", fnty=ir.FunctionType(ir_type, [ir_type])
        )
        return builder.call(function, arguments)

    return vector(vector), emit


@_intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return _define_unary("sqrt", lanes)


@_intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    return _define_unary("fabs", lanes)


@_intrinsic
def round_to_even(_: Any, lanes: Any) -> Any:
    return _define_unary("rint", lanes)


@_intrinsic
def _split_exponent(_: Any, lanes: Any) -> Any:
    """Return m and e of positive, normal singles m * 2^e, with m between sqrt(1/2) and sqrt(2)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, shift = builder.bitcast(arguments[0], INDEXES), INDEXES([MANTISSA_BITS] * WIDTH)
        exponents = builder.ashr(builder.sub(bits, INDEXES([SQRT_HALF_BITS] * WIDTH)), shift)
        mantissas = builder.bitcast(builder.sub(bits, builder.shl(exponents, shift)), SINGLES)
        parts = mantissas, builder.sitofp(exponents, SINGLES)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_SINGLES, 2)(_SINGLES), emit


@inlined
def log(lanes: Lanes) -> Lanes:
    """Return the natural logarithms of positive, normal singles. NaN stays NaN."""
    mantissa, exponent = _split_exponent(lanes)
    # log(m) is 2 artanh(s), whose series converges quickly for these m.
    s = (mantissa - broadcast_single(1)) / (mantissa + broadcast_single(1))
    series = broadcast_single(2 / 9)
    for order in (7, 5, 3, 1):
        series = series * (s * s) + broadcast_single(2 / order)
    return s * series + exponent * broadcast_single(math.log(2)) + lanes * broadcast_single(0)


@_intrinsic
def _transpose_tile(_: Any, rows: Any) -> Any:
    """Transpose a tuple of eight vectors."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [builder.extract_value(arguments[0], row) for row in range(WIDTH)]
        # Each round exchanges one bit of the row index with that bit of the lane index.
        for bit in (1, 2, 4):
            low = [lane - bit + WIDTH if lane & bit else lane for lane in range(WIDTH)]
            high = [lane + bit for lane in low]
            vectors = [
                builder.shuffle_vector(
                    vectors[row & ~bit], vectors[row | bit], INDEXES(high if row & bit else low)
                )
                for row in range(WIDTH)
            ]
        return context.make_tuple(builder, rows, vectors)

    return rows(rows), emit


@inlined
def transpose_rows(table: Table, rows: Any, start: int, output: Table, first: int) -> None:
    """Set output[column, first + lane] to table[rows[lane], column], from column `start` on.

    `table` must have at least WIDTH columns.
    """
    a, b, c, d, e, f, g, h = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7]
    for tile_start in range(start, table.shape[1], WIDTH):
        column = min(tile_start, table.shape[1] - WIDTH)  # The last tile overlaps the one before.
        tile = _transpose_tile((
            load(table, (a, column)), load(table, (b, column)),
            load(table, (c, column)), load(table, (d, column)),
            load(table, (e, column)), load(table, (f, column)),
            load(table, (g, column)), load(table, (h, column)),
        ))  # fmt: skip
        for offset in range(WIDTH):
            store(output, (column + offset, first), tile[offset])


@_intrinsic
def to_bitmask(_: Any, mask: Any) -> Any:
    """Convert a mask to an integer, with bit n for lane n."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), emit


@inlined
def minimum(a: Lanes, b: Lanes) -> Lanes:
    """Return the lane-wise minimum; `a` where either is NaN."""
    return where(b < a, b, a)


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, b, a)


@_intrinsic
def _extract_lane(_: Any, lanes: Any, lane: Any) -> Any:
    signature = types.float64(_DOUBLES, types.intp)
    return signature, lambda _, builder, __, arguments: builder.extract_element(*arguments)


@inlined
def reduce_maximum(lanes: Lanes) -> Any:
    """Return the largest of eight doubles, none of which is NaN."""
    largest = _extract_lane(lanes, 0)
    for lane in range(1, WIDTH):
        largest = max(largest, _extract_lane(lanes, lane))
    return largest


@_intrinsic
def insert_lane(_: Any, lanes: Any, value: Any, lane: Any) -> Any:
    signature = _DOUBLES(_DOUBLES, types.float64, types.intp)
    return signature, lambda _, builder, __, arguments: builder.insert_element(*arguments)


def _define_operator(
    symbol: Any, operand: _Vector, result: _Vector, build: Callable[..., Any]
) -> None:
    type_callable(symbol)(lambda _: lambda a, b: result if a == b == operand else None)
    lower_builtin(symbol, operand, operand)(
        lambda _, builder, __, arguments: build(builder, *arguments)
    )


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    def build(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract",))

    for vector in (_DOUBLES, _SINGLES):
        _define_operator(symbol, vector, vector, build)


def _define_comparison(symbol: Any, predicate: str) -> None:
    for vector in (_DOUBLES, _SINGLES):
        _define_operator(
            symbol, vector, _MASK, lambda builder, a, b: builder.fcmp_ordered(predicate, a, b)
        )


def _define_bitwise(symbol: Any, instruction: str) -> None:
    def build(builder: Any, a: Any, b: Any) -> Any:
        result = getattr(builder, instruction)(builder.bitcast(a, WORDS), builder.bitcast(b, WORDS))
        return builder.bitcast(result, DOUBLES)

    _define_operator(symbol, _DOUBLES, _DOUBLES, build)


_define_bitwise(operator.and_, "and_")
_define_bitwise(operator.or_, "or_")
_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")
_define_comparison(operator.lt, "<")
_define_comparison(operator.eq, "==")
_define_operator(operator.and_, _MASK, _MASK, lambda builder, a, b: builder.and_(a, b))
_define_operator(operator.or_, _MASK, _MASK, lambda builder, a, b: builder.or_(a, b))
