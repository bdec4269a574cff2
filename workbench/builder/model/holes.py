"""What is typed in a template's box as code, and the code as what is typed."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any, NamedTuple

from workbench.builder.model.fields import Field
from workbench.builder.model.templates import BLANK, Kind, syntax_of, tidied
from workbench.expr.text import number

_OF_VALUES: dict[str, Kind] = {"text": "text", "number": "term"}


class Names(NamedTuple):
    """What a box can name."""

    fields: Sequence[Field]
    variables: Container[str] = ()

    def field(self, code: str) -> Field | None:
        return next((field for field in self.fields if field.expression == code), None)

    def kind_beside(self, code: str) -> Kind:
        """How to take a value that is compared with this field."""
        field = self.field(code)
        return _OF_VALUES.get(field.kind if field else "", "operand")

    def code(self, text: str, kind: Kind) -> str:
        """Text needs no quotes, and a number may be written as people do.

        >>> [Names([]).code("$1,200", kind) for kind in ("text", "term")]
        ["'$1,200'", '1200']
        """
        bare = text if kind == "text" else text.strip()
        if not bare:
            return BLANK
        if bare[0] == "@" and bare[1:] in self.variables:
            return bare
        if kind == "text":
            return repr(text)
        if field := next((field for field in self.fields if field.name == bare), None):
            return field.expression
        with suppress(ValueError):
            if (value := number(bare)) is not None:
                return repr(value)
        syntax = syntax_of(bare) if kind == "term" else None
        return tidied(bare) if syntax and not isinstance(syntax.tree, ast.Tuple) else repr(bare)

    def typed(self, code: str, kind: Kind) -> str | None:
        """What gives this code when it is typed; `None` if nothing does."""
        syntax, field = syntax_of(code), self.field(code)
        literal = getattr(syntax and syntax.tree, "value", None)
        ways = ("", field.name if field else "", literal if isinstance(literal, str) else "", code)
        return next((text for text in ways if self.code(text, kind) == code), None)


def constant(text: str, kind: str = "") -> Any:
    """What is typed for a field of this kind; by default a number if it can be, or else text.

    >>> constant("7"), constant("7d"), constant("7", "text"), constant("2024-03-09", "date")
    (7, '7d', '7', datetime.date(2024, 3, 9))
    """
    flags = {"true": True, "false": False}
    readers: dict[str, Callable[[str], Any]] = {
        "text": str,
        "date": date.fromisoformat,
        "time": datetime.fromisoformat,
        "flag": lambda typed: flags.get(typed.casefold(), typed),
    }
    with suppress(ValueError):
        return readers.get(kind, number)(text)
    return text


def items(code: str) -> list[str] | None:
    """The code of each item of a list."""
    syntax = syntax_of(code)
    if syntax and isinstance(syntax.tree, ast.List | ast.Tuple | ast.Set):
        return [syntax.text(item) for item in syntax.tree.elts]
    return [] if code == BLANK else None
