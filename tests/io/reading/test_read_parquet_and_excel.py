from datetime import UTC, date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from workbench.api.readers import read_parquet
from workbench.api.table_readers import read_excel
from workbench.core.errors import ReadError


def test_parquet_values_are_pythons(save, scan):
    columns = {
        "small": (3, pa.int8()),
        "huge": (2**64 - 1, pa.uint64()),
        "half": (0.5, pa.float32()),
        "money": (Decimal("1.10"), pa.decimal128(5, 2)),
        "kind": ("a", pa.dictionary(pa.int8(), pa.string())),
        "naive": (datetime(1960, 1, 2, 3, 4, 5, 6), pa.timestamp("ns")),
        "utc": (datetime(2024, 1, 2, tzinfo=UTC), pa.timestamp("ms", "UTC")),
        "local": (datetime(2024, 7, 2, tzinfo=ZoneInfo("CET")), pa.timestamp("us", "CET")),
        "tags": (["x"], pa.list_(pa.string())),
        "counts": ({"x": 1}, pa.map_(pa.string(), pa.int64())),
    }
    arrays = {name: pa.array([value, None], kind) for name, (value, kind) in columns.items()}
    pq.write_table(pa.table(arrays), "t.parquet")
    expected = [{name: value for name, (value, _) in columns.items()}, dict.fromkeys(columns)]
    assert repr(scan(read_parquet("t.parquet")).records) == repr(expected)


@pytest.mark.parametrize("count", [1, 3, 50])
def test_parquet_is_cut_between_row_groups(count, save, scan):
    pq.write_table(pa.table({"a": range(100), "b": range(100)}), "t.parquet", row_group_size=10)
    outcome = scan(read_parquet("t.parquet"), count, ["a"])
    assert outcome.records == [{"a": n} for n in range(100)]
    assert (outcome.lines, outcome.splits) == (list(range(1, 101)), min(count, 10))
    assert scan(read_parquet("t.parquet"), count, []).records == [{}] * 100


def test_parquet_folders_give_fields(save, scan):
    records = [{"n": 1, "year": 2023, "zip": "01 a"}, {"n": 2, "year": 2024, "zip": None}]
    pq.write_to_dataset(pa.Table.from_pylist(records), "run=1", ["year", "zip"])
    assert scan(read_parquet("run=1"), 2).records == records


@pytest.mark.parametrize("reader", [read_parquet, read_excel])
def test_a_file_of_another_format_is_refused(reader, save, scan):
    with pytest.raises(ReadError, match=r"data\.csv cannot be read as"):
        scan(reader(save("a,b\n1,2\n3,4\n5,6\n")))


def workbook(corner=(0, 0), **sheets):
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(corner[0] + number, corner[1], row)
    return "t.xlsx"


@pytest.mark.parametrize("count", [1, 2, 5])
def test_excel_titles_and_types(count, save, scan):
    names = ["zip", "n", "size", "day", "at", "ok", "opens"]
    rows = [
        ["Report"],
        [],
        names,
        ["007", 1, 1.234, date(2024, 1, 2), datetime(2024, 1, 2), True, time(9)],
        [],
        [12, "NA", "2,5", "13/01/2024", datetime(2024, 1, 2, 3), False, None],
    ]
    values = [
        ["007", 1, 1.234, date(2024, 1, 2), datetime(2024, 1, 2), True, time(9)],
        ["12", None, 2.5, date(2024, 1, 13), datetime(2024, 1, 2, 3), False, None],
    ]
    outcome = scan(read_excel(workbook((1, 1), notes=[["See next"]], data=rows)), count)
    assert repr(outcome.records) == repr([dict(zip(names, row, strict=True)) for row in values])
    assert outcome.lines == [5, 7]


def test_excel_sheets_and_declared_types(save, scan):
    path = workbook(first=[["a", "b"], [1, 2]], second=[["c"], [1], ["x"], [3]], empty=[])
    assert scan(read_excel(path, sheet="empty")).records == []
    outcome = scan(read_excel(path, sheet=1, types={"c": float}), 2, [])
    assert (outcome.lines, [line for line, _, _ in outcome.rejected]) == ([2, 4], [3])
    with pytest.raises(ReadError, match="Its sheets are 'first', 'second'"):
        read_excel(path, sheet="third")
