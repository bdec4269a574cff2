import importlib
import subprocess
import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell

import workbench as wb
from workbench import agg
from workbench.export.code import load_code, step_code, unwritable


def test_the_layout():
    limit = 15
    pipe = (
        wb.datasets.flights(partitions=8)
        .drop_missing("dep_delay")
        .filter("dep_delay > @limit")
        .group_by("carrier", partitioner=wb.partitioners.Balanced())
        .aggregate(flights=agg.count(), delay=agg.mean("dep_delay"))
    )
    assert pipe.to_code() == (
        "import workbench as wb\n"
        "from workbench import agg\n\n"
        f"limit = {limit}\n\n"
        "pipe = (\n"
        "    wb.datasets.flights(partitions=8)\n"
        '    .drop_missing("dep_delay")\n'
        '    .filter("dep_delay > @limit")\n'
        '    .group_by("carrier", partitioner=wb.partitioners.Balanced())\n'
        '    .aggregate(flights=agg.count(), delay=agg.mean("dep_delay"))\n'
        ")\n"
    )
    assert step_code(pipe.call.chain()[1]) == 'drop_missing("dep_delay")'


CELLS = {
    "lambdas on one line": """
pipe = numbers.map(lambda x: x + 1).map(lambda x: x * 2).filter(lambda x: x).map(lambda x: -x)
""",
    "nested and constant lambdas": """
add = lambda n: lambda x: x + n
pipe = numbers.map(add(3)).union(numbers.map(lambda x: 1).union(numbers.map(lambda x: 2)))
""",
    "a lambda over several lines": """
pipe = numbers.map(lambda x: ("é", x,  # a comment
    x * 2))
""",
    "closures that share a name": """
def above(n):
    def test(x):
        return x > n
    return test
n = 100
pipe = numbers.filter(above(1)).filter(above(2)).map(lambda x: x + n)
""",
    "defaults in a loop": """
pipe = numbers
for k in (2, 3):
    pipe = pipe.map(lambda x, k=k, *, j=k + 1: x * k + j)
""",
    "a variable with two values": """
pipe = numbers
for k in (2, 3):
    pipe = pipe.map("_ * @k + len('@k')").map("_ + @k")
pipe = pipe.aggregate(agg.sum("_ * @k"))
""",
    "names that the code itself uses": """
float, pipe, date = 1, 2, 3
import datetime, math
f = (lambda wb, agg, pipe: lambda x: repr((x, wb, agg, pipe, float, date)))(4, 5, 6)
pipe = wb.from_records([math.inf, datetime.date(2020, 1, 2)]).map(f).aggregate(agg.to_list())
""",
    "imports, helpers and recursion": """
import urllib.parse
import numpy as np
from functools import cache, partial
from math import sqrt as root
@cache
def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)
def even(n): return n == 0 or odd(n - 1)
def odd(n): return n != 0 and even(n - 1)
def describe(x, unit):
    return urllib.parse.quote(f"{root(x)} {unit}"), even(x), int(np.abs(x))
pipe = numbers.map(fib).map(partial(describe, unit="m s"))
""",
    "a table of functions that use it": """
def twice(x): return TABLE["once"](TABLE["once"](x))
TABLE = {"once": lambda x: x + 1, "twice": twice}
pipe = numbers.map(twice)
""",
    "a decorator of one's own": """
import functools
def safely(f):
    @functools.wraps(f)
    def wrapper(x):
        try:
            return f(x)
        except ZeroDivisionError:
            return None
    return wrapper
@safely
def inverse(x):
    return 1 / x
pipe = numbers.map(inverse).union(numbers.map(safely(lambda x: 2 / x)))
""",
    "an indented string and nonlocal": '''
def build():
    calls = 0
    def label(x):
        nonlocal calls
        calls = 1
        return f"""{x}
        and {calls}"""
    return numbers.map(label)
pipe = build()
''',
    "records of one's own classes": """
from collections import namedtuple
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple
Pair = namedtuple("Pair", "left right", defaults=[0])
class Colour(Enum):
    RED = 1
    BLUE = 2
class Point(NamedTuple):
    x: int
    y: float = 0.5
    def size(self): return self.x + self.y
@dataclass(frozen=True, order=True)
class Box:
    corner: Point
    tags: list[str] = field(default_factory=list)
    SCALE = 3
    @property
    def area(self) -> float:
        return self.corner.size() * self.SCALE
    @staticmethod
    def make(x) -> "Box":
        return Box(Point(x))
    def same(self, other: Point): return self == other
boxes = wb.from_records([Box(Point(1), ["a"]), Box.make(2)])
pipe = boxes.map(lambda box: (box, box.area, Pair(Colour.BLUE), Box.make(5)))
""",
    "callable objects and bound methods": """
class Base:
    def __init__(self, by): self.__by = by * 2
    def scale(self, x): return x * self.__by
class Scale(Base):
    def __call__(self, x): return super().scale(x) + 1
pipe = numbers.map(Scale(2)).map(Base(5).scale).map({10: "ten"}.get).map("<{}>".format)
""",
    "aggregators of one's own": """
factor = 3
class Longest(agg.Aggregator):
    def zero(self): return ""
    def add(self, state, value): return max(state, "x" * value, key=len)
    def merge(self, left, right): return max(left, right, key=len)
pipe = numbers.aggregate(
    longest=Longest(),
    doubled=Longest("_ * 2"),
    scaled=Longest("_ * @factor"),
    total=agg.monoid(int, lambda a, b: a + b),
    count=agg.Aggregator(zero=int, add=lambda n, _: n + 1, merge=lambda a, b: a + b),
)
""",
    "joins and a custom partitioner": """
pairs = numbers.map("(_ % 2, _)")
totals = pairs.reduce_by_key("a + b", partitions=2, partitioner=lambda key, n: key % n)
pipe = pairs.join_by_key(totals, how="left").sort_by("_")
""",
    "a loop whose body reads a chain": """
extra = wb.from_records([7]).map("_ + 1")
pipe = wb.iterate(numbers, lambda state: state.union(extra), times=2)
""",
}


