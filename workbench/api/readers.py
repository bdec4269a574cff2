"""Sources that read files.

A `path` is a file, a folder, a pattern, an fsspec URL or a list of those, and any file may be
compressed. The formats' libraries are imported on first use, to keep `import workbench` quick.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from workbench.api.pipe import Pipe
from workbench.core.arguments import OnError, one_of, partition_count, traps, whole_number
from workbench.core.calls import step
from workbench.core.errors import ReadError, UsageError, brief
from workbench.io.files import Paths, places
from workbench.plan.nodes import Read
from workbench.plan.source import Source

Types = type | Mapping[str, type | str] | None
MissingValues = str | float | Sequence[Any] | None


@step("wb")
def read_text(
    path: Paths,
    *,
    unit: Literal["line", "paragraph", "file"] = "line",
    origin: bool = False,
    encoding: str | None = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[Any]:
    """The lines, paragraphs or whole texts of files; with `origin`, dicts of file, line and text.

    >>> from pathlib import Path
    >>> _ = Path("poem.txt").write_text("one\\ntwo\\n\\nthree\\n")
    >>> wb.read_text("poem.txt", unit="paragraph").collect()
    ['one\\ntwo', 'three']

    Holds about 1 MB of text at a time, or one whole file with `unit="file"`.
    """
    from workbench.io.text import TextFiles

    one_of("unit", unit, ("line", "paragraph", "file"))
    source = TextFiles(path, unit, bool(_flag("origin", origin)), encoding)
    return _pipe(source, partitions, on_error)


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
    naming = Naming(*_naming(header, skip, names), _flag("skip_notes", skip_notes))
    typing = Typing.checked(types, missing, decimal, _flag("day_first", day_first))
    return _pipe(CsvFiles(path, encoding, delimiter, quote, naming, typing), partitions, on_error)


@step("wb")
def read_json(
    path: Paths,
    *,
    lines: bool | None = None,
    encoding: str | None = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[Any]:
    """The values of JSON Lines files, or the elements of JSON arrays.

    >>> from pathlib import Path
    >>> _ = Path("users.json").write_text('[{"id": 1}, {"id": 2}]')
    >>> wb.read_json("users.json").collect()
    [{'id': 1}, {'id': 2}]

    Holds the records of about 1 MB of the file at a time.
    """
    from workbench.io.json import JsonFiles

    return _pipe(JsonFiles(path, _flag("lines", lines), encoding), partitions, on_error)


@step("wb")
def read_parquet(
    path: Paths, *, partitions: int | None = None, on_error: OnError = "raise"
) -> Pipe[dict[str, Any]]:
    """The rows of Parquet files as dicts. A folder named like `year=2024` adds that field.

    >>> _ = wb.from_records([{"id": 1}]).write_parquet("users.parquet")
    >>> wb.read_parquet("users.parquet").collect()
    [{'id': 1}]

    Holds about 4 MB of the columns that the chain uses at a time.
    """
    from workbench.io.parquet import ParquetFiles

    return _pipe(ParquetFiles(path), partitions, on_error)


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
    naming = Naming(*_naming(header, skip, names), _flag("skip_notes", skip_notes))
    typing = Typing.checked(types, missing, decimal, _flag("day_first", day_first))
    return _pipe(ExcelFiles(path, sheet, naming, typing), partitions, on_error)


_ENDINGS: dict[Callable[..., Pipe[Any]], tuple[str, ...]] = {
    read_text: (".txt", ".text", ".log", ".md"),
    read_csv: (".csv", ".tsv", ".tab", ".psv"),
    read_json: (".json", ".jsonl", ".ndjson"),
    read_parquet: (".parquet", ".parq", ".pq"),
    read_excel: (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}


@step("wb")
def read(
    path: Paths, *, partitions: int | None = None, on_error: OnError = "raise", **options: Any
) -> Pipe[Any]:
    """The records of files, by the reader that their ending calls for, which takes the options.

    >>> from pathlib import Path
    >>> _ = Path("sizes.tsv").write_text("name\\tsize\\nAhab\\t3\\n")
    >>> wb.read("sizes.tsv").collect()
    [{'name': 'Ahab', 'size': 3}]

    Holds what that reader holds.
    """
    paths = [place.given for place in places(path)]
    reader = reader_for(paths)
    accepted = list(inspect.signature(reader).parameters)[1:]
    for name in options.keys() - accepted:
        raise UsageError(f"{reader.__name__} has no option {name}; it has {', '.join(accepted)}.")
    return reader(paths, partitions=partitions, on_error=on_error, **options)


def reader_for(path: Paths) -> Callable[..., Pipe[Any]]:
    """The source that the files' endings call for."""
    named = places(path)
    by_ending = {ending: reader for reader, endings in _ENDINGS.items() for ending in endings}
    found = {by_ending.get(file.ending): file.name for place in named for file in place.files()}
    if None in found:
        choices = ", ".join(reader.__name__ for reader in _ENDINGS)
        raise ReadError(f"The ending of {found[None]} names no format. Use one of {choices}.")
    if len(found) > 1:
        raise ReadError(
            f"The files are of several formats: {', '.join(found.values())}. "
            "Choose some with a pattern like *.csv."
        )
    return next(iter(found), None) or read_text


def _pipe(source: Source, partitions: int | None, on_error: OnError) -> Pipe[Any]:
    return Pipe(Read(source, partition_count(partitions), traps(on_error)))


def _flag(name: str, value: Any) -> bool | None:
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
