"""Dot products of bytes, four to a lane. They are whole numbers, and so the same on every CPU."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .vector import FEATURES, LANES, REGISTER_BYTES, declare

_BYTE, _SHORT, _INT = ir.IntType(8), ir.IntType(16), ir.IntType(32)
_REGISTER = REGISTER_BYTES // 4  # quads


def _pick(builder: Any, left: Any, right: Any, lanes: range) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, len(lanes))([*lanes]))


def _view(builder: Any, quads: Any, element: Any) -> Any:
    return builder.bitcast(quads, ir.VectorType(element, _REGISTER * 32 // element.width))


def _x86(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
    return builder.call(function, values)


def _with_vnni(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    return _x86(builder, f"avx512.vpdpbusd.{32 * _REGISTER}", sums.type, sums, unsigned, signed)


def _with_avx2(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    name = "avx512.{}.512" if _REGISTER == 16 else "avx2.{}"
    widen_bytes, widen_shorts = (
        ("pmaddubs.w", "pmaddw.d") if _REGISTER == 16 else ("pmadd.ub.sw", "pmadd.wd")
    )
    shorts = ir.VectorType(_SHORT, 2 * _REGISTER)
    operands = _view(builder, unsigned, _BYTE), _view(builder, signed, _BYTE)
    pairs = _x86(builder, name.format(widen_bytes), shorts, *operands)
    quads = _x86(builder, name.format(widen_shorts), sums.type, pairs, shorts([1] * shorts.count))
    return builder.add(sums, quads)


def _portably(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    def split(value: Any, shift_right: Any) -> tuple[Any, Any]:
        """The low and the high half of each lane."""
        half = value.type([value.type.element.width // 2] * value.type.count)
        return shift_right(builder.shl(value, half), half), shift_right(value, half)

    lefts = split(_view(builder, unsigned, _SHORT), builder.lshr)
    rights = split(_view(builder, signed, _SHORT), builder.ashr)
    pairs = builder.add(*map(builder.mul, lefts, rights))
    return builder.add(sums, builder.add(*split(_view(builder, pairs, _INT), builder.ashr)))


def _best_way(features: list[str]) -> Any:
    if "+avx512f" in features:
        ways = {"+avx512vnni": _with_vnni, "+avx512bw": _with_avx2}
    else:
        ways = {"+avxvnni": _with_vnni, "+avx2": _with_avx2}
    return next((way for feature, way in ways.items() if feature in features), _portably)


_ADD_PRODUCTS = _best_way(FEATURES.split(","))
FASTER_THAN_FLOATS = _ADD_PRODUCTS is not _portably


@declare
def add_products(_: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Add to each lane the dot product of four `unsigned` bytes with that lane's `signed` four.

    The signed bytes must lie within ±64, so that a sum of two products fits in 16 bits.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        register = ir.VectorType(_INT, _REGISTER)
        first = builder.insert_element(register(ir.Undefined), values[1], _INT(0))
        everywhere, halves = builder.shuffle_vector(first, first, register(None)), []
        for lanes in range(_REGISTER), range(_REGISTER, LANES):
            before, quads = (_pick(builder, each, each, lanes) for each in values[::2])
            halves.append(_ADD_PRODUCTS(builder, before, everywhere, quads))
        return _pick(builder, halves[0], halves[1], range(LANES))

    return sums(sums, unsigned, signed), lower
