"""What `cache()` keeps between runs, and how it knows that it is still good."""

from __future__ import annotations

import os
import tempfile
import uuid
import weakref
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import xxhash

from workbench.engine.backends.janitor import JANITOR
from workbench.engine.backends.pickling import ship
from workbench.engine.driver.partitions import Block
from workbench.engine.measurements import Trapped
from workbench.io.bags import BagSource
from workbench.io.memory import Records
from workbench.plan import nodes as n

_SAMPLE = 100


class Folder:
    """A private folder that lasts as long as this object, and never longer than the kernel."""

    def __init__(self, parent: str | None) -> None:
        name = f"workbench-{uuid.uuid4().hex}"
        self.path = os.path.abspath(os.path.join(parent or tempfile.gettempdir(), name))
        # Its removal is arranged before it exists, so that no interrupt can come between.
        self.remove = weakref.finalize(self, JANITOR.clear, self.path)
        try:
            JANITOR.watch(self.path)
            os.mkdir(self.path, 0o700)
        except BaseException:
            self.remove()
            raise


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
