import ctypes as c

import numpy as np
import pytest

from ort_client import OrtError
from support import BUILD

from .abi import DOUBLE, FAIL, FLOAT, INT64, INVALID_ARGUMENT, INVALID_GRAPH, OK, STRING, Pointer, Table, items, parse
from .custom import OPTIONAL, VARIADIC, Operator, options_with
from .test_environment import Log

SIMPLE = parse("(float[n] x) => (float[n] y) { t = own.Op(x)  y = Neg(t) }")
LIBRARY = BUILD / "lib/libexample_operators.so"


def input_of(ort, context, index=0):
    return ort.array(ort.KernelContext_GetInput(context, index))


def write(ort, context, array, index=0):
    ort.array(ort.KernelContext_GetOutput(context, index, array.shape, array.ndim))[...] = array


def scaling(ort, factor, element=FLOAT, **keywords):
    return Operator(
        lambda context: write(ort, context, input_of(ort, context) * factor), [element], [element], **keywords
    )


@pytest.mark.parametrize("version", [1, 7, 8, 12, 13, 14, 15, 16, 17, 18, 30])
def test_an_operator_of_any_version_runs_and_is_destroyed(ort, version):
    operator = scaling(ort, 2, version=version)
    if not ort.is_peer:  # it reads past the end of old ones
        operator.poison_later_members()
    session = ort.session(SIMPLE, options_with(ort, operator))
    assert [ort.run(session, {"x": x}) for x in ([1, 2], [], [3])] == [[-2, -4], [], [-6]]
    assert operator.api == ort.get_api(version)
    ort.release_all()
    assert operator.created == operator.destroyed == 1


def test_an_operator_of_an_unknown_version_or_another_provider_is_not_used(ort):
    assert ort.code(ort.session, SIMPLE, options_with(ort, scaling(ort, 2, version=99))) == ort.either(FAIL, OK)
    assert ort.code(ort.session, SIMPLE, options_with(ort, scaling(ort, 2, provider="CUDAExecutionProvider"))) != OK


def test_operators_of_one_name_are_chosen_by_type_and_opset(ort):
    options = options_with(ort, scaling(ort, 2), scaling(ort, 3, DOUBLE))
    model = parse("(float[1] a, double[1] b) => (float[1] y, double[1] z) { y = own.Op(a)  z = own.Op(b) }")
    assert [ort.run(ort.session(model, options), {"a": [1], "b": np.ones(1)}, name) for name in "yz"] == [[2], [3]]
    assert ort.code(ort.session, parse("(int64[1] a) => (int64[1] y) { y = own.Op(a) }"), options) != OK
    options = options_with(
        ort, *(scaling(ort, opset, opsets=(opset, last)) for opset, last in [(1, 2), (3, 3), (4, 9)])
    )
    assert ort.run(ort.session(SIMPLE, options), {"x": [1]}) == ort.either([-3], [-1])


@pytest.mark.parametrize("node", ["y = own.Op()", "y = own.Op(x, x)", "y, z = own.Op(x)", 'y = own.Op("")'])
def test_a_node_must_fit_the_operator(ort, node):
    assert (
        ort.code(ort.session, parse(f"(float[1] x) => (float[1] y) {{ {node} }}"), options_with(ort, scaling(ort, 2)))
        == INVALID_GRAPH
    )


def test_optional_and_variadic_values_and_open_types(ort):
    def compute(context):
        seen.append(
            [
                ort.KernelContext_GetInputCount(context),
                ort.KernelContext_GetOutputCount(context),
                ort.KernelContext_GetInput(context, 1),
            ]
        )
        write(ort, context, input_of(ort, context, 3), 0)
        write(ort, context, input_of(ort, context, 2), 1)

    seen = []
    options = options_with(ort, Operator(compute, [FLOAT, (FLOAT, OPTIONAL), (0, VARIADIC)], [(0, VARIADIC)]))
    model = parse(
        '(float[1] x, int64[1] i) => (int64[1] y, float[1] z) <float[1] t> { y, t = own.Op(x, "", x, i)  z = Neg(t) }'
    )
    results = ort.run_values(ort.session(model, options), {"x": [1], "i": np.array([7])}, ["y", "z"])
    assert ([ort.array(x).tolist() for x in results], seen) == ([[7], [-1]], [[4, 2, None]])
    assert (
        ort.code(ort.session, parse('(float[1] x) => (float[1] y, float[1] z) { y, z = own.Op(x, "", x) }'), options)
        != OK
    )


def test_an_open_output_has_the_type_of_the_open_input(ort):
    model = parse("(int64[1] x) => (int64[1] y) { t = own.Op(x)  y = Neg(t) }")
    assert ort.run(ort.session(model, options_with(ort, scaling(ort, 2, 0))), {"x": np.array([4])}) == [-8]


