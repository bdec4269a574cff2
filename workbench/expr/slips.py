"""Expressions that Python accepts, but that cannot mean what was meant."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Container, Iterator
from itertools import pairwise
from typing import NamedTuple

_DAY = re.compile(r"([12]\d{3}) - (1[012]|[1-9]) - (3[01]|[12]?\d)")
_WORDS = {ast.BitOr: "or", ast.BitAnd: "and"}


class Slip(NamedTuple):
    problem: str
    corrections: tuple[str, ...]


class Written:
    """An expression's syntax, and the source that shows where it has brackets."""

    def __init__(self, source: str) -> None:
        self.lines = f"[{source}\n]".encode().split(b"\n")
        self.whole: ast.expr = ast.parse(b"\n".join(self.lines), mode="eval").body
        assert isinstance(self.whole, ast.List | ast.ListComp)
        self.parts = self.whole.elts if isinstance(self.whole, ast.List) else []
        """Several where commas stand outside all brackets."""

    def nodes(self) -> Iterator[ast.AST]:
        return (node for part in self.parts for node in ast.walk(part))

    def _around(self, node: ast.expr) -> tuple[bytes, bytes]:
        first, last = node.lineno - 1, (node.end_lineno or 1) - 1
        before = [*self.lines[:first], self.lines[first][: node.col_offset]]
        after = [self.lines[last][node.end_col_offset :], *self.lines[last + 1 :]]
        return b" ".join(before), b" ".join(after)

    def is_bracketed(self, node: ast.expr) -> bool:
        before, after = self._around(node)
        return before.rstrip().endswith(b"(") and after.lstrip().startswith(b")")

    def replaced(self, changes: dict[ast.AST, ast.expr | str]) -> str:
        """The expression with other syntax, or bare text, for some of its nodes."""
        new = {id(old): ast.Name(n) if isinstance(n, str) else n for old, n in changes.items()}
        return ", ".join(ast.unparse(copy.deepcopy(part, dict(new))) for part in self.parts)

    def comma_in_a_number(self) -> Slip | None:
        for first, part in pairwise(self.parts):
            if isinstance(getattr(first, "op", None), ast.Mod | ast.FloorDiv):
                continue  # `n % 2,1` is a pair, since these take whole numbers
            before = self._around(part)[0].decode()
            head, tail = before[1:-1], b" ".join(self.lines).decode()[len(before) : -2]
            if re.search(r"(?<![\w.])\d+,$", before) and (digits := re.match(r"\d+", tail)):
                ways = ("", ".") if len(digits[0]) == 3 else (".",)
                return Slip(
                    "the comma makes a pair of values, since numbers take a point and no commas. "
                    "For a pair, put a space after it",
                    tuple(f"{head}{way}{tail}" for way in ways),
                )
        return None


def _is_test(node: ast.AST) -> bool:
    if isinstance(node, ast.BinOp) and type(node.op) in _WORDS:
        return _is_test(node.left) and _is_test(node.right)
    if isinstance(node, ast.BoolOp):
        return all(map(_is_test, node.values))
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not) or _is_test(node.operand)
    return isinstance(node, ast.Compare)


def _literal(node: ast.expr) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and type(node.value) in (int, float, str)


def _is_loose(node: ast.expr, written: Written) -> bool:
    return (
        isinstance(node, ast.BinOp) and type(node.op) in _WORDS and not written.is_bracketed(node)
    )


def _split(node: ast.expr, written: Written) -> list[ast.expr]:
    """The operands of a run of `&` and `|` that has no brackets."""
    if not isinstance(node, ast.BinOp) or not _is_loose(node, written):
        return [node]
    return [*_split(node.left, written), *_split(node.right, written)]


def _is_mask(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(ast.Name() | ast.Attribute(), ast.BitAnd(), ast.Constant(int())):
            return True
    return False


def _in_words(node: ast.expr, written: Written) -> str:
    """A run of `&` and `|` with `and` and `or`. A mask such as `flags & 2` stays."""
    if not isinstance(node, ast.BinOp) or not _is_loose(node, written) or _is_mask(node):
        return f"({ast.unparse(node)})" if written.is_bracketed(node) else ast.unparse(node)
    left, right = (_in_words(side, written) for side in (node.left, node.right))
    return f"{left} {_WORDS[type(node.op)]} {right}"


def _one_of(left: ast.expr, sign: ast.cmpop, values: list[ast.expr]) -> ast.expr:
    test = ast.In() if isinstance(sign, ast.Eq) else ast.NotIn()
    return ast.Compare(left, [test], [ast.Tuple(values)])


def _bitwise(written: Written) -> Slip | None:
    changes: dict[ast.AST, ast.expr | str] = {}
    for node in written.nodes():
        if not isinstance(node, ast.Compare):
            continue
        sides = [node.left, *node.comparators]
        loose = [side for side in sides if _is_loose(side, written)]
        joins_tests = any(_is_test(part) for side in loose for part in _split(side, written))
        if joins_tests or any(side in loose and not _is_mask(side) for side in sides[1:-1]):
            changes |= {side: _in_words(side, written) for side in loose}
        elif loose == sides[1:] and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            values = _split(sides[1], written)
            if all(map(_literal, values)) and not isinstance(node.left, ast.BinOp):
                changes[node] = _one_of(node.left, node.ops[0], values)
    problem = "& and | work on bits, and bind more tightly than a comparison"
    return Slip(problem, (written.replaced(changes),)) if changes else None


def _inverted(written: Written) -> Slip | None:
    changes: dict[ast.AST, ast.expr | str] = {
        node: ast.UnaryOp(ast.Not(), ast.Name(f"({ast.unparse(node.operand)})"))
        for node in written.nodes()
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert) and _is_test(node)
    }
    problem = "~ makes -2 of True and -1 of False, and both count as true"
    return Slip(problem, (written.replaced(changes),)) if changes else None


