"""The records of a small run in every phase, machine by machine."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, count
from typing import Any

from workbench.agg.structural import Together
from workbench.agg.sums import CountRecords
from workbench.core.errors import UsageError
from workbench.diagnose.skew import stages
from workbench.diagnose.trace import moves
from workbench.diagnose.trace.items import Item, Job, Phase
from workbench.diagnose.trace.lineage import Lineage, Place
from workbench.diagnose.trace.narrowing import Keyed, Narrowed, key_of
from workbench.diagnose.trace.runs import run_options
from workbench.engine.driver.job import evaluate
from workbench.engine.measurements import ShuffleLog
from workbench.expr.functions import (
    KEY,
    RECORD,
    VALUE,
    Constant,
    DictOf,
    Field,
    Function,
    Python,
    TupleOf,
    walk,
)
from workbench.plan import nodes
from workbench.plan.nodes import Node, upstream
from workbench.plan.stages import StagePlan

MAX_RECORDS = 500_000
"""At any one step."""


class Tracer:
    """Runs a small plan once, keeping every step's records and all that crosses a shuffle."""

    def __init__(self, narrowed: Narrowed) -> None:
        self.end, self._sort_sizes = narrowed.end, narrowed.sort_sizes
        plan = upstream(*narrowed.excerpts.values(), self.end)
        shuffles = list(filter(_is_job, plan))
        self._pairs = {
            (n, side): _pairs(n, side) for n in shuffles for side in range(len(n.inputs))
        }
        # To ask for the records between a sort and its limit would make the mappers send them all.
        self._stages = StagePlan.of(self.end)
        self._unasked = {node: self._until_limit(node) for node in shuffles}
        unasked = set(chain.from_iterable(self._unasked.values()))
        wanted = [node for node in plan if node not in unasked]
        wanted += chain.from_iterable(self._pairs.values())
        partly = bool(narrowed.label)
        options = run_options(record_traffic=True, sampled=partly)
        results, self.measurements = evaluate(*wanted, options=options)
        if max(map(len, results)) > MAX_RECORDS:
            raise UsageError(
                f"A step gives over {MAX_RECORDS:,} records, too many to trace. Pass key= or a "
                "smaller sample=."
            )
        self._records = {
            node: [batch.rows() for batch in result.partitions]
            for node, result in zip(wanted, results, strict=True)
        }
        self._fields = frozenset(name for node in plan for name in _mentioned(node))
        self._lineage = Lineage(self._records, narrowed.excerpts)
        self._items: dict[Node, list[Item]] = {}
        self.jobs = [self._job(node, plan, node is shuffles[-1]) for node in shuffles]
        if self.end not in self._items or not self.jobs:
            self.jobs.append(self._without_shuffle())

    def _until_limit(self, node: Node) -> list[Node]:
        """A sort of which only the top is needed, and the maps between it and its limit."""
        if not isinstance(node, nodes.Sort) or self._stages.top(node) is None:
            return []
        found: list[Any] = [node]
        while not isinstance(found[-1], nodes.Limit):
            found += self._stages.consumers[found[-1]]
        return found[:-1]

    def _sources(self, place: Place) -> list[Item]:
        """The nearest drawn items at or behind a record."""
        found, pending = [], [place]
        while pending:
            node, index = pending.pop()
            if node in self._items:
                found.append(self._items[node][index])
            else:
                pending += self._lineage.parents((node, index))
        return found

    def _drawn(self, node: Node) -> list[list[Item]]:
        """New items for a node's records, which later steps then lead back to."""
        index = count()
        machines = [
            [Item(record, self._sources((node, next(index)))) for record in partition]
            for partition in self._records[node]
        ]
        self._items[node] = list(chain.from_iterable(machines))
        return machines

    def _read(self, node: Node) -> list[list[Item]]:
        while node not in self._items and isinstance(node, nodes.Unary):
            node = node.input
        if isinstance(node, nodes.Union) and node not in self._items:
            return self._read(node.left) + self._read(node.right)
        return self._drawn(node)

    def _without_shuffle(self) -> Job:
        read = self._read(self.end)
        mapped = self._drawn(self.end)
        phases = zip(("read", "map", "write"), (read, mapped, self._drawn(self.end)), strict=True)
        return Job(None, [Phase(name, "worker", items) for name, items in phases], self._fields)

    def _map(self, node: Node, side: int) -> list[list[Item]]:
        keys, values = (self._records[part] for part in self._pairs[node, side])
        index, source = count(), node.inputs[side]
        return [
            [
                Item(pair, self._sources((source, next(index))), keyed=True)
                for pair in zip(*machine, strict=True)
            ]
            for machine in zip(keys, values, strict=True)
        ]

    def _job(self, node: Node, plan: list[Node], is_last: bool) -> Job:
        read: list[list[Item]] = []
        sides = []
        for side, source in enumerate(node.inputs):
            read += self._read(source)
            sides.append(self._map(node, side))
        mapped = list(chain.from_iterable(sides))
        phases = [Phase("read", "mapper", read), Phase("map", "mapper", mapped)]
        job = Job(node, phases, self._fields)
        if join := stages.join_log(node, self.measurements):
            job.left_mappers, job.strategy = len(sides[0]), join.strategy
        if join and join.broadcast_side:
            job.copied = join.broadcast_side
            phases += self._broadcast(node, sides, copied=join.broadcast_side == "right")
        else:
            log = next((log for log in self.measurements.shuffles if log.node is node), None)
            job.combined = bool(log and log.combined)
            job.top = self._stages.top(node) if isinstance(node, nodes.Sort) else None
            phases += self._shuffle(job, len(sides[0]), log)
            if reducer := _reducer_step(node, plan):
                phases[-1].items[:] = self._reduced_by(reducer)
        last = _last_of_job(node, plan, is_last)
        written = self._drawn(node if last in self._unasked[node] else last)
        phases.append(Phase("write", phases[-1].where, written))
        if isinstance(node, nodes.Sort) and node.call.name in ("assign", "join_asof"):
            moves.without_tags(job, plan)
        return job

    def _shuffle(self, job: Job, left_mappers: int, log: ShuffleLog | None) -> list[Phase]:
        node, mapped = job.node, job.phase("map").items
        assert node
        combined = list(map(moves.carried, mapped))
        if log and log.combined:
            combined = moves.combined(mapped, log, several=_has_hadoop_combiner(node))
        if isinstance(node, nodes.Sort) and node in self._sort_sizes:
            routed = moves.routed_in_order(combined, node, self._sort_sizes[node])
        else:
            routed = moves.routed(combined, log)
        if job.top is not None:
            combined = [[item.parents[0] for item in machine] for machine in routed]
        ordered = [moves.carried(moves.in_order(machine, node)) for machine in routed]
        arrived: list[list[Item]] = [[] for _ in (log.reducers if log else [None])]
        for item in chain.from_iterable(ordered):
            arrived[item.reducer or 0] += moves.carried([item])
        groups = [moves.grouped(moves.in_order(machine, node)) for machine in arrived]
        if self._unasked[node] or node in self._sort_sizes:
            self._sorted_from(groups, node)
        lefts = set(chain.from_iterable(ordered[:left_mappers]))
        reduced = [
            moves.reduced(node, records, here, lefts, reducer)
            for reducer, (records, here) in enumerate(zip(self._records[node], groups, strict=True))
        ]
        self._items[node] = list(chain.from_iterable(reduced))
        at_mappers = {"combine": combined, "partition": routed, "sort": ordered}
        at_reducers = {"shuffle": arrived, "group": groups}
        if isinstance(node, nodes.Aggregate):
            reduced = [moves.in_order(machine, node) for machine in reduced]
            moves.without_internals(
                node, {"map": mapped, **at_mappers, **at_reducers}, job.combined
            )
        if not job.shuffles:
            at_mappers, at_reducers = {"combine": combined}, {"gather": arrived}
            _without_keys(mapped, combined, arrived, reduced)
        phases = [Phase(name, "mapper", items) for name, items in at_mappers.items()]
        at_reducers["reduce"] = reduced
        return phases + [Phase(name, "reducer", items) for name, items in at_reducers.items()]

    def _sorted_from(self, groups: list[list[Item]], sort: Node) -> None:
        """Take a sort's records from what reached its reducers. Later maps keep their number."""
        records = [[value for group in here for value in group.record[1]] for here in groups]
        self._records |= dict.fromkeys([sort, *self._unasked[sort]], records)

    def _reduced_by(self, reducer: Node) -> list[list[Item]]:
        """What Hadoop's reducer made of each group."""
        machines = self._drawn(reducer)
        for number, machine in enumerate(machines):
            for item in machine:
                item.reducer = number
                item.keyed = type(item.record) is tuple and len(item.record) == 2
        return machines

    def _broadcast(self, node: Node, sides: list[list[list[Item]]], copied: int) -> list[Phase]:
        table, streamed = list(chain.from_iterable(sides[copied])), sides[1 - copied]
        lefts, everything = set(chain.from_iterable(sides[0])), list(chain.from_iterable(streamed))
        copies, groups, joined = [], [], []
        for index, records in enumerate(self._records[node]):
            # A last task gives those of the table's records whose fate depends on every chunk.
            is_last = index == len(streamed)
            own = moves.carried(everything if is_last else streamed[index])
            copies.append([Item(item.record, (item,), True, index) for item in table])
            keys = {item.key for item in (table if is_last else own)}
            both = own + copies[-1] if copied else copies[-1] + own
            here = moves.grouped([item for item in both if item.key in keys])
            joined.append(moves.reduced(node, records, here, lefts, index))
            used = {item.group for item in joined[-1]}
            groups.append([group for group in here if not is_last or group in used])
            for group in here:
                group.reducer = index
        self._items[node] = list(chain.from_iterable(joined))
        phases = {"broadcast": copies, "look up": groups, "join": joined}
        return [Phase(name, "worker", items) for name, items in phases.items()]


