import math
import operator
import random
import re
import threading
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.export.code import load_code, unwritable, unwritable_values, value_code


def rebuilt(value):
    """`value` after a trip through the code of a chain that reads it."""
    namespace = {}
    exec(wb.from_records([1]).map("@value").to_code(), namespace)
    return namespace["value"]


@pytest.mark.parametrize(
    "value",
    [
        [math.nan, math.inf, -math.inf, -0.0, 1e300, 2 + 3j, b"\0'", (), (1,), [(1,)], {1: (2,)}],
        [set(), frozenset(), frozenset({1}), range(5), range(2, 5), range(9, 0, -2)],
        [date(2024, 2, 29), datetime(2024, 1, 2), time(3, 4, 5, 6), timedelta(-1, 5)],
        [datetime(2024, 1, 2, 3, tzinfo=zone) for zone in (UTC, timezone(timedelta(hours=2)))],
        datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
        [Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=5), Path("a b/c'd.csv")],
        SimpleNamespace(limit=3),
        [Counter("aab"), OrderedDict(a=1), defaultdict(list, a=[1]), deque([1], 3)],
        [re.compile(r"\d+\"", re.I), operator.itemgetter(1, "a"), operator.add, str.lower, len],
        [np.int32(1), np.float64("nan"), np.str_("a"), np.array([[1, 2]], "u1"), np.bool_(True)],
        [np.datetime64("2024-01-02"), pd.Timestamp("2024-01-02 03:04"), pd.NA, pd.NaT],
        {"long": [("x" * 50 + str(i),) for i in range(5)], "wide": list(range(200))},
    ],
    ids=lambda value: repr(value)[:30],
)
def test_data_keeps_its_value_and_type(value):
    assert repr(rebuilt(value)) == repr(value)


atoms = st.none() | st.integers() | st.floats() | st.text(st.characters()) | st.binary()


@given(
    st.recursive(
        atoms | st.text("\"'\\\n\r@#{}a"),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
        max_leaves=12,
    )
)
def test_any_nested_data(value):
    assert repr(rebuilt(value)) == repr(value)


def test_a_huge_integer():
    assert rebuilt(10**5000) == 10**5000


def test_a_random_generator_keeps_its_state():
    generator = random.Random(3)
    assert rebuilt(generator).random() == generator.random()


@pytest.mark.parametrize("index", [None, pd.Index(["p", "q"], name="k")])
def test_a_data_frame(index):
    columns = {
        "n": pd.array([1, None], "Int64"),
        "x y": [1.5, math.nan],
        "text": ["a", None],
        "when": pd.to_datetime(["2024-01-02", None]),
        "kind": pd.Categorical(["u", "v"]),
        3: [True, False],
    }
    frame = pd.DataFrame(columns, index=index)
    pd.testing.assert_frame_equal(rebuilt(frame), frame)


def test_field_names_stay_text():
    names = ["a b", "class", "ﬁ", '"); raise SystemExit #', "a\nb"]
    pipe = wb.from_records([1]).select(**dict.fromkeys(names, "_"))
    assert load_code(pipe.to_code()).collect() == [dict.fromkeys(names, 1)]


def test_large_inputs_and_live_objects_are_named():
    guard = threading.Lock()
    pipe = wb.from_records(list(range(50_000))).filter(lambda x: x < 2 and not guard.locked())
    records, lock = unwritable(pipe.call)
    assert lock == "guard"
    assert f"#   {records}: list of length 50,000\n#   guard: lock\n" in pipe.to_code()
    with pytest.raises(wb.WorkbenchError, match=f"variable named {records}"):
        load_code(pipe.to_code())
    reopened = load_code(pipe.to_code(), unwritable_values(pipe.call))
    assert reopened.to_code() == pipe.to_code()


def test_a_large_input_keeps_the_name_that_the_notebook_has_for_it(monkeypatch):
    events = list(range(50_000))
    monkeypatch.setattr("__main__.events", events, raising=False)
    assert unwritable(wb.from_records(events).call) == ["events"]


def test_a_cycle_is_named():
    loop = []
    loop.append(loop)
    pipe = wb.from_records(x for x in "ab").map(lambda x: x * len(loop))
    assert unwritable(pipe.call) == ["loop"]


def test_the_environment_is_never_written_out(monkeypatch):
    from os import environ

    monkeypatch.setenv("SOME_SETTING", "private-value")
    pipe = wb.from_records(["a"]).map(lambda name: environ.get(name))
    assert "private-value" not in pipe.to_code()


def test_value_code():
    assert value_code(["a", 1.5, None]) == '["a", 1.5, None]'
    assert value_code(lambda r: r["a"] + 1) == 'lambda r: r["a"] + 1'
    assert value_code(wb.partitioners.Range(bounds=[3])) == "wb.partitioners.Range(bounds=[3])"
