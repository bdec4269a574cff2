"""Calling a simple function once for a whole batch, with columns in place of its arguments.

A function is simple if its bytecode only subscripts, compares, does arithmetic and builds tuples
and dicts. It then has no effects, so when anything goes wrong the batch is just redone record by
record, which also finds the record at fault.
"""

from __future__ import annotations

import dis
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from types import CodeType, FunctionType
from typing import Any, NoReturn

import numpy as np

from workbench.batch import Batch, Columns, Numbers, Repeated, Tuples, Values
from workbench.plan.functions import outer_value

LEAST_RECORDS = 256
"""Below this many, a loop is as quick."""

_ATOMS = (str, int, float, bool, type(None))
_METHODS = {"get", "lower", "upper", "strip", "split", "startswith", "endswith"}
_OPERATIONS = frozenset(
    [
        "RESUME",
        "NOP",
        "COPY_FREE_VARS",
        "LOAD_CONST",
        "LOAD_SMALL_INT",
        "LOAD_DEREF",
        "LOAD_GLOBAL",
        "BINARY_SUBSCR",
        "BINARY_OP",
        "COMPARE_OP",
        "UNARY_NEGATIVE",
        "BUILD_TUPLE",
        "BUILD_MAP",
        "BUILD_CONST_KEY_MAP",
        "PRECALL",
        "CALL",
        "LOAD_METHOD",
        "LOAD_ATTR",
        "RETURN_VALUE",
        "RETURN_CONST",
    ]
)
_EXACT = 1 << 53


@lru_cache(maxsize=1024)
def _outer_names(code: CodeType) -> tuple[str, ...] | None:
    """The variables that simple code reads from outside, or `None` if it is not simple."""
    steps = list(dis.get_instructions(code))
    for step in steps:
        if step.opname not in _OPERATIONS and not step.opname.startswith("LOAD_FAST"):
            return None
        # An attribute that is not called may be a record's own field, such as `split`.
        is_called = step.opname == "LOAD_METHOD" or "self" in step.argrepr.removeprefix(
            str(step.argval)
        )
        if step.opname in ("LOAD_METHOD", "LOAD_ATTR") and not (
            is_called and step.argval in _METHODS
        ):
            return None
    return tuple(step.argval for step in steps if step.opname in ("LOAD_DEREF", "LOAD_GLOBAL"))


def _simple_form(function: Any) -> Callable[..., Any] | None:
    if getattr(function, "__objclass__", None) is str and function.__name__ in _METHODS:
        return operator.methodcaller(function.__name__)
    if type(function) is operator.itemgetter:
        return function
    if type(function) is not FunctionType or (names := _outer_names(function.__code__)) is None:
        return None
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    outer = (*defaults, *(outer_value(function, name) for name in names))
    return function if all(type(value) in _ATOMS for value in outer) else None


def is_simple(function: Any) -> bool:
    return _simple_form(function) is not None


def traced(function: Any, arguments: Sequence[Batch], count: int) -> Batch | None:
    """`function` of each of `count` records' arguments, or `None` where a loop must do it."""
    if count < LEAST_RECORDS or (simple := _simple_form(function)) is None:
        return None
    try:
        return _batch(simple(*map(_Column, arguments)), count)
    except Exception:
        return None


class Words(Values):
    """`text.split()` of each text, worked out only if the lists themselves are wanted."""

    __slots__ = ("texts",)

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts

    def __getattr__(self, name: str) -> Any:
        if name != "values":
            raise AttributeError(name)
        self.values = list(map(str.split, self.texts))
        return self.values

    def __len__(self) -> int:
        return len(self.texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Values, (self.values,)

    def flattened(self) -> Batch:
        from workbench.batch.arrow import split_text

        text = " ".join(self.texts)
        return split_text(text) or Values(text.split())


def _batch(result: Any, count: int) -> Batch:
    if type(result) is _Column:
        return result.batch
    if type(result) in _ATOMS:
        return Repeated(result, count)
    if type(result) is tuple and result:
        return Tuples(*(_batch(part, count) for part in result))
    if type(result) is dict:
        return Columns({name: _batch(part, count) for name, part in result.items()}, count)
    raise TypeError("not a column")


def _items(operand: Any) -> Iterator[Any] | list[Any]:
    if type(operand) is _Column:
        return operand.batch.rows()
    if type(operand) in _ATOMS:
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


def _binary(operation: Any, reflected: bool = False) -> Callable[[_Column, Any], _Column]:
    def apply(self: _Column, other: Any) -> _Column:
        operands = (other, self) if reflected else (self, other)
        try:
            return _numpy(operation, *operands)
        except (TypeError, ArithmeticError):
            return _each(operation, *operands)

    return apply


def _text_method(name: str) -> Callable[..., _Column]:
    def apply(self: _Column, *arguments: Any) -> _Column:
        texts = Values(self.batch.rows())
        if not texts.all_of_type(str):
            raise TypeError("not text")
        if name == "split" and not arguments:
            return _Column(Words(texts.values))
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
        rows = Values(self.batch.rows())
        if not any(map(rows.all_of_type, (dict, tuple, list, str))):
            raise TypeError("its subscript may have effects, as a defaultdict's has")
        return _each(operator.getitem, _Column(rows), key)

    def get(self, key: Any, default: Any = None) -> _Column:
        if isinstance(self.batch, Columns) and type(key) is str and key in self.batch.columns:
            return self[key]
        if not Values(self.batch.rows()).all_of_type(dict):
            raise TypeError("not dicts")
        return _each(dict.get, self, key, default)

    def __neg__(self) -> _Column:
        if isinstance(self.batch, Numbers) and _array(self)[1] < _EXACT:
            return _Column(Numbers(-self.batch.array))
        return _each(operator.neg, self)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("a column is not one value")

    __bool__ = __iter__ = __repr__ = __str__ = __format__ = __hash__ = _refuse


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    setattr(_Column, f"__{_name}__", _binary(getattr(operator, _name)))
    setattr(_Column, f"__r{_name}__", _binary(getattr(operator, _name), reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(_Column, f"__{_name}__", _binary(getattr(operator, _name)))
for _name in _METHODS - {"get"}:
    setattr(_Column, _name, _text_method(_name))
