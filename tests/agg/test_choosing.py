"""Aggregates that keep a few whole records give Python's choice, and parse little else."""

import json
import random
from functools import reduce
from itertools import product

import pytest

import workbench as wb
from workbench import agg
from workbench.agg.choosing import Choice
from workbench.batch import Groups, Values, compaction
from workbench.engine.driver import job
from workbench.engine.options import Options
from workbench.expr.expression import Reducer
from workbench.io import json as json_files

draw = random.Random(0)
ROWS = [{"k": draw.randrange(5), "n": draw.randrange(4), "id": i} for i in range(6000)]
FORMS = [
    f"{kept} if {left}[PART] {test} {right}[PART] else {other}"
    for (kept, other), (left, right) in product(["ab", "ba"], repeat=2)
    for test in ("<", "<=", ">", ">=")
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("part", ["n", 1])
def test_every_form_chooses_among_ties_as_python_does(form, part):
    text, rows = form.replace("PART", repr(part)), ROWS
    rows = rows if part == "n" else [tuple(row.values()) for row in rows]
    groups = Groups(Values([row["k"] for row in ROWS]).numbers(), 5)
    places = Choice.of(Reducer(text).tree).places(compaction.compact(Values(rows)), groups)
    function = eval(f"lambda a, b: {text}")
    assert [rows[i] for i in places] == [
        reduce(function, own) for own in groups.lists(Values(rows))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a if a['n'] > b['id'] else b",
        "a if a['n'] > a['n'] else b",
        "a if a['n'] > b['n'] else a",
        "a if a['n'] != b['n'] else b",
        "a if a['n'] > b['n'] + 1 else b",
    ],
)
def test_other_reducers_are_no_choice(text):
    assert Choice.of(Reducer(text).tree) is None


CHAINS = {
    "reduce": lambda p: p.group_by("k").reduce("a if a['n'] > b['n'] else b"),
    "keyless": lambda p: p.reduce("a if a['n'] <= b['n'] else b"),
    "max_by": lambda p: p.group_by("k").aggregate(agg.max_by(by="n")),
    "top_k": lambda p: p.group_by("k").aggregate(agg.top_k(k=3, by="n")),
    "limit": lambda p: p.group_by("k").sorted_by("n").limit(2),
    "distinct": lambda p: p.distinct("k"),
}


def written(folder, rows, partitions):
    (path := folder / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return wb.read_json(path, partitions=partitions)


def evaluated(pipe):
    (result,), measured = job.evaluate(pipe.node, options=Options(inline=True, measure=True))
    return sorted(map(repr, result.rows())), measured


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_only_the_chosen_json_records_are_parsed_whole(chain, tmp_path, monkeypatch):
    parsed, chosen = [], json_files._chosen
    monkeypatch.setattr(json_files, "BLOCK", 1 << 14)
    monkeypatch.setattr(json_files, "_chosen", lambda *a: parsed.extend(a[1]) or chosen(*a))
    pipe = chain(written(tmp_path, ROWS, 2))
    found, measured = evaluated(pipe)
    assert found == sorted(map(repr, wb.single_machine(pipe)))
    assert 0 < len(parsed) < len(ROWS) / 10
    for log in measured.shuffles:
        assert sum(key.records_in for one in log.reducers for key in one.top_keys) == len(ROWS)


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize("odd", [{"n": 2.5}, {"n": None}, {"k": "other", "more": [1]}])
def test_blocks_of_other_shapes_and_many_keys_keep_the_order(chain, odd, tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "BLOCK", 1 << 14)
    rows = [row | odd if row["id"] % 1500 == 700 else row for row in ROWS]
    rows += [row | {"k": row["id"]} for row in ROWS[:3000]] + rows
    pipe = chain(written(tmp_path, rows, 1))  # beside a missing value, the reducers are lawless
    assert evaluated(pipe)[0] == sorted(map(repr, wb.single_machine(pipe)))
