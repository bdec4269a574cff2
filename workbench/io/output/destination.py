"""Where an output goes, and whether it may."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

from workbench.core.errors import ResourceError, UsageError, WriteError, brief
from workbench.io.compression import CODECS
from workbench.io.listing import local_path, without_scheme
from workbench.plan.nodes import Iterate, Node, Read, upstream

_ENDING = re.compile(r"\.[a-z][a-z0-9]*")
_PART = re.compile(r"part-\d{5}(-checkpoint)?\.(txt|csv|jsonl|parquet|xlsx)")


class Destination:
    def __init__(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        text = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not isinstance(text, str) or not text.strip() or "\0" in text:
            raise UsageError(f"Expected the path of a file or folder, not {brief(path)}.")
        text = without_scheme(text)
        if re.match(r"\w{2,}://", text):
            raise UsageError("Outputs go to a local or mounted folder, not to a URL.")
        if overwrite not in (True, False):
            raise UsageError(f"overwrite must be True or False, not {brief(overwrite)}.")
        self.given = Path(os.path.expanduser(text))
        self.path = Path(os.path.realpath(self.given))
        self.overwrite = overwrite
        name = Path(self.given.name.lower())
        self.is_folder = text.endswith(("/", os.sep)) or not _ENDING.fullmatch(name.suffix)
        compressed = not self.is_folder and name.suffix in (*CODECS, ".zip")
        self.compression = name.suffix if compressed else ""
        self.ending = "" if self.is_folder else Path(name.stem if compressed else name).suffix

    def __str__(self) -> str:
        return repr(self.given.name if self.given.is_absolute() else str(self.given))

    def check(self, nodes: Sequence[Node]) -> None:
        """Raise unless the path is free, or holds something that may be replaced."""
        with disk_errors(str(self)):
            if not self.path.exists():
                return
            if any(_holds(self.path, source) for source in _inputs(nodes)):
                raise WriteError(f"{self} is an input of this run. Write to another path.")
            if self.path.is_dir():
                if other := next(_other_things(self.path), None):
                    raise WriteError(
                        f"{self} is a folder that holds other things, such as {other!r}, so it "
                        "is never replaced. Name a file or a new folder inside it."
                    )
                if self.path.samefile(os.curdir):
                    raise WriteError(f"{self} is the current folder. Name a new one inside it.")
            elif not self.path.is_file():
                raise WriteError(f"{self} is neither a file nor a folder.")
        if not self.overwrite:
            raise WriteError(f"{self} already exists. Pass overwrite=True to replace it.")


def check_apart(destinations: Sequence[Destination]) -> None:
    for one, other in combinations(destinations, 2):
        if one.path.is_relative_to(other.path) or other.path.is_relative_to(one.path):
            raise UsageError(f"The outputs {one} and {other} overlap. Give each its own path.")


def _inputs(nodes: Sequence[Node]) -> Iterator[str]:
    for node in upstream(*nodes):
        if isinstance(node, Read):
            yield from node.source.paths()
        elif isinstance(node, Iterate):  # a loop's body may read files of its own
            yield from _inputs([node.step(node.input)])


def _holds(target: Path, source: str) -> bool:
    """Whether replacing `target` would replace `source`."""
    source = local_path(source)
    if not os.path.exists(source):
        return False
    real = Path(os.path.realpath(source))
    return target.samefile(real) or target.samefile(real.parent)


def _other_things(folder: Path) -> Iterator[str]:
    """The names in a folder, but for our part files and what merely looking at them leaves."""
    for entry in sorted(folder.iterdir()):
        if entry.name == ".ipynb_checkpoints" and entry.is_dir():
            yield from _other_things(entry)
        elif not (entry.is_file() and (_PART.fullmatch(entry.name) or entry.name == ".DS_Store")):
            yield entry.name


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
