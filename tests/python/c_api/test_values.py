import ctypes as c

import numpy as np
import pytest

from .abi import (
    FAIL,
    FLOAT,
    INT32,
    INT64,
    INVALID_ARGUMENT,
    MAP,
    NEGATE,
    NOT_IMPLEMENTED,
    OK,
    SEQUENCE,
    SPARSE,
    STRING,
    TENSOR,
    items,
    parse,
)


def test_a_borrowed_tensor_is_the_callers_memory(ort):
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    value = ort.value(x)
    assert ort.GetTensorData(value) == ort.GetTensorMutableData(value) == x.ctypes.data
    assert ort.TensorAt(value, [1, 2], 2) == x.ctypes.data + 20
    assert ort.code(ort.TensorAt, value, [2, 0], 2) == INVALID_ARGUMENT
    element, dims, rank = ort.GetTensorElementTypeAndShapeDataReference(value)
    assert (element, items(dims, rank, c.c_int64)) == ort.declared(ort.GetTypeInfo(value)) == (INT32, [2, 3])
    assert (ort.IsTensor(value), ort.IsSparseTensor(value), ort.HasValue(value), ort.GetValueType(value)) == (
        1,
        0,
        1,
        TENSOR,
    )
    for size, shape in [(23, [2, 3]), (24, [-1, 3])]:
        assert ort.code(ort.CreateTensorWithDataAsOrtValue, ort.cpu, x, size, shape, 2, INT32) == INVALID_ARGUMENT


def test_a_tensor_remembers_its_memory_and_a_devices_is_never_read(ort):
    cuda = ort.own("MemoryInfo", ort.CreateMemoryInfo("Cuda", 0, 0, 0))
    value = ort.own("Value", ort.CreateTensorWithDataAsOrtValue(cuda, 64, 4, [1], 1, FLOAT))
    assert ort.CompareMemoryInfo(ort.GetTensorMemoryInfo(value), cuda) == 0
    assert ort.is_peer or ort.code(ort.run, ort.session(NEGATE), {"x": value}) == FAIL  # the peer reads it


def test_tensors_are_copied(ort):
    target = np.zeros(2, np.float32)
    code = ort.code(ort.CopyTensors, ort.environment(), [ort.value([1, 2])], [ort.value(target)], None, 1)
    assert (code, target.tolist()) == ort.either((OK, [1, 2]), (NOT_IMPLEMENTED, [0, 0]))


def test_shapes_are_set_and_read(ort):
    info = ort.own("TensorTypeAndShapeInfo", ort.CreateTensorTypeAndShapeInfo())
    assert not ort.TensorTypeAndShape_HasShape(info)
    ort.SetTensorElementType(info, INT64)
    ort.SetDimensions(info, [4, 5], 2)
    assert (ort.TensorTypeAndShape_HasShape(info), ort.GetTensorShapeElementCount(info)) == (True, 20)
    ort.SetDimensions(info, [-1, 5], 2)
    ort.SetSymbolicDimensions(info, ["n", ""], 2)
    assert ort.shape(info) == (INT64, ["n", 5])
    assert ort.code(ort.SetDimensions, info, [-2], 1) == INVALID_ARGUMENT


def test_strings_are_written_and_read_each_way(ort):
    value = ort.value(["wren", "", "x"])
    ort.FillStringTensorElement(value, "öwl", 2)
    resized = (c.c_void_p * 1)()
    ort.GetResizedStringTensorElementBuffer(value, 1, 3, resized)
    c.memmove(resized[0], b"a\0b", 3)
    assert ort.texts(value, 3) == ["wren", "a\0b", "öwl"]
    buffer = c.create_string_buffer(ort.GetStringTensorElementLength(value, 0))
    ort.GetStringTensorElement(value, len(buffer), 0, buffer)
    assert buffer.raw == b"wren"
    assert ort.code(ort.GetStringTensorElement, value, 3, 0, buffer) == FAIL
    assert ort.code(ort.FillStringTensorElement, value, "", 3) == INVALID_ARGUMENT
    assert ort.code(ort.FillStringTensor, value, ["a"], 1) == INVALID_ARGUMENT


def test_sequences_and_maps(ort):
    mapping = ort.own("Value", ort.CreateValue([ort.value(np.array([4, 7])), ort.value([1, 2])], 2, MAP))
    maps = ort.own("Value", ort.CreateValue([mapping, mapping], 2, SEQUENCE))
    assert [(ort.GetValueType(x), ort.GetValueCount(x), ort.IsTensor(x)) for x in (mapping, maps)] == [
        (MAP, 2, 0),
        (SEQUENCE, 2, 0),
    ]
    second = ort.own("Value", ort.GetValue(maps, 1, ort.allocator))
    assert [ort.array(ort.own("Value", ort.GetValue(second, i, ort.allocator))).tolist() for i in (0, 1)] == [
        [4, 7],
        [1, 2],
    ]
    assert ort.code(ort.CreateValue, [], 0, SEQUENCE) == ort.either(OK, FAIL)
    assert ort.code(ort.CreateValue, [ort.value([1]), ort.value(np.array([1]))], 2, SEQUENCE) == FAIL
    assert ort.code(ort.GetValueCount, ort.value([1])) == FAIL


