"""How far to trust the clusters, and what was done to the data, for a reader new to the method."""

from typing import Literal, NamedTuple, cast

import polars as pl

from polars_kmeans._choose_k.recommendation import GOOD_SILHOUETTE, Evidence
from polars_kmeans._data.frames import unclaimed
from polars_kmeans._model.model import with_predictions
from polars_kmeans._report.analysis import Analysis
from polars_kmeans._report.sentences import listed

Grade = Literal["good", "fair", "poor"]

_POOR_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's "no substantial structure"
_TOUCHING = 0.5  # of the best silhouette: the two halves of a cut group fall below it
_MOST_NAMED = 5  # clusters in a sentence
_SEPARATION: dict[Evidence, tuple[Grade, str]] = {
    "strong": ("good", "Yes. They are well separated, and few rows lie between them."),
    "weak": ("fair", "Partly. They overlap, so a row near a border could belong to either side."),
    "none": ("poor", "No. Data without any groups would divide just as well."),
}
_VERDICTS: dict[Grade, str] = {
    "good": "These clusters are distinct, and can be relied on.",
    "fair": "These clusters are a useful summary, but their borders are not sharp.",
    "poor": "Treat these clusters as a rough guide only.",
}


class Check(NamedTuple):
    question: str
    grade: Grade
    answer: str


class Findings(NamedTuple):
    title: str
    verdict: Check
    checks: list[Check]


def findings(found: Analysis, clusters: pl.DataFrame) -> Findings:
    """The head of the page."""
    k, rows = len(clusters), counted(int(clusters["rows"].sum()), "row")
    if k == 1:
        text = "All rows are in one cluster, so there is nothing to compare."
        return Findings(f"1 cluster in {rows}", Check("", "poor", text), [])
    if found.is_limited:
        return Findings(f"{k:,} clusters of limited size in {rows}", _limited(found), [])
    separation, stability = _separation(found, clusters), _stability(found, clusters)
    checks = [check for check in (separation, stability, _number(found, k)) if check]
    if found.evidence == "none":
        text = (
            f"The rows look like one lump. These {k} segments are still a useful way to divide "
            "it, but their borders are a convenience, and not a discovery."
        )
        return Findings(
            f"{k} segments of {rows}, with no natural clusters", Check("", "poor", text), checks
        )
    grade = max((check.grade for check in (separation, stability) if check), key=[*_VERDICTS].index)
    text = _VERDICTS[grade]
    if stability and stability.grade != "good" and separation.grade == "good":
        text = "These clusters are distinct in this table, but not all of them are confirmed."
    return Findings(f"{k:,} clusters in {rows}", Check("", grade, text), checks)


def counted(number: int, noun: str) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _limited(found: Analysis) -> Check:
    weights = found.request.options.weights
    measure = "number of rows" if weights is None else f"total {weights}"
    text = (
        f"Each cluster was made as compact as a limit on its {measure} allows. The borders follow "
        "from that limit, and need not be gaps in the data."
    )
    return Check("", "fair", text)


def _separation(found: Analysis, clusters: pl.DataFrame) -> Check:
    question = "Are they distinct groups?"
    widths = clusters["silhouette"]
    halves = (widths < _TOUCHING * cast(float, widths.max() or 0)).sum() >= 2
    if found.evidence == "strong" and halves:
        return Check(question, "fair", "Partly. Some stand well apart, and others touch.")
    if found.evidence:
        return Check(question, *_SEPARATION[found.evidence])
    width = (widths * clusters["share"]).sum()
    if width < _POOR_SILHOUETTE:
        return Check(
            question, "poor", "Hardly. Many rows are as near another cluster as their own."
        )
    return Check(question, *_SEPARATION["strong" if width >= GOOD_SILHOUETTE else "weak"])


def _stability(found: Analysis, clusters: pl.DataFrame) -> Check | None:
    question = "Would other rows give the same ones?"
    doubtful, fair, small = (
        clusters.filter(verdict=verdict)
        for verdict in ("doubtful", "fairly stable", "too small to judge")
    )
    faults = [
        _said(doubtful, "often broke up or merged with another"),
        _said(fair, "came back, but with some change of members"),
        _said(small, "had too few rows to judge"),
    ]
    unsure = pl.concat([doubtful, small])["share"].sum()
    grade: Grade = "poor" if unsure > 0.5 else "fair"
    if found.stability is None and found.model:
        return Check(question, grade, "That was not checked, as they are so many.")
    if found.stability is None:
        return Check(question, grade, faults[-1]) if len(small) else None
    if not any(faults):
        return Check(
            question, "good", "Yes. Each came back when the rows were drawn again at random."
        )
    answer = " ".join(["The rows were drawn again at random.", *filter(None, faults)])
    return Check(question, grade, answer)


def _said(clusters: pl.DataFrame, predicate: str) -> str:
    names = [str(name) for name in clusters["cluster"]]
    if len(names) > _MOST_NAMED:
        return f"{len(names):,} clusters {predicate}."
    return f"Cluster{'s' * (len(names) > 1)} {listed(names)} {predicate}." * bool(names)


