"""Times and URLs that are parsed a column at a time are what Python's own parsers give."""

import random
import statistics
from datetime import UTC, datetime, timedelta, timezone
from urllib.parse import urlparse, urlsplit

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.batch.arrow import from_arrow, strings
from workbench.batch.arrow.clocks import parsed_moments
from workbench.core.errors import RecordError
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.engine.tasks.evaluator import Evaluator
from workbench.expr.kernels import members, urls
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
        ("%m/%d/%Y %I:%M %p", False),
        ("%Y-%m-%d %H h %M:%S", False),
        ("%Y-%m-%d %H:%S:%M", False),
    ],
)
def test_a_clock_is_added_only_where_the_parser_reads_it_as_one(moments, form, on_columns):
    form += " %z" * (moments is ZONED)
    texts = [None, *(moment.strftime(form) for moment in moments)]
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


PIECES = ["http://", "https://", "HTTP://", "a.b", "A", ":80", *"/?#;@:[ \t\né%&="]


@settings(max_examples=300)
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
    pipe = wb.from_records(ROWS, partitions=1).map("'-'.join([str(a), str(n)])")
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
