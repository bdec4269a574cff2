"""Lines, words and loops over them, done a batch at a time, give what Python gives."""

# ruff: noqa: C416
import json
import random
import re
import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.batch import Values, hashing
from workbench.batch.arrow import from_arrow, strings
from workbench.batch.lazy import TextLines, Words
from workbench.expr import columns
from workbench.expr.expression import tree_of
from workbench.expr.functions import RECORD, Python
from workbench.io.lines import line_ends

LINES = st.lists(st.text("aB1 '’\t\x1c\x85\xa0éΣİ\u0301\u2003-", max_size=8), min_size=1)


@pytest.fixture(autouse=True)
def every_batch_is_large(monkeypatch):
    monkeypatch.setattr(columns, "LEAST_RECORDS", 1)


def traced(function, batch):
    return columns.on_columns(tree_of(Python(function)), {id(RECORD): batch}, len(batch))


def unrolled(function, batch):
    return columns.unrolled(tree_of(Python(function)), {id(RECORD): batch}, len(batch))


def as_read(lines):
    data = "".join(line + "\n" for line in lines).encode()
    return TextLines(data, line_ends(data))


@given(LINES, st.integers(0, 5), st.integers(0, 9))
def test_lines_are_sliced_as_a_list_is(lines, start, stop):
    assert as_read(lines).slice(start, stop).rows() == lines[start:stop]


@given(LINES, st.sets(st.integers(0, 20)))
def test_lines_are_kept_as_those_of_a_list_are(lines, chosen):
    lines *= 9
    kept = as_read(lines).keep(np.isin(np.arange(len(lines)), list(chosen)))
    assert kept.rows() == [line for index, line in enumerate(lines) if index in chosen]


@given(LINES, st.sampled_from(["a", "aB", "é", "a\n", " 1 ", ""]))
def test_searching_all_the_lines_at_once(lines, part):
    for batch in as_read(lines), from_arrow(strings(["a", *lines])[1:]):
        assert traced(lambda line: part in line, batch).rows() == [part in one for one in lines]


SPLITTERS = [
    re.compile(r"\w+").findall,
    lambda s: re.findall("[a-z']+", s),
    re.compile("(?i)[^b\\s]+").findall,
    wb.words,
    str.split,
    lambda s: wb.words(s),
    lambda s: s.upper().lower().split(),
]


@settings(max_examples=400)
@given(LINES, st.sampled_from(SPLITTERS), st.sampled_from([as_read, Values]))
def test_the_words_of_a_batch_are_those_of_each_line(lines, split, layout):
    lists = traced(split, layout(lines))
    assert columns.flattened(lists).records.rows() == [
        word for line in lines for word in split(line)
    ]
    assert lists.rows() == list(map(split, lines))


def pairs(line):
    line = line.lower()
    for word in line.split():
        yield word, 1


def numbered(line):
    n = 0
    for word in line.split():
        n = n + 1
        yield word, n


def last(line):
    for word in line.split():  # noqa: B007
        pass
    yield word


def first(line):
    for word in line.split():
        yield word
        break


def with_heading(line):
    yield "line"
    for word in line.split():  # noqa: UP028
        yield word


def with_previous(line):
    previous = ""
    for word in line.split():
        yield previous, word
        previous = word


def used_afterwards(line):
    for word in line.split():
        yield word
    word.lower()


def something_else(line):
    constant = "a".split()  # noqa: SIM905
    [word for word in line.split()]
    return constant


@pytest.mark.parametrize(
    "function",
    [
        pairs,
        with_heading,
        lambda line: [(word, line) for word in line.split()],
        lambda line: [line for word in (1,)],
        lambda line: [word for word in line.split() if word != "b"],
        lambda line: [1 for word in line.split()],
        lambda line: [(word, 1) for word in line.split()],
        lambda line: ({"word": word.upper(), "n": 1} for word in wb.words(line)),
    ],
)
def test_a_plain_loop_takes_one_turn_for_a_batch(function):
    lines = ["A b", "", "c"]
    flat = unrolled(function, as_read(lines))
    assert flat.records.rows() == [record for line in lines for record in function(line)]
    assert flat.sizes().tolist() == [len(list(function(line))) for line in lines]


@pytest.mark.parametrize(
    "function",
    [
        *(numbered, last, first, with_previous, used_afterwards, something_else),
        lambda line: [word for word in line.split()] * 2,
        lambda line: [word for word in line.split()][:1],
        lambda line: [[word for word in line.split()]],
        lambda line: [letter for word in line.split() for letter in word],
        lambda line: [letter for letter in line],
    ],
)
def test_any_other_loop_is_left_to_python(function):
    assert unrolled(function, as_read(["a b", "", "c"])) is None


