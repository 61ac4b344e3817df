"""How well the steps of a model split over more threads than this machine has.

Each chunk of each step is timed on one core, and dealt to the first of the imagined cores that is free. That shows
serial steps, too few or uneven chunks, and the cost of small ones. It leaves out memory bandwidth and the handing
over of work.
"""

import argparse
import json
import math
import tempfile
from collections import Counter
from pathlib import Path

from engines import load_feeds
from ort_client import ROOT, RunLoop, Runtime, Session
from race import prepare

LIBRARY = ROOT / "build/lib/libsplitting.so"


def step_times(threads: int, folder: Path) -> Counter[str]:
    """The least nanoseconds that each step took on the first feed, summed by kind."""
    with tempfile.TemporaryDirectory() as traces:
        session = Session(Runtime(LIBRARY), folder / "model.onnx", threads, profile=Path(traces, "trace"))
        RunLoop(session, load_feeds(folder)[:1]).seconds(6)
        events = [event for event in json.loads(session.end_profiling().read_text()) if event.get("cat") == "Node"]
    least: dict[tuple[int, str], float] = {}
    for event in events:
        step = event["args"]["step"], f"{event['args']['op_name']} {event['args']['method']}".strip()
        least[step] = min(least.get(step, math.inf), event["dur"])
    times: Counter[str] = Counter()
    for (_, kind), time in least.items():
        times[kind] += round(time * 1000)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["suite"])
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    arguments = parser.parse_args()
    print(f"{'speed-up with':20}{'16 cores':>10}{'64 cores':>10}  the longest steps at 64, and their own")
    for folder in prepare(arguments.cache, arguments.workloads):
        alone, some, many = (step_times(threads, folder) for threads in (1, 16, 64))
        gains = "".join(f"{alone.total() / times.total():9.1f}x" for times in (some, many))
        steps = (f"{kind} {time / many.total():.0%} ({alone[kind] / time:.0f}x)" for kind, time in many.most_common(4))
        print(f"{folder.name:20}{gains}  {'; '.join(steps)}", flush=True)


if __name__ == "__main__":
    main()
