"""The two example plugins, in `ortolan` and in `onnxruntime`."""

import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import ortolan
from check_layers import ROOT
from support import BUILD, example_plugin, normal
from write_schemas import TABLE, schema_table

from .models import NEGATE, parse

CPU, COMPILER, KERNELS = "CPUExecutionProvider", "ExampleCompiler", "ExampleKernels"
X = np.arange(-5, 7, dtype=np.float32).reshape(4, 3)
MIXED = parse(
    """(float[n, 3] x) => (float[n, 3] y, float[n, 3] b) <float two = {2}> {
      a = Mul(x, two)  b = Add(a, x)  c = Tanh(b)  d = Neg(c)  y = Add(d, a)
    }"""
)
MIXED_RESULT = [2 * X - np.tanh(3 * X), 3 * X]
ON_DEVICE = parse(
    """(float[n, 3] x) => (float[n, 3] y, float[12] flat, int64[1] size) <float[3] w = {1, 2, 4}, int64[1] all = {12}> {
      a = Div(x, w)  flat = Reshape(a, all)  r = Relu(a)  t = Tanh(r)  y = Relu(t)  size = Shape(flat)
    }"""
)
DEVICE_RESULT = [np.tanh(np.maximum(X / [1, 2, 4], 0)), (X / [1, 2, 4]).ravel(), [12]]


@pytest.fixture
def plugins(ort, tmp_path):
    for name in ("compiling", "kernels"):
        ort.register_execution_provider_library(name, example_plugin(name, tmp_path))
    yield ort
    for name in ("compiling", "kernels"):
        ort.unregister_execution_provider_library(name)


def options_with(ort, *choices, **settings):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.graph_optimization_level = (
        ort.GraphOptimizationLevel.ORT_DISABLE_ALL if ort is not ortolan else options.graph_optimization_level
    )
    for name, kind in choices:
        [device] = [d for d in ort.get_ep_devices() if (d.ep_name, d.device.type.name) == (name, kind)]
        options.add_provider_for_devices([device], settings)
    return options


def load(ort, model, *choices, **settings):
    return ort.InferenceSession(model, options_with(ort, *choices, **settings), enable_fallback=False)


def taken(session, provider):
    parts = [part for part in session.get_provider_graph_assignment_info() if part.ep_name == provider]
    return sorted(" ".join(sorted(node.op_type for node in part.get_nodes())) for part in parts)


def assert_results(results, wanted):
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, 1e-5, 1e-6)


def test_devices_come_and_go(ort, errors, tmp_path):
    path = example_plugin("kernels", tmp_path)
    ort.register_execution_provider_library("mine", path)
    found = [
        (d.device.type.name, d.ep_vendor, d.ep_metadata["version"])
        for d in ort.get_ep_devices()
        if d.ep_name == KERNELS
    ]
    assert found == [("GPU", "Example", "1.0.0"), ("CPU", "Example", "1.0.0")]
    for name, library in [
        ("mine", path),
        ("absent", "/no/such.so"),
        ("other", str(BUILD / "lib/libexample_operators.so")),
    ]:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            ort.register_execution_provider_library(name, library)
    ort.unregister_execution_provider_library("mine")
    assert KERNELS not in [device.ep_name for device in ort.get_ep_devices()]
    with pytest.raises(errors.Fail):
        ort.unregister_execution_provider_library("mine")


def test_a_compiling_provider_takes_its_share(plugins):
    session = load(plugins, MIXED, (COMPILER, "CPU"))
    assert (taken(session, COMPILER), session.get_providers()) == (["Add Mul", "Add Neg"], [COMPILER, CPU])
    assert_results(session.run(None, {"x": X}), MIXED_RESULT)
    assert session.run(["b"], {"x": X[:0]})[0].shape == (0, 3)


