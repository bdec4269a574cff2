"""Each step and action, against values written out."""

import copy
import math
from collections import Counter, OrderedDict, namedtuple
from dataclasses import dataclass

import dask.bag
import numpy as np
import pandas as pd
import pytest

import workbench as wb
from workbench import agg

NAN = float("nan")
Trip = namedtuple("Trip", "city km")
ROWS = [{"k": "a", "x": 3}, {"k": "b", "x": 4}, {"k": "a", "x": 1}, {"k": None, "x": 2}]
PAIRS = [("a", 3), ("b", 4), ("a", 1)]


@dataclass
class Leg:
    city: str
    km: int


def of(*records):
    return wb.from_records(records, partitions=3)


def rows():
    return of(*ROWS)


IN_ORDER = {
    "map": (lambda: of(1, 2).map(lambda x: x * 2), [2, 4]),
    "map to None": (lambda: of(1).map("None"), [None]),
    "flat_map None": (lambda: of(0, 2).flat_map("range(_) if _ else None"), [0, 1]),
    "flat_map generator": (lambda: of(1, 2).flat_map(lambda n: (n for _ in range(n))), [1, 2, 2]),
    "filter by truth": (lambda: of(0, "", None, [], "x", 2).filter("_"), ["x", 2]),
    "map_values": (lambda: of(*PAIRS).map_values("key * value").limit(1), [("a", "aaa")]),
    "map_values function": (lambda: of(("a", 1)).map_values(str), [("a", "1")]),
    "map_values record": (lambda: of(("a", [1])).map_values("len(_)"), [("a", 1)]),
    "map_values field": (lambda: of(("a", {"x": 1})).map_values("x + 1"), [("a", 2)]),
    "two loops": (
        lambda: wb.from_chunks([[1, 2]]).map_partitions(lambda part: [*part, *part]),
        [1, 2, 1, 2],
    ),
    "select": (lambda: rows().select("x", y=lambda r: -r["x"]).limit(1), [{"x": 3, "y": -3}]),
    "select objects": (
        lambda: of(Trip("a", 1), Leg("b", 2)).select("km"),
        [{"km": 1}, {"km": 2}],
    ),
    "select lacking": (lambda: of({"a": 1}, {"b": 2}).select("a"), [{"a": 1}, {"a": None}]),
    "assign in turn": (lambda: of({"a": 1}).assign(a="a + 1", b="a * 5"), [{"a": 2, "b": 10}]),
    "assign odd names": (
        lambda: of({"a": 1}).assign(self="a", **{"b c": "self + 1"}),
        [{"a": 1, "self": 1, "b c": 2}],
    ),
    "share of total": (
        lambda: rows().assign(total=agg.sum("x")).map("x / total"),
        [0.3, 0.4, 0.1, 0.2],
    ),
    "drop_missing": (
        lambda: of({"a": NAN}, {"a": 0}, {"b": 1}, {"a": None}).drop_missing("a"),
        [{"a": 0}],
    ),
    "drop_missing any": (lambda: rows().drop_missing().map("x"), [3, 4, 1]),
    "drop_missing values": (lambda: of(1, None, NAN, "").drop_missing(), [1, ""]),
    "parse": (
        lambda: of("1 007 2", "2 12 2.5").parse(r"(?P<n>\d+) (?P<code>\d+) (?P<x>\S+)"),
        [{"n": 1, "code": "007", "x": 2.0}, {"n": 2, "code": "12", "x": 2.5}],
    ),
    "parse field": (
        lambda: of({"t": "a=1"}).parse(r"=(?P<n>\d)(?P<rest>x)?", field="t"),
        [{"t": "a=1", "n": 1, "rest": None}],
    ),
    "explode": (
        lambda: of({"t": [1, 2]}, {"t": []}, {"t": None}, {}).explode("t"),
        [{"t": 1}, {"t": 2}],
    ),
    "explode keeping": (lambda: of({"t": []}).explode("t", keep_empty=True), [{"t": None}]),
    "unpivot": (
        lambda: of({"id": 1, "a": 2, "b": None}).unpivot(keep=["id"], name="n", value="v"),
        [{"id": 1, "n": "a", "v": 2}, {"id": 1, "n": "b", "v": None}],
    ),
    "drop": (lambda: of({"a": 1, "b": 2}, {"a": 3}).drop("b"), [{"a": 1}, {"a": 3}]),
    "swap names": (lambda: of({"a": 1, "b": 2}).rename({"a": "b", "b": "a"}), [{"b": 1, "a": 2}]),
    "name a pair": (lambda: of(("a", 1)).rename({"key": "word"}), [{"word": "a", "value": 1}]),
    "number as a name": (lambda: of({2016: 1, "a": 2}).select(2016), [{2016: 1}]),
    "reduce in order": (lambda: of(*"abcdefg").reduce("a + b"), ["abcdefg"]),
    "reduce to None": (lambda: of(None).reduce("a"), [None]),
    "reduce nothing": (lambda: of().reduce("a + b"), []),
    "reduce nothing with a zero": (lambda: of().reduce(max, zero=int), [0]),
    "aggregate nothing": (
        lambda: (
            rows()
            .filter("x > 9")
            .aggregate(n=agg.count(), s=agg.sum("x"), m=agg.mean("x"), lo=agg.min("x"))
        ),
        [{"n": 0, "s": 0, "m": None, "lo": None}],
    ),
    "aggregate missing": (
        lambda: of(1, None, NAN, 3).aggregate(n=agg.count(), m=agg.mean()),
        [{"n": 4, "m": 2.0}],
    ),
    "variance": (lambda: of(*(1e9 + x for x in (4, 7, 13, 16))).aggregate(agg.var()), [30.0]),
    "deviation": (lambda: of(0.1, 0.1, 0.1).aggregate(agg.std()), [0.0]),
    "counts that cancel": (lambda: of({"a": 1}, {"a": -1}).aggregate(agg.sum()), [{"a": 0}]),
    "large sums": (lambda: of(2**62, 2**62, 2**62).reduce("a + b"), [3 * 2**62]),
    "sort is stable": (lambda: rows().sort_by("k").map("x"), [3, 1, 4, 2]),
    "and descending": (lambda: rows().sort_by("k", descending=True).map("x"), [4, 3, 1, 2]),
    "a flag a key": (
        lambda: rows().sort_by("k", lambda r: r["x"], descending=[True, False]).map("x"),
        [4, 1, 3, 2],
    ),
    "missing last": (lambda: of(NAN, 2, None, math.inf).sort_by("_"), [2, math.inf, NAN, None]),
    "missing parts last": (lambda: of((1, None), (1, 2)).sort_by(), [(1, 2), (1, None)]),
    "limit 0": (lambda: of(1).limit(0), []),
    "limit past the end": (lambda: of(1, 2).limit(9), [1, 2]),
    "union with itself": (lambda: (p := of(1, 2).map("-_")).union(p), [-1, -2, -1, -2]),
    "repartition": (lambda: of(*range(5)).repartition(2).cache(), [0, 1, 2, 3, 4]),
    "a tuple that looks like a task": (lambda: of((len, "abc")).repartition(2), [(len, "abc")]),
    "a bag": (lambda: wb.from_bag(dask.bag.range(3, npartitions=2)).map("_ + 1"), [1, 2, 3]),
    "a generator": (lambda: wb.from_records(x for x in (1, 2)), [1, 2]),
    "a DataFrame": (
        lambda: wb.from_records(
            pd.DataFrame(
                {
                    "f": [1.5, NAN],
                    "i": pd.array([1, None]),
                    "s": ["a", None],
                    "b": [True, False],
                    "t": pd.to_datetime([None, None]),
                }
            )
        ),
        [
            {"f": 1.5, "i": 1, "s": "a", "b": True, "t": None},
            {"f": None, "i": None, "s": None, "b": False, "t": None},
        ],
    ),
}


