"""Each column's type, as the narrowest reading that no value has ruled out.

Ruling out commutes, so the types at the end of a run do not depend on which split met what first.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from workbench.core.errors import Fix, UnknownFieldError, UsageError, brief
from workbench.expr.types import FieldType
from workbench.io.tables import readings
from workbench.io.tables.readings import EMPTY, MARKERS, TEXT, TYPES, Reading, fits, kind_of

Types = type | Mapping[str, type | str] | None
Sample = Mapping[str, Collection[str]]

_ANY_NUMBER = (Reading(float, ".", declared=True), Reading(float, ",", declared=True))
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_CELLS_KEPT = 500
_DATE_FIXES = (
    Fix("Day first", options={"day_first": True}),
    Fix("Month first", options={"day_first": False}),
)
_NUMBER_FIXES = (
    Fix("Decimal point", options={"decimal": "."}),
    Fix("Decimal comma", options={"decimal": ","}),
)
_DECLARABLE = {kind.__name__: kind for kind in TYPES[1:]}


@dataclass(frozen=True)
class Missing:
    """The values that `missing=` names."""

    texts: frozenset[str] = frozenset()

    @cached_property
    def numbers(self) -> frozenset[float]:
        return frozenset(n for text in self.texts if (n := _number(text)) is not None)

    def covers(self, text: str) -> bool:
        """Whether a stripped cell is missing, in a column that is not text."""
        if text in MARKERS or text in self.texts:
            return True
        return bool(self.numbers) and _number(text) in self.numbers


def _number(text: str) -> float | None:
    if text.lstrip("-").isdecimal() and len(text) < 100 and "--" not in text:
        return int(text)  # exactly, however long
    if readings.is_amount(text):
        return None
    return next((r.parser()(text) for r in _ANY_NUMBER if fits(r, text)), None)


@dataclass(frozen=True)
class Typing:
    """The options that say what a table's cells mean."""

    types: Types = None
    missing: Missing = Missing()
    decimal: str | None = None
    day_first: bool | None = None

    @staticmethod
    def checked(types: Any, missing: Any, decimal: Any, day_first: bool | None) -> Typing:
        if decimal not in (None, ".", ","):
            raise UsageError(f"decimal must be '.' or ',', not {brief(decimal)}.")
        if isinstance(types, Mapping):
            types = {name: _declared(kind) for name, kind in types.items()}
        elif types is not None:
            types = _declared(types)
        if missing is None or isinstance(missing, str | int | float):
            missing = [] if missing is None else [missing]
        if not isinstance(missing, list | tuple | set | frozenset):
            raise UsageError(f"missing must be a value or a list of values, not {brief(missing)}.")
        return Typing(types, Missing(frozenset(map(str, missing))), decimal, day_first)

    def declared(self, name: str) -> type | str | None:
        return self.types.get(name) if isinstance(self.types, Mapping) else self.types


def _declared(kind: Any) -> type | str:
    if isinstance(kind, str) and ("%" in kind or kind in _DECLARABLE):
        return _DECLARABLE.get(kind, kind)
    if isinstance(kind, type) and kind in _DECLARABLE.values():
        return kind
    raise UsageError(
        "A type must be int, float, bool, str, datetime.date, datetime.datetime "
        f"or a date format like '%d/%m/%Y', not {brief(kind)}."
    )


@dataclass(frozen=True)
class Rule:
    """How a worker reads one column."""

    reading: Reading
    assumed: tuple[Reading, ...]
    """If a value does not fit one of these, the column must be decided again."""
    strict: bool = False
    """Whether a record whose value does not fit is rejected."""


class Spoiled(NamedTuple):
    """Why a column that mostly holds numbers or dates is text."""

    reading: Reading
    """The one that most cells fit."""
    odd: Sequence[str]
    """The cells seen that do not fit it."""
    others: type
    """The column's type without those."""
    fixes: tuple[Fix, ...] = ()
    """If the cells that do not fit can be read in two ways: the options that decide."""

    def is_stray(self, text: str) -> bool:
        """For a cell that does not fit: 2.5 among integers is none."""
        usual = float if self.reading.type in (int, float) else date
        return bool(self.fixes) or text in self.odd or kind_of(text) is not usual


