"""A plan on one machine, with lists and dicts: the oracle that the engine is checked against.

The input is one partition. Nothing is split, fused, combined or shuffled.
"""

from __future__ import annotations

import copy
import dataclasses
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cmp_to_key, reduce
from itertools import chain, groupby, islice, repeat
from typing import Any, TypeAlias

import numpy as np

from workbench.agg import scans
from workbench.agg.structural import Together
from workbench.batch import Values
from workbench.core import errors
from workbench.core.counters import counting
from workbench.core.errors import Location, RecordError, UsageError, WorkbenchError
from workbench.core.keys import canonical, has_missing_part, key_hash
from workbench.core.missing import is_missing
from workbench.core.ordering import sort_key
from workbench.core.records import ABSENT, as_dict
from workbench.expr import kinds
from workbench.expr.functions import Function
from workbench.expr.reshaping import converted, items_of, kind_of
from workbench.plan import nodes, sampling
from workbench.plan.aggregator import Fold
from workbench.plan.cardinality import check_unique
from workbench.plan.checks import Tallies, check_node, check_run, kinds_met
from workbench.plan.nodes import Node, upstream
from workbench.plan.scan import Scan
from workbench.plan.schema import Schemas
from workbench.plan.settling import fitted, names_of
from workbench.plan.source import LeftOut, Misfit, Origin

__all__ = ["Machine", "cancellable", "check_cancelled", "evaluate"]

Place: TypeAlias = tuple[Origin, int] | None

_BETWEEN_CHECKS = 16
_cancel: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)


@contextmanager
def cancellable(event: threading.Event) -> Iterator[None]:
    """End evaluation with `Cancelled` once `event` is set."""
    token = _cancel.set(event)
    try:
        yield
    finally:
        _cancel.reset(token)


def check_cancelled() -> None:
    if (event := _cancel.get()) and event.is_set():
        raise errors.Cancelled("The run was cancelled.")


@dataclass
class _Stream:
    """Records up to the first failure, which counts only if a later step reads that far."""

    records: list[Any] = field(default_factory=list)
    places: list[Place] | None = None
    failure: WorkbenchError | None = None
    unfiltered: Sequence[list[Any]] = ()
    """The same records before any were filtered out. Without them, no name is called unknown."""

    def fit(self, node: Node, function: Function) -> Function:
        try:
            return fitted(node, function, self.records, bool(self.unfiltered) and not self.failure)
        except errors.UnknownFieldError:
            return fitted(node, function, list(chain.from_iterable(self.unfiltered)))

    def placed(self) -> Iterable[tuple[Any, Place]]:
        pairs = zip(self.records, self.places or repeat(None), strict=False)
        while some := list(islice(pairs, _BETWEEN_CHECKS)):
            check_cancelled()
            yield from some

    def failure_at(self, node: Node, index: int, error: Exception) -> RecordError:
        return _failure(
            node, self.records[index], error, self.places[index] if self.places else None
        )

    def whole(self) -> list[Any]:
        if self.failure:
            raise self.failure
        return self.records


def evaluate(node: Node) -> list[Any]:
    """The records of `node`. Holds each step's input and output in memory."""
    machine = Machine(checks=True)
    with counting() as counts:
        records = machine.evaluate(node)
    machine.tallies[node] += counts
    whole = not any(isinstance(one, nodes.Limit) for one in upstream(node))
    check_run([node], machine.tallies, whole, _tallies_of)
    if machine.trapped:
        count = f"{machine.trapped:,} record{'s were' if machine.trapped > 1 else ' was'}"
        warnings.warn(f'{count} set aside by on_error="trap".', errors.TrappedWarning, stacklevel=3)
    return records


def _tallies_of(node: Node) -> Tallies:
    machine = Machine(checks=True)
    with suppress(RecordError):  # past where the chain itself read
        machine.evaluate(node)
    return machine.tallies


