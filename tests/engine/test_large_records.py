"""Batches are bounded in bytes, so large records stream."""

import pytest

import workbench as wb


@pytest.fixture(autouse=True)
def little_memory():
    wb.configure(memory_limit="300MB")
    yield
    wb.configure(memory_limit=None)


@pytest.mark.parametrize(
    "grown",
    [
        lambda numbers: numbers.map(lambda n: f"{n:500000}"),
        lambda numbers: numbers.map(lambda n: bytearray(b"x") * 500_000),
        lambda numbers: numbers.select(text="str(_).ljust(500_000)").map("text"),
        lambda numbers: numbers.flat_map(lambda n: [f"{n:500000}"]),
        lambda numbers: numbers.limit(1).flat_map(lambda _: (f"{n:500000}" for n in range(2000))),
    ],
)
def test_a_gigabyte_passes_through_300_megabytes(grown):
    sizes = grown(wb.from_records(range(2000), partitions=1)).map(len)
    assert sizes.reduce("a + b").item() == 10**9
