"""What sets each cluster apart: its traits against the whole table's, or its topic in words."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._describe.outcomes import outcome_table
from polars_kmeans._features.feature import Feature
from polars_kmeans._report.analysis import Analysis, Curve
from polars_kmeans._view.variables import by_cluster, rounded, variables
from polars_kmeans.errors import ClusterError, listed

_TRAITS, _TRAITS_IF_WIDE, _WIDE = 3, 4, 10  # in a sentence; a wide profile has more traits than 10
_NOTABLE = 0.3  # standard deviations between two means
_MARKED = 0.5  # standard deviations from the other rows, to be called high or low
_BEYOND_CHANCE = 3  # standard errors
_APART = 0.5  # squared deviations: the next trait counts most against clusters nearer than this
_FAINT = 0.1  # of the best trait's merit: one with less is not worth its words
_MIDDLING = 0.3  # the worth of a trait in which the cluster is near the other rows
_VISIBLE = 0.1  # standard deviations from a level's overall share: 5 points, near a half
_NEARLY_ALWAYS, _MOSTLY, _RARELY = 0.95, 0.6, 0.2
_YES = "yes", "true"  # levels that go without saying
_EXAMPLES, _CANDIDATES = 3, 150  # of a topic
_LONGEST = 110  # letters of an example


class Phrase(NamedTuple):
    """Words, and any figures that bear them out."""

    words: str
    figures: str = ""

    def __str__(self) -> str:
        return f"{self.words} ({self.figures})" if self.figures else self.words


class Description(NamedTuple):
    """What the features say of a cluster, what the other columns add, and any topic."""

    traits: list[Phrase]
    also: list[Phrase]
    keywords: list[str]
    examples: list[str]

    @property
    def sentence(self) -> str:
        topic = _sentence("about ", self.keywords), _sentence("such as ", self.examples)
        return " ".join(filter(None, [_sentence("", self.traits), *topic]))

    @property
    def second_sentence(self) -> str:
        return _sentence("also ", self.also)

    @property
    def caption(self) -> str:
        """A few words to know the cluster by."""
        return ", ".join(self.keywords[:3] or [trait.words for trait in self.traits[:2]])


class Outcome:
    """One outcome's figures in words. `table` is its `outcome_table`."""

    def __init__(self, found: Analysis, name: str) -> None:
        self.table = outcome_table([found.group({name: found.request.outcomes[name]})])
        means = self.table["mean"].drop_nulls().to_numpy()
        if not len(means):
            raise ClusterError(
                f"Outcome {name!r} has no values in the labelled rows. Leave it out."
            )
        level, self.overall = self.table["level", "overall"].row(0)
        self.name = name if level is None or level.casefold() in _YES else f"{name} = {level}"
        self.is_rate, self._spread = level is not None, np.ptp(means) or abs(self.overall) or 1

    def text(self, value: float | None) -> str:
        """A rate or a mean, to as many digits as tell the clusters apart."""
        factor, unit = (100, "%") if self.is_rate else (1, "")
        return "unknown" if value is None else rounded(factor * value, factor * self._spread) + unit

    @property
    def summary(self) -> str:
        """The extremes go by their intervals, so that a handful of rows cannot lead."""
        known, overall = self.table.drop_nulls("low").to_dicts(), self.text(self.overall)
        top = max(known, key=lambda row: row["low"], default=None)
        bottom = min(known, key=lambda row: row["high"], default=None)
        if not (top and bottom and top["low"] > bottom["high"]):
            return f"{self.name} is {overall} overall, with no clear difference between clusters."
        ends = [f"{self.text(row['mean'])} in cluster {row['cluster']}" for row in (top, bottom)]
        said = f"{self.name} is {listed(ends)}, against {overall} overall."
        if not self.is_rate:
            return said
        rows = top["rows"] / self.table["rows"].sum()
        shares = f"{rows:.0%} of all rows, and {top['share']:.0%} of those with {self.name}"
        return f"{said} Cluster {top['cluster']} holds {shares}."


def _sentence(opening: str, items: Sequence[object]) -> str:
    text = opening + listed([*map(str, items)], len(items))
    return f"{text[0].upper()}{text[1:]}." if items else ""