def _is_job(node: Node) -> bool:
    """A shuffle or broadcast, other than one by which a step learns its own fields or size."""
    if node.call.name not in ("join_asof", "pivot", "cross"):
        return isinstance(node, Keyed)
    if isinstance(node, nodes.Join):
        return not node.lookup and node.how != "semi"
    return isinstance(node, Keyed) and getattr(node, "key", True) is not None


def _has_hadoop_combiner(node: Node) -> bool:
    return isinstance(node, nodes.Aggregate) and hasattr(node.aggregator, "combiner")


def _reducer_step(node: Node, plan: list[Node]) -> Node | None:
    """In `map_reduce`, the shuffle only gathers the values. The next node is the reducer."""
    if not (isinstance(node, nodes.Aggregate) and node.sort_keys):
        return None
    return next(
        (other for other in plan if other.inputs == (node,) and other.call is node.call), None
    )


def _without_keys(*phases: list[list[Item]]) -> None:
    """An aggregate of everything has no key, so its items are values and not pairs."""
    for item in chain.from_iterable(chain.from_iterable(phases)):
        item.record, item.keyed = item.record[1], False


def _mentioned(node: Node) -> Iterator[Any]:
    """The fields that a node's functions read or make, and the strings in its Python functions."""
    members = [*vars(node).values(), *getattr(node, "keys", ())]
    for part in (part for one in members if isinstance(one, Function) for part in walk(one)):
        if isinstance(part, Field):
            yield part.name
        elif isinstance(part, DictOf):
            yield from part.computed
        elif isinstance(part, Python):
            constants = getattr(getattr(part.function, "__code__", None), "co_consts", ())
            yield from (constant for constant in constants if isinstance(constant, str))


