"""The 22 TPC-H queries in the workbench and its peers, on the same Parquet files.

tpchgen-cli parquet -s 1 --output-dir=tpch1
python benchmarks/tpch.py tpch1 [--only q1 q6] [--engines Expressions DuckDB] [--spark]

The queries follow the specification's logic and its validation parameters, at every scale. These
are not audited TPC-H results.
"""

import re
from functools import partial
from pathlib import Path

import harness
from tpch_chains import TABLES, Chains

import workbench as wb

_PARTS = re.split(r"^-- (q\d+)\n", Path(__file__).with_suffix(".sql").read_text(), flags=re.M)
SQL = dict(zip(_PARTS[1::2], (text.strip(";\n") for text in _PARTS[2::2]), strict=True))


def workbench(files, lambdas):
    return lambda query: getattr(Chains(files, lambdas), query)().collect()


if __name__ == "__main__":
    parser = harness.parser(__doc__, list(SQL), harness.ENGINES)
    parser.add_argument("folder", type=Path, help="where tpchgen-cli wrote the tables")
    parser.add_argument("--memory-limit", help="the workbench's, such as 2GB")
    options = parser.parse_args()
    if options.memory_limit:
        wb.configure(memory_limit=options.memory_limit)
    files = {name: str(options.folder / f"{name}.parquet") for name in TABLES}
    makers = harness.makers(partial(workbench, files), SQL, files)
    harness.report(options, makers, ordered=True)
