"""Columns, records and the oracle agree on random expressions and lambdas over every type.

A term is drawn with `$name` for each field, and becomes `name` or `r["name"]`.
Set WORKBENCH_CHAINS to try more.
"""

import os
import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.batch import Columns, Values
from workbench.batch.arrow import from_arrow
from workbench.batch.compaction import compact
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options
from workbench.export.code import run_code
from workbench.expr import columns, kernels, tree
from workbench.expr.expression import as_function, tree_of
from workbench.expr.functions import Field

ROUNDS = int(os.environ.get("WORKBENCH_CHAINS", "150"))
YORK, LORD_HOWE = ZoneInfo("America/New_York"), ZoneInfo("Australia/Lord_Howe")
AUTUMN, SPRING = datetime(2024, 11, 3, 4, tzinfo=UTC), datetime(2024, 3, 10, 6, tzinfo=UTC)
MINUTES = [0, 59, 75, 105, 135, 165, 1500, -1500]
TIMES = [(t + timedelta(minutes=n)).astimezone(YORK) for t in (AUTUMN, SPRING) for n in MINUTES]
VALUES = {
    "int": [0, 1, 2, -3, 7, 14, 100],
    "big": [0, 2, -1, 2**31, 2**53 + 1, 2**62, -(2**63)],
    "float": [0.0, -0.0, 0.05, 2.675, 1.5, -2.5, 1e308, 2.0**53, float("inf"), float("nan")],
    "text": ["", "a", "ab", "B a", " 12", "12", "007", "a/b/c", "\x1c a", "2024-01-05"],
    "wide": ["", "é", "İß", "a\u2003", "𝄞a", "a/é", "A"],
    "date": [date(2024, 1, 5), date(2024, 2, 29), date(1969, 12, 31), date(2023, 12, 31)],
    "time": [datetime(2024, 1, 5), datetime(2024, 1, 5, 14, 52, 7, 9), datetime(1969, 7, 20, 20)],
    "zoned": TIMES,
    "decimal": [Decimal(text) for text in ("0.05", "0.00", "1.55", "-0.07", "9999999999999.99")],
    "flag": [True, False],
    "span": [timedelta(), timedelta(hours=1), timedelta(days=-2, seconds=5), timedelta(days=40)],
    "list": [["a"], ["a", "b"], ["b", "", "c"]],
    "dict": [{"x": 1, "y": "a"}, {"x": -2, "y": ""}],
}
SIGNS = ["<", "<=", ">", ">=", "==", "!="]
FORMS = {
    "int": [
        *("$int", "$int2", "$big", "2", "0", "-3", "len({text})", "abs({int})", "-{int}"),
        *(f"({{int}} {sign} {{int}})" for sign in ("+", "-", "*", "//", "%", "&")),
        *("({int} ** 2)", "max({int}, {int})", "round({float})", "int({float})", "int({text})"),
        *("{date}.year", "{date}.month", "{date}.weekday()", "{zoned}.hour", "{zoned}.day"),
        *("{time}.minute", "{time}.microsecond", "{span}.days", "{span}.seconds", "len($list)"),
        *("({flag} + {flag})", "$dict['x']", "{text}.count('a')", "($int or 5)"),
        *("math.floor({float})", "{zoned}.isoweekday()", "({int} if {flag} else {int})"),
        *(
            "({span} // timedelta(hours=1))",
            "{text}.find('a')",
            "{zoned}.isocalendar()[1]",
            "{date}.isocalendar().year",
        ),
    ],
    "float": [
        *("$float", "$float2", "0.05", "1.5", "({int} / {int})", "float({int})", "-{float}"),
        *(f"({{float}} {sign} {{float}})" for sign in ("+", "-", "*", "/", "//", "%")),
        *("({float} * {int})", "round({float}, 2)", "math.sqrt({float})", "min({float}, {float})"),
        *("float({decimal})", "{span}.total_seconds()", "({float} if {flag} else {int})"),
        *(
            "max({float}, {int})",
            "min({int}, {float})",
            "{zoned}.timestamp()",
            "({span} / {span})",
            "(($float or 0) // 2)",
        ),
    ],
    "text": [
        *("$text", "$text2", "$wide", "'a'", "''", "({text} + {text})", "{text}.lower()"),
        *("{text}.upper()", "{text}.strip()", "{text}.lstrip('a')", "{text}.replace('a', 'é')"),
        *("{text}[:2]", "{text}[-2:]", "{text}[1:-1]", "{text}[0]", "{text}.split('/')[-1]"),
        *("{text}.split('/', 1)[0]", "{text}.split('/')[1]", "str({int})", "$list[0]", "$list[1]"),
        *("$dict['y']", "($text.strip() or {text})", "('x' if {flag} else 'y')", "{text}.title()"),
        *("({text} if {flag} else None)", "{date}.isoformat()", "{date}.strftime('%b %Y')"),
        *("{zoned}.strftime('%d %H%z')", "{time}.strftime('%H:%M')", "{time}.strftime('%S')"),
        *(f"{{text}}.{side}partition('/')[{part}]" for side in ("", "r") for part in range(3)),
        *("{text}.rsplit('/', 1)[0]", "{text}.removeprefix('a')", "{text}.removesuffix('é')"),
        *(f"'-'.join({{text}}.split('/')[{cut}])" for cut in (":2", "-2:", "1:-1", "2:1")),
        *("str({time})", "{time}.isoformat()", "str({time}.time())", "str({zoned}.time())"),
        *('f"{{ {$int:03} {$text!r}"', 'f"{$float:.1f}{$flag}"', "{zoned}.strftime('%H:%M:%S')"),
    ],
    "decimal": [
        *("$decimal", "$decimal2", "Decimal('0.5')", "-{decimal}", "abs({decimal})"),
        *(f"({{decimal}} {sign} {{decimal}})" for sign in "+-*/"),
        *("(1 - {decimal})", "({decimal} * {int})", "({decimal} * 0.5)"),
        *(
            "({decimal} if {flag} else 0)",
            "max({decimal}, 0)",
            "round({decimal}, 1)",
            "round({decimal}, 3)",
        ),
    ],
    "date": [
        "$date",
        "$date2",
        "date(2024, 1, 5)",
        "({date} + {span})",
        "{zoned}.date()",
        "date(2024, $int, $int2)",
    ],
    "time": [
        "$time",
        "({time} - {span})",
        "bucket({time}, '15min')",
        "bucket({time}, 'month')",
        "bucket({time}, '2d')",
        "{time}.replace(minute=0, second=0, microsecond=0)",
        "to_time(str({time}))",
    ],
    "zoned": [
        *("$zoned", "$zoned2", "({zoned} + {span})", "to_zone({zoned}, 'Australia/Lord_Howe')"),
        *(f"bucket({{zoned}}, '{size}')" for size in ("1h", "2h", "45min", "day", "week", "q")),
        *("to_zone({zoned}, 'UTC')", "{time}.replace(tzinfo=timezone.utc)"),
        *("datetime.fromtimestamp({int}, timezone.utc)", "to_time(str({zoned}))"),
        "datetime.fromtimestamp($int / 128 - 1e9, timezone.utc)",
        "{zoned}.replace(hour=1, minute=0, second=0, microsecond=0)",
    ],
    "span": [
        "$span",
        "timedelta(days=3)",
        "timedelta(hours={int}, days=1)",
        "timedelta(seconds={float})",
        "({date} - {date})",
        "({zoned} - {zoned})",
    ],
    "flag": [
        "$flag",
        *(f"({{{kind}}} {{sign}} {{{kind}}})" for kind in VALUES if kind in "int float text"),
        *(f"({{{kind}}} {{sign}} {{{kind}}})" for kind in ("date", "time", "zoned", "decimal")),
        *("({int} {sign} {float})", "({decimal} {sign} 0.05)", "(0.06 - 0.01 {sign} {decimal})"),
        *("({date} {sign} '2024-01-05')", "({time} {sign} '2024-01-05')", "(0 < {int} <= {int})"),
        *("({zoned} {sign} '2024-11-03 01:15')", "({zoned} {sign} '2024-11-03T06:15Z')"),
        *("({int} in (1, 2.0))", "({text} not in ['a', None])", "({decimal} in (0.05, 1))"),
        *("({date} in ('2024-01-05',))", "('a' in {text})", "({text} in {text})", "(not {text})"),
        *("({flag} and {flag})", "({flag} or {flag})", "(not {flag})", "({flag} & {flag})"),
        *("($float is None)", "($text is not None)", "{text}.startswith(('a', ' '))"),
        *("{text}.isdigit()", "({int} and {flag})", "({span} {sign} {span})", "({int} != None)"),
        *("(not re.search('a.*c$|^1', {text}))", r"(re.match(r'\d+', {text}) is None)"),
        *("bool(re.fullmatch('[a-c/]+|B a', {text}))", "('/b' not in {text})", "('é' in {text})"),
        *("({zoned} in ('2024-11-03T06:15Z',))", "({int} != 0 and 10 // {int} > 1)"),
        *("any(w in {text} for w in ('a', '1'))", "all({int} > n for n in [-1, 0])"),
        "bool(re.search('b A|[A-B]$', {text}, re.I))",
    ],
}
IMPORTS = """
import math, re
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from workbench.expr.times import bucket, to_time, to_zone
"""


