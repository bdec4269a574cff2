"""The form, help and example of every step, from its signature and docstring."""

from __future__ import annotations

import doctest
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias, get_args, get_origin

from workbench import patterns
from workbench.builder.model.steps import is_source, parameters_of
from workbench.builder.model.templates import has_blanks
from workbench.core.calls import STEPS

Kind: TypeAlias = Literal[
    "expression", "reduction", "field", "aggregator", "computed", "chain", "path", "renames",
    "choice", "flag", "text", "number", "constant", "python",
]  # fmt: skip

# The steps in the order offered, with their names in plain words. Others come under "More".
SECTIONS: Mapping[str, Mapping[str, str]] = {
    "Keep records": {
        "Pipe.filter": "Filter",
        "Pipe.drop_missing": "Drop missing",
        "Pipe.distinct": "Distinct",
        "Pipe.sort_by": "Sort",
        "Pipe.limit": "Limit",
        "Pipe.sample": "Sample",
    },
    "Group and summarise": {
        "Pipe.group_by": "Group by",
        "Pipe.aggregate": "Aggregate all",
        "Pipe.describe": "Describe",
        "Pipe.reduce": "Reduce all",
        "Pipe.group_by_key": "Group by key",
        "Pipe.reduce_by_key": "Reduce by key",
    },
    "Change records": {
        "Pipe.map": "Map",
        "Pipe.flat_map": "Flat map",
        "Pipe.assign": "Add fields",
        "Pipe.select": "Select fields",
        "Pipe.drop": "Drop fields",
        "Pipe.rename": "Rename fields",
        "Pipe.fill_missing": "Fill missing",
        "Pipe.split": "Split text",
        "Pipe.parse": "Parse text",
        "Pipe.unnest": "Unnest",
        "Pipe.explode": "Explode",
        "Pipe.unpivot": "Unpivot",
        "Pipe.map_values": "Map values",
    },
    "Combine with other data": {
        "Pipe.join": "Join",
        "Pipe.join_asof": "Join as of",
        "Pipe.union": "Union",
        "Pipe.intersect": "Intersect",
        "Pipe.subtract": "Subtract",
        "Pipe.cross": "Cross",
        "Pipe.join_by_key": "Join by key",
        "Pipe.cogroup": "Cogroup",
    },
    "For each group": {
        "Grouped.count": "Count",
        "Grouped.aggregate": "Aggregate",
        "Grouped.pivot": "Pivot",
        "Grouped.reduce": "Reduce",
        "Grouped.to_list": "List values",
        "Grouped.map_groups": "Map groups",
        "Grouped.limit": "First records",
        "Grouped.assign": "Add group fields",
        "Grouped.sorted_by": "Sort within groups",
    },
    "Whole jobs": {
        "wb.map_reduce": "MapReduce",
        "wb.iterate": "Iterate",
    },
    "Partitions": {
        "Pipe.repartition": "Repartition",
        "Pipe.map_partitions": "Map partitions",
        "Pipe.cache": "Cache",
    },
}
READERS: Mapping[str, str] = {
    "wb.read_csv": "CSV",
    "wb.read_json": "JSON",
    "wb.read_text": "Text",
    "wb.read_parquet": "Parquet",
    "wb.read_excel": "Excel",
}
IN_MEMORY: Mapping[str, str] = {"wb.from_records": "Records", "wb.from_chunks": "Chunks of records"}
WINDOWS = tuple(
    f"agg.{name}"
    for name in ("cumulative", "rolling", "row_number", "rank", "dense_rank", "lag", "lead")
)
LOGS: Mapping[str, str] = {
    f"wb.patterns.{name}": getattr(patterns, name) for name in patterns.__all__
}
_TITLES = {name: title for section in SECTIONS.values() for name, title in section.items()}
_TITLES |= {name: f"{title} file" for name, title in READERS.items()}
_TITLES["wb.datasets.moby_dick"] = "Moby Dick"

