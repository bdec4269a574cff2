"""The layouts of a batch: a list, a numpy array, dicts as columns, and tuples as columns."""

from __future__ import annotations

import struct
from abc import abstractmethod
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import compress, repeat
from operator import countOf, is_, itemgetter
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.batch.factorizing import encode_integers
from workbench.batch.hashing import integer_hashes
from workbench.core.missing import can_be_missing, is_missing

Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


class Unit(NamedTuple):
    """What a column's integers count. They compare with those of the same unit."""

    kind: Literal["integer", "decimal", "date", "time", "datetime", "instant", "duration"]
    scale: int = 0
    """Digits after the point: of a decimal, or of a time's seconds."""


INTEGER = Unit("integer")


class Entries(NamedTuple):
    """Which dicts have a key, and its value in those."""

    present: Mask
    values: Batch


class Batch:  # not an ABC, whose isinstance is several times slower
    """A run of records. Neither a batch nor the list from `rows()` may be changed."""

    __slots__ = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self) -> list[Any]:
        """The records as Python objects."""

    @abstractmethod
    def take(self, indices: Indices) -> Batch:
        """The records at `indices`, in that order."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> Batch: ...

    def joined(self, others: Sequence[Self]) -> Batch | None:
        """For `concat`: this batch followed by `others`, if one array can hold them all."""
        return None

    def keep(self, mask: Mask) -> Batch:
        return self.take(np.flatnonzero(mask))

    def row(self, index: int) -> Any:
        return self.slice(index, index + 1).rows()[0]

    def entries(self, key: Any) -> Entries | None:
        """For dicts that may lack a key, if the layout can find it without making them."""
        return None

    def numbers(self) -> NDArray[Any] | None:
        """An int64 or float64 array, if the records are all `int` or all `float`."""
        return None

    def ordinals(self) -> NDArray[Any] | None:
        """Numbers that it holds already, and that compare as the records do: days for dates, say.

        A missing record's is arbitrary.
        """
        return self.numbers()

    def unit(self) -> Unit | None:
        """What the `ordinals` count, if they are integers."""
        return None

    def like(self, ordinals: NDArray[np.int64]) -> Batch:
        """The records of its `unit` that have these ordinals."""
        return Numbers(ordinals)

    def zones(self) -> tuple[str, ...]:
        """For zoned times that are held as microseconds: the names of their zones."""
        return ()

    def ranks(self) -> NDArray[Any] | None:
        """As `ordinals`, but they may take a sort to find, and compare only within this batch."""
        return self.ordinals()

    def ordered_words(self) -> list[NDArray[np.uint64]] | None:
        """For short texts: arrays that compare, the first and then the next, as the records do."""
        return None

    def among_first(self, count: int, down: bool) -> Mask | None:
        """For `order.among_first`, where `ranks` would take a whole sort."""
        return None

    def wide_decimals(self) -> tuple[int, NDArray[np.int64], NDArray[np.uint64]] | None:
        """For decimals too long to have `ordinals`: their scale, and their high and low words."""
        return None

    def slots(self) -> tuple[NDArray[Any], int] | None:
        """Codes that it holds already, equal where the records are, and a bound above them."""
        return None

    def hashes(self) -> NDArray[np.int64] | None:
        """`key_hash` of each record, if the layout can find them without making the records."""
        return None

    def weight(self) -> int | None:
        """For `sizes.weight`: the answer, if the layout knows it without making any record."""
        return None

    def footprint(self) -> int | None:
        """For `sizes.footprint`: the bytes of its arrays, if it is held in arrays."""
        return None

    def widest(self) -> int:
        """About the most bytes that `take` copies for one record, if that can be many."""
        return 0

    def missing(self) -> Mask | None:
        """Which records are `None` or NaN; `None` if none is."""
        return None

    def encoded(self) -> tuple[Batch, Indices] | None:
        """The distinct records in the order met and each record's index among them.

        `None` unless the layout can find them faster than a dict does.
        """
        return None

    def variants(self) -> tuple[Batch, Indices] | None:
        """As `encoded`, where equal records also look the same. Times of two zones do not."""
        return self.encoded() if len(self.zones()) < 2 else None


class Values(Batch):
    """Any records, as a list. `kind` is the exact type of them all, once that is known."""

    __slots__ = ("kind", "values")

    def __init__(self, values: list[Any], kind: type | None = None) -> None:
        self.values, self.kind = values, kind

    @staticmethod
    def of(batch: Batch) -> Values:
        return batch if isinstance(batch, Values) else Values(batch.rows())

    def __reduce__(self) -> tuple[Any, ...]:
        return Values, (self.values,)

    def __len__(self) -> int:
        return len(self.values)

    def rows(self) -> list[Any]:
        return self.values

    def take(self, indices: Indices) -> Batch:
        if len(indices) < 2:
            return Values([self.values[index] for index in indices])
        return Values(list(itemgetter(*indices.tolist())(self.values)), self.kind)

    def keep(self, mask: Mask) -> Batch:
        return Values(list(compress(self.values, mask.tobytes())), self.kind)

    def slice(self, start: int, stop: int) -> Batch:
        return Values(self.values[start:stop], self.kind)

    def all_of_type(self, kind: type) -> bool:
        if self.kind is None and len(self) and type(self.values[0]) is kind:
            self.kind = kind if countOf(map(type, self.values), kind) == len(self) else None
        return self.kind is kind or not len(self)

    def numbers(self) -> NDArray[Any] | None:
        for kind, code, dtype in ((int, "q", np.int64), (float, "d", np.float64)):
            if self.all_of_type(kind):
                try:
                    packed = struct.pack(f"{len(self)}{code}", *self.values)  # twice numpy's speed
                    return np.frombuffer(packed, dtype)
                except struct.error:
                    return None
        return None

    def missing(self) -> Mask | None:
        kinds = {self.kind} if self.kind else set(map(type, self.values))
        if not any(map(can_be_missing, kinds)):
            return None
        if kinds <= {type(None), int, str, bool, list, dict}:
            flags = list(map(is_, self.values, repeat(None)))
        elif kinds <= {type(None), float, int, str, bool}:
            flags = [value is None or value != value for value in self.values]
        elif kinds == {Decimal}:
            flags = list(map(Decimal.is_nan, self.values))
        else:
            flags = list(map(is_missing, self.values))
        return np.frombuffer(bytes(flags), np.bool_) if True in flags else None


class Numbers(Batch):
    """Python ints, floats or bools, as an int64, float64 or bool array."""

    __slots__ = ("array",)

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def rows(self) -> list[Any]:
        values: list[Any] = self.array.tolist()
        return values

    def take(self, indices: Indices) -> Batch:
        return Numbers(self.array.take(indices))

    def slice(self, start: int, stop: int) -> Batch:
        return Numbers(self.array[start:stop])

    def joined(self, others: Sequence[Self]) -> Batch | None:
        if any(other.array.dtype != self.array.dtype for other in others):
            return None
        return Numbers(np.concatenate([self.array, *(other.array for other in others)]))

    def numbers(self) -> NDArray[Any] | None:
        return None if self.array.dtype.kind == "b" else self.array

    def ordinals(self) -> NDArray[Any]:
        return self.array.view(np.int8) if self.array.dtype.kind == "b" else self.array

    def unit(self) -> Unit | None:
        return None if self.array.dtype.kind == "f" else INTEGER

    def hashes(self) -> NDArray[np.int64] | None:
        return None if self.unit() is None else integer_hashes(self.array)

    def weight(self) -> int:
        return 36 * len(self)

    def footprint(self) -> int:
        return self.array.nbytes

    def missing(self) -> Mask | None:
        if self.array.dtype.kind != "f":
            return None
        mask: Mask = np.isnan(self.array)
        return mask if mask.any() else None

    def encoded(self) -> tuple[Batch, Indices] | None:
        if self.array.dtype.kind == "f":
            return None
        firsts, codes = encode_integers(self.array.astype(np.int64, copy=False))
        return self.take(firsts), codes


class Repeated(Batch):
    """One immutable value, many times."""

    __slots__ = ("length", "value")

    def __init__(self, value: Any, length: int) -> None:
        self.value, self.length = value, length

    def __len__(self) -> int:
        return self.length

    def rows(self) -> list[Any]:
        return [self.value] * self.length

    def take(self, indices: Indices) -> Batch:
        return Repeated(self.value, len(indices))

    def slice(self, start: int, stop: int) -> Batch:
        return Repeated(self.value, len(range(self.length)[start:stop]))

    def joined(self, others: Sequence[Self]) -> Batch | None:
        if any(repr(other.value) != repr(self.value) for other in others):  # 1 == 1.0 == True
            return None
        return Repeated(self.value, self.length + sum(map(len, others)))

    def numbers(self) -> NDArray[Any] | None:
        one = Values([self.value]).numbers()
        return None if one is None else one.repeat(self.length)

    def missing(self) -> Mask | None:
        return np.ones(self.length, np.bool_) if self.length and is_missing(self.value) else None

    def encoded(self) -> tuple[Batch, Indices] | None:
        return self.slice(0, 1), np.zeros(self.length, np.intp)


class Columns(Batch):
    """Dicts that all have the same fields in the same order, as one batch a field."""

    __slots__ = ("_rows", "columns", "length")

    def __init__(self, columns: dict[Any, Batch], length: int) -> None:
        self.columns, self.length = columns, length
        self._rows: list[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.columns, self.length)

    def __len__(self) -> int:
        return self.length

    def rows(self) -> list[Any]:
        if self._rows is None:
            if self.columns:
                values = (column.rows() for column in self.columns.values())
                self._rows = _dict_builder(len(self.columns))(*self.columns, *values)
            else:
                self._rows = [{} for _ in range(self.length)]
        return self._rows

    def take(self, indices: Indices) -> Batch:
        columns = {name: column.take(indices) for name, column in self.columns.items()}
        return Columns(columns, len(indices))

    def keep(self, mask: Mask) -> Batch:
        count = int(np.count_nonzero(mask))
        in_long_runs = 16 * count > 15 * self.length  # which are copied whole
        if not in_long_runs and not any(isinstance(one, Values) for one in self.columns.values()):
            return super().keep(mask)
        return Columns({name: column.keep(mask) for name, column in self.columns.items()}, count)

    def slice(self, start: int, stop: int) -> Batch:
        columns = {name: column.slice(start, stop) for name, column in self.columns.items()}
        return Columns(columns, len(range(self.length)[start:stop]))


class Tuples(Batch):
    """Plain tuples of one length, at least 1, as one batch a position."""

    __slots__ = ("parts",)

    def __init__(self, *parts: Batch) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return len(self.parts[0])

    def rows(self) -> list[Any]:
        return list(zip(*(part.rows() for part in self.parts), strict=True))

    def take(self, indices: Indices) -> Batch:
        return Tuples(*(part.take(indices) for part in self.parts))

    def keep(self, mask: Mask) -> Batch:
        return Tuples(*(part.keep(mask) for part in self.parts))

    def slice(self, start: int, stop: int) -> Batch:
        return Tuples(*(part.slice(start, stop) for part in self.parts))

    @staticmethod
    def transposed(batch: Batch) -> Batch:
        """A list of plain tuples of one length as `Tuples`; any other batch as it is."""
        if not isinstance(batch, Values) or not batch.all_of_type(tuple):
            return batch
        widths = set(map(len, batch.values))
        width = widths.pop() if len(widths) == 1 else 0
        return Tuples(*Tuples.parts_of(batch, width)) if width else batch

    @staticmethod
    def parts_of(batch: Batch, width: int) -> Sequence[Batch]:
        """The positions of a batch of tuples, whatever its layout."""
        if isinstance(batch, Tuples):
            return batch.parts
        rows = batch.rows()
        return [Values(list(map(itemgetter(position), rows))) for position in range(width)]


@lru_cache(maxsize=256)
def _dict_builder(width: int) -> Callable[..., list[Any]]:
    if width > 256:  # compiling a display takes time that grows with the square of this
        return lambda *all_: [
            dict(zip(all_[:width], row, strict=True)) for row in zip(*all_[width:], strict=True)
        ]
    # A dict display is twice as fast as dict(zip(...)). Names arrive as arguments, never as code.
    names, values, columns = (", ".join(f"{p}{i}" for i in range(width)) for p in "kvc")
    display = ", ".join(f"k{i}: v{i}" for i in range(width))
    builder: Callable[..., list[Any]] = eval(
        f"lambda {names}, {columns}: [{{{display}}} for {values}, in zip({columns})]"
    )
    return builder
