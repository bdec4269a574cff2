"""What a learner is told for no answer, a typical wrong one, and a broken one."""

from itertools import groupby, pairwise
from statistics import median

import pytest

import workbench as wb
from workbench import agg, course
from workbench.course.exercises import EXERCISES


def families(words):
    return words.group_by("''.join(sorted(_))")


def spell(days):
    return max((len(list(run)) for wet, run in groupby(days) if wet), default=0)


def members(latest):
    return latest.filter("value == 'join'").map("key")


def hops(routes):
    return routes.map("value, key").join_by_key(routes).map("value").filter("key != value")


# A wrong answer as a learner would write it, and words of the hint that it should get.
MISTAKES = [
    ("1.1", lambda p: p.group_by(len).count(), "lengths of lines"),
    ("1.1", lambda p: p.map(wb.words).group_by(len).count(), "flat_map gives"),
    ("1.2", lambda p: p.flat_map(wb.words).group_by().count(), "Make a set"),
    ("1.3", lambda p: families(p).map_groups(sorted).map("value"), "alone is no family"),
    ("1.3", lambda p: families(p).to_list().map("value").filter("len(_) > 1"), "Sort each"),
    ("2.1", lambda p: p.reduce("max(a, b) - min(a, b)"), "A difference forgets"),
    ("2.2", lambda p: p.aggregate(agg.mean("mean")), "mean of the means"),
    ("2.3", lambda p: p.map_partitions("[n for n in _ if n > sum(_) / len(_)]"), "its own mean"),
    ("3.1", lambda p: p.group_by("_ % 2", partitions=2).count(), "Keep the number"),
    (
        "3.3",
        lambda p: p.group_by_key().map_groups(
            lambda ms: max((b - a for a, b in pairwise(ms)), default=0)
        ),
        "not in order",
    ),
    (
        "4.1",
        lambda p: p.aggregate(flights=agg.count(), flown=agg.count(), worst=agg.max("delay")),
        "counts records",
    ),
    ("4.2", lambda p: p.aggregate(agg.monoid(set, "a & b")), "empty set"),
    ("4.3", lambda p: p.map_partitions(lambda days: [spell(days)]).reduce(max), "chunk's edge"),
    ("4.3", lambda p: p.map(int).reduce("a + b"), "all the wet days"),
    ("5.1", lambda p: p.group_by().count().filter("value >= 12 / 4").map("key"), "Exactly"),
    ("5.3", lambda p: p.group_by_key().count(), "Those are views"),
    ("6.1", lambda p, f: f.join(p, "tailnum", how="anti").map("tailnum"), "Swap the sides"),
    ("6.2", lambda a, f: a.join(f, "carrier").group_by("name").count(), "inner join drops"),
    ("6.2", lambda a, f: a.join(f, "carrier", how="left").group_by("name").count(), "its dest"),
    (
        "6.3",
        lambda d, s: d.join_by_key(s).map_values("_[0] - _[1]").reduce_by_key("a + b"),
        "paired every",
    ),
    ("7.1", lambda p: p.filter(str.isdigit).map(int), "isdigit"),
    ("7.1", lambda p: p.map(int, on_error="trap").filter("_"), "Zero"),
    ("7.2", lambda p: p.drop_missing("port").group_by("port.strip().title()").count(), "was lost"),
    ("7.3", lambda p: p.group_by("number").count().filter("value > 1").map("key"), "exact copy"),
    ("8.1", lambda p: p.group_by("robot").aggregate(agg.first("battery")), "least time"),
    ("8.2", lambda p: p.group_by(partitions=1).count().sort_by("-value").limit(2), "A tie"),
    (
        "8.3",
        lambda p: p.map_partitions(lambda ds: [(d, b - a) for (_, a), (d, b) in pairwise(ds)]),
        "across the seam",
    ),
    (
        "9.1",
        lambda p: p.map("(value, key), 0").join_by_key(p.map("_, 0"), how="anti").map("key"),
        "missing ways back",
    ),
    ("9.2", hops, "distinct()"),
    ("9.3", lambda r, s: s.union(s.map("_, 0").join_by_key(r).map("value[1]")), "one flight"),
    (
        "10.1",
        lambda old, new: (
            old.parse(r"(?P<item>.*),(?P<dollars>\d+)")
            .union(new)
            .group_by("item")
            .aggregate(agg.sum("dollars"))
        ),
        "in cents",
    ),
    ("10.2", lambda p: members(p.group_by("user").aggregate(agg.last("action"))), "to arrive"),
    ("10.2", lambda p: members(p.group_by("user").aggregate(agg.max("action"))), "join again"),
    ("10.3", lambda p: p.group_by("user").aggregate(agg.sum("amount")), "delivered twice"),
    ("10.3", lambda p: p.map("user, amount").distinct().reduce_by_key("a + b"), "Only the id"),
]


