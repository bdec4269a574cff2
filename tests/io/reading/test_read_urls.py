import gzip
import io
import traceback
import zipfile

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.core.errors import ReadError, UsageError
from workbench.core.redaction import redacted
from workbench.io.versions import FileChanged


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


@pytest.mark.parametrize("path", ["t", "t/", "t/*", "t/**", "t/**/*.txt", "*"])
def test_local_and_remote_paths_share_one_listing(path, bucket, ftp, save, scan):
    names = ["10", "2", "sub/3", "_c0=1/4", ".a", "_temporary/5", "sub/_b"]
    for name in names:
        save(name, f"served/t/{name}.txt")
    bucket.put({f"t/{name}.txt": name.encode() for name in names})
    bucket.put(dict.fromkeys(["t/", "t/sub/", "t/sub_$folder$"], b""))
    expected = ["2", "10", "_c0=1/4", "sub/3"]
    assert scan(wb.read(f"served/{path}")).records == expected
    assert scan(wb.read(f"{ftp}/{path}")).records == expected
    assert scan(wb.read(f"{bucket.url}/{path}", storage_options=bucket.options)).records == expected


@pytest.mark.parametrize("protocol", ["s3", "s3a"])
def test_folders_give_fields_in_an_object_store(protocol, bucket):
    bucket.put({"t": b"", "t/year=2024": b"", "t/year=2024/a.parquet": parquet(n=[1])})
    url = f"{protocol}://{bucket.name}/t"
    assert wb.read(url, origin=True, storage_options=bucket.options).collect() == [
        {"n": 1, "year": 2024, "file": f"{url}/year=2024/a.parquet", "line": 1}
    ]


def test_fsspecs_settings_reach_the_workers(bucket, monkeypatch):
    bucket.put({"a.txt": b"one"})
    # Should the settings be lost, the worker asks a closed port and no real server.
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setitem(fsspec.config.conf, "s3", bucket.options)
    assert wb.read_text(f"{bucket.url}/a.txt").collect() == ["one"]


def test_a_folder_on_ftp_keeps_its_host_and_hides_its_password(ftp, save):
    save("one", "served/d/a.txt")
    pipe = wb.read_text(f"{ftp}/d", origin=True)
    name = f"{ftp.replace('ann:hunter2@', '')}/d/a.txt"
    assert pipe.collect() == [{"file": name, "line": 1, "text": "one"}]
    source = pipe.node.source
    assert "hunter2" not in repr([source.places, source.files(), source.paths()])
    options = {"username": "ann", "password": "hunter2"}
    assert wb.read_text(name, storage_options=options).collect() == ["one"]


def shown(build):
    with pytest.raises(ReadError) as caught:
        build().collect()
    return "".join(traceback.format_exception(caught.value))


def test_a_wrong_password_is_the_cause_and_is_not_shown(ftp):
    url = ftp.replace("hunter2", "hunter3") + "/a.txt"
    message = shown(lambda: wb.read_text(url))
    assert "530" in message
    assert "hunter" not in message


@pytest.mark.parametrize("after", [0, 1], ids=["when built", "when run"])
@pytest.mark.parametrize(
    ("status", "cause"), [(403, "403 Forbidden"), (503, "503 Service"), (404, "There is no file")]
)
def test_a_refusal_has_its_real_cause_and_no_token(status, cause, after, web):
    def answer(request):
        return (200, {}, b"x") if after and request.command == "HEAD" else (status, {}, b"")

    url = web(answer) + "/a.txt?sig=t0ken"
    message = shown(lambda: wb.read_text(url))
    assert cause in message
    assert "t0ken" not in message


@pytest.mark.parametrize("link", ["zip://a.txt::", "simplecache::"])
def test_a_refusal_inside_a_chain_of_urls(link, web):
    url = link + web(lambda request: (403, {}, b"")) + "/a.zip?sig=t0ken"
    message = shown(lambda: wb.read_text(url))
    assert "403 Forbidden" in message
    assert "t0ken" not in message


def test_nothing_that_a_chain_shows_has_a_secret(web):
    url = web(lambda request: (200, {}, b"n\n1\n")).replace("//", "//ann:hunter2@")
    options = {"headers": {"X-Key": "hunter3"}}
    pipe = wb.read(f"{url}/a.csv?sig=hunter4", origin=True, storage_options=options)
    texts = [pipe, pipe.call, pipe.to_code(), pipe.explain(), pipe.run(), pipe.collect()]
    assert "hunter" not in "".join(f"{one} {one!r}" for one in texts)


