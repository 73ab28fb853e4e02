"""What a column's name says about it."""

import re
from collections.abc import Iterable

import polars as pl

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
