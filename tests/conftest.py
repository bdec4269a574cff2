import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a browser test that is skipped has failed."""
    report = yield
    in_browser = item.path.is_relative_to(item.config.rootpath / "tests" / "builder" / "browser")
    if report.skipped and in_browser and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Browser tests must run in CI. {report.longrepr[-1]}"
    return report
