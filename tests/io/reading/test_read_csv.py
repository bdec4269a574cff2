import csv
import io
import random
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from workbench.api.table_readers import read_csv
from workbench.core.errors import ReadError, UnknownFieldError, UsageError
from workbench.io import lines
from workbench.plan.source import Misfit

CLEAN = "name,size,day\nZoë,1.5,2024-01-15\nBob,20.0,2024-02-20\n"
RECORDS = [
    {"name": "Zoë", "size": 1.5, "day": date(2024, 1, 15)},
    {"name": "Bob", "size": 20.0, "day": date(2024, 2, 20)},
]
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "title": "Sizes\n" + CLEAN,
    "title with a comma": "Sizes, by name\n\n" + CLEAN,
    "padded title with a comma": "Sizes, 2024;;\n;;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "padded title": "Sizes,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-03-01\nBy,Ann\nRows,2\n\n" + CLEAN,
    "comments": "# by Ann, Bob, Cy, Di\n# version 2\n" + CLEAN,
    "group names": "Who,What,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n") + '"","",""\n',
    "many empty rows first": "\n,,\n" * 20_000 + CLEAN,
    "padded names": CLEAN.replace("name,size", " name , size"),
    "spaces after commas": CLEAN.replace("Bob", '"Bob"').replace(",", ", "),
    "spaces except before quotes": CLEAN.replace(",", ", ").replace(" 20.0", '"20.0"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on records": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
}


def same(left, right):
    return repr(left) == repr(right)  # types and the order of fields too


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form, save, scan):
    outcome = scan(read_csv(save(SAVED[form])))
    assert same(outcome.records, RECORDS)
    assert not outcome.rejected


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("", []),
        ("\n\n", []),
        ("a,b\n", []),
        ("a,b,c\n1\n2,3\n", [{"a": 1, "b": None, "c": None}, {"a": 2, "b": 3, "c": None}]),
        ("1,x\n2,y\n", [{"column_1": 1, "column_2": "x"}, {"column_1": 2, "column_2": "y"}]),
        (
            '"1","x"\n"2","y\nz"\n',
            [{"column_1": 1, "column_2": "x"}, {"column_1": 2, "column_2": "y\nz"}],
        ),
        ("a,,a\n1,2,3\n", [{"a": 1, "column_2": 2, "a_2": 3}]),
        (",a\n0,x\n1,y\n", [{"column_1": 0, "a": "x"}, {"column_1": 1, "a": "y"}]),
        ("land,2015,2016\nNO,1,2\n", [{"land": "NO", "2015": 1, "2016": 2}]),
        ("tags\nred;blue\nbig;old\n", [{"tags": "red;blue"}, {"tags": "big;old"}]),
        ("name\nDoe, Jo\nRoe, Al\n", [{"name": "Doe, Jo"}, {"name": "Roe, Al"}]),
        (",a\nx,n.d.\ny,1\n", [{"column_1": "x", "a": "n.d."}, {"column_1": "y", "a": "1"}]),
        ("Title\n\na;b\n1;\n", [{"a": 1, "b": None}]),
        ("a\n\ufeffx\n\ufeffx\n", [{"a": "\ufeffx"}] * 2),
        ("1,5;2,5\n", [{"column_1": 1.5, "column_2": 2.5}]),
        ("Title,\n,\na,b\nx,\n", [{"a": "x", "b": None}]),
        ("a\nx\n1,b\n2,c\ny\n", [{"a": cell} for cell in ("x", "1,b", "2,c", "y")]),
        ("a\n1,5\n2,5\n", [{"a": 1.5}, {"a": 2.5}]),
        ("a\nx\ny, z\nw\n", [{"a": "x"}, {"a": "y, z"}, {"a": "w"}]),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", [{"id": 1, "tags": "a;b;c"}, {"id": 2, "tags": "d;e;f"}]),
        ('a,b\n5" pipe,"Weird" Al\n', [{"a": '5" pipe', "b": '"Weird" Al'}]),
        ('a,b\n"x\r\n""y""", z \n1,2\n', [{"a": 'x\r\n"y"', "b": " z "}, {"a": "1", "b": "2"}]),
        ('a, b\n1, "x, y"\n', [{"a": 1, "b": "x, y"}]),
        ('a,b\n"",\n', [{"a": None, "b": None}]),
        ('a\n""\n1\n', [{"a": None}, {"a": 1}]),
        ("a,b\nx,NA\ny,\n", [{"a": "x", "b": "NA"}, {"a": "y", "b": None}]),
    ],
)
def test_shapes(text, records, save, scan):
    outcome = scan(read_csv(save(text)))
    assert same(outcome.records, records)
    assert not outcome.rejected