def _bare_alternative(written: Written) -> Slip | None:
    changes: dict[ast.AST, ast.expr | str] = {}
    for node in written.nodes():
        if not isinstance(node, ast.BoolOp):
            continue
        joined = list(node.values)
        if (
            isinstance(node.op, ast.Or)
            and isinstance(joined[0], ast.BoolOp)
            and _is_test(joined[0])
        ):
            inner = joined[0].values  # a == 1 and b == 2 or 3
            if len(joined) == 2 and _literal(joined[1]) and _is_equality(inner[-1], ast.Eq):
                changes[node] = ast.BoolOp(ast.And(), [*inner[:-1], _widened(inner[-1], joined[1])])
            continue
        sign = ast.Eq if isinstance(node.op, ast.Or) else ast.NotEq
        values: list[ast.expr] = []
        for value in joined:
            last = values[-1] if values else None
            if last and _literal(value) and (_is_equality(last, sign) or last not in joined):
                values[-1] = _widened(last, value)
            else:
                values.append(value)
        if len(values) < len(joined):
            changes[node] = values[0] if len(values) == 1 else ast.BoolOp(node.op, values)
        elif isinstance(node.op, ast.Or) and (tests := _each_tested(joined)):
            changes[node] = ast.BoolOp(node.op, tests)
    problem = "a value alone beside or is no comparison, and always decides the same way"
    return Slip(problem, (written.replaced(changes),)) if changes else None


def _is_equality(node: ast.expr, sign: type) -> bool:
    return isinstance(node, ast.Compare) and [*map(type, node.ops)] == [sign]


def _widened(test: ast.expr, value: ast.expr) -> ast.expr:
    assert isinstance(test, ast.Compare)
    sign, known = test.ops[0], test.comparators[0]
    if isinstance(sign, ast.In | ast.NotIn) and isinstance(known, ast.Tuple):
        return ast.Compare(test.left, [sign], [ast.Tuple([*known.elts, value])])
    return _one_of(test.left, sign, [known, value])


def _each_tested(values: list[ast.expr]) -> list[ast.expr] | None:
    """`'a' or 'b' in text`, with the test made of each."""
    *firsts, last = values
    if not all(map(_literal, firsts)) or not isinstance(last, ast.Compare):
        return None
    return [*_each_with(firsts, last), last]


def _literals_joined(written: Written) -> Slip | None:
    """`month == (1 or 2)`, where Python keeps only the first."""
    for node in written.nodes():
        for part in ast.iter_child_nodes(node):
            if isinstance(part, ast.BoolOp) and all(map(_literal, part.values)):
                changes: dict[ast.AST, ast.expr | str] = {part: ast.Tuple(part.values)}
                if isinstance(node, ast.Compare) and part is node.left:
                    changes = {node: ast.BoolOp(part.op, _each_with(part.values, node))}
                elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq):
                    changes = {node: _one_of(node.left, node.ops[0], part.values)}
                return Slip("and and or between values keep only one", (written.replaced(changes),))
    return None


def _each_with(values: list[ast.expr], test: ast.Compare) -> list[ast.expr]:
    return [ast.Compare(value, test.ops, test.comparators) for value in values]


def _identity(written: Written) -> Slip | None:
    signs: dict[type, ast.cmpop] = {ast.Is: ast.Eq(), ast.IsNot: ast.NotEq()}
    changes: dict[ast.AST, ast.expr | str] = {
        node: ast.Compare(node.left, [signs[type(node.ops[0])]], node.comparators)
        for node in written.nodes()
        if isinstance(node, ast.Compare) and len(node.ops) == 1
        if type(node.ops[0]) in signs and _literal(node.comparators[0])
    }
    problem = "is asks for the very same object, and is only for None, True and False"
    return Slip(problem, (written.replaced(changes),)) if changes else None


def _unquoted_date(written: Written) -> Slip | None:
    changes: dict[ast.AST, ast.expr | str] = {}
    for node in written.nodes():
        day = isinstance(node, ast.BinOp) and _DAY.fullmatch(ast.unparse(node))
        if day:
            changes[node] = f"'{day[1]}-{day[2]:0>2}-{day[3]:0>2}'"
    problem = "a date without quotes is a subtraction"
    return Slip(problem, (written.replaced(changes),)) if changes else None


def slip_in(source: str) -> Slip | None:
    if not re.search(r"[&|~]|\d[,-]\d|\b(or|and|is)\b", source):
        return None
    written = Written(source)
    return (
        written.comma_in_a_number()
        or _bitwise(written)
        or _inverted(written)
        or _literals_joined(written)
        or _bare_alternative(written)
        or _identity(written)
        or _unquoted_date(written)
    )


def numerals(source: str, names: Container[str]) -> dict[str, str]:
    """The numbers in an operation among numbers alone that are also `names`, and the correction."""
    written, changes = Written(source), dict[ast.AST, ast.expr | str]()
    for node in written.nodes():
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        has_names = any(isinstance(part, ast.Name) for part in ast.walk(node))
        if isinstance(node, ast.BinOp | ast.Compare) and not has_names:
            for part in parts:
                is_number = isinstance(part, ast.Constant) and type(part.value) in (int, float)
                if is_number and ast.unparse(part) in names and not written.is_bracketed(part):
                    changes[part] = f"`{ast.unparse(part)}`"
    return {str(name)[1:-1]: written.replaced(changes) for name in changes.values()}
