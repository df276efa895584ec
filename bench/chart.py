#!/usr/bin/env python3
"""Draws docs/race.svg from race.py's output on standard input."""

import re
import sys
from pathlib import Path

from matplotlib import pyplot

leads = {name: float(lead) for name, lead in re.findall(r"(\w+) lead ([\d.]+)x", sys.stdin.read())}
names = sorted(leads, key=leads.__getitem__)
pyplot.rcParams["svg.fonttype"] = "none"
figure, axes = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
axes.bar_label(axes.barh(names, [leads[name] for name in names], color="#2a6f97"), fmt="%.1fx", padding=3)
axes.axvline(1, color="#999999", linewidth=1)
axes.set_xlabel("times as fast as the fastest peer, on two cores")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).resolve().parents[1] / "docs/race.svg", metadata={"Date": None, "Creator": None})