@dataclass
class _Evidence:
    """What is known of one column in files of one dialect."""

    fitting: list[Reading]
    marks_unclear: bool
    """Whether nothing says if 1,234 is more than a thousand."""
    points_unclear: bool
    """Whether 1.234 may be more than a thousand, as decimal commas are usual in such files."""
    candidates: Sequence[Reading] = ()
    """What `fitting` was at first."""
    seen: Counter[str] = field(default_factory=Counter)
    """The first cells that are not missing, and some that ruled a reading out."""
    markers: set[str] = field(default_factory=set)

    def rivals(self, kind: type) -> list[Reading]:
        """The first reading as `kind`, with another if that fits too and means something else."""
        first, *_ = (reading for reading in self.fitting if reading.type is kind)
        other = None
        whole = any(reading.type is int for reading in self.fitting)
        if kind is float and not whole and readings.PART_NUMBERS in self.fitting:
            other = readings.PART_NUMBERS
        elif first.spelling == "day first":
            other = replace(first, spelling="month first")
        elif self.marks_unclear and first.grouped and first.spelling == ".":
            other = Reading(float, ",")
        elif self.points_unclear and first == Reading(float, "."):
            has_points = Reading(float, ",") not in self.fitting
            other = Reading(float, ",", grouped=True) if has_points else None
        return [first, other] if other and other in self.fitting else [first]

    def spoiled(self) -> Spoiled | None:
        """If the column is text, though half its cells or half its values fit another reading."""
        if self.fitting != [TEXT] or all(kind_of(text) is str for text in islice(self.seen, 50)):
            return None
        misfits = {r: [t for t in self.seen if not fits(r, t)] for r in self.candidates[1:-1]}
        if not misfits:
            return None
        best, odd = min(misfits.items(), key=lambda item: self.count(item[1]))
        mostly = 2 * self.count(odd) <= self.seen.total() or 2 * len(odd) <= len(self.seen)
        return Spoiled(best, odd, best.type) if odd and mostly else None

    def marked_numbers(self) -> Reading | None:
        """If `types=` would read the column as numbers, the reading that its $5 or 1E5 misfits."""
        if readings.PART_NUMBERS in self.fitting:
            few = 2 * self.count(filter(str.isdigit, self.seen)) > self.seen.total()
            return Reading(int, ".") if few and self.fitting[-2].type is float else None
        if not (amounts := self.count(filter(readings.is_amount, self.seen))):
            return None
        plain = self.count(text for text in self.seen if kind_of(text) is float)
        mostly = 2 * (amounts + plain) > self.seen.total()
        return Reading(float, ".", grouped=True) if mostly else None

    def count(self, texts: Iterable[str]) -> int:
        return sum(self.seen[text] for text in texts)


