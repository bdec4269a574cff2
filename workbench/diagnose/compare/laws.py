"""The laws of reducers and aggregators, tried on real values."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations, islice
from typing import Any, NamedTuple

from workbench.agg.custom import Assembled
from workbench.agg.structural import Reduce
from workbench.core.missing import is_missing
from workbench.core.wording import show
from workbench.diagnose.compare import findings
from workbench.diagnose.compare.findings import Finding, Raised, contrast, gives, outcome
from workbench.diagnose.compare.folds import gap, in_pieces, state_of, whole
from workbench.diagnose.compare.hadoop import CombineThenReduce
from workbench.diagnose.compare.isolation import copies
from workbench.diagnose.compare.sameness import Grade
from workbench.diagnose.compare.shrinking import HANDFUL, cut, cuts, shrink, unusual
from workbench.expr.functions import RECORD
from workbench.plan.aggregator import Fold


class Item(NamedTuple):
    """A record that enters a step, and the value that the aggregator takes from it."""

    record: Any
    value: Any


def values_of(items: list[Item]) -> list[Any]:
    return [item.value for item in items]


def _finding(cause: str, items: list[Item], calculation: str) -> Finding:
    return Finding(cause, [item.record for item in items], calculation)


def _as_reducer(fold: Fold) -> Reduce | None:
    """`fold` as one function of two values and a zero, if that is all it is."""
    if isinstance(fold, Assembled) and fold.adder.given is fold.merger.given:
        return Reduce(fold.merger, fold.factory) if fold.presenter == RECORD else None
    return fold if isinstance(fold, Reduce) else None


def formula(fold: Fold, pieces: list[list[Any]]) -> str:
    """The calculation for `pieces`, each combined apart, in the user's values."""
    if sum(map(len, pieces)) > 2 * HANDFUL:
        shown = [f"the result for {show(piece, 60)}" for piece in pieces[:7]]
        return " merged with ".join(shown + ["the rest"] * (len(pieces) > 7))
    if isinstance(fold, CombineThenReduce):
        return fold.formula(pieces, partial(show, width=60))
    if reducer := _as_reducer(fold):
        add = merge = "f({}, {})".format
        zero = [show(outcome(reducer.factory), 60)] if reducer.factory else []
    else:
        add, merge, zero = "add({}, {})".format, "merge({}, {})".format, ["zero()"]
    terms = ([*zero, *(show(value, 60) for value in piece)] for piece in pieces)
    state = reduce(merge, [reduce(add, parts) for parts in terms if parts])
    presenter = fold.presenter != RECORD if isinstance(fold, Assembled) else None
    presents = type(fold).present is not Fold.present if presenter is None else presenter
    return f"present({state})" if presents else state


class _Breach(NamedTuple):
    calculation: str
    split_result: Any


def _in_pairs(length: int) -> list[tuple[int, ...]]:
    """Two cuts into pairs. Between them, every value starts a piece and ends one."""
    return [tuple(range(first, length, 2)) for first in (1, 2)]


def _cuts(length: int) -> list[tuple[int, ...]]:
    return [*cuts(length), *(_in_pairs(length) if length > 3 else ())]


def minds_pairing(fold: Fold, items: list[Item]) -> bool:
    """A quick test for `split_fault`, cheap enough for every key."""
    values = values_of(items)
    together = outcome(whole, fold, values)
    pairings = (cut(values, places) for places in _in_pairs(len(values)))
    return not isinstance(together, Raised) and any(
        gap(fold, values, together, outcome(in_pieces, fold, pieces)) is Grade.DIFFERENT
        for pieces in pairings
    )


def _breach(fold: Fold, items: list[Item], empty_piece: bool = False) -> _Breach | None:
    """A way to cut the values into pieces that changes the result, if there is one."""
    values = values_of(items)
    together = outcome(whole, fold, values)
    if isinstance(together, Raised):
        return None
    for places in [(0,), (len(values),)] if empty_piece else _cuts(len(values)):
        pieces = cut(values, places)
        apart = outcome(in_pieces, fold, pieces)
        if gap(fold, values, together, apart) is Grade.DIFFERENT:
            words = contrast(formula(fold, [values]), together, formula(fold, pieces), apart)
            return _Breach(words, apart)
    return None


