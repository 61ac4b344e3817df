"""Building small models, and comparing the engine with references in float64."""

import json
import os
import platform
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from float64 import reference
from ort_client import ROOT, Runtime, Session, relative_error

BUILD = Path(os.environ.get("ORTOLAN_BUILD", ROOT / "build"))
LIBRARY = BUILD / "lib/libonnxruntime.so.1"
SITE_PACKAGES = BUILD / "site-packages"


def official_release(version):
    """The folder of a release of ONNX Runtime that ./dev has installed."""
    folder = Path(os.environ.get("ORTOLAN_CACHE", Path.home() / ".cache/ortolan"), f"onnxruntime-{version}")
    if not folder.exists() and "CI" not in os.environ:
        pytest.skip("./dev installs this release only if there is a conda client")
    return folder


def example_plugin(name, folder):
    """A copy, because a loaded plugin serves one host, and the tests have two."""
    return str(shutil.copy(BUILD / f"lib/libexample_{name}_plugin.so", folder))


def instruction_sets():
    if named := os.environ.get("ORTOLAN_TEST_SETS"):
        return named.split()
    flags = Path("/proc/cpuinfo").read_text().split()
    by_flag = {
        "avx2": "avx2",
        "avx_vnni": "avx2_vnni",
        "avx512bw": "avx512",
        "avx512_vnni": "avx512_vnni",
        "asimddp": "neon_dot",
    }
    return [
        "portable" if platform.machine() == "x86_64" else "neon",
        *(name for flag, name in by_flag.items() if flag in flags),
    ]


def normal(random, *shape):
    return random.standard_normal(shape, np.float32)


class Graph:
    """g.Add(x, 1.0) adds a node and gives its output's name. Arrays, numbers and lists become constants."""

    def __init__(self, opset=21, prefix=""):
        """A subgraph needs a prefix, to keep its names apart."""
        self.prefix, self.versions = prefix, {}
        self.opset, self.nodes, self.inputs, self.constants, self.feed = opset, [], [], [], {}

    def input(self, array, shape="open"):
        """By default, each dimension is open and has no name."""
        name = f"{self.prefix}x{len(self.inputs)}"
        declared = [None] * array.ndim if shape == "open" else shape
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), declared))
        self.feed[name] = array
        return name

    def fixed_input(self, array):
        return self.input(array, array.shape)

    def _operand(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(
            value,
            np.float32 if isinstance(value, float) else np.int64 if isinstance(value, list) and not value else None,
        )
        self.constants.append(numpy_helper.from_array(array, f"{self.prefix}c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{self.prefix}v{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(op_type, [self._operand(x) for x in inputs], names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def parameter(self):
        """An input of a subgraph, whose type follows from its use."""
        self.inputs.append(onnx.ValueInfoProto(name=f"{self.prefix}x{len(self.inputs)}"))
        return self.inputs[-1].name

    def body(self, *outputs):
        infos = [x if isinstance(x, onnx.ValueInfoProto) else onnx.ValueInfoProto(name=x) for x in outputs]
        return helper.make_graph(self.nodes, "test", self.inputs, infos, self.constants)

    def model(self, *outputs):
        opsets = {"": self.opset} | {
            node.domain: self.versions.get(node.domain, 1) for node in self.nodes if node.domain
        }
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        return helper.make_model(self.body(*outputs), opset_imports=imports, ir_version=10)


def assert_close(got, wanted, tolerance=1e-5, context=""):
    assert got.shape == wanted.shape, context
    if wanted.dtype.kind != "f":
        np.testing.assert_array_equal(got, wanted, strict=True, err_msg=context)
        return
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(got[~finite], wanted[~finite], err_msg=context)
    # A few numbers can cancel to almost nothing, which a relative error would magnify.
    is_tiny = got.size < 30 and np.allclose(got[finite], wanted[finite], 0, tolerance / 5)
    assert is_tiny or relative_error(got[finite], wanted[finite]) <= tolerance, context


def assert_same(got, wanted, rtol, atol):
    """Element by element, for any value. The type must match too."""
    if wanted is None or isinstance(wanted, list | dict):
        assert type(got) is type(wanted)
        assert not isinstance(wanted, dict) or got.keys() == wanted.keys()
        pairs = (
            ([np.float32(got[key]), np.float32(wanted[key])] for key in wanted)
            if isinstance(wanted, dict)
            else zip(got or [], wanted or [], strict=True)
        )
        for a, b in pairs:
            assert_same(a, b, rtol, atol)
        return
    wanted = numpy_helper.to_array(wanted) if isinstance(wanted, onnx.TensorProto) else np.asarray(wanted)
    assert got.shape == wanted.shape, f"the shape is {got.shape}, not {wanted.shape}"
    if wanted.dtype.kind in "OUS":
        assert got.ravel().tolist() == [s.decode() if isinstance(s, bytes) else s for s in wanted.ravel().tolist()]
        return
    assert got.dtype == wanted.dtype, f"the type is {got.dtype}, not {wanted.dtype}"
    if wanted.dtype.kind in "iub":
        np.testing.assert_array_equal(got, wanted)
        return
    rtol = max(rtol, {"bfloat16": 2**-6, "float16": 2**-9}.get(wanted.dtype.name, 0))
    wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
    np.testing.assert_allclose(got.astype(wide), wanted.astype(wide), rtol, atol)


class Engine:
    def __init__(self, library, scratch):
        self.runtime, self.scratch = Runtime(library), scratch
        g = Graph()
        self.load(g.model(g.input(np.zeros(1))))  # the instruction set is chosen now

    def load(self, model, threads=2, **options):
        return Session(
            self.runtime, model.SerializeToString() if isinstance(model, onnx.ModelProto) else model, threads, **options
        )

    def run(self, graph, *outputs, **options):
        return self.load(graph.model(*outputs), **options).run(graph.feed)

    def check(self, graph, *outputs, expected=None, feeds=None, tolerance=1e-5):
        """With and without optimization, twice each, and with the same bits from any number of threads."""
        model = graph.model(*outputs)
        sessions = [self.load(model, 1), self.load(model, 3), self.load(model, 2, optimize=False)]
        for feed in feeds or [graph.feed]:
            wanted = reference(model, feed) if expected is None else expected
            context = "\n".join([*map(helper.printable_node, graph.nodes), str([x.shape for x in feed.values()])])
            results = [session.run(feed) for session in sessions * 2]
            for result in results:
                for got, want in zip(result, wanted, strict=True):
                    assert_close(got, want, tolerance, context)
            assert [x.tobytes() for x in results[0]] == [x.tobytes() for x in results[1]], context

    def steps(self, graph, *outputs, feed=None):
        """What a run executes, such as ["Conv, direct", "Softmax"]."""
        session = self.load(graph.model(*outputs), profile=self.scratch / "trace")
        session.run(feed or graph.feed)
        events = [event["args"] for event in json.loads(session.end_profiling().read_text()) if event["cat"] == "Node"]
        return [", ".join(filter(None, (event["op_name"], event["method"]))) for event in events]
