"""Folders named `key=value`, which give a field to every record below them, as in Hive."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import unquote

from workbench.core.missing import is_missing
from workbench.expr.types import FieldType

MISSING = "__HIVE_DEFAULT_PARTITION__"
TYPES_FILE = "_folder_types"
"""JSON from key to the name of its type, written where the folders' names would mislead."""

_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6}0*)?)?"
_UNSAFE = re.compile(rf"[^\w .\x80-\U0010ffff-]|^\.|[ .]\Z|^(?=(?:{MISSING}|(?i:null))\Z).")
_INTEGER = r"0|-?[1-9][0-9]{0,18}"


class FolderField(NamedTuple):
    key: str
    text: str | None
    declared: str | None = None
    """The name of its type, where the table states one."""


_PARSERS: dict[type, Callable[[str], Any]] = {
    bool: lambda text: text.lower() == "true",
    int: int,
    float: float,
    Decimal: Decimal,
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    str: str,
}
KINDS = {kind.__name__: kind for kind in _PARSERS}

# Only spellings that lose nothing: 007 and 1.10 may be codes.
_SPELLINGS: Sequence[tuple[type, str]] = (
    (bool, r"(?i:true|false)"),
    (int, _INTEGER),
    (float, r"-?(0|[1-9][0-9]{0,14})(\.(0|[0-9]*[1-9]))?|-?[1-9]\.[0-9]+(E-?|e[-+])[0-9]+"),
    (date, _DAY),
    (datetime, _DAY + _TIME),
    (datetime, _DAY + _TIME + r"(Z|[-+][0-9]{2}(:[0-9]{2})?)"),
)


def named_by(folders: Iterable[str], declared: Mapping[str, str]) -> tuple[FolderField, ...]:
    """The fields that these folders' names give."""
    pairs = (folder.partition("=") for folder in folders)
    return tuple(
        FolderField(name, None if text == MISSING else unquote(text), declared.get(name))
        for key, equals, text in pairs
        if equals and (name := unquote(key))
    )


def name_for(key: str, text: str | None) -> str:
    """The folder for a key's value, with all escaped that a platform or a reader could mistake."""

    def escaped(text: str) -> str:
        return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", text)

    return f"{escaped(key)}={MISSING if text is None else escaped(text)}"


def guessed(texts: Iterable[str]) -> tuple[type, dict[str, Any]]:
    """The type that all these texts spell, and the value of each."""
    texts = set(texts)
    present = texts - {"NULL", "null", ""}  # as some writers name a missing number or date
    for kind, spelling in _SPELLINGS if present else ():
        if all(re.fullmatch(spelling, text) for text in present):
            with suppress(ValueError):  # 2024-13-01
                values = {text: _PARSERS[kind](text) for text in present}
                if kind is not float or all(Decimal(t) == Decimal(repr(float(t))) for t in present):
                    return kind, dict.fromkeys(texts) | values
    return str, {text: text for text in texts}


class FolderFields(NamedTuple):
    types: dict[str, FieldType]
    values: list[dict[str, Any]]
    """For each file, a value for each of `types`."""


def typed(files: Sequence[Sequence[FolderField]]) -> FolderFields:
    """One type for each key, from its values in all the files."""
    by_key: dict[str, set[FolderField]] = {}
    for fields in dict.fromkeys(map(tuple, files)):
        for field in fields:
            by_key.setdefault(field.key, set()).add(field)
    keys = {key: _key_values(found) for key, found in by_key.items()}
    nothing = dict.fromkeys(keys)
    values = [nothing | {f.key: keys[f.key][1].get(f.text) for f in fields} for fields in files]
    types = {
        key: FieldType(
            kind,
            f"of the names of the folders {key}=...",
            complete=not any(is_missing(one[key]) for one in values),
        )
        for key, (kind, _) in keys.items()
    }
    return FolderFields(types, values)


def _key_values(found: set[FolderField]) -> tuple[type, Mapping[Any, Any]]:
    texts = {field.text for field in found if field.text is not None}
    declared = {field.declared for field in found} - {None}
    if len(declared) == 1 and (kind := KINDS.get(declared.pop() or "")):
        with suppress(ValueError, ArithmeticError):  # someone has added a folder by hand
            return kind, {text: _PARSERS[kind](text) for text in texts}
    return guessed(texts) if texts else (object, {})
