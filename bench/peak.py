"""The share of one core's measured peak that the main kinds of step reach, from `ortolan profile`."""

import argparse
import json
import subprocess
from collections import defaultdict
from pathlib import Path

from ort_client import ROOT
from race import prepare

DIMENSIONS = {"bert_base": "length=512", "resnet50": "batch=4"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where the models are kept")
    for folder in prepare(parser.parse_args().cache, list(DIMENSIONS)):
        options = ["--threads", "1", "--json", "--dim", DIMENSIONS[folder.name]]
        report = subprocess.check_output([ROOT / "build/bin/ortolan", "profile", folder / "model.onnx", *options])
        seconds: dict[str, float] = defaultdict(float)
        floors: dict[str, float] = defaultdict(float)
        for step in json.loads(report)["steps"]:
            seconds[step["kind"]] += step["seconds"]
            floors[step["kind"]] += step["floor_seconds"]
        for kind in (kind for kind in seconds if seconds[kind] > 0.05 * sum(seconds.values())):
            print(f"{folder.name:12}{DIMENSIONS[folder.name]:12}{kind:36}{floors[kind] / seconds[kind]:5.0%}")


if __name__ == "__main__":
    main()
