"""A large plan cut down to what can be traced: a few records, or those of one key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from workbench.core.errors import UsageError
from workbench.core.keys import canonical
from workbench.core.wording import counted, show
from workbench.diagnose.rewriting import with_nodes
from workbench.diagnose.trace.lineage import private_copy, results
from workbench.engine import evaluate, execute, partitions_of
from workbench.engine.options import Options
from workbench.expr.functions import Constant, Function, Python, TupleOf
from workbench.io.memory import Records
from workbench.plan import nodes
from workbench.plan.nodes import Node, upstream
from workbench.plan.settling import fitted
from workbench.plan.source import Chunk
from workbench.plan.strategies import estimated_size, likely_strategy

SMALL = 60
"""A source with no more records than this is traced whole."""
DEFAULT_SAMPLE = 12
MAX_SAMPLE = 1_000
MAX_KEY_RECORDS = 100_000
SAMPLE_MAPPERS = 4

Keyed = nodes.Aggregate | nodes.Sort | nodes.Join


class Narrowed(NamedTuple):
    end: Node
    label: str = ""
    """What part of the input this is; empty for all of it."""
    sampled: bool = False


def key_of(node: Node, side: int) -> Function:
    """What routes the records of one input of a shuffle."""
    if isinstance(node, nodes.Join):
        return (node.left_key, node.right_key)[side]
    if isinstance(node, nodes.Sort):
        return node.keys[0] if len(node.keys) == 1 else TupleOf(node.keys)
    return getattr(node, "key", None) or Constant(None)


@dataclass(frozen=True)
class _Finder:
    """On a worker: a partition's first records that get through `steps`, to a wanted key."""

    steps: list[nodes.PerRecord]
    key: nodes.Map | None
    wanted: frozenset[Any] | None
    limit: int

    def __call__(self, chunks: Iterator[Chunk], partition: int) -> list[Any]:
        found: list[Any] = []
        for chunk in chunks:
            records = chunk.batch.rows()
            found += [records[index] for index in self._chosen(records)]
            if len(found) >= self.limit:
                break
        return found[: self.limit]

    def _chosen(self, records: list[Any]) -> list[int]:
        origins, failed = list(range(len(records))), set[int]()
        values = list(map(private_copy, records)) if self.steps else records
        for step in [*self.steps, *filter(None, [self.key])]:
            given = list(zip(origins, results(step, step.function, values), strict=True))
            # A record that fails is kept, so that the traced run reports it as any run would.
            failed.update(origin for origin, made in given if made is None and not step.trap)
            origins = [origin for origin, made in given for _ in made or ()]
            values = [value for _, made in given for value in made or ()]
        if self.wanted is not None:
            pairs = zip(origins, values, strict=True)
            origins = [origin for origin, key in pairs if _among(self.wanted, key)]
        return sorted({*origins, *failed})


def _among(wanted: frozenset[Any], key: Any) -> bool:
    try:
        return canonical(key) in wanted
    except TypeError:  # sort keys may be lists
        return False


class _Excerpt(Records):
    """Some of a node's records, with the size of them all, so that a join copies the same side."""

    def __init__(self, chunks: list[list[Any]], of: Node) -> None:
        super().__init__(chunks)
        self._whole_size = int(estimated_size(of))

    def size(self) -> int:
        return self._whole_size


class _Branch:
    """The per-record steps that lead to `node`, and the `start` that feeds them."""

    def __init__(self, node: Node, key: Function | None = None) -> None:
        self.key = key and nodes.Map(node, key, call=node.call)
        self.steps: list[nodes.PerRecord] = []
        while isinstance(node, nodes.PerRecord) and not isinstance(node, nodes.MapPartitions):
            self.steps.insert(0, node)
            node = node.input
        self.start = node

    def find(self, limit: int, wanted: frozenset[Any] | None = None) -> list[list[Any]]:
        key = _detached(self.key) if self.key and wanted is not None else None
        return _gather(self.start, _Finder(list(map(_detached, self.steps)), key, wanted, limit))

    def reading(self, chunks: list[list[Any]]) -> Node:
        """A source of `chunks` to stand in for `start`."""
        filled = [chunk for chunk in chunks if chunk] or [[]]
        return nodes.Read(_Excerpt(filled, self.start), len(filled), call=self.start.call)

    def over(self, chunks: list[list[Any]]) -> Node:
        """The steps on `chunks` alone."""
        node = self.reading(chunks)
        for step in self.steps:
            node = replace(step, input=node)
        return node


def _detached(step: Any) -> Any:
    """A step without its inputs, to send to a worker."""
    return replace(step, input=Node(call=step.call))


def _gather(node: Node, finder: _Finder) -> list[list[Any]]:
    found: list[list[Any]]
    found, _ = execute([node], lambda job: job.consume(node, finder), Options(measure=True))
    return found


def _is_small(node: Node) -> bool:
    return sum(map(len, _gather(node, _Finder([], None, None, SMALL + 1)))) <= SMALL


def _dealt(chunks: list[list[Any]], size: int) -> list[list[Any]]:
    """`size` of the records, from the heads of as few chunks as make a picture."""
    chunks = [chunk for chunk in chunks if chunk]
    count = SAMPLE_MAPPERS
    while count < len(chunks) and sum(map(len, chunks[:count])) < size:
        count += 1
    turns = zip_longest(*([i] * len(chunk) for i, chunk in enumerate(chunks[:count])))
    taken = [i for i in chain.from_iterable(turns) if i is not None][:size]
    return [chunks[i][: taken.count(i)] for i in sorted(set(taken))]


