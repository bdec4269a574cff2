"""What `compare()` gives: the verdict, the step at fault, and why."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Final

from workbench.batch import Values
from workbench.core.wording import counted, percent, show
from workbench.diagnose.fingerprint import fingerprint
from workbench.display import html
from workbench.display.laws import Laws, check_laws, evidence, evidence_lines
from workbench.engine.options import Options
from workbench.plan.stages import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from workbench.api.pipe import Pipe
    from workbench.diagnose.compare.inquiry import Verdict

__all__ = ["NOT_GIVEN", "Comparison", "Laws", "check_laws", "compare"]


class _Default(enum.Enum):
    NOT_GIVEN = 0

    def __repr__(self) -> str:
        return "NOT_GIVEN"


NOT_GIVEN: Final = _Default.NOT_GIVEN

MAX_BYTES, MAX_RECORDS = 50 << 20, 2_000_000
"""A source past either limit is compared on a sample of about a quarter of that limit."""

_SHOWN, _WIDE = 8, 6
_TONES = {"identical": "good", "rounding": "good", "approximate": "good", "order": "warn"}


@dataclass(frozen=True, repr=False)
class Comparison:
    """How a chain's answer compares with one machine's, or with the expected result."""

    verdict: str
    """`identical`, `rounding`, `approximate`, `order` or `different`."""
    summary: str
    step: str | None = None
    """The first step that differs, or that breaks a law."""
    position: int | None = None
    """That step's place in its chain; the source is 0."""
    cause: str | None = None
    counterexample: list[Any] = field(default_factory=list)
    """A few records that enter that step and show the fault."""
    calculation: str | None = None
    advice: str | None = None
    lucky: bool = False
    """Whether this run agreed only by luck of the split, the order or the data."""
    notes: list[str] = field(default_factory=list)
    sample: float | None = None
    """The share of the input that was compared, where that is not all of it."""
    distributed: list[Any] = field(default_factory=list)
    """The workers' records that the reference lacks."""
    reference: list[Any] = field(default_factory=list)
    """One machine's records, or the expected ones, that the workers' answer lacks."""
    seconds: float = field(default=0.0, compare=False)
    single_seconds: float | None = field(default=None, compare=False)
    sides: tuple[str, str] = ("On the workers", "On one machine")
    fingerprint: str = ""
    """A short hash of the workers' whole answer, the same on any machine."""

    @property
    def ok(self) -> bool:
        return self.verdict in ("identical", "rounding", "approximate")

    def __bool__(self) -> bool:
        return self.ok

    def _differences(self) -> list[tuple[str, list[Any], int]]:
        """Each side's title, first records and count. Ties and last digits are not shown."""
        if self.verdict in ("identical", "rounding") or not (self.distributed or self.reference):
            return []
        left = self.distributed[:_SHOWN]
        left, right = _narrowed(left, _beside(left, self.reference))
        return [
            (self.sides[0], left, len(self.distributed)),
            (self.sides[1], right, len(self.reference)),
        ]

    def __repr__(self) -> str:
        lines = [f"{self.verdict}: {self.summary}", *evidence_lines(self)]
        for title, records, total in self._differences():
            lines += [f"{title}, {counted(total, 'differing record')}:"] * bool(total)
            lines += [f"  {show(record, 160)}" for record in records]
            lines += ["  …"] * (total > len(records))
        return "\n".join([*lines, *self._notes()])

    def _notes(self) -> list[str]:
        # An answer that is wrong may be wrong in another way each time.
        return self.notes + [html.FINGERPRINT + self.fingerprint] * self.ok

    def _parts(self) -> list[html.Html]:
        tone = "warn" if self.ok and self.cause else _TONES.get(self.verdict, "bad")
        parts = [html.text(html.badge(self.verdict, tone), self.summary), *evidence(self)]
        if sides := self._differences():
            tables = [
                html.join([html.heading(title), html.table(records, total=total)])
                for title, records, total in sides
            ]
            parts += [html.columns(*tables), html.note("Only what differs is shown.")]
        return [*parts, *map(html.note, self._notes())]

    def _repr_html_(self) -> str:
        return html.block(*self._parts())

    def html(self) -> str:
        """The whole view, with the times, for widgets and saved pages."""
        times = [] if self.single_seconds is None else [html.image(self.plot())]
        return html.block(*self._parts(), *times)

    def plot(self) -> Figure:
        """Both times, as bars."""
        from workbench.display.plots.timing import plot_times

        times = {"On the workers": self.seconds, "On one machine": self.single_seconds}
        return plot_times({name: spent for name, spent in times.items() if spent is not None})

    def _ipython_display_(self) -> None:
        html.show_html(self._repr_html_(), repr(self))
        if self.single_seconds is not None:
            html.show_figure(self.plot())  # a picture, since times differ from run to run


