"""Element types, between ONNX's names and numbers, the C API's numbers and NumPy's types."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ortolan.errors import InvalidArgument

Array = NDArray[Any]


@dataclass(frozen=True)
class Element:
    number: int  # in the C API
    name: str
    numpy_name: str
    bits: int = 8  # if under 8

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.number <= LAST_OF_NUMPY:
            return np.dtype(self.numpy_name)
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, self.numpy_name)
        return np.dtype(scalar)

    @property
    def onnx_number(self) -> int:
        return {24: 25, 25: 26, 26: 24}.get(self.number, self.number)

    def byte_count(self, count: int) -> int:
        return -(-count * self.dtype.itemsize * self.bits // 8)

    def packed(self, array: Array) -> Array:
        """NumPy gives each element a byte at least, and the C API does not."""
        fields = np.zeros(self.byte_count(array.size) * 8 // self.bits, dtype=np.uint8)
        fields[: array.size] = array.ravel().view(np.uint8) & (1 << self.bits) - 1
        shifted = fields.reshape(-1, 8 // self.bits) << np.arange(0, 8, self.bits, dtype=np.uint8)
        return np.asarray(np.bitwise_or.reduce(shifted, axis=1))

    def unpacked(self, stored: Array, count: int) -> Array:
        if self.bits < 8:
            stored = (stored[:, None] >> np.arange(0, 8, self.bits, dtype=np.uint8) & (1 << self.bits) - 1).ravel()[
                :count
            ]
        return stored.view(self.dtype)


LAST_OF_NUMPY = 15
_NAMES = """undefined:void float:float32 uint8 int8 uint16 int16 int32 int64 string:object bool float16 double:float64
    uint32 uint64 complex64 complex128 bfloat16 float8e4m3fn:float8_e4m3fn float8e4m3fnuz:float8_e4m3fnuz
    float8e5m2:float8_e5m2 float8e5m2fnuz:float8_e5m2fnuz uint4 int4 float4e2m1:float4_e2m1fn uint2 int2
    float8e8m0:float8_e8m0fnu"""
ELEMENTS = [
    Element(number, names.split(":")[0], names.split(":")[-1], {21: 4, 22: 4, 23: 4, 24: 2, 25: 2}.get(number, 8))
    for number, names in enumerate(_NAMES.split())
]
STRING = ELEMENTS[8]


@cache
def element_of(kind: Any) -> Element:
    """From anything that NumPy takes for a type, or from a number of onnx.TensorProto."""
    for element in ELEMENTS[1:]:
        if element.onnx_number == kind if isinstance(kind, int) else element.numpy_name == np.dtype(kind).name:
            return element
    if not isinstance(kind, int) and np.dtype(kind).kind in "UST":
        return STRING
    raise InvalidArgument(f"ONNX has no element type {kind}")
