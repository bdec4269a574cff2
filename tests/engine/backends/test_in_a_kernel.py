"""A real notebook kernel, driven cell by cell."""

import os
import subprocess
import sys
import textwrap

import nbformat
import pytest
from fault_tools import is_gone, wait_for
from jupyter_client.manager import start_new_kernel

WIDGET = "application/vnd.jupyter.widget-view+json"
SLOW = "wb.from_records([1]).map(lambda n: __import__('time').sleep(2)).count()"
UNTIL_RELEASED = """
    def wait(_):
        while not os.path.exists("released"):
            time.sleep(0.01)
        os.remove("released")

    wb.from_records([1]).map(wait).count()
"""


class Kernel:
    def __init__(self, folder):
        self.folder = folder
        self.manager, self.client = start_new_kernel(200, cwd=str(folder))

    def messages(self, code, hook=lambda message: None):
        seen = []
        self.client.execute_interactive(
            textwrap.dedent(code),
            output_hook=lambda m: (seen.append(m), hook(m)),
            stop_on_error=False,  # or a cell sent just after an error may be skipped
            timeout=200,
        )
        return [(message["msg_type"], message["content"]) for message in seen]

    def __call__(self, code):
        messages = dict(self.messages(code))
        assert "error" not in messages, "\n".join(messages["error"]["traceback"])
        return messages.get("execute_result", {}).get("data", {}).get("text/plain")


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("notebook"))
    try:
        kernel("import os, psutil, time, workbench as wb; wb.configure(workers=2, temp_dir='.')")
        yield kernel
        pids = kernel("print(end=''); [p.pid for p in psutil.Process().children()]")
    finally:
        kernel.client.stop_channels()
        kernel.manager.shutdown_kernel()
    wait_for(lambda: all(is_gone(int(pid)) for pid in pids.strip("[]").split(",")))
    assert list(kernel.folder.glob("workbench-*")) == []


def test_a_restart_has_no_process_to_wait_for(cell):
    cell("wb.from_records([1, 2]).map('_').count()")
    groups = "{os.getpgid(child.pid) for child in psutil.Process().children()}"
    assert cell(f"groups = {groups}; len(groups), os.getpgrp() in groups") == "(3, False)"


def test_redefined_cells_are_followed(cell):
    cell("K = 1\ndef helper(x): return x + K")
    cell("pipe = wb.from_records([1, 2]).map(lambda x: helper(x))")
    assert cell("pipe.collect()") == "[2, 3]"
    assert cell("K = 10; pipe.collect()") == "[11, 12]"
    assert cell("def helper(x): return -x\npipe.collect()") == "[-1, -2]"


def test_memoized_functions_travel(cell):
    cell("import functools\n@functools.cache\ndef fib(n): return n if n < 2 else fib(n-1)+fib(n-2)")
    assert cell("wb.from_records([80]).map(fib).item()") == "23416728348467685"


CLASSES = """
    import collections, dataclasses, enum, typing
    Z = 1
    @dataclasses.dataclass(frozen=True, slots=True)
    class Point:
        x: int
        def z(self): return Z
    class Typed(typing.NamedTuple):
        x: int
        def z(self): return Z
    class Colour(enum.Enum):
        RED = 1
        def z(self): return Z
    class Oops(Exception):
        def __init__(self, a, b): super().__init__(a)
        def z(self): return Z
    Pair = collections.namedtuple("Pair", "a b")
    make = lambda n: [Point(n), Typed(n), Colour.RED, Oops(1, 2), Pair(n, n)]
    made = wb.from_records([1, 2]).flat_map(make).group_by("1").to_list().flat_map("value")
"""


@pytest.mark.parametrize(
    "action",
    [
        "made.collect()",
        "made.cache().collect()",
        "(made.check(), made.trace(), made.collect())[-1]",
        "made.to_bag().compute(scheduler='sync')",
    ],
)
def test_classes_come_back_as_themselves_and_are_not_frozen(cell, action):
    cell(CLASSES)
    assert cell(f"back = {action}; list(map(type, back)) == list(map(type, make(1) * 2))") == "True"
    assert cell("Z = 2; [one.z() for one in back[:4]]") == "[2, 2, 2, 2]"
    assert cell("set(made.filter(lambda r: hasattr(r, 'z')).map('_.z()').collect())") == "{2}"


def test_cached_records_follow_their_classes(cell):
    cell(CLASSES)
    cell("zs = wb.from_records([Point(1)]).cache().map('_.z()')")
    assert (cell("zs.item()"), cell("Z = 2; zs.item()")) == ("1", "2")


def test_large_blocks_stay_out_of_the_kernel(cell):
    cell("""
        import tracemalloc
        tracemalloc.start()
        blobs = wb.from_records(range(2000)).map(lambda n: (n, os.urandom(50_000)))
        assert blobs.group_by_key().to_list().count() == 2000
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    """)
    assert int(cell("peak")) < 20_000_000


def test_an_interrupt_leaves_the_kernel_ready(cell):
    def interrupt_at_the_bar(message):
        if message["msg_type"] == "display_data":
            cell.manager.interrupt_kernel()

    messages = dict(cell.messages(UNTIL_RELEASED, interrupt_at_the_bar))
    assert messages["error"]["ename"] == "KeyboardInterrupt"
    assert messages["update_display_data"]["data"] == {}
    assert cell("wb.from_records([1, 2]).count()") == "2"


def test_a_long_run_shows_a_bar_and_leaves_nothing(cell):
    def release_at_the_bar(message):
        if message["msg_type"] == "display_data":
            (cell.folder / "released").touch()

    messages = cell.messages(UNTIL_RELEASED, release_at_the_bar)
    kinds, last = [kind for kind, _ in messages], dict(messages)
    assert list(last["display_data"]["data"]) == [WIDGET]
    assert last["update_display_data"]["data"] == {}
    assert last["update_display_data"]["transient"] == last["display_data"]["transient"]
    assert kinds.index("update_display_data") < kinds.index("comm_close")
    assert kinds.count("comm_close") == kinds.count("comm_open")


def test_nbval_does_not_see_the_bar(tmp_path):
    source = nbformat.v4.new_code_cell(f"import workbench as wb\n{SLOW}", execution_count=1)
    source.outputs = [nbformat.v4.new_output("execute_result", {"text/plain": "1"})]
    nbformat.write(nbformat.v4.new_notebook(cells=[source]), tmp_path / "slow.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", os.curdir]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
