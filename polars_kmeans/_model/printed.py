"""How a model prints: a summary, the preparation, and centres that a person can read."""

from html import escape
from itertools import islice

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._model.fitted import EVIDENCE, Fitted, Model
from polars_kmeans._prepare.steps import CategoryWeights, Log, MissingCodes
from polars_kmeans.errors import listed, plural

_NAMED = 6  # columns on a line of the preparation
_MOST_LINES = 12  # of the preparation
_ACROSS = 6  # features; with `cluster` and `size`, Polars prints no more columns
_DOWN = 20  # features, where each has a row
_EVIDENCE_WORDS = {
    "strong": "strong, as the clusters are well separated",
    "weak": "weak, as the clusters overlap",
    "none": "none, as the rows form no natural groups, so the borders are a convention",
}


def as_text(model: Model) -> str:
    lines, table = _contents(model)
    with _config(model):
        return "\n  ".join(lines) + f"\n{table}"


def as_html(model: Model) -> str:
    lines, table = _contents(model)
    with _config(model):
        return f"<p>{'<br>'.join(map(escape, lines))}</p>{table._repr_html_()}"


def _is_turned(model: Model) -> bool:
    """Whether the features are too many to go across the page, and go down it instead."""
    return not model.by and len(model.recipe.encoding.features) > _ACROSS


def _config(model: Model) -> pl.Config:
    if not _is_turned(model):
        return pl.Config()
    return pl.Config(tbl_rows=_DOWN + 1, tbl_hide_column_data_types=True, tbl_width_chars=160)


def _contents(model: Model) -> tuple[list[str], pl.DataFrame]:
    logged = {name for run in model.runs for name in _logged(run)}
    table = model.table(lambda run: _columns(run, logged))
    if model.by:
        groups = f"{plural(len(model.keys), 'group')} by {', '.join(model.by)}"
        return [f"GroupedModel: {groups}.", *_evidence(model)], table
    (fitted,) = model.runs
    lines = [_summary(fitted), *_evidence(model), *_preparation(fitted)]
    if _is_turned(model):
        order, n_features = _most_telling(fitted), table.width - 2
        if n_features > _DOWN:
            lines.append(f"Of {n_features:,} features, the {_DOWN} that differ most are shown.")
        table = _turned(table[:, [0, 1, *(2 + order[:_DOWN]).tolist()]])
    return lines, table


def _summary(fitted: Fitted) -> str:
    found = fitted.statistics
    wcss, total_ss = found.wcss.sum(), found.total_ss[0]
    clusters, rows = plural(fitted.assigner.ks[0], "cluster"), plural(found.n_rows[0], "row")
    text = f"KMeansModel: {clusters} of {rows}"
    if found.n_missing[0]:
        text += f" ({found.n_missing[0]:,} left out)"
    if found.n_outliers[0]:
        text += f", {found.n_outliers[0]:,} set aside as outliers"
    explained = 1 - wcss / total_ss if total_ss else 0.0
    text += f", {fitted.recipe.metric}. WCSS {wcss:.6g}, {explained:.1%} explained."
    if found.sample_size[0]:
        text += f" Searched on {found.sample_size[0]:,} rows."
    if not found.converged[0]:
        text += " Not converged."
    return text


def _evidence(model: Model) -> list[str]:
    """A line if k was chosen for the user."""
    counts = np.bincount(model.statistic("evidence"), minlength=len(EVIDENCE))
    found = {word: count for word, count in zip(EVIDENCE, counts, strict=True) if word and count}
    if model.by:
        told = [f"{word} in {plural(count, 'group')}" for word, count in reversed(found.items())]
    else:
        told = [_EVIDENCE_WORDS[word] for word in found]
    return [f"Evidence for k: {listed(told)}."] if told else []


