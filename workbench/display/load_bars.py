"""What a chart of reducer loads shows. The figures and the builder both draw from this."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

from workbench.core.keys import canonical_all
from workbench.diagnose.skew import loads
from workbench.engine.measurements import KeyLoad, ReducerLoad, ShuffleLog

COLOURS: Final = ("#1b7fc0", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
"""After Okabe and Ito's colour-blind-safe palette."""
GREY: Final = "#9aa3ad"

KeyColours: TypeAlias = dict[Any, str]
"""By canonical key."""

_GREY_SEGMENTS = 12


def key_colours(shuffles: Iterable[tuple[ShuffleLog, Sequence[Any]]]) -> list[KeyColours]:
    """For each shuffle, a colour for the keys given with it and then for its largest.

    A key has one colour in them all. Where another key has taken that colour, it stays grey.
    """
    known: KeyColours = {}
    found = []
    for log, named in shuffles:
        least = loads.records_in(log) / 500
        largest = [k.key for k in loads.measured_keys(log)[: len(COLOURS)] if k.records_in >= least]
        keys = list(dict.fromkeys(canonical_all([*named, *largest])))[: len(COLOURS)]
        owners = {known[key]: key for key in reversed(keys) if key in known}
        free = (colour for colour in COLOURS if colour not in owners)
        known |= dict(zip([key for key in keys if key not in known], free, strict=False))
        found.append({key: known[key] for key in keys if owners.get(known[key], key) is key})
    return found


class Segment(NamedTuple):
    load: KeyLoad | None
    """`None` for all the reducer's other keys together."""
    records: int
    colour: str


def segments(reducer: ReducerLoad, colours: KeyColours, thinnest: float) -> list[Segment]:
    """One bar from the bottom: coloured keys, others of over `thinnest` records, then the rest."""
    names = canonical_all([load.key for load in reducer.top_keys])
    listed = [
        Segment(load, load.records_sent, colours.get(name, GREY))
        for load, name in zip(reducer.top_keys, names, strict=True)
    ]
    thick = [one for one in listed if one.colour == GREY and one.records > thinnest]
    shown = [one for one in listed if one.colour != GREY] + thick[:_GREY_SEGMENTS]
    rest = reducer.records - sum(one.records for one in shown)
    return shown + [Segment(None, rest, GREY)] * (rest > 0)
