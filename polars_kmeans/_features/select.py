"""Which columns a verb works on, and the columns that a fit reads."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import polars as pl

from polars_kmeans._data.frames import Column, describe, existing, is_pattern
from polars_kmeans._features.feature import Feature
from polars_kmeans._features.text import check_text
from polars_kmeans.errors import ClusterError

OUR_OUTPUT, CALENDAR, ROW_NUMBER = "an earlier result", "a calendar column", "a row number"

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_KEY_ENDINGS = {"id", "ids", "uid", "uuid", "guid", "key", "pk", "idx", "no", "nr", "code", "sku"}
_POSTCODES = {"zip", "zipcode", "postcode", "postalcode"}
# After one of these, "id" and "number" need no space before them to be read as words.
_KEYED = re.compile(
    r"(account|acct|case|client|cust|customer|device|employee|emp|invoice|item|loan|member|movie"
    r"|order|passenger|patient|person|phone|policy|product|record|row|sample|serial|session|shop"
    r"|store|student|subject|ticket|transaction|user|visitor)(id|key|no|num|number)"
)
_ROW_LABEL = re.compile(r"|index|rownames|rowindex|indexlevel\d|unnamed\d+")
_CALENDAR = "year", "month", "day"
_AXES = {"lat": 0, "latitude": 0, "lon": 1, "lng": 1, "long": 1, "longitude": 1}
_JOINED_AXIS = re.compile(r"(.+?)(latitude|longitude)")
_OUR_ENDINGS = "_distance", "_distances", "_outlier"


def words(name: str) -> list[str]:
    """The words of `storeId`, `store_id` or `Store ID#`, in lower case."""
    return [word.lower() for word in _WORD.findall(name)]


def places(names: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs that are named as a latitude and its longitude."""
    pairs: dict[tuple[str, ...], dict[int, str]] = {}
    for name in names:
        parts = words(_JOINED_AXIS.sub(r"\1 \2", name)) if "l" in name.lower() else []
        for axis in _AXES.keys() & parts:
            pairs.setdefault(tuple(part for part in parts if part != axis), {})[_AXES[axis]] = name
    return [(pair[0], pair[1]) for pair in pairs.values() if len(pair) == 2]


def why_no_feature(name: str, schema: pl.Schema) -> str | None:
    """Why the default selection leaves a column out by its name, if it does."""
    parts = words(name)
    joined = "".join(parts)
    if _is_our_output(name, schema):
        return OUR_OUTPUT
    if joined in _CALENDAR:
        return CALENDAR
    if _ROW_LABEL.fullmatch(joined) and (joined or not name.strip(" #")):
        return ROW_NUMBER
    # "NO" by itself is a gas, and "no" before another word is a count.
    ending = parts and parts[-1] in _KEY_ENDINGS and name != "NO"
    if ending or parts[:1] == ["id"] or _KEYED.fullmatch(joined) or _POSTCODES & {*parts[-1:]}:
        return "an identifier"
    return None


def _is_our_output(name: str, schema: pl.Schema) -> bool:
    if (
        name in ("cluster", "silhouette")
        or name.startswith("cluster_")
        or name.endswith("_cluster")
    ):
        return True
    # Labels under another name are known by the distance beside them.
    labels = name.rpartition("_")[0] if name.endswith(_OUR_ENDINGS) else name
    beside = schema.get(f"{labels}_distance"), schema.get(f"{labels}_outlier")
    return schema.get(labels) in (pl.Int32, pl.Enum) and (
        beside[0] == pl.Float64 or beside[1] == pl.Boolean
    )


IntoColumns = str | pl.Expr | Iterable[str | pl.Expr]
Columns = tuple[IntoColumns, ...]

_TEXT, _EMBEDDING, _NO_NUMBER = "text", "an embedding beside numbers", "not a number"


@dataclass(frozen=True)
class Selection:
    """The selected columns."""

    schema: pl.Schema
    computed: dict[str, pl.Expr] = field(default_factory=dict)  # those that are not the frame's
    passed_over: dict[str, pl.DataType] = field(default_factory=dict)  # text and embeddings
    optional: frozenset[str] = frozenset()  # those that their values may yet rule out
    considered: dict[str, str] = field(default_factory=dict)  # why each is left out, if it is

    @property
    def columns(self) -> dict[str, Column]:
        return {name: self.computed.get(name, name) for name in self.schema}

    @property
    def embeddings(self) -> dict[str, pl.DataType]:
        """Those that the default passed over for numbers."""
        return {name: dtype for name, dtype in self.passed_over.items() if dtype != pl.String}

    def without(self, reasons: dict[str, str]) -> "Selection":
        """The selection less these columns, unless nothing else is left."""
        kept = {name: dtype for name, dtype in self.schema.items() if name not in reasons}
        if not (schema := kept or self.embeddings):
            return self
        considered = self.considered | reasons | dict.fromkeys(schema, "")
        passed_over = self.embeddings if kept else {}  # by now the text has been checked
        return Selection(pl.Schema(schema), {}, passed_over, self.optional - {*reasons}, considered)


