import functools
import importlib
import os
import sys
import threading
from dataclasses import make_dataclass
from random import Random, random
from typing import NamedTuple

import pytest
from numpy.random import rand

import workbench as wb
from workbench.core.errors import UsageError


def answer(function):
    (only,) = set(wb.from_records([1] * 4).map(function).collect())
    return only


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(code):
        (tmp_path / "my_helpers.py").write_text(code)
        importlib.invalidate_caches()

    yield write
    sys.modules.pop("my_helpers", None)


@pytest.mark.parametrize("guard", ["contextlib.nullcontext()", "threading.Lock()"])
def test_a_local_module_runs_as_the_kernel_holds_it(write_module, guard):
    code = f"import contextlib, threading\nGUARD = {guard}\nK = 1\n"
    code += "def f(x):\n    with GUARD:\n        return x + K"
    write_module(code)
    helpers = importlib.import_module("my_helpers")
    for expected, change in [
        (2, lambda: None),
        (6, lambda: setattr(helpers, "K", 5)),
        (6, lambda: write_module(code + " + 100")),
        (102, lambda: importlib.reload(helpers)),
    ]:
        change()
        assert answer(helpers.f) == answer(lambda x: helpers.f(x)) == expected


def test_a_module_that_only_workers_import_is_read_anew(write_module):
    for value in (1, 2):
        write_module(f"K = {value}")
        assert answer(lambda _: importlib.import_module("my_helpers").K) == value


def test_workers_follow_the_folder_and_the_environment(tmp_path, monkeypatch):
    def where(_):
        return os.getcwd(), os.environ.get("COLOUR")

    for name in ("red", "green"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("COLOUR", name)
        assert answer(where) == (os.getcwd(), name)
    monkeypatch.delenv("COLOUR")
    wb.from_records(range(4)).map(lambda _: os.environ.setdefault("COLOUR", "blue")).count()
    assert answer(where) == (os.getcwd(), None)


def test_a_changed_file_is_read_anew(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a\n1\n")
    rows = wb.read_csv(path)
    assert rows.collect() == [{"a": 1}]
    path.write_text("b\nx\n")
    assert rows.collect() == [{"b": "x"}]


class Holder:
    def __init__(self):
        self.guard = threading.Lock()

    def apply(self, record):
        return record


def captures():
    guard, holder = threading.Lock(), Holder()
    rows = wb.from_records([{"a": 1}]).filter("True")
    return [
        (rows.map(lambda r: guard and r), "map", "guard"),
        (rows.map(lambda r, held=guard: r), "map", "held"),
        (rows.map(lambda r: [holder.apply(r) for _ in "a"]), "map", "holder.guard"),
        (rows.map(holder.apply), "map", "self.guard"),
        (rows.map(functools.partial(dict, extra=guard)), "map", "extra"),
        (rows.assign(b="@guard.locked()"), "assign", "guard"),
        (rows.group_by("a").reduce(lambda a, b: guard and a), "reduce", "guard"),
        (rows.group_by(lambda r: guard.locked()).count(), "group_by", "guard"),
        (rows.sort_by(lambda r: guard.locked()), "sort_by", "guard"),
        (rows.map(lambda r: guard and r).cache(), "map", "guard"),
    ]


@pytest.mark.parametrize(("pipe", "step", "variable"), captures(), ids=range(10))
def test_a_captured_lock_is_named_with_its_step(pipe, step, variable):
    with pytest.raises(UsageError, match=f"variable '{variable}'") as caught:
        pipe.collect()
    assert f"{step}(" in caught.value.step


def test_a_record_that_cannot_leave_its_worker_is_explained():
    with pytest.raises(UsageError, match="cannot leave its worker"):
        wb.from_records([1]).map(lambda _: threading.Lock()).collect()


@pytest.mark.parametrize("base", [Exception, OSError, KeyError, ImportError, AttributeError])
def test_an_exception_with_its_own_arguments_comes_back(base):
    class Refused(base):
        def __init__(self, what, *, code):
            super().__init__(f"no {what}")
            self.code = code

    def refuse(record):
        raise Refused(record, code=7)

    with pytest.raises(wb.WorkbenchError) as caught:
        wb.from_records(["tea"]).map(refuse).collect()
    cause = caught.value.__cause__
    assert (type(cause), cause.args, cause.code) == (Refused, ("no tea",), 7)


def test_functools_decorators_travel():
    @functools.singledispatch
    def depth(value):
        return 0

    depth.register(list, lambda value: 1 + max(map(depth, value)))

    class Square:
        @functools.cached_property
        def area(self):
            return 4

    assert answer(lambda n: (depth([[n], n]), Square().area)) == (2, 4)


def test_a_modules_own_random_generator_is_not_copied_to_each_task():
    seeded = Random(1)
    draws = wb.from_records(range(4)).map(lambda _: (random(), rand(), seeded.random())).collect()
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [4, 4, 1]


def test_records_with_slots_come_back_as_their_class():
    class Point:
        __slots__ = ("x",)

        def __init__(self, x):
            self.x = x

    class Pair(NamedTuple):
        x: int

    for kind in (Point, Pair, make_dataclass("Slotted", ["x"], slots=True, frozen=True)):
        records = wb.from_records([1, 2]).map(kind).collect()
        assert [(type(record), record.x) for record in records] == [(kind, 1), (kind, 2)]
