"""The ways in which a column's text can be read, from the narrowest to the widest."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from typing import Any

from workbench.expr.text import number

MARKERS = frozenset(
    spelling
    for marker in ("NA", "N/A", "NaN", "NaT", "Null", "None", "Nil", "<NA>", "\\N", "-", "?", ".")
    for spelling in (marker, marker.lower(), marker.upper())
) | {
    "",
    "--",
    "---",
    "–",
    "—",
    "..",
    "...",
    "…",
    ":",
    "*",
    "**",
    "***",
    "****",
    "#N/A",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NUM!",
    "#NAME?",
    "#NULL!",
}
"""What stands for a missing value in a column that is not text."""

TYPES = (type(None), bool, int, float, date, datetime, str)

_BOOLEANS = {"true": True, "false": False}
_DECLARED_BOOLEANS = _BOOLEANS | {"yes": True, "no": False, "y": True, "n": False}
_DECLARED_BOOLEANS |= {"t": True, "f": False, "1": True, "0": False}
CODE = re.compile(r"0[0-9]+|\+[0-9]{8,}")  # postcodes and telephone numbers
_PART_NUMBER = re.compile(r"(?![0-9]e[1-9][0-9]?$)[0-9]+(?:[eE][0-9]+)?")  # 1e6 is a number
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋", "0123456789.,-+")
_AMOUNT = re.compile(
    r"(?=.*[$¢-¥₠-⃀%)])\(?[-+−]?[$¢-¥₠-⃀]?\s*[-+−(]?\d[\d.,\s]*[$¢-¥₠-⃀%]?\)?", re.DOTALL
)
_DIGIT = re.compile(r"\d")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_TIME = (
    r"(?:(?:T|,? +|:)(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_YEAR = r"(?P<y>\d{4}|\d\d)"
# Two digits after points are no year unless all are padded: 1.2.10 is a version.
_NOT_VERSION = r"(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_UNAMBIGUOUS = (
    r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?)(?P=s)(?P<d>\d\d?)",
    _WEEKDAY + _DAY + r"\.?[-/ ]?(?P<m>[a-z]{3,9})\.?,?[-/ ]?" + _YEAR,
    _WEEKDAY + r"(?P<m>[a-z]{3,9})\.?[- ]" + _DAY + r",?[- ]" + _YEAR,
)
_ORDERS = {
    "": (),
    "day first": (_NOT_VERSION + r"(?P<d>\d\d?)(?P<s>[-/.])(?P<m>\d\d?)(?P=s)" + _YEAR,),
    "month first": (r"(?P<m>\d\d?)(?P<s>[-/])(?P<d>\d\d?)(?P=s)" + _YEAR,),
}
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?)?", re.ASCII
)


@dataclass(frozen=True)
class Reading:
    """One type in one spelling."""

    type: type
    spelling: str = ""
    """For numbers the decimal mark; for dates the order of day and month, or a format."""
    grouped: bool = False
    """Whether numbers may have marks between thousands."""
    zoned: bool | None = False
    """Whether times have a zone; `None` for either."""
    declared: bool = False
    """The user named the type, so `007` is 7 and `$5` is 5."""

    def parser(self) -> Callable[[str], Any]:
        """Turns stripped text into a value, or raises `ValueError`."""
        return _parser(self)

    def __str__(self) -> str:
        details = []
        if self.type in (int, float):
            details += ["decimal comma"] * (self.type is float and self.spelling == ",")
            details += ["thousands marked"] * (self.grouped and not self.declared)
        elif self.spelling:
            details.append(self.spelling)
        name = {"NoneType": "empty", "str": "text"}.get(self.type.__name__, self.type.__name__)
        return f"{name} ({', '.join(details)})" if details else name


EMPTY, TEXT = Reading(type(None)), Reading(str)
PART_NUMBERS = Reading(object)
"""Digits, with or without an E inside. While it fits a column, nothing shows 12E3 to be 12000."""


def numbers(mark: str) -> list[Reading]:
    return [Reading(kind, mark, grouped) for kind in (int, float) for grouped in (False, True)]


def dates(day_first: bool | None) -> list[Reading]:
    orders = ["", *(["day first"] * (day_first is not False)), *(["month first"] * (not day_first))]
    kinds = ((date, False), (datetime, False), (datetime, True))
    return [Reading(kind, order, zoned=zoned) for kind, zoned in kinds for order in orders]


@cache
def _parser(reading: Reading) -> Callable[[str], Any]:
    if reading.type in (int, float):
        return _number_parser(reading)
    if reading.type in (date, datetime):
        return _date_parser(reading)
    if reading.type is str:
        return str
    if reading == PART_NUMBERS:
        return _part_number
    known = {} if reading == EMPTY else _DECLARED_BOOLEANS if reading.declared else _BOOLEANS

    def parse(text: str) -> bool:
        if text.lower() not in known:
            raise ValueError(text)
        return known[text.lower()]

    return parse


def _part_number(text: str) -> str:
    if not _PART_NUMBER.fullmatch(text):
        raise ValueError(text)
    return text


def is_amount(text: str) -> bool:
    """Whether it is a number with a currency, a percent sign or an accountant's brackets."""
    return bool(_AMOUNT.fullmatch(text))