def column_file(cells, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "x"), *enumerate(cells)])
    return text.getvalue()


EAST = timezone(timedelta(hours=2))
COLUMNS = [
    (["1", " -2 ", "", "NA", "null"], [1, -2, None, None, None]),
    (["1", "2.5", "1e3", "NaN", "-inf"], [1.0, 2.5, 1000.0, None, float("-inf")]),
    (["10", "007"], None),
    (["1.5", "１２．５"], [1.5, 12.5]),
    (["32E0134", "12E3"], None),
    (["1234", "12e3", "7E1"], None),
    (["12E3", "2.5"], [12000.0, 2.5]),
    (["9.5", "***", ":", "..", "10.5"], [9.5, None, None, None, 10.5]),
    (["1.5", "007"], None),
    (["1", "0x1F"], None),
    (["1", "1_000"], None),
    (["1", "+4915112345678"], None),
    (["1.5", "-072.63", "+040.5"], [1.5, -72.63, 40.5]),
    (["1", "123456789012345678901234567890"], [1, 123456789012345678901234567890]),
    (["1.5", "9007199254740993"], None),
    (["5", "1,234", "1,234,567"], [5, 1234, 1234567]),
    (["5", "1.234,5", "2 000,25"], [5.0, 1234.5, 2000.25]),
    (["1.5", "2,5"], None),
    (["192.168.100.200", "10.100.100.100"], None),
    (["true", "FALSE", "NA"], [True, False, None]),
    (["NO", "NA", "NULL"], None),
    (["2024/1/2", "3 Feb 2024", "March 4, 2024"], [date(2024, m, m + 1) for m in (1, 2, 3)]),
    (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
    (["1/2/24", "1/13/24"], [date(2024, 1, 2), date(2024, 1, 13)]),
    (["01.02.2024", "03.04.2024"], [date(2024, 2, 1), date(2024, 4, 3)]),
    (["01/02/2024", "03/04/2024"], None),
    (["1.2.10", "1.3.11"], None),
    (["2024-01-02", "2024-02-30"], None),
    (["2024-01-02", "1/13/2024 12:05 AM"], [datetime(2024, 1, 2), datetime(2024, 1, 13, 0, 5)]),
    (
        ["2024-01-02T03:00:00Z", "2024-01-02 03:00+02"],
        [datetime(2024, 1, 2, 3, tzinfo=UTC), datetime(2024, 1, 2, 3, tzinfo=EAST)],
    ),
    (["2024-01-02T03:00:00Z", "2024-01-02T03:00:00"], None),
]


@pytest.mark.parametrize("repeats", [1, 700])
@pytest.mark.parametrize(("cells", "values"), COLUMNS)
def test_a_column_has_one_type_however_late_the_odd_value(cells, values, repeats, save, scan):
    values = values or cells
    pipe = read_csv(save(column_file(cells[:1] * repeats + cells[1:])))
    assert same([r["x"] for r in scan(pipe).records], values[:1] * repeats + values[1:])


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", "-200", "-200,0"], {"missing": -200}, [1, None, None]),
        (["1,5", "-200", "-200,0"], {"missing": ["-200"]}, [1.5, None, None]),
        (["NO", "NA"], {"missing": "NA"}, ["NO", None]),
        (["2024-01-02", "1 Jan 1900"], {"missing": "1900-01-01"}, [date(2024, 1, 2), None]),
        (["1", "NA"], {"types": str}, ["1", "NA"]),
        (["007", "2.0"], {"types": {"x": int}}, [7, 2]),
        (["1", "2,5"], {"types": {"x": float}}, [1.0, 2.5]),
        (["yes", "0"], {"types": {"x": bool}}, [True, False]),
        (["20240102"], {"types": {"x": "%Y%m%d"}}, [date(2024, 1, 2)]),
        (["01/02/2024"], {"day_first": True}, [date(2024, 2, 1)]),
        (["01/02/2024"], {"day_first": False}, [date(2024, 1, 2)]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["1,234"], {}, [1.234]),
        (["1.234", "987"], {}, ["1.234", "987"]),
        (["1.234"], {"decimal": "."}, [1.234]),
        (["1.234"] * 600 + ["0.125"], {}, [1.234] * 600 + [0.125]),
        (["1.234"] * 600 + ["2,5"], {}, [1234.0] * 600 + [2.5]),
        (["1"] * 600 + ["1.234"], {}, ["1"] * 600 + ["1.234"]),
        (["1e3"], {}, [1000.0]),
    ],
)
def test_options_for_values(cells, options, values, save, scan):
    pipe = read_csv(save(column_file(cells, ";")), **options)
    assert same([record["x"] for record in scan(pipe).records], values)