def select(
    frame: pl.LazyFrame,
    columns: Columns,
    *,
    exclude: Collection[str] = (),
    named: Collection[str] = (),
) -> Selection:
    """Resolve names, selectors and expressions. With none, take the `named` and the usual ones."""
    schema = frame.collect_schema()
    if not columns:
        return _default(schema, exclude, named)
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


def _default(schema: pl.Schema, exclude: Collection[str], named: Collection[str]) -> Selection:
    free = {name: dtype for name, dtype in schema.items() if name not in exclude or name in named}
    reasons = {
        n: "" if n in named else why_no_feature(n, schema) or _why_not(free[n]) for n in free
    }
    numbers = (name for name, dtype in free.items() if dtype.is_numeric() or dtype == pl.List)
    chosen = (
        [name for name, reason in reasons.items() if not reason]
        or [name for name, reason in reasons.items() if reason == _EMBEDDING]
        or [name for name in numbers if reasons[name] not in (_NO_NUMBER, OUR_OUTPUT)]
    )
    if not chosen:
        raise ClusterError(
            f"There is no numeric column to use. {describe(schema)} Name the columns you want. "
            "If numbers were read as text, check that the file has rows, and read it with "
            "`null_values` or `decimal_comma`, or cast them."
        )
    reasons |= dict.fromkeys(chosen, "")
    passed_over = {name: free[name] for name in free if reasons[name] in (_TEXT, _EMBEDDING)}
    optional = frozenset(name for name in chosen if name not in named and free[name].is_numeric())
    return Selection(
        pl.Schema({name: free[name] for name in chosen}), {}, passed_over, optional, reasons
    )


def _why_not(dtype: pl.DataType) -> str:
    """Why the default selection does not take a column of this type as a number."""
    if isinstance(dtype, pl.Array | pl.List) and dtype.inner.is_numeric():
        return _EMBEDDING if dtype == pl.Array or dtype.inner.is_float() else "a list"
    return "" if dtype.is_numeric() else _TEXT if dtype == pl.String else _NO_NUMBER


def _flatten(columns: Iterable[object]) -> Iterator[str | pl.Expr]:
    for item in columns:
        if isinstance(item, str | pl.Expr):
            yield item
        elif isinstance(item, Iterable) and not isinstance(item, pl.Series | pl.DataFrame):
            yield from _flatten(item)
        else:
            raise ClusterError(
                f"Columns are names, selectors or expressions, but one is {item!r}. "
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


Missing = Literal["partial", "keep", "drop", "raise"]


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


@dataclass(frozen=True)
class Inputs:
    """A fit's frames hold the features, then any weights, then what the default passed over."""

    selection: Selection
    features: tuple[Feature, ...]
    weights: str | None = None
    missing: Missing = "keep"

    @classmethod
    def select(
        cls,
        frame: pl.LazyFrame,
        columns: Columns,
        weights: str | None = None,
        missing: Missing = "keep",
        keys: Iterable[str] = (),
        named: Collection[str] = (),
    ) -> Self:
        """Resolve and check what can be known without reading a row."""
        check_weights(frame, weights)
        exclude = {*keys} if weights is None else {*keys, weights}
        selection = select(frame, columns, exclude=exclude, named=named)
        features = tuple(Feature.of(name, dtype) for name, dtype in selection.schema.items())
        return cls(selection, features, weights, missing)

    @property
    def names(self) -> list[str]:
        weights = [] if self.weights is None else [self.weights]
        return [*self.selection.schema, *weights, *self.selection.passed_over]

    @property
    def columns(self) -> list[Column]:
        return [*self.selection.columns.values(), *self.names[len(self.features) :]]

    @property
    def n_needed(self) -> int:
        """How many columns remain once the text is checked."""
        return len(self.features) + (self.weights is not None)

    def features_of(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A frame of the inputs, cut down to the features."""
        return pl.DataFrame(frame.get_columns()[: len(self.features)])

    def settled(self, features: tuple[Feature, ...]) -> Self:
        """The inputs for a part of a table, once the whole has been surveyed."""
        selection = replace(self.selection, optional=frozenset(), passed_over={})
        return replace(self, selection=selection, features=features)

    def without(self, reasons: dict[str, str], features: tuple[Feature, ...]) -> Self:
        """The inputs less these columns, with what is known of the other `features`."""
        selection, known = self.selection.without(reasons), {f.name: f for f in features}
        kept = (
            known.get(name) or Feature.of(name, dtype) for name, dtype in selection.schema.items()
        )
        return (
            self
            if selection is self.selection
            else replace(self, selection=selection, features=(*kept,))
        )

    def without_text(self) -> Self:
        """The same inputs, once the text has been checked."""
        return replace(self, selection=replace(self.selection, passed_over={}))

    def checked(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Check the text that the default selection passed over, and drop it."""
        if frame.width == self.n_needed:
            return frame
        columns = frame.get_columns()
        for name, values in zip(self.selection.passed_over, columns[self.n_needed :], strict=True):
            if values.dtype == pl.String:
                check_text(values, name, named=False)
        return pl.DataFrame(columns[: self.n_needed])
