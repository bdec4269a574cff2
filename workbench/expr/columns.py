"""Calling a simple function once for a whole batch, with columns in place of its arguments.

Such a function has no effects, so when anything goes wrong the batch is just redone record by
record, which also finds the record at fault.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import Context, ContextVar
from functools import reduce
from itertools import repeat
from types import GeneratorType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.batch.lazy import TextLines, Words
from workbench.core.records import ATOMS
from workbench.expr.simplicity import TEXT_METHODS, simple_form

LEAST_RECORDS = 256
"""Below this many, a loop is as quick."""

_EXACT = 1 << 53
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_looped_over: ContextVar[Batch] = ContextVar("looped_over")


def traced(function: Any, arguments: Sequence[Batch], count: int) -> Batch | None:
    """`function` of each of `count` records' arguments, or `None` where a loop must do it."""
    if count < LEAST_RECORDS or (simple := simple_form(function)) is None:
        return None
    try:
        return _batch(simple(*map(_Column, arguments)), count)
    except Exception:
        return None


class Flattened(NamedTuple):
    records: Batch
    lists: Batch
    """For each input, a list as long as its share of the records."""


def unrolled(function: Any, arguments: Sequence[Batch], count: int) -> Flattened | None:
    """All that a function with a loop gives, from one turn with a column of all the items."""
    if count < LEAST_RECORDS or (simple := simple_form(function, loops=True)) is None:
        return None

    def turn() -> Flattened:
        given = simple(*map(_Column, arguments))
        (item,) = given if type(given) in (list, GeneratorType) else []
        return Flattened(_batch(item, _length(item)), _looped_over.get())

    try:
        return Context().run(turn)
    except Exception:
        return None


def flattened(lists: Batch) -> Batch | None:
    """The items of records that are all lists or tuples."""
    if isinstance(lists, Words):
        return lists.flattened()
    rows = lists.rows()
    return (
        Values(reduce(operator.iadd, rows, [])) if set(map(type, rows)) <= {list, tuple} else None
    )


def _length(result: Any) -> int:
    """Raises for a result with no column in it."""
    if type(result) is _Column:
        return len(result.batch)
    parts = result.values() if type(result) is dict else result
    return _length(next(part for part in parts if type(part) not in ATOMS))


def _batch(result: Any, count: int) -> Batch:
    if type(result) is _Column:
        return result.batch
    if type(result) in ATOMS:
        return Repeated(result, count)
    if type(result) is tuple and result:
        return Tuples(*(_batch(part, count) for part in result))
    if type(result) is dict:
        return Columns({name: _batch(part, count) for name, part in result.items()}, count)
    raise TypeError("not a column")


def _items(operand: Any) -> Iterator[Any] | list[Any]:
    if type(operand) is _Column:
        return operand.batch.rows()
    if type(operand) in ATOMS:
        return repeat(operand)
    raise TypeError("not a column")


def _each(function: Callable[..., Any], *operands: Any) -> _Column:
    values = list(map(function, *map(_items, operands)))
    if len(values) != next(len(one.batch) for one in operands if type(one) is _Column):
        raise ValueError("map() took a StopIteration for the end")
    return _Column(Values(values))


def _array(operand: Any) -> Any:
    """An operand as numpy's, with the size of its largest integer."""
    if type(operand) is _Column:
        array = operand.batch.numbers() if not isinstance(operand.batch, Values) else None
    else:
        array = (
            np.array(operand) if type(operand) in (int, float) and abs(operand) < _EXACT else None
        )
    if array is None:
        raise TypeError("not numbers")
    return array, max(-int(array.min()), int(array.max())) if array.dtype.kind == "i" else 0


def _numpy(operation: Any, left: Any, right: Any) -> _Column:
    """Only where numpy's answer is Python's: no overflow, no rounded int, no division by zero."""
    (a, a_size), (b, b_size) = _array(left), _array(right)
    if max(a_size, b_size) >= _EXACT or (operation is operator.mul and a_size * b_size >= _EXACT):
        raise OverflowError
    if operation in (operator.truediv, operator.floordiv, operator.mod) and not b.all():
        raise ZeroDivisionError
    if operation in (operator.floordiv, operator.mod) and "f" in (a.dtype.kind, b.dtype.kind):
        raise TypeError("left to Python")
    with np.errstate(all="ignore"):
        return _Column(Numbers(operation(a, b)))


