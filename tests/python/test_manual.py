import re
import shutil


def test_the_python_page_runs(command, examples, tmp_path):
    shutil.copytree(examples, tmp_path / "examples")
    blocks = re.findall("```python\n(.*?)```", (examples.parent / "docs/python.md").read_text(), re.DOTALL)
    names = {}
    exec("".join(block for block in blocks if "pyspark" not in block), names)  # noqa: S102
    assert names["totals"].to_dicts()[0] == {"name": "亚马逊", "spent": 216}
