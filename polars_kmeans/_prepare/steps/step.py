"""What every step of a recipe offers.

A step is plain numbers. Its arrays are indexed by table first, and a block's spans are the tables.
Declaring a field with `saved` or `position` is all that saving it, and joining groups in SQL, need.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from polars_kmeans._data.blocks import Array, Block
from polars_kmeans._data.entries import Document, Entries
from polars_kmeans._features.feature import Feature
from polars_kmeans._prepare.training import TrainingData
from polars_kmeans.errors import check_count

if TYPE_CHECKING:  # sqlglot is optional, so a step imports its formulas only to write them
    from polars_kmeans._sql.statement import Cells, SqlRow

POSITIVE = 1e-300


class Treatment(NamedTuple):
    """What a step did to a column, and what a reader who is no analyst needs to know of that."""

    words: str
    meaning: str = ""


def saved(axes: str | None, dtype: type = float, least: float = -1e300) -> Any:
    """A field of a step. After the table, its `axes` are dimensions ("d") or lists (".").

    With None it is a single value for all tables.
    """
    return field(metadata={"axes": axes, "dtype": dtype, "least": least})


def position() -> Any:
    """A field that holds the number of an encoded column."""
    return field(metadata={"axes": None, "is_position": True})


@dataclass(frozen=True, eq=False)
class Step(ABC):
    key: ClassVar[str]  # its name in a saved file
    mixes_columns: ClassVar[bool] = False  # whether a cell's result depends on the whole row

    @classmethod
    def learn(cls, data: TrainingData) -> list[Self]:
        """The steps of this kind that the data needs, which may be none."""
        return []

    @abstractmethod
    def apply(self, block: Block) -> None:
        """Change a block in place. A missing cell is NaN, and stays so."""

    def undo(self, points: Array) -> Array:
        """Take points back, by table, point and dimension."""
        return points

    @abstractmethod
    def describe(self, feature: Feature, column: int) -> Treatment | None:
        """What the step does to a feature of the first table, given its first encoded column."""

    @abstractmethod
    def sql(self, cells: Cells, row: SqlRow) -> Cells:
        """`apply` in SQL, where a missing cell is null. A table that lacks the step has zeros."""

    @property
    def positions(self) -> dict[str, int]:
        """The columns that the step is about, if not all. Such a step appends one dimension."""
        names = (each.name for each in fields(self) if each.metadata.get("is_position"))
        return {name: getattr(self, name) for name in names}

    def document(self, write: Callable[[Array], Any]) -> Document:
        """The step's entry in a saved file. Its arrays go through `write`."""
        entry: Document = {"step": self.key}
        for each in fields(self):
            value = getattr(self, each.name)
            entry[each.name] = value if each.metadata["axes"] is None else write(value)
        return entry

    @classmethod
    def read(cls, entries: Entries, n_columns: int, n_dimensions: int) -> Self:
        """Read and check such an entry, for rows that have so many dimensions by then."""
        values: dict[str, Any] = {}
        for each in fields(cls):
            name, about = each.name, each.metadata
            if about.get("is_position"):
                values[name] = entries.document[name]
                check_count(name, values[name], least=0, most=n_columns - 1)
                continue
            source = Entries(entries.document) if about["axes"] is None else entries
            shape = [n_dimensions if axis == "d" else None for axis in about["axes"] or ""]
            kinds = {float: "if", int: "i", bool: "b"}[about["dtype"]]
            array = source.array(name, *shape, kinds=kinds, least=about["least"])
            array = array.astype(about["dtype"])
            values[name] = array.item() if about["axes"] is None else array
        return cls(**values)
