"""Whether a shuffle is skewed, and why."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from workbench.core.keys import has_missing_part
from workbench.core.wording import counted, listed, percent, show
from workbench.diagnose.skew import loads, stages
from workbench.engine.measurements import (
    JoinLog,
    KeyLoad,
    Measurements,
    ShuffleLog,
)
from workbench.plan.nodes import Join

HOT_KEY: Final = "hot key"
COLLIDING_KEYS: Final = "colliding keys"
FEW_KEYS: Final = "fewer keys than reducers"
UNEVEN_CHUNKS: Final = "uneven input chunks"
JOIN_MULTIPLIES: Final = "join multiplies records"
COSTLY_RECORDS: Final = "costly records"

ALARM_RATIO = 1.5
MIN_EXCESS = 100
"""Records above the mean. Fewer cost less than starting a task does."""
COSTLY_RATIO = 3.0
MIN_EXCESS_SECONDS = 0.25
MIN_EXCESS_BYTES = 1 << 20
MAX_NAMED = 10


class Finding(NamedTuple):
    cause: str
    sentence: str
    keys: Sequence[Any] = ()
    excess: float = 0
    """How many records more than the mean the busiest task handled."""
    side: str | None = None
    """For a cause among the mappers, the input that they read: left, or a join's right."""

    @property
    def at_mappers(self) -> bool:
        return self.side is not None


@dataclass(frozen=True, repr=False)
class Skew:
    """How uneven a shuffle was, and why."""

    ratio: float
    """The largest reducer load over the mean, after the combiner."""
    top_share: float
    """The largest key's share of the records, before the combiner."""
    cause: str | None
    """The main cause, or `None` when all is well."""
    keys: list[Any]
    """The keys behind the cause, or those whose skew the combiner absorbed."""
    sentence: str
    absorbed: bool = False
    """Whether the reducers would have been skewed without the combiner."""
    findings: list[Finding] = field(default_factory=list)
    """Every cause found, the main one first."""

    def __repr__(self) -> str:
        return (
            f"Skew(ratio={self.ratio:.2f}, top_share={self.top_share:.3f}, "
            f"cause={self.cause!r}, keys={show(self.keys, 200)})"
        )

    def __str__(self) -> str:
        return self.sentence


def excess(sizes: Sequence[float]) -> float:
    """How far the largest size is above the mean; 0 unless that is worth an alarm.

    >>> excess([900, 50, 50, 0]), excess([9, 1, 0, 0]), excess([1100, 900])
    (650.0, 0, 0)
    """
    over = max(sizes) - sum(sizes) / len(sizes) if sizes else 0
    return over if over >= MIN_EXCESS and loads.ratio(sizes) >= ALARM_RATIO else 0


def diagnose(log: ShuffleLog, measurements: Measurements) -> Skew:
    """The skew of one shuffle of a run."""
    by_count = [
        _multiplying_join(log) or _overloaded_reducer(log),
        *(_uneven_chunks(log, side, measurements) for side in stages.sides(log)),
    ]
    findings = sorted(filter(None, by_count), key=lambda finding: -finding.excess)
    if costly := _slow_task(log, measurements, findings) or _large_records(log, findings):
        findings.insert(0, costly)
    keys, total = loads.measured_keys(log), loads.records_in(log)
    ratio = loads.ratio(loads.reducer_loads(log))
    top_share = keys[0].records_in / total if keys and total else 0.0
    absorbed = (
        log.combined
        and not excess(loads.reducer_loads(log))
        and bool(excess(loads.loads_before_combiner(log)))
    )
    if findings:
        main, sentence = findings[0], " ".join(finding.sentence for finding in findings)
        return Skew(ratio, top_share, main.cause, list(main.keys), sentence, absorbed, findings)
    if absorbed and keys:
        heavy = [load.key for load in keys[:MAX_NAMED] if load.records_in * 2 > keys[0].records_in]
        return Skew(ratio, top_share, None, heavy, _absorbed(log, keys[0], top_share), True)
    return Skew(ratio, top_share, None, [], _all_well(log, ratio))


