"""One attempt at a job: each node of the plan becomes a flow, running stages where it must."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from workbench.batch import Groups, concat
from workbench.batch.sizes import even_bounds
from workbench.engine import caching, operators, shuffles
from workbench.engine.bags import BagSource
from workbench.engine.endpoints import BagReader, Consume, Count, Reader, Store
from workbench.engine.flow import Flow, Output, Part, loading, recut
from workbench.engine.joins import JoinPlanner
from workbench.engine.pruning import Needs, needed_fields
from workbench.engine.result import Result, collector_paused
from workbench.engine.runner import Runner
from workbench.engine.stages import limited_partitions
from workbench.engine.stored import Stored, fetch
from workbench.errors import RecordError, ResourceError, UsageError
from workbench.plan import nodes as n
from workbench.plan.reshaping import Kind
from workbench.plan.sampling import picked
from workbench.plan.source import Chunk
from workbench.settings import Settings

R = TypeVar("R")

_MOST_FUSED = 64
_PER_RECORD = {
    n.Map: operators.Mapper,
    n.Filter: operators.Filterer,
    n.FlatMap: operators.FlatMapper,
    n.MapPartitions: operators.PartitionMapper,
}


class Job:
    def __init__(self, ends: Mapping[n.Node, Needs], runner: Runner, settings: Settings) -> None:
        self.runner, self.settings = runner, settings
        self.flows: dict[n.Node, Flow] = {}
        self.needs: dict[n.Node, Needs] = {}
        self.consumers: dict[n.Node, list[n.Node | None]] = {}
        self.pruned = self.stopped_early = False
        self.new_entries: dict[n.Node, caching.Entry] = {}
        self._entries: dict[n.Node, caching.Entry] = {}
        self._uncut: dict[n.Node, int] = {}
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
        # A loop's later rounds may want fields that its first does not.
        if not self.runner.careful and not any(isinstance(node, n.Iterate) for node in plan):
            self.needs.update(needed_fields(plan, ends))
        return plan

    def flow(self, end: n.Node) -> Flow:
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
                f"The result would take about {self._collected / 1e9:.1f} GB of the kernel's memory, "
                f"past the memory_limit of {self.settings.memory_limit / 1e9:.1f} GB. Write it to "
                "files, aggregate it, take(n), or raise wb.configure(memory_limit=...)."
            )
        with collector_paused():
            partitions = [
                concat([c.batch for c in chunks]) for chunks in fetch(flow, self.runner.backend)
            ]
        self.runner.measurements.records_out.setdefault(node, list(map(len, partitions)))
        return Result(partitions, node.fields)

    def _build(self, node: n.Node) -> Flow:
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
                return self._sample(node, inputs[0])
            case n.Aggregate():
                return shuffles.aggregate(runner, node, inputs[0])
            case n.Sort():
                limit = self._limit_after(node, (n.Map,))
                return shuffles.sort(runner, node, inputs[0], limit and limit.count)
            case n.Limit():
                return self._limit(node, inputs[0])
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

    def _read(self, node: n.Read) -> Flow:
        source, step, fields = node.source, self.runner.step(node), self.needs.get(node)
        count = node.partitions or source.default_partitions()
        if isinstance(source, Stored):
            return [loading(step, *window) for window in source.windows]
        if isinstance(source, BagSource):
            flow = [Part(BagReader(step), {step.id: [one]}) for one in source.partitions()]
        else:
            self.pruned |= fields is not None
            splits = source.splits(count, fields)
            flow = [Part(Reader(step, split, fields, node.trap)) for split in splits]
        if len(flow) == count or self._limit_after(node, (n.Map, n.Filter, n.FlatMap, n.Typed)):
            return flow
        self.runner.uncounted.add(step.id)
        outputs = self.runner.run(flow, Store(step))
        total = sum(output.whole().total("records") for output in outputs)
        return recut(self.runner.step(node), outputs, even_bounds(total, count))

    def _cache(self, node: n.Cache) -> Flow:
        entry, runner = self._entries[node], self.runner
        if entry.partitions:
            runner.trapped[node] += entry.trapped
            runner.trapped_counts[node] += entry.trapped_count
        else:
            entry.folder = caching.Folder(self.settings.temp_dir) if runner.backend.folder else None
            sink, folder = (
                Store(runner.step(node, counted=False)),
                entry.folder and entry.folder.path,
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

    def _sample(self, node: n.Sample, flow: Flow) -> Flow:
        load_step, step = self.runner.step(node, counted=False), self.runner.step(node)
        outputs = self.runner.run(flow, Store(load_step, fingerprints=not node.input.ordered))
        starts = np.cumsum([0, *(output.whole().total("records") for output in outputs)])
        if node.input.ordered:
            prints, earlier = np.zeros(starts[-1], np.uint64), np.arange(starts[-1])
        else:
            prints = np.concatenate([output.report.value for output in outputs])
            groups = Groups(np.unique(prints, return_inverse=True)[1], len(prints))
            earlier = np.empty(len(prints), np.intp)
            earlier[groups.order] = (
                np.arange(len(prints)) - groups.bounds[groups.codes[groups.order]]
            )
        parts = []
        for output, start, stop in zip(outputs, starts, starts[1:], strict=False):
            mask = picked(
                prints[start:stop], earlier[start:stop].astype(np.uint64), node.fraction, node.seed
            )
            parts.append(
                loading(load_step, [output.whole()]).then(operators.Masker(step, np.packbits(mask)))
            )
        return parts

    def _limit(self, node: n.Limit, flow: Flow) -> Flow:
        runner, step = self.runner, self.runner.step(node, counted=False)
        outputs: list[Output] = []
        found, width = 0, 1
        while found < node.count and len(outputs) < len(flow):
            lessons, wave = runner.lessons, flow[len(outputs) : len(outputs) + width]
            try:
                fresh = self._first_records(wave, step, node.count - found, len(outputs))
            except RecordError:
                if width == 1:
                    raise
                width = 1  # the failing partition may not be needed
                continue
            if runner.lessons != lessons and outputs:
                outputs, found = [], 0  # the earlier ones were made on assumptions now revised
                continue
            outputs += fresh
            found += sum(output.whole().total("records") for output in fresh)
            # Going one by one does no needless work; past a few partitions, speed matters more.
            width = runner.backend.workers if len(outputs) >= 8 or node.count > 100_000 else 1
        self.stopped_early |= found >= node.count
        found = min(found, node.count)
        bounds = even_bounds(found, limited_partitions(node.count, len(flow)))
        return recut(runner.step(node), outputs, bounds)

    def _first_records(self, wave: Flow, step: Any, count: int, first: int) -> list[Output]:
        def attempt(singly_from: int | None) -> list[Output]:
            trickler = operators.Trickler(step, count, singly_from)
            parts = [replace(part, operators=(trickler, *part.operators)) for part in wave]
            return self.runner.run(parts, Store(step, limit=count), first=first)

        try:
            return attempt(None)
        except RecordError:
            fed = self.runner.failed.notes.get(step.id) if self.runner.failed else None
            if fed is None or len(wave) > 1:
                raise
        return attempt(fed)  # the failing record may lie past the last one needed

    def _iterate(self, node: n.Iterate, flow: Flow) -> Flow:
        def settled(flow: Flow, of: n.Node) -> n.Node:
            source = Stored(shuffles.stored(self.runner, flow, of), self.runner.backend, of.fields)
            return n.Read(source, call=node.call)

        state, width = settled(flow, node.input), len(flow)
        for _ in range(node.times):
            end = node.step(state)
            varying = {state}
            for one in (plan := n.upstream(end, stop=self.flows.__contains__)):
                if varying.intersection(one.inputs):
                    varying.add(one)
            # What does not depend on the state is computed in the first round, and kept.
            fixed = {s for one in varying for s in one.inputs if s not in varying}
            for source in sorted(fixed, key=plan.index):
                if not self.flows.get(source):
                    self.flows = {k: kept for k, kept in self.flows.items() if kept}
                    self._prepare({source: None})
                self.consumers[source].append(None)
                self.keep(source)
            self._prepare({end: None})
            flow = self.flow(end)
            if len(flow) > 2 * max(width, 8):  # a union in the loop would add partitions each round
                flow = shuffles.repartition(
                    self.runner, n.Repartition(end, width, call=node.call), flow
                )
            before, state = state, settled(flow, end)
            for one in varying:
                self.flows.pop(one, None)
            converged = node.until is not None and node.until(before, state)
            assert isinstance(before, n.Read) and isinstance(before.source, Stored)
            before.source.release()
            if converged:
                break
        else:
            if node.must_converge:
                message = (
                    f"until was still false after {node.times:,} rounds. Pass times= for more."
                )
                raise self.runner.step(node).blame(UsageError(message))
        assert isinstance(state, n.Read)
        step = self.runner.step(node)
        assert isinstance(state.source, Stored)
        return [loading(step, *window) for window in state.source.windows]