@pytest.fixture(scope="module")
def shell():
    main = sys.modules["__main__"]
    shell = InteractiveShell(config=_without_history())
    sys.modules["__main__"] = main
    return shell


def _without_history():
    from traitlets.config import Config

    return Config(HistoryManager={"enabled": False})


@pytest.mark.parametrize("name", CELLS)
def test_a_notebook_cell_gives_the_same_answer(name, shell):
    shell.user_ns.pop("float", None)
    start = "import workbench as wb\nfrom workbench import agg\nnumbers = wb.from_records(range(5))"
    shell.run_cell(start).raise_error()
    shell.run_cell(CELLS[name]).raise_error()
    pipe = shell.user_ns["pipe"]
    expected = repr(wb.single_machine(pipe))
    assert unwritable(pipe.call) == []

    namespace = {}
    exec(pipe.to_code(), namespace)
    assert repr(namespace["pipe"].collect()) == expected
    for again in (namespace["pipe"], load_code(pipe.to_code())):
        assert repr(wb.single_machine(load_code(again.to_code()))) == expected


def test_a_shared_chain_is_named_once():
    pipe = wb.from_records([1]).map("_ + 1")
    for _ in range(30):
        pipe = pipe.union(pipe.filter("_ > 5"))
    code = pipe.to_code()
    assert (code.count("from_records"), code.count("union"), code.count(" = ")) == (1, 30, 61)


def test_a_very_long_chain():
    pipe = wb.from_records([0])
    for _ in range(1500):
        pipe = pipe.map("_ + 1")
    assert wb.single_machine(load_code(pipe.to_code())) == [1500]


def test_code_runs_in_a_new_process_and_keeps_comments(tmp_path):
    def shout(word):
        assert word
        return word.upper()  # loudly

    (tmp_path / "in.txt").write_text("a b\n")
    code = wb.read_text(tmp_path / "in.txt").flat_map(wb.words).map(shout).to_code()
    assert "# loudly" in code
    script = f"{code}\nprint(pipe.collect(), pipe.to_code() == {code!r})"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "['A', 'B'] True\n", done.stderr


def test_a_file_edited_since_import_is_not_mistaken_for_the_source(tmp_path, monkeypatch):
    module = tmp_path / "edited_module.py"
    module.write_text("f = lambda x: x + 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("edited_module").f
    module.write_text("f = lambda x: x - 100\n")
    pipe = wb.from_records([1]).map(function)
    assert "100" not in pipe.to_code()
    assert len(unwritable(pipe.call)) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("x = 1", "name pipe"), ("pipe = (", "SyntaxError"), ("pipe = 1 / 0", "ZeroDivisionError")],
)
def test_code_that_gives_no_chain(text, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        load_code(text)


def test_a_loops_step_gives_away_no_secret():
    base, token, options = "memory://loop/a.csv", "hunter2", {"secret": "hunter2"}
    steps = [
        lambda state: state.union(wb.read_csv(f"{base}?sig={token}")),
        lambda state: state.union(wb.read_csv(base, storage_options=options)),
    ]
    for step in steps:
        code = wb.iterate(wb.from_records([]), step, times=0).to_code()
        assert "hunter2" not in code
        assert "define first" in code
    harmless = wb.iterate(wb.from_records([]), lambda _: wb.read_csv(base), times=0)
    assert base in harmless.to_code()
