#!/usr/bin/env python3
"""Races `--engine spark` against Spark's broadcast join, and `--engine hadoop` against the classic Java jobs.

    scripts/with-hadoop bench/clusters.py --mapjoin target/release/mapjoin

Spark's start-up is left out by reading its event log, from the first task's launch to the last one's end.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import uuid
from dataclasses import replace
from pathlib import Path

from race import fingerprint, generate
from workloads import WORKLOADS

HERE = Path(__file__).resolve().parent


def timed(*line: object) -> float:
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in line], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr[-3000:])
    return time.perf_counter() - start


def task_seconds(logs: Path) -> float:
    events = [json.loads(line) for log in logs.glob("app*") for line in log.read_text().splitlines()]
    tasks = [event["Task Info"] for event in events if event["Event"] == "SparkListenerTaskEnd"]
    return float(max(task["Finish Time"] for task in tasks) - min(task["Launch Time"] for task in tasks)) / 1000


def answer(binary: Path, folder: object, scratch: Path) -> tuple[int, int]:
    timed(
        binary, "sql", "SELECT * FROM t", "-t", f"t={folder}::header=no", "--to=csv::header=no", "-o", scratch / "out"
    )
    return fingerprint(replace(WORKLOADS["brands"], delimiter=","), scratch)


def on_spark(binary: Path, scratch: Path) -> None:
    answers = set()
    for name in ["spark", "mapjoin"]:
        logs, output = scratch / f"{name}-log", scratch / name
        logs.mkdir()
        settings = ["enabled=true", f"dir=file://{logs}", "compress=false", "rolling.enabled=false"]
        launch = ["--master=local-cluster[2,1,1024]", *(f"--conf=spark.eventLog.{setting}" for setting in settings)]
        if name == "spark":
            files = [f"file://{Path(path).resolve()}" for path in ["purchase.txt", "brand.txt", str(output)]]
            seconds = timed("spark-submit", *launch, HERE / "spark_brands.py", *files)
        else:
            engine = ["--engine=spark", *(f"--engine-arg={word}" for word in launch)]
            seconds = timed(binary, *WORKLOADS["brands"].mapjoin, "-o", output, *engine)
        print(f"brands on Spark, {name}: {task_seconds(logs):.1f} s of tasks, {seconds:.1f} s in all", flush=True)
        answers.add(answer(binary, output, scratch))
    assert len(answers) == 1, "the answers differ"


def on_hadoop(binary: Path, scratch: Path) -> None:
    classes = subprocess.check_output(["hadoop", "classpath"], text=True).strip()
    timed("javac", "-encoding", "UTF-8", "-cp", classes, "-d", scratch / "classes", HERE / "java/ClassicJob.java")
    timed("jar", "cf", scratch / "classic.jar", "-C", scratch / "classes", ".")
    for name, reducer_counts in [("brands", [1, 0]), ("cohort", [1])]:
        work, home = WORKLOADS[name], f"hdfs:///{uuid.uuid4().hex}"
        timed("hadoop", "fs", "-mkdir", home)
        timed("hadoop", "fs", "-put", *(table.file for table in work.tables), home)
        stream, *lookups = (f"{home}/{table.file}" for table in work.tables)
        line = [word.replace(work.tables[0].file, stream) for word in work.mapjoin]
        line = [word.replace("tsv", "tsv::header=no") if word == "tsv" else word for word in line]
        print(f"{name} on Hadoop, mapjoin: {timed(binary, *line, '-o', f'{home}/ours', '--engine=hadoop'):.1f} s")
        expected = answer(binary, f"{home}/ours", scratch)
        for count in reducer_counts:
            job = ["hadoop", "jar", scratch / "classic.jar", "ClassicJob", name, count, stream, f"{home}/{count}"]
            print(f"{name} on Hadoop, Java with {count} reducers: {timed(*job, *lookups):.1f} s", flush=True)
            assert answer(binary, f"{home}/{count}", scratch) == expected, "the answers differ"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engines", nargs="*", default=["spark", "hadoop"])
    parser.add_argument("--mapjoin", type=lambda path: Path(path).resolve(), required=True)
    options = parser.parse_args()
    folder = Path(tempfile.gettempdir()) / "mapjoin-race/scale1-seed1"
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    for table in WORKLOADS["brands"].tables + WORKLOADS["cohort"].tables:
        generate(table, folder, 1, 1)
    with tempfile.TemporaryDirectory() as scratch:
        for engine in options.engines:
            {"spark": on_spark, "hadoop": on_hadoop}[engine](options.mapjoin, Path(scratch))


if __name__ == "__main__":
    main()
