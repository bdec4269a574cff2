"""The records of a small run in every phase, machine by machine."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, product
from typing import Any

from workbench.agg.structural import Together
from workbench.agg.sums import CountRecords
from workbench.diagnose.items import Item, Job, Phase
from workbench.diagnose.lineage import Lineage, Place
from workbench.diagnose.narrowing import Keyed, key_of
from workbench.diagnose.wording import show
from workbench.engine import evaluate
from workbench.engine.measurements import ShuffleLog
from workbench.engine.options import Options
from workbench.errors import UsageError
from workbench.keys import canonical, frozen, has_missing_part
from workbench.plan import nodes
from workbench.plan.functions import (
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
from workbench.plan.nodes import Node, upstream
from workbench.plan.ordering import sort_key
from workbench.single import Machine

MAX_RECORDS = 500_000
"""At any one step."""


class Tracer:
    """Runs a small plan once, keeping every step's records and all that crosses a shuffle."""

    def __init__(self, end: Node) -> None:
        self.end, plan = end, upstream(end)
        shuffles: list[Node] = [node for node in plan if isinstance(node, Keyed)]
        self._pairs = {
            (n, side): _pairs(n, side) for n in shuffles for side in range(len(n.inputs))
        }
        wanted = [*plan, *chain.from_iterable(self._pairs.values())]
        results, self.measurements = evaluate(
            *wanted, options=Options(measure=True, record_traffic=True)
        )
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
        self._lineage = Lineage(self._records)
        self._items: dict[Node, list[Item]] = {}
        self.jobs = [self._job(node, plan, node is shuffles[-1]) for node in shuffles]
        if end not in self._items or not self.jobs:
            self.jobs.append(self._without_shuffle())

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
        log = next((log for log in self.measurements.shuffles if log.node is node), None)
        combined = _combined(mapped, log) if log and log.combined else list(map(_next, mapped))
        if isinstance(node, nodes.Sort):
            routed = _routed_in_order(combined, node, list(map(len, self._records[node])))
        else:
            routed = _routed(combined, log)
        ordered = [_next(_in_order(machine, node)) for machine in routed]
        arrived: list[list[Item]] = [[] for _ in self._records[node]]
        for item in chain.from_iterable(ordered):
            arrived[item.reducer or 0] += _next([item])
        groups = [_grouped(_in_order(machine, node)) for machine in arrived]
        lefts = set(chain.from_iterable(ordered[: len(sides[0])]))
        reduced = [
            _reduced(node, records, here, lefts, reducer)
            for reducer, (records, here) in enumerate(zip(self._records[node], groups, strict=True))
        ]
        self._items[node] = list(chain.from_iterable(reduced))
        written = self._drawn(_last_of_job(node, plan, is_last))
        if isinstance(node, nodes.Aggregate):
            reduced = [_in_order(machine, node) for machine in reduced]
        at_mappers = {"read": read, "map": mapped, "combine": combined, "partition": routed}
        at_reducers = {"shuffle": arrived, "group": groups, "reduce": reduced, "write": written}
        phases = [Phase(n, "mapper", items) for n, items in {**at_mappers, "sort": ordered}.items()]
        phases += [Phase(name, "reducer", items) for name, items in at_reducers.items()]
        left_mappers = len(sides[0]) if isinstance(node, nodes.Join) else None
        return Job(node, phases, self._fields, bool(log and log.combined), left_mappers)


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
        if len(readers) != 1 or isinstance(readers[0], Keyed | nodes.Union):
            return node
        if not is_last and readers[0].call is not node.call:
            return node
        node = readers[0]


def _next(items: Iterable[Item]) -> list[Item]:
    return [Item(item.record, (item,), item.keyed, item.reducer) for item in items]


def _by_key(items: Iterable[Item]) -> dict[Any, list[Item]]:
    groups: dict[Any, list[Item]] = {}
    for item in items:
        groups.setdefault(item.key, []).append(item)
    return groups


def _combined(mapped: list[list[Item]], log: ShuffleLog) -> list[list[Item]]:
    machines = []
    for items, blocks in zip(mapped, log.traffic or (), strict=True):
        groups = _by_key(items)
        sent = _by_key(Item(pair, keyed=True) for pair in chain.from_iterable(blocks))
        for key, states in sent.items():
            for state in states:
                state.parents = groups.get(key, ())
        machines.append([state for key in {**groups, **sent} for state in sent.get(key, ())])
    return machines


