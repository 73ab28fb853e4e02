"""How the package speaks to a person: errors, warnings, their wording, and printed results."""

import sys
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from inspect import currentframe
from itertools import takewhile
from math import inf
from numbers import Integral
from traceback import walk_stack
from typing import TypeVar, dataclass_transform

_Record = TypeVar("_Record")
_PASSED_OVER = "polars_kmeans", "polars", "contextlib"


class ClusterError(ValueError):
    """The data or an argument cannot be clustered as asked; the message says what to do."""


class NoRowsError(ClusterError):
    """Nothing is left to cluster. Of a group among others, that is no error."""


class TooFewRowsError(ClusterError):
    """The table has fewer distinct rows than the clusters that were asked for."""


class ClusterWarning(UserWarning):
    """The call went through, but its result may not be what was meant."""


def warn(message: str, category: type[Warning] = ClusterWarning) -> None:
    """Issue a warning at the line that called this package."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    inside = takewhile(lambda name: name.partition(".")[0] in _PASSED_OVER, modules)
    warnings.warn(message, category, stacklevel=1 + len([*inside]))


def is_watched() -> bool:
    """Whether a person sees what goes to stderr: in a terminal, or in a notebook."""
    return "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", lambda: False)()


def check_choice(
    name: str, value: object, choices: Collection[str | None], otherwise: str = ""
) -> None:
    """Refuse an argument that is not one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ClusterError(f"`{name}` is {value!r}. Use one of {listed}{_or(otherwise)}.")


def check_count(
    name: str, value: object, least: int = 1, otherwise: str = "", most: float = inf
) -> None:
    """Refuse an argument that is not a whole number from `least` to `most`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        within = f"of at least {least}" if most == inf else f"from {least} to {most:,}"
        raise ClusterError(f"`{name}` is {value!r}. Use a whole number {within}{_or(otherwise)}.")


def _or(otherwise: str) -> str:
    return f", or {otherwise}" if otherwise else ""


def listed(names: Sequence[str], most: int = 5) -> str:
    """Names as "a, b and c", or as "a, b and 3 more" if there are more than `most`."""
    shown = [*names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


@dataclass_transform(frozen_default=True, eq_default=False)
def result(cls: type[_Record]) -> type[_Record]:
    """Make a frozen record of a class's fields, which is shown by its own `__repr__`.

    It is not marked as a dataclass, since Streamlit would list its attributes instead.
    So `dataclasses.replace` does not take it.
    """
    record = dataclass(frozen=True, eq=False, repr=False)(cls)
    delattr(record, "__dataclass_fields__")
    return record
