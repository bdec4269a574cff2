"""Where a plan is cut into stages. A run and `explain()` both follow one `StagePlan`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.core.calls import Call
from workbench.plan import nodes as n
from workbench.plan.strategies import broadcasts, builds_left, likely_strategy

RECORDS_PER_LIMITED_PARTITION = 100_000
_MOST_FUSED = 64
"""Each step of a task is a generator within the next, and Python's stack is limited."""
_FUSED = (n.PerRecord, n.Typed, n.Join)


def grouping_call(call: Call) -> Call:
    """The `group_by` before a `Grouped` step; any other call itself."""
    while call.owner == "Grouped" and call.parent:
        call = call.parent
    return call


def describe(call: Call) -> str:
    """A step's label, after that of the `group_by` that it completes."""
    calls = [call]
    while calls[-1].owner == "Grouped" and calls[-1].parent:
        calls.append(calls[-1].parent)
    return ".".join(one.label for one in reversed(calls))


def limited_partitions(records: int, available: int) -> int:
    return max(1, min(available, -(-records // RECORDS_PER_LIMITED_PARTITION)))


class Boundary(NamedTuple):
    """How records pass from the stage that ends at a node to the stage that starts there."""

    partitions: int
    """Of the stage that starts."""
    combine: bool = False
    samples_keys: bool = False
    """Whether the input is stored and its keys sampled first, to fit the partitioner."""
    top: int | None = None
    """For a sort that only a limit uses, how many records can matter."""


class StagePlan:
    """The decisions that need no data. A join's strategy may also depend on its measured sides."""

    def __init__(self) -> None:
        self.consumers: dict[n.Node, list[n.Node | None]] = {}
        """The nodes that use each node's records. `None` stands for a use outside the plan."""
        self._fused: dict[n.Node, int] = {}

    @classmethod
    def of(cls, end: n.Node) -> StagePlan:
        plan = cls()
        plan.add(n.upstream(end), [end])
        return plan

    def add(self, nodes: Iterable[n.Node], ends: Iterable[n.Node]) -> None:
        """Plan to compute `nodes`, which come inputs first, and to hand over `ends`."""
        for node in ends:
            self.consumers.setdefault(node, []).append(None)
        for node in nodes:
            for source in node.inputs:
                self.consumers.setdefault(source, []).append(node)
            for reused in node.reuses if isinstance(node, n.Iterate) else ():
                self.consumers.setdefault(reused, []).append(None)
            before = max((self._fused.get(one, 0) % _MOST_FUSED for one in node.inputs), default=0)
            if isinstance(node, (*_FUSED, n.Union)):
                self._fused[node] = before + isinstance(node, _FUSED)

    def why_stored(self, node: n.Node) -> str | None:
        """Why the next steps read a node's records from storage, and are not fused with it."""
        if len(self.consumers.get(node, ())) > 1 and not isinstance(node, n.Read):
            return "several steps use it"
        return "so many steps are fused" if self._fused.get(node) == _MOST_FUSED else None

    def boundary(self, node: n.Node, inputs: Sequence[int]) -> Boundary | None:
        """Given its inputs' partition counts; `None` for a node that joins their stage."""
        match node:
            case n.Aggregate():
                reducers = node.partitions or inputs[0] if node.key else 1
                samples = bool(node.key and node.partitioner and node.partitioner.needs_loads)
                return Boundary(reducers, node.combine and node.aggregator.combines, samples)
            case n.Sort():
                top = self.top(node)
                is_few = top is not None and top <= RECORDS_PER_LIMITED_PARTITION
                return Boundary(node.partitions or (1 if is_few else inputs[0]), top=top)
            case n.Join():
                samples = bool(node.partitioner and node.partitioner.needs_loads)
                return Boundary(node.partitions or max(inputs), samples_keys=samples)
            case n.Limit():
                return Boundary(limited_partitions(node.count, inputs[0]))
            case n.Repartition():
                return Boundary(node.partitions)
            case n.Read():
                return Boundary(node.partitions or node.source.default_partitions())
            case n.Window() if inputs[0] > 1:
                return Boundary(inputs[0])
            case n.Sample() | n.Cache() | n.Iterate():
                return Boundary(inputs[0])
        return None

    def top(self, sort: n.Sort) -> int | None:
        limit = self._limit_after(sort, (n.Map,))
        return limit.count if limit else None

    def needs_only_head(self, read: n.Read) -> bool:
        """Whether a limit is all that needs a source, so that reading may stop early."""
        return self._limit_after(read, (n.Map, n.Filter, n.FlatMap, n.Typed)) is not None

    def _limit_after(self, node: n.Node, between: tuple[type, ...]) -> n.Limit | None:
        """The limit that alone uses `node`, through steps of the kinds `between`."""
        while len(users := self.consumers.get(node, [])) == 1:
            if isinstance(users[0], n.Limit):
                return users[0]
            if type(users[0]) not in between or users[0] is None:
                break
            if isinstance(users[0], n.Map) and users[0].trap and n.Filter not in between:
                break
            node = users[0]
        return None


def partition_counts(end: n.Node) -> dict[n.Node, int]:
    """Each node's partitions. An automatic join is counted as its size estimates suggest."""
    plan, counts = StagePlan.of(end), dict[n.Node, int]()
    for node in n.upstream(end):
        inputs = [counts[source] for source in node.inputs]
        if isinstance(node, n.Join) and likely_strategy(node) == "broadcast":
            counts[node] = inputs[builds_left(node)]
        else:
            boundary = plan.boundary(node, inputs)
            counts[node] = boundary.partitions if boundary else sum(inputs)
    return counts


def partitions_of(node: n.Node) -> int:
    return partition_counts(node)[node]


@dataclass(eq=False)
class Stage:
    """Steps that are fused into one task for each partition."""

    partitions: int
    inputs: list[Stage] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    """Its steps. One that shuffles is the last of its mappers' stage, and not of its reducers'."""
    starts_with: str = ""
    ends_with: str = "result"
    """How its records leave, in words."""
    shuffles: bool = False


def plan_stages(end: n.Node) -> list[Stage]:
    """The stage plan in words, in the order in which the stages run."""
    plan, counts = StagePlan.of(end), partition_counts(end)
    open_stages: dict[n.Node, list[Stage]] = {}
    closed: list[Stage] = []
    stored: set[n.Node] = set()

    def note(stages: list[Stage], call: Call) -> list[Stage]:
        for stage in stages:
            first = grouping_call(call).position
            stage.calls += [c for c in call.chain()[first:] if c not in stage.calls]
        return stages

    def close(stages: list[Stage], ending: str, shuffles: bool = False) -> list[Stage]:
        for stage in stages:
            stage.ends_with, stage.shuffles = ending, shuffles
        closed.extend(stages)
        return stages

    def store(node: n.Node, why: str) -> None:
        if node not in stored:
            before = close(opened(node), f"stored, since {why}")
            open_stages[node] = [Stage(counts[node], before, [], "load")]
            stored.add(node)

    def opened(node: n.Node) -> list[Stage]:
        """Copies, since several steps may go on from one node."""
        stages = open_stages[node]
        return [Stage(s.partitions, s.inputs[:], s.calls[:], s.starts_with) for s in stages]

    for node in n.upstream(end):
        boundary = plan.boundary(node, [counts[source] for source in node.inputs])
        is_broadcast = isinstance(node, n.Join) and likely_strategy(node) == "broadcast"
        inputs = [opened(source) for source in node.inputs]
        if boundary and boundary.samples_keys and not is_broadcast:
            for side, source in enumerate(node.inputs):
                if source not in stored:
                    before = close(inputs[side], "stored, since its keys are sampled first")
                    inputs[side] = [Stage(counts[source], before, [], "load")]
                sampling = Stage(counts[source], inputs[side][0].inputs[:], [], "load")
                close([sampling], "a sample of the keys, to fit the partitioner")
        every = [stage for stages in inputs for stage in stages]
        if isinstance(node, n.Read):
            stages = note([Stage(counts[node])], node.call)
        elif isinstance(node, n.Join) and is_broadcast:
            ending = "broadcast to every partition of the join"
            ending += ", if it proves small enough" * (broadcasts(node) is None)
            small = close(inputs[not builds_left(node)], ending)
            stages = note(inputs[builds_left(node)], node.call)
            for stage in stages:
                stage.inputs += small
        elif boundary and isinstance(node, n.Window):
            ending, start, _ = _in_words(node, boundary)
            stages = [Stage(boundary.partitions, close(every, ending), [node.call], start)]
        elif boundary:
            ending, start, shuffles = _in_words(node, boundary)
            before = close(note(every, node.call), ending, shuffles)
            stages = [Stage(boundary.partitions, before, [], start)]
            stored.update([node] * (start == "load"))
        else:
            shown = any(node.call in before.calls for stage in every for before in stage.inputs)
            stages = every if shown else note(every, node.call)
            stored.update([node] * (isinstance(node, n.Union) and stored.issuperset(node.inputs)))
        open_stages[node] = stages
        if why := plan.why_stored(node):
            store(node, why)
    return closed + open_stages[end]


def _in_words(node: n.Node, boundary: Boundary) -> tuple[str, str, bool]:
    """How a stage ends at `node`, how the next starts, and whether that is a shuffle."""
    count = boundary.partitions
    reducers = f"{count} reducer{'s' * (count != 1)}"
    match node:
        case n.Aggregate(key=None):
            return "each partition's share goes to one task", "merge", False
        case n.Aggregate():
            combiner = "after a combiner" if boundary.combine else "with no combiner, as asked"
            if not node.aggregator.combines:
                combiner = "with no combiner, since it needs all of a key's values"
            how = f"by {node.partitioner!r}" if node.partitioner else "by hash"
            return f"shuffle {how} to {reducers}, {combiner}", "reduce", True
        case n.Sort():
            top = "" if boundary.top is None else f", of each mapper's first {boundary.top:,}"
            return f"shuffle by range to {reducers}{top}", "merge the sorted runs", True
        case n.Join():
            hot = ", splitting hot keys" * (likely_strategy(node) == "skew")
            hot += ", unless one side proves small enough to broadcast" * (broadcasts(node) is None)
            return f"shuffle by key to {reducers}{hot}", "join", True
        case n.Repartition():
            return f"shuffle in order to {count} even partitions", "load", True
        case n.Limit():
            return f"stop after {node.count:,} records", "load", False
        case n.Sample():
            ending = "stored and counted, so that any partitions give the same sample"
            return ending, "sample", False
        case n.Window():
            return "stored, and each partition's state passed to the next", "scan", False
        case n.Cache():
            return "cached on disk", "load", False
        case n.Iterate():
            return f"stored after each of up to {node.times:,} rounds", "load", False
    raise AssertionError(node)
