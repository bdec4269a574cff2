"""Readers are asked only for the fields that a chain can see."""

import pytest

import workbench as wb
from workbench import agg
from workbench.engine.pruning import needed_fields
from workbench.plan.nodes import Read, upstream

ROWS = wb.from_records([{"a": 1, "b": 2, "c": 3, "k": 4}])
NAME = "b"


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
        (ROWS.map(lambda r: r.get("a" + NAME)), None),
        (ROWS.map(lambda r: r["a" if NAME else "b"]), None),
        (ROWS.map(lambda r: locals()), None),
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
