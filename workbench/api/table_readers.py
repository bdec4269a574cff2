"""Sources that read tables of cells: delimited text and spreadsheets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from workbench.api.pipe import Pipe
from workbench.api.sources import from_source
from workbench.core.arguments import OnError, whole_number
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.io.files import Paths

Types = type | Mapping[str, type | str] | None
MissingValues = str | float | Sequence[Any] | None


@step("wb")
def read_csv(
    path: Paths,
    *,
    delimiter: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    skip_notes: bool | None = None,
    names: Sequence[str] | None = None,
    types: Types = None,
    missing: MissingValues = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    quote: str | None = '"',
    encoding: str | None = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[dict[str, Any]]:
    """The rows of delimited text as dicts. What no option says is judged from the file.

    >>> from pathlib import Path
    >>> _ = Path("prices.csv").write_text("code;price\\n007;1,5\\n012;\\n")
    >>> wb.read_csv("prices.csv").collect()
    [{'code': '007', 'price': 1.5}, {'code': '012', 'price': None}]

    Holds about 4 MB of the file at a time.
    """
    from workbench.io.csv.source import CsvFiles
    from workbench.io.tables.header import Naming
    from workbench.io.tables.schema import Typing

    if _character("delimiter", delimiter) == _character("quote", quote) is not None:
        raise UsageError("delimiter and quote must differ.")
    naming = Naming(*_naming(header, skip, names), optional_flag("skip_notes", skip_notes))
    typing = Typing.checked(types, missing, decimal, optional_flag("day_first", day_first))
    return from_source(
        CsvFiles(path, encoding, delimiter, quote, naming, typing), partitions, on_error
    )


@step("wb")
def read_excel(
    path: Paths,
    *,
    sheet: str | int | None = None,
    header: bool | None = None,
    skip: int | None = None,
    skip_notes: bool | None = None,
    names: Sequence[str] | None = None,
    types: Types = None,
    missing: MissingValues = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[dict[str, Any]]:
    """The rows of a spreadsheet as dicts, from the first sheet that holds a table.

    >>> _ = wb.from_records([{"id": 1}]).write_excel("users.xlsx")
    >>> wb.read_excel("users.xlsx").collect()
    [{'id': 1}]

    Holds the whole sheet in the kernel.
    """
    from workbench.io.excel import ExcelFiles
    from workbench.io.tables.header import Naming
    from workbench.io.tables.schema import Typing

    if not isinstance(sheet, str | None):
        sheet = whole_number("sheet", sheet)
    naming = Naming(*_naming(header, skip, names), optional_flag("skip_notes", skip_notes))
    typing = Typing.checked(types, missing, decimal, optional_flag("day_first", day_first))
    return from_source(ExcelFiles(path, sheet, naming, typing), partitions, on_error)


def optional_flag(name: str, value: Any) -> bool | None:
    if not isinstance(value, bool | None):
        raise UsageError(f"{name} must be True or False, not {brief(value)}.")
    return value


def _character(name: str, value: Any) -> str | None:
    if value is None or (
        isinstance(value, str) and len(value) == 1 and value.isascii() and value not in "\r\n\0"
    ):
        return value
    raise UsageError(f"{name} must be one ASCII character, not {brief(value)}.")


def _naming(
    header: Any, skip: Any, names: Any
) -> tuple[bool | None, int | None, tuple[str, ...] | None]:
    if not isinstance(header, bool | None):
        raise UsageError(
            f"header must be True or False, not {brief(header)}. "
            "skip= passes over lines above the table, and names= names its columns."
        )
    if names is not None:
        listed = isinstance(names, list | tuple) and all(isinstance(n, str) for n in names)
        if not listed or not names or len(set(names)) < len(names):
            raise UsageError(f"names must be a list of different names, not {brief(names)}.")
        names = tuple(names)
    return header, None if skip is None else whole_number("skip", skip), names
