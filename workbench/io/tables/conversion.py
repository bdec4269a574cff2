"""One text at a time, read as a table's column of a declared type is."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from workbench.batch import Batch
from workbench.core.errors import UsageError, brief
from workbench.expr.reshaping import Conversion
from workbench.io.tables.readings import MARKERS, TYPES, Reading
from workbench.io.tables.schema import Missing

_NAMED = {kind.__name__: kind for kind in TYPES[1:]}


@dataclass(frozen=True)
class Declared(Conversion):
    reading: Reading

    @property
    def kind(self) -> type:
        return self.reading.type

    def __call__(self, text: str) -> Any:
        text = text.strip()
        try:
            return None if text in MARKERS else self.reading.parser()(text)
        except ValueError:
            raise UsageError(f"{brief(text)} cannot be read as {self.reading}.") from None

    def on_array(self, texts: Any) -> Batch | None:
        from workbench.batch.arrow import from_arrow
        from workbench.batch.arrow.clocks import parsed_moments
        from workbench.io.tables.convert import plain_numbers

        if self.kind is datetime:
            return parsed_moments(texts, self)
        numbers = plain_numbers(texts, self.reading, Missing()) if self.kind is int else None
        return None if numbers is None else from_arrow(numbers)


def conversion(given: Any) -> Any:
    """The function for an entry of `parse(types=)`: a type, its name, a format or a function."""
    if isinstance(given, str) and "%" in given:
        timed = any(f"%{code}" in given for code in "HIMSXcTR")
        return Declared(Reading(datetime if timed else date, given, declared=True))
    kind = _NAMED.get(given) if isinstance(given, str) else given
    if kind is date or kind is datetime or (isinstance(given, str) and kind not in (None, str)):
        return Declared(Reading(kind, "." * (kind in (int, float)), zoned=None, declared=True))
    if not callable(kind):
        raise UsageError(
            "types takes functions such as int or str, or date formats such as '%d/%m/%Y', "
            f"not {brief(given)}."
        )
    return kind
