"""What a step's records call for next, although nothing has failed."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from workbench.builder.model.building import Link
from workbench.builder.model.fields import fields_of
from workbench.builder.model.preview import SAMPLE, Sample
from workbench.builder.model.steps import Step, leaves
from workbench.builder.model.suggestions import filling
from workbench.builder.model.templates import syntax_of
from workbench.core.wording import percent


class Hint(NamedTuple):
    words: str
    title: str
    step: Step
    goes_before: bool = False


def hints(link: Link, before: Sample | None, after: Sample) -> list[Hint]:
    return [*(_for_missing(link, before) if before else ())]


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
