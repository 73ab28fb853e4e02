"""The Python that reproduces a report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from polars_kmeans._model.model import KMeansModel


def reproduction(
    model: KMeansModel,
    fitting: Mapping[str, object],
    given: Mapping[str, object],
    truth: str | None,
) -> str:
    """A script that expects the data in `df`."""
    whole = {**given, "truth": truth} if truth is not None else given
    lines = [
        "import polars as pl",
        "import polars_kmeans",
        "",
        f"# df is the table that was analysed. Polars was version {pl.__version__}.",
        "# columns holds the names and expressions that the report was given."
        if model._recipe.computed
        else f"columns = {list(model.features)!r}",
        f"model = df.cluster.fit(columns{_arguments({'k': model.k, **fitting})})",
        "labelled = df.cluster.predict(model)",
        f"report = df.cluster.report(columns{_arguments(whole)})",
    ]
    return "\n".join(lines)


def written(name: str, value: object) -> str:
    """An option as Python source. One that has none, such as a model, is left to a variable."""
    if isinstance(value, np.generic):
        value = value.item()
    return repr(value) if isinstance(value, str | int | float | list | tuple | None) else name


def _arguments(options: Mapping[str, object]) -> str:
    return "".join(f", {name}={written(name, value)}" for name, value in options.items())
