"""A column of any Arrow type means the same list of values, whatever is done to it."""

import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from workbench.batch import Columns, Numbers, Repeated, Values, concat
from workbench.batch.arrow import ArrowValues, as_arrow, from_arrow, scalar
from workbench.batch.sizes import weight

NEW_YORK = ZoneInfo("America/New_York")
TWICE = [datetime(2024, 11, 3, 1, 30, tzinfo=NEW_YORK, fold=fold) for fold in (0, 1)]
PRICES = [Decimal("1.50"), Decimal("-0.01"), Decimal("0.00")]
TEXTS = ["a", "", "é\0z"]
DAYS = [date(2024, 2, 29), date.min, date.max]
CASES = [
    *[(kind, [1, 0, 100]) for kind in (pa.int8(), pa.uint16(), pa.int32(), pa.int64())],
    (pa.uint64(), [2**64 - 1, 3]),
    *[(kind, [0.5, -0.0, float("inf")]) for kind in (pa.float16(), pa.float32(), pa.float64())],
    (pa.bool_(), [True, False]),
    *[(kind, TEXTS) for kind in (pa.string(), pa.large_string(), pa.string_view())],
    (pa.dictionary(pa.int8(), pa.string()), TEXTS),
    (pa.dictionary(pa.int32(), pa.int32()), [5, 7]),
    *[(kind, [b"ab", b"\0\xff"]) for kind in (pa.binary(), pa.binary(2), pa.binary_view())],
    *[(make(9, 2), PRICES) for make in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)],
    (pa.decimal128(38, 2), PRICES),
    (pa.decimal128(38, 2), [*PRICES, Decimal("1" * 30 + ".25")]),
    (pa.decimal128(20, 0), [Decimal(10**18), Decimal(1)]),
    (pa.decimal128(38, 20), [Decimal("1E-20"), Decimal("0E-20")]),
    *[(kind, DAYS) for kind in (pa.date32(), pa.date64())],
    *[(pa.timestamp(unit), [datetime(1960, 1, 2, 3, 4, 5)]) for unit in ("s", "ms", "us", "ns")],
    (pa.timestamp("us"), [datetime.min, datetime.max]),
    (pa.timestamp("ns", "America/New_York"), TWICE),
    (pa.timestamp("ms", "UTC"), [datetime(2024, 1, 1, tzinfo=UTC)]),
    (pa.timestamp("s", "-03:30"), [datetime(2024, 1, 1, tzinfo=timezone(-timedelta(hours=3.5)))]),
    *[(kind, [time(23, 59, 1)]) for kind in (pa.time32("s"), pa.time64("us"), pa.time64("ns"))],
    *[(pa.duration(unit), [timedelta(days=-2, seconds=1)]) for unit in ("s", "us", "ns")],
    *[
        (make(pa.int16()), [[1, None], [], [2]])
        for make in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)
    ],
    (pa.list_(pa.float32(), 2), [[1.0, 2.0], [3.0, None]]),
    (
        pa.struct({"at": pa.timestamp("ns", "America/New_York"), "tags": pa.list_(pa.string())}),
        [{"at": TWICE[1], "tags": ["x"]}, {"at": None, "tags": None}],
    ),
    (pa.list_(pa.struct({"price": pa.decimal128(5, 2)})), [[{"price": PRICES[0]}, None], []]),
    (pa.map_(pa.string(), pa.date32()), [{"a": DAYS[0], "b": None}, {}]),
    (pa.null(), [None]),
]


def arrow_array(values, kind):
    if pa.types.is_dictionary(kind):
        return pa.array(values, kind.value_type).dictionary_encode().cast(kind)
    return pa.array(values, kind)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("kind", "values"), CASES, ids=lambda case: str(case)[:30])