def test_strings_go_in_and_out_inside_a_loop(ort):
    def compute(context):
        texts = [text + "!" for text in ort.texts(ort.KernelContext_GetInput(context, 0), 2)]
        ort.FillStringTensor(ort.KernelContext_GetOutput(context, 0, [2], 1), texts, 2)

    model = parse(
        """(string[2] x) => (string[2] y) <int64 n = {3}, int64[2] swap = {1, 0}> {
          y = Loop<body = b (int64 i, bool go, string[2] s) => (bool on, string[2] u) {
            on = Identity(go)  g = Gather(s, swap)  u = own.Op(g) }>(n, "", x) }"""
    )
    session = ort.session(model, options_with(ort, Operator(compute, [STRING], [STRING])))
    assert ort.texts(ort.run_values(session, {"x": ["a", "a text that needs the heap"]})[0], 2) == [
        "a text that needs the heap!!!",
        "a!!!",
    ]


def test_a_kernel_with_constant_inputs_runs_each_time(ort):
    calls = []
    operator = Operator(lambda context: write(ort, context, np.float32([calls.append(0) or len(calls)])))
    session = ort.session(
        parse("() => (float[1] y) <float[1] k = {1}> { a = own.Op(k)  b = own.Op(k)  y = Add(a, b) }"),
        options_with(ort, operator),
    )
    assert [ort.run(session, {}) for _ in range(2)] == [[3], [7]]


def test_a_kernels_failure_comes_out_with_its_code(ort):
    def fail(_):
        return ort.CreateStatus(INVALID_ARGUMENT, "no such luck")

    with pytest.raises(OrtError, match="no such luck"):
        ort.session(SIMPLE, options_with(ort, Operator(None, create=fail)))
    with pytest.raises(OrtError, match=r"Op node.*no such luck") as caught:
        ort.run(ort.session(SIMPLE, options_with(ort, Operator(fail))), {"x": [1]})
    assert caught.value.code == INVALID_ARGUMENT
    assert ort.code(ort.run, ort.session(SIMPLE, options_with(ort, Operator(lambda _: None))), {"x": [1]}) != OK


ATTRIBUTES = 'f = 1.5, i = 3, s = "text", fs = [1.0, 2.0], is = [4, 5], ss = ["a", "bc"], t = int64[2] {8, 9}'
DESCRIBED = parse(
    f'(float[n, 2] x) => (float[n, 2] y) <float[1] k = {{6}}> {{ ["node"] y = own.Op<{ATTRIBUTES}>(x, k) }}'
)


def test_a_kernel_knows_its_node_also_after_the_load(ort):
    copies = []
    options = options_with(
        ort, Operator(None, [FLOAT, FLOAT], create=lambda info: copies.append(ort.CopyKernelInfo(info)))
    )
    ort.AddSessionConfigEntry(options, "key", "value")
    data = np.frombuffer(DESCRIBED.SerializeToString(), np.uint8).copy()
    ort.own("Session", ort.CreateSessionFromArray(ort.env, data, data.size, options))
    data[:] = 0
    info = ort.own("KernelInfo", copies[0])
    assert [
        ort.sized_text(getattr(ort, f"KernelInfo_Get{x}"), info) for x in ["NodeName", "OperatorDomain", "OperatorType"]
    ] == ["node", "own", "Op"]
    assert [
        ort.KernelInfo_GetInputCount(info),
        ort.KernelInfo_GetOutputCount(info),
        ort.KernelInfo_GetOperatorSinceVersion(info),
    ] == [2, 1, 1]
    assert [
        ort.sized_text(ort.KernelInfo_GetInputName, info, 1),
        ort.sized_text(ort.KernelInfo_GetOutputName, info, 0),
    ] == ["k", "y"]
    assert (
        ort.declared(ort.KernelInfo_GetInputTypeInfo(info, 0))
        == ort.declared(ort.KernelInfo_GetOutputTypeInfo(info, 0))
        == (FLOAT, ["n", 2])
    )
    assert ort.code(ort.KernelInfo_GetInputTypeInfo, info, 2) == INVALID_ARGUMENT
    assert ort.KernelInfoGetConstantInput_tensor(info, 0)[0] == 0
    is_constant, constant = ort.KernelInfoGetConstantInput_tensor(info, 1)
    assert (is_constant, ort.array(constant).tolist()) == (1, [6])
    assert ort.pairs(ort.own("KeyValuePairs", ort.KernelInfo_GetConfigEntries(info)))["key"] == "value"

    assert [ort.KernelInfoGetAttribute_float(info, "f"), ort.KernelInfoGetAttribute_int64(info, "i")] == [1.5, 3]
    assert ort.sized_text(ort.KernelInfoGetAttribute_string, info, "s") == "text"
    assert items(*ort.KernelInfoGetAttributeArray_string(info, "ss", ort.allocator), c.c_char_p) == ["a", "bc"]
    assert ort.array(ort.own("Value", ort.KernelInfoGetAttribute_tensor(info, "t", ort.allocator))).tolist() == [8, 9]
    for read, name, wanted in [
        (ort.KernelInfoGetAttributeArray_float, "fs", np.float32([1, 2])),
        (ort.KernelInfoGetAttributeArray_int64, "is", np.array([4, 5])),
    ]:
        buffer = np.zeros_like(wanted)
        assert read(info, name, None) == 2
        assert ort.code(read, info, name, buffer, c.c_size_t(1)) == INVALID_ARGUMENT
        read(info, name, buffer, c.c_size_t(2))
        assert buffer.tolist() == wanted.tolist()
    assert [ort.code(ort.KernelInfoGetAttribute_float, info, name) for name in ["absent", "i"]] == [FAIL, FAIL]

    size = c.c_size_t()
    old_api = Table(ort, "OrtApi", ort.get_api(5))
    assert (ort.code(old_api.KernelInfoGetAttribute_string, info, "s", None, size), size.value) == (
        ort.either(INVALID_ARGUMENT, OK),
        5,
    )


