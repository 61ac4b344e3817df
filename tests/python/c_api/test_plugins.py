"""The slots for plugins that no example calls. ../package/test_plugins.py has whole providers at work."""

import ctypes as c

import numpy as np
import onnx
import pytest

from ort_client import OrtError
from support import example_plugin

from .abi import FAIL, FLOAT, NEGATE, OK, Pointer, Table, items, parse, struct
from .test_editor import make_model, tensor_type

NESTED = parse(
    """(float[n, 3] x, bool c, float[3] scale) => (float[n, 3] y, float[n, 3] b)
       <float[3] w = {1, 2, 4}, float[3] scale = {1, 1, 1}> {
      [first] a = Div(x, w)
      [second] b = LeakyRelu<alpha = 0.5>(a)
      [third] d = Mul(a, scale)
      [choice] y = If<then_branch = yes () => (float[n, 3] r) { r = Sin(d) },
                      else_branch = no () => (float[n, 3] q) { q = Cos(b) }>(c)
    }"""
)
SCALED = parse("(float[n] x) => (float[n] y) <float[4] w = {1, 2, 3, 4}> { a = Neg(x)  y = Div(a, w) }")


@pytest.fixture
def devices(ort, tmp_path):
    """By provider, the first of each."""
    for name in ("compiling", "kernels", "witness"):
        ort.RegisterExecutionProviderLibrary(ort.environment(), name, example_plugin(name, tmp_path))
    return {ort.EpDevice_EpName(device): device for device in reversed(items(*ort.GetEpDevices(ort.env)))}


def options_with(ort, device, **settings):
    options = ort.options(record_ep_graph_assignment_info="1")
    ort.SetSessionGraphOptimizationLevel(options, 0)
    ort.SessionOptionsAppendExecutionProvider_V2(
        options, ort.env, [device], 1, list(settings), list(settings.values()), len(settings)
    )
    return options


def listed(ort, kind, what, owner):
    found = (Pointer * getattr(ort, f"{kind}_GetNum{what}")(owner))()
    if found:
        getattr(ort, f"{kind}_Get{what}")(owner, found, len(found))
    return list(found)


def observed(ort, devices, model, look):
    """What `look` makes of the main graph."""
    results = []

    @c.CFUNCTYPE(None, Pointer)
    def observe(graph):
        try:
            if ort.Graph_GetParentNode(graph) is None:
                results.append(look(graph))
        except BaseException as error:
            results.append(error)

    ort.session(model, options_with(ort, devices["Witness"], observer=str(c.cast(observe, Pointer).value)))
    if isinstance(results[0], BaseException):
        raise results[0]
    return results[0]


def test_a_plugin_reads_graphs_and_nodes(ort, devices):
    def names(kind, what, owner):
        return [ort.GetValueInfoName(value) for value in listed(ort, kind, what, owner)]

    def look(graph):
        domains = (c.c_char_p * ort.Graph_GetNumOperatorSets(graph))()
        versions = np.zeros(len(domains), np.int64)
        ort.Graph_GetOperatorSets(graph, domains, versions, len(domains))
        assert (ort.Graph_GetOnnxIRVersion(graph), dict(zip(domains, versions, strict=True))[b""]) == (9, 20)
        metadata = ort.own("ModelMetadata", ort.Graph_GetModelMetadata(graph))
        assert ort.ModelMetadataGetGraphName(metadata, ort.allocator) == "test"
        assert (names("Graph", "Inputs", graph), names("Graph", "Outputs", graph)) == (["x", "c", "scale"], ["y", "b"])
        assert sorted(names("Graph", "Initializers", graph)) == ["scale", "w"]
        nodes = {ort.Node_GetName(node): node for node in listed(ort, "Graph", "Nodes", graph)}
        second, choice = nodes["second"], nodes["choice"]
        assert len({ort.Node_GetId(node) for node in nodes.values()}) == 4
        assert (ort.Node_GetOperatorType(second), ort.Node_GetDomain(second), ort.Node_GetSinceVersion(second)) == (
            "LeakyRelu",
            "",
            16,
        )
        assert (names("Node", "Inputs", second), names("Node", "Outputs", second)) == (["a"], ["b"])
        assert (ort.Node_GetGraph(second), ort.Node_GetEpName(second) or None) == (graph, None)
        assert listed(ort, "Node", "Attributes", second) == [ort.Node_GetAttributeByName(second, "alpha")]
        assert sorted(names("Node", "ImplicitInputs", choice)) == ["b", "d"]
        bodies, keys = (Pointer * ort.Node_GetNumSubgraphs(choice))(), (c.c_char_p * 2)()
        ort.Node_GetSubgraphs(choice, bodies, 2, keys)
        body = dict(zip(keys, bodies, strict=True))[b"then_branch"]
        [sine] = listed(ort, "Graph", "Nodes", body)
        assert (ort.Graph_GetName(body), ort.Graph_GetParentNode(body)) == ("yes", choice)
        assert ort.ValueInfo_IsFromOuterScope(listed(ort, "Node", "Inputs", sine)[0])
        view = ort.Graph_GetGraphView(graph, [nodes["first"], second], 2)
        ports = names("Graph", "Inputs", view), sorted(names("Graph", "Outputs", view)), ort.Graph_GetNumNodes(view)
        ort.ReleaseGraph(view)
        return ports

    inputs, outputs, count = observed(ort, devices, NESTED, look)
    assert (inputs[0], outputs, count) == ("x", ["a", "b"], 2)


