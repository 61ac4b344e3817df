import numpy as np
import pytest

from .abi import FAIL, FLOAT, INT64, INVALID_ARGUMENT, MAP, NEGATE, OK, OPTIONAL, SEQUENCE, SPARSE, Pointer


def tensor_type(ort, element=FLOAT, shape=(-1,), slot="CreateTensorTypeInfo"):
    info = ort.own("TensorTypeAndShapeInfo", ort.CreateTensorTypeAndShapeInfo())
    ort.SetTensorElementType(info, element)
    ort.SetDimensions(info, shape, len(shape))
    return ort.own("TypeInfo", getattr(ort.editor, slot)(info))


def make_model(ort, inputs, outputs, nodes, opset=20, **initializers):
    """A node is its type, its inputs, its output and its float attributes."""
    graph = ort.editor.CreateGraph()
    for side, types in [("Inputs", inputs), ("Outputs", outputs)]:
        values = (Pointer * len(types))(*(ort.editor.CreateValueInfo(*pair) for pair in types.items()))
        if types:
            getattr(ort.editor, f"SetGraph{side}")(graph, values, len(values))
        assert not any(values)
    for op_type, sources, result, numbers in nodes:
        attributes = (Pointer * len(numbers))(
            *(ort.CreateOpAttr(name, np.float32([x]), 1, 3) for name, x in numbers.items())
        )
        ort.editor.AddNodeToGraph(
            graph,
            ort.editor.CreateNode(op_type, "", result, sources, len(sources), [result], 1, attributes, len(numbers)),
        )
        assert not any(attributes)
    for name, array in initializers.items():
        if is_external := array.nbytes >= 128:
            value = ort.CreateTensorWithDataAsOrtValue(ort.cpu, array, array.nbytes, array.shape, 1, FLOAT)
        else:
            value = ort.CreateTensorAsOrtValue(ort.allocator, array.shape, 1, FLOAT)
            ort.array(value)[:] = array
        ort.editor.AddInitializerToGraph(graph, name, value, is_external)
        assert ort.code(ort.editor.AddInitializerToGraph, graph, name, ort.value([1]), False) == INVALID_ARGUMENT
    model = ort.editor.CreateModel([""], [opset], 1)
    ort.editor.AddGraphToModel(model, graph)
    return model


def test_types_and_values_are_built(ort):
    floats = tensor_type(ort)
    sequence = ort.own("TypeInfo", ort.editor.CreateSequenceTypeInfo(floats))
    optional = ort.own("TypeInfo", ort.editor.CreateOptionalTypeInfo(sequence))
    mapping = ort.own("TypeInfo", ort.editor.CreateMapTypeInfo(INT64, floats))
    sparse = tensor_type(ort, slot="CreateSparseTensorTypeInfo")
    assert [ort.GetOnnxTypeFromTypeInfo(x) for x in (sequence, optional, mapping, sparse)] == [
        SEQUENCE,
        OPTIONAL,
        MAP,
        SPARSE,
    ]
    assert ort.GetMapKeyType(ort.CastTypeInfoToMapTypeInfo(mapping)) == INT64
    value = ort.own("ValueInfo", ort.editor.CreateValueInfo("v", floats))
    assert (ort.GetValueInfoName(value), ort.shape(ort.CastTypeInfoToTensorInfo(ort.GetValueInfoTypeInfo(value)))) == (
        "v",
        (FLOAT, [-1]),
    )
    assert ort.code(ort.editor.CreateValueInfo, "", floats) == INVALID_ARGUMENT
    ort.own("Graph", ort.editor.CreateGraph())
    ort.own("Node", ort.editor.CreateNode("Neg", "", "n", ["x"], 1, ["y"], 1, None, 0))


def test_a_session_is_built_from_parts_and_outlives_them(ort):
    floats, large = tensor_type(ort), np.arange(40, dtype=np.float32)
    nodes = [
        ("Mul", ["b", "small"], "y", {}),
        ("LeakyRelu", ["x"], "a", {"alpha": 0.5}),
        ("Add", ["a", "large"], "b", {}),
    ]
    model = make_model(ort, {"x": floats}, {"y": floats}, nodes, large=large, small=np.float32([3]))
    session = ort.own("Session", ort.editor.CreateSessionFromModel(ort.environment(), model, ort.options()))
    ort.ReleaseModel(model)
    assert ort.run(session, {"x": [-4]}) == ((large - 2) * 3).tolist()


def test_a_model_that_uses_an_undefined_value_is_refused(ort):
    model = ort.own(
        "Model", make_model(ort, {"x": tensor_type(ort)}, {"y": tensor_type(ort)}, [("Neg", ["z"], "y", {})])
    )
    assert ort.code(ort.editor.CreateSessionFromModel, ort.environment(), model, ort.options()) != OK


@pytest.mark.parametrize("source", ["path", "bytes"])
def test_nodes_are_put_before_and_after_a_loaded_model(ort, tmp_path, source):
    data, options = np.frombuffer(NEGATE.SerializeToString(), np.uint8).copy(), ort.options()
    data.tofile(tmp_path / "model.onnx")
    if source == "path":
        session = ort.own("Session", ort.editor.CreateModelEditorSession(ort.env, tmp_path / "model.onnx", options))
    else:
        session = ort.own("Session", ort.editor.CreateModelEditorSessionFromArray(ort.env, data, data.size, options))
    data[:] = 0
    assert (ort.SessionGetInputName(session, 0, ort.allocator), ort.editor.SessionGetOpsetForDomain(session, "")) == (
        "x",
        20,
    )
    assert ort.code(ort.editor.SessionGetOpsetForDomain, session, "absent") == FAIL
    assert ort.code(ort.run, session, {"x": [1]}) == FAIL
    floats = tensor_type(ort)
    assert (
        ort.code(
            ort.editor.ApplyModelToModelEditorSession, session, ort.own("Model", make_model(ort, {}, {}, [], opset=19))
        )
        != OK
    )
    model = make_model(
        ort, {"u": floats}, {"v": floats}, [("Abs", ["u"], "x", {}), ("Add", ["y", "k"], "v", {})], k=np.float32([10])
    )
    ort.editor.ApplyModelToModelEditorSession(session, model)
    ort.ReleaseModel(model)
    ort.editor.FinalizeModelEditorSession(session, options, None)
    assert ort.run(session, {"u": [-3, 4]}, "v") == [7, 6]
