"""A function that changes or uses up its record gives one answer from any file, at any size."""

import json
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench import agg


def marked(record):
    record["seen"] = True
    return record["n"] % 5 == 0


CHAINS = {
    "a list of an earlier field": lambda p: p.assign(w="t.split()", last=lambda r: r["w"].pop()),
    "a list of an earlier step": lambda p: p.assign(w="t.split()").assign(last="w.pop()"),
    "a list of the file": lambda p: p.assign(last=lambda r: r["tags"].pop()),
    "a nested dict": lambda p: p.assign(x=lambda r: r["d"].pop("x")),
    "the record": lambda p: p.assign(text=lambda r: r.pop("t")),
    "another selected field": lambda p: p.select(last="tags.pop()", left="len(tags)"),
    "a filter": lambda p: p.filter(marked),
    "a filter that keeps few": lambda p: p.filter(lambda r: r["tags"].pop(0) % 5 == 0),
    "a sort key": lambda p: p.sort_by(lambda r: -r.pop("n")),
    "a top's key": lambda p: p.sort_by(lambda r: -r["tags"].pop(0)).limit(3),
    "a group's key": lambda p: (
        p.group_by(lambda r: r.pop("n")).aggregate(agg.first()).sort_by("key")
    ),
    "pairs": lambda p: p.map("(n, tags)").filter(lambda pair: pair[1].pop()),
    "a join's key": lambda p: p.join(
        wb.from_records([{"k": 1}]), on=lambda r: r["tags"].pop(1), right_on="k"
    ).sort_by("n"),
}


@pytest.fixture(scope="module", params=[5, 6000])
def sources(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("changed")
    rows = [
        {"n": n, "t": f"a b c{n}", "tags": [n, 1, 2], "d": {"x": n, "y": 2}}
        for n in range(request.param)
    ]
    pq.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet")
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return [
        wb.from_records(rows, partitions=1),
        wb.read_parquet(folder / "rows.parquet"),
        wb.read_json(folder / "rows.jsonl"),
    ]


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_the_change_is_kept(sources, chain):
    expected = wb.single_machine(chain(sources[2]))
    assert [chain(source).collect() == expected for source in sources] == [True] * 3


def test_what_is_popped_is_gone(sources):
    first = sources[1].assign(w="t.split()", last=lambda r: r["w"].pop()).collect()[0]
    assert (first["w"], first["last"]) == (["a", "b"], "c0")


@pytest.mark.parametrize("count", [20, 300])
def test_an_iterator_is_used_once(count):
    lines = wb.from_records([f"{n} {n + 1}" for n in range(count)], partitions=1)
    totals = [2 * n + 1 for n in range(count)]
    numbers = lines.map(lambda s: map(int, s.split()))
    nested = lines.map(lambda s: {"xs": (int(one) for one in s.split())})
    for run in (wb.Pipe.collect, wb.single_machine):
        assert run(numbers.map(sum)) == totals
        assert run(numbers.map(lambda xs: sum(xs) == 1)) == [True] + [False] * (count - 1)
        assert run(nested.select(total="sum(xs)").map("total")) == totals
        assert run(nested.filter("sum(xs) == 1").map("1")) == [1]


def test_the_oracle_changes_a_record_once():
    chain = wb.from_records([{"xs": [1, 2]}]).assign(last="xs.pop()", is_two="last == 2")
    assert wb.single_machine(chain) == [{"xs": [1], "last": 2, "is_two": True}]


@pytest.mark.parametrize(
    "twice",
    [
        lambda r: (dict(r["d"]), dict(r["d"])),
        lambda r: [json.loads(r["text"]), json.loads(r["text"])],
        lambda r: ({"d": json.loads(r["text"])}["d"], json.loads(r["text"])),
    ],
)
def test_equal_calls_make_separate_objects(twice):
    def changed(pair):
        pair[1]["n"] += 1
        return pair[0]["n"], pair[1]["n"]

    records = wb.from_records(
        [{"d": {"n": 1}, "text": '{"n": 1}'} for _ in range(300)], partitions=1
    )
    assert set(records.map(twice).map(changed).collect()) == {(1, 2)}


def test_adding_in_place_changes_a_list_and_not_a_number(sources):
    def grown(record):
        tags, n = record["tags"], record["n"]
        tags += [9]
        n *= 2
        return n

    for source in sources:
        last = source.assign(twice=grown).collect()[4]
        assert (last["n"], last["twice"], last["tags"]) == (4, 8, [4, 1, 2, 9])


def doubled(record):
    record["d"]["y"] *= 2
    return record["d"]["y"]


def doubled_by_name(record):
    inner = record["d"]
    inner.update(y=2 * inner["y"])
    return inner["y"]


SHARING = {
    "explode": lambda p: p.explode("tags"),
    "flat_map": lambda p: p.flat_map(lambda r: [{**r, "tag": tag} for tag in r["tags"]]),
    "join": lambda p: p.select(k="0").join(p.limit(1).select("d", k="0"), "k"),
}


@pytest.mark.parametrize("share", SHARING.values(), ids=SHARING)
def test_records_that_share_a_part_each_change_their_own(sources, share):
    for shared in map(share, sources):
        popped = shared.assign(y="2 * d.pop('y')").map("y")
        for chain in (shared.map(doubled), shared.map(doubled_by_name), popped):
            assert set(chain.collect()) == {4}
    assert set(wb.single_machine(chain)) == {4}


def test_the_oracle_learns_names_without_a_second_call(sources):
    chain = sources[2].limit(1).assign(last="tags.pop()", left="len(tags)").map("last, left")
    assert wb.single_machine(chain) == [(2, 2)]


@dataclass(slots=True)
class Numbers:
    items: object


def test_an_iterator_in_any_object_is_used_once():
    held = wb.from_records(["1 2"] * 300, partitions=1).map(lambda s: Numbers(map(int, s.split())))
    assert held.filter("sum(items) == 3").count() == 300
