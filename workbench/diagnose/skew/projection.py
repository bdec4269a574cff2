"""What more machines would gain, projected from a shuffle's measured keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.diagnose.skew import loads, stages
from workbench.diagnose.skew.loads import KeyWeights
from workbench.engine.measurements import KeyLoad, Measurements, ShuffleLog
from workbench.partitioners import Balanced, Hash


@dataclass(frozen=True)
class Projected:
    """One shuffle with a mapper and a reducer on each machine. Work is counted in records."""

    work: float
    """What one machine alone would handle."""
    busiest: list[float]
    """What the busiest machine would handle, for each number of machines."""
    key: Any
    key_load: float
    """The records of `key` that must meet in one place; 0 where no key has to."""


def project(log: ShuffleLog, measurements: Measurements, machines: list[int]) -> Projected:
    join = stages.join_log(log.node, measurements)
    work = float(max(loads.records_in(log), join.records_out if join else 0))
    splits_keys = log.kind == "sort" or (join and join.strategy == "skew")
    if not work or not loads.key_count(log) or splits_keys:
        return Projected(work, [work / count for count in machines], None, 0)
    # A fitted or hand-made partitioner is taken to place the keys as well as can be done.
    chosen = getattr(log.node, "partitioner", None)
    hashed = chosen is None or isinstance(chosen, Hash)
    partitioner = Hash() if hashed else Balanced()
    whole = KeyWeights.of(log, _work_of, work)
    busiest = []
    for count in machines:
        weights = _combined(whole, count) if log.combined else whole
        busiest.append(max(work / count, weights.largest_load(partitioner, count)))
    meets = whole.heaviest > 1 and not log.combined
    return Projected(work, busiest, whole.heaviest_key(), whole.heaviest if meets else 0)


def _work_of(load: KeyLoad) -> float:
    return max(load.records_in, loads.pairs_made(load))


def _combined(whole: KeyWeights, mappers: int) -> KeyWeights:
    """With a combiner, each mapper sends a key at most once."""
    rest = min(whole.rest, whole.rest_keys * mappers)
    return KeyWeights(whole.keys, whole.weights.clip(max=mappers), rest, whole.rest_keys)
