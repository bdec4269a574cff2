import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench import agg
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.plan.nested_fields import EACH, NO_KEY, NestedFields, parts_of
from workbench.plan.nodes import upstream
from workbench.plan.pruning import needed_fields

USERS = [
    {"n": n, "user": {"tags": [n], "name": f"u{n % 2}", "home": {"zip": n, "town": "x"}}}
    for n in range(4)
]


@pytest.fixture(params=["jsonl", "parquet"])
def read(request, save):
    def written(records):
        method = "write_json" if request.param == "jsonl" else "write_parquet"
        return wb.read(
            getattr(wb.from_records(records), method)(f"t.{request.param}", overwrite=True)
        )

    return written


@pytest.mark.parametrize(
    ("chain", "parts"),
    [
        (lambda p: p.map("user.name"), {"name": {}}),
        (lambda p: p.map("user['name'].upper()"), {"name": {}}),
        (
            lambda p: p.map(lambda r: r["user"].get("home", 0)["zip"] + r["n"]),
            {"home": {"zip": {}}},
        ),
        (lambda p: p.map(lambda r: r["user"].get("x", r["user"])), None),
        (
            lambda p: p.map(lambda r: r["user"]["name"] if "tags" in r["user"] else 0),
            {"name": {}, "tags": {NO_KEY: {}}},
        ),
        (lambda p: p.map(lambda r: (r["user"] or {}).get("name")), {"name": {}}),
        (lambda p: p.map(lambda r: (r["user"] or {"name": 1}).get("name")), None),
        (lambda p: p.select(u="user").map("u.home.zip"), {"home": {"zip": {}}}),
        (lambda p: p.map("len(user.tags)"), {"tags": {EACH: {NO_KEY: {}}}}),
        (
            lambda p: p.filter("user.home.zip > 0").group_by("user.name").aggregate(n=agg.count()),
            {"home": {"zip": {}}, "name": {}},
        ),
        (lambda p: p.assign(h="user.home").select("h", z="user.home.zip"), {"home": {}}),
        (lambda p: p.filter("user.name == 'u1'").select("n"), {"name": {}}),
        (lambda p: p.filter("user.name == 'u1'"), None),
        (lambda p: p.filter("user.name == 'u1'").select("user"), None),
        (lambda p: p.filter("user.name == 'u1'").limit(1).map("len(user)"), None),
        (lambda p: p.filter("user.name == 'u1'").map(lambda r: list(r["user"])), None),
        (lambda p: p.map("(user.name, list(user.keys()))"), None),
        (lambda p: p.map("user.name").union(p.map("list(user)")), None),
        (lambda p: p.map("user.name").union(p.map("user.tags")), {"name": {}, "tags": {}}),
    ],
)
def test_only_a_field_that_is_never_seen_whole_is_cut_down(chain, parts, read):
    source = read(USERS)
    pipe = chain(source)
    plan, ends = upstream(pipe.node), {pipe.node: None}
    fields = needed_fields(plan, ends)[source.node]
    assert (parts_of(fields).get("user") or None) == parts
    assert sorted(pipe.collect(), key=repr) == sorted(
        chain(wb.from_records(USERS)).collect(), key=repr
    )


def rows(pipe, parts):
    fields = NestedFields(parts)
    fields.parts = parts
    (split,) = pipe.node.source.splits(1, fields)
    return [row for batch, _ in split.read(fields, None) for row in batch.rows()]


def test_readers_leave_out_the_other_parts(read):
    pipe = read(USERS)
    assert rows(pipe, {"user": {"home": {"zip": {}}, "tags": {"count": {}}}}) == [
        {"user": {"tags": [n], "home": {"zip": n}}} for n in range(4)
    ]
    orders = read([{"items": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]}, {"items": []}])
    assert rows(orders, {"items": {EACH: {"n": {}}}}) == [
        {"items": [{"n": 1}, {"n": 2}]},
        {"items": []},
    ]


@pytest.mark.parametrize(
    "chain",
    [
        lambda p: p.map("user.nmae"),
        lambda p: p.filter("n > 0").map("user.nmae"),
        lambda p: p.flat_map("[user]").map("nmae"),
        lambda p: p.flat_map("friends").map("nmae"),
    ],
)
def test_a_misspelt_part_is_told_the_names_that_were_not_read(chain, read):
    source = read([{**one, "friends": [one["user"]]} for one in USERS])
    with pytest.raises(wb.WorkbenchError, match=r"Did you mean .*name"):
        chain(source).collect()