_LABELS = {
    "f": "Expression",
    "Pipe.filter.f": "Condition",
    "Pipe.limit.n": "Records",
    "Grouped.limit.n": "Records",
    "Pipe.repartition.n": "How many",
    "partitions": "Reducers of this step",
    "wb.datasets.fleet.n": "Events",
    "keys": "Key",
    "fields": "Field",
    "Pipe.group_by.named": "New key",
    "other": "With",
    "others": "With",
    "sep": "Delimiter",
    "into": "New field",
    "column": "Columns from",
    "agg.rolling.size": "Last",
    "agg.lag.n": "Records back",
    "agg.lead.n": "Records on",
    "mapping": "Rename",
    "regex": "Pattern",
    "q": "Quantile",
    "wb.iterate.step": "Each round",
}
# Where the docstring's line leans on names that the form does not show.
_HELP = {
    "Pipe.split": "Cut a text at a delimiter into new fields, or else into a list in its place.",
    "Pipe.fill_missing": "Put a value where a field is missing.",
    "Grouped.pivot": "Make a record a key, with a field for each value of another: long to wide.",
    "wb.iterate": "Apply a function of the chain a number of times, or until a test holds.",
    "wb.map_reduce": "Hadoop's form: a mapper gives pairs; a reducer gets `key` and `values`.",
}
_ADVANCED = {
    "partitioner",
    "combine",
    "on_error",
    "strategy",
    "suffix",
    "zero",
    "partitions",
    "validate",
    "Pipe.group_by.value",
}
# Second spellings of another parameter, which show only where they were given.
_ALIASES = {
    "Pipe.distinct.key",
    "Pipe.union.other",
    "Pipe.aggregate.aggregator",
    "Grouped.aggregate.aggregator",
}
_PLAIN_FOR_SOURCES = {"path", "unit", "sheet", "n", "skew", "seed", "records", "chunks", "bag"}
_KINDS: Mapping[str, Kind] = {
    r"\bFold\b.*\bFn\b|\bFn\b.*\bFold\b": "computed",
    r"\bFold\b": "aggregator",
    r"^Mapping\[(FieldName|str), (FieldName|str)\]": "renames",
    r"^Pipe\b": "chain",
    r"\b(Reduction|Binary)\b|^Callable\[\[Any, list.*\| str": "reduction",
    r"\b(Fn|Given)\b|^Callable.*\| str": "expression",
    r"\bFieldName\b": "field",
    r"\bPaths\b": "path",
    r"^(object|int \| str|str \| int)\b": "constant",
    r"^str\b": "text",
    r"^(int|float)\b": "number",
}


@dataclass(frozen=True)
class Entry:
    """One parameter of a form."""

    name: str
    label: str
    kind: Kind
    shape: Literal["one", "several", "named"]
    default: Any
    required: bool
    advanced: bool
    choices: tuple[Any, ...] = ()
    starred: bool = False
    """Whether it is a `*parameter`, which takes a tuple even of one."""
    is_alias: bool = False

    @property
    def names_fields(self) -> bool:
        return self.kind in ("expression", "field", "aggregator", "computed", "renames")


@dataclass(frozen=True)
class Form:
    name: str
    title: str
    help: str
    example: str
    entries: tuple[Entry, ...]

    def lacks(self, arguments: Mapping[str, Any]) -> str | None:
        """What to fill in before the step can be made."""
        wanted = [e for e in self.entries if e.required and e.name not in arguments]
        main = sorted((e for e in self.entries if not e.advanced), key=lambda e: e.is_alias)
        if self.name in _NEED_SOMETHING and not any(e.name in arguments for e in main):
            wanted = main[:1]
        return f"Fill in “{wanted[0].label}” to see this step's records." if wanted else None

    def has_blanks(self, arguments: Mapping[str, Any]) -> bool:
        """Whether a box of a condition or a formula is still empty."""
        entries = (e for e in self.entries if e.names_fields and e.name in arguments)
        values = (
            dict(arguments[e.name]).values() if e.shape == "named" else [arguments[e.name]]
            for e in entries
        )
        return any(has_blanks(value) for some in values for value in some)