@pytest.mark.parametrize("kind", ["GPU", "CPU"])
def test_kernels_with_device_memory_or_packed_weights(plugins, kind):
    sessions = [load(plugins, ON_DEVICE, (KERNELS, kind)) for _ in range(2)]
    assert taken(sessions[0], KERNELS) == ["Div", "Relu", "Relu", "Reshape", "Shape"]
    del sessions[0]
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: sessions[0].run(None, {"x": X}), range(40)):
            assert_results(results, DEVICE_RESULT)


def test_two_providers_in_one_session(plugins):
    model = parse(
        "(float[n, 3] x) => (float[n, 3] y) { a = Neg(x)  b = Relu(a)  c = Add(b, x)  d = Abs(c)  y = Relu(d) }"
    )
    session = load(plugins, model, (KERNELS, "GPU"), (COMPILER, "CPU"))
    assert (taken(session, KERNELS), taken(session, COMPILER)) == (["Relu", "Relu"], ["Add", "Neg"])
    assert_results(session.run(None, {"x": X}), [np.maximum(X, 0)])


def test_images_arrive_channels_last(plugins, random):
    model = parse("(float[2, 3, 4, 5] x) => (float[2, 3, 1, 1] y) { peaks = GlobalMaxPool(x)  y = Relu(peaks) }")
    x = normal(random, 2, 3, 4, 5) - 2
    session = load(plugins, model, (KERNELS, "GPU"))
    assert "GlobalMaxPool" in taken(session, KERNELS)
    assert_results(session.run(None, {"x": x}), [np.maximum(x.max((2, 3), keepdims=True), 0)])


@pytest.mark.parametrize("kind", ["GPU", "CPU"])
def test_kernels_inside_branches_loops_and_scans(plugins, kind):
    model = parse(
        """(float[4, 3] x, bool c) => (float[4, 3] y, float[4, 3] z, float[2, 4, 3] all, float[4, 3] rows)
           <float[3] w = {1, 2, 4}, int64 two = {2}, bool yes = {1}> {
          y = If<then_branch = t () => (float[4, 3] r) { r = Relu(x) },
                 else_branch = e () => (float[4, 3] q) { q = Div(x, w) }>(c)
          z, all = Loop<body = b (int64 i, bool go, float[4, 3] s) => (bool on, float[4, 3] n, float[4, 3] o) {
            on = Identity(go)  n = Div(s, w)  o = Relu(n) }>(two, yes, x)
          rows = Scan<num_scan_inputs = 1, body = s (float[3] row) => (float[3] out) { out = Relu(row) }>(x)
        }"""
    )
    session, once = load(plugins, model, (KERNELS, kind)), X / [1, 2, 4]
    assert taken(session, KERNELS) == ["Div", "Div", "If", "Loop", "Relu", "Relu", "Relu", "Scan"]
    for condition, y in [(True, np.maximum(X, 0)), (False, once)]:
        wanted = [y, once / [1, 2, 4], np.maximum([once, once / [1, 2, 4]], 0), np.maximum(X, 0)]
        assert_results(session.run(None, {"x": X, "c": np.array(condition)}), wanted)


def test_values_on_the_device(plugins):
    session, place = load(plugins, ON_DEVICE, (KERNELS, "GPU")), ("gpu", 0, 0xE8A0)
    x = plugins.OrtValue.ortvalue_from_numpy(X, *place)
    y = plugins.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, *place)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    binding.bind_output("flat", "gpu" if plugins is ortolan else "cpu")
    session.run_with_iobinding(binding)
    assert y.device_name() != "cpu"
    assert_results(binding.copy_outputs_to_cpu(), DEVICE_RESULT[:2])


@pytest.mark.parametrize("policy", ["PREFER_GPU", "MAX_PERFORMANCE", None])
def test_policies_and_delegates(plugins, policy):
    options = options_with(plugins)
    if policy:
        options.set_provider_selection_policy(getattr(plugins.OrtExecutionProviderDevicePolicy, policy))
    else:
        options.set_provider_selection_policy_delegate(
            lambda devices, *_: [d for d in devices if d.device.type.name == "GPU"]
        )
    model = parse("(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }")
    session = plugins.InferenceSession(model, options)
    assert (session.get_providers()[0], taken(session, KERNELS)) == (KERNELS, ["Relu"])


