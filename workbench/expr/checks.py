"""Refusing a function that cannot be meant, given the types of the fields that it reads."""

from __future__ import annotations

import operator
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from workbench.core.calls import user_frame
from workbench.core.errors import Fix, KindError, UnknownFieldError
from workbench.core.missing import is_missing
from workbench.expr import kinds
from workbench.expr import operations as ops
from workbench.expr.dialects import translated
from workbench.expr.expression import Expression, tree_of
from workbench.expr.functions import Constant, Field, Function, walk
from workbench.expr.inference import Types, type_at
from workbench.expr.printing import text_of
from workbench.expr.tree import Call, Opaque
from workbench.expr.types import FieldType

_COMPARING = (*ops.EQUALITIES, *ops.MEMBERSHIPS, *ops.ORDERINGS)
_NEEDING_NUMBERS = (*ops.ORDERINGS, *ops.ARITHMETIC, operator.neg, abs, round, max, min, getattr)
_BLANKS = ("", "NA", "N/A", "NaN", "nan", "NULL", "null", "None")
_NUMERAL = re.compile(r"\s*[-+]?(?:0|[1-9]\d*)(?:\.\d+)?\s*")


def check(function: Function, types: Types) -> None:
    tree = tree_of(function)
    for part in walk(tree):
        if isinstance(part, Call):
            _check_strays(part, types)
            _check_bits(function, part, types)
        elif isinstance(part, Field) and part.path and part.default is None:
            _check_path(function, part, types)
        elif isinstance(part, Opaque) and isinstance(function, Expression):
            _check_method(function, part, types)
    for call in kinds.comparisons(tree, _COMPARING):
        if call.lenient:
            left, right = (_kinds(call, operand, types) for operand in call.operands)
            if not kinds.can_meet(left, right):
                raise never_holds(function, call, (left, right), types)


def check_met(function: Function, types: Types, met: Mapping[tuple[object, int], set[str]]) -> None:
    """After a run: `met` has the kinds that each side of each comparison had."""
    for call in kinds.comparisons(tree_of(function), _COMPARING):
        left, right = (met.get((text_of(call), side), set()) for side in (0, 1))
        if not kinds.can_meet(left, right):
            error = never_holds(function, call, (left, right), types)
            if call.lenient:
                raise error
            # A function gives what Python gives.
            warnings.warn(f"In your function, {error}", stacklevel=user_frame()[1])


def known_kinds(own: FieldType) -> set[str]:
    return kinds.kinds_of_type(own.kind) if own.certain else set()


def _kinds(call: Call, operand: Function, types: Types) -> set[str]:
    if isinstance(operand, Constant):
        is_list = call.operation in ops.MEMBERSHIPS
        return (
            set()
            if is_list and operand is call.operands[0]
            else kinds.kinds_of_constant(call, operand)
        )
    return known_kinds(type_at(operand, types))


def described(name: str, found: set[str], own: FieldType) -> str:
    """`hour is text, because ...`."""
    shown = found - {kinds.ZONED} if own.kind is datetime and len(found) > 1 else found
    shown = {"true or false"} if own.kind is bool else shown
    return f"{name} is {' or '.join(sorted(shown))}" + (f", because {own.why}" if own.why else "")


def converted(name: str, own: set[str], other: set[str]) -> str | None:
    """An expression that makes a value of the kind `other` of one of the kind `own`."""
    if own == {kinds.TEXT}:
        if kinds.NUMBER in other:
            return f"number({name})"
        if other & {kinds.DATE, kinds.DATETIME}:
            return f"to_time({name})" + ".date()" * (kinds.DATETIME not in other)
    return (
        f"{name}.date()" if own <= {kinds.DATETIME, kinds.ZONED} and kinds.DATE in other else None
    )


def never_holds(
    function: Function, call: Call, found: tuple[set[str], set[str]], types: Types
) -> KindError:
    sides = []
    for operand, own in zip(call.operands, found, strict=True):
        if isinstance(operand, Constant):
            own = {kinds.TEXT} if kinds.TEXT in own else own
            sides.append(described(text_of(operand), own, FieldType()))
        else:
            sides.append(described(text_of(operand), own, type_at(operand, types)))
    verb = "have no order" if call.operation in ops.ORDERINGS else "are never equal"
    problem = f"in {text_of(call)}, the two sides {verb}: {'; '.join(sides)}."
    text = function.text if isinstance(function, Expression) else text_of(tree_of(function))
    ways = [way for way in _corrections(text, call, found) if way != text][:1]
    if not isinstance(function, Expression) and kinds.TEXT in found[1] and not ways:
        ways = [text] * bool(kinds.can_meet(found[0], _adaptable(call)))
    return _refusal(problem, function, ways)


def _adaptable(call: Call) -> set[str]:
    """The kinds that a Python function's literal would have in an expression."""
    lenient, literal = Call(call.operands, call.operation, True), call.operands[1]
    return kinds.kinds_of_constant(lenient, literal) if isinstance(literal, Constant) else {"none"}


def _refusal(problem: str, function: Function, ways: list[str]) -> KindError:
    is_typed = isinstance(function, Expression)
    advice = "".join(f" Write {way}" if is_typed else f" As an expression: {way}" for way in ways)
    error = KindError(problem + advice)
    if isinstance(function, Expression):
        error.fixes = tuple(Fix(f"Write {way}", {function.text: way}) for way in ways)
    return error