def _narrowed(left: list[Any], right: list[Any]) -> tuple[list[Any], list[Any]]:
    """Wide records that differ in a few fields, cut to those and the first two."""
    from workbench.diagnose.compare.expected import difference

    if len(left) != len(right) or not all(type(record) is dict for record in left + right):
        return left, right
    names = list(dict.fromkeys(name for record in left + right for name in record))
    columns = {n: [[r.get(n, ...) for r in side] for side in (left, right)] for n in names}
    odd = [name for name, (a, b) in columns.items() if difference(a, b, ordered=True).grade]
    if len(names) <= _WIDE or not odd:
        return left, right
    kept = dict.fromkeys(names[:2] + odd)
    left, right = ([{n: r[n] for n in kept if n in r} for r in side] for side in (left, right))
    return left, right


def _beside(shown: list[Any], others: list[Any]) -> list[Any]:
    """The first of `others`, with each one that has the key of a `shown` record opposite it."""

    def key(record: Any) -> str:
        parts = record.values() if isinstance(record, dict) else record
        return show(next(iter(parts), None)) if isinstance(record, dict | tuple) else ""

    rows = {key(record): row for row, record in enumerate(shown)}
    if len(rows) < len(shown):
        return others[:_SHOWN]
    partners = {rows.pop(name): record for record in others if (name := key(record)) in rows}
    return (
        others[:_SHOWN] if rows else [partners[row] for row in sorted(partners)] or others[:_SHOWN]
    )


def compare(
    pipe: Pipe[Any], expected: Any = NOT_GIVEN, options: Options | None = None
) -> Comparison:
    """Run `pipe` on the workers and on one machine, and explain any difference.

    Holds the records of every step in memory, or those of a sample past `MAX_BYTES`.
    """
    from workbench import single
    from workbench.diagnose.compare import against, hadoop, inquiry, isolation, trial

    options = options or Options()
    end, share = hadoop.with_combiners_joined(pipe.node), None
    with single.cancellable(options.cancel), isolation.state_kept():
        if expected is NOT_GIVEN:
            end, share = inquiry.sampled(end, options, MAX_BYTES, MAX_RECORDS)
            run = trial.Trial(end, replace(options, sampled=share is not None))
            verdict = inquiry.judge(run)
        else:
            run = trial.Trial(end, options)
            verdict = against.judge_against(run, expected)
    times = run.seconds, run.single.seconds if expected is NOT_GIVEN else None
    found = _described(verdict, len(run.answer), expected is not NOT_GIVEN, share, times)
    return replace(found, fingerprint=fingerprint([Values(run.answer)], ordered=end.ordered))


def _described(
    verdict: Verdict,
    count: int,
    expected: bool,
    share: float | None,
    times: tuple[float, float | None],
) -> Comparison:
    from workbench.diagnose.compare import findings

    finding, node = verdict.finding, verdict.node if verdict.finding else None
    summary = _summary(verdict, count, "the expected result" if expected else "one machine")
    if share is not None:
        summary += f" The input is large, so this is for a sample of {percent(share)} of it."
    harmless = finding is not None and verdict.grade.name not in ("ORDER", "DIFFERENT")
    return Comparison(
        verdict=verdict.grade.name.lower(),
        summary=summary,
        step=describe(node.call) if node else None,
        position=node.call.position if node else None,
        cause=finding.cause if finding else None,
        counterexample=finding.counterexample if finding else [],
        calculation=(finding.calculation or None) if finding else None,
        advice=findings.ADVICE.get(finding.cause) if finding else None,
        lucky=bool(verdict.luck) or harmless,
        notes=verdict.notes,
        sample=share,
        distributed=verdict.difference.left,
        reference=verdict.difference.right,
        seconds=times[0],
        single_seconds=times[1],
        sides=(
            f"With another {verdict.luck}" if verdict.luck else "On the workers",
            "Expected" if expected else "On one machine",
        ),
    )


def _summary(verdict: Verdict, count: int, reference: str) -> str:

    step = describe(verdict.node.call) if verdict.node else None
    fault = f"{step}: {verdict.finding.cause}" if verdict.finding and step else None
    if verdict.luck:
        return (
            f"This run agrees with one machine only by luck: another {verdict.luck} of the same "
            f"records gives another answer. The cause is in {fault}."
        )
    if verdict.failure:
        fails, works = "on the workers", "on one machine"
        if verdict.failure == "single":
            fails, works = works, fails
        return f"The chain fails {fails}, but not {works}. The cause is in {fault}."
    same = f"The workers and {reference} agree on {counted(count, 'record')}"
    since = f" in {step}" if step and not verdict.finding else ""
    sentence = {
        "IDENTICAL": f"{same}, apart from ties." if verdict.difference.left else f"{same}.",
        "ROUNDING": f"{same}, but for the rounding of floats{since}.",
        "APPROXIMATE": f"{same}, within the bound of a sketch{since}.",
        "ORDER": f"The workers and {reference} differ through an order that no rule promises.",
        "DIFFERENT": f"The workers and {reference} differ.",
    }[verdict.grade.name]
    if not fault:
        return sentence
    if verdict.grade.name in ("ORDER", "DIFFERENT"):
        return f"{sentence} The first step that differs is {fault}."
    return f"{sentence} That may be luck, since a law is broken in {fault}."
