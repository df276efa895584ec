"""Runs the commands of docs/clusters.md as they are written, and has Spark read what we write."""

import csv
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

PAGE = (Path(__file__).resolve().parents[2] / "docs/clusters.md").read_text()
BRANDED = "3\tshampoo\t25\t亚马逊\n"


def shown(start):
    """The indented lines from the one that starts so to the end of their block."""
    return re.search(f"^    {re.escape(start)}.*\n(    .*\n)*", PAGE, re.MULTILINE)[0]


@pytest.fixture
def shell(command, examples, tmp_path, monkeypatch):
    shutil.copytree(examples / "brands", tmp_path, dirs_exist_ok=True)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/mapjoin").symlink_to(command.binary)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def run(script):
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    return run


@pytest.fixture
def spark(command, tmp_path):
    builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False).enableHiveSupport()
    with builder.config("spark.sql.warehouse.dir", tmp_path.as_uri()).getOrCreate() as session:
        yield session


def test_the_two_launches(shell, s3):
    Path("job.sql").write_text("SELECT c1, sum(c3) FROM orders GROUP BY 1")
    shell("hadoop fs -rm -r -f /out; hadoop fs -put order.txt /orders")
    shell(f"mapjoin join order.txt --no-header -o {s3}/orders/part")
    shell(shown("mapjoin join hdfs:"))
    assert shell("hadoop fs -cat '/out/part-*'") == shell("mapjoin join order.txt --left brand.txt --on 1")
    assert shell(f"mapjoin join {s3}/out --header") == shell("mapjoin sql -f job.sql -t orders=order.txt")


def test_the_mapper_by_hand(shell):
    shell("hadoop fs -rm -r -f /out; hadoop fs -put order.txt /")
    shell(shown("mapjoin index"))
    assert BRANDED in shell("hadoop fs -cat '/out/part-*'")


def test_transform(shell, spark, command, tmp_path):
    shell("mapjoin index brand.txt --on 1 -o brand.mjx")
    spark.sql("SELECT * FROM VALUES (3, 'shampoo', 25), (9, NULL, 1) t(id, item, price)").createTempView("orders")
    # Spark finds added files by their paths.
    script = shown("ADD FILES").replace("FILES mapjoin brand.mjx", f"FILES {command.binary} {tmp_path}/brand.mjx")
    rows = [spark.sql(statement).collect() for statement in script.split(";")[:-1]][-1]
    assert [tuple(row) for row in rows] == [("3", "shampoo", "25", "亚马逊"), ("9", None, "1", None)]


def test_spark_reads_our_parquet(command, spark, tmp_path):
    rows = [(n * 7919, n % 300 if n % 5 else None, f"品牌{n % 40}", f"o{n}" if n % 3 else None) for n in range(40_000)]
    with open("t", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "n", "brand", "note"], *rows])
    command("join", "t", "-o", "t.parquet")
    frame = spark.read.parquet((tmp_path / "t.parquet").as_uri())
    assert [tuple(row) for row in frame.collect()] == rows
    assert frame.where("n = 299 AND brand = '品牌19'").count() == sum(row[1:3] == (299, "品牌19") for row in rows)