def test_declared_containers_are_described(ort):
    model = parse("(optional(seq(float[2])) x, map(int64, float) m) => (bool y) { y = OptionalHasElement(x) }")
    model.graph.input[1].type.denotation = "TEXT"
    session = ort.session(model)
    optional, mapping = (ort.own("TypeInfo", ort.SessionGetInputTypeInfo(session, i)) for i in (0, 1))
    assert (ort.GetOnnxTypeFromTypeInfo(mapping), ort.CastTypeInfoToTensorInfo(mapping)) == (MAP, None)
    assert ort.GetDenotationFromTypeInfo(mapping) == ["TEXT", 4]
    sequence = ort.own("TypeInfo", ort.GetOptionalContainedTypeInfo(ort.CastTypeInfoToOptionalTypeInfo(optional)))
    assert ort.declared(ort.GetSequenceElementType(ort.CastTypeInfoToSequenceTypeInfo(sequence))) == (FLOAT, [2])
    assert ort.GetMapKeyType(ort.CastTypeInfoToMapTypeInfo(mapping)) == INT64
    assert ort.declared(ort.GetMapValueType(ort.CastTypeInfoToMapTypeInfo(mapping))) == (FLOAT, [])
    ort.ReleaseMapTypeInfo(None)
    ort.ReleaseSequenceTypeInfo(None)


def test_no_opaque_type_is_registered(ort):
    assert ort.code(ort.CreateOpaqueValue, "own", "Thing", b"1234", 4) == FAIL
    assert ort.code(ort.GetOpaqueValue, "own", "Thing", ort.value([1]), c.create_string_buffer(4), 4) == FAIL


COO, CSR, BLOCKS = 1, 2, 4
# The format, the slots' last word, the values' shape, and the indices by kind.
SPARSE_CASES = [
    (COO, "Coo", (2,), {0: np.array([1, 6])}),
    (COO, "Coo", (2,), {0: np.array([[0, 1], [1, 2]])}),
    (COO, "Coo", (0,), {0: np.zeros((0, 2), np.int64)}),
    (CSR, "Csr", (2,), {1: np.array([1, 2]), 2: np.array([0, 1, 2])}),
    (BLOCKS, "BlockSparse", (2, 2, 1), {3: np.array([[0], [1]], np.int32)}),
]


@pytest.mark.parametrize("is_owned", [True, False])
@pytest.mark.parametrize(("form", "word", "shape", "indices"), SPARSE_CASES)
def test_sparse_tensors_hold_their_parts(ort, is_owned, form, word, shape, indices):
    values = np.arange(1, 1 + np.prod(shape), dtype=np.float32).reshape(shape)
    arguments = [
        x for part in indices.values() for x in ((part.shape, part.ndim, part) if form == BLOCKS else (part, part.size))
    ]
    if is_owned:
        value = ort.own("Value", ort.CreateSparseTensorAsOrtValue(ort.allocator, [2, 4], 2, FLOAT))
        complete, arguments = getattr(ort, f"FillSparseTensor{word}"), [ort.cpu, shape, len(shape), values, *arguments]
    else:
        value = ort.own(
            "Value", ort.CreateSparseTensorWithValuesAsOrtValue(ort.cpu, values, [2, 4], 2, shape, len(shape), FLOAT)
        )
        complete = getattr(ort, f"Use{word}Indices")
    assert (
        ort.IsSparseTensor(value),
        ort.IsTensor(value),
        ort.GetValueType(value),
        ort.GetSparseTensorFormat(value),
    ) == (1, 0, SPARSE, 0)
    complete(value, *arguments)
    assert ort.code(complete, value, *arguments) != OK
    assert ort.GetSparseTensorFormat(value) == form
    assert (
        ort.declared(ort.GetTypeInfo(value))
        == ort.shape(ort.own("TensorTypeAndShapeInfo", ort.GetTensorTypeAndShape(value)))
        == (FLOAT, [2, 4])
    )
    assert ort.shape(ort.own("TensorTypeAndShapeInfo", ort.GetSparseTensorValuesTypeAndShape(value))) == (
        FLOAT,
        list(shape),
    )
    assert items(ort.GetSparseTensorValues(value), values.size, c.c_float) == values.ravel().tolist()
    assert (ort.GetSparseTensorValues(value) == values.ctypes.data) != is_owned
    for kind, part in indices.items():
        count, address = ort.GetSparseTensorIndices(value, kind)
        assert items(address, count, np.ctypeslib.as_ctypes_type(part.dtype)) == part.ravel().tolist()
        assert ort.shape(ort.own("TensorTypeAndShapeInfo", ort.GetSparseTensorIndicesTypeShape(value, kind)))[
            1
        ] == list(part.shape)
    assert ort.code(ort.GetSparseTensorIndices, value, 3 if form != BLOCKS else 0) != OK
    assert ort.code(ort.run, ort.session(NEGATE), {"x": value}) == INVALID_ARGUMENT


def test_a_sparse_tensor_of_strings_and_indices_that_do_not_fit(ort):
    value = ort.own("Value", ort.CreateSparseTensorAsOrtValue(ort.allocator, [9], 1, STRING))
    ort.FillSparseTensorCoo(value, ort.cpu, [2], 1, (c.c_char_p * 2)(b"a", b"bc"), [1, 5], 2)
    assert ort.texts(value, 2) == ["a", "bc"]
    numbers = ort.own("Value", ort.CreateSparseTensorAsOrtValue(ort.allocator, [3, 3], 2, FLOAT))
    assert ort.code(ort.FillSparseTensorCoo, numbers, ort.cpu, [2], 1, np.ones(2, np.float32), [1, 2, 3], 3) != OK
