import workbench as wb


def test_explain_says_which_steps_run_record_by_record():
    rows = wb.from_records([{"x": 1}]).filter("x > 0").filter(lambda row: row["x"] < 9)
    assert rows.map("x").reduce("a + b").explain().by_record == []
    plan = rows.map(lambda row: print(row)).explain()
    ((step, why),) = plan.by_record
    assert step == "map(<lambda>)" and "print" in why
    assert "runs record by record because" in repr(plan) and "record by record" in plan.html()


def test_every_view_says_what_the_optimiser_moved():
    left = wb.from_records([{"k": n % 3, "x": n} for n in range(9)])
    right = wb.from_records([{"k": n, "y": n} for n in range(3)])
    pipe = left.join(right, "k", strategy="shuffle").filter("x > 5")
    (sentence,) = pipe.explain().moves
    run, trace = pipe.run(), pipe.trace()
    assert all(sentence in repr(view) for view in (pipe.explain(), run, trace))
    assert trace.phases["shuffle"].size == run.shuffles[0].records_sent == 6
    assert "A later filter ran first" in run.joins[0].sentence
    counts = {step.step.partition("(")[0]: step[1:3] for step in run.steps}
    assert (counts["filter"], counts["join"]) == ((9, 3), (6, 3))
    assert pipe.limit(2).run().steps[-1] == ("limit(2)", None, 2, 0)
