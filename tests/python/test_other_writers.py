"""We read what pyarrow, DuckDB, Polars and openpyxl write, and they read what we write."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import duckdb
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
import pytest

SIMPLE = pa.table(
    {
        "id": [1, 2, None, 2**62],
        "name": ["京东", 'a,"b"\nc', None, "007"],
        "price": pa.array([Decimal("4.50"), None, Decimal("-0.01"), Decimal("10.00")], pa.decimal128(9, 2)),
        "day": [dt.date(2016, 1, 5), None, dt.date(1969, 12, 31), dt.date(2000, 2, 29)],
    }
)
TEXT = [["1", "京东", "4.50", "2016-01-05"], ["2", 'a,"b"\nc', "", ""], ["", "", "-0.01", "1969-12-31"]]
TEXT += [[str(2**62), "007", "10.00", "2000-02-29"]]
WRITERS = {
    "pyarrow.parquet": lambda path: pq.write_table(SIMPLE, path, row_group_size=3, compression="zstd"),
    "pyarrow.csv": lambda path: pyarrow.csv.write_csv(SIMPLE, path),
    "polars.parquet": lambda path: pl.DataFrame(SIMPLE).write_parquet(path),
    "polars.csv": lambda path: pl.DataFrame(SIMPLE).write_csv(path),
    "polars.jsonl": lambda path: pl.DataFrame(SIMPLE).write_ndjson(path),
    "duckdb.parquet": lambda path: duckdb.from_arrow(SIMPLE).write_parquet(path),
    "duckdb.tsv.gz": lambda path: duckdb.from_arrow(SIMPLE).write_csv(path, sep="\t"),
    "duckdb.csv.zst": lambda path: duckdb.from_arrow(SIMPLE).write_csv(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_we_read(command, name):
    WRITERS[name](name)
    assert command.rows("join", name, "--select", "id,name,price,day") == TEXT


def test_every_type_keeps_its_value_as_stream_lookup_and_index(command):
    columns = {
        "small": pa.array([-1, None], pa.int8()),
        "unsigned": pa.array([2**64 - 1, 0], pa.uint64()),
        "single": pa.array([0.1, float("inf")], pa.float32()),
        "double": [1e-300, -0.0],
        "flag": [True, None],
        "empty": ["", None],
        "bytes": [b"\x00\xff", b""],
        "nanos": pa.array([1_500_000_000_123_456_789, None], pa.timestamp("ns")),
        "zoned": pa.array([0, 1_500_000_000_000], pa.timestamp("ms", "Asia/Shanghai")),
        "time": [dt.time(8, 30, 0, 5), None],
        "span": [dt.timedelta(seconds=-90), None],
        "wide": pa.array([Decimal("1" * 45 + ".50"), None], pa.decimal256(50, 2)),
        "category": pa.array(["a", "a"]).dictionary_encode(),
        "list": [[1, None], []],
        "struct": [{"a": 'x"', "b": [1.5]}, None],
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
        "nothing": [None, None],
    }
    pq.write_table(pa.table({"id": [1, 2], **columns}), "all.parquet")
    pq.write_table(pa.table({"id": [1, 2]}), "ids.parquet")
    command("index", "all.parquet", "--on", "id", "-o", "all.mjx")
    for job in [
        "all.parquet",
        "all.parquet --sort id",
        "ids.parquet --left all.parquet --on id",
        "ids.parquet --left all.mjx --on id",
    ]:
        command("join", *job.split(), "-o", "out.parquet")
        assert pq.read_table("out.parquet").equals(pq.read_table("all.parquet")), job


def test_they_read(command):
    rows = [{"id": row, "zip": f"00{row}", "note": 'a,"b"\n京'} for row in range(200_000)]
    pyarrow.csv.write_csv(pa.Table.from_pylist(rows), "in.csv")
    for name in ["out.parquet", "out.jsonl", "out.csv.gz", "out.csv.zst"]:
        command("join", "in.csv::types=id:int", "-o", name)
        assert duckdb.sql(f"FROM '{name}'").to_arrow_table().to_pylist() == rows, name
    assert pq.read_table("out.parquet").to_pylist() == pl.read_parquet("out.parquet").to_dicts() == rows
    assert pyarrow.json.read_json("out.jsonl").to_pylist() == pl.read_ndjson("out.jsonl").to_dicts() == rows
    for name in ["out.csv.gz", "out.csv.zst"]:
        assert pl.read_csv(name, schema_overrides={"zip": pl.String}).to_dicts() == rows


def test_workbooks(command):
    book = openpyxl.Workbook()
    book.active.append(["id", "zip", "day", "at", "price", "ok"])
    book.active.append([13800138000, 7, dt.date(2016, 1, 5), dt.datetime.fromisoformat("2016-01-05 08:30"), 4.5, True])
    book.active["B2"].number_format = "00000"
    book.save("in.xlsx")
    shown = ["13800138000", "00007", "2016-01-05", "2016-01-05 08:30:00", "4.5", "TRUE"]
    assert command.rows("join", "in.xlsx") == [shown]

    Path("in.csv").write_text("n,zip,long,text,day\n1,007,1234567890123456789,=1+1,2016-01-05\n")
    command("join", "in.csv::types=day:date", "-o", "out.xlsx")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [cell.value for cell in cells] == [
        1,
        "007",
        "1234567890123456789",
        "=1+1",
        dt.datetime.fromisoformat("2016-01-05"),
    ]
    assert cells[3].data_type == "s"
