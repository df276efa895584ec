"""How plans are cut into tasks. A stand-in launcher runs every task twice, last first, as retries might."""

import json
import os
import shutil

import pytest

LAUNCHER = """#!/bin/bash
set -e
folder=$(dirname "${@: -3:1}")
for phase in "map ${@: -2:1}" "reduce ${@: -1}"; do
  for number in $(seq $((${phase#* } - 1)) -1 0); do
    for _ in 1 2; do echo "$number" | "$folder/mapjoin-task" cluster-task "${phase% *}" "$folder"; done
  done
done
"""
TABLES = ["-t", "o=orders.csv", "-t", "b=brands.csv"]
CLUSTER = ["--engine", "spark", "--split-size", "20K"]


@pytest.fixture(autouse=True)
def launcher(tmp_path, monkeypatch, orders):
    (tmp_path / "spark-submit").write_text(LAUNCHER)
    (tmp_path / "spark-submit").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


JOBS = [
    *(
        ["join", "orders.csv", f"--{kind}", "brands.csv", "--on", "brand"]
        for kind in ["inner", "left", "right", "full"]
    ),
    ["join", "orders.csv", "--anti", "brands.csv", "--on", "brand"],
    ["join", "orders.csv", "--left", "brands.csv", "--on", "brand", "--duplicates", "last", "--fill", "?", "--numeric"],
    ["join", "orders.csv", "--full", "brands.csv", "--on", "brand", "--sort", "price:desc"],
    ["join", "orders.csv", "--left", "brands.csv", "--asof", "brand=brand"],
    ["join", "orders.csv", "--full", "brands.csv", "--on", "brand", "--where", "price > 50 OR n IS NULL"],
    ["cohort", "orders.csv", "--customer", "customer", "--date", "day", "--segment", "brand"],
    *(
        ["sql", query, *TABLES]
        for query in [
            "SELECT name, count(*) n, sum(price) s, avg(price) a, min(day) d FROM o JOIN b USING (brand) GROUP BY 1",
            "SELECT year(day) y, brand, count(DISTINCT customer) c FROM o GROUP BY ROLLUP(1, 2)",
            "SELECT count(DISTINCT customer) c, sum(DISTINCT price) s FROM o",
            "SELECT name, count(n) c FROM o RIGHT JOIN b USING (brand) GROUP BY 1 ORDER BY 2, 1",
            "SELECT n, note FROM o WHERE brand IN (SELECT brand FROM b) ORDER BY price DESC LIMIT 25",
            "SELECT n, note FROM o LIMIT 1500",
            "SELECT DISTINCT customer FROM o",
            "SELECT slice(split(day, '-'), 1, 2) m, count(*) c FROM o GROUP BY 1 ORDER BY 1",
            "SELECT n, brand FROM o WHERE price > (SELECT avg(price) FROM o)",
            "SELECT n, brand FROM o WHERE n < 0",
            "SELECT count(*) c, max(t) m FROM (SELECT customer, sum(price) t FROM o GROUP BY 1) x",
            "SELECT n, brand FROM o WHERE note NOT IN (SELECT name FROM b)",
            "SELECT n, sum(price) OVER (PARTITION BY brand ORDER BY day, n) s FROM o",
            "SELECT n, brand FROM o QUALIFY rank() OVER (PARTITION BY brand ORDER BY price DESC) <= 2",
            "SELECT brand, median(price) m, var_pop(price) v, min_by(n, price) f, collect_set(customer) c FROM o GROUP BY 1",
            "SELECT n, part FROM o LATERAL VIEW explode(split(day, '-')) d AS part",
            "SELECT brand FROM o EXCEPT SELECT brand FROM b",
        ]
    ),
]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: " ".join(job[:4])[:60])
def test_parts_hold_the_local_rows_in_order(command, folder_rows, tmp_path, job):
    command(*job, *CLUSTER, "-o", "out", "--to", "csv")
    assert (tmp_path / "out/_SUCCESS").exists()
    assert all(name == "_SUCCESS" or name.startswith("part-") for name in os.listdir("out"))
    assert folder_rows("out") == command(*job, "--to", "csv")


