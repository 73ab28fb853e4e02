"""The roundest threshold between two values."""

from decimal import Decimal
from fractions import Fraction
from itertools import count
from math import floor
from typing import Any

import polars as pl

MARGIN = Fraction(1, 10)  # of the gap is kept clear at its ends, where new rows are likeliest
WIDE = 0.05  # of a column's span; in a narrower gap the lower value itself may be the threshold
_CLOCK = ["1d", "6h", "1h", "15m", "5m", "1m", "10s", "1s", "100ms", "1ms", "1us"]
_CALENDAR = ["10y", "1y", "1q", "1mo", *_CLOCK]


def round_number(ends: pl.Series, span: float) -> Any:
    """A number of the same type that is at least the first of two, and below the second."""
    low, high = (Fraction(str(end)) for end in ends)
    margin = MARGIN * (high - low)
    threshold = _roundest(low + margin * (high - low > WIDE * span), high - margin)
    if isinstance(ends.dtype, pl.Decimal):
        return Decimal(f"{floor(threshold * 10**ends.dtype.scale)}e-{ends.dtype.scale}")
    if ends.dtype.is_integer():
        return floor(threshold)
    return float(threshold if float(threshold) < ends[1] else low)


def round_time(ends: pl.Series) -> Any:
    """The start of the longest period that begins after the first of two times, by the second."""
    on_calendar = ends.dtype in (pl.Date, pl.Datetime)
    clock = pl.Datetime("us", getattr(ends.dtype, "time_zone", None))
    unit = clock if on_calendar else pl.Duration("us")
    low, high = ends.cast(unit).to_physical()
    tries = pl.Series([(low + high + 1) // 2, high]).cast(clock)
    periods = _CALENDAR if on_calendar else _CLOCK
    starts = (start for period in periods for start in tries.dt.truncate(period).to_physical())
    ticks = pl.Series([next((start for start in starts if start > low), high)])
    return (ticks * 1000 if ends.dtype == pl.Time else ticks.cast(unit)).cast(ends.dtype).item()


def _roundest(low: Fraction, high: Fraction) -> Fraction:
    """The multiple of the largest of ..., 100, 50, 10, 5, 1, 0.5, ... that lies in a range."""
    powers = count(len(str(floor(max(-low, high)))), -1)
    steps = (digit * Fraction(10) ** power for power in powers for digit in (5, 1))
    multiples = (round((low + high) / 2 / step) * step for step in steps)
    return next(multiple for multiple in multiples if low <= multiple <= high)