def _preparation(fitted: Fitted) -> list[str]:
    """A line for each treatment, with its columns. The weighted categories share one line."""
    weights, preparation = _category_weights(fitted), fitted.recipe.preparation()
    others = preparation.filter(~pl.col("column").is_in([*weights.keys() - _erased(fitted)]))
    grouped = others.group_by("treatment", maintain_order=True).agg("column")
    lines = []
    for words, columns in grouped.head(_MOST_LINES).rows():
        names = [name or '""' for name in columns]
        lines.append(f"{listed(names, _NAMED)}: {words}")
    if weights:
        heaviest_first = sorted(weights, key=lambda name: -weights[name])
        each = [f"{name} {weights[name]:.1f}" for name in heaviest_first]
        lines.append(f"weighted by their relation to the other columns: {listed(each, _DOWN)}")
    if grouped.height > _MOST_LINES:
        lines.append("... and more in `preparation`")
    return lines


def _category_weights(fitted: Fitted) -> dict[str, float]:
    if not (step := fitted.recipe.find(CategoryWeights)):
        return {}
    pairs = zip(fitted.recipe.encoding.owners, step.weight[0].tolist(), strict=True)
    return {feature.name: weight for feature, weight in pairs if weight}


def _erased(fitted: Fitted) -> set[str]:
    """The features in which some value is taken as missing."""
    codes, owners = fitted.recipe.find(MissingCodes), enumerate(fitted.recipe.encoding.owners)
    return {f.name for j, f in owners if f.missing_words or (codes and len(codes.of_column(j)))}


def _logged(fitted: Fitted) -> set[str]:
    """The features under a logarithm, whose centre is a typical value and not the mean."""
    if not (log := fitted.recipe.find(Log)):
        return set()
    return {fitted.recipe.encoding.owners[j].name for j in np.flatnonzero(log.knee.any(axis=0))}


def _columns(fitted: Fitted, logged: set[str]) -> list[pl.Series]:
    """The sizes, and one column for each feature."""
    columns = [pl.Series("size", fitted.statistics.sizes.ravel())]
    restored = iter(fitted.recipe.restore(fitted.assigner.centers))
    for feature in fitted.recipe.encoding.features:
        if feature.kind == "category":
            shares = pl.DataFrame([*islice(restored, feature.width)]).to_numpy()
            columns.append(
                pl.Series(feature.name, [_leading(feature.levels, row) for row in shares])
            )
        elif feature.kind == "rating":
            said = [mean and f"{mean:.1f} ({feature.word_for(mean)})" for mean in next(restored)]
            columns.append(pl.Series(feature.name, said, pl.String))
        elif feature.words:
            said = [None if share is None else f"{share:.0%} yes" for share in next(restored)]
            columns.append(pl.Series(feature.name, said, pl.String))
        elif feature.name in logged:
            columns.append(next(restored).alias(f"typical {feature.name}"))
        else:
            columns.append(next(restored))
    return columns


def _leading(levels: tuple[str, ...], shares: Array) -> str | None:
    if np.isnan(shares).any():
        return None
    return f"{levels[shares.argmax()]} ({shares.max():.0%})"


def _most_telling(fitted: Fitted) -> Array:
    """The features in order of their share in the sum of squares between the clusters."""
    centers, sizes = fitted.assigner.centers[0], fitted.statistics.sizes[0]
    between = sizes @ (centers - np.average(centers, axis=0, weights=sizes)) ** 2
    by_feature = [between[own].sum() for own in fitted.recipe.encoding.slices]
    return np.argsort(np.negative(by_feature), kind="stable")


def _turned(table: pl.DataFrame) -> pl.DataFrame:
    """A table with a column for each cluster."""
    labels, *columns = table
    cells = {"cluster": [column.name for column in columns]}
    for row, label in enumerate(labels):
        cells[f"{label} "] = [_cell(column[row]) for column in columns]
    return pl.DataFrame(cells)


def _cell(value: object) -> str:
    if isinstance(value, pl.Series):
        return f"{len(value):,} numbers"
    if isinstance(value, int | float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{round(value, 12) + 0:.4g}"
    return str(value)
