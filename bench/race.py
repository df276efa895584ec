#!/usr/bin/env python3
"""Races mapjoin against its peers on the same files, in turns, and checks that the answers agree.

    apt-get install time; pip install duckdb polars chdb    # tsv-join, xan and mawk race too when on PATH
    race.py --mapjoin target/release/mapjoin [WORKLOAD ...]

`lead` is the fastest peer's median time over mapjoin's. `copy` is the floor for a row-wise
job: one thread reading the inputs and writing as many bytes as the answer has.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
from engines import ENGINES, Job, copy_options
from shapes import Table, Workload
from workloads import WORKLOADS

ENGINE_SCRIPT = str(Path(__file__).resolve().with_name("engines.py"))


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float


def generate(table: Table, folder: Path, scale: float, seed: int) -> None:
    described = folder / f"{table.file}.schema"
    if described.exists():
        return
    db = duckdb.connect()
    db.execute(f"""
        SET enable_progress_bar = false;
        CREATE MACRO pick(i, salt, n) AS (hash(hash(i) // 2 + salt * 7919 + {seed}::BIGINT * 1000003) % n::UBIGINT)::BIGINT;
        CREATE MACRO skewed(i, salt, n) AS floor(pow(pick(i, salt, 1000000007) / 1000000007, 2) * n)::BIGINT;
        CREATE MACRO scaled(n) AS greatest(1, (n * {scale})::BIGINT)""")
    rows = max(1, round(table.rows * scale)) if table.grows else table.rows
    query = f"SELECT {table.select} FROM range({rows}) t(i)"
    options = copy_options(table.file, table.delimiter, table.header) + table.options
    db.execute(f"COPY ({query}) TO '{folder / table.file}' ({options})")
    if table.after:
        subprocess.run(["sh", "-c", table.after], cwd=folder, check=True)
    kinds = {"BIGINT": "int", "INTEGER": "int", "DATE": "date", "STRUCT(id BIGINT, city VARCHAR)": "user"}
    columns = [(row[0], kinds.get(row[1], "text")) for row in db.execute(f"DESCRIBE {query}").fetchall()]
    described.write_text(json.dumps(columns))


def fingerprint(work: Workload, folder: Path) -> tuple[int, int]:
    """Row count and a checksum of the cells of `out`, whatever its row order and quoting."""
    quote = '"' if work.delimiter == "," else ""
    source = f"'{folder / work.output}'"
    if work.output == "out":
        source = f"""read_csv({source}, all_varchar=true, delim='{work.delimiter}',
            quote='{quote}', escape='{quote}', header={work.header})"""
    query = f"""SELECT count(*), sum(hash(concat_ws('|', *COLUMNS(*))))
        FROM (SELECT coalesce(COLUMNS(*)::TEXT, '') FROM {source})"""
    found = duckdb.connect().execute(query).fetchone()
    assert found is not None
    return found[0], found[1]


def clear(folder: Path) -> None:
    for output in folder.glob("out*"):
        output.unlink()


def in_turns(jobs: dict[str, Job], runs: int, after_first: Callable[[str], object] | None = None) -> dict[str, float]:
    """Each job's median seconds, run in this process and in the current folder, in a new order each turn."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(runs):
        for name, job in random.Random(turn).sample(list(jobs.items()), len(jobs)):
            clear(Path())
            start = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - start)
            if turn == 0 and after_first:
                after_first(name)
    return {name: statistics.median(times) for name, times in seconds.items()}


def run(command: list[str], folder: Path, *, times_itself: bool) -> Run:
    clear(folder)
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", usage.name, *command], cwd=folder, capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise SystemExit(f"{command[0]} failed: {done.stderr.strip()[-400:]}")
        return Run(float(done.stdout.split()[-1]) if times_itself else seconds, int(usage.read()) / 1024)


def copy_floor(work: Workload, folder: Path, size: int) -> float:
    clear(folder)
    block = memoryview(bytearray(1 << 18))
    start = time.perf_counter()
    for table in work.tables:
        with open(folder / table.file, "rb", buffering=0) as source:
            while source.readinto(block):
                pass
    with open(folder / "out", "wb", buffering=0) as sink:
        sink.writelines(block for _ in range(size // len(block)))
    return time.perf_counter() - start


def entrants(name: str, options: argparse.Namespace) -> dict[str, list[str]]:
    work = WORKLOADS[name]
    commands = {e: [sys.executable, ENGINE_SCRIPT, e, name] for e in work.engines}
    commands |= {tool: ["sh", "-c", f"{line} > out"] for tool, line in work.shell.items() if shutil.which(tool)}
    if options.peers:
        commands = {tool: line for tool, line in commands.items() if tool in options.peers.split(",")}
    if options.mapjoin:
        commands["mapjoin"] = [os.path.abspath(options.mapjoin), *work.mapjoin, "-o", work.output]
    return commands


def race(name: str, options: argparse.Namespace) -> float | None:
    work = WORKLOADS[name]
    folder = options.data / f"scale{options.scale:g}-seed{options.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    for table in work.tables:
        generate(table, folder, options.scale, options.seed)
    commands = entrants(name, options)
    runs: dict[str, list[Run]] = {tool: [] for tool in commands}
    answers: dict[str, tuple[int, int]] = {}
    for turn in range(options.runs):
        for tool, command in random.Random(turn).sample(list(commands.items()), len(commands)):
            runs[tool].append(run(command, folder, times_itself=tool in ENGINES))
            if turn == 0:
                answers[tool] = fingerprint(work, folder)
    if len(set(answers.values())) != 1:
        raise SystemExit(f"{name}: the answers differ (rows, checksum): {answers}")
    size = (folder / work.output).stat().st_size
    floor = statistics.median(copy_floor(work, folder, size) for _ in range(3))
    clear(folder)

    median = {tool: statistics.median(r.seconds for r in done) for tool, done in runs.items()}
    megabytes = sum((folder / table.file).stat().st_size for table in work.tables) / 1e6
    print(f"{name}: {megabytes:.0f} MB in, {size / 1e6:.0f} MB out, copy {floor:.2f} s")
    for tool in sorted(median, key=median.__getitem__):
        print(f"  {tool:<11}{median[tool]:7.3f} s {max(r.peak_mb for r in runs[tool]):7.0f} MB", flush=True)
    ours = median.pop("mapjoin", None)
    if ours is None or not median:
        return None
    lead = min(median.values()) / ours
    print(f"  {name} lead {lead:.2f}x", flush=True)
    return lead


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--mapjoin", help="the binary; without it only the peers run")
    parser.add_argument("--peers", help="comma-separated; default: all that are installed")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "mapjoin-race")
    parser.add_argument("--need", type=float, default=0.0, help="exit 1 if any lead is below this")
    options = parser.parse_args()
    leads = [race(name, options) for name in options.workloads]
    sys.exit(any(lead is not None and lead < options.need for lead in leads))


if __name__ == "__main__":
    main()
