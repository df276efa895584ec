"""The Python package on Spark."""

import re
import subprocess
import sys

import mapjoin


def test_the_manuals_map_in_arrow(examples, tmp_path):
    page = (examples.parent / "docs/python.md").read_text()
    (tmp_path / "job.py").write_text(
        next(c for c in re.findall("```python\n(.*?)```", page, re.DOTALL) if "pyspark" in c)
    )
    line = ["spark-submit", "--master", "local-cluster[2,1,1024]", "--conf", f"spark.pyspark.python={sys.executable}"]
    shown = subprocess.run([*line, tmp_path / "job.py"], capture_output=True, text=True, check=True).stdout
    assert "Row(id=3, item='shampoo', name='亚马逊')" in shown


def test_the_module_is_shipped_in_place_of_a_binary(command, orders, folder_rows):
    join = mapjoin.join("orders.csv").left("brands.csv", on="brand")
    join.options(engine="spark", engine_args=["--master=local[2]"]).write("out")
    assert folder_rows("out") == command("join", "orders.csv", "--left", "brands.csv", "--on", "brand")
