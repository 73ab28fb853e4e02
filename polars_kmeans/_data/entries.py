"""Arrays as entries of a saved model's JSON: plain lists for one model, packed bytes for many."""

from base64 import b64decode, b64encode
from typing import Any, NamedTuple

import numpy as np

from polars_kmeans._data.blocks import Array

Document = dict[str, Any]

_PACKED = {"f": "<f8", "i": "<i8", "b": "|b1"}


def listed(array: Array) -> Any:
    """The only table's part of an array."""
    return array[0].tolist()


def packed(array: Array) -> Document:
    """All tables' parts. As text, their numbers would take longer to write than to fit."""
    dtype = _PACKED[array.dtype.kind]
    data = b64encode(array.astype(dtype).tobytes()).decode()
    return {"dtype": dtype, "shape": array.shape, "base64": data}


def require(holds: object, problem: str) -> None:
    """Refuse a document of which this is not true."""
    if not holds:
        raise ValueError(problem)


class Entries(NamedTuple):
    """A part of a document, whose arrays are checked as they are read."""

    document: Document
    n_tables: int | None = None  # if they are packed

    def array(
        self, key: str, *shape: int | None, kinds: str = "if", least: float = -1e300
    ) -> Array:
        """An array with a first axis for the tables. None in the `shape` allows any length."""
        entry = self.document[key]
        if self.n_tables is None:
            array = np.array([entry])
        else:
            require(entry["dtype"] in _PACKED.values(), f"`{key}` has an unknown type.")
            array = (
                np.frombuffer(b64decode(entry["base64"]), entry["dtype"])
                .reshape(entry["shape"])
                .copy()
            )
        wanted = zip(array.shape, (self.n_tables or 1, *shape), strict=False)
        fits = array.ndim == 1 + len(shape) and all(n in (None, length) for length, n in wanted)
        require(fits, f"`{key}` has shape {array.shape[1:]}, and not {shape}.")
        in_range = array.dtype.kind in kinds and ((array >= least) & np.isfinite(array)).all()
        require(in_range, f"`{key}` holds a value that is not a number in its range.")
        return array

    def floats(self, key: str, *shape: int | None, least: float = -1e300) -> Array:
        return self.array(key, *shape, least=least).astype(float)

    def counts(self, key: str, *shape: int) -> Array:
        return self.array(key, *shape, kinds="i", least=0)
