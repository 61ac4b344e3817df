"""How the time and the memory of a load, with its first run, grow with the model."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ort_client import ROOT, Runtime, Session

LIBRARY = ROOT / "build/lib/libonnxruntime.so.1"
WIDTH = 16
Parts = tuple[list[Any], list[Any]]


def weight(name: str, *shape: int) -> Any:
    return numpy_helper.from_array(np.random.default_rng(len(name)).random(shape, np.float32), name)


def layers(nodes: int, _folder: Path) -> Parts:
    """Residual blocks, each with weights of its own."""
    steps, weights = [], []
    for i in range(nodes // 5):
        x = f"v{i}" if i else "x"
        weights += [weight(f"w{i}", WIDTH, WIDTH), weight(f"b{i}", WIDTH)]
        steps += [
            helper.make_node("MatMul", [x, f"w{i}"], [f"p{i}"]),
            helper.make_node("Add", [f"p{i}", f"b{i}"], [f"s{i}"]),
            helper.make_node("Tanh", [f"s{i}"], [f"t{i}"]),
            helper.make_node("Add", [f"t{i}", x], [f"r{i}"]),
            helper.make_node("Softmax", [f"r{i}"], [f"v{i + 1}"]),
        ]
    return steps, weights


def chain(nodes: int, _folder: Path) -> Parts:
    """One long run of element-wise operators, half of which read the input again."""
    names = ["x", *(f"v{i}" for i in range(nodes))]
    return [
        helper.make_node(*(("Add", [names[i], "x"]) if i % 2 else ("Tanh", [names[i]])), [names[i + 1]])
        for i in range(nodes)
    ], []


def branches(nodes: int, _folder: Path) -> Parts:
    """All are alive at once."""
    names = [f"v{i}" for i in range(nodes)]
    steps = [helper.make_node("Elu", ["x"], [name], alpha=float(i)) for i, name in enumerate(names)]
    return [*steps, helper.make_node("Concat", names, ["y"], axis=1)], []


def trees(count: int, _folder: Path) -> Parts:
    """Each has 127 tests."""
    random, ids = np.random.default_rng(0), np.tile(np.arange(255), count)
    owners, is_leaf = np.arange(count).repeat(255), ids >= 127
    lists = {
        "nodes_treeids": owners,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": random.integers(WIDTH, size=len(ids)),
        "nodes_values": random.random(len(ids)),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        "target_treeids": owners[is_leaf],
        "target_nodeids": ids[is_leaf],
        "target_ids": 0 * ids[is_leaf],
        "target_weights": random.random(128 * count),
    }
    attributes = {name: values.tolist() for name, values in lists.items()}
    return [helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **attributes)], []


def external_megabytes(size: int, folder: Path) -> Parts:
    """Matrices of 100 MB in one file."""
    block = np.full((5000, 5000), 1 / 5000, np.float32).tobytes()
    steps, weights = [helper.make_node("MatMul", ["x", "first"], ["v0"])], [weight("first", WIDTH, 5000)]
    with (folder / "data").open("wb") as file:
        for i in range(size // 100):
            tensor = TensorProto(
                name=f"w{i}", data_type=TensorProto.FLOAT, dims=[5000, 5000], data_location=TensorProto.EXTERNAL
            )
            for key, value in [("location", "data"), ("offset", file.tell()), ("length", file.write(block))]:
                tensor.external_data.add(key=key, value=str(value))
            weights.append(tensor)
            steps.append(helper.make_node("MatMul", [f"v{i}", f"w{i}"], [f"v{i + 1}"]))
        os.fsync(file.fileno())
    return steps, weights


FAMILIES: dict[Callable[[int, Path], Parts], int] = {
    layers: 100_000,
    chain: 100_000,
    branches: 100_000,
    trees: 10_000,
    external_megabytes: 5000,
}


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def measure(path: Path) -> None:
    runtime = Runtime(LIBRARY)
    before, start = peak_megabytes(), time.perf_counter()
    Session(runtime, path, 2).run({"x": np.ones((1, WIDTH), np.float32)})
    print(f"{time.perf_counter() - start:8.3f} s{peak_megabytes() - before:8.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[family.__name__ for family in FAMILIES])
    parser.add_argument("--cache", type=Path, help="where the models are written for the while")
    parser.add_argument("--measure", type=Path, help="only load and run this model")
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure)
    arguments.cache.mkdir(exist_ok=True)
    for family, largest in FAMILIES.items():
        for size in (largest // 10, largest) if family.__name__ in arguments.families else ():
            with tempfile.TemporaryDirectory(dir=arguments.cache) as folder:
                nodes, weights = family(size, Path(folder))
                x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", WIDTH])
                graph = helper.make_graph(nodes, "large", [x], [onnx.ValueInfoProto(name=nodes[-1].output[0])], weights)
                opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
                path = Path(folder, "model.onnx")
                path.write_bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())
                print(f"{family.__name__:20}{size:8}", end="", flush=True)
                subprocess.run([sys.executable, __file__, "--measure", path], check=True)


if __name__ == "__main__":
    main()
