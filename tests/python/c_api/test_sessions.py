import ctypes as c
import json
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from .abi import (
    FAIL,
    FLOAT,
    INVALID_ARGUMENT,
    INVALID_GRAPH,
    INVALID_PROTOBUF,
    LOAD_CANCELED,
    NEGATE,
    NO_SUCH_FILE,
    OK,
    items,
    parse,
)

WEIGHTS = np.arange(200, dtype=np.float32)


def weighted(folder=None):
    """y = x + w. With a folder, w is in an external file there."""
    model = parse("(float[1] x) => (float[200] y) { y = Add(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    if folder:
        onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    return model


def test_loading_fails_with_the_code_of_its_cause(ort, tmp_path):
    assert ort.code(ort.session, tmp_path / "absent.onnx") == NO_SUCH_FILE
    assert ort.code(ort.session, b"\xff" * 40) == INVALID_PROTOBUF
    assert ort.code(ort.session, parse("(float[1] x) => (y) { y = Not(x) }")) == INVALID_GRAPH


def test_names_and_types(ort):
    session = ort.session(parse("(float[n, 3] x, float[1] b = {2}) => (float[n, 3] y) { y = Add(x, b) }"))
    for side, name, shape in [
        ("Input", "x", ["n", 3]),
        ("Output", "y", ["n", 3]),
        ("OverridableInitializer", "b", [1]),
    ]:
        assert getattr(ort, f"SessionGet{side}Count")(session) == 1
        assert getattr(ort, f"SessionGet{side}Name")(session, 0, ort.allocator) == name
        assert ort.declared(getattr(ort, f"SessionGet{side}TypeInfo")(session, 0)) == (FLOAT, shape)
        assert ort.code(getattr(ort, f"SessionGet{side}Name"), session, 1, ort.allocator) == FAIL


def test_metadata(ort):
    model = weighted()
    model.producer_name, model.domain, model.doc_string, model.graph.doc_string, model.model_version = (
        "p",
        "d",
        "m",
        "g",
        5,
    )
    onnx.helper.set_model_props(model, {"key": "välue"})
    metadata = ort.own("ModelMetadata", ort.SessionGetModelMetadata(ort.session(model)))
    fields = ["ProducerName", "Domain", "Description", "GraphName", "GraphDescription"]
    assert [getattr(ort, f"ModelMetadataGet{field}")(metadata, ort.allocator) for field in fields] == [
        "p",
        "d",
        "m",
        "test",
        "g",
    ]
    assert ort.ModelMetadataGetVersion(metadata) == 5
    assert items(*ort.ModelMetadataGetCustomMetadataMapKeys(metadata, ort.allocator), c.c_char_p) == ["key"]
    assert [ort.ModelMetadataLookupCustomMetadataMap(metadata, ort.allocator, key) for key in ["key", "other"]] == [
        "välue",
        None,
    ]


def test_options_are_read_back_and_cloned(ort):
    options = ort.options(unknown="kept")
    ort.DisableMemPattern(options)
    ort.SetSessionExecutionMode(options, 1)
    clone = ort.own("SessionOptions", ort.CloneSessionOptions(options))
    ort.AddSessionConfigEntry(options, "later", "1")
    ort.EnableMemPattern(options)
    assert [ort.GetMemPatternEnabled(x) for x in (options, clone)] == [1, 0]
    assert [ort.HasSessionConfigEntry(x, "later") for x in (options, clone)] == [1, 0]
    assert ort.GetSessionExecutionMode(clone) == 1
    assert ort.sized_text(ort.GetSessionConfigEntry, clone, "session.unknown") == "kept"
    assert ort.pairs(ort.own("KeyValuePairs", ort.GetSessionOptionsConfigEntries(clone))) == {"session.unknown": "kept"}
    assert ort.code(ort.GetSessionConfigEntry, clone, "later", None) == INVALID_ARGUMENT
    assert (
        ort.code(ort.GetSessionConfigEntry, clone, "session.unknown", c.create_string_buffer(4), c.c_size_t(4))
        == INVALID_ARGUMENT
    )
    assert ort.code(ort.AddSessionConfigEntry, options, "", "1") == INVALID_ARGUMENT
    assert ort.code(ort.SetSessionGraphOptimizationLevel, options, 50) == INVALID_ARGUMENT
    assert ort.code(ort.SetSessionExecutionMode, options, 2) == INVALID_ARGUMENT


@pytest.mark.parametrize("level", [0, 1, 2, 3, 99])
def test_hints_change_no_result(ort, level):
    options = ort.options(2)
    ort.SetSessionGraphOptimizationLevel(options, level)
    ort.SetSessionExecutionMode(options, level % 2)
    ort.SetInterOpNumThreads(options, 2)
    ort.SetDeterministicCompute(options, True)
    (ort.EnableCpuMemArena if level else ort.DisableCpuMemArena)(options)
    assert ort.run(ort.session(weighted(), options), {"x": [1]}) == (WEIGHTS + 1).tolist()


def test_free_dimensions_are_fixed(ort):
    model = parse("(float[n, ?, m] x) => (float[?, ?, ?] y) { y = Neg(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    options = ort.options()
    ort.AddFreeDimensionOverrideByName(options, "n", 2)
    ort.AddFreeDimensionOverride(options, "data_channel", 3)
    session = ort.session(model, options)
    assert (
        ort.declared(ort.SessionGetInputTypeInfo(session, 0))
        == ort.declared(ort.SessionGetOutputTypeInfo(session, 0))
        == (FLOAT, [2, 3, "m"])
    )
    assert ort.code(ort.run, session, {"x": np.ones((1, 3, 1), np.float32)}) == INVALID_ARGUMENT
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 4
    assert ort.code(ort.session, model, options) != OK


def test_an_added_initializer_is_shared_and_not_copied(ort):
    options, shared = ort.options(), WEIGHTS * 2
    ort.AddInitializer(options, "w", ort.value(shared))
    ort.AddInitializer(options, "absent", ort.value([1]))
    assert ort.code(ort.AddInitializer, options, "w", ort.value(shared)) == INVALID_ARGUMENT
    sessions = [ort.session(weighted(), options) for _ in range(2)]
    shared += 1
    assert [ort.run(session, {"x": [0]}) for session in sessions] == [shared.tolist()] * 2


@pytest.mark.parametrize("source", ["values", "files", "folder"])
def test_external_data_comes_from_elsewhere_and_is_not_needed_afterwards(ort, tmp_path, source):
    data = weighted(tmp_path).SerializeToString()
    assert ort.code(ort.session, data) != OK
    options, given = ort.options(), WEIGHTS.copy()
    if source == "values":
        ort.AddExternalInitializers(options, ["w"], [ort.value(given)], 1)
    elif source == "files":
        ort.AddExternalInitializersFromFilesInMemory(
            options, ["w.bin"], (c.c_void_p * 1)(given.ctypes.data), [given.nbytes], 1
        )
    else:
        ort.AddSessionConfigEntry(options, "session.model_external_initializers_file_folder_path", tmp_path)
    session = ort.session(data, options)
    given[:] = 0
    assert ort.run(session, {"x": [0]}) == WEIGHTS.tolist()


@pytest.mark.parametrize(("name", "size"), [("v", 200), ("w", 199)])
def test_an_external_initializer_must_match_one_of_the_model(ort, tmp_path, name, size):
    weighted(tmp_path)
    options = ort.options()
    ort.AddExternalInitializers(options, [name], [ort.value(WEIGHTS[:size])], 1)
    assert ort.code(ort.session, tmp_path / "model.onnx", options) == FAIL


def test_a_given_folder_confines_external_data(ours, tmp_path):
    model = weighted(tmp_path)
    (tmp_path / "inner").mkdir()
    model.graph.initializer[0].external_data[0].value = "../w.bin"
    options = ours.options(model_external_initializers_file_folder_path=f"{tmp_path}/inner/")
    with pytest.raises(Exception, match="lies outside"):
        ours.session(model, options)


def test_a_load_is_canceled(ort):
    options = ort.options()
    ort.SessionOptionsSetLoadCancellationFlag(options, True)
    assert ort.code(ort.session, weighted(), options) == LOAD_CANCELED
    ort.SessionOptionsSetLoadCancellationFlag(options, False)
    session = ort.session(NEGATE, options)
    ort.SessionOptionsSetLoadCancellationFlag(options, True)
    assert ort.run(session, {"x": [1]}) == [-1]


def product(weights):
    model = parse("(float[1, ?] x) => (float[1, ?] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model.SerializeToString()


def test_sessions_with_one_container_keep_their_own_weights(ort, tmp_path):
    container = ort.own("PrepackedWeightsContainer", ort.CreatePrepackedWeightsContainer())
    options, path = ort.options(), tmp_path / "model.onnx"
    for scale in [1, 2, 1]:
        path.write_bytes(data := product(np.eye(3, dtype=np.float32) * scale))
        by_path = ort.CreateSessionWithPrepackedWeightsContainer(ort.env, path, options, container)
        by_bytes = ort.CreateSessionFromArrayWithPrepackedWeightsContainer(ort.env, data, len(data), options, container)
        for session in (by_path, by_bytes):
            assert ort.run(ort.own("Session", session), {"x": [[1, 2, 3]]}) == [[scale, 2 * scale, 3 * scale]]


def test_a_container_holds_equal_weights_once(ours, random):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    def growth(container):
        before = resident()
        for _ in range(8):
            ours.own(
                "Session",
                ours.CreateSessionFromArrayWithPrepackedWeightsContainer(
                    ours.environment(), data, len(data), None, container
                ),
            )
        return (resident() - before) / len(data)

    if "asan" in Path("/proc/self/maps").read_text():
        pytest.skip("the sanitizer holds on to freed memory")
    data = product(random.standard_normal((2000, 2000), np.float32))
    assert growth(ours.own("PrepackedWeightsContainer", ours.CreatePrepackedWeightsContainer())) < 2 < 7 < growth(None)


def test_a_profile_is_a_chrome_trace(ort, tmp_path):
    options = ort.options()
    ort.EnableProfiling(options, tmp_path / "trace")
    before = time.time_ns()
    session = ort.session(NEGATE, options)
    assert before <= ort.SessionGetProfilingStartTimeNs(session) <= time.time_ns()
    ort.run(session, {"x": [1]})
    events = json.loads(Path(ort.SessionEndProfiling(session, ort.allocator)).read_text())
    assert [event["ph"] for event in events if event["name"] == "model_run"] == ["X"]
    assert [event["args"]["provider"] for event in events if event["cat"] == "Node"] == ["CPUExecutionProvider"]
    ort.DisableProfiling(options)
    assert ort.SessionEndProfiling(ort.session(NEGATE, options), ort.allocator) == ""
