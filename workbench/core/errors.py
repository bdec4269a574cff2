"""The product's errors. All survive the trip from a worker with their attributes."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from workbench.core.bundled import bundled

_brief = reprlib.Repr()
_brief.maxdict = _brief.maxlist = _brief.maxtuple = _brief.maxset = 24
_brief.maxstring = _brief.maxother = 120
_brief.maxlevel = 3
_OFTEN_CALLED = ("len", "int", "float", "str", "abs", "sum", "min", "max", "sorted", "words")
_HINTS = {
    **{name: f"To call the function, write {name}(_)." for name in _OFTEN_CALLED},
    **dict.fromkeys(("true", "false", "null", "NULL"), "Python writes True, False and None."),
    "agg": "An aggregator goes outside the quotes, as in assign(mean=agg.mean('x')).",
    "datetime": "In an expression, datetime is the module, and its class is datetime.datetime.",
}


def brief(value: object) -> str:
    """A repr short enough for a message, with a dict's fields in their own order."""
    if type(value) is not dict:
        return _brief.repr(value)
    shown = [f"{_brief.repr(k)}: {_brief.repr(v)}" for k, v in list(value.items())[:24]]
    return "{" + ", ".join(shown + ["..."] * (len(value) > 24)) + "}"


def nearest(name: str, choices: Iterable[object]) -> str | None:
    """The choice that `name` is likely a slip for: a letter off, or two in a long name.

    >>> nearest("dealy", ["day", "delay"]), nearest("pivot", ["unpivot"])
    ('delay', None)
    """

    def bare(text: str) -> str:
        return re.sub(r"[\s_-]", "", text.casefold())

    typed = bare(str(name))
    allowed = 0 if len(typed) < 3 else 1 if len(typed) < 8 else 2
    texts = [choice for choice in choices if isinstance(choice, str)]
    found = (one for n in range(allowed + 1) for one in texts if _within(typed, bare(one), n))
    return next(found, None)


def _within(a: str, b: str, slips: int) -> bool:
    """Whether so many letters added, dropped, changed or swapped make `b` of `a`."""
    if a == b or not slips or abs(len(a) - len(b)) > slips:
        return a == b
    same = next(
        (i for i, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]),
        min(len(a), len(b)),
    )
    a, b = a[same:], b[same:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), *[(a[2:], b[2:])] * (a[:2] == b[1::-1])]
    return any(_within(*rest, slips - 1) for rest in rests)


@dataclass(frozen=True)
class Location:
    """Where a record was read. `line` counts from 1; in Parquet and xlsx it is the row."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        # Where the data sets are installed differs between machines, and helps nobody.
        file = self.file.removeprefix(f"{bundled('data')}{os.sep}")
        return file if self.line is None else f"{file}, line {self.line}"


@dataclass(frozen=True)
class Fix:
    """An edit of a step that answers an error, as data that the builder can apply."""

    label: str
    """In a few words, as on a button."""
    replace: Mapping[str, str] = field(default_factory=dict)
    """The new text for each of the step's expressions or names, its aggregators' included."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments to set."""
    position: int | None = None
    """The place of the step to edit, if it is not the one at fault."""


class WorkbenchError(Exception):
    """The base of the product's errors."""

    step: str | None = None
    """The step at fault, as code, where there is one."""
    position: int | None = None
    """That step's place in its chain; the source is 0."""
    fixes: tuple[Fix, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.args, self.__dict__)


def _rebuild(
    kind: type[WorkbenchError], args: tuple[Any, ...], attributes: dict[str, Any]
) -> WorkbenchError:
    error = kind.__new__(kind)
    error.args = args
    error.__dict__.update(attributes)
    return error


class UsageError(WorkbenchError, ValueError, TypeError):
    """A step was given an argument that it cannot use."""


class KindError(UsageError):
    """A step compares, orders or adds values of kinds for which that cannot be meant."""


