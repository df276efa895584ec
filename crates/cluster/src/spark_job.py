"""Has Spark run mapjoin's tasks. They read and write storage themselves, so no row passes through Spark."""

import os
import subprocess
import sys

from pyspark import SparkContext, SparkFiles


def run_task(phase: str, number: int, cores: str) -> None:
    program = SparkFiles.get("mapjoin-task")
    if not os.access(program, os.X_OK):
        os.chmod(program, 0o755)
    done = subprocess.run(
        [program, "cluster-task", phase, os.path.dirname(program)],
        input=f"{number}\n".encode(),
        env={**os.environ, "MAPJOIN_TASK_CORES": cores},
        capture_output=True,
        check=False,
    )
    if done.returncode != 0:
        raise RuntimeError(f"mapjoin ended with {done.returncode}: {done.stderr.decode(errors='replace')[-2000:]}")


def run_phase(context: SparkContext, phase: str, count: int) -> None:
    cores = context.getConf().get("spark.task.cpus", "1")
    if count > 0:
        context.parallelize(range(count), count).foreach(lambda number: run_task(phase, number, cores))


def main() -> None:
    with SparkContext() as context:
        run_phase(context, "map", int(sys.argv[1]))
        run_phase(context, "reduce", int(sys.argv[2]))


if __name__ == "__main__":
    main()