def test_a_compiled_model_loads_again(plugins, errors, tmp_path):
    (tmp_path / "m.onnx").write_bytes(MIXED)
    compiler = plugins.ModelCompiler(options_with(plugins, (COMPILER, "CPU")), tmp_path / "m.onnx", True)
    compiler.compile_to_file(str(tmp_path / "compiled.onnx"))
    compiled = onnx.load(tmp_path / "compiled.onnx")
    assert [node.op_type for node in compiled.graph.node] == ["EPContext", "Tanh", "EPContext"]
    assert {p.key: p.value for p in compiled.metadata_props}[f"ep_compatibility_info.{COMPILER}"] == "registers 1"
    for source in (tmp_path / "compiled.onnx", compiler.compile_to_bytes()):
        assert_results(load(plugins, source, (COMPILER, "CPU")).run(None, {"x": X}), MIXED_RESULT)
    with pytest.raises(errors.NotImplemented, match="EPContext"):
        plugins.InferenceSession(tmp_path / "compiled.onnx")
    flags = plugins.OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED
    with pytest.raises(errors.Fail):
        plugins.ModelCompiler(options_with(plugins, (KERNELS, "CPU")), NEGATE, True, flags=flags).compile_to_bytes()


def test_the_events_of_a_provider_join_the_trace(plugins, tmp_path):
    options = options_with(plugins, (COMPILER, "CPU"))
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = plugins.InferenceSession(MIXED, options)
    session.run(None, {"x": X})
    events = json.loads(Path(session.end_profiling()).read_text())
    own = [event for event in events if event["name"] == "register machine"]
    [run] = [event for event in events if event["name"] == "model_run"]
    assert [event["cat"] for event in own] == ["Kernel"] * 2
    assert all(run["ts"] - 1000 <= event["ts"] <= run["ts"] + run["dur"] + 1000 for event in own)


@pytest.mark.parametrize("ort", [ortolan])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cycle", "a path leaves them and comes back"),
        ("compile", "'ExampleCompiler': it was told not"),
        ("run", "was told to fail"),
        ("shape", r"the shape \[4, 3, 1\]"),
    ],
)
def test_a_faulty_plugin_gives_an_error_and_no_more(plugins, fault, message):
    with pytest.raises(ortolan.errors.Error, match=message):
        load(plugins, MIXED, (COMPILER, "CPU"), fault=fault).run(None, {"x": X})
    assert_results(load(plugins, MIXED, (COMPILER, "CPU")).run(None, {"x": X}), MIXED_RESULT)


def test_a_session_outlives_the_registration_and_pickles():
    ortolan.register_execution_provider_library("mine", BUILD / "lib/libexample_kernels_plugin.so")
    session = pickle.loads(pickle.dumps(ortolan.InferenceSession(ON_DEVICE, providers=[KERNELS])))
    ortolan.unregister_execution_provider_library("mine")
    assert len(taken(session, KERNELS)) == 5
    assert_results(session.run(None, {"x": X}), DEVICE_RESULT)


def test_the_examples_use_every_slot_for_plugins():
    slots = (ROOT / "include/ortolan/abi_slots.def").read_text().split("ORTOLAN_TABLE_OrtEpApi")[1]
    used = re.findall(r"ep_api->(\w+)", "".join(file.read_text() for file in (ROOT / "examples/plugins").iterdir()))
    assert set(re.findall(r"ORTOLAN_SLOT\(.*?, (\w+), ", slots)) == set(used)


def test_the_table_of_schemas_is_current():
    assert TABLE.read_text() == schema_table(), "run tools/write_schemas.py"
