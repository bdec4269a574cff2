"""One key's way through a chain, with the mappers, reducers and results of the whole run."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from workbench.batch import Indices
from workbench.core.errors import UsageError
from workbench.core.keys import canonical
from workbench.core.wording import bare, counted, show
from workbench.diagnose.sampling import stand_in
from workbench.diagnose.trace import narrowing
from workbench.diagnose.trace.items import Item, Job, behind
from workbench.diagnose.trace.narrowing import Branch, Keyed, Narrowed, key_of
from workbench.diagnose.trace.runs import run_options
from workbench.engine.driver.job import execute
from workbench.expr.functions import Python
from workbench.expr.key_order import Orderable
from workbench.partitioners import Partitioner
from workbench.plan import nodes
from workbench.plan.nodes import Node, upstream
from workbench.plan.settling import fitted
from workbench.plan.stages import describe, partition_counts
from workbench.plan.transform import transform

MAX_KEY_RECORDS = 100_000
MAX_FOLLOWED = 50_000
"""A later step that needs the other keys' records is traced if it takes at most this many."""


def to_key(end: Node, key: Any, size: int | None) -> Narrowed:
    """`end` on the records that have `key`, from the first shuffle where any does."""
    limit = size or MAX_KEY_RECORDS
    place, key, found = _locate(end, key, limit)
    wanted = partial(narrowing.is_among, frozenset([canonical(key)]))
    cut = [narrowing.fit(chunks, limit) for chunks in found]
    complete = all(fits for _, fits in cut)
    records = counted(sum(len(chunk) for chunks, _ in cut for chunk in chunks), "input record")
    which = f"the {records}" if complete else f"a sample of {records}"
    label = f"Only the key {show(key, 40)}, with {which} behind it."
    if complete and narrowing.has_small_sources(end, narrowing.MAX_SAMPLE):
        return Narrowed(end, label, followed=(_shuffles(end)[place], key))

    end = _as_run(end, key)
    node = _shuffles(end)[place]
    last, blocked = _last_without_other_keys(node, end)
    narrower = narrowing.Narrower(last, end)
    for side, (source, (chunks, _)) in enumerate(zip(node.inputs, cut, strict=True)):
        # One input record may give other keys too, as a line does words.
        branch = Branch(source, key_of(node, side))
        has_key = Python(partial(_has_key, branch.key, wanted))
        narrower.set_input(node, side, nodes.Filter(branch.over(chunks), has_key, call=node.call))
    complete &= narrower.add_partners(narrowing.MAX_SAMPLE)
    plan = narrower.narrowed(last)
    traced = next(new for new, old in plan.originals.items() if old is node)
    narrowed = Narrowed(plan.end, label, not complete, followed=(traced, key))
    if isinstance(node, nodes.Sort) and complete:
        whole = replace(node, partitions=partition_counts(end)[node])
        sizes = list(map(len, Branch(whole, key_of(node, 0)).find(limit, wanted)))
        narrowed = narrowed._replace(sort_sizes={traced: sizes})
    if blocked is None:
        return narrowed
    others = narrowing.first_records(last, MAX_FOLLOWED + 1) if complete else None
    if others and sum(map(len, others)) <= MAX_FOLLOWED:
        source = stand_in(last, others)
        rest = transform(end, swaps={last: source})
        if narrowing.has_small_sources(rest, MAX_FOLLOWED):
            return narrowed._replace(end=rest, excerpts={source: plan.end})
    label += (
        f" The trace stops before {describe(blocked.call)}, which needs the other keys too, so "
        "what it writes is not the chain's answer."
    )
    return narrowed._replace(label=label, sampled=True)


def _shuffles(end: Node) -> list[Node]:
    return [n for n in upstream(end) if isinstance(n, Keyed) and getattr(n, "key", True)]


def _locate(end: Node, key: Any, limit: int) -> tuple[int, Any, list[list[list[Any]]]]:
    """The first shuffle with `key`, the key as records have it, and each side's input records.

    Where no key is equal, one that is written the same counts: a date for its text, or the word
    '1851' for the number.
    """
    try:
        equal = partial(narrowing.is_among, frozenset([canonical(key)]))
    except TypeError:
        raise UsageError(f"{show(key)} cannot be a key. For several fields, use a tuple.") from None
    sides = [
        [Branch(source, key_of(node, side)) for side, source in enumerate(node.inputs)]
        for node in _shuffles(end)
    ]
    if not sides:
        raise UsageError("This chain has no keys, since it does not group, sort or join.")
    for place, branches in enumerate(sides):
        found = [branch.find(limit + 1, equal) for branch in branches]
        if any(chain.from_iterable(found)):
            return place, key, found
    alike = partial(_is_written_as, _written(key))
    for branch in chain.from_iterable(sides):
        for other in branch.keys_in(branch.find(1, alike)):
            if alike(other) and not equal(other):
                return _locate(end, other, limit)
    raise UsageError(f"No record of this chain has the key {show(key)}.")