def test_options_for_the_layout(save, scan):
    path = save('an "open quote\nx:y\n"p:q\n')
    pipe = read_csv(path, delimiter=":", skip=1, header=False, names=["a", "b"], quote=None)
    assert scan(pipe).records == [{"a": "x", "b": "y"}, {"a": '"p', "b": "q"}]


def test_one_columns_decimal_comma_settles_anothers_points(save, scan):
    assert same(scan(read_csv(save("a;b\n1,5;1.234\n"))).records, [{"a": 1.5, "b": 1234}])


def test_a_source_says_what_it_decided(save):
    rows = "NA\t01/02/2024\t1\t1,234\t5\nNO\t03/04/2024\tNA\t2,345\t6\nSE\t\t\t\tabout 7\n"
    said = dict(read_csv(save("Title\nland\tday\tn\tsum\todd\n" + rows)).node.source.decisions())
    assert said["encoding"] == "UTF-8"
    assert said["delimiter"] == "tab"
    assert "after 1 skipped line" in said["header"]
    assert "NA kept as text" in said["column land"]
    assert "day and month cannot be told apart" in said["column day"]
    assert said["column n"] == "int; NA read as missing"
    assert "decimal=" in said["column sum"]
    assert "'about 7'" in said["column odd"]


@pytest.mark.parametrize("fields", [None, ["a"], []])
def test_the_same_records_are_rejected_whichever_fields_are_read(fields, save, scan):
    text = (
        'a,b\né,1\n"two\nlines",2\nlong,3,4\n\nword,x\né,5\n'.encode() + b'\xff,6\nz,7\n"open,8\n'
    )
    outcome = scan(read_csv(save(text), types={"b": int}), fields=fields)
    assert outcome.lines == [2, 3, 8, 10]
    assert [(line, text) for line, text, _ in outcome.rejected] == [
        (5, "long,3,4"),
        (7, "word,x"),
        (9, "\ufffd,6"),
        (11, '"open,8'),
    ]


def test_a_stray_quote_does_not_swallow_records_silently(save, scan):
    outcome = scan(read_csv(save('a,b\n1,x\n2,"oops\n3,y\n4,"z"\n5,w\n')))
    assert [record["a"] for record in outcome.records] == [1, 5]
    assert [line for line, _, why in outcome.rejected if "quote" in why] == [3]


@pytest.mark.parametrize("seed", range(25))
def test_quoted_line_breaks_at_any_cut(seed, save, scan, tiny_blocks):
    chance = random.Random(seed)
    bits = ["a", "é", ",", '"', "\n", "\r\n", "\r", "7,8\n9,10\n11,12\n13,14\n15,16\n"]
    rows = [(n, "x" + "".join(chance.choices(bits, k=chance.randrange(4)))) for n in range(20)]
    text = io.StringIO()
    csv.writer(text).writerows([("n", "text"), *rows])
    path = save(text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))
    whole = scan(read_csv(path))
    assert whole.records == [{"n": n, "text": text} for n, text in rows]
    for count in (2, 7, 31):
        assert scan(read_csv(path), count)[:3] == whole[:3]


def test_a_late_byte_decides_the_encoding(save, scan):
    pipe = read_csv(save(("a,b\n" + "x,1\n" * 40_000 + "Köln,2\n").encode("cp1252")))
    outcome = scan(pipe, 3)
    assert (outcome.records[-1], outcome.lines[-1]) == ({"a": "Köln", "b": 2}, 40_002)
    assert outcome.splits == 3
    assert dict(pipe.node.source.decisions())["encoding"] == "Windows-1252"


def test_files_may_differ_in_order_case_columns_and_dialect(save, scan):
    paths = [
        save("a,b\n1,x\n", "1.csv"),
        save("B;A;c\ny;2,5;z\n".encode("utf-16"), "2.csv"),
        save("", "3.csv"),
    ]
    assert same(
        scan(read_csv(paths), 3).records,
        [{"a": 1.0, "b": "x", "c": None}, {"a": 2.5, "b": "y", "c": "z"}],
    )


def test_notes_beside_the_tables_are_not_taken_for_one(save):
    save("a,b\n1,2\n", "d/a.csv"), save("About these files\nBy Ann\n", "d/README.md")
    with pytest.raises(ReadError, match=r"README\.md .* no column in common"):
        read_csv("d")


def test_a_type_holds_over_many_files(save, scan):
    for number in range(30):
        save(f"a,b\n{'007' if number == 25 else number},x\n", f"parts/{number}.csv")
    values = [record["a"] for record in scan(read_csv("parts"), 4).records]
    assert values == [*map(str, range(25)), "007", *map(str, range(26, 30))]


