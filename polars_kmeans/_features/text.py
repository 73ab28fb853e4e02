"""What the words in a column of text stand for: yes and no, ratings, or misread numbers."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from polars_kmeans.errors import ClusterError, listed

Counts = Mapping[str, float]  # how often each value occurs
Words = tuple[tuple[str, int | None], ...]  # each with its number, or None if it means "missing"

YES_OR_NO = {"no": 0, "n": 0, "false": 0, "f": 0, "yes": 1, "y": 1, "true": 1, "t": 1}
TOO_COMMON = 0.25  # of the rows; so common a 999 or "N/A" is an answer, such as "never"

_NO_ANSWER = re.compile(
    r"|na|n\.a\.?|nan|null|\\n|none|nil|missing|unknown|\?|\.|-+|–|—|#\w+[/0!?]+|.*\bn/a\b.*"
    r"|(i )?(don.?t|do not) know.*|dk|not sure|unsure|can.?t say|no (answer|opinion|response)"
    r"|not applicable|does not apply|(i )?(prefer|rather) not.*|refused|skipped"
)
_MARKERS = {"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}  # in any category
_ABBREVIATION = re.compile(r"[A-Z]{2,4}")


def plain(text: str) -> str:
    """The spelling by which words are compared. SQL can do just the same."""
    return text.strip(" ").lower()


def _answers(levels: Iterable[str]) -> list[str]:
    return [level for level in levels if not _NO_ANSWER.fullmatch(level.strip().lower())]


def yes_or_no(levels: Collection[str]) -> Words | None:
    """The number of each level, if they say yes and no, and otherwise only "don't know"."""
    if {YES_OR_NO.get(plain(level)) for level in _answers(levels)} != {0, 1}:
        return None
    return tuple((level, YES_OR_NO.get(plain(level))) for level in sorted(levels))


def missing_markers(counts: Counts) -> list[str]:
    """The levels of a category that only mark a missing value.

    A marker is an answer if it is common, or beside a single other level, as a blank is in a
    column of ticks. So is "NA" beside abbreviations such as "EU".
    """
    markers = {level for level in counts if level.strip() in _MARKERS}
    if any(map(_ABBREVIATION.fullmatch, counts.keys() - markers)):
        markers = {level for level in markers if level.strip() != "NA"}
    share = np.float32(sum(counts[level] for level in markers) / (sum(counts.values()) or 1))
    n_others = len({*map(plain, counts.keys() - markers)})
    return sorted(markers) if share < TOO_COMMON and n_others > 1 else []


def merged_spellings(counts: Counts) -> Counts | None:
    """One level, in its commonest spelling, for those that differ only in case or padding.

    None if their case is all that tells short codes apart, as in AA, Aa and aa.
    """
    spellings: dict[str, list[str]] = {}
    for level in by_frequency(counts):
        spellings.setdefault(plain(level), []).append(level)
    if len(spellings) == 1 and len(min(spellings)) <= 2:
        return None
    return {same[0].strip(" "): sum(counts[v] for v in same) for same in spellings.values()}


def by_frequency(counts: Counts) -> list[str]:
    """The commonest level first. Sums of weights vary in the last digits, which must not count."""
    return sorted(counts, key=lambda level: (-np.float32(counts[level]), level))


# Ratings

_OPPOSITES = {
    "agree": ["disagree"],
    "approve": ["disapprove"],
    "comfortable": ["uncomfortable"],
    "confident": [],
    "easy": ["difficult"],
    "favorable": ["unfavorable"],
    "favorably": ["unfavorably"],
    "favourable": ["unfavourable"],
    "favourably": ["unfavourably"],
    "happy": ["unhappy"],
    "important": ["unimportant"],
    "interested": ["uninterested"],
    "likely": ["unlikely"],
    "satisfied": ["dissatisfied", "unsatisfied"],
    "support": ["oppose"],
    "useful": [],
}
_ADVERBS = {
    "not at all": -7,
    "not": -4,
    **dict.fromkeys(["not very", "not so", "not too", "not that"], -2),
    **dict.fromkeys(["slightly", "a little", "mildly"], 1),
    **dict.fromkeys(["somewhat", "partly", "tend to"], 2),
    **dict.fromkeys(["moderately", "fairly", "mostly", "rather"], 3),
    "": 4,
    "quite": 5,
    **dict.fromkeys(["very", "strongly", "highly"], 6),
    **dict.fromkeys(["extremely", "completely", "totally", "definitely", "very strongly"], 7),
}
_LADDERS = {
    "frequency": "never, almost never, very rarely, rarely, seldom, occasionally, sometimes, "
    "about half the time, often, frequently, very often, very frequently, usually, "
    "most of the time, almost always, always",
    "quality": "terrible, very poor, very bad, poor, bad, below average, fair, average, "
    "above average, good, very good, excellent",
}
_NEUTRAL = "neither", "neutral", "undecided"


class _Rating(NamedTuple):
    scale: str | None  # such as "agree", or None for a midpoint that fits any
    strength: int


def _ratings() -> dict[str, _Rating]:
    """Every phrase that is understood."""
    phrases = {
        phrase: _Rating(scale, strength)
        for scale, ladder in _LADDERS.items()
        for strength, phrase in enumerate(ladder.split(", "), start=1)
    }
    for scale, opposites in _OPPOSITES.items():
        for word, sign in [(scale, 1), *((opposite, -1) for opposite in opposites)]:
            for adverb, strength in _ADVERBS.items():
                rating = _Rating(scale, sign * strength)
                phrases[f"{adverb} {word}".strip()] = phrases[f"{word} {adverb}".strip()] = rating
    return phrases


_RATINGS = _ratings()


def _rating(level: str) -> _Rating | None:
    """Digits and punctuation are ignored, as in "1 - Strongly agree"."""
    parts = re.findall(r"[^\W\d_]+", level.lower())
    if parts and parts[0] in _NEUTRAL:
        return _Rating(None, 0)
    return _RATINGS.get(" ".join(parts))


def rating_strengths(levels: Iterable[str]) -> dict[str, int] | None:
    """Numbers that put the answers in order, if they are all words of one rating scale."""
    ratings = {}
    for level in sorted(_answers(levels)):
        if (rating := _rating(level)) is None:
            return None
        ratings[level] = rating
    scales = {rating.scale for rating in ratings.values()}
    if len(scales - {None}) != 1 or len({*ratings.values()}) < 2:
        return None
    if None in scales and not scales.isdisjoint(_LADDERS):  # a ladder has no place for "neutral"
        return None
    return {level: rating.strength for level, rating in ratings.items()}


def rating_words(columns: Mapping[str, Collection[str]]) -> dict[str, Words]:
    """The columns that are ratings, with their answers numbered from 1.

    A question on which nobody gave some answer is numbered like its fullest fellow.
    """
    rated = {name: found for name in columns if (found := rating_strengths(columns[name]))}
    spellings = {name: {*map(plain, strengths)} for name, strengths in rated.items()}
    words = {}
    for name, own in rated.items():
        fellows = (rated[other] for other in rated if spellings[other] >= spellings[name])
        strengths = _with_both_ends(max(fellows, key=len) | own)
        steps = sorted({*strengths.values()})
        answers = sorted(strengths, key=strengths.__getitem__)
        words[name] = (
            *((answer, steps.index(strengths[answer]) + 1) for answer in answers),
            *((level, None) for level in sorted(columns[name]) if level not in own),
        )
    return words


def _with_both_ends(strengths: dict[str, int]) -> dict[str, int]:
    """Add "Strongly disagree" to a scale that has "Strongly agree" and "Disagree"."""
    end = max(strengths, key=lambda answer: abs(strengths[answer]))
    if -strengths[end] in strengths.values():
        return strengths
    used = {word for answer in strengths for word in plain(answer).split()}
    for scale, opposites in _OPPOSITES.items():
        for opposite in opposites:
            if {scale, opposite} <= used:
                swap = {scale: opposite, opposite: scale}
                mirrored = " ".join(swap.get(word, word) for word in plain(end).split())
                return {mirrored.capitalize(): -strengths[end]} | strengths
    return strengths


# Numbers and dates that were read as text

_MONEY = r"([$¢£¥\u20a0-\u20c0]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF)"
_DIGITS = r"(\d+|\d{1,3}([,.'’\s]\d{3})+|\d{1,2}(,\d{2})+,\d{3})?[.,]?\d+"  # noqa: RUF001
_AMOUNT = rf"\(?[-+−]?\s?{_MONEY}?\s?[-+−]?{_DIGITS}([eE][-+]?\d+)?\s?"
_NUMBER = re.compile(rf"{_AMOUNT}({_MONEY}|%)?[-)]?")
_WITH_UNIT = re.compile(rf"{_AMOUNT}(?P<unit>([^\W\d]|°)\D{{0,7}})")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}([ T]\d.*)?")
_MOSTLY = 0.9
_FEW_LEVELS = 10  # such as "1st" to "3rd", "16GB" to "64GB", or "0" to "3+"
_FEW_UNITS = 3  # such as K, M and B; house numbers are followed by many different words
_INFERRED_FROM = 100  # Polars reads a column as text if so many first rows are empty


def _mostly(counts: Counts, matches: Callable[[str], object]) -> bool:
    """Whether nine answers in ten match."""
    answers = _answers(counts)
    matching = sum(counts[level] for level in answers if matches(level.strip()))
    return matching > 0 and matching >= _MOSTLY * sum(counts[level] for level in answers)


def holds_dates(counts: Counts) -> bool:
    """Whether a column of text is mostly dates."""
    return _mostly(counts, _DATE.fullmatch)


def looks_numeric(counts: Counts, n_values: int) -> bool:
    """Whether a column of text is mostly numbers. A few values with a unit are a category."""
    if len(counts) <= min(_FEW_LEVELS, n_values / 2):
        answers = _answers(counts)
        return bool(answers) and all(_NUMBER.fullmatch(level.strip()) for level in answers)
    if not _mostly(counts, lambda text: _NUMBER.fullmatch(text) or _WITH_UNIT.fullmatch(text)):
        return False
    matches = (_WITH_UNIT.fullmatch(level.strip()) for level in counts)
    return len({match["unit"] for match in matches if match}) <= _FEW_UNITS


class Cure(NamedTuple):
    """How to get numbers from a column."""

    advice: str
    example: str


def cure_for(levels: Collection[str], n_nulls: int) -> Cure | None:
    """What to do about a column of numeric text, or None if it holds codes.

    Digits alone are codes that someone made text, unless Polars did so for want of a value.
    """
    odd = sorted(level for level in levels if not level.isdigit())
    if any(re.fullmatch(r"0\d+", level) for level in levels) and len(odd) <= len(levels) / 2:
        return None
    if not odd:
        advice = "if the first rows are empty, read the file with `infer_schema_length=None`"
        return Cure(advice, min(levels)) if n_nulls >= _INFERRED_FROM else None
    numbers = [v for v in odd if _NUMBER.fullmatch(v.strip()) or _WITH_UNIT.fullmatch(v.strip())]
    markers = sorted({*odd} - {*numbers})[:3]
    dressed = [v for v in numbers if not re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", v)]
    steps = [f"read the file with `null_values={markers!r}`"] if markers else []
    if dressed:
        steps.append(_undressing(dressed))
    advice = ", and ".join(steps) or (
        "cast to Float64 or, if the first rows are empty, read the file with "
        "`infer_schema_length=None`"
    )
    return Cure(advice, (dressed or markers or odd)[0])


def _undressing(numbers: list[str]) -> str:
    if all(re.fullmatch(r"[-+]?\d*,\d+", number) for number in numbers):
        return (
            "if that comma is a decimal mark, read the file with `decimal_comma=True`; if not, "
            "remove it and cast to Float64"
        )
    if any(number.endswith("\r") for number in numbers):
        return (
            "the lines end in an extra carriage return, so remove it with `.str.strip_chars()`, "
            "then cast to Float64"
        )
    if any(_WITH_UNIT.fullmatch(number.strip()) for number in numbers):
        return (
            "take out the number with `.str.extract`, cast it to Float64, and multiply where the "
            "units differ, as K and M do"
        )
    return (
        "remove spaces, signs and thousands separators with `.str.replace_all`, then cast to "
        "Float64"
    )


def numbers_as_text(cures: Mapping[str, Cure], way_out: str) -> ClusterError:
    """One error for all such columns, with those that have the same cure together."""
    by_advice: dict[str, list[str]] = {}
    for name, cure in cures.items():
        by_advice.setdefault(cure.advice, []).append(name)
    sentences = []
    for advice, names in by_advice.items():
        columns = listed([*map(repr, names)], len(names))
        subject = f"Column {columns} holds" if len(names) == 1 else f"Columns {columns} hold"
        example = cures[names[0]].example
        sentences.append(f"{subject} numbers as text, such as {example!r}: {advice}.")
    return ClusterError(" ".join([*sentences, way_out]))


def dates_as_text(name: str, levels: Iterable[str]) -> ClusterError:
    """The error for a feature that would otherwise become a category."""
    example = max(level for level in levels if _DATE.fullmatch(level.strip()))
    return ClusterError(
        f"Column {name!r} holds dates as text, such as {example!r}. Read the file with "
        "`try_parse_dates=True`, or convert the column with `.str.to_date()`."
    )
