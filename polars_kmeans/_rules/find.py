"""From a labelled frame to its rules: rank the columns, learn a tree, and round its cuts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import Column, literal
from polars_kmeans._data.sampling import by_label, equal_runs
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.select import Columns, Inputs, Selection, select
from polars_kmeans._features.text import rating_strengths
from polars_kmeans._model.model import KMeansModel, check_model
from polars_kmeans._prepare.recipe import Recipe
from polars_kmeans._prepare.steps import MissingCodes
from polars_kmeans._rules import cuts
from polars_kmeans._rules.decision_tree import Tree, learn_tree
from polars_kmeans._rules.rules import Path, Rules, Subject, leaf_of, rule_text
from polars_kmeans._view.labelled import Coded, Labelled, is_categorical
from polars_kmeans.errors import ClusterError, check_count, warn

LEAVES_PER_CLUSTER = 2  # few enough to read, and most of what a larger tree would gain
MOST_LEAVES = 1_000
_WORTH_READING = 0.01  # of an average cluster: by default, a rule must put more rows right
SAMPLE_ROWS = 20_000  # place a threshold to a hundredth of a percent; their ranks fit in 16 bits
SAMPLE_VALUES = 2_000_000  # a wide table gets fewer rows,
FEWEST_ROWS = 8_000  # down to these
_WEIGHT_BITS = 24  # weights become whole numbers, whose sums do not depend on their order
_FEW_NULLS = 0.05  # of every cluster: they then say nothing about any, and would clutter all rules


class LabelledRows(NamedTuple):
    """The rows that have a label and a weight above 0."""

    subjects: list[Subject]
    values: pl.DataFrame  # a column for each subject
    clusters: Coded
    weights: Array


class RuleSample(NamedTuple):
    """Distinct rows in the order of their hashes. A row's weight includes that of its copies."""

    rows: Array
    labels: Array
    weights: Array


