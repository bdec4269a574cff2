"""Tables that can be read in two ways: each is read rightly, or refused with the way out."""

import csv
import gzip
import io
from datetime import date, datetime

import pyarrow as pa
import pytest
import xlsxwriter

import workbench as wb
from workbench.batch.arrow import ArrowValues
from workbench.core.errors import ReadError
from workbench.io import stamp
from workbench.io.added import FILE, LINE
from workbench.plan.source import LeftOut


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name, {"strings_to_numbers": True}) as book:
        for title, text in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(csv.reader(io.StringIO(text))):
                sheet.write_row(number, 0, row)
    return name


@pytest.fixture(params=["csv", "xlsx"])
def table(request, save):
    def write(text, stem="data"):
        name = f"{stem}.{request.param}"
        return save(text, name) if request.param == "csv" else workbook(name, only=text)

    return write


def left_out(pipe, count=1):
    """The line and the kind of each row that is no record."""
    found = []

    def reject(text, error, where):
        assert isinstance(error, LeftOut)
        found.append((where.line, str(error)))

    for split in pipe.node.source.splits(count, frozenset()):
        list(split.read(frozenset(), reject))
    return found


def counts_by_fix(path, scan, **options):
    """How many records there are under each option that the refusal offers."""
    with pytest.raises(ReadError) as refusal:
        scan(wb.read(path, **options))
    offered = [fix.options for fix in refusal.value.fixes]
    assert all(f"{n}={value!r}" in str(refusal.value) for o in offered for n, value in o.items())
    return [len(scan(wb.read(path, **options | one)).records) for one in offered]


FIRMS = "firm,n\n" + "".join(f"f{n},100\n" for n in range(5000))


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        pytest.param(FIRMS + "Total,200000\n", [5000, 5001], id="not the sum"),
        pytest.param(FIRMS + "Total,500100\n", [5000, 5001], id="nearly the sum"),
        ("id,n\n1,5\n2,6\nTotal,4\n", [2, 3]),
        ("firm,a,b\nx,1,10\ny,2,20\nTotal,3,7\n", [2, 3]),
        ("text,label\nhello,1\nbye,0\n* great product,\n", [2, 3]),
        ("text,label\nhello,1\nbye,0\nNote: call me,\n", [2, 3]),
        ("word,lemma\ncats,cat\nword,lemma\ndogs,dog\n", [2, 3]),
        ("town,n\nOslo,1\nBern,2\nFigures are provisional,\n", [2, 3]),
        ("year,n\n2020,1\n2021,2\nFigures are provisional,\n", [2, 3]),
        ("town,n\nOslo,1\nBern,2\nNotes,\nAll are rounded,\n", [2, 4]),
        ("town,n\nOslo,1\nBern,2\nSource:,an atlas\n", [2, 3]),
        ("name,a,b\ntext,integer,integer\nann,1,3\nbo,2,4\n", [2, 3]),
        ("name,,\nbob,NY,x\nal,LA,y\n", [1, 2]),
        ("origin,1,2,3\nEWR,10,20,30\nJFK,5,9,2\n", [2, 3]),
        (",4,6,8\nauto,3,4,12\nmanual,8,3,2\n", [2, 3]),
        ("region,sales,sales\n,Q1,Q2\nnorth,1,2\nsouth,3,4\n", [2, 3]),
        ("region,sales,sales\nname,2023,2024\nnorth,1,2\nsouth,3,4\n", [2, 3]),
        ("id,score\nNumber,Points\n1,5\n2,6\n", [2, 3]),
        ("sex,n\nF,1\nM,2\nTotal,3\nF,4\nM,5\nTotal,9\n", [4, 6]),
        ("firm,n\nShell,50\nBP,30\nTotal Oil,80\nEni,4\n", [3, 4]),
        ("firm,n\na,1\nb,2\n,3\n", [2, 3]),
        ("firm,n\na,1.2\nb,2.1\nTotal,3\n", [2, 3]),
    ],
)
def test_a_row_in_doubt_is_refused_with_the_options_that_decide(text, counts, table, scan):
    assert counts_by_fix(table(text), scan) == counts


