"""A trace as HTML: a row for each phase, a column for each machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from workbench.core.wording import clip, counted, show
from workbench.diagnose.trace.items import Item, Job, Phase
from workbench.display import html
from workbench.display.html import Html, tag
from workbench.plan import nodes

SHOWN_ITEMS = 12
SHOWN_MACHINES = 8
_NARROW = 4
_TINTS = ("1b7fc0", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "b5a800", "8866cc")
_MACHINES_IN_A_ROW = 4
LARGE = "font-size:170%"
"""Every size in a trace is relative to its type, so this scales it all."""

_TABLE = (
    "table-layout:fixed;width:100%;max-width:80em;margin:0;font-size:1em;color:inherit;"
    "border-collapse:separate;border-spacing:5px 3px;break-inside:avoid"
)
_CELL = "vertical-align:top;text-align:left;padding:2px 5px 5px;max-width:none"
_ITEM = (
    "display:inline-block;font-size:.85em;line-height:1.35;padding:1px 5px;margin:1px 0;"
    "border-radius:4px;white-space:pre-wrap;overflow-wrap:anywhere;print-color-adjust:exact"
)
_LIT = "outline:1.5px solid;outline-offset:-1px;font-weight:700"
_NETWORK = "border-top:2px dashed #8888;margin:9px 0;max-width:80em"


def item_text(job: Job, phase: Phase, item: Item) -> str:
    if not item.keyed:
        return _brief(item.record, job, 90)
    key, value = item.record
    if phase.name in ("group", "look up"):
        shown = clip(f"[{', '.join(_brief(one, job, 70) for one in value[:40])}]", 90)
        shown += f" ({counted(len(value), 'value')})" * shown.endswith("…")
    else:
        shown = _brief(value, job, 70)
    return f"{show(key, 30)}: {shown}" + f" →r{item.reducer}" * (phase.name == "partition")


def _brief(record: Any, job: Job, width: int) -> str:
    """A wide record by the fields that the chain names, since its first ones may say nothing."""
    if isinstance(record, dict) and len(record) > _NARROW:
        names = [name for name in record if name in job.fields] or list(record)[:2]
        if len(names) < len(record):
            return clip(show({name: record[name] for name in names}, 1000)[:-1] + ", …}", width)
    return show(record, width)


def explanation(job: Job, phase: Phase) -> str:
    """What happened in a phase, in a sentence."""
    sizes = {other.name: other.size for other in job.phases}
    records = counted(phase.size, "record")
    if job.node is None:
        return {
            "read": f"Each worker reads its chunk: {records} in all.",
            "map": "The steps run on each record where it is.",
            "write": f"{records} result, with no shuffle.",
        }[phase.name]
    if job.copied and phase.where == "worker":
        other = "left" if job.copied == "right" else "right"
        lefts = job.left_mappers or 0
        streamed = lefts if job.copied == "right" else len(job.phase("map").items) - lefts
        last = f" The last waits for the others, to learn which {job.copied} records matched."
        return {
            "broadcast": f"Each worker gets the whole {job.copied} side, so the network carries "
            f"{counted(phase.size, 'pair')}. The {other} side stays where it is.",
            "look up": f"Each worker looks up its own {other} records' keys in its copy."
            + last * (len(phase.items) > streamed),
            "join": "Each left record meets its partners.",
            "write": f"The workers write {records}, with no shuffle.",
        }[phase.name]
    pairs = counted(phase.size, "pair")
    sentences = {
        "read": f"Each mapper reads its chunk: {records} in all.",
        "map": f"The steps give {pairs} of key and value.",
        "combine": "Nothing to combine: every record is needed.",
        "partition": "The key picks the reducer: r0 is reducer 0.",
        "sort": "By reducer, then by key, as in Hadoop.",
        "shuffle": f"The network carries {pairs} to the reducers.",
        "group": "Each key's values meet in one place.",
        "reduce": "Each left record meets its partners.",
        "write": f"The reducers write {records}.",
    }
    fewer = f"{sizes['map']:,} become {phase.size:,}."
    if job.strategy == "skew":
        sentences["partition"] += " A hot key is dealt out, and its partners are copied to each."
        sentences["group"] = "Each key's values meet, but a hot key's in several places."
    if isinstance(job.node, nodes.Sort):
        sentences["partition"] = "Each reducer takes a range of the order. Ties may be split."
        sentences["group"] = "Each reducer merges what it received, in order."
        sentences["reduce"] = "Records leave in order. Ties keep the order of the input."
        if job.top is not None:
            sentences["combine"] = (
                f"For the limit, each mapper keeps its first {job.top:,}: {fewer}"
            )
    if isinstance(job.node, nodes.Aggregate):
        sentences["reduce"] = "Each key's values become one result."
        sentences["combine"] = "Nothing to combine: the reducer needs every value."
        if job.node.aggregator.combines:
            merged = f"Each mapper merges its own {'pairs by key' if job.shuffles else 'values'}"
            off = "The combiner is off, so every pair is sent."
            sentences["combine"] = f"{merged}: {fewer}" if job.combined else off
        if job.node.sort_keys:
            sentences["reduce"] = "The reducer is called once for each key."
        if not job.shuffles:
            sentences["map"] = f"The steps give {counted(phase.size, 'value')}, with no key."
            sentences["gather"] = "There is no shuffle: what the mappers made goes to one task."
            sentences["reduce"] = "That task makes one result of them, in the mappers' order."
            sentences["write"] = f"It writes {records}."
    return sentences[phase.name]


def machine_name(job: Job, phase: Phase, index: int) -> str:
    name = f"{phase.where} {index}"
    if job.left_mappers is None or phase.where != "mapper" or phase.name == "read":
        return name
    return f"{name}, {'left' if index < job.left_mappers else 'right'}"


def _shown_machines(phase: Phase, lit: set[Item] | None) -> list[int]:
    everyone = range(len(phase.items))
    if len(everyone) <= SHOWN_MACHINES:
        return list(everyone)
    busy = [index for index in everyone if phase.items[index]]
    busy.sort(key=lambda index: not lit or lit.isdisjoint(phase.items[index]))
    return sorted(busy[:SHOWN_MACHINES])


def _shown_items(items: list[Item], lit: set[Item] | None, most: int) -> list[Item]:
    """At most `most` in their order, with the lit ones sure of a place."""
    if not lit:
        return items[:most]
    chosen = set(sorted(items, key=lambda item: item not in lit)[:most])
    return [item for item in items if item in chosen]


def _machine(job: Job, phase: Phase, index: int, lit: set[Item] | None, most: int) -> Html:
    items = phase.items[index]
    chips: list[object] = []
    for item in _shown_items(items, lit, most):
        css, tint = "wb-item", "background-color:rgba(136,136,136,0.13)"
        if item.reducer is not None:
            red, green, blue = bytes.fromhex(_TINTS[item.reducer % len(_TINTS)])
            tint = f"background-color:rgba({red},{green},{blue},0.27)"
        if lit is not None:
            css += " wb-lit" if item in lit else " wb-dim"
            tint += f";{_LIT}" if item in lit else ";opacity:.4"
        chips += [tag("code", item_text(job, phase, item), css=css, style=f"{tint};{_ITEM}"), " "]
    if len(items) > most:
        chips.append(html.note(f"and {len(items) - most:,} more"))
    name = tag("div", machine_name(job, phase, index), style="opacity:.72;font-size:.8em")
    frame = f"{_CELL};border:1px solid #8885;border-radius:6px"
    return tag("td", name, *chips, css="wb-machine", style=frame)


def phase_row(job: Job, phase: Phase, lit: set[Item] | None, most: int) -> Html:
    """A table, since that keeps its layout when an export drops the styles."""
    shown = _shown_machines(phase, lit)
    machines = [_machine(job, phase, index, lit, most) for index in shown]
    about = [
        tag("b", f"{job.phases.index(phase) + 1}. {phase.name}"),
        html.note(explanation(job, phase)),
    ]
    if hidden := len(phase.items) - len(shown):
        held = phase.size - sum(len(phase.items[index]) for index in shown)
        about.append(
            html.note(f"Not shown: {counted(hidden, phase.where)}, with {counted(held, 'record')}.")
        )
    lines = (
        tag(
            "tr",
            tag("td", *about * (start == 0), style=f"{_CELL};width:13em;line-height:1.25"),
            *machines[start : start + _MACHINES_IN_A_ROW],
            style="background:none",
        )
        for start in range(0, max(len(machines), 1), _MACHINES_IN_A_ROW)
    )
    return tag("table", *lines, css="wb-phase", style=_TABLE)


def rows(
    job: Job, phases: Sequence[Phase], lit: set[Item] | None, most: int = SHOWN_ITEMS
) -> Iterator[Html]:
    for phase in phases:
        if phase.name in ("shuffle", "broadcast", "gather") and phase is not phases[0]:
            yield tag("div", style=_NETWORK)
        yield phase_row(job, phase, lit, most)


def lines(job: Job) -> Iterator[str]:
    """A job as plain text."""
    for phase in job.phases:
        yield f"{phase.name}: {explanation(job, phase)}"
        for index in _shown_machines(phase, None):
            items = phase.items[index]
            texts = [item_text(job, phase, item) for item in items[:SHOWN_ITEMS]]
            if len(items) > SHOWN_ITEMS:
                texts.append(f"and {len(items) - SHOWN_ITEMS:,} more")
            yield clip(f"  {machine_name(job, phase, index)}: {' | '.join(texts)}".rstrip(), 400)
