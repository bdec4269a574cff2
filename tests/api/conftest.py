import json

import pytest

import workbench as wb


@pytest.fixture(params=["engine", "single"])
def run(request):
    """A chain's records, from the engine and from one machine in turn."""
    return wb.Pipe.collect if request.param == "engine" else wb.single_machine


@pytest.fixture
def same(run):
    """Asserts a chain's records in any order, types included."""

    def check(pipe, expected):
        assert sorted(map(repr, run(pipe))) == sorted(map(repr, expected))

    return check


@pytest.fixture
def json_file(tmp_path):
    """Records as a source whose fields are not known before it runs."""

    def write(records, name="records.jsonl", **options):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return wb.read_json(tmp_path / name, **options)

    return write


@pytest.fixture(params=["known fields", "unknown fields"])
def of(request):
    def source(*records):
        pipe = wb.from_records(records, partitions=2)
        return pipe if request.param == "known fields" else pipe.map(lambda record: record)

    return source
