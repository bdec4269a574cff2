"""Where an output goes, whether it may, and how it is put in place."""

from __future__ import annotations

import errno
import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path, PurePath

from workbench.core.errors import ResourceError, UsageError, WriteError, brief
from workbench.io.compression import CODECS
from workbench.io.folders import TYPES_FILE
from workbench.io.listing import UNFINISHED, local_path, without_scheme
from workbench.io.remote import is_url
from workbench.plan.nodes import Iterate, Node, Read, upstream

_ENDING = re.compile(r"\.[a-z][a-z0-9]*")
# Our part files, and what merely looking at them leaves.
_REPLACEABLE = re.compile(
    r"([^/=]+=[^/]*/)*(\.ipynb_checkpoints/)?"
    rf"((part-\d{{5,}}|{UNFINISHED})(-checkpoint)?\.(txt|csv|jsonl|parquet|xlsx)"
    rf"|{TYPES_FILE}|\.DS_Store|(?i:desktop\.ini|thumbs\.db)|)"
)


def path_text(path: object) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise UsageError(f"Expected the path of a file or folder, not {brief(path)}.")
    return without_scheme(text)


class Target(ABC):
    """A file or folder to be written, on a disk or at a URL."""

    given: Path | str
    path: PurePath
    """The same for every spelling of one place."""

    def __init__(self, name: str, ends_in_slash: bool, overwrite: bool) -> None:
        if overwrite not in (True, False):
            raise UsageError(f"overwrite must be True or False, not {brief(overwrite)}.")
        self.overwrite = overwrite
        lower = PurePath(name.lower())
        self.is_folder = ends_in_slash or not _ENDING.fullmatch(lower.suffix)
        compressed = not self.is_folder and lower.suffix in (*CODECS, ".zip")
        self.compression = lower.suffix if compressed else ""
        self.ending = "" if self.is_folder else PurePath(lower.stem if compressed else lower).suffix

    def check(self, nodes: Sequence[Node]) -> None:
        """Raise unless the path is free, or holds something that may be replaced."""
        if (contents := self._contents()) is None:
            return
        with disk_errors(str(self)):
            if any(map(self._holds, _inputs(nodes))):
                raise WriteError(f"{self} is an input of this run. Write to another path.")
            if other := next((one for one in contents if not _REPLACEABLE.fullmatch(one)), None):
                raise WriteError(
                    f"{self} is a folder that holds other things, such as {other.rstrip('/')!r}, "
                    "so it is never replaced. Name a file or a new folder inside it."
                )
        if not self.overwrite:
            raise WriteError(f"{self} already exists. Pass overwrite=True to replace it.")

    @abstractmethod
    def _contents(self) -> Iterable[str] | None:
        """The relative paths in it, a folder's with a slash; `None` if nothing is there."""

    @abstractmethod
    def _holds(self, source: str) -> bool:
        """Whether replacing it would replace `source`."""

    @abstractmethod
    def staging_parent(self) -> Path:
        """The folder in which to prepare the output."""

    @abstractmethod
    def commit(self, whole: Path) -> None:
        """Put the finished file or folder in place. Its parent is ours to use."""


class Destination(Target):
    """A path on a local or mounted disk."""

    path: Path

    def __init__(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        if is_url(text := path_text(path)):
            raise UsageError("This goes to a local or mounted folder, not to a URL.")
        self.given = given = Path(os.path.expanduser(text))
        self.path = Path(os.path.realpath(given))
        self._shown = given.name if given.is_absolute() else str(given)
        super().__init__(given.name, text.endswith(("/", os.sep)), overwrite)

    def __str__(self) -> str:
        return repr(self._shown)

    def _contents(self) -> Iterable[str] | None:
        with disk_errors(str(self)):
            return self._entries() if self.path.exists() else None

    def _entries(self) -> Iterator[str]:
        if self.path.is_dir():
            yield from _entries(self.path, "")
            if self.path.samefile(os.curdir):
                raise WriteError(f"{self} is the current folder. Name a new one inside it.")
        elif not self.path.is_file():
            raise WriteError(f"{self} is neither a file nor a folder.")

    def _holds(self, source: str) -> bool:
        source = local_path(source)
        if not os.path.exists(source):
            return False
        real = Path(os.path.realpath(source))
        if not self.path.stat().st_ino:  # on such a drive `samefile` holds for any two files
            return real.is_relative_to(self.path)
        return real.is_relative_to(self.path) or any(map(self.path.samefile, (real, real.parent)))

    def staging_parent(self) -> Path:
        return next(folder for folder in self.path.parents if folder.exists())

    def commit(self, whole: Path) -> None:
        target = self.path
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and target.is_dir() == whole.is_dir():
            shutil.copymode(target, whole)  # what was private stays private
        if not target.exists() or (target.is_file() and whole.is_file()):
            os.replace(whole, target)
            return
        # Not among the drafts, which are cleared away if this process is killed in between.
        old = target.with_name(f".replaced-{os.urandom(4).hex()}")
        try:
            target.rename(old)
            whole.rename(target)
        finally:
            if old.exists():
                old.rename(whole if target.exists() else target)


def _entries(folder: Path, prefix: str) -> Iterator[str]:
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and not entry.is_symlink():
            yield f"{prefix}{entry.name}/"
            yield from _entries(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def check_apart(targets: Sequence[Target]) -> None:
    for one, other in combinations(targets, 2):
        if one.path.is_relative_to(other.path) or other.path.is_relative_to(one.path):
            raise UsageError(f"The outputs {one} and {other} overlap. Give each its own path.")


def _inputs(nodes: Sequence[Node]) -> Iterator[str]:
    for node in upstream(*nodes):
        if isinstance(node, Read):
            yield from node.source.paths()
        elif isinstance(node, Iterate):  # a loop's body may read files of its own
            yield from _inputs([node.step(node.input)])


@contextmanager
def disk_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise ResourceError(
                f"There is no room on the disk for {name} ({os.strerror(error.errno)}), so "
                "nothing was written. Free some space, or write elsewhere."
            ) from error
        raise WriteError(f"Cannot write {name}: {error.strerror or error}.") from error