def descriptions(found: Analysis) -> list[Description]:
    """One for each cluster, in order."""
    labels, ratings = found.labels, found.described.ratings
    own = _traits(found.profiles[0], ratings)
    others = _traits(found.profiles[1], ratings, labels.counts[:-1])
    peaks = [_peaks(curve) for curve in found.curves]
    topics = found.keywords
    keywords = [[]] * len(labels.levels) if topics is None else topics["keywords"].to_list()
    examples, described = _examples(found), []
    for code, words in enumerate(keywords):
        traits = [*own.get(code, []), *(each[code] for each in peaks if code in each)]
        if not traits and code not in examples:
            traits = [Phrase(_nothing_to_say(found))]
        described.append(Description(traits, others.get(code, []), words, examples.get(code, [])))
    return described


def _nothing_to_say(found: Analysis) -> str:
    if len(found.labels.levels) == 1:
        return "all rows"
    if found.embedding is not None:
        return "rows with similar vectors, which a column of text in the table would explain"
    return "no single column sets it apart from the others"


def _traits(
    table: pl.DataFrame | None, ratings: Mapping[str, Feature], rows: Array | None = None
) -> dict[int, list[Phrase]]:
    """The phrases of each cluster. Given the clusters' `rows`, only those beyond chance."""
    if table is None:
        return {}
    profile = _Profile(table)
    telling = profile.differing() if rows is None else profile.outstanding(rows)
    # A column that few rows use gives extreme scores, but says little of the clusters.
    explained = np.array([trait["explained"] or 0 for trait in profile.traits])
    worths = telling * np.where(profile.marked, 1, _MIDDLING) * explained
    count = _TRAITS_IF_WIDE if rows is None and len(profile.traits) > _WIDE else _TRAITS
    return {
        code: [profile.phrase(code, j, ratings) for j in profile.choose(code, worth, count)]
        for code, worth in enumerate(worths)
    }


