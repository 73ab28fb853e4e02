"""Explicit vectors for Numba, with one lane for each row of a tile.

Arithmetic and comparisons use Python's operators. An operand that is a scalar, or a vector of
another precision, takes the type of the first vector beside it.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
# Rows in a tile. Two registers of Float32, or four of Float64, hide a multiply-add's latency.
LANES = REGISTER_BYTES // 2
EVERY_LANE = (1 << LANES) - 1  # as `bits`
UNDERFLOW = np.float32(1e-30)  # more than a sum of Float32 squares can lose by being too small


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _VectorType)), None)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Broadcast a scalar, or change a vector's element type."""
    wanted = context.get_value_type(target)
    if not isinstance(source, _VectorType):
        scalar = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(wanted(ir.Undefined), scalar, cgutils.int32_t(0))
        everywhere = ir.VectorType(cgutils.int32_t, LANES)(None)
        return builder.shuffle_vector(first, first, everywhere)
    if source == target:
        return value
    if isinstance(source.dtype, types.Integer):
        if isinstance(target.dtype, types.Integer):
            return builder.trunc(value, wanted)
        return (builder.sitofp if source.dtype.signed else builder.uitofp)(value, wanted)
    if isinstance(target.dtype, types.Integer):
        return builder.fptosi(value, wanted)
    resize = builder.fpext if source.dtype.bitwidth < target.dtype.bitwidth else builder.fptrunc
    return resize(value, wanted)


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    target = _first_vector(*kinds)
    pairs = zip(kinds, values, strict=True)
    return [_convert(context, builder, value, kind, target) for kind, value in pairs]


def _call_llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _address(context: Any, builder: Any, kinds: Any, values: Any, stored: _VectorType) -> Any:
    """A pointer to `array[*index, :]`, whose last lane is bounds-checked when Numba checks.

    An index with a part for every axis points at the first lane, anywhere along the last axis.
    """
    (array_kind, index_kind), (array, index) = kinds[:2], values[:2]
    array = context.make_array(array_kind)(context, builder, array)
    if isinstance(index_kind, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, index), index_kind, strict=True))
    else:
        parts = [(index, index_kind)]
    indices = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    start = indices.pop() if len(indices) == array_kind.ndim else cgutils.intp_t(0)
    last_lane = cgutils.get_item_pointer(
        context,
        builder,
        array_kind,
        array,
        [*indices, builder.add(start, cgutils.intp_t(LANES - 1))],
        boundscheck=context.enable_boundscheck,
    )
    first_lane = builder.gep(last_lane, [cgutils.intp_t(1 - LANES)])
    return builder.bitcast(first_lane, context.get_value_type(stored).as_pointer())


def _define_operator(function: Any, emit: Callable[..., Any], *, compares: bool = False) -> None:
    def result_type(left: Any, right: Any) -> Any:
        kind = _first_vector(left, right)
        return _VectorType(types.boolean) if kind and compares else kind

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    type_callable(function)(lambda _: result_type)
    lower_builtin(function, _VectorType, _VectorType)(lower)
    lower_builtin(function, _VectorType, types.Number)(lower)
    lower_builtin(function, types.Number, _VectorType)(lower)


