"""What a function's names turn out to mean, once all of a step's records are at hand."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from workbench.batch import Values
from workbench.core.errors import UnknownFieldError
from workbench.core.records import ABSENT, field_names, field_of, member_of
from workbench.expr.expression import Expression, can_repeat
from workbench.expr.functions import Field, Fields, Function, Then, walk
from workbench.expr.syntax import numbers_in
from workbench.plan.nodes import Node


def fitted(node: Node, function: Function, records: list[Any], complete: bool = True) -> Function:
    """`function` with its names settled by `records`. Raises for a field that none has."""
    if not records or not _has_open_names(function):
        return function
    if isinstance(function, Expression) and function.may_be_name:
        function.as_field(_numerals_among(function.text, records))
        named = any(field_of(record, function.text) is not ABSENT for record in records)
        if named and (whole := function.as_field([function.text])):
            return whole
    if isinstance(function, Field):
        if complete and function.default is None:
            _check_field(node, function, records)
        return function
    if isinstance(function, Then):
        first, results = fitted(node, function.first, records, complete), []
        if not can_repeat(first, Values(records)):  # so only the names that it keeps are known
            return Then(first, fitted(node, function.second, records, complete=False))
        for record in records if _has_open_names(function.second) else ():
            with suppress(Exception):  # the step itself reports it
                results.append(first(record))
        return Then(first, fitted(node, function.second, results, complete))
    return function.mapped(lambda child: fitted(node, child, records, complete))


def _numerals_among(text: str, records: list[Any]) -> list[str]:
    others = (number for number in numbers_in(text) if number != text)
    return [n for n in others if any(field_of(record, n) is not ABSENT for record in records)]


def _check_field(node: Node, field: Field, records: list[Any]) -> None:
    """Raise for the first part of the field's path that nothing has."""
    if not field.known and all(field_of(record, field.name) is ABSENT for record in records):
        raise UnknownFieldError(field.name, names_of(records), node.call.label)
    for depth, name in enumerate(field.path):
        parent = Field(field.name, field.path[:depth])
        if all(member_of(parent(record), name) is ABSENT for record in records):
            if holders := [held for held in map(parent, records) if held is not None]:
                choices = [f"{parent}.{other}" for other in names_of(holders)]
                raise UnknownFieldError(f"{parent}.{name}", choices, node.call.label)
            return


def _has_open_names(function: Function) -> bool:
    return any(
        (isinstance(part, Field) and (part.path or not part.known) and part.default is None)
        or (isinstance(part, Expression) and part.may_be_name)
        or (isinstance(part, Then) and _has_open_names(part.second))
        for part in walk(function)
    )


def names_of(records: list[Any], declared: Fields = None) -> list[Any]:
    names = dict.fromkeys(declared or ())
    for record in records:
        if type(record) is not dict or not record.keys() <= names.keys():
            names.update(dict.fromkeys(field_names(record)))
    return list(names)
