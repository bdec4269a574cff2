"""The steps that a column suggests."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.builder.model.columns import Column, Profile
from workbench.builder.model.fields import Field
from workbench.builder.model.formulas import TIME_FORMATS, time_code
from workbench.builder.model.steps import Step, Steps, make
from workbench.core.errors import WorkbenchError
from workbench.core.wording import show
from workbench.expr.text import number
from workbench.expr.times import to_time
from workbench.io.tables.field_types import FieldTypes
from workbench.plan.nodes import Node, Read, upstream

MAX_PARTS = 12
_ON_FIELDS = ("assign", "drop", "rename", "fill_missing", "split", "unpivot", "join", "join_asof")
_DELIMITERS = ("\t", " | ", "|", "; ", ";", ", ", " - ", ",", "/", "@", "_", "-", " ")


def suggestions(field: Field, found: Profile) -> dict[str, Steps]:
    """The usual next steps for one column."""
    column, name, term = field.column, field.argument, field.expression
    keys = () if column.kind == "record" else (name,)
    offers: dict[str, Steps] = {
        "Filter": (make("Pipe.filter", _test(field, found)),),
        "Count by this": _counted(*keys),
    }
    if field.kind in ("date", "time"):
        for span in ("month", "day", "hour")[: 2 + (field.kind == "time")]:
            start = f"bucket({term}, {span!r})" + ".date()" * (
                field.kind == "time" and span != "hour"
            )
            offers[f"Count by {span}"] = _counted(**{span: start})
    offers |= {
        "Sort up": (make("Pipe.sort_by", name),),
        "Sort down": (make("Pipe.sort_by", name, descending=True),),
        "Drop missing": (make("Pipe.drop_missing", name),),
    }
    if field.kind == "number":
        kinds = ("count", "sum", "mean", "min", "max")
        offers["Summarise"] = (
            make("Pipe.aggregate", **{k: make(f"agg.{k}", name) for k in kinds}),
        )
    if field.kind == "text":
        offers["Split into words"] = (make("Pipe.flat_map", f"words({term})"),)
    if field.kind == "text" and column.kind == "record":  # lines have to be a field to be split
        offers |= {t: (make("Pipe.select", line="_"), s) for t, s in _splits("line", field.present)}
    if column.kind == "field" and isinstance(column.key, str):
        offers |= {title: (step,) for title, step in _cleaning(field, found)}
        if found.type == "list":
            offers["Explode"] = (make("Pipe.explode", name),)
        if found.type == "record":
            offers["Unnest"] = (make("Pipe.unnest", name),)
        offers["Rename"] = (make("Pipe.rename", {name: name}),)
        offers["Drop field"] = (make("Pipe.drop", name),)
    return offers


def _counted(*keys: str, **named: str) -> Steps:
    return make("Pipe.group_by", *keys, **named), Step("Grouped.count")


def _test(field: Field, found: Profile) -> str:
    term = field.expression
    if field.kind in ("date", "time") and field.present:
        days = sorted(value.isoformat()[:10] for value in field.present)
        return f"{days[0]!r} <= {term}{'.date()' * (field.kind == 'time')} <= {days[-1]!r}"
    if field.kind == "number" and found.common is not None:
        return f"{term} >= {found.common}"
    if isinstance(found.common, str | bool):
        return f"{term} == {found.common!r}"
    return f"{term} is not None"


def _assigning(name: str, code: str) -> Step:
    return Step("Pipe.assign", {"computed": ((name, code),)})


def filling(values: Mapping[str, Any]) -> Step:
    """The step that puts these in place of missing values."""
    return Step("Pipe.fill_missing", {"values": tuple(values.items())})


def as_fields(columns: Sequence[Column], before: Step) -> Step | None:
    """The step that makes a grouping's pairs into records, for a step that needs fields."""
    needs_fields = before.name.removeprefix("Pipe.") in _ON_FIELDS
    has_headings = any(
        c.kind != "field" and c.name.isidentifier() and c.name != c.expression for c in columns
    )
    if not needs_fields or not has_headings or columns[-1].kind != "position":
        return None
    return Step("Pipe.select", {"computed": tuple((c.name, c.expression) for c in columns)})


