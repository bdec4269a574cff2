"""What cannot be meant is refused, with the corrected step as data."""

import json
import warnings
from datetime import date, datetime

import pytest

import workbench as wb
from workbench import agg
from workbench.core.errors import KindError, nearest

RECORDS = [
    {"month": month, "day": day, "flight": 10 * month + day, "name": name, "late": day == 1}
    | {"delay": delay, "ts": datetime(2024, month, day, 14), "CO(GT)": day, "a": {"$date": day}}
    for month, day, name, delay in [(1, 1, "Chips", None), (2, 2, "Tea", 20), (3, 1, "Cheese", 5)]
]
ROWS = wb.from_records(RECORDS)


@pytest.fixture(params=[wb.Pipe.collect, wb.single_machine], ids=["engine", "single"])
def run(request):
    return request.param


def as_json(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return wb.read_json(path, partitions=2)


def refusal(build):
    with pytest.raises(wb.WorkbenchError) as caught:
        build()
    return caught.value


@pytest.mark.parametrize(
    ("typed", "meant", "months"),
    [
        ("month == 1 | month == 2", "month == 1 or month == 2", [1, 2]),
        ("month == 1 & day == 1", "month == 1 and day == 1", [1]),
        ("(month == 1) | month == 2", "(month == 1) or month == 2", [1, 2]),
        ("month > 1 & day == 1 | month == 1", "month > 1 and day == 1 or month == 1", [1, 3]),
        ("`CO(GT)` > 1 | month == 3", "`CO(GT)` > 1 or month == 3", [2, 3]),
        ("month == 1 | 2", "month in (1, 2)", [1, 2]),
        ("late & month > 1", "late and month > 1", [3]),
        ("~(month == 1)", "not (month == 1)", [2, 3]),
        ("~late", "not late", [2]),
        ("~name.startswith('C')", "not name.startswith('C')", [2]),
        ("month == 1 or 2", "month in (1, 2)", [1, 2]),
        ("name == 'Tea' or 'Chips' or 'Pie'", "name in ('Tea', 'Chips', 'Pie')", [1, 2]),
        ("month != 1 and 2", "month not in (1, 2)", [3]),
        ("day == 1 and month == 1 or 2", "day == 1 and month in (1, 2)", [1]),
        ("'T' or 'ips' in name", "'T' in name or 'ips' in name", [1, 2]),
        ("month == 1 & late", "month == 1 and late", [1]),
        ("month & 1 == 0 | day & 2 == 2", "month & 1 == 0 or day & 2 == 2", [2]),
        ("month == (1 or 2)", "month in (1, 2)", [1, 2]),
        ("('T' or 'ips') in name", "'T' in name or 'ips' in name", [1, 2]),
        ("name.startswith('T' or 'Chi')", "name.startswith(('T', 'Chi'))", [1, 2]),
        ("month == [1, 2]", "month in [1, 2]", [1, 2]),
        ("name is 'Tea'", "name == 'Tea'", [2]),
        ("'month == 1'", "month == 1", [1]),
        ("delay == float('nan')", "delay is None", [1]),
        ("delay != ''", "delay is not None", [2, 3]),
        ("late == 'true'", "late == True", [1, 3]),
        ("ts > 2024-2-1", "ts > '2024-02-01'", [2, 3]),
        ("ts > 2024-02-01", "ts > '2024-02-01'", [2, 3]),
        ("month.isin([1, 2])", "month in [1, 2]", [1, 2]),
        ("month.between(2, 3)", "2 <= month <= 3", [2, 3]),
        ("month => 3 OR name == “Tea”", 'month >= 3 or name == "Tea"', [2, 3]),
        ("month > 1,5", "month > 1.5", [2, 3]),
        ("month == '2'", "month == 2", [2]),
        ("month > '2'", "month > 2", [3]),
        ('month not in ("1", "2")', "month not in (1, 2)", [3]),
        ("ts == date(2024, 1, 1)", "ts.date() == date(2024, 1, 1)", [1]),
        ("delay IS NULL", "delay is None", [1]),
        ("delay is not null", "delay is not None", [2, 3]),
        ("name LIKE 'Ch%'", "name.startswith('Ch')", [1, 3]),
        ("name NOT LIKE '%e%'", "not 'e' in name", [1]),
        ("name like 'C_i%'", "re.fullmatch('C.i.*', name)", [1]),
        (
            "month <> 1 AND name = 'a = b' OR day = 2",
            "month != 1 and name == 'a = b' or day == 2",
            [2],
        ),
        ("month BETWEEN 2 AND 3", "2 <= month <= 3", [2, 3]),
        ("month IN (2)", "month in (2,)", [2]),
        ("=IF(month>1, TRUE, FALSE)", "True if month>1 else False", [2, 3]),
        (
            '=IF(AND(month=3; LEFT(name; 1)="C"); 1; 0)',
            '1 if (month==3 and name[:1]=="C") else 0',
            [3],
        ),
        ("name == Chips", "name == 'Chips'", [1]),
        ("monht == 1", "month == 1", [1]),
        ("ts.dt.month == 2", "ts.month == 2", [2]),
        ("name.str.lower() == 'tea'", "name.lower() == 'tea'", [2]),
        ("CO(GT) > 1", "`CO(GT)` > 1", [2]),
        ("a.$date == 2", "a.`$date` == 2", [2]),
    ],
)
def test_a_slip_is_refused_with_what_was_meant(typed, meant, months):
    error = refusal(lambda: ROWS.filter(typed))
    assert error.fixes[0].replace == {typed: meant}
    assert meant in str(error) or typed in ("name == Chips", "monht == 1")
    assert ROWS.filter(meant).map("month").collect() == months


@pytest.mark.parametrize(
    ("text", "months"),
    [
        ("flight & 1 == 1", [1, 3]),
        ("(month == 1) | (month == 2)", [1, 2]),
        ("0 < flight & 2 < 3", [1, 2, 3]),
        ("0 < (flight & 2) < 3", [1, 2, 3]),
        ("month == (1 | 2)", [3]),
        ("~month < -2", [2, 3]),
        ("(month == 1 and 'yes' or '') == 'yes'", [1]),
        ("(delay or 0) > 15", [2]),
        ("month in (1,2)", [1, 2]),
        ("delay in ('NA', 5)", [3]),
        ("isinstance(month, str) and month == 'x'", []),
    ],
)
def test_what_can_be_meant_keeps_working(run, text, months):
    assert run(ROWS.filter(text).map("month")) == months


def test_a_decimal_comma_makes_no_pair():
    error = refusal(lambda: ROWS.assign(gross="month * 1,2"))
    assert error.fixes[0].replace == {"month * 1,2": "month * 1.2"}
    ways = refusal(lambda: ROWS.filter("flight > 2,000")).fixes
    assert [way.label for way in ways] == ["Write flight > 2000", "Write flight > 2.000"]
    assert "month > 1 and day > 1" in str(refusal(lambda: ROWS.filter("month > 1, day > 1")))
    assert ROWS.map("month * 1, 2").take(1) == [(1, 2)]
    assert ROWS.map("month % 2,1").take(1) == [(1, 1)]


def test_counting_a_test_is_refused():
    error = refusal(lambda: agg.count("month == 1"))
    assert "agg.count(where='month == 1')" in str(error)
    assert ROWS.aggregate(agg.count(**error.fixes[0].options)).item() == 1
    assert "where=" in str(refusal(lambda: agg.count(lambda r: r["month"] == 1)))


def test_numbers_that_name_fields_need_backticks(run, tmp_path):
    records = [{"2000": 4, "2016": 5, "year": 2016}]
    for source in wb.from_records(records), as_json(tmp_path / "a.jsonl", records):
        error = refusal(lambda source=source: run(source.select(growth="2016 / 2000")))
        assert "`2016` / `2000`" in str(error)
        assert run(source.map("`2016` / `2000`, year == 2016")) == [(1.25, True)]


@pytest.mark.parametrize("test", ["month == '2'", "month != '2'"])
def test_unknown_types_are_judged_by_the_run(run, tmp_path, test):
    pipe = as_json(tmp_path / "a.jsonl", [{"month": 1}, {"month": None}, {"month": 2}] * 200)
    with pytest.raises(KindError, match="month is a number; '2' is text"):
        run(pipe.filter(test))


def test_a_filter_that_the_optimiser_moves_is_judged_too(run):
    mixed = wb.from_records([{"k": 1, "v": 1}, {"k": 1, "v": b"x"}])
    with pytest.raises(KindError, match="are never equal"):
        run(mixed.join(wb.from_records([{"k": 1, "w": 2}]), "k").filter("v == 'a' and w > 0"))


def test_a_limit_hides_no_slip(run, tmp_path):
    pipe = as_json(tmp_path / "a.jsonl", [{"month": n % 12} for n in range(600)])
    with pytest.raises(KindError):
        run(pipe.filter("month != '2'").group_by("month").count().limit(1))
    with pytest.raises(KindError):
        run(pipe.filter("month != '2'").limit(1))


def test_a_long_list_of_another_kind():
    codes = {str(n) for n in range(5000)}  # noqa: F841
    with pytest.raises(KindError, match="<5,000 values> is text"):
        ROWS.filter("flight in @codes")


def test_a_function_gives_pythons_answer_with_a_warning(run):
    with pytest.warns(UserWarning, match="month is a number.*; '2' is text"):
        assert run(ROWS.filter(lambda r: r["month"] == "2")) == []


def test_a_field_that_mixes_kinds_is_fine(run, tmp_path):
    pipe = as_json(tmp_path / "a.jsonl", [{"id": 1}] * 900 + [{"id": "x"}])
    assert run(pipe.filter("id == 'y'")) == []
    assert run(pipe.filter("id != 'x'").cache().filter("id == 'y'")) == []
    assert len(run(pipe.filter("id != 'y'").limit(2))) == 2
    assert len(run(pipe.join(wb.from_records([{"id": "y"}]), "id", how="anti"))) == 901


def test_a_parsed_group_that_stayed_text(run):
    hours = wb.from_records(["14"] * 120 + ["09"]).parse(r"(?P<hour>\d+)")
    error = refusal(lambda: run(hours.filter("hour == 14")))
    assert "as 09 is not" in str(error)
    assert len(run(hours.filter(error.fixes[0].replace["hour == 14"]))) == 120


@pytest.mark.parametrize("strategy", ["auto", "shuffle", "broadcast", "skew"])
def test_join_keys_that_are_never_equal(run, tmp_path, strategy):
    numbers, texts = [{"zip": 10115, "n": 1}], [{"zip": "10115", "town": "Berlin"}]
    known = wb.from_records(numbers), wb.from_records(texts)
    unknown = as_json(tmp_path / "a.jsonl", numbers), as_json(tmp_path / "b.jsonl", texts)
    for left, right in known, unknown:
        with pytest.raises(KindError, match=r"zip is a number.*zip is text") as caught:
            run(left.join(right, "zip", strategy=strategy))
        assert run(left.join(right, **caught.value.fixes[0].options).map("town")) == ["Berlin"]


def test_dates_do_not_join_datetimes():
    days = wb.from_records([{"ts": date(2024, 1, 1)}])
    error = refusal(lambda: ROWS.join(days, "ts"))
    assert ROWS.join(days, **error.fixes[0].options).count() == 1


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    path = tmp_path_factory.mktemp("strays") / "readings.csv"
    path.write_text("id,v\n" + "".join(f"{i},{i % 10}\n" for i in range(29_999)) + "0,<5\n")
    return path


@pytest.mark.parametrize(
    "steps",
    [
        lambda p: p.filter("v == 7"),
        lambda p: p.filter("v > 7"),
        lambda p: p.filter(lambda r: r["v"] == 7),
        lambda p: p.assign(w="v * 2"),
        lambda p: p.rename({"v": "w"}).sort_by("w"),
        lambda p: p.aggregate(agg.max("v")),
        lambda p: p.group_by("id").aggregate(total=agg.sum("v")),
        lambda p: p.group_by("id").aggregate(agg.max_by("id", by="v")),
        lambda p: p.group_by("id").sorted_by("v").limit(1),
        lambda p: p.map("v").reduce("max(a, b)"),
        lambda p: p.map("(id, v)").reduce_by_key("a + b"),
    ],
)
def test_stray_cells_stop_what_needs_numbers(run, readings, steps):
    error = refusal(lambda: run(steps(wb.read_csv(readings))))
    assert "'<5'" in str(error) and "line 30001" in str(error) and "types=" in str(error)
    assert error.fixes[0].options == {"missing": ["<5"]}


def test_stray_cells_may_be_handled_as_text(run, readings):
    table = wb.read_csv(readings)
    with warnings.catch_warnings(action="error"):
        assert run(table.filter("v.startswith('<') or v == 'x'").map("v + '!'")) == ["<5!"]
        assert len(run(table.group_by("v").count())) == 11
    assert run(wb.read_csv(readings, missing=["<5"]).aggregate(agg.max("v"))) == [9]
    with pytest.warns(UserWarning, match="gets v as text, because of cells such as '<5'"):
        run(table.map(lambda record: hash(record["v"])))


def test_only_a_likely_slip_is_offered():
    for name, unlike in {"pivot": "unpivot", "with_index": "write_text"}.items():
        with pytest.raises(AttributeError) as caught:
            getattr(ROWS, name)
        assert unlike not in str(caught.value)
    names = ["day", "dep_delay", "Unit Price"]
    assert [nearest(n, names) for n in ("delay", "depdealy", "unit_price")] == [None, *names[1:]]


@pytest.mark.parametrize(
    ("step", "text", "advice"),
    [
        ("map", "items.name", "If items is a list, explode it first."),
        ("map", "at.hour", "write to_time(at).hour."),
        ("map", "at.lower", "call it: at.lower()."),
        ("map", "to_zone(at, 'UTC')", "Use to_time(text)"),
        ("explode", "user.tags", "first assign(tags='user.tags')."),
    ],
)
def test_the_advice_for_a_path_fits_what_it_leads_through(step, text, advice):
    record = {"items": [{"name": "a"}] * 2, "at": "2024-03-01T10:00Z", "user": {"tags": ["a"]}}
    with pytest.raises(wb.WorkbenchError) as caught:
        getattr(wb.from_records([record]), step)(text).collect()
    assert advice in str(caught.value)
