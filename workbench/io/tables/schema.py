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
from typing import Any

from workbench.core.errors import UnknownFieldError, UsageError, brief
from workbench.expr.text import number
from workbench.io.tables import readings
from workbench.io.tables.readings import EMPTY, MARKERS, TEXT, TYPES, Reading, fits, kind_of

Types = type | Mapping[str, type | str] | None
Sample = Mapping[str, Collection[str]]

_ANY_NUMBER = (Reading(float, ".", declared=True), Reading(float, ",", declared=True))
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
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


@dataclass
class _Evidence:
    """What is known of one column in files of one dialect."""

    fitting: list[Reading]
    marks_unclear: bool
    """Whether nothing says if 1,234 is more than a thousand."""
    points_unclear: bool
    """Whether 1.234 may be more than a thousand, as decimal commas are usual in such files."""
    spoiled: tuple[Sequence[Reading], Sequence[str]] | None = None
    """The last readings to be ruled out, if the column is text, and the values that did it."""
    markers: set[str] = field(default_factory=set)

    def rivals(self, kind: type) -> list[Reading]:
        """The first reading as `kind`, with another if that fits too and means something else."""
        first, *_ = (reading for reading in self.fitting if reading.type is kind)
        other = None
        if first.spelling == "day first":
            other = replace(first, spelling="month first")
        elif self.marks_unclear and first.grouped and first.spelling == ".":
            other = Reading(float, ",")
        elif self.points_unclear and first == Reading(float, "."):
            has_points = Reading(float, ",") not in self.fitting
            other = Reading(float, ",", grouped=True) if has_points else None
        return [first, other] if other and other in self.fitting else [first]


