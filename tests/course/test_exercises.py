"""What a learner is told for no answer, a typical wrong one, and a broken one."""

import os
from itertools import pairwise
from statistics import median

import pytest

import workbench as wb
from workbench import agg, course
from workbench.course import hints
from workbench.course.exercises import EXERCISES

SEEDS = range(int(os.environ.get("WORKBENCH_SEEDS", "1")))
MISTAKES = [
    pytest.param(number, hint, answer, id=f"{number}-{index}")
    for number, exercise in EXERCISES.items()
    for index, (hint, answer) in enumerate(exercise.mistakes.items())
]


@pytest.mark.filterwarnings("ignore::workbench.TrappedWarning")
@pytest.mark.parametrize(("number", "hint", "answer"), MISTAKES)
def test_a_typical_mistake_fails_with_its_own_hint(number, hint, answer):
    assert course.check(number, answer).hint == hints.in_full(hint)
    exercise = EXERCISES[number]
    assert exercise._differs(answer, exercise.given), "on some seed it could pass"


@pytest.mark.parametrize("number", EXERCISES)
def test_the_records_of_one_input_are_no_answer(number):
    exercise = EXERCISES[number]
    lists = [[record for chunk in chunks for record in chunk] for chunks in exercise.given.values()]
    records = exercise.wanted(*lists)
    assert exercise.mistakes
    assert course.check(number, lambda *_: wb.from_records(records)).verdict == "not yet"


@pytest.mark.parametrize("number", EXERCISES)
def test_a_seed_decides_the_inputs(number):
    inputs = EXERCISES[number].inputs
    assert inputs(1) == inputs(1) != inputs(2)
    assert len(inputs(1)) >= 8


def few_flights(routes, start):
    def step(seen):
        return seen.union(seen.map("_, 0").join_by_key(routes).map("value[1]")).distinct()

    return wb.iterate(start, step, times=3)


@pytest.mark.parametrize(
    ("number", "answer"),
    [
        ("1.3", lambda p: p.group_by(sorted_letters).map_groups(sorted).map("value").filter(two)),
        ("2.1", lambda p: p.map("_, _").reduce(ends, zero=lambda: (0, 0)).map("value - key")),
        ("2.1", lambda p: p.map("_, _").reduce(ends, zero=lambda: (99, 0)).map("value - key")),
        ("2.3", lambda p: p.filter("_ > 7")),
        ("4.2", lambda p: p.aggregate(agg.monoid(lambda: set("whalesk"), "a & b"))),
        ("5.1", lambda p: p.group_by().count().filter("value > 3").map("key")),
        ("5.2", lambda p: balanced(p).aggregate(agg.mean())),
        ("8.1", lambda p: p.map("robot, battery").reduce_by_key("b")),
        ("9.3", few_flights),
        ("10.2", lambda p: p.group_by("user").count().filter("value % 2").map("key")),
    ],
)
def test_an_answer_that_fits_only_some_inputs_is_wrong(number, answer):
    assert course.check(number, answer).message == "The records differ."


def sorted_letters(word):
    return "".join(sorted(word))


def two(family):
    return len(family) == 2


def ends(a, b):
    return min(a[0], b[0]), max(a[1], b[1])


def balanced(pairs):
    return pairs.group_by_key(partitions=2, partitioner=wb.partitioners.Balanced())


@pytest.mark.parametrize(
    ("number", "answer", "words"),
    [
        ("3.1", lambda p: p.group_by(partitions=2).count(), "even numbers are not alone"),
        ("3.2", lambda p: p.group_by_key().map_groups(max), "records crossed"),
        ("5.2", lambda p: p.group_by_key(partitions=2).map_groups(median), "one reducer received"),
        ("5.2", lambda p: p.group_by_key(partitions=9).map_groups(median), "have 2 reducers"),
        ("5.2", lambda p: balanced(p).aggregate(agg.approx_quantile()), "is a sketch"),
        ("5.3", lambda p: p.group_by_key().map_groups("len(set(_))"), "one reducer received"),
        ("5.3", lambda p: p.group_by_key().aggregate(agg.approx_distinct()), "is a sketch"),
        (
            "5.3",
            lambda p: p.group_by_key().aggregate(n=agg.approx_distinct()).map("key, n"),
            "is a sketch",
        ),
    ],
)
def test_the_right_records_by_the_wrong_means(number, answer, words):
    feedback = course.check(number, answer)
    assert feedback.verdict == "not yet" and words in feedback.message, feedback


def above_mean(numbers):
    mean = numbers.aggregate(agg.mean()).item()
    return numbers.filter(lambda n: n > mean)


def longest(minutes):
    return max((b - a for a, b in pairwise(sorted(minutes))), default=0)