def test_every_type_keeps_its_values(kind, values, gaps):
    values = (values + [None] * gaps) * 5
    batch, values = from_arrow(arrow_array(values, kind)[1:]), values[1:]
    order = np.random.default_rng(0).permutation(len(values))
    mask = order % 2 == 0

    def check(result, expected):
        assert repr(result.rows()) == repr(expected)

    assert isinstance(batch, ArrowValues | Numbers)
    check(batch, values)
    check(batch.take(order), [values[index] for index in order])
    check(batch.take(order[:0]), [])
    check(batch.keep(mask), [value for value, kept in zip(values, mask, strict=True) if kept])
    check(pickle.loads(pickle.dumps(batch.slice(1, 3))), values[1:3])
    check(from_arrow(as_arrow(batch)), values)
    check(from_arrow(pa.chunked_array([], kind)), [])
    check(from_arrow(pa.chunked_array([arrow_array([v], kind) for v in values], kind)), values)
    joined = concat([batch, from_arrow(arrow_array(values[:1], kind)), batch.slice(1, 3)] * 200)
    check(joined, (values + values[:1] + values[1:3]) * 200)
    assert isinstance(joined, ArrowValues | Numbers) or kind == pa.uint64()
    missing = batch.missing()
    assert ([False] * len(values) if missing is None else missing.tolist()) == [
        value is None for value in values
    ]
    assert weight(batch) > 0
    if kind != pa.uint64() and not pa.types.is_map(kind):
        check(from_arrow(as_arrow(Values(values))), values)
        check(from_arrow(as_arrow(Repeated(values[0], 3))), values[:1] * 3)


@pytest.mark.parametrize(
    "values",
    [
        [1, 1.0],
        [1, True],
        [2**63],
        ["\ud800"],
        [(1, 2)],
        [Decimal("1.5"), Decimal("1.50")],
        [Decimal("-0.0")],
        [Decimal("NaN")],
        [Decimal("1E+3")],
        [Decimal("9" * 39)],
        [date(2024, 1, 1), datetime(2024, 1, 1)],
        [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
        [TWICE[0], TWICE[0].astimezone(UTC)],
        [datetime(2024, 3, 10, 2, 30, tzinfo=NEW_YORK)],
        [datetime(2024, 1, 1, fold=1)],
        [datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=1), "CET"))],
        [time(1, tzinfo=UTC)],
        [timedelta.max],
        [{"a": 1, "b": 2}, {"b": 2, "a": 1}],
        [{1: 2}],
        [[1], ["a"]],
    ],
    ids=repr,
)
def test_values_that_an_array_would_change_are_not_made_one(values):
    assert as_arrow(Values(values)) is None


def test_decimals_of_two_scales_are_not_rescaled_by_concat():
    values = [Decimal("1.5"), Decimal("1.50")]
    assert repr(concat([from_arrow(pa.array([v])) for v in values]).rows()) == repr(values)


def test_numbers_and_missing_values_join_as_a_column():
    joined = concat([Numbers(np.arange(3000)), Repeated(None, 2), Values([None, 5])])
    assert isinstance(joined, ArrowValues)
    assert joined.rows() == [*range(3000), None, None, None, 5]


def test_columns_become_a_struct():
    batch = Columns({"n": Numbers(np.arange(2)), "s": Values(["a", None])}, 2)
    assert as_arrow(batch).to_pylist() == batch.rows()


def test_a_date_that_python_cannot_hold_is_an_error_and_not_a_number():
    for kind in (pa.date32(), pa.timestamp("s")):
        far = pa.array([2**30 if kind == pa.date32() else 2**40], kind)
        with pytest.raises(OverflowError):
            from_arrow(far).rows()


def test_scalars():
    assert scalar(3, pa.decimal64(18, 2)).as_py() == Decimal("3.00")
    assert scalar(None, pa.string()) == pa.scalar(None, pa.string())
    assert scalar(TWICE[1]).as_py() == datetime(2024, 11, 3, 6, 30, tzinfo=UTC)
    with pytest.raises(ValueError, match="loss"):
        scalar(Decimal("0.055"), pa.decimal64(18, 2))


def test_no_column_imports_pandas(tmp_path):
    arrays = [arrow_array([*values, None], kind) for kind, values in CASES]
    (tmp_path / "arrays").write_bytes(pickle.dumps(arrays))
    script = """
import pickle, sys
import numpy as np
from workbench.batch import Values, concat
from workbench.batch.arrow import as_arrow, from_arrow, scalar
from workbench.batch.sizes import weight
for array in pickle.load(open(sys.argv[1], "rb")):
    batch = concat([from_arrow(array)] * 2).take(np.arange(3)).keep(np.ones(3, bool))
    weight(batch), batch.missing(), batch.encoded(), pickle.dumps(batch)
    if as_arrow(Values(batch.rows())) is not None:
        scalar(batch.row(0))
    assert "pandas" not in sys.modules, array.type
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "arrays"], check=True)
