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
# What is left of the layout in an untrusted notebook, which loses `STYLE`.
_CELL = "display:table-cell;vertical-align:top;padding:2px 5px 5px"

STYLE = Html(
    """<style>
.wb .wb-phase{display:flex;gap:10px;margin:5px 0;break-inside:avoid;max-width:1100px}
.wb .wb-about{flex:0 0 180px;line-height:1.25}
.wb .wb-machines{flex:1;min-width:0;display:grid!important;gap:5px;
grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}
.wb .wb-machine{border:1px solid #8885;border-radius:6px;min-width:0}
.wb .wb-machine .wb-note{margin:0;font-size:.8em}
.wb .wb-items{display:flex;flex-wrap:wrap;gap:3px;align-items:center}
.wb .wb-item{font:.85em/1.35 var(--jp-code-font-family,monospace);padding:1px 5px;
border-radius:4px;overflow-wrap:anywhere;print-color-adjust:exact}
.wb .wb-lit{outline:1.5px solid currentColor;outline-offset:-1px;font-weight:700}
.wb .wb-dim{opacity:.4}
.wb .wb-network{border-top:2px dashed #8888;margin:9px 0;max-width:1100px}
/* Reopened without their kernel, the controls above would show an error in their place. */
.jp-OutputArea-child:has(+* .wb-phase)>.jp-OutputArea-output.jupyter-widgets:not(:has(*))
{display:none}
</style>"""
)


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
    if isinstance(job.node, nodes.Aggregate):
        reducing = "Each key's values become one result."
        uncombined = "The combiner is off, so every pair is sent."
        if not job.node.aggregator.combines:
            uncombined = "Nothing to combine: the reducer needs every value."
    else:
        joins = isinstance(job.node, nodes.Join)
        reducing = "Each left record meets its partners." if joins else "Records leave in order."
        uncombined = "Nothing to combine: every record is needed."
    routing = "The key picks the reducer: r0 is reducer 0."
    if job.strategy == "skew":
        routing += " A hot key is dealt over all of them, and its partners are copied to each."
    combined = f"Each mapper merges its own pairs by key: {sizes['map']:,} become {phase.size:,}."
    return {
        "read": f"Each mapper reads its chunk: {records} in all.",
        "map": f"The steps give {counted(phase.size, 'pair')} of key and value.",
        "combine": combined if job.combined else uncombined,
        "partition": routing,
        "sort": "By reducer, then by key, as in Hadoop.",
        "shuffle": f"The network carries {counted(phase.size, 'pair')} to the reducers.",
        "group": "Each key's values meet in one place.",
        "reduce": reducing,
        "write": f"The reducers write {records}.",
    }[phase.name]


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
    chips = []
    for item in _shown_items(items, lit, most):
        css, tint = "wb-item", "background-color:rgba(136,136,136,0.13)"
        if item.reducer is not None:
            red, green, blue = bytes.fromhex(_TINTS[item.reducer % len(_TINTS)])
            tint = f"background-color:rgba({red},{green},{blue},0.27)"
        if lit is not None:
            css += " wb-lit" if item in lit else " wb-dim"
        chips.append(
            html.join([tag("code", item_text(job, phase, item), css=css, style=tint), " "])
        )
    if len(items) > len(chips):
        chips.append(html.note(f"and {len(items) - len(chips):,} more"))
    name = html.note(machine_name(job, phase, index))
    return tag("div", name, tag("div", *chips, css="wb-items"), css="wb-machine", style=_CELL)


def phase_row(job: Job, phase: Phase, lit: set[Item] | None, most: int) -> Html:
    shown = _shown_machines(phase, lit)
    machines = [_machine(job, phase, index, lit, most) for index in shown]
    if hidden := len(phase.items) - len(shown):
        held = phase.size - sum(len(phase.items[index]) for index in shown)
        machines.append(html.note(f"and {hidden:,} more, with {counted(held, 'record')}"))
    name = tag("b", f"{job.phases.index(phase) + 1}. {phase.name}")
    about = tag(
        "div",
        name,
        html.note(explanation(job, phase)),
        css="wb-about",
        style=f"{_CELL};width:180px",
    )
    cells = tag("div", *machines, css="wb-machines", style="display:table-cell")
    return tag("div", about, cells, css="wb-phase")


def rows(
    job: Job, phases: Sequence[Phase], lit: set[Item] | None, most: int = SHOWN_ITEMS
) -> Iterator[Html]:
    for phase in phases:
        if phase.name in ("shuffle", "broadcast") and phase is not phases[0]:
            yield tag("div", css="wb-network")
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
