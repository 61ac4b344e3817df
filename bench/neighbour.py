"""What a session costs the rest of its machine under default settings, beside ONNX Runtime."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from engines import load_feeds
from ort_client import ROOT, Runtime, Session, installed_peer
from race import prepare


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def runs_per_second(sessions: list[Session], folder: Path) -> float:
    feed, end = load_feeds(folder)[0], time.perf_counter() + 3

    def call(session: Session) -> int:
        runs = 0
        while time.perf_counter() < end:
            session.run(feed)
            runs += 1
        return runs

    with ThreadPoolExecutor(len(sessions)) as pool:
        return sum(pool.map(call, sessions)) / 3


def measure(library: Path, folder: Path) -> None:
    runtime, feed = Runtime(library), load_feeds(folder)[0]
    session = Session(runtime, folder / "model.onnx", 0)
    session.run(feed)
    between = 0.0
    for _ in range(30):
        session.run(feed)
        start = time.process_time()
        time.sleep(0.1)
        between += time.process_time() - start
    print(f"  between runs at 10 Hz: {between / 3:.1%} of a core")

    large = {name: np.tile(x, (64, 500 // x.shape[1])) for name, x in feed.items()}
    before = resident_megabytes()
    for kind in ("small requests", "none"):
        session.run(large)
        end = time.perf_counter() + 2
        while time.perf_counter() < end:
            time.sleep(0.02)
            if kind != "none":
                session.run(feed)
        print(f"  kept after a large request and 2 s of {kind}: {resident_megabytes() - before:.0f} MB")

    one = runs_per_second([session], folder)
    many = runs_per_second([Session(runtime, folder / "model.onnx", 0) for _ in range(8)], folder)
    print(f"  runs in a second: {one:.0f} with one session, {many:.0f} with 8 sessions and a caller each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    parser.add_argument("--library", type=Path, help="measure only this one")
    arguments = parser.parse_args()
    [folder] = prepare(arguments.cache, ["minilm_query"])
    if arguments.library:
        return measure(arguments.library, folder)
    for name, library in [("Ortolan", ROOT / "build/lib/libonnxruntime.so.1"), ("ONNX Runtime", installed_peer())]:
        print(name, flush=True)
        subprocess.run([sys.executable, *sys.argv, "--library", library], check=True)


if __name__ == "__main__":
    main()
