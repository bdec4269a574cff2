"""A chain's stages, before anything runs."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterator
from itertools import chain

from workbench.core.calls import PACKAGE, Call
from workbench.core.wording import clip, counted
from workbench.diagnose.loops import state_of
from workbench.display import html
from workbench.display.displayed import Displayed, Part
from workbench.display.progress import runs_refused
from workbench.export.code import step_code
from workbench.expr.expression import Expression, tree_of
from workbench.expr.functions import Function, Python, Then
from workbench.expr.tree import opaque_parts
from workbench.plan.nodes import Iterate, Node, functions_of, upstream
from workbench.plan.optimiser import optimised
from workbench.plan.stages import Stage, describe, plan_stages

# Kernels compile each cell under a name that changes from run to run.
_CELL = re.compile(r"^<|[\\/](ipykernel|xpython)_\d+[\\/]|^Cell |[\\/]\d{5,}\.py$")
_MOVED = "Moved, with no change to the answer"


def _line(call: Call) -> str:
    file, line = call.site
    if file.startswith(PACKAGE):
        return ""
    return f"line {line}" if _CELL.search(file) else f"{os.path.basename(file)}, line {line}"


def _code(call: Call) -> str:
    """The step's label, or its source where that would say only `<lambda>`."""
    if "<lambda>" not in call.label or call.owner == "wb":
        return call.label
    return clip(" ".join(step_code(call).split()), 120)


def _by_record(end: Node) -> dict[Call, str]:
    """The steps that cannot run on columns, each with the reason."""

    def reasons(function: Function) -> Iterator[str]:
        if isinstance(function, Expression | Python):
            yield from (part.why for part in opaque_parts(tree_of(function)))
        else:
            after = [function.second] if isinstance(function, Then) else []
            yield from chain.from_iterable(map(reasons, [*function.children(), *after]))

    found: dict[Call, str] = {}
    for node in upstream(end):
        for function in chain.from_iterable(applied for _, applied in functions_of(node)):
            # A step's own helper, such as reduce's test for no result, is not the user's doing.
            code = getattr(getattr(function, "function", None), "__code__", None)
            is_ours = code is not None and code.co_filename.startswith(PACKAGE)
            if not is_ours and (why := next(reasons(function), None)):
                found.setdefault(node.call, why)
    return found


class Explanation(Displayed):
    """The stages of a chain in the order run. A stage's steps are fused into one task a partition.

    >>> plan = wb.from_records(["a", "b", "a"]).group_by(partitions=3).count().explain()
    >>> [stage.ends_with for stage in plan.stages]
    ['shuffle by hash to 3 reducers, after a combiner', 'result']
    """

    def __init__(self, node: Node, optimise: bool = True) -> None:
        plan = optimised([node], optimise)
        self.stages = plan_stages(plan.ends[node])
        self.moves = [move.sentence for move in plan.moves]
        """What the optimiser moved, a sentence each."""
        self.by_record = [(describe(call), why) for call, why in _by_record(node).items()]
        """The steps that run record by record, and not on columns, each with the reason."""
        self.loops = [
            (one.call.label, _round(one)) for one in upstream(node) if isinstance(one, Iterate)
        ]
        """Each loop's step, with the explanation of one round or the reason that there is none."""

    @property
    def summary(self) -> str:
        # Both sides of a join, or of a union, are stages that feed one shuffle.
        shuffles = len({first for s in self.stages for first in s.inputs[:1] if first.shuffles})
        moves = counted(shuffles, "shuffle") if shuffles else "no shuffle"
        moves += ", besides those within the loop's rounds" * bool(self.loops)
        return f"{counted(len(self.stages), 'stage')}, {moves}."

    def _title(self, number: int, stage: Stage) -> str:
        fused = f", {len(stage.calls)} steps fused" if len(stage.calls) > 1 else ""
        return f"Stage {number}: {counted(stage.partitions, 'partition')}{fused}"

    def _start(self, stage: Stage) -> str:
        numbers = [str(i) for i, other in enumerate(self.stages, 1) if other in stage.inputs]
        if not numbers:
            return stage.starts_with
        origin = f"stage{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
        return f"{stage.starts_with}, from {origin}" if stage.starts_with else f"uses {origin}"

    def _notes(self) -> list[str]:
        return [f"{step} runs record by record because {why}." for step, why in self.by_record]

    def parts(self) -> Iterator[Part]:
        yield html.text(self.summary)
        for number, stage in enumerate(self.stages, 1):
            yield html.heading(self._title(number, stage))
            if start := self._start(stage):
                yield html.note(start)
            if stage.calls:
                rows = [[html.code(_code(call)), html.escape(_line(call))] for call in stage.calls]
                yield html.grid(["Step", "Written at"], rows)
            mark = html.badge("shuffle", "warn") if stage.shuffles else ""
            yield html.text(mark, "→ ", stage.ends_with)
        if self.moves:
            yield html.heading(_MOVED)
            yield from map(html.text, self.moves)
        yield from map(html.note, self._notes())
        for label, body in self.loops:
            yield html.heading("Each round of ", html.code(label))
            parts = [html.note(body)] if isinstance(body, str) else body.parts()
            yield html.tag("div", *parts, style="border-left:3px solid #8885;padding-left:14px")

    def __repr__(self) -> str:
        lines = [self.summary]
        for number, stage in enumerate(self.stages, 1):
            lines += ["", self._title(number, stage)]
            if start := self._start(stage):
                lines.append(f"  {start}")
            steps = [(_code(call), _line(call)) for call in stage.calls]
            width = min(60, max((len(code) for code, _ in steps), default=0))
            lines += [f"  {code:{width}}  # {line}".removesuffix("  # ") for code, line in steps]
            lines.append(f"  -> {stage.ends_with}")
        if self.moves:
            lines += ["", _MOVED, *(f"  {sentence}" for sentence in self.moves)]
        if notes := self._notes():
            lines += ["", *notes]
        for label, body in self.loops:
            lines += ["", f"Each round of {label}", textwrap.indent(str(body), "  ")]
        return "\n".join(lines)


def _round(loop: Iterate) -> Explanation | str:
    try:
        with runs_refused():
            end = loop.step(state_of(loop, loop.input))
    except Exception as error:
        return f"Its stages are known only once it runs: {error}."
    body = Explanation(end, optimise=False)
    for stage in body.stages:
        if loop.call in stage.calls:
            stage.calls.remove(loop.call)
            stage.starts_with = stage.starts_with or "load the state"
    body.stages[-1].ends_with = "the next state"
    return body
