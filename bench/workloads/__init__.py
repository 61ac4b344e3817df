"""The benchmark's models. Each is made on first need, as a folder with model.onnx, feed_N.npz and tolerance.txt.

A quantized one also has float64.npz, with its answers in that precision.

A workload with several feeds is timed over all of them in turn, so its shapes change on every run.
"""

import logging
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper

from float64 import reference
from ort_client import Array, Feed, as_array, relative_error
from workloads import assorted, further, language, published, suite, trained
from workloads.export import Maker, randn

GROUPS: dict[str, list[Maker]] = {
    "float": suite.FLOAT,
    "suite": suite.ALL,
    "further": further.ALL,
    "assorted": assorted.ALL,
    "language": language.ALL,
    "trained": trained.ALL,
    "published": published.ALL,
}
QUANTIZED = {"QuantizeLinear", "DynamicQuantizeLinear", "MatMulNBits"}
MAKERS = {make.__name__: make for group in GROUPS.values() for make in group}


def tolerance(model: onnx.ModelProto, feeds: list[Feed]) -> float:
    """Three times what the outputs move when every weight is off by a few roundings, and at least 1e-4.

    A float16 model gets one of its own roundings.
    """

    def answers(model: onnx.ModelProto) -> list[Array]:
        session = onnxruntime.InferenceSession(model.SerializeToString())
        return [as_array(x) for feed in feeds for x in session.run(None, feed)]

    exact = answers(model)
    for tensor in model.graph.initializer:
        # The small ones may be sizes or scales.
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > 8:
            weights = numpy_helper.to_array(tensor)
            tensor.CopyFrom(
                numpy_helper.from_array(np.asarray(weights * (1 + 3e-6 * randn(*weights.shape))), tensor.name)
            )
    is_half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer)
    return max(1e-3 if is_half else 1e-4, 3 * max(map(relative_error, answers(model), exact)))


def prepare(cache: Path, names: list[str]) -> list[Path]:
    """The folders of these workloads and groups of workloads."""
    if unknown := [name for name in names if name not in GROUPS | MAKERS]:
        sys.exit(f"unknown workloads: {' '.join(unknown)}; choose from {' '.join(GROUPS | MAKERS)}")
    makers = [make for name in names for make in GROUPS.get(name) or [MAKERS[name]]]
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for make in makers:
        folder = cache / make.__name__
        if (folder / "tolerance.txt").exists():
            continue
        print(f"making {make.__name__}", file=sys.stderr, flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        torch.manual_seed(0)
        feeds = make(folder / "model.onnx")
        for index, feed in enumerate(feeds):
            np.savez(folder / f"feed_{index}.npz", allow_pickle=False, **feed)
        model = onnx.load(folder / "model.onnx")
        if is_quantized := any(node.op_type in QUANTIZED for node in model.graph.node):
            np.savez(folder / "float64.npz", *(x for feed in feeds for x in reference(model, feed)))
        limit = 1e-4 if is_quantized or make in trained.ALL + language.ALL else tolerance(model, feeds)
        (folder / "tolerance.txt").write_text(f"{limit:.1e}\n")
    return [cache / make.__name__ for make in makers]
