#!/usr/bin/env python3
"""Times each feature through the command, SQL and Python, beside its peers, and prints a table.

    pip install . duckdb polars chdb pyarrow    # tsv-join and xan run too when on PATH
    sweep.py --mapjoin target/release/mapjoin --rows 1000 1000000 30000000 [CASE ...]

A command is timed with its process start; the embedded peers and the Python module without it.
Up to a million rows the answers are compared. Above that, only the peer that was fastest before runs.
"""

import argparse
import os
import random
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import mapjoin
from engines import ENGINES, Job
from race import fingerprint, generate, in_turns
from shapes import Workload
from sweep_cases import cases

CHECKED_ROWS = 1_000_000
INTERFACES = ["command", "SQL", "Python"]


def process(line: list[str] | str) -> Job:
    return partial(subprocess.run, line, shell=isinstance(line, str), check=True, stderr=subprocess.DEVNULL)


def through_cat(engine: str, work: Workload) -> None:
    with open(work.output, "wb") as out, subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=out) as cat:
        assert cat.stdin
        ENGINES[engine](replace(work, output=f"/dev/fd/{cat.stdin.fileno()}"))()


def ours(work: Workload) -> dict[str, Job]:
    to = {"\t": "tsv", ",": "csv"}[work.delimiter] if work.output == "out" else work.output.split(".")[1]
    if len(work.mapjoin) == 1:
        return {"command": process(work.mapjoin[0])}
    jobs = {"command": process(["mapjoin", *work.mapjoin, "-o", work.output])} if work.mapjoin else {}
    if "cohort" in work.mapjoin or "--unmatched" in work.mapjoin:
        return jobs
    tables = {table.name: table.spec for table in work.tables}
    tables |= {word.removesuffix(".mjx"): word for word in work.mapjoin if word.endswith(".mjx")}
    named = [f"--table={name}={spec}" for name, spec in tables.items()]
    jobs["SQL"] = process(["mapjoin", "sql", work.sql, *named, "--to", to, "-o", work.output])
    jobs["Python"] = lambda: mapjoin.sql(work.sql, **tables).write(work.output, to=to)
    return jobs


def measure(work: Workload, runs: int, only_peer: str | None) -> dict[str, float]:
    jobs = {name: partial(through_cat, name, work) if work.is_piped else ENGINES[name](work) for name in work.engines}
    jobs |= {name: process(f"{line} > out") for name, line in work.shell.items() if shutil.which(name)}
    jobs = ({only_peer: jobs[only_peer]} if only_peer else jobs) | ours(work)
    answers: dict[str, tuple[int, int]] = {}

    def check(name: str) -> None:
        answers[name] = fingerprint(work, Path())

    seconds = in_turns(jobs, runs, None if only_peer else check)
    if len(set(answers.values())) > 1:
        raise SystemExit(f"the answers differ (rows, checksum): {answers}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(cases(1000)))
    parser.add_argument("--mapjoin", type=Path, required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, CHECKED_ROWS])
    parser.add_argument("--seed", type=int, default=random.randrange(1000, 10**6))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, help="keep the files here")
    options = parser.parse_args()
    os.environ["PATH"] = f"{options.mapjoin.resolve().parent}:{os.environ['PATH']}"
    print(f"seed {options.seed}\n\n| Case | Rows | Fastest peer | Its seconds | {' | '.join(INTERFACES)} |")
    print("| --- " * 7 + "|")
    fastest: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        data = (options.data or Path(scratch)).resolve()
        for rows in options.rows:
            folder = data / f"rows{rows}-seed{options.seed}"
            folder.mkdir(parents=True, exist_ok=True)
            os.chdir(folder)
            for name in options.cases:
                work = cases(rows)[name]
                for table in work.tables:
                    generate(table, folder, 1, options.seed)
                if name == "index":
                    process(["mapjoin", "index", "dense_b.tsv", "--on", "k", "-o", "dense_b.mjx"])()
                os.sync()
                is_long = rows > CHECKED_ROWS
                runs = options.runs if is_long else 2 * options.runs + 1
                seconds = measure(work, runs, fastest.get(name) if is_long else None)
                peer = fastest[name] = min(seconds.keys() - INTERFACES, key=seconds.__getitem__)
                leads = [f"{seconds[peer] / seconds[way]:.1f}x" if way in seconds else "" for way in INTERFACES]
                print(f"| {name} | {rows:,} | {peer} | {seconds[peer]:.4f} | {' | '.join(leads)} |", flush=True)


if __name__ == "__main__":
    main()
