"""Expression strings as functions."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from numbers import Real
from typing import Any

from workbench.batch import Batch
from workbench.core.arguments import takes
from workbench.core.calls import STEPS, capture
from workbench.core.errors import UnknownFieldError, UsageError, WorkbenchError, brief, corrected
from workbench.core.records import HALVES
from workbench.expr import lambdas
from workbench.expr.compiling import Compiled
from workbench.expr.definitions import source_of
from workbench.expr.dialects import SQL_ONLY, translated
from workbench.expr.functions import (
    RECORD,
    VALUE,
    DictOf,
    Field,
    Fields,
    Function,
    Half,
    Part,
    Python,
    Record,
    Then,
    TupleOf,
    walk,
)
from workbench.expr.helpers import CALLED_ON, FieldOrCall, helper
from workbench.expr.operations import holds_iterator
from workbench.expr.syntax import (
    NotAnExpression,
    Parsed,
    Reference,
    own_member,
    parse,
    refuse_numerals,
)
from workbench.expr.tree import If, is_pure

# What a column heading can look like: "dep delay", "price ($)", "2016-01". No comparison or quote.
_HEADING = re.compile(r"(?:[^<>=\"`@()\[\]{}]|\([^()]*\)|\[[^\[\]]*\])+(?<![-+*/,\s])")
_LONGEST_TRANSLATED = 2000
_CAPTURE_ALONE = re.compile(r"@([\w.]+)")
_FUNCTION_ALONE = re.compile(r"(?![ab_]\b)@?[^\W\d][\w.]*")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)")


@dataclass(frozen=True, eq=False)
class Expression(Function):
    """Python code over `arguments`, each a function of the record."""

    text: str
    code: str
    parameters: tuple[str, ...]
    arguments: tuple[Function, ...]
    captured: Mapping[str, Any]
    may_be_name: bool
    """Whether the whole text may yet turn out to be the name of a field."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def compiled(self) -> Compiled:
        arguments = tuple(zip(self.parameters, self.arguments, strict=True))
        if self.captured:
            return Compiled(self.code, dict(arguments), self.captured)
        return _shared(self.code, arguments)

    def __call__(self, record: Any) -> Any:
        return self.compiled.function(*[argument(record) for argument in self.arguments])

    def children(self) -> Sequence[Function]:
        return self.arguments

    def as_field(self, names: Container[Any]) -> Field | None:
        """The field among `names` that the whole text names, if there is one."""
        if self.text not in names:
            refuse_numerals(self.text, names)
            return None
        if not self.arguments and _NUMBER.fullmatch(self.text):
            problem = f"{self.text} is both a number and a field's name, which takes backticks"
            raise corrected(problem, self.text, f"`{self.text}`", f"({self.text})")
        return Field(self.text, known=True)

    def given(self, fields: Fields) -> Function:
        if fields is None:
            return self
        numbers = [str(name) for name in fields if isinstance(name, int)]
        if field := self.as_field([*fields, *numbers]):
            return field
        try:
            arguments = tuple(argument.given(fields) for argument in self.arguments)
        except UnknownFieldError as error:
            foreign = _in_our_spelling(self.text, fields, f"no field is named {error.name!r}")
            raise foreign or _with_fixes(error, self.text) from None
        return replace(self, arguments=arguments, may_be_name=False)


@lru_cache(maxsize=256)
def _shared(code: str, arguments: tuple[tuple[str, Function], ...]) -> Compiled:
    """Every task gets its own copy of an expression, and need not compile it again."""
    return Compiled(code, dict(arguments), {})


def tree_of(function: Function) -> Function:
    """An expression or Python function as a tree; any other function as it is."""
    if isinstance(function, Expression):
        return function.compiled.tree
    return lambdas.tree_of(function) if isinstance(function, Python) else function


def is_users(function: Function) -> bool:
    return isinstance(function, Expression | Python)


def users_parts(function: Function) -> Iterator[Function]:
    for part in walk(function):
        if is_users(part):
            yield part
        elif isinstance(part, Then):
            yield from users_parts(part.second)


def may_have_effects(function: Function) -> bool:
    return not all(is_pure(tree_of(part)) for part in users_parts(function))


