"""A few records that raise leave the others on columns, and change no answer."""

import json
import random
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench import agg
from workbench.batch.attempts import attempted
from workbench.core.errors import RecordError
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.engine.tasks.evaluator import Evaluator
from workbench.export.code import run_code

COUNT = 6000
draw = random.Random(4)


def mostly(usual, *odd):
    return usual if draw.randrange(60) else draw.choice(odd)


RECORDS = [
    {
        "id": number,
        "amount": mostly(f"{draw.randrange(10**6) / 100}", "n/a", "", "-", "1.2.3", " 7 ", None),
        "stamp": mostly(
            str(datetime(2024, 2, 1) + timedelta(seconds=draw.randrange(10**7))),
            *("unknown", "2024-02-30 10:00:00", None),
        ),
        "n": mostly(draw.randint(1, 9), 0),
        "mail": mostly(f"u{number}@d{number % 7}", "none", None),
        "body": mostly(json.dumps({"v": number}), "{oops", '{"v": NaN}', "{}"),
        "sizes": [mostly(str(draw.randrange(999)), "big") for _ in range(draw.randrange(3))],
    }
    for number in range(COUNT)
]
RAISING = {
    "float": '[float(r["amount"])]',
    "time": '[datetime.strptime(r["stamp"], "%Y-%m-%d %H:%M:%S")]',
    "division": '[r["id"] / r["n"]]',
    "index": '[r["mail"].split("@")[1]]',
    "json": '[json.loads(r["body"])["v"]]',
    "items": '[int(size) for size in r["sizes"]]',
    "branch": '[r["id"] // r["n"] if r["id"] % 2 else float(r["amount"])]',
    "guard": '[r["mail"] is not None and r["mail"] > "u3" and 6 % r["n"] == 0]',
}
HANDLING = {
    "generator": """
    for size in r["sizes"]:
        try:
            yield r["id"], int(size)
        except ValueError:
            continue""",
    "after a yield": """
    try:
        yield r["id"]
        yield 10 // r["n"]
    except ZeroDivisionError:
        yield -1""",
    "default": """
    share = 0
    try:
        share = r["id"] / r["n"]
    except ZeroDivisionError:
        pass
    return [share]""",
    "copy": """
    r = dict(r)
    try:
        r["amount"] = float(r["amount"])
    except (TypeError, ValueError):
        r["amount"] = None
    return [r]""",
    "else": """
    try:
        user, domain = r["mail"].split("@")
    except AttributeError:
        return [r["stamp"]]
    except ValueError:
        return None
    else:
        return [domain, user]""",
}


def defined(body):
    return run_code(f"import json\nfrom datetime import datetime\ndef f(r):{body}")["f"]


@pytest.fixture
def source(tmp_path):
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "dirty.parquet")
    return wb.read_parquet(tmp_path / "dirty.parquet", partitions=1)


@pytest.fixture
def run(monkeypatch):
    """The records and measurements of a chain, few of whose records may go one by one."""
    singly, loop = [], Evaluator._loop

    def counted(self, function, items):
        singly.extend(items := list(items))
        return loop(self, function, items)

    def run(pipe):
        results, measured = evaluate(pipe.node, options=Options(inline=True, measure=True))
        assert len(singly) < COUNT / 5
        return results[0].rows(), measured

    monkeypatch.setattr(Evaluator, "_loop", counted)
    return run


@pytest.mark.parametrize("step", ["map", "flat_map", "filter"])
@pytest.mark.parametrize("name", RAISING)
def test_a_trap_lists_each_whole_record_with_its_own_error(source, run, name, step):
    function, expected, failed = defined(f" return {RAISING[name]}"), [], []
    for record in RECORDS:
        try:
            made = function(record)
        except Exception as error:
            failed.append((record, repr(error)))
        else:
            expected += {"map": [made], "flat_map": made, "filter": [record] * bool(made)}[step]
    found, measured = run(getattr(source, step)(function, on_error="trap"))
    assert repr(found) == repr(expected)
    assert [(one.record, repr(one.error)) for one in measured.trapped] == failed != []


@pytest.mark.parametrize(
    "body",
    [
        *HANDLING.values(),
        *(f"\n try: return {one}\n except Exception: return [None]" for one in RAISING.values()),
    ],
    ids=[*HANDLING, *RAISING],
)
def test_a_function_with_try_gives_what_python_gives(source, run, body):
    function = defined(body)
    expected = [made for record in RECORDS for made in function(record) or ()]
    assert repr(run(source.flat_map(function))[0]) == repr(expected)


