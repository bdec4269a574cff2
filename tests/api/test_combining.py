"""As-of joins, products and set operations."""

import json
import random

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import workbench as wb
from workbench import agg
from workbench.core.errors import KindError, UsageError
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options


def both(pipe):
    found = evaluate(pipe.node, options=Options(inline=True))[0][0].rows()
    assert sorted(map(repr, found)) == sorted(map(repr, wb.single_machine(pipe)))
    return found


def ticks(count, seed):
    draw = random.Random(seed)
    return [
        {
            "id": index,
            "sym": draw.choice(["a", "b", "c", None, f"only{seed}"]),
            "t": draw.randrange(count // 2) if index % 17 else None,
            "eur": draw.choice([None, 1.5, 2.5]),
        }
        for index in range(count)
    ]


def as_json(path, records, **options):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return wb.read_json(path, **options)


@pytest.mark.parametrize(("count", "partitions"), [(60, 1), (60, 9), (6000, 2)])
@pytest.mark.parametrize("by", ["sym", None])
@pytest.mark.parametrize("fields_known", [True, False])
def test_join_asof_agrees_with_pandas(tmp_path, count, partitions, by, fields_known):
    sides = ticks(count, 1), ticks(count, 2)
    trades, prices = (
        wb.from_records(side, partitions=partitions)
        if fields_known
        else as_json(tmp_path / f"{index}.jsonl", side, partitions=partitions)
        for index, side in enumerate(sides)
    )
    found = both(trades.join_asof(prices, "t", by=by))
    frames = (
        pd.DataFrame(side).dropna(subset=["t", by or "t"]).sort_values("t", kind="stable")
        for side in sides
    )
    expected = pd.merge_asof(*frames, on="t", by=by, suffixes=("", "_right"))
    partners = dict(expected[["id", "id_right"]].dropna().to_numpy().tolist())
    assert {tuple(record) for record in found} == {tuple(expected.columns)}
    assert len(found) == count
    for record in found:
        assert record["id_right"] == partners.get(record["id"])
        partner = {} if record["id_right"] is None else sides[1][record["id_right"]]
        assert record["eur_right"] == partner.get("eur")
        assert sides[0][record["id"]].items() <= record.items()


def test_join_asof_knows_its_fields_and_keeps_both_times_with_right_on():
    prices = wb.from_records([{"since": 1, "eur": 1.5}])
    joined = wb.from_records([{"t": 2}]).join_asof(prices, "t", right_on="since")
    assert joined.schema == {"t": int, "since": int, "eur": float}
    assert both(joined) == [{"t": 2, "since": 1, "eur": 1.5}]
    assert "left out" not in repr(joined.run())
    assert both(joined.select("eur")) == [{"eur": 1.5}]


def test_join_asof_by_several_keys():
    prices = wb.from_records([{"a": 1, "b": b, "t": 1, "eur": b * 2} for b in (1, 2)])
    trades = [{"t": 2, "b": 2, "a": 1}, {"t": 2, "b": 1}]
    joined = wb.from_records(trades).join_asof(prices, "t", by=["a", "b"])
    assert both(joined) == [trades[0] | {"eur": 4}, trades[1] | {"eur": None}]


def test_an_unusable_key_is_shown_in_the_users_record():
    source = wb.from_records([{"k": [1], "t": 1}])
    with pytest.raises(wb.WorkbenchError, match="a list cannot be a key") as raised:
        source.join_asof(source, "t", by="k").collect()
    assert raised.value.record == {"k": [1], "t": 1}


def test_keys_that_are_never_equal_are_refused(tmp_path):
    numbers, texts = [{"k": 1, "t": 1}], [{"k": "1", "t": 1}]
    left, right = wb.from_records(numbers), wb.from_records(texts)
    for build in (lambda: left.join_asof(right, "t", by="k"), lambda: left.subtract(right)):
        with pytest.raises(KindError, match="never equal"):
            build()
    unknown = left.join_asof(as_json(tmp_path / "a.jsonl", texts), "t", by="k")
    with pytest.raises(wb.WorkbenchError, match="k is a number on the left, and text"):
        unknown.collect()


def test_cross_merges_dicts_and_pairs_other_records(tmp_path):
    left, right = [{"a": 1}, {"a": 2}], [{"a": 3, "b": 4}]
    expected = [{"a": a, "a_right": 3, "b": 4} for a in (1, 2)]
    for other in (wb.from_records(right), as_json(tmp_path / "a.jsonl", right)):
        assert both(wb.from_records(left).cross(other).sort_by("a")) == expected
    pairs = wb.from_records([1, None], partitions=2).cross(wb.from_records("ab"))
    assert set(both(pairs)) == {(1, "a"), (1, "b"), (None, "a"), (None, "b")}
    assert both(wb.from_records(left).cross(wb.from_records([]))) == []


def test_cross_refuses_an_absurd_product():
    many = wb.from_records(range(100_000)).select(n="_")
    with pytest.raises(wb.WorkbenchError, match="would make 10,000,000,000 records"):
        many.cross(many).count()


@pytest.mark.parametrize("count", [40, 5000])
@pytest.mark.parametrize(("step", "sql"), [("intersect", "intersect"), ("subtract", "except_")])
def test_sets_agree_with_duckdb(count, step, sql):
    sides = ticks(count, 1), ticks(count, 2)
    left, right = (wb.from_records(side, partitions=2).drop("id") for side in sides)
    found = getattr(left, step)(right.select("eur", "t", "sym"))
    tables = (duckdb.from_arrow(pa.Table.from_pylist(side)).select("sym, t, eur") for side in sides)
    expected = getattr(duckdb.DuckDBPyRelation, sql)(*(t.distinct() for t in tables)).fetchall()
    assert sorted(map(repr, both(found.map("sym, t, eur")))) == sorted(map(repr, expected))
    assert found.fields == ("sym", "t", "eur")


def test_sets_need_the_same_fields():
    with pytest.raises(UsageError, match="only one side has the field 'b'"):
        wb.from_records([{"a": 1}]).intersect(wb.from_records([{"a": 1, "b": 2}]))


def test_union_takes_many_chains_in_order():
    first, *others = (wb.from_records([number]) for number in range(11))
    assert both(first.union(*others)) == list(range(11))


LEFT, RIGHT = wb.from_records(ticks(8, 1)), wb.from_records(ticks(8, 2))


@pytest.mark.parametrize(
    "pipe",
    [
        LEFT.join_asof(RIGHT, "t", by="sym"),
        LEFT.map(dict).join_asof(RIGHT, "t", by="sym"),
        LEFT.cross(RIGHT),
        LEFT.subtract(RIGHT),
        LEFT.group_by("sym").pivot("eur", agg.count()),
        LEFT.describe(),
    ],
    ids=lambda pipe: pipe.call.name,
)
def test_the_tools_follow_each_step(pipe):
    assert pipe.compare().ok
    assert pipe.check().ok
    assert f"{pipe.count()} records out" in repr(pipe.trace())
    assert pipe.call.name in repr(pipe.run())
    assert pipe.call.name in str(pipe.explain())
    assert f".{pipe.call.name}(" in pipe.to_code()


def test_running_refuses_an_asof_join():
    with pytest.raises(UsageError, match="old facts"):
        wb.Running(LEFT.join_asof(RIGHT, "t").aggregate(agg.count()))


@pytest.mark.parametrize("step", ["intersect", "subtract"])
@pytest.mark.parametrize("shape", [lambda v: v, lambda v: ("x", v), lambda v: {"zip": v, "a": 1}])
def test_a_set_operation_on_kinds_that_are_never_equal_is_refused(step, shape):
    def chain(*values):
        return wb.from_records(values).map(shape)

    with pytest.raises(KindError, match="never equal"):
        getattr(chain(10115, 7), step)(chain("10115")).collect()
    found = getattr(chain(10115, "7"), step)(chain("7", None)).collect()
    assert found == [shape("7" if step == "intersect" else 10115)]
