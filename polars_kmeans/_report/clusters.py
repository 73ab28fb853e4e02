"""A row for each cluster: its size, what sets it apart, and how well it holds."""

from typing import NamedTuple

import polars as pl

from polars_kmeans._evaluate.sentences import Phrase, sentences
from polars_kmeans._report.clustering import Clustering
from polars_kmeans._view.labelled import Coded

_FEWEST_ROWS = 20  # a handful of far rows comes back in every resample, and proves nothing by it
_STABLE, _DOUBTFUL = 0.85, 0.6  # Hennig's marks for the Jaccard overlap


class Description(NamedTuple):
    """What the features say of a cluster, and what the other columns add."""

    sentence: list[Phrase]
    also: list[Phrase]


def descriptions(
    found: Clustering, labels: Coded, typical: pl.DataFrame | None, quotes: dict[object, str]
) -> list[Description]:
    """`typical` is the robust profile, if any column has one."""
    own = also = [list[Phrase]()] * len(labels.levels)
    if typical is not None:
        is_feature = pl.col("column").is_in([*found.features])
        features, others = typical.filter(is_feature), typical.filter(~is_feature)
        own = sentences(features) if len(features) else own
        also = sentences(others, labels.counts[:-1]) if len(others) else also
    quoted = [[Phrase(quotes[c])] if c in quotes else [] for c in labels.levels]
    told = [[*a, *[Phrase(" ")] * bool(a and b), *b] for a, b in zip(own, quoted, strict=True)]
    nothing = [Phrase(_nothing_to_say(found, len(labels.levels)))]
    return [Description(a or nothing, b) for a, b in zip(told, also, strict=True)]


def _nothing_to_say(found: Clustering, k: int) -> str:
    if k == 1:
        return "All rows."
    if found.is_embedded:
        return "Rows with similar vectors. A column of text in the table would give examples."
    return "No single column sets it apart from the others."


def cluster_table(found: Clustering, labels: Coded, told: list[Description]) -> pl.DataFrame:
    """`Report.clusters`."""
    scored = pl.DataFrame({"of": found.frame.get_column(found.label), "width": found.silhouettes})
    widths = dict(scored.group_by("of").mean().rows())
    jaccards = {} if found.stability is None else dict(found.stability["cluster", "jaccard"].rows())
    table = {
        "cluster": labels.levels,
        "rows": labels.counts[:-1],
        "share": labels.sizes / labels.sizes.sum(),
        "sentence": ["".join(map(str, each.sentence)) for each in told],
        "also": ["".join(map(str, each.also)) for each in told],
        "silhouette": pl.Series(map(widths.get, labels.levels), dtype=pl.Float64),
        "jaccard": pl.Series(map(jaccards.get, labels.levels), dtype=pl.Float64),
    }
    return pl.DataFrame(table).with_columns(verdict=_verdict(found.stability))


def _verdict(stability: pl.DataFrame | None) -> pl.Expr:
    """A cluster must be large enough in the sample that was resampled, and have a rival."""
    rows, jaccard = pl.col("rows"), pl.col("jaccard")
    if stability is not None and "sample_size" in stability.columns:
        rows = pl.min_horizontal(rows, pl.col("share") * stability["sample_size"][0])
    return (
        pl.when(pl.len() == 1).then(None)
        .when(rows < _FEWEST_ROWS).then(pl.lit("too small to judge"))
        .when(jaccard > _STABLE).then(pl.lit("stable"))
        .when(jaccard >= _DOUBTFUL).then(pl.lit("fairly stable"))
        .when(jaccard < _DOUBTFUL).then(pl.lit("doubtful"))
    )  # fmt: skip
