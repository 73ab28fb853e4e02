"""A weighted sample of rows as byte codes, in a random order that their values fix."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from polars_kmeans import _kernels as kernels
from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.passes import Rows, concatenate
from polars_kmeans._methods import coding
from polars_kmeans._methods.sample import Chances, lucky_rows


class _Drawn(NamedTuple):
    digits: Array
    sizes: Array
    weights: Array
    turns: Array  # uniform, and equal for equal rows


@dataclass(frozen=True)
class CodedSample:
    """Its first rows, however many, are a sample too."""

    codes: "kernels.codes.Codes"
    weights: Array
    origin: Array  # padded, and taken off the rows before they were rounded
    complete: bool  # it holds every distinct row, with its true weight

    def __len__(self) -> int:
        return len(self.weights)

    def decode(self, rows: Array) -> Array:
        digits = self.codes.digits[rows].astype(np.float32) - kernels.codes.ZERO
        decoded: Array = digits * self.codes.sizes[rows, kernels.codes.SCALE, None]
        return decoded

    @property
    def extent(self) -> float:
        """How far the farthest row lies from the origin."""
        return float(self.codes.sizes[:, kernels.codes.LENGTH].max())

    @property
    def blur(self) -> float:
        """What rounding adds to any WCSS."""
        errors = self.codes.sizes[: len(self), kernels.codes.ERROR].astype(float)
        return float((self.weights * errors**2).sum())


def draw_codes(rows: Rows, salt: np.uint64, chances: Chances, origin: Array) -> CodedSample:
    """Draw each distinct row with its chance."""
    origin = coding.padded(origin[None])[0]
    parts = rows.fold(partial(_draw, salt, chances, origin), _merge)
    codes, weights, _ = _in_turn(parts)
    return CodedSample(codes, weights, origin, chances.certain)


def _draw(salt: np.uint64, chances: Chances, origin: Array, block: Block) -> list[_Drawn]:
    rows, weights, turns = lucky_rows(salt, chances, block)
    codes = coding.empty_codes(len(rows), len(origin))
    room = coding.blank_rows(block.lanes, len(origin), origin.dtype)
    kernels.codes.encode_rows(block.tiles, rows, origin, room, codes)
    return [_Drawn(codes.digits[: len(rows)], codes.sizes[: len(rows)], weights, turns)]


def _merge(lists: list[list[_Drawn]]) -> list[_Drawn]:
    """Merge copies once they are half of what is held, as all of them might not fit in memory."""
    parts = concatenate(lists)
    turns = np.sort(np.concatenate([part.turns for part in parts]))
    if 2 * np.count_nonzero(np.diff(turns) == 0) <= len(turns):
        return parts
    codes, weights, turns = _in_turn(parts)
    return [_Drawn(codes.digits[: len(turns)], codes.sizes[: len(turns)], weights, turns)]


def _in_turn(parts: list[_Drawn]) -> tuple["kernels.codes.Codes", Array, Array]:
    """The distinct rows in order, with their weights and turns. The digits are copied only once."""
    sizes, weights, turns = map(np.concatenate, [*zip(*parts, strict=True)][1:])
    # Rows that differ only in digits which the hash ignores share a turn, but hardly a length.
    keys = turns + 1j * sizes[:, kernels.codes.LENGTH]
    order = turns.argsort()
    order = order[keys[order].argsort(kind="stable")]
    fresh = np.concatenate([[True], keys[order[1:]] != keys[order[:-1]]])[: len(order)]
    places, firsts = np.empty_like(order), order[fresh]
    places[order] = np.cumsum(fresh) - 1
    codes = coding.empty_codes(len(firsts), parts[0].digits.shape[1])
    codes.sizes[: len(firsts)] = sizes[firsts]
    ends = np.cumsum([len(part.turns) for part in parts])
    for part, own in zip(parts, np.split(places, ends[:-1]), strict=True):
        codes.digits[own] = part.digits
    return codes, np.bincount(places, weights), turns[firsts]