class Schema:
    """The columns of a source. Files of one `dialect` are taken to spell values in one way.

    A column is judged when it is first asked about, since most runs read few.
    """

    def __init__(self, names: Sequence[str], typing: Typing) -> None:
        self.names, self.typing = names, typing
        self._dialects: dict[Hashable, tuple[Sample, str | None, str]] = {}
        self._judged: dict[str, dict[Hashable, _Evidence]] = {}
        for name in typing.types if isinstance(typing.types, Mapping) and names else ():
            if name not in names:
                raise UnknownFieldError(str(name), names)

    def begin(self, dialect: Hashable, sample: Sample, usual: str) -> str:
        """Add a dialect, and return the decimal mark that some of its columns show, if any.

        `usual` is the mark that such files mostly have, if there is one.
        """
        mark = self.typing.decimal or _decimal_mark(sample.values())
        self._dialects[dialect] = sample, mark, usual
        return mark or ""

    def _column(self, name: str) -> dict[Hashable, _Evidence]:
        if name not in self._judged:
            column = {}
            for dialect, (sample, mark, usual) in self._dialects.items():
                unclear = not (mark or usual), not mark and usual == ","
                column[dialect] = _Evidence(self._candidates(name, mark, usual), *unclear)
                self._rule_out(column[dialect], name, sample.get(name, ()))
            self._judged.setdefault(name, column)  # a preview's thread may have been first
        return self._judged[name]

    def _candidates(self, name: str, mark: str | None, usual: str) -> list[Reading]:
        point, comma = readings.numbers("."), readings.numbers(",")
        if self.typing.decimal:
            numbers = readings.numbers(self.typing.decimal)
        elif mark == ",":
            numbers = [point[0], *comma[1:], *point[2:]]
        elif mark is None and usual == ",":
            numbers = [point[0], point[2], *comma[2:], point[3]]
        else:
            numbers = [*point, *comma[2:]]
        typed = [Reading(bool), *numbers, *readings.dates(self.typing.day_first)]
        kind = self.typing.declared(name)
        if kind is None:
            return [EMPTY, *typed, TEXT]
        if isinstance(kind, str):
            timed = any(f"%{code}" in kind for code in "HIMSXcTR")
            return [Reading(datetime if timed else date, kind, declared=True)]
        if kind is str:
            return [TEXT]
        # A declared type has one spelling, so that the same records are rejected in every run.
        if kind in (int, float):
            return [Reading(kind, mark or ".", bool(mark) or usual == ".", declared=True)]
        fitting = (replace(r, declared=True, zoned=None) for r in typed if r.type is kind)
        return list(dict.fromkeys(fitting))

    def see(self, dialect: Hashable, name: str, values: Collection[str]) -> bool:
        """Rule out the readings that these values do not fit, and say whether there were any."""
        return self._rule_out(self._column(name)[dialect], name, values)

    def _rule_out(self, evidence: _Evidence, name: str, values: Collection[str]) -> bool:
        texts = list(dict.fromkeys(map(str.strip, values)))
        evidence.markers |= MARKERS.intersection(texts) - self.typing.missing.texts - {""}
        if len(evidence.fitting) == 1:
            return False
        texts = [text for text in texts if not self.typing.missing.covers(text)]
        before = evidence.fitting
        if self.typing.declared(name):
            counts = [sum(fits(reading, text) for text in texts) for reading in before]
            evidence.fitting = [r for r, n in zip(before, counts, strict=True) if n == max(counts)]
        else:
            evidence.fitting = _fitting(before, texts)
            if evidence.fitting == [TEXT]:
                evidence.spoiled = before, texts
        return evidence.fitting != before

    def _type(self, name: str) -> type:
        dialects = self._column(name).values()
        shared = set(TYPES).intersection(*({r.type for r in e.fitting} for e in dialects))
        return min(shared, key=TYPES.index)

    def _unclear(self, name: str) -> Reading | None:
        kind = self._type(name)
        found = (evidence.rivals(kind) for evidence in self._column(name).values())
        return next((rivals[0] for rivals in found if len(rivals) > 1), None)

    def rule(self, dialect: Hashable, name: str) -> Rule:
        kind = self._type(name)
        rivals = self._column(name)[dialect].rivals(kind)
        if kind is str:
            return Rule(TEXT, ())
        if self.typing.declared(name):
            if len(rivals) > 1:
                raise UsageError(
                    f"The dates in {name!r} could be day first or month first. "
                    "Pass day_first=True or day_first=False."
                )
            return Rule(rivals[0], (), strict=True)
        # With nothing else in its column, NA may be Namibia.
        as_text = kind is type(None) or self._unclear(name)
        return Rule(TEXT if as_text else rivals[0], tuple(rivals))

    def settled(self) -> bool:
        return all(self.typing.declared(n) or self._type(n) is str for n in self.names)

    def decisions(self) -> list[tuple[str, str]]:
        return [(f"column {name}", self._describe(name)) for name in self.names]

    def _describe(self, name: str) -> str:
        kind, dialects = self._type(name), list(self._column(name).values())
        markers = ", ".join(sorted({marker for e in dialects for marker in e.markers}))
        spoiler = next(filter(None, (_spoiler(*e.spoiled) for e in dialects if e.spoiled)), None)
        unclear = self._unclear(name)
        if unclear and unclear.type in (int, float):
            marks = "commas" if unclear.grouped else "points"
            words = f"text, because its {marks} may mark decimals or thousands (set decimal=)"
        elif unclear:
            words = "text, because day and month cannot be told apart (set day_first=)"
        elif spoiler and _is_amount(spoiler):
            words = f"text, because of {brief(spoiler)} (number() reads such cells)"
        elif spoiler:
            words = f"text, because of {brief(spoiler)} (see missing= and types=)"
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


def _spoiler(candidates: Sequence[Reading], texts: Sequence[str]) -> str | None:
    if EMPTY not in candidates:  # earlier values did fit
        return next(text for text in texts if not fits(candidates[0], text))
    some = texts[:20]
    if all(kind_of(text) is str for text in some):  # plainly text
        return texts[0] if _is_amount(texts[0]) else None
    best = max(candidates[:-1], key=lambda reading: sum(fits(reading, text) for text in some))
    odd = next(text for text in texts if not fits(best, text))
    mostly = 2 * sum(fits(best, text) for text in some) >= len(some)
    return odd if mostly or kind_of(odd) is not str or _is_amount(odd) else None


def _is_amount(text: str) -> bool:
    """Whether it is a number with a currency, a percent sign or an accountant's brackets."""
    try:
        return kind_of(text) is str and number(text) is not None
    except ValueError:
        return False


def _decimal_mark(columns: Iterable[Collection[str]]) -> str | None:
    """The mark that most columns of numbers plainly use."""
    votes = Counter[str]()
    for values in columns:
        if "." not in (joined := "".join(values)) and "," not in joined:
            continue
        texts = list(dict.fromkeys(map(str.strip, values)))[:100]
        mark = next(filter(None, map(readings.decimal_mark, texts)), None)
        if mark and 2 * sum(kind_of(text) is float for text in texts[:20]) >= len(texts[:20]):
            votes[mark] += 1
    return None if votes["."] == votes[","] else votes.most_common(1)[0][0]
