"""How far to trust the clusters, and what was done to the data, for a reader new to the method."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

import polars as pl

from polars_kmeans._report.analysis import Analysis
from polars_kmeans.errors import listed, plural

Grade = Literal["good", "fair", "poor"]

_FEWEST_ROWS = 20  # a handful of far rows comes back in every resample, and proves nothing by it
_STABLE, _DOUBTFUL = 0.85, 0.6  # Hennig's marks for the Jaccard overlap
_GOOD_SILHOUETTE = 0.5  # Kaufman and Rousseeuw's "reasonable structure"
_POOR_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's "no substantial structure"
_TOUCHING = 0.5  # of the best silhouette: the two halves of a cut group fall below it
_MOST, _MANY = 0.75, 0.1  # of the rows
_DECIDING, _IDLE = 0.5, 0.1  # of a column's variance that the clusters explain
# Of the differences between the clusters. Curves that differ in shape alone have nearly none.
_SIZE_IN_CURVES, _SIZE_IN_TABLES = 1 / 3, 1 / 2
_MOST_FLAWS = 3
_MOST_CLUSTERS, _MOST_COLUMNS = 5, 30  # named in a sentence, and on a line of the table


class Check(NamedTuple):
    """A question, and an answer that is good, fair or poor news."""

    question: str
    grade: Grade
    answer: str


class Findings(NamedTuple):
    """The head of the page."""

    subject: str
    grade: Grade
    headline: str
    checks: list[Check]


def verdict(stability: pl.DataFrame | None) -> pl.Expr:
    """A cluster's stability in words. It needs a rival, and enough rows in what was resampled."""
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


def findings(found: Analysis, clusters: pl.DataFrame) -> Findings:
    """`clusters` is `Report.clusters`."""
    k, rows = len(clusters), plural(int(clusters["rows"].sum()), "row")
    subject = f"{plural(k, 'cluster')} in {rows}"
    if k == 1:
        text = "All rows are in one cluster, so there is nothing to compare."
        return Findings(subject, "poor", text, [])
    if found.is_limited:
        weights = found.weights
        text = (
            "Each cluster was made as compact as a limit on its "
            f"{'number of rows' if weights is None else f'total {weights}'} allows. "
            "The borders follow from that limit, and need not be gaps in the data."
        )
        return Findings(f"{k:,} clusters of limited size in {rows}", "fair", text, [])
    if found.evidence == "none":
        subject = f"{k:,} segments of {rows}, with no natural clusters"
    separation = _separation(found, clusters)
    checks = filter(None, [separation, _stability(found, clusters), _number(found, k)])
    grade, headline = _headline(found, clusters, separation)
    largest, share = clusters.sort("share")["cluster", "share"].row(-1)
    if share > _MOST:
        headline += (
            f" Cluster {largest} holds {share:.0%} of the rows, so more clusters may tell more."
        )
    return Findings(subject, grade, headline, [*checks])


def _headline(found: Analysis, clusters: pl.DataFrame, separation: Check) -> tuple[Grade, str]:
    """The verdict, and the worst flaws. Without any, what the clusters' worth rests on."""
    flaws = " ".join([*_flaws(found, clusters, separation)][:_MOST_FLAWS])
    if separation.grade == "poor" or _unsure_share(clusters) > 0.5:
        return "poor", f"Treat these clusters as a rough guide only. {flaws}".strip()
    if flaws:
        return "fair", f"Use these clusters with care. {flaws}"
    if len(shifting := clusters.filter(pl.col("verdict") != "stable")):
        text = f"{_named(shifting)} might have somewhat different members in a new sample."
        return "fair", f"These clusters are mostly sound. {text}"
    if separation.grade == "good":
        return "good", "These clusters are distinct, and can be relied on."
    blurred = clusters.sort("silhouette", "cluster", nulls_last=True)["cluster"][0]
    overlap = f"Some rows lie between two clusters, most often in cluster {blurred}."
    if found.stability is None:
        return "fair", f"These clusters differ, but they overlap. {overlap}"
    return "good", f"These clusters are sound: a new sample would give the same ones. {overlap}"


