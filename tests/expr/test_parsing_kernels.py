"""Times and URLs that are parsed a column at a time are what Python's own parsers give."""

import json
import os
import random
import re
import statistics
from datetime import UTC, datetime, timedelta, timezone
from functools import partial
from itertools import product
from pathlib import Path
from urllib.parse import parse_qs, unquote, unquote_plus, urlparse, urlsplit
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.batch import Repeated
from workbench.batch.arrow import from_arrow, strings
from workbench.batch.arrow.clocks import parsed_moments
from workbench.core.errors import RecordError
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.engine.tasks.evaluator import Evaluator
from workbench.expr import columns
from workbench.expr.expression import as_function, tree_of
from workbench.expr.functions import RECORD
from workbench.expr.kernels import applied, members, objects, urls
from workbench.expr.kernels.searching import extracted, matching, substituted
from workbench.expr.operations import Method
from workbench.expr.tree import Call

draw = random.Random(0)
MOMENTS = [
    datetime(2024, 2, 27) + timedelta(microseconds=draw.randrange(5 * 86_400 * 10**6))
    for _ in range(3000)
]
ZONED = [t.replace(tzinfo=timezone(timedelta(hours=t.day % 2))) for t in MOMENTS]


def inline(pipe):
    return evaluate(pipe.node, options=Options(inline=True))[0][0].rows()


@pytest.mark.parametrize("moments", [MOMENTS, ZONED], ids=["naive", "zoned"])
@pytest.mark.parametrize(
    ("form", "on_columns"),
    [
        ("%Y-%m-%d %H:%M:%S", True),
        ("%d/%b/%Y:%H:%M:%S", True),
        ("%H:%M on %A %d %B %Y", True),
        ("%Y-%m-%dT%H:%M:%S,%f", True),
        ("%d.%m.%y", True),
        ("%m/%d/%Y %I:%M %p", True),
        ("%-m/%-d/%Y %-I:%M:%S %p", True),
        ("%-d.%-m.%Y %-H:%M", True),
        ("%m/%d/%Y %H:%M %p", True),
        ("%Y-%m-%d %H h %M:%S", False),
        ("%Y-%m-%d %H:%S:%M", False),
    ],
)
def test_a_clock_is_added_only_where_the_parser_reads_it_as_one(moments, form, on_columns):
    form += " %z" * (moments is ZONED)
    texts = [None, *(moment.strftime(form) for moment in moments)]
    form = form.replace("%-", "%")
    found = parsed_moments(strings(texts), lambda text: datetime.strptime(text, form))
    assert (found is not None) == on_columns
    expected = repr([None, *(datetime.strptime(text, form) for text in texts[1:])])
    assert found is None or repr(found.rows()) == expected
    pipe = wb.from_records(pa.table({"t": texts}), partitions=1).map("to_time(t, @form)")
    assert repr(inline(pipe)) == expected


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("20240101T001500-05:00", None),
        ("1/5/2024 9:15 -05:00", "%m/%d/%Y %H:%M %z"),
        ("2024-01-05-05:30", "%Y-%m-%d%z"),
    ],
)
def test_a_zone_is_not_taken_for_the_clock(text, form):
    pipe = wb.from_records([text] * 3000, partitions=1).map("to_time(_, @form)")
    assert set(map(repr, inline(pipe))) == {repr(wb.to_time(text, form))}


@pytest.mark.parametrize(
    "odd",
    ["2024-02-30 10:00:00", "2024-02-03 10:60:00", "2024-02-03 25:00:00", "2024-02-03 1x:00:00"],
)
def test_one_impossible_time_is_an_error_that_shows_it(odd):
    texts = [str(moment)[:19] for moment in MOMENTS] + [odd]
    with pytest.raises(RecordError, match=odd):
        inline(wb.from_records(pa.table({"t": texts}), partitions=1).map("to_time(t)"))


