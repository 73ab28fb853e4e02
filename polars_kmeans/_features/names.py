"""What a column's name suggests, and the reasons for which a column is left out."""

import re
from collections.abc import Iterable
from enum import Enum, StrEnum, auto

import polars as pl


class LeftOut(StrEnum):
    """Why the default selection does not use a column. A saved model holds the member's name."""

    EXCLUDED = "excluded"
    OUR_OUTPUT = "an earlier result"
    IDENTIFIER = "an identifier"
    ROW_NUMBER = "a row number"
    CALENDAR = "a calendar column"
    EMPTY = "empty"
    CONSTANT = "constant"
    TEXT = "text"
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
