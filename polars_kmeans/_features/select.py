"""Which columns a verb works on, as far as the schema tells. `settle` then reads the values."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import lru_cache
from typing import Literal, Self

import polars as pl

from polars_kmeans._data.frames import Column, describe, existing, is_pattern
from polars_kmeans._features.feature import TEXT_TYPES, Feature
from polars_kmeans.errors import ClusterError, listed

# What a column's name suggests


class LeftOut(StrEnum):
    """Why the default selection does not use a column.

    A saved model holds the member's name. Format 2 held its words, so those must not change.
    """

    EXCLUDED = "excluded"
    OUR_OUTPUT = "an earlier result"
    IDENTIFIER = "an identifier"
    ROW_NUMBER = "a row number"
    CALENDAR = "a calendar column"
    EMPTY = "empty"
    CONSTANT = "constant"
    TEXT = "text"  # in models of format 2, which never used text by default
    FEW_CATEGORIES = "text, as categories are not most of the table"
    FREE_TEXT = "text with too many different values"
    DATES_AS_TEXT = "dates as text"
    EMBEDDING = "an embedding beside numbers"
    BESIDE_EMBEDDING = "beside an embedding"
    LIST = "a list"
    NO_NUMBER = "not a number"


class Hint(Enum):
    """What a name says. The values must agree before a column is left out."""

    KEY = auto()  # an identifier, unless it has fractions
    CODE = auto()  # the same, but a flag is a flag, and as text it may be a category
    SERIAL = auto()  # an identifier if its whole numbers all differ, or are all very long
    CALENDAR = auto()  # a part of a date, if its whole numbers are in that range


CALENDAR_RANGES = {"year": 2200, "month": 12, "day": 31}

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_LAST_WORDS = {
    Hint.KEY: "id ids uid uuid guid key pk zip zipcode postcode postalcode pincode fips ssn",
    Hint.CODE: "code no nr nbr sku",
    Hint.SERIAL: "number num idx phone mobile tel telephone isbn ean upc respondent participant "
    "customer client user member patient subject employee student household",
}
_HINTS = {word: hint for hint, last in _LAST_WORDS.items() for word in last.split()}
# After one of these, "id" and "number" need no space before them to be read as words.
_KEYED = re.compile(
    r"(account|acct|card|case|client|cust|customer|device|employee|emp|invoice|item|loan|member"
    r"|movie|order|passenger|patient|person|phone|policy|product|record|respondent|row|sample"
    r"|serial|session|shop|store|student|subject|ticket|transaction|user|visitor)"
    r"(id|key|no|nbr|num|number)|(zip|post|postal|pin|fips)code"
)
_ROW_LABEL = re.compile(r"rownames|rowindex|indexlevel\d|unnamed\d+")
# These make a count or a flag of what follows, as in `num_sku` and `lines_of_code`.
_QUANTIFIERS = {"n", "num", "count", "total", "distinct", "unique", "of", "per", "has", "is"}
_AXES = {"lat": 0, "latitude": 0, "lon": 1, "lng": 1, "long": 1, "longitude": 1}
_JOINED_AXIS = re.compile(r"(.+?)(latitude|longitude)")
_OUR_ENDINGS = "_distance", "_distances", "_outlier"


def words(name: str) -> list[str]:
    """The words of `storeId`, `store_id` or `Store ID#`, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=2**14)  # a fit asks several times of each column
def hint_in(name: str) -> Hint | None:
    """What the name suggests, if anything."""
    parts = words(name)
    joined = "".join(parts)
    if not name.strip(" #") or _ROW_LABEL.fullmatch(joined) or _KEYED.fullmatch(joined):
        return Hint.KEY
    if joined in CALENDAR_RANGES:
        return Hint.CALENDAR
    if joined == "index":
        return Hint.SERIAL
    if not parts or name == "NO" or not _QUANTIFIERS.isdisjoint(parts[:-1]):  # NO is a gas
        return None
    return Hint.KEY if parts[0] == "id" else _HINTS.get(parts[-1])


def is_identifier(name: str, dtype: pl.DataType) -> bool:
    """Whether the name and the type suggest one, where the values cannot be read."""
    hint = hint_in(name)
    return hint is Hint.KEY or (hint is Hint.CODE and dtype.is_integer())


