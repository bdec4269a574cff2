"""A trial of a chain on the first records of each source."""

from __future__ import annotations

import difflib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from workbench import engine
from workbench.core.errors import RecordError, UnknownFieldError, WorkbenchError
from workbench.core.records import HALVES
from workbench.diagnose.rewriting import with_nodes
from workbench.display import html
from workbench.display.displayed import Displayed, Part
from workbench.engine.backends.bags import BagSource
from workbench.engine.measurements import Measurements
from workbench.io.head import Head
from workbench.io.json import JsonFiles
from workbench.io.memory import Records
from workbench.plan import nodes as n
from workbench.plan.pruning import reads
from workbench.plan.stages import describe, grouping_call

SIZES = (5, 40, 300, 2_000)
"""Records a source. The sample grows while the chain's functions are quick enough."""
FURTHER = 50_000
"""Records a source in which to look for a field that the sample lacks."""
_SECONDS = 0.6
_OPTIONS = partial(engine.Options, inline=True, measure=True)


@dataclass(frozen=True, repr=False)
class Check(Displayed):
    """A trial that found nothing wrong. `notes` has what the sample could not settle."""

    complete: bool
    """Whether the sample was the whole input."""
    records: int
    """The most records tried from one source."""
    notes: tuple[str, ...] = ()
    ok: bool = True

    @property
    def summary(self) -> str:
        return "No problem found on a sample: the first records of each source."

    def parts(self) -> Iterator[Part]:
        yield html.text(html.badge("ok", "warn" if self.notes else "good"), self.summary)
        yield from map(html.note, self.notes)

    def __repr__(self) -> str:
        return "\n".join([f"Check ok: {self.summary}", *self.notes])


class _Trial:
    """Runs a plan on heads of its sources, and tells real failures from those of the sample."""

    def __init__(self, end: n.Node) -> None:
        self.end, self.size = end, 0
        self.notes: dict[str, None] = {}
        self.cut: set[n.Node] = set()
        """The nodes that give only some of their records."""
        self._altered: set[n.Node] = set()
        """The nodes that may give records which a full run would not."""
        self._lenient: set[n.Node] = set()
        self._lengths: dict[n.Read, int] = {}
        self._originals: dict[n.Node, n.Node] = {}

    def _length(self, read: n.Read) -> int:
        """How many records a source has, as far as any sample would take."""
        if isinstance(read.source, Records):
            return read.source.length
        if read not in self._lengths:
            head = n.Limit(read, SIZES[-1] + 1, call=read.call)
            try:
                found = engine.count(head, _OPTIONS())
            except RecordError:  # the trial meets it again, unless a limit comes first
                found = head.count
            self._lengths[read] = FURTHER + 1 if found == head.count else found
        return self._lengths[read]

    def _smaller(self, node: n.Node, fresh: n.Node) -> n.Node:
        """`fresh` is `node` on sampled inputs."""
        cut = not self.cut.isdisjoint(node.inputs)
        if cut:
            self.cut.add(node)
        if not self._altered.isdisjoint(node.inputs) or (cut and not _gives_a_subset(node)):
            self._altered.add(node)
        match fresh:
            case n.Read(source=source) if self._length(fresh) > self.size:
                self.cut.add(node)
                if isinstance(source, Records):
                    return replace(fresh, source=source.head(self.size), partitions=2)
                if isinstance(source, BagSource):
                    return n.Limit(fresh, self.size, call=node.call)
                return replace(fresh, source=Head(source, self.size), partitions=None)
            case n.PerRecord() if node in self._lenient:
                return replace(fresh, trap=True)
            case n.Cache():
                return fresh.input
            case n.Aggregate() | n.Join() if fresh.partitioner:
                return replace(fresh, partitions=engine.partitions_of(node))
            case n.Aggregate() | n.Join() | n.Sort() | n.Repartition() if cut and fresh.partitions:
                return replace(fresh, partitions=min(2, fresh.partitions))
            case n.Iterate():
                self.cut.add(node)
                self._altered.add(node)
                step, times = partial(self._round, fresh), min(2, fresh.times)
                return replace(fresh, step=step, times=times, until=None, must_converge=False)
        return fresh

    def _round(self, loop: n.Iterate, state: n.Node) -> n.Node:
        self.cut.add(state)
        self._altered.add(state)
        return self._sampled(loop.step(state), state)

    def _sampled(self, end: n.Node, state: n.Node | None = None) -> n.Node:
        plan = [node for node in n.upstream(end) if node is not state]
        new = with_nodes(end, {node: partial(self._smaller, node) for node in plan})
        self._originals |= {fresh: node for node, fresh in reversed(new.items())}
        return new[end]

    def run(self, size: int) -> Measurements | None:
        """Raises what a full run would. Gives `None` where the sample itself made a step fail."""
        self.size, self.notes, self._lenient = size, {}, set()
        while True:
            self.cut, self._altered, self._originals = set(), set(), {}
            try:
                return engine.evaluate(self._sampled(self.end), options=_OPTIONS())[1]
            except UnknownFieldError as error:
                if self._is_misnamed(error):
                    raise
                self._doubt(error, f"no sampled record has {error.name!r}. Later ones may.")
                return None
            except RecordError as error:
                blamed = self._blamed(error)
                if self._is_real(error, blamed):
                    raise
                cause = type(error.__cause__).__name__
                self._doubt(error, f"{cause} on the sample's partial results. A full run may pass.")
                steps: set[n.Node] = {node for node in blamed if isinstance(node, n.PerRecord)}
                if steps <= self._lenient:
                    return None
                self._lenient |= steps

    def _doubt(self, error: WorkbenchError, text: str) -> None:
        self.notes[f"{error.step}: {text}"] = None

    def _blamed(self, error: WorkbenchError) -> list[n.Node]:
        """The nodes of the step that failed, or of the step that its `group_by` leads to."""
        return [
            node
            for node in self._originals.values()
            if grouping_call(node.call).position <= (error.position or 0) <= node.call.position
            and str(error.step) in describe(node.call)
        ]

    def _is_real(self, error: RecordError, blamed: list[n.Node]) -> bool:
        first = min(blamed, key=lambda node: len(n.upstream(node)), default=None)
        if first is None or self._altered.isdisjoint(blamed):
            return True
        # A step that is made of several nodes, such as map_reduce, may fail in its first.
        if error.location and self._altered.isdisjoint(first.inputs):
            return True
        cause = error.__cause__
        if isinstance(cause, KeyError) and cause.args:
            # The keys of a dict of counts depend on the sample; a record's fields do not.
            name, record = cause.args[0], error.record
            return any(
                name in (reads(function) or ()) and (source.fields or _is_typo(name, record))
                for node in blamed
                for source, functions in n.functions_of(node)
                for function in functions
            )
        # Fewer records change values and leave gaps, but do not change types or names.
        wrong_kind = isinstance(cause, TypeError | AttributeError | NameError | ImportError)
        return wrong_kind and not any(gap in str(cause) for gap in ("NoneType", "empty"))

    def _is_misnamed(self, error: UnknownFieldError) -> bool:
        blamed = self._blamed(error)
        if self.cut.isdisjoint(source for node in blamed for source in node.inputs):
            return True
        if set(error.choices) <= set(HALVES):
            return True
        if self.size < FURTHER:
            return False
        failed = error.__context__
        if isinstance(failed, RecordError) and self._is_real(failed, self._blamed(failed)):
            return True
        typo = _is_typo(error.name, error.choices)
        inputs = [source for node in blamed for source in node.inputs if source not in blamed]
        makers = [maker for source in inputs for maker in n.unfiltered(source)]
        written = _is_written(error.name, makers, _SECONDS / (3 if typo else 1))
        if written is not None:
            return not written
        return typo or all(
            node.fields and not isinstance(node.source, Records)
            for node in n.upstream(*blamed)
            if isinstance(node, n.Read)
        )

    def unreached(self, measured: Measurements) -> n.Node | None:
        """The first step that had no record to work on."""
        idle = [
            node
            for fresh, node in self._originals.items()
            if node.inputs
            and not any(sum(measured.records_out.get(source, [1])) for source in fresh.inputs)
            and all(source.call is not node.call for source in node.inputs)
        ]
        return min(idle, key=lambda node: node.call.position, default=None)


