"""Finding the files that a path, folder, pattern or URL names, and opening them."""

from __future__ import annotations

import glob
import io
import lzma
import os
import re
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO, Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from workbench.core.errors import ReadError, UsageError, brief, nearest

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".zst": "zstd",
    ".zstd": "zstd",
}

_EXPANSION = 4  # a guess, which only sizes partitions
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_LOCAL_URL = re.compile(r"^(?:file|local)://(?:localhost(?=/))?")
_VERSION_MARKS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "updated", "created")
_HIDDEN = re.compile(r"(?:^|[/\\])(?:[._]|~\$)")  # ~$ marks the lock of an open workbook
_DIGITS = re.compile(r"([0-9]+)")
_WEB = ("http://", "https://")
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class File(NamedTuple):
    """One version of one file. It is the key of whatever is cached about that file."""

    path: str
    name: str
    """As the user would write it, for messages."""
    size: int
    version: Hashable
    member: str | None = None
    """Its name inside the zip archive at `path`."""
    content: bytes | None = None
    """The bytes of a `memory://` file, which exists only in the kernel."""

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
    def plain(self) -> bool:
        """Whether it can be read from the middle."""
        whole_only = self.member or self.content or self.compression or self.path.startswith(_WEB)
        return not whole_only and self.size > 0

    @property
    def weight(self) -> int:
        return self.size * _EXPANSION if self.compression else self.size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The uncompressed bytes. A failure while they are read becomes a `ReadError`."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(_open(self))
                if self.member is not None:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(_open_member(archive, self))
                if self.compression and self.size:
                    stream = stack.enter_context(decompressed(stream, self.compression))
                yield stream
        except FileNotFoundError as error:
            raise ReadError(
                f"{self.name} was there when the run began, but this worker cannot find it. "
                "On a cluster every worker must see the file at the same path: "
                "put it on a shared disk, or give a URL such as s3://."
            ) from error
        except _DAMAGE as error:
            raise ReadError(f"{self.name} cannot be read: {error}") from error


@contextmanager
def _open(file: File) -> Iterator[IO[bytes]]:
    if file.content is not None:
        yield io.BytesIO(file.content)
    elif not _URL.match(file.path):
        with open(file.path, "rb") as stream:
            yield stream
    elif file.path.startswith(_WEB):  # not every server gives ranges, so it is fetched whole
        system, inner = _file_system(file.path)
        with tempfile.TemporaryFile() as copy:
            system.get_file(inner, copy)
            copy.seek(0)
            yield copy
    else:
        system, inner = _file_system(file.path)
        with system.open(inner, "rb") as stream:
            yield stream


def _open_member(archive: zipfile.ZipFile, file: File) -> IO[bytes]:
    try:
        return archive.open(file.member or "")
    except (RuntimeError, KeyError) as error:  # a password, an unknown method, a changed archive
        raise ReadError(f"{file.name} cannot be read: {error}") from error


def decompressed(stream: IO[bytes], compression: str) -> Any:
    if compression == ".xz":
        return lzma.open(stream)
    import pyarrow as pa  # unlike `zstandard`, it notices a file that was cut short

    return pa.CompressedInputStream(stream, CODECS[compression])


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        system, path = fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise ReadError(f"{url} cannot be opened: {error}") from error
    return system, path