class Schema:
    """The columns of a source. Files of one `dialect` are taken to spell values in one way.

    A column is judged when it is first asked about, since most runs read few.
    """

    def __init__(self, names: Sequence[str], typing: Typing) -> None:
        self.names, self.typing = names, typing
        self._dialects: dict[Hashable, tuple[Sample, str | None, str]] = {}
        self._judged: dict[str, dict[Hashable, _Evidence]] = {}
        self._proved: set[str] = set()
        self.field_types: dict[str, FieldType] = {}
        """Kept for `FieldTypes` until a column is revised or proved."""
        for name in typing.types if isinstance(typing.types, Mapping) and names else ():
            if name not in names:
                raise UnknownFieldError(str(name), names)

    def begin(self, dialect: Hashable, sample: Sample, usual: str, mark: str | None) -> None:
        """Add a dialect. `usual` is the decimal mark of most such files, and `mark` of these."""
        self._dialects[dialect] = sample, self.typing.decimal or mark, usual

    @property
    def decimal_mark(self) -> str | None:
        """The mark that the files' numbers use, or else that is usual with their delimiter."""
        marks = {mark or usual for _, mark, usual in self._dialects.values()}
        return (marks.pop() or None) if len(marks) == 1 else None

    def _column(self, name: str) -> dict[Hashable, _Evidence]:
        if name not in self._judged:
            column = {}
            for dialect, (sample, mark, usual) in self._dialects.items():
                unclear = not (mark or usual), not mark and usual == ","
                candidates = self._candidates(name, mark, usual, sample.get(name, ()))
                column[dialect] = _Evidence(candidates, *unclear, candidates)
                self._rule_out(column[dialect], name, sample.get(name, ()))
            self._judged.setdefault(name, column)  # a preview's thread may have been first
        return self._judged[name]

    def _candidates(
        self, name: str, mark: str | None, usual: str, cells: Collection[str]
    ) -> list[Reading]:
        point, comma = readings.numbers("."), readings.numbers(",")
        if self.typing.decimal or mark == ".":
            numbers = readings.numbers(self.typing.decimal or ".")
        elif mark == ",":
            numbers = [point[0], *comma[1:], *point[2:]]
        elif mark is None and usual == ",":
            numbers = [point[0], point[2], *comma[2:], point[3]]
        else:
            numbers = [*point, *comma[2:]]
        typed = [Reading(bool), *numbers, *readings.dates(self.typing.day_first)]
        kind = self.typing.declared(name)
        if kind is None:
            return [EMPTY, *typed[:2], readings.PART_NUMBERS, *typed[2:], TEXT]
        if isinstance(kind, str):
            timed = any(f"%{code}" in kind for code in "HIMSXcTR")
            return [Reading(datetime if timed else date, kind, declared=True)]
        if kind is str:
            return [TEXT]
        # A declared type has one spelling, so that the same records are rejected in every run.
        if kind in (int, float):
            amounts = [re.sub(r"[^\d.,]", "", c) for c in cells if readings.is_amount(c.strip())]
            mark = mark or decimal_mark([amounts], "")
            spelling = mark or (usual if amounts else "") or "."
            return [Reading(kind, spelling, bool(mark) or usual == ".", declared=True)]
        fitting = (replace(r, declared=True, zoned=None) for r in typed if r.type is kind)
        return list(dict.fromkeys(fitting))

    def see(self, dialect: Hashable, name: str, values: Collection[str]) -> bool:
        """Rule out the readings that these values do not fit, and say whether there were any."""
        self.field_types.pop(name, None)
        return self._rule_out(self._column(name)[dialect], name, values)

    def prove(self, names: Iterable[str]) -> None:
        """Note that every cell of these columns has been seen to fit."""
        for name in set(names) - self._proved:
            self._proved.add(name)
            self.field_types.pop(name, None)

    def _rule_out(self, evidence: _Evidence, name: str, values: Collection[str]) -> bool:
        cells = list(map(str.strip, values))
        texts = list(dict.fromkeys(cells))
        evidence.markers |= MARKERS.intersection(texts) - self.typing.missing.texts - {""}
        if len(evidence.fitting) == 1:
            return False
        covers = self.typing.missing.covers
        texts = [text for text in texts if not covers(text)]
        before = evidence.fitting
        if self.typing.declared(name):
            counts = [sum(fits(reading, text) for text in texts) for reading in before]
            evidence.fitting = [r for r, n in zip(before, counts, strict=True) if n == max(counts)]
        else:
            evidence.fitting = _fitting(before, texts)
            evidence.seen.update(islice(filter(set(texts).__contains__, cells), _CELLS_KEPT))
            for lost in (r for r in before[:-1] if r not in evidence.fitting):
                evidence.seen.setdefault(next(text for text in texts if not fits(lost, text)), 1)
        return evidence.fitting != before

    def _type(self, name: str) -> type:
        dialects = self._column(name).values()
        shared = set(TYPES).intersection(*({r.type for r in e.fitting} for e in dialects))
        return min(shared, key=TYPES.index)

    def _unclear(self, name: str) -> list[Reading] | None:
        """Two readings that fit a column and mean different things."""
        kind = self._type(name)
        found = (evidence.rivals(kind) for evidence in self._column(name).values())
        return next((rivals for rivals in found if len(rivals) > 1), None)

    def rule(self, dialect: Hashable, name: str) -> Rule:
        kind = self._type(name)
        rivals = self._column(name)[dialect].rivals(kind)
        if kind is str:
            return Rule(TEXT, ())
        if self.typing.declared(name):
            if len(rivals) > 1:
                error = UsageError(
                    f"The dates in {name!r} could be day first or month first. "
                    "Pass day_first=True or day_first=False."
                )
                error.fixes = _DATE_FIXES
                raise error
            return Rule(rivals[0], (), strict=True)
        # With nothing else in its column, NA may be Namibia.
        as_text = kind is type(None) or self._unclear(name)
        return Rule(TEXT if as_text else rivals[0], tuple(rivals))

    def is_certain(self, name: str) -> bool:
        return bool(name in self._proved or self.typing.declared(name) or self._type(name) is str)

    def settled(self) -> bool:
        return all(map(self.is_certain, self.names))

    def spoiled(self, name: str) -> Spoiled | None:
        """If a few stray cells keep numbers or dates as text. Codes like 007 are not stray."""
        if (unclear := self._unclear(name)) and readings.PART_NUMBERS not in unclear:
            first = unclear[0]
            if first.type in (int, float):
                return Spoiled(Reading(int, "."), (), first.type, _NUMBER_FIXES)
            return Spoiled(replace(first, spelling=""), (), first.type, _DATE_FIXES)
        for evidence in self._column(name).values():
            if (unclear or self._type(name) is str) and (plain := evidence.marked_numbers()):
                return Spoiled(plain, (), float, self._type_fixes(name))
            if (found := evidence.spoiled()) and found.reading.type not in (bool, object):
                shapes = {re.sub(r"[\d.,]", "", text) for text in found.odd}
                few = len(shapes) <= 5 or 5 * evidence.count(found.odd) <= evidence.seen.total()
                codes = any(text.isdigit() or readings.CODE.fullmatch(text) for text in found.odd)
                return found if few and not codes else None
        return None

    def _type_fixes(self, name: str) -> tuple[Fix, ...]:
        others = self.typing.types if isinstance(self.typing.types, Mapping) else {}
        return tuple(
            Fix(f"Read {name} as {words}", options={"types": {**others, name: kind}})
            for words, kind in (("numbers", "float"), ("text", "str"))
        )

    def type_and_reason(self, name: str) -> tuple[type, str]:
        """The type of a column's values, and words to follow "It has that type because"."""
        kind = self._type(name)
        if self.typing.declared(name):
            return kind, "its type is declared"
        if reason := self._why_text(name):
            return str, reason
        if kind is type(None):
            if any(evidence.markers for evidence in self._column(name).values()):
                return str, "its cells hold only words like NA"
            return object, "its cells are empty"
        words = {str: "words", bool: "true and false", int: "whole numbers", float: "numbers"}
        return kind, f"its cells hold {words.get(kind, f'{kind.__name__}s')}"

    def _why_text(self, name: str) -> str | None:
        """Where a column that is text may have been meant as something else."""
        if unclear := self._unclear(name):
            if readings.PART_NUMBERS in unclear:
                return "cells like 12E3 may be codes or numbers (set types=)"
            if unclear[0].type in (int, float):
                marks = "commas" if unclear[0].grouped else "points"
                return f"its {marks} may mark decimals or thousands (set decimal=)"
            return "day and month cannot be told apart (set day_first=)"
        for evidence in self._column(name).values():
            first, spoiled = next(iter(evidence.seen), ""), evidence.spoiled()
            cell = spoiled.odd[0] if spoiled else first
            if readings.is_amount(cell):
                return f"it holds {brief(cell)} (number() reads such cells)"
            if spoiled or (evidence.fitting == [TEXT] and kind_of(cell) in (float, date)):
                return f"it holds {brief(cell)} (see missing= and types=)"
        return None

    def decisions(self) -> list[tuple[str, str]]:
        return [(f"column {name}", self._describe(name)) for name in self.names]

    def _describe(self, name: str) -> str:
        kind, dialects = self._type(name), list(self._column(name).values())
        markers = ", ".join(sorted({marker for e in dialects for marker in e.markers}))
        if reason := self._why_text(name):
            words = f"text, because {reason.replace('it holds', 'of', 1)}"
        elif kind is type(None) and markers:
            words = "text"
        else:
            words = " or ".join(dict.fromkeys(str(e.rivals(kind)[0]) for e in dialects))
        if not markers:
            return words
        if words.startswith("text"):
            return f"{words}; {markers} kept as text (missing= would make it missing)"
        return f"{words}; {markers} read as missing"


