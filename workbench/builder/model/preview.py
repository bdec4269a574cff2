"""Each step's records, computed on a bounded sample in the background."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

from workbench import agg
from workbench.api.pipe import Pipe
from workbench.batch import Batch, concat
from workbench.batch.sizes import even_bounds
from workbench.builder.model.background import Lane, deadline
from workbench.builder.model.building import Built, Link, Problem, Unfinished
from workbench.builder.model.columns import Column, Headings, Profile, columns_of, profile
from workbench.builder.model.steps import aggregators_in
from workbench.core.errors import Cancelled
from workbench.diagnose import sampling
from workbench.diagnose.sampling import SampledPlan, stand_in
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.io.memory import Records
from workbench.plan import nodes
from workbench.plan.nodes import Node
from workbench.plan.stages import partitions_of

SAMPLE = 1_000
"""Records read from the source."""
OTHER_SAMPLE = 20_000
"""Records read from a joined source: enough for a lookup table to be whole."""
MAX_RECORDS = 50_000
"""Records kept after any one step."""
FURTHER_SECONDS = 10.0
"""How long to look through the whole input for a step that the sample leaves empty."""
_OF_RECORDS = ("count", "first", "last", "to_list")
_KEYED = ("Pipe.group_by", "Pipe.sort_by", "Grouped.sorted_by")


@dataclass(frozen=True, eq=False)
class Sample:
    batch: Batch
    basis: str | None
    """What it was made from, in words; `None` if these are all of the step's records."""
    trapped: int = 0
    headings: Headings | None = None
    searching: bool = False
    """Whether it is empty and the rest of the input is being searched."""
    further: bool = False
    """Whether it came from such a search, and so not from the sample before it."""
    common: dict[Column, list[Any]] = field(default_factory=dict)
    """The commonest values in the whole input, of the columns for which they were asked."""

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def rows(self) -> list[Any]:
        return self.batch.slice(0, SAMPLE).rows()

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.rows, self.headings)

    def profile(self, column: Column) -> Profile:
        if column not in self._profiles:
            self._profiles[column] = profile(column.values(self.batch.slice(0, SAMPLE)))
        return self._profiles[column]

    @cached_property
    def _profiles(self) -> dict[Column, Profile]:
        return {}


class Previews:
    """The samples of a chain's links. An edit recomputes only its own step and the later ones."""

    def __init__(self, on_change: Callable[[], None], on_error: Callable[[Exception], None]):
        self.lane = Lane(on_error)
        self._on_change = on_change
        self._found: dict[Link, Sample | Exception] = {}
        self._links: Sequence[Link] = ()

    def sample(self, link: Link | None) -> Sample | None:
        found = self._found.get(link) if link else None
        return found if isinstance(found, Sample) else None

    def problem(self, built: Built) -> Problem | None:
        for index, link in built.links.items():
            if isinstance(found := self._found.get(link), Exception):
                return Problem(index, found)
        return None

    def on_sample(self, built: Built) -> Pipe[Any] | None:
        """The chain over the source's sample, if that is only a part and reaches the last step."""
        first, last = self.sample(built.links.get(0)), self.sample(built.longest)
        samples = map(self.sample, built.links.values())
        if not (built.longest and first and first.basis and last):
            return None
        if any(sample is not None and sample.further for sample in samples):
            return None
        start, end = built.links[0].result.node, built.longest.result.node
        spans = pairwise(even_bounds(len(first), min(partitions_of(start), 4)))
        head = stand_in(start, [first.batch.slice(*span) for span in spans])
        return Pipe(SampledPlan(end, {start: head}.get).end)

    def trial(self, built: Built, last: int, cancel: threading.Event) -> Problem | None:
        """What goes wrong with another chain up to a step. Setting every record aside is wrong."""
        samples: dict[Link | None, Sample] = {}
        for index, link in built.links.items():
            if index > last:
                return None
            given, known = samples.get(link.input), self.sample(link)
            try:
                samples[link] = sample = _sampled(link, given, cancel) if known is None else known
            except Cancelled:
                raise
            except Exception as error:
                return Problem(index, error)
            all_trapped = sample.trapped >= max(len(given or ()), 1)
            if not sample and (all_trapped or (given and link.step.name == "Pipe.drop_missing")):
                return Problem(index, Unfinished("No record would be left."))
        return built.problem if built.problem and built.problem.at <= last else None

    def forget_failures(self) -> None:
        """Try them again, since the cause may lie outside the chain."""
        kept = {link: one for link, one in list(self._found.items()) if isinstance(one, Sample)}
        if len(kept) < len(self._found):
            self._found, self._links = dict(kept), ()

    def follow(self, built: Built) -> None:
        """Start on the links that have no sample yet."""
        if (links := list(built.links.values())) == self._links:
            return
        # A new dict, so that a task that is being cancelled writes to the old one.
        self._found = {link: self._found[link] for link in links if link in self._found}
        self._links = links
        self.lane.start(partial(self._compute, links, self._found))

    def _compute(
        self, links: list[Link], found: dict[Link, Sample | Exception], cancel: threading.Event
    ) -> None:
        for link in links:
            given = found[link.input] if link.input else None
            assert not isinstance(given, Exception)
            try:
                if link not in found:
                    found[link] = _sampled(link, given, cancel)
                    self._on_change()
                if isinstance(sample := found[link], Sample) and sample.searching:
                    found[link] = _further(link, sample, cancel)
                    self._on_change()
            except Exception as error:
                if cancel.is_set():
                    return
                found[link] = _as_prompt(link, given) or error
                self._on_change()
            if cancel.is_set() or isinstance(found[link], Exception):
                return