def _flaws(found: Analysis, clusters: pl.DataFrame, separation: Check) -> Iterator[str]:
    """From the worst."""
    if found.evidence == "none":
        yield "The rows form no natural groups, so the borders are a convenience, not a discovery."
    elif separation.grade == "poor":
        yield "Many rows are as near another cluster as their own."
    if len(tiny := clusters.filter(pl.col("rows") < _FEWEST_ROWS)):
        size = plural(cast(int, tiny["rows"].max()), "row")
        has = "has only" if len(tiny) == 1 else "each have at most"
        yield f"{_named(tiny)} {has} {size}, too few to act on."
    limit = _SIZE_IN_CURVES if found.curves else _SIZE_IN_TABLES
    if (found.curves or separation.grade != "good") and found.size_share > limit:
        yield (
            "Size formed them, and not just shape: some are high throughout, and others low. "
            'To go by shape alone, cluster with metric="correlation".'
        )
    if separation.grade != "good" and (column := _deciding_column(found)):
        yield f"They are little more than bands of {column}: the other columns hardly differ."
    if len(doubtful := clusters.filter(verdict="doubtful")):
        yield f"{_named(doubtful)} may be chance, and might not appear in a new sample."
    if (left_out := 1 - clusters["rows"].sum() / found.frame.height) > _MANY:
        yield f"They leave out {left_out:.0%} of the rows, for {_why_left_out(found)}."


def _deciding_column(found: Analysis) -> str | None:
    """The one feature of several that alone sets the clusters apart."""
    if (profile := found.profiles[0]) is None or found.embedding is not None or found.curves:
        return None
    ranked = profile.group_by("column").agg(pl.max("explained")).sort("explained")
    *others, best = ranked["explained"]
    is_alone = len(others) > 1 and best > _DECIDING and others[-1] < _IDLE
    return ranked["column"][-1] if is_alone else None


def _named(clusters: pl.DataFrame) -> str:
    names = [str(name) for name in clusters["cluster"]]
    if len(names) > _MOST_CLUSTERS:
        return plural(len(names), "cluster")
    return f"{'Cluster' if len(names) == 1 else 'Clusters'} {listed(names, _MOST_CLUSTERS)}"


def _unsure_share(clusters: pl.DataFrame) -> float:
    is_unsure = pl.col("verdict").is_in(["doubtful", "too small to judge"])
    return float(clusters.filter(is_unsure)["share"].sum())


def _separation(found: Analysis, clusters: pl.DataFrame) -> Check:
    question, widths, evidence = "Are they distinct groups?", clusters["silhouette"], found.evidence
    if evidence == "none":
        return Check(question, "poor", "No. Data without any groups would divide just as well.")
    if evidence is None:
        width = (widths * clusters["share"]).sum()
        # The topics of an embedding have low silhouettes even where they are plain to see.
        if width < (_POOR_SILHOUETTE if found.embedding is None else 0):
            return Check(question, "poor", "Hardly. Many rows could as well be in another one.")
        evidence = "strong" if width >= _GOOD_SILHOUETTE else "weak"
    if evidence == "weak":
        text = "Partly. They overlap, so a row near a border could belong to either side."
        return Check(question, "fair", text)
    if (widths < _TOUCHING * cast(float, widths.max() or 0)).sum() >= 2:
        return Check(question, "fair", "Partly. Some stand well apart, and others touch.")
    return Check(question, "good", "Yes. They are well separated, and few rows lie between them.")


