"""A trial of a chain on the first records of each source.

A failure is raised only if a full run would fail too. Every limit here is a count, never a time, so
the verdict is the same on a busy machine.
"""

from __future__ import annotations

import difflib
import os
import socket
import time
from collections.abc import Mapping, Sized
from dataclasses import replace
from itertools import takewhile
from traceback import walk_stack
from types import FrameType
from typing import Any, NamedTuple

from workbench.core.errors import RecordError, UnknownFieldError, WorkbenchError
from workbench.core.missing import is_missing
from workbench.core.records import HALVES
from workbench.core.user_code import is_library_file
from workbench.diagnose import sampling
from workbench.diagnose.compare.steps import calls_python
from workbench.diagnose.profiling import builtin_calls
from workbench.engine.driver.job import count, evaluate
from workbench.engine.measurements import Measurements
from workbench.engine.options import Options
from workbench.io.added import AddedFields
from workbench.io.json import JsonFiles
from workbench.io.memory import Records
from workbench.plan import nodes as n
from workbench.plan.pruning import reads
from workbench.plan.stages import describe, grouping_call

SIZES = (5, 40, 300, 2_000)
"""Records a source. Small samples go first, so that most mistakes show at once."""
WAITING_SIZE = 40
"""The default sample where a function sleeps, or waits for a server or another program."""
FURTHER = 50_000
"""Records a source in which to look for a field that the sample lacks."""
SEARCHED_BYTES = 128 << 20
"""How much of JSON files to search for such a field's name."""
_MAX_JOINED = 20_000
"""Once a join gives more records than this, the sample grows no further."""


class Checked(NamedTuple):
    complete: bool
    records: int
    notes: tuple[str, ...]


def check(end: n.Node, sample: int | None = None) -> Checked:
    """Run `end` in this process on up to `sample` records of each source."""
    most = sample or SIZES[-1]
    trial = _Trial(end, most)
    for size in sorted({most, FURTHER, *(size for size in SIZES if size < most)}):
        if size == SIZES[0] and not sample and any(map(calls_python, n.upstream(end))):
            with builtin_calls(trial.note_call):
                measured = trial.run(size)
            most = WAITING_SIZE if trial.waits else most
        else:
            measured = trial.run(size)
        multiplies = measured and any(join.records_out > _MAX_JOINED for join in measured.joins)
        if not trial.plan.partial or multiplies or (measured and size >= most):
            break
    notes = list(trial.notes)
    if measured and measured.trapped_count and not notes:
        notes.append('Some records were set aside by on_error="trap".')
    if measured and (idle := trial.unreached(measured)):
        notes.append(f"No record reached {describe(idle.call)}, so it was not tried.")
    return Checked(not trial.plan.partial, size, tuple(notes))


