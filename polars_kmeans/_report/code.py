"""The Python that reproduces a report."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from polars_kmeans._report.clustering import Clustering


def reproduction(found: Clustering) -> str:
    """A script that expects the data in `df`."""
    request, names = found.request, [*found.features]
    lines = ["import polars as pl", "import polars_kmeans", ""]
    lines += [f"# df is the table that was analysed. Polars was version {pl.__version__}."]
    if request.model is not None:
        lines += ["labelled = df.cluster.predict(model)"]
        return "\n".join([*lines, f"report = df.cluster.report({_arguments(request.given)[2:]})"])
    if found.recipe.computed:
        lines += ["# columns holds the names and expressions that the report was given."]
    else:
        lines += [f"columns = {names!r}"]
    if found.model is not None:
        fitting = _arguments({"k": found.model.k, **request.fitting})
        lines += [
            f"model = df.cluster.fit(columns{fitting})",
            "labelled = df.cluster.predict(model)",
        ]
    return "\n".join([*lines, f"report = df.cluster.report(columns{_arguments(request.given)})"])


def written(name: str, value: object) -> str:
    """An option as Python source. One that has none, such as a model, is left to a variable."""
    if isinstance(value, np.generic):
        value = value.item()
    return (
        repr(value) if isinstance(value, str | int | float | list | tuple | dict | None) else name
    )


def _arguments(options: Mapping[str, object]) -> str:
    return "".join(f", {name}={written(name, value)}" for name, value in options.items())
