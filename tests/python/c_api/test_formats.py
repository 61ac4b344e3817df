"""Files that one library writes and the other reads."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from ort_client import ROOT, OrtError

from .abi import FAIL, FLOAT, INVALID_ARGUMENT, NEGATE, NOT_IMPLEMENTED, OK, parse

FEED = {"x": [[1, -2]], "t": np.array(3)}


def varied(quantized=TensorProto.INT4):
    """It has every kind of attribute, a function, subgraphs, strings, sparse and 4-bit weights, and a sequence."""
    model = parse(
        """(float[n, 2] x, int64 t) => (float[n, 2] y, seq(float[n, 2]) all)
        <string[2] digits = {"1", "2"}, float scale = {0.5}> {
          c = Constant<value_floats = [0.5, 1.5]>()
          d = Cast<to = 1>(digits)
          q = DequantizeLinear(packed, scale)
          p = Pad<mode = "edge">(x, none)
          a = own.Leaky<slope = 0.25>(p)
          w = Sum(c, d, q, sparse)
          y = Loop<body = b (int64 i, bool go, float[n, 2] s) => (bool on, float[n, 2] next) {
            on = Identity(go)
            next = Add(s, w)
          }>(t, "", a)
          all = SequenceConstruct(y, x)
        }""",
        '<domain: "own", opset_import: ["": 21]> Leaky <slope> (v) => (r) { r = LeakyRelu<alpha: float = @slope>(v) }',
    )
    model.ir_version, model.opset_import[0].version, model.producer_name = 10, 21, "tests"
    model.graph.initializer.extend(
        [helper.make_tensor("packed", quantized, [2], [-2, 6]), numpy_helper.from_array(np.zeros(4, np.int64), "none")]
    )
    values, indices = (
        numpy_helper.from_array(np.array([10], np.float32), "sparse"),
        numpy_helper.from_array(np.array([1])),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    helper.set_model_props(model, {"key": "value"})
    return model


VARIED_RESULT = [[1 + 3 * (0.5 + 1 - 1), -0.5 + 3 * (1.5 + 2 + 3 + 10)]]


def save(ort, model, path, level=2, **config):
    options = ort.options(**config)
    ort.SetSessionGraphOptimizationLevel(options, level)
    ort.SetOptimizedModelFilePath(options, path)
    ort.session(model, options)
    return path


@pytest.mark.parametrize("is_external", [False, True])
def test_a_saved_model_loads_in_both(ort, ours, theirs, tmp_path, is_external):
    config = {
        "optimized_model_external_initializers_file_name": "data",
        "optimized_model_external_initializers_min_size_in_bytes": "5",
    }
    model = onnx.load(ROOT / "examples/digits/model.onnx") if is_external else varied()
    feed, output = ({"image": np.eye(8, dtype=np.float32)[None, None]}, "probabilities") if is_external else (FEED, "y")
    path = save(ort, model, tmp_path / "saved.onnx", **(config if is_external else {}))
    assert {file.name for file in tmp_path.iterdir()} == {"saved.onnx", *["data"] * is_external}
    wanted = theirs.run(theirs.session(model), feed, output) if is_external else VARIED_RESULT
    for reader in (ours, theirs):
        np.testing.assert_allclose(reader.run(reader.session(path), feed, output), wanted, atol=1e-5)


def test_a_saved_model_is_valid_and_has_the_overrides(ours, tmp_path):
    options = ours.options()
    ours.AddFreeDimensionOverrideByName(options, "n", 1)
    ours.AddInitializer(options, "scale", ours.value(np.array(4, np.float32)))
    ours.SetOptimizedModelFilePath(options, tmp_path / "saved.onnx")
    ours.session(varied(), options)
    saved = onnx.load(tmp_path / "saved.onnx")
    onnx.checker.check_model(saved, full_check=True)
    assert saved.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    assert [numpy_helper.to_array(x) for x in saved.graph.initializer if x.name == "scale"] == [4]
    assert (saved.producer_name, saved.metadata_props) == ("tests", varied().metadata_props)


def test_a_model_that_cannot_be_saved_leaves_no_file(ours, tmp_path):
    assert ours.code(save, ours, NEGATE, tmp_path / "absent/saved.onnx") == FAIL
    assert ours.code(save, ours, NEGATE, tmp_path / "saved.ort") == NOT_IMPLEMENTED
    assert (
        ours.code(
            save, ours, NEGATE, tmp_path / "saved.onnx", optimized_model_external_initializers_file_name="../data"
        )
        == INVALID_ARGUMENT
    )
    assert not list(tmp_path.iterdir())


@pytest.fixture
def ort_file(theirs, tmp_path):
    return save(theirs, varied(TensorProto.INT8), tmp_path / "model.ort", level=0)


def test_the_ort_format_loads_from_a_path_and_from_bytes_at_any_address(ort, ort_file):
    data = np.frombuffer(b"?" + ort_file.read_bytes(), np.uint8)[1:]
    for session in [
        ort.session(ort_file),
        ort.own("Session", ort.CreateSessionFromArray(ort.env, data, data.size, ort.options())),
    ]:
        assert ort.run(session, FEED) == VARIED_RESULT
        assert ort.declared(ort.SessionGetInputTypeInfo(session, 0)) == (FLOAT, ["n", 2])
        metadata = ort.own("ModelMetadata", ort.SessionGetModelMetadata(session))
        assert ort.ModelMetadataLookupCustomMetadataMap(metadata, ort.allocator, "key") == "value"


def test_an_optimized_ort_file_gives_the_originals_answer(ours, theirs, tmp_path):
    model, feed = ROOT / "examples/digits/model.onnx", {"image": np.eye(8, dtype=np.float32)[None, None]}
    results = [
        ours.run(ours.session(path), feed, "probabilities")
        for path in (model, save(theirs, model, tmp_path / "model.ort"))
    ]
    np.testing.assert_allclose(*results, atol=1e-6)


def damaged(data, random):
    yield from (data[:size] for size in range(9, len(data), max(len(data) // 60, 1)))
    for _ in range(1500):
        changed = np.frombuffer(data, np.uint8).copy()
        changed[random.integers(0, len(data), 2)] = random.integers(0, 256, 2)
        yield changed.tobytes()


def test_a_damaged_ort_file_gives_an_error_or_a_session(ours, ort_file, random):
    options = ours.options()
    codes = [ours.code(ours.session, data, options) for data in damaged(ort_file.read_bytes(), random)]
    assert OK not in codes[:50]
    assert OK in codes


@pytest.fixture
def adapter(tmp_path):
    file = onnxruntime.AdapterFormat()
    file.set_parameters({"b": onnxruntime.OrtValue.ortvalue_from_numpy(np.array([10, 20], np.float32))})
    file.export_adapter(str(tmp_path / "b.onnx_adapter"))
    return tmp_path / "b.onnx_adapter"


def test_an_adapter_overrides_initializers_for_the_runs_that_name_it(ort, adapter):
    session = ort.session(parse("(float[2] x, float[?] b) => (float[2] y) <float[1] b = {0}> { y = Add(x, b) }"))
    data = adapter.read_bytes()
    for loaded in [ort.CreateLoraAdapter(adapter, None), ort.CreateLoraAdapterFromArray(data, len(data), None)]:
        options = ort.own("RunOptions", ort.CreateRunOptions())
        ort.RunOptionsAddActiveLoraAdapter(options, ort.own("LoraAdapter", loaded))
        assert ort.run(session, {"x": [1, 2]}, options=options) == [11, 22]
        assert ort.run(session, {"x": [1, 2]}) == [1, 2]
        assert ort.code(ort.run, ort.session(NEGATE), {"x": [1]}, options=options) == INVALID_ARGUMENT
    assert ort.code(ort.CreateLoraAdapterFromArray, b"no adapter at all", 17, None) == FAIL


def test_a_damaged_adapter_gives_an_error_or_an_adapter(ours, adapter, random):
    loaded = 0
    for data in damaged(adapter.read_bytes(), random):
        try:
            ours.ReleaseLoraAdapter(ours.CreateLoraAdapterFromArray(data, len(data), None))
            loaded += 1
        except OrtError as error:
            assert str(error).startswith("cannot load the adapter: ")
    assert 0 < loaded < 1500
