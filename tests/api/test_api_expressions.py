"""What the names in an expression mean."""

import datetime
from collections import namedtuple
from dataclasses import dataclass

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench import agg

Trip = namedtuple("Trip", "km key")
NOON = datetime.datetime(2020, 1, 2, 12)


@dataclass
class Leg:
    km: int


class Named:
    __slots__ = ("name",)

    def __init__(self, name):
        self.name = name


class Span(namedtuple("Span", "start stop")):
    @property
    def length(self):
        return self.stop - self.start


@pytest.mark.parametrize(
    ("record", "text", "expected"),
    [
        ("A b", "_.lower().split()", ["a", "b"]),
        (("a", 2), "key * value", "aa"),
        (("a", {"n": 2}), "value.n", 2),
        (Trip(5, "k"), "(km, key)", (5, "k")),
        (Leg(5), "km + _.km", 10),
        ({"x": 1}, "[x for x in range(3)] + [x]", [0, 1, 2, 1]),
        ({"x": [1, 2]}, "[x * 2 for x in x]", [2, 4]),
        ({"x": 2}, "(lambda x: x + 1)(x * 10)", 21),
        ({"x": 2}, "(y := x + 1) * y", 9),
        ({"x": 2}, "sum(x * i for i in range(3))", 6),
        ({"x": 2}, "f'{x:03} @a `b`'", "002 @a `b`"),
        ({"x": 2}, " x +\n 1  # one more", 3),
        ({"max": 3, "min": 1}, "max(max, min) - min", 2),
        ({"type": "a", "id": 1}, "(type, type(id).__name__)", ("a", "int")),
        ({"words": "A b"}, "words(words)", ["a", "b"]),
        ({"w": ["bb", "a"]}, "sorted(w, key=len)", ["a", "bb"]),
        ({"w": ["1"]}, "list(map(int, w))", [1]),
        ({"w": "a"}, "isinstance(w, (int, str))", True),
        ({"w": "A"}, "str.lower(w)", "a"),
        ({"p": "$1,234.50 "}, "number(p)", 1234.5),
        ({"w": "aab"}, "Counter(w).most_common(1)", [("a", 2)]),
        ({"x": 4}, "math.sqrt(x) < math.pi", True),
        ({"math": 4}, "math + 1", 5),
        ({"t": '{"a": 1}'}, "json.loads(t).a, re.findall('a', t)", (1, ["a"])),
        ({"y": 2020}, "datetime.date(y, 1, 2).day", 2),
        ({"datetime": NOON}, "(datetime.hour, datetime.date())", (12, NOON.date())),
        ({"datetime": NOON}, "datetime + datetime.timedelta()", NOON),
        ({"x": [1, 3]}, "statistics.mean(itertools.chain(x))", 2),
        ({"user": {"name": "a", "items": 2}}, "user.name.upper() * user.items", "AA"),
        ({"users": [{"name": "a"}]}, "[u.name for u in users]", ["a"]),
        ({"dep delay": 1, "class": 2}, "`dep delay` + `class`", 3),
        ({"a": {"b c": 1}}, "a.`b c`", 1),
        ({"2016": 5}, "`2016` + 2016", 2021),
        ({"a": None}, "a is None and a != 1 and not a", True),
        ({"x y": 1}, "f'{`x y`}, {{`a`}}, {@NOON.hour}'", "1, {`a`}, 12"),
        ({"n": "1", "type": "i"}, "{'i': int, 'f': float}[type](n)", 1),
        (Named("a"), "name + _.name", "aa"),
        (Span(1, 3), "length", 2),
        ({"size_µm": 2}, "[size_µm * µ for µ in [3]]", [6]),
        ({"code": "1 / 0"}, "code", "1 / 0"),
    ],
)
def test_meanings(run, of, record, text, expected):
    assert run(of(record).map(text)) == [expected]


@pytest.mark.parametrize(
    "name",
    [
        *["dep delay", "a-b", "a.b", "class", "price ($)", "delay (min)", "it's", "100%", "größe"],
        *["len", "None", "@timestamp", "_id", "2016-01", "#", "1st", "a/b", "µ", "a, b", "007"],
    ],
)
def test_text_that_is_exactly_a_name_is_that_field(run, of, name):
    pipe = of({name: 7, "a": 1, "b": 1})
    assert run(pipe.group_by(name).aggregate(s=agg.sum(name))) == [{name: 7, "s": 7}]
    assert run(pipe.sort_by(name).filter(f"`{name}` == 7").select(name)) == [{name: 7}]


