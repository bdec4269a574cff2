"""Random functions of several statements give in the engine what Python gives.

Set WORKBENCH_CHAINS to try more.
"""

import os
import random
from copy import deepcopy
from textwrap import indent

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.core.counters import counting
from workbench.diagnose.counts import counters
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.export.code import run_code
from workbench.expr import columns, tree
from workbench.expr.expression import as_function, tree_of

ROUNDS = int(os.environ.get("WORKBENCH_CHAINS", "150"))
RECORDS = [
    {
        "n": number % 11,
        "text": "x" if number % 13 == 5 else str(number),
        "gap": None if number % 7 == 3 else number / 4,
        "items": list(range(number % 5, 4)),
        "unread": number,
    }
    for number in range(40)
]
VALUES = [
    *("a", "b", "1", "0.5", 'r["n"]', 'r["gap"]', 'd.get("p", 0)', 'd["n"]', 'len(r["items"])'),
    *('int(r["text"])', '7 // r["n"]', 'r["gap"] + a', 'r["items"][0]', "a * b", "len(d)"),
]
TESTS = ['r["n"] > 8', 'r["n"] % 2', "a", 'r["gap"] is None', '"p" in d', 'not r["n"]']
SIMPLE = [
    *("a = {value}", "b = {value}", 'd["p"] = {value}', 'd["n"] = {value}', 'd["q"] = {value}'),
    *("d = dict(r)", "d = d.copy()", 'd = {{"n": {value}}}', "e = d", "e = d.copy()", "pass"),
    *('e = d\ne["p"] = {value}', 'd["q"]: int = {value}', "e = [d]", "r = d", "r = dict(r)"),
    *('a, *e = r["items"]', 'a, *e, b = r["items"]', "a = b = 0", "d = e = dict(r)"),
    *("d = dict(r, p={value})", "e = dict(n={value})", "from math import ceil\na = ceil({value})"),
    'a = 0\nfor x in r["items"]:\n    a += 6 // x',
    'b = 0.0\nfor x in r["items"]:\n    if x:\n        b += {value}',
    'e = {{}}\nfor x in r["items"]:\n    e[str(x % 2)] = {value}',
    'if {test}:\n    wb.increment("rare")',
    'if {test}:\n    raise KeyError("no")',
    *("assert not {test}", "a += {value}", "b -= {value}", "e = [1]\nb = e\nb += [2]"),
]
COMPOUND = [
    "if {test}:\n{block}",
    "if {test}:\n{block}\nelse:\n{other}",
    "try:\n{block}\nexcept (ValueError, ZeroDivisionError):\n{other}",
    "try:\n{block}\nexcept Exception:\n{other}",
    "try:\n{block}\nexcept TypeError:\n    a = 2\nelse:\n{other}",
    'for x in r["items"]:\n{block}',
    "for a in (0, 2):\n{block}\n    if {test}:\n        break\nelse:\n{other}",
    "for b, x in ((1, 0), (0, 1)):\n    if {test}:\n        continue\n{block}",
]
RESULTS = ["d", "{**d, 'a': a}", "{'n': b, 'e': e}"]


def block(draw, depth, verb):
    def statement():
        if draw.random() < 0.15:
            return f"{verb} {draw.choice(RESULTS)}"
        if not depth or draw.random() < 0.6:
            return draw.choice(SIMPLE).format(value=draw.choice(VALUES), test=draw.choice(TESTS))
        inner = {name: block(draw, depth - 1, verb) for name in ("block", "other")}
        return draw.choice(COMPOUND).format(test=draw.choice(TESTS), **inner)

    return indent("\n".join(statement() for _ in range(draw.randint(1, 1 + depth))), "    ")


@pytest.mark.filterwarnings("ignore::workbench.TrappedWarning")
@pytest.mark.parametrize("verb", ["return", "yield"])
def test_the_engine_gives_traps_and_counts_what_python_does(tmp_path, monkeypatch, verb):
    monkeypatch.setattr(columns, "LEAST_RECORDS", 1)
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "all.parquet")
    source, lowered = wb.read_parquet(tmp_path / "all.parquet", partitions=1), 0
    for seed in range(2 * ROUNDS):
        draw = random.Random(seed)
        start = "def f(r):\n    a, b, e = 3, 4, None\n    d = dict(r)\n"
        code = f"{start}{block(draw, 2, verb)}\n    {verb} {draw.choice(RESULTS)}"
        function, expected, failed = run_code(f"import workbench as wb\n{code}")["f"], [], 0
        with counting() as counts:
            for record in deepcopy(RECORDS):
                try:
                    made = function(record)
                    expected += [made] if verb == "return" else list(made)
                except Exception:
                    failed += 1
        pipe = (source.map if verb == "return" else source.flat_map)(function, on_error="trap")
        if seed % 2:
            pipe, expected = pipe.map(lambda r: r["n"]), [one["n"] for one in expected]
        results, measured = evaluate(pipe.node, options=Options(inline=True))
        assert repr(results[0].rows()) == repr(expected), code
        assert measured.trapped_count == failed, code
        assert sum(counters(measured).values()) == counts.total(), code
        lowered += tree.is_transparent(tree_of(as_function(function)))
    assert lowered > ROUNDS / 2
