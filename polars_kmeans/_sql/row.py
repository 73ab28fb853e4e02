"""What a step of a recipe needs to write itself as SQL, for one model or for one in each group."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from polars_kmeans._data.blocks import Array
from polars_kmeans._sql.formulas import Sql, case, minus, over
from polars_kmeans._sql.statement import Statement

Cells = list[Sql]  # a row of the table, with null for a missing cell


@dataclass(frozen=True)
class SqlRow:
    """Its methods take arrays with a value for each group, and use that of the row's own."""

    statement: Statement
    present: Array  # by group: the dimensions that it has
    precision: str

    def stage(self, title: str, cells: Iterable[Sql]) -> Cells:
        """Compute cells once, and return references to them."""
        return self.statement.stage(title, cells)

    def given(self, values: Array) -> Sql:
        return self.statement.given(values)

    def where(self, groups: Array, value: Sql, otherwise: Sql | None = None) -> Sql:
        """One value in these groups, and another, or null, in the rest."""
        if groups.all():
            return value
        return case([(self.given(groups.astype(int)).eq(1), value)], otherwise=otherwise)

    def shifted(self, cell: Sql, shift: Array) -> Sql:
        return minus(cell, self.given(shift)) if shift.any() else cell

    def rescaled(self, cell: Sql, shift: Array, spread: Array) -> Sql:
        """(cell - shift) / spread, where a spread of 0 is a group that lacks the step."""
        cell, spread = self.shifted(cell, shift), np.where(spread > 0, spread, 1)
        return cell if (spread == 1).all() else over(cell, self.given(spread))