def _is_typo(name: str, choices: Any) -> bool:
    names = [str(choice).casefold() for choice in choices]
    return bool(difflib.get_close_matches(name.casefold(), names, cutoff=0.75))


def _is_written(name: str, makers: list[n.Node], seconds: float) -> bool | None:
    """Whether JSON files have `name` in them, if a search of their bytes tells in time."""
    deadline, wanted = time.perf_counter() + seconds, f'"{name}"'.encode(errors="replace")
    for maker in makers:
        source = getattr(maker, "source", None)
        if not isinstance(source, JsonFiles) or not (name.isascii() and name.isidentifier()):
            return None
        for file in source.files():
            with file.open() as stream:
                tail = b""
                while block := stream.read(1 << 20):
                    if wanted in block or wanted in tail + block[: len(wanted)]:
                        return True
                    if b"\0" in block[:8] or time.perf_counter() > deadline:  # UTF-16, or too long
                        return None
                    tail = block[-len(wanted) :]
    return False if makers else None


def _gives_a_subset(node: n.Node) -> bool:
    """Whether some of its input gives some of its records, and no others."""
    match node:
        case n.MapPartitions() | n.Aggregate():
            return False
        case n.Join():
            return node.how in ("inner", "semi")
        case n.Limit() | n.Sample():
            plan = n.upstream(node.input)
            return all(isinstance(one, n.Read | n.PerRecord | n.Typed | n.Cache) for one in plan)
    return True


def _multiplies(measured: Measurements) -> bool:
    """Whether a join gave so many records that a larger sample would take too long."""
    return any(join.records_out > 20_000 for join in measured.joins)


def check(node: n.Node) -> Check:
    """Run `node` here on a sample. Raises for what would fail in a full run too."""
    trial, seconds = _Trial(node), math.inf
    for size, larger in pairwise((*SIZES, FURTHER, 0)):
        before, began = seconds, time.perf_counter()
        measured = trial.run(size)
        seconds = time.perf_counter() - began
        # What a run costs beyond the last one is what its records cost.
        slow = seconds > 2 * before and (seconds - before) * larger / size > _SECONDS
        if not trial.cut or (measured and (slow or size >= SIZES[-1] or _multiplies(measured))):
            break
    notes = list(trial.notes)
    if measured and measured.trapped_count and not notes:
        notes.append('Some records were set aside by on_error="trap".')
    if measured and (idle := trial.unreached(measured)):
        notes.append(f"No record reached {describe(idle.call)}, so it was not tried.")
    return Check(not trial.cut, size, tuple(notes))
