"""Records as columns: their types, missing values and spread, and a result in any order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from keyword import iskeyword
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.batch import Batch, Columns, Indices, Numbers, Tuples, concat
from workbench.batch.table import has_fields, shared_names
from workbench.core.missing import is_missing
from workbench.core.records import ABSENT, field_of
from workbench.core.wording import bare, show
from workbench.display.axis_values import any_order, is_number

BARS = 12
_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "true/false", dict: "record"}
_TYPE_NAMES[Decimal] = "decimal"


class Column(NamedTuple):
    """A column of a table: a field, a position in tuples, a part of a key, or the record."""

    name: str
    kind: Literal["field", "position", "key part", "record"]
    key: Any = None
    within: Column | None = None
    """For a part of a key, the key's own column."""

    def of(self, record: Any) -> Any:
        if self.kind == "record":
            return record
        if self.within:
            record = self.within.of(record)
        if self.kind != "field":
            fits = isinstance(record, tuple | list) and self.key < len(record)
            return record[self.key] if fits else None
        value = field_of(record, self.key)
        return None if value is ABSENT else value

    def values(self, batch: Batch) -> list[Any]:
        if self.kind == "field" and isinstance(batch, Columns) and self.key in batch.columns:
            return batch.columns[self.key].rows()
        if self.kind == "position" and isinstance(batch, Tuples) and self.key < len(batch.parts):
            return batch.parts[int(self.key)].rows()
        return list(map(self.of, batch.rows()))

    @property
    def expression(self) -> str:
        """How a step names this column."""
        if self.kind == "record":
            return "_"
        if self.within:
            return f"{self.within.expression}[{self.key}]"
        if self.kind == "position":
            return f"_[{self.key}]" if self.name.isdigit() else ("key", "value")[self.key]
        return quoted(self.key) if isinstance(self.key, str) else f"_[{self.key!r}]"


def quoted(field: str) -> str:
    """A field's name as part of an expression.

    >>> quoted("delay"), quoted("dep delay"), quoted("class")
    ('delay', '`dep delay`', '`class`')
    """
    if "`" in field or not field.isprintable() or field in ("", "_"):
        return f"_[{field!r}]"
    return field if field.isidentifier() and not iskeyword(field) else f"`{field}`"


class Headings(NamedTuple):
    """What a grouping's keys are called, and what it made of each group."""

    keys: Sequence[str] = ()
    value: str = "value"


def columns_of(records: Sequence[Any], headings: Headings | None = None) -> list[Column]:
    """The columns that the product's tables give these records, with one for each part of a key.

    >>> [one.name for one in columns_of([(("JFK", 11), 2)], Headings(["origin", "hour"], "count"))]
    ['origin', 'hour', 'count']
    """
    if not records:
        return []
    shapes = list({_shape(record): record for record in records}.values())
    names = shared_names(shapes)
    if not names:
        return [Column("record", "record")]
    if has_fields(shapes[0]):
        first, *others = (Column(bare(name), "field", name) for name in names)
    else:
        first, *others = (Column(str(name), "position", i) for i, name in enumerate(names))
    if first.name != "key":
        return [first, *others]
    keys, value = headings or Headings()
    if first.kind == "position":
        others = [others[0]._replace(name=value)]
    widths = {len(key) if type(key) is tuple else 0 for key in map(first.of, records)}
    width = widths.pop() if len(widths) == 1 else 0
    if len({*keys, *(column.name for column in others)}) != max(width, 1) + len(others):
        keys = [f"key[{index}]" for index in range(width)] or ["key"]
    if width > 1:
        return [*(Column(name, "key part", i, first) for i, name in enumerate(keys)), *others]
    return [first if width or first.kind == "field" else first._replace(name=keys[0]), *others]


def _shape(record: Any) -> object:
    if isinstance(record, Mapping):
        return tuple(record)
    return type(record), len(record) if isinstance(record, tuple | list) else 0