def _cleaning(field: Field, found: Profile) -> Iterator[tuple[str, Step]]:
    """Steps that rewrite one field, or derive one from it."""
    name, term = field.name, field.expression
    if field.kind == "text":
        yield "Trim and lower-case", _assigning(name, f"{term}.strip().lower()")
        for title, code in (*_as_numbers(field), *_as_dates(field)):
            yield title, _assigning(name, code)
        yield from _splits(name, field.present)
    if field.kind in ("date", "time"):
        yield "Add its month", _assigning(f"{name} month", f"{term}.strftime('%Y-%m')")
        yield "Add its weekday", _assigning(f"{name} weekday", f"{term}.strftime('%A')")
    if field.kind == "time":
        yield "Add its hour", _assigning(f"{name} hour", f"{term}.hour")
    if found.missing and field.kind in ("number", "text"):
        yield "Fill missing", filling({name: 0 if field.kind == "number" else "unknown"})


def _splits(name: str, texts: Sequence[str]) -> Iterator[tuple[str, Step]]:
    """At the first delimiter that most values have, into as many fields as is usual."""
    for delimiter in _DELIMITERS:
        counts = [text.count(delimiter) for text in texts]
        if counts and (usual := statistics.median_high(counts)):
            into = [f"{name} {number + 1}" for number in range(min(usual + 1, MAX_PARTS))]
            title = {" ": "spaces", "\t": "tabs"}.get(delimiter, f"“{delimiter.strip()}”")
            yield f"Split at {title}", make("Pipe.split", name, delimiter, into=into)
            return


def _readings(
    texts: Sequence[str], ways: Mapping[Any, Callable[[str], Any]]
) -> dict[Any, list[Any]]:
    """The ways that read the most of `texts`, with what they give; none unless that is most."""

    def read(way: Callable[[str], Any], text: str) -> Any:
        with suppress(ValueError):
            return way(text)

    found = {name: [read(way, text) for text in texts] for name, way in ways.items()}
    fewest = min(values.count(None) for values in found.values())
    return {k: v for k, v in found.items() if v.count(None) == fewest and 2 * fewest < len(texts)}


def _choices(
    title: str, texts: Sequence[str], readings: Mapping[Any, list[Any]]
) -> Iterator[tuple[str, Any]]:
    """One way if they all agree. Otherwise each, named by a value on which they differ."""
    columns = list(zip(*readings.values(), strict=True))
    place = next((i for i, values in enumerate(columns) if len(set(values)) > 1), None)
    for way, values in readings.items():
        if place is None:
            yield title, way
            return
        value = values[place]
        meant = f"{value:%d %B %Y}" if hasattr(value, "day") else show(value)
        yield f"Read {texts[place]} as {meant}", way


def _as_numbers(field: Field) -> Iterator[tuple[str, str]]:
    """The values settle the decimal mark, or else the file does, or else the user."""
    texts = list(dict.fromkeys(field.present))
    readings = _readings(texts, {".": number, ",": lambda text: number(text, ",")})
    if (mark := field.node and _decimal_mark(field.node)) in readings:
        readings = {mark: readings[mark]}
    for title, way in _choices("Read as a number", texts, readings):
        yield title, f"number({field.expression}{', decimal=' + repr(way) if way == ',' else ''})"


def _decimal_mark(node: Node) -> str | None:
    """That of the files which a plan reads, if they agree."""
    marks = set()
    for read in (one for one in upstream(node) if isinstance(one, Read)):
        with suppress(WorkbenchError):  # the preview reports a file that has gone
            if isinstance(schema := read.source.schema(), FieldTypes):
                marks.add(schema.columns.decimal_mark)
    return marks.pop() if len(marks) == 1 else None


def _as_dates(field: Field) -> Iterator[tuple[str, str]]:
    texts = list(dict.fromkeys(field.present))[:200]
    ways = {form: partial(to_time, format=form) for form in TIME_FORMATS.values()}
    for title, form in _choices("Read as a date", texts, _readings(texts, ways)):
        yield title, f"to_time({field.expression}{time_code(form)})"
