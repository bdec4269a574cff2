"""Repeated headers, units, totals and notes."""

import csv
import gzip
import io

import pytest
import xlsxwriter

import workbench as wb
from workbench.core.errors import ReadError

HEADER, ROWS = "town,n,size\n", "Oslo,1,2.5\nKöln,20,4.0\nRome,300,0.5\n"
RECORDS = [
    {"town": "Oslo", "n": 1, "size": 2.5},
    {"town": "Köln", "n": 20, "size": 4.0},
    {"town": "Rome", "n": 300, "size": 0.5},
]
SAVED = {
    "repeated header": HEADER + ROWS.replace("Köln", HEADER + "Köln"),
    "repeated title": "Towns\n" + HEADER + ROWS.replace("Köln", "Towns\n" + HEADER + "Köln"),
    "units": HEADER + ",-,km²\n" + ROWS,
    "units in brackets": HEADER + "(name),(count),(km)\n" + ROWS,
    "underline": HEADER + "----,-,----\n" + ROWS,
    "total": HEADER + ROWS + "Total,321,7.0\n",
    "total of one column": HEADER + ROWS + "\nGrand total:,,$7\n,,\n",
    "total and notes": HEADER + ROWS + "TOTAL,321,\n\nNotes:\nAll are rounded\n",
    "source": HEADER + ROWS + '\n"Source: Ann, 2024 ©",,\n',
    "row count": HEADER + ROWS + "\n(3 rows affected)\n",
}


def as_sheet(text):
    with xlsxwriter.Workbook("data.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(csv.reader(io.StringIO(text))):
            sheet.write_row(number, 0, row)
    return "data.xlsx"


def said(pipe):
    return dict(pipe.node.source.decisions())


@pytest.mark.parametrize("kind", ["csv", "crlf", "utf-16", "xlsx"])
@pytest.mark.parametrize("form", SAVED)
def test_they_are_left_out_and_the_source_says_so(form, kind, save, scan, tiny_blocks):
    text = SAVED[form].replace("\n", "\r\n") if kind == "crlf" else SAVED[form]
    content = text.encode("utf-16" if kind == "utf-16" else "utf-8")
    path = as_sheet(text) if kind == "xlsx" else save(content)
    for count in (1, 9):
        outcome = scan(wb.read(path), count)
        assert (repr(outcome.records), outcome.rejected) == (repr(RECORDS), [])
    assert "skip_notes=" in said(wb.read(path))["not records"]
    assert len(scan(wb.read(path, skip_notes=False)).records) > 3


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("fields", [None, ["town"], []])
def test_exports_joined_end_to_end(mark, fields, save, scan):
    export = mark + HEADER + ROWS.replace("Oslo", "town") * 3000
    outcome = scan(wb.read_csv(save(export * 3)), 4, fields)
    assert len(outcome.records) == 27_000
    assert outcome.lines[8999:9001] == [9001, 9003]
    assert fields is not None or repr(outcome.records[-1]) == repr(RECORDS[-1])


@pytest.mark.parametrize("form", ["plain", "gz", "utf-16", "cp1252"])
def test_the_footer_of_a_large_file(form, save, scan):
    text = "id,n\n" + "1,2\n" * 30_000 + "Total,60000\n© Ann\n"
    content = gzip.compress(text.encode()) if form == "gz" else None
    content = content or text.encode("utf-8" if form == "plain" else form)
    pipe = wb.read_csv(save(content, "a.csv.gz" if form == "gz" else "a.csv"))
    assert scan(pipe, 3).records == [{"id": 1, "n": 2}] * 30_000
    assert said(pipe)["not records"].startswith("'Total, 60000', '© Ann'")


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_any_words_that_stand_apart_below_numbers(kind, save, scan):
    text = "id,n\n1,2\n\nAll in thousands\n\nAsk Ann\n"
    pipe = wb.read(save(text) if kind == "csv" else as_sheet(text))
    assert scan(pipe).records == [{"id": 1, "n": 2}]
    assert said(pipe)["not records"] == "'All in thousands', 'Ask Ann' (see skip_notes=)"


def test_each_of_many_files_has_its_own_total(save, scan):
    for n in range(1, 15):
        save(f"town,n\nOslo,{n}\nRome,{n}\nTotal,{2 * n}\n", f"d/{n}.csv")
    assert sum(record["n"] for record in scan(wb.read_csv("d"), 3).records) == 210


@pytest.mark.parametrize(
    "text",
    [
        "firm,n\nShell,50\nBP,30\nTotal,40\n",
        "sex,n\nF,1\nTotal,1\nF,5\nTotal,7\n",
        "firm,n\nShell,5\nTotal,5\nBP,3\n",
        "word\nthe\nword\ntotal\n",
        "name,n\nAnn Lee,1\nBob Ray\n",
        "name,n\nAnn,unknown\nBob,3\n",
        "size,n\nm,\nl,3\n",
        "id,n\n1,1\n2,2\nnot known,3\n",
        "id,n\n1,1\n2,2\na damaged line\n",
        'id,text\n1,x\n2,"see\nSource: Ann"\n',
        '"0","1"\n0,1\n0,1\n',
    ],
)
def test_records_that_only_look_like_them_stay(text, save, scan):
    pipe = wb.read_csv(save(text))
    assert len(scan(pipe).records) == len(list(csv.reader(io.StringIO(text)))) - 1
    assert "not records" not in said(pipe)


def test_a_total_that_does_not_add_up_needs_the_option(save, scan):
    path = save(HEADER + ROWS + "Total,999,\n")
    with pytest.raises(ReadError, match=r"'Total, 999' \(data\.csv, line 5\).* skip_notes=True"):
        wb.read_csv(path)
    assert scan(wb.read_csv(path, skip_notes=True)).records == RECORDS
    assert scan(wb.read_csv(path, skip_notes=False)).records[-1]["n"] == 999


@pytest.mark.parametrize("kind", ["csv", "excel"])
@pytest.mark.parametrize(
    "records",
    [
        [{"a": "x", "b": 1}, {"a": "y", "b": 2}, {"a": "Total", "b": 3}],
        [{"a": "x", "2024": 1}, {"a": "y", "2024": 2}, {"a": "Total", "2024": 9}],
        [{"a": "x", "b": 1}, {"a": "Source: Ann", "b": None}],
        [{"a": "a", "b": "b"}, {"a": "x", "b": "y"}, {"a": "a", "b": "b"}],
        [{"a": "---", "b": "---"}, {"a": "x", "b": "y"}],
        [{"a": "\x1a"}, {"a": "x"}],
    ],
)
def test_what_we_write_is_all_records(records, kind, save, scan):
    path = {"csv": "out.csv", "excel": "out.xlsx"}[kind]
    getattr(wb.from_records(records, partitions=2), f"write_{kind}")(path)
    assert scan(wb.read(path)).records == records