def test_an_error_that_is_not_caught_names_the_first_record_with_it(source):
    function = defined('\n try: return float(r["amount"])\n except ValueError: return 0')
    with pytest.raises(RecordError, match="TypeError") as caught:
        source.map(function).collect()
    assert caught.value.record == next(one for one in RECORDS if one["amount"] is None)


def test_a_handler_sees_what_the_body_had_assigned(source):
    function = defined("""
    kept = None
    try:
        kept = r["mail"]
        return r["id"] // r["n"]
    except ZeroDivisionError:
        return kept""")
    assert source.map(function).collect() == list(map(function, RECORDS))


def test_a_rare_branch_counts_once_for_each_of_its_records(source, run):
    def shares(r):
        if r["mail"] is None:
            wb.increment("no mail")
        try:
            yield 1 / r["n"]
        except ZeroDivisionError:
            wb.increment("none", r["id"])

    assert run(source.flat_map(shares))[0] == [1 / one["n"] for one in RECORDS if one["n"]]
    assert source.flat_map(shares).run().counters == {
        "no mail": sum(one["mail"] is None for one in RECORDS),
        "none": sum(one["id"] for one in RECORDS if not one["n"]),
    }


def test_a_function_that_refuses_records_is_trapped_with_its_own_errors(source, run):
    checked = defined("""
    assert r["mail"], "no mail"
    if not r["n"]:
        raise ValueError(f"none in {r['id']}")
    return r["id"]""")
    found, measured = run(source.map(checked, on_error="trap"))
    assert found == [one["id"] for one in RECORDS if one["mail"] and one["n"]]
    assert [str(one.error) for one in measured.trapped] == [
        f"none in {one['id']}" if one["mail"] else "no mail"
        for one in RECORDS
        if not (one["mail"] and one["n"])
    ]
    with pytest.raises(RecordError) as caught:
        source.map(checked).collect()
    assert caught.value.record == measured.trapped[0].record


def test_a_filter_with_try_is_tested_by_its_own_function_after_a_join(source):
    def is_large(text):
        try:
            return float(text) > 5000
        except (TypeError, ValueError):
            return True

    joined = source.join(wb.from_records([{"n": 1, "name": "one"}]), on="n")
    found = joined.filter(lambda r: r["id"] > 9 and is_large(r["amount"])).map("id").collect()
    assert sorted(found) == [
        one["id"] for one in RECORDS[10:] if one["n"] == 1 and is_large(one["amount"])
    ]


def test_what_only_a_handler_gives_can_be_compared_with(source):
    def number_or_word(text):
        try:
            return float(text)
        except (TypeError, ValueError):
            return "word"

    found = source.filter("@number_or_word(amount) == 'word'").count()
    assert found == sum(number_or_word(one["amount"]) == "word" for one in RECORDS) > 0


def test_repeated_inputs_are_trapped_once_for_each_record(source):
    trapped = source.map("math.log(n)", on_error="trap").run().trapped
    assert [one.record for one in trapped] == [one for one in RECORDS if not one["n"]]


def test_a_cache_that_collect_filled_lists_whole_records(source):
    cached = source.map("id / n", on_error="trap").cache()
    with pytest.warns(wb.TrappedWarning):
        cached.collect()
    assert [one.record for one in cached.run().trapped] == [o for o in RECORDS if not o["n"]]


def test_parse_traps_lines_that_do_not_match_or_convert(tmp_path, run):
    lines = [mostly(f"GET {number}", "  at line 3", "GET many") for number in range(COUNT)]
    (tmp_path / "app.log").write_text("\n".join(lines))
    parse = wb.read_text(tmp_path / "app.log", partitions=1).parse
    found, measured = run(parse(r"^GET (?P<n>\w+)", types={"n": int}, on_error="trap"))
    assert found == [{"n": n} for n, line in enumerate(lines) if line == f"GET {n}"]
    assert [(one.line, one.record) for one in measured.trapped] == [
        (n + 1, line) for n, line in enumerate(lines) if line != f"GET {n}"
    ]


