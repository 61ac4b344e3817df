"""Draws the chart of docs/performance.md from the results of `race.py --json FILE`."""

import argparse
import json
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False}
    )
    figure, axes = plt.subplots(figsize=(7, 0.7 + 0.22 * len(results)), layout="constrained")
    speeds = [r["speed"] for r in results]
    bars = axes.barh(range(len(results)), [speed - 1 for speed in speeds], 0.7, left=1, color="#1b6ca8")
    axes.bar_label(bars, [f"{speed:.2f}x" for speed in speeds], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks([1, 2, 4, 8, 16], ["1x", "2x", "4x", "8x", "16x"])
    axes.set_xlim(0.65, 1.35 * max(speeds))
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(results)), [r["workload"] for r in results])
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.set_xlabel("Speed, with ONNX Runtime at 1")
    figure.savefig(options.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
