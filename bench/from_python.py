"""Times `run` from Python, for the package `ortolan` beside `onnxruntime`."""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import onnxruntime

from engines import load_feeds
from ort_client import ROOT, Feed
from race import prepare

sys.path.insert(0, str(ROOT / "build/site-packages"))
import ortolan

WORKLOADS = ["mlp_row", "lstm_stream", "forest_row", "linear_batch", "minilm_query", "resnet50", "llama_decode_int4"]


def seconds_per_run(session: Any, feeds: list[Feed]) -> float:
    time.sleep(0.15)  # the other engine's workers stop spinning
    session.run(None, feeds[0])
    runs, start = 0, time.perf_counter()
    while (spent := time.perf_counter() - start) < 0.15:
        for feed in feeds * (1 + runs // 100):
            session.run(None, feed)
            runs += 1
    return spent / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    arguments = parser.parse_args()
    for folder in prepare(arguments.cache, arguments.workloads):
        sessions, feeds = [], load_feeds(folder)
        for package in (ortolan, onnxruntime):
            options = package.SessionOptions()
            options.intra_op_num_threads = 2
            sessions.append(package.InferenceSession(folder / "model.onnx", options))
        turns = [[seconds_per_run(session, feeds) for session in sessions] for _ in range(7)]
        ours, theirs = (1e3 * statistics.median(column) for column in zip(*turns, strict=True))
        print(
            f"{folder.name:20}{ours:10.4g} ms{theirs:10.4g} ms{statistics.median(b / a for a, b in turns):7.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
