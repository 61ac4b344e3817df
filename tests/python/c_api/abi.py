"""Calls any slot of a library by its name. Arguments that are left off the end are outputs, and are returned."""

import ctypes as c
import re
from pathlib import Path

import numpy as np
import onnx.parser

from ort_client import ROOT, OrtError, Pointer

OK, FAIL, INVALID_ARGUMENT, NO_SUCH_FILE = 0, 1, 2, 3
RUNTIME_EXCEPTION, INVALID_PROTOBUF, NOT_IMPLEMENTED, INVALID_GRAPH, LOAD_CANCELED = 6, 7, 9, 10, 12
FLOAT, INT32, INT64, STRING, DOUBLE = 1, 6, 7, 8, 11
TENSOR, SEQUENCE, MAP, SPARSE, OPTIONAL = 1, 2, 3, 5, 6

NUMBERS = {"size_t": c.c_size_t, "int64_t": c.c_int64, "uint64_t": c.c_uint64, "uint32_t": c.c_uint32}
NUMBERS |= {"bool": c.c_bool, "float": c.c_float, "void": None}


def read_slots():
    tables = {}
    for part in (ROOT / "include/ortolan/abi_slots.def").read_text().split("#ifdef ORTOLAN_TABLE_")[1:]:
        tables[part.split()[0]] = {
            name: (
                index,
                result,
                re.findall(r"void \(\*\)\(.*?\)|[^, ][^,]*", "" if parameters == "void" else parameters),
            )
            for index, (result, name, parameters) in enumerate(
                re.findall(r"^ORTOLAN_SLOT\((.*?), (\w+), \((.*)\)\)$", part, re.M)
            )
        }
    return tables


SLOTS = read_slots()


def c_type(text):
    text = text.replace("const", "").replace(" ", "")
    if text == "char*":
        return c.c_char_p
    return (
        Pointer
        if "*" in text or text.endswith(("Ptr", "Fn", "Function", "Func", "Delegate"))
        else NUMBERS.get(text, c.c_int)
    )


def pointee(text):
    return c_type(text[: text.rindex("*")])


def plain(value):
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def items(address, count, kind=Pointer):
    return [plain(item) for item in (kind * count).from_address(address)] if count else []


def struct(**members):
    return type("Struct", (c.Structure,), {"_fields_": list(members.items())})


class Table:
    def __init__(self, library, name, address):
        self._library, self._slots, self._functions = library, SLOTS[name], c.cast(address, c.POINTER(Pointer))

    def _argument(self, value, declared):
        if isinstance(value, str | Path):
            value = str(value).encode()
        if isinstance(value, list | tuple):
            value = (pointee(declared) * len(value))(*(x.encode() if isinstance(x, str) else x for x in value))
        self._library.kept.append(value)
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        return c.addressof(value) if isinstance(value, c.Structure | c.Array | c.c_size_t) else value

    def __getattr__(self, name):
        index, result, parameters = self._slots[name]
        kinds = [Pointer if c_type(text) is c.c_char_p else c_type(text) for text in parameters]
        function = c.CFUNCTYPE(c_type(result), *kinds)(self._functions[index])

        def call(*arguments):
            self._library.called.add(name)
            outputs = [pointee(text)() for text in parameters[len(arguments) :]]
            returned = function(*map(self._argument, arguments, parameters), *map(c.addressof, outputs))
            if result.startswith("OrtStatus") and name != "CreateStatus":
                self._library.check(returned)
            elif result != "void":
                return plain(returned)
            values = [plain(output.value) for output in outputs]
            return values[0] if len(values) == 1 else values or None

        return call