def corrected(problem: str, text: str, *ways: str) -> UsageError:
    """The refusal of the expression `text`, with the ways to write what was meant."""
    stop = "" if problem.endswith((".", "?")) else "."
    error = UsageError(f"{problem}{stop} Write {' or else '.join(ways)}")
    error.fixes = tuple(Fix(f"Write {way}", {text: way}) for way in ways)
    return error


class UnknownFieldError(WorkbenchError):
    """A step names a field that no record has."""

    def __init__(self, name: str, choices: Iterable[object], step: str | None = None) -> None:
        self.name, self.choices, self.step = name, tuple(c for c in choices if c != name), step
        self.suggestion = nearest(name, self.choices)
        owner, _, member = str(name).rpartition(".")
        message = f"{step}: no" if step else "No"
        message += f" record has a field named {name!r}."
        if accessor := re.fullmatch(r"(.+)\.(dt|str)", str(name)):
            self.suggestion = accessor[1]
            example = f"{accessor[1]}.{'hour' if accessor[2] == 'dt' else 'lower()'}"
            message += f" Leave out .{accessor[2]}, as in {example}."
        elif owner and owner.partition(".")[0] in self.choices:
            self.suggestion = None
            message += f" If this step takes no path, first assign({member}={name!r})."
        elif self.suggestion:
            message += f" Did you mean {self.suggestion!r}?"
        elif called := re.match(r"(\w+)\(.*\)", str(name)):
            message += f" To call a function of yours, write @{called[1]}."
        elif name in _HINTS:
            message += f" {_HINTS[name]}"
        elif self.choices and str(name).isidentifier():
            message += f" For a variable of yours, write @{name}; for text, {name!r}."
        if self.choices:
            message += f" The fields are {', '.join(map(str, self.choices[:40]))}."
        elif owner:
            message += f" {_about_path(owner, member)}"
        else:
            message += " Write _ for the record itself, or @name for a variable of yours."
        super().__init__(message)


def _about_path(owner: str, member: str) -> str:
    """What was likely meant, where `owner` has no fields."""
    kinds = (str, list, dict, datetime, timedelta)
    if any(callable(getattr(kind, member, None)) for kind in kinds):
        return f"If it is a method, call it: {owner}.{member}()."
    if hasattr(datetime, member):
        return f"If {owner} is text, write to_time({owner}).{member}."
    if member == "quarter":
        return f"A time's quarter is ({owner}.month + 2) // 3."
    return f"If {owner} is a list, explode it first. If it is JSON, write json.loads({owner})."


class RecordError(WorkbenchError):
    """A step failed on one record. `__cause__` is the original exception."""

    def __init__(
        self,
        step: str,
        record: object,
        cause: BaseException,
        location: Location | None = None,
        hint: str = "",
        read: Mapping[str, object] | None = None,
    ) -> None:
        self.step, self.record, self.location = step, record, location
        self.missing_fields: tuple[str, ...] = ()
        """The fields that the step reads and that are missing in this record."""
        where = f" ({location})" if location else ""
        what = cause if isinstance(cause, WorkbenchError) else f"{type(cause).__name__}: {cause}"
        what = str(what).removesuffix(".")
        shown = ", ".join(f"{name} = {brief(value)}" for name, value in (read or {}).items())
        problem = f"{what}{f', with {shown}' if shown else ''}{hint or '.'}"
        super().__init__(f"{step}: {problem} It failed on the record {brief(record)}{where}.")
        self.__cause__, self.fixes = cause, getattr(cause, "fixes", ())


class ReadError(WorkbenchError):
    """A source cannot be read."""


class WriteError(WorkbenchError):
    """An output cannot be written."""


class ResourceError(WorkbenchError):
    """A run needs more memory or disk than it may use."""


class WorkerError(WorkbenchError):
    """A worker died, or lacks something that the run needs."""


class Cancelled(WorkbenchError):
    """The run was cancelled."""


class TrappedWarning(UserWarning):
    """Records were set aside by `on_error="trap"`."""
