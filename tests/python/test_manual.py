import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

TRANSLATIONS = Path(__file__).resolve().parents[2] / "docs/translations.md"


def test_the_python_page_runs(command, examples, tmp_path):
    shutil.copytree(examples, tmp_path / "examples")
    blocks = re.findall("```python\n(.*?)```", (examples.parent / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("".join(block for block in blocks if "pyspark" not in block), names)  # noqa: S102
    assert names["totals"].to_dicts()[0] == {"name": "亚马逊", "spent": 216}


@pytest.mark.parametrize(("theirs", "ours"), re.findall(r"\| `(.+)` \| `mapjoin (.+)` \|", TRANSLATIONS.read_text()))
def test_a_translation_gives_the_same_rows(command, theirs, ours):
    if not shutil.which(theirs.split()[0]):
        pytest.skip("that tool is not installed")
    tables = {"big": "id,item\nb,pen\nA,desk\nz,lamp\na,007\nb,ink\n", "small": "id,name\na,京东\nb,淘宝\nc,亚马逊\n"}
    for name, text in tables.items():
        text += "a,当当\n" if name == "small" and ("last" in ours or "csv" in ours) else ""
        Path(f"{name}.csv").write_text(text, encoding="utf-8")
        Path(f"{name}.tsv").write_text(text.replace(",", "\t"), encoding="utf-8")
    expected = subprocess.run(theirs, shell=True, capture_output=True, text=True, check=True).stdout
    assert sorted(command(*ours.split()).splitlines()) == sorted(expected.splitlines())


@pytest.mark.parametrize("page", ["README.md", "README.zh-CN.md"])
def test_the_summary_on_a_terminal(command, examples, page):
    line, *shown = re.search(
        r"^    \$ mapjoin (.*\n(?:    .*\n)+)", (examples.parent / page).read_text(), re.MULTILINE
    )[1].splitlines()
    Path("events.csv").write_text("customer_id\n" + "".join(f"C{n}\n" for n in range(110_000)))
    Path("customers.csv").write_text("customer_id,name\n" + "".join(f"C{n},name {n}\n" for n in range(99_999)))
    screen, terminal = os.openpty()
    subprocess.run([command.binary, *line.split()], stderr=terminal, check=True)
    said = os.read(screen, 4096).decode().split("\x1b[2K")[-1]

    def wording(lines):
        return [re.sub(r"\d[\d,.]*", "N", line.strip()) for line in lines]

    assert wording(said.splitlines()) == wording(shown)