def find_rules(
    frame: pl.LazyFrame,
    columns: Columns = (),
    label: str | None = None,
    model: KMeansModel | None = None,
    max_leaves: int | None = None,
    weights: str | None = None,
) -> Rules:
    """The verb `rules`."""
    if max_leaves is not None:
        check_count("max_leaves", max_leaves)
    rows = _read_rows(frame, columns, label, model, weights)
    k = len(rows.clusters.levels)
    n_leaves = _n_leaves(max_leaves, k)
    sample = _sample(rows, min(max(SAMPLE_VALUES // len(rows.subjects), FEWEST_ROWS), SAMPLE_ROWS))
    rows = _settled(rows, sample)
    leaves = _learn(rows, sample, n_leaves, 0 if max_leaves else _WORTH_READING / k)
    paths, labels = [path for path, _ in leaves], np.array([label for _, label in leaves])
    if len(omitted := np.setdiff1d(range(k), labels)):
        warn(
            f"There is no rule for {rows.clusters.decode(omitted).to_list()}: in these columns, "
            "the rows of other clusters have the same values. Name the columns that were "
            "clustered on."
        )
    reached, kept = _counted(rows, paths, labels)
    table = {
        "cluster": rows.clusters.decode(labels),
        "rule": [*map(rule_text, paths)],
        "rows": reached.astype(rows.weights.dtype),
        "purity": kept / reached,
    }
    return Rules(float(kept.sum() / reached.sum()), paths, pl.DataFrame(table), label or "cluster")


def _n_leaves(max_leaves: int | None, k: int) -> int:
    if max_leaves is None:
        return min(LEAVES_PER_CLUSTER * k, MOST_LEAVES)
    if not k <= max_leaves <= MOST_LEAVES:
        raise ClusterError(
            f"`max_leaves` is {max_leaves:,}, and each of the {k:,} clusters needs a rule. "
            f"Use a number from {k:,} to {MOST_LEAVES:,}."
        )
    return int(max_leaves)


def _read_rows(
    frame: pl.LazyFrame,
    columns: Columns,
    label: str | None,
    model: KMeansModel | None,
    weights: str | None,
) -> LabelledRows:
    """A model supplies the columns and the labels that are not given."""
    if model is not None:
        check_model(model)
        model._recipe.inputs(frame)
        columns = columns or (*_sources(model, frame.collect_schema()),)
    name = "cluster" if label is None else label
    source = Labelled(frame, name, weights=weights, model=model, relabel=label is None)
    selection = _selection(frame, columns, source.taken)
    subjects = [*_subjects(frame, selection, _missing_codes(model._recipe) if model else {})]
    (group,) = source.collect({f"subject {j}": each.expr() for j, each in enumerate(subjects)})
    group = group.labelled()
    _check_finite(subjects, group.columns)
    amounts = group.labels.weights
    amounts = np.ones(len(group.labels.codes), np.int64) if amounts is None else amounts
    return LabelledRows(subjects, pl.DataFrame(group.columns), group.labels, amounts)


def _selection(frame: pl.LazyFrame, columns: Columns, taken: list[str]) -> Selection:
    """As in a fit, categories count by default if they are most of the usable columns."""
    if not columns:
        usable = Inputs.select(frame, (), keys=taken).selection
        if 2 * sum(map(is_categorical, usable.schema.dtypes())) > len(usable.schema):
            return usable
    return select(frame, columns, exclude=taken)


def _sources(model: KMeansModel, schema: pl.Schema) -> Iterator[Column]:
    """The columns that a model reads. People know `income`, and not its logarithm."""
    for name, column in zip(model.features, model._recipe.columns, strict=True):
        if roots := literal(column).meta.root_names():
            yield from roots
        else:  # a selector names none
            yield name if name in schema else column


def _missing_codes(recipe: Recipe) -> dict[str, tuple[Any, ...]]:
    """For each column that a model reads as it is, the values that stand for a missing one."""
    step = recipe.find(MissingCodes)
    found: dict[str, tuple[Any, ...]] = {}
    for feature, own in zip(recipe.encoding.features, recipe.encoding.slices, strict=True):
        if feature.missing_words:
            found[feature.name] = tuple(feature.missing_words)
        elif step and len(codes := step.of_column(own.start)):
            found[feature.name] = tuple(feature.decode(codes[:, None])[0])
    return {name: codes for name, codes in found.items() if name not in recipe.computed}


def _subjects(
    frame: pl.LazyFrame, selection: Selection, missing_codes: dict[str, tuple[Any, ...]]
) -> Iterator[Subject]:
    for name, column in selection.columns.items():
        dtype = selection.schema[name]
        feature = Feature.of(name, dtype)
        if isinstance(dtype, pl.List):
            longest = frame.select(literal(column).list.len().max()).collect().item()
            feature = replace(feature, size=longest or 1)
        if isinstance(dtype, pl.Array | pl.List):
            for element, part in enumerate(feature.names):
                yield Subject(part, column, cast(pl.DataType, dtype.inner), element)
        else:
            listed = missing_codes.get(name, ()) if isinstance(column, str) else ()
            yield Subject(name, column, dtype, missing_codes=listed)


def _check_finite(subjects: list[Subject], values: list[pl.Series]) -> None:
    for subject, column in zip(subjects, values, strict=True):
        if column.dtype.is_float() and column.is_infinite().any():
            raise ClusterError(
                f"Column {subject.name!r} holds an infinity. Filter those rows out, or replace "
                "the value with null."
            )


def _sample(rows: LabelledRows, size: int) -> RuleSample:
    """Each cluster's share of the distinct rows, and enough of a small one."""
    hashes = rows.values.with_columns(label=rows.clusters.codes).hash_rows().to_numpy()
    order, firsts = equal_runs(hashes, np.empty((len(hashes), 0)))
    whole = np.ceil(np.ldexp(rows.weights, _WEIGHT_BITS - np.frexp(rows.weights.max())[1]))
    totals = np.add.reduceat(whole[order].astype(np.int64), firsts).astype(float)
    distinct = order[firsts]
    labels = rows.clusters.codes[distinct]
    kept, weights = by_label(hashes[distinct], labels, size, totals)
    return RuleSample(distinct[kept], labels[kept], weights.round())


def _settled(rows: LabelledRows, sample: RuleSample) -> LabelledRows:
    """The rows once each subject knows its levels or answers, and any stand-in for its nulls."""
    subjects, columns = [], []
    for subject, values in zip(rows.subjects, rows.values, strict=True):
        if cuts.is_category(values):
            subject = _with_levels(subject, values)
        if subject.answers:
            values = values.replace_strict(subject.answers, default=None)
        if values.has_nulls() and (stand_in := _stand_in(values[sample.rows], sample)) is not None:
            subject = replace(subject, stand_in=stand_in)
            values = values.fill_null(pl.lit(stand_in))
        subjects.append(subject)
        columns.append(values)
    return rows._replace(subjects=subjects, values=pl.DataFrame(columns))


def _with_levels(subject: Subject, values: pl.Series) -> Subject:
    """Worded ratings keep their order, and an answer such as "Don't know" is missing."""
    levels = values.unique().drop_nulls()
    if len(levels) > cuts.MOST_LEVELS:
        return subject
    strengths = rating_strengths(levels) if levels.dtype == pl.String else None
    if strengths is None:
        return replace(subject, levels=frozenset(levels))
    steps = sorted({*strengths.values()})
    answers = {answer: steps.index(strength) + 1 for answer, strength in strengths.items()}
    no_answers = sorted({*levels} - {*answers})
    return replace(subject, answers=answers, missing_codes=(*subject.missing_codes, *no_answers))


def _stand_in(values: pl.Series, sample: RuleSample) -> Any:
    """If nulls are few, a typical value of the cluster that has most of them. Otherwise None."""
    nulls = np.bincount(sample.labels, sample.weights * values.is_null().to_numpy())
    if (nulls > _FEW_NULLS * np.bincount(sample.labels, sample.weights)).any():
        return None
    rows = pl.DataFrame({"value": values, "weight": sample.weights})
    home = rows.filter(sample.labels == nulls.argmax()).drop_nulls()
    distinct, weights = home.group_by("value").sum().sort("value")
    if cuts.is_category(values):
        return distinct[int(weights.to_numpy().argmax())]
    below = weights.to_numpy().cumsum()
    middle = distinct[below.searchsorted(below[-1] * np.array([0.4, 0.6]))]
    if middle[0] == middle[1]:
        return middle[0]
    if values.dtype.is_temporal():
        return cuts.round_time(middle)
    return cuts.round_number(middle, span=0)


def _learn(
    rows: LabelledRows, sample: RuleSample, n_leaves: int, least_gain: float
) -> list[tuple[Path, int]]:
    """The path to each leaf of a tree with simple cuts, and its label, from left to right."""
    ranked = [
        ranking
        for subject, values in zip(rows.subjects, rows.values, strict=True)
        for ranking in cuts.rankings(
            subject, values[sample.rows], values.has_nulls(), sample.labels, sample.weights
        )
    ]
    ranks = np.array([ranking.ranks for ranking in ranked], np.uint16)
    tree = learn_tree(ranks, sample.labels, sample.weights, n_leaves)
    weights = tree.anchored_weights()
    sides: dict[int, cuts.Sides] = {}  # by a node's low child, as pruning moves the node itself
    for node, reaching in tree.walk():
        if not tree.is_leaf(node):
            column, _, low, _, _ = tree.nodes[node].tolist()
            sides[low] = ranked[column].simplify(tree, node, *tree.stakes(node, reaching, weights))
    tree.prune(n_leaves, least_gain * sample.weights.sum())
    return [*_leaves(tree, sides)]


def _leaves(tree: Tree, sides: dict[int, cuts.Sides]) -> Iterator[tuple[Path, int]]:
    waiting: list[tuple[int, Path]] = [(0, ())]
    while waiting:
        node, path = waiting.pop()
        _, _, low, high, label = tree.nodes[node].tolist()
        if tree.is_leaf(node):
            yield path, label
        else:
            below, above = sides[low]
            waiting += [(high, (*path, above)), (low, (*path, below))]


def _counted(rows: LabelledRows, paths: list[Path], labels: Array) -> tuple[Array, Array]:
    """The weight that reaches each leaf, and the part of it that has the leaf's label."""
    leaf = leaf_of(paths, lambda subject: pl.nth(rows.subjects.index(subject)))
    at = rows.values.lazy().select(leaf).collect().to_series().to_numpy()
    agrees = labels[at] == rows.clusters.codes
    # Fractions are added from the smallest, so that the order of the rows cannot show.
    order = rows.weights.argsort() if rows.weights.dtype == float else slice(None)
    at, weights = at[order], rows.weights[order]
    return np.bincount(at, weights), np.bincount(at, weights * agrees[order])
