"""One attempt at a job: each node of the plan becomes a flow, running stages where it must."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from workbench.batch import concat
from workbench.batch.sizes import even_bounds
from workbench.core.errors import ResourceError, UsageError
from workbench.core.settings import Settings
from workbench.engine.backends.bags import bag_partitions
from workbench.engine.driver import caching, selection, shuffles
from workbench.engine.driver.join_planner import JoinPlanner
from workbench.engine.driver.partitions import Part, Partitions, loading, recut
from workbench.engine.driver.result import Result, collector_paused
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.driver.stored import Stored, fetch
from workbench.engine.tasks import operators
from workbench.engine.tasks.endpoints import BagReader, Consume, Count, Reader, Store
from workbench.expr.functions import TupleOf
from workbench.expr.reshaping import Kind
from workbench.io.bags import BagSource
from workbench.plan import nodes as n
from workbench.plan.pruning import Needs, needed_fields, reads
from workbench.plan.source import Chunk

R = TypeVar("R")

_MOST_FUSED = 64
_PER_RECORD: dict[type, Callable[..., operators.PerRecord]] = {
    n.Map: operators.Mapper,
    n.Filter: operators.Filterer,
    n.FlatMap: operators.FlatMapper,
    n.MapPartitions: operators.PartitionMapper,
}


class Planner:
    def __init__(
        self, ends: Mapping[n.Node, Needs], runner: StageRunner, settings: Settings, unsplit: bool
    ) -> None:
        self.runner, self.settings = runner, settings
        self.unsplit = unsplit
        """Whether each source is read as one partition, to find the record behind an error."""
        self.flows: dict[n.Node, Partitions] = {}
        self.needs: dict[n.Node, Needs] = {}
        self.consumers: dict[n.Node, list[n.Node | None]] = {}
        self.pruned = False
        self.new_entries: dict[n.Node, caching.Entry] = {}
        self._entries: dict[n.Node, caching.Entry] = {}
        self._collected = 0
        self._prepare(ends)

    def _is_ready(self, node: n.Node) -> bool:
        if isinstance(node, n.Cache) and node not in self._entries:
            fingerprint = caching.fingerprint(node, self.runner.backend.identity)
            kept = caching.ENTRIES.get(node)
            fresh = kept is not None and kept.fingerprint == fingerprint
            self._entries[node] = kept if kept and fresh else caching.Entry(fingerprint, None)
        return node in self.flows or bool(node in self._entries and self._entries[node].partitions)

    def _prepare(self, ends: Mapping[n.Node, Needs]) -> list[n.Node]:
        plan = [node for node in n.upstream(*ends, stop=self._is_ready) if node not in self.flows]
        for node in ends:
            self.consumers.setdefault(node, []).append(None)
        for node in plan:
            for source in () if self._is_ready(node) else node.inputs:
                self.consumers.setdefault(source, []).append(node)
            for reused in node.reuses if isinstance(node, n.Iterate) else ():
                self.consumers.setdefault(reused, []).append(None)
        # A loop's later rounds may want fields that its first does not.
        if not self.runner.careful and not any(isinstance(node, n.Iterate) for node in plan):
            self.needs.update(needed_fields(plan, ends))
        return plan

    def flow(self, end: n.Node) -> Partitions:
        for node in n.upstream(end, stop=self._is_ready):
            if node not in self.flows:
                flow = self._build(node)
                shared = len(self.consumers.get(node, ())) > 1 and not isinstance(node, n.Read)
                if shared or any(len(part.operators) >= _MOST_FUSED for part in flow):
                    flow = shuffles.stored(self.runner, flow, node)
                self.flows[node] = flow
                self._release_inputs(node)
        return self.flows[end]

    def _release_inputs(self, node: n.Node) -> None:
        """Let the files of earlier stages go as soon as nothing needs them."""
        for source in node.inputs:
            if all(user in self.flows for user in self.consumers.get(source, [None])):
                self.flows[source] = []

    def discard(self) -> None:
        """Remove the caches that this job began, which a traceback would keep on disk."""
        for entry in self._entries.values():
            if entry.folder and not entry.partitions:
                entry.folder.remove()

    def keep(self, node: n.Node) -> None:
        self.flows[node] = shuffles.stored(self.runner, self.flow(node), node)

    def consume(self, node: n.Node, consumer: Callable[[Iterator[Chunk], int], R]) -> list[R]:
        sink = Consume(self.runner.step(node, counted=False), consumer)
        return [output.report.value for output in self.runner.run(self.flow(node), sink)]

    def count(self, node: n.Node) -> int:
        sink = Count(self.runner.step(node, counted=False))
        return sum(output.report.value for output in self.runner.run(self.flow(node), sink))

    def result(self, node: n.Node) -> Result:
        flow = self.flow(node)
        if not all(part.is_stored for part in flow):
            step = self.runner.step(node, counted=False)
            outputs = self.runner.run(flow, Store(step, origins=False))
            flow = [loading(step, [output.whole()]) for output in outputs]
        self._collected += sum(b.total("weight") for part in flow for b in part.stored_blocks)
        if self._collected > self.settings.memory_limit:
            raise ResourceError(
                f"The result would take about {self._collected / 1e9:.1f} GB in the kernel, "
                f"past the memory_limit of {self.settings.memory_limit / 1e9:.1f} GB. Write it to "
                "files, aggregate it, take(n), or raise wb.configure(memory_limit=...)."
            )
        with collector_paused():
            partitions = [
                concat([c.batch for c in chunks]) for chunks in fetch(flow, self.runner.backend)
            ]
        self.runner.measurements.records_out.setdefault(node, list(map(len, partitions)))
        return Result(partitions, node.fields)

    def _build(self, node: n.Node) -> Partitions:
        runner = self.runner
        if isinstance(node, n.Read):
            return self._read(node)
        if isinstance(node, n.Cache):
            return self._cache(node)
        inputs = [self.flows[source] for source in node.inputs]
        match node:
            case n.PerRecord():
                operator = _PER_RECORD[type(node)](runner.step(node), node.function, node.trap)
                return [part.then(operator) for part in inputs[0]]
            case n.Typed():
                typer = operators.Typer(runner.step(node), dict.fromkeys(node.names, Kind.BLANK))
                return [part.then(typer) for part in inputs[0]]
            case n.Sample():
                return selection.sample(runner, node, inputs[0])
            case n.Aggregate():
                return shuffles.aggregate(runner, node, inputs[0])
            case n.Sort():
                limit = self._limit_after(node, (n.Map,))
                return shuffles.sort(runner, node, inputs[0], limit.count if limit else None)
            case n.Limit():
                return selection.limit(runner, node, inputs[0])
            case n.Repartition():
                return shuffles.repartition(runner, node, inputs[0])
            case n.Union():
                return inputs[0] + inputs[1]
            case n.Join():
                needs = [self.needs.get(side) for side in node.inputs]
                return JoinPlanner(runner, node, needs).plan(*inputs)
            case n.Iterate():
                return self._iterate(node, inputs[0])
        raise AssertionError(node)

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

    def previews(self, node: n.Read) -> bool:
        """Whether a limit is all that needs a source, so that only its head may be read."""
        return self._limit_after(node, (n.Map, n.Filter, n.FlatMap, n.Typed)) is not None

    def _chosen_by(self, node: n.Read) -> Needs:
        """The fields by which the source's one user, a filter or a top-k, drops its records."""
        users = self.consumers.get(node, [])
        if self.runner.careful or len(users) != 1 or self.previews(node):
            return None
        match users[0]:
            case n.Filter(trap=False, function=function):
                return reads(function)
            case n.Sort(keys=keys) as sort if self._limit_after(sort, (n.Map,)):
                return reads(TupleOf(keys))
        return None

    def _read(self, node: n.Read) -> Partitions:
        source, step, fields = node.source, self.runner.step(node), self.needs.get(node)
        count = 1 if self.unsplit else node.partitions or source.default_partitions()
        if isinstance(source, Stored):
            return [loading(step, *window) for window in source.windows]
        if isinstance(source, BagSource):
            flow = [Part(BagReader(step), {step.id: [one]}) for one in bag_partitions(source)]
        else:
            first = self._chosen_by(node) if fields is None else None
            if first is not None and (splits := source.deferring(count, first)):
                fields = first
            else:
                splits = source.splits(count, fields)
            self.pruned |= fields is not None
            flow = [Part(Reader(step, split, fields, node.trap)) for split in splits]
        if len(flow) == count or self.previews(node):
            return flow
        self.runner.uncounted.add(step.id)
        outputs = self.runner.run(flow, Store(step))
        total = sum(output.whole().total("records") for output in outputs)
        return recut(self.runner.step(node), outputs, even_bounds(total, count))

    def _cache(self, node: n.Cache) -> Partitions:
        entry, runner = self._entries[node], self.runner
        if entry.partitions:
            runner.trapped[node] += entry.trapped
            runner.trapped_counts[node] += entry.trapped_count
        else:
            entry.folder = caching.Folder(self.settings.temp_dir) if runner.backend.folder else None
            sink, folder = (
                Store(runner.step(node, counted=False)),
                entry.folder.path if entry.folder else None,
            )
            outputs = runner.run(self.flows[node.input], sink, folder=folder)
            before = n.upstream(node)
            self.new_entries[node] = entry = replace(
                entry,
                partitions=[[output.whole()] for output in outputs],
                trapped=[record for one in before for record in runner.trapped.get(one, ())],
                trapped_count=sum(runner.trapped_counts[one] for one in before),
            )
        step = runner.step(node)
        return [loading(step, blocks) for blocks in entry.partitions]

    def _iterate(self, node: n.Iterate, flow: Partitions) -> Partitions:
        def store(flow: Partitions, of: n.Node, rounds: int) -> tuple[n.Node, Stored]:
            source = Stored(shuffles.stored(self.runner, flow, of), self.runner.backend, of.fields)
            return n.Read(source, round=rounds, call=node.call), source

        (state, held), width = store(flow, node.input, 0), len(flow)
        for done in range(node.times):
            end = node.step(state)
            flow = self._round(state, end)
            if len(flow) > 2 * max(width, 8):  # a union in the loop adds partitions each round
                even = n.Repartition(end, width, call=node.call)
                flow = shuffles.repartition(self.runner, even, flow)
            (before, earlier), (state, held) = (state, held), store(flow, end, done + 1)
            converged = node.until is not None and node.until(before, state)
            earlier.release()
            if converged:
                break
        else:
            if node.must_converge:
                message = (
                    f"until was still false after {node.times:,} rounds. Pass times= for more."
                )
                raise self.runner.step(node).blame(UsageError(message))
        step = self.runner.step(node)
        return [loading(step, *window) for window in held.windows]

    def _round(self, state: n.Node, end: n.Node) -> Partitions:
        """One round of a loop. What does not depend on the state is computed once, and kept."""
        self.flows = {node: flow for node, flow in self.flows.items() if flow}
        plan, varying = n.upstream(end, stop=self.flows.__contains__), {state}
        for node in plan:
            if varying.intersection(node.inputs):
                varying.add(node)
        fixed = {source for node in varying for source in node.inputs} - varying
        for source in sorted(fixed, key=plan.index):
            if not self.flows.get(source):
                self.flows = {node: flow for node, flow in self.flows.items() if flow}
                self._prepare({source: None})
            self.consumers[source].append(None)
            self.keep(source)
        self._prepare({end: None})
        flow = self.flow(end)
        for node in varying:
            self.flows.pop(node, None)
        return flow