def test_a_plugin_reads_values_and_external_weights(ort, devices, tmp_path):
    model = onnx.ModelProto.FromString(NESTED.SerializeToString())
    for tensor in model.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.resize(onnx.numpy_helper.to_array(tensor), 300), tensor.name))
    for value in [*model.graph.input, *model.graph.output, *(a.g.output[0] for a in model.graph.node[3].attribute)]:
        for dim in value.type.tensor_type.shape.dim[-1:]:
            dim.dim_value = 300
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    roles = ["RequiredGraphInput", "OptionalGraphInput", "GraphOutput", "ConstantInitializer", "FromOuterScope"]

    def look(graph):
        nodes = listed(ort, "Graph", "Nodes", graph)
        ports = [value for node in nodes for side in ("Inputs", "Outputs") for value in listed(ort, "Node", side, node)]
        values = {ort.GetValueInfoName(value): value for value in ports}
        a = values["a"]
        producer, place = ort.ValueInfo_GetValueProducer(a)
        users, places = (Pointer * ort.ValueInfo_GetValueNumConsumers(a))(), np.full(2, 9)
        ort.ValueInfo_GetValueConsumers(a, users, places, 2)
        assert (ort.Node_GetName(producer), place, sorted(map(ort.Node_GetName, users)), places.tolist()) == (
            "first",
            0,
            ["second", "third"],
            [0, 0],
        )
        assert ort.shape(ort.CastTypeInfoToTensorInfo(ort.GetValueInfoTypeInfo(a))) == (FLOAT, ["n", 300])
        assert ort.Graph_GetModelPath(graph) == str(tmp_path / "m.onnx")
        info = ort.own("ExternalInitializerInfo", ort.ValueInfo_GetExternalInitializerInfo(values["w"]))
        assert [
            getattr(ort, f"ExternalInitializerInfo_Get{what}")(info) for what in ("FilePath", "FileOffset", "ByteSize")
        ] == ["weights", 0, 1200]
        assert ort.array(ort.ValueInfo_GetInitializerValue(values["w"])).tolist() == [1, 2, 4] * 100
        return [
            [role for role in roles if getattr(ort, f"ValueInfo_Is{role}")(values[name])]
            for name in ("x", "scale", "b", "w", "a")
        ]

    assert observed(ort, devices, tmp_path / "m.onnx", look) == [*([role] for role in roles[:4]), []]


def test_a_plugin_that_is_too_new_or_no_library(ours, tmp_path):
    (tmp_path / "text.so").write_text("words")
    for name, path, cause in [
        ("future", example_plugin("witness", tmp_path), "newer API"),
        ("text", tmp_path / "text.so", "too short"),
    ]:
        with pytest.raises(OrtError, match=f"cannot register the plugin '{path}'.*{cause}"):
            ours.RegisterExecutionProviderLibrary(ours.environment(), name, path)
    assert ours.run(ours.session(NEGATE), {"x": [1]}) == [-1]