def _as_prompt(link: Link, given: Sample | None) -> Unfinished | None:
    """The mean of whole records fails, but only because its field has not been picked yet."""
    on_dicts = given and isinstance(given.rows[0], dict)
    for one in aggregators_in(link.step) if on_dicts else ():
        if "of" in one.parameters and "of" not in one.arguments and one.method not in _OF_RECORDS:
            return Unfinished(f"Pick a field for {one.method}.", one)
    return None


def _end(link: Link) -> Node:
    node: Node = (link.result if link.gives_pipe else link.result.to_list()).node
    return node


def _sampled(link: Link, given: Sample | None, cancel: threading.Event) -> Sample:
    keyless = link.step.name in _KEYED and not {"keys", "named"} & link.step.arguments.keys()
    if keyless and given and isinstance(given.rows[0], dict):
        raise Unfinished("Pick a field as the key.")
    start = link.input.result.node if link.input else None
    known = {start: given.batch} if start and given is not None else {}
    most_read, most = (OTHER_SAMPLE, MAX_RECORDS) if start else (SAMPLE, SAMPLE)
    batch, cut, more_to_read, trapped = _on_heads(_end(link), known, most_read, most, cancel)
    basis = given.basis if given is not None else None
    if cut:
        basis = basis or f"the first {most:,} records" + " of a step" * bool(start)
    if more_to_read and not start:
        basis = f"the first {SAMPLE:,} records"
    elif more_to_read:
        other = f"the first {OTHER_SAMPLE:,} records of the other input"
        basis = f"{basis} and {other}" if basis and other not in basis else basis or other
    emptied = not len(batch) and basis is not None and bool(given) and not trapped
    return Sample(batch, basis, trapped, link.headings, searching=emptied)


def sample_of(other: Pipe[Any], cancel: threading.Event) -> Sample:
    """The first records of a chain that is joined."""
    batch, cut, more_to_read, _ = _on_heads(other.node, {}, OTHER_SAMPLE, OTHER_SAMPLE, cancel)
    return Sample(batch, f"the first {OTHER_SAMPLE:,} records" if cut or more_to_read else None)


def _on_heads(
    end: Node, known: Mapping[Node, Batch], most_read: int, most: int, cancel: threading.Event
) -> tuple[Batch, bool, bool, int]:
    """Up to `most` records; whether there were more, or more to read; and how many were trapped."""
    heads: list[Node] = []

    def part_of(node: Node) -> Node | None:
        if node in known:
            return nodes.Read(Records([known[node]]), call=node.call)
        if isinstance(node, nodes.Read):
            heads.append(sampling.first(node, most_read + 1))
            return heads[-1]
        return None

    plan = SampledPlan(end, part_of, max_partitions=1)
    batch, cut, measured = first_records(plan.end, most, cancel)
    more_to_read = any(sum(measured.records_out.get(head, ())) > most_read for head in heads)
    return batch, cut, more_to_read, measured.trapped_count


def first_records(node: Node, most: int, cancel: threading.Event) -> tuple[Batch, bool, Any]:
    """Up to `most` records, whether there are more, and the measurements."""
    limited = nodes.Limit(node, most + 1, call=node.call)
    options = Options(measure=True, cancel=cancel, sampled=True)
    (result,), measured = evaluate(limited, options=options)
    return concat(result.partitions).slice(0, most), len(result) > most, measured


def _further(link: Link, empty: Sample, cancel: threading.Event) -> Sample:
    """The step's first records in the whole input, as far as the time allows."""
    with deadline(cancel, FURTHER_SECONDS) as stop:
        try:
            batch, cut, measured = first_records(_end(link), SAMPLE, stop)
        except Cancelled:
            if cancel.is_set():
                raise
            basis = f"{empty.basis}, and {FURTHER_SECONDS:g} seconds of looking further"
            return replace(empty, basis=basis, searching=False)
    basis = f"the first {SAMPLE:,} matches, found by looking further"
    return Sample(
        batch, basis if cut else None, measured.trapped_count, link.headings, further=True
    )


@dataclass(frozen=True, eq=False)
class Census:
    """The share missing of each of a sample's columns, in the whole input."""

    sample: Sample
    records: int | None = None
    """`None` while they are being counted."""
    missing: Mapping[Column, float] = field(default_factory=dict)


def census(link: Link, sample: Sample, cancel: threading.Event) -> Census:
    counts = {f"n{i}": agg.count(column.expression) for i, column in enumerate(sample.columns)}
    node = link.result.aggregate(records=agg.count(), **counts).node
    (result,), _ = evaluate(node, options=Options(measure=True, cancel=cancel))
    records, *present = result.rows()[0].values()
    shares = (1 - count / max(records, 1) for count in present)
    return Census(sample, records, dict(zip(sample.columns, shares, strict=True)))
