import json
import lzma
import ntpath
import os
import sys
import zipfile
from datetime import UTC, date, datetime
from pathlib import Path
from types import SimpleNamespace

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.core.errors import ReadError
from workbench.io import listing, stores


def part(path, **record):
    ending = path.rpartition(".")[2]
    write = getattr(wb.from_records([record], partitions=1), f"write_{ending}".replace("nl", "n"))
    write(path)


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize("path", ["t", "t/*/*/*/*"])
def test_folders_give_typed_fields_for_every_format(ending, path, save):
    part(f"t/paid=false/day=2024-01-01/_c0=1/a.{ending}", n=1)
    part(f"t/paid=true/day=__HIVE_DEFAULT_PARTITION__/_c0=2/a.{ending}", n=2)
    pipe = wb.read(path)
    assert repr(pipe.collect()) == repr(
        [
            {"n": 1, "paid": False, "day": date(2024, 1, 1), "_c0": 1},
            {"n": 2, "paid": True, "day": None, "_c0": 2},
        ]
    )
    assert pipe.filter("paid").map("n").collect() == [2]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["-3", "NULL"], [-3, None]),
        (["1", "2.5"], [1.0, 2.5]),
        (["01", "10"], ["01", "10"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["2024-01-01", "2024-13-01"], ["2024-01-01", "2024-13-01"]),
        (["2024-01-02 03%3A04%3A05"], [datetime(2024, 1, 2, 3, 4, 5)]),
        (["2024-01-02T03%3A04Z"], [datetime(2024, 1, 2, 3, 4, tzinfo=UTC)]),
        (["NULL", "a%2Fb"], ["NULL", "a/b"]),
    ],
)
def test_a_key_has_the_type_that_loses_nothing(texts, values, save, scan):
    for text in texts:
        save("{}", f"t/k={text}/a.jsonl")
    assert repr(scan(wb.read("t")).records) == repr([{"k": value} for value in values])


def test_a_value_in_the_file_is_kept(save, scan):
    save('{"k": "own"}\n{"n": 1}\n3\n', "t/k=folder/a.jsonl")
    assert scan(wb.read("t")).records == [{"k": "own"}, {"n": 1, "k": "folder"}, 3]


@pytest.mark.parametrize("count", [1, 5])
def test_origin_gives_each_record_its_file_and_line(count, save, scan, tiny_blocks):
    save('{"n": 1}\n\n{"n": 2}\n7\n', "a.jsonl")
    save('[\n{"n": 3},\n\n{"n": 4}]', "b.json")
    assert scan(wb.read(["a.jsonl", "b.json"], origin=True), count).records == [
        {"n": 1, "file": "a.jsonl", "line": 1},
        {"n": 2, "file": "a.jsonl", "line": 3},
        {"value": 7, "file": "a.jsonl", "line": 4},
        {"n": 3, "file": "b.json", "line": 2},
        {"n": 4, "file": "b.json", "line": 4},
    ]


def test_origin_of_parquet_rows_that_a_filter_keeps(save):
    pq.write_table(pa.table({"n": range(10)}), "t.parquet", row_group_size=2)
    pipe = wb.read_parquet("t.parquet", origin=True).filter("n == 7")
    assert pipe.collect() == [{"n": 7, "file": "t.parquet", "line": 8}]
    assert pipe.map("line").collect() == [8]


@pytest.mark.parametrize("ending", ["parquet", "jsonl"])
def test_origin_replaces_no_field(ending, save):
    part(f"a.{ending}", line="mine")
    with pytest.raises(ReadError, match="'line' already"):
        wb.read(f"a.{ending}", origin=True).collect()


