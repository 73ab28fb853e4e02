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
_MOST_CAVEATS = 3  # in the headline
_MOST_CLUSTERS, _MOST_COLUMNS = 5, 30  # named in a sentence, and on a line of the table


class Check(NamedTuple):
    """A question and its answer. The reason can stand alone, as the headline may quote it."""

    question: str
    grade: Grade
    answer: str
    reason: str


class Findings(NamedTuple):
    """The head of the page, and any advice that only the analyst can follow."""

    subject: str
    grade: Grade
    headline: str
    checks: list[Check]
    advice: str = ""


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
    k, placed, rows = len(clusters), clusters["rows"].sum(), plural(found.frame.height, "row")
    if placed < found.frame.height:
        rows = f"{placed:,} of {rows}"
    subject = f"{plural(k, 'cluster')} in {rows}"
    if k == 1:
        text = "All rows are in one cluster, so there is nothing to compare."
        return Findings(subject, "poor", text, [])
    if found.is_limited:
        limited = "number of rows" if found.weights is None else f"total {found.weights}"
        text = (
            f"Each cluster was made as compact as a limit on its {limited} allows. "
            "The borders follow from that limit, and need not be gaps in the data."
        )
        return Findings(f"{k:,} clusters of limited size in {rows}", "fair", text, [])
    if found.evidence == "none":
        subject = f"{k:,} segments of {rows}, with no natural clusters"
    separation = _separation(found, clusters)
    amount = _overall_amount(found) if found.curves or separation.grade != "good" else None
    bands = _bands(found) if separation.grade != "good" else None
    gravest_first = _coverage(found, int(placed)), amount, bands, _stability(found, clusters)
    checks = [*filter(None, [*gravest_first, separation, _smallest(clusters), _number(found, k)])]
    grade, headline = _headline(checks)
    largest, share = clusters.sort("share")["cluster", "share"].row(-1)
    if share > _MOST:
        headline += f" Cluster {largest} is broad: it holds {share:.0%} of the rows."
    advice = 'To go by shape and not by overall amount, cluster with metric="correlation".'
    return Findings(subject, grade, headline, checks, advice if amount else "")


def _headline(checks: list[Check]) -> tuple[Grade, str]:
    """The grade of the worst check, and the gravest reasons."""
    poor, fair = ([c.reason for c in checks if c.grade == grade] for grade in ("poor", "fair"))
    caveats = " ".join([*poor, *fair][:_MOST_CAVEATS])
    if poor:
        return "poor", f"Treat these clusters as a rough guide only. {caveats}"
    if fair:
        return "fair", f"Use these clusters with care. {caveats}"
    return "good", "These clusters are distinct, and can be relied on."


def _coverage(found: Analysis, placed: int) -> Check | None:
    if (share := 1 - placed / found.frame.height) <= _MANY:
        return None
    text = f"They describe {plural(placed, 'row')}, and leave out the other {share:.0%}"
    return Check("Do they cover all rows?", "fair", "No.", f"{text} for {_why_left_out(found)}.")


def _overall_amount(found: Analysis) -> Check | None:
    if found.size_share <= (_SIZE_IN_CURVES if found.curves else _SIZE_IN_TABLES):
        return None
    text = "They differ largely in overall amount: some are high throughout, and others low."
    return Check("Do they differ in kind?", "fair", "Partly.", text)


def _bands(found: Analysis) -> Check | None:
    """Whether one feature of several alone sets the clusters apart."""
    if (profile := found.profiles[0]) is None or found.embedding is not None or found.curves:
        return None
    ranked = profile.group_by("column").agg(pl.max("explained")).sort("explained")
    *others, best = ranked["explained"]
    if len(others) < 2 or best <= _DECIDING or others[-1] >= _IDLE:
        return None
    text = f"They are little more than bands of {ranked['column'][-1]}."
    return Check("Do they differ in several ways?", "fair", "No.", text)


def _named(clusters: pl.DataFrame) -> str:
    names = [str(name) for name in clusters["cluster"]]
    if len(names) > _MOST_CLUSTERS:
        return plural(len(names), "cluster")
    return f"{'Cluster' if len(names) == 1 else 'Clusters'} {listed(names, _MOST_CLUSTERS)}"


def _grade_of_doubt(clusters: pl.DataFrame) -> Grade:
    """Poor if most rows are in clusters that may be chance."""
    is_unsure = pl.col("verdict").is_in(["doubtful", "too small to judge"])
    return "poor" if clusters.filter(is_unsure)["share"].sum() > 0.5 else "fair"


def _smallest(clusters: pl.DataFrame) -> Check | None:
    if (tiny := clusters.filter(verdict="too small to judge")).is_empty():
        return None
    has = "has only" if len(tiny) == 1 else "each have at most"
    text = f"{_named(tiny)} {has} {plural(max(tiny['rows']), 'row')}, too few to judge."
    return Check("Is each large enough?", _grade_of_doubt(clusters), "No.", text)


