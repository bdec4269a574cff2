"""What can be added to a chain, and finding it by the words that people know."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.builder.model import catalog, formulas
from workbench.builder.model.steps import Step, Steps
from workbench.builder.model.templates import BLANK, Template

_ALSO_CALLED = {
    "Pipe.filter": "where, having, query, date range, between, contains",
    "Pipe.drop_missing": "dropna, null, empty, blank",
    "Pipe.distinct": "unique, remove duplicates, dedupe",
    "Pipe.sort_by": "order by",
    "Pipe.limit": "head, top, take",
    "Pipe.group_by": "groupby, average, mean, sum, total, subtotal, sumif, countif, share, rate",
    "Pipe.aggregate": "average, mean, sum, total, median",
    "Pipe.assign": "new column, formula, calculate, mutate, arithmetic, text, concatenate, round",
    "Pipe.select": "columns, keep columns",
    "Pipe.drop": "delete column, remove column",
    "Pipe.flat_map": "flatmap, words",
    "Pipe.parse": "log, regex, extract, access log, syslog",
    "Pipe.split": "text to columns, delimiter",
    "Pipe.fill_missing": "fillna, coalesce, ifnull, blank, null",
    "Pipe.describe": "summary, profile, statistics",
    "Pipe.unnest": "flatten, nested, json",
    "Pipe.unpivot": "melt",
    "Pipe.join": "inner join, merge",
    "Pipe.join_asof": "as of, latest before, nearest time",
    "Pipe.union": "concat, append, stack",
    "Pipe.subtract": "except, minus",
    "Grouped.pivot": "pivot table, crosstab, long to wide",
    "wb.iterate": "loop, repeat, converge",
    "wb.map_reduce": "mapreduce, mapper, reducer, combiner",
}
_STARTS: Mapping[str, Mapping[str, Any]] = {
    "Pipe.limit": {"n": 10},
    "Grouped.limit": {"n": 3},
    "Pipe.sample": {"fraction": 0.1},
    "wb.iterate": {"times": 3},
}
_WINDOWS = (
    (
        "Running total",
        "the sum so far",
        "cumulative, cumsum, balance",
        Step("agg.cumulative", {"aggregator": Step("agg.sum", {"of": BLANK})}),
    ),
    (
        "Moving average",
        "the mean of the last few",
        "rolling, smooth",
        Step("agg.rolling", {"aggregator": Step("agg.mean", {"of": BLANK}), "size": 7}),
    ),
    ("Rank", "each record's place", "row number, position", Step("agg.rank")),
    (
        "Previous value",
        "a value of the record before",
        "lag, lead, shift, change",
        Step("agg.lag", {"of": BLANK}),
    ),
)


class Choice(NamedTuple):
    name: str
    title: str
    help: str
    also_called: str
    steps: Steps
    """As they start. Each call of `sections` gives new ones."""


def _plain(form: catalog.Form) -> Choice:
    step = Step(form.name, _STARTS.get(form.name, {}))
    counted = step.gives_groups and not step.takes_groups
    steps = (step, *[Step("Grouped.count")] * counted)
    return Choice(form.name, form.title, form.help, _ALSO_CALLED.get(form.name, ""), steps)


def _formula(formula: Template, name: str = "new") -> Step:
    return Step("Pipe.assign", {"computed": ((name, formula.filled(formula.blanks)),)})


def _tasks() -> list[Choice]:
    """Steps that are partly filled in for a common task."""
    tasks: list[tuple[str, str, str, Steps]] = [
        (
            "If, then, else",
            "Add a field whose value depends on a condition.",
            "if, case when, iif, label, flag",
            (_formula(formulas.IF_THEN_ELSE),),
        ),
        (
            "Part of a date",
            "Add the year, month, weekday or hour.",
            "date, time, year, month, weekday, hour, extract",
            (_formula(formulas.DATE_PART),),
        ),
        (
            "Date bucket",
            "Add the start of the month, week or quarter of an hour.",
            "date, time, month, week, day, quarter, date_trunc, resample",
            (_formula(formulas.BUCKET),),
        ),
        (
            "Look up",
            "Bring in another table's fields, and keep every record: a left join.",
            "vlookup, xlookup, lookup, left join, index match",
            (Step("Pipe.join", {"how": "left"}),),
        ),
    ]
    for title, words, also_called, window in _WINDOWS:
        named = ((title.lower(), window),)
        in_all = Step("Pipe.sort_by"), Step("Pipe.assign", {"computed": named})
        in_groups = (
            Step("Pipe.group_by"),
            Step("Grouped.sorted_by"),
            Step("Grouped.assign", {"named": named}),
        )
        also_called += ", window, over"
        tasks.append((title, f"Sort, then add {words}.", also_called, in_all))
        tasks.append(
            (
                f"{title} per group",
                f"Sort each group, then add {words}.",
                f"{also_called}, partition by",
                in_groups,
            )
        )
    return [Choice(f"task.{i}", *task) for i, task in enumerate(tasks)]


def sections() -> dict[str, list[Choice]]:
    found = [(title, list(map(_plain, forms))) for title, forms in catalog.sections().items()]
    return dict([*found[:3], ("Common tasks", _tasks()), *found[3:]])


def matches(typed: str) -> list[Choice]:
    """The best first.

    >>> [matches(words)[0].title for words in ("vlookup", "having", "if")]
    ['Look up', 'Filter', 'If, then, else']
    """
    wanted = " ".join(typed.casefold().split())

    def misses(choice: Choice) -> tuple[bool, ...]:
        names = choice.title.casefold(), choice.name.rpartition(".")[2]
        everything = " ".join([*names, choice.also_called, choice.help]).casefold()
        return (
            wanted not in names,
            wanted not in choice.also_called.split(", "),
            not any(name.startswith(wanted) for name in names),
            not any(wanted in name for name in names),
            not all(re.search(rf"\b{re.escape(word)}", everything) for word in wanted.split()),
        )

    ranked = sorted((choice for choices in sections().values() for choice in choices), key=misses)
    return [choice for choice in ranked if not all(misses(choice))]