@pytest.mark.parametrize("name", ["a<b", 'say "hi"', "x=1", " a ", "A+", "size [", "", "_"])
def test_any_known_name_is_that_field(run, name):
    pipe = wb.from_records([{name: 7, "a": 1}])
    assert run(pipe.select(name).rename({name: "x"})) == [{"x": 7}]


def test_a_heading_with_dots(run):
    iris = wb.from_records([{"Sepal.Length": 5.5, "picked.on": NOON}])
    assert run(iris.map("Sepal.Length > 5, picked.on.year")) == [(True, 2020)]


def test_a_json_name_that_reads_as_a_subtraction(run, json_file):
    hits = json_file([{"user-agent": "x", "a": 3, "b": 1}])
    counts = hits.group_by("user-agent").aggregate(n=agg.count())
    assert run(counts) == [{"user-agent": "x", "n": 1}]
    assert run(hits.join(counts, "user-agent")) == [{"user-agent": "x", "a": 3, "b": 1, "n": 1}]
    assert run(hits.group_by("a-b").aggregate(n=agg.count())) == [{"key": 2, "n": 1}]


def test_a_function_of_ones_own_alone_is_called(run):
    odd = lambda x: x % 2  # noqa: E731, F841
    assert run(wb.from_records([1, 2]).filter("@odd")) == [1]


def test_a_number_that_is_a_name_is_refused(run, of):
    with pytest.raises(wb.WorkbenchError, match="`2016`"):
        run(of({"2016": 5}).map("2016"))
    with pytest.raises(wb.WorkbenchError, match="`2016`"):
        run(of({"2016": 5}).aggregate(agg.sum("2016")))


def test_columns_that_are_numbers(run):
    years = wb.from_records([{2016: 5}])
    assert run(years.map("`2016` + 1")) == [6]
    assert run(years.group_by(2016).count()) == [(5, 1)]
    with pytest.raises(wb.WorkbenchError, match="backticks"):
        years.map("2016")


def test_a_group_is_a_list_and_has_no_fields():
    with pytest.raises(wb.WorkbenchError, match="Write _"):
        wb.from_records([{"x": 1}]).group_by("x").map_groups("x")


def test_what_one_record_lacks_is_none(run, of):
    pipe = of({"id": 1, "user": {"name": "a"}}, {"user": {}}, {"user": None}, {})
    assert run(pipe.map("(id, user.name)")) == [(1, "a"), *[(None, None)] * 3]


def test_variables_are_captured_when_the_step_is_built(run):
    def double(x):
        return 2 * x

    pipes = []
    for least in 1, 2:  # noqa: B007
        pipes.append(wb.from_records([1, 2]).filter("_ >= @least").map("@double(_)"))
    assert [run(pipe) for pipe in pipes] == [[2, 4], [4]]
    scale = 10  # noqa: F841
    assert [run(p.aggregate(agg.sum("_ * @scale"))) for p in pipes] == [[60], [40]]
    assert run(pipes[0].reduce("min(a + b, @scale)")) == [6]