def test_header_true_does_not_make_a_record_the_header(table, scan):
    assert counts_by_fix(table("name,,\nbob,NY,x\nal,LA,y\n"), scan, header=True) == [1, 2]


def test_a_late_copy_of_a_header_of_words_is_refused(table, scan):
    path = table("word,lemma\n" + "cats,cat\n" * 700 + "word,lemma\ndogs,dog\n")
    assert counts_by_fix(path, scan) == [701, 702]


def test_parts_without_headers_are_refused(table, scan):
    paths = [table("ann,Oslo\nbo,Bern\n", "1"), table("cy,Rome\ndi,Lyon\n", "2")]
    assert counts_by_fix(paths, scan) == [2, 4]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("ann,25,50000\nbo,31,42000\n", 2),
        ("ann,5,2\nbo,3,4\n", 2),
        ("setosa,1.4,5.1\nsetosa,1.3,4.9\nvirginica,6,6.3\n", 3),
        ("name,n\nAnn,1\nBo,2\nMary Jane,\n", 3),
        ("title,year\nUp,2009\nJaws,1975\nThe Big Sleep,\n", 3),
        ("text,label\nhello,1\nbye,0\na total waste,1\n", 3),
        ("town,remark\nOslo,fine\nBern,dull\n,far too many stairs\n", 3),
        ("firm,land\nShell,NL\nBP,UK\nTotal,FR\n", 3),
        pytest.param(FIRMS + "Total Oil,90\n", 5001, id="a last firm"),
        pytest.param(FIRMS + "Total of all,500000\n", 5000, id="another label"),
        ("text,label\nhello,1\n* great,0\n", 2),
        ("name,n\nann,<5\nbo,3\ncy,4\n", 3),
        ("name,n\nShell,5\nTotal Oil,9\nBP,3\nTotal Gas,1\n", 4),
    ],
)
def test_plain_records_are_not_refused(text, count, table, scan):
    assert len(scan(wb.read(table(text))).records) == count


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        pytest.param(FIRMS + "Total,500000\n", [(5002, "a total")], id="long"),
        pytest.param(FIRMS + ",500000\n", [(5002, "a total")], id="no label"),
        pytest.param(FIRMS.replace("\n", "\nTotal,500000\n", 1), [(2, "a total")], id="first"),
        pytest.param(FIRMS + ",400000\n", [], id="no name"),
        (
            "town,n\n,kg\nOslo,1.5\ntown,n\nBern,2\nTotal,3.5\n\nSource: Ann\n",
            [(2, "units"), (4, "a repeated header"), (6, "a total"), (8, "a footnote")],
        ),
        (
            "shop,n\na,1\nb,2\nNorth total,3\nc,4\nSouth total,4\nGrand total,7\n",
            [(4, "a subtotal"), (6, "a subtotal"), (7, "a total")],
        ),
    ],
)
def test_each_row_left_out_is_reported_once(text, rows, table):
    pipe = wb.read(table(text))
    assert left_out(pipe, 5) == rows


def test_a_run_counts_the_rows_left_out(table):
    run = wb.read(table("town,n\nOslo,1\ntown,n\nBern,2\nTotal,3\n"), partitions=3).run()
    assert run.collect() == [{"town": "Oslo", "n": 1}, {"town": "Bern", "n": 2}]
    assert [row.location.line for row in run.measurements.left_out] == [3, 5]


def test_a_compressed_file_has_its_total_checked_too(save, scan):
    path = save(gzip.compress((FIRMS * 3 + "Total,500000\n").encode()), "a.csv.gz")
    assert counts_by_fix(path, scan) == [15_000, 15_003]


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param("a,1\nb,2\nSubtotal,3\n" * 400, id="early"),
        pytest.param("a,1\n" * 999 + "N total,999\n" + "b,1\n" * 199 + "S total,199\n", id="late"),
        pytest.param("a,9\n" * 1196 + "Subtotal,10764\nb,1\nc,2\nSubtotal,3\n", id="small"),
    ],
)
def test_subtotals_in_a_long_file_are_refused(rows, name, save, scan):
    data = f"shop,n\n{rows}".encode()
    path = save(gzip.compress(data) if name.endswith("gz") else data, name)
    assert counts_by_fix(path, scan) == [1200]