class Library(Table):
    """OrtApi, and shorthands for what most tests need."""

    def __init__(self, path, is_peer):
        self.path, self.is_peer, self.kept, self.called, self.cleanup = path, is_peer, [], set(), []
        self.handle = c.CDLL(str(path))
        self.handle.OrtGetApiBase.restype = c.POINTER(Pointer)
        self.get_api = c.CFUNCTYPE(Pointer, c.c_uint32)(self.handle.OrtGetApiBase()[0])
        self.version = c.CFUNCTYPE(c.c_char_p)(self.handle.OrtGetApiBase()[1])().decode()
        super().__init__(self, "OrtApi", self.get_api(30))
        self.editor = Table(self, "OrtModelEditorApi", self.GetModelEditorApi())
        self.allocator = self.GetAllocatorWithDefaultOptions()
        self.cpu = self.CreateCpuMemoryInfo(0, 0)
        self.env, self.operators = None, []

    def either(self, ours, peers):
        """For the differences that docs/compatibility.md lists."""
        return peers if self.is_peer else ours

    def check(self, status):
        if status:
            error = OrtError(self.GetErrorMessage(status), self.GetErrorCode(status))
            self.ReleaseStatus(status)
            raise error

    def code(self, function, *arguments, **keywords):
        try:
            function(*arguments, **keywords)
        except OrtError as error:
            return error.code
        return OK

    def own(self, kind, handle):
        self.cleanup.append((kind, handle))
        return handle

    def release_all(self):
        while self.cleanup:
            kind, handle = self.cleanup.pop()
            getattr(self, f"Release{kind}")(handle)
        self.kept.clear()
        failures = [failure for operator in self.operators for failure in operator.failures]
        self.env, self.operators = None, []
        if failures:
            raise failures[0]

    def environment(self):
        self.env = self.env or self.own("Env", self.CreateEnv(4, "test"))
        return self.env

    def options(self, threads=1, **config):
        self.environment()
        options = self.own("SessionOptions", self.CreateSessionOptions())
        self.SetIntraOpNumThreads(options, threads)
        for key, value in config.items():
            self.AddSessionConfigEntry(options, f"session.{key}", value)
        return options

    def session(self, model, options=None):
        options = options or self.options()
        if isinstance(model, Path):
            return self.own("Session", self.CreateSession(self.environment(), model, options))
        data = model if isinstance(model, bytes) else model.SerializeToString()
        return self.own("Session", self.CreateSessionFromArray(self.environment(), data, len(data), options))

    def value(self, x):
        """It borrows an array of numbers."""
        if isinstance(x, int):
            return x
        x = np.asarray(x, np.float32 if isinstance(x, list) and np.asarray(x).dtype.kind != "U" else None)
        if x.dtype.kind == "U":
            value = self.own("Value", self.CreateTensorAsOrtValue(self.allocator, x.shape, x.ndim, STRING))
            self.FillStringTensor(value, x.ravel().tolist(), x.size)
            return value
        element = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        return self.own("Value", self.CreateTensorWithDataAsOrtValue(self.cpu, x, x.nbytes, x.shape, x.ndim, element))

    def shape(self, info):
        """The element type, and the dimensions with a name in place of each that has one."""
        rank = self.GetDimensionsCount(info)
        sizes, names = np.zeros(rank, np.int64), (c.c_char_p * rank)()
        self.GetDimensions(info, sizes, rank)
        self.GetSymbolicDimensions(info, names, rank)
        return self.GetTensorElementType(info), [
            plain(name) or int(size) for name, size in zip(names, sizes, strict=True)
        ]

    def declared(self, type_info):
        return self.shape(self.CastTypeInfoToTensorInfo(self.own("TypeInfo", type_info)))

    def array(self, value):
        """A view of the numbers."""
        info = self.GetTensorTypeAndShape(value)
        element, shape = self.shape(info)
        self.ReleaseTensorTypeAndShapeInfo(info)
        size = self.GetTensorSizeInBytes(value)
        memory = (c.c_char * size).from_address(self.GetTensorMutableData(value)) if size else bytearray()
        return np.frombuffer(memory, onnx.helper.tensor_dtype_to_np_dtype(element)).reshape(shape)

    def texts(self, value, count):
        buffer, offsets = c.create_string_buffer(self.GetStringTensorDataLength(value)), (c.c_size_t * count)()
        self.GetStringTensorContent(value, buffer, len(buffer), offsets, count)
        return [buffer.raw[a:b].decode() for a, b in zip(offsets, [*offsets[1:], len(buffer)], strict=True)]

    def sized_text(self, function, *arguments):
        """For the slots that first tell a size and then fill a buffer."""
        size = c.c_size_t()
        function(*arguments, None, size)
        buffer = c.create_string_buffer(size.value)
        function(*arguments, buffer, size)
        assert size.value == len(buffer.value) + 1
        return buffer.value.decode()

    def pairs(self, handle):
        keys, values, count = self.GetKeyValuePairs(handle)
        return dict(zip(items(keys, count, c.c_char_p), items(values, count, c.c_char_p), strict=True))

    def run_values(self, session, feed, outputs=("y",), options=None):
        results = (Pointer * len(outputs))()
        self.Run(
            session,
            options,
            list(feed),
            [self.value(x) for x in feed.values()],
            len(feed),
            outputs,
            len(outputs),
            results,
        )
        return [self.own("Value", value) for value in results]

    def run(self, session, feed, output="y", options=None):
        return self.array(self.run_values(session, feed, [output], options)[0]).tolist()


def parse(graph, functions=""):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "own": 3]> test {graph} {functions}')


NEGATE = parse("(float[n] x) => (float[n] y) { y = Neg(x) }")