def _absorbed(log: ShuffleLog, top: KeyLoad, share: float) -> str:
    return (
        f"The combiner absorbed the skew: the largest key, {show(top.key, 40)}, has "
        f"{percent(share)} of the records, but its {top.records_in:,} were sent as "
        f"{top.records_sent:,}. The busiest reducer receives "
        f"{counted(max(loads.reducer_loads(log)), 'record')}."
    )


def _all_well(log: ShuffleLog, ratio: float) -> str:
    largest = max(loads.reducer_loads(log), default=0)
    if not largest:
        return "No records reached this shuffle."
    if len(log.reducers) == 1:
        return f"One reducer receives everything: {counted(largest, 'record')}."
    if excess(loads.reducer_loads(log)):
        return f"The busiest reducer receives {counted(largest, 'record')}, {ratio:.1f}× the mean."
    if ratio >= ALARM_RATIO:
        return (
            f"Too small for skew to matter: no reducer receives over {counted(largest, 'record')}."
        )
    return (
        f"The load is balanced: the busiest reducer receives {counted(largest, 'record')}, "
        f"{ratio:.1f}× the mean."
    )


def _busiest(sizes: Sequence[float]) -> int:
    return sizes.index(max(sizes))


def _overloaded_reducer(log: ShuffleLog) -> Finding | None:
    sizes = loads.reducer_loads(log)
    over = excess(sizes)
    if not over or not log.reducers[_busiest(sizes)].top_keys:
        return None
    index, total, mean = _busiest(sizes), sum(sizes), sum(sizes) / len(sizes)
    reducer = log.reducers[index]
    here = sorted(reducer.top_keys, key=lambda load: -load.records_sent)
    everywhere = sorted(loads.measured_keys(log), key=lambda load: -load.records_sent)
    outcome = f"{counted(reducer.records, 'record')}, {loads.ratio(sizes):.1f}× the mean"

    dominant = len(everywhere) > 1 and everywhere[0].records_sent > 4 * everywhere[1].records_sent
    if (count := loads.key_count(log)) < len(sizes) and not dominant:
        names = [load.key for load in everywhere]
        sentence = (
            f"There are fewer keys than reducers: {counted(count, 'key')} ({listed(names)}) for "
            f"{len(sizes):,} reducers, so {sizes.count(0):,} stay idle while reducer {index} "
            f"receives {outcome}."
        )
        return Finding(FEW_KEYS, sentence, names[:MAX_NAMED], over)

    first, second = here[0].records_sent, sum(load.records_sent for load in here[1:2])
    if first >= 2 * second and first >= max(over / 2, min(mean, over)):
        others = [o for o in everywhere if o.records_sent >= mean and o.key is not here[0].key]
        names = [load.key for load in (here[0], *others)]
        sentence = (
            f"One hot key, {show(names[0], 40)}, has {percent(first / total)} of the records sent, "
            f"so reducer {index} receives {outcome}."
        )
        if others:
            sentence += f" Also above the mean load alone: {listed(names[1:])}."
        return Finding(HOT_KEY, sentence, names[:MAX_NAMED], over)

    heavy = [load for load in here if load.records_sent * 4 >= first]
    names = [load.key for load in heavy[:MAX_NAMED]]
    if 1 < len(heavy) <= MAX_NAMED and sum(load.records_sent for load in heavy) >= over / 2:
        who = "both" if len(names) == 2 else "all"
        sentence = f"Heavy keys collide: {listed(names)} {who} go to reducer {index}"
    else:
        sentence = (
            f"Many keys collide: the partitioner sends {reducer.keys:,} of the {count:,} "
            f"to reducer {index}"
        )
    return Finding(COLLIDING_KEYS, f"{sentence}, which receives {outcome}.", names, over)


