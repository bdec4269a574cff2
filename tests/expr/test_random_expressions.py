"""Columns, records and the oracle agree on random expressions and lambdas over every type.

A term is drawn with `$name` for each field, and becomes `name` or `r["name"]`.
Set WORKBENCH_CHAINS to try more.
"""

import os
import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path, PurePosixPath  # noqa: F401
from urllib.parse import parse_qs, parse_qsl, unquote, unquote_plus  # noqa: F401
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
    "counts": [[], [3], [-3, 3, 2], [1, -2, 7], [2**62, 2**62]],
    "sizes": [[], [0.1] * 10, [1e16, 1.0, -1e16], [-0.0, 0.0], [2.5], [1.0, float("nan")]],
    "map": [{}, {"x": 1}, {"y": None, "x": 0}, {"z": 4}],
    "query": ["", "a=1&b=2&a=x+y", "%61=%C3%A9%2&a=", "a&b=%41", "ba=%zz=", "a=%ff"],
    "json": [
        '{"a": [1, 2.0]}',
        '{"a": 1e999}',
        '{"a": "\\ud800"}',
        '{"a": 1, "a": null}',
        "{",
        '{"b": 2}',
    ],
    "zone": ["UTC", "Europe/Oslo", "Australia/Lord_Howe"],
    "dict": [{"x": 1, "y": "a"}, {"x": -2, "y": ""}],
}
SIGNS = ["<", "<=", ">", ">=", "==", "!="]
FORMS = {
    "int": [
        *("$int", "$int2", "$big", "2", "0", "-3", "len({text})", "abs({int})", "-{int}"),
        *(f"({{int}} {sign} {{int}})" for sign in ("+", "-", "*", "//", "%", "&")),
        *("({int} ** 2)", "max({int}, {int})", "round({float})", "int({float})", "int({text})"),
        *("sum(n * $int for n in $counts)", "sum(a * b for a, b in zip($counts, $counts2))"),
        *("sum(b - a for a, b in itertools.pairwise($counts))", "sum($map.values())"),
        *("sum($counts[i] for i in range(len($counts)))", "$counts[{int}]", "sorted($counts)[0]"),
        *("max($counts, key=abs)", "min($counts, key=lambda n: n % 2 + $int)", "len(range($int))"),
        *("sum(i for i, w in enumerate($list, start=1) if w == $text)", "sum(range(1, $int))"),
        *("next((m for n in $counts for m in $counts2 if m > n), 0)", "twice({int})"),
        *("{date}.year", "{date}.month", "{date}.weekday()", "{zoned}.hour", "{zoned}.day"),
        *("{time}.minute", "{time}.microsecond", "{span}.days", "{span}.seconds", "len($list)"),
        *("({flag} + {flag})", "$dict['x']", "{text}.count('a')", "($int or 5)"),
        *("math.floor({float})", "{zoned}.isoweekday()", "({int} if {flag} else {int})"),
        *("sum($counts)", "max($counts)", "min($counts)", "sum(n * 2 for n in $counts if n > 0)"),
        *("len([w for w in $list if w])", "len($counts or [])", "[{int}, {int}][-1]", "$map['x']"),
        *(
            "dict($map).get('y')",
            "$map.get('y')",
            "$map.get('x', $int)",
            "sum(w == 'a' for w in {text}.split('/'))",
        ),
        *(
            "next(n for n in $counts + [9] if n > 1)",
            "next((len(w) for w in $list if w), -1)",
            "len({ w for w in $list })",
            "to_zone({zoned}, $zone).hour",
        ),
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
        *("float({text})", "float(str({float}))", "float({text} + '.5')"),
        *("float({decimal})", "{span}.total_seconds()", "({float} if {flag} else {int})"),
        *("sum($sizes)", "max($sizes)", "min($sizes)", "sum([x / 3 for x in $counts])"),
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
        *("max($list)", "max($list, key=len)", "'/'.join(sorted($list, key=len, reverse=True))"),
        *("''.join(reversed($list))", "str([c for w in $list if w for c in w.split('a') if c])"),
        *("str({ k: v for k, v in $map.items() if v })", "str([k for k in $map.keys()])"),
        *("{ w: w + {text} for w in $list }.get('a')", "str(parse_qsl($query))", "host({text})"),
        *("str(parse_qsl($query, keep_blank_values=True))", "str($list + [{text}])"),
        *("str(parse_qs($query, keep_blank_values=True).get('a'))", "str(sorted($sizes))"),
        *("dict(p.split('=', 1) for p in $query.split('&') if '=' in p).get('a')",),
        *("str([{ 'n': n, 'of': $text, 'share': n / len($counts) } for n in $counts])",),
        *("str(max([$zoned, $zoned2]))", "str(dict(zip($list, $counts)))"),
        *("str(list(parse_qs($query)))", "str([p for p in parse_qs($query).items()])"),
        *("str([k for k in $map])", "str(sorted($map))"),
        "str(list(dict(parse_qsl($query)).items()))",
        *("str(len(parse_qs($query)))", "str([d for y, w, d in [{date}.isocalendar()]])"),
        *("str({ **($map or { }), 'n': 1, 'x': 2 })", "str({ **($dict or { }), 'n': 1, 'x': 2 })"),
        *("str(list(reversed(enumerate($list))))", "str([b for (_, _), _, b in [($list, 1, 2)]])"),
        *(r"str(re.findall(r'\b\d(\d)\b|c', {text}))", "str(re.findall('b*', {text}, re.I))"),
        *("Path($text + '.' + $text2).suffix", "Path($text).stem"),
        *("{text}.split()[-1]", "str({text}.split())", "{text}[-1]", 'f"{$text}/{$int}:{$text2}"'),
        *("(m[0] if (m := re.search('a.', $text)) else {text})", "PurePosixPath($text or '').name"),
        *("str({time})", "{time}.isoformat()", "str({time}.time())", "str({zoned}.time())"),
        *('f"{{ {$int:03} {$text!r}"', 'f"{$float:.1f}{$flag}"', "{zoned}.strftime('%H:%M:%S')"),
        *("'+'.join(w.upper() for w in $list)", "str([{text}, {int}])", "str($counts[1:])"),
        *("str([n + 1 for n in $counts])", "str(json.loads($json)['a'])", "unquote($query)"),
        *("parse_qs($query)['a'][0]", "parse_qs($query).get('a', ['-'])[-1]"),
        *("dict(parse_qsl($query)).get('b')", "unquote_plus($query)", "re.sub('a*', '-', {text})"),
        *(r"re.search(r'(a)|[(b-d]|(\d+)', {text}).group(2)", "re.match('(?:a|B)(.+)', {text})[1]"),
        *("re.search('[a-c]+', {text}).group()", 'f"{$time:%Y-%m} {$date:%d}"', 'f"{$zoned:%H%z}"'),
        *("str(json.loads($json).get('b', 0))", "str(tuple(map(int, {text}.split('-'))))"),
        *(r"re.sub(r'\d+|^a|\s', '#', {text})", r"re.sub(r'(a)/', r'\1', {text})"),
    ],
    "decimal": [
        *("$decimal", "$decimal2", "Decimal('0.5')", "-{decimal}", "abs({decimal})"),
        *(f"({{decimal}} {sign} {{decimal}})" for sign in "+-*/"),
        *("(abs({decimal}) // 2)", "(abs({decimal}) % Decimal('0.3'))", "({decimal} // {decimal})"),
        *("({decimal} / 100)", "({decimal} / 8)", "($decimal / 100 * {decimal} / Decimal('2.5'))"),
        *("Decimal(int({decimal}))", "Decimal(math.ceil({decimal}) - math.floor({decimal}))"),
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
        "bucket({date}, '5mo')",
        "{date}.replace(day={int})",
    ],
    "time": [
        "$time",
        "({time} - {span})",
        "bucket({time}, '15min')",
        "bucket({time}, 'month')",
        "bucket({time}, '2d')",
        "{time}.replace(minute=0, second=0, microsecond=0)",
        "to_time(str({time}))",
        "{time}.replace(day=1, minute={int})",
        "{zoned}.replace(tzinfo=None, second=0)",
        "datetime.utcfromtimestamp($int / 128 - 1e9)",
    ],
    "zoned": [
        *("$zoned", "$zoned2", "({zoned} + {span})", "to_zone({zoned}, 'Australia/Lord_Howe')"),
        *(f"bucket({{zoned}}, '{size}')" for size in ("1h", "2h", "45min", "day", "week", "q")),
        *(
            "to_zone({zoned}, 'UTC')",
            "to_zone({zoned}, $zone)",
            "$zoned.astimezone(ZoneInfo($zone or 'UTC'))",
            "{time}.replace(tzinfo=timezone.utc)",
        ),
        *("datetime.fromtimestamp({int}, timezone.utc)", "to_time(str({zoned}))"),
        "datetime.fromtimestamp($int / 128 - 1e9, timezone.utc)",
        "{zoned}.replace(hour={int})",
        "{time}.replace(tzinfo=ZoneInfo('America/New_York'))",
        "{zoned}.replace(hour=1, minute=0, second=0, microsecond=0)",
    ],
    "span": [
        "$span",
        "timedelta(days=3)",
        "timedelta(hours={int}, days=1)",
        "timedelta(seconds={float})",
        "({date} - {date})",
        "({zoned} - {zoned})",
        "(to_time(str($zoned)) - to_time(str($zoned2)))",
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
        *("('a' in $list)", "(1 not in $sizes)", "('x' in $map)", "('a' in parse_qs($query))"),
        *(
            "any(n > 2 for n in $counts)",
            "all(w.isalpha() for w in $list)",
            "(not $counts)",
            "bool($dict)",
            "bool($map)",
            "bool({decimal})",
        ),
        *("bool({zoned})", "(not {span})", "bool({date})", "('y' in $dict)", "($list is None)"),
        *(
            "(({int}, {text}) {sign} ({int}, 'ab'))",
            "(({decimal}, {date}) {sign} ($decimal, $date))",
        ),
        "bool(re.search('b A|[A-B]$', {text}, re.I))",
    ],
}
IMPORTS = """
import itertools, json, math, re
from urllib.parse import parse_qs, parse_qsl, unquote, unquote_plus
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PurePosixPath
from zoneinfo import ZoneInfo
from workbench.expr.times import bucket, to_time, to_zone

def twice(n):
    return n and 2 * n

def host(text, mark="/"):
    for part in text.split(mark):
        if part:
            return part.lower()
    return str(twice(len(text)))
"""
twice, host = map(run_code(IMPORTS).get, ("twice", "host"))