def term(draw, kind, depth):
    forms = [form for form in FORMS[kind] if depth or "{" not in form]
    return re.sub(
        r"\{(\w+)\}",
        lambda m: draw.choice(SIGNS) if m[1] == "sign" else term(draw, m[1], depth - 1),
        draw.choice(forms),
    )


def drawn(seed, as_lambda):
    """A function, and records of the fields that it reads."""
    draw = random.Random(seed)
    text = ""
    while not re.search(r"\$\w", text):
        text = term(draw, draw.choice([*FORMS, "flag"]), draw.randint(1, 3))
    fields = {}
    for name in dict.fromkeys(re.findall(r"\$(\w+)", text)):
        choices = VALUES[name.rstrip("2")]
        choices = draw.sample(choices, draw.randint(2, len(choices))) + [None] * (
            draw.random() < 0.3
        )
        fields[f"{name}_"] = draw.choices(choices, k=24)
    if as_lambda:
        body = re.sub(r"\$(\w+)", r"r['\1_']", text)
        return run_code(f"{IMPORTS}f = lambda r: {body}")["f"], text, fields
    typed = text.replace("datetime.", "datetime.datetime.").replace("timezone.utc", "datetime.UTC")
    return re.sub(r"\$(\w+)", r"\1_", typed), text, fields


