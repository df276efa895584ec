import csv
import io
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


class Command:
    """Runs the binary that MAPJOIN names, or else the one on PATH, in a folder."""

    def __init__(self, folder):
        self.folder = folder
        self.binary = os.path.abspath(os.environ.get("MAPJOIN") or shutil.which("mapjoin"))

    def run(self, *arguments, **options):
        line = [self.binary, *map(str, arguments)]
        return subprocess.run(line, cwd=self.folder, capture_output=True, text=True, check=False, **options)

    def __call__(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, f"{arguments}\n{done.stderr[-3000:]}"
        return done.stdout

    def rows(self, *arguments):
        return list(csv.reader(io.StringIO(self(*arguments, "--to", "csv::header=no"), newline="")))


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)


@pytest.fixture
def examples():
    return ROOT / "examples"
