"""Finding the files that a path, folder, pattern or URL names, and opening them."""

from __future__ import annotations

import glob
import io
import lzma
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple, TypeAlias

from workbench.errors import ReadError, UsageError, brief, nearest

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_COMPRESSIONS = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
_EXPANSION = 4  # a guess, which only sizes partitions
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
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

    @property
    def compression(self) -> str | None:
        ending = os.path.splitext(self.member or self.path)[1].lower()
        return ending if ending in _COMPRESSIONS else None

    @property
    def ending(self) -> str:
        """The ending that gives the format: `.csv` for `a.CSV.gz`."""
        name = (self.member or self.path).lower().removesuffix(self.compression or "")
        return os.path.splitext(name)[1]

    @property
    def plain(self) -> bool:
        """Whether it can be read from the middle."""
        return self.member is None and self.compression is None and self.size > 0

    @property
    def weight(self) -> int:
        return self.size * _EXPANSION if self.compression else self.size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The uncompressed bytes. A failure while they are read becomes a `ReadError`."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(_open(self.path))
                if self.member is not None:
                    archive = stack.enter_context(zipfile.ZipFile(stream))
                    stream = stack.enter_context(_open_member(archive, self))
                if self.compression and self.size:
                    stream = stack.enter_context(_decompress(stream, self.compression))
                yield stream
        except FileNotFoundError as error:
            raise ReadError(
                f"{self.name} was there when the run began, but this worker cannot find it. "
                "On a cluster every worker must see the file at the same path: "
                "put it on a shared disk, or give a URL such as s3://."
            ) from error
        except _DAMAGE as error:
            raise ReadError(f"{self.name} cannot be read: {error}") from error


def _open(path: str) -> IO[bytes]:
    if not _URL.match(path):
        return open(path, "rb")
    system, inner = _file_system(path)
    if "memory" in system.protocol:  # its one handle is shared by all who open the file
        return io.BytesIO(system.cat_file(inner))
    stream: IO[bytes] = system.open(inner, "rb")
    return stream


def _open_member(archive: zipfile.ZipFile, file: File) -> IO[bytes]:
    try:
        return archive.open(file.member or "")
    except (RuntimeError, KeyError) as error:  # a password, an unknown method, a changed archive
        raise ReadError(f"{file.name} cannot be read: {error}") from error


def _decompress(stream: IO[bytes], compression: str) -> Any:
    if compression == ".xz":
        return lzma.open(stream)
    import pyarrow as pa  # unlike `zstandard`, it notices a file that was cut short

    codec = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2"}.get(compression, "zstd")
    return pa.CompressedInputStream(stream, codec)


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

    def files(self) -> list[File]:
        try:
            found = self._remote() if _URL.match(self.path) else self._local()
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
        root = self.path.removesuffix(pattern.lstrip("./")) if not os.path.isabs(pattern) else ""
        pattern = self.path.removeprefix(root)
        wants_hidden = os.path.basename(pattern).startswith(("_", "."))
        fixed = len(os.path.dirname(re.split(r"[*?[]", pattern)[0]))
        found = {}
        for match in glob.glob(pattern, root_dir=root or None, recursive=True):
            if wants_hidden or not _hidden(match[fixed:]):
                for file in _walk(os.path.join(root, match), match, ()):
                    found[file.path] = file
        return list(found.values())

    def _remote(self) -> list[File]:
        system, path = _file_system(self.path)
        system.invalidate_cache()
        web = self.path.startswith(("http://", "https://"))
        if not web and glob.has_magic(path) and not system.exists(path):
            entries, fixed = system.glob(path, detail=True), re.split(r"[*?[]", path)[0]
        elif not web and system.isdir(path):
            entries, fixed = system.find(path, detail=True), path + "/"
        else:
            return [_remote_file(self.path, system.info(path))]
        _, chained, outer = self.path.partition("::")
        return [
            _remote_file(system.unstrip_protocol(name) + chained + outer, details)
            for name, details in entries.items()
            if details["type"] == "file" and not _hidden(name[len(os.path.dirname(fixed)) :])
        ]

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
    names = [re.sub(r"^(file|local)://", "", os.fspath(path)) for path in listed]
    return tuple(
        Place(name, name if _URL.match(name) else os.path.abspath(os.path.expanduser(name)))
        for name in names
    )


def _hidden(path: str) -> bool:
    return any(part.startswith((".", "_", "~$")) for part in re.split(r"[/\\]", path))


def _natural(path: str) -> list[Any]:
    """Puts part-2 before part-10."""
    parts: list[Any] = re.split(r"([0-9]+)", path)
    parts[1::2] = [(int(digits), digits) for digits in parts[1::2]]
    return parts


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


def _remote_file(url: str, details: dict[str, Any]) -> File:
    marks = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created", "CRC")
    version = tuple(str(details[mark]) for mark in marks if mark in details)
    shown = re.sub(r"(?<=://)[^/@]*@|\?.*", "", url)  # without passwords and signatures
    # With nothing to tell versions apart, each look counts as a new one.
    return File(url, shown, details.get("size") or 0, version or os.urandom(8))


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
