"""Times whole applications on Ortolan and on ONNX Runtime, with default settings, and compares their results."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from ort_client import ROOT, relative_error

NAMES = (
    "sentence_transformers fastembed reranking rapidocr magika silero_vad piper kokoro whisper detr genai scikit_learn"
)
SWITCHED = (
    "import ortolan.as_onnxruntime, runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)


class Application:
    def __init__(self, name: str, cache: Path, is_ours: bool) -> None:
        python: list[str | Path] = [sys.executable]
        if is_ours:
            python = (
                [ROOT / "build/bin/ortolan", "exec", "--", *python] if name == "genai" else [*python, "-c", SWITCHED]
            )
        self.process = subprocess.Popen(
            [*python, ROOT / "bench/applications.py", name, cache / "applications"],
            env=os.environ | {"PYTHONPATH": str(ROOT / "build/site-packages")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        first = self.ask()
        self.result = first["result"]
        if any(engine.startswith("ortolan") != is_ours for engine in first["engines"]):
            raise RuntimeError(f"{name} ran on the wrong engine: {first['engines']}")

    def ask(self) -> Any:
        assert self.process.stdin and self.process.stdout
        os.write(self.process.stdin.fileno(), b"\n")
        return json.loads(self.process.stdout.readline())

    def turn(self) -> tuple[float, float]:
        """The seconds of one job: in the model, and in all."""
        time.sleep(0.3)  # the other engine's workers stop spinning
        answers, end = [self.ask()], time.perf_counter() + 0.3
        while time.perf_counter() < end:
            answers.append(self.ask())
        return statistics.median(a["model_seconds"] for a in answers), statistics.median(a["seconds"] for a in answers)


def race(name: str, cache: Path, turns: int) -> float:
    # The peer goes first, and makes what must be exported.
    theirs, ours = Application(name, cache, False), Application(name, cache, True)
    times = np.array([[ours.turn(), theirs.turn()] for _ in range(turns)])
    for application in (ours, theirs):
        application.process.communicate()
    if ours.result != theirs.result and not relative_error(np.array(ours.result), np.array(theirs.result)) < 1e-3:
        raise RuntimeError(f"the results of {name} differ")
    model, whole = np.median(times[:, 1] / times[:, 0], 0)
    own, peer = 1e3 * np.median(times[:, :, 0], 0)
    print(f"{name:24}{own:10.4g}{peer:10.4g}{model:7.2f}x{whole:7.2f}x", flush=True)
    return float(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("applications", nargs="*", default=NAMES.split())
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{'application':24}{'model ms':>10}{'peer ms':>10}{'model':>8}{'whole':>8}", flush=True)
    ratios = [race(name, arguments.cache, arguments.turns) for name in arguments.applications]
    print(f"{'geometric mean':44}{statistics.geometric_mean(ratios):7.2f}x")


if __name__ == "__main__":
    main()