class Machine:
    """Evaluates plans, and counts the records that it sets aside.

    `watch(node, records)` sees each step's result before a later step can change it. With
    `checks`, the input is the user's own and no sample, so steps that cannot be meant are refused.
    """

    def __init__(
        self, watch: Callable[[Node, list[Any]], None] | None = None, checks: bool = False
    ) -> None:
        self.trapped, self._checks = 0, checks
        self.tallies: defaultdict[Node, Counter[Any]] = defaultdict(Counter)
        self._watch = watch

    def evaluate(self, end: Node) -> list[Any]:
        plan = upstream(end)
        readers = Counter(source for node in plan for source in node.inputs)
        streams: dict[Node, _Stream] = {}

        def take(source: Node) -> _Stream:
            readers[source] -= 1
            if not readers[source]:
                return streams.pop(source)
            shared = streams[source]  # one branch must not see what another does to a record
            return dataclasses.replace(shared, records=list(map(_copy, shared.records)))

        for node in plan:
            inputs = list(map(take, node.inputs))
            for given, applied in zip(inputs, nodes.functions_of(node), strict=False):
                if nodes.must_copy(*applied):
                    given.records = list(map(_copy, given.records))
            if self._checks:
                check_node(node, Schemas())
                self._note_kinds(node, inputs)
            stream = streams[node] = self._stream(node, inputs)
            stream.unfiltered = [stream.records]
            if node not in nodes.unfiltered(node):
                passed = inputs if isinstance(node, nodes.Union) else inputs[:1]
                lists = {id(records): records for one in passed for records in one.unfiltered}
                stream.unfiltered = list(lists.values())
            if self._watch:
                self._watch(node, stream.records)
        return streams[end].whole()

    def _note_kinds(self, node: Node, inputs: Sequence[_Stream]) -> None:
        for given, (_, functions) in zip(inputs, nodes.functions_of(node), strict=False):
            for function in functions:
                self.tallies[node].update(kinds_met(function, given.records))

    def _join_keys(self, node: nodes.Join, side: int, given: _Stream) -> list[Any]:
        shown: dict[Any, Any] = {}
        keys = _keys(node, (node.left_key, node.right_key)[side], given, shown)
        if self._checks and not node.lookup:
            self.tallies[node].update(kinds.of_keys(side, Values(list(shown.values()))))
        return keys

    def apply(self, node: Node, *inputs: list[Any]) -> list[Any]:
        """What one step gives for these records, which its functions may change."""
        return self._stream(node, list(map(_Stream, inputs))).whole()

    def prefix(self, node: Node, *inputs: list[Any]) -> list[Any]:
        """As `apply`, but up to the first failure, as a later `limit` would see it."""
        return self._stream(node, list(map(_Stream, inputs))).records

    def _stream(self, node: Node, inputs: Sequence[_Stream]) -> _Stream:
        out = _Stream()
        try:
            self._fill(out, node, *inputs)
        except errors.Cancelled:
            raise
        except WorkbenchError as error:
            if error.position is None:
                error.step, error.position = error.step or node.call.label, node.call.position
            out.failure = error
        return out

    def _fill(self, out: _Stream, node: Node, *inputs: _Stream) -> None:
        match node, inputs:
            case nodes.Read(), _:
                self._read(out, node)
            case nodes.MapPartitions(), [given]:
                self._per_record(out, node, _Stream([given.whole()]))
            case nodes.PerRecord(), [given]:
                self._per_record(out, node, given)
            case nodes.Typed(), [given]:
                out.records = _typed(node, given.records)
                out.places, out.failure = given.places, given.failure
            case nodes.Sample(), [given]:
                _sample(out, node, given)
            case nodes.Limit(count=count), [given]:
                out.records, out.places = given.records[:count], given.places
                out.failure = given.failure if len(out.records) < count else None
            case ((nodes.Repartition() | nodes.Cache()), [given]):
                out.records = given.whole()
            case nodes.Union(), [left, right]:
                pairs = [*left.placed(), *(() if left.failure else right.placed())]
                out.records, out.places = [r for r, _ in pairs], [p for _, p in pairs]
                out.failure = left.failure or right.failure
            case nodes.Aggregate(), [given]:
                out.records = _aggregate(node, given)
            case nodes.Sort(), [given]:
                out.records = _sort(node, given)
            case nodes.Window(), [given]:
                out.records = _window(node, given)
            case nodes.Join(), [left, right]:
                keys = self._join_keys(node, 0, left), self._join_keys(node, 1, right)
                out.records = _join(node, left, right, *keys)
            case nodes.Iterate(), [given]:
                out.records = self._iterate(node, given.whole())
            case _:
                raise NotImplementedError(type(node).__name__)

    def _read(self, out: _Stream, node: nodes.Read) -> None:
        def reject(text: Any, error: Exception, location: Location) -> None:
            if isinstance(error, LeftOut):
                return
            if not node.trap:
                raise RecordError(node.call.label, text, error, location)
            self.trapped += 1

        trapped = self.trapped
        while True:
            out.records, out.places = [], []
            try:
                for batch, origin in node.source.read_whole(reject):
                    check_cancelled()
                    out.records += batch.rows()
                    size = len(batch)
                    out.places += zip(repeat(origin), range(size)) if origin else repeat(None, size)
                node.source.was_read(None)
                return
            except Misfit as misfit:
                node.source.learn(misfit.correction)
                self.trapped = trapped

    def _per_record(self, out: _Stream, node: nodes.PerRecord, given: _Stream) -> None:
        function = given.fit(node, node.function)
        records = out.records
        places = out.places = []
        flattens, filters = isinstance(node, nodes.FlatMap), isinstance(node, nodes.Filter)
        for record, place in given.placed():
            try:
                result = function(record)
                if flattens:
                    results = list(items_of(result))
                    records += results
                    places += [place] * len(results)
                elif not filters or result:
                    records.append(record if filters else result)
                    places.append(place)
            except Exception as error:
                if not node.trap:
                    raise _failure(node, record, error, place) from error
                self.trapped += 1
        out.failure = given.failure

    def _iterate(self, node: nodes.Iterate, records: list[Any]) -> list[Any]:
        from workbench.io.memory import Records

        before = nodes.Read(Records([records]), round=0, call=node.call)
        for done in range(node.times):
            machine = Machine()
            records = machine.evaluate(node.step(before))
            self.trapped += machine.trapped
            after = nodes.Read(Records([records]), round=done + 1, call=node.call)
            if node.until and node.until(before, after):
                return records
            before = after
        if node.must_converge:
            raise WorkbenchError(f"{node.call.label} did not settle in {node.times:,} rounds.")
        return records


