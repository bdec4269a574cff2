"""What `write_excel` notes in a workbook's properties, because cells alone do not say it.

A cell does not tell 1.0 from 1, midnight from a date, or "80331" from a number typed as text.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from textwrap import wrap
from typing import Any, NamedTuple

from workbench.core.errors import ReadError, brief

VERSION = 1
"""Of these notes. Those without a version are version 1."""

_AUTHOR = "workbench"
_TYPES = {"s": str, "f": float, "t": datetime}
_OTHER, _EMPTY = "o", "e"
_LONGEST_PROPERTY = 255


class Stamp(NamedTuple):
    records: int
    types: dict[int, type | None]
    """For each column that has values, their type, or `None` to leave it to the cells."""


def letter(kind: type) -> str:
    return next((code for code, known in _TYPES.items() if issubclass(kind, known)), _OTHER)


def write(book: Any, records: int, columns: Sequence[set[str]]) -> None:
    """`columns` has the `letter` of each type in each column."""
    book.set_properties({"author": _AUTHOR})
    book.set_custom_property("notes version", str(VERSION))
    book.set_custom_property("records", str(records))
    letters = "".join(_OTHER if len(one) > 1 else min(one, default=_EMPTY) for one in columns)
    for index, part in enumerate(wrap(letters, _LONGEST_PROPERTY)):
        book.set_custom_property(f"types {index:02}", part)


def read(book: Any, file: str) -> Stamp | None:
    """The stamp, unless another program has saved the workbook since."""
    about = book.workbook_properties  # openpyxl keeps the author, but not xlsxwriter's version
    noted = about.custom_properties
    is_ours = (about.last_modified_by, about.app_version) == (_AUTHOR, "12.0000")
    if is_ours and (version := noted.get("notes version", "1")) != str(VERSION):
        raise ReadError(
            f"{file} was written by a later workbench: its notes on types are of version "
            f"{brief(version)}, and this one reads version {VERSION}. Upgrade the workbench, or "
            "save the file from a spreadsheet program to have its cells read like any other's."
        )
    if not is_ours or not noted.get("records", "").isdecimal():
        return None
    letters = "".join(noted[name] for name in sorted(noted) if name.startswith("types "))
    types = {index: _TYPES.get(code) for index, code in enumerate(letters) if code != _EMPTY}
    return Stamp(min(int(noted["records"]), 1 << 20), types)
