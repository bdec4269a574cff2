"""The methods of a `Pipe` that show how it works. Their modules load on first use."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.api.today import today
from workbench.core.arguments import whole_number
from workbench.core.calls import Call
from workbench.display.progress import watched
from workbench.plan.nodes import Node

if TYPE_CHECKING:
    from workbench.display.check import Check
    from workbench.display.comparison import Comparison
    from workbench.display.explain import Explanation
    from workbench.display.run import Run
    from workbench.display.trace import Trace


class Insight:
    node: Node
    call: Call

    def run(self: Any, *, lose_worker: bool | int = False) -> Run[Any]:
        """The answer, with its shuffles and their skew, all measured in this one run.

        `lose_worker` kills the worker on the first chunk, or the one numbered, to show it redone.
        """
        from workbench.display.run import run

        if isinstance(lose_worker, bool):
            lost = 0 if lose_worker else None
        else:
            lost = whole_number("lose_worker", lose_worker)
        with watched() as options:
            return run(today(self), replace(options, measure=True, lose_worker=lost))

    def compare(self: Any, *, expected: Any = ...) -> Comparison:
        """Whether one machine, or your own `expected` result, agrees; if not, where and why."""
        from workbench.display.comparison import NOT_GIVEN, compare

        with watched() as options:
            return compare(
                today(self), expected=NOT_GIVEN if expected is ... else expected, options=options
            )

    def trace(
        self: Any, *, key: Any = ..., sample: int | None = None, large: bool = False
    ) -> Trace:
        """The real records going through every phase: all, a sample, or those of one key.

        `large` shows them in type for a lecture hall.
        """
        from workbench.display.trace import NOT_GIVEN, trace

        return trace(today(self), key=NOT_GIVEN if key is ... else key, sample=sample, large=large)

    def explain(self) -> Explanation:
        """The stages, what is fused and where it shuffles. Nothing runs."""
        from workbench.display.explain import Explanation

        return Explanation(today(self).node)

    def check(self, *, sample: int | None = None) -> Check:
        """Run the chain on the first records of each source, and raise what a full run would.

        `sample` is how many: 2,000, or 40 if a function sleeps or waits for a server or a program.
        """
        from workbench.diagnose.check import check
        from workbench.display.check import Check

        most = None if sample is None else whole_number("sample", sample, 1)
        return Check(*check(today(self).node, most))

    def to_code(self) -> str:
        """Python that builds this chain again, as `pipe`."""
        from workbench.export.code import to_code

        return to_code(self.call)
