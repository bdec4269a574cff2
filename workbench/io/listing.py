"""Finding the files that a path, folder, pattern or URL names, by the same rules everywhere."""

from __future__ import annotations

import glob
import io
import json
import os
import posixpath
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from workbench.core.errors import ReadError, UsageError, brief, nearest
from workbench.core.redaction import redacted
from workbench.io import folders, lakehouse
from workbench.io.files import File, Paths
from workbench.io.remote import Server, checked_options, is_url
from workbench.io.stores import Disk, Remote, Store

StorageOptions: TypeAlias = Mapping[str, Any] | None

UNFINISHED = "part-UNFINISHED"
"""With an ending, the file that marks a remote folder while its parts are being replaced."""

_LOCAL_URL = re.compile(r"^(?:file|local)://(?:localhost(?=/))?")
_URL_AS_PATH = re.compile(r"([a-z][a-z0-9]+):[/\\](?![/\\])")
_BEFORE_DRIVE = re.compile(r"^/(?=[a-zA-Z]:)")
# Spark hides what starts with _ unless it is a key=value folder. ~$ marks an open workbook's lock.
_HIDDEN = re.compile(
    r"(?:^|/)(?:\.|~\$|_(?![^/]*=[^/]*/)|(?i:desktop\.ini|thumbs\.db)$)|_\$folder\$$"
)
_IN_ARCHIVE = re.compile(r"(.*?\.zip)[/\\](.+)", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")


class Place(NamedTuple):
    """What the user named, and the same fixed against later changes of directory."""

    given: str
    path: str
    folder: str
    """The current directory at that time."""
    token: bytes = b""
    """Stands for the version where a server gives none, so that a new chain looks again."""
    options: StorageOptions = None

    def __repr__(self) -> str:
        return f"Place({redacted(self.given)!r})"

    def files(self) -> list[File]:
        inside = None if "::" in self.path else _IN_ARCHIVE.fullmatch(self.given)
        try:
            files = [member for file in self._listed() for member in _members(file, "**")]
        except ReadError:
            if not inside:
                raise
            files = []
        if not files and inside:
            archives = self._replace(given=inside[1], path=self.path[: -len(inside[2]) - 1])
            found = (file for file in archives._listed() if file.ending == ".zip")
            files = [member for file in found for member in _members(file, inside[2])]
        if not files:
            raise ReadError(self._nothing_found())
        return files

    def _listed(self) -> list[File]:
        if is_url(self.path):
            server = Server.at(self.path, self.options or {})
            with server.failures(ReadError, "cannot be read"):
                return _files(Remote(server, self.token))
        try:
            return _files(Disk(self.given, self.path, self.folder))
        except FileNotFoundError as error:
            raise ReadError(f"There is no file {error.filename or self.given}.") from error
        except OSError as error:
            raise ReadError(f"{self.given} cannot be read: {error}") from error

    def _nothing_found(self) -> str:
        given = redacted(self.given)
        if os.path.isdir(os.path.join(self.path, "_delta_log")):
            return f"The Delta table {given} has no rows in its current version."
        if os.path.isdir(self.path):
            return f"The folder {given} has no files, apart from any that start with . or _."
        if glob.has_magic(given):
            return f"No file matches {given}."
        folder, name = os.path.split(self.path)
        similar = nearest(name, os.listdir(folder)) if os.path.isdir(folder) else None
        return f"There is no file {given}." + (f" Did you mean {similar}?" if similar else "")


def places(paths: Paths, storage_options: StorageOptions = None) -> tuple[Place, ...]:
    listed: list[Any] = [paths]
    if isinstance(paths, Iterable) and not isinstance(paths, str | bytes | io.IOBase):
        listed = list(paths)
    if not listed or not all(isinstance(one, str | os.PathLike | Place) and one for one in listed):
        raise UsageError(
            "path must be a file, folder, pattern or URL, or a list of those, "
            f"not {brief(redacted(paths))}."
        )
    options = checked_options(storage_options)
    return tuple(
        one if isinstance(one, Place) else _place(without_scheme(os.fspath(one)), options)
        for one in listed
    )


def without_scheme(name: str) -> str:
    """The path of a `file://` URL, which may be escaped as `Path.as_uri` does, or not."""
    path = _LOCAL_URL.sub("", name)
    if path == name:
        if url := _URL_AS_PATH.match(name):
            raise UsageError(f"A URL must be text that starts with {url[1]}://, not a Path.")
        return name
    if os.sep == "\\":  # file:///C:/data is a drive, and file://host/share a network folder
        is_share = not re.match(r"/|[a-zA-Z]:", path)
        path = f"//{path}" if is_share else _BEFORE_DRIVE.sub("", path)
    return path if os.path.exists(path) else unquote(path)


def local_path(url: str) -> str:
    """Where the bytes are: `a.zip` for `zip://b.csv::a.zip`."""
    return without_scheme(url.rpartition("::")[2] if is_url(url) else url)


def _place(name: str, options: StorageOptions) -> Place:
    if is_url(name):
        return Place(name, name, "", os.urandom(8), options)
    path = os.path.expanduser(name)
    return Place(name, os.path.abspath(path), os.sep if os.path.isabs(path) else os.getcwd())


def is_hidden(path: str) -> bool:
    """Whether a relative path is no data. A folder's path ends in a slash."""
    return bool(_HIDDEN.search(path))


@lru_cache(maxsize=1 << 14)  # a run lists its files several times
def _natural(path: str) -> tuple[Any, ...]:
    """Puts part-2 before part-10."""
    parts: list[Any] = _DIGITS.split(path)
    parts[1::2] = [(int(digits), digits) for digits in parts[1::2]]
    return tuple(parts)


def _files(store: Store) -> list[File]:
    kind = store.kind(store.path)
    if kind == "file":
        return [store.file(store.path)]
    root, matches = (store.path, [store.path]) if kind else store.matches()
    wants_hidden = not kind and is_hidden(posixpath.basename(store.path))
    paths, seen = set[str](), set[str]()
    for match in matches:
        if not wants_hidden and is_hidden(f"{match[len(root) :]}/"):
            seen.add(match)
            continue
        is_folder = store.kind(match) == "directory"
        inside = list(store.below(match, is_hidden)) if is_folder else [match]
        seen.update(inside)
        start = len(match if wants_hidden else root)
        paths.update(path for path in inside if not is_hidden(path[start:]))
    if not paths:
        return []
    # A pattern, or one key=value folder, may leave out what says how the table is to be read.
    top = re.sub(r"(/[^/=]+=[^/]*)*/?$", "", root, count=1)
    if top != store.path:
        seen.update(f"{top}/{name}" for name in store.names(top))
    if not kind:
        parents = {match.rpartition("/")[0] for match in matches}
        above = {folder for parent in parents for folder in _folders_up_to(root, parent)}
        tops = (folder for folder in above if "=" not in posixpath.basename(folder))
        seen.update(f"{folder}/{name}" for folder in tops for name in store.names(folder))
    declared: dict[str, str] = {}
    for path in seen:
        name = path.rpartition("/")[2]
        if name.startswith(f"{UNFINISHED}."):
            raise ReadError(
                f"{store.file(path).name} shows that the folder is being written, or that its "
                "writer was stopped. Wait, or write it again with overwrite=True."
            )
        if name == folders.TYPES_FILE:
            declared |= _declared_types(store.file(path))
    of_tables = {} if wants_hidden else lakehouse.current_files(store, seen, paths)
    files = []
    for path in sorted(paths, key=_natural):
        fields = of_tables.get(path, ())
        if fields is not None:
            fields = fields or _folder_fields(path[len(root) :], declared)
            file = store.file(path)
            files.append(file._replace(folder_fields=fields) if fields else file)
    return files


def _folders_up_to(root: str, folder: str) -> Iterable[str]:
    while len(folder) > len(root):
        yield folder
        folder = folder.rpartition("/")[0]


def _folder_fields(path: str, declared: Mapping[str, str]) -> tuple[folders.FolderField, ...]:
    return folders.named_by(re.split(r"[/\\]", path)[:-1], declared) if "=" in path else ()


def _declared_types(file: File) -> dict[str, str]:
    with file.open() as stream:
        try:
            return {key: str(name) for key, name in json.loads(stream.read()).items()}
        except (ValueError, AttributeError) as error:
            raise ReadError(f"{file.name} should give a type for each key, in JSON.") from error


def _members(file: File, pattern: str) -> Sequence[File]:
    """The file itself, or those in a zip archive that `pattern` names."""
    if ".zip" not in file.name.lower() or file.ending != ".zip":  # the first test is quicker
        return [file]
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        entries = {e.filename.removeprefix("./"): e for e in archive.infolist() if not e.is_dir()}
    names = [name for name in entries if not is_hidden(name)]
    if (pattern := pattern.replace("\\", "/").rstrip("/")) in entries:
        names = [pattern]
    elif pattern != "**":
        from fsspec.utils import glob_translate

        wanted = re.compile(f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}")
        if not (chosen := list(filter(wanted.match, names))):
            raise ReadError(
                f"{file.name} has no {pattern}. It holds {brief(names)[1:-1] or 'nothing'}."
            )
        names = chosen
    return [
        File(
            file.path,
            f"{file.name}/{name}",
            entries[name].file_size,
            file.version,
            entries[name].filename,
            archive=file,
            folder_fields=file.folder_fields + _folder_fields(name, {}),
        )
        for name in sorted(names, key=_natural)
    ]