@pytest.mark.parametrize(
    ("number", "answer"),
    [
        ("1.1", lambda p: p.flat_map(str.split).map("len(_), 1").reduce_by_key("a + b")),
        ("2.1", lambda p: p.aggregate(low=agg.min(), high=agg.max()).map("high - low")),
        ("2.3", lambda p: above_mean(p).sort_by("-_")),
        ("3.2", lambda p: p.group_by_key().aggregate(agg.max())),
        ("3.3", lambda p: p.group_by_key().map_groups(longest)),
        ("5.2", lambda p: balanced(p).map_groups(median)),
        ("5.3", lambda p: p.group_by_key().aggregate(agg.count_distinct())),
        ("7.1", lambda p: p.map(int, on_error="trap")),
        ("8.1", lambda p: p.group_by("robot").sorted_by("time").limit(1).map("robot, battery")),
    ],
)
def test_another_right_answer_is_correct(number, answer):
    for seed in SEEDS:
        feedback = course.check(number, answer, seed=seed)
        assert feedback.verdict == "correct", feedback


def shortest(minutes):
    return min((b - a for a, b in pairwise(sorted(minutes))), default=0)


@pytest.mark.parametrize(
    ("number", "answer", "said", "unsaid"),
    [
        ("3.2", lambda p: p.group_by_key().map_groups(max), "reduce_by_key", "`"),
        ("3.2", lambda p: p.reduce_by_key(max, combine=False), "combiner", "reduce_by_key"),
        ("3.2", lambda p: p.reduce_by_key("a * b"), "heaviest", "reduce_by_key"),
        ("3.3", lambda p: p.group_by_key().map_groups(len), "sorted_by", "group_by_key"),
        ("3.3", lambda p: p.group_by_key().sorted_by("_").map_groups(len), "pairwise", "sorted_by"),
        ("3.3", lambda p: p.group_by_key().map_groups(shortest), "by hand", "sorted_by"),
    ],
)
def test_a_hint_leaves_out_what_the_answer_has(number, answer, said, unsaid):
    hint = course.check(number, answer).hint
    assert said in hint and unsaid not in hint


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda p: None, "return missing"),
        (lambda p: p.collect(), "leave off collect()"),
        (lambda p: p.group_by(), "needs a next step"),
        (lambda p: 1 / 0, "ZeroDivisionError"),
        (lambda p: p.map("_ / 0"), "failed on the record"),
        (lambda: ..., "TypeError"),
        (42, "without calling it"),
    ],
)
def test_a_broken_answer_is_explained_and_raises_nothing(answer, words):
    feedback = course.check("2.3", answer)
    assert feedback.verdict == "not yet" and words in feedback.message, feedback


def test_a_record_too_many_or_too_few_is_wrong():
    assert course.check("2.3", lambda p: above_mean(p).union(above_mean(p))).verdict == "not yet"
    assert course.check("2.3", lambda p: above_mean(p).limit(2)).verdict == "not yet"


def test_order_counts_where_the_question_asks_for_one():
    def reversed_top(words):
        return words.group_by().count().sort_by("-value", "key").limit(2).sort_by("value")

    assert course.check("8.2", reversed_top).verdict == "not yet"


COPY = course.Exercise(
    given={"numbers": [[1, 2, 3], [], [4, 77, 5, 6]]},
    wanted=list,
    hint="Change nothing.",
    generate=lambda random, size: [random.choices(range(9), k=size)],
)


def test_the_smallest_failing_input_is_shown_as_text():
    feedback = COPY.judge("A", lambda p: p.map("'<b>' if _ == 77 else _"))
    assert feedback.details == ("numbers, in chunks: [[77]]", "Yours:  ['<b>']", "Wanted: [77]")
    assert "&lt;b&gt;" in feedback._repr_html_()


def test_an_input_that_raises_is_cut_down_too():
    feedback = COPY.judge("A", lambda p: p.map("_ + 0 // (_ - 77)"))
    assert "the record 77" in feedback.message
    assert feedback.details == ("numbers, in chunks: [[77]]",)


def test_cutting_down_keeps_the_seam_and_the_terms_of_the_question():
    def within_chunks(levels):
        return levels.map_partitions(lambda ds: [(d, b - a) for (_, a), (d, b) in pairwise(ds)])

    shown = course.check("8.3", within_chunks).details[0]
    [(day, _)], [(next_day, _)] = eval(shown.partition(": ")[2])
    assert next_day == day + 1


def test_an_exercise_of_one_input_and_its_records():
    evens = course.Exercise(
        {"numbers": [[1, 2], [3, 4]]}, [2, 4], "Use filter.", {"Those are the odd ones.": [1, 3]}
    )
    assert evens.judge("A", lambda p: p.filter("_ % 2")).hint == "Those are the odd ones."
    assert evens.judge("A", lambda p: p.filter("_ % 2 == 0")).verdict == "correct"
    assert "by luck" in evens.judge("A", lambda p: p.map_partitions("_[-1:]")).message


def test_an_unknown_exercise_is_refused():
    with pytest.raises(wb.WorkbenchError, match=r"They are 1\.1 to 12\.3"):
        course.hint("13.1")