def _written(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_written, key))
    return repr(key) if isinstance(key, float) else bare(key, 1000)


def _is_written_as(text: Any, key: Any) -> bool:
    return bool(_written(key) == text)


def _has_key(step: Any, wanted: Any, record: Any) -> bool:
    return bool(wanted(fitted(step, step.function, [record], complete=False)(record)))


def _last_without_other_keys(node: Node, end: Node) -> tuple[Node, Node | None]:
    """How far one key's results stay true by themselves, and the step after that, if any."""
    plan = upstream(end)
    while readers := [other for other in plan if node in other.inputs]:
        reader = readers[0]
        by_record = isinstance(reader, nodes.PerRecord | nodes.Join | nodes.Cache)
        by_record |= isinstance(reader, nodes.Window) and isinstance(reader.key, Orderable)
        idle = isinstance(reader, nodes.Iterate) and not reader.times
        if isinstance(reader, nodes.MapPartitions) or not (by_record or idle):
            return node, reader
        node = reader
    return node, None


@dataclass(repr=False)
class _AsFitted(Partitioner):
    """A partitioner as the whole run fitted it, so that one key does not fit it anew."""

    given: Partitioner
    routing: Partitioner

    def route(self, keys: list[Any], reducers: int) -> Indices:
        return self.routing.route(keys, reducers)

    def __repr__(self) -> str:
        return repr(self.given)


def _as_run(end: Node, key: Any) -> Node:
    """`end` with the choices that depend on all the keys fixed as a whole run makes them."""
    chosen: dict[Node, dict[str, Any]] = {}
    watched: dict[Node, Node] = {}

    def watch(old: Node, new: Any) -> Node:
        given: Any = getattr(old, "partitioner", None)

        def fit(*loads: Any) -> Partitioner:
            routing: Partitioner = given.fitted(*loads)
            chosen.setdefault(old, {})["partitioner"] = _AsFitted(given, routing)
            return routing

        if given and given.needs_loads:
            new = replace(new, partitioner=copy.copy(given))
            new.partitioner.fitted = fit
        elif not (isinstance(old, nodes.Join) and old.strategy in ("auto", "skew")):
            return new  # type: ignore[no-any-return]
        watched[new] = old
        return new  # type: ignore[no-any-return]

    transform(end, watch)
    if not watched:
        return end
    options = run_options()
    _, measured = execute([*watched], lambda job: list(map(job.count, watched)), options)
    for log in measured.joins:
        splits = canonical(key) in map(canonical, log.split_keys)
        strategy = "shuffle" if log.strategy == "skew" and not splits else log.strategy
        if log.node in watched:
            chosen.setdefault(watched[log.node], {})["strategy"] = strategy
    return transform(end, lambda old, new: replace(new, **chosen[old]) if old in chosen else new)


def keep_only(jobs: list[Job], node: Node, key: Any) -> None:
    """Leave in `jobs` only the items that lead to the key at `node`, or come from it."""
    start = next(job for job in jobs if job.node is node)
    wanted = Item((key, None)).key
    pairs = {item for item in chain(*start.phase("map").items) if item.key == wanted}
    drawn = {item for job in jobs for phase in job.phases for item in chain(*phase.items)}
    ahead, partners = set(pairs), set[Item]()
    for job in jobs[jobs.index(start) :]:
        for item in (item for phase in job.phases for item in chain(*phase.items)):
            if _comes_from(item, ahead, drawn):
                ahead.add(item)
        if isinstance(job.node, nodes.Join):
            partners.update(ahead.intersection(chain(*job.phases[-2].items)))
    kept = ahead | behind(*pairs, *partners)
    for phase in (phase for job in jobs for phase in job.phases):
        phase.items[:] = [[item for item in machine if item in kept] for machine in phase.items]


def _comes_from(item: Item, ahead: set[Item], drawn: set[Item]) -> bool:
    """Whether a parent is in `ahead`, looking through the items that no phase draws."""
    return any(
        parent in ahead or (parent not in drawn and _comes_from(parent, ahead, drawn))
        for parent in item.parents
    )
