"""Compiled loops over tiles.

A tile holds a few rows column by column, so that one vector instruction serves them all:
`tiles[t, j, lane]` is column `j` of row `t * lanes + lane`. Whatever belongs to a row, such as
its weight or label, is indexed `[t, lane]`. Padding and missing rows have weight 0.

Kernels allocate nothing and hold no lock. Their modules load Numba, so each loads on first use.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import hashes as hashes
    from . import int8 as int8
    from . import lloyd_steps as lloyd_steps
    from . import nearest as nearest
    from . import pairs as pairs
    from . import prefilters as prefilters
    from . import small_fits as small_fits
    from . import sums as sums
    from . import tiles as tiles
    from . import transport as transport
    from . import tree as tree
    from . import vector as vector


def __getattr__(name: str) -> ModuleType:
    if not find_spec(f".{name}", __name__):
        raise AttributeError(name)
    return import_module(f".{name}", __name__)