def _copy(record: Any) -> Any:
    if type(record) is dict and set(map(type, record.values())) <= _IMMUTABLE:
        return dict(record)
    try:
        return copy.deepcopy(record)
    except TypeError:  # a generator or an open file, which nothing can copy
        return record


_IMMUTABLE = {str, int, float, bool, bytes, type(None)}


def _failure(node: Node, record: Any, error: Exception, place: Place = None) -> RecordError:
    return RecordError(node.call.label, record, error, place and place[0].locate(place[1]))


def _typed(node: nodes.Typed, records: list[Any]) -> list[Any]:
    records = list(map(dict, records))
    for name in node.names:
        texts = [record[name] for record in records]
        for record, value in zip(records, converted(texts, kind_of(texts)), strict=True):
            record[name] = value
    return records


def _sample(out: _Stream, node: nodes.Sample, given: _Stream) -> None:
    by_position = node.input.ordered
    prints = [0 if by_position else sampling.fingerprint(record) for record in given.records]
    seen: Counter[int] = Counter()
    occurrences = []
    for fingerprint in prints:
        occurrences.append(seen[fingerprint])
        seen[fingerprint] += 1
    picked = sampling.picked(
        np.array(prints, np.uint64), np.array(occurrences, np.uint64), node.fraction, node.seed
    )
    pairs = [pair for pair, keep in zip(given.placed(), picked.tolist(), strict=True) if keep]
    out.records, out.places = [r for r, _ in pairs], [p for _, p in pairs]
    out.failure = given.failure


