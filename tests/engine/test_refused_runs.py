import subprocess
import sys

import pytest

import workbench as wb
from workbench.engine.driver.job import evaluate
from workbench.engine.options import Options

OTHER = wb.from_records([1, 2])
GROUPED = OTHER.group_by()


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda n: OTHER.count(),
        lambda n: OTHER.take(n),
        lambda n: OTHER.filter("_ > @n").collect(),
        lambda n: GROUPED.count().run(),
        lambda n: wb.from_records([n]).item(),
    ],
)
def test_a_chain_inside_a_function_is_to_be_computed_first(function, inline):
    with pytest.raises(wb.WorkbenchError, match=r"map\(<lambda>\).* Compute it first"):
        evaluate(wb.from_records([1]).map(function).node, options=Options(inline=inline))


def test_a_function_may_hold_a_chain_that_it_does_not_use():
    settings = {"chain": OTHER, "rate": 2}
    assert OTHER.map(lambda n: n * settings["rate"]).collect() == [2, 4]


@pytest.mark.parametrize("before", ["", "pipe.count()"])
def test_a_run_in_a_thread_that_was_not_joined(before):
    code = f"""if True:
        import threading, time, workbench as wb
        pipe = wb.from_records([1]).map("_")
        {before}

        def run():
            while not threading._SHUTTING_DOWN:
                time.sleep(0.01)
            try:
                pipe.map(lambda _: time.sleep(600)).count()
            except wb.WorkbenchError as error:
                print(error)

        threading.Thread(target=run).start()
    """
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ("Call join() on its thread" in ended.stdout, ended.stderr) == (True, "")
