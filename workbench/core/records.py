"""Reading the fields of one record."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from datetime import date
from types import BuiltinMethodType
from typing import Any, Final

from workbench.core.errors import UsageError

ABSENT: Final[Any] = object()
"""What a record that lacks a field gives, before it is shown to users as `None`."""

ATOMS: Final[frozenset[type]] = frozenset([str, int, float, bool, type(None)])
"""The usual values, which have no parts and cannot be changed."""
ISO_WEEK = type(date.min.isocalendar())

HALVES: Final = {"key": 0, "value": 1}


def is_pair(record: object) -> bool:
    return isinstance(record, tuple | list) and len(record) == 2


def half(record: Any, index: int) -> Any:
    if not is_pair(record):
        raise UsageError("it is not a (key, value) pair. Make pairs with map, or use group_by.")
    return record[index]


def field_names(record: Any) -> Iterable[Any]:
    if type(record) is dict or isinstance(record, Mapping):  # the first test is much quicker
        return record.keys()
    if dataclasses.is_dataclass(record):
        return [field.name for field in dataclasses.fields(record)]
    if isinstance(record, tuple) and hasattr(record, "_fields"):
        return tuple(record._fields)
    return HALVES if is_pair(record) else getattr(record, "__dict__", ())


def field_of(record: Any, name: Any) -> Any:
    """A dict's key, an object's attribute or a pair's half; else `ABSENT`."""
    if type(record) is dict or isinstance(record, Mapping):
        return record.get(name, ABSENT)
    if isinstance(record, tuple | list):
        if name in getattr(record, "_fields", ()) or _is_property(type(record), name):
            return getattr(record, name)
        return record[HALVES[name]] if name in HALVES and len(record) == 2 else ABSENT
    if isinstance(name, str) and (hasattr(record, "__dict__") or hasattr(record, "__slots__")):
        return getattr(record, name, ABSENT)
    return ABSENT


def _is_property(kind: type, name: Any) -> bool:
    return kind is not tuple and isinstance(getattr(kind, str(name), None), property)


def member_of(value: Any, name: str) -> Any:
    """The next part of a path such as `user.name`: a key or an attribute; else `ABSENT`."""
    if isinstance(value, Mapping):
        return value.get(name, ABSENT)
    found = ABSENT if value is None or value is ABSENT else getattr(value, name, ABSENT)
    # Where most records hold a dict and one holds text, `user.title` is not str.title.
    return ABSENT if type(found) is BuiltinMethodType and found.__self__ is value else found


def as_dict(record: Any) -> dict[Any, Any]:
    """A record's fields. The result may be the record itself."""
    if type(record) is dict:
        return record
    names = field_names(record)
    if not names and not isinstance(record, Mapping):
        raise UsageError("it has no fields. Make dict records with select(name=...) or map.")
    return {name: field_of(record, name) for name in names}