def is_our_output(name: str, schema: pl.Schema) -> bool:
    """Whether a column holds labels, or what comes with them."""
    if name in ("cluster", "silhouette") or name.startswith("cluster_distance"):
        return True
    if name.startswith("cluster_") or name.endswith("_cluster"):
        return name.endswith(_OUR_ENDINGS) or not schema[name].is_float()
    # Labels under another name are known by the distance beside them.
    labels = name.rpartition("_")[0] if name.endswith(_OUR_ENDINGS) else name
    if labels == name and not isinstance(schema[name], pl.Int32 | pl.Enum):
        return False
    has_distance = schema.get(f"{labels}_distance") == pl.Float64
    has_flags = schema.get(f"{labels}_outlier") == pl.Boolean
    return (has_distance or has_flags) and schema.get(labels) in (pl.Int32, pl.Enum)


def places(names: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs that are named as a latitude and its longitude."""
    pairs: dict[tuple[str, ...], dict[int, str]] = {}
    for name in names:
        parts = words(_JOINED_AXIS.sub(r"\1 \2", name))
        for axis in _AXES.keys() & parts:
            pairs.setdefault(tuple(part for part in parts if part != axis), {})[_AXES[axis]] = name
    return [(pair[0], pair[1]) for pair in pairs.values() if len(pair) == 2]


# Selections

IntoColumns = str | pl.Expr | Iterable[str | pl.Expr]
Columns = tuple[IntoColumns, ...]
Missing = Literal["partial", "keep", "drop", "raise"]
Considered = dict[str, LeftOut | None]  # for each column, why it is left out, if it is

RARE = 0.02  # of the rows: levels with less are pooled
FEWEST_NUMBERS = 3  # that are used in place of an embedding beside them


@dataclass(frozen=True)
class Selection:
    """The selected columns."""

    schema: pl.Schema
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # those that are not the frame's
    optional: frozenset[str] = frozenset()  # those that their values may yet rule out
    considered: Considered = field(default_factory=dict)
    source: pl.Schema = field(default_factory=pl.Schema)  # the frame's, if it was chosen from

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self.computed.get(name, name) for name in self.schema}

    @property
    def features(self) -> tuple[Feature, ...]:
        """How each column becomes numbers, as far as its type tells."""
        return tuple(Feature.of(name, dtype) for name, dtype in self.schema.items())


@dataclass(frozen=True)
class FeatureOptions:
    """What a fit's options mean for the choice of its features."""

    excluded: Collection[str] = ()
    named: Collection[str] = ()  # in an option such as `importance`, and so to be used
    cyclic: Collection[str] = ()
    directional: bool = False  # whether only a row's direction counts
    numbers_only: bool = False
    scale: str | Mapping[str, str] | None = "auto"
    missing_values: Collection[object] | Mapping[str, Collection[object]] | None = None
    n_groups: int = 1

    def missing_words(self, name: str) -> list[str]:
        """The texts that are declared to mean "missing" in a column."""
        given = self.missing_values
        values = given.get(name, ()) if isinstance(given, Mapping) else given or ()
        return sorted({value for value in values if isinstance(value, str)})

    def tidies(self, name: str) -> bool:
        """Whether a category's levels may be merged. Under `scale="none"` each one is kept."""
        method = self.scale.get(name, "auto") if isinstance(self.scale, Mapping) else self.scale
        return method not in (None, "none")

    def guesses_missing(self, name: str) -> bool:
        """Whether a level such as "N/A" may be taken for a missing value."""
        given = self.missing_values
        is_listed = name in given if isinstance(given, Mapping) else given is not None
        return self.tidies(name) and not is_listed

    def rare_share(self, name: str) -> float:
        """The share of all rows below which levels are pooled. One may be common within a group."""
        return RARE / max(self.n_groups, 1) if self.tidies(name) else 0


def select(
    frame: pl.LazyFrame, columns: Columns, *, exclude: Collection[str] = (), text: bool = False
) -> Selection:
    """Resolve names, selectors and expressions.

    With none, take what look like measurements and, if `text`, the Strings that may hide some.
    """
    schema = frame.collect_schema()
    if not columns:
        return _measurements(schema, exclude, text)
    found, computed = pl.Schema(), {}
    for item in _flatten(columns):
        for name, dtype, expr in _resolve(frame, schema, item, exclude):
            if name in found and (expr is not None or name in computed):
                raise ClusterError(
                    f"Two selected columns are called {name!r}. Rename one with `.alias`."
                )
            found[name] = dtype
            if expr is not None:
                computed[name] = expr
    if not found:
        raise ClusterError(f"The selection {columns!r} matches no column. {describe(schema)}")
    return Selection(found, computed)


def names_in(frame: pl.LazyFrame, columns: IntoColumns | None, option: str) -> set[str]:
    """The columns that an option's names or selectors stand for, which may be none."""
    if columns is None:
        return set()
    schema, names = frame.collect_schema(), set[str]()
    for item in _flatten([columns], f"`{option}` takes"):
        if isinstance(item, str) and not is_pattern(item):
            existing(schema, item, option)
        names |= {name for name, _, _ in _resolve(frame, schema, item, ())}
    return names


def check_row_by_row(frame: pl.LazyFrame, selection: Selection) -> None:
    """Refuse a feature that looks at other rows. On new data it would see other ones."""
    for name, expr in selection.computed.items():
        empty = pl.LazyFrame(schema={**frame.collect_schema(), "\0": pl.Boolean()})
        # Polars moves a filter beneath a step just when that step works row by row.
        if empty.with_columns(expr).filter("\0").explain().startswith("FILTER"):
            raise ClusterError(
                f"Feature {name!r} depends on other rows, so a model could not apply it to new "
                "ones. Use `scale=`, or make it a column with `with_columns` first."
            )


def check_weights(frame: pl.LazyFrame, weights: str | None) -> None:
    """Refuse weights that are not a column of numbers."""
    if weights is None:
        return
    schema = frame.collect_schema()
    existing(schema, weights, "weights")
    if not (schema[weights].is_numeric() or schema[weights] == pl.Boolean):
        raise ClusterError(
            f"`weights` names {weights!r}, which is {schema[weights]}. Cast it to a number."
        )


def nothing_to_use(schema: pl.Schema, considered: Mapping[str, LeftOut | None]) -> ClusterError:
    """The error for a frame in which the default selection finds nothing."""
    why = listed([f"{name[:200]!r} is {reason}" for name, reason in considered.items()], 5)
    return ClusterError(
        f"There is no numeric column to use: {why or 'none is free'}. "
        f"{describe(schema)} Name the columns you want. If numbers were read as text, check that "
        "the file has rows, and read it with `null_values` or `decimal_comma`, or cast them."
    )


def _unfit(name: str, schema: pl.Schema) -> LeftOut | None:
    """Why a column cannot be a feature by default, whatever its values."""
    dtype = schema[name]
    if is_our_output(name, schema):
        return LeftOut.OUR_OUTPUT
    if dtype.is_float():
        return None
    if isinstance(dtype, pl.Array | pl.List) and dtype.inner.is_numeric():
        return None if dtype == pl.Array or dtype.inner.is_float() else LeftOut.LIST
    if dtype.is_integer() or isinstance(dtype, TEXT_TYPES):
        return LeftOut.IDENTIFIER if hint_in(name) is Hint.KEY else None
    return None if dtype.is_numeric() or dtype == pl.Boolean else LeftOut.NO_NUMBER


def _optional(schema: pl.Schema, considered: Considered, named: Collection[str] = ()) -> Selection:
    chosen = {name: schema[name] for name, reason in considered.items() if not reason}
    if not chosen:
        raise nothing_to_use(schema, considered)
    optional = frozenset(chosen).difference(named)
    return Selection(pl.Schema(chosen), {}, optional, considered, schema)


def _measurements(schema: pl.Schema, taken: Collection[str], text: bool) -> Selection:
    """For verbs that do not fit: the numbers, or failing those the embeddings, or any codes."""
    considered = {name: _unfit(name, schema) for name in schema if name not in taken}
    usable = [name for name, reason in considered.items() if not reason]
    numbers = [name for name in usable if schema[name].is_numeric()]
    codes = [
        name
        for name in numbers
        if is_identifier(name, schema[name])
        or (schema[name].is_integer() and hint_in(name) is Hint.CALENDAR)
    ]
    chosen = (
        [name for name in numbers if name not in codes]
        or [name for name in usable if schema[name].is_nested()]
        or codes
    )
    if text and chosen:
        chosen += [name for name in usable if schema[name] == pl.String]
    others = (name for name in usable if name not in chosen)
    return _optional(schema, considered | dict.fromkeys(others, LeftOut.NO_NUMBER))


def _candidates(schema: pl.Schema, taken: Collection[str], options: FeatureOptions) -> Selection:
    """For a fit: every column that its values may show to be a feature."""
    considered: Considered = {}
    for name, dtype in schema.items():
        if name in options.excluded:
            considered[name] = LeftOut.EXCLUDED
        elif name in options.named:
            considered[name] = None
        elif name not in taken:
            barred = options.numbers_only and not dtype.is_numeric()
            considered[name] = LeftOut.NO_NUMBER if barred else _unfit(name, schema)
    free = [name for name, reason in considered.items() if not reason and name not in options.named]
    others = [name for name in free if not schema[name].is_nested()]
    few_numbers = sum(schema[name].is_numeric() for name in others) < FEWEST_NUMBERS
    if len(others) < len(free) and (options.directional or few_numbers):
        considered |= dict.fromkeys(others, LeftOut.BESIDE_EMBEDDING)
    if all(considered.values()):  # a List of whole numbers is seldom an embedding, but may be
        considered |= {name: None for name, why in considered.items() if why is LeftOut.LIST}
    return _optional(schema, considered, options.named)


def _without(selection: Selection, excluded: Collection[str]) -> Selection:
    kept = {name: dtype for name, dtype in selection.schema.items() if name not in excluded}
    if not kept:
        raise ClusterError("`exclude` leaves none of the selected columns. Exclude fewer.")
    computed = {name: expr for name, expr in selection.computed.items() if name in kept}
    return Selection(pl.Schema(kept), computed)


def _flatten(columns: Iterable[object], subject: str = "Columns are") -> Iterator[str | pl.Expr]:
    for item in columns:
        if isinstance(item, str | pl.Expr):
            yield item
        elif isinstance(item, Iterable) and not isinstance(item, pl.Series | pl.DataFrame):
            yield from _flatten(item, subject)
        else:
            raise ClusterError(
                f"{subject} names, selectors or expressions, but one is {item!r}. "
                "Pass options by keyword, as in `k=3`."
            )


def _resolve(
    frame: pl.LazyFrame, schema: pl.Schema, item: str | pl.Expr, exclude: Collection[str]
) -> Iterator[tuple[str, pl.DataType, pl.Expr | None]]:
    """Each column's name and type, and its expression if it is computed."""
    if isinstance(item, str) and (item in schema or not is_pattern(item)):
        yield existing(schema, item), schema[item], None
        return
    expr = pl.col(item) if isinstance(item, str) else item
    try:
        outputs = frame.select(expr).collect_schema()
    except pl.exceptions.ColumnNotFoundError as error:
        raise ClusterError(f"{expr} needs a column that is absent. {describe(schema)}") from error
    except pl.exceptions.InvalidOperationError as error:
        raise ClusterError(f"{expr} does not suit its columns: {error}") from error
    computed = not expr.meta.is_column_selection()
    for position, (name, dtype) in enumerate(outputs.items()):
        if computed:
            one = expr if len(outputs) == 1 else pl.struct(expr).struct[position].alias(name)
            yield name, dtype, one
        elif name not in exclude or len(outputs) == 1:
            yield name, dtype, None


@dataclass(frozen=True)
class Inputs:
    """The columns that a fit reads. Its frames hold the features, and then any weights."""

    selection: Selection
    features: tuple[Feature, ...]
    weights: str | None = None
    missing: Missing = "keep"
    options: FeatureOptions = field(default_factory=FeatureOptions)

    @classmethod
    def select(
        cls,
        frame: pl.LazyFrame,
        columns: Columns,
        weights: str | None = None,
        missing: Missing = "keep",
        keys: Iterable[str] = (),
        options: FeatureOptions | None = None,
    ) -> Self:
        """Resolve and check what can be known without reading a row."""
        check_weights(frame, weights)
        taken = {*keys} if weights is None else {*keys, weights}
        options = options or FeatureOptions()
        if columns:
            selection = _without(select(frame, columns, exclude=taken), options.excluded)
        else:
            selection = _candidates(frame.collect_schema(), taken, options)
        features = tuple(
            f.on_local_clock() if f.name in options.cyclic else f for f in selection.features
        )
        return cls(selection, features, weights, missing, options)

    @property
    def names(self) -> list[str]:
        weights = [] if self.weights is None else [self.weights]
        return [*self.selection.schema, *weights]

    @property
    def columns(self) -> list[Column]:
        return [*self.selection.columns.values(), *self.names[len(self.features) :]]

    @property
    def is_settled(self) -> bool:
        """Whether every category has its levels, and every List its length."""
        return all(feature.width for feature in self.features)

    def features_of(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A frame of the inputs, cut down to the features."""
        return pl.DataFrame(frame.get_columns()[: len(self.features)])

    def settled(
        self, features: tuple[Feature, ...], left_out: Mapping[str, LeftOut] | None = None
    ) -> Self:
        """The inputs with just these features, about which nothing is left to decide."""
        selection = self.selection
        schema = pl.Schema({feature.name: selection.schema[feature.name] for feature in features})
        considered = {**selection.considered, **(left_out or {})}
        selection = Selection(schema, selection.computed, considered=considered)
        return replace(self, selection=selection, features=features)

    def for_groups(self, n_groups: int) -> Self:
        """The inputs of a table that is fitted in so many groups."""
        return replace(self, options=replace(self.options, n_groups=n_groups))

    def with_levels_in(self, frame: pl.DataFrame) -> Self:
        """The settled inputs for a part of the table, less the levels that it lacks."""
        return replace(self, features=tuple(map(Feature.with_levels_in, self.features, frame)))
