"""What a step's records call for next, although nothing has failed."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from workbench import patterns
from workbench.builder.model.building import Link
from workbench.builder.model.fields import fields_of
from workbench.builder.model.preview import SAMPLE, Sample
from workbench.builder.model.steps import Step, leaves, make
from workbench.builder.model.suggestions import filling
from workbench.builder.model.templates import syntax_of
from workbench.core.wording import percent

LINES, MAX_COLUMNS = 50, 3
_LOGS = {
    patterns.ACCESS_LOG: "a web server's access log",
    patterns.LOG4J: "a log4j log",
    patterns.SYSLOG: "a syslog",
}


class Hint(NamedTuple):
    words: str
    title: str
    step: Step
    goes_before: bool = False


def hints(link: Link, before: Sample | None, after: Sample) -> list[Hint]:
    return [*_for_logs(after), *(_for_missing(link, before) if before else ())]


def parsing(sample: Sample | None) -> tuple[str, Step] | None:
    """The name of the log that most lines are from, and the step that parses them."""
    for column in sample.columns[:MAX_COLUMNS] if sample else ():
        assert sample
        lines = [column.of(record) for record in sample.rows[:LINES]]
        for pattern, name in _LOGS.items() if isinstance(lines[0], str) else ():
            if (
                sum(isinstance(one, str) and bool(re.match(pattern, one)) for one in lines)
                > len(lines) * 0.3
            ):
                field = {} if column.kind == "record" else {"field": column.expression}
                return name, make("Pipe.parse", pattern, **field)
    return None


def _for_logs(sample: Sample) -> Iterator[Hint]:
    # Beside other fields, a line has most likely been parsed already.
    if len(sample.columns) <= MAX_COLUMNS and (found := parsing(sample)):
        yield Hint(f"These lines are from {found[0]}.", "Parse them into fields", found[1])


def _for_missing(link: Link, before: Sample) -> Iterator[Hint]:
    """A blank that is added or multiplied makes the result blank, which is seldom meant."""
    computed = {code for value in leaves(link.step) for code in _operands(value)}
    for field in fields_of(link.input.result.node, before) if link.input and computed else ():
        if field.expression not in computed or field.kind not in ("number", ""):
            continue
        share, name = 1 - len(field.present) / min(len(before), SAMPLE), field.name
        if share and field.column.kind == "field":
            words = f"{name} is missing in {percent(share)} of the records, so the result is too."
            yield Hint(words, f"Treat a missing {name} as 0", filling({name: 0}), True)


def _operands(argument: object) -> Iterator[str]:
    if isinstance(argument, str) and (syntax := syntax_of(argument)):
        for part in ast.walk(syntax.tree):
            if isinstance(part, ast.BinOp):
                is_divisor = isinstance(part.op, ast.Div | ast.FloorDiv | ast.Mod)
                sides = [part.left] if is_divisor else [part.left, part.right]
                yield from (syntax.text(side) for side in sides if isinstance(side, ast.Name))
