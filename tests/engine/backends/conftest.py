import pytest

import workbench as wb


@pytest.fixture(autouse=True)
def spill(tmp_path_factory):
    """The folder that runs spill to."""
    folder = tmp_path_factory.mktemp("spill é")
    wb.configure(workers=2, temp_dir=folder)
    yield folder
    wb.configure(workers=None, memory_limit=None, temp_dir=None)
