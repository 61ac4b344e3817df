"""The same tests for `ortolan` and `onnxruntime`."""

import gc
import json
import queue
import threading
from collections import OrderedDict
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import BUILD, normal

from .models import ENDLESS, NEGATE, identity, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3)
NUMBERS = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]


@pytest.mark.parametrize("form", [str, Path, lambda path: path.read_bytes()])
def test_a_session_describes_its_model(ort, tmp_path, form):
    model = onnx.ModelProto.FromString(
        parse(
            """(float[n, ?, 3] x, seq(int64[]) s, map(string, float[]) m, optional(bool[2]) o, float[1] w = {2})
               => (float[n, ?, 3] y) { y = Mul(x, w) }"""
        )
    )
    model.producer_name, model.model_version = "wren", 7
    onnx.helper.set_model_props(model, {"grüße": "a\nb"})
    onnx.save(model, tmp_path / "m.onnx")
    session = ort.InferenceSession(form(tmp_path / "m.onnx"))
    assert [(port.name, port.type, port.shape) for port in session.get_inputs()] == [
        ("x", "tensor(float)", ["n", None, 3]),
        ("s", "seq(tensor(int64))", []),
        ("m", "map(string,tensor(float))", []),
        ("o", "optional(tensor(bool))", [2]),
    ]
    assert [port.name for port in session.get_outputs() + session.get_overridable_initializers()] == ["y", "w"]
    about = session.get_modelmeta()
    assert (about.producer_name, about.graph_name, about.version) == ("wren", "test", 7)
    assert about.custom_metadata_map == {"grüße": "a\nb"}
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}


@pytest.mark.parametrize("code", NUMBERS)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_numbers_pass_unchanged(ort, random, code, shape):
    x = random.integers(0, 100, shape).astype(code)
    np.testing.assert_array_equal(ort.InferenceSession(identity(x.dtype)).run(None, {"x": x})[0], x, strict=True)


@pytest.mark.parametrize(
    "form", [np.asfortranarray, lambda x: x[::-1], lambda x: np.broadcast_to(x[0], (4, 3)), np.ndarray.tolist]
)
def test_layouts_and_lists(ort, form):
    np.testing.assert_array_equal(ort.InferenceSession(NEGATE).run(["y"], {"x": form(X)})[0], -np.array(form(X)))


@pytest.mark.parametrize("kind", [object, str])
def test_strings(ort, kind):
    texts = [["", "Grüße"], ["世界", "a b"]]
    [y] = ort.InferenceSession(identity(np.dtype(object))).run(None, {"x": np.array(texts, kind)})
    assert (y.dtype, y.tolist()) == (object, texts)


def test_sequences_maps_and_optionals(ort):
    session = ort.InferenceSession(
        parse(
            """(seq(float[]) s, map(string, float[]) m, optional(float[1]) o)
               => (seq(float[]) longer, seq(map(int64, float[])) rows, bool has) {
              row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(m)
              rows = ai.onnx.ml.ZipMap<classlabels_int64s = [4, 2]>(row)
              longer = SequenceInsert(s, row)
              has = OptionalHasElement(o)
            }"""
        )
    )
    longer, rows, has = session.run(None, {"s": [X], "m": {"b": 0.5}, "o": None})
    assert ([x.tolist() for x in longer], rows, has) == ([X.tolist(), [[0, 0.5]]], [{2: 0.5, 4: 0}], False)


def test_outputs_outlive_later_runs_and_their_session(ort, random):
    session, inputs = ort.InferenceSession(NEGATE), [normal(random, 30_000, 3) for _ in range(4)]
    outputs = [session.run([], {"x": x})[0][1:] for x in inputs]
    del session
    gc.collect()
    outputs[0] += 0
    assert all(np.array_equal(y, -x[1:]) for x, y in zip(inputs, outputs, strict=True))


def test_errors(ort, errors, tmp_path):
    session = ort.InferenceSession(NEGATE)
    for names, feed in [(["z"], {"x": X}), (None, {"x": X, "z": X}), (None, {"x": X.T}), (None, {"x": X.astype("f8")})]:
        with pytest.raises(errors.InvalidArgument, match=r"^\[ONNXRuntimeError\] : 2 : INVALID_ARGUMENT : "):
            session.run(names, feed)
    with pytest.raises(ValueError, match="'x'"):
        session.run(None, {})
    for model, kind in [(tmp_path / "none", errors.NoSuchFile), (b"junk", errors.InvalidProtobuf), (1, TypeError)]:
        with pytest.raises(kind):
            ort.InferenceSession(model)
    with pytest.raises(AttributeError):
        ort.SessionOptions().threads = 2


