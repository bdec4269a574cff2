import pytest
from builder_user import User


@pytest.fixture
def open_builder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    users = []

    def opened(pipe=None, **variables):
        users.append(User(pipe, **variables))
        return users[-1]

    yield opened
    for user in users:
        user.builder.close()
        user.wait()