def _multiplying_join(log: ShuffleLog) -> Finding | None:
    made = [reducer.records_out for reducer in log.reducers]
    if log.kind != "join" or not excess(made):
        return None
    index = _busiest(made)
    reducer = log.reducers[index]
    if reducer.records_out < 2 * reducer.records:
        return None
    sentence = (
        f"The join multiplies records: reducer {index} turns {reducer.records:,} into "
        f"{reducer.records_out:,}, {loads.ratio(made):.1f}× the mean."
    )
    return _with_pairs(sentence, reducer.top_keys, excess(made))


def _multiplied(candidates: Sequence[KeyLoad]) -> list[KeyLoad]:
    matching = (load for load in candidates if not has_missing_part(load.key))
    keys = sorted(matching, key=loads.pairs_made, reverse=True)
    return [k for k in keys[:MAX_NAMED] if loads.pairs_made(k) * 4 > loads.pairs_made(keys[0])]


def worst_pairing(candidates: Sequence[KeyLoad]) -> str:
    """A sentence to append, on the key of which a join makes the most records."""
    return "".join(
        f" The key {show(top.key, 40)} has {top.left:,} records on the left and "
        f"{top.records_sent - top.left:,} on the right, which make {loads.pairs_made(top):,}."
        for top in _multiplied(candidates)[:1]
    )


def _with_pairs(sentence: str, candidates: Sequence[KeyLoad], over: float) -> Finding:
    keys = [load.key for load in _multiplied(candidates)]
    return Finding(JOIN_MULTIPLIES, sentence + worst_pairing(candidates), keys, over)


def diagnose_broadcast(log: JoinLog, measurements: Measurements) -> Skew:
    """The skew of a broadcast join, which has no reducers: each chunk makes its own matches."""
    made = measurements.records_out.get(log.node, [])
    streamed = measurements.records_out.get(log.node.inputs[log.broadcast_side == "left"], [])
    made = made[: len(streamed)]  # any further partition holds the table's unmatched records
    ratio = loads.ratio(made)
    largest = max((load.records_in for load in log.multiplied), default=0)
    share = largest / max(log.left_records + log.right_records, 1)
    if not excess(made) or made[index := _busiest(made)] < 2 * streamed[index]:
        return Skew(ratio, share, None, [], "No chunk multiplies records far more than the rest.")
    if excess(streamed) and ratio < ALARM_RATIO * loads.ratio(streamed):
        return Skew(ratio, share, None, [], "The join's output is only as uneven as its input.")
    sentence = (
        f"The join multiplies records: chunk {index} turns {streamed[index]:,} into "
        f"{made[index]:,}, {ratio:.1f}× the mean."
    )
    found = _with_pairs(sentence, log.multiplied, excess(made))
    return Skew(ratio, share, found.cause, list(found.keys), found.sentence, findings=[found])


def _uneven_chunks(log: ShuffleLog, side: str, measurements: Measurements) -> Finding | None:
    sizes = stages.chunk_loads(log, side, measurements)
    nodes = stages.feeding(stages.side_input(log, side), measurements)
    outweighed = any(mapper.records_in > max(sizes, default=0) for mapper in log.mappers)
    after_shuffle = stages.follows_shuffle(log, side, measurements)
    # An earlier shuffle answers for its own output, and a repartition is the cure.
    if not excess(sizes) or outweighed or after_shuffle or log.kind == "repartition":
        return None
    index = _busiest(sizes)
    outcome = f"{counted(sizes[index], 'record')}, {loads.ratio(sizes):.1f}× the mean"
    read = measurements.records_out.get(nodes[0], sizes)
    if not excess(read) and any(isinstance(node, Join) for node in nodes):
        sentence = f"A broadcast join multiplies records: in chunk {index} it makes {outcome}."
        return Finding(JOIN_MULTIPLIES, sentence, (), excess(sizes), side)
    which = f"{side} input" if log.kind == "join" else "input"
    sentence = f"The {which} chunks are uneven: chunk {index} of {len(sizes):,} has {outcome}."
    return Finding(UNEVEN_CHUNKS, sentence, (), excess(sizes), side)


