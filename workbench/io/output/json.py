"""JSON Lines, or one JSON array."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any

import msgspec
import numpy as np

from workbench.batch import Batch
from workbench.core.missing import is_missing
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
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, deque | range):
        return list(value)
    if isinstance(value, str | PurePath):
        return str(value)
    raise TypeError(f"JSON has no form for a {type(value).__name__}. Convert it with map first.")


_json = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
_msgpack = msgspec.msgpack.Encoder(enc_hook=_plain)
_INFINITIES = _msgpack.encode(math.inf), _msgpack.encode(-math.inf)


def _is_infinite(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_is_infinite, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and math.isinf(value)


def _refuse_infinity(value: Any) -> None:
    """msgspec writes infinity as null. A search of the binary form spares most values a walk."""
    try:
        packed = _msgpack.encode(value)
        if not any(infinity in packed for infinity in _INFINITIES):
            return
    except OverflowError:  # an integer past 64 bits
        pass
    if _is_infinite(msgspec.to_builtins(value, enc_hook=_plain)):
        raise ValueError("JSON has no infinity. Replace it, or write Parquet.")


def to_json(value: Any) -> str:
    """A list or dict as the text of one cell."""
    data = _json.encode(value)
    if b"null" in data:
        _refuse_infinity(value)
    return data.decode()


class Json(Lines):
    endings = (".jsonl",)

    def __init__(self, compression: str, array: bool) -> None:
        super().__init__(compression)
        self.array = array

    def encode(self, batch: Batch) -> bytes:
        records = batch.rows()
        if any(hasattr(kind, "_asdict") for kind in set(map(type, records))):
            records = [r._asdict() if hasattr(r, "_asdict") else r for r in records]
        data = _json.encode_lines(records)
        if b"null" in data:
            _refuse_infinity(records)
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
