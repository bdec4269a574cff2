import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench import agg
from workbench.plan.nested_fields import NestedFields, parts_of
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
        return wb.read(getattr(wb.from_records(records), method)(f"t.{request.param}"))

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
        (lambda p: p.map(lambda r: r["user"]["name"] if "tags" in r["user"] else 0), None),
        (
            lambda p: p.filter("user.home.zip > 0").group_by("user.name").aggregate(n=agg.count()),
            {"home": {"zip": {}}, "name": {}},
        ),
        (lambda p: p.assign(h="user.home").select("h", z="user.home.zip"), {"home": {}}),
        (lambda p: p.filter("user.name == 'u1'").select("n"), {"name": {}}),
        (lambda p: p.filter("user.name == 'u1'"), None),
        (lambda p: p.filter("user.name == 'u1'").select("user"), None),
        (lambda p: p.filter("user.name == 'u1'").limit(1).map("len(user)"), None),
        (lambda p: p.filter("user.name == 'u1'").map(lambda r: len(r["user"])), None),
        (lambda p: p.map("(user.name, list(user.keys()))"), None),
        (lambda p: p.map("user.name").union(p.map("len(user)")), None),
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
    assert rows(pipe, {"user": {"nmae": {}}}) == [{"user": one["user"]} for one in USERS]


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
