import itertools

import lab_driver
import pytest

_numbers = itertools.count()


@pytest.fixture(scope="session")
def _open_lab(tmp_path_factory):
    """One server, browser and kernel for every test. In CI, the skip is a failure."""
    if not lab_driver.chromium():
        pytest.skip("No chromium on PATH. Install it, or set WORKBENCH_CHROMIUM to its path.")
    with lab_driver.lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(_open_lab):
    _open_lab.start_again(f"test{next(_numbers)}")
    _open_lab.script_errors.clear()
    yield _open_lab
    # Our script is loaded from a blob; JupyterLab's own errors are not ours to judge.
    assert not [error for error in _open_lab.script_errors if "blob:" in error]
