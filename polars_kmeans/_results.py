"""What the classes that users get back have in common."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Result = TypeVar("Result")


@dataclass_transform(frozen_default=True, eq_default=False)
def result(cls: type[Result]) -> type[Result]:
    """Make a frozen record of a class's fields, which is shown by its own `__repr__`.

    It is not marked as a dataclass, since Streamlit would list its attributes instead.
    So `dataclasses.replace` does not take it.
    """
    record = dataclass(frozen=True, eq=False, repr=False)(cls)
    delattr(record, "__dataclass_fields__")
    return record