@pytest.mark.parametrize("layout", ["lines", "array", "indented", "inside"])
@pytest.mark.parametrize("regular", [True, False])
@pytest.mark.parametrize(
    "choose",
    [
        lambda p: p.filter("a % 10 == 3"),
        lambda p: p.filter("a % 10 != 3"),
        lambda p: p.sort_by("a", descending=True).limit(3),
        lambda p: p.group_by("a % 3").sorted_by("a").limit(1),
    ],
)
def test_records_that_are_chosen_by_a_field_keep_their_others(tmp_path, layout, regular, choose):
    records = [{"a": n, "b": str(n)} if regular or n % 7 else {"b": ""} for n in range(20_000)]
    texts = {
        "lines": lambda: "\n".join(map(json.dumps, records)),
        "array": lambda: json.dumps(records),
        "indented": lambda: json.dumps(records, indent=1),
        "inside": lambda: json.dumps({"data": records}),
    }
    (tmp_path / "t.json").write_text(texts[layout]())
    source = wb.read_json(tmp_path / "t.json", at="data" if layout == "inside" else None)
    assert choose(source).collect() == choose(source.map_partitions(list)).collect()


def any_value(draw, depth):
    kind = draw.choice([dict, dict, dict, list, list, None] if depth else [None])
    if kind is dict:
        return {key: any_value(draw, depth - 1) for key in draw.sample("abc", draw.randint(0, 3))}
    if kind is list:
        return [any_value(draw, depth - 1) for _ in range(draw.randint(0, 2))]
    return draw.choice([None, 0, 1.0, 2**70, True, "a", ""])


def nested(record):
    inner = record["a"]
    return inner["b"] if inner is not None else 0


CHAINS = [
    *(
        lambda p, text=text: p.map(text)
        for text in (
            *("a.b.c", "(a.b, a.c.a)", "len(a)", "(len(a), a.b)", "a is None", "a.b is None"),
            *("[x.b for x in a]", "([x for x in a], a.b)", "a[0].b", "'b' in a", "len(a.b or [])"),
            *("(a or {}).get('b')", "(a or []).get('b')", "[x['a'] for x in a or [] if x.b]"),
            *("a.b if a else 1", "a.b if b is None else a.c", "a.get('b', a.c)", "len([a.b])"),
        )
    ),
    lambda p: p.map(nested),
    lambda p: p.filter("a.b is None"),
    lambda p: p.sort_by("str(a)").limit(1),
    lambda p: p.map("a.b").union(p.map("len(a)")),
    lambda p: p.filter(lambda r: "c" in r).map("a.b"),
    lambda p: p.map(lambda r: r.get("a", {}).get("b", 5)),
    lambda p: p.explode("a").map("(a.b, b.c)"),
    lambda p: p.explode("a", keep_empty=True).map("a is None"),
    lambda p: p.flat_map("a").map("b.c"),
    lambda p: p.flat_map("[x.a for x in a]").map("b"),
    lambda p: p.map("[x for x in a]").map("key"),
    lambda p: p.map("a").map("value.b"),
    lambda p: p.assign(a="b", c="a.b").map("(a.c, c.a)"),
    lambda p: p.drop_missing("a").select(x="a", y="b").map("(x.b, len(y))"),
]


@pytest.mark.parametrize("chain", CHAINS)
def test_records_of_any_shape_give_what_they_do_when_read_whole(chain, tmp_path):
    def outcome(pipe):
        try:
            return repr(evaluate(pipe.node, options=Options(inline=True))[0][0].rows())
        except wb.WorkbenchError as error:
            return type(error)

    draw, answered = random.Random(2), 0
    for index in range(120):
        keys = (draw.sample("abc", draw.randint(2, 3)) for _ in range(draw.randint(1, 3)))
        lines = [json.dumps({key: any_value(draw, 3) for key in own}) for own in keys]
        (path := tmp_path / f"{index}.jsonl").write_text("\n".join(lines))
        source = wb.read_json(path, partitions=1)
        expected = outcome(chain(source.map_partitions(list)))
        assert outcome(chain(source)) == expected, lines
        answered += isinstance(expected, str)
    assert answered


def test_a_missing_dict_stays_missing(read):
    found = rows(read([*USERS, {"n": 4, "user": None}]), {"user": {"name": {}}})
    assert [row["user"] and row["user"]["name"] for row in found] == ["u0", "u1", "u0", "u1", None]


@pytest.mark.parametrize("gap", [{"os": "b", "more": {"tags": [], "n": 2}}, None])
def test_repeated_texts_in_a_parquet_struct_keep_their_values(tmp_path, gap):
    devices = [{"os": [None, "a", "é"][i % 3], "more": {"tags": ["t"], "n": i}} for i in range(900)]
    pq.write_table(pa.table({"device": [*devices, gap]}), tmp_path / "t.parquet")
    pipe = wb.read(tmp_path / "t.parquet").map("(device.os, device.more.tags)")
    last = ("b", []) if gap else (None, None)
    assert pipe.collect() == [*((one["os"], ["t"]) for one in devices), last]
