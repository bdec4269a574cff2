"""Finding keys in a join's table: by direct address, by hashing arrays, or in a dict."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import count, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.batch import Batch, Indices, Repeated, Tuples, Values, concat
from workbench.batch.compaction import WORTHWHILE, compact, is_worthwhile
from workbench.batch.factorizing import LONGEST_TEXT, text_words
from workbench.batch.keying import group, integer_keys, is_packed
from workbench.batch.layouts import Mask
from workbench.core.keys import canonical_all, has_missing_part

Places: TypeAlias = NDArray[np.signedinteger[Any]]
"""The position of each key in the table, or -1."""
Words: TypeAlias = Sequence[NDArray[Any]]
"""Keys as one 64-bit integer of each array."""

_DIRECT_BYTES = 32 << 20
_GOLDEN = 0x9E3779B97F4A7C15


def has_missing(keys: Batch) -> Mask | None:
    """Which keys are missing or have a missing part; `None` if none does."""
    if isinstance(keys, Tuples):
        masks = [mask for part in keys.parts if (mask := has_missing(part)) is not None]
        return np.logical_or.reduce(masks) if masks else None
    if is_packed(keys) or keys.ordinals() is not None:
        return keys.missing()
    rows = keys.rows()
    if set(map(type, rows)) <= {str, int}:
        return None
    mask = np.fromiter(map(has_missing_part, rows), np.bool_, len(rows))
    return mask if mask.any() else None


class Index:
    """Finds keys among `keys`, which must be distinct. Only a `lookup` matches missing ones."""

    def __init__(self, keys: Batch, lookup: bool) -> None:
        self.keys, self.lookup = keys, lookup
        self.unmatchable = None if lookup or not len(keys) else has_missing(keys)

    def proves_distinct(self) -> bool:
        """Whether the keys are distinct, if that shows at no cost beyond indexing them."""
        if not is_worthwhile(len(self.keys)) or self.unmatchable is not None:
            return False
        return self._arrays is not None and self._arrays.table.is_distinct

    @property
    def rehashes(self) -> bool:
        """Whether each `find` passes over all the table's keys, and so should be given many."""
        return is_worthwhile(len(self.keys)) and self._arrays is None and is_packed(self.keys)

    def find(self, keys: Batch) -> Places:
        size = len(self.keys)
        if not len(keys) or (not size and is_packed(keys)):
            return np.full(len(keys), -1, np.int8)
        if is_worthwhile(size):
            keys = compact(keys, size)
        if is_worthwhile(size + len(keys)) and not isinstance(keys, Values | Repeated):
            if self._arrays and (places := self._arrays.find(keys)) is not None:
                return places
            if self.rehashes and is_packed(keys):
                # The table's keys come first and are distinct, so their codes are their places.
                codes = group(concat([self.keys, keys]))[1].codes[size:]
                return self._places.take(codes, mode="clip")
        if not isinstance(keys, Values) and (encoded := keys.encoded()):
            return self._in_dict(encoded[0]).take(encoded[1])
        return self._in_dict(keys)

    def _in_dict(self, keys: Batch) -> Places:
        rows = canonical_all(keys.rows())
        return np.fromiter(map(self._dict.get, rows, repeat(-1)), np.intp, len(rows))

    @cached_property
    def _places(self) -> Indices:
        """Each key's place, or -1 where it matches nothing. Then -1."""
        places = np.append(np.arange(len(self.keys)), -1)
        if self.unmatchable is not None:
            places[:-1][self.unmatchable] = -1
        return places

    @cached_property
    def _dict(self) -> dict[Any, int]:
        return dict(zip(canonical_all(self.keys.rows()), self._places.tolist(), strict=False))

    @cached_property
    def _arrays(self) -> _ArrayIndex | None:
        keys = compact(self.keys, WORTHWHILE)
        codings = [coding for part in _parts(keys) if (coding := _Coding.of(part, self.lookup))]
        complete = len(keys) and len(codings) == len(_parts(keys))
        return _ArrayIndex(codings, keys, self.unmatchable) if complete else None


