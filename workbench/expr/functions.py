"""Functions of one record, as data that the engine can look into.

Calling one is its definition. The engine evaluates the same functions a batch at a time.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import fields as members
from functools import cached_property
from typing import Any, Final, TypeAlias

from workbench.core.errors import UnknownFieldError, UsageError
from workbench.core.missing import is_missing
from workbench.core.records import ABSENT, as_dict, field_of, half, member_of
from workbench.expr.definitions import source_of

Fields: TypeAlias = tuple[str, ...] | None
"""All the fields that dict records can have, or `None` where that is not known."""


class Function:
    # No ABC, since `isinstance` and `match` on one are slow enough to show in a query.
    @abstractmethod
    def __call__(self, record: Any) -> Any: ...

    def children(self) -> Sequence[Function]:
        """The functions that this one applies to the same record."""
        return ()

    def descendants(self) -> Sequence[Function]:
        pending, found = list(reversed(self.children())), dict[int, Function]()
        while pending:
            if id(part := pending.pop()) not in found:
                found[id(part)] = part
                pending += reversed(part.children())
        return tuple(found.values())

    def given(self, fields: Fields) -> Function:
        """This function for records with `fields`. Raises where it names another."""
        return self

    def fields_out(self, fields: Fields) -> Fields:
        return None

    def mapped(self, change: Callable[[Function], Function]) -> Function:
        """This function with `change` made to each of its `children`."""
        new = {id(child): change(child) for child in self.children()}
        if all(new[id(child)] is child for child in self.children()):
            return self

        def swapped(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(swapped, value))
            if type(value) is dict:
                return {swapped(name): swapped(part) for name, part in value.items()}
            return new.get(id(value), value)

        own: Any = self
        names = [member.name for member in members(own) if member.init]
        changed: Function = replace(own, **{name: swapped(getattr(self, name)) for name in names})
        return changed


def walk(function: Function) -> Iterator[Function]:
    """Each part once, parents first. Assignments that build on each other share many."""
    return iter((function, *function.descendants()))


@dataclass(frozen=True)
class Record(Function):
    """The record itself."""

    def __call__(self, record: Any) -> Any:
        return record

    def fields_out(self, fields: Fields) -> Fields:
        return fields


RECORD: Final = Record()


@dataclass(frozen=True, eq=False)
class Constant(Function):
    """One immutable value for every record."""

    value: Any

    def __call__(self, record: Any) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class Python(Function):
    """The user's own function."""

    function: Callable[[Any], Any]

    @cached_property
    def source(self) -> str | None:
        return source_of(self.function)

    def __getstate__(self) -> dict[str, Any]:
        return {"function": self.function, "source": self.source}  # a saved one outlives its cell

    def __call__(self, record: Any) -> Any:
        return self.function(record)


@dataclass(frozen=True)
class Field(Function):
    """A field, or a path into one. A record that lacks it gives `default`."""

    name: str
    path: tuple[str, ...] = ()
    default: Any = None
    """Not `None` for a name such as `len` that means a builtin unless it is a field."""
    known: bool = False
    """Whether `name` was found when the chain was built, so that the run need not check."""

    def find(self, record: Any) -> Any:
        value = field_of(record, self.name)
        for name in self.path:
            value = member_of(value, name)
        return value

    def __call__(self, record: Any) -> Any:
        if type(record) is dict and not self.path:
            return record.get(self.name, self.default)
        value = self.find(record)
        return self.default if value is ABSENT else value

    def given(self, fields: Fields) -> Function:
        if fields is None:
            return self
        if self.name in fields:
            return replace(self, known=True, default=None)
        for name in fields:
            if str(name) == self.name:  # a DataFrame's columns may be numbers, such as years
                return replace(self, name=name, known=True, default=None)
        for depth in range(len(self.path), 0, -1):  # a heading such as Sepal.Length
            if (dotted := ".".join((self.name, *self.path[:depth]))) in fields:
                return Field(dotted, self.path[depth:], known=True)
        if self.default is None:
            raise UnknownFieldError(self.name, fields)
        return Constant(self.default)

    def __str__(self) -> str:
        return ".".join((str(self.name), *self.path))