def test_shape_inference_sees_the_node_and_gives_the_outputs_type(ort):
    def read(context, name, kind):
        attribute, size = ort.ShapeInferContext_GetAttribute(context, name), c.c_size_t()
        assert (ort.OpAttr_GetName(attribute), ort.OpAttr_GetType(attribute)) == (name, kind)
        assert ort.code(ort.ReadOpAttr, attribute, kind, None, 0, size) == INVALID_ARGUMENT
        buffer = c.create_string_buffer(size.value)
        assert ort.ReadOpAttr(attribute, kind, buffer, len(buffer)) == len(buffer)
        return buffer.raw

    def infer(context):
        assert ort.ShapeInferContext_GetInputCount(context) == 2
        assert ort.shape(ort.ShapeInferContext_GetInputTypeShape(context, 0)) == (FLOAT, ["n", 2])
        numbers = [
            ("i", 1, np.int64(3)),
            ("is", 2, np.array([4, 5])),
            ("f", 3, np.float32(1.5)),
            ("fs", 4, np.float32([1, 2])),
        ]
        assert all(read(context, name, kind) == wanted.tobytes() for name, kind, wanted in numbers)
        assert (read(context, "s", 5), read(context, "ss", 6)) == (b"text", b"a\0bc\0")
        tensor = ort.OpAttr_GetTensorAttributeAsOrtValue(ort.ShapeInferContext_GetAttribute(context, "t"))
        assert ort.array(ort.own("Value", tensor)).tolist() == [8, 9]
        assert ort.code(ort.ShapeInferContext_GetAttribute, context, "absent") == INVALID_ARGUMENT
        info = ort.own("TensorTypeAndShapeInfo", ort.CreateTensorTypeAndShapeInfo())
        ort.SetTensorElementType(info, INT64)
        ort.SetDimensions(info, [-1, 1, 2], 3)
        ort.ShapeInferContext_SetOutputTypeShape(context, 0, info)

    model = parse(f"(float[n, 2] x) => (y) <float[1] k = {{6}}> {{ y = own.Op<{ATTRIBUTES}>(x, k) }}")
    operator = Operator(
        lambda context: write(ort, context, input_of(ort, context)[:, None]), [FLOAT, FLOAT], [INT64], infer=infer
    )
    session = ort.session(model, options_with(ort, operator))
    assert ort.declared(ort.SessionGetOutputTypeInfo(session, 0)) == (INT64, ort.either([-1, -1, -1], [-1, 1, 2]))
    assert ort.run(session, {"x": [[1, 2]]}) == [[[1, 2]]]