@pytest.mark.parametrize("name", IN_ORDER)
def test_steps_that_keep_order(run, name):
    build, expected = IN_ORDER[name]
    assert repr(run(build())) == repr(expected)


def by_k(**options):
    return rows().drop_missing("k").group_by("k", **options)


def appended(a, b):
    a += b
    return a


BY_KEY = {
    "count": (lambda: by_k().count(), [("a", 2), ("b", 1)]),
    "values in order": (lambda: by_k(value="x").to_list(), [("a", [3, 1]), ("b", [4])]),
    "reduce": (lambda: by_k(value=lambda r: r["x"]).reduce(min), [("a", 1), ("b", 4)]),
    "a fresh zero": (
        lambda: by_k(value="[x]").reduce(appended, zero=list),
        [("a", [3, 1]), ("b", [4])],
    ),
    "map_groups": (lambda: by_k().map_groups("_[-1]['x']"), [("a", 1), ("b", 4)]),
    "one aggregator": (lambda: by_k().aggregate(agg.sum("x")), [("a", 4), ("b", 4)]),
    "named": (
        lambda: by_k(value="x").aggregate(s=agg.sum(), m=agg.max("value")),
        [{"k": "a", "s": 4, "m": 3}, {"k": "b", "s": 4, "m": 4}],
    ),
    "a value keeps its name": (
        lambda: by_k(value="x").sorted_by("-x").aggregate(agg.last("x")),
        [("a", 1), ("b", 4)],
    ),
    "values in the order of another field": (
        lambda: by_k(value="str(x)").sorted_by("x", "_").to_list(),
        [("a", ["1", "3"]), ("b", ["4"])],
    ),
    "the first by another field": (
        lambda: by_k(value="-x").sorted_by("x").limit(1),
        [("a", -1), ("b", -4)],
    ),
    "assign by another field": (
        lambda: by_k(value="-x").sorted_by("x + 0 * value").assign(f=agg.first()).map("(x, f)"),
        [(3, -1), (4, -4), (1, -1)],
    ),
    "a value's field hides the record's": (
        lambda: by_k(value="{'x': -x}").sorted_by("x").aggregate(agg.first("x")),
        [("a", -3), ("b", -4)],
    ),
    "a computed key": (
        lambda: rows().group_by("x % 2").aggregate(n=agg.count()),
        [{"key": 1, "n": 2}, {"key": 0, "n": 2}],
    ),
    "several keys": (lambda: of(ROWS[0]).group_by("k", "x").count(), [(("a", 3), 1)]),
    "sorted_by": (lambda: by_k(value="x").sorted_by("_").to_list(), [("a", [1, 3]), ("b", [4])]),
    "sorted_by, then aggregate": (
        lambda: by_k().sorted_by("x").aggregate(agg.first("x")),
        [("a", 1), ("b", 4)],
    ),
    "limit": (lambda: by_k().limit(1), ROWS[:2]),
    "limit 0": (lambda: by_k().limit(0), []),
    "sorted limit": (lambda: by_k().sorted_by("x").limit(1).map("x"), [1, 4]),
    "limit of values": (lambda: by_k(value="x").sorted_by("_").limit(1), [("a", 1), ("b", 4)]),
    "limit of pairs": (
        lambda: of(*PAIRS).group_by_key().sorted_by("value", descending=True).limit(1),
        [("a", 3), ("b", 4)],
    ),
    "assign, None included": (
        lambda: rows().group_by("k").assign(s=agg.sum("x")).map("(k, x, s)"),
        [("a", 3, 4), ("b", 4, 4), ("a", 1, 4), (None, 2, 2)],
    ),
    "assign after value": (
        lambda: by_k(value="x * 2").assign(s=agg.sum()).map("(x, s)"),
        [(3, 8), (4, 8), (1, 8)],
    ),
    "assign on pairs": (
        lambda: of(("a", {"x": 1})).group_by_key().assign(s=agg.sum("x")),
        [("a", {"x": 1, "s": 1})],
    ),
    "reduce_by_key in order": (
        lambda: of(*((i % 2, c) for i, c in enumerate("abcdefg"))).reduce_by_key("a + b"),
        [(0, "aceg"), (1, "bdf")],
    ),
    "types survive": (
        lambda: of(Trip("a", 1), Leg("a", 2), OrderedDict(city="a")).group_by("city").to_list(),
        [("a", [Trip("a", 1), Leg("a", 2), OrderedDict(city="a")])],
    ),
    "number types survive": (
        lambda: of(1, 1.0, True, np.int8(1), (1,), Counter("a")).group_by("0").to_list(),
        [(0, [1, 1.0, True, np.int8(1), (1,), Counter("a")])],
    ),
}


