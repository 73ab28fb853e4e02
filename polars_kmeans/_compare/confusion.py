"""Clusters against known classes, and how far any two labellings agree, from a table of counts."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import existing, unclaimed
from polars_kmeans._methods.numbering import best_matching
from polars_kmeans._view.labelled import Coded, Group, Labelled, as_categories, unit_weight
from polars_kmeans.errors import ClusterError, result

if TYPE_CHECKING:
    from polars_kmeans._charts.layout import Chart


@result
class Confusion:
    """How far the clusters agree with known classes.

    With `by`, each group is matched on its own, the tables start with its keys, and the scores
    are means over the groups, weighted by their rows. With `weights`, counts are total weights.

    Attributes
    ----------
    table
        A row for each class and a column of counts for each cluster. The clusters come in the
        order of the classes they are matched to, so that the agreement lies on the diagonal.
    recall
        For each class: its matched `cluster` (null if none is left for it), its `size`, the
        number of its rows `matched` to that cluster, and their share, `recall`.
    accuracy
        The share of rows that agree under the best one-to-one matching.
    adjusted_rand
        Agreement on which pairs of rows belong together: 1 if complete, about 0 by chance.
    nmi
        Normalised mutual information, from 0 to 1.
    n_rows, n_missing
        The rows compared, and the rows of the same groups left out for a null class or label.
    truth, label
        The names of the two columns.
    """

    table: pl.DataFrame
    recall: pl.DataFrame
    accuracy: float
    adjusted_rand: float
    nmi: float
    n_rows: int
    n_missing: int
    truth: str
    label: str
    _cells: list[tuple[str, pl.DataFrame]]  # to draw, under each group's name

    def plot(self) -> Chart:
        """The table as a heat map, shaded by each cell's share of its class."""
        from polars_kmeans._charts.heat_maps import confusion_chart
        from polars_kmeans._charts.layout import by_group

        notes = [self._scores()] if len(self._cells) == 1 else []
        return by_group(
            self._cells,
            lambda cells: confusion_chart(cells, truth=self.truth, label=self.label, notes=notes),
        )

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.table}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._summary())}</p>{self.table._repr_html_()}"

    def _summary(self) -> str:
        left_out = f" ({self.n_missing:,} left out)" if self.n_missing else ""
        return (
            f"{self.truth} against {self.label}, {self.n_rows:,} rows{left_out}. {self._scores()}"
        )

    def _scores(self) -> str:
        indices = f"adjusted Rand {self.adjusted_rand:.3f}, NMI {self.nmi:.3f}"
        return f"Accuracy {self.accuracy:.1%}, {indices}"


def confusion(labelled: Labelled, truth: str) -> Confusion:
    """Compare the labels with the classes in `truth`, over the rows that have both."""
    existing(labelled.frame.collect_schema(), truth, "truth")
    groups = labelled.collect({truth: truth})
    label = groups[0].label
    matches = [match for match in map(_Match.of, groups) if match.counts.size]
    if not matches:
        raise ClusterError(
            f"No row has both a {truth!r} and a {label!r}. Name a `truth` column with values."
        )
    sizes = np.array([match.counts.sum() for match in matches])
    scores = [(adjusted_rand(match.counts, match.unit), nmi(match.counts)) for match in matches]
    mean_rand, mean_nmi = np.average(scores, axis=0, weights=sizes).tolist()
    n_rows = sum(int(match.compared.sum()) for match in matches)
    recall = pl.concat(match.recall(truth) for match in matches)
    return Confusion(
        table=pl.concat((match.table(truth) for match in matches), how="diagonal"),
        recall=recall,
        accuracy=float(recall["matched"].sum() / sizes.sum()),
        adjusted_rand=mean_rand,
        nmi=mean_nmi,
        n_rows=n_rows,
        n_missing=sum(len(group.labels.codes) for group in groups) - n_rows,
        truth=truth,
        label=label,
        _cells=[(match.group.name, match.cells()) for match in matches],
    )


