"""What was done to the data, in sentences and as a short table."""

from typing import NamedTuple

import polars as pl

from polars_kmeans._data.frames import unclaimed
from polars_kmeans._model.model import with_predictions
from polars_kmeans._report.clustering import Clustering
from polars_kmeans._report.findings import counted

_MOST_NAMED = 30  # columns on a line of the table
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


def handling(found: Clustering, clusters: pl.DataFrame, columns: pl.DataFrame) -> Handling:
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


def _origin(found: Clustering) -> str:
    columns = counted(len(found.features), "column")
    if found.model is None:
        return f"The clusters are those in the column {found.label}, compared here on {columns}."
    if found.request.model is None:
        return f"Rows that are alike in {columns} were put together, by k-means."
    fitted = counted(found.model.n_rows, "row")
    return f"The clusters are those of an existing model, fitted on {columns} of {fitted}."


def _sizes(found: Clustering, clusters: pl.DataFrame) -> list[str]:
    absent = found.model.k - len(clusters) if found.model else 0
    return [
        "Limits on their sizes moved some rows from the nearest cluster." * found.is_limited,
        f"No row here falls in {absent:,} of its clusters." * (absent > 0),
    ]


def _rows(found: Clustering, labelled: int, columns: pl.DataFrame) -> list[str]:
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


def _n_outliers(found: Clustering) -> int:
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
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