@pytest.mark.parametrize("name", BY_KEY)
def test_steps_by_key(same, name):
    build, expected = BY_KEY[name]
    same(build(), expected)


ON_NOTHING = [
    lambda p: p.map("x").flat_map("_").select("a").sample(0.5),
    lambda p: p.group_by("k").aggregate(n=agg.count()),
    lambda p: p.group_by("k", partitioner=wb.partitioners.Range()).sorted_by("x").limit(1),
    lambda p: p.group_by("k", partitioner=wb.partitioners.Balanced()).assign(n=agg.count()),
    lambda p: p.assign(n=agg.count()),
    lambda p: p.sort_by("x").limit(3).distinct().repartition(2).cache(),
    lambda p: p.join(p, "k", how="outer", strategy="skew"),
    lambda p: p.parse(r"(?P<n>\d)", field="k").explode("n").unpivot(),
    lambda p: p.cogroup(p).reduce_by_key(max),
]


@pytest.mark.parametrize("steps", ON_NOTHING)
def test_no_records_give_none(run, steps):
    for empty in wb.from_records([]), wb.from_chunks([]), rows().filter("False"):
        assert run(steps(empty)) == []


@pytest.mark.parametrize("count", [1, 6, 7, 16])
def test_exactly_that_many_partitions(count):
    ten = range(10)
    for pipe in wb.from_records(ten, partitions=count), wb.from_records(ten).repartition(count):
        chunks = pipe.chunks()
        assert len(chunks) == count
        assert max(map(len, chunks)) - min(map(len, chunks)) <= 1
        assert [record for chunk in chunks for record in chunk] == list(ten)


