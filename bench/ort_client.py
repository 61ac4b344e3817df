"""A small ctypes client for any library that exports OrtGetApiBase, so that two engines get the very same calls."""

import ctypes as c
import importlib.util
import math
import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
API_VERSION = 24
ROOT = Path(__file__).parents[1]
_FIRST_TABLE = (ROOT / "include/ortolan/abi_slots.def").read_text().split("#endif")[0]
SLOTS = {name: slot for slot, name in enumerate(re.findall(r"^ORTOLAN_SLOT\([^,]+, (\w+),", _FIRST_TABLE, re.M))}

TENSOR, SEQUENCE, MAP = 1, 2, 3
# The C API numbers three element types differently from model files.
API_TYPE = {24: 26, 25: 24, 26: 25}
FILE_TYPE = {api: file for file, api in API_TYPE.items()}

Array = NDArray[Any]
Feed = Mapping[str, Array]
Pointer = c.c_void_p


class OrtError(Exception):
    """An error status: the engine refused, and the process lives."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


def installed_peer() -> Path:
    spec = importlib.util.find_spec("onnxruntime")
    assert spec and spec.origin
    return next(Path(spec.origin).parent.glob("capi/libonnxruntime.so.*"))


def c_array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


class Runtime:
    def __init__(self, library: Path) -> None:
        base = c.CDLL(str(library)).OrtGetApiBase
        base.restype = c.POINTER(Pointer)
        self.table = c.CFUNCTYPE(c.POINTER(Pointer), c.c_uint32)(base()[0])(API_VERSION)
        self.env = self.get("CreateEnv", 4, b"client")
        self.allocator = self.get("GetAllocatorWithDefaultOptions")

    def address(self, name: str) -> int:
        return int(self.table[SLOTS[name]])

    def raw(self, name: str, *args: Any, returns: Any = Pointer) -> Any:
        return c.CFUNCTYPE(returns)(self.address(name))(*(c.c_int64(a) if isinstance(a, int) else a for a in args))

    def check(self, status: int | None) -> None:
        if status:
            message = self.raw("GetErrorMessage", Pointer(status), returns=c.c_char_p).decode(errors="replace")
            code = self.raw("GetErrorCode", Pointer(status), returns=c.c_int)
            self.raw("ReleaseStatus", Pointer(status))
            raise OrtError(message, code)

    def call(self, name: str, *args: Any) -> None:
        self.check(self.raw(name, *args))

    def get(self, name: str, *args: Any, out: Any = Pointer) -> Any:
        result = out()
        self.call(name, *args, c.byref(result))
        return result if out is Pointer else result.value

    def to_value(self, x: Any) -> Any:
        """A list is a sequence, and a dict a map."""
        if isinstance(x, list | dict):
            items = x if isinstance(x, list) else [np.array(list(x)), np.array(list(x.values()))]
            parts = [self.to_value(item) for item in items]
            try:
                return self.get("CreateValue", c_array(Pointer, parts), len(parts), SEQUENCE if items is x else MAP)
            finally:
                for part in parts:
                    self.raw("ReleaseValue", part)
        tensor = numpy_helper.from_array(np.asarray(x))
        element = API_TYPE.get(tensor.data_type, tensor.data_type)
        value = self.get(
            "CreateTensorAsOrtValue", self.allocator, c_array(c.c_int64, tensor.dims), len(tensor.dims), element
        )
        if element == TensorProto.STRING:
            self.call("FillStringTensor", value, c_array(c.c_char_p, tensor.string_data), len(tensor.string_data))
        elif data := tensor.raw_data:
            c.memmove(self.get("GetTensorMutableData", value), data, len(data))
        return value

    def from_value(self, value: Any) -> Any:
        """An optional without a value is None."""
        if not value or not self.get("HasValue", value, out=c.c_int):
            return None
        if (kind := self.get("GetValueType", value, out=c.c_int)) == TENSOR:
            return self._array_from(value)
        items = []
        for index in range(self.get("GetValueCount", value, out=c.c_size_t)):
            part = self.get("GetValue", value, index, self.allocator)
            items.append(self.from_value(part))
            self.raw("ReleaseValue", part)
        return dict(zip(items[0].tolist(), items[1].tolist(), strict=True)) if kind == MAP else items

    def _array_from(self, value: Any) -> Array:
        info = self.get("GetTensorTypeAndShape", value)
        dims = c_array(c.c_int64, [0] * self.get("GetDimensionsCount", info, out=c.c_size_t))
        self.call("GetDimensions", info, dims, len(dims))
        element = self.get("GetTensorElementType", info, out=c.c_int)
        self.raw("ReleaseTensorTypeAndShapeInfo", info)
        tensor = TensorProto(data_type=FILE_TYPE.get(element, element), dims=dims)
        if element == TensorProto.STRING:
            return np.array([self._string_at(value, i) for i in range(math.prod(dims))], object).reshape(tuple(dims))
        if 0 in dims:
            return np.zeros(tuple(dims), helper.tensor_dtype_to_np_dtype(tensor.data_type))
        size = self.get("GetTensorSizeInBytes", value, out=c.c_size_t)
        tensor.raw_data = c.string_at(self.get("GetTensorMutableData", value), size)
        return np.array(numpy_helper.to_array(tensor))

    def _string_at(self, value: Any, index: int) -> str:
        size = self.get("GetStringTensorElementLength", value, index, out=c.c_size_t)
        buffer = c.create_string_buffer(size)
        self.call("GetStringTensorElement", value, size, index, buffer)
        return buffer.raw.decode()


class Session:
    def __init__(
        self,
        runtime: Runtime,
        model: bytes | Path,
        threads: int = 1,
        optimize: bool = True,
        profile: Path | None = None,
        operator_library: Path | None = None,
    ) -> None:
        self.runtime = rt = runtime
        self.handle = None
        options = rt.get("CreateSessionOptions")
        try:
            rt.call("SetIntraOpNumThreads", options, threads)
            rt.call("SetSessionGraphOptimizationLevel", options, 99 if optimize else 0)
            if profile:
                rt.call("EnableProfiling", options, os.fsencode(profile))
            if operator_library:
                rt.call("RegisterCustomOpsLibrary_V2", options, os.fsencode(operator_library))
            if isinstance(model, bytes):
                self.handle = rt.get("CreateSessionFromArray", rt.env, model, len(model), options)
            else:
                self.handle = rt.get("CreateSession", rt.env, os.fsencode(model), options)
        finally:
            rt.raw("ReleaseSessionOptions", options)
        self.inputs, self.outputs = self._names("Input"), self._names("Output")

    def __del__(self) -> None:
        if self.handle:
            self.runtime.raw("ReleaseSession", self.handle)

    def _text(self, slot: str, *args: Any) -> str:
        text = self.runtime.get(slot, self.handle, *args, self.runtime.allocator)
        decoded = c.string_at(text).decode()
        self.runtime.call("AllocatorFree", self.runtime.allocator, text)
        return decoded

    def _names(self, side: str) -> list[str]:
        count = self.runtime.get(f"SessionGet{side}Count", self.handle, out=c.c_size_t)
        return [self._text(f"SessionGet{side}Name", i) for i in range(count)]

    def end_profiling(self) -> Path:
        return Path(self._text("SessionEndProfiling"))

    def arguments(self, feed: Feed) -> tuple[Any, ...]:
        """The arguments of OrtApi::Run after the session and the run options."""
        return (
            c_array(c.c_char_p, [name.encode() for name in feed]),
            c_array(Pointer, [self.runtime.to_value(x) for x in feed.values()]),
            c.c_size_t(len(feed)),
            c_array(c.c_char_p, [name.encode() for name in self.outputs]),
            c.c_size_t(len(self.outputs)),
            c_array(Pointer, [None] * len(self.outputs)),
        )

    def run(self, feed: Feed) -> list[Array]:
        arguments = self.arguments(feed)
        try:
            self.runtime.call("Run", self.handle, None, *arguments)
            return [self.runtime.from_value(Pointer(value)) for value in arguments[-1]]
        finally:
            for value in (*arguments[1], *arguments[-1]):
                self.runtime.raw("ReleaseValue", Pointer(value))


class RunLoop:
    """Runs a session from compiled code, so that Python's own cost stays out of the time."""

    def __init__(self, session: Session, feeds: Sequence[Feed]) -> None:
        self.session, self.calls = session, [session.arguments(feed) for feed in feeds]
        words = [x.value if isinstance(x, c.c_size_t) else c.addressof(x) for call in self.calls for x in call]
        self.words = c_array(c.c_size_t, words)
        self.loop = c.CDLL(str(ROOT / "build/lib/librun_loop.so")).run_loop
        self.loop.restype = Pointer

    def __del__(self) -> None:
        for call in self.calls:
            for value in call[1]:
                self.session.runtime.raw("ReleaseValue", Pointer(value))

    def seconds(self, passes: int) -> float:
        """For that many passes over all feeds."""
        runtime, start = self.session.runtime, time.perf_counter()
        runtime.check(self.loop(runtime.table, self.session.handle, self.words, len(self.calls), passes))
        return time.perf_counter() - start


def as_array(output: Any) -> Array:
    """The maps of a ZipMap become rows."""
    return np.array([[row[key] for key in sorted(row)] for row in output]) if isinstance(output, list) else output


def relative_error(got: Array, wanted: Array) -> float:
    """In the L2 norm. Infinite if the shapes differ or if either holds a NaN."""
    if got.shape != wanted.shape:
        return float("inf")
    a, b = got.astype(np.float64), wanted.astype(np.float64)
    return float(np.nan_to_num(np.linalg.norm(a - b) / max(float(np.linalg.norm(b)), 1e-30), nan=np.inf))
