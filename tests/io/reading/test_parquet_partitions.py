"""How Parquet files are cut, and what each task repeats."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from workbench.engine.driver import job
from workbench.engine.options import Options
from workbench.io.parquet import footer, source


def written(path, groups):
    pq.write_table(pa.table({"n": range(1200)}), path, row_group_size=1200 // groups)
    return wb.read_parquet(path)


@pytest.mark.parametrize(("groups", "partitions"), [(1, 10), (4, 10), (6, 6), (12, 10), (60, 10)])
def test_partitions_follow_the_size_and_if_close_the_row_groups(
    tmp_path, monkeypatch, groups, partitions
):
    pipe = written(tmp_path / "n.parquet", groups)
    assert len(pipe.chunks()) == 4
    monkeypatch.setattr(source, "_PARTITION_BYTES", pipe.node.source.size() // 9)
    assert len(pipe.chunks()) == partitions


def test_a_process_parses_a_footer_once(tmp_path):
    footer.parsed.cache_clear()
    pipe = written(tmp_path / "n.parquet", 12).filter("n >= 150")
    assert job.count(pipe.node, Options(inline=True)) == 1050
    assert footer.parsed.cache_info().misses == 1
