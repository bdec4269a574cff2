"""An output at a URL, where no folder can be renamed into place."""

from __future__ import annotations

import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from workbench.core import settings
from workbench.core.errors import UsageError, WriteError
from workbench.core.redaction import redacted
from workbench.io.listing import UNFINISHED
from workbench.io.output.destination import Target
from workbench.io.remote import Server

_HIDDEN = ".writing-"
_SAME_PROTOCOL = {"s3a": "s3", "gcs": "gs", "abfss": "abfs", "az": "abfs"}


def _place(url: str) -> PurePosixPath:
    protocol, _, path = redacted(url).rpartition("::")[2].partition("://")
    return PurePosixPath(f"{_SAME_PROTOCOL.get(protocol, protocol)}:", path.lstrip("/"))


class _Url(str):
    """What a write returns, and so what a notebook stores as the cell's output."""

    def __repr__(self) -> str:
        return repr(redacted(str(self)))


class Upload(Target):
    """Files are sent under hidden names first, so a failure until then leaves the old output."""

    def __init__(self, url: str, overwrite: bool, options: Mapping[str, Any]) -> None:
        if "::" in url or url.startswith(("http://", "https://")):
            raise UsageError(
                f"Nothing can be written to {redacted(url)}. Give a path, or a URL such as s3://."
            )
        self.given, self.path = _Url(url), _place(url)
        self.server = Server.at(url, options, WriteError)
        self._drafts = f"{_HIDDEN}{os.urandom(8).hex()}"
        super().__init__(self.path.name, url.endswith("/"), overwrite)

    def __str__(self) -> str:
        return repr(self.given)

    @contextmanager
    def _connected(self) -> Iterator[tuple[Any, str]]:
        with self.server.failures(WriteError, "cannot be written"):
            system, path = self.server.connect()
            yield system, path.rstrip("/")

    def _hidden(self, path: str) -> str:
        return f"{path if self.is_folder else posixpath.dirname(path).rstrip('/')}/{self._drafts}"

    def _contents(self) -> Iterable[str] | None:
        with self._connected() as (system, path):
            found = [one for one in _stored(system, path) if not _is_draft(one, path)]
            if self.is_folder and path in found and system.size(path):
                raise WriteError(f"{self} is a file. Remove it, or write the folder elsewhere.")
        return [one[len(path) + 1 :] for one in found] or None

    def _holds(self, source: str) -> bool:
        return "://" in source and _place(source).is_relative_to(self.path)

    def staging_parent(self) -> Path:
        return Path(settings.current().temp_dir or tempfile.gettempdir()).absolute()

    def send(self, files: Sequence[Path]) -> list[str]:
        """Store files under hidden names without endings, which no reader takes for parts."""
        with self._connected() as (system, path):
            folder = self._hidden(path)
            _make_folders(system, [folder])
            names = [f"{folder}/{os.urandom(8).hex()}" for _ in files]
            for file, name in zip(files, names, strict=True):
                system.put_file(str(file), name)
        return names

    def fetch(self, name: str, file: Path) -> None:
        with self._connected() as (system, _):
            system.get_file(name, str(file))

    def clear(self) -> None:
        """Remove what `send` stored, if the server can still be reached."""
        with suppress(WriteError), self._connected() as (system, path):
            _remove(system, _stored(system, folder := self._hidden(path)))
            if not system.async_impl and system.exists(folder):
                system.rmdir(folder)

    def commit(self, whole: Path) -> None:
        if whole.is_dir():
            self._commit_folder(whole)
            return
        with self._connected() as (system, path):
            old = [one for one in _stored(system, path) if one != path]
            if system.async_impl:  # in an object store a file appears only once it is whole
                system.put_file(str(whole), path)
            else:
                _move(system, self.send([whole])[0], path)
            _remove(system, old)

    def _commit_folder(self, whole: Path) -> None:
        files = sorted(file for file in whole.rglob("*") if file.is_file())
        # Named like a part, so that other programs stumble over it too.
        marker = whole.with_name(UNFINISHED + max(file.suffix for file in files))
        marker.write_text("This folder is being written, or its writer was stopped.\n")
        sent = self.send(files)
        with self._connected() as (system, path):
            names = [f"{path}/{file.relative_to(whole).as_posix()}" for file in files]
            mark = f"{path}/{marker.name}"
            old = set(_stored(system, path)) - {*sent, *names, mark, path}
            system.put_file(str(marker), mark)
            _remove(system, old)
            _make_folders(system, set(map(posixpath.dirname, names)))
            for hidden, name in zip(sent, names, strict=True):
                _move(system, hidden, name)
            system.rm_file(mark)


def _stored(system: Any, path: str) -> list[str]:
    system.invalidate_cache()
    if system.isfile(path) and not system.async_impl:  # an object may have others below it
        return [path]
    return list(system.find(path)) if system.exists(path) else []


def _is_draft(name: str, path: str) -> bool:
    return name.startswith(f"{path}/{_HIDDEN}")


def _make_folders(system: Any, folders: Iterable[str]) -> None:
    for folder in () if system.async_impl else folders:  # an object store would make a bucket
        system.makedirs(folder, exist_ok=True)


def _move(system: Any, source: str, target: str) -> None:
    if system.async_impl:  # `mv` would take brackets in the names for a pattern
        system.cp_file(source, target)
    else:
        system.mv(source, target)


def _remove(system: Any, files: Iterable[str]) -> None:
    for file in files:
        system.rm_file(file)