def can_repeat(function: Function, records: Batch) -> bool:
    """Whether applying it leaves no trace: it has no effects, and meets no iterator to use up."""
    return not may_have_effects(function) and not holds_iterator(records.rows())


def _in_our_spelling(text: str, fields: Fields, problem: str) -> UsageError | None:
    """The refusal of another tool's expression, if it has one of ours that would work."""
    if len(text) > _LONGEST_TRANSLATED or (ours := translated(text, fields or ())) == text.strip():
        return None
    try:
        for reference in parse(ours).parameters.values():
            _argument(reference, fields).given(fields)
    except WorkbenchError:
        return None
    return corrected(problem, text, ours)


def _with_fixes(error: UnknownFieldError, text: str) -> UnknownFieldError:
    """Offer the field that was likely meant, or the name as text where it is compared."""
    name = rf"(?<![\w.@'\"])`?{re.escape(str(error.name))}`?(?![\w'\"])"
    ways = []
    if meant := error.suggestion:
        ways.append(re.sub(name, lambda _: meant if meant.isidentifier() else f"`{meant}`", text))
    if re.search(rf"[=!]=\s*{name}(?!\.)", text):
        ways.append(re.sub(name, lambda _: repr(error.name), text))
    error.fixes = corrected("", text, *ways).fixes
    return error


def is_aggregator(given: object) -> bool:
    return hasattr(type(given), "fold_groups")


def _captures(parsed: Parsed) -> dict[str, Any]:
    return {alias: capture(name) for alias, name in parsed.captures.items()}


def _looks_like_a_name(text: str) -> bool:
    """Whether text that is no expression is likelier a field's name than a mistake in one."""
    if text.startswith("@"):
        return text[1:].isidentifier()  # logs have fields such as @timestamp
    if SQL_ONLY.search(text):
        return False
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
        if hasattr(type(given), "sort_keys"):
            raise UsageError(f"{given!r} is a window function, which belongs in assign(name=...).")
        if is_aggregator(given):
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
    except UsageError as error:
        if given in (fields or ()) or (fields is None and _looks_like_a_name(given)):
            return Field(given).given(fields)
        if isinstance(error, NotAnExpression):
            raise _in_our_spelling(given, fields, error.problem) or error from None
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
        case TupleOf() | If():
            return function.mapped(lambda part: on_value(part, alias))
        case Expression(text=text) if text == alias:
            return VALUE
        case Expression(arguments=arguments) if any(
            isinstance(argument, Field) and argument.name in halves for argument in arguments
        ):
            arguments = tuple(on_value(argument, alias) for argument in arguments)
            return replace(function, arguments=arguments, may_be_name=False)
    return Then(VALUE, function)


A, B = Part(0, 2), Part(1, 2)
"""A reducer's two values."""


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
        elif is_aggregator(given):
            raise UsageError("An aggregator belongs in aggregate(...), not in a reduce.")
        elif not callable(given):
            raise UsageError(f"Expected a function or an expression string, not {brief(given)}.")
        takes(given, 2, "f(a, b), on two values at a time")

    def __getstate__(self) -> dict[str, Any]:
        kept = {k: v for k, v in vars(self).items() if k in ("given", "_code", "_captured")}
        return kept | {"_source": self._source}  # a saved one outlives its cell

    @cached_property
    def _source(self) -> str | None:
        return source_of(self.given)

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self._code, {"a": A, "b": B}, self._captured)

    @property
    def tree(self) -> Function:
        """As a function of the pair `(a, b)`."""
        if isinstance(self.given, str):
            return self._compiled.tree
        return lambdas.lowered(self.given, self._source, [A, B], changes_first=True)

    @cached_property
    def is_pure(self) -> bool:
        """Whether it is proved to change neither of its values."""
        if isinstance(self.given, str):
            return is_pure(self.tree)
        return is_pure(lambdas.lowered(self.given, self._source, [A, B]))

    @cached_property
    def function(self) -> Callable[[Any, Any], Any]:
        return self._compiled.function if isinstance(self.given, str) else self.given

    @cached_property
    def fold(self) -> Callable[[list[Any]], Any]:
        """Reduces a list that is not empty, left to right."""
        return self._compiled.fold if isinstance(self.given, str) else partial(reduce, self.given)

    def __call__(self, a: Any, b: Any) -> Any:
        return self.function(a, b)