def _compare(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        whole = isinstance(left.type.element, ir.IntType)
        return (builder.icmp_signed if whole else builder.fcmp_ordered)(symbol, left, right)

    return emit


def _keep(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(_compare(symbol)(builder, b, a), b, a)


def minimum(left: Vector, right: Vector) -> Vector:
    """The lesser in each lane."""
    return np.minimum(left, right)


def maximum(left: Vector, right: Vector) -> Vector:
    """The greater in each lane."""
    return np.maximum(left, right)


def product_error(a: Vector, b: Vector) -> Vector:
    """What rounding takes from `a * b`: Dekker's method on arrays, one instruction on vectors."""
    a_high, b_high = (x * 134217729.0 - (x * 134217729.0 - x) for x in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


def _fused_error(builder: Any, a: Any, b: Any) -> Any:
    return _call_llvm(builder, "fma", a, b, builder.fneg(builder.fmul(a, b)))


_define_operator(product_error, _fused_error)
_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.iadd, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.lt, _compare("<"), compares=True)
_define_operator(operator.le, _compare("<="), compares=True)
_define_operator(operator.gt, _compare(">"), compares=True)
_define_operator(operator.eq, _compare("=="), compares=True)
_define_operator(operator.ne, _compare("!="), compares=True)
_define_operator(minimum, _keep("<"))
_define_operator(maximum, _keep(">"))


def declare(define: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's `intrinsic`, with a type."""
    declared: Callable[..., Any] = intrinsic(define)
    return declared


def _lanewise(name: str) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call_llvm(builder, name, *_operands(context, builder, signature.args, values))

    return lower


def _zero(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.get_value_type(signature.return_type)(None)


@declare
def zeros(_: Any, array: Any) -> Any:
    """A vector of zeros in an array's precision."""
    return _VectorType(array.dtype)(array), _zero


@declare
def wide_zeros(_: Any) -> Any:
    """A vector of zeros in Float64."""
    return _VectorType(types.float64)(), _zero


@declare
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """`array[*index, :]`, as a vector of the same type as `like`."""
    stored = _VectorType(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values, stored)
        return _convert(context, builder, builder.load(address, align=1), stored, like)

    return like(array, index, like), lower


@declare
def load_at(_: Any, address: Any, first: Any, count: Any, like: Any) -> Any:
    """`count` values from a column at an address, from row `first`. The other lanes are NaN."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted, counts = context.get_value_type(like), _VectorType(types.int32)
        column = builder.inttoptr(values[0], wanted.element.as_pointer())
        start = builder.bitcast(builder.gep(column, [values[1]]), wanted.as_pointer())
        limit = _convert(context, builder, values[2], count, counts)
        mask = builder.icmp_signed("<", limit.type(list(range(LANES))), limit)
        arguments = [start, cgutils.int32_t(1), mask, wanted([float("nan")] * LANES)]
        kind = ir.FunctionType(wanted, [argument.type for argument in arguments])
        name = f"llvm.masked.load.v{LANES}{wanted.element.intrinsic_name}.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return like(address, first, count, like), lower


@declare
def prefetch(_: Any, address: Any, first: Any, like: Any) -> Any:
    """Start to bring a vector into the cache, as for `load_at`. Any address is safe."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        element = context.get_value_type(like.dtype)
        start = builder.gep(builder.inttoptr(values[0], element.as_pointer()), [values[1]])
        start = builder.bitcast(start, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, LANES * like.dtype.bitwidth // 8, 64):
            line = builder.gep(start, [cgutils.intp_t(offset)])
            builder.call(function, [line, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return types.void(address, first, like), lower


@declare
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[*index, :] = vector`."""
    stored = _VectorType(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values, stored)
        builder.store(_convert(context, builder, values[2], vector, stored), address, align=1)

    return types.void(array, index, vector), lower


def _cells(context: Any, builder: Any, kinds: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """Each lane, and a pointer to `matrix[rows[lane], column]`."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    column = context.cast(builder, values[2], kinds[2], types.intp)
    for lane in map(cgutils.int32_t, range(LANES)):
        index = [builder.zext(builder.extract_element(values[1], lane), cgutils.intp_t), column]
        arguments = context, builder, kinds[0], matrix, index
        yield lane, cgutils.get_item_pointer(*arguments, boundscheck=context.enable_boundscheck)


@declare
def gather(_: Any, matrix: Any, rows: Any, column: Any) -> Any:
    """`matrix[rows, column]`, with a row for each lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _zero(context, builder, signature, values)
        for lane, cell in _cells(context, builder, signature.args, values):
            vector = builder.insert_element(vector, builder.load(cell), lane)
        return vector

    return _VectorType(matrix.dtype)(matrix, rows, column), lower


@declare
def add_at(_: Any, matrix: Any, rows: Any, column: Any, vector: Any) -> Any:
    """`matrix[rows, column] += vector`, lane after lane, so that rows may repeat."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, cell in _cells(context, builder, signature.args, values):
            term = builder.extract_element(values[3], lane)
            builder.store(builder.fadd(builder.load(cell), term), cell)

    return types.void(matrix, rows, column, vector), lower


@declare
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes of the mask, and `other` in the rest."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.args[1:], values[1:])
        return builder.select(values[0], *operands)

    return _first_vector(chosen, other)(mask, chosen, other), lower


@declare
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the CPU has it."""
    return a(a, b, c), _lanewise("fmuladd")


@declare
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""
    return vector(vector), _lanewise("sqrt")


@declare
def reinterpret(_: Any, vector: Any) -> Any:
    """The same bits, as Int32 if they were Float32 and the other way round."""
    other = _VectorType(types.int32 if vector.dtype == types.float32 else types.float32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(other))

    return other(vector), lower


@declare
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    """The value in one lane."""
    return vector.dtype(vector, lane), lambda _, builder, __, args: builder.extract_element(*args)


def _across(combine: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        folded, count = values[0], LANES
        while count := count // 2:
            half = ir.VectorType(cgutils.int32_t, count)
            low = builder.shuffle_vector(folded, folded, half(list(range(count))))
            high = builder.shuffle_vector(folded, folded, half(list(range(count, 2 * count))))
            folded = combine(builder, low, high)
        return builder.extract_element(folded, cgutils.int32_t(0))

    return lower


@declare
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return vector.dtype(vector), _across(ir.IRBuilder.fadd)


@declare
def lowest(_: Any, vector: Any) -> Any:
    """The least of the lanes."""
    return vector.dtype(vector), _across(_keep("<"))


@declare
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with bit `i` set where lane `i` is true."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), lower


@declare
def first_lane(_: Any, lane_bits: Any) -> Any:
    """The lowest set bit's position. `lane_bits &= lane_bits - 1` then clears it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(lane_bits), lower
