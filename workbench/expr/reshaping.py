"""The functions behind `parse`, `explode`, `unpivot` and the other conveniences."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import combinations, permutations, product
from types import GeneratorType
from typing import Any

from workbench.batch import Batch
from workbench.core.errors import UsageError
from workbench.core.keys import frozen, has_missing_part
from workbench.core.missing import is_missing
from workbench.core.records import as_dict, field_names, field_of
from workbench.expr.functions import Field, Function

_ITERABLES = {list, tuple, set, GeneratorType, map, zip, combinations, permutations, product}
"""The usual ones, which need none of the slow tests."""


def items_of(result: Any) -> Iterable[Any]:
    """The records that a `flat_map` function's result stands for."""
    if result is None or type(result) in _ITERABLES:
        return result or ()
    if isinstance(result, str | bytes | bytearray):
        raise UsageError(
            "got text, which would be split into characters. Use .split() for its words, "
            "or put it in a list."
        )
    if isinstance(result, Mapping):
        raise UsageError(
            "got a dict, which would be split into its keys. Use .items(), or put it in a list."
        )
    if type(result).__name__ == "DataFrame":
        raise UsageError(
            "got a DataFrame, which would give its column names. Use .to_dict('records')."
        )
    if not isinstance(result, Iterable):
        kind = type(result).__name__
        raise UsageError(f"got {kind}, not a list of records. Put it in a list, or use map.")
    return result


class Conversion(ABC):
    """Turns text into a value of one type, and has no effects."""

    @property
    @abstractmethod
    def kind(self) -> type: ...

    @abstractmethod
    def __call__(self, text: str) -> Any: ...

    def on_array(self, texts: Any) -> Batch | None:
        """The same for an Arrow array of strings, if that is quicker and none of them fails."""
        return None


@dataclass(frozen=True, eq=False)
class Parse(Function):
    """A dict of the named groups in the text of `field`, or of the record."""

    pattern: re.Pattern[str]
    field: Field | None
    types: Mapping[str, Callable[[str], Any]]

    def __call__(self, record: Any) -> Any:
        text = self.field(record) if self.field else record
        if not isinstance(text, str):
            raise UsageError("there is no text to parse." + " Pass field=." * (not self.field))
        match = self.pattern.search(text)
        if match is None:
            raise UsageError("it does not match the pattern.")
        groups: dict[str, Any] = match.groupdict()
        for name, convert in self.types.items():
            if groups[name] is not None:
                groups[name] = convert(groups[name])
        return as_dict(record) | groups if self.field else groups

    def children(self) -> Sequence[Function]:
        return (self.field,) if self.field else ()

    def fields_out(self, fields: tuple[str, ...] | None) -> tuple[str, ...] | None:
        kept = fields if self.field else ()
        return None if kept is None else tuple(dict.fromkeys((*kept, *self.pattern.groupindex)))


class Kind(IntEnum):
    """What a column of text holds, from the narrowest."""

    BLANK, INT, FLOAT, TEXT = range(4)


_BLANKS = {None, "", "-"}
_INT = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,999})")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*|\.[0-9]+|0|[1-9][0-9]{0,14})(?:[eE][-+]?[0-9]{1,2})?")


def kind_of(texts: Iterable[str | None], least: Kind = Kind.BLANK) -> Kind:
    """The narrowest kind, `least` or wider, that fits every text. A code such as 007 is text."""
    if least is Kind.TEXT:
        return least
    distinct: set[Any] = set(texts) - _BLANKS
    if not distinct:
        return least
    if least <= Kind.INT and all(map(_INT.fullmatch, distinct)):
        return Kind.INT
    return Kind.FLOAT if all(map(_FLOAT.fullmatch, distinct)) else Kind.TEXT


def converted(texts: list[Any], kind: Kind) -> list[Any]:
    """The texts as numbers, where `-` is missing, if that is their kind."""
    if kind not in (Kind.INT, Kind.FLOAT):
        return texts
    convert = int if kind is Kind.INT else float
    return [None if text in _BLANKS else convert(text) for text in texts]


@dataclass(frozen=True, eq=False)
class Explode(Function):
    field: Field
    keep_empty: bool

    def __call__(self, record: Any) -> Any:
        fields, held = as_dict(record), self.field(record)
        items = [] if is_missing(held) else list(items_of(held))
        return [fields | {self.field.name: item} for item in items or [None] * self.keep_empty]

    def children(self) -> Sequence[Function]:
        return (self.field,)


@dataclass(frozen=True, eq=False)
class Unpivot(Function):
    keep: tuple[Field, ...]
    name: str
    value: str

    def __call__(self, record: Any) -> Any:
        kept = {field.name: field(record) for field in self.keep}
        return [
            kept | {self.name: name, self.value: value}
            for name, value in as_dict(record).items()
            if name not in kept
        ]

    def children(self) -> Sequence[Function]:
        return self.keep


class Complete(Function):
    """Whether a record is not missing itself, and has no missing field or part."""

    def __call__(self, record: Any) -> Any:
        if isinstance(record, tuple | list):
            return not any(map(is_missing, record))
        values = (field_of(record, name) for name in field_names(record))
        return not is_missing(record) and not any(map(is_missing, values))


class Frozen(Function):
    """A key that equal records share, even where they are dicts or lists."""

    def __call__(self, record: Any) -> Any:
        return frozen(record)


class Rekeyed(Function):
    """`(key, (left value, right value))` for two joined pairs, of which one may be `None`."""

    def __call__(self, record: Any) -> Any:
        left, right = record
        return (left or right)[0], (left and left[1], right and right[1])


@dataclass(frozen=True)
class Cogrouped(Function):
    """The records that `how` keeps for one key and its `(side, value)` list."""

    how: str

    def __call__(self, record: Any) -> Any:
        key, tagged = record
        lefts, rights = ([value for side, value in tagged if side == wanted] for wanted in (0, 1))
        groups = [(lefts, []), ([], rights)] if has_missing_part(key) else [(lefts, rights)]
        return [(key, sides) for sides in groups if self._keeps(*map(bool, sides))]

    def _keeps(self, left: bool, right: bool) -> bool:
        by_how = {"outer": left or right, "left": left, "right": right, "anti": left and not right}
        return by_how.get(self.how, left and right)