def _fitting(candidates: Sequence[Reading], texts: Sequence[str]) -> list[Reading]:
    # Every reading of numbers takes a short plain integer, so one of those speaks for all.
    plain = list(filter(_PLAIN_INTEGER.fullmatch, texts))
    telling = [*plain[:1], *set(texts).difference(plain)]
    return [r for r in candidates if r is TEXT or fits(r, *telling)]


def decimal_mark(columns: Iterable[Collection[str]], usual: str) -> str | None:
    """The mark that most columns of numbers plainly use. Beside 2.5, 1,3 may be a list."""
    votes, bare_points, both_marks = Counter[str](), False, False
    for values in columns:
        if "." not in (joined := "".join(values)) and "," not in joined:
            continue
        texts = list(dict.fromkeys(map(str.strip, values)))[:100]
        numbers = [text for text in texts[:20] if kind_of(text) is float]
        if 2 * len(numbers) >= len(texts[:20]):
            votes[next(filter(None, map(readings.decimal_mark, texts)), "")] += 1
            bare_points |= "," not in joined
            both_marks |= any("." in text and "," in text for text in numbers)
    del votes[""]
    if usual == "." and (votes["."] or (votes[","] and bare_points and not both_marks)):
        return "."
    if not usual and votes["."] == votes[","] > 0:
        return "."
    return None if votes["."] == votes[","] else votes.most_common(1)[0][0]
