"""The new fields that can be made without typing an expression."""

from __future__ import annotations

from workbench.builder.model import conditions
from workbench.builder.model.holes import Names
from workbench.builder.model.templates import BLANK, Hole, Template

_DATE, _TEXT = Hole("Date", "field", suits=("date", "time")), Hole("Text", "field", suits=("text",))
_SIGNS = {"plus": "+", "minus": "-", "times": "*", "divided by": "/"}
_PARTS = {
    **{name: f".{name}" for name in ("year", "month", "day", "hour", "minute")},
    "date": ".date()",
    "weekday": ".strftime('%A')",
    "weekday, Monday as 1": ".isoweekday()",
    "week of the year": ".isocalendar().week",
    "year and month": ".strftime('%Y-%m')",
}
_SPANS = ("month", "week", "day", "quarter", "year", "hour", "15min", "5min", "minute")
_UNITS = {
    "days": ".days",
    "hours": ".total_seconds() / 3600",
    "minutes": ".total_seconds() / 60",
    "seconds": ".total_seconds()",
}
_CHANGES = {
    "trimmed": "strip()",
    "trimmed, in lower case": "strip().lower()",
    "in lower case": "lower()",
    "in upper case": "upper()",
    "With Capitals": "title()",
}
_MARKS = {"1,234.50": "", "1.234,50": ", decimal=','"}
TIME_FORMATS = {
    "2024-12-31 23:59": None,
    "31/12/2024": "%d/%m/%Y",
    "12/31/2024": "%m/%d/%Y",
    "31.12.2024": "%d.%m.%Y",
    "31/12/2024 23:59": "%d/%m/%Y %H:%M",
    "12/31/2024 23:59": "%m/%d/%Y %H:%M",
    "31 Dec 2024": "%d %b %Y",
    "Dec 31, 2024": "%b %d, %Y",
    "31 December 2024": "%d %B %Y",
    "December 31, 2024": "%B %d, %Y",
}


def time_code(form: str | None) -> str:
    return f", {form!r}" if form else ""


_TIMES = {example: time_code(form) for example, form in TIME_FORMATS.items()}
IF_THEN_ELSE = Template(
    "if, then, else",
    "{1} if {0} else {2}",
    [Hole("If", "test"), Hole("Then", "operand"), Hole("Else", "operand")],
)
DATE_PART = Template("a date's part", "{0}{1}", [_DATE, Hole("Part", "choice", _PARTS)])
BUCKET = Template(
    "a date's bucket",
    "bucket({0}, {1})",
    [_DATE, Hole("Start of its", "choice", {span: repr(span) for span in _SPANS})],
)
FORMULAS = (
    Template(
        "arithmetic",
        "{0} {1} {2}",
        [Hole("Number", "term"), Hole("Operation", "choice", _SIGNS), Hole("Other", "term")],
    ),
    Template("a percentage", "100 * {0} / {1}", [Hole("Part", "term"), Hole("Whole", "term")]),
    Template("rounded", "round({0}, {1})", [Hole("Number", "term"), Hole("Decimals", "term")]),
    Template(
        "a number's band", "{0} // {1} * {1}", [Hole("Number", "term"), Hole("Width", "term")]
    ),
    IF_THEN_ELSE,
    DATE_PART,
    BUCKET,
    Template(
        "time between dates",
        "({1} - {0}){2}",
        [_DATE._replace(label="From"), _DATE._replace(label="To"), Hole("In", "choice", _UNITS)],
    ),
    Template("text, tidied", "{0}.{1}", [_TEXT, Hole("Made", "choice", _CHANGES)]),
    Template("text's first letters", "{0}[:{1}]", [_TEXT, Hole("Letters", "term")]),
    Template("text's last letters", "{0}[-{1}:]", [_TEXT, Hole("Letters", "term")]),
    Template("text before", "{0}.partition({1})[0]", [_TEXT, Hole("The first", "text")]),
    Template("text after", "{0}.partition({1})[2]", [_TEXT, Hole("The first", "text")]),
    Template("text without", "{0}.replace({1}, '')", [_TEXT, Hole("Remove", "text")]),
    Template(
        "text, replaced",
        "{0}.replace({1}, {2})",
        [_TEXT, Hole("Find", "text"), Hole("Put", "text")],
    ),
    Template(
        "texts, joined",
        "{0} + {1} + {2}",
        [_TEXT, Hole("Between", "text"), _TEXT._replace(label="Other text")],
    ),
    Template("text's length", "len({0})", [_TEXT]),
    Template("text as a number", "number({0}{1})", [_TEXT, Hole("Written like", "choice", _MARKS)]),
    Template("text as a date", "to_time({0}{1})", [_TEXT, Hole("Written like", "choice", _TIMES)]),
)


def read(formula: Template, text: str, names: Names) -> list[str] | None:
    """The code in each of its boxes, if they can show `text`."""
    parts = formula.read(text)
    for hole, code in zip(formula.holes, parts or (), strict=False):
        if hole.kind == "test":
            if conditions.read(code, names) is None:
                return None
        elif hole.kind not in ("field", "choice") and names.typed(code, hole.kind) is None:
            return None
    return parts


def name_for(text: str) -> str:
    """A name for a date's part or bucket; none for anything else.

    >>> name_for("`paid on`.year"), name_for("bucket(at, 'week')"), name_for("a + b")
    ('paid on year', 'at week', '')
    """
    for formula in (DATE_PART, BUCKET):
        if (parts := formula.read(text)) and parts[0] != BLANK:
            words = next(k for k, code in formula.holes[1].choices.items() if code == parts[1])
            return f"{parts[0].strip('`')} {words.partition(',')[0]}"
    return ""


def formula_of(text: str, names: Names) -> Template | None:
    """The one that says most about `text`: any product is arithmetic, but some are percentages."""
    fitting = (formula for formula in FORMULAS if read(formula, text, names))
    return max(fitting, key=lambda formula: len(formula.filled(formula.blanks)), default=None)
