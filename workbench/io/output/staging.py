"""A hidden folder in which an output is prepared, and from which it is put in place whole."""

from __future__ import annotations

import json
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from workbench.batch import Batch, concat
from workbench.batch.sizes import weight
from workbench.core.errors import WorkerError, WriteError
from workbench.io import folders
from workbench.io.output.destination import Target, disk_errors
from workbench.io.output.format import Draft, Format
from workbench.io.output.partitioning import Keys, check_count, misleading_types
from workbench.io.output.upload import Upload
from workbench.plan.source import Chunk

HELD_BYTES = 64 << 20

_MACHINE = f"{crc32(socket.gethostname().encode()):08x}"
_STAGING = re.compile(r"\.writing-(?:([0-9a-f]{8})-([0-9]{1,9})-)?\w{8}")
_ABANDONED_SECONDS = 7 * 86_400


@contextmanager
def hidden_folder(parent: Path) -> Iterator[Path]:
    """A new private folder, which is removed afterwards. So are those of killed writers."""
    _clear_abandoned(parent)
    folder = parent / f".writing-{_MACHINE}-{os.getpid()}-{os.urandom(4).hex()}"
    try:
        # On Windows, what is made in a folder from `mkdtemp` keeps its rights wherever it goes.
        folder.mkdir()
        with suppress(OSError):
            folder.chmod(folder.stat().st_mode & ~0o077)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    import psutil

    with suppress(OSError):
        names = os.listdir(parent)
        for found in filter(None, map(_STAGING.fullmatch, names)):
            folder = parent / found[0]
            if found[1] == _MACHINE:
                abandoned = not psutil.pid_exists(int(found[2]))
            else:
                abandoned = time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS
            if abandoned:
                shutil.rmtree(folder, ignore_errors=True)


def _new_folder(parent: Path) -> Path:
    folder = parent / os.urandom(8).hex()
    folder.mkdir()
    return folder


class Drafted(NamedTuple):
    """What one partition wrote."""

    drafts: dict[str, list[Draft]]
    """By their folder in the output: `year=2024/`, or an empty name."""
    keys: Keys
    sent: Sequence[str] = ()
    """Where each draft is on the server, if the worker does not share the kernel's disk."""

    def all_drafts(self) -> list[Draft]:
        return [draft for drafts in self.drafts.values() for draft in drafts]


@dataclass(frozen=True)
class Drafter:
    """Runs on a worker. Each attempt has its own folder, so a task may be redone."""

    format: Format
    folder: Path
    target: Target
    keys: tuple[str, ...]

    def __call__(self, chunks: Iterator[Chunk], partition: int) -> Drafted:
        batches = (chunk.batch for chunk in chunks if len(chunk.batch))
        with disk_errors(str(self.target)):
            if self.folder.is_dir():
                return self._draft(batches, _new_folder(self.folder))
            if isinstance(self.target, Upload):
                with tempfile.TemporaryDirectory() as own:
                    drafted = self._draft(batches, Path(own))
                    sent = self.target.send([draft.path for draft in drafted.all_drafts()])
                    return drafted._replace(sent=sent)
        raise WorkerError(
            f"A worker cannot see the folder of {self.target}. On a cluster, write to a URL such "
            "as s3://, or to a folder that every machine has mounted at the same path."
        )

    def _draft(self, batches: Iterator[Batch], folder: Path) -> Drafted:
        keys = Keys(self.keys)
        if not self.keys:
            return Drafted({"": self.format.draft(batches, folder)}, keys)
        drafts: dict[str, list[Draft]] = {}
        for held in _gathered(batches, keys):
            for path, parts in held.items():
                whole = self.format.partition_records(concat(parts))
                drafts.setdefault(path, []).extend(
                    self.format.draft(iter([whole]), _new_folder(folder))
                )
            check_count(len(drafts))
        return Drafted(drafts, keys)


def _gathered(batches: Iterator[Batch], keys: Keys) -> Iterator[dict[str, list[Batch]]]:
    """Records by their folder, as many at a time as may be held, so that drafts are not tiny."""
    held: dict[str, list[Batch]] = {}
    size = 0
    for batch in batches:
        for path, part in keys.split(batch):
            held.setdefault(path, []).append(part)
            check_count(len(held))
            size += 1024
        if (size := size + weight(batch)) > HELD_BYTES:
            yield held
            held, size = {}, 0
    yield held


class Staging:
    def __init__(self, target: Target, format: Format, keys: tuple[str, ...], folder: Path) -> None:
        self.target, self.format, self.folder = target, format, folder
        self.drafter = Drafter(format, folder, target, keys)
        self.partitions: list[Drafted] = []
        self.whole = folder / "whole" / target.path.name

    def assemble(self) -> None:
        everything = [draft for part in self.partitions for draft in part.all_drafts()]
        layout = self.format.layout(everything)
        with disk_errors(str(self.target)):
            self._fetch_drafts()
            self.whole.parent.mkdir()
            if not self.target.is_folder:
                self.format.assemble(everything, layout, self.whole)
                return
            self.whole.mkdir()
            if self.drafter.keys:
                self._make_key_folders()
            for index, part in enumerate(self.partitions):
                for path, drafts in part.drafts.items():
                    name = f"{path}part-{index:05}{self.format.endings[0]}"
                    self.format.assemble(drafts, layout, self.whole / name)

    def _fetch_drafts(self) -> None:
        for part in self.partitions:
            for draft, name in zip(part.all_drafts(), part.sent, strict=False):
                assert isinstance(self.target, Upload)
                draft.path = self.folder / os.urandom(8).hex()
                self.target.fetch(name, draft.path)

    def _make_key_folders(self) -> None:
        paths = list(dict.fromkeys(path for part in self.partitions for path in part.drafts))
        check_count(len(paths))
        if types := misleading_types([part.keys for part in self.partitions], paths):
            (self.whole / folders.TYPES_FILE).write_text(json.dumps(types))
        if not paths:  # an empty file, so that readers still find the fields
            paths = ["".join(f"{folders.name_for(key, None)}/" for key in self.drafter.keys)]
            self.partitions = [Drafted({paths[0]: []}, Keys(()))]
        levels = (path[: slash.end()] for path in paths for slash in re.finditer("/", path))
        for path in dict.fromkeys(levels):
            try:
                (self.whole / path).mkdir()
            except FileExistsError:
                raise WriteError(
                    f"This disk takes the folder {path} for another whose name differs only in "
                    "letter case. Make the values alike with assign, or write elsewhere."
                ) from None

    def commit(self) -> None:
        with disk_errors(str(self.target)):
            self.target.commit(self.whole)


@contextmanager
def staged(target: Target, format: Format, keys: tuple[str, ...]) -> Iterator[Staging]:
    with ExitStack() as cleanup:
        with disk_errors(str(target)):
            folder = cleanup.enter_context(hidden_folder(target.staging_parent()))
        if isinstance(target, Upload):
            cleanup.callback(target.clear)
        yield Staging(target, format, keys, folder)