def _number(found: Analysis, k: int) -> Check | None:
    question, choice = f"Why {k}?", found.choice
    if choice is None:
        return None
    if isinstance(found.request.k, str) and k != choice.best_split:
        return Check(question, "fair", "The limits on their sizes call for it.")
    tried = choice.table["k"].to_list()
    if isinstance(found.request.k, str):
        best = f"Of the numbers from {max(tried[0], 2)} to {tried[-1]}, it divides the rows best."
        if k == tried[-1] and choice.table["wcss"][-1] > 0:
            return Check(question, "fair", f"{best} A larger number, not tried, might do better.")
        if choice.evidence == "strong":
            return Check(question, "good", best)
        return Check(question, "fair", f"{best} With no sharp borders, another may serve as well.")
    if choice.best_split == k:
        return Check(question, "good", "It was asked for, and the data agree.")
    return Check(
        question, "fair", f"It was asked for. The data divide best into {choice.best_split}."
    )


_MOST_COLUMNS = 30  # columns on a line of the table
# Words of `model.preparation`, and what a reader needs to know of them.
_MEANINGS = {
    "standardised": "Standardised columns count alike, whatever their units.",
    "z-scored": "Z-scored columns count alike, whatever their units.",
    "logarithm": "A logarithm keeps a few large values from deciding everything.",
    "decorrelated": "Decorrelated columns that say the same thing do not count twice.",
}


class Handling(NamedTuple):
    sentences: list[str]
    treatments: list[tuple[str, str, bool]]  # columns, what was done, and whether they were used
    meanings: list[str]


def handling(found: Analysis, clusters: pl.DataFrame, columns: pl.DataFrame) -> Handling:
    """`columns` is `Report.columns`."""
    told = [
        _origin(found),
        *_sizes(found, clusters),
        *_rows(found, int(clusters["rows"].sum()), columns),
    ]
    done = columns.filter(pl.col("missing").is_not_null())["treatment"].str.join().item()
    meanings = [meaning for word, meaning in _MEANINGS.items() if word in done]
    if found.recipe.scale == "none" and len(found.features) > 1:
        meanings += ["Nothing was scaled, so a column with a wider spread counts for more."]
    return Handling([*filter(None, told)], _treatments(columns), meanings)


def _origin(found: Analysis) -> str:
    columns = counted(len(found.features), "column")
    if found.model is None:
        return f"The clusters are those in the column {found.label}, compared here on {columns}."
    if found.request.model is None:
        return f"Rows that are alike in {columns} were put together, by k-means."
    fitted = counted(found.model.n_rows, "row")
    return f"The clusters are those of an existing model, fitted on {columns} of {fitted}."


def _sizes(found: Analysis, clusters: pl.DataFrame) -> list[str]:
    absent = found.model.k - len(clusters) if found.model else 0
    return [
        "Limits on their sizes moved some rows from the nearest cluster." * found.is_limited,
        f"No row here falls in {absent:,} of its clusters." * (absent > 0),
    ]


def _rows(found: Analysis, labelled: int, columns: pl.DataFrame) -> list[str]:
    model, weights = found.model, found.request.options.weights
    left_out, outliers = found.frame.height - labelled, _n_outliers(found)
    cause = ("missing values" if model else "no label") + " or no weight" * bool(weights)
    has_gaps = model and found.recipe.missing == "partial" and columns["missing"].sum()
    return [
        "A row with a few values missing was placed by those it has." * bool(has_gaps),
        f"Left out for {cause}: {counted(left_out, 'row')}."
        if left_out
        else "No row was left out.",
        f"Set aside as outliers: {counted(outliers, 'row')}. An outlier has its nearest cluster, "
        "but no say in where the clusters lie." * (outliers > 0),
        f"Rows count by their {weights}, also in the shares and profiles." * bool(weights),
    ]


def _n_outliers(found: Analysis) -> int:
    if (model := found.request.model) is None:
        return found.model.n_outliers if found.model else 0
    name = unclaimed("label", found.frame.columns)
    return int(with_predictions(found.frame, model, name, flags=True)[f"{name}_outlier"].sum())


def _treatments(columns: pl.DataFrame) -> list[tuple[str, str, bool]]:
    """Columns that were treated alike share a line."""
    lines: dict[tuple[str, bool], list[str]] = {}
    for name, role, treatment, missing in columns["column", "role", "treatment", "missing"].rows():
        words = treatment + "; described below" * (role == "described only")
        gaps = f" ({missing:,} missing)" if missing else ""
        lines.setdefault((words, missing is not None), []).append((name or "(no name)") + gaps)
    return [(_some(names), *key) for key, names in lines.items()]


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_COLUMNS
    return ", ".join(names[:_MOST_COLUMNS]) + f" and {more:,} more" * (more > 0)
