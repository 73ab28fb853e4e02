"""Rows rounded to a byte for each column, whose dot products cost a quarter of Float32's.

The wide search works on these codes: it lists each row's candidate clusters, and moves rows among
them. Rows here lie one after another, padded with zeros to a whole number of vectors. A quad is
four bytes in one lane. Their products are whole numbers, and so the same on every CPU.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .compiler import Array, inline, kernel, signed, step
from .lloyd_steps import UNASSIGNED
from .tiles import transpose
from .vector import (
    FEATURES,
    LANES,
    REGISTER_BYTES,
    UNDERFLOW,
    Vector,
    declare,
    load,
    lowest,
    minimum,
    multiply_add,
    prefetch,
    reinterpret,
    store,
    total,
    where,
    zeros,
)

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


ZERO = 128  # the code of 0
ROW_LEVELS, CENTER_LEVELS = 127, 63  # on each side of it; `add_products` limits the centres'
SCALE, LENGTH, ERROR = range(3)
# Adding this leaves a Float32 no fraction, and the code in its lowest byte.
_ROUNDER = np.float32(1.5 * 2**23 + ZERO)


class Codes(NamedTuple):
    """Row `i`, less an origin, is about `(digits[i] - ZERO) * sizes[i, SCALE]`."""

    digits: Array
    quads: Array  # the same memory, as Int32
    sizes: Array  # the scale, the row's length, and the length of what rounding changed


class Codebook(NamedTuple):
    """Centres as signed codes in tiles, with a lane for each. Any more lie infinitely far away."""

    quads: Array
    offsets: Array  # what cancels the rows' ZERO in a dot product
    slopes: Array  # -2 times the scale
    squares: Array
    lengths: Array
    errors: Array


@inline
def encode(rows: Array, i: int, origin: Array, levels: int, codes: Codes, to: int) -> None:
    """Round row `i` to so many levels, as row `to` of the codes."""
    exact, zero = zeros(rows), zeros(codes.sizes)
    low, squares, errors = zero - UNDERFLOW, zero, zero
    for j in range(0, len(origin), LANES):
        x = zero + (load(rows, (i, j), exact) - load(origin, j, exact))
        low, squares = minimum(low, minimum(x, zero - x)), multiply_add(x, x, squares)
    scale = lowest(low) / np.float32(-levels)
    inverse = np.float32(1) / scale
    for j in range(0, len(origin), LANES):
        x = zero + (load(rows, (i, j), exact) - load(origin, j, exact))
        rounded = multiply_add(x, inverse, _ROUNDER)
        store(codes.digits, (to, j), reinterpret(rounded))
        error = multiply_add(rounded - _ROUNDER, -scale, x)
        errors = multiply_add(error, error, errors)
    codes.sizes[to, SCALE] = scale
    codes.sizes[to, LENGTH] = np.sqrt(total(squares))
    codes.sizes[to, ERROR] = np.sqrt(total(errors))


@kernel
def encode_centers(centers: Array, origin: Array, codes: Codes) -> None:
    """Round every centre."""
    for c in range(len(centers)):
        encode(centers, c, origin, CENTER_LEVELS, codes, c)


@kernel
def encode_rows(tiles: Array, chosen: Array, origin: Array, room: Array, codes: Codes) -> None:
    """Round the chosen rows, which are in ascending order."""
    held = -1
    for i in range(len(chosen)):
        if held != chosen[i] // LANES:
            held = chosen[i] // LANES
            transpose(tiles[held], room)
        encode(room, chosen[i] % LANES, origin, ROW_LEVELS, codes, i)


@step
def dot_products(quads: Array, book: Codebook, products: Array, upcoming: int, size: int) -> None:
    """The dot products of rows' codes with all centres'. Four rows at a time fill the registers.

    Meanwhile `size` bytes are fetched from the address `upcoming`, a share at a time.
    """
    whole, fetched = zeros(products), 0
    share = size // 4 // max(len(book.quads) * len(quads) // 4, 1) + 1
    for t in range(len(book.quads)):
        for i in range(0, len(quads), 4):
            while fetched < (t * len(quads) + i + 4) // 4 * share:
                prefetch(upcoming, fetched, whole)
                fetched += LANES
            a = b = c = d = load(book.offsets, t, whole)
            for j in range(quads.shape[1]):
                x = load(book.quads, (t, j), whole)
                a, b = add_products(a, quads[i, j], x), add_products(b, quads[i + 1, j], x)
                c, d = add_products(c, quads[i + 2, j], x), add_products(d, quads[i + 3, j], x)
            store(products, (i, t), a)
            store(products, (i + 1, t), b)
            store(products, (i + 2, t), c)
            store(products, (i + 3, t), d)


@inline
def estimate(products: Array, i: int, t: int, sizes: Array, book: Codebook) -> Vector:
    """Squared distances from row `i` to a tile of centres."""
    zero = zeros(book.squares)
    squares = load(book.squares, t, zero) + sizes[i, LENGTH] * sizes[i, LENGTH]
    slopes = load(book.slopes, t, zero) * sizes[i, SCALE]
    return multiply_add(load(products, (i, t), zero), slopes, squares)


@inline
def separation(rows: Array, i: int, others: Array, c: int, zero: Vector) -> float:
    """The squared distance between two rows, in the precision of `zero`."""
    squares = zero
    for j in range(0, rows.shape[1], LANES):
        offset = load(rows, (i, j), zero) - load(others, (c, j), zero)
        squares = multiply_add(offset, offset, squares)
    return total(squares)  # type: ignore[no-any-return]


_LAST = np.int32(2**31 - 1)


class Ranking(NamedTuple):
    """Positive floats order as their bits, so the lowest bits can carry a centre's number."""

    book: Codebook
    discounts: Array  # what turns a squared distance into the cost of joining
    numbers: Array
    tag: np.int32


