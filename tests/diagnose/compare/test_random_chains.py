"""The engine agrees with one machine on random chains, data and partition counts.

A chain is drawn as code, so a failure prints its own reproduction. Each step takes and gives dicts
of `k` (a key), `v` (a number) and `s` (text), any of which may be missing or absent.
Set WORKBENCH_CHAINS to try more chains.
"""

import csv
import json
import operator
import os
import re
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

import workbench as wb
from workbench import agg
from workbench.batch import compaction
from workbench.core.errors import KindError, TrappedWarning, UnknownFieldError
from workbench.diagnose.compare.sameness import Grade, as_multisets, as_sequences
from workbench.diagnose.compare.steps import since_sort
from workbench.display.comparison import compare
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.expr import columns

CHAINS = int(os.environ.get("WORKBENCH_CHAINS", "150"))
REFUSED = re.compile("is taken too|two fields would be named|to group or sort by")
nan = float("nan")


def key_of(record):
    return record.get("k")


def number_of(record):
    value = record.get("v")
    return 0 if value is None or value != value else value


def as_pair(record):
    return record.get("k"), number_of(record)


def as_row(pair):
    return {"k": pair[0], "v": pair[1], "s": "pair"}


def spelled(record):
    return repr(sorted(record.items()))


def twice(record):
    yield record
    yield {**record, "v": 1}


