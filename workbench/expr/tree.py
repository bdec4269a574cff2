"""The tree that expression strings and simple Python functions are lowered to.

Its nodes are functions of one record. The leaves are those of `functions`: the record, its fields
and constants. Calling a node is its definition, and `columns` evaluates it a batch at a time.
"""

from __future__ import annotations

import dataclasses
import operator
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.core.missing import is_missing
from workbench.expr import operations as ops
from workbench.expr import semantics
from workbench.expr.functions import (
    Constant,
    DictOf,
    Field,
    Fields,
    Function,
    Record,
    TupleOf,
    walk,
)
from workbench.expr.operations import Operation
from workbench.expr.syntax import reach

_CHEAP = (*ops.ARITHMETIC, operator.neg, operator.and_, operator.or_, abs, len, getattr)
_turns = threading.local()


@dataclass(frozen=True, eq=False)
class Variable(Constant):
    """The value that a Python function's global or enclosing variable has now."""


@dataclass(frozen=True, eq=False)
class Branch(Function):
    """A node with operands, all of which are functions of the same record."""

    operands: tuple[Function, ...]

    def children(self) -> Sequence[Function]:
        return self.operands

    def descendants(self) -> Sequence[Function]:
        return self._descendants

    @cached_property
    def _descendants(self) -> Sequence[Function]:  # asked for several times a batch
        return super().descendants()

    def given(self, fields: Fields) -> Function:
        return self.mapped(lambda operand: operand.given(fields))

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in dataclasses.fields(self)}


@dataclass(frozen=True, eq=False)
class Call(Branch):
    """An operator, method or helper that has no effects."""

    operation: Operation
    lenient: bool
    """Whether it has an expression's meaning, given in `semantics`, or else Python's."""

    @cached_property
    def definition(self) -> Operation:
        return semantics.lenient(self.operation, self.operands) if self.lenient else self.operation

    @cached_property
    def adapting_place(self) -> int | None:
        """Which operand is a literal that may adapt to the other."""
        return semantics.adapting_place(self.operation, self.operands) if self.lenient else None

    @cached_property
    def is_pythons(self) -> bool:
        """Whether `operation` gives the answer whenever it does not raise."""
        return not self.lenient or semantics.is_pythons(self.operation, self.operands)

    def __call__(self, record: Any) -> Any:
        return self.definition(*[operand(record) for operand in self.operands])


class And(Branch):
    def __call__(self, record: Any) -> Any:
        for operand in self.operands[:-1]:
            if not (value := operand(record)):
                return value
        return self.operands[-1](record)


class Or(Branch):
    def __call__(self, record: Any) -> Any:
        for operand in self.operands[:-1]:
            if value := operand(record):
                return value
        return self.operands[-1](record)


class If(Branch):
    """The second operand where the first is true, and the third elsewhere."""

    def __call__(self, record: Any) -> Any:
        test, then, otherwise = self.operands
        return then(record) if test(record) else otherwise(record)


class After(Branch):
    """The last operand. The others are a function's assignments, which may raise."""

    def __call__(self, record: Any) -> Any:
        return [operand(record) for operand in self.operands][-1]


class Try(Branch):
    """The first operand, unless that raises.

    The others show what the handlers read and give. Only the user's function can choose one.
    """

    def __call__(self, record: Any) -> Any:
        return self.operands[0](record)


@dataclass(frozen=True, eq=False)
class Aside(Branch):
    """A branch that raises or counts, and whose records are left to the user's function.

    Its operands are all that it takes from the record.
    """

    pure: bool

    def __call__(self, record: Any) -> Any:
        raise NotImplementedError("the function that this was lowered from is its definition")


class Tentative(Branch):
    """Its operand's truth, and true where that raises: an early filter that only saves work."""

    def __call__(self, record: Any) -> Any:
        try:
            return bool(self.operands[0](record))
        except Exception:
            return True


class ListOf(Branch):
    """A new list of its operands."""

    def __call__(self, record: Any) -> Any:
        return [operand(record) for operand in self.operands]


class Item(Function):
    """A loop's variable."""

    def __call__(self, record: Any) -> Any:
        return vars(_turns)[str(id(self))]