def _trials(items: list[Item]) -> Iterator[list[Item]]:
    """Lists to try: all the values, a few neighbours, repeats, the reverse, and rare values."""
    yield items
    if len(items) > 3:
        for start in range(0, len(items) - 2, max(1, len(items) // 12)):
            yield items[start : start + 4]
    yield [item for item in items[:3] for _ in range(2 if len(items) > 1 else 3)]
    yield items[::-1]
    for index in unusual(values_of(items)):
        yield [items[0], items[index], items[0]]


def _smallest(
    items: list[Item], check: Callable[[list[Item]], _Breach | None]
) -> tuple[list[Item], _Breach] | None:
    if not items or (failing := next(filter(check, _trials(items)), None)) is None:
        return None
    few = shrink(failing, check)
    breach = check(few)
    return None if breach is None else (few, breach)


def split_fault(fold: Fold, items: list[Item]) -> Finding | None:
    """The law that `fold` breaks, if cutting these values into pieces can change its result."""
    if isinstance(fold, Assembled) and _as_reducer(fold):
        items = [item for item in items if not is_missing(item.value)]
    found = _smallest(items, partial(_breach, fold))
    if found is None:
        return None
    few, (calculation, apart) = found
    reducer = _as_reducer(fold)
    if reducer is None:
        return _aggregator_fault(fold, few, calculation, apart)
    if _changes_type(reducer, few, apart):
        return _finding(findings.CHANGES_TYPE, few, calculation)
    if reducer.factory is None:
        return _finding(findings.NOT_ASSOCIATIVE, few, calculation)
    without_zero = partial(_breach, Reduce(reducer.reducer, None))
    if bare := _smallest(items, without_zero):
        return _finding(findings.NOT_ASSOCIATIVE, bare[0], bare[1].calculation)
    return _finding(findings.BAD_ZERO, few, calculation)


def _family(value: Any) -> Any:
    for kind in (numbers.Number, str, Mapping, Set):
        if isinstance(value, kind):
            return kind
    return (tuple, len(value)) if isinstance(value, tuple) else type(value)


def _changes_type(fold: Fold, items: list[Item], apart: Any) -> bool:
    if isinstance(apart, Raised) and issubclass(
        apart.kind, TypeError | LookupError | AttributeError
    ):
        return True
    values = values_of(items)
    return _family(outcome(state_of, fold, values)) not in map(_family, values)


def own_result_refused(fold: Fold, items: list[Item]) -> Finding | None:
    """Finds a reducer that accepts any two values, but fails on its own result."""
    if not _as_reducer(fold) or len(items) < 2:
        return None
    few = [*items, items[0]][:3]
    values = values_of(few)
    first, second, all_three = (outcome(whole, fold, v) for v in (values[:2], values[1:], values))
    if isinstance(first, Raised) or isinstance(second, Raised) or not isinstance(all_three, Raised):
        return None
    words = contrast(formula(fold, [values[:2]]), first, formula(fold, [values]), all_three)
    changes = _family(first) != _family(values[0])
    return _finding(findings.CHANGES_TYPE, few, words) if changes else None


def _aggregator_fault(fold: Fold, few: list[Item], calculation: str, apart: Any) -> Finding:
    if isinstance(apart, Raised):
        return _finding(findings.CHANGES_TYPE, few, calculation)
    values = values_of(few)
    if isinstance(fold, CombineThenReduce):
        before, after = (
            {_family(value) for _, value in v} for v in (values, fold.fold(copies(values)))
        )
        cause = findings.NOT_ASSOCIATIVE if after <= before else findings.CHANGES_TYPE
        return _finding(cause, few, calculation)
    a, b, c = ([value] for value in (values[0], values[len(values) // 2], values[-1]))

    def from_the_right() -> Any:
        last_two = fold.merge(state_of(fold, b), state_of(fold, c))
        return fold.present(fold.merge(state_of(fold, a), last_two))

    from_the_left = outcome(in_pieces, fold, [a, b, c])
    associative = gap(fold, a + b + c, from_the_left, outcome(from_the_right)) < Grade.DIFFERENT
    if associative and (zero := zero_fault(fold, few)):
        return replace(zero, counterexample=[item.record for item in few])
    return _finding(findings.NOT_ASSOCIATIVE, few, calculation)


def zero_fault(fold: Fold, items: list[Item]) -> Finding | None:
    """A value that the zero changes, on either side, or a zero that changes itself."""
    reducer = _as_reducer(fold)
    for some in [[item] for item in items[:50]] or [[]]:
        if breach := _breach(fold, some, empty_piece=True):
            return _finding(findings.BAD_ZERO, some, breach.calculation)
        if not (some and reducer and reducer.factory) or is_missing(value := some[0].value):
            continue
        result = outcome(whole, fold, [value])
        comparable = _family(result) == _family(value) and outcome(bool, result != value) is True
        if comparable and gap(fold, [value], value, result) is Grade.DIFFERENT:
            words = f"{formula(fold, [[value]])} {gives(result, value)}, not {show(value)}"
            return _finding(findings.BAD_ZERO, some, words)
    return None


def order_fault(fold: Fold, items: list[Item]) -> Finding | None:
    """Values whose result changes when they come in the opposite order."""

    def reversal(some: list[Item]) -> str | None:
        forward = values_of(some)
        backward = forward[::-1]
        a, b = outcome(whole, fold, forward), outcome(whole, fold, backward)
        if isinstance(a, Raised) or gap(fold, forward, a, b) < Grade.DIFFERENT:
            return None
        return contrast(formula(fold, [forward]), a, formula(fold, [backward]), b)

    pairs = map(list, islice(combinations(items[:8], 2), 28))
    failing = next(filter(reversal, [*pairs, items]), None)
    few = shrink(failing, reversal) if failing else []
    words = reversal(few) if few else None
    return _finding(findings.ORDER, few, words) if words else None
