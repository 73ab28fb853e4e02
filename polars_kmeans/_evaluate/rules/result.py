"""The rules that describe some clusters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from polars_kmeans._evaluate.rules.conditions import Condition, Subject, merged

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart

Path = tuple[Condition, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Rules:
    """Short conditions that give most rows their cluster. No row meets two of them.

    Attributes
    ----------
    agreement
        The share of the labelled rows to which the rules give their own label.
    """

    agreement: float
    _paths: list[Path]  # to each leaf of the tree, from left to right
    _leaves: pl.DataFrame  # their `cluster`, `rule`, `rows` and `purity`
    _label: str

    @property
    def table(self) -> pl.DataFrame:
        """Each `cluster`'s `rule`s, the `rows` that meet them, and the share of those in it."""
        return self._leaves.sort("cluster", "rows", descending=[False, True], maintain_order=True)

    def expr(self) -> pl.Expr:
        """The label of the rule that a row meets, or null, as an expression named `cluster`.

        Examples
        --------
        >>> rules = pl.DataFrame({"x": [0, 2, 9, 11], "cluster": [0, 0, 1, 1]}).cluster.rules()
        >>> pl.DataFrame({"x": [7, 4, None]}).select(rules.expr())["cluster"].to_list()
        [1, 0, None]
        """
        return pl.lit(self._leaves["cluster"]).gather(leaf_of(self._paths)).alias("cluster")

    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", *, name: str = "cluster"
    ) -> str:
        """One SELECT of a table's columns and the rules' label. See `KMeansModel.to_sql`."""
        from polars_kmeans._evaluate.rules.sql import rules_sql

        return rules_sql([*map(merged, self._paths)], self._leaves["cluster"], table, dialect, name)

    def plot(self) -> Chart:
        """The tree of questions that leads to the rules."""
        from polars_kmeans._charts.tree import tree_chart

        paths = [[*map(str, path)] for path in self._paths]
        figures = pl.Series([*map(_figures, self._leaves["rows"], self._leaves["purity"])])
        leaves = self._leaves.with_columns(figures=figures)
        return tree_chart(paths, leaves, label=self._label, note=self._summary())

    def _summary(self) -> str:
        count = len(self._paths)
        subject = "1 rule gives" if count == 1 else f"{count:,} rules give"
        notes = {each.subject.note for path in self._paths for each in path} - {""}
        kept = f"{subject} {_percent(self.agreement)} of the rows their label."
        return " ".join([kept, *sorted(notes)])

    def __repr__(self) -> str:
        lines = (
            f"{cluster}: {rule}  ({_figures(rows, purity)})"
            for cluster, rule, rows, purity in self.table.iter_rows()
        )
        return "\n".join([self._summary(), *lines])

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'


def leaf_of(paths: Sequence[Path], values: Callable[[Subject], pl.Expr] = Subject.expr) -> pl.Expr:
    """The position of the path that each row follows."""
    if len(paths) == 1:
        return pl.repeat(0, pl.len())
    chain: Any = pl
    for leaf, path in enumerate(paths):
        chain = chain.when(each.holds(values(each.subject)) for each in merged(path)).then(leaf)
    return cast(pl.Expr, chain)


def _figures(rows: float, purity: float) -> str:
    return f"{rows:,.10g} row{'s' * (rows != 1)}, {_percent(purity)} pure"


def _percent(share: float) -> str:
    """Only a whole is called 100%."""
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}"