@inline
def _rank(sizes: Array, i: int, ranking: Ranking, products: Array, listed: Array) -> None:
    book, discounts, numbers, tag = ranking
    whole, least = zeros(products), zeros(products) | _LAST
    for t in range(len(numbers)):
        distance = estimate(products, i, t, sizes, book)
        cost = distance * load(discounts, t, distance)
        tagged = reinterpret(cost) & ~tag | load(numbers, t, whole)
        store(products, (i, t), tagged)
        least = minimum(least, tagged)
    for place in range(len(listed)):
        taken, least = lowest(least), whole | _LAST
        listed[place] = taken & tag
        for t in range(len(numbers)):
            tagged = load(products, (i, t), whole)
            least = minimum(least, where(tagged > taken, tagged, _LAST))


@kernel
def shortlist(codes: Codes, first: int, ranking: Ranking, products: Array, listed: Array) -> None:
    """Fill `listed` for the rows from `first` on, cheapest first."""
    for start in range(0, len(listed), LANES):
        quads, size = codes.quads[first + start :][:LANES], LANES * codes.quads.strides[0]
        dot_products(quads, ranking.book, products, signed(quads.ctypes.data) + size, size)
        for i in range(min(LANES, len(listed) - start)):
            _rank(codes.sizes[first + start :], i, ranking, products, listed[start + i])


# Without a row that is so much of its cluster, rounding would be all that is left.
_NEARLY_ALONE = 1 + 1e-4


class Partition(NamedTuple):
    """A clustering of coded rows."""

    means: Array  # less the codes' origin
    masses: Array
    radii: Array  # on a sphere, how far each mean lies from its middle; otherwise empty
    labels: Array
    distances: Array  # squared, from each row to its mean when a sweep last met it


@inline
def _move_cost(partition: Partition, c: int, distance: float, weight: float) -> float:
    """The change in WCSS, for each unit of weight, as a row joins a cluster or leaves it."""
    mass = partition.masses[c]
    if not len(partition.radii):
        return mass * distance / (mass + weight)  # type: ignore[no-any-return]
    radius = partition.radii[c]
    squares = (mass + weight) * (mass * radius * radius + weight) - mass * weight * distance
    lengths = weight + mass * radius + np.sqrt(max(squares, 0.0))
    return 2 * mass * (distance - (1 - radius) * (1 - radius)) / lengths  # type: ignore[no-any-return]


@inline
def _shift(partition: Partition, c: int, weight: float, room: Array) -> None:
    """Add the decoded row to cluster `c`, or with a negative weight take it out."""
    means, masses, zero = partition.means, partition.masses, zeros(room)
    masses[c] += weight
    share = np.float32(weight / masses[c])
    for j in range(0, room.shape[1], LANES):
        mean = load(means, (c, j), zero)
        store(means, (c, j), multiply_add(load(room, (0, j), zero) - mean, share, mean))
    if len(partition.radii):
        partition.radii[c] = np.sqrt(separation(room, 1, means, c, zero))


@kernel
def sweep(
    codes: Codes, weights: Array, rows: Array, listed: Array, partition: Partition, room: Array
) -> float:
    """Move each of the rows to the cheapest of those `listed` for it, and return the gain.

    `room` has two rows: one to decode into, and the middle of the sphere.
    """
    (means, masses, _, labels, distances), zero, gain = partition, zeros(room), 0.0
    for turn in range(len(rows)):
        i, upcoming = rows[turn], rows[min(turn + 4, len(rows) - 1)] * codes.quads.shape[1]
        for j in range(0, codes.quads.shape[1], LANES):
            prefetch(codes.quads.ctypes.data, upcoming + j, zero)
        for j in range(0, room.shape[1], LANES):
            store(room, (0, j), (load(codes.digits, (i, j), zero) - ZERO) * codes.sizes[i, SCALE])
        own, weight, saved = signed(labels[i]), weights[i], np.inf
        if own != UNASSIGNED:
            distances[i] = separation(room, 0, means, own, zero)
            if masses[own] <= weight * _NEARLY_ALONE:
                continue
            saved = _move_cost(partition, own, distances[i], -weight)
        best, least = own, saved
        for place in range(listed.shape[1]):
            c = signed(listed[turn, place])
            if c != own:
                distance = separation(room, 0, means, c, zero)
                added = _move_cost(partition, c, distance, weight)
                if added < least:
                    best, least, distances[i] = c, added, distance
        if best != own:
            labels[i] = best
            _shift(partition, best, weight, room)
            if own != UNASSIGNED:
                _shift(partition, own, -weight, room)
                gain += weight * (saved - least)
    return gain