_NEED_SOMETHING = {
    *(
        f"Pipe.{name}"
        for name in ("select", "assign", "drop", "aggregate", "fill_missing", "union")
    ),
    *(f"Grouped.{name}" for name in ("assign", "aggregate")),
}


@cache
def form_of(name: str) -> Form:
    """The form of a step.

    >>> form = form_of("Pipe.filter")
    >>> form.title, [(entry.label, entry.kind) for entry in form.entries]
    ('Filter', [('Condition', 'expression'), ('On error', 'choice')])
    """
    docstring = inspect.getdoc(STEPS[name]) or ""
    examples = doctest.DocTestParser().get_examples(docstring)
    example = "".join(f">>> {e.source}{e.want}" for e in examples).strip()
    title = _TITLES.get(name) or _words(name.rpartition(".")[2])
    entries = tuple(_entry(name, parameter) for parameter in parameters_of(name).values())
    return Form(name, title, _HELP.get(name) or docstring.partition("\n")[0], example, entries)


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _entry(step: str, parameter: inspect.Parameter) -> Entry:
    name, annotation = parameter.name, str(parameter.annotation)
    matching = [kind for pattern, kind in _KINDS.items() if re.search(pattern, annotation)]
    kind: Kind = matching[0] if matching else "python"
    if (step, name) == ("Grouped.assign", "named"):  # it takes an expression only beside a window
        kind = "aggregator"
    choices = _choices(annotation, vars(inspect.getmodule(STEPS[step]) or inspect))
    if annotation.startswith("bool") and parameter.default is not None:
        kind = "flag"
    elif choices:
        kind = "choice"
    starred = parameter.kind is parameter.VAR_POSITIONAL
    named = parameter.kind is parameter.VAR_KEYWORD
    listed = (kind in ("field", "expression") or name == "into") and re.match(
        r"(?!Callable).*(Sequence|Iterable)", annotation
    )
    default = None if parameter.default is parameter.empty else parameter.default
    label = _LABELS.get(f"{step}.{name}") or _LABELS.get(name) or _words(name)
    required = parameter.default is parameter.empty and not starred and not named
    advanced = not _ADVANCED.isdisjoint([name, f"{step}.{name}"]) or (
        is_source(step) and name not in _PLAIN_FOR_SOURCES
    )
    return Entry(
        name,
        _LABELS.get(f"{step}.{name}", "Name") if named else label,
        kind,
        "named" if named else "several" if starred or listed else "one",
        default,
        required,
        advanced=advanced and not required,
        choices=choices,
        starred=starred,
        is_alias=f"{step}.{name}" in _ALIASES,
    )


def _choices(annotation: str, module: Mapping[str, Any]) -> tuple[Any, ...]:
    """The values of a `Literal`, which may be optional or go by an alias."""
    bare = annotation.removesuffix(" | None")
    if bare == "bool":
        return True, False
    if not bare.startswith("Literal[") and bare not in module:
        return ()
    kind = eval(bare, {**module, "Literal": Literal})
    return get_args(kind) if get_origin(kind) is Literal else ()


def sections() -> dict[str, list[Form]]:
    """Every step that can follow a source."""
    listed = {title: [n for n in names if n in STEPS] for title, names in SECTIONS.items()}
    others = (n for n in STEPS if not (n in _TITLES or is_source(n) or n.startswith("agg.")))
    listed["More"] = list(others)
    return {title: list(map(form_of, names)) for title, names in listed.items() if names}


def datasets() -> list[Form]:
    return [form_of(name) for name in STEPS if name.startswith("wb.datasets.")]


def aggregators(windows: bool = True) -> list[Form]:
    """The commonest first."""
    first = ["agg.count", "agg.sum", "agg.mean", "agg.median", "agg.min", "agg.max"]
    others = (name for name in STEPS if name.startswith("agg.") and name not in (*first, *WINDOWS))
    ordered = [*first, *(name for name in WINDOWS if windows and name in STEPS)]
    return list(map(form_of, [*ordered, *sorted(others, key=str.lower)]))
