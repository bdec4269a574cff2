"""How items move from one phase of a trace to the next."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, product
from typing import Any

from workbench.agg.sides import LEFT, RIGHT, Merged
from workbench.agg.structural import Head, InOrder
from workbench.core.keys import canonical, frozen, has_missing_part
from workbench.core.ordering import sort_key
from workbench.core.wording import show
from workbench.diagnose.trace.items import Item, Job
from workbench.engine.measurements import ShuffleLog
from workbench.expr.functions import Constant
from workbench.expr.key_order import Orderable
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.single import Machine

_PLAIN = (str, int, float, type(None))


def carried(items: Iterable[Item]) -> list[Item]:
    return [Item(item.record, (item,), item.keyed, item.reducer) for item in items]


def by_key(items: Iterable[Item]) -> dict[Any, list[Item]]:
    groups: dict[Any, list[Item]] = {}
    for item in items:
        groups.setdefault(item.key, []).append(item)
    return groups


def combined(mapped: list[list[Item]], log: ShuffleLog, several: bool) -> list[list[Item]]:
    """What each mapper sent. With `several`, each state is a list of values to draw."""
    machines = []
    for items, blocks in zip(mapped, log.traffic or (), strict=True):
        groups = by_key(items)
        pairs = list(chain.from_iterable(blocks))
        if several:
            pairs = [(key, value) for key, values in pairs for value in values]
        sent = by_key(Item(pair, keyed=True) for pair in pairs)
        for key, states in sent.items():
            for state in states:
                state.parents = groups.get(key, ())
        machines.append([state for key in {**groups, **sent} for state in sent.get(key, ())])
    return machines


def routed(machines: list[list[Item]], log: ShuffleLog | None) -> list[list[Item]]:
    """Each item with the reducer that its key was sent to. Those never sent are left out."""
    if log is None or log.traffic is None:
        return [[Item(item.record, (item,), True, 0) for item in items] for items in machines]

    def name(item: Item) -> Any:
        if isinstance(log.node, nodes.Sort):
            return canonical(frozen(_sort_key(item, log.node)))
        # A skew join deals one key's records out, or copies them, so the record counts too.
        return (item.key, _values(item.record[1])) if log.kind == "join" else item.key

    sent: list[list[Item]] = []
    for items, blocks in zip(machines, log.traffic, strict=True):
        targets: dict[Any, list[int]] = defaultdict(list)
        for reducer, block in enumerate(blocks):
            for pair in block:
                targets[name(Item(pair))].append(reducer)
        names = list(map(name, items))
        alike, turns = Counter(names), Counter[Any]()
        sent.append([])
        for item, one in zip(items, names, strict=True):
            own = targets[one][turns[one] :: alike[one]]
            if not own and log.kind == "group":  # one state, drawn as several values
                own = targets[one][:1]
            sent[-1] += (Item(item.record, (item,), True, reducer) for reducer in own)
            turns[one] += 1
    return sent


def routed_in_order(
    machines: list[list[Item]], node: nodes.Sort, sizes: list[int]
) -> list[list[Item]]:
    """Route by rank, given how many records each reducer has. A sort is stable."""
    sent = list(map(carried, machines))
    reducers = (reducer for reducer, size in enumerate(sizes) for _ in range(size))
    for item, reducer in zip(in_order(list(chain(*sent)), node), reducers, strict=False):
        item.reducer = reducer
    return sent


def _sort_key(item: Item, node: Node) -> Any:
    """A window's pairs are drawn by their key alone, but sorted by more."""
    key, record = item.record
    if isinstance(node, nodes.Sort) and isinstance(node.keys[0], Orderable):
        return tuple(part(record) for part in node.keys)
    return key


def in_order(items: list[Item], node: Node) -> list[Item]:
    """By reducer, then by key; by the key's spelling where keys cannot be compared."""
    descending = node.descending if isinstance(node, nodes.Sort) else (False,)

    def rank(item: Item) -> Any:
        key = _sort_key(item, node)
        return item.reducer or 0, sort_key(key if len(descending) > 1 else [key], descending)

    try:
        return sorted(items, key=rank)
    except TypeError:
        return sorted(items, key=lambda item: (item.reducer or 0, show(item.record[0])))


def grouped(items: list[Item]) -> list[Item]:
    return [
        Item(
            (group[0].record[0], [item.record[1] for item in group]), group, True, group[0].reducer
        )
        for group in by_key(items).values()
    ]


def reduced(
    node: Node, records: list[Any], groups: list[Item], lefts: set[Item], reducer: int
) -> list[Item]:
    """A reducer's real results, each tied to the items that it was made from."""
    if isinstance(node, nodes.Aggregate):
        homes = by_key(groups)
        items = [Item(record, (), True, reducer) for record in records]
        for item in items:
            item.parents = homes.get(item.key, ())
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
    texts = [repr(part) if type(part) in _PLAIN else show(part, 1000) for part in parts]
    return tuple(sorted(text for text in texts if text != "None"))


def without_tags(job: Job, plan: list[Node]) -> None:
    """Show the user's records where a window or an as-of join wraps them for its sort."""
    assert job.node
    made = (getattr(node, "function", None) for node in plan if node.call is job.node.call)
    restored = next((one.restored for one in made if isinstance(one, Merged)), {})

    def bare(record: Any) -> Any:
        if type(record) is not dict:
            return record
        if LEFT.name not in record:
            return {name: value for name, value in record.items() if name != "<key>"}
        own = record[RIGHT.name] if record[LEFT.name] is None else record[LEFT.name]
        return own | {name: get(record) for name, get in restored.items()}

    for phase in job.phases:
        for item in chain.from_iterable(phase.items):
            if not item.keyed:
                item.record = bare(item.record)
                continue
            key, value = item.record
            item.record = key, list(map(bare, value)) if phase.name == "group" else bare(value)


def without_internals(
    node: nodes.Aggregate, phases: dict[str, list[list[Item]]], combined: bool
) -> None:
    """Show the user's values where the aggregator wraps them in a form of its own."""
    fold = node.aggregator
    if not isinstance(fold, Head | InOrder) or not fold.keys:
        return

    def bare(pair: Any) -> Any:
        return pair[0]

    def bare_all(pairs: list[Any]) -> list[Any]:
        with suppress(TypeError):
            pairs = sorted(pairs, key=lambda pair: sort_key(pair[1], fold.descending))
        return list(map(bare, pairs))

    sent = bare_all if combined else bare
    forms = {
        "map": bare,
        "group": (lambda states: list(map(sent, states))) if combined else bare_all,
    }
    for name, machines in phases.items():
        for item in chain.from_iterable(machines):
            item.record = item.record[0], forms.get(name, sent)(item.record[1])