def _parts(keys: Batch) -> Sequence[Batch]:
    return keys.parts if isinstance(keys, Tuples) else [keys]


def _integers(keys: Batch) -> tuple[Any, NDArray[np.int64]] | None:
    """As `integer_keys`, and floats by their bits."""
    if (integers := integer_keys(keys)) or isinstance(keys, Values):
        return integers
    numbers = keys.ordinals()
    if numbers is None or numbers.dtype.kind != "f":
        return None
    return float, (numbers + 0.0).view(np.int64)  # the sum makes -0.0 equal to 0.0


def _texts(keys: Batch) -> Any:
    """The Arrow array of a batch of texts, plain or coded; `None` for any other batch."""
    array: Any = getattr(keys, "array", None)
    if not hasattr(array, "type"):
        return None
    return array if (array.dictionary if _is_coded(array) else array).type == "string" else None


def _is_coded(array: Any) -> bool:
    return hasattr(array, "dictionary")


class _Coding(NamedTuple):
    """How one part of the keys becomes words, in the table and in all that is sought in it."""

    unit: Any
    """That of `_integers`; `None` for text."""
    longest: int
    marks_missing: bool

    @staticmethod
    def of(keys: Batch, lookup: bool) -> _Coding | None:
        marks_missing = lookup and keys.missing() is not None
        if integers := _integers(keys):
            # One mark would not tell NaN from None.
            return (
                None
                if marks_missing and integers[0] is float
                else _Coding(integers[0], 0, marks_missing)
            )
        if (texts := _texts(keys)) is None:
            return None
        from workbench.batch.arrow.buffers import string_parts

        offsets, _ = string_parts(texts.dictionary if _is_coded(texts) else texts)
        longest = int(np.diff(offsets).max(initial=0))
        return _Coding(None, longest, marks_missing) if longest <= LONGEST_TEXT else None

    def words(self, keys: Batch) -> Words | None:
        """`None` for keys of another type, which only Python can compare with the table's."""
        words: Words
        if (integers := _integers(keys)) and integers[0] == self.unit:
            words = [integers[1]]
        elif self.unit is None and (texts := _texts(keys)) is not None:
            words = self._text_words(texts)
        else:
            return None
        if not self.marks_missing:
            return words
        missing = keys.missing()
        present = np.ones(len(keys), np.bool_) if missing is None else ~missing
        return [*(word * present for word in words), present.astype(np.int64)]

    def _text_words(self, texts: Any) -> Words:
        from workbench.batch.arrow.buffers import string_parts, view

        if _is_coded(texts) and 0 < len(texts.dictionary) <= len(texts):
            codes = view(texts.indices)
            return [word.take(codes, mode="clip") for word in self._text_words(texts.dictionary)]
        texts = texts.dictionary_decode() if _is_coded(texts) else texts
        return text_words(*string_parts(texts), self.longest) or []


class _ArrayIndex:
    """For keys whose parts are all short texts, or stored as integers."""

    def __init__(self, codings: Sequence[_Coding], keys: Batch, unmatchable: Mask | None) -> None:
        self.codings, self.of_tuples = codings, isinstance(keys, Tuples)
        words = self._words(keys)
        assert words is not None
        places = np.arange(len(keys), dtype=np.min_scalar_type(-len(keys) - 1))
        if unmatchable is not None:
            places = places[~unmatchable]
        self.table: _Direct | _Hashed = _Direct.of(words, places) or _Hashed(words, places)

    def _words(self, keys: Batch) -> Words | None:
        if isinstance(keys, Tuples) != self.of_tuples or len(_parts(keys)) != len(self.codings):
            return None
        words: list[NDArray[Any]] = []
        for coding, part in zip(self.codings, _parts(keys), strict=True):
            if (more := coding.words(part)) is None:
                return None
            words += (word.view(np.int64) for word in more)
        return words

    def find(self, keys: Batch) -> Places | None:
        if (words := self._words(keys)) is None:
            return None
        places = self.table.find(words)
        for coding, part in zip(self.codings, _parts(keys), strict=True):
            if not coding.marks_missing and (missing := part.missing()) is not None:
                places[missing] = -1
        return places