def _outlier(costs: Sequence[float], counts: Sequence[int], least: float) -> int | None:
    """The task that took far more time or bytes for each record than the others."""
    index = _busiest(costs) if costs else 0
    others = [i for i, count in enumerate(counts) if count and i != index]
    if not others or not counts[index]:
        return None
    expected = statistics.median_low(
        max(costs[i], 0) * max(1, counts[index] / counts[i]) for i in others
    )
    far = costs[index] >= max(COSTLY_RATIO * expected, expected + least)
    return index if far else None


def _explained(log: ShuffleLog, index: int, findings: Sequence[Finding]) -> bool:
    """Whether a slow reducer's larger keys explain it, since work may outgrow a key's size."""
    causes = {finding.cause for finding in findings if not finding.at_mappers}
    largest = [max((k.records_sent for k in r.top_keys), default=0) for r in log.reducers]
    own = largest.pop(index)
    usual = statistics.median_low(size for size in largest if size) if any(largest) else 0
    return JOIN_MULTIPLIES in causes or (bool(causes) and own >= ALARM_RATIO * usual)


def _slow_task(
    log: ShuffleLog, measurements: Measurements, findings: Sequence[Finding]
) -> Finding | None:
    # The sentences hold no times, so that they read the same in every run.
    seconds = [reducer.own_seconds for reducer in log.reducers]
    finished = [reducer.records if reducer.seconds else 0 for reducer in log.reducers]
    index = _outlier(seconds, finished, MIN_EXCESS_SECONDS)
    if index is not None and not _explained(log, index, findings):
        return _costly_reducer(log, index, "takes several times as long", _slow_keys(log, index))
    for side in stages.sides(log):
        if any(finding.side == side for finding in findings):
            continue
        mappers = [mapper for mapper in log.mappers if mapper.side == side]
        counts = stages.chunk_loads(log, side, measurements)
        index = _outlier([mapper.own_seconds for mapper in mappers], counts, MIN_EXCESS_SECONDS)
        if index is None or stages.follows_shuffle(log, side, measurements):
            continue
        # Each worker's first task also builds a broadcast join's table.
        steps = stages.feeding(stages.side_input(log, side), measurements)[1:]
        workers = len({task.worker for task in measurements.tasks})
        if index >= workers or not any(isinstance(node, Join) for node in steps):
            sentence = (
                f"Some records are costly rather than many: input chunk {index} takes several "
                "times as long for each record as the others."
            )
            return Finding(COSTLY_RECORDS, sentence, side=side)
    return None


def _large_records(log: ShuffleLog, findings: Sequence[Finding]) -> Finding | None:
    sizes = [reducer.bytes for reducer in log.reducers]
    index = _outlier(sizes, loads.reducer_loads(log), MIN_EXCESS_BYTES)
    if index is None or _explained(log, index, findings):
        return None
    return _costly_reducer(log, index, "receives several times as many bytes")


def _slow_keys(log: ShuffleLog, index: int) -> list[Any]:
    """The few keys that took most of a reducer's time, in an order that time does not decide."""
    reducer = log.reducers[index]
    slow = [pair for pair in reducer.slow_keys if pair[1] * 4 >= reducer.slow_keys[0][1]]
    most = 2 * sum(seconds for _, seconds in slow) >= reducer.seconds
    return sorted((key for key, _ in slow), key=show) if most else []


def _costly_reducer(log: ShuffleLog, index: int, symptom: str, slow: Sequence[Any] = ()) -> Finding:
    reducer = log.reducers[index]
    names = [load.key for load in reducer.top_keys[:MAX_NAMED]]
    sentence = (
        f"Some records are costly rather than many: reducer {index} {symptom} for each record "
        "as the others."
    )
    if slow:
        return Finding(COSTLY_RECORDS, f"{sentence} Most of its time goes to {listed(slow)}.", slow)
    if names:
        which = "keys" if len(names) == reducer.keys else "largest keys"
        sentence += f" Its {which}: {listed(names)}."
    return Finding(COSTLY_RECORDS, sentence, names)
