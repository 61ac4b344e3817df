"""Draws the chart of docs/performance.md from the results of `race.py --openvino --json FILE`."""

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
    figure, axes = plt.subplots(figsize=(7, 0.9 + 0.42 * len(results)), layout="constrained")
    series = {
        "Ortolan": ([r["speed"] for r in results], "#1b6ca8"),
        "OpenVINO, float32": ([r["speed"] / r["speed_over_openvino"] for r in results], "#b5b5b5"),
    }
    for index, (name, (speeds, colour)) in enumerate(series.items()):
        bars = axes.barh(
            [row + 0.4 * index - 0.2 for row in range(len(results))], speeds, 0.38, label=name, color=colour
        )
        axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8, bbox={"color": "white", "pad": 0})
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(results)), [r["workload"] for r in results])
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.set_xlabel("Speed, with ONNX Runtime at 1")
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(options.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
