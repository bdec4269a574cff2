"""Expression strings as functions."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from numbers import Real
from types import CodeType
from typing import Any

from workbench.core.arguments import takes
from workbench.core.calls import STEPS, capture
from workbench.core.errors import UsageError, brief
from workbench.core.records import HALVES
from workbench.expr.functions import (
    RECORD,
    VALUE,
    Constant,
    DictOf,
    Field,
    Fields,
    Function,
    Half,
    Python,
    Record,
    Then,
    TupleOf,
)
from workbench.expr.helpers import CALLED_ON, FieldOrCall, helper
from workbench.expr.syntax import Parsed, Reference, namespace, own_member, parse
from workbench.plan.aggregator import Fold

# What a column heading can look like: "dep delay", "price ($)", "2016-01". No comparison or quote.
_HEADING = re.compile(r"(?:[^<>=\"`@()\[\]{}]|\([^()]*\)|\[[^\[\]]*\])+(?<![-+*/,\s])")
_CAPTURE_ALONE = re.compile(r"@([\w.]+)")
_FUNCTION_ALONE = re.compile(r"(?![ab_]\b)@?[^\W\d][\w.]*")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)")


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<expression>", "exec")


def _define(source: str, captured: Mapping[str, Any]) -> Callable[..., Any]:
    scope = namespace(source) | dict(captured)
    exec(_compiled(source), scope)
    function: Callable[..., Any] = scope["_function"]
    return function


@dataclass(frozen=True, eq=False)
class Expression(Function):
    """Python code over `arguments`, each a function of the record."""

    text: str
    code: str
    parameters: tuple[str, ...]
    arguments: tuple[Function, ...]
    captured: Mapping[str, Any]
    inlinable: bool
    may_be_name: bool
    """Whether the whole text may yet turn out to be the name of a field."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _function(self) -> Callable[..., Any]:
        return _define(
            f"_function = lambda {', '.join(self.parameters)}: {self.code}", self.captured
        )

    @cached_property
    def loop(self) -> Callable[..., None]:
        """`loop(out, items)` appends the value for each item: one argument, or a tuple of them."""
        names = ", ".join(self.parameters)
        # A lambda or generator would see the loop's later values, so it gets a call of its own.
        value = self.code if self.inlinable else f"_call({names})"
        source = f"def _function(_out, _items):\n for {names or '_item'} in _items:\n"
        captured = {**self.captured, "_call": self._function}
        return _define(f"{source}  _out.append({value})", captured)

    def __call__(self, record: Any) -> Any:
        return self._function(*[argument(record) for argument in self.arguments])

    def children(self) -> Sequence[Function]:
        return self.arguments

    def as_field(self, names: Container[Any]) -> Field | None:
        """The field among `names` that the whole text names, if there is one."""
        if self.text not in names:
            return None
        if not self.arguments and _NUMBER.fullmatch(self.text):
            raise UsageError(
                f"{self.text} is both a number and a field's name. Write `{self.text}` in "
                f"backticks for the field, or ({self.text}) for the number."
            )
        return Field(self.text, known=True)

    def given(self, fields: Fields) -> Function:
        if fields is None:
            return self
        numbers = [str(name) for name in fields if isinstance(name, int)]
        return self.as_field([*fields, *numbers]) or replace(
            self,
            arguments=tuple(argument.given(fields) for argument in self.arguments),
            may_be_name=False,
        )

    @cached_property
    def simplified(self) -> Function:
        """The same function as fields, constants, tuples and dicts, as far as it is just those."""
        bound = dict(zip(self.parameters, self.arguments, strict=True))

        def simplify(node: ast.expr) -> Function:
            match node:
                case ast.Name(id=name) if name in bound:
                    return bound[name]
                case ast.Constant(value=value):
                    return Constant(value)
                case ast.Tuple(elts=parts) if parts and ast.Starred not in map(type, parts):
                    return TupleOf(tuple(map(simplify, parts)))
                case ast.Dict(keys=keys, values=values):
                    names = [key.value for key in keys if isinstance(key, ast.Constant)]
                    texts = [name for name in names if isinstance(name, str)]
                    if len(set(texts)) == len(values):
                        return DictOf(dict(zip(texts, map(simplify, values), strict=True)))
            used = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
            parameters = tuple(name for name in self.parameters if name in used)
            return replace(
                self,
                code=f"({ast.unparse(node)})",
                parameters=parameters,
                arguments=tuple(bound[name] for name in parameters),
                may_be_name=False,
            )

        return self if ":=" in self.code else simplify(ast.parse(self.code, mode="eval").body)


def _captures(parsed: Parsed) -> dict[str, Any]:
    return {alias: capture(name) for alias, name in parsed.captures.items()}


def _looks_like_a_name(text: str) -> bool:
    """Whether text that is no expression is likelier a field's name than a mistake in one."""
    if text.startswith("@"):
        return text[1:].isidentifier()  # logs have fields such as @timestamp
    return bool(_HEADING.fullmatch(text)) and not re.search(r"(?<!\w)_(?!\w)|^lambda\b.*:", text)


def _is_a_function(text: str, fields: Fields) -> bool:
    """Whether text such as `str.lower` names a function, and no path into a field."""
    name, *path = text.split(".")
    is_free = name in ("str", "math", "json") or fields == ()
    is_path = bool(path) and name not in (fields or ())
    return is_free and is_path and callable(helper(name, tuple(path)))