class Place(NamedTuple):
    """What the user named, and the same fixed against later changes of directory."""

    given: str
    path: str
    folder: str
    """The current directory at that time."""
    token: bytes = b""
    """Stands for the version where a server gives none, so that a new chain looks again."""

    def files(self) -> list[File]:
        try:
            found = self._remote() if _URL.match(self.path) else self._local()
        except FileNotFoundError as error:
            raise ReadError(f"There is no file {error.filename or self.given}.") from error
        except OSError as error:
            raise ReadError(f"{self.given} cannot be read: {error}") from error
        if not found:
            raise ReadError(self._nothing_found())
        found.sort(key=lambda file: _natural(file.path))
        return [member for file in found for member in _members(file)]

    def _local(self) -> list[File]:
        if os.path.exists(self.path):
            return list(_walk(self.path, self.given, ()))
        # Only what the user wrote is a pattern: the current directory may have brackets in it.
        pattern = os.path.normpath(os.path.expanduser(self.given))
        wants_hidden = os.path.basename(pattern).startswith(("_", "."))
        fixed = len(os.path.dirname(re.split(r"[*?[]", pattern)[0]))
        found = {}
        for match in glob.glob(pattern, root_dir=self.folder, recursive=True):
            if wants_hidden or not _hidden(match[fixed:]):
                for file in _walk(os.path.normpath(os.path.join(self.folder, match)), match, ()):
                    found[file.path] = file
        return list(found.values())

    def _remote(self) -> list[File]:
        system, path = _file_system(self.path)
        system.invalidate_cache()
        web = self.path.startswith(_WEB)
        if not web and glob.has_magic(path) and not system.exists(path):
            entries, fixed = system.glob(path, detail=True), re.split(r"[*?[]", path)[0]
        elif not web and system.isdir(path):
            entries, fixed = system.find(path, detail=True), path + "/"
        else:
            return [self._remote_file(system, self.path, system.info(path))]
        _, chained, outer = self.path.partition("::")
        return [
            self._remote_file(system, system.unstrip_protocol(name) + chained + outer, details)
            for name, details in entries.items()
            if details["type"] == "file" and not _hidden(name[len(os.path.dirname(fixed)) :])
        ]

    def _remote_file(self, system: Any, url: str, details: dict[str, Any]) -> File:
        version = tuple(str(details[mark]) for mark in _VERSION_MARKS if mark in details)
        shown = re.sub(r"(?<=://)[^/@]*@|\?.*", "", url)  # without passwords and signatures
        size = 1 if details.get("size") is None else details["size"]
        content = system.cat_file(url) if url.startswith("memory://") else None
        return File(url, shown, size, version or self.token, content=content)

    def _nothing_found(self) -> str:
        if os.path.isdir(self.path):
            return f"The folder {self.given} has no files, apart from any that start with . or _."
        if glob.has_magic(self.given):
            return f"No file matches {self.given}."
        folder, name = os.path.split(self.path)
        similar = nearest(name, os.listdir(folder)) if os.path.isdir(folder) else None
        return f"There is no file {self.given}." + (f" Did you mean {similar}?" if similar else "")


def places(paths: Paths) -> tuple[Place, ...]:
    listed: list[Any] = [paths]
    if isinstance(paths, Iterable) and not isinstance(paths, str | bytes | io.IOBase):
        listed = list(paths)
    if not listed or not all(isinstance(path, str | os.PathLike) and path for path in listed):
        raise UsageError(
            f"path must be a file, folder, pattern or URL, or a list of those, not {brief(paths)}."
        )
    return tuple(_place(without_scheme(os.fspath(path))) for path in listed)


def without_scheme(name: str) -> str:
    """The path of a `file://` URL, which may be escaped as `Path.as_uri` does, or not."""
    path = _LOCAL_URL.sub("", name)
    return path if path == name or os.path.exists(path) else unquote(path)


def local_path(url: str) -> str:
    """Where the bytes are: `a.zip` for `zip://b.csv::a.zip`."""
    return without_scheme(url.rpartition("::")[2] if _URL.match(url) else url)


def _place(name: str) -> Place:
    if _URL.match(name):
        return Place(name, name, "", os.urandom(8))
    path = os.path.expanduser(name)
    return Place(name, os.path.abspath(path), os.sep if os.path.isabs(path) else os.getcwd())


def _hidden(path: str) -> bool:
    return bool(_HIDDEN.search(path))


@lru_cache(maxsize=1 << 14)  # a run lists its files several times
def _natural(path: str) -> tuple[Any, ...]:
    """Puts part-2 before part-10."""
    parts: list[Any] = _DIGITS.split(path)
    parts[1::2] = [(int(digits), digits) for digits in parts[1::2]]
    return tuple(parts)


def _walk(path: str, name: str, above: tuple[tuple[int, int], ...]) -> Iterator[File]:
    status = os.stat(path)
    identity = status.st_dev, status.st_ino
    if stat.S_ISREG(status.st_mode):
        yield File(path, name, status.st_size, (status.st_mtime_ns, status.st_ctime_ns, identity))
    elif not stat.S_ISDIR(status.st_mode):
        raise ReadError(f"{name} is a pipe or a device, which cannot be read twice. Save it first.")
    elif identity not in above:  # a link back to a folder above would never end
        for entry in os.listdir(path):
            if not _hidden(entry):
                inner = os.path.join(path, entry), os.path.join(name, entry)
                yield from _walk(*inner, (*above, identity))


def _members(file: File) -> list[File]:
    if file.ending != ".zip":
        return [file]
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        entries = sorted(archive.infolist(), key=lambda entry: _natural(entry.filename))
    return [
        file._replace(name=f"{file.name}/{e.filename}", size=e.file_size, member=e.filename)
        for e in entries
        if not e.is_dir() and not _hidden(e.filename.removeprefix("./"))
    ]
