"""A large plan cut down to a sample that can be traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from workbench.core.keys import canonical
from workbench.core.wording import counted
from workbench.diagnose.sampling import SampledPlan, stand_in
from workbench.diagnose.trace.lineage import private_copy, results
from workbench.diagnose.trace.runs import run_options
from workbench.engine.driver.job import evaluate, execute
from workbench.expr.functions import Constant, Function, TupleOf
from workbench.expr.key_order import Orderable
from workbench.plan import nodes
from workbench.plan.nodes import Node, upstream
from workbench.plan.source import Chunk
from workbench.plan.transform import transform

SMALL = 60
"""A source with no more records than this is traced whole."""
DEFAULT_SAMPLE = 12
MAX_SAMPLE = 1_000
SAMPLE_MAPPERS = 4

Keyed = nodes.Aggregate | nodes.Sort | nodes.Join


class Narrowed(NamedTuple):
    end: Node
    label: str = ""
    """What part of the input this is; empty for all of it."""
    sampled: bool = False
    followed: tuple[Node, Any] | None = None
    """The shuffle and the key, if the trace is of one key."""
    excerpts: Mapping[Node, Node] = {}
    """For a source that holds all of a step's results, the plan that gives those of the key."""
    sort_sizes: Mapping[Node, list[int]] = {}
    """How many of the key's records each reducer of a sort has in the whole run."""


def key_of(node: Node, side: int) -> Function:
    """What routes the records of one input of a shuffle."""
    if isinstance(node, nodes.Join):
        return (node.left_key, node.right_key)[side]
    if isinstance(node, nodes.Sort):
        if isinstance(node.keys[0], Orderable):  # a window's key, before the order within it
            return node.keys[0].key
        return node.keys[0] if len(node.keys) == 1 else TupleOf(node.keys)
    return getattr(node, "key", None) or Constant(None)


@dataclass(frozen=True)
class _Finder:
    """On a worker: a partition's first records that get through `steps`, to a wanted key."""

    steps: list[nodes.PerRecord]
    key: nodes.Map | None
    wanted: Callable[[Any], bool] | None
    limit: int

    def __call__(self, chunks: Iterator[Chunk], partition: int) -> list[Any]:
        found: list[Any] = []
        for chunk in chunks:
            records = chunk.batch.rows()
            found += [records[index] for index in self._chosen(records)]
            if len(found) >= self.limit:
                break
        return found[: self.limit]

    def outputs(self, records: list[Any]) -> tuple[list[tuple[int, Any]], set[int]]:
        """Each final value with the index of its record, and the indices of records that fail."""
        made = list(enumerate(map(private_copy, records) if self.steps else records))
        failed: set[int] = set()
        for step in [*self.steps, *filter(None, [self.key])]:
            given = results(step, step.function, [value for _, value in made])
            pairs = [(origin, values) for (origin, _), values in zip(made, given, strict=True)]
            failed.update(origin for origin, values in pairs if values is None and not step.trap)
            made = [(origin, value) for origin, values in pairs for value in values or ()]
        return made, failed

    def _chosen(self, records: list[Any]) -> list[int]:
        made, failed = self.outputs(records)
        # A record that fails is kept, so that the traced run reports it as any run would.
        return sorted(failed.union(i for i, key in made if not self.wanted or self.wanted(key)))


def is_among(wanted: frozenset[Any], key: Any) -> bool:
    try:
        return canonical(key) in wanted
    except TypeError:  # sort keys may be lists
        return False


class Branch:
    """The per-record steps that lead to `node`, and the `start` that feeds them."""

    def __init__(self, node: Node, key: Function | None = None) -> None:
        self.key: nodes.Map | None = None
        if key is not None:
            self.key = _detached(nodes.Map(node, key, call=node.call))
        self.steps: list[nodes.PerRecord] = []
        while isinstance(node, nodes.PerRecord) and not isinstance(node, nodes.MapPartitions):
            self.steps.insert(0, node)
            node = node.input
        self.start = node

    def find(self, limit: int, wanted: Callable[[Any], bool] | None = None) -> list[list[Any]]:
        """In each partition of `start`, the first records that give a `wanted` key."""
        steps = list(map(_detached, self.steps))
        return _gather(self.start, _Finder(steps, self.key if wanted else None, wanted, limit))

    def keys_in(self, chunks: list[list[Any]]) -> list[Any]:
        made, _ = _Finder(self.steps, self.key, None, 0).outputs(list(chain(*chunks)))
        return [key for _, key in made]

    def over(self, chunks: list[list[Any]]) -> Node:
        """The steps on `chunks` alone."""
        end = self.steps[-1] if self.steps else self.start
        return transform(end, swaps={self.start: stand_in(self.start, chunks)})


def _detached(step: Any) -> Any:
    """A step without its inputs, to send to a worker."""
    return replace(step, input=Node(call=step.call))


def _gather(node: Node, finder: _Finder) -> list[list[Any]]:
    found: list[list[Any]]
    found, _ = execute([node], lambda job: job.consume(node, finder), run_options())
    return found