def test_which_nodes_went_where(ort, devices):
    session = ort.session(SCALED, options_with(ort, devices["ExampleCompiler"]))
    found = {
        ort.EpAssignedSubgraph_GetEpName(part): [
            [getattr(ort, f"EpAssignedNode_Get{what}")(node) for what in ("Name", "Domain", "OperatorType")]
            for node in items(*ort.EpAssignedSubgraph_GetNodes(part))
        ]
        for part in items(*ort.Session_GetEpGraphAssignmentInfo(session))
    }
    assert found == {"ExampleCompiler": [["", "", "Neg"]], "CPUExecutionProvider": [["", "", "Div"]]}
    ort.UnregisterExecutionProviderLibrary(ort.env, "witness")
    assert "Witness" not in map(ort.EpDevice_EpName, items(*ort.GetEpDevices(ort.env)))


def test_why_a_device_does_not_fit(ort, devices):
    def reasons(device):
        details = ort.own(
            "DeviceEpIncompatibilityDetails",
            ort.GetHardwareDeviceEpIncompatibilityDetails(ort.env, "ExampleCompiler", ort.EpDevice_Device(device)),
        )
        return [
            getattr(ort, f"DeviceEpIncompatibilityDetails_Get{what}")(details) or None
            for what in ("ReasonsBitmask", "ErrorCode", "Notes")
        ]

    assert reasons(devices["ExampleCompiler"]) == [None] * 3
    assert reasons(devices["ExampleKernels"]) == [2, 7, "it needs a processor"]


def test_a_run_on_the_callers_stream(ort, devices):
    stream = ort.own("SyncStream", ort.CreateSyncStreamForEpDevice(devices["ExampleKernels"], None))
    assert ort.SyncStream_GetHandle(stream)
    options = ort.own("RunOptions", ort.CreateRunOptions())
    ort.RunOptionsSetSyncStream(options, stream)
    session = ort.session(SCALED, options_with(ort, devices["ExampleKernels"]))
    assert ort.run(session, {"x": [1, 4, 9, 16]}, options=options) == [-1, -2, -3, -4]
    assert ort.code(ort.CreateSyncStreamForEpDevice, devices["ExampleCompiler"], None) != OK


class Compilation:
    def __init__(self, ort, options):
        self.ort, self.api = ort, Table(ort, "OrtCompileApi", ort.GetCompileApi())
        self.handle = self.api.CreateModelCompilationOptionsFromSessionOptions(ort.env, options)
        self.set("EpContextEmbedMode", True).set("GraphOptimizationLevel", 0)

    def set(self, what, *arguments):
        getattr(self.api, f"ModelCompilationOptions_Set{what}")(self.handle, *arguments)
        return self

    def finish(self):
        code = self.ort.code(self.api.CompileModel, self.ort.env, self.handle)
        self.api.ReleaseModelCompilationOptions(self.handle)
        return code


def test_compiling_from_file_to_file(ort, devices, tmp_path):
    device, path = devices["ExampleCompiler"], tmp_path / "compiled.onnx"
    onnx.save(SCALED, tmp_path / "m.onnx")

    def compile_once():
        job = (
            Compilation(ort, options_with(ort, device))
            .set("InputModelPath", tmp_path / "m.onnx")
            .set("OutputModelPath", path)
        )
        return job.set("OutputModelExternalInitializersFile", "weights", 0).set("Flags", 2).finish()

    assert [compile_once(), compile_once()] == [OK, FAIL]
    assert [node.op_type for node in onnx.load(path).graph.node] == ["EPContext", "Div"]
    assert np.fromfile(tmp_path / "weights", np.float32)[:4].tolist() == [1, 2, 3, 4]
    assert ort.run(ort.session(path, options_with(ort, device)), {"x": [1, 4, 9, 16]}) == [-1, -2, -3, -4]
    data = path.read_bytes()
    assert ort.GetCompatibilityInfoFromModel(path, "ExampleCompiler", ort.allocator) == "registers 1"
    assert ort.GetCompatibilityInfoFromModelBytes(data, len(data), "Other", ort.allocator) is None
    assert [ort.GetModelCompatibilityForEpDevices([device], 1, info) for info in ("registers 1", "registers 2")] == [
        1,
        3,
    ]


