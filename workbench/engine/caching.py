"""What `cache()` keeps between runs, and how it knows that it is still good."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import xxhash

from workbench.engine.flow import Block
from workbench.engine.measurements import Trapped
from workbench.engine.shipping import ship
from workbench.plan import nodes as n


class Folder:
    """A private folder that lasts as long as this object."""

    def __init__(self, parent: str | None) -> None:
        self.path = tempfile.mkdtemp(prefix="workbench-", dir=parent)
        self.remove = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass
class Entry:
    fingerprint: Hashable
    folder: Folder | None
    partitions: list[list[Block]] = field(default_factory=list)
    trapped: list[Trapped] = field(default_factory=list)
    trapped_count: int = 0


ENTRIES: weakref.WeakKeyDictionary[n.Node, Entry] = weakref.WeakKeyDictionary()


def _with_loops(node: n.Node) -> Iterator[n.Node]:
    for one in n.upstream(node):
        yield one
        if isinstance(one, n.Iterate):
            yield from _with_loops(one.step(one.input))


def fingerprint(node: n.Node, backend: object) -> Hashable:
    """Changes with the files that `node` reads, and with its functions and their variables."""
    stamps, functions = [backend], []
    for one in _with_loops(node):
        if isinstance(one, n.Read):
            stamps.append(one.source.stamp())
        functions.append(
            [
                [applied for _, applied in n.functions_of(one)],
                *(getattr(one, a, None) for a in ("aggregator", "partitioner")),
            ]
        )
    try:
        return xxhash.xxh3_128_digest(ship(functions)), *stamps
    except Exception:  # the run will name the step that cannot be sent
        return object()
