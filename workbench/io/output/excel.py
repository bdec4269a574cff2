"""An xlsx workbook with one sheet."""

from __future__ import annotations

import math
import pickle
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from workbench.batch import Batch
from workbench.batch.table import columns_of, known_names, require_columns, united
from workbench.core.errors import WriteError, brief
from workbench.core.missing import is_missing
from workbench.expr.functions import Fields
from workbench.io import stamp
from workbench.io.output.csv import cell_text
from workbench.io.output.format import Draft, Format
from workbench.io.output.lines import blocks

MAX_RECORDS = 1_048_575
MAX_TEXT = 32_767

_LAST_MOMENT = datetime.max.replace(microsecond=999_000)  # any later would be rounded past the end
_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss"}


class _Exact(float):
    """xlsxwriter formats a number to 16 digits, and some floats need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).upper()


def _cell(value: Any) -> Any:
    """The value if a cell can hold it, else its text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if is_missing(value):
        return None
    if isinstance(value, Decimal) and Decimal(f"{value:.15g}") == value:
        value = float(value)
    if isinstance(value, bool) or (type(value) is int and abs(value) < 10**15):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, date | time) and getattr(value, "tzinfo", None) is None:
        if isinstance(value, time):
            return min(value, _LAST_MOMENT.time())
        if value.timetuple()[:2] >= (1900, 3):  # Excel's calendar is wrong before that
            if isinstance(value, datetime):
                return min(datetime.combine(value, value.time()), _LAST_MOMENT)
            return value
    try:
        text = cell_text(value)
        text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise WriteError(f"Cannot write the value {brief(value)}: {error}") from error
    if len(text) > MAX_TEXT:
        raise WriteError(
            f"A cell holds {MAX_TEXT:,} characters, and {brief(text)} has {len(text):,}. "
            "Use write_csv or write_parquet."
        )
    return text


def _check_length(records: int) -> None:
    if records > MAX_RECORDS:
        raise WriteError(
            f"A sheet holds {MAX_RECORDS:,} records, and there are more. "
            "Use write_csv or write_parquet, or limit the chain."
        )


class Excel(Format):
    endings = (".xlsx",)

    def __init__(self, fields: Fields) -> None:
        self.known = known_names(fields)

    def draft(self, batches: Iterator[Batch], folder: Path) -> list[Draft]:
        drafts: list[Draft] = []
        records = 0
        for batch in blocks(batches):
            records += len(batch)
            _check_length(records)
            columns = columns_of(batch)
            values = {name: column.rows() for name, column in columns.items()}
            kinds = {
                n: {type(v) for v in column if not is_missing(v)} for n, column in values.items()
            }
            letters = {name: set(map(stamp.letter, kinds[name])) for name in kinds}
            draft = Draft(folder / str(len(drafts)), letters, len(batch))
            cells = [list(map(_cell, column)) for column in values.values()]
            draft.path.write_bytes(pickle.dumps(cells))
            drafts.append(draft)
        return drafts

    def layout(self, drafts: Sequence[Draft]) -> tuple[str, ...]:
        names = united([self.known, *(draft.layout for draft in drafts)])
        return require_columns(names, len(drafts))

    def assemble(self, drafts: Sequence[Draft], layout: tuple[str, ...], path: Path) -> None:
        import tempfile

        import xlsxwriter

        _check_length(sum(draft.records for draft in drafts))
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
            try:
                with xlsxwriter.Workbook(path, options) as book:
                    _fill(book, drafts, layout)
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None


def _fill(book: Any, drafts: Sequence[Draft], names: tuple[str, ...]) -> None:
    letters = [{one for draft in drafts for one in draft.layout.get(name, ())} for name in names]
    stamp.write(book, sum(draft.records for draft in drafts), letters)
    sheet = book.add_worksheet()
    styles = {kind: book.add_format({"num_format": code}) for kind, code in _FORMATS.items()}

    def write_text(row: int, column: int, text: str, *style: Any) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for XML
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
        else:
            sheet.write_string(row, column, text, *style)

    writers = {
        str: write_text,
        int: sheet.write_number,
        float: lambda row, column, value: sheet.write_number(row, column, _Exact(value)),
        bool: sheet.write_boolean,
    }
    bold = book.add_format({"bold": True})
    for column, name in enumerate(names):
        write_text(0, column, _cell(name), bold)
        sheet.set_column(column, column, min(max(len(name) + 2, 19), 40))  # a time needs 19
    sheet.freeze_panes(1, 0)

    place = {name: column for column, name in enumerate(names)}
    first = 1
    for draft in drafts:
        columns = [place[name] for name in draft.layout]
        rows = zip(*pickle.loads(draft.path.read_bytes()), strict=True)
        for row, values in enumerate(rows, first):
            for column, value in zip(columns, values, strict=True):
                if write := writers.get(type(value)):
                    write(row, column, value)
                elif value is not None:
                    kind = next(kind for kind in styles if isinstance(value, kind))
                    sheet.write_datetime(row, column, value, styles[kind])
        first += draft.records