def _stability(found: Analysis, clusters: pl.DataFrame) -> Check | None:
    question = "Would a new sample give the same ones?"
    if found.model is None:
        return None
    if found.stability is None:
        return Check(question, "fair", "That was not checked, as they are so many.")
    meanings = {
        "doubtful": "often broke up or merged with another",
        "fairly stable": "came back, but with some change of members",
        "too small to judge": "had too few rows to judge",
    }
    faults = [
        f"{_named(these)} {meaning}."
        for word, meaning in meanings.items()
        if len(these := clusters.filter(verdict=word))
    ]
    if not faults:
        text = "Yes. Each came back when the rows were drawn again at random."
        return Check(question, "good", text)
    grade: Grade = "poor" if _unsure_share(clusters) > 0.5 else "fair"
    return Check(question, grade, " ".join(["The rows were drawn again at random.", *faults]))


def _number(found: Analysis, k: int) -> Check | None:
    question, choice = f"Why {k}?", found.choice
    if choice is None:
        return None
    if not isinstance(found.request.k, str):
        if choice.best_split == k:
            return Check(question, "good", "It was asked for, and the data agree.")
        text = f"It was asked for. The data divide best into {choice.best_split}."
        return Check(question, "fair", text)
    if k != choice.best_split:
        return Check(question, "fair", "The limits on their sizes call for it.")
    tried = choice.table["k"].to_list()
    best = (
        f"Of the numbers tried, from {max(tried[0], 2)} to {tried[-1]}, it divides the rows best."
    )
    if k == tried[-1] and choice.table["wcss"][-1] > 0:
        return Check(question, "fair", f"{best} A larger number might do better.")
    if choice.evidence == "strong":
        return Check(question, "good", best)
    other = f"{choice.runner_up} may" if choice.runner_up else "another may"
    return Check(question, "fair", f"{best} With no sharp borders, {other} serve as well.")


def handling(found: Analysis) -> Iterator[str]:
    """Where the clusters come from, and what became of the rows."""
    model, labels, columns = found.model, found.labels, plural(len(found.features), "column")
    if model is None:
        yield f"The clusters are those in the column {found.label}, compared here on {columns}."
    elif found.request.model is None:
        yield f"Similar rows were put together by k-means, going by {listed([*found.features], 3)}."
    else:
        rows = plural(model.n_rows, "row")
        yield f"The clusters are those of an existing model, fitted on {columns} of {rows}."
    if circular := [name for name in found.request.outcomes if name in found.features]:
        yield f"They were formed on {listed(circular)} too, so they are bound to differ in it."
    if found.is_limited:
        yield "Limits on their sizes moved some rows from the nearest cluster."
    if model and (absent := model.k - len(labels.levels)):
        yield f"No row here falls in {absent:,} of its clusters."
    if model and found.recipe.missing == "partial" and found.columns["missing"].sum():
        yield "A row with a few values missing was placed by those it has."
    if left_out := found.frame.height - int(labels.counts[:-1].sum()):
        yield f"Left out for {_why_left_out(found)}: {plural(left_out, 'row')}."
    else:
        yield "No row was left out."
    if found.n_outliers:
        yield f"Set aside as outliers: {plural(found.n_outliers, 'row')}."
        yield "An outlier has its nearest cluster, but no say in where the clusters lie."
    if found.weights:
        yield f"Each row counts as much as its {found.weights}, in all shares and figures."


def _why_left_out(found: Analysis) -> str:
    cause = "missing values" if found.model else "having no label"
    return f"{cause} or no weight" if found.weights else cause


def treatment_lines(columns: pl.DataFrame) -> list[tuple[str, str, bool]]:
    """`Report.columns` in brief: columns that were treated alike, how, and whether used."""
    lines: dict[tuple[str, bool], list[str]] = {}
    for name, role, treatment, missing in columns["column", "role", "treatment", "missing"].rows():
        words = f"{treatment}; described only" if role == "described only" else treatment
        shown = name or "(no name)"
        entry = f"{shown} ({missing:,} missing)" if missing else shown
        lines.setdefault((words, missing is not None), []).append(entry)
    return [(listed(names, _MOST_COLUMNS), *key) for key, names in lines.items()]
