"""Sources that read tables of cells: delimited text and spreadsheets."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from workbench.api.pipe import Pipe
from workbench.api.sources import from_source
from workbench.core.arguments import OnError, whole_number
from workbench.core.calls import step
from workbench.core.errors import UsageError, brief
from workbench.io.files import Paths
from workbench.io.listing import StorageOptions, places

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
    origin: bool = False,
    storage_options: StorageOptions = None,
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
    from workbench.io.added import with_added_fields
    from workbench.io.csv.source import CsvFiles
    from workbench.io.tables.header import Naming
    from workbench.io.tables.schema import Typing

    _check_dialect(delimiter, quote)
    naming = Naming(*_naming(header, skip, names), optional_flag("skip_notes", skip_notes))
    typing = Typing.checked(types, missing, decimal, optional_flag("day_first", day_first))
    source = CsvFiles(places(path, storage_options), encoding, delimiter, quote, naming, typing)
    return from_source(with_added_fields(source, origin), partitions, on_error)


@step("wb")
def read_excel(
    path: Paths,
    *,
    sheet: str | int | Sequence[str | int] | None = None,
    header: bool | None = None,
    skip: int | None = None,
    skip_notes: bool | None = None,
    names: Sequence[str] | None = None,
    types: Types = None,
    missing: MissingValues = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    origin: bool = False,
    storage_options: StorageOptions = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[dict[str, Any]]:
    """The rows of a spreadsheet as dicts, from the first sheet that holds a table, or from `sheet`.

    >>> _ = wb.from_records([{"id": 1}]).write_excel("users.xlsx")
    >>> wb.read_excel("users.xlsx").collect()
    [{'id': 1}]

    Holds the whole sheet in the kernel.
    """
    from workbench.io.added import with_added_fields
    from workbench.io.excel import ExcelFiles
    from workbench.io.tables.header import Naming
    from workbench.io.tables.schema import Typing

    if isinstance(sheet, list | tuple) and sheet:
        sheet = tuple(one if isinstance(one, str) else whole_number("sheet", one) for one in sheet)
    elif not isinstance(sheet, str | None):
        sheet = whole_number("sheet", sheet)
    naming = Naming(*_naming(header, skip, names), optional_flag("skip_notes", skip_notes))
    typing = Typing.checked(types, missing, decimal, optional_flag("day_first", day_first))
    names_sheet = origin is True and isinstance(sheet, tuple)
    source = ExcelFiles(places(path, storage_options), sheet, naming, typing, names_sheet)
    return from_source(with_added_fields(source, origin), partitions, on_error)


def optional_flag(name: str, value: Any) -> bool | None:
    if not isinstance(value, bool | None):
        raise UsageError(f"{name} must be True or False, not {brief(value)}.")
    return value


def _check_dialect(delimiter: Any, quote: Any) -> None:
    def is_usable(text: Any) -> bool:
        return isinstance(text, str) and text != "" and set(text).isdisjoint("\r\n\0")

    if quote is not None and not (is_usable(quote) and len(quote) == 1 and quote.isascii()):
        raise UsageError(f"quote must be one ASCII character, not {brief(quote)}.")
    if delimiter is None:
        return
    # Regular expressions, as pandas takes them, would leave the whole line in one column.
    if not is_usable(delimiter) or (len(delimiter) > 1 and re.search(r"\\[st|]", delimiter)):
        raise UsageError(
            f"delimiter must be the text between cells, like ';' or '::', or 'whitespace', "
            f"not {brief(delimiter)}."
        )
    if quote is not None and quote in delimiter:
        raise UsageError("delimiter and quote must differ.")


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