def _each(node: Node, function: Callable[[Any], Any], given: _Stream) -> list[Any]:
    results: list[Any] = []
    for start in range(0, len(given.whole()), _BETWEEN_CHECKS):
        check_cancelled()
        try:
            for record in given.records[start : start + _BETWEEN_CHECKS]:
                results.append(function(record))
        except Exception as error:
            raise given.failure_at(node, len(results), error) from error
    return results


def _keys(
    node: Node, key: Function, given: _Stream, shown: dict[Any, Any] | None = None
) -> list[Any]:
    """Each record's key, refused unless every process would agree on it.

    `shown` gets each key as it was first met.
    """
    given.whole()
    key = given.fit(node, key)
    sound: set[Any] = set()

    def checked(record: Any) -> Any:
        found = met = key(record)
        if type(found) is not str and not _is_in(found := canonical(found), sound):
            key_hash(found)
            sound.add(found)
        if shown is not None:
            shown.setdefault(found, met)
        return found

    return _each(node, checked, given)


def _is_in(key: Any, keys: set[Any]) -> bool:
    try:
        return not isinstance(key, set) and key in keys
    except TypeError:
        return False


def _aggregate(node: nodes.Aggregate, given: _Stream) -> list[Any]:
    shown: dict[Any, Any] = {}
    keys = _keys(node, node.key, given, shown) if node.key else [None] * len(given.whole())
    values = _each(node, given.fit(node, node.value), given)
    groups: dict[Any, list[int]] = defaultdict(list) if node.key else {None: []}
    for index, key in enumerate(keys):
        groups[key].append(index)

    def result(fold: Fold, key: Any, own: Sequence[Any]) -> Any:
        if type(fold) is Together:
            parts = enumerate(fold.parts.items())
            return {name: result(part, key, [v[i] for v in own]) for i, (name, part) in parts}
        index = None
        try:
            state, add = fold.zero(), fold.add
            for turn, (index, value) in enumerate(zip(groups[key], own, strict=True)):  # noqa: B007
                if not turn % _BETWEEN_CHECKS:
                    check_cancelled()
                state = add(state, value)
            index = None
            return fold.present(state)
        except errors.Cancelled:
            raise
        except Exception as error:
            if index is None:
                raise _failure(node, key, error) from error
            raise given.failure_at(node, index, error) from error

    results = [
        (shown.get(key, key), result(node.aggregator, key, [values[index] for index in members]))
        for key, members in groups.items()
    ]
    if node.sort_keys:
        return _in_order(node, results, [sort_key([key], [False]) for key, _ in results])
    return results


def _sort(node: nodes.Sort, given: _Stream) -> list[Any]:
    given.whole()
    keys = [given.fit(node, key) for key in node.keys]
    ranks = _each(node, lambda r: sort_key([key(r) for key in keys], node.descending), given)
    return _in_order(node, given.records, ranks)


def _in_order(node: Node, records: list[Any], ranks: list[Any]) -> list[Any]:
    def checked(a: int, b: int) -> int:
        try:
            return -bool(ranks[a] < ranks[b])
        except Exception as error:
            raise _failure(node, records[a], error) from error

    try:
        order = sorted(range(len(records)), key=ranks.__getitem__)
    except Exception:  # again, slowly, to find the record
        order = sorted(range(len(records)), key=cmp_to_key(checked))
    return [records[index] for index in order]