@dataclass(frozen=True)
class Half(Function):
    """A pair's key (0) or value (1). Other records are refused."""

    index: int
    fields: Fields = None
    """The fields of that half, where the plan made the pair and knows them."""

    def __call__(self, record: Any) -> Any:
        return half(record, self.index)

    def fields_out(self, fields: Fields) -> Fields:
        return self.fields


@dataclass(frozen=True)
class Part(Function):
    """One position of a tuple that the plan itself made."""

    index: int
    width: int

    def __call__(self, record: Any) -> Any:
        return record[self.index]


KEY: Final = Half(0)
VALUE: Final = Half(1)


@dataclass(frozen=True, eq=False)
class Then(Function):
    """`second` of the result of `first`."""

    first: Function
    second: Function

    def __call__(self, record: Any) -> Any:
        return self.second(self.first(record))

    def children(self) -> Sequence[Function]:
        return (self.first,)

    def given(self, fields: Fields) -> Function:
        first = self.first.given(fields)
        return Then(first, self.second.given(first.fields_out(fields)))

    def fields_out(self, fields: Fields) -> Fields:
        return self.second.fields_out(self.first.fields_out(fields))


@dataclass(frozen=True, eq=False)
class TupleOf(Function):
    parts: tuple[Function, ...]

    def __call__(self, record: Any) -> Any:
        return tuple([part(record) for part in self.parts])

    def children(self) -> Sequence[Function]:
        return self.parts

    def given(self, fields: Fields) -> Function:
        return TupleOf(tuple(part.given(fields) for part in self.parts))


@dataclass(frozen=True, eq=False)
class DictOf(Function):
    """A new dict: the fields of `base`'s result, if there is a base, then `computed`."""

    computed: Mapping[str, Function]
    base: Function | None = None

    def __call__(self, record: Any) -> Any:
        kept = as_dict(self.base(record)) if self.base else {}
        return kept | {name: function(record) for name, function in self.computed.items()}

    def children(self) -> Sequence[Function]:
        return (*([self.base] if self.base else []), *self.computed.values())

    def given(self, fields: Fields) -> Function:
        computed = {name: function.given(fields) for name, function in self.computed.items()}
        return DictOf(computed, self.base.given(fields) if self.base else None)

    def fields_out(self, fields: Fields) -> Fields:
        kept = self.base.fields_out(fields) if self.base else ()
        return None if kept is None else tuple(dict.fromkeys((*kept, *self.computed)))


@dataclass(frozen=True, eq=False)
class Renamed(Function):
    """A new dict with fields renamed in place, or dropped where the new name is `None`."""

    changes: Mapping[Field, str | None]

    def names(self, old: Collection[Any]) -> dict[Any, Any]:
        """The old name for each new one."""
        new_name = {field.name: new for field, new in self.changes.items()}
        old_name: dict[Any, Any] = {}
        for name in old:
            new = new_name.get(name, name)
            if name in new_name and new is None:
                continue
            if old_name.setdefault(new, name) != name:
                raise UsageError(f"two fields would be named {new!r}. Drop or rename the other.")
        return old_name

    def __call__(self, record: Any) -> Any:
        fields = as_dict(record)
        return {new: fields[old] for new, old in self.names(fields).items()}

    def children(self) -> Sequence[Function]:
        return tuple(self.changes)

    def given(self, fields: Fields) -> Function:
        if fields is None:
            return self
        for field in self.changes:
            field.given(fields)
        return Renamed({replace(field, known=True): new for field, new in self.changes.items()})

    def fields_out(self, fields: Fields) -> Fields:
        return None if fields is None else tuple(self.names(fields))


@dataclass(frozen=True, eq=False)
class Present(Function):
    """Whether none of `parts` is missing."""

    parts: tuple[Function, ...]

    def __call__(self, record: Any) -> Any:
        return not any([is_missing(part(record)) for part in self.parts])  # noqa: C419

    def children(self) -> Sequence[Function]:
        return self.parts

    def given(self, fields: Fields) -> Function:
        return Present(tuple(part.given(fields) for part in self.parts))
