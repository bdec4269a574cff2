"""The steps that a column suggests."""

from __future__ import annotations

from workbench.ui.columns import Column, Profile
from workbench.ui.steps import Step, Steps, make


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
        if found.type == "list":
            offers["Explode"] = (make("Pipe.explode", name),)
        offers["Rename"] = (make("Pipe.rename", {name: name}),)
        offers["Drop field"] = (make("Pipe.drop", name),)
    return offers