def test_a_drive_without_inode_numbers_loses_no_folder(save, scan, monkeypatch):
    def stat(path, *, real=os.stat, **options):
        status = real(path, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ino": 0})

    save("deep", "d/sub/a.txt")
    os.symlink("..", "d/sub/up")
    monkeypatch.setattr(os, "stat", stat)
    assert scan(wb.read("d")).records == ["deep"]


def test_padded_xz_streams_are_all_read_and_a_damaged_one_is_refused(save, scan):
    one, two = lzma.compress(b"1\n"), lzma.compress(b"2\n")
    path = save(one + bytes(100_000) + two + bytes(4), "t.txt.xz")
    assert scan(wb.read(path)).records == ["1", "2"]
    with pytest.raises(ReadError, match="cannot be read"):
        scan(wb.read(save(one + b"damage" + two[6:], path)))


def test_the_advice_for_one_member_of_an_archive_works(save, scan):
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name, text in {"d/a.v2.csv": "n\n1\n", "d/b.csv": "n\n2\n", "notes.txt": "x"}.items():
            archive.writestr(name, text)
    with pytest.raises(ReadError, match=r"all.zip/d/b.csv, .* pattern like all.zip/d/\*.csv"):
        wb.read("all.zip")
    assert scan(wb.read("all.zip/d/b.csv")).records == [{"n": 2}]
    for path in ("all.zip/d/*.csv", "all.zip/d", "*.zip/**/*.csv", "all.zip\\d\\*"):
        assert scan(wb.read(path)).records == [{"n": 1}, {"n": 2}]
    with pytest.raises(ReadError, match=r"all.zip has no c.csv. It holds 'd/a.v2.csv'"):
        wb.read("all.zip/c.csv")


def test_a_folder_named_like_an_archive_is_none(save):
    save("x", "d.zip/a.txt")
    with pytest.raises(ReadError, match=r"There is no file d\.zip/b\.txt"):
        wb.read("d.zip/b.txt")


def test_what_windows_leaves_in_a_folder_is_no_data(save, scan):
    for name in ("a.txt", "desktop.ini", "Thumbs.db", "~$a.txt"):
        save(name, f"d/{name}")
    assert scan(wb.read("d")).records == ["a.txt"]


@pytest.fixture
def windows(monkeypatch):
    pretend = SimpleNamespace(sep="\\", path=ntpath)
    monkeypatch.setattr(listing, "os", pretend)
    monkeypatch.setattr(stores, "os", pretend)


def test_file_urls_on_windows(windows):
    assert listing.without_scheme("file:///C:/my%20data/a.csv") == "C:/my data/a.csv"
    assert listing.without_scheme("file://C:/a.csv") == "C:/a.csv"
    assert listing.without_scheme("file://host/share/a.csv") == "//host/share/a.csv"


def test_backslashes_on_windows(windows, monkeypatch):
    monkeypatch.setattr(stores.glob, "glob", lambda *_, **__: ["run=1\\year=2024\\a.csv"])
    disk = stores.Disk("run=1\\*\\*.csv", "C:\\data\\run=1\\*\\*.csv", "C:\\data")
    assert disk.matches() == ("C:/data/run=1", ["C:/data/run=1/year=2024/a.csv"])


@pytest.fixture
def delta(save):
    rows = {"n": [1, 2, 3, 4], "zip": ["10", "10", "a b:c", None], "on": [date(2024, 1, 2)] * 4}
    deltalake.write_deltalake("lake/t", pa.table(rows), partition_by=["zip", "on"])
    deltalake.DeltaTable("lake/t").delete("n = 2")


@pytest.mark.parametrize("path", ["lake/t", "lake", "lake/t/**/*.parquet", "lake/*/*/*/*.parquet"])
def test_a_delta_table_gives_its_current_version(path, delta, scan):
    found = sorted(scan(wb.read(path)).records, key=lambda record: record["n"])
    pairs = (1, "10"), (3, "a b:c"), (4, None)
    assert found == [{"n": n, "zip": zip_, "on": date(2024, 1, 2)} for n, zip_ in pairs]


def test_a_part_of_a_delta_table_and_one_in_an_object_store(delta, bucket, scan):
    deltalake.DeltaTable("lake/t").create_checkpoint()
    assert [(r["n"], r["zip"]) for r in scan(wb.read("lake/t/zip=10")).records] == [(1, "10")]
    bucket.system.put("lake/t", f"{bucket.name}/t", recursive=True)
    pipe = wb.read_parquet(f"{bucket.url}/t", storage_options=bucket.options)
    assert sorted(record["n"] for record in scan(pipe).records) == [1, 3, 4]


def test_a_delta_table_without_rows_says_so(delta):
    deltalake.DeltaTable("lake/t").delete()
    with pytest.raises(ReadError, match="has no rows"):
        wb.read_parquet("lake/t")


def test_a_delta_table_needs_its_extra(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ReadError, match=r"Delta table.*\[delta\]"):
        wb.read_parquet("lake/t")


def test_a_delta_table_with_deletion_vectors_is_refused(save):
    settings = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake("t", pa.table({"n": [1]}), configuration=settings)
    assert wb.read_parquet("t").collect() == [{"n": 1}]
    log = Path("t/_delta_log", f"{0:020}.json")
    (add,) = [one["add"] for one in map(json.loads, log.read_text().splitlines()) if "add" in one]
    vector = {"storageType": "u", "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^", "offset": 1}
    changed = add | {"deletionVector": vector | {"sizeInBytes": 34, "cardinality": 1}}
    actions = {"remove": {"path": add["path"], "dataChange": True}}, {"add": changed}
    log.with_stem(f"{1:020}").write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(ReadError, match="deletionVectors"):
        wb.read_parquet("t")


@pytest.mark.parametrize("path", ["t", "t/data", "t/data/*.parquet", "t/**/*.parquet"])
@pytest.mark.parametrize(
    ("format", "mark"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/a.commit")]
)
def test_other_table_formats_are_refused(format, mark, path, save):
    save("{}", f"t/{mark}")
    save("", "t/data/a.parquet")
    with pytest.raises(ReadError, match=format):
        wb.read_parquet(path)


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_a_chain_may_use_only_a_folders_field_and_a_new_key_appears(ending, save):
    part(f"t/a.{ending}", n=1)
    pipe = wb.read("t")
    part(f"t/year=2024/a.{ending}", n=2)
    assert pipe.collect() == [{"n": 1, "year": None}, {"n": 2, "year": 2024}]
    assert wb.read("t").filter("year == 2024").map("year").collect() == [2024]
