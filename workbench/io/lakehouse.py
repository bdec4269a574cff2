"""Delta, Iceberg and Hudi tables, whose folders also hold the rows that were deleted."""

from __future__ import annotations

import posixpath
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from workbench.core.errors import ReadError
from workbench.io.files import File
from workbench.io.folders import FolderField
from workbench.io.stores import Store, above_wildcards

_MARKS = re.compile(
    r"/(?:(?P<Delta>_delta_log)|(?P<Hudi>\.hoodie))(?:/|$)"
    r"|/(?P<Iceberg>metadata)/v?[0-9][^/]*\.metadata\.json(?:\.gz)?$"
)
_DATA_ENDINGS = (".parquet", ".orc", ".avro")
_LEVELS_ABOVE = 4
_LOG_FILE = re.compile(r"[0-9]{20}\.|_last_checkpoint$|_sidecars/")
_KINDS = {"string": "str", "boolean": "bool", "date": "date", "decimal": "Decimal"}
_KINDS |= dict.fromkeys(("byte", "short", "integer", "long"), "int")
_KINDS |= dict.fromkeys(("float", "double"), "float")
_KINDS |= dict.fromkeys(("timestamp", "timestamp_ntz"), "datetime")
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "variantType"}

Current = dict[str, tuple[FolderField, ...]]


def current_files(
    store: Store, seen: Collection[str], wanted: Collection[str]
) -> dict[str, tuple[FolderField, ...] | None]:
    """For each wanted file of a table, its partition's fields, or `None` if it is out of date."""
    data = next((path for path in wanted if path.endswith(_DATA_ENDINGS)), None)
    if data is None:
        return {}
    marks = filter(None, map(_MARKS.search, [*seen, *_marks_above(store, data)]))
    found: dict[str, tuple[FolderField, ...] | None] = {}
    for root, format in {(mark.string[: mark.start()], mark.lastgroup) for mark in marks}:
        inside = [path for path in wanted if path.startswith(f"{root}/")]
        if not inside or any("/_delta_log/" in path for path in inside):  # the log may be read
            continue
        name = posixpath.basename(root)
        if format != "Delta":
            raise ReadError(
                f"{name} is a table in the {format} format, so its files may hold rows that were "
                "deleted or changed. Read it with a library for that format, and give the Arrow "
                "table to wb.from_records."
            )
        start = len(f"{root}/_delta_log/")
        paths = sorted(store.below(f"{root}/_delta_log", lambda name: False))
        log = tuple((p[start:], store.file(p)) for p in paths if _LOG_FILE.match(p, start))
        current = {f"{root}/{path}": fields for path, fields in _delta_files(name, log).items()}
        if f"{root}/".startswith(f"{store.path}/") and (lost := current.keys() - inside):
            raise ReadError(
                f"The Delta table {name} needs the file {min(lost)[len(root) + 1 :]}, which is "
                "not in its folder."
            )
        found |= {path: current.get(path) for path in inside}
    return found


def _marks_above(store: Store, path: str) -> Iterator[str]:
    """The files that would show that what the user named is only a part of a table."""
    folders = [f"{path[: at.start()]}/metadata" for at in re.finditer("/data/", path)]
    parent = posixpath.dirname(above_wildcards(f"{store.path}/"))
    while parent.strip("/") and len(folders) < _LEVELS_ABOVE:
        folders.append(f"{parent}/.hoodie")
        parent = posixpath.dirname(parent)
    return (f"{folder}/{name}" for folder in folders for name in store.names(folder))


@lru_cache(maxsize=16)
def _delta_files(name: str, log: tuple[tuple[str, File], ...]) -> Current:
    try:
        import deltalake
    except ImportError:
        raise ReadError(
            f"{name} is a Delta table, so its files may hold rows that were deleted or changed. "
            "To read its current version: pip install 'mapreduce-workbench[delta]'."
        ) from None
    # From a copy of the log, since deltalake has other storage options than fsspec.
    with tempfile.TemporaryDirectory() as folder:
        for path, file in log:
            copy = Path(folder, "_delta_log", path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with file.open() as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
        try:
            return _added_files(name, deltalake.DeltaTable(folder))
        except deltalake.exceptions.DeltaError as error:
            raise ReadError(f"The Delta table {name} cannot be read: {error}") from error


def _deletes_single_rows(table: Any) -> bool:
    """Many tables allow deletion vectors and have none. Those in files fail to load here."""
    import pyarrow as pa

    try:
        return bool(pa.table(table.deletion_vectors()).num_rows)
    except Exception:  # also an older deltalake, which cannot tell
        return True


def _added_files(name: str, table: Any) -> Current:
    import pyarrow as pa

    about = table.metadata()
    features = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES - {"columnMapping"}
    if about.configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if "deletionVectors" in features and not _deletes_single_rows(table):
        features.remove("deletionVectors")
    if features:
        raise ReadError(
            f"The Delta table {name} uses {', '.join(sorted(features))}, so its files alone do "
            "not give its rows. Read it with deltalake or DuckDB, and give the Arrow table to "
            "wb.from_records."
        )
    actions = pa.table(table.get_add_actions(flatten=True))
    kinds = {field.name: str(field.type.type).partition("(")[0] for field in table.schema().fields}
    columns = [
        [
            FolderField(key, text, _KINDS.get(kinds[key]))
            for text in actions[f"partition.{key}"].cast(pa.string()).to_pylist()
        ]
        for key in about.partition_columns
    ]
    paths = map(unquote, actions["path"].to_pylist())
    return {path: tuple(fields) for path, *fields in zip(paths, *columns, strict=True)}
