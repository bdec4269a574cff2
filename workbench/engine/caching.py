"""What `cache()` keeps between runs, and how it knows that it is still good."""

from __future__ import annotations

import atexit
import contextlib
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import xxhash

from workbench.engine.bags import BagSource
from workbench.engine.flow import Block
from workbench.engine.measurements import Trapped
from workbench.engine.shipping import ship
from workbench.io.memory import Records
from workbench.plan import nodes as n

_SAMPLE = 100
_owners: dict[str, int] = {}
"""The process that made each folder that still exists."""
_removing = threading.RLock()


class Folder:
    """A private folder that lasts as long as this object, and never longer than the kernel."""

    def __init__(self, parent: str | None) -> None:
        self.path = tempfile.mkdtemp(prefix="workbench-", dir=parent)
        self.remove = weakref.finalize(self, _remove, self.path)
        _owners[self.path] = os.getpid()
        _tell_tracker("register", self.path)


def _remove(path: str) -> None:
    if _owners.get(path) != os.getpid():  # gone already, or this process is a fork
        return
    with _removing:
        if path in _owners:
            shutil.rmtree(path, ignore_errors=True)
            _tell_tracker("unregister", path)
            del _owners[path]


@atexit.register
def _remove_all() -> None:
    """A daemon thread that has begun a removal would be cut short."""
    for path in list(_owners):
        _remove(path)


def _tell_tracker(command: str, path: str) -> None:
    """loky's tracker removes the folders that a killed kernel leaves."""
    from loky.backend import resource_tracker

    with contextlib.suppress(ValueError):  # it takes only short ASCII paths
        getattr(resource_tracker, command)(path, "folder")


@dataclass
class Entry:
    fingerprint: Hashable
    folder: Folder | None
    partitions: list[list[Block]] = field(default_factory=list)
    trapped: list[Trapped] = field(default_factory=list)
    trapped_count: int = 0

    def is_intact(self) -> bool:
        """False once its files have been cleaned away, or its cluster restarted."""
        outputs = (block.output for blocks in self.partitions for block in blocks)
        return all(output.backend.holds(output.frames) for output in outputs)


ENTRIES: weakref.WeakKeyDictionary[n.Node, Entry] = weakref.WeakKeyDictionary()


def _with_loops(node: n.Node) -> Iterator[n.Node]:
    for one in n.upstream(node):
        yield one
        if isinstance(one, n.Iterate):
            yield from _with_loops(one.step(one.input))


def _code_of(node: n.Node) -> list[object]:
    code: list[object] = [applied for _, applied in n.functions_of(node)]
    code += [getattr(node, name, None) for name in ("aggregator", "partitioner", "until")]
    if isinstance(node, n.Read) and isinstance(node.source, BagSource):
        code.append(node.source.bag)
    if isinstance(node, n.Read) and isinstance(node.source, Records):
        # Stored records carry their classes, whose methods may read globals.
        code += [chunk.slice(0, _SAMPLE).rows() for chunk in node.source.chunks]
    return code


def fingerprint(node: n.Node, backend: Hashable) -> Hashable:
    """Changes with the files that `node` reads, and with its functions and their variables."""
    if node in ENTRIES and not ENTRIES[node].is_intact():
        del ENTRIES[node]
    nodes = list(_with_loops(node))
    stamps = [one.source.stamp() for one in nodes if isinstance(one, n.Read)]
    try:
        return xxhash.xxh3_128_digest(ship(list(map(_code_of, nodes)))), backend, *stamps
    except Exception:  # the run will name the step that cannot be sent
        return object()