def _compared(operation: Any, column: _Column, other: Any) -> _Column:
    """A comparison with one value, where the results are sure to be bools."""
    batch = column.batch
    if type(other) is str and operation in _COMPARISONS[:2] and hasattr(batch, "equals_text"):
        equal = batch.equals_text(other)
        if equal is not None:
            return _Column(Numbers(equal if operation is operator.eq else ~equal))
    if type(other) in ATOMS and isinstance(batch, Values) and batch.kind in ATOMS:
        flags = bytes(map(operation, batch.values, repeat(other)))
        return _Column(Numbers(np.frombuffer(flags, np.bool_)))
    return _each(operation, column, other)


def _binary(operation: Any, reflected: bool = False) -> Callable[[_Column, Any], _Column]:
    def apply(self: _Column, other: Any) -> _Column:
        operands = (other, self) if reflected else (self, other)
        try:
            return _numpy(operation, *operands)
        except (TypeError, ArithmeticError):
            if operation in _COMPARISONS:
                return _compared(operation, self, other)
            return _each(operation, *operands)

    return apply


def _texts(batch: Batch) -> Values:
    texts = Values.of(batch)
    if not texts.all_of_type(str):
        raise TypeError("not text")
    return texts


def _text_method(name: str) -> Callable[..., _Column]:
    def apply(self: _Column, *arguments: Any) -> _Column:
        texts = _texts(self.batch)
        if name == "split" and not arguments:
            return _Column(Words(texts))
        if name in ("lower", "upper") and isinstance(texts, TextLines) and texts.data.isascii():
            return _Column(TextLines(getattr(texts.data, name)(*arguments), texts.ends))
        return _each(getattr(str, name), _Column(texts), *arguments)

    return apply


class _Column:
    """Stands for one value of every record."""

    __slots__ = ("batch",)

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def __getitem__(self, key: Any) -> _Column:
        if isinstance(self.batch, Columns) and type(key) is str:
            return _Column(self.batch.columns[key])
        if isinstance(self.batch, Tuples) and type(key) is int:
            return _Column(self.batch.parts[key])
        rows = Values.of(self.batch)
        if not any(map(rows.all_of_type, (dict, tuple, list, str))):
            raise TypeError("its subscript may have effects, as a defaultdict's has")
        return _each(operator.getitem, _Column(rows), key)

    def get(self, key: Any, default: Any = None) -> _Column:
        if isinstance(self.batch, Columns) and type(key) is str and key in self.batch.columns:
            return self[key]
        if not Values.of(self.batch).all_of_type(dict):
            raise TypeError("not dicts")
        return _each(dict.get, self, key, default)

    def __neg__(self) -> _Column:
        if isinstance(self.batch, Numbers) and _array(self)[1] < _EXACT:
            return _Column(Numbers(-self.batch.array))
        return _each(operator.neg, self)

    def __iter__(self) -> Iterator[_Column]:
        items = flattened(self.batch)
        if not items or _looped_over.get(None) is not None:
            raise TypeError("not the one loop, over lists")
        _looped_over.set(self.batch)
        return iter([_Column(items)])

    def each_words(self, spaced: Callable[[str], str]) -> _Column:
        """For `words`."""
        return _Column(Words(_texts(self.batch), spaced))

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("a column is not one value")

    __bool__ = __repr__ = __str__ = __format__ = __hash__ = _refuse


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    setattr(_Column, f"__{_name}__", _binary(getattr(operator, _name)))
    setattr(_Column, f"__r{_name}__", _binary(getattr(operator, _name), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Column, f"__{_name}__", _binary(getattr(operator, _name)))
for _name in TEXT_METHODS:
    setattr(_Column, _name, _text_method(_name))
