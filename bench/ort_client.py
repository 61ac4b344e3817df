"""A small ctypes client for any library that exports OrtGetApiBase, so that two engines get the very same calls."""

import ctypes as c
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
API_VERSION = 24
ROOT = Path(__file__).parents[1]
_FIRST_TABLE = (ROOT / "include/ortolan/abi_slots.def").read_text().split("#endif")[0]
SLOTS = {name: slot for slot, name in enumerate(re.findall(r"^ORTOLAN_SLOT\([^,]+, (\w+),", _FIRST_TABLE, re.M))}

Array = NDArray[Any]
Feed = Mapping[str, Array]
Pointer = c.c_void_p


class OrtError(Exception):
    """An error status: the engine refused, and the process lives."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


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

    def to_value(self, x: Array) -> Any:
        element = helper.np_dtype_to_tensor_dtype(x.dtype)
        value = self.get("CreateTensorAsOrtValue", self.allocator, c_array(c.c_int64, x.shape), x.ndim, element)
        if x.size:
            c.memmove(self.get("GetTensorMutableData", value), x.tobytes(), x.nbytes)
        return value

    def from_value(self, value: Any) -> Array:
        info = self.get("GetTensorTypeAndShape", value)
        dims = c_array(c.c_int64, [0] * self.get("GetDimensionsCount", info, out=c.c_size_t))
        self.call("GetDimensions", info, dims, len(dims))
        x = np.empty(list(dims), helper.tensor_dtype_to_np_dtype(self.get("GetTensorElementType", info, out=c.c_int)))
        self.raw("ReleaseTensorTypeAndShapeInfo", info)
        if x.size:
            c.memmove(x.ctypes.data, self.get("GetTensorMutableData", value), x.nbytes)
        return x


class Session:
    def __init__(
        self,
        runtime: Runtime,
        model: bytes | Path,
        threads: int = 1,
        optimize: bool = True,
        profile: Path | None = None,
    ) -> None:
        self.runtime = rt = runtime
        self.handle = None
        options = rt.get("CreateSessionOptions")
        try:
            rt.call("SetIntraOpNumThreads", options, threads)
            rt.call("SetSessionGraphOptimizationLevel", options, 99 if optimize else 0)
            if profile:
                rt.call("EnableProfiling", options, os.fsencode(profile))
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
            c_array(Pointer, [self.runtime.to_value(np.asarray(x)) for x in feed.values()]),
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


def relative_error(got: Array, wanted: Array) -> float:
    """In the L2 norm. Infinite if the shapes differ or if either holds a NaN."""
    if got.shape != wanted.shape:
        return float("inf")
    a, b = got.astype(np.float64), wanted.astype(np.float64)
    return float(np.nan_to_num(np.linalg.norm(a - b) / max(float(np.linalg.norm(b)), 1e-30), nan=np.inf))
