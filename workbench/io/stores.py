"""The local disk and remote file systems, as the few questions that a listing asks of them."""

from __future__ import annotations

import glob
import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from workbench.core.errors import ReadError
from workbench.core.redaction import redacted
from workbench.io import remote, versions
from workbench.io.files import File
from workbench.io.remote import Server


class Store(ABC):
    """Paths are absolute, and have `/` between their parts on every platform."""

    path: str
    """The one that the user gave."""

    @abstractmethod
    def kind(self, path: str) -> str | None:
        """Either "file" or "directory", or `None` if nothing is there."""

    @abstractmethod
    def matches(self) -> tuple[str, list[str]]:
        """The folder above the first wildcard in `path`, and the files and folders that match."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The names directly in a folder; none if it cannot be listed."""

    @abstractmethod
    def below(self, folder: str, skipped: Callable[[str], bool]) -> Iterator[str]:
        """The files at any depth. A skipped folder may be given in place of what is in it."""

    @abstractmethod
    def file(self, path: str) -> File: ...


def above_wildcards(pattern: str) -> str:
    return posixpath.dirname(re.split(r"[*?[]", pattern)[0])


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")


class Disk(Store):
    def __init__(self, given: str, path: str, current_folder: str) -> None:
        self.path, self._current = _slashed(path), current_folder
        self._pattern = os.path.normpath(os.path.expanduser(given))
        self._named = self.path, given  # a path, and how the user would write it
        self._statuses: dict[str, os.stat_result] = {}

    def kind(self, path: str) -> str | None:
        try:
            status = self._statuses[path] = os.stat(path)
        except (OSError, ValueError):
            return None
        return "directory" if stat.S_ISDIR(status.st_mode) else "file"

    def matches(self) -> tuple[str, list[str]]:
        def absolute(path: str) -> str:
            return _slashed(os.path.normpath(os.path.join(self._current, path)))

        # Only what the user wrote is a pattern: the current directory may have brackets in it.
        fixed = above_wildcards(_slashed(self._pattern))
        self._named = absolute(fixed), fixed
        found = glob.glob(self._pattern, root_dir=self._current, recursive=True)
        return absolute(fixed), list(map(absolute, found))

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except OSError:
            return []

    def below(self, folder: str, skipped: Callable[[str], bool]) -> Iterator[str]:
        def walk(folder: str, real: str, above: tuple[str, ...]) -> Iterator[str]:
            # A link to a folder above would never end. Not every drive has inode numbers.
            if real in above:
                return
            with os.scandir(folder) as entries:
                found = [(entry.name, entry.is_dir(), entry.is_symlink()) for entry in entries]
            for name, is_folder, is_link in found:
                path = f"{folder.removesuffix('/')}/{name}"
                if is_folder and not skipped(f"{name}/"):
                    may_lead_away = is_link or os.name == "nt"  # where a junction is no link
                    own = os.path.realpath(path) if may_lead_away else os.path.join(real, name)
                    yield from walk(path, own, (*above, real))
                else:
                    yield f"{path}/" if is_folder else path

        return walk(folder, os.path.realpath(folder), ())

    def file(self, path: str) -> File:
        root, name = self._named
        if path != root:
            inside = path.startswith(root)
            rest = path[len(root) :].lstrip("/") if inside else posixpath.relpath(path, root)
            name = os.path.join(name, rest.replace("/", os.sep))
        status = self._statuses.get(path) or os.stat(path)
        path = path.replace("/", os.sep)
        if not stat.S_ISREG(status.st_mode):
            raise ReadError(
                f"{name} is a pipe or a device, which cannot be read twice. Save it first."
            )
        return File(path, name, status.st_size, versions.version_of(path, status))


class Remote(Store):
    def __init__(self, server: Server, token: bytes) -> None:
        self._server, self._token = server, token
        self._system, self.path = server.connect()
        self._details: dict[str, dict[str, Any]] = {}

    def _info(self, path: str) -> dict[str, Any]:
        if path not in self._details:
            self._details[path] = self._system.info(path)
        return self._details[path]

    def kind(self, path: str) -> str | None:
        try:
            details = self._info(path)
        except FileNotFoundError as error:
            if self._server.uses_web and error.__cause__:
                raise
            return None
        # Some tools mark a folder in an object store by an empty object of its name.
        marker = details.get("size") == 0 and not self._server.is_web and self.names(path)
        return "directory" if details["type"] == "directory" or marker else "file"

    def matches(self) -> tuple[str, list[str]]:
        found = self._system.glob(self.path, detail=True) if glob.has_magic(self.path) else {}
        self._details |= found
        return above_wildcards(self.path), [path for path in found if not path.endswith("/")]

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            paths = (path.strip("/") for path in self._system.ls(f"{folder}/", detail=False))
            return [posixpath.basename(path) for path in paths if path != folder.strip("/")]
        return []

    def below(self, folder: str, skipped: Callable[[str], bool]) -> Iterator[str]:
        found = self._system.find(folder, detail=True, **self._strictly())
        self._details |= found
        folders = {path[:at] for path in found for at, mark in enumerate(path) if mark == "/"}
        for path, details in found.items():
            is_marker = path.endswith("/") or (path in folders and not details["size"])
            if details["type"] != "directory" and not is_marker:
                yield path

    def _strictly(self) -> dict[str, str]:
        """fsspec's own walk passes over a folder that it cannot list, unless told otherwise."""
        import fsspec

        walks = type(self._system).find is fsspec.AbstractFileSystem.find
        return {"on_error": "raise"} if walks else {}

    def file(self, path: str) -> File:
        details, url = self._info(path), self._url(path)
        size = details.get("size")
        if size is None or self._server.is_web:
            size = size or 1
        content = self._system.cat_file(path) if url.startswith("memory://") else None
        version = remote.version_of(details) or self._token
        return File(url, url, size, version, content=content, remote=(self._server, path))

    def _url(self, path: str) -> str:
        """The user's own URL with another path, so that its protocol and host are kept."""
        url: str = redacted(self._server.url)
        if path == self.path:
            return url
        links = url.split("::")
        at = next((index for index, link in enumerate(links) if "://" in link), 0)
        start = links[at].rstrip("/").removesuffix(self.path.strip("/"))
        links[at] = (start if start.endswith("/") else f"{start}/") + path.lstrip("/")
        return "::".join(links)