@dataclass(frozen=True)
class _Match:
    """One group's counts. Its first clusters are matched to the classes at `rows`, in turn."""

    group: Group
    classes: pl.Series
    clusters: pl.Series
    counts: Array
    rows: Array
    compared: Array  # which of the group's rows have both a class and a label

    @classmethod
    def of(cls, group: Group) -> _Match:
        classes = Coded.of(as_categories(group.columns[0], "truth"))
        counts = classes.against(group.labels)[:-1, :-1]
        seen = np.flatnonzero(counts.any(axis=1))
        rows, matched = best_matching(-counts[seen])
        order = np.concatenate([matched, np.setdiff1d(np.arange(counts.shape[1]), matched)])
        compared = (classes.codes < len(counts)) & (group.labels.codes < counts.shape[1])
        clusters = group.labels.decode(order)
        return cls(group, classes.decode(seen), clusters, counts[seen][:, order], rows, compared)

    @property
    def unit(self) -> float:
        weights = self.group.labels.weights
        return unit_weight(None if weights is None else weights[self.compared])

    def table(self, truth: str) -> pl.DataFrame:
        counts = pl.DataFrame(self.counts, self.clusters.cast(pl.String).to_list(), orient="row")
        return self._with_classes(counts, truth)

    def recall(self, truth: str) -> pl.DataFrame:
        partner = np.full(len(self.classes), len(self.clusters))
        partner[self.rows] = np.arange(len(self.rows))
        matched = np.pad(self.counts, [(0, 0), (0, 1)])[np.arange(len(partner)), partner]
        clusters = self.clusters.extend_constant(None, 1).gather(partner)
        sizes = self.counts.sum(axis=1)
        table = {"cluster": clusters, "size": sizes, "matched": matched, "recall": matched / sizes}
        return self._with_classes(pl.DataFrame(table), truth)

    def cells(self) -> pl.DataFrame:
        row, across = np.indices(self.counts.shape).reshape(2, -1)
        shares = self.counts / self.counts.sum(axis=1, keepdims=True)
        return pl.DataFrame(
            {
                "cluster": self.clusters.gather(across),
                "row": self.classes.gather(row),
                "rows": self.counts.ravel(),
                "share": shares.ravel().round(4),
            }
        )

    def _with_classes(self, table: pl.DataFrame, truth: str) -> pl.DataFrame:
        classes = self.classes.alias(unclaimed(truth, table.columns))
        return self.group.keyed(pl.DataFrame([classes, *table]))


def contingency(a: ArrayLike, b: ArrayLike) -> Array:
    """The rows at each pair of non-negative codes: `a` down, `b` across."""
    down, across = np.asarray(a, dtype=np.intp), np.asarray(b, dtype=np.intp)
    height, width = down.max(initial=-1) + 1, across.max(initial=-1) + 1
    return np.bincount(down * width + across, minlength=height * width).reshape(height, width)


def adjusted_rand(counts: Array, unit: float = 1) -> float:
    """Agreement on which pairs of rows belong together: 1 if complete, about 0 by chance."""
    sizes = counts, counts.sum(), counts.sum(axis=1), counts.sum(axis=0)
    # Exact fractions, because the products below pass 2**63 from about 80,000 rows, and cancel.
    both, every, down, across = (Fraction(np.sum(n * (n - unit)).item()) for n in sizes)
    above_chance = 2 * (both * every - down * across)
    at_best = (down + across) * every - 2 * down * across
    return float(above_chance / at_best) if at_best else 1.0


def nmi(counts: Array) -> float:
    """Mutual information over the mean of the two entropies: from 0 to 1."""
    apart = _entropy(counts.sum(axis=1)) + _entropy(counts.sum(axis=0))
    shared = apart - _entropy(counts)
    return min(max(2 * shared / apart, 0.0), 1.0) if apart else 1.0


def _entropy(sizes: Array) -> float:
    shares = sizes[sizes > 0] / sizes.sum()
    return float(-(shares * np.log(shares)).sum())