def test_map_partitions_sees_empty_chunks():
    assert wb.from_chunks([[1], [], [2, 3]]).map_partitions("[len(_)]").collect() == [1, 0, 2]


def test_take_looks_past_empty_partitions_and_no_further():
    pipe = wb.from_chunks([[1], [2, 4], [6, 8, 10, 0], ["never"]]).filter("20 // _ and _ % 2 == 0")
    assert pipe.take(5) == [2, 4, 6, 8, 10]


def test_the_callers_data_is_never_changed(run):
    records = [{"n": 1, "tags": []}, {"n": 2, "tags": []}]
    before = copy.deepcopy(records)

    def bump(record):
        record["n"] += 1
        record["tags"].append("seen")
        return record

    pipe = wb.from_records(records).map(bump)
    assert run(pipe) == run(pipe) == [{"n": 2, "tags": ["seen"]}, {"n": 3, "tags": ["seen"]}]
    run(wb.from_records(records))[0]["tags"].append("mine")
    records.append("later")
    assert records[:2] == before
    assert len(run(pipe)) == 2


@pytest.mark.parametrize(
    "steps",
    [
        lambda p: p,
        lambda p: p.filter("_ % 3").flat_map("[_, _]"),
        lambda p: p.group_by("_ % 200").count(),
        lambda p: p.distinct().sort_by("_ % 7"),
    ],
)
def test_a_seeded_sample_is_the_same_at_any_partition_count(steps):
    def sample(count, seed=7):
        return steps(wb.from_records(range(400), partitions=count)).sample(0.3, seed=seed)

    expected = sorted(wb.single_machine(sample(1)))
    assert 0.2 < len(expected) / steps(wb.from_records(range(400))).count() < 0.4
    assert sorted(sample(1).collect()) == sorted(sample(7).collect()) == expected
    assert sorted(sample(2, seed=8).collect()) != expected


def test_sample_of_none_and_all(run):
    assert run(of(1, 1, 2).sample(0)) == []
    assert run(of(1, 1, 2).sample(1)) == [1, 1, 2]


def test_long_chains(run):
    pipe = wb.from_records([{"n": 0}], partitions=1)
    for _ in range(1200):
        pipe = pipe.assign(n="n + 1")
    assert run(pipe) == [{"n": 1200}]
    assert repr(pipe).count("assign") == 1200


def test_many_fields_in_one_assign(run):
    fields = {f"f{i + 1}": f"f{i} + 1" for i in range(600)}
    assert run(of({"f0": 0}).assign(**fields).map("f600")) == [600]


def test_many_unions(run):
    pipe = wb.from_records([0])
    for number in range(1, 40):
        pipe = pipe.union(wb.from_records([number]))
    assert run(pipe) == list(range(40))


def test_actions():
    pipe = of(*PAIRS)
    assert (pipe.count(), pipe.take(0), pipe.limit(1).item()) == (3, [], ("a", 3))
    assert pipe.to_pandas().to_dict("list") == {"key": ["a", "b", "a"], "value": [3, 4, 1]}
    assert list(rows().filter("False").to_pandas().columns) == ["k", "x"]
    assert pipe.to_bag().compute(scheduler="sync") == PAIRS
    for many, message in (pipe, "more than one"), (of(), "no record"):
        with pytest.raises(wb.WorkbenchError, match=message):
            many.item()


FACTOR = 1


def test_a_functions_globals_are_read_at_each_run(run, monkeypatch):
    pipe = of(1).map(lambda x: x * FACTOR).cache()
    assert run(pipe) == [1]
    monkeypatch.setitem(globals(), "FACTOR", 5)
    assert run(pipe) == [5]


def test_a_cache_follows_its_file(json_file):
    pipe = json_file([{"a": 1}]).map("a").cache()
    assert pipe.collect() == [1]
    json_file([{"a": 22}])
    assert pipe.collect() == [22]


def test_reprs_are_stable(tmp_path):
    (tmp_path / "log.csv").write_text("path,n\n/a/1,2\n")
    source = wb.read_csv(tmp_path / "log.csv")
    for shown in repr(source), source._repr_html_():
        assert "delimiter" in shown
        assert str(tmp_path) not in shown
    pipe = source.parse(r"/a/(?P<id>\d)", field="path", types={"id": lambda text: 1 / 0})
    assert repr(pipe) == (
        "Pipe: read_csv('log.csv')\n"
        r"  .parse('/a/(?P<id>\\d)', field='path', types={'id': <lambda>})"
    )
    assert "0x" not in repr(wb.from_records([{"a": object()}]).group_by("a"))
