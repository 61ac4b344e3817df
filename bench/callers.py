"""Throughput and tail latency with 8 callers on one session under default settings, beside ONNX Runtime."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from engines import load_feeds
from ort_client import ROOT, RunLoop, Runtime, Session, installed_peer
from race import prepare

CALLERS, TURNS, SECONDS = 8, 3, 2.5


def serve(runtime: Runtime, folder: Path, threads: int, callers: int) -> tuple[float, float]:
    """Runs in a second, and the milliseconds within which 99% of them end. Each caller sends its next at once."""
    session = Session(runtime, folder / "model.onnx", threads)
    loops = [RunLoop(session, load_feeds(folder)[:1]) for _ in range(callers)]

    def call(loop: RunLoop, seconds: float) -> list[float]:
        latencies, end = [], time.perf_counter() + seconds
        while time.perf_counter() < end:
            latencies.append(loop.seconds(1))
        return latencies

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call, loops, [0.3] * callers))
        start = time.perf_counter()
        latencies = np.concatenate(list(pool.map(call, loops, [SECONDS] * callers)))
        return len(latencies) / (time.perf_counter() - start), 1e3 * float(np.percentile(latencies, 99))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["minilm_query", "mobilenet_v2", "resnet50", "boosting_batch"])
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    arguments = parser.parse_args()
    ours, peer = Runtime(ROOT / "build/lib/libonnxruntime.so.1"), Runtime(installed_peer())
    # The yardstick is a session of one thread, with a caller for each core.
    settings = [(ours, 0, CALLERS), (peer, 0, CALLERS), (ours, 1, len(os.sched_getaffinity(0)))]
    print(f"{'workload':20}{'runs/s':>9}{'peer':>9}{'of a caller per core':>22}{'p99 ms':>9}{'peer':>9}")
    for folder in prepare(arguments.cache, arguments.workloads):
        turns = [[serve(runtime, folder, *counts) for runtime, *counts in settings] for _ in range(TURNS)]
        (rate, tail), (peer_rate, peer_tail), (ideal, _) = np.median(turns, 0)
        print(f"{folder.name:20}{rate:9.1f}{peer_rate:9.1f}{rate / ideal:22.0%}{tail:9.1f}{peer_tail:9.1f}", flush=True)


if __name__ == "__main__":
    main()