def in_arrow(values, coded):
    kind = pa.decimal128(15, 2) if any(type(one) is Decimal for one in values) else None
    if any(getattr(one, "tzinfo", None) for one in values):
        instants = [one and one.astimezone(UTC) for one in values]
        return pa.array(instants, pa.timestamp("us", YORK.key))
    array = pa.array(values, kind)
    return array.dictionary_encode() if coded and array.type == pa.string() else array


def outcome(compute):
    try:
        return repr(compute())
    except Exception as error:
        return type(error)


@pytest.fixture(autouse=True)
def every_batch_is_large(monkeypatch):
    monkeypatch.setattr(columns, "LEAST_RECORDS", 1)
    monkeypatch.setattr(kernels.spreading, "_SAMPLE", 8)
    monkeypatch.setattr("workbench.batch.compaction.WORTHWHILE", 1)


@pytest.mark.parametrize("as_lambda", [False, True])
@pytest.mark.parametrize("layout", ["arrow", "dictionary", "packed", "objects"])
def test_columns_give_what_records_give(as_lambda, layout):
    answered = 0
    for seed in range(4 * ROUNDS):
        given, text, fields = drawn(seed, as_lambda)
        held = {name: Values(values) for name, values in fields.items()}
        if layout == "packed":
            held = {name: compact(one) for name, one in held.items()}
        elif layout != "objects":
            held = {n: from_arrow(in_arrow(v, layout == "dictionary")) for n, v in fields.items()}
        batch, function = Columns(held, 24), as_function(given, tuple(fields))
        lowered = tree_of(function)
        assert tree.is_transparent(lowered), text
        inputs = {
            id(leaf): held[leaf.name] if isinstance(leaf, Field) and not leaf.path else batch
            for leaf in tree.leaves(lowered)
        }
        for leaf in tree.leaves(lowered):
            if isinstance(leaf, Field) and leaf.path:
                found = kernels.members(held[leaf.name], leaf.path[0])
                inputs[id(leaf)] = found or Values(list(map(leaf, batch.rows())))
        expected = outcome(lambda: list(map(function, batch.rows())))  # noqa: B023
        assert outcome(lambda: list(map(lowered, batch.rows()))) == expected, text  # noqa: B023
        if (result := columns.on_columns(lowered, inputs, 24)) is not None:
            assert outcome(result.rows) == expected, (seed, text, fields)
            answered += 1
        else:
            assert not isinstance(expected, str), (seed, text, fields)
    assert answered > 2 * ROUNDS


@pytest.mark.filterwarnings("ignore:In your function")
@pytest.mark.parametrize("as_lambda", [False, True])
def test_the_engine_agrees_with_the_oracle_and_the_schema(tmp_path, as_lambda):
    for seed in range(-ROUNDS, 0):
        given, text, fields = drawn(seed, as_lambda)
        table = pa.table({name: in_arrow(values, seed % 2) for name, values in fields.items()})
        pq.write_table(table, tmp_path / f"{seed}.parquet", row_group_size=12)
        source = wb.read_parquet(tmp_path / f"{seed}.parquet", partitions=2)
        pipe = source.filter(given) if seed % 3 == 0 else source.select(out=given)
        expected = outcome(lambda: wb.single_machine(pipe))  # noqa: B023
        options = Options(inline=True, measure=True)
        found = outcome(lambda: evaluate(pipe.node, options=options)[0][0].rows())  # noqa: B023
        assert found == expected, (seed, text, fields)
        if isinstance(expected, str) and (kind := pipe.schema.get("out", object)) is not object:
            kinds = {type(record["out"]) for record in wb.single_machine(pipe)}
            assert kinds <= {kind, type(None)}, (seed, text)