def _argument(reference: Reference, fields: Fields) -> Function:
    name, path, soft = reference
    if name is not None:
        return Field(name, path, helper(name, path) if soft else None)
    if path and fields:
        Field(path[0]).given(fields)  # refuses a misspelt one now
    return Then(DictOf({"_": RECORD}), Field("_", path, known=True)) if path else RECORD


def as_function(given: object, fields: Fields = None) -> Function:
    """The function that a step's argument stands for. `None` is the record itself."""
    if given is None:
        return RECORD
    if isinstance(given, Function):
        return given.given(fields)
    if not isinstance(given, str):
        if isinstance(given, int) and str(given) in map(str, fields or ()):
            return Field(str(given)).given(fields)
        if isinstance(given, Fold):
            raise UsageError("An aggregator belongs in aggregate(...) or assign(name=...).")
        if any(given is made for name, made in STEPS.items() if name.startswith("agg.")):
            raise UsageError("Call the aggregator, as in agg.count().")
        if callable(given):
            takes(given, 1, "f(record), with a pair as one argument")
            return Python(given)
        hint = f" For a constant, write it as an expression, '{given}'." * isinstance(given, Real)
        raise UsageError(f"Expected a function or an expression string, not {brief(given)}.{hint}")
    if given in (fields or ()) and given != "_" and not _NUMBER.fullmatch(given):
        return Field(given, known=True)
    if given in CALLED_ON:
        return FieldOrCall.named(given).given(fields)
    if _is_a_function(given, fields):
        return as_function(f"{given}(_)", fields)
    try:
        parsed = parse(given)
        captured = _captures(parsed)
    except UsageError:
        if given in (fields or ()) or (fields is None and _looks_like_a_name(given)):
            return Field(given).given(fields)
        raise
    if alone := _CAPTURE_ALONE.fullmatch(given.strip()):  # "@f" alone means f(_)
        with suppress(AttributeError):  # the run reports it
            if callable(own := reduce(own_member, alone[1].split(".")[1:], *captured.values())):
                return as_function(own)
    arguments = tuple(_argument(one, fields) for one in parsed.parameters.values())
    if given.isidentifier() and arguments:
        return (arguments[0] if given == "_" else Field(given)).given(fields)
    return Expression(
        given,
        parsed.code,
        tuple(parsed.parameters),
        arguments,
        captured,
        parsed.inlinable,
        may_be_name=all(isinstance(one, Field) for one in arguments)
        and bool(_HEADING.fullmatch(given)),
    ).given(fields)


def on_value(function: Function, alias: str | None = None) -> Function:
    """`function` of a pair's value, in which the names `key` and `value` are the two halves.

    `alias` is another name for the value: the field that it was taken from.
    """
    halves = HALVES if alias is None else {alias: 1, **HALVES}
    match function:
        case Record():
            return VALUE
        case Field(name=name, path=path) if name in halves:
            half = halves[name]
            return replace(function, name=list(HALVES)[half]) if path else Half(half)
        case FieldOrCall(second=Field(name=name)) if name == alias:
            return VALUE
        case TupleOf(parts=parts):
            return TupleOf(tuple(on_value(part, alias) for part in parts))
        case Expression(text=text) if text == alias:
            return VALUE
        case Expression(arguments=arguments) if any(
            isinstance(argument, Field) and argument.name in halves for argument in arguments
        ):
            arguments = tuple(on_value(argument, alias) for argument in arguments)
            return replace(function, arguments=arguments, may_be_name=False)
    return Then(VALUE, function)


class Reducer:
    """A function of two values: the user's own, or an expression over `a` and `b`."""

    def __init__(self, given: Callable[[Any, Any], Any] | str) -> None:
        if given is sum or (isinstance(given, str) and given == "sum"):
            raise UsageError("A reducer takes two values at a time, and sum a list. Write 'a + b'.")
        if isinstance(given, str) and _FUNCTION_ALONE.fullmatch(given):
            given = f"{given}(a, b)"
        self.given = given
        if isinstance(given, str):
            parsed = parse(given, bound=("a", "b"))
            for name, _, _ in parsed.parameters.values():
                raise UsageError(f"A reducer's arguments are a and b; {name or '_'} is unknown.")
            self._code, self._captured = parsed.code, _captures(parsed)
            self._inlinable = parsed.inlinable
        elif isinstance(given, Fold):
            raise UsageError("An aggregator belongs in aggregate(...), not in a reduce.")
        elif not callable(given):
            raise UsageError(f"Expected a function or an expression string, not {brief(given)}.")
        takes(given, 2, "f(a, b), on two values at a time")

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in self.__dict__.items() if k not in ("function", "fold")}

    @cached_property
    def function(self) -> Callable[[Any, Any], Any]:
        if isinstance(self.given, str):
            return _define(f"_function = lambda a, b: {self._code}", self._captured)
        return self.given

    @cached_property
    def fold(self) -> Callable[[list[Any]], Any]:
        """Reduces a list that is not empty, left to right."""
        if not (isinstance(self.given, str) and self._inlinable):
            return partial(reduce, self.function)
        source = "def _function(_all):\n _all = iter(_all)\n a = next(_all)\n for b in _all:\n"
        return _define(f"{source}  a = {self._code}\n return a", self._captured)

    def __call__(self, a: Any, b: Any) -> Any:
        return self.function(a, b)