def _pairs(node: Node, side: int) -> tuple[Node, Node]:
    """Steps that give the key, and the value, of each record that enters a shuffle."""
    source, value = node.inputs[side], node.value if isinstance(node, nodes.Aggregate) else RECORD
    if isinstance(node, nodes.Aggregate) and (node.key, value) == (KEY, RECORD):
        value = VALUE
    if isinstance(node, nodes.Aggregate) and isinstance(node.aggregator, CountRecords):
        value = Constant(1)
    if isinstance(value, TupleOf) and isinstance(getattr(node, "aggregator", None), Together):
        counts = (isinstance(part, Constant) and part.value is None for part in value.parts)
        value = TupleOf(
            tuple(Constant(1) if c else p for c, p in zip(counts, value.parts, strict=True))
        )
    key = nodes.Map(source, key_of(node, side), call=node.call)
    return key, nodes.Map(source, value, call=node.call)


def _last_of_job(node: Node, plan: list[Node], is_last: bool) -> Node:
    """The node that a job writes: the end of its own step, or in the last job of the chain."""
    while True:
        readers = [other for other in plan if node in other.inputs]
        if len(readers) != 1 or _is_job(readers[0]) or isinstance(readers[0], nodes.Union):
            return node
        if not is_last and readers[0].call is not node.call:
            return node
        node = readers[0]