@pytest.mark.parametrize(
    ("cells", "most"),
    [
        (["$5", "$10", "$9.50"], 10),
        (["5%", "10%", "9%"], 0.1),
        (["9", "(12)", '"$1,200"'], 1200),
        (["9", "1E5", "20"], 100_000),
    ],
)
def test_numbers_with_signs_are_not_ordered_as_text(cells, most, save):
    path = save("id,x\n" + "".join(f"a,{cell}\n" for cell in cells))
    with pytest.raises(wb.WorkbenchError, match=r"x cannot be ordered.*types=") as refusal:
        wb.read(path).sort_by("x").collect()
    options = refusal.value.fixes[0].options
    assert wb.read(path, **options).aggregate(wb.agg.max("x")).item() == most


@pytest.mark.parametrize(
    "rows",
    [
        [("a", 1), ("b", 2), ("Subtotal", 3), ("c", 4)],
        [("a", 1), ("b", 2), (None, 3)],
        [("a", "Absent"), ("b", 2), ("c", 3)],
        [("a", 1), ("b", 2), ("* see the other list", None)],
    ],
)
def test_what_we_write_is_never_in_doubt(rows, save, scan):
    wb.from_records([{"x": x, "n": n} for x, n in rows], partitions=1).write_csv("out.csv")
    assert [record["x"] for record in scan(wb.read("out.csv")).records] == [x for x, _ in rows]


@pytest.mark.parametrize("zeros", ["", "00"])
def test_lists_beside_decimal_points_are_text(zeros, save, scan):
    text = f'size,a,b\n1.5{zeros},"1,3","4,5"\n2.5{zeros},"2,10","6,7"\n'
    assert scan(wb.read_csv(save(text))).records[1] == {"size": 2.5, "a": "2,10", "b": "6,7"}


@pytest.mark.parametrize("row", ['2\t"Open\t"Open\t1991', '2\t"\t"\t1991'])
def test_a_quote_does_not_shift_cells(row, save, scan):
    path = save(f"id\ta\tb\tyear\n1\tx\ty\t1990\n{row}\n")
    ((line, _, why),) = scan(wb.read_csv(path)).rejected
    assert line == 3
    assert "quote=None" in why
    assert scan(wb.read_csv(path, quote=None)).records[1]["year"] == 1991


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("cell", ['say "hi"\nbye', 'a\n"b" c,3\nd', 'one"\ntwo', 'a",b\nc'])
def test_escaped_quotes_in_a_cell_of_several_lines(cell, count, save, scan, tiny_blocks):
    escaped = cell.replace('"', '\\"')
    outcome = scan(wb.read_csv(save("n,x,m\n" + f'1,"{escaped}",2\n' * 9)), count)
    assert (outcome.records, outcome.rejected) == ([{"n": 1, "x": cell, "m": 2}] * 9, [])


def test_a_backslash_that_may_escape_a_quote_is_refused(save, scan):
    outcome = scan(wb.read_csv(save('n,x,y\n1,a,b\n2,"x \\",","y"\n')))
    assert [line for line, _, _ in outcome.rejected] == [3]


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("delimiter", ["::", "|~|", " | ", "§", "whitespace"])
def test_delimiters_of_several_characters(delimiter, count, save, scan, tiny_blocks):
    gap, edge = (" \t ", "  ") if delimiter == "whitespace" else (delimiter, "")
    rows = [["id", "title", "n"], ["1", "Alien:3", "2.5"], ["2", f'"a{gap}""b""\nc"', "3"]]
    text = "".join(f"{edge}{gap.join(row)}{edge}\r\n" for row in [*rows, [], *rows])
    outcome = scan(wb.read_csv(save(text), delimiter=delimiter), count)
    records = [{"id": 1, "title": "Alien:3", "n": 2.5}, {"id": 2, "title": f'a{gap}"b"\nc', "n": 3}]
    assert outcome[:3] == (records * 2, [2, 3, 7, 8], [])