def _routed(machines: list[list[Item]], log: ShuffleLog | None) -> list[list[Item]]:
    """Each item with the reducer that its key was sent to. Those never sent are left out."""
    if log is None or log.traffic is None:
        return [[Item(item.record, (item,), True, 0) for item in items] for items in machines]
    routed = []
    for items, blocks in zip(machines, log.traffic, strict=True):
        targets: dict[Any, deque[int]] = defaultdict(deque)
        for reducer, block in enumerate(blocks):
            for key, _ in block:
                targets[canonical(frozen(key))].append(reducer)
        routed.append(
            [Item(i.record, (i,), True, to.popleft()) for i in items if (to := targets[i.key])]
        )
    return routed


def _routed_in_order(
    machines: list[list[Item]], node: nodes.Sort, sizes: list[int]
) -> list[list[Item]]:
    """A sort is stable, so each record's rank says which reducer gave it."""
    routed = list(map(_next, machines))
    reducers = (reducer for reducer, size in enumerate(sizes) for _ in range(size))
    for item, reducer in zip(_in_order(list(chain(*routed)), node), reducers, strict=False):
        item.reducer = reducer
    return routed


def _in_order(items: list[Item], node: Node) -> list[Item]:
    """By reducer, then by key; by the key's spelling where keys cannot be compared."""
    descending = node.descending if isinstance(node, nodes.Sort) else (False,)

    def rank(item: Item) -> Any:
        key = item.record[0]
        return item.reducer or 0, sort_key(key if len(descending) > 1 else [key], descending)

    try:
        return sorted(items, key=rank)
    except TypeError:
        return sorted(items, key=lambda item: (item.reducer or 0, show(item.record[0])))


def _grouped(items: list[Item]) -> list[Item]:
    return [
        Item(
            (group[0].record[0], [item.record[1] for item in group]), group, True, group[0].reducer
        )
        for group in _by_key(items).values()
    ]


def _reduced(
    node: Node, records: list[Any], groups: list[Item], lefts: set[Item], reducer: int
) -> list[Item]:
    """A reducer's real results, each tied to the items that it was made from."""
    if isinstance(node, nodes.Aggregate):
        by_key = _by_key(groups)
        items = [Item(record, (), True, reducer) for record in records]
        for item in items:
            item.parents = by_key.get(item.key, ())
        return items
    if isinstance(node, nodes.Join):
        return [
            Item(record, members, False, reducer, group)
            for record, (group, members) in _matches(node, records, groups, lefts)
        ]
    arrivals = ((group, member) for group in groups for member in group.parents)
    return [
        Item(record, (member,), False, reducer, group)
        for record, (group, member) in zip(records, arrivals, strict=False)
    ]


def _matches(
    node: nodes.Join, records: list[Any], groups: list[Item], lefts: set[Item]
) -> Iterator[tuple[Any, tuple[Item | None, Sequence[Item]]]]:
    """Each joined record with its group and the one or two records in it.

    Every pairing is joined again on its own, and recognised by the values that it gives.
    """
    made: dict[Any, deque[tuple[Item, Sequence[Item]]]] = defaultdict(deque)
    machine = Machine()
    plain = replace(node, left=Node(call=node.call), right=Node(call=node.call))
    for group in groups:
        left = [item for item in group.parents if item.parents[0] in lefts]
        right = [item for item in group.parents if item.parents[0] not in lefts]
        if node.how in ("semi", "anti"):
            right = right[:1]
        matching = node.lookup or not has_missing_part(group.record[0])
        pairings: Iterable[tuple[list[Item], list[Item]]]
        if left and right and matching:
            pairings = (([one], [other]) for one, other in product(left, right))
        else:
            pairings = [([one], []) for one in left] + [([], [other]) for other in right]
        key = Constant(group.record[0])
        pairing = replace(plain, left_key=key, right_key=key)
        for ones, others in pairings:
            inputs = ([item.record[1] for item in side] for side in (ones, others))
            for record in machine.apply(pairing, *inputs):
                made[_values(record)].append((group, ones + others))
    for record in records:
        candidates = made[_values(record)]
        yield record, candidates.popleft() if candidates else (None, ())


def _values(record: Any) -> tuple[str, ...]:
    """A joined record without the names and blanks that depend on the other records."""
    parts = record.values() if isinstance(record, dict) else [record]
    return tuple(sorted(show(part, 1000) for part in parts if part is not None))