def test_a_kernel_has_threads_memory_and_a_log(ort):
    def create(info):
        ort.Logger_LogMessage(ort.KernelInfo_GetLogger(info), 3, "created", "/a/b.cpp", 7, "create")
        allocator = ort.own("Allocator", ort.KernelInfoGetAllocator(info, 0))
        ort.AllocatorFree(allocator, ort.AllocatorAlloc(allocator, 8))

    def compute(context):
        logger = ort.KernelContext_GetLogger(context)
        assert ort.Logger_GetLoggingSeverityLevel(logger) == 2
        ort.Logger_LogMessage(logger, 1, "hidden", "b.cpp", 8, "compute")
        ort.Logger_LogMessage(logger, 2, "ran", "b.cpp", 9, "compute")
        scratch = ort.KernelContext_GetScratchBuffer(context, ort.cpu, 400)
        counts = np.frombuffer((c.c_float * 100).from_address(scratch), np.float32)
        counts[:] = 0
        count = c.CFUNCTYPE(None, Pointer, c.c_size_t)(lambda state, i: np.add.at(counts, i, state))
        for batches in [0, 7, 1000]:
            ort.KernelContext_ParallelFor(context, count, 100, batches, 2)
        write(ort, context, counts)
        allocator = ort.KernelContext_GetAllocator(context, ort.cpu)
        ort.AllocatorFree(allocator, scratch)
        ort.ReleaseAllocator(allocator)
        assert ort.KernelContext_GetGPUComputeStream(context) is None
        assert ort.KernelContext_GetSyncStream(context) is None
        assert ort.KernelContext_GetPreallocatedOutput(context, 0) in (
            None,
            ort.KernelContext_GetOutput(context, 0, [100], 1),
        )
        assert ort.code(ort.KernelContext_GetResource, context, 1, 0) == INVALID_ARGUMENT

    seen = []
    options = options_with(ort, Operator(compute, create=create), threads=2)
    ort.SetUserLoggingFunction(
        options, Log(lambda _state, level, _category, *texts: seen.append((level, *texts))), None
    )
    ort.SetSessionLogSeverityLevel(options, 3)
    ort.SetSessionLogId(options, "id")
    run_options = ort.own("RunOptions", ort.CreateRunOptions())
    ort.RunOptionsSetRunTag(run_options, "tag")
    ort.RunOptionsSetRunLogSeverityLevel(run_options, 2)
    assert ort.run(ort.session(SIMPLE, options), {"x": [1] * 100}, options=run_options) == [-6] * 100
    assert seen == [(3, b"id", b"b.cpp:7 create", b"created"), (2, b"id:tag", b"b.cpp:9 compute", b"ran")]


def test_a_kernel_invokes_built_in_operators(ort):
    def create(info):
        axis, mode = ort.CreateOpAttr("perm", np.array([1, 0]), 2, 2), ort.CreateOpAttr("mode", "edge!", 4, 5)
        made.append(ort.CreateOp(info, "Transpose", "", 13, ["T"], [FLOAT], 1, [axis], 1, 1, 1))
        made.append(ort.CreateOp(info, "Pad", "", 13, ["T"], [FLOAT], 1, [mode], 1, 2, 1))
        ort.ReleaseOpAttr(axis)
        ort.ReleaseOpAttr(mode)
        assert ort.code(ort.CreateOp, info, "Abacus", "", 13, None, None, 0, None, 0, 1, 1) != OK

    def compute(context):
        rows, columns = input_of(ort, context).shape
        turned = ort.value(np.zeros((columns, rows), np.float32))
        ort.InvokeOp(context, made[0], [ort.KernelContext_GetInput(context, 0)], 1, [turned], 1)
        result = ort.KernelContext_GetOutput(context, 0, [columns, rows + 1], 2)
        ort.InvokeOp(context, made[1], [turned, ort.value(np.array([0, 0, 0, 1]))], 2, [result], 1)
        assert ort.code(ort.InvokeOp, context, made[1], [turned], 1, [result], 1) != OK

    made = []
    session = ort.session(
        parse("(float[?, ?] x) => (float[?, ?] y) { y = own.Op(x) }"),
        options_with(ort, Operator(compute, create=create)),
    )
    for op in made:
        ort.own("Op", op)
    assert ort.run(session, {"x": [[1, 2]]}) == [[1, 1], [2, 2]]
    assert ort.run(session, {"x": [[1], [2]]}) == [[1, 2, 2]]


@pytest.mark.parametrize("way", ["handle", "owned", "function"])
def test_a_library_registers_its_operators(ort, way):
    options = ort.CreateSessionOptions()
    if way == "handle":
        assert ort.RegisterCustomOpsLibrary(options, LIBRARY)
    elif way == "owned":
        ort.RegisterCustomOpsLibrary_V2(options, LIBRARY)
    else:
        c.CDLL(str(LIBRARY), c.RTLD_GLOBAL)
        ort.RegisterCustomOpsUsingFunction(options, "RegisterCustomOps")
    assert ort.code(ort.RegisterCustomOpsLibrary_V2, options, "/absent/library.so") == FAIL
    assert ort.code(ort.RegisterCustomOpsLibrary_V2, options, "libm.so.6") == FAIL
    assert ort.code(ort.RegisterCustomOpsUsingFunction, options, "AbsentFunction") == FAIL
    model = parse("(float[n] x) => (float[n] y) { y = example.Repeat<times = 2>(x) }")
    model.opset_import.add(domain="example", version=1)
    session = ort.session(model, options)
    ort.ReleaseSessionOptions(options)
    assert ort.run(session, {"x": [1, 2]}) == [1, 1, 2, 2]