def test_an_absent_provider_warns(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            NEGATE, providers=[("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
        )
    assert session.get_providers() == ["CPUExecutionProvider"]
    session.set_providers(["CPUExecutionProvider"])
    assert session.run(["shape"], {"x": X})[0].tolist() == [2, 3]


def test_session_options(ort, errors, tmp_path):
    options, weight = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.full(3, 5, np.float32))
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_free_dimension_override_by_name("n", 2)
    options.add_initializer("w", weight)
    options.add_session_config_entry("key", "value")
    model = parse("(float[n, 3] x) => (float[n, 3] y) <float[3] w = {1, 1, 1}> { y = Mul(x, w) }")
    session = ort.InferenceSession(model, options)
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], 5 * X)
    assert session.get_session_options().get_session_config_entry("key") == "value"
    assert "model_run" in [event["name"] for event in json.loads(Path(session.end_profiling()).read_text())]
    assert onnx.load(tmp_path / "saved.onnx").graph.node[0].op_type == "Mul"
    options.set_load_cancellation_flag(True)
    with pytest.raises(errors.ModelLoadCanceled):
        ort.InferenceSession(model, options)


def test_a_library_of_custom_operators(ort, errors):
    with pytest.raises(errors.Fail):
        ort.SessionOptions().register_custom_ops_library("/no/such/library.so")
    ort.SessionOptions().register_custom_ops_library(str(BUILD / "lib/libexample_operators.so"))


def test_another_thread_ends_a_run(ort, errors):
    options = ort.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(errors.Fail):
        ort.InferenceSession(ENDLESS).run(None, {"x": X[0, :1]}, options)
    assert options.terminate


def test_run_async(ort):
    options, results = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(NEGATE, options)
    for feed in (X, X.T.copy()):
        session.run_async(["y"], {"x": feed}, lambda *result: results.put(result), "mine")
        outputs, data, error = results.get(timeout=30)
        assert (data, bool(error), [y.tolist() for y in outputs]) == (
            "mine",
            feed is not X,
            [(-X).tolist()] * (feed is X),
        )


def test_ort_values_share_memory(ort):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", onnx.TensorProto.FLOAT)
    assert (value.data_ptr(), value.device_name(), value.tensor_size_in_bytes()) == (x.ctypes.data, "cpu", 24)
    assert (value.is_tensor(), value.has_value(), value.is_tensor_sequence()) == (True, True, False)
    value.update_inplace(2 * X)
    [y] = ort.InferenceSession(NEGATE).run_with_ort_values(["y"], {"x": value})
    np.testing.assert_array_equal([x, -y.numpy(), -np.from_dlpack(y)], [2 * X] * 3)
    assert np.from_dlpack(y).ctypes.data == y.data_ptr()
    assert ort.OrtValue.from_dlpack(x).data_ptr() == x.ctypes.data
    assert ort.OrtValue.ortvalue_from_shape_and_type([4], np.int8).numpy().shape == (4,)
    assert ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.zeros(2, "u2"), 16).data_type() == "tensor(bfloat16)"


def test_bindings(ort):
    session, x, y = ort.InferenceSession(NEGATE), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    binding.bind_output("shape")
    x += 1
    session.run_with_iobinding(binding)
    assert [output.tolist() for output in binding.copy_outputs_to_cpu()] == [y.tolist(), [2, 3]]
    assert (y.tolist(), binding.get_outputs()[0].data_ptr()) == ((-X - 1).tolist(), y.ctypes.data)
    binding.clear_binding_outputs()
    binding.bind_cpu_input("x", X[:1])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert [value.numpy().tolist() for value in binding.get_outputs()] == [(-X[:1]).tolist()]


def test_a_subclass_and_other_mappings(ort):
    class Named(ort.InferenceSession):
        def __init__(self, model):
            super().__init__(model, providers=ort.get_available_providers()[-1:])
            self.first = self.get_inputs()[0].name

    session = Named(NEGATE)
    assert session.run(("shape",), OrderedDict({session.first: X}))[0].tolist() == [2, 3]
    assert (session._model_path, session._providers, ort.get_device()) == (None, ["CPUExecutionProvider"], "CPU")


def test_enums_print_their_names(ort):
    kind, level = ort.OrtHardwareDeviceType.GPU, ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    assert (str(kind), f"{level}", int(level)) == (
        "OrtHardwareDeviceType.GPU",
        "GraphOptimizationLevel.ORT_ENABLE_ALL",
        99,
    )
