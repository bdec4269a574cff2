"""mypy follows the type of the records along a user's chain."""

import re
import subprocess
import sys
from pathlib import Path

CHAINS = """
import workbench as wb

lines = wb.from_records(["a b"])
pairs = lines.flat_map(lambda line: line.split()).map(lambda word: (word, 1))
counts: list[tuple[str, int]] = pairs.reduce_by_key(lambda a, b: a + b).collect()
sizes = lines.group_by(lambda line: len(line), value=lambda line: line.upper()).to_list()
first: tuple[int, list[str]] = sizes.filter(lambda pair: pair[0] > 1).item()
lines.map("_.split()").map(lambda anything: anything.goes)
wb.read_text("a.txt").map(lambda line: line.upper())
lines.map(lambda line: line + 1)  # wrong
lines.filter(lambda line: line.is_long())  # wrong
lines.map(len).flat_map(lambda size: size)  # wrong
lines.sort_by(lambda line: -line)  # wrong
lines.reduce(lambda a, b: len(a))  # wrong
lines.group_by(lambda line: line[0]).map_groups(lambda group: group.upper())  # wrong
lines.group_by().count().map(lambda pair: pair[1].upper())  # wrong
pairs.map_values(lambda count: count.upper())  # wrong
pairs.reduce_by_key(lambda a, b: a.upper())  # wrong
pairs.join_by_key(pairs).map(lambda pair: pair[1][1].upper())  # wrong
lines.reduce_by_key(lambda a, b: a + b)  # wrong
lines.flatMap(str.split)  # wrong
"""


def test_wrong_lambdas_are_caught_and_right_ones_pass(tmp_path):
    (tmp_path / "chains.py").write_text(CHAINS)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "chains.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    caught = {int(line) for line in re.findall(r"chains\.py:(\d+): error", done.stdout)}
    wrong = {n for n, line in enumerate(CHAINS.splitlines(), 1) if line.endswith("# wrong")}
    assert caught == wrong, done.stdout + done.stderr