@pytest.mark.parametrize("odd", [["", " "], ["", '{"n": 1', '{"a": {}', "\f"], ['{"n": NaN}', "}"]])
def test_json_lines_around_odd_ones_keep_their_order_and_line_numbers(tmp_path, odd):
    lines = [mostly(json.dumps({"n": number, "m": 1}), *odd) for number in range(COUNT)]
    (tmp_path / "a.jsonl").write_text("\n".join(['{"n": 0}', *lines]))
    is_read, records = attempted(json.loads, lines)
    source = wb.read_json(tmp_path / "a.jsonl", on_error="trap", origin=True)
    run = source.run()
    assert repr([one["n"] for one in run.collect()][1:]) == repr([o["n"] for o in records.rows()])
    assert all(one["line"] == one["n"] + 2 for one in run.collect() if "m" in one)
    broken = [n + 2 for n, line in enumerate(lines) if not is_read[n] and line.strip(" ")]
    assert [one.line for one in run.trapped] == broken
    assert source.aggregate(agg.count("m")).run().collect() == [sum('"m"' in one for one in lines)]


def test_attempts_go_on_after_any_exception():
    present, values = attempted(
        lambda a, b: next(iter(a)) / b, [[], [4], [1], [], [6]], [1, 2, 0, 1, 2]
    )
    assert (present.tolist(), values.rows()) == ([False, True, False, False, True], [2.0, 3.0])


@pytest.mark.parametrize(
    "body",
    [
        """
    try:
        r = json.loads(r["body"])
        return r["v"] == r["v"]
    except (ValueError, KeyError):
        return r.get("id")""",
        """
    for r in r["sizes"]:
        pass
    return r if isinstance(r, str) else r.get("id")""",
    ],
)
def test_a_name_that_may_still_be_the_record_keeps_its_fields(source, body):
    assert source.map(defined(body)).collect() == list(map(defined(body), RECORDS))


def test_a_steps_later_functions_do_not_see_a_trapped_record():
    def last(r):
        wb.increment("seen")
        return r["all"].pop()

    records = wb.from_records([{"j": f"[1, {n}]" if n % 50 else "{"} for n in range(COUNT)])
    run = records.assign(all="json.loads(j)", last=last, on_error="trap").run()
    assert [one["all"] for one in run.collect()] == [[1]] * (COUNT - COUNT // 50)
    assert run.counters == {"seen": COUNT - COUNT // 50}


@pytest.mark.parametrize(
    "function",
    [
        lambda r: ("abcdefghi"[r["n"]], "*" * r["n"]),
        lambda r: ("abcdefghi"[r["n"]], [n for n in range(r["n"])]),  # noqa: C416
        lambda r: (r["n"] < 9 and "*" * r["n"] == "**", "abcdefghi"[r["n"]]),
    ],
)
def test_a_record_goes_no_further_than_what_stopped_it(function):
    records = [{"n": 10**15 if number == 4000 else number % 9} for number in range(COUNT)]
    run = wb.from_records(records, partitions=1).map(function, on_error="trap").run()
    assert [one.record for one in run.trapped] == [records.pop(4000)]
    assert run.collect() == list(map(function, records))


@pytest.mark.filterwarnings("ignore::workbench.TrappedWarning")
def test_a_clash_of_names_is_trapped_though_no_later_step_reads_them(tmp_path):
    records = [{"x": 1, "id": 1, "in": {"id" if n % 2 else "y": 2}} for n in range(COUNT)]
    source = wb.read_json(wb.from_records(records).write_json(tmp_path / "a.jsonl"))
    assert source.unnest("in", on_error="trap").select("x").count() == COUNT / 2
    assert source.rename({"in": "id"}, on_error="trap").select("x").count() == 0


def test_a_limit_traps_only_the_broken_lines_that_it_passes(tmp_path):
    lines = ["{" if number in (3, 501, 901) else '{"a": 1}' for number in range(1, COUNT)]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    run = wb.read_json(tmp_path / "a.jsonl", on_error="trap").limit(5).run()
    assert [one.line for one in run.trapped] == [3]


def test_a_power_is_not_computed_for_a_record_that_its_guard_leaves_out():
    records = [{"n": 10**12 if number == 4000 else number % 9} for number in range(COUNT)]
    found = wb.from_records(records, partitions=1).filter("n < 9 and 7**n % 10 == 3").count()
    assert found == sum(one["n"] in (3, 7) for one in records)