@pytest.mark.parametrize("form", ["parquet", "csv.gz", "jsonl"])
def test_other_formats_stream(command, folder_rows, form):
    command("sql", "SELECT * FROM o WHERE n >= 0", *TABLES, "-o", f"orders.{form}")
    job = ["join", f"orders.{form}", "--left", "brands.csv", "--on", "brand", "--to", "csv"]
    command(*job, *CLUSTER, "-o", "out")
    assert folder_rows("out") == command(*job)


def test_partition_columns_and_figures(command, folder_rows, tmp_path):
    for year in [2015, 2016]:
        (tmp_path / f"w/year={year}").mkdir(parents=True)
        (tmp_path / f"w/year={year}/part-0").write_bytes((tmp_path / "orders.csv").read_bytes())
    job = ["join", "w", "--inner", "brands.csv", "--on", "brand"]
    command(*job, *CLUSTER, "-o", "out", "--report", "cluster.json")
    assert folder_rows("out") == command(*job, "--report", "local.json")
    ours, local = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ["cluster", "local"])
    assert [ours[name] for name in ["rows_read", "rows_written"]] == [12000, local["rows_written"]]
    for name in ["rows", "duplicate_keys", "matched", "unmatched"]:
        assert ours["lookups"][0][name] == local["lookups"][0][name]


def test_a_bad_row_is_named_as_it_is_locally(command, tmp_path):
    with open("orders.csv", "a") as file:
        file.write("1,2,3\n")
    job = ["join", "orders.csv", "--left", "brands.csv", "--on", "brand", "-o", "out"]
    done, local = command.run(*job, *CLUSTER), command.run(*job)
    assert done.returncode == 1
    assert local.stderr.split(":")[2] in done.stderr
    assert not (tmp_path / "out/_SUCCESS").exists()


def test_refusals_come_before_the_launch(command, tmp_path):
    (tmp_path / "spark-submit").write_text(f"#!/bin/sh\ntouch '{tmp_path}/launched'\n")
    (tmp_path / "old").mkdir()
    job = ["join", "orders.csv", "--left", "brands.csv", "--on", "brand"]
    for more, cause in [(["-o", "old"], "old"), ([], "-o"), (["--unmatched", "u.csv", "-o", "out"], "--unmatched")]:
        done = command.run(*job, *more, *CLUSTER)
        assert done.returncode == 2
        assert cause in done.stderr
    assert not (tmp_path / "launched").exists()
    assert not (tmp_path / "out").exists()


def test_a_dry_run_shows_no_user_text_and_no_secret(command):
    secret = "--engine-arg=--conf=spark.hadoop.fs.s3a.secret.key=hunter2"
    shown = command("sql", "SELECT '$(boom)' x, n FROM o", *TABLES, *CLUSTER, secret, "-o", "out", "--dry-run")
    assert shown.startswith("spark-submit")
    assert "boom" not in shown and "hunter2" not in shown
    assert not os.path.exists("out")


def test_an_output_folder_must_be_named_and_new(command, folder_rows):
    job = ["join", "orders.csv", *CLUSTER]
    assert "fix: name a new folder with -o" in command.run(*job).stderr
    command(*job, "-o", "out")
    assert "fix: remove it, or name a new one" in command.run(*job, "-o", "out").stderr
    command(*job, "-o", "new")
    shutil.rmtree("out")
    command(*job, "-o", "out")
    assert folder_rows("out") == folder_rows("new") == command("join", "orders.csv")


@pytest.mark.parametrize("split_size", ["20K", "1G"])
def test_tasks_read_only_the_file_that_the_driver_listed(command, tmp_path, split_size):
    replace = "sed s/plain/other/ orders.csv > new && mv new orders.csv"
    (tmp_path / "spark-submit").write_text(LAUNCHER.replace("set -e", f"set -e; {replace}"))
    done = command.run("join", "orders.csv", "--engine", "spark", "--split-size", split_size, "-o", "out")
    assert done.returncode == 1
    assert "orders.csv" in done.stderr and "while it was being read" in done.stderr
    assert not os.path.exists("out")


def test_a_node_may_number_the_same_file_differently(command, folder_rows, tmp_path):
    renumber = "cp -p orders.csv copy && mv copy orders.csv"
    (tmp_path / "spark-submit").write_text(LAUNCHER.replace("set -e", f"set -e; {renumber}"))
    command("join", "orders.csv", "--engine", "spark", "-o", "out")
    assert folder_rows("out") == command("join", "orders.csv")