@dataclass(frozen=True, eq=False)
class Loop(Branch):
    """`[given for variable in items if tests]`, with the operands `items`, `given` and `tests`."""

    variable: Item
    lenient: bool
    """Whether a loop over a missing value gives `None`, as an expression's does."""
    is_list: bool = False
    """False for a generator that something other than `flat_map` might see as one."""
    is_flat: bool = False
    """Whether each turn gives a list, all of whose items are the loop's."""
    until: Operation | None = None
    """The test of a result after which Python needs no more, as in `any`."""

    def __call__(self, record: Any) -> Any:
        over, given, *tests = self.operands
        items = over(record)
        if self.lenient and is_missing(items):
            return None
        results: list[Any] = []
        bound, name = vars(_turns), str(id(self.variable))
        try:
            for item in items:
                bound[name] = item
                if all(test(record) for test in tests):
                    results += (new := given(record) if self.is_flat else [given(record)])
                    if self.until and any(map(self.until, new)):
                        break
        finally:
            bound.pop(name, None)
        return results

    def shared_parts(self) -> Iterator[Function]:
        """The largest parts of a turn that are the same in every turn, but not for every record."""

        def within(part: Function, bound: set[int]) -> Iterator[Function]:
            if isinstance(part, Aside):
                return
            if not bound.isdisjoint(map(id, walk(part))):
                inner = bound | {id(part.variable)} if isinstance(part, Loop) else bound
                for child in part.operands[:1] if isinstance(part, Try) else part.children():
                    yield from within(child, inner)
            elif any(leaves(part)) or reads_an_item(part):
                yield part

        for operand in self.operands[1:]:
            yield from within(operand, {id(self.variable)})


@dataclass(frozen=True, eq=False)
class Opaque(Branch):
    """Code that only Python can run. Its operands are all that it takes from the record."""

    why: str
    """Completes "It runs record by record because ..."."""
    pure: bool = True
    """Whether it has no effects, provided that its operands have none."""
    callee: Any = None
    """For a call that is not pure, what is called; `...` if only the run will tell."""

    def __call__(self, record: Any) -> Any:
        raise NotImplementedError("the function that this was lowered from is its definition")


def field_read_by(tree: Function) -> str | None:
    """The name in `record[name]` or `record.get(name)`."""
    match tree:
        case Call(operands=(Record(), Constant(value=str(name)), *_)):
            return name if ops.reads_item(tree.operation) else None
    return None


def fields_in(tree: Function) -> list[Field]:
    """The fields that it names, each once."""
    found: dict[Field, None] = {}
    for part in walk(tree):
        if isinstance(part, Field) and part.default is None:
            found[part] = None
        elif (name := field_read_by(part)) is not None:
            found[Field(name, known=True)] = None
    return list(found)


def opaque_parts(tree: Function) -> Iterator[Opaque]:
    return (part for part in walk(tree) if isinstance(part, Opaque))


def is_pure(tree: Function) -> bool:
    return all(part.pure for part in walk(tree) if isinstance(part, Opaque | Aside))


def is_transparent(tree: Function) -> bool:
    """Whether the tree shows all that its function does, and gives its result unless it raises."""
    return not any(opaque_parts(tree))


def expects_odd_records(tree: Function) -> bool:
    return any(isinstance(part, Try | Aside) for part in walk(tree))


def is_callable(tree: Function) -> bool:
    """Whether the tree can be called in its function's place."""
    return is_transparent(tree) and not expects_odd_records(tree)


def leaves(tree: Function) -> Iterator[Function]:
    """The parts that read the record."""
    if isinstance(tree, (Branch, TupleOf, DictOf)):
        for child in tree.children():
            yield from leaves(child)
    elif not isinstance(tree, (Constant, Item)):
        yield tree


def reads_an_item(tree: Function) -> bool:
    return any(isinstance(part, Item) for part in walk(tree))


def conjuncts(condition: Function) -> list[Function]:
    """The conditions that must all be true, in the order in which they are tried."""
    if isinstance(condition, And):
        return [part for operand in condition.operands for part in conjuncts(operand)]
    return [condition]


def is_condition(tree: Function) -> bool:
    """Whether its very form makes it true or false."""
    if isinstance(tree, And | Or):
        return all(map(is_condition, tree.operands))
    if isinstance(tree, Call) and tree.operation in (operator.and_, operator.or_, operator.xor):
        return all(map(is_condition, tree.operands))
    return isinstance(tree, Call) and (
        tree.operation in ops.TESTS
        or getattr(tree.operation, "name", "") in ("startswith", "endswith")
    )


def is_lookup(tree: Function) -> bool:
    """Whether it gives an object that is there already, and makes none."""
    if isinstance(tree, Call) and (ops.reads_item(tree.operation) or tree.operation is reach):
        return all(map(is_lookup, tree.operands))
    return not tree.children() and not isinstance(tree, Branch | DictOf)


def _may_grow(call: Call) -> bool:
    """As `7 ** n` and `"*" * n` do, with a value in the record."""
    if call.operation is operator.pow:
        return not isinstance(call.operands[1], Constant)
    return call.operation is operator.mul and any(
        isinstance(one, ListOf) or isinstance(getattr(one, "value", None), Sequence)
        for one in call.operands
    )


def is_cheap(test: Function) -> bool:
    """Whether it costs about what a look-up does. A regular expression costs a hundred."""
    return all(
        isinstance(part, Call)
        and (is_condition(part) or part.operation in _CHEAP or ops.reads_item(part.operation))
        and not _may_grow(part)
        for part in walk(test)
        if isinstance(part, Call | Loop)
    )