def _corrections(text: str, call: Call, found: tuple[set[str], set[str]]) -> Iterator[str]:
    if isinstance(literal := call.operands[1], Constant) and call.operation in ops.EQUALITIES:
        yield from _other_tests(text, literal.value, call.operation is operator.eq)
    for side, operand in enumerate(call.operands):
        if isinstance(operand, Constant) and kinds.NUMBER in found[1 - side]:
            values = operand.value if call.operation in ops.MEMBERSHIPS else [operand.value]
            if all(isinstance(value, str) and _NUMERAL.fullmatch(value) for value in values):
                numerals = "|".join(map(re.escape, values))
                yield re.sub(rf"""(['"])({numerals})\1""", lambda one: one[2].strip(), text)
    for side, operand in enumerate(call.operands):
        name = text_of(operand)
        new = (
            None if isinstance(operand, Constant) else converted(name, found[side], found[1 - side])
        )
        if new:
            alone = rf"""(?<![\w.@'"`]){re.escape(name)}(?![\w.('"`])"""
            yield re.sub(alone, new.replace("\\", r"\\"), text)


def _other_tests(text: str, literal: object, equals: bool) -> Iterator[str]:
    sign = "==" if equals else "!="
    if isinstance(literal, tuple | list | frozenset):
        yield re.sub(rf"\s*{sign}\s*(?=[(\[{{])", " in " if equals else " not in ", text)
    elif is_missing(literal) or literal in _BLANKS:
        blank = rf"""\s*{sign}\s*(?:(['"]){re.escape(str(literal))}\1|math\.nan|float\(.nan.\))"""
        yield re.sub(blank, " is None" if equals else " is not None", text)
    elif str(literal).title() in ("True", "False"):
        yield re.sub(rf"""(['"]){literal}\1""", str(literal).title(), text)


def refuse_stray(name: str, own: FieldType, action: str) -> None:
    """Raise if stray cells keep a column of numbers or dates as text."""
    if (stray := own.stray) is None:
        return
    name = "the value" if name == "..." else name
    others = "dates" if stray.others in (date, datetime, time) else "numbers"
    as_missing = Fix(f"Read {stray.cell!r} as missing", options={"missing": [stray.cell]})
    fixes = [replace(fix, position=0) for fix in stray.fixes or [as_missing]]
    ways = " or ".join(f"{key}={value!r}" for fix in fixes for key, value in fix.options.items())
    ways += "" if "types=" in ways else ", or a type in types="
    error = KindError(
        f"{name} cannot be {action}: its {others} are kept as text by cells such as "
        f"{stray.cell!r} ({stray.location}). Pass the reader {ways}."
    )
    error.fixes = tuple(fixes)
    raise error


def _check_strays(call: Call, types: Types) -> None:
    if call.operation not in (*_NEEDING_NUMBERS, *_COMPARING):
        return
    found = [type_at(operand, types) for operand in call.operands]
    for side, (operand, own) in enumerate(zip(call.operands, found, strict=True)):
        if own.stray is None:
            continue
        if call.operation in (*ops.EQUALITIES, *ops.MEMBERSHIPS):
            other = _kinds(call, call.operands[1 - side], types)
            if not kinds.can_meet({kinds.TEXT}, other):
                refuse_stray(text_of(operand), own, f"compared with {min(other)}")
        elif call.operation in (operator.add, operator.mod) and any(
            one.kind is str and not one.stray for one in found
        ):
            continue  # joined to a text, or formatted into one
        else:
            is_order = call.operation in (*ops.ORDERINGS, max, min)
            refuse_stray(text_of(operand), own, "ordered" if is_order else "computed with")


def _check_bits(function: Function, call: Call, types: Types) -> None:
    if not call.lenient or call.operation not in (operator.invert, operator.and_, operator.or_):
        return
    found = [type_at(operand, types).kind for operand in call.operands]
    text = function.text if isinstance(function, Expression) else text_of(function)
    if found == [bool]:
        problem = "~ makes -2 of True and -1 of False, and both count as true."
        raise _refusal(problem, function, [re.sub(r"~\s*", "not ", text)])
    if set(found) in ({bool, int}, {bool, float}):
        problem = "& and | work on bits, and bind more tightly than a comparison."
        way = re.sub(r"\s*([&|])\s*", lambda one: " and " if one[1] == "&" else " or ", text)
        raise _refusal(problem, function, [way])


def _check_method(function: Expression, call: Opaque, types: Types) -> None:
    """A method of pandas' columns, called on a plain value."""
    is_pandas = re.search(r"\.(isin|isna|isnull|notna|notnull|between|contains)\(", function.text)
    if is_pandas and not call.pure and call.operands:
        own = type_at(call.operands[0], types)
        if own.kind in ops.SCALARS and (way := translated(function.text)) != function.text:
            raise _refusal(f".{is_pandas[1]}() is pandas' spelling.", function, [way])


def _check_path(function: Function, field: Field, types: Types) -> None:
    own, name = types((field.name,)), field.path[0]
    if own.stray and hasattr(own.stray.others, name):
        refuse_stray(str(field.name), own, f"asked for its {name}")
    is_plain = own.certain and own.kind in (str, date, datetime, time, timedelta)
    if is_plain and name in ("dt", "str") and isinstance(function, Expression):
        error = UnknownFieldError(f"{field.name}.{name}", ())
        way = translated(function.text)
        raise _refusal(f"{error.name} is pandas' spelling.", function, [way])
