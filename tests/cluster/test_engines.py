"""Real HDFS, YARN, Spark and S3 on loopback. Run these with scripts/test-clusters."""

import csv
import os
import subprocess
import uuid

import pytest
from pyspark.sql import SparkSession

ENGINES = {
    "hadoop": ["--engine", "hadoop"],
    "spark": ["--engine", "spark", "--engine-arg=--master=local-cluster[2,1,1024]"],
}
JOIN = ["--full", "brands.csv", "--on", "brand"]
# The first attempt at each job is killed while it is writing, having been given its split.
DYING_TASK = """#!/bin/bash
if mkdir '{folder}/killed' 2> /dev/null; then
  (ulimit -f 8; exec '{binary}' "$@")
  kill -KILL $$
fi
exec '{binary}' "$@"
"""


def hadoop_fs(*arguments):
    return subprocess.run(["hadoop", "fs", *map(str, arguments)], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def hdfs():
    return f"hdfs:///{uuid.uuid4().hex}"


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


def test_brands_example(command, examples, folder_rows, hdfs, engine):
    hadoop_fs("-put", examples / "brands", hdfs)
    command("join", f"{hdfs}/order.txt", "--inner", f"{hdfs}/brand.txt", "--on", 1, "-o", f"{hdfs}/out", *engine)
    local = command("join", examples / "brands/order.txt", "--inner", examples / "brands/brand.txt", "--on", 1)
    assert hadoop_fs("-cat", f"{hdfs}/out/part-*", f"{hdfs}/out/_SUCCESS") == local


def test_customers_example(command, examples, folder_rows, hdfs, engine):
    hadoop_fs("-put", examples / "customers", hdfs)
    query = (examples / "customers/classify.sql").read_text().split("\n", 1)[1]
    remote, local = (query.replace("FROM '", f"FROM '{place}/") for place in [hdfs, examples / "customers"])
    command("sql", remote, "-o", f"{hdfs}/out", "--split-size", "2K", *engine)
    assert folder_rows(f"{hdfs}/out") == command("sql", local, "--to", "csv")


def test_many_splits_and_a_killed_task(command, orders, folder_rows, hdfs, engine, tmp_path, monkeypatch):
    hadoop_fs("-put", tmp_path, hdfs)
    (tmp_path / "task").write_text(DYING_TASK.format(folder=tmp_path, binary=command.binary))
    monkeypatch.setenv("MAPJOIN_TASK_BINARY", str(tmp_path / "task"))
    command("join", f"{hdfs}/orders.csv", *JOIN, "-o", f"{hdfs}/out", "--split-size", "50K", *engine)
    assert os.path.exists("killed")
    assert folder_rows(f"{hdfs}/out") == command("join", "orders.csv", *JOIN)


def test_the_mapper_by_hand(command, examples, hdfs):
    hadoop_fs("-put", examples / "brands", hdfs)
    command("index", examples / "brands/brand.txt", "--on", 1, "-o", "brand.mjx")
    line = ["mapred", "streaming", "-files", f"{command.binary},brand.mjx", "-numReduceTasks", "0"]
    line += ["-input", f"{hdfs}/order.txt", "-output", f"{hdfs}/out"]
    line += ["-mapper", "./mapjoin join -d space --inner brand.mjx --on 1 --to tsv"]
    subprocess.run(line, check=True, capture_output=True)
    assert "3\tshampoo\t25\t亚马逊\n" in hadoop_fs("-cat", f"{hdfs}/out/part-*")


def test_s3_locally_and_on_spark(command, orders, folder_rows, s3):
    local = command("join", "orders.csv", *JOIN)
    command("sql", "SELECT * FROM 'orders.csv' WHERE n >= 0", "-o", f"{s3}/in/orders.csv")
    command("index", "brands.csv", "--on", "brand", "-o", f"{s3}/brands.mjx")
    job = ["join", f"{s3}/in", "--full", f"{s3}/brands.mjx", "--on", "brand"]
    assert command(*job) == local
    command(*job, "-o", f"{s3}/out", "--split-size", "80K", *ENGINES["spark"])
    assert folder_rows(f"{s3}/out") == local


def test_a_wrong_secret_is_not_shown(command, orders, s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    done = command.run("join", f"{s3}/in/orders.csv", *JOIN)
    assert done.returncode == 1
    assert "wrong-secret" not in done.stderr and "dummy-key" not in done.stderr


def test_spark_reads_our_parquet(command, tmp_path):
    rows = [(n * 7919, n % 300 if n % 5 else None, f"品牌{n % 40}", f"o{n}" if n % 3 else None) for n in range(40_000)]
    with open("t", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["id", "n", "brand", "note"], *rows])
    command("join", "t", "-o", "t.parquet")
    with SparkSession.builder.master("local[1]").config("spark.ui.enabled", False).getOrCreate() as spark:
        frame = spark.read.parquet((tmp_path / "t.parquet").as_uri())
        assert [tuple(row) for row in frame.collect()] == rows
        assert frame.where("n = 299 AND brand = '品牌19'").count() == sum(row[1:3] == (299, "品牌19") for row in rows)