@dataclass(frozen=True)
class Profile:
    type: str
    missing: float
    """The share of the records that lack a value."""
    bars: Sequence[int]
    """A histogram of numbers; otherwise the counts of the commonest values."""
    summary: str
    common: Any = None

    @property
    def numeric(self) -> bool:
        return self.type in ("integer", "number", "decimal")


def profile(values: Sequence[Any]) -> Profile:
    """What a column holds.

    >>> found = profile([1, None, 3, 3])
    >>> found.type, found.missing, found.summary
    ('integer', 0.25, 'from 1 to 3')
    """
    present = [value for value in values if not is_missing(value)]
    missing = 1 - len(present) / len(values) if values else 0.0
    kinds = set(map(type, present))
    if kinds == {int, float}:
        kinds = {float}
    name = " or ".join(sorted(_TYPE_NAMES.get(kind, kind.__name__) for kind in kinds)[:3])
    if not kinds <= {str, int, float, Decimal, bool, date, datetime} or not present:
        return Profile(name or "empty", missing, (), "")
    counts = Counter(present)
    if (kinds <= {int, float} or kinds == {Decimal}) and (
        finite := sorted(filter(is_number, counts))
    ):
        low, high = finite[0], finite[-1]
        bars, width = [0] * BARS, high / 2 - low / 2  # halves, whose difference cannot overflow
        for value in finite:
            place = int((value / 2 - low / 2) / width * BARS) if width else 0
            bars[min(place, BARS - 1)] += counts[value]
        least, most = (str(end) if Decimal in kinds else show(end) for end in (low, high))
        summary = f"from {least} to {most}" if width else f"always {least}"
        return Profile(name, missing, bars, summary, finite[len(finite) // 2])
    common = counts.most_common(BARS)
    summary = f"{len(counts):,} distinct, most often {show(common[0][0], 30)}"
    if kinds == {date}:
        summary = f"from {min(counts)} to {max(counts)}"
    return Profile(name, missing, [count for _, count in common], summary, common[0][0])


class Sheet:
    """A whole result, to be paged, sorted and plotted. Holds the run's own batches."""

    def __init__(self, partitions: Sequence[Batch], headings: Headings | None = None) -> None:
        self.batch = concat(partitions)
        spread = np.linspace(0, len(self) - 1, min(len(self), 500)).astype(np.intp)
        self._spread = self.batch.take(spread).rows()
        self.columns = columns_of(self._spread, headings)
        # Only a grouping promises that every key has as many parts as these.
        if not _uniform(self.batch) or any(column.name == "key[0]" for column in self.columns):
            self.columns = columns_of(self.batch.rows(), headings)
        self.sorted_by: tuple[Column, bool] | None = None
        self._order: Indices | None = None

    def __len__(self) -> int:
        return len(self.batch)

    def rows(self, start: int, stop: int) -> list[Any]:
        if self._order is None:
            return self.batch.slice(start, stop).rows()
        return self.batch.take(self._order[start:stop]).rows()

    def in_order(self) -> Batch:
        return self.batch if self._order is None else self.batch.take(self._order)

    def profile(self, column: Column) -> Profile:
        """Judged on records spread evenly through the result."""
        return profile(list(map(column.of, self._spread)))

    def sort(self, column: Column, descending: bool) -> None:
        """Stable, with missing values last. Values that cannot be compared go by their text."""
        values = column.values(self.batch)
        present = [i for i, value in enumerate(values) if not is_missing(value)]
        try:
            order = sorted(present, key=values.__getitem__, reverse=descending)
        except (TypeError, ValueError):
            order = sorted(present, key=lambda i: any_order(values[i]), reverse=descending)
        order += [i for i, value in enumerate(values) if is_missing(value)]
        self._order, self.sorted_by = np.array(order, np.intp), (column, descending)


def _uniform(batch: Batch) -> bool:
    return isinstance(batch, Columns | Tuples | Numbers)