def first_records(node: Node, count: int) -> list[list[Any]]:
    """Up to `count` records of each partition."""
    return _gather(node, _Finder([], None, None, count))


def _is_small(node: Node, most: int = SMALL) -> bool:
    return sum(map(len, first_records(node, most + 1))) <= most


def has_small_sources(end: Node, most: int = SMALL) -> bool:
    return all(_is_small(node, most) for node in upstream(end) if isinstance(node, nodes.Read))


def _dealt(chunks: list[list[Any]], size: int) -> list[list[Any]]:
    """`size` of the records, from the heads of a few chunks. The chunks keep their numbers."""
    filled = [index for index, chunk in enumerate(chunks) if chunk]
    count = SAMPLE_MAPPERS
    while count < len(filled) and sum(len(chunks[index]) for index in filled[:count]) < size:
        count += 1
    turns = zip_longest(*([index] * len(chunks[index]) for index in filled[:count]))
    taken = [index for index in chain.from_iterable(turns) if index is not None][:size]
    return [chunks[index][: taken.count(index)] for index in range(max(taken, default=0) + 1)]


def fit(chunks: list[list[Any]], limit: int) -> tuple[list[list[Any]], bool]:
    """All of `chunks` if they hold at most `limit` records, else a sample; and which it is."""
    if sum(map(len, chunks)) <= limit:
        return chunks, True
    return _dealt(chunks, min(limit, MAX_SAMPLE)), False


class Narrower:
    """Gathers the replacements that cut down the plan of `end`, which is part of `whole`."""

    def __init__(self, end: Node, whole: Node) -> None:
        self.end, self.whole = end, whole
        self.stand_ins: dict[Node, Node] = {}
        self.new_inputs: dict[Node, dict[str, Node]] = {}

    def set_input(self, node: Node, side: int, source: Node) -> None:
        name = ("left", "right")[side] if isinstance(node, nodes.Binary) else "input"
        self.new_inputs.setdefault(node, {})[name] = source

    def is_cut(self, end: Node) -> bool:
        return any(node in self.stand_ins or node in self.new_inputs for node in upstream(end))

    def narrowed(self, end: Node) -> SampledPlan:
        return SampledPlan(end, self.stand_ins.get, new_inputs=self.new_inputs, within=self.whole)

    def add_partners(self, limit: int) -> bool:
        """Cut each join's other side to the records that match. Gives whether all of them fit."""
        complete = True
        for node in upstream(self.end):
            done = [self.is_cut(side) for side in node.inputs]
            if all(done) or not any(done):
                continue
            side = done.index(False)
            if isinstance(node, nodes.Join):
                known = self.narrowed(node.inputs[1 - side]).end
                keys = nodes.Map(known, key_of(node, 1 - side), call=node.call)
                (found,), _ = evaluate(keys, options=run_options(sampled=True))
                branch = Branch(node.inputs[side], key_of(node, side))
                wanted = partial(is_among, frozenset(map(canonical, found.rows())))
                chunks, fits = fit(branch.find(limit + 1, wanted), limit)
            else:
                branch = Branch(node.inputs[side])
                chunks, fits = fit(branch.find(DEFAULT_SAMPLE + 1), DEFAULT_SAMPLE)
            self.set_input(node, side, branch.over(chunks))
            complete &= fits
        return complete


def to_sample(end: Node, size: int | None) -> Narrowed:
    """`end` itself if its input is small and no `size` is asked for; else a sample of it."""
    if size is None and has_small_sources(end):
        return Narrowed(end)
    narrower = Narrower(end, end)
    branch = Branch(next((n.inputs[0] for n in upstream(end) if isinstance(n, Keyed)), end))
    start = branch.start
    if size is None and _is_small(start):  # after a limit, say, or beside a large table
        narrower.stand_ins[start] = stand_in(start, first_records(start, SMALL))
        complete = narrower.add_partners(SMALL)
        which = "the records" if complete else "a sample of the records"
        label = f"Of the large input, only {which} that this chain goes on to use."
        return Narrowed(narrower.narrowed(end).end, label, sampled=not complete)
    size, count = size or DEFAULT_SAMPLE, 0
    is_union = isinstance(start, nodes.Union) and not branch.steps
    branches = list(map(Branch, start.inputs)) if is_union and size > 1 else [branch]
    # Both sides may start at one source, as in an as-of join of a chain with itself.
    for index, one in enumerate(branches):
        share = (size - count) // (len(branches) - index)
        chunks = _dealt(one.find(share), share)
        count += sum(map(len, chunks))
        if one is branch:
            narrower.stand_ins[start] = stand_in(start, chunks)
        else:
            narrower.set_input(start, index, one.over(chunks))
    narrower.add_partners(max(size, SMALL))
    label = (
        f"A sample of {counted(count, 'record')}: the first of each chunk to get "
        "through the map. The results are those of the sample alone."
    )
    return Narrowed(narrower.narrowed(end).end, label, sampled=True)