class _Direct:
    """Integers that lie close together, as addresses in an array with -1 at both ends."""

    def __init__(self, values: NDArray[Any], places: Places, low: int, high: int) -> None:
        self.base = 0 if 0 < low <= high - low else low - 1  # 0 saves a subtraction
        self.slots = np.full(high - self.base + 2, -1, places.dtype)
        addresses = values - self.base if self.base else values
        self.slots[addresses] = places
        self.is_distinct = bool(
            (values[1:] > values[:-1]).all() or (self.slots.take(addresses) == places).all()
        )

    @staticmethod
    def of(words: Words, places: Places) -> _Direct | None:
        if len(words) > 1 or not len(places):
            return None
        values = words[0] if len(places) == len(words[0]) else words[0].take(places)
        low, high = int(values.min()), int(values.max())
        fits = high - low < max(8 * len(places), _DIRECT_BYTES // places.itemsize)
        return _Direct(values, places, low, high) if fits and low > -(1 << 63) else None

    def find(self, words: Words) -> Places:
        return self.slots.take(words[0] - self.base if self.base else words[0], mode="clip")


class _Hashed:
    """A hash table with one key in each slot. Keys that lose their slot go to a smaller table."""

    def __init__(self, words: Words, places: Places) -> None:
        self.words, self.is_distinct = words, True
        self.levels: list[tuple[Places, Mask]] = []
        """Each table's slots, and those of them for which keys competed."""
        ours = words if len(places) == len(words[0]) else [word.take(places) for word in words]
        for level in count():
            size = 1 << min(len(places).bit_length() + 3, max(len(places).bit_length() + 1, 17))
            slots, crowded = np.full(size, -1, places.dtype), np.zeros(size, np.bool_)
            addresses = _addresses(ours, level, size)
            slots[addresses] = places
            lost = np.flatnonzero(slots.take(addresses) != places)
            addresses, places, ours = addresses[lost], places[lost], [word[lost] for word in ours]
            crowded[addresses] = True
            self.levels.append((slots, crowded))
            self.is_distinct = not self._equal(ours, slots.take(addresses)).any()
            if not len(lost) or not self.is_distinct:
                break

    def _equal(self, words: Words, places: Places) -> Mask:
        indices = places.astype(np.intp)
        equal: Mask = self.words[0].take(indices) == words[0]
        for own, word in zip(self.words[1:], words[1:], strict=True):
            equal &= own.take(indices) == word
        return equal

    def find(self, words: Words, level: int = 0) -> Places:
        slots, crowded = self.levels[level]
        addresses = _addresses(words, level, len(slots))
        places = slots.take(addresses)
        wrong = np.flatnonzero(~self._equal(words, places) & (places >= 0))
        places[wrong] = -1
        if len(again := wrong[crowded.take(addresses.take(wrong))]):
            places[again] = self.find([word.take(again) for word in words], level + 1)
        return places


def _addresses(words: Words, level: int, size: int) -> Indices:
    """A slot among `size`, a power of two, for each key. Each `level` hashes differently."""
    factor = np.uint64(pow(_GOLDEN, level + 1, 1 << 64))
    mixed = words[0].view(np.uint64) * factor
    for word in words[1:]:
        mixed ^= mixed >> np.uint64(32)
        mixed ^= word.view(np.uint64)
        mixed *= factor
    mixed >>= np.uint64(65 - size.bit_length())
    return mixed.view(np.intp)
