import json
import math
import random

import pytest

from workbench.api.readers import read_json, read_text
from workbench.batch import Columns
from workbench.core.errors import ReadError
from workbench.io import lines
from workbench.io.json import document


@pytest.mark.parametrize("seed", range(20))
def test_lines_and_paragraphs_at_any_cut(seed, save, scan, tiny_blocks):
    chance = random.Random(seed)
    texts = [*chance.choices(["", " ", "one é", " two\x0c"], k=30), "last"]
    end, encoding = chance.choice(["\n", "\r\n", "\r"]), chance.choice(["utf-8-sig", "utf-16"])
    path = save((end.join(texts) + end * (seed % 2)).encode(encoding))
    paragraphs = {}
    for number, text in enumerate(texts, 1):
        if text.strip() and (number == 1 or not texts[number - 2].strip()):
            paragraphs[number] = text
        elif text.strip():
            paragraphs[max(paragraphs)] += "\n" + text
    for count in (1, 2, 7, 60):
        assert scan(read_text(path), count)[:2] == (texts, list(range(1, 32)))
        assert scan(read_text(path, unit="paragraph", origin=True), count).records == [
            {"file": path, "line": line, "text": text} for line, text in paragraphs.items()
        ]


def test_whole_files(save, scan):
    save("a\r\nb\n", "books/1.txt"), save("", "books/2.txt")
    assert scan(read_text("books", unit="file", origin=True), 4).records == [
        {"file": "books/1.txt", "line": 1, "text": "a\nb\n"},
        {"file": "books/2.txt", "line": 1, "text": ""},
    ]


@pytest.mark.parametrize(
    "text",
    ["é", "Zoë", "5 €", "£5\n£1.50\n£300", "Süd", "“quoted” – café", "Größe;Straße\nñ;¿qué?"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_encodings(text, encoding, save, scan):
    assert scan(read_text(save(text.encode(encoding)))).records == text.split("\n")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("1,Иван,Paris", "cp1251"), ("2,北京市,Rome", "gbk"), ("これは日本語です。", "shift_jis")],
)
def test_other_scripts_need_their_encoding(text, encoding, save, scan):
    path = save(text.encode(encoding))
    with pytest.raises(ReadError, match="encoding="):
        scan(read_text(path))
    assert scan(read_text(path, encoding=encoding)).records == [text]


def test_ascii_columns_do_not_hide_another_script(save, scan):
    rows = [f"{n},{'Иван' if n == 170 else 'Bob'},2024-01-02 10:11:12" for n in range(300)]
    with pytest.raises(ReadError, match="encoding="):
        scan(read_text(save("\n".join(rows).encode("cp1251"))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("start", ["", "x"])
def test_a_sample_may_end_inside_a_character(start, encoding, save, scan):
    text = start + "😀" * 50_000
    assert scan(read_text(save(text.encode(encoding)))).records == [text]


def test_one_damaged_line_does_not_garble_the_others(save, scan):
    outcome = scan(read_text(save(b"x\n" * 50_000 + b"\xff\n" + "é\nü\n".encode())), 3)
    assert outcome.records[-2:] == ["é", "ü"]
    assert [line for line, _, _ in outcome.rejected] == [50_001]


def test_a_line_past_the_limit_is_refused(save, scan, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 1 << 16)
    with pytest.raises(ReadError, match="line 2: the line is longer"):
        scan(read_text(save("a\n" + "b" * 300_000 + "\n")))


VALUES = [{"a": 1, "b": {"c": ["é]", None]}}, {"a": 10**30}, [1, 2], "text", 12345.5, None, {}]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, VALUES)),
        "\r\n\r\n".join(map(json.dumps, VALUES)),
        json.dumps(VALUES),
        json.dumps(VALUES, indent=2),
        json.dumps(VALUES, indent=2, ensure_ascii=False).encode("utf-16"),
        "[" + ",\n".join(map(json.dumps, VALUES)) + "]",
    ],
)
def test_json_forms(text, save, scan, tiny_blocks):
    for count in (1, 5):
        assert scan(read_json(save(text, "data.json")), count).records == VALUES


@pytest.mark.parametrize(
    ("text", "name", "records"),
    [
        ("", "a.json", []),
        ("[]", "a.json", []),
        ("[1, 2]\n", "a.json", [1, 2]),
        ("[1, 2]\n", "a.jsonl", [[1, 2]]),
        ("[1, 2]\n[3]\n", "a.json", [[1, 2], [3]]),
        ('{\n  "a": 1\n}\n{\n  "a": 2\n}', "a.json", [{"a": 1}, {"a": 2}]),
    ],
)
def test_arrays_and_lines_are_told_apart(text, name, records, save, scan):
    assert scan(read_json(save(text, name))).records == records


def test_what_python_writes_is_read(save, scan):
    path = save(json.dumps({"a": math.nan, "b": -math.inf, "c": "\ud800"}))
    assert repr(scan(read_json(path)).records) == r"[{'a': nan, 'b': -inf, 'c': '\ud800'}]"