@pytest.mark.parametrize(
    "steps",
    [
        lambda p: p.filter("dealy > 1"),
        lambda p: p.filter("dealy == 1"),
        lambda p: p.filter("dealy > 1", on_error="trap"),
        lambda p: p.map("dealy"),
        lambda p: p.select("dealy"),
        lambda p: p.assign(a="1", b="dealy"),
        lambda p: p.drop("dealy"),
        lambda p: p.rename({"dealy": "d"}),
        lambda p: p.drop_missing("dealy"),
        lambda p: p.explode("dealy"),
        lambda p: p.unpivot(keep="dealy"),
        lambda p: p.parse("(?P<a>.)", field="dealy"),
        lambda p: p.sort_by("dealy"),
        lambda p: p.distinct("dealy"),
        lambda p: p.group_by("dealy").count(),
        lambda p: p.group_by("k", value="dealy").to_list(),
        lambda p: p.group_by("k").aggregate(m=agg.mean("dealy")),
        lambda p: p.group_by("k").sorted_by("dealy").to_list(),
        lambda p: p.group_by("k", value="k").sorted_by("dealy").to_list(),
        lambda p: p.group_by("k").assign(m=agg.max("dealy")),
        lambda p: p.aggregate(agg.sum("dealy")),
        lambda p: p.join(p, "dealy"),
        lambda p: p.join(p, "k", right_on="dealy", how="anti"),
        lambda p: p.map("(k, _)").map_values("dealy"),
        lambda p: p.map("dealy").limit(1),
        lambda p: p.assign(a="dealy").select("k"),
    ],
)
def test_a_misspelt_field_suggests_the_nearest(run, json_file, steps):
    records = [{"k": 1, "delay": 2}, {"k": 2, "delay": 3}]
    for source in wb.from_records(records), json_file(records, partitions=2):
        with pytest.raises(wb.WorkbenchError, match=r"'dealy'.*Did you mean 'delay'"):
            run(steps(source))


def test_a_misspelt_field_fails_when_built_if_the_fields_are_known():
    totals = wb.from_records([{"k": 1}]).group_by("k").aggregate(total=agg.count())
    with pytest.raises(wb.WorkbenchError, match=r"sort_by\('totl'\).*'total'"):
        totals.sort_by("totl")
    with pytest.raises(wb.WorkbenchError, match="'total'"):
        totals.map("_.totl")


def test_a_misspelt_path(run, json_file):
    with pytest.raises(wb.WorkbenchError, match=r"'user.nmae'.*'user.name'"):
        run(json_file([{"user": {"name": "a"}}]).map("user.nmae"))


def test_a_field_that_only_the_last_record_has(run, json_file):
    pipe = json_file([{"a": 1}] * 50 + [{"late": 2}], partitions=4).map("late")
    assert run(pipe.limit(1)) == [None]
    assert run(pipe) == [None] * 50 + [2]


def test_a_filter_that_leaves_only_records_without_the_field(run, json_file):
    events = json_file([{"kind": "view"}, {"kind": "buy", "price": 2}])
    assert run(events.filter("kind == 'view'").aggregate(agg.sum("price"))) == [0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "Write x == 1"),
        ("x > 1 && x < 3", "Write x > 1 and x < 3"),
        ("x == true", "Write x == True|True, False"),
        ("x >", "not a Python expression"),
        ("", "not a Python expression"),
        ("x) + (x", "not a Python expression"),
        ("_.split(", "not a Python expression"),
        ("mine(x)", "@mine"),
        ("mine(_)", "@mine"),
        ("x > @nothing", "not defined"),
        ("-" * 500 + "x>1", "levels deep"),
        ("lambda r: r", "without lambda"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_expressions(run, of, text, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        run(of({"x": 1}).filter(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'Tis the whale's, boys' ''x", ["tis", "the", "whale's", "boys", "x"]),
        ("“Don’t”—a_b 42", ["don't", "a", "b", "42"]),
        ("Привет, МИР! Cafe\u0301", ["привет", "мир", "café"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        (None, []),
        (float("nan"), []),
    ],
)
def test_words(text, expected):
    assert wb.words(text) == expected


@given(st.text("aB1 '’‘—“_-é\n", max_size=12))
def test_the_quick_ways_to_words_agree_with_the_pattern(text):
    plain = text.lower().replace("’", "'")
    assert wb.words(text) == regex.findall(r"[\p{L}\p{N}]+(?:'[\p{L}\p{N}]+)*", plain)


def test_number():
    texts = ["1,234", "-$5.50", "€ 7", "(1,000)", "12.5%", "1e3", " ", None, 3, "1 234.5 €"]
    assert repr(list(map(wb.number, texts))) == repr(
        [1234, -5.5, 7, -1000, 0.125, 1000.0, None, None, 3, 1234.5]
    )
    for text in "1,5", "1.234,50", "0,123", "abc", "1-2", "()", "-", "5 5", "1 234,567", "1$2":
        with pytest.raises(ValueError, match="not a number"):
            wb.number(text)
