"""What is known of a field's values before a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final, NamedTuple, TypeAlias

from workbench.core.errors import Fix, Location


class Stray(NamedTuple):
    """The first of the few cells that keep a column of numbers or dates as text."""

    cell: str
    location: Location
    others: type
    """The type that the column would have without such cells."""
    fixes: tuple[Fix, ...] = ()
    """The source's options that settle it, where `missing=` would not."""


@dataclass(frozen=True)
class FieldType:
    kind: type = object
    """The type of every value that is not missing; `object` where that is unknown or mixed."""
    why: str = ""
    """Completes "It is text because ...", with no absolute path."""
    certain: bool = True
    """False while a part of the input that has not been read could still widen `kind`."""
    stray: Stray | None = None
    complete: bool = False
    """For a source's own field: every record has a value, and none is missing."""


UNKNOWN: Final = FieldType()

Schema: TypeAlias = Mapping[str, FieldType] | None
"""The type of each field of dict records, or `None` where the fields are unknown."""
