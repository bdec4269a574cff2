"""One version of one file, and its bytes."""

from __future__ import annotations

import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeAlias

from workbench.core.errors import ReadError
from workbench.io import remote
from workbench.io.compression import CODECS, decompressed
from workbench.io.remote import RemoteStream, Server
from workbench.io.versions import FileChanged, Snapshot, Version

if TYPE_CHECKING:
    from workbench.io.folders import FolderField
    from workbench.io.listing import Place

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str] | Place]"

_EXPANSION = 4  # a guess, which only sizes partitions
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_GZIP_START = b"\x1f\x8b"


class File(NamedTuple):
    """One version of one file. It is the key of whatever is cached about that file."""

    path: str
    """Absolute, or a URL without its secrets."""
    name: str
    """As the user would write it, for messages."""
    size: int
    """On the web this is only a hint, and never 0."""
    version: Hashable
    member: str | None = None
    """Its name inside the zip archive `archive`."""
    content: bytes | None = None
    """The bytes of a `memory://` file, which exists only in the kernel."""
    remote: tuple[Server, str] | None = None
    """Its server, and its path there."""
    archive: File | None = None
    folder_fields: tuple[FolderField, ...] = ()

    @property
    def compression(self) -> str | None:
        ending = os.path.splitext(self._base)[1]
        return ending if ending in CODECS else None

    @property
    def ending(self) -> str:
        """The ending that gives the format: `.csv` for `a.CSV.gz`."""
        return os.path.splitext(self._base.removesuffix(self.compression or ""))[1]

    @property
    def _base(self) -> str:
        # In a chain like zip://a.csv::s3://b.zip, the first link with a path is the file.
        links = (link for link in self.name.split("::") if "://" in link)
        return (self.member or next(links, self.name)).lower()

    @property
    def on_web(self) -> bool:
        return self.remote is not None and self.remote[0].is_web

    @property
    def plain(self) -> bool:
        """Whether it can be read from the middle."""
        whole_only = self.member or self.content or self.compression or self.on_web
        return not whole_only and self.size > 0

    @property
    def weight(self) -> int:
        return self.size * _EXPANSION if self.compression else self.size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The uncompressed bytes of this version. Any failure to read them is a `ReadError`."""
        try:
            with ExitStack() as stack:
                stream = self._stored(stack)
                if self.compression and self._is_still_compressed(stream):
                    stream = stack.enter_context(decompressed(stream, self.compression))
                yield stream
        except _DAMAGE as error:
            raise ReadError(f"{self.name} cannot be read: {error}") from error

    def _is_still_compressed(self, stream: IO[bytes]) -> bool:
        if not self.on_web:
            return self.size > 0
        start = stream.read(2)
        stream.seek(0)
        # Sent with Content-Encoding: gzip, a .gz file has been unpacked on arrival.
        return start == _GZIP_START if CODECS[self.compression or ""] == "gzip" else bool(start)

    def _stored(self, stack: ExitStack) -> Any:
        if self.archive is not None:
            archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(self.archive.open())))
            try:
                return stack.enter_context(archive.open(self.member or ""))
            except (RuntimeError, KeyError) as error:  # a password, or an unknown method
                raise ReadError(f"{self.name} cannot be read: {error}") from error
        if self.content is not None:
            return io.BytesIO(self.content)
        if self.remote is not None:
            server, path = self.remote
            # Not every web server gives ranges, so such a file is fetched whole.
            opened = server.download(path) if server.is_web else self._on_server(server, path)
            return stack.enter_context(opened)
        assert isinstance(self.version, Version)
        try:
            file = stack.enter_context(io.FileIO(self.path))
        except FileNotFoundError as error:
            raise ReadError(
                f"{self.name} was there when the run began, but has been removed, or this worker "
                "cannot see it. On a cluster every worker must see the file at the same path: "
                "put it on a shared disk, or give a URL such as s3://."
            ) from error
        if not self.size and not os.fstat(file.fileno()).st_size:
            return io.BufferedReader(file)  # those in /proc have bytes, but no size
        return Snapshot(file, self.name, self.size, self.version)

    @contextmanager
    def _on_server(self, server: Server, path: str) -> Iterator[Any]:
        def require_same(details: dict[str, Any] | None = None) -> None:
            with server.failures(ReadError, "cannot be read", self.name):
                system.invalidate_cache()
                details = details or system.info(path)
            marks = remote.version_of(details), self.version
            replaced = all(isinstance(mark, str) for mark in marks) and marks[0] != marks[1]
            if replaced or details.get("size") not in (self.size, None):
                raise FileChanged(self.name) from None

        with server.failures(ReadError, "cannot be read", self.name):
            system, _ = server.connect()
            stream = system.open(path, "rb")
            details = getattr(stream, "details", None)
        with stream:
            require_same(details)
            try:
                yield RemoteStream(stream, server, self.name)
            except Exception:  # whatever went wrong, a change of the file is the likelier cause
                require_same()
                raise
            require_same()