def _separation(found: Analysis, clusters: pl.DataFrame) -> Check:
    question, widths, evidence = "Are they distinct groups?", clusters["silhouette"], found.evidence
    if evidence == "none":
        text = "The rows form no natural groups, so the borders are a convenience, not a discovery."
        return Check(question, "poor", "No.", text)
    if evidence is None:
        width = (widths * clusters["share"]).sum()
        # The topics of an embedding have low silhouettes even where they are plain to see.
        if width < (_POOR_SILHOUETTE if found.embedding is None else 0):
            return Check(question, "poor", "Hardly.", "Many rows would fit another one as well.")
        evidence = "strong" if width >= _GOOD_SILHOUETTE else "weak"
    if evidence == "weak":
        text = "The clusters overlap, so the evidence for separate groups is weak."
        return Check(question, "fair", "Partly.", text)
    if (widths < _TOUCHING * cast(float, widths.max() or 0)).sum() >= 2:
        return Check(question, "fair", "Partly.", "Some clusters stand apart, and others touch.")
    return Check(question, "good", "Yes.", "They are well separated, with few rows between them.")


def _stability(found: Analysis, clusters: pl.DataFrame) -> Check | None:
    question = "Would a new sample give the same ones?"
    if found.model is None:
        return None
    if found.stability is None:
        text = "Whether they would come back in a new sample was not checked, as they are so many."
        return Check(question, "fair", "Unknown.", text)
    if len(doubtful := clusters.filter(verdict="doubtful")):
        text = f"{_named(doubtful)} may be chance, and might not appear in a new sample."
        return Check(question, _grade_of_doubt(clusters), "No.", text)
    if len(loose := clusters.filter(verdict="fairly stable")):
        text = f"{_named(loose)} might have somewhat different members in a new sample."
        return Check(question, "fair", "Mostly.", text)
    if not (stable := clusters["verdict"] == "stable").any():
        return None
    which = "Each" if stable.all() else "Each of the larger ones"
    return Check(question, "good", "Yes.", f"{which} came back when rows were drawn at random.")


def _number(found: Analysis, k: int) -> Check | None:
    question, choice = f"Is {k} the right number?", found.choice
    if choice is None:
        return None
    if k != choice.best_split:
        chooser = (
            "Size limits call for" if isinstance(found.request.k, str) else "The analyst chose"
        )
        text = f"{chooser} {k} clusters, but the rows divide best into {choice.best_split}."
        return Check(question, "fair", "Perhaps.", text)
    if k == choice.table["k"][-1] and choice.table["wcss"][-1] > 0:
        return Check(question, "fair", "Perhaps.", f"More than {k} clusters were not tried.")
    if choice.evidence == "strong":
        return Check(question, "good", "Yes.", "No other number tried divides the rows as well.")
    text = f"The number {k} is a best guess, and {choice.runner_up or 'another'} may serve as well."
    return Check(question, "fair", "Perhaps.", text)


def handling(found: Analysis) -> Iterator[str]:
    """Where the clusters come from, and what became of the rows."""
    model, labels = found.model, found.labels
    if model is None:
        yield f"The clusters are those in the column {found.label}."
    elif found.request.model is not None:
        yield f"The clusters are those of an existing model of {plural(model.n_rows, 'row')}."
    if circular := [name for name in found.request.outcomes if name in found.features]:
        yield f"They were formed on {listed(circular)} too, so they are bound to differ in it."
    if model and (absent := model.k - len(labels.levels)):
        yield f"No row here falls in {absent:,} of its clusters."
    if model and found.recipe.missing == "partial" and found.columns["missing"].sum():
        yield "A row with a few values missing was placed by those it has."
    if left_out := found.frame.height - int(labels.counts[:-1].sum()):
        yield f"Left out for {_why_left_out(found)}: {plural(left_out, 'row')}."
    if found.n_outliers:
        far = plural(found.n_outliers, "row")
        yield f"Too extreme to shape the clusters, but counted in the nearest: {far}."


def _why_left_out(found: Analysis) -> str:
    cause = "missing values" if found.model else "having no label"
    return f"{cause} or no weight" if found.weights else cause


def treatment_lines(columns: pl.DataFrame) -> list[tuple[str, str, bool]]:
    """`Report.columns` in brief: columns that were treated alike, how, and whether used."""
    lines: dict[tuple[str, bool], list[str]] = {}
    for name, role, treatment, missing in columns["column", "role", "treatment", "missing"].rows():
        words = f"{treatment}; described only" if role == "described only" else treatment
        shown = name or "a column without a name"
        entry = f"{shown} ({missing:,} missing)" if missing else shown
        lines.setdefault((words, missing is not None), []).append(entry)
    return [(listed(names, _MOST_COLUMNS), *key) for key, names in lines.items()]
