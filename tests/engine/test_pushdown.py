"""Readers are asked only for the fields that a chain can see."""

import json
import math
import sys

import pandas as pd
import pytest

import workbench as wb
from workbench import agg
from workbench.plan.nodes import Read, upstream
from workbench.plan.pruning import needed_fields

ROWS = wb.from_records([{"a": 1, "b": 2, "c": 3, "k": 4}])
NAME = "b"
FRAME = pd.DataFrame({"v": [1, 2, 3]})


def peeking(value):
    return sys._getframe(1).f_locals["r"]["c"]


def doubled(value):
    return 2 * value


def summed(record):
    total = 0
    for _ in range(record["a"]):
        total += record["b"]
    return total


def asked_for(pipe):
    plan = upstream(pipe.node)
    needs = needed_fields(plan, {pipe.node: None})
    return [needs[node] and "".join(sorted(needs[node])) for node in plan if isinstance(node, Read)]


@pytest.mark.parametrize(
    ("pipe", "expected"),
    [
        (ROWS.filter("a > 0").group_by("k").aggregate(agg.sum("b")), "abk"),
        (ROWS.assign(c="a * 2").sort_by("k").select("c"), "ak"),
        (ROWS.rename({"a": "z"}).select("z"), "az"),
        (ROWS.map(lambda r: r["a"] + r.get("b", 0) if r.get("k") else 0), "abk"),
        (ROWS.map(lambda r: r[NAME]), "b"),
        (ROWS.filter("a > 0"), None),
        (ROWS.map("len(_)"), None),
        (ROWS.map(lambda r: (r["a"], len(r))), None),
        (ROWS.map(lambda r: [r[name] for name in "ab"]), None),
        (ROWS.map(lambda r: r.get("a" + NAME)), "ab"),
        (ROWS.map(lambda r: r["a" if NAME else "b"]), None),
        (ROWS.map(lambda r: locals()), None),
        (ROWS.map(lambda r: len(FRAME.query("v > @r.get('b', 0)"))), None),
        (ROWS.map(lambda r: peeking(r["a"])), None),
        (ROWS.map(lambda r: doubled(r["a"]) + math.floor(r["b"])), "ab"),
        (ROWS.map(summed), "ab"),
        (ROWS.group_by("k").sorted_by("a").limit(1).select("b"), "abk"),
        (ROWS.map("a", on_error="trap"), None),
    ],
)
def test_fields_asked_of_the_reader(pipe, expected):
    assert asked_for(pipe) == [expected]


def test_a_join_keeps_the_field_that_causes_a_suffix():
    other = wb.from_records([{"k": 4, "a": 5, "d": 6}])
    pipe = ROWS.join(other, "k").select("a_right")
    assert asked_for(pipe) == ["aa_rightk", "aa_rightk"]
    assert pipe.collect() == [{"a_right": 5}]


def test_a_sort_before_a_limit_sends_only_the_top():
    run = wb.from_records(range(20_000), partitions=4).sort_by("-_").limit(3).run()
    assert run.collect() == [19_999, 19_998, 19_997]
    assert run.shuffles[0].records_sent == 12


def test_a_chain_used_before_and_inside_a_loop_is_computed_once():
    counts = wb.from_records("abca").group_by().count()
    loop = wb.iterate(counts.map_values("0"), lambda state: state.union(counts), times=2)
    run = loop.run()
    assert sorted(value for _, value in run.collect()) == [0, 0, 0, 1, 1, 1, 1, 2, 2]
    assert len(run.shuffles) == 1


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("least", [0, 500, 8990, 9000])
def test_records_chosen_by_one_field_come_whole(tmp_path, least, partitions):
    records = [{"n": i * 7 % 9000, "rest": {"list": [i]}, f"own{i % 3}": "é"} for i in range(9000)]
    records[8999]["rest"] = "\ud800"
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\r\n" for record in records))
    read = wb.read_json(tmp_path / "a.jsonl", partitions=partitions)
    assert read.filter("n >= @least").collect() == [r for r in records if r["n"] >= least]
    top = read.sort_by(lambda r: (r["n"], 1), descending=True).limit(9000 - least)
    assert top.collect() == sorted(records, key=lambda r: -r["n"])[: 9000 - least]


def test_a_filter_that_fails_shows_the_whole_record(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n": 1}\n' * 9000 + '{"n": null, "id": 7}\n')
    with pytest.raises(wb.WorkbenchError, match=r"\{'n': None, 'id': 7\} \(.*line 9001\)"):
        wb.read_json(tmp_path / "a.jsonl").filter(lambda r: r["n"] > 1).collect()


def test_a_filter_finds_records_that_share_a_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"n": 1, "x": 1}{"n": 2, "x": 2}\n\n{"n": 3, "x": 3}\n')
    read = wb.read_json(tmp_path / "a.jsonl", partitions=1)
    assert read.filter("n == 2").collect() == [{"n": 2, "x": 2}]
