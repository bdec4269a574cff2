"""Joins of columns give what the oracle gives, and make no Python objects on the way."""

import bisect
import random
import tracemalloc
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.batch import Numbers, Tuples, Values, compaction
from workbench.batch.arrow import ArrowValues, from_arrow
from workbench.core.keys import canonical, has_missing_part
from workbench.engine.driver import job, join_planner
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.engine.tasks import join_broadcast
from workbench.engine.tasks.join_index import Index
from workbench.plan import strategies

HOWS = ["inner", "left", "right", "outer", "semi", "anti"]
INLINE = Options(inline=True, measure=True)
AUTUMN = datetime(2024, 11, 3, 4, tzinfo=UTC)
KINDS = {
    "dense": (pa.int64(), lambda n: n),
    "negative": (pa.int32(), lambda n: -n),
    "sparse": (pa.int64(), lambda n: (n - 9) * 7**18),
    "extreme": (pa.int64(), lambda n: -(2**63) + n if n % 2 else 2**63 - 1 - n),
    "lowest": (pa.int64(), lambda n: -(2**63) + n),
    "bool": (pa.bool_(), lambda n: n % 2 == 0),
    "float": (pa.float64(), lambda n: float("nan") if n == 3 else -0.0 if n == 1 else float(n)),
    "cents": (pa.decimal128(15, 2), lambda n: Decimal(n)),
    "mills": (pa.decimal128(15, 3), lambda n: Decimal(n) / 2),
    "date": (pa.date32(), lambda n: date(1969, 12, 20) + timedelta(n)),
    "utc": (pa.timestamp("ms", "UTC"), lambda n: AUTUMN + timedelta(minutes=10 * n)),
    "local": (pa.timestamp("us", "America/New_York"), lambda n: AUTUMN + timedelta(minutes=10 * n)),
    "span": (pa.duration("s"), lambda n: timedelta(seconds=n)),
    "short": (pa.string(), lambda n: "\0" * (n % 3) + "é" * (n // 3)),
    "view": (pa.string_view(), lambda n: "é" * n),
    "coded": (pa.dictionary(pa.int32(), pa.string()), lambda n: "é" * (n // 2)),
    "long": (pa.string(), lambda n: "é" * 3 * n),
    "bytes": (pa.binary(), lambda n: bytes(n)),
}
FAMILIES = [
    ["dense", "negative", "sparse", "extreme", "lowest", "bool", "float", "cents", "mills"],
    ["utc", "local"],
    ["short", "view", "coded", "long"],
    ["date"],
    ["span"],
    ["bytes"],
]


@pytest.fixture
def every_batch_is_large(monkeypatch):
    monkeypatch.setattr(compaction, "WORTHWHILE", 1)


def column(kind, numbers):
    type_, value = KINDS[kind]
    return pa.array([None if n is None else value(n) for n in numbers], type_)


def numbers(draw, count, most):
    missing = draw.choice([0, 0, 0.2])
    return [None if draw.random() < missing else draw.randrange(most) for _ in range(count)]


def related_kinds(draw):
    """For each part of a key, the kinds of the two sides: often one, and always comparable."""
    families = draw.choices(FAMILIES, [4, 1, 3, 1, 1, 1], k=draw.choice([1, 1, 2, 3]))
    pairs = [(draw.choice(family), draw.choice(family)) for family in families]
    return [(a, a if draw.random() < 0.6 else b) for a, b in pairs]


def test_an_index_finds_what_a_dict_finds(every_batch_is_large):
    for seed in range(600):
        draw = random.Random(seed)
        kinds, lookup = related_kinds(draw), seed % 3 == 0
        most = 18 // len(kinds) ** 2
        sides = []
        for side, count in enumerate([draw.choice([1, 5, 40]), 60]):
            parts = [from_arrow(column(k[side], numbers(draw, count, most))) for k in kinds]
            sides.append(Tuples(*parts) if len(parts) > 1 else parts[0])
        firsts = {canonical(key): place for place, key in enumerate(sides[0].rows())}
        keys = sides[0].take(np.array(list(firsts.values())))
        places = {key: at for at, key in enumerate(firsts) if lookup or not has_missing_part(key)}
        expected = [places.get(canonical(key), -1) for key in sides[1].rows()]
        assert Index(keys, lookup).find(sides[1]).tolist() == expected, seed
        assert len(firsts) == len(sides[0]) or not Index(sides[0], lookup).proves_distinct(), seed


def test_an_index_of_many_scattered_keys_loses_none():
    values = np.unique(np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 400_000))
    index = Index(Numbers(values[::2].copy()), lookup=False)
    assert index.proves_distinct()
    places = index.find(Numbers(values))
    assert (places[::2] == np.arange(len(places[::2]))).all()
    assert (places[1::2] == -1).all()


def test_a_tuple_of_one_is_not_its_part():
    keys = Numbers(np.arange(5000))
    assert (Index(keys, lookup=False).find(Tuples(keys)) == -1).all()
    assert Index(Tuples(keys), lookup=False).find(Values([(7,), 7])).tolist() == [7, -1]


def written(folder, name, columns):
    pq.write_table(pa.table(columns), folder / name, row_group_size=25)
    return wb.read_parquet(folder / name, partitions=2)


@pytest.mark.parametrize("seed", range(54))
def test_joins_of_any_columns_match_the_oracle(seed, tmp_path, every_batch_is_large):
    draw = random.Random(seed)
    kinds, sides = related_kinds(draw), []
    for side in range(2):
        count, most = draw.choice([12, 70]), 18 // len(kinds) ** 2
        columns = {
            f"k{i}": column(k[side], numbers(draw, count, most)) for i, k in enumerate(kinds)
        }
        for name in ("both", f"only{side}"):
            columns[name] = column(draw.choice(list(KINDS)), numbers(draw, count, 9))
        columns[f"list{side}"] = [[{"n": n}] * (n % 3) for n in range(count)]
        sides.append(written(tmp_path, f"{side}.parquet", columns))
    on = [f"k{i}" for i in range(len(kinds))]
    strategy = ["broadcast", "shuffle", "skew"][seed // 6 % 3]
    pipe = sides[0].join(sides[1], on, how=HOWS[seed % 6], strategy=strategy)
    pipe = pipe.select(*draw.sample(pipe.fields, 2)) if seed % 5 < 2 else pipe
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategies, "builds_left", lambda *_: seed % 4 == 0)
        (result,), measured = job.evaluate(pipe.node, options=INLINE)
    assert Counter(map(repr, result.rows())) == Counter(map(repr, wb.single_machine(pipe)))
    unmatched = [len(wb.single_machine(a.join(b, on, how="anti"))) for a, b in (sides, sides[::-1])]
    assert [measured.joins[0].left_unmatched, measured.joins[0].right_unmatched] == unmatched


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
@pytest.mark.parametrize("how", HOWS)
def test_columns_stay_columns(how, strategy, tmp_path, monkeypatch):
    sides = []
    for name, ids in (("left", range(9000)), ("right", range(6000, 12_000))):
        columns = {kind: column(kind, [n % 9 for n in ids]) for kind in ("date", "short", "cents")}
        pq.write_table(pa.table(columns | {"id": ids, name: ids}), tmp_path / name)
        sides.append(wb.read_parquet(tmp_path / name, partitions=1))
    pipe = sides[0].join(sides[1], ["id", "date", "short"], how=how, strategy=strategy)
    for layout in (ArrowValues, Numbers):
        rows = layout.rows
        monkeypatch.setattr(layout, "rows", lambda b, rows=rows: rows(b) if len(b) < 9 else 1 / 0)
    (result,), _ = job.evaluate(pipe.node, options=Options(inline=True))
    sizes = {"inner": 3000, "left": 9000, "right": 6000, "outer": 12_000, "semi": 3000}
    assert sum(map(len, result.partitions)) == sizes.get(how, 6000)


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
@pytest.mark.parametrize("copies", [1, 20])
def test_zoned_times_match_as_instants(strategy, copies):
    instants = [AUTUMN + timedelta(minutes=n) for n in range(240)]
    local = [moment.astimezone(ZoneInfo("America/New_York")) for moment in instants]
    for other in (local, instants):
        left = wb.from_records([{"t": t, "k": 1} for t in local * copies])
        right = wb.from_records([{"t": t, "k": 1} for t in other])
        for on in ("t", ["k", "t"]):
            assert left.join(right, on, strategy=strategy).count() == 240 * copies


def test_a_small_table_pads_many_records_with_columns():
    left, right = wb.from_records(pa.table({"k": range(9000)}), partitions=1), [{"k": 1, "v": "a"}]
    pipe = left.join(wb.from_records(right), "k", how="left")
    ((*chunks,),), _ = job.execute([pipe.node], lambda j: j.consume(pipe.node, _layouts), INLINE)
    assert set(chunks) == {"ArrowValues"}


def _layouts(chunks, partition):
    return [type(c.batch.columns["v"]).__name__ for c in chunks if len(c.batch) > 3000]


def test_a_worker_builds_a_table_once(monkeypatch):
    built, table = [], join_broadcast.Table
    monkeypatch.setattr(join_broadcast, "Table", lambda *a: built.append(1) or table(*a))
    left = wb.from_records([{"k": n % 5} for n in range(100)], partitions=8)
    assert job.count(left.join(wb.from_records([{"k": 1}]), "k").node, INLINE) == 20
    assert built == [1]


@pytest.mark.parametrize("other", [{"k": 2, "list": []}, {"k": 2}])
def test_no_task_sees_what_another_did_to_the_tables_records(other):
    def grown(record):
        record["list"].append(0)
        return len(record["list"])

    left = wb.from_chunks([[{"k": 1}]] * 4)
    pipe = left.join(wb.from_records([{"k": 1, "list": []}, other]), "k").map(grown)
    assert job.evaluate(pipe.node, options=INLINE)[0][0].rows() == [1] * 4


def test_the_side_that_proves_small_is_broadcast(monkeypatch):
    monkeypatch.setattr(strategies, "BROADCAST_LIMIT", 100_000)
    left = wb.from_records(pa.table({"k": range(40_000)})).filter(lambda r: hash(r["k"]) < 10)
    right = wb.from_records(pa.table({"k": range(20_000)}))
    joined = left.join(right, "k")
    assert not strategies.builds_left(joined.node)
    (join,) = joined.run().joins
    assert (join.log.broadcast_side, join.records_out, join.right_unmatched) == ("left", 10, 19_990)


def test_a_few_totals_of_a_huge_source_are_broadcast(monkeypatch):
    records = wb.from_records([{"k": n % 3} for n in range(30)])
    monkeypatch.setattr(type(records.node.source), "size", lambda source: 1 << 45)
    pipe = records.group_by("k").assign(n=wb.agg.count())
    assert job.evaluate(pipe.node, options=INLINE)[1].joins[0].strategy == "broadcast"


def test_tables_that_would_not_fit_together_are_not_all_broadcast(monkeypatch):
    monkeypatch.setattr(join_planner, "_INDEX_BYTES", 40_000)
    monkeypatch.setattr(strategies, "broadcasts", lambda *_: None)
    monkeypatch.setattr("workbench.engine.driver.job._LARGEST_BUDGET", 60_000_000)
    large, small = (wb.from_records([{"k": k} for k in range(n)]) for n in (9000, 1000))
    run = large.join(small, "k", how="left").join(small, "k", validate="m:1").run()
    assert run.joins[0].strategy == "broadcast" != run.joins[1].strategy
    assert len(run.collect()) == 1000


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
@pytest.mark.parametrize("swapped", [False, True])
def test_a_long_list_is_not_copied_for_each_match(strategy, swapped):
    records = wb.from_records([{"n": n, "g": min(n, 50)} for n in range(6000)], partitions=1)
    sides = records, records.group_by("g").aggregate(all=wb.agg.to_list("n"))
    left, right = sides[::-1] if swapped else sides
    sizes = left.join(right, "g", strategy=strategy).map("len(all)")
    tracemalloc.start()
    try:
        (found,), _ = evaluate(sizes.node, options=Options(inline=True))
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()
    assert sum(found.rows()) == 50 + 5950**2


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
def test_uuids_in_columns_meet_those_in_objects(tmp_path, strategy):
    draw = random.Random(3)
    known = [None, UUID(int=0), UUID(int=2**128 - 1)]
    known += [UUID(int=draw.getrandbits(128)) for _ in range(900)]
    ids = [draw.choice(known) for _ in range(9000)]
    column = pa.array([one and one.bytes for one in ids], pa.uuid())
    pq.write_table(pa.table({"id": column}), tmp_path / "ids.parquet", row_group_size=3000)
    source = wb.read_parquet(tmp_path / "ids.parquet")
    objects = wb.from_records([{"id": one} for one in known], partitions=40)
    assert dict(source.union(objects).group_by("id").count().collect()) == Counter(ids + known)
    assert source.join(objects, "id", strategy=strategy).count() == len(ids) - ids.count(None)
    assert source.aggregate(wb.agg.count_distinct("id")).item() == len(set(ids) - {None})
    assert source.drop_missing().sort_by("id").map("id").collect() == sorted(filter(None, ids))


def test_a_long_list_is_not_shared_where_a_function_may_change_it(tmp_path):
    pq.write_table(pa.table({"k": [0], "all": [list(range(500))]}), tmp_path / "one.parquet")
    joined = wb.from_records([{"k": 0}] * 3000).join(wb.read_parquet(tmp_path / "one.parquet"), "k")
    grown = joined.map(lambda r: bisect.insort(r["all"], 1) or len(r["all"]))
    assert set(grown.collect()) == {501}