def _number_parser(reading: Reading) -> Callable[[str], int | float]:
    mark, other = (",", ".") if reading.spelling == "," else (".", ",")
    whole, point = "[0-9]+", re.escape(mark)
    if reading.grouped:
        groups = f"[{other} \u00a0\u202f'’]"
        lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if other == "," else ""
        # 192.168.100.200 is an address.
        whole = rf"(?!(?:[12]?\d?\d\.){{3}}[12]\d\d$)[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+"
        whole = f"(?:{whole}{lakhs}|[0-9]+)"
    if reading.type is float:
        body = rf"(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:e[-+]?[0-9]+)?|inf(?:inity)?"
    else:
        body = whole + (f"(?:{point}0*)?" if reading.declared else "")
    matches = re.compile(f"[-+−]?(?:{body})", re.IGNORECASE).fullmatch
    plain = str.maketrans(f"−{mark}", "-.", f"{other} \u00a0\u202f'’")

    def parse(text: str) -> int | float:
        text = text if text.isascii() else text.translate(_FULL_WIDTH)
        if not matches(text):
            if reading.declared and is_amount(text) and (reading.grouped or other not in text):
                amount = number(text, mark)
                if amount is not None and (reading.type is float or amount == int(amount)):
                    return reading.type(amount)  # type: ignore[no-any-return]
            raise ValueError(text)
        if not reading.declared and CODE.fullmatch(text):
            raise ValueError(text)
        digits = text.translate(plain)
        if reading.type is int:
            return int(digits.partition(".")[0])
        value = float(digits)
        if abs(value) >= 2**53 and not reading.declared:
            rounded = digits.lstrip("+-").isdigit() and int(digits) != value
            if rounded or (abs(value) == float("inf") and digits[-1].isdigit()):
                raise ValueError(text)
        return value

    return parse


def _date_parser(reading: Reading) -> Callable[[str], date]:
    if "%" in reading.spelling:
        if reading.type is date:
            return lambda text: datetime.strptime(text, reading.spelling).date()
        return lambda text: datetime.strptime(text, reading.spelling)
    spellings = (*_ORDERS[reading.spelling], *_UNAMBIGUOUS)
    time = _TIME if reading.type is datetime else ""
    patterns = [re.compile(spelling + time, re.IGNORECASE | re.ASCII) for spelling in spellings]

    def parse(text: str) -> date:
        if not _ISO.fullmatch(text):
            match = next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)
            if match is None:
                raise ValueError(text)
            text = _as_iso(match.groupdict(""), reading.declared)
        if reading.type is date:
            return date.fromisoformat(text)
        moment = datetime.fromisoformat(text)
        if reading.zoned is (moment.tzinfo is None):
            raise ValueError(text)
        return moment

    return parse


def _as_iso(parts: dict[str, str], may_round: bool) -> str:
    year, month = int(parts["y"]), _MONTH_NUMBERS.get(parts["m"].lower()) or int(parts["m"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900
    day = f"{year:04}-{month:02}-{int(parts['d']):02}"
    if not parts.get("H"):
        return day
    hour, half, zone = int(parts["H"]), parts["half"].upper(), parts["zone"].upper()
    if (half and hour > 12) or (parts["f"][6:].strip("0") and not may_round):
        raise ValueError(parts)
    if half:
        hour = hour % 12 + 12 * (half == "PM")
    zone = "Z" if zone.isalpha() else zone
    return f"{day}T{hour:02}:{parts['M']}:{parts['S'] or '00'}.{parts['f'] or '0'}{zone}"


def fits(reading: Reading, *texts: str) -> bool:
    parse = _parser(reading)
    try:
        for text in texts:
            parse(text)
    except ValueError:
        return False
    return True


_POINT, _COMMA = Reading(float, ".", True), Reading(float, ",", True)
_ANY_DATE = [Reading(datetime, order, zoned=None) for order in ("day first", "month first")]


def kind_of(text: str) -> type:
    """What one stripped cell looks like: `NoneType`, `bool`, `float`, `date` or `str`."""
    if text in MARKERS:
        return type(None)
    if text.lower() in _BOOLEANS:
        return bool
    if not _DIGIT.search(text, 0, 16):
        return str
    if text.isdigit() or fits(_POINT, text) or fits(_COMMA, text):
        return float
    return date if any(fits(reading, text) for reading in _ANY_DATE) else str


def decimal_mark(text: str) -> str | None:
    """The decimal mark of a number that can be read in only one way."""
    if "," not in text and "." not in text:
        return None
    point, comma = fits(_POINT, text), fits(_COMMA, text)
    return None if point == comma else "." if point else ","
