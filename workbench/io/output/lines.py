"""What the text formats share: blocks compressed one by one, which can simply be joined."""

from __future__ import annotations

import bz2
import gzip
import lzma
import shutil
import zipfile
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from workbench.batch import Batch
from workbench.core.errors import WriteError, brief
from workbench.io.compression import CODECS
from workbench.io.output.format import Draft, Format

BLOCK_RECORDS = 16_384

_UNWRITABLE = (TypeError, ValueError, OverflowError, RecursionError)


def blocks(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches cut short, since a reducer can give its whole partition as one."""
    for batch in batches:
        if len(batch) <= BLOCK_RECORDS:
            yield batch
        else:
            for start in range(0, len(batch), BLOCK_RECORDS):
                yield batch.slice(start, start + BLOCK_RECORDS)


def encoded(encode: Callable[[Batch], bytes], batch: Batch) -> bytes:
    """`encode(batch)`, or an error that names the record at fault."""
    try:
        return encode(batch)
    except _UNWRITABLE as error:
        if len(batch) == 1:
            raise WriteError(f"Cannot write the record {brief(batch.row(0))}: {error}") from error
        middle = len(batch) // 2
        encoded(encode, batch.slice(0, middle))
        encoded(encode, batch.slice(middle, len(batch)))
        raise


class Lines(Format):
    is_text = True

    def __init__(self, compression: str) -> None:
        self.compression = compression

    def pack(self, data: bytes) -> bytes:
        match CODECS.get(self.compression):
            case "gzip":
                return gzip.compress(data, compresslevel=4, mtime=0)
            case "bz2":
                return bz2.compress(data)
            case "xz":
                return lzma.compress(data, preset=2)
            case "zstd":
                import pyarrow as pa

                packed: bytes = pa.compress(data, "zstd", asbytes=True)
                return packed
        return data

    @contextmanager
    def create(self, path: Path) -> Iterator[IO[bytes]]:
        if self.compression != ".zip":
            with path.open("wb") as file:
                yield file
            return
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member

    @abstractmethod
    def encode(self, batch: Batch) -> bytes: ...

    def draft(self, batches: Iterator[Batch], folder: Path) -> list[Draft]:
        draft = Draft(folder / "0")
        with draft.path.open("wb") as file:
            for batch in blocks(batches):
                file.write(self.pack(encoded(self.encode, batch)))
                draft.records += len(batch)
        return [draft] if draft.records else []

    def assemble(self, drafts: Sequence[Draft], layout: Any, path: Path) -> None:
        if len(drafts) == 1 and drafts[0].layout == layout and self.compression != ".zip":
            drafts[0].path.rename(path)
            return
        with self.create(path) as file:
            file.write(self.pack(self.header(layout)))
            for draft in drafts:
                self.append(draft, layout, file)
                draft.path.unlink()

    def header(self, layout: Any) -> bytes:
        return b""

    def append(self, draft: Draft, layout: Any, file: IO[bytes]) -> None:
        with draft.path.open("rb") as source:
            source.seek(draft.header_bytes)
            shutil.copyfileobj(source, file, 1 << 20)