@pytest.mark.parametrize(("number", "answer", "words"), MISTAKES, ids=[m[0] for m in MISTAKES])
def test_a_typical_mistake_gets_its_own_hint(number, answer, words):
    feedback = course.check(number, answer)
    assert feedback.verdict == "not yet"
    assert words in feedback.hint and feedback.hint in EXERCISES[number].mistakes, feedback


def test_every_pointed_hint_is_reached_above():
    for number, exercise in EXERCISES.items():
        for hint in exercise.mistakes:
            assert any(n == number and words in hint for n, _, words in MISTAKES), hint


@pytest.mark.parametrize(
    ("number", "answer", "words"),
    [
        ("3.1", lambda p: p.group_by(partitions=2).count(), "even numbers are not alone"),
        ("3.2", lambda p: p.group_by_key().map_groups(max), "7 records crossed"),
        ("5.2", lambda p: p.group_by_key(partitions=2).map_groups(median), "1,000 records"),
        ("5.2", lambda p: p.group_by_key(partitions=9).map_groups(median), "have 2 reducers"),
        ("5.3", lambda p: p.group_by_key().map_groups("len(set(_))"), "one reducer received"),
        ("2.1", lambda p: p.map_partitions("[max(_) - 3] if len(_) == 3 else []"), "by luck"),
    ],
)
def test_the_right_records_by_the_wrong_means(number, answer, words):
    feedback = course.check(number, answer)
    assert feedback.verdict == "not yet" and words in feedback.message, feedback


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda p: None, "return missing"),
        (lambda p: p.collect(), "leave off collect()"),
        (lambda p: p.group_by(), "needs a next step"),
        (lambda p: 1 / 0, "ZeroDivisionError"),
        (lambda p: p.map("1 / (_ - 3)"), "failed on the record 3"),
        (lambda: ..., "TypeError"),
        (42, "without calling it"),
    ],
)
def test_a_broken_answer_is_explained_and_raises_nothing(answer, words):
    feedback = course.check("2.3", answer)
    assert feedback.verdict == "not yet" and words in feedback.message, feedback


def test_a_record_too_many_or_too_few_is_wrong():
    right = lambda p: p.filter("_ > 7")  # noqa: E731
    assert course.check("2.3", right).verdict == "correct"
    assert course.check("2.3", lambda p: right(p).sort_by("-_")).verdict == "correct"
    assert course.check("2.3", lambda p: right(p).union(right(p))).verdict == "not yet"
    assert course.check("2.3", lambda p: right(p).limit(2)).verdict == "not yet"


def test_order_counts_where_the_question_asks_for_one():
    def reversed_top(words):
        return words.group_by().count().sort_by("-value", "key").limit(2).sort_by("value")

    assert course.check("8.2", reversed_top).verdict == "not yet"


def test_a_wrong_answer_shows_the_input_and_both_results_as_text():
    feedback = course.check("2.3", lambda p: p.limit(1).map("'<b>'"))
    assert repr(feedback).splitlines()[1:4] == [
        "numbers, in chunks: [[1, 2, 3], [10, 11, 15]]",
        "Yours:  ['<b>']",
        "Wanted: [10, 11, 15]",
    ]
    assert "&lt;b&gt;" in feedback._repr_html_()


def test_an_unknown_exercise_is_refused():
    with pytest.raises(wb.WorkbenchError, match=r"They are 1\.1 to 10\.3"):
        course.hint("11.1")
