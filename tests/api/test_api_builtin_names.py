"""Where a name is a builtin or a method, and where it has to be a field."""

import collections
import functools
import json
import re

import numpy as np
import pytest

import workbench as wb
from workbench import agg

RECORD = {"xs": ["bb", "a", "ccc"], "x": -1, "s": "banana", "scores": {"a": 9, "b": 1}}
RANK = {"a": 3, "bb": 2, "ccc": 1}
VOWEL = re.compile("[aeiou]")
OWN = {m.__name__: m for m in (functools, collections, json, re)} | {"np": np, "RANK": RANK}


@pytest.mark.parametrize(
    "text",
    [
        "sorted(xs, key=len)",
        "max(xs, key=len if x else str)",
        "isinstance(x, (int, float)), isinstance(x, bytes | set)",
        "type(x) is int, type(x) in (int, float), x.__class__ == float",
        "{int: 'whole', float: 'real'}[type(x)]",
        "{'a': int}.get(s, abs)(x)",
        "[kind == int for kind in map(type, xs)]",
        "list(map(str.upper, xs))",
        "[f(x) for f in (str, hex)]",
        "(lambda f: f(x))(abs), (g := abs)(x)",
        "re.subn('z', repr, s)",
        "json.dumps({x}, default=list)",
        "@np.array([x], dtype=float).astype(str).tolist()",
        "@functools.reduce(max, xs), @collections.defaultdict(list)[s]",
        "max(scores, key=scores.get)",
        "sorted(xs, key=@RANK.get), list(filter(@RANK.get, [s, 'a']))",
        "list(map(s.count, 'an')), sorted('ab', key=xs.count)",
        "[max(d, key=d.get) for d in [scores]]",
    ],
)
def test_an_expression_means_what_python_means(run, of, text):
    assert run(of(RECORD).map(text)) == [eval(text.replace("@", ""), OWN | RECORD)]


def test_a_method_of_the_record_as_a_key(run, of):
    assert run(of({"a": 9, "b": 1}).map("max(_, key=_.get)")) == ["a"]


@pytest.mark.parametrize(
    "text",
    [
        *["len", "max", "type", "sum > 3", "(x, id)", "type == 'a'", "type is None", "len == x"],
        *["str(type)", "range.start", "statistics.mean", "dict(key=id)", "@repr(id)", "@id(json)"],
    ],
)
def test_a_builtin_is_no_stand_in_for_a_field_that_no_record_has(run, of, text):
    with pytest.raises(wb.WorkbenchError, match="no record has a field"):
        run(of(RECORD).map(text))


@pytest.mark.parametrize(
    ("record", "text", "having", "lacking"),
    [
        ({"max": 2}, "max", 2, None),
        ({"range": {"start": 2}}, "range.start", 2, None),
        ({"statistics": {"mean": 2}}, "statistics.mean", 2, None),
        ({"datetime": {"date": 2}}, "datetime.date", 2, None),
        ({"list": {"count": 2}}, "list.count", 2, None),
        ({"id": 2}, "dict(key=id)", {"key": 2}, {"key": None}),
        ({"min": 2}, "max([], default=min)", 2, None),
        ({"type": 2}, "@repr(type)", "2", "None"),
        ({"len": 2}, "@repr(len)", "2", "None"),
        ({"int": 2}, "'{}'.format(int)", "2", "None"),
        ({"int": 2}, "@repr(int or 0)", "2", "0"),
        ({"other": {"title": 2}}, "other.title", 2, None),
    ],
)
def test_nor_for_one_that_a_record_lacks(run, of, record, text, having, lacking):
    assert run(of(record, {"other": "text"}).map(text)) == [having, lacking]


def test_a_function_alone_is_called(run, same):
    texts, pairs = wb.from_records(["Ab c", "d"]), wb.from_records([("k", 4), ("k", 6)])
    assert run(texts.map("len")) == [4, 1]
    assert run(texts.map("str.upper")) == ["AB C", "D"]
    assert run(texts.filter("str.islower")) == ["d"]
    assert run(texts.filter("@VOWEL.search")) == []
    assert run(texts.flat_map("words").map("@RANK.get")) == [None] * 3
    assert run(texts.sort_by("len")) == ["d", "Ab c"]
    assert run(texts.aggregate(agg.sum("len"))) == [5]
    same(texts.group_by("len").aggregate(n=agg.count()), [{"len": 4, "n": 1}, {"len": 1, "n": 1}])
    assert run(pairs.map_values("str")) == [("k", "4"), ("k", "6")]
    assert run(pairs.group_by_key().map_groups("sum")) == [("k", 10)]
    assert run(pairs.reduce_by_key("max")) == [("k", 6)]
    assert run(pairs.reduce_by_key("math.gcd")) == [("k", 2)]


@pytest.mark.parametrize(("record", "name"), [((1, 2), "sum"), ("text", "max"), (3, "id")])
def test_but_not_where_it_is_likelier_a_field(run, record, name):
    with pytest.raises(wb.WorkbenchError, match=f"field named '{name}'"):
        run(wb.from_records([record]).map(name))


def test_a_field_with_a_functions_name_in_every_step(run, of):
    pipe = of({"k": 1, "max": 5, "v": "a"}, {"k": 1, "max": 2, "v": "b"})
    assert run(pipe.group_by("k", value="max").aggregate(agg.sum("max"))) == [(1, 7)]
    assert run(pipe.group_by("k", value="v").sorted_by("max").to_list()) == [(1, ["b", "a"])]
    assert run(pipe.select("max").join(pipe.select("max"), "max").sort_by("max")) == [
        {"max": 2},
        {"max": 5},
    ]


def test_a_method_that_is_not_called(run):
    with pytest.raises(wb.WorkbenchError, match=r"call it: _\.isupper\(\)"):
        run(wb.from_records(["a"]).filter("_.isupper"))


def test_a_misspelt_member_of_the_record_or_of_a_variable(run, of):
    with pytest.raises(wb.WorkbenchError, match=r"Did you mean '(_\.)?scores'"):
        run(of(RECORD).map("_.socres"))
    assert run(of(RECORD).map("@RANK.bb")) == [2]
    with pytest.raises(wb.WorkbenchError, match="'bbb'"):
        run(of(RECORD).map("@RANK.bbb"))
