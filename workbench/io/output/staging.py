"""A hidden folder on the output's own disk, from which it is moved into place whole."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from workbench.core.errors import WorkerError
from workbench.io.output.destination import Destination, disk_errors
from workbench.io.output.format import Draft, Format
from workbench.plan.source import Chunk


@dataclass(frozen=True)
class Drafter:
    """Runs on a worker. Each attempt has its own folder, so a task may be redone."""

    format: Format
    folder: Path
    name: str

    def __call__(self, chunks: Iterator[Chunk], partition: int) -> list[Draft]:
        if not self.folder.is_dir():
            raise WorkerError(
                f"A worker cannot see the folder of {self.name}. On a cluster, write to a folder "
                "that every machine has mounted at the same path."
            )
        with disk_errors(self.name):
            attempt = Path(tempfile.mkdtemp(dir=self.folder))
            return self.format.draft((c.batch for c in chunks if len(c.batch)), attempt)


class Staging:
    def __init__(self, destination: Destination, format: Format) -> None:
        self.destination, self.format, self.name = destination, format, str(destination)
        self.drafts: list[list[Draft]] = []

    def __enter__(self) -> Self:
        with disk_errors(self.name):
            beside = next(folder for folder in self.destination.path.parents if folder.exists())
            self.folder = Path(tempfile.mkdtemp(prefix=".writing-", dir=beside))
        self.drafter = Drafter(self.format, self.folder, self.name)
        self.whole = self.folder / "whole" / self.destination.path.name
        return self

    def __exit__(self, *error: object) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def assemble(self) -> None:
        everything = [draft for part in self.drafts for draft in part]
        layout = self.format.layout(everything)
        with disk_errors(self.name):
            self.whole.parent.mkdir()
            if not self.destination.is_folder:
                self.format.assemble(everything, layout, self.whole)
                return
            self.whole.mkdir()
            for index, part in enumerate(self.drafts):
                name = f"part-{index:05}{self.format.endings[0]}"
                self.format.assemble(part, layout, self.whole / name)

    def commit(self) -> None:
        target = self.destination.path
        with disk_errors(self.name):
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.exists() and target.is_dir() == self.whole.is_dir():
                shutil.copymode(target, self.whole)  # what was private stays private
            if not target.exists() or (target.is_file() and self.whole.is_file()):
                os.replace(self.whole, target)
                return
            old = self.folder / "old"
            try:
                target.rename(old)
                self.whole.rename(target)
            finally:
                if not target.exists():
                    old.rename(target)