def test_compiling_from_bytes_to_a_function(ort, devices, tmp_path):
    pieces, data = [], SCALED.SerializeToString()

    @c.CFUNCTYPE(Pointer, Pointer, Pointer, c.c_size_t)
    def write(_state, start, size):
        pieces.append(c.string_at(start, size))

    @c.CFUNCTYPE(Pointer, Pointer, c.c_char_p, Pointer, Pointer, c.POINTER(Pointer))
    def locate(_state, _name, value, _old, place):
        ort.array(value).tofile(tmp_path / "own")
        place[0] = ort.CreateExternalInitializerInfo("own", 0, 16)

    options = options_with(ort, devices["ExampleCompiler"])
    job = (
        Compilation(ort, options).set("InputModelFromBuffer", data, len(data)).set("OutputModelWriteFunc", write, None)
    )
    job.set("EpContextBinaryInformation", f"{tmp_path}/", "m.onnx").set("WeightlessEnabled", False)
    assert job.set("OutputModelGetInitializerLocationFunc", locate, None).finish() == OK
    (tmp_path / "m.onnx").write_bytes(b"".join(pieces))
    assert onnx.load(tmp_path / "m.onnx", load_external_data=False).graph.initializer[0].external_data[0].value == "own"
    assert ort.run(ort.session(tmp_path / "m.onnx", options), {"x": [1, 4, 9, 16]}) == [-1, -2, -3, -4]
    # The example refuses a source of weights, which shows that it has arrived.
    ort.SessionOptionsSetWeightlessSourceModelBuffer(options, data, len(data))
    assert ort.code(ort.session, SCALED, options) != OK


def test_compiling_a_built_model_to_a_buffer(ort, devices):
    options, start, size = options_with(ort, devices["ExampleCompiler"]), c.c_size_t(), c.c_size_t()
    kind = tensor_type(ort, shape=(2,))
    model = make_model(ort, {"x": kind}, {"y": kind}, [("Neg", ["x"], "y", {})])
    assert (
        Compilation(ort, options).set("InputModel", model).set("OutputModelBuffer", ort.allocator, start, size).finish()
        == OK
    )
    data = c.string_at(start.value, size.value)
    ort.AllocatorFree(ort.allocator, start.value)
    assert b"EPContext" in data
    assert ort.run(ort.session(data, options), {"x": [1, 2]}) == [-1, -2]


def test_memory_and_semaphores_of_another_library(ort, devices):
    api, device = Table(ort, "OrtInteropApi", ort.GetInteropApi()), devices["Witness"]
    assert api.CreateExternalResourceImporterForDevice(devices["ExampleCompiler"]) is None
    importer = api.CreateExternalResourceImporterForDevice(device)
    assert [
        api.CanImportMemory(importer, 0),
        api.CanImportMemory(importer, 1),
        api.CanImportSemaphore(importer, 0),
    ] == [True, False, True]
    described = struct(version=c.c_uint32, kind=c.c_int, start=Pointer, size=c.c_size_t, offset=c.c_size_t)
    numbers, shape, counter = np.arange(6, dtype=np.float32), np.array([4]), np.zeros(1, np.uint64)
    memory = api.ImportMemory(importer, described(30, 0, numbers.ctypes.data, 24, 0))
    value = ort.own(
        "Value", api.CreateTensorFromMemory(importer, memory, described(30, FLOAT, shape.ctypes.data, 1, 8))
    )
    assert ort.run(ort.session(NEGATE), {"x": value}) == [-2, -3, -4, -5]

    api.InitGraphicsInteropForEpDevice(device, described(30, 1, counter.ctypes.data))
    semaphore = api.ImportSemaphore(importer, described(30, 0, counter.ctypes.data))
    stream = ort.own("SyncStream", ort.CreateSyncStreamForEpDevice(devices["ExampleKernels"], None))
    assert [ort.code(api.WaitSemaphore, importer, semaphore, stream, n) == OK for n in (1, 5)] == [True, False]
    api.SignalSemaphore(importer, semaphore, stream, 5)
    assert counter[0] == 5
    with pytest.raises(OrtError, match="in use"):
        api.DeinitGraphicsInteropForEpDevice(device)
    api.ReleaseExternalSemaphoreHandle(semaphore)
    api.ReleaseExternalMemoryHandle(memory)
    api.ReleaseExternalResourceImporter(importer)