def inverse(record):
    return {**record, "v": 8 // number_of(record)}


def doubled(records):
    return [{**record, "v": 2 * number_of(record)} for record in records]


def tallied(records):
    return Counter(len(record.get("s") or "") for record in records).items()


def by_nothing(key, reducers):
    return reducers - 1


def by_kind(key, reducers):
    return isinstance(key, str) % reducers


def emit(record):
    return [(record.get("s") or "", number_of(record))]


def total(key, values):
    return [(key, sum(values))]


NUMBER = "(v if v == v and v else 0)"
ROW = ".select(k='key', v='value', s='\"x\"')"

PER_RECORD = [
    ".map(dict)",
    ".map(\"{'k': k, 'v': v, 's': s}\")",
    ".map(\"{**_, 'v': 3}\")",
    ".map(inverse, on_error='trap')",
    f".assign(v='6 // {NUMBER}', on_error='trap')",
    ".filter('v > 0', on_error='trap')",
    ".filter('v')",
    ".filter('v is not None and v > 0')",
    ".filter('k == 1 or s == \"a\"')",
    ".filter('k != \"a\"')",
    ".filter('s in (\"a\", None)')",
    ".filter(number_of)",
    ".flat_map(twice)",
    ".flat_map('[_] * len(s) if s else None')",
    ".map_partitions(doubled)",
    ".select('k', 'v', 's')",
    ".select('s', k='s', v='v')",
    ".select('v', 's', k='(k, s)')",
    f".assign(v='{NUMBER} * 2 - 1')",
    ".assign(k=key_of, extra='1')",
    ".assign(s='(s or \"\").upper()')",
    ".assign(extra='v').drop('extra')",
    ".rename({'v': 'w'}).rename({'w': 'v'})",
    ".drop_missing('v')",
    ".drop_missing('k', 's')",
    ".drop_missing()",
    ".assign(s='(s or \"\").split()').explode('s')",
    ".select('k', 'v', w='1').unpivot(keep=['k'], name='s', value='v')",
    ".map(\"f'{len(s or \\\"\\\")} x'\").parse(r'(?P<v>\\d+) (?P<s>\\w)').assign(k='v')",
    f".map(as_pair).map_values('_ + 1'){ROW}",
    ".map(as_pair).map_values(abs).map(as_row)",
    ".fill_missing(v=2, s='?')",
    ".assign(v=1, extra=None)",
    ".split('s', ' ', into=['s', 'rest'])",
    ".select('k', inner=\"{'v': v, 's': s}\").unnest('inner')",
    ".sample(0.6, seed=3)",
    ".repartition({n})",
    ".cache()",
    ".union({other})",
    ".sort_by(spelled)",
]

KEYS = ["'k'", "'s'", "key_of", "'k', 's'", "'len(s or \"\")'"]
PARTITIONERS = ["None", "wb.partitioners.Hash()", "wb.partitioners.Balanced()", "by_kind"]
PARTITIONERS += ["by_nothing"]
RANGES = ["wb.partitioners.Range()", "wb.partitioners.Range(bounds=[])"]

NUMERIC = ["count()", "count('v')", "sum('v')", "sum(number_of)", "min('v')", "max('v')"]
NUMERIC += ["median('v')", "quantile('v', q=0.25)", "count_distinct('k')", "any('v')", "all('v')"]
NUMERIC += ["monoid(int, operator.add, of=number_of)", "approx_distinct('s')"]
NUMERIC += ["Aggregator('v', zero=int, add='a + 1', merge='a + b')"]
NUMERIC_IN_ORDER = ["first('v')", "last('v')", "min_by('v', by='s')", "max_by('v', by='s')"]
LAST_ONLY = ["mean('v')", "var('v')", "std('v')", "correlation('v', 'len(s or \"\")')"]
LAST_ONLY += ["histogram('v', bins=[-2, 0, 1, 4])", "frequencies('k')", "to_set('k')"]
LAST_ONLY += ["top_k('s', k=2, by='v')", "to_list('v')", "concat('s', sep='-')", "sum('(v, 1)')"]
LAST_ONLY += ["approx_quantile('v', q=0.5)", "heavy_hitters('s', k=9)", "count_min('s')"]
LAST_ONLY += ["bloom('s', capacity=100)"]

WINDOWS = ["row_number()", "rank()", "dense_rank()", "lag('v')", "lead('v', 2)"]
WINDOWS += [f"cumulative(agg.{one})" for one in [*NUMERIC[:6], *NUMERIC_IN_ORDER, NUMERIC[-1]]]
WINDOWS += [f"rolling(agg.{one}, size=3)" for one in [*NUMERIC[:7], "last('v')"]]

SHUFFLES = [
    ".group_by({key}, {how}).count()" + ROW,
    ".group_by({key}, {how}).aggregate(agg.{agg})" + ROW,
    ".group_by('k', {how}).aggregate(v=agg.{agg}, s=agg.max('s'))",
    ".group_by('k', 's', {how}).aggregate(v=agg.{agg})",
    ".group_by('s', {ranged}).aggregate(v=agg.{agg}, k=agg.count())",
    ".group_by({key}, value=number_of, {how}).reduce('a + b')" + ROW,
    ".group_by({key}, value=number_of, {how}).reduce(operator.add, zero=int)" + ROW,
    ".group_by({key}, value='v', {how}).map_groups(len)" + ROW,
    ".group_by({key}, {how}).assign(v=agg.{agg})",
    ".assign(v=agg.{agg})",
    ".aggregate(v=agg.{agg}, k=agg.count(), s=agg.min('s'))",
    ".map(as_pair).reduce_by_key(max, {how})" + ROW,
    f".map('(k, {NUMBER})').reduce_by_key('a + b', {{how}})" + ROW,
    ".map(as_pair).group_by_key({how}).map_groups('sum(_)')" + ROW,
    ".map_partitions(tallied).reduce_by_key('a + b', {how})" + ROW,
    ".map(number_of).reduce('a + b').select(k='_', v='_', s='None')",
    ".distinct()",
    ".select('k', 'v', 's').intersect({other}.select('k', 'v', 's'))",
    ".select('k', 'v', 's').subtract({other}.select('k', 'v', 's'))",
    ".select('k', 's').cross({other}.limit(2).select('v'))",
    ".group_by(k='s', s='s', {how}).aggregate(v=agg.{agg})",
    ".join({other}, 'k', {join}).select('k', 'v', 's')",
    ".join({other}.select('k', 's', w='v'), ['k', 's'], {join})",
    ".join({other}.select(j='k', w='v'), 'k', right_on='j', {join})",
    ".map(as_pair).join_by_key({other}.map(as_pair), {join})"
    ".select(k='key', v='1', s='repr(value)')",
    ".map(as_pair).cogroup({other}.map(as_pair)).map_values('len(_[0]) - len(_[1])')" + ROW,
    "wb.map_reduce({}, emit, total, combiner=total, partitions={n})" + ROW,
    "wb.map_reduce({}, emit, total)" + ROW,
    "wb.iterate({}, halved, times=2)",
]
IN_ORDER = [
    ".limit({n})",
    ".limit(0)",
    ".distinct('k')",
    ".distinct(key_of)",
    ".sort_by('v')",
    ".sort_by('s', 'v', descending=[True, False])",
    ".sort_by(number_of, descending=True).limit({n})",
    ".sort_by('v', descending=True).limit({n})",
    ".group_by({key}, {how}).aggregate(agg.{ordered_agg})" + ROW,
    ".group_by({key}, {how}).limit(2)",
    ".group_by({key}, {how}).sorted_by('v', descending=True).limit(1)",
    ".group_by({key}, {how}).sorted_by('s').aggregate(agg.{ordered_agg})" + ROW,
    ".group_by({key}, value='s or \"\"', {how}).reduce('a + b').select(k='key', v='1', s='value')",
    ".reduce('b')",
    ".distinct('k', 's')",
    ".sort_by('s', partitions={n}).assign(v=agg.{window})",
    ".group_by({key}, partitions={n}).sorted_by('s').assign(v=agg.{window})",
    ".group_by({key}).sorted_by('v', descending=True).assign(w=agg.{window}, v=agg.{window})",
    ".group_by('k').sorted_by('s').assign(w=agg.{agg}, v=agg.{window})",
    ".join_asof({other}.select('k', 'v', w='s'), 'v', by='k', partitions={n})",
]
ENDINGS = [
    "",
    ".map('v')",
    ".describe()",
    ".group_by('s', {how}).pivot('k', agg.{agg})",
    ".join_asof({other}, 'v')",
    ".aggregate(agg.{last_agg})",
    ".group_by({key}, {how}).aggregate(a=agg.{last_agg}, b=agg.{agg})",
    ".group_by({key}, value='v', {how}).to_list()",
    ".group_by({key}, {how}).sorted_by('v', 's').to_list()",
    ".map(as_pair).cogroup({other}.map(as_pair))",
    ".join({other}, 'k', {join})",
]


def halved(pipe):
    return pipe.assign(v=number_of).group_by("k").aggregate(v=agg.sum("v"), s=agg.min("s"))


def read(records, kind, partitions):
    if kind == "records":
        return wb.from_records(records, partitions=partitions)
    if kind == "chunks":
        return wb.from_chunks(
            [records[:1], [], records[1:partitions], records[max(partitions, 1) :]]
        )
    handle, name = tempfile.mkstemp(f".{kind}", dir=read.folder)
    with open(handle, "w", newline="") as file:
        if kind == "jsonl":
            file.writelines(json.dumps(record) + "\n" for record in records)
        else:
            writer = csv.DictWriter(file, ["unused", "k", "v", "s"])
            writer.writeheader()
            writer.writerows({"unused": "u", **record} for record in records)
    if kind == "csv":
        options = {"header": True, "delimiter": ",", "types": {"s": str, "v": float}}
        return wb.read_csv(Path(name), partitions=partitions, **options)
    return wb.read_json(Path(name), partitions=partitions)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    read.folder = tmp_path_factory.mktemp("chains")


@st.composite
def sources(draw, mixed):
    kind = draw(st.sampled_from(["records", "records", "chunks", "jsonl", "csv"]))
    in_memory = kind in ("records", "chunks")
    keys = [0, 1, 2, None] + [nan, (1, None), (1, nan)] * in_memory
    keys += ["a", "", 1.0, True, -0.0, 2**70] if mixed else []
    numbers = (
        [0, 1, -3, 4, 0.5, 1.0, 2**40] if mixed else draw(st.sampled_from([[0, 1, -3], [0.5, 2.0]]))
    )
    fields = {
        "k": st.sampled_from(keys),
        "v": st.sampled_from([*numbers, None] + [nan] * in_memory),
        "s": st.sampled_from(["a", "b", "a b", "é", "", None]),
    }
    ragged = draw(st.booleans())
    record = st.fixed_dictionaries({} if ragged else fields, optional=fields if ragged else None)
    least = draw(st.sampled_from([8, 8, 3, 0]))
    records = draw(st.lists(record, min_size=least, max_size=least + 12))
    return f"read({records!r}, {kind!r}, {draw(st.integers(1, 6))})"


@st.composite
def chains(draw):
    mixed = draw(st.booleans())

    def pick(choices):
        return draw(st.sampled_from(choices))

    def shuffle(partitioners):
        count, combine = pick([None, 1, 2, 5]), pick([True, False])
        return f"partitions={count}, partitioner={pick(partitioners)}, combine={combine}"

    def join():
        how = pick(["inner", "left", "right", "outer", "semi", "anti"])
        return f"how={how!r}, strategy={pick(['auto', 'shuffle', 'broadcast', 'skew'])!r}"

    fillers = {
        "{n}": lambda: str(draw(st.integers(1, 5))),
        "{other}": lambda: draw(sources(mixed)),
        "{key}": lambda: pick(KEYS),
        "{how}": lambda: shuffle(PARTITIONERS),
        "{ranged}": lambda: shuffle(RANGES),
        "{join}": join,
        "{agg}": lambda: pick(NUMERIC),
        "{ordered_agg}": lambda: pick(NUMERIC_IN_ORDER),
        "{window}": lambda: pick(WINDOWS),
        "{last_agg}": lambda: pick(LAST_ONLY),
    }
    code, in_order = draw(sources(mixed)), True
    kinds = draw(
        st.lists(st.sampled_from([PER_RECORD, PER_RECORD, SHUFFLES, IN_ORDER]), max_size=5)
    )
    for kind in [*kinds, ENDINGS]:
        step = pick(kind)
        # With mixed types, even a count depends on order: of 1 and True, the first is the key.
        needs_order = kind is IN_ORDER or (kind is ENDINGS and step) or (mixed and kind is SHUFFLES)
        if needs_order and not in_order:
            code, in_order = code + ".sort_by(spelled)", True
        if kind is SHUFFLES or step.startswith((".group_by", ".distinct", ".join")):
            in_order = False
        for mark, fill in fillers.items():
            step = step.replace(mark, fill()) if mark in step else step
        code = step.replace("{}", code, 1) if step.startswith("wb.") else code + step
    return code


def attempt(run):
    """The result, or the error."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TrappedWarning)
        try:
            return run()
        except wb.WorkbenchError as error:
            return error


def built(code):
    note(code)
    pipe = attempt(lambda: eval(code))
    if isinstance(pipe, wb.WorkbenchError):
        assert isinstance(pipe, UnknownFieldError | KindError) or REFUSED.search(str(pipe)), pipe
        return None
    return pipe


def assert_agree(pipe, code, options):
    expected = attempt(lambda: wb.single_machine(pipe))
    found = attempt(lambda: evaluate(pipe.node, options=options)[0][0].rows())
    if isinstance(expected, list) and isinstance(found, list):
        check = as_sequences if pipe.node.ordered or since_sort(pipe.node) else as_multisets
        difference = check(found, expected)
        if difference.grade is Grade.DIFFERENT and "approx_quantile" in code:
            assert pipe.compare().ok
        else:
            assert difference.grade <= Grade.ROUNDING, difference
    elif ".limit(" not in code:  # the records that a limit leaves unread are not promised
        assert isinstance(found, wb.WorkbenchError), expected
        assert isinstance(expected, wb.WorkbenchError), found


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        phases=[Phase.generate, *[Phase.shrink] * ("WORKBENCH_CHAINS" in os.environ)],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


@examples(CHAINS)
@given(chains(), st.booleans())
def test_the_engine_agrees_with_one_machine(code, measure):
    if (pipe := built(code)) is not None:
        assert_agree(pipe, code, Options(inline=True, measure=measure))


@examples(CHAINS)
@given(chains(), st.booleans())
def test_so_do_the_paths_that_large_batches_take(code, measure):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compaction, "WORTHWHILE", 1)
        patch.setattr(columns, "LEAST_RECORDS", 1)
        if (pipe := built(code)) is not None:
            assert_agree(pipe, code, Options(inline=True, measure=measure))


@examples(CHAINS // 6)
@given(chains())
def test_so_do_real_workers(code):
    if (pipe := built(code)) is not None:
        assert_agree(pipe, code, Options())


@examples(CHAINS // 6)
@given(chains())
def test_compare_accuses_no_lawful_chain(code):
    if (pipe := built(code)) is not None and isinstance(
        attempt(lambda: wb.single_machine(pipe)), list
    ):
        found = attempt(lambda: compare(pipe, options=Options(inline=True)))
        assert found.ok and found.cause is None, found


@examples(CHAINS // 5)
@given(chains())
def test_code_gives_the_same_chain_again(code):
    if (pipe := built(code)) is None:
        return
    written = pipe.to_code()
    note(written)
    namespace = {"operator": operator}
    exec(written, namespace)
    *_, again = (value for value in namespace.values() if isinstance(value, wb.Pipe))
    before, after = (attempt(lambda p=p: wb.single_machine(p)) for p in (pipe, again))
    if isinstance(before, list):
        assert as_sequences(after, before).grade is Grade.IDENTICAL
    else:
        assert type(after) is type(before)
