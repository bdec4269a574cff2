"""One attempt at a job: each node of the plan becomes partitions, running stages where it must."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from workbench.batch.sizes import even_bounds
from workbench.core.errors import ResourceError, UsageError
from workbench.core.settings import Settings
from workbench.engine.backends.bags import bag_partitions
from workbench.engine.driver import caching, selection, shuffles, sorts, windows
from workbench.engine.driver.launches import is_plain
from workbench.engine.driver.partitions import Partition, Partitions, recut, stored_partition
from workbench.engine.driver.result import Result, collector_paused
from workbench.engine.driver.stage_runner import StageRunner
from workbench.engine.driver.stored import Stored, fetch
from workbench.engine.tasks import operators
from workbench.engine.tasks.endpoints import BagReader, Consume, Count, Reader, Store
from workbench.engine.tasks.exposure import NOTHING, Exposer, changeable
from workbench.expr.expression import may_have_effects
from workbench.expr.functions import RECORD, Python, TupleOf
from workbench.expr.reshaping import Kind
from workbench.io.bags import BagSource
from workbench.plan import nodes as n
from workbench.plan.optimiser import optimised
from workbench.plan.pruning import Needs, needed_fields, reads
from workbench.plan.source import Chunk
from workbench.plan.stages import StagePlan

R = TypeVar("R")

_PER_RECORD: dict[type, Callable[..., operators.PerRecord]] = {
    n.Map: operators.Mapper,
    n.Filter: operators.Filterer,
    n.FlatMap: operators.FlatMapper,
    n.MapPartitions: operators.PartitionMapper,
}


class Planner:
    """Follows the `StagePlan`, and decides what that leaves open from the tasks' reports."""

    def __init__(
        self, ends: Mapping[n.Node, Needs], runner: StageRunner, settings: Settings, unsplit: bool
    ) -> None:
        self.runner, self.settings = runner, settings
        self.unsplit = unsplit
        """Whether each source is read as one partition, to find the record behind an error."""
        self.built: dict[n.Node, Partitions] = {}
        """Each node's partitions so far; none once every step that uses them has its own."""
        self.needs: dict[n.Node, Needs] = {}
        self.stages = StagePlan()
        self.pruned = False
        """Whether some step gives only the fields that later ones read."""
        self.fields_read: dict[n.Read, Needs] = {}
        self.new_entries: dict[n.Node, caching.Entry] = {}
        self._entries: dict[n.Node, caching.Entry] = {}
        self._collected = 0
        self.plan = optimised(
            list(ends), runner.options.optimise and not runner.options.record_traffic
        )
        runner.measurements.moves = self.plan.moves
        self._prepare({self.plan.ends[end]: needs for end, needs in ends.items()})

    def _is_ready(self, node: n.Node) -> bool:
        """Whether a node needs none of its inputs: it is built, or is a cache that is good."""
        if isinstance(node, n.Cache) and node not in self._entries:
            fingerprint = caching.fingerprint(node, self.runner.backend.identity)
            kept = caching.ENTRIES.get(node)
            fresh = kept is not None and kept.fingerprint == fingerprint
            self._entries[node] = kept if kept and fresh else caching.Entry(fingerprint, None)
        return node in self.built or bool(node in self._entries and self._entries[node].partitions)

    def _prepare(self, ends: Mapping[n.Node, Needs]) -> list[n.Node]:
        plan = [node for node in n.upstream(*ends, stop=self._is_ready) if node not in self.built]
        self.stages.add((node for node in plan if not self._is_ready(node)), ends)
        self.runner.lists_trapped |= any(isinstance(node, n.Cache) for node in plan)
        # A loop's later rounds may want fields that its first does not.
        if not self.runner.careful and not any(isinstance(node, n.Iterate) for node in plan):
            self.needs.update(needed_fields(plan, ends, self.runner.lists_trapped))
        return plan

    def partitions(self, end: n.Node) -> Partitions:
        """How to compute `end`. Every stage before its own is run now."""
        end = self.plan.ends.get(end, end)
        for node in n.upstream(end, stop=self._is_ready):
            if node not in self.built:
                partitions = self._build(node)
                if self.stages.why_stored(node):
                    partitions = shuffles.stored(self.runner, partitions, node)
                self.built[node] = partitions
                self._release_inputs(node)
        return self.built[end]

    def _release_inputs(self, node: n.Node) -> None:
        """Let the files of earlier stages go as soon as nothing needs them."""
        for source in node.inputs:
            if all(user in self.built for user in self.stages.consumers.get(source, [None])):
                self.built[source] = []

    def discard(self) -> None:
        """Remove the caches that this job began, which a traceback would keep on disk."""
        self.runner.backend.discard()
        for entry in self._entries.values():
            if entry.folder and not entry.partitions:
                entry.folder.remove()

    def keep(self, node: n.Node) -> None:
        """Compute and store a node's records now, for every later use in this job."""
        node = self.plan.ends.get(node, node)
        self.built[node] = shuffles.stored(self.runner, self.partitions(node), node)

    def consume(self, node: n.Node, consumer: Callable[[Iterator[Chunk], int], R]) -> list[R]:
        sink = Consume(self.runner.step(node, counted=False), consumer)
        return [output.report.value for output in self.runner.run(self.partitions(node), sink)]

    def count(self, node: n.Node) -> int:
        sink = Count(self.runner.step(node, counted=False))
        return sum(output.report.value for output in self.runner.run(self.partitions(node), sink))

    def result(self, node: n.Node) -> Result:
        partitions = self.partitions(node)
        if not all(part.is_stored for part in partitions):
            step = self.runner.step(node, counted=False)
            outputs = self.runner.run(partitions, Store(step, origins=False), collected=True)
            partitions = [stored_partition(step, [output.whole()]) for output in outputs]
        self._collected += sum(b.total("weight") for part in partitions for b in part.stored_blocks)
        if self._collected > self.settings.memory_limit:
            raise ResourceError(
                f"The result would take about {self._collected / 1e9:.1f} GB in the kernel, "
                f"past the memory_limit of {self.settings.memory_limit / 1e9:.1f} GB. Write it to "
                "files, aggregate it, take(n), or raise wb.configure(memory_limit=...)."
            )
        with collector_paused():
            fetched = fetch(partitions, self.runner.backend)
            parts = [[chunk.batch for chunk in chunks] for chunks in fetched]
        self.runner.measurements.records_out.setdefault(node, [sum(map(len, p)) for p in parts])
        return Result(parts, node.fields)

    def _inputs(self, node: n.Node) -> list[Partitions]:
        inputs = [self.built[source] for source in node.inputs]
        replaces = isinstance(node, n.Map | n.FlatMap) and isinstance(node.function, Python)
        for side, (source, functions) in enumerate(n.functions_of(node)):
            if (fields := changeable(functions)) == NOTHING:
                continue
            if (copies := n.must_copy(source, functions)) or not replaces:
                exposer = Exposer(self.runner.step(node, counted=False), fields, copies)
                inputs[side] = [part.then(exposer) for part in inputs[side]]
        return inputs

    def _build(self, node: n.Node) -> Partitions:
        runner = self.runner
        if isinstance(node, n.Cache):
            return self._cache(node)
        inputs = self._inputs(node)
        boundary = self.stages.boundary(node, list(map(len, inputs)))
        match node:
            case n.PerRecord():
                wanted = self.needs.get(node)
                self.pruned |= wanted is not None
                make = _PER_RECORD[type(node)]
                operator = make(runner.step(node), node.function, node.trap, wanted)
                return [part.then(operator) for part in inputs[0]]
            case n.Typed():
                wanted = self.needs.get(node)
                names = [name for name in node.names if wanted is None or name in wanted]
                typer = operators.Typer(runner.step(node), dict.fromkeys(names, Kind.BLANK))
                return [part.then(typer) for part in inputs[0]]
            case n.Sample():
                return selection.sample(runner, node, inputs[0])
            case n.Read() if boundary:
                return self._read(node, 1 if self.unsplit else boundary.partitions)
            case n.Aggregate() if boundary:
                return shuffles.aggregate(runner, node, inputs[0], boundary)
            case n.Sort() if boundary:
                return sorts.sort(runner, node, inputs[0], boundary)
            case n.Window():
                return windows.window(runner, node, inputs[0])
            case n.Limit():
                return selection.limit(runner, node, inputs[0])
            case n.Repartition():
                return shuffles.repartition(runner, node, inputs[0])
            case n.Union():
                return inputs[0] + inputs[1]
            case n.Join() if boundary:
                from workbench.engine.driver.join_planner import JoinPlanner

                self.pruned = True  # it may drop fields, and where its table's records were read
                planner = JoinPlanner(runner, node, self.needs, self.plan.estimates)
                planner.shape.may_share = self._changes_nothing
                return planner.plan(inputs, boundary)
            case n.Iterate():
                return self._iterate(node, inputs[0])
        raise AssertionError(node)

    def _chosen_by(self, node: n.Read) -> Needs:
        """The fields by which the source's one user, such as a filter, drops its records."""
        users = self.stages.consumers.get(node, [])
        if self.runner.careful or len(users) != 1 or self.stages.needs_only_head(node):
            return None
        match users[0]:
            case n.Filter(trap=False, function=function):
                return reads(function)
            case n.Sort(keys=keys) as sort if self.stages.top(sort) is not None:
                return reads(TupleOf(keys))
            case n.Aggregate(combine=True, aggregator=fold, key=key, value=value) if fold.combines:
                record, *order = value.parts if isinstance(value, TupleOf) else (value,)
                if record == RECORD and (own := fold.chooses_by()):
                    return reads(TupleOf((key or own, own, *order)))
        return None

    def _stays_in_arrays(self, node: n.Read) -> bool:
        """Whether all of a source is read, and no step needs its records as objects."""
        return not self.stages.needs_only_head(node) and self._is_plain

    @cached_property
    def _is_plain(self) -> bool:
        return all(map(is_plain, n.upstream(*self.plan.ends.values())))

    @cached_property
    def _changes_nothing(self) -> bool:
        plan = n.upstream(*self.plan.ends.values())
        functions = (one for node in plan for _, own in n.functions_of(node) for one in own)
        has_loop = any(isinstance(node, n.Iterate) for node in plan)  # whose steps are not known
        return not has_loop and not any(map(may_have_effects, functions))

    def _read(self, node: n.Read, count: int) -> Partitions:
        source, step, fields = node.source, self.runner.step(node), self.needs.get(node)
        if isinstance(source, Stored):
            return [stored_partition(step, *window) for window in source.windows]
        if isinstance(source, BagSource):
            partitions = [
                Partition(BagReader(step), {step.id: [one]}) for one in bag_partitions(source)
            ]
        else:
            first = self._chosen_by(node) if fields is None else None
            if fields is not None and self._stays_in_arrays(node):
                source = source.in_bulk(self.runner.budget // 16)
            if first is not None and (splits := source.deferring(count, first)):
                fields = first
            else:
                splits = source.splits(count, fields)
            self.pruned |= fields is not None
            self.fields_read[node] = fields
            partitions = [Partition(Reader(step, split, fields, node.trap)) for split in splits]
        if len(partitions) == count or self.stages.needs_only_head(node):
            return partitions
        self.runner.uncounted.add(step.id)
        outputs = self.runner.run(partitions, Store(step))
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
            outputs = runner.run(self.built[node.input], sink, folder=folder)
            before = n.upstream(node)
            self.new_entries[node] = entry = replace(
                entry,
                partitions=[[output.whole()] for output in outputs],
                trapped=[record for one in before for record in runner.trapped.get(one, ())],
                trapped_count=sum(runner.trapped_counts[one] for one in before),
            )
        step = runner.step(node)
        return [stored_partition(step, blocks) for blocks in entry.partitions]

    def _iterate(self, node: n.Iterate, partitions: Partitions) -> Partitions:
        def store(partitions: Partitions, of: n.Node, rounds: int) -> tuple[n.Node, Stored]:
            source = Stored(
                shuffles.stored(self.runner, partitions, of), self.runner.backend, of.fields
            )
            return n.Read(source, round=rounds, call=node.call), source

        (state, held), width = store(partitions, node.input, 0), len(partitions)
        for done in range(node.times):
            end = node.step(state)
            partitions = self._round(state, end)
            if len(partitions) > 2 * max(
                width, 8
            ):  # a union in the loop adds partitions each round
                even = n.Repartition(end, width, call=node.call)
                partitions = shuffles.repartition(self.runner, even, partitions)
            (before, earlier), (state, held) = (state, held), store(partitions, end, done + 1)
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
        return [stored_partition(step, *window) for window in held.windows]

    def _round(self, state: n.Node, end: n.Node) -> Partitions:
        """One round of a loop. What does not depend on the state is computed once, and kept."""
        self.built = {node: partitions for node, partitions in self.built.items() if partitions}
        plan, varying = n.upstream(end, stop=self.built.__contains__), {state}
        for node in plan:
            if varying.intersection(node.inputs):
                varying.add(node)
        fixed = {source for node in varying for source in node.inputs} - varying
        for source in sorted(fixed, key=plan.index):
            if not self.built.get(source):
                self.built = {
                    node: partitions for node, partitions in self.built.items() if partitions
                }
                self._prepare({source: None})
            self.stages.consumers[source].append(None)
            self.keep(source)
        self._prepare({end: None})
        partitions = self.partitions(end)
        for node in varying:
            self.built.pop(node, None)
        return partitions
