"""Example rows, which alone can say what a cluster of embeddings is about."""

import polars as pl

from polars_kmeans._data.frames import literal
from polars_kmeans._describe.examples import examples, least_of_each
from polars_kmeans._evaluate.sentences import listed
from polars_kmeans._report.clustering import Clustering

_EXAMPLES, _MOST_COLUMNS = 3, 6
_LONGEST = 90  # letters of a value


def example_rows(found: Clustering) -> pl.DataFrame:
    """The rows nearest each centre. Without centres, those that lie best inside their cluster."""
    if found.model:
        return examples(found.frame, found.model, _EXAMPLES, found.label)
    scored = found.frame.with_columns(found.silhouettes)
    return least_of_each(scored, [found.label], -literal(found.silhouettes.name), _EXAMPLES)


def shown_examples(found: Clustering, rows: pl.DataFrame) -> pl.DataFrame | None:
    """Their cluster, then their other columns in brief, from the one with most text.

    Other reports name no row, as a page that is passed around should not unless it must.
    """
    own = [v for v in rows if v.name in found.frame.columns and v.name != found.label]
    plain = [values for values in own if not values.dtype.is_nested() and values.count()]
    if not (found.is_embedded and plain):
        return None
    plain.sort(key=lambda values: (values.name in found.features, -_letters(values)))
    texts = (pl.Series(v.name, map(_brief, v), pl.String) for v in plain[:_MOST_COLUMNS])
    return pl.DataFrame([rows.get_column(found.label), *texts])


def quoted_examples(found: Clustering, table: pl.DataFrame) -> dict[object, str]:
    """A sentence for each cluster, from the first column that is `shown`."""
    name, said = table.columns[1], dict[object, dict[str, None]]()
    is_text = not found.frame.schema[name].is_numeric()
    for cluster, text, *_ in table.iter_rows():
        if text:
            said.setdefault(cluster, {})[f"“{text}”" if is_text else f"{name} {text}"] = None
    return {cluster: f"Such as {listed([*texts])}." for cluster, texts in said.items()}


def _letters(values: pl.Series) -> int:
    return sum(len(each) for each in values if isinstance(each, str))


def _brief(value: object) -> str:
    text = f"{value:.10g}" if isinstance(value, float) else "" if value is None else str(value)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
