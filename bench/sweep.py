"""Times one-node models beside ONNX Runtime, and prints the worst ratios first."""

import argparse
import re
import statistics
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ort_client import ROOT, Feed, OrtError, RunLoop, Runtime, Session, installed_peer
from sweep_cases import FAMILIES, Fixed

# The tests have a small case for every operator.
sys.path.append(str(ROOT / "tests/python"))
from operator_cases import Dice
from schema_models import SCHEMAS, choices_of_types, make_case

Cases = Iterator[tuple[str, onnx.ModelProto, Feed]]
TURNS = 5


def small_cases() -> Cases:
    newest = {
        s.name: s for s in sorted(SCHEMAS, key=lambda s: (not s.deprecated, s.since_version)) if s.since_version <= 23
    }
    for name, schema in newest.items():
        yield (
            name,
            *make_case(
                schema, choices_of_types(schema)[0], Dice(np.random.default_rng(0), schema.since_version, False)
            ),
        )


def large_cases() -> Cases:
    for op_type, inputs, attributes in (case for family in FAMILIES for case in family()):
        values = {
            f"x{i}": Fixed(np.array(x)) if isinstance(x, list) else x for i, x in enumerate(inputs) if x is not None
        }
        feed = {name: np.asarray(x) for name, x in values.items() if not isinstance(x, Fixed)}
        names = [f"x{i}" if x is not None else "" for i, x in enumerate(inputs)]
        own: dict[str, Any] = {key: value for key, value in attributes.items() if key != "outputs"}
        node = helper.make_node(op_type, names, [f"y{i}" for i in range(attributes.get("outputs", 1))], **own)
        graph = helper.make_graph(
            [node],
            "case",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in feed.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in node.output],
            [numpy_helper.from_array(x.array, name) for name, x in values.items() if isinstance(x, Fixed)],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 4)]
        label = [
            op_type,
            *(f"{x.dtype}{list(x.shape)}" for x in feed.values()),
            *(x for x in inputs if isinstance(x, list)),
        ]
        label += [f"{key}={value}" for key, value in own.items() if len(str(value)) < 16 and key != "domain"]
        yield (
            " ".join(str(part).replace(" ", "") for part in label),
            helper.make_model(graph, opset_imports=opsets, ir_version=10),
            feed,
        )


def seconds_per_run(runtime: Runtime, model: bytes, feed: Feed, threads: int) -> float:
    """The best of a few bursts. The session then goes, so that its threads cannot spin into the other engine's turn."""
    loop = RunLoop(Session(runtime, model, threads), [feed])
    loop.seconds(1)
    runs = max(1, int(2e-3 / loop.seconds(2)))
    return min(loop.seconds(runs) for _ in range(4)) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression for the cases, such as '^large Reduce'"
    )
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    runtimes = [Runtime(ROOT / "build/lib/libonnxruntime.so.1"), Runtime(installed_peer())]
    for size, cases in [("small", small_cases), ("large", large_cases)]:
        rows, absent = [], []
        for label, model, feed in cases():
            if not re.search(arguments.pattern, f"{size} {label}"):
                continue
            data = model.SerializeToString()
            try:
                Session(runtimes[1], data).run(feed)
            except OrtError:
                absent.append(label.split()[0])
                continue
            turns = [
                [seconds_per_run(runtime, data, feed, arguments.threads) for runtime in runtimes] for _ in range(TURNS)
            ]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            rows.append((theirs / ours, ours, theirs, label))
        for ratio, ours, theirs, label in sorted(rows):
            print(f"{ratio:7.2f}x {ours * 1e6:9.2f} us {theirs * 1e6:9.2f} us  {size} {label}")
        if rows:
            mean, slower = statistics.geometric_mean(row[0] for row in rows), sum(row[0] < 0.9 for row in rows)
            print(f"{size}: {mean:.2f}x over {len(rows)} cases, {slower} under 0.9x")
            print("ONNX Runtime refused:", *absent or ["none"])


if __name__ == "__main__":
    main()