class _Trial:
    """Runs a plan on the heads of its sources, and tells real failures from the sample's own."""

    plan: sampling.SampledPlan

    def __init__(self, end: n.Node, most: int) -> None:
        self.end, self.size, self._most = end, 0, most
        self.notes: dict[str, None] = {}
        self.waits = False
        self._trapping: set[tuple[int, str]] = set()
        """Steps that failed on partial results. By place, since each round makes new nodes."""
        self._lengths: dict[n.Read, float] = {}

    def note_call(self, callee: Any, frame: FrameType) -> None:
        owner = getattr(callee, "__self__", None)
        if callee in (time.sleep, os.waitpid, os.system) or isinstance(owner, socket.socket):
            codes = (caller.f_code for caller, _ in walk_stack(frame))
            within = takewhile(lambda code: code is not check.__code__, codes)
            self.waits |= not all(is_library_file(code.co_filename) for code in within)

    def _length(self, read: n.Read) -> float:
        """How many records a source has; infinity if more than the sample."""
        if isinstance(read.source, Records):
            return read.source.length
        if read not in self._lengths:
            head = n.Limit(read, self._most + 1, call=read.call)
            try:
                found = count(head, Options(inline=True, measure=True))
            except RecordError:  # the trial meets it again, unless a limit comes first
                found = head.count
            self._lengths[read] = float("inf") if found == head.count else found
        return self._lengths[read]

    def _part_of(self, node: n.Node) -> n.Node | None:
        is_long = isinstance(node, n.Read) and self._length(node) > self.size
        return sampling.first(node, self.size) if is_long else None  # type: ignore[arg-type]

    def _adjust(self, old: n.Node, new: n.Node) -> n.Node:
        if isinstance(new, n.Cache):
            return new.input
        if isinstance(new, n.PerRecord) and _place(old) in self._trapping:
            return replace(new, trap=True)
        return new

    def run(self, size: int) -> Measurements | None:
        """Raises what a full run would. Gives `None` where the sample itself made a step fail."""
        self.size, self.notes, self._trapping = size, {}, set()
        while True:
            self.plan = sampling.SampledPlan(
                self.end, self._part_of, max_partitions=2, max_rounds=2, adjust=self._adjust
            )
            sampled = bool(self.plan.partial)
            options = Options(inline=True, measure=True, optimise=False, sampled=sampled)
            try:
                return evaluate(self.plan.end, options=options)[1]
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
                steps = {_place(node) for node in blamed if isinstance(node, n.PerRecord)}
                if steps <= self._trapping:
                    return None
                self._trapping |= steps

    def _doubt(self, error: WorkbenchError, text: str) -> None:
        self.notes[f"{error.step}: {text}"] = None

    def _blamed(self, error: WorkbenchError) -> list[n.Node]:
        """The nodes of the step that failed, or of the step that its `group_by` leads to."""
        return [
            node
            for node in self.plan.originals.values()
            if grouping_call(node.call).position <= (error.position or 0) <= node.call.position
            and str(error.step) in describe(node.call)
        ]

    def _is_real(self, error: RecordError, blamed: list[n.Node]) -> bool:
        first = min(blamed, key=lambda node: len(n.upstream(node)), default=None)
        if first is None or self.plan.altered.isdisjoint(blamed):
            return True
        # A step that is made of several nodes, such as map_reduce, may fail in its first.
        if error.location and self.plan.altered.isdisjoint(first.inputs):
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
        if isinstance(cause, NameError | ImportError):
            return True
        # Fewer records change values and leave gaps, but do not change types.
        opaque = any(map(calls_python, blamed))
        wrong_type = isinstance(cause, TypeError | AttributeError)
        return wrong_type and not _may_have_gaps(error.record, blamed, opaque)

    def _is_misnamed(self, error: UnknownFieldError) -> bool:
        blamed = self._blamed(error)
        if self.plan.partial.isdisjoint(source for node in blamed for source in node.inputs):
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
        written = _is_written(error.name, makers)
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
            for fresh, node in self.plan.originals.items()
            if fresh.inputs
            and not any(sum(measured.records_out.get(source, [1])) for source in fresh.inputs)
            and all(source.call is not node.call for source in node.inputs)
        ]
        return min(idle, key=lambda node: node.call.position, default=None)


def _place(node: n.Node) -> tuple[int, str]:
    return node.call.position, node.call.label


def _is_typo(name: str, choices: Any) -> bool:
    names = [str(choice).casefold() for choice in choices]
    return bool(difflib.get_close_matches(name.casefold(), names, cutoff=0.75))


def _may_have_gaps(record: Any, blamed: list[n.Node], opaque: bool) -> bool:
    """Whether what the step reads of `record` may lack something that a full run would give."""

    def has_gap(value: Any) -> bool:
        if isinstance(value, tuple | list) and value:
            # A function may search a group, and find nothing in part of it.
            return (opaque and isinstance(value, list)) or any(map(has_gap, value))
        return is_missing(value) or (isinstance(value, Sized) and not isinstance(value, str))

    applied = [pair for node in blamed for pair in n.functions_of(node)]
    if not isinstance(record, Mapping):
        return has_gap(record)
    needs = [reads(function) for _, functions in applied for function in functions]
    if None not in needs:
        read = (name for names in needs for name in names or ())
        return any(has_gap(record[name]) if name in record else opaque for name in read)
    # Without known fields it may be a dict of counts, whose keys depend on the sample.
    return not any(source.fields for source, _ in applied) or has_gap(tuple(record.values()))


def _is_written(name: str, makers: list[n.Node]) -> bool | None:
    """Whether JSON files have `name` in them; `None` if `SEARCHED_BYTES` of them cannot tell."""
    left, wanted = SEARCHED_BYTES, f'"{name}"'.encode(errors="replace")
    for maker in makers:
        source = getattr(maker, "source", None)
        if isinstance(source, AddedFields) and source.adds_nothing:
            source = source.stored
        if not isinstance(source, JsonFiles) or not (name.isascii() and name.isidentifier()):
            return None
        for file in source.files():
            with file.open() as stream:
                tail = b""
                while block := stream.read(1 << 20):
                    if wanted in block or wanted in tail + block[: len(wanted)]:
                        return True
                    left, is_utf16 = left - len(block), b"\0" in block[:8]
                    if is_utf16 or left < 0:
                        return None
                    tail = block[-len(wanted) :]
    return False if makers else None