def test_a_loop_over_words_makes_no_list_for_each_line(monkeypatch):
    monkeypatch.setattr(Words, "_made", None)
    assert unrolled(pairs, as_read(["A b", "c"])).records.rows() == [("a", 1), ("b", 1), ("c", 1)]


@pytest.mark.parametrize("mapper", [pairs, "[(w, 1) for w in _.lower().split()]"])
def test_word_count_with_a_loop(tmp_path, mapper):
    (tmp_path / "a.txt").write_text("A b a\r\n" * 3000 + "é\r\n")
    counts = wb.read_text(tmp_path / "a.txt").flat_map(mapper).reduce_by_key("a + b")
    assert dict(counts.collect()) == {"a": 6000, "b": 3000, "é": 1}


def test_a_record_from_a_loop_knows_its_line(tmp_path):
    (tmp_path / "a.txt").write_text("1 2 3\n" * 5000 + "4 x\n" + "5\n" * 5000)
    with pytest.raises(wb.WorkbenchError, match=r"\('x', 1\) \(.*a.txt, line 5001\)"):
        wb.read_text(tmp_path / "a.txt").flat_map(pairs).map("int(key)").count()


@given(st.lists(st.binary(max_size=15), min_size=1))
def test_hashing_many_texts_at_once(texts):
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    hashed = hashing.crc32_each(offsets, b"".join(texts))
    assert hashed.tolist() == list(map(zlib.crc32, texts))


@given(st.lists(st.sampled_from(["", "a", "é", None]), min_size=1), st.sampled_from(["", "é"]))
def test_comparing_packed_texts(texts, other):
    for function in (lambda text: text == other, lambda text: other != text):
        result = traced(function, from_arrow(strings(texts)))
        assert repr(result.rows()) == repr(list(map(function, texts)))


@pytest.mark.parametrize("usual", [1, 1.5, "12345678"])
@pytest.mark.parametrize("odd", [2, 2**40, 2**70, 2.0, -0.0, True, None, "12345678", [1]])
def test_a_json_field_keeps_each_type_that_it_has(tmp_path, usual, odd):
    values = [usual] * 40 + [odd] + [usual] * 3
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"x": v, "y": 0}) + "\n" for v in values))
    read = wb.read_json(tmp_path / "a.jsonl", partitions=1).map("x")
    assert repr(read.collect()) == repr(values)


@pytest.mark.parametrize("end", ["\n", "\r\n", " \n"])
@pytest.mark.parametrize("filtered", [False, True])
def test_two_json_records_on_a_line_and_none_on_another_keep_their_lines(tmp_path, end, filtered):
    lines = ['{"x": 1}', '{"x": 1}{"x": 1}', '{"x": 0}', "", '{"x": 1}', ""]
    (tmp_path / "a.jsonl").write_bytes(end.join(lines).encode())
    rows = wb.read_json(tmp_path / "a.jsonl", partitions=1)
    with pytest.raises(wb.WorkbenchError, match="line 3"):
        (rows.filter if filtered else rows.map)("1 / x").collect()


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize("down", [False, True])
def test_the_top_of_a_large_batch_keeps_ties_in_order(down, kind):
    draw = random.Random(0).randrange
    records = [{"n": kind(draw(300)), "i": i} for i in range(9000)]
    top = wb.from_records(records, partitions=2).sort_by("n", descending=down).limit(50)
    assert top.collect() == sorted(records, key=lambda r: r["n"], reverse=down)[:50]


def test_objects_are_reduced_in_order_under_every_nan():
    records = [(float("nan") if i % 2 else i % 4, [i]) for i in range(40_000)]
    run = wb.from_records(records, partitions=2).reduce_by_key("a + b[:len(a) < 3]").run()
    assert {repr(key): lists[:3] for key, lists in run.collect()} == {
        "0": [0, 4, 8],
        "nan": [1, 3, 5],
        "2": [2, 6, 10],
    }
    assert Counter(count for _, count in run.shuffles[0].hot_keys) == {10_000: 2, 20_000: 1}


def test_a_value_that_clashes_with_another_partition_names_its_line(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n{"a": 0}\n{"a": "x"}\n')
    with pytest.raises(wb.WorkbenchError, match=r"record 'x' \(.*a.jsonl, line 3\)"):
        wb.read_json(tmp_path / "a.jsonl", partitions=3).map("a").reduce("a + b").collect()
