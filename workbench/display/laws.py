"""What `check_laws()` gives, and how a broken law is shown."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from workbench.core.errors import UsageError, brief
from workbench.core.wording import counted, show
from workbench.display import html

if TYPE_CHECKING:
    from workbench.display.comparison import Comparison

MAX_SAMPLES = 10_000


@dataclass(frozen=True, repr=False)
class Laws:
    """Which laws a reducer or aggregator keeps on some samples. Passing is evidence, not proof."""

    summary: str
    cause: str | None = None
    counterexample: list[Any] = field(default_factory=list)
    calculation: str | None = None
    advice: str | None = None
    associative: bool | None = None
    """`None` where it does not apply or cannot be told."""
    commutative: bool | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.cause is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join([self.summary, *evidence_lines(self), *self.notes])

    def _repr_html_(self) -> str:
        badge = html.badge("lawful", "good") if self.ok else html.badge("unlawful", "bad")
        return html.block(
            html.text(badge, self.summary), *evidence(self), *map(html.note, self.notes)
        )


def evidence(result: Laws | Comparison) -> list[html.Html]:
    parts = []
    if result.calculation:
        lines = result.calculation.replace(", but ", ", but\n", 1)
        wrapped = "white-space:pre-wrap;overflow-wrap:anywhere"
        parts.append(html.tag("pre", lines, css="wb-code", style=wrapped))
    if result.advice:
        parts.append(html.text(result.advice))
    if result.counterexample:
        title = f"Counterexample: {counted(len(result.counterexample), 'record')}"
        parts += [html.heading(title), html.table(result.counterexample)]
    return parts


def evidence_lines(result: Laws | Comparison) -> list[str]:
    example = result.counterexample and f"Counterexample: {show(result.counterexample, 400)}"
    return list(filter(None, [result.calculation, example or None, result.advice]))


def check_laws(
    f_or_aggregator: Any, samples: Iterable[Any], *, zero: Callable[[], Any] | None = None
) -> Laws:
    """Try the laws that make a reducer or an aggregator safe to distribute.

    >>> wb.check_laws("a - b", [8, 5, 2]).calculation
    'f(f(8, 5), 2) = 1, but f(8, f(5, 2)) = 5'

    A function of one record is checked for purity. Holds the first 10,000 samples.
    """
    from workbench.diagnose.compare import findings, isolation, standalone
    from workbench.io.snapshots import frame_batch

    if isinstance(samples, str | bytes) or not isinstance(samples, Iterable):
        raise UsageError(f"samples must be a list of values, not {brief(samples)}.")
    if hasattr(samples, "columns") and hasattr(samples, "head"):  # a DataFrame gives its rows
        samples = frame_batch(samples.head(MAX_SAMPLES)).rows()
    if not (values := list(islice(samples, MAX_SAMPLES))):
        raise UsageError("check_laws needs at least one sample.")
    maps = standalone.takes_one_argument(f_or_aggregator)
    with isolation.state_kept():
        if maps:
            checked = standalone.check_function(f_or_aggregator, values)
        else:
            checked = standalone.check_fold(standalone.as_fold(f_or_aggregator, zero), values)
    fault = next(iter(checked.faults), None)
    causes = {found.cause for found in checked.faults}
    told = not maps and not causes & {findings.STATE, findings.CHANCE}
    associative = not causes & {findings.NOT_ASSOCIATIVE, findings.CHANGES_TYPE} if told else None
    commutative = checked.swapped is None if told else None
    notes = [f"Also {found.cause}: {found.calculation}." for found in checked.faults[1:]]
    if checked.changed:
        notes.append(findings.changes_input("It", checked.changed))
    tried = f"On {counted(len(values), 'sample')}"
    if fault:
        return Laws(
            f"{tried}, a law is broken: {fault.cause}.",
            fault.cause,
            fault.counterexample,
            fault.calculation,
            findings.ADVICE[fault.cause],
            associative,
            commutative,
            notes,
        )
    if checked.swapped:
        summary = findings.not_commutative(f"{tried}, it", checked.swapped)
    else:
        summary = f"{tried}, it is {'pure' if maps else 'associative and commutative'}."
    return Laws(summary, associative=associative, commutative=commutative, notes=notes)
