"""The paths that large batches take give what the record-by-record definitions give."""

import operator
import pickle
import random
import sys
from collections import Counter, namedtuple
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench import agg
from workbench.agg import arithmetic
from workbench.batch import Groups, Tuples, Values, compaction, concat, factorizing
from workbench.batch.arrow import ArrowValues, strings
from workbench.batch.keying import group, hashes
from workbench.core.keys import canonical, key_hash
from workbench.core.ordering import sort_key
from workbench.engine.driver import job
from workbench.engine.options import Options
from workbench.engine.tasks.sorting import sorted_order
from workbench.expr import columns
from workbench.expr.expression import Reducer

INTS = st.integers(-3, 3) | st.sampled_from([2**31, 2**53 + 1, -(2**63), 2**61, 2**70])
FLOATS = st.sampled_from([0.0, -0.0, 1.0, 0.1, -2.5, 1e308, 2.0**53, float("inf"), float("nan")])
TEXTS = st.text("ab \t\n\0\x1cé\ud800\u2003", max_size=5)
ATOMS = [INTS, FLOATS, TEXTS, st.booleans(), INTS | st.none(), INTS | FLOATS, TEXTS | st.none()]
KINDS = st.sampled_from(ATOMS)
KEYS = KINDS | st.tuples(KINDS, KINDS).map(lambda kinds: st.tuples(*kinds))
RECORDS = KEYS | KINDS.map(lambda kind: st.fixed_dictionaries({"a": kind}, optional={"b": kind}))


def lists_of(kinds):
    return kinds.flatmap(lambda kind: st.lists(kind, min_size=1, max_size=8))


@pytest.fixture(autouse=True, scope="module")
def every_batch_is_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compaction, "WORTHWHILE", 1)
        patch.setattr(columns, "LEAST_RECORDS", 1)
        yield


def packed(records):
    return compaction.compact(Values(records))


@given(lists_of(RECORDS), lists_of(RECORDS))
def test_packing_changes_no_value_or_type(first, second):
    both = pickle.loads(pickle.dumps(concat([packed(first), Values(second)])))
    assert repr(both.rows()) == repr(first + second)


@given(lists_of(KEYS))
def test_packed_keys_hash_and_group_as_python_objects_do(keys):
    assert hashes(packed(keys)).tolist() == [key_hash(key) for key in keys]
    index = {}
    codes = [index.setdefault(canonical(key), len(index)) for key in keys]
    distinct, groups = group(packed(keys))
    assert (repr(distinct.rows()), groups.codes.tolist()) == (repr(list(index)), codes)


@given(lists_of(KEYS), st.booleans())
def test_packed_keys_sort_as_python_objects_do(keys, down):
    expected = sorted(range(len(keys)), key=lambda index: sort_key([keys[index]], [down]))
    assert sorted_order([packed(keys)], [down]).tolist() == expected


def test_a_list_grown_in_place_is_grown_in_its_record():
    def tagged(record):
        tags = record["tags"]
        tags += record["more"]
        return record

    records = wb.from_records([{"tags": [n], "more": [0]} for n in range(3000)], partitions=1)
    assert records.map(tagged).map("tags").collect() == [[n, 0] for n in range(3000)]


def test_a_format_that_leaves_out_its_value_fails_as_in_python():
    with pytest.raises(wb.WorkbenchError, match="not all arguments converted"):
        wb.from_records(range(3000), partitions=1).map("'{}' % _").collect()


def test_a_reducer_that_exits_names_its_record():
    lists = wb.from_records([[1], [2]], partitions=1)
    with pytest.raises(wb.WorkbenchError, match=r"SystemExit.* record \[2\]"):
        lists.reduce(lambda a, b: sys.exit()).collect()


def test_a_field_named_like_a_text_method_is_a_field():
    Row = namedtuple("Row", "split upper")
    rows = wb.from_records([Row("train", 1), Row("test", 2)] * 1000, partitions=1)
    assert rows.filter(lambda row: row.split == "train").count() == 1000


def test_a_failure_in_a_large_batch_names_its_record_and_line(tmp_path):
    lines = [f'{{"id": {i}, "x": {int(i != 7000)}, "text": "a b"}}\n' for i in range(9000)]
    (tmp_path / "big.jsonl").write_text("".join(lines))
    ids = wb.from_records([{"id": i} for i in range(4500, 9000, 2)])
    joined = wb.read_json(tmp_path / "big.jsonl").filter("id % 2 == 0").join(ids, "id")
    with pytest.raises(wb.WorkbenchError, match=r"Zero.* x = 0.*'id': 7000.*big.jsonl, line 7001"):
        joined.map(lambda record: 1 / record["x"]).count()