ALIGNED = "name   age  city\nann     31  Oslo\nrobert   4  Bern\n"


@pytest.mark.parametrize("options", [{}, {"delimiter": " "}])
def test_aligned_columns_need_their_option(options, save, scan):
    assert counts_by_fix(save(ALIGNED), scan, **options)[0] == 2


def test_a_gap_in_aligned_columns_does_not_shift_cells(save, scan):
    outcome = scan(wb.read_csv(save(ALIGNED + "cy          Rome\n"), delimiter="whitespace"))
    assert outcome.records[1:] == [{"name": "robert", "age": 4, "city": "Bern"}]
    assert [line for line, _, _ in outcome.rejected] == [4]


@pytest.mark.parametrize("rows", [["name,city", "ann,Oslo"], ["name", "ann"]])
def test_a_markdown_fence_is_no_part_of_the_table(rows, save, scan):
    pipe = wb.read_csv(save("\n".join(["```csv", *rows, "```", ""])))
    assert scan(pipe).records == list(csv.DictReader(rows))


def test_several_sheets(save, scan):
    path = workbook("t.xlsx", jan="a,b\n1,x\n", about="Hello", feb="B,A\ny,2.5\nz,<5\n")
    assert scan(wb.read_excel(path, sheet=["jan", 2], missing="<5", origin=True), 2).records == [
        {"a": 1.0, "b": "x", "sheet": "jan", FILE: path, LINE: 2},
        {"a": 2.5, "b": "y", "sheet": "feb", FILE: path, LINE: 2},
        {"a": None, "b": "z", "sheet": "feb", FILE: path, LINE: 3},
    ]
    stray = wb.read_excel(path, sheet=["jan", "feb"]).node.source.schema()["a"].stray
    assert str(stray.location) == "t.xlsx[feb], line 3"


def test_origin(table, scan):
    path = table("Title\n\na,b\n1,2\na,b\n3,4\n")
    records = scan(wb.read(path, origin=True, storage_options={})).records
    assert [(r["a"], r[FILE], r[LINE]) for r in records] == [(1, path, 4), (3, path, 6)]


def test_notes_of_a_later_version_are_refused(save, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(stamp, "VERSION", 2)
        with xlsxwriter.Workbook("t.xlsx") as book:
            stamp.write(book, 0, [])
    with pytest.raises(ReadError, match=r"t\.xlsx was written by a later workbench.* version '2'"):
        wb.read_excel("t.xlsx")


@pytest.mark.parametrize(
    ("cell", "value", "kind"),
    [
        ("31.01.2024", date(2024, 1, 31), pa.date32()),
        ("2024-01-31 14:05", datetime(2024, 1, 31, 14, 5), pa.timestamp("us")),
        ("TRUE", True, pa.bool_()),
        ("1 234", 1234, pa.int64()),
        ("1 234.5", 1234.5, pa.float64()),
    ],
)
def test_columns_with_gaps_stay_in_arrow(cell, value, kind, save):
    (chunk,) = wb.read_csv(save(f"id,x\n1,{cell}\n2,NA\n")).node.source.read_whole(None)
    column = chunk.batch.columns["x"]
    assert isinstance(column, ArrowValues)
    assert (column.array.type, column.rows()) == (kind, [value, None])


def test_amounts_show_their_decimal_mark(save, scan):
    def read(*cells):
        path = save("id;x\n" + "".join(f"a;{cell}\n" for cell in cells), f"{len(cells)}.csv")
        return scan(wb.read_csv(path, types={"x": float}))

    assert [record["x"] for record in read("12.400 €", "9,50 €").records] == [12400, 9.5]
    assert "decimal=" in read("12.400 €").rejected[0][2]


def test_a_word_among_amounts_does_not_hide_them(table):
    path = table("id,x\na,$5\nb,$10\nc,free\n")
    with pytest.raises(wb.WorkbenchError, match="x cannot be ordered"):
        wb.read(path).sort_by("x").collect()
    assert wb.read(path).map("x").collect() == ["$5", "$10", "free"]
    assert wb.read(path, types={"x": float}, missing="free").map("x").collect() == [5, 10, None]
