import bz2
import gzip
import lzma
import os
import zipfile

import fsspec
import pyarrow as pa
import pytest

from workbench.api.readers import read, read_text
from workbench.api.table_readers import read_csv
from workbench.core.errors import ReadError, UsageError

COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("ending", COMPRESS)
def test_compressed_files_may_have_several_streams(ending, save, scan):
    path = save(COMPRESS[ending](b"a,b\n1,x\n") + COMPRESS[ending](b"2,y\n"), f"t.CSV.{ending}")
    assert scan(read(path), 4).records == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]


@pytest.mark.parametrize("ending", COMPRESS)
def test_a_compressed_file_that_was_cut_short_is_refused(ending, save, scan):
    whole = COMPRESS[ending](b"".join(b"%d\n" % n for n in range(50_000)))
    with pytest.raises(ReadError, match=f"t.txt.{ending} cannot be read"):
        scan(read_text(save(whole[:-20], f"t.txt.{ending}")))


def test_a_zip_archive_is_like_a_folder(save, scan):
    with zipfile.ZipFile("all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("b.txt", "a.txt", "__MACOSX/._a.txt"):
            archive.writestr(name, name)
    assert scan(read("all.zip", origin=True), 2).records == [
        {"file": f"all.zip/{name}", "line": 1, "text": name} for name in ("a.txt", "b.txt")
    ]
    assert scan(read("zip://b*::" + os.path.abspath("all.zip"))).records == ["b.txt"]


@pytest.mark.parametrize("path", ["d", "d/", "./d/**/*.txt", "d/*", "../*0/d/*"])
def test_folders_and_patterns_skip_hidden_files(path, save, scan, tmp_path):
    for name in ("10", "2", "sub/3", ".hidden", "_SUCCESS", "_temporary/4"):
        save(name, f"d/{name}.txt")
    assert scan(read_text(path.replace("*0", tmp_path.name)), 2).records == ["2", "10", "sub/3"]


def test_brackets_in_real_names_are_not_patterns(save, scan, monkeypatch):
    save("x", "old [1]/a[1].txt")
    monkeypatch.chdir("old [1]")
    assert scan(read_text(["a[1].txt", "*.txt"])).records == ["x", "x"]


def test_a_pattern_is_fixed_to_its_folder_and_matches_todays_files(save, scan, monkeypatch):
    save("1", "a.txt")
    pipe = read_text("*.txt")
    before = pipe.node.source.stamp()
    monkeypatch.chdir("/")
    save("2", "b.txt")
    assert scan(pipe).records == ["1", "2"]
    assert pipe.node.source.stamp() != before
    assert all(map(os.path.isabs, pipe.node.source.paths()))


def test_small_files_are_packed_by_size(save):
    for number in range(400):
        save("x" * (300 if number < 100 else 100), f"many/{number}.txt")
    splits = read_text("many").node.source.splits(4, None)
    assert [len(split.parts) for split in splits] == [50, 50, 150, 150]


def test_urls(scan):
    memory = fsspec.filesystem("memory")
    memory.pipe({"/reading/1.csv": b"a,b\n" + b"1,2\n" * 20_000, "/reading/_x": b"?"})
    try:
        for url in ("memory://reading", "memory://reading/*", "memory://reading/1.csv"):
            assert scan(read_csv(url), 3).records == [{"a": 1, "b": 2}] * 20_000
    finally:
        memory.rm("/reading", recursive=True)


def test_a_worker_that_lacks_the_file_says_what_to_do(save):
    (split,) = read_text(save("x", "gone.txt")).node.source.splits(1, None)
    os.remove("gone.txt")
    with pytest.raises(ReadError, match=r"gone\.txt .* every worker"):
        list(split.read(None, None))


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("sale.csv", "Did you mean sales.csv"),
        ("*.json", "No file matches"),
        ("notes.xyz", "names no format"),
        (["sales.csv", "a.txt"], "several formats"),
        ("nowhere://a.csv", "cannot be opened"),
    ],
)
def test_a_wrong_path_is_an_error_when_the_chain_is_built(path, message, save):
    for name in ("sales.csv", "notes.xyz", "a.txt"):
        save("x", name)
    with pytest.raises(ReadError, match=message):
        read(path)


def test_read_names_the_options_of_the_format(save):
    with pytest.raises(UsageError, match="read_text has no option delimiter"):
        read(save("x", "a.txt"), delimiter=",")