def test_times_of_several_lengths_in_a_csv_file_and_a_log(tmp_path):
    moments = [t.replace(microsecond=t.second % 2 * 250_000, tzinfo=UTC) for t in MOMENTS]
    cells = [str(moment).removesuffix(":00") for moment in moments] + ["NA", ""]
    (tmp_path / "t.csv").write_text("n,t\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert inline(wb.read_csv(tmp_path / "t.csv", partitions=1).map("t")) == [*moments, None, None]
    lines = [f'a - - [{t:%d/%b/%Y:%H:%M:%S %z}] "GET / HTTP/1.1" 200 1' for t in ZONED]
    log = wb.from_records(lines, partitions=1).parse(wb.patterns.ACCESS_LOG).map("time")
    assert repr(inline(log)) == repr([moment.replace(microsecond=0) for moment in ZONED])


@pytest.mark.parametrize(
    "odd", ["007", "NA", "-", "1.0", " 5", "-0", "9" * 30, "0x1F", "-0x1", "1e3"]
)
def test_whole_numbers_are_parsed_as_each_record_is(odd):
    lines = wb.from_records(["n=", *(f"n={i}" for i in range(3000)), f"n={odd}"], partitions=1)
    pipe = lines.parse("n=(?P<n>.+)?", types={"n": "int"})
    try:
        expected = wb.single_machine(pipe)
    except RecordError:
        with pytest.raises(RecordError, match=odd):
            inline(pipe)
    else:
        assert repr(inline(pipe)) == repr(expected)


def test_the_day_of_the_year_is_on_the_times_own_clock():
    moments = pa.array(MOMENTS).cast(pa.timestamp("us", "Pacific/Auckland"))
    pipe = wb.from_records(pa.table({"t": moments}), partitions=1).map("t.timetuple().tm_yday")
    assert inline(pipe) == [moment.timetuple().tm_yday for moment in moments.to_pylist()]


PIECES = [
    "http://",
    "https://",
    "HTTP://",
    "a.b",
    "A",
    "a+b://",
    ":80",
    "99999",
    "_",
    *"/?#;@:[ \t\né%&=",
]


@settings(max_examples=600)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), min_size=1, max_size=6))
@pytest.mark.parametrize("parse", [urlparse, urlsplit])
def test_the_parts_of_a_url_are_pythons(parse, texts):
    column, call = from_arrow(strings(texts)), Call((), parse, lenient=False)
    try:
        expected = list(map(parse, texts))
    except ValueError:
        with pytest.raises(ValueError, match=r"."):
            urls.applied(call, [column])
        return
    found = urls.applied(call, [column])
    for name in ("scheme", "netloc", "hostname", "path", "query", "fragment"):
        assert members(found, name).rows() == [getattr(one, name) for one in expected]
    assert found.rows() == expected
    ports = members(found, "port")
    assert ports is None or ports.rows() == [one.port for one in expected]


def texts_of(pieces, longest=8):
    text = st.lists(st.sampled_from(pieces), max_size=longest).map("".join)
    return st.lists(text, min_size=1, max_size=6)


def on_a_column(operation, *operands):
    count = max(len(one) for one in operands if isinstance(one, list))
    batches = [
        from_arrow(strings(one)) if isinstance(one, list) else Repeated(one, count)
        for one in operands
    ]
    return applied(Call((), operation, lenient=False), batches)


@settings(max_examples=300)
@given(texts_of([*"ab=&+%é;", "a=", "%61", "%26", "%3D", "%C3", "%A9", "%4"]))
def test_a_query_string_is_read_as_python_reads_it(texts):
    for unquoting in (unquote, unquote_plus):
        assert on_a_column(unquoting, texts).rows() == list(map(unquoting, texts))
    for name in ("a", "", "a=", "é", "a b", "a+b"):
        get = [on_a_column(parse_qs, texts), Repeated(name, len(texts))]
        found = applied(Call((), Method("get"), lenient=False), get)
        assert found.rows() == [parse_qs(text).get(name) for text in texts]