def _window(node: nodes.Window, given: _Stream) -> list[Any]:
    keys = _each(node, given.fit(node, node.key), given)
    records = [dict(record) for record in _each(node, as_dict, given)]
    for (name, scan), function in zip(node.scans.items(), node.values, strict=True):
        values = _each(node, given.fit(node, function), given)
        for _, members in groupby(range(len(keys)), lambda index: canonical(keys[index])):
            indices = list(members)
            results = _scanned(scan, values[indices[0] : indices[-1] + 1])
            for index in indices:
                check_cancelled()
                try:
                    records[index][name] = next(results)
                except Exception as error:
                    raise given.failure_at(node, index, error) from error
    return records


def _scanned(scan: Scan, values: list[Any]) -> Iterator[Any]:
    """What a window function gives for each of one key's values."""
    rank, low = 0, 0
    state = scan.aggregator.zero() if isinstance(scan, scans.Cumulative) else None
    for place, value in enumerate(values):
        match scan:
            case scans.RowNumber():
                yield place + 1
            case scans.Rank(dense=dense):
                own, last = (sort_key([one[1]], [False]) for one in (value, values[place - 1]))
                if not place or own != last:
                    rank = rank + 1 if dense else place + 1
                yield rank
            case scans.Lag(distance=distance):
                yield values[place - distance] if place >= distance else None
            case scans.Lead(ahead=distance):
                yield values[place + distance] if place + distance < len(values) else None
            case scans.Latest():
                state = state if is_missing(value) else value
                yield state
            case scans.Cumulative(aggregator=fold):
                state = fold.add(state, value)
                yield _copy(fold.present(state))
            case scans.Rolling(aggregator=fold, size=size):
                yield _folded(fold, values[max(0, place + 1 - size) : place + 1])
            case scans.RollingSpan() if is_missing(value[1][0]):
                yield None
            case scans.RollingSpan(aggregator=fold, span=span):
                while abs(scans.elapsed(value[1][0]) - scans.elapsed(values[low][1][0])) >= span:
                    low += 1
                yield _folded(fold, [one for one, _ in values[low : place + 1]])


def _folded(fold: Fold, values: list[Any]) -> Any:
    return fold.present(reduce(fold.add, values, fold.zero()))


def _join(
    node: nodes.Join, left: _Stream, right: _Stream, left_keys: list[Any], right_keys: list[Any]
) -> list[Any]:
    check_unique(node.validate, left_keys, left=True)
    check_unique(node.validate, right_keys, left=False)
    partners: dict[Any, list[Any]] = {}
    for key, record in zip(right_keys, right.records, strict=True):
        if node.lookup or not has_missing_part(key):
            partners.setdefault(key, []).append(record)
    lefts = zip(left_keys, left.records, strict=True)
    if node.how in ("semi", "anti"):
        return [record for key, record in lefts if (key in partners) == (node.how == "semi")]
    alone = [ABSENT] if node.how in ("left", "outer") else []
    pairs = [(record, other) for key, record in lefts for other in partners.get(key, alone)]
    if node.how in ("right", "outer"):
        matched = partners.keys() & left_keys
        rights = zip(right_keys, right.records, strict=True)
        pairs += [(ABSENT, record) for key, record in rights if key not in matched]
    if node.merge is None:
        return [tuple(None if side is ABSENT else side for side in pair) for pair in pairs]
    left_names = names_of(left.records, node.left.fields)
    renamed = node.merge.right_names(left_names, names_of(right.records, node.right.fields))
    blank = dict.fromkeys([*left_names, *node.merge.shared])
    merged = []
    for mine, theirs in pairs:
        record = dict(blank if mine is ABSENT else _fields(node, mine))
        if theirs is ABSENT:
            record.update(dict.fromkeys(renamed.values()))
        else:
            for name, value in _fields(node, theirs).items():
                if name in renamed or mine is ABSENT:
                    record[renamed.get(name, name)] = value
        merged.append(record)
    return merged


def _fields(node: Node, record: Any) -> dict[Any, Any]:
    try:
        return as_dict(record)
    except UsageError as error:
        raise _failure(node, record, error) from error