class _Profile:
    """A profile as arrays by cluster and trait. A trait is an amount, or a level of a category."""

    def __init__(self, table: pl.DataFrame) -> None:
        k = table["cluster"].n_unique()
        z, self.values, self.texts, sizes = (
            table[name].to_numpy().reshape(k, -1) for name in ("z", "mean", "text", "size")
        )
        self.z, self.traits = np.nan_to_num(z), table.head(len(table) // k).to_dicts()
        self.shares = sizes[:, 0] / sizes[:, 0].sum()
        # A cluster's distance from the other rows is its z, over their share.
        self.rest = np.maximum(1 - self.shares, np.finfo(float).eps)
        self.marked = abs(self.z) >= _MARKED * self.rest[:, None]

    def differing(self) -> Array:
        """Where a cluster differs from some other one, by a difference that the texts show."""
        widest = np.maximum(self.z.max(axis=0) - self.z, self.z - self.z.min(axis=0))
        shows = (self.texts != self.texts[0]).any(axis=0) & ~np.isnan(self.values)
        # Of several levels, one that is rare says less than the one that is common in its place.
        names = [trait["column"] for trait in self.traits]
        _, column, counts = np.unique(names, return_inverse=True, return_counts=True)
        lead = np.where(counts[column] == 1, abs(self.z), self.z)
        is_amount = np.array([trait["level"] is None for trait in self.traits])
        return np.asarray((widest >= _NOTABLE) & shows & (is_amount | (lead >= _VISIBLE)))

    def outstanding(self, rows: Array) -> Array:
        """Where a cluster differs from all the other rows."""
        least = np.maximum(_NOTABLE * self.rest, _BEYOND_CHANCE * np.sqrt(self.rest / rows))
        return np.asarray(self.differing() & (abs(self.z) >= least[:, None]))

    def choose(self, code: int, worth: Array, count: int) -> list[int]:
        """Each next trait does most to part this cluster from those that are still alike."""
        squares, pairs = (self.z - self.z[code]) ** 2, np.sqrt(self.shares[code] * self.shares)
        apart, chosen = np.full((len(squares), 1), _APART), list[int]()
        alone = worth * (pairs @ np.log1p(squares / apart))
        worth = np.where(alone >= _FAINT * alone.max(), worth, 0)
        while worth.any() and len(chosen) < count:
            merits = (worth * (pairs @ np.log1p(squares / apart))).round(9)
            best = int(np.where(worth > 0, merits, -1).argmax())
            chosen.append(best)
            apart += squares[:, [best]]
            worth[best] = 0
        return chosen

    def phrase(self, code: int, j: int, ratings: Mapping[str, Feature]) -> Phrase:
        """One trait, with the cluster's figure beside the whole table's."""
        trait = self.traits[j]
        figures = f"{self.texts[code, j]}, against {trait['overall_text']} overall"
        if (level := trait["level"]) is not None:
            often = _how_often(self.values[code, j], trait)
            said = often if level.casefold() in _YES else f"{often} “{level}”"
            return Phrase(f"on {trait['column']}: {said}", figures)
        if rating := ratings.get(trait["column"]):
            mean, top = self.values[code, j], max(rating.numbers_by_word.values())
            figures = f"{mean:.1f} out of {top}, against {trait['overall']:.1f} overall"
            return Phrase(f"on {trait['column']}: {rating.word_for(mean).strip()}", figures)
        if trait["statistic"] == "circular mean":
            return Phrase(f"typical {trait['column']} {self.texts[code, j]}")
        if trait["statistic"] == "median":
            usual = f"{trait['overall_text']} overall" if trait["overall"] else "0 in a typical row"
            figures = f"typically {self.texts[code, j]}, against {usual}"
        return Phrase(f"{self._how_high(code, j)} {trait['column']}", figures)

    def _how_high(self, code: int, j: int) -> str:
        """High is above the whole table, and not among the lower half of the clusters."""
        value, overall = self.values[code, j], self.traits[j]["overall"]
        rivals = self.values[self.texts[:, j] != self.texts[code, j], j]
        above, below, others = (rivals < value).sum(), (rivals > value).sum(), len(self.z) - 1
        if others > 1 and others in (above, below):
            return "highest" if above else "lowest"
        if not below or (self.marked[code, j] and value > overall and above >= below):
            return "high"
        if not above or (self.marked[code, j] and value < overall and below >= above):
            return "low"
        return "middling"


def _how_often(share: float, trait: Mapping[str, Any]) -> str:
    if share in (0, 1):
        return "always" if share else "never"
    if share >= trait["overall"]:
        if share >= _NEARLY_ALWAYS:
            return "nearly always"
        return "mostly" if share >= _MOSTLY else "more often"
    return "rarely" if share <= _RARELY else "less often"


def _peaks(curve: Curve) -> dict[int, Phrase]:
    """Where each cluster's median curve is highest and lowest."""
    medians: dict[int, dict[str, float]] = {}
    for point in variables(curve.group.columns):
        for code, ranked in by_cluster(point, curve.group.labels).items():
            medians.setdefault(code, {})[point.name] = float(ranked.quantiles(0.5))
    rising = {code: sorted(at, key=at.__getitem__) for code, at in medians.items()}
    return {
        code: Phrase(f"a peak at {names[-1]} with a low at {names[0]}")
        for code, names in rising.items()
        if len({*medians[code].values()}) > 1
    }


def _examples(found: Analysis) -> dict[int, list[str]]:
    """Quotes that between them span each cluster of an embedding.

    Other reports name no row, as a page that is passed around should not unless it must.
    """
    if found.embedding is None or found.text is None:
        return {}
    (texts,), codes = found.text.columns, found.labels.codes
    rows = pl.DataFrame(
        {"code": codes, "text": texts.alias(""), "vector": found.embedding.alias("")}
    )
    rows = rows.drop_nulls().filter(pl.col("code") < len(found.labels.levels))
    shuffled = rows.with_row_index().select("index", "code", key=pl.struct("text", "vector").hash())
    drawn = shuffled.sort("key").filter(pl.int_range(pl.len()).over("code") < _CANDIDATES)
    examples = {}
    for (code,), own in rows[drawn["index"]].group_by("code"):
        vectors = np.column_stack([each.values for each in variables([own["vector"]])])
        chosen = own["text"].gather(_spanning(np.nan_to_num(vectors, posinf=0, neginf=0)))
        examples[code] = [_quoted(each, texts.name) for each in chosen.unique(maintain_order=True)]
    return examples


def _spanning(vectors: Array) -> list[int]:
    """Greedy medoids: each next row brings the others nearest to a chosen one."""
    products = vectors @ vectors.T
    lengths = products.diagonal()
    distances = np.sqrt(np.maximum(lengths + lengths[:, None] - 2 * products, 0))
    nearest, chosen = np.full(len(vectors), np.inf), []
    for _ in range(_EXAMPLES):
        chosen.append(int(np.minimum(distances, nearest).sum(axis=1).argmin()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return chosen


def _quoted(value: object, name: str) -> str:
    if not isinstance(value, str):
        return f"{name} {value}"
    text = " ".join(value.split())
    return f"“{text}”" if len(text) <= _LONGEST else f"“{text[: _LONGEST - 1]}…”"