@pytest.mark.parametrize("step", ["join", "union", "join_by_key", "intersect"])
def test_a_url_given_in_place_of_a_chain_loses_its_secrets(step):
    url = "https://ann:hunter2@127.0.0.1/a.csv?sig=hunter3"
    with pytest.raises(UsageError, match=r"127.0.0.1/a.csv.*wb.read") as caught:
        getattr(wb.from_records([{"k": 1}]), step)(url, *["k"] * (step == "join"))
    assert "hunter" not in str(caught.value)


def test_a_length_of_0_from_head_hides_no_record(web, scan):
    bodies = {"/a.parquet": parquet(n=[1]), "/a.jsonl.gz": gzip.compress(b'{"n": 1}\n')}
    url = web(lambda r: (200, {}, bodies[r.path] if r.command == "GET" else b""))
    for path in bodies:
        assert scan(wb.read(url + path)).records == [{"n": 1}]


@pytest.mark.parametrize(("name", "times"), [("a.txt", 1), ("a.txt.gz", 1), ("a.txt.gz", 2)])
def test_content_encoding_is_not_unpacked_twice(name, times, web, scan):
    body = b"one\n"
    for _ in range(times):
        body = gzip.compress(body)
    url = web(lambda request: (200, {"Content-Encoding": "gzip"}, body))
    assert scan(wb.read(f"{url}/{name}?sig=1")).records == ["one"]


def test_headers_and_a_proxy_are_used(web, monkeypatch):
    proxy = web(lambda r: (200, {}, f"{r.path} {r.headers['Authorization']}".encode()))
    url = web(lambda request: (200, {}, b"not by the proxy")) + "/a.txt"
    monkeypatch.setenv("http_proxy", proxy)
    pipe = wb.read_text(url, storage_options={"headers": {"Authorization": "Bearer 1"}})
    assert pipe.collect() == [f"{url} Bearer 1"]


def test_a_member_of_an_archive_on_the_web(web, scan):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a")
        archive.writestr("b.txt", "b")
    url = web(lambda r: (200, {}, data.getvalue()) if r.path == "/t.zip" else (404, {}, b""))
    assert scan(wb.read(f"{url}/t.zip/b.txt")).records == ["b"]


def test_an_object_that_is_replaced_during_a_run_is_refused(bucket):
    bucket.put({"a.txt": b"old\n"})
    pipe = wb.read_text(f"{bucket.url}/a.txt", encoding="utf-8", storage_options=bucket.options)
    (split,) = pipe.node.source.splits(1, None)
    bucket.put({"a.txt": b"new\n"})
    with pytest.raises(FileChanged):
        list(split.read(None, None))
    assert pipe.collect() == ["new"]


def test_storage_options_must_be_a_dict():
    with pytest.raises(UsageError, match="must be a dict, not a str"):
        wb.read_text("a.txt", storage_options="secret")


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("ftp://ann:p@ss@host:21/a@b.csv", "ftp://host:21/a@b.csv"),
        ("ftp://ann@home.org:pw@host/a.csv", "ftp://host/a.csv"),
        ("ftp://ann:p?s#s w@host/a.csv", "ftp://host/a.csv"),
        ("s3://KEY:SEC/RET@bucket/a.csv", "s3://bucket/a.csv"),
        ("https://TOKEN@host/a.csv#token", "https://host/a.csv"),
        ("https://host/a.csv?who=a@b&sig=1", "https://host/a.csv"),
        ("https://host:80?who=a@b", "https://host:80"),
        ("abfs://box@account/a.csv?sv=1&sig=2", "abfs://box@account/a.csv"),
        ("zip://a.csv::https://u:p@host/b.zip?sig=1", "zip://a.csv::https://host/b.zip"),
        ("http://host:8080/a@b.csv", "http://host:8080/a@b.csv"),
        ("s3://b/day=?/part-?.csv", "s3://b/day=?/part-?.csv"),
        ("what?.csv", "what?.csv"),
    ],
)
def test_redaction(url, public):
    assert redacted(url) == public
