"""What a table says of its columns before a run."""

from datetime import date

import pytest
import xlsxwriter

import workbench as wb


def table(cells, kind, save):
    if kind == "csv":
        return wb.read_csv(save("id,x\n" + "".join(f"{n},{c}\n" for n, c in enumerate(cells))))
    with xlsxwriter.Workbook("data.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("id", "x"), *enumerate(cells)]):
            sheet.write_row(number, 0, row)
    return wb.read_excel("data.xlsx")


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("cells", "expected", "stray"),
    [
        ([1, 2, "NA"], int, None),
        ([9.5, "***", ":", "..", 10.5], float, None),
        (["2024-01-02", ""], date, None),
        (["", ""], object, None),
        ([1, 2, "<5", 3, "<2"], str, ("<5", 4, int)),
        (["n.d.", 1, 2.5], str, ("n.d.", 2, float)),
        (["<5"] * 30 + [7, 8], str, ("<5", 2, int)),
        (["2024-01-02", "soon", "2024-01-03"], str, ("soon", 3, date)),
        (["red", "green", 7], str, None),
        ([10115, 80331, "01067"], str, None),
        (["32E0134", "12E3"], str, None),
        ([*range(14), "PC 1", "A/5 2", "STON 3", "C.A. 4", "W 5", "SC 6"], str, None),
    ],
)
def test_types_and_stray_cells(cells, expected, stray, kind, save):
    field = table(cells, kind, save).node.source.schema()["x"]
    assert (field.kind, field.certain) == (expected, True)
    assert field.why
    found = field.stray and (field.stray.cell, field.stray.location.line, field.stray.others)
    assert found == stray


@pytest.mark.parametrize("strays", [[29_999], [9_000, 29_999]])
def test_the_first_stray_cell_however_late(strays, save, scan):
    pipe = table(["<5" if n in strays else n for n in range(30_000)], "csv", save)
    before = pipe.node.source.schema()["x"]
    assert (before.kind, before.certain, before.stray) == (int, False, None)
    scan(pipe, 4)
    after = pipe.node.source.schema()["x"]
    assert (after.kind, after.certain, after.stray.others) == (str, True, int)
    assert str(after.stray.location) == f"data.csv, line {strays[0] + 2}"


@pytest.mark.parametrize("origin", [False, True])
def test_a_run_proves_the_columns_that_it_read(origin, save):
    table(range(1000), "csv", save)
    source = (pipe := wb.read_csv("data.csv", origin=origin)).node.source
    assert pipe.aggregate(wb.agg.sum("x")).item() == sum(range(1000))
    assert [source.schema()[name].certain for name in ("id", "x")] == [False, True]
    table(range(1001), "csv", save)
    assert not source.schema()["x"].certain


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2024-05-06", "01/02/2024"], [date(2024, 2, 1), date(2024, 1, 2)]),
        (["5", "1,234"], [1234, 1.234]),
    ],
)
def test_a_cell_with_two_readings_is_stray_and_has_its_options(cells, values, save, scan):
    path = save("id\tx\n" + "".join(f"a\t{cell}\n" for cell in cells))
    stray = wb.read_csv(path).node.source.schema()["x"].stray
    assert (stray.cell, stray.location.line) == (cells[1], 3)
    assert [scan(wb.read_csv(path, **fix.options)).records[1]["x"] for fix in stray.fixes] == values


@pytest.mark.parametrize(
    ("text", "mark"), [("a;b\nx;1\n", ","), ("a;b\nx;1.25\n", "."), ("a\tb\nx\t1\n", None)]
)
def test_a_table_tells_its_decimal_mark(text, mark, save):
    assert wb.read_csv(save(text)).node.source.schema().columns.decimal_mark == mark
