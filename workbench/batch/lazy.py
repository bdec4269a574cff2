"""Batches whose records are made only if they are wanted one by one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from workbench.batch.layouts import Batch, Entries, Indices, Mask, Numbers, Tuples, Values

if TYPE_CHECKING:
    from workbench.batch.lists import Lists

_WIDE = Context(prec=38)
_LAST_PLACES = [Decimal(f"1e-{places}") for places in range(19)]


class _Lazy(Values):
    __slots__ = ()

    @abstractmethod
    def _made(self) -> list[Any]: ...

    def __getattr__(self, name: str) -> Any:
        if name != "values":
            raise AttributeError(name)
        self.values = self._made()
        return self.values


class TextLines(_Lazy):
    """The lines of valid UTF-8, each of which has a line feed just before its offset in `ends`."""

    __slots__ = ("data", "ends")

    def __init__(self, data: bytes, ends: Indices) -> None:
        self.data, self.ends, self.kind = data, ends, str

    def __len__(self) -> int:
        return len(self.ends)

    def _made(self) -> list[Any]:
        lines = self.data.decode().split("\n")
        lines.pop()
        return lines

    def take(self, indices: Indices) -> Batch:
        return self.cut_out(indices) if 0 < 4 * len(indices) < len(self) else super().take(indices)

    def keep(self, mask: Mask) -> Batch:
        is_few = 4 * np.count_nonzero(mask) < len(self)
        return Batch.keep(self, mask) if is_few else super().keep(mask)

    def cut_out(self, picks: Indices) -> TextLines:
        starts, ends = np.where(picks, self.ends[picks - 1], 0), self.ends[picks]
        lines = map(self.data.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        return TextLines(b"".join(lines), (ends - starts).cumsum())

    def slice(self, start: int, stop: int) -> Batch:
        ends = self.ends[start:stop]
        if not len(ends):
            return Values([])
        first = int(self.ends[start - 1]) if start else 0
        return TextLines(self.data[first : ends[-1]], ends - first)


class Deferred(_Lazy):
    """Records of which only `parsed_fields` are parsed until they are taken."""

    __slots__ = ("parse", "parsed", "parsed_fields")

    def __init__(self, parsed_fields: Batch, parse: Callable[[Indices], list[Any]]) -> None:
        self.parsed_fields, self.parse, self.kind = parsed_fields, parse, dict
        self.parsed = 0

    def __len__(self) -> int:
        return len(self.parsed_fields)

    def _made(self) -> list[Any]:
        return self.take(np.arange(len(self))).rows()

    def take(self, indices: Indices) -> Batch:
        self.parsed += len(indices)
        return Values(self.parse(indices), dict)

    keep = Batch.keep  # by way of `take`; that of `Values` would parse them all

    def weight(self) -> int:
        return 256 * len(self)  # a guess will do, since none is held for longer than its chunk


@dataclass(eq=False, repr=False)
class Made(_Lazy):
    """`make` of each of the `sources`."""

    sources: Batch
    make: Callable[[Any], Any]

    def __post_init__(self) -> None:
        self.kind = None

    def __len__(self) -> int:
        return len(self.sources)

    def _made(self) -> list[Any]:
        return list(map(self.make, self.sources.rows()))

    def take(self, indices: Indices) -> Batch:
        return replace(self, sources=self.sources.take(indices))

    keep = Batch.keep

    def slice(self, start: int, stop: int) -> Batch:
        return replace(self, sources=self.sources.slice(start, stop))


@dataclass(eq=False, repr=False)
class Described(Made):
    """Objects, never `None`, whose `attribute`, `entries` or `items` are found without them."""

    attribute: Callable[[Batch, Any], Batch | None] = field(default=lambda *_: None)
    find: Callable[[Batch, str], Entries | None] = field(default=lambda *_: None)
    items: Callable[[Batch], Lists | None] = field(default=lambda *_: None)

    def missing(self) -> None:
        return None

    def entries(self, key: Any) -> Entries | None:
        return self.find(self.sources, key) if type(key) is str and len(self) else None


@dataclass(eq=False, repr=False)
class Uneven(Made):
    """Decimals with various numbers of places, as `price / 100` gives.

    A source is an equal decimal from a column of one scale, and the places that it really has.
    """

    make: Callable[[Any], Any] = lambda pair: _WIDE.quantize(pair[0], _LAST_PLACES[pair[1]])

    def __post_init__(self) -> None:
        self.kind = Decimal

    @property
    def padded(self) -> Batch:
        return Tuples.parts_of(self.sources, 2)[0]

    @property
    def places(self) -> NDArray[Any]:
        return np.asarray(Tuples.parts_of(self.sources, 2)[1].numbers())

    def joined(self, others: Sequence[Self]) -> Batch | None:
        padded = self.padded.joined([one.padded for one in others])
        places = np.concatenate([one.places for one in (self, *others)])
        return padded and Uneven(Tuples(padded, Numbers(places)))

    def weight(self) -> int:
        return 112 * len(self)

    def missing(self) -> None:
        return None


class Mixed(_Lazy):
    """Ints where `whole` marks them and floats or decimals between, as `x if y else 0` gives."""

    __slots__ = ("ints", "others", "whole")

    def __init__(self, whole: Mask, ints: Batch, others: Batch) -> None:
        self.whole, self.ints, self.others, self.kind = whole, ints, others, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixed, (self.whole, self.ints, self.others)

    def __len__(self) -> int:
        return len(self.whole)

    def _made(self) -> list[Any]:
        objects = np.empty(len(self), object)
        for side, places in ((self.ints, self.whole), (self.others, ~self.whole)):
            objects[places] = np.fromiter(side.rows(), object, len(side))
        values: list[Any] = objects.tolist()
        return values

    def take(self, indices: Indices) -> Batch:
        if 8 * len(indices) < len(self):  # many small takes must not each pass over them all
            return super().take(indices)
        whole, ints_before = self.whole.take(indices), (self.whole.cumsum() - self.whole)[indices]
        others_before = (indices - ints_before)[~whole]
        return Mixed(whole, self.ints.take(ints_before[whole]), self.others.take(others_before))

    keep = Batch.keep

    def slice(self, start: int, stop: int) -> Batch:
        start, stop = min(start, len(self)), min(max(start, stop), len(self))
        first, last = (int(np.count_nonzero(self.whole[:end])) for end in (start, stop))
        others = self.others.slice(start - first, stop - last)
        return Mixed(self.whole[start:stop], self.ints.slice(first, last), others)

    def missing(self) -> Mask | None:
        return None if self.others.missing() is None else super().missing()

    def weight(self) -> int:
        return 72 * len(self)


class Words(_Lazy):
    """`spaced(text).split()` of each text. `spaced` must treat each word on its own."""

    def __init__(self, texts: Values, spaced: Callable[[str], str] = str) -> None:
        self.texts, self.spaced, self.kind = texts, spaced, list

    def __len__(self) -> int:
        return len(self.texts)

    def _made(self) -> list[Any]:
        return list(map(str.split, map(self.spaced, self.texts.values)))

    @cached_property
    def in_arrays(self) -> Batch | None:
        from workbench.batch.compaction import compact

        texts: Any = compact(self.texts) if self.spaced is str else None
        if not hasattr(texts, "array"):
            return None
        from workbench.batch.arrow import from_arrow, split_at_spaces

        return None if (lists := split_at_spaces(texts.array)) is None else from_arrow(lists)

    def flattened(self) -> Batch:
        from workbench.batch.arrow import split_text

        texts = self.texts
        text = texts.data.decode() if isinstance(texts, TextLines) else " ".join(texts.values)
        if text.isascii() or self.spaced is str:
            text = self.spaced(text)
        else:  # one accent should not put all the lines on its slow path
            text = " ".join(map(self.spaced, texts.values))
        return split_text(text) or Values(text.split(), str)