def test_a_failing_word_names_its_line(tmp_path):
    (tmp_path / "numbers.txt").write_text("1 2 3\n" * 5000 + "4 x\n" + "5\n" * 5000)
    with pytest.raises(wb.WorkbenchError, match=r"'x' \(.*numbers.txt, line 5001\)"):
        wb.read_text(tmp_path / "numbers.txt").flat_map(str.split).map(int).count()


def test_a_median_names_the_record_it_cannot_use():
    with pytest.raises(wb.WorkbenchError, match=r"\{'x': '2'\}"):
        wb.from_records([{"x": 1}, {"x": "2"}]).aggregate(agg.median("x")).item()


def test_keys_meet_when_only_some_mappers_pack_them():
    chunks = [[1] * 5000, [1.0, True], [("a", 1)] * 5000, [("a", 1.0)], ["é"] * 5000, ["é", None]]
    counts = wb.from_chunks(chunks).group_by(partitions=7).count().collect()
    assert Counter(counts) == Counter([(1, 5002), (("a", 1), 5001), ("é", 5001), (None, 1)])


def test_a_quantile_sketch_repeats():
    values = wb.from_records([i * 7919 % 10007 for i in range(12000)], partitions=5)
    assert len({values.aggregate(agg.approx_quantile(q=0.9)).item() for _ in range(8)}) == 1


@pytest.mark.parametrize("rounds", [1, 12])
@pytest.mark.parametrize("longest", [7, 8, 31, 32, 47, 48])
def test_many_different_texts_group_as_python_does(monkeypatch, longest, rounds):
    monkeypatch.setattr(factorizing, "_ROUNDS", rounds)
    draw = random.Random(longest)
    texts = ["".join(draw.choices("abcdefg\0\7", k=draw.randint(0, longest))) for _ in range(6000)]
    texts = draw.choices(texts, k=20_000)
    distinct, groups = group(ArrowValues(strings(["x", *texts])[1:]))
    assert distinct.rows() == list(dict.fromkeys(texts))
    assert distinct.take(groups.codes).rows() == texts


def test_integer_keys_outside_a_table_match_nothing():
    table = wb.from_records([(k, k) for k in range(-3000, 3000, 2)])
    probes = [-(2**63), -3002, -3001, -3000, -1, 0, 2998, 2999, 3000, 2**63 - 1]
    found = wb.from_records([(k, 0) for k in probes * 1000], partitions=1).join_by_key(table)
    assert Counter(found.map("key").collect()) == {-3000: 1000, 0: 1000, 2998: 1000}


def in_place(a, b):
    a["n"] += b["n"]
    a["x"] = min(a["x"], b["x"])
    return a


def unpacking(a, b):
    (n, x), (m, y) = a, b
    return m + n, max(x, y)


NUMBERS = st.sampled_from([INTS, FLOATS, INTS | FLOATS, st.booleans()])
SHAPED = {
    max: lambda n, x: n,
    operator.add: lambda n, x: x,
    unpacking: lambda n, x: (n, x),
    in_place: lambda n, x: {"n": n, "x": x},
}


@settings(max_examples=400)
@given(st.sampled_from(list(SHAPED)), lists_of(st.builds(st.tuples, NUMBERS, NUMBERS)))
def test_reducing_arrays_equals_reducing_each_value(function, pairs):
    values = [SHAPED[function](*pair) for pair in pairs]
    groups = group(Values([index % 2 for index in range(len(values))]))[1]
    if result := arithmetic.reduced(Reducer(function), Values(values), groups):
        expected = [reduce(function, values[start::2]) for start in range(groups.count)]
        assert repr(result.rows()) == repr(expected)


def test_only_plain_arithmetic_is_done_on_arrays():
    pairs, seen = packed([(1, 2.0)]), []
    assert arithmetic.operations(Reducer(unpacking), pairs) == ["add", "max"]
    assert arithmetic.operations(Reducer(in_place), packed([{"n": 1, "x": 2}])) == ["add", "min"]
    for function in (
        max,
        operator.add,
        lambda a, b: (a[0] + b[1], a[1] + b[0]),
        lambda a, b: (a[1] + b[1], a[0] + b[0]),
        lambda a, b: (a[0] + b[0], a[1] + a[1]),
        lambda a, b: (a[0] + b[0], a[1] + b[1] + b[1]),
        lambda a, b: (a[0] + b[0], max(b[1], a[1])),
        lambda a, b: [a[0] + b[0], a[1] + b[1]],
        lambda a, b: (a[0] + b[0], a[1] + b[1]) if a[0] != b[0] else a,
        lambda a, b: seen.append(a) or (a[0] + b[0], a[1] + b[1]),
    ):
        assert arithmetic.operations(Reducer(function), pairs) is None
    assert not seen


