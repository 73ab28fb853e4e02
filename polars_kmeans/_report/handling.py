"""What was done to the data, in sentences."""

import polars as pl

from polars_kmeans._report.clustering import Clustering
from polars_kmeans._report.findings import counted


def handling(found: Clustering, clusters: pl.DataFrame) -> list[str]:
    """Where the clusters come from, and which rows count."""
    request, model = found.request, found.model
    left_out = found.frame.height - int(clusters["rows"].sum())
    cause = "no label" if model is None else "missing values"
    weights = request.options.weights
    said = [
        _origin(found),
        f"Left out for {cause}{' or no weight' * bool(weights)}: {counted(left_out, 'row')}."
        if left_out
        else "No row was left out.",
        f"Rows count by their {weights}, also in the shares and profiles." * bool(weights),
        "The values were not scaled, so a column with a wider spread counts for more."
        * (found.recipe.scale == "none" and len(found.features) > 1),
    ]
    if model and model.sample_size:
        said += [f"The search ran on a sample of {counted(model.sample_size, 'row')}."]
    return [sentence for sentence in said if sentence]


def _origin(found: Clustering) -> str:
    columns = counted(len(found.features), "column")
    if found.model is None:
        return f"The clusters are those in the column {found.label}, compared here on {columns}."
    if found.request.model is None:
        return f"k-means put rows together that are alike in {columns}."
    fitted = counted(found.model.n_rows, "row")
    return f"The clusters are those of an existing model, fitted on {columns} of {fitted}."