@pytest.mark.parametrize("fields", [None, ["a"], []])
@pytest.mark.parametrize(
    "bad",
    [b'{"a": 1, "b":', b'{"a": 1, "b": "\xff"}', b'{"a": 1, "b": ' + b"9" * 5000 + b"}"]
    + [b'{"a": 1, "b": ' + b"[" * depth + b"]" * depth + b"}" for depth in (200, 50_000)],
    ids=["cut short", "bytes", "long number", "deep", "very deep"],
)
def test_a_bad_line_is_rejected_whichever_fields_are_read(bad, fields, save, scan):
    good = '{"a": "é"}\n'.encode()
    outcome = scan(read_json(save(good + bad + b"\n" + good)), fields=fields)
    assert outcome.lines == [1, 3]
    assert [line for line, _, _ in outcome.rejected] == [2]


def test_a_bad_first_line_is_only_a_bad_line(save, scan):
    outcome = scan(read_json(save('{"a": \n{"a": 2}\n{"a": 3}\n')))
    assert (outcome.lines, len(outcome.rejected)) == ([2, 3], 1)


@pytest.mark.parametrize("other", [{"a": 2}, {"b": 2}, {"a": 2, "é": None}, {'"': 1}, 7])
@pytest.mark.parametrize("fields", [["a", "é"], ["a", '"']])
def test_named_fields_are_there_just_where_they_were(other, fields, save, scan):
    def named(record):
        return {k: record[k] for k in fields if k in record} if type(record) is dict else record

    for records in ([{"a": 1, "b": 1}, other], [other, {"a": 1, "é": 3}]):
        found = scan(read_json(save("\n".join(map(json.dumps, records)) + "\n")), fields=fields)
        assert list(map(named, found.records)) == list(map(named, records))


def test_only_the_named_fields_are_decoded(save):
    fields = frozenset({"a", "len"})
    (split,) = read_json(save('{"a": 1, "b": 2}\n' * 2)).node.source.splits(1, fields)
    ((batch, _),) = split.read(fields, None)
    assert isinstance(batch, Columns)
    assert batch.rows() == [{"a": 1}] * 2


def test_elements_of_an_array_know_their_lines(save, scan):
    assert scan(read_json(save(json.dumps([{"a": 1}, {"a": 2}], indent=1)))).lines == [2, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a": 1},\n{"a": oops}\n]', "line 3: it is not valid JSON"),
        ('[\n{"a": 1}', "never closed"),
        ("[" * 100_000, "nested deeper"),
    ],
    ids=["wrong", "cut short", "deep"],
)
def test_a_broken_array_is_refused(text, message, save, scan):
    with pytest.raises(ReadError, match=message):
        scan(read_json(save(text)))


@pytest.mark.parametrize(
    ("text", "at"),
    [
        (
            '{"type": "]", "box": [[0], {}], "features": [1,\n2], "more": {"features": [3]}}',
            "features",
        ),
        ('{"data": {"n": 2, "items": [1, 2]}}', "data.items"),
        ('{"data.items": [1, 2]}', "data.items"),
        ('{"page": [1]}\n{"page": null}\n{"page": []}\n{"page": [2]}\n', "page"),
        ('[{"page": [1]}, {"page": [2]}]', "page"),
    ],
)
def test_an_array_inside_a_document(text, at, save, scan, tiny_blocks):
    assert scan(read_json(save(text, "t.json"), at=at), 2).records == [1, 2]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"a": 1, "b": [], "c": {"a": []}}', "no array at 'a'; its arrays are 'b', 'c.a'"),
        ("3", "no array at 'a'"),
        ('{"a": [1], "a": [2]}', "two arrays"),
        ('{"a": [1], "b": 2', "never closed"),
        ('{"a" [1]}', "not valid JSON"),
    ],
)
def test_a_document_without_that_one_array_is_refused(text, problem, save, scan):
    with pytest.raises(ReadError, match=f"t.json, line 1: .*{problem}"):
        scan(read_json(save(text, "t.json"), at="a"))


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize(
    "odd", [{"id": 0.5}, {"id": [{"id": 1}, {"id": 2}]}, math.inf, 10**30, '}, {"id']
)
def test_a_long_array_gives_the_records_and_lines_of_a_short_one(
    odd, indent, save, scan, monkeypatch
):
    records = [{"id": n, "more": [{"id": "é"}, {"id": None}]} for n in range(2000)]
    records[1500] = odd
    pipe = read_json(
        save(json.dumps({"a": records, "b": records}, indent=indent), "t.json"), at="a"
    )
    whole, ids = scan(pipe), scan(pipe, 1, ["id"]).records
    assert whole.records == records
    assert [one["id"] for one in ids[:1500]] == list(range(1500))
    monkeypatch.setattr(document, "_SHORTEST_RUN", math.inf)
    assert scan(pipe) == whole


def test_a_fault_in_a_long_array_has_its_line(save, scan):
    text = (
        "[\n" + '{"id": 1, "b": 2},\n' * 3000 + '{"id": 1, "b": tru},\n' + '{"id": 1},\n' * 9 + "2]"
    )
    with pytest.raises(ReadError, match=r"t\.json, line 3002: it is not valid"):
        scan(read_json(save(text, "t.json")), 1, ["id"])
