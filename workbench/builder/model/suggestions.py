"""The steps that a column suggests."""

from __future__ import annotations

from workbench.builder.model.columns import Column, Profile
from workbench.builder.model.steps import Step, Steps, make


def suggestions(column: Column, found: Profile) -> dict[str, Steps]:
    """The usual next steps for one column."""
    term = column.expression
    name = column.key if isinstance(column.key, str) else term
    keys = () if column.kind == "record" else (name,)
    test = f"{term} {'>=' if found.numeric else '=='} {found.common!r}"
    if not isinstance(found.common, str | int | float):
        test = f"{term} is not None"
    elif found.numeric and found.missing:
        test = f"{term} is not None and {test}"
    group = make("Pipe.group_by", *keys)
    offers: dict[str, Steps] = {
        "Filter": (make("Pipe.filter", test),),
        "Count by this": (group, Step("Grouped.count")),
        "Sort up": (make("Pipe.sort_by", name),),
        "Sort down": (make("Pipe.sort_by", name, descending=True),),
        "Drop missing": (make("Pipe.drop_missing", name),),
    }
    if found.numeric:
        summary = {kind: make(f"agg.{kind}", name) for kind in ("count", "mean", "min", "max")}
        offers["Summarise"] = (make("Pipe.aggregate", **summary),)
    if found.type == "text":
        offers["Split into words"] = (make("Pipe.flat_map", f"words({term})"),)
    if column.kind == "field" and isinstance(column.key, str):
        offers |= _cleaning(column.key, term, found)
        if found.type == "list":
            offers["Explode"] = (make("Pipe.explode", name),)
        offers["Rename"] = (make("Pipe.rename", {name: name}),)
        offers["Drop field"] = (make("Pipe.drop", name),)
    return offers


def _cleaning(name: str, term: str, found: Profile) -> dict[str, Steps]:
    """Steps that rewrite one field, or derive one from it. Each allows for missing values."""
    made: dict[str, tuple[str, str]] = {}
    if found.type == "text":
        made["Trim and lower-case"] = name, f"{term} and {term}.strip().lower()"
        made["Read as a number"] = name, f"number({term})"
    if found.type in ("date", "datetime"):
        made["Add its month"] = f"{name} month", f"{term} and {term}.strftime('%Y-%m')"
    if found.missing and (found.numeric or found.type == "text"):
        made["Fill missing"] = (
            name,
            f"number({term}) or 0" if found.numeric else f"{term} or 'unknown'",
        )
    return {title: (Step("Pipe.assign", {"computed": (pair,)}),) for title, pair in made.items()}
