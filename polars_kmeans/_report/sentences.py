"""What sets each cluster apart, in plain sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_kmeans._data.blocks import Array
from polars_kmeans._data.frames import literal
from polars_kmeans._describe.examples import examples, least_of_each
from polars_kmeans._report.analysis import Analysis
from polars_kmeans._view.labelled import Coded

_MOST_TRAITS = 3
_NOTABLE = 0.3  # standard deviations between two means
_MARKED = 0.5  # standard deviations from the other rows, to be called high or low
_BEYOND_CHANCE = 3  # standard errors
_APART = 0.5  # squared deviations: the next trait counts most against clusters nearer than this
_ECHO = 0.3  # the worth of a trait that ranks the clusters just as one already told does
_FAINT = 0.1  # of the best trait's merit: one with less is not worth its words
_MOSTLY = 0.6
_MIDDLING = 0.3  # the worth of a trait in which the cluster lies between others


class Phrase(NamedTuple):
    """Words, and any figures that bear them out. A sentence is a list of these."""

    words: str
    figures: str = ""

    def __str__(self) -> str:
        return f"{self.words} ({self.figures})" if self.figures else self.words


def sentences(table: pl.DataFrame, rows: Array | None = None) -> list[list[Phrase]]:
    """From one group's robust profile. A cluster that nothing sets apart gets an empty one.

    Given each cluster's `rows`, they go on from other sentences, with what is beyond chance.
    """
    profile = _Profile(table)
    telling = profile.differing() if rows is None else profile.outstanding(rows)
    worth = telling * np.where(abs(profile.z) >= _MARKED * profile.rest[:, None], 1, _MIDDLING)
    each = (
        [profile.phrase(c, trait, own) for trait in profile.choose([c], own, _MOST_TRAITS, _FAINT)]
        for c, own in enumerate(worth)
    )
    return [_joined(phrases, "" if rows is None else "also ") for phrases in each]


def telling_columns(table: pl.DataFrame, count: int) -> list[str]:
    """The few columns of a profile that together part its clusters best."""
    profile = _Profile(table)
    chosen = profile.choose([*range(len(profile.z))], np.ones(len(profile.traits)), count)
    return [profile.traits[trait]["column"] for trait in chosen]


def listed(items: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


class _Profile:
    """A profile's columns as arrays, by cluster and trait."""

    def __init__(self, table: pl.DataFrame) -> None:
        k = table["cluster"].n_unique()
        z, self.values, self.texts, sizes = (
            table[name].to_numpy().reshape(k, -1) for name in ("z", "mean", "text", "size")
        )
        self.z, self.traits = np.nan_to_num(z), table.head(len(table) // k).to_dicts()
        self.columns = np.array([trait["column"] for trait in self.traits])
        self.shares = sizes[:, 0] / sizes[:, 0].sum()
        # A cluster's distance from the other rows is its z, over their share.
        self.rest = np.maximum(1 - self.shares, np.finfo(float).eps)

    def differing(self) -> Array:
        """Where a cluster differs from some other one, by a difference that the texts show."""
        widest = np.maximum(self.z.max(axis=0) - self.z, self.z - self.z.min(axis=0))
        shows = (self.texts != self.texts[0]).any(axis=0) & ~np.isnan(self.values)
        # A level that is rare says less than the one that is common in its place.
        is_amount = np.array([trait["level"] is None for trait in self.traits])
        return np.asarray((widest >= _NOTABLE) & shows & (is_amount | (self.z > 0)))

    def outstanding(self, rows: Array) -> Array:
        """Where a cluster differs from all the other rows."""
        least = np.maximum(_NOTABLE * self.rest, _BEYOND_CHANCE * np.sqrt(self.rest / rows))
        return np.asarray(self.differing() & (abs(self.z) >= least[:, None]))

    def choose(self, clusters: list[int], worth: Array, count: int, faint: float = 0) -> list[int]:
        """Each next trait does most to part these clusters from those that are still alike."""
        squares = (self.z - self.z[clusters, None]).reshape(-1, len(worth)) ** 2
        pairs = np.sqrt(np.outer(self.shares[clusters], self.shares)).ravel()
        apart, chosen = np.full((len(squares), 1), _APART), list[int]()
        alone = worth * (pairs @ np.log1p(squares / apart))
        worth = worth * (alone >= faint * alone.max())
        while worth.any() and len(chosen) < count:
            merits = (worth * (pairs @ np.log1p(squares / apart))).round(9)
            chosen.append(best := int(np.where(worth > 0, merits, -1).argmax()))
            apart = apart + squares[:, [best]]
            worth = worth * (self.columns != self.columns[best]) * _ECHO ** self._likeness(best)
        return chosen

    def _likeness(self, trait: int) -> Array:
        """Each trait's squared correlation with this one over the clusters, or 0 if negative."""
        lengths = self.shares @ self.z**2
        products = np.maximum((self.shares * self.z[:, trait]) @ self.z, 0)
        return np.asarray(products**2 / np.maximum(lengths * lengths[trait], np.finfo(float).tiny))

    def phrase(self, cluster: int, j: int, worth: Array) -> Phrase:
        """One trait, with the cluster's figure beside those of the others."""
        trait, values, texts = self.traits[j], self.values[:, j], self.texts[:, j]
        if trait["level"] is not None:
            return self._levels(cluster, j, worth)
        if trait["statistic"] == "circular mean" or not (ends := _rivals(values, cluster)):
            return Phrase(f"typical {trait['column']} {texts[cluster]}")
        median = "median " * (trait["statistic"] == "median")
        words = f"{self._rank(cluster, j, ends)} {trait['column']}"
        return Phrase(words, median + _figures(texts, cluster, ends))

    def _levels(self, cluster: int, j: int, worth: Array) -> Phrase:
        """The level, and a second one of its column if that is telling and nearly as common."""
        column, own = self.columns[j], self.values[cluster]
        peers = np.flatnonzero((self.columns == column) & (worth > 0) & (own > own[j] / 3))
        told = [j, *sorted(peers[peers != j], key=lambda peer: -own[peer])[:1]]
        shares = self.values[:, told].sum(axis=1)
        levels = " or ".join(self.traits[each]["level"] for each in told)
        figures = _figures([f"{s:.0%}" for s in shares], cluster, _rivals(shares, cluster))
        often = "mostly" if shares[cluster] >= _MOSTLY else "more often"
        often = "always" if shares[cluster] == 1 else often
        return Phrase(f"{often} {column} = {levels}", figures)

    def _rank(self, cluster: int, j: int, ends: list[int]) -> str:
        value, overall = self.values[cluster, j], self.traits[j]["overall"]
        for word, sign, rival in ("high", 1, ends[-1]), ("low", -1, ends[0]):
            tied = self.texts[cluster, j] == self.texts[rival, j]
            if sign * (value - self.values[rival, j]) > 0 and not tied:
                return word + ("er" if len(ends) == 1 else "est")
        for word, sign, rival in ("high", 1, ends[-1]), ("low", -1, ends[0]):
            far = sign * self.z[cluster, j] >= _MARKED * self.rest[cluster]
            if self.texts[cluster, j] == self.texts[rival, j] or (
                far and sign * (value - overall) > 0
            ):
                return word
        return "middling"


def _rivals(values: Array, cluster: int) -> list[int]:
    """The other clusters that have the least and the greatest value."""
    others = [c for c in values.argsort().tolist() if c != cluster and not np.isnan(values[c])]
    return others[:1] + others[1:][-1:]


def _figures(texts: Sequence[str] | Array, cluster: int, ends: list[int]) -> str:
    span = " to ".join(dict.fromkeys(texts[c] for c in ends))
    return f"{texts[cluster]}{['', ' against ', '; others '][len(ends)]}{span}"


def _joined(phrases: list[Phrase], opening: str) -> list[Phrase]:
    if not phrases:
        return []
    words = opening + phrases[0].words
    sentence = [phrases[0]._replace(words=words[0].upper() + words[1:])]
    for position, phrase in enumerate(phrases[1:], 2):
        sentence += [Phrase(" and " if position == len(phrases) else ", "), phrase]
    return [*sentence, Phrase(".")]


_EXAMPLES, _MOST_COLUMNS = 3, 6
_LONGEST = 90  # letters of a value


def example_rows(found: Analysis) -> pl.DataFrame:
    """The rows nearest each centre. Without centres, those that lie best inside their cluster."""
    if found.model:
        return examples(found.frame, found.model, _EXAMPLES, found.label)
    scored = found.frame.with_columns(found.silhouettes)
    return least_of_each(scored, [found.label], -literal(found.silhouettes.name), _EXAMPLES)


def shown_examples(found: Analysis, rows: pl.DataFrame) -> pl.DataFrame | None:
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


def quoted_examples(found: Analysis, table: pl.DataFrame) -> dict[object, str]:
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


_FEWEST_ROWS = 20  # a handful of far rows comes back in every resample, and proves nothing by it
_STABLE, _DOUBTFUL = 0.85, 0.6  # Hennig's marks for the Jaccard overlap


class Description(NamedTuple):
    """What the features say of a cluster, and what the other columns add."""

    sentence: list[Phrase]
    also: list[Phrase]


def descriptions(
    found: Analysis, labels: Coded, typical: pl.DataFrame | None, quotes: dict[object, str]
) -> list[Description]:
    """`typical` is the robust profile, if any column has one."""
    own = also = [list[Phrase]()] * len(labels.levels)
    if typical is not None:
        is_feature = pl.col("column").is_in([*found.features])
        features, others = typical.filter(is_feature), typical.filter(~is_feature)
        own = sentences(features) if len(features) else own
        also = sentences(others, labels.counts[:-1]) if len(others) else also
    quoted = [[Phrase(quotes[c])] if c in quotes else [] for c in labels.levels]
    told = [[*a, *[Phrase(" ")] * bool(a and b), *b] for a, b in zip(own, quoted, strict=True)]
    nothing = [Phrase(_nothing_to_say(found, len(labels.levels)))]
    return [Description(a or nothing, b) for a, b in zip(told, also, strict=True)]


def _nothing_to_say(found: Analysis, k: int) -> str:
    if k == 1:
        return "All rows."
    if found.is_embedded:
        return "Rows with similar vectors. A column of text in the table would give examples."
    return "No single column sets it apart from the others."


def cluster_table(found: Analysis, labels: Coded, told: list[Description]) -> pl.DataFrame:
    """`Report.clusters`."""
    scored = pl.DataFrame({"of": found.frame.get_column(found.label), "width": found.silhouettes})
    widths = dict(scored.group_by("of").mean().rows())
    jaccards = {} if found.stability is None else dict(found.stability["cluster", "jaccard"].rows())
    table = {
        "cluster": labels.levels,
        "rows": labels.counts[:-1],
        "share": labels.sizes / labels.sizes.sum(),
        "sentence": ["".join(map(str, each.sentence)) for each in told],
        "also": ["".join(map(str, each.also)) for each in told],
        "silhouette": pl.Series(map(widths.get, labels.levels), dtype=pl.Float64),
        "jaccard": pl.Series(map(jaccards.get, labels.levels), dtype=pl.Float64),
    }
    return pl.DataFrame(table).with_columns(verdict=_verdict(found.stability))


def _verdict(stability: pl.DataFrame | None) -> pl.Expr:
    """A cluster must be large enough in the sample that was resampled, and have a rival."""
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
