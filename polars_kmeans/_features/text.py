"""Catch numbers and dates that were read as text, before they are ignored or become categories."""

import polars as pl

from polars_kmeans.errors import ClusterError

_MISSING = (
    r"(?i)^(|na|n/a|n\.a\.?|#n/a|nan|null|\\n|none|nil|missing|unknown|\?|\.|-+|–|—|#\w+[/0!?]+)$"
)
_MONEY = r"(\p{Sc}|[A-Z]{1,2}\$|USD|EUR|GBP|CHF)"
_DIGITS = r"(\d+|\d{1,3}([,.'’\s]\d{3})+|\d{1,2}(,\d{2})+,\d{3})?[.,]?\d+"  # noqa: RUF001
_NUMBER = rf"^\(?[-+−]?\s?{_MONEY}?\s?[-+−]?{_DIGITS}([eE][-+]?\d+)?\s?({_MONEY}|%)?[-)]?$"
_DATE = r"^\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}([ T]\d.*)?$"
_SAMPLE_ROWS = 64


def check_text(values: pl.Series, name: str, *, named: bool) -> None:
    """Refuse a String column that holds numbers or, if it was `named` as a feature, dates."""
    glance = values.gather_every(len(values) // _SAMPLE_ROWS + 1).drop_nulls().str.strip_chars()
    wordy = ~glance.str.contains(f"{_MISSING}|{_NUMBER}" + f"|{_DATE}" * named)
    if wordy.sum() > max(8, len(glance) / 2):
        return
    counts = values.drop_nulls().alias("raw").value_counts()
    raw, text = pl.col("raw"), pl.col("raw").str.strip_chars()
    present = counts.filter(~text.str.contains(_MISSING))

    def mostly(pattern: str) -> bool:
        matching = int(present.filter(text.str.contains(pattern))["count"].sum())
        return matching > 0 and matching >= 0.9 * int(present["count"].sum())

    odd = counts.filter(~raw.str.contains(r"^\d+$"))["raw"].sort()
    if named and mostly(_DATE):
        raise ClusterError(
            f"Column {name!r} holds dates as text, such as {odd[-1]!r}. Read the file with "
            "`try_parse_dates=True`, or convert the column with `.str.to_date()`."
        )
    # Digits alone are codes, and so are digits with leading zeros and some gaps.
    codes = not len(odd) or (mostly(r"^\d+$") and present["raw"].str.contains(r"^0\d").any())
    if mostly(_NUMBER) and not codes:
        way_out = "cast it to Categorical" if named else "name the columns to use"
        raise ClusterError(
            f"Column {name!r} holds numbers as text. {_cure(odd)} If it is really text, {way_out}."
        )


def _cure(odd: pl.Series) -> str:
    """What to do, given the distinct values that are not plain digits."""
    text = odd.str.strip_chars()
    markers = odd.filter(~text.str.contains(_NUMBER)).head(3).to_list()
    commas = odd.filter(text.str.contains(r"^[-+]?\d*,\d+$"))
    dressed = odd.filter(text.str.contains(_NUMBER) & odd.cast(float, strict=False).is_null())
    cures = []
    if markers:
        cures.append(f"It has {markers[0]!r}: read the file with `null_values={markers!r}`.")
    if len(commas) and not dressed.str.contains(".", literal=True).any():
        cures.append(
            f"It has {commas[0]!r}: if that comma is a decimal mark, read the file with "
            "`decimal_comma=True`; if not, remove it and cast the column."
        )
    elif dressed.str.ends_with("\r").any():
        cures.append(
            "The file's lines end in an extra carriage return: remove it with "
            "`.str.strip_chars()`, then cast the column to Float64."
        )
    elif len(dressed):
        cures.append(
            f"It has {dressed[0]!r}: remove spaces, signs and thousands separators with "
            "`.str.replace_all`, then cast the column to Float64."
        )
    return " ".join(cures) or (
        f"It has {odd[0]!r}: cast it to Float64. If its first rows are empty, read the file with "
        "`infer_schema_length=None`."
    )
