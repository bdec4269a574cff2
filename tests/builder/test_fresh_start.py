import subprocess
import sys

from workbench.builder.model.catalog import STEPS


def test_a_new_process_has_a_form_for_every_step():
    code = "from workbench.builder.model.catalog import STEPS; print(*sorted(STEPS))"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"agg.rolling", "agg.bloom", "wb.read_csv", "wb.datasets.flights"} <= set(names)
    assert set(names) <= set(STEPS)
