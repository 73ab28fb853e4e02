"""Who moved from which cluster to which, between two labelled frames."""

from __future__ import annotations

from dataclasses import replace
from html import escape
from itertools import product
from typing import TYPE_CHECKING, cast

import polars as pl
import polars.selectors as cs

from polars_kmeans._data.frames import By, existing, read, side_by_side
from polars_kmeans._methods.numbering import best_matching
from polars_kmeans._view.labelled import Coded, Labelled, as_categories, group_name, read_weights
from polars_kmeans._view.variables import count_text, percent
from polars_kmeans.errors import ClusterError, plural, result

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart

_RENUMBERED = 0.2  # of the keys: so many more would stay if the later clusters were renumbered
_BEFORE, _AFTER, _ROWS = pl.col("before"), pl.col("after"), pl.col("rows")


@result
class Transitions:
    """How the keys moved between the clusters of two frames.

    Attributes
    ----------
    table
        The `rows` that went from cluster `before` to cluster `after`, and their `share` of all
        that were in `before`. A null `before` is a new key, and a null `after` a lost one. With
        `by` the table starts with those columns, and with `weights` the rows are total weights.
    stayed
        Among the keys in both frames, the share that kept its label. None if there are none.
    n_missing
        The keys that are left out, because they have a null label in either frame.
    """

    table: pl.DataFrame
    stayed: float | None
    n_missing: int

    def plot(self) -> Chart:
        """A flow chart: a bar for each cluster, and a ribbon for the keys that made each move."""
        from polars_kmeans._charts.diagrams import flow_chart
        from polars_kmeans._charts.layout import by_group

        def draw(moves: pl.DataFrame) -> Chart:
            flows = moves.select("before", "after", "rows", step=0)
            return flow_chart(flows, ["before", "after"], "Who moved where", *_findings(moves))

        by = self.table.columns[:-4]
        parts = self.table.partition_by(by) if by else [self.table]
        return by_group([(group_name(part.get_columns()[:-4]), part) for part in parts], draw)

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.table}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._summary())}</p>{self.table._repr_html_()}"

    def _summary(self) -> str:
        sentences = _findings(self.table)
        if self.n_missing:
            sentences.append(f"Left out for a null label: {plural(self.n_missing, 'key')}.")
        return "\n".join(sentences)


def transitions(earlier: Labelled, later: Labelled, on: By) -> Transitions:
    """The verb `transitions`. A key weighs what it did in the first frame that has it."""
    names = [*on] if isinstance(on, list | tuple) else [cast(str, on)]
    if not names:
        raise ClusterError("`on` is empty. Name the column that identifies a row in both frames.")
    if earlier.weights != later.weights:
        raise ClusterError(
            f"Only one frame has the model's weights, {earlier.weights or later.weights!r}. "
            "Add that column to the other, or drop it."
        )
    for labelled, name in product((earlier, later), names):
        existing(labelled.frame.collect_schema(), name, "on")
    keys = [*dict.fromkeys([*earlier.by, *names])]
    groups = [str(position) for position in range(len(earlier.by))]
    moves = _moves(_keyed(earlier, keys, "this"), _keyed(later, keys, "the later"), keys, groups)
    table = (
        moves.filter(~pl.col("lacks_label"), _ROWS > 0)
        .select(*groups, _BEFORE, _AFTER, _ROWS, share=_ROWS / _ROWS.sum().over(*groups, "before"))
        .sort(*groups, "before", "after", nulls_last=True)
    )
    if table.is_empty():
        raise ClusterError("No key has a label. Fit the clusters, or check the filters before.")
    columns = table.get_columns()
    table = side_by_side([*map(pl.Series.alias, columns, earlier.by), *columns[len(groups) :]])
    return Transitions(table, _stayed(table), int(moves.filter("lacks_label")["keys"].sum()))


def _keyed(labelled: Labelled, keys: list[str], which: str) -> pl.DataFrame:
    """A frame's keys by position, then its `label`, and a `weight` that is never null."""
    label = existing(labelled.frame.collect_schema(), cast(str, labelled.label), "label")
    weights = labelled.weights
    *columns, labels, sizes = read(labelled.frame, [*keys, label, weights or label])
    table = pl.DataFrame(columns).cast({cs.categorical() | cs.enum(): pl.String})
    for key, values in [*zip(keys, table, strict=True)][len(labelled.by) :]:
        if values.has_nulls():
            raise ClusterError(
                f"Key {key!r} is null in {plural(values.null_count(), 'row')} of {which} frame, "
                "which cannot be matched. Filter those out."
            )
    if table.n_unique() < table.height:
        repeated = table.filter(table.is_duplicated()).sort(table.columns)
        first = group_name(map(pl.Series.alias, repeated, keys))
        raise ClusterError(
            f"Keys are repeated in {which} frame, such as {first}. `on` must identify one row: "
            "name more columns, or keep one row for each key."
        )
    clusters = Coded.of(as_categories(labels.alias(label), "label"))
    return table.with_columns(
        label=clusters.decode(clusters.codes),
        weight=read_weights(sizes) if weights else pl.lit(1, pl.Int64),
    )


def _moves(
    earlier: pl.DataFrame, later: pl.DataFrame, keys: list[str], groups: list[str]
) -> pl.DataFrame:
    """The `keys` that made each move and their `rows`, apart from those that lack a label."""
    on, before, after = earlier.columns[: len(keys)], pl.col("label"), pl.col("label_later")
    was_there, is_there = pl.col("weight").is_not_null(), pl.col("weight_later").is_not_null()
    lacks_label = (was_there & before.is_null()) | (is_there & after.is_null())
    try:
        return (
            earlier.lazy()
            .join(later.lazy(), on, "full", suffix="_later", nulls_equal=True, coalesce=True)
            .group_by(*groups, before=before, after=after, lacks_label=lacks_label)
            .agg(keys=pl.len(), rows=pl.coalesce("weight", "weight_later").sum())
            .collect(engine="streaming")
        )
    except pl.exceptions.PolarsError as error:
        raise ClusterError(
            f"The keys {keys} are {earlier.select(on).dtypes} in this frame, but "
            f"{later.select(on).dtypes} in the later one. Cast them to one type."
        ) from error


def _stayed(table: pl.DataFrame) -> float | None:
    both = table.drop_nulls(["before", "after"])
    same = both.filter(_BEFORE.cast(pl.String) == _AFTER.cast(pl.String))
    return float(same["rows"].sum()) / float(both["rows"].sum()) if both.height else None


def _findings(table: pl.DataFrame) -> list[str]:
    """What a table of moves comes to, in a sentence or two."""
    both = table.drop_nulls(["before", "after"])
    new, lost = (table.filter(side.is_null())["rows"].sum() for side in (_BEFORE, _AFTER))
    changes = f"New: {count_text(new)}. Lost: {count_text(lost)}."
    if (stayed := _stayed(table)) is None:
        return [f"No key is in both frames. {changes}"]
    n_both = count_text(both["rows"].sum())
    sentences = [f"{percent(stayed, 0)} of the {n_both} in both frames stayed. {changes}"]
    after = Coded.of(both["after"])
    counts = Coded.of(both["before"]).against(replace(after, weights=both["rows"].to_numpy()))
    if (best := counts[best_matching(-counts)].sum() / counts.sum()) > stayed + _RENUMBERED:
        sentences.append(
            f"{percent(best, 0)} would have, with the later clusters renumbered. "
            "Were both labelled by one model?"
        )
    return sentences