def term(draw, kind, depth):
    forms = [form for form in FORMS[kind] if depth or "{" not in form]
    return re.sub(
        r"\{(\w+)\}",
        lambda m: draw.choice(SIGNS) if m[1] == "sign" else term(draw, m[1], depth - 1),
        draw.choice(forms),
    )


def is_python(text):
    """A `:=` cannot stand in what a comprehension loops over."""
    try:
        compile(text.replace("$", ""), "", "eval")
    except SyntaxError:
        return False
    return True


def drawn(seed, as_lambda, shape="f = lambda r: {}"):
    """A function, and records of the fields that it reads."""
    draw = random.Random(seed)
    text = ""
    while not re.search(r"\$\w", text) or not is_python(text):
        text = term(draw, draw.choice([*FORMS, "flag"]), draw.randint(1, 3))
    fields = {}
    for name in dict.fromkeys(re.findall(r"\$(\w+)", text)):
        choices = VALUES[name.rstrip("2")]
        if name.startswith("counts") and draw.random() < 0.1:
            choices = [*choices, [1, None]]
        choices = draw.sample(choices, draw.randint(2, len(choices))) + [None] * (
            draw.random() < 0.3
        )
        fields[f"{name}_"] = draw.choices(choices, k=24)
    if as_lambda:
        body = re.sub(r"\$(\w+)", r"r['\1_']", text)
        return run_code(IMPORTS + shape.format(body))["f"], text, fields
    typed = text.replace("datetime.", "datetime.datetime.").replace("timezone.utc", "datetime.UTC")
    typed = re.sub(r"\b(?=parse_qs|unquote|ZoneInfo|Path|PurePosix|twice|host)", "@", typed)
    return re.sub(r"\$(\w+)", r"\1_", typed), text, fields