@settings(max_examples=500)
@given(
    texts_of([*"ab1 /.-_"]),
    texts_of(
        [*"ab.*+?|^$()", "(a|)", "[^/]", r"[\w.-]", r"\b", r"\d", r"\S", "{2}", r"\\b|a*", r"\."], 5
    ),
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_pattern_replaces_what_it_does_in_python(texts, patterns):
    for pattern in patterns:
        try:
            expected = [re.sub(pattern, "#", text) for text in texts]
        except re.error:
            continue
        assert on_a_column(re.sub, pattern, "#", texts).rows() == expected, pattern


@settings(max_examples=500)
@given(
    texts_of([*"ab1 /("]),
    texts_of([*"ab.*+?|^$()", "(a)", "(?:b|)", "([^/(]+)", r"\(", r"\b", r"(\d)"], 5),
)
def test_a_group_is_the_one_that_python_finds(texts, patterns):
    for pattern, search, group in product(patterns, (re.search, re.fullmatch), range(3)):
        try:
            expected = [found and found[group] for found in map(partial(search, pattern), texts)]
        except (re.error, IndexError):
            continue
        operands = Repeated(pattern, len(texts)), from_arrow(strings(texts))
        found = extracted(search, operands, group)
        assert found is None or found.rows() == expected, pattern


@pytest.mark.parametrize("pattern", [r"\s(\w+)$", r"^(\d+).\S", r"b(.*)"])
def test_a_few_texts_beyond_ascii_leave_the_others_on_columns(pattern):
    odd = ["٣\x1cé", "a\vb", "1 b\n", "bé\nc", "7\tb"]
    texts = [odd[n // 9 % 5] if n % 9 == 0 else f"{n}\tb{n}" for n in range(300)]
    operands = Repeated(pattern, len(texts)), from_arrow(strings(texts))
    matches = [re.search(pattern, text) for text in texts]
    assert matching(re.search, operands).tolist() == list(map(bool, matches))
    assert extracted(re.search, operands, 0).rows() == [one and one[0] for one in matches]
    replaced = substituted(re.sub, [operands[0], Repeated("#", len(texts)), operands[1]])
    assert replaced.to_pylist() == [re.sub(pattern, "#", text) for text in texts]


JSON = ['"a":', '"\\u0061":', *"{}[],1\n\t", '"x"', '"\t"', '"\\x"', "01", "1e999", "NaN", "1."]


@settings(max_examples=1000)
@given(texts_of(JSON, 5))
def test_json_in_a_column_is_what_python_loads(insides):
    for texts in ([f'{{"c":{one}}}' for one in insides[:2]], [f'{{"c":0,{insides[0]}}}']):
        try:
            expected = list(map(json.loads, texts))
        except ValueError:
            with pytest.raises(ValueError, match=r"."):
                on_a_column(json.loads, texts)
            continue
        found = on_a_column(json.loads, texts)
        for key in "ac":
            values = applied(Call((), Method("get"), False), [found, Repeated(key, len(texts))])
            assert repr(values.rows()) == repr([one.get(key) for one in expected])
        assert repr(found.rows()) == repr(expected)


def test_fields_are_read_from_records_that_are_json_in_a_column():
    table = pa.table({"text": ['{"a": 1}', '{"b": {"c": 2}, "a": null}'] * 200})
    pipe = wb.from_records(table, partitions=1).map("json.loads(text)")
    assert inline(pipe.map("(a, b.c)")) == [(1, None), (None, 2)] * 200
    with pytest.raises(wb.WorkbenchError, match="no record has a field named 'z'"):
        inline(pipe.map("z"))


@pytest.mark.parametrize("odd", ["5", "007", "+5", "-0", "0x1F", "-", "1.5", "9" * 30, ""])
def test_a_parsed_field_is_typed_by_all_of_its_texts(odd):
    lines = wb.from_records([*(f"n={i}" for i in range(3000)), f"n={odd}"], partitions=1)
    pipe = lines.parse("n=(?P<n>.+)?")
    assert repr(inline(pipe)) == repr(wb.single_machine(pipe))


QUOTED = r'[^"\\]*(?:\\.[^"\\]*)*'
PLAIN_ACCESS_LOG = (
    r"^(?P<ip>\S+) \S+ (?:-|(?P<user>[^\[]+?)) \[(?P<time>[^\]]+)\] "
    rf'"(?:(?P<method>[A-Z]+) (?P<path>(?:[^"\\]|\\.)*?)(?: HTTP/[\d.]+)?|{QUOTED})" '
    r"(?P<status>\d{3}) (?:-|(?P<size>\d+))"
    rf'(?: "(?:-|(?P<referrer>{QUOTED}))" "(?:-|(?P<agent>{QUOTED}))")?(?!\S)'
)


def test_the_access_log_pattern_reads_what_its_plain_form_does():
    def text():
        return "".join(draw.choices(['"', "\\", " ", "-", "/a", " HTTP/1.1"], k=draw.randrange(5)))

    draw, matched = random.Random(1), 0
    for _ in range(5000):
        line = f'h - - [t] "GET {text()}" 200 1 "{text()}" "{text()}"'
        ours, plain = (re.search(one, line) for one in (wb.patterns.ACCESS_LOG, PLAIN_ACCESS_LOG))
        assert (ours and ours.groupdict()) == (plain and plain.groupdict()), line
        matched += bool(ours)
    assert matched > 1000


def test_a_table_in_a_list_literal_is_not_made_for_each_record(monkeypatch):
    monkeypatch.setattr(columns, "listed", lambda *_: pytest.fail("it was made"))
    pipe = wb.from_records(pa.table({"n": range(600)}), partitions=1).map("['a', 'b'][n % 2]")
    assert inline(pipe) == ["a", "b"] * 300


def test_a_search_through_long_lists_stops_at_its_first_find(monkeypatch):
    monkeypatch.setattr(columns, "applied", lambda *_: pytest.fail("every item was tried"))
    pipe = wb.from_records([["a"] * 50] * 300, partitions=1).map("any(w.isalpha() for w in _)")
    assert inline(pipe) == [True] * 300


def test_nan_in_a_tuple_equals_itself_as_in_python():
    table = pa.table({"x": [float("nan"), 1.0] * 200, "y": [float("nan"), 1.0] * 200})
    pipe = wb.from_records(table, partitions=1).map("((x, 1) == (x, 1), (x, 1) == (y, 1))")
    assert inline(pipe) == [(True, False), (True, True)] * 200


def test_a_group_that_took_no_part_is_missing():
    lines = wb.from_records(["a=1", "a="] * 1500, partitions=1)
    pipe = lines.parse(r"(?P<k>\w)=(?P<v>\w)?", types={"k": str, "v": str})
    assert inline(pipe.map(lambda r: r["v"] is None)) == [False, True] * 1500


@pytest.mark.parametrize("step", ["t.hour", "t.date()", "t + timedelta(days=1)", "t - t"])
def test_times_of_several_zones_keep_their_own(step):
    table = pa.table({"text": [None, *map(str, ZONED)], "n": range(len(ZONED) + 1)})
    pipe = wb.from_records(table, partitions=1).assign(t="to_time(text)").filter("n % 3 != 1")
    assert repr(inline(pipe.map(step))) == repr(wb.single_machine(pipe.map(step)))


@pytest.mark.parametrize("into", [["p"], ["p", "q"], ["p", "q", "r"]])
def test_a_column_is_split_into_fields_as_each_record_is(into):
    pipe = wb.from_records(pa.table({"t": ["a::b:::c", "", None, "::", "é"] * 500}), partitions=1)
    pipe = pipe.split("t", "::", into=into)
    assert inline(pipe) == wb.single_machine(pipe)


ROWS = pa.table({"a": ["x", "y", None] * 2000, "n": [0, 1] * 3000, "id": range(6000)})


def test_a_function_without_effects_is_called_once_for_each_distinct_input(monkeypatch):
    sizes, loop = [], Evaluator._loop

    def counted(*arguments):
        sizes.append(len(found := loop(*arguments)))
        return found

    monkeypatch.setattr(Evaluator, "_loop", counted)
    pipe = wb.from_records(ROWS, partitions=1).map("'-'.join([*[str(a)], str(n)])")
    assert inline(pipe) == [f"{row['a']}-{row['n']}" for row in ROWS.to_pylist()]
    assert 0 < sum(sizes) < 20


def test_effects_and_lists_are_still_each_records_own():
    pipe = wb.from_records(ROWS, partitions=1)
    assert len(set(inline(pipe.map(lambda r: f"{r['n']} {random.random()}")))) == len(ROWS)
    assert len(set(map(id, inline(pipe.map("[n, n]"))))) == len(ROWS)


def test_effects_behind_a_container_or_a_library_are_each_records_own():
    held = {"draw": [lambda _: str(random.random())]}  # noqa: F841
    pipe, normal = wb.from_records(ROWS, partitions=1), statistics.NormalDist
    assert len(set(inline(pipe.map("re.sub('.', @held['draw'][0], str(n))")))) == len(ROWS)
    assert len(set(inline(pipe.map(lambda r: normal.samples(normal(r["n"]), 1)[0])))) == len(ROWS)


def test_any_over_values_of_several_kinds_is_not_refused():
    assert wb.from_records(ROWS).filter("any(n == v for v in (1, 'n/a'))").count() == 3000


def test_an_iso_calendar_date_keeps_its_names_through_a_shuffle():
    days = wb.from_records([{"day": datetime(2024, 12, 30)}]).assign(c="day.isocalendar()")
    assert days.sort_by("day").map("(c.year, c.week)").collect() == [(2025, 1)]


def test_a_failure_among_distinct_inputs_names_the_first_record_that_has_it():
    with pytest.raises(RecordError) as caught:
        inline(wb.from_records(ROWS, partitions=1).map("f'{1 / (n - 1)}'"))
    assert caught.value.record["id"] == 1


def test_one_instant_is_written_in_each_of_its_zones(tmp_path):
    texts = ["2024-01-01 12:00:00+00:00", "2024-01-01 13:00:00+01:00"]
    pipe = wb.from_records(texts * 1500, partitions=1).select(t="to_time(_)", n="1")
    pipe.write_csv(tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[-2:] == [f"{t},1" for t in texts]
    pipe.write_json(tmp_path / "parts", partition_by="t")
    assert len(list((tmp_path / "parts").glob("t=*"))) == 2
    as_objects = pipe.map(lambda r: dict(sorted(r.items(), reverse=True)))
    assert pipe.run().fingerprint == as_objects.run().fingerprint


def test_two_objects_for_one_zone_are_subtracted_as_instants():
    start = datetime(2024, 7, 1, tzinfo=ZoneInfo.no_cache("Europe/Oslo"))
    texts = [str(moment) for moment in MOMENTS]

    def since(text):
        return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Oslo")) - start

    assert inline(wb.from_records(texts, partitions=1).map(since)) == list(map(since, texts))


def test_the_parts_of_an_address_are_unpacked():
    def place(text):
        _, host, path, _, _ = urlsplit(text)
        return host, path

    texts = [f"https://site{n}.example/{n}?q" for n in range(3000)]
    assert inline(wb.from_records(texts, partitions=1).map(place)) == list(map(place, texts))


@pytest.mark.parametrize("every", [7, 10**6])
@pytest.mark.parametrize("pattern", [r"\b\w+Error\b", r"(\w)Error (\d)", "é|Error"])
def test_findall_in_lines_of_which_few_match(tmp_path, pattern, every):
    lines = [f"KeyError {n} OSError 1" if n % every == 6 else f"fine {n}" for n in range(1, 9000)]
    (tmp_path / "t.log").write_text("\n".join(lines))
    source, own = wb.read_text(tmp_path / "t.log", partitions=1), re.compile(pattern)
    expected = list(map(own.findall, lines))
    assert inline(source.map("re.findall(@pattern, _)")) == expected
    assert inline(source.flat_map(own.findall)) == [one for found in expected for one in found]


@pytest.mark.parametrize(
    "part",
    [
        lambda path: Path(path).name,
        lambda path: Path(path).stem,
        lambda path: Path(path).suffix,
        lambda path: os.path.basename(path),
        lambda path: os.path.splitext(path)[1],
        lambda path: os.path.splitext(path)[0],
    ],
)
def test_the_parts_of_file_names(part):
    paths = ["".join(marks) for size in range(7) for marks in product("/.é", repeat=size)]
    lowered = tree_of(as_function(part))
    for some in (paths, ["a/b"] * 9, ["a.b"] * 9, [""] * 9):
        found = columns.on_columns(lowered, {id(RECORD): from_arrow(strings(some))}, len(some))
        assert found.rows() == list(map(part, some))


def test_a_guarded_url_is_not_parsed_where_it_is_missing(monkeypatch):
    links = [None, "http://a.example/1", "http://b.example/2"] * 9
    lowered = tree_of(as_function(lambda url: url is not None and urlparse(url).path == "/1"))
    monkeypatch.setattr(objects, "mapped", lambda *_: pytest.fail("it ran record by record"))
    batch = from_arrow(strings(links))
    found = columns.on_columns(lowered, {id(RECORD): batch}, len(links))
    assert found.rows() == [False, True, False] * 9


@pytest.mark.parametrize("count", [3, 3000])
def test_a_missing_address_has_a_missing_host(tmp_path, count):
    addresses = [f"http://h{n}.org/a" if n % 3 else None for n in range(count)]
    wb.from_records([{"url": one} for one in addresses]).write_parquet(tmp_path / "urls.parquet")
    source = wb.read_parquet(tmp_path / "urls.parquet", partitions=1)
    hosts = [one and one[7:-2] for one in addresses]
    for chain in (
        source.map("@urlparse(url).netloc"),
        source.assign(parts="@urlsplit(url)").map("parts.netloc"),
    ):
        assert inline(chain) == wb.single_machine(chain) == hosts


EVERY_CHARACTER = [
    f"{c}A{c}{c}b{c}" for c in map(chr, [*range(1, 0xD800), *range(0xE000, 0x20100), 0x10FFFF])
]


@pytest.mark.parametrize("method", ["lower", "upper", "casefold", "split"])
def test_case_and_spaces_are_pythons_for_every_character(method):
    found = on_a_column(Method(method), EVERY_CHARACTER)
    assert hasattr(found, "array") and found.rows() == list(map(Method(method), EVERY_CHARACTER))


@pytest.mark.parametrize("pattern", [r"\d", r"^\SA", r"A..b[^a-z]$"])
def test_a_pattern_without_letter_classes_searches_any_script(pattern):
    operands = Repeated(pattern, len(EVERY_CHARACTER)), from_arrow(strings(EVERY_CHARACTER))
    expected = [bool(re.search(pattern, text)) for text in EVERY_CHARACTER]
    assert matching(re.search, operands).tolist() == expected