def test_one_column_in_two_places_is_reduced_twice():
    spans = wb.from_records(range(9000), partitions=1).map("(0, (_, _))")
    assert spans.reduce_by_key("(min(a[0], b[0]), max(a[1], b[1]))").item() == (0, (0, 8999))
    crossed = lambda a, b: (max(a[1], b[0]), min(a[0], b[1]))  # noqa: E731
    assert arithmetic.operations(Reducer(crossed), Tuples(*[packed([1])] * 2)) is None


def test_very_wide_records():
    records = [{f"c{column}": column + row for column in range(300)} for row in range(3)]
    assert packed(records).rows() == records


@pytest.mark.parametrize("comparison", ["<", "<=", "==", "!=", ">", ">="])
def test_short_decimals_compare_exactly_with_long_ones(comparison):
    long = ["1.499999999999999999999999999", "1.500000000000000000000000000", "-0." + "1" * 27]
    rows = [{"a": Decimal(a), "b": Decimal(b)} for a in ("1.50", "-0.11") for b in long]
    pipe = wb.from_records(pa.Table.from_pylist(rows), partitions=1).map(f"a {comparison} b")
    (result,), _ = job.evaluate(pipe.node, options=Options(inline=True))
    assert result.rows() == [eval(f"a {comparison} b", {}, row) for row in rows]


DECIMALS = st.sampled_from([Decimal("0.00"), Decimal("1.25"), Decimal("-7.10")])
MIXTURES = st.sampled_from([INTS, st.just(0)]).flatmap(
    lambda ints: st.sampled_from([ints | FLOATS, ints | DECIMALS])
)


@given(MIXTURES.flatmap(lambda kind: st.lists(lists_of(st.just(kind)), min_size=1)), st.randoms())
def test_ints_among_floats_or_decimals_stay_ints_and_add_up_alike(chunks, draw):
    batch = pickle.loads(pickle.dumps(concat(list(map(packed, chunks)))))
    rows = [row for chunk in chunks for row in chunk]
    places, cut = [draw.randrange(len(rows)) for _ in rows], sorted(draw.choices(range(20), k=2))
    assert repr(batch.take(np.array(places)).rows()) == repr([rows[i] for i in places])
    assert repr(batch.slice(*cut).rows()) == repr(rows[slice(*cut)])
    groups = Groups(np.array(places) % 3, 3)
    for fold in (agg.sum(), agg.mean()):
        expected = [fold.present(fold.fold(own)) for own in groups.lists(Values(rows))]
        assert repr(fold.finish_groups(batch, groups).rows()) == repr(expected)


@given(st.lists(st.tuples(st.integers(0, 3), st.text("ab\0é", max_size=20)), min_size=1))
@pytest.mark.parametrize("best", [max, min])
def test_the_extreme_text_of_each_group_is_pythons(best, pairs):
    codes, texts = zip(*pairs, strict=True)
    groups, column = Groups(np.array(codes), 4), ArrowValues(strings(texts))
    expected = [best((text for at, text in pairs if at == code), default=None) for code in range(4)]
    assert getattr(agg, best.__name__)().fold_groups(column, groups).rows() == expected


@pytest.mark.parametrize(
    "text",
    [
        *("price / 100", "price * (1 - price / 8 / 100) + n", "-price / Decimal('0.5') % 3"),
        *("round(price / 40, 2)", "n / Decimal('2.50')", "abs(price - 9) / 1000 * n"),
    ],
)
def test_a_decimal_quotient_and_its_sum_have_pythons_places(tmp_path, text):
    draw = random.Random(5)
    prices = [
        Decimal(draw.randrange(2000) * draw.choice([1, 10, 100])).scaleb(-2) for _ in range(3000)
    ]
    pq.write_table(pa.table({"price": prices, "n": range(3000)}), tmp_path / "prices.parquet")
    source = wb.read_parquet(tmp_path / "prices.parquet", partitions=1)
    totals = source.group_by(k="n % 1500").aggregate(sum=agg.sum(text), mean=agg.mean(text))
    for chain in (source.map(text), totals.sort_by("k"), source.sort_by(text, "n")):
        assert repr(chain.collect()) == repr(wb.single_machine(chain))