def test_a_changed_file_is_judged_anew(save, scan):
    pipe = read_csv(save("a,b\nx,y\n"))
    assert scan(pipe).records == [{"a": "x", "b": "y"}]
    save("c;d\n1;20\n")
    assert scan(pipe).records == [{"c": 1, "d": 20}]


def test_a_very_long_cell_in_the_first_record(save, scan):
    cell = "word, " * 40_000
    assert scan(read_csv(save(f'a;b\n1;"{cell}"\n'))).records == [{"a": 1, "b": cell}]


@pytest.mark.parametrize("before", [0, 600])
def test_quotes_escaped_as_spark_writes_them(before, save, scan):
    cells = ['say "hi"', '{"a":"b","c":[1,2]}', 'a\\b "c" d', '"x" y']
    escaped = (cell.replace("\\", "\\\\").replace('"', '\\"') for cell in cells)
    text = "n,x,m\n" + '1,"C:\\",2\n' * before + "".join(f'1,"{cell}",2\n' for cell in escaped)
    records = scan(read_csv(save(text))).records
    assert records == [{"n": 1, "x": x, "m": 2} for x in ["C:\\"] * before + cells]


def test_too_many_columns_are_refused(save):
    with pytest.raises(ReadError, match="limit of 100,000 columns"):
        read_csv(save("a," * 100_000 + "a\n"))


def test_an_endless_quote_is_refused(save, scan, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE", 1 << 16)
    with pytest.raises(ReadError, match=r"data\.csv, line 3: .*quote"):
        scan(read_csv(save('a,b\n1,2\n"3,4\n' + "5,6\n" * 50_000)))


def test_declared_dates_that_are_ambiguous_are_refused(save, scan):
    with pytest.raises(UsageError, match="day_first"):
        scan(read_csv(save("a,b\n1,01/02/2024\n"), types={"b": date}))


def test_a_type_for_an_unknown_column_suggests_the_nearest(save):
    with pytest.raises(UnknownFieldError, match="Did you mean 'size'"):
        read_csv(save(CLEAN), types={"sise": int})


@pytest.mark.parametrize(
    "option",
    [
        {"delimiter": r"\s+"},
        {"header": 0},
        {"skip": -1},
        {"names": "abc"},
        {"types": list},
        {"missing": {"a": 1}},
        {"decimal": ";"},
        {"encoding": "base64"},
        {"on_error": "skip"},
    ],
)
def test_a_wrong_option_is_named(option, save):
    with pytest.raises(UsageError, match=next(iter(option)).removesuffix("s")):
        read_csv(save(CLEAN), **option)


@pytest.mark.parametrize(
    ("text", "count"), [("x,y\np,q\n", 2), ("A,B\np,q\n", 1), ("x,y\np,1\n", 1)]
)
def test_with_names_only_a_sure_header_is_dropped(text, count, save, scan):
    assert len(scan(read_csv(save(text), names=["a", "b"])).records) == count


@pytest.mark.parametrize("zone", [None, UTC, EAST])
def test_many_different_timestamps(zone, save, scan):
    moments = [
        datetime(1969, 1, 1, tzinfo=zone) + timedelta(seconds=n * 9e4 / 7) for n in range(3000)
    ]
    cells = [moment.isoformat() for moment in moments]
    records = scan(read_csv(save(column_file([*cells, ""])))).records
    assert same([record["x"] for record in records], [*moments, None])
    odd = cells[-1][:11] + "24:61" + cells[-1][16:]
    assert scan(read_csv(save(column_file([*cells, odd])))).records[0]["x"] == cells[0]


def test_many_sparse_columns_cost_few_restarts(save, scan):
    width = 30  # more than `scan` has restarts
    for column in range(width):
        filled = "".join("," + "1" * (other == column) for other in range(width))
        names = "".join(f",c{other}" for other in range(width))
        save(f"id{names}\n" + f"0{',' * width}\n" * 501 + f"1{filled}\n", f"d/{column}.csv")
    records = scan(read_csv("d")).records
    assert [sum(r[f"c{column}"] or 0 for r in records) for column in range(width)] == [1] * width


def test_a_file_that_grows_during_a_restart_keeps_its_correction(save):
    text = column_file([1] * 600 + [1.5])
    source = read_csv(save(text)).node.source
    with pytest.raises(Misfit) as misfit:
        list(source.read_whole(None))
    save(text + "601,2\n")
    source.learn(misfit.value.correction)
    save(text + "601,2\n602,3\n")
    assert [r["x"] for batch, _ in source.read_whole(None) for r in batch.rows()][-2:] == [1, 1.5]
