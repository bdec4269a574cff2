"""Doctests get `wb` and `agg`, and a temporary folder to write in."""

import pytest


@pytest.fixture(autouse=True)
def _doctest_setting(request):
    if isinstance(request.node, pytest.DoctestItem):
        import workbench.agg

        request.getfixturevalue("doctest_namespace").update(wb=workbench, agg=workbench.agg)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
