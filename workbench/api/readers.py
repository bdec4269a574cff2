"""Sources that read files.

A `path` is a file, a folder, a pattern, an fsspec URL or a list of those, and any file may be
compressed. The formats' libraries are imported on first use, to keep `import workbench` quick.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, Literal

from workbench.api.pipe import Pipe
from workbench.api.sources import from_source
from workbench.api.table_readers import optional_flag, read_csv, read_excel
from workbench.core.arguments import OnError, one_of
from workbench.core.calls import step
from workbench.core.errors import ReadError, UsageError, brief
from workbench.io.files import Paths
from workbench.io.listing import StorageOptions, places


@step("wb")
def read_text(
    path: Paths,
    *,
    unit: Literal["line", "paragraph", "file"] = "line",
    origin: bool = False,
    encoding: str | None = None,
    storage_options: StorageOptions = None,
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
    with_origin = bool(optional_flag("origin", origin))
    source = TextFiles(places(path, storage_options), unit, with_origin, encoding)
    return from_source(source, partitions, on_error)


@step("wb")
def read_json(
    path: Paths,
    *,
    lines: bool | None = None,
    at: str | None = None,
    origin: bool = False,
    encoding: str | None = None,
    storage_options: StorageOptions = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[Any]:
    """The values of JSON Lines files, or the elements of JSON arrays, which may be `at` a key.

    >>> from pathlib import Path
    >>> _ = Path("users.json").write_text('[{"id": 1}, {"id": 2}]')
    >>> wb.read_json("users.json").collect()
    [{'id': 1}, {'id': 2}]

    Holds the records of about 1 MB of the file at a time.
    """
    from workbench.io.added import with_added_fields
    from workbench.io.json import JsonFiles

    if not isinstance(at, str | None):
        raise UsageError(f"at must be a key, or a path like 'data.items', not {brief(at)}.")
    source = JsonFiles(places(path, storage_options), optional_flag("lines", lines), at, encoding)
    return from_source(with_added_fields(source, origin), partitions, on_error)


@step("wb")
def read_parquet(
    path: Paths,
    *,
    origin: bool = False,
    storage_options: StorageOptions = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
) -> Pipe[dict[str, Any]]:
    """The rows of Parquet files as dicts. A folder named like `year=2024` adds that field.

    >>> _ = wb.from_records([{"id": 1}]).write_parquet("users.parquet")
    >>> wb.read_parquet("users.parquet").collect()
    [{'id': 1}]

    Holds about 8 MB of the columns that the chain uses at a time.
    """
    from workbench.io.added import with_added_fields
    from workbench.io.parquet.source import ParquetFiles

    source = ParquetFiles(places(path, storage_options))
    return from_source(with_added_fields(source, origin), partitions, on_error)


_ENDINGS: dict[Callable[..., Pipe[Any]], tuple[str, ...]] = {
    read_text: (".txt", ".text", ".log", ".md"),
    read_csv: (".csv", ".tsv", ".tab", ".psv"),
    read_json: (".json", ".jsonl", ".ndjson"),
    read_parquet: (".parquet", ".parq", ".pq"),
    read_excel: (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}


@step("wb")
def read(
    path: Paths,
    *,
    storage_options: StorageOptions = None,
    partitions: int | None = None,
    on_error: OnError = "raise",
    **options: Any,
) -> Pipe[Any]:
    """The records of files, by the reader that their ending calls for, which takes the options.

    >>> from pathlib import Path
    >>> _ = Path("sizes.tsv").write_text("name\\tsize\\nAhab\\t3\\n")
    >>> wb.read("sizes.tsv").collect()
    [{'name': 'Ahab', 'size': 3}]

    Holds what that reader holds.
    """
    paths = places(path, storage_options)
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
        one = next(iter(found.values()))
        raise ReadError(
            f"The files are of several formats: {', '.join(found.values())}. "
            f"Name one of them, or choose some with a pattern like {_pattern_for(one)}."
        )
    return next(iter(found), None) or read_text


def _pattern_for(name: str) -> str:
    """A pattern for the files in the same folder or archive that have the same endings."""
    return re.sub(r"[^/\\]*?(?=(\.[^./\\]+)(\.(gz|gzip|bz2|xz|zstd?))?$)", "*", name, count=1)
