"""A condition as rows of field, test and value, and back."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.builder.model.holes import Names, items
from workbench.builder.model.templates import BLANK, Hole, Kind, Template, syntax_of, tidied


def _test(title: str, code: str, kind: Kind = "value") -> Template:
    labels = ("From", "To") if "{2}" in code else ("Value",) if "{1}" in code else ()
    return Template(title, code, [Hole("Field", "field"), *(Hole(one, kind) for one in labels)])


def _by_day(day: str) -> list[Template]:
    signs = {"on or after": ">=", "after": ">", "on or before": "<=", "before": "<", "on": "=="}
    return [
        _test("is between", f"{{1}} <= {day} <= {{2}}"),
        *(_test(f"is {words}", f"{day} {sign} {{1}}") for words, sign in signs.items()),
    ]


_EQUAL = [
    _test("is", "{0} == {1}"),
    _test("is not", "{0} != {1}"),
    _test("is one of", "{0} in {1}", "values"),
    _test("is none of", "{0} not in {1}", "values"),
]
_ORDERED = [
    _test("is at least", "{0} >= {1}"),
    _test("is more than", "{0} > {1}"),
    _test("is at most", "{0} <= {1}"),
    _test("is less than", "{0} < {1}"),
    _test("is between", "{1} <= {0} <= {2}"),
]
_TEXT = [
    _test("contains", "{1} in {0}", "text"),
    _test("contains, in any case", "{1}.lower() in {0}.lower()", "text"),
    _test("does not contain", "{1} not in {0}", "text"),
    _test("starts with", "{0}.startswith({1})", "text"),
    _test("ends with", "{0}.endswith({1})", "text"),
]
_MISSING = [_test("is missing", "{0} is None"), _test("is not missing", "{0} is not None")]
_FLAG = [_test("is true", "{0}"), _test("is false", "{0} == False")]

TESTS: Mapping[str, Sequence[Template]] = {
    "text": [*_EQUAL, *_TEXT, *_MISSING],
    "number": [*_ORDERED, *_EQUAL, *_MISSING],
    "date": [*_by_day("{0}"), *_MISSING],
    "time": [*_by_day("{0}.date()"), *_MISSING],  # or "on or before" would leave out that day
    "flag": [*_FLAG, *_MISSING],
    "": [*_EQUAL, *_ORDERED, *_TEXT, *_MISSING, *_FLAG],
}
"""By the kind of field."""


class Row(NamedTuple):
    test: Template
    parts: Sequence[str]
    """The code of the field, then of each value."""


class Condition(NamedTuple):
    rows: Sequence[Row] = ()
    joiner: str = "and"

    @property
    def code(self) -> str:
        return tidied(f" {self.joiner} ".join(row.test.filled(row.parts) for row in self.rows))


def read(text: str, names: Names) -> Condition | None:
    """The rows that mean `text`, if there are any.

    >>> read("1 <= n <= 5 or 'x' in `the name`", Names([])).code
    "1 <= n <= 5 or 'x' in `the name`"
    """
    if not text.strip() or text == BLANK:
        return Condition()
    if (syntax := syntax_of(text)) is None:
        return None
    tree = syntax.tree
    parts = tree.values if isinstance(tree, ast.BoolOp) else [tree]
    rows = [row for part in parts if (row := _row(syntax.text(part), names))]
    joiner = "or" if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.Or) else "and"
    return Condition(rows, joiner) if len(rows) == len(parts) else None


def is_test(text: str) -> bool:
    """Whether its form makes it true or false."""
    tree = getattr(syntax_of(text), "tree", None)
    tree = tree.values[0] if isinstance(tree, ast.BoolOp) else tree
    method = getattr(getattr(tree, "func", None), "attr", "")
    return isinstance(tree, ast.Compare) or method in ("startswith", "endswith")


def _row(text: str, names: Names) -> Row | None:
    """A test of a field's own kind comes before any other."""
    for kind, tests in TESTS.items():
        for test in tests:
            parts = test.read(text)
            field = parts and names.field(parts[0])
            if parts and (not kind or (field and field.kind == kind)) and _fits(test, parts, names):
                return Row(test, parts)
    return None


def _fits(test: Template, parts: Sequence[str], names: Names) -> bool:
    subject = syntax_of(parts[0])
    calls = (ast.Call,) if len(parts) > 1 else ()
    if not subject or not isinstance(
        subject.tree, (ast.Name, ast.Attribute, ast.Subscript, *calls)
    ):
        return False
    for hole, code in zip(test.holes[1:], parts[1:], strict=True):
        kind = "text" if hole.kind == "text" else names.kind_beside(parts[0])
        values = items(code) if hole.kind == "values" else [code]
        if values is None or any(names.typed(value, kind) is None for value in values):
            return False
    return True