def _fit(chunks: list[list[Any]], limit: int) -> tuple[list[list[Any]], bool]:
    """All of `chunks` if they hold at most `limit` records, else a sample; and which it is."""
    if sum(map(len, chunks)) <= limit:
        return chunks, True
    return _dealt(chunks, min(limit, MAX_SAMPLE)), False


class _Narrower:
    def __init__(self, end: Node) -> None:
        self.end = end
        self.shuffles = [node for node in upstream(end) if isinstance(node, Keyed)]
        self.stand_ins: dict[Node, Node] = {}
        self.new_inputs: dict[Node, dict[str, Node]] = {}

    def set_input(self, node: Node, side: int, source: Node) -> None:
        name = ("left", "right")[side] if isinstance(node, nodes.Binary) else "input"
        self.new_inputs.setdefault(node, {})[name] = source

    def is_cut(self, end: Node) -> bool:
        return any(node in self.stand_ins or node in self.new_inputs for node in upstream(end))

    def narrowed(self, end: Node) -> Node:
        def change(old: Node, fresh: Any) -> Node:
            if old in self.stand_ins:
                return self.stand_ins[old]
            changes: dict[str, Any] = dict(self.new_inputs.get(old, {}))
            if isinstance(old, nodes.Join) and likely_strategy(old) == "broadcast":
                changes["strategy"] = "broadcast"
            elif isinstance(old, Keyed) and getattr(old, "key", True):
                changes["partitions"] = partitions_of(old)  # as many reducers as on all the input
            return replace(fresh, **changes) if changes else fresh  # type: ignore[no-any-return]

        return with_nodes(end, {node: partial(change, node) for node in upstream(end)})[end]

    def add_partners(self, limit: int) -> bool:
        """Cut each join's other side to the records that match. Gives whether all of them fit."""
        complete = True
        for node in upstream(self.end):
            done = [self.is_cut(side) for side in node.inputs]
            if all(done) or not any(done):
                continue
            side = done.index(False)
            if isinstance(node, nodes.Join):
                known = self.narrowed(node.inputs[1 - side])
                keys = nodes.Map(known, key_of(node, 1 - side), call=node.call)
                (found,), _ = evaluate(keys, options=Options(measure=True))
                branch = _Branch(node.inputs[side], key_of(node, side))
                wanted = frozenset(map(canonical, found.rows()))
                chunks, fits = _fit(branch.find(limit + 1, wanted), limit)
            else:
                branch = _Branch(node.inputs[side])
                chunks, fits = _fit(branch.find(DEFAULT_SAMPLE + 1), DEFAULT_SAMPLE)
            self.set_input(node, side, branch.over(chunks))
            complete &= fits
        return complete


def to_sample(end: Node, size: int | None) -> Narrowed:
    """`end` itself if its input is small and no `size` is asked for; else a sample of it."""
    if size is None and all(map(_is_small, _starts(end))):
        return Narrowed(end)
    narrower = _Narrower(end)
    last = narrower.shuffles[0].inputs[0] if narrower.shuffles else end
    branch = _Branch(last)
    if size is None and _is_small(branch.start):  # after a limit, say, or beside a large table
        narrower.stand_ins[branch.start] = branch.reading(_Branch(branch.start).find(SMALL))
        complete = narrower.add_partners(SMALL)
        which = "the records" if complete else "a sample of the records"
        label = f"Of the large input, only {which} that this chain goes on to use."
        return Narrowed(narrower.narrowed(end), label, sampled=not complete)
    size = size or DEFAULT_SAMPLE
    chunks = _dealt(branch.find(size), size)
    narrower.stand_ins[branch.start] = branch.reading(chunks)
    narrower.add_partners(max(size, SMALL))
    label = (
        f"A sample of {counted(sum(map(len, chunks)), 'record')}: the first of each chunk to get "
        "through the map. The results are those of the sample alone."
    )
    return Narrowed(narrower.narrowed(end), label, sampled=True)


def _starts(end: Node) -> list[Node]:
    return [node for node in upstream(end) if isinstance(node, nodes.Read)]


def to_key(end: Node, key: Any, size: int | None) -> Narrowed:
    """`end` on only the records that have `key`, at the first shuffle where any does."""
    narrower, limit = _Narrower(end), size or MAX_KEY_RECORDS
    try:
        wanted = frozenset([canonical(key)])
    except TypeError:
        raise UsageError(f"{show(key)} cannot be a key. For several fields, use a tuple.") from None
    if not narrower.shuffles:
        raise UsageError("This chain has no keys, since it does not group, sort or join.")
    for node in narrower.shuffles:
        branches = [_Branch(source, key_of(node, side)) for side, source in enumerate(node.inputs)]
        found = [branch.find(limit + 1, wanted) for branch in branches]
        if any(chain.from_iterable(found)):
            break
    else:
        raise UsageError(f"No record of this chain has the key {show(key)}.")
    kept, complete = 0, True
    for side, branch in enumerate(branches):
        chunks, fits = _fit(found[side], limit)
        kept, complete = kept + sum(map(len, chunks)), complete and fits
        # One input record may give other keys too, as a line does words.
        step = _detached(nodes.Map(branch.start, key_of(node, side), call=node.call))
        has_key = Python(partial(_has_key, step, wanted))
        narrower.set_input(node, side, nodes.Filter(branch.over(chunks), has_key, call=node.call))
    complete &= narrower.add_partners(MAX_SAMPLE)
    records = counted(kept, "input record")
    which = f"the {records}" if complete else f"a sample of {records}"
    label = f"Only the key {show(key, 40)}, with {which} behind it."
    return Narrowed(narrower.narrowed(end), label, sampled=not complete)


def _has_key(step: nodes.Map, wanted: frozenset[Any], record: Any) -> bool:
    return _among(wanted, fitted(step, step.function, [record], complete=False)(record))