def in_arrow(values, coded):
    kind = pa.decimal128(15, 2) if any(type(one) is Decimal for one in values) else None
    if any(type(one) is dict and one in VALUES["map"] for one in values):
        kind = pa.map_(pa.string(), pa.int64())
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
    monkeypatch.setattr(kernels.zones, "_LEAST_SHARE", 1)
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
        if not tree.is_transparent(lowered):
            # A group of a literal that has no match, or a second use of one name.
            assert re.search(r"', '\w*'\)(\.group|\[)|:=.*:=", text), text
            continue
        inputs = {
            id(leaf): held[leaf.name] if isinstance(leaf, Field) and not leaf.path else batch
            for leaf in tree.leaves(lowered)
        }
        for leaf in tree.leaves(lowered):
            if isinstance(leaf, Field) and leaf.path:
                found = kernels.members(held[leaf.name], leaf.path[0])
                inputs[id(leaf)] = found or Values(list(map(leaf, batch.rows())))
        expected = outcome(lambda: list(map(function, batch.rows())))  # noqa: B023
        called = outcome(lambda: list(map(lowered, batch.rows())))  # noqa: B023
        # Python looks a method up before its arguments, which may raise too.
        assert called == expected or (expected is AttributeError and type(called) is type), text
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


CATCHING = """
def f(r):
    try:
        return {}
    except (ValueError, TypeError):
        return 0
    except (LookupError, ArithmeticError, AttributeError):
        return "other"
"""


@pytest.mark.filterwarnings("ignore:In your function", "ignore::workbench.TrappedWarning")
@pytest.mark.parametrize("way", ["expression", "lambda", "try"])
def test_records_that_raise_are_trapped_or_handled_as_by_the_oracle(tmp_path, way):
    some_failed = 0
    for seed in range(-3 * ROUNDS, -ROUNDS):
        given, text, fields = drawn(seed, way != "expression", *[CATCHING] * (way == "try"))
        table = pa.table({name: in_arrow(values, seed % 2) for name, values in fields.items()})
        pq.write_table(table, tmp_path / f"{seed}.parquet")
        source = wb.read_parquet(tmp_path / f"{seed}.parquet", partitions=1)
        step = source.filter if seed % 3 == 0 else source.map
        pipe = step(given, on_error="raise" if way == "try" else "trap")
        expected = outcome(lambda: wb.single_machine(pipe))  # noqa: B023
        options = Options(inline=True, measure=seed % 5 == 0)
        found = outcome(lambda: evaluate(pipe.node, options=options)[0][0].rows())  # noqa: B023
        assert found == expected, (seed, text, fields)
        if isinstance(expected, str) and seed % 3:
            results = wb.single_machine(pipe)
            some_failed += 12 <= len(results) - results.count("other") < 24
    assert some_failed >= 3
