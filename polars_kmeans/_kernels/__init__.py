"""Compiled loops over tiles.

A tile holds a few rows column by column, so that one vector instruction serves them all:
`tiles[t, j, lane]` is column `j` of row `t * lanes + lane`. Whatever belongs to a row, such as
its weight or label, is indexed `[t, lane]`. Padding and missing rows have weight 0.

Kernels allocate nothing and hold no lock. Their modules load Numba, so each loads on first use.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import (
        hashes,
        int8,
        lloyd_steps,
        nearest,
        pairs,
        prefilters,
        small_fits,
        sums,
        tiles,
        transport,
        tree,
        vector,
    )

__all__ = [
    "hashes",
    "int8",
    "lloyd_steps",
    "nearest",
    "pairs",
    "prefilters",
    "small_fits",
    "sums",
    "tiles",
    "transport",
    "tree",
    "vector",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return import_module(f".{name}", __name__)
