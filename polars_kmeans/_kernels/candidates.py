"""For each coded row, the few clusters that it could most cheaply join."""

from typing import NamedTuple

import numpy as np

from .codes import Codebook, Codes, estimate, multiply
from .compiler import Array, inline, kernel, signed
from .vector import LANES, load, lowest, minimum, reinterpret, store, where, zeros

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
        multiply(quads, ranking.book, products, signed(quads.ctypes.data) + size, size)
        for i in range(min(LANES, len(listed) - start)):
            _rank(codes.sizes[first + start :], i, ranking, products, listed[start + i])
