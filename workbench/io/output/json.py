"""JSON Lines, or one JSON array."""

from __future__ import annotations

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

from workbench.batch import Batch, Columns, Numbers, Values
from workbench.core.missing import is_missing
from workbench.core.records import as_dict
from workbench.io.output.format import Draft
from workbench.io.output.lines import Lines, blocks, encoded


def _plain(value: Any) -> Any:
    """The plain form of a value that msgspec does not know."""
    if is_missing(value):
        return None
    if isinstance(value, np.generic | np.ndarray):
        if value.dtype.kind == "M":  # in nanoseconds, a time would be listed as an integer
            times: Any = value
            return np.where(np.isnat(times), np.array(None), np.datetime_as_string(times)).tolist()
        return value.tolist()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta) and not getattr(value, "nanoseconds", 0):  # pandas' kind
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, deque | range):
        return list(value)
    if isinstance(value, str | PurePath):
        return str(value)
    raise TypeError(f"JSON has no form for a {type(value).__name__}. Convert it with map first.")


_json = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
# Asked for an order, msgspec refuses every key that is not text.
_msgpack = msgspec.msgpack.Encoder(enc_hook=_plain, order="deterministic")
_INFINITIES = _msgpack.encode(math.inf), _msgpack.encode(-math.inf)
_KEYS = (str, int, float, Decimal, date, time, timedelta, UUID, bytes, Enum, PurePath, np.number)


def _checked(encode: Callable[[Any], bytes], value: Any) -> bytes:
    """Refuse what msgspec would change. A look at the binary form spares most values a walk."""
    try:
        packed = _msgpack.encode(value)
    except (TypeError, OverflowError):  # such a key, or an integer past 64 bits
        packed = None
    if packed is None:
        _check_parts(value)
    data = encode(value)
    if packed and b"null" in data and any(infinity in packed for infinity in _INFINITIES):
        _check_parts(value)
    return data


def _check_parts(value: Any) -> None:
    if isinstance(value, float | np.floating) and math.isinf(value):
        raise ValueError("JSON has no infinity. Replace it, or write Parquet.")
    if isinstance(value, str | int | float | None):
        return
    if isinstance(value, Mapping):
        _check_keys(value)
        value = list(value.values())
    elif dataclasses.is_dataclass(value):
        value = list(as_dict(value).values())
    elif not isinstance(value, list | tuple | set | frozenset | deque):
        value = [msgspec.to_builtins(value, enc_hook=_plain)]
    for part in value:
        _check_parts(part)


def _check_keys(record: Mapping[Any, Any]) -> None:
    for key in record:
        if isinstance(key, bool) or not isinstance(key, _KEYS) or is_missing(key):
            raise TypeError(f"a key in JSON is text, which {key!r} is not. Convert it with map.")
    if len(kinds := set(map(type, record))) > 1 or not kinds <= {str, int}:
        spelt: dict[bytes, Any] = {}
        for key in record:
            if (other := spelt.setdefault(_json.encode({key: 0}), key)) is not key:
                raise ValueError(
                    f"the keys {other!r} and {key!r} would be the same in JSON. Rename one."
                )


def _is_plain(batch: Batch) -> bool:
    """Whether the layout shows that there is no key but the fields' names, and no infinity."""
    if isinstance(batch, Columns):
        names = set(map(type, batch.columns))
        return names <= {str} and all(map(_is_plain, batch.columns.values()))
    if isinstance(batch, Values):
        return batch.kind in (str, int)
    if isinstance(batch, Numbers):
        return not np.isinf(batch.array).any()
    kind = str(getattr(getattr(batch, "array", None), "type", ""))
    return kind.startswith(("string", "int", "bool", "date", "time", "dec", "dictionary"))


def to_json(value: Any) -> str:
    """A list or dict as the text of one cell."""
    return _checked(_json.encode, value).decode()


class Json(Lines):
    endings = (".jsonl",)

    def __init__(self, compression: str, array: bool) -> None:
        super().__init__(compression)
        self.array = array

    def encode(self, batch: Batch) -> bytes:
        records = batch.rows()
        if any(hasattr(kind, "_asdict") for kind in set(map(type, records))):
            records = [r._asdict() if hasattr(r, "_asdict") else r for r in records]
        encode = _json.encode_lines
        data = encode(records) if _is_plain(batch) else _checked(encode, records)
        return b"\n" + data[:-1].replace(b"\n", b",\n") if self.array else data

    def draft(self, batches: Iterator[Batch], folder: Path) -> list[Draft]:
        if not self.array:
            return super().draft(batches, folder)
        # The comma before a draft's first record is its header, which the first draft sheds.
        draft = Draft(folder / "0", header_bytes=len(self.pack(b",")))
        with draft.path.open("wb") as file:
            for batch in blocks(batches):
                file.write(self.pack(b",") + self.pack(encoded(self.encode, batch)))
                draft.records += len(batch)
        return [draft] if draft.records else []

    def assemble(self, drafts: Sequence[Draft], layout: Any, path: Path) -> None:
        if not self.array:
            super().assemble(drafts, layout, path)
            return
        with self.create(path) as file:
            for index, draft in enumerate(drafts):
                file.write(self.pack(b"," if index else b"["))
                self.append(draft, layout, file)
                draft.path.unlink()
            file.write(self.pack(b"\n]\n" if drafts else b"[]\n"))
