import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ortolan._convert import dense, from_array
from ortolan._elements import ELEMENTS, STRING, Array, element_of
from ortolan._enums import Kind
from ortolan._native import Value, empty_on
from ortolan._providers import memory_named
from ortolan.errors import InvalidArgument


def over_address(
    address: int, shape: Sequence[int], element_type: Any, lender: object = None, device: int = 0
) -> Value:
    element = element_of(element_type)
    return Value.over_memory(address, element.byte_count(math.prod(shape)), list(shape), element.number, lender, device)


def type_name(value: Value) -> str:
    if value.kind() == Kind.SEQUENCE:
        return f"seq({type_name(value.item(0)) if value.to_python() else ''})"
    if value.kind() == Kind.MAP:
        return f"map({ELEMENTS[value.item(0).element_type()].name},{type_name(value.item(1))})"
    return f"tensor({ELEMENTS[value.element_type()].name})"


class OrtValue:
    """A value in the engine's form. It shares memory with the array that it is made from, where the layout allows."""

    def __init__(self, ortvalue: Value) -> None:
        self._ortvalue = ortvalue

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        if device_type.lower() == "cpu":
            return cls(from_array(numpy_obj))
        value = cls.ortvalue_from_shape_and_type(numpy_obj.shape, numpy_obj.dtype, device_type, device_id, vendor_id)
        value.update_inplace(numpy_obj)
        return value

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bytes for elements of that type."""
        stored, element = dense(data), element_of(onnx_element_type)
        if element is STRING or stored.dtype.hasobject or stored.itemsize != element.dtype.itemsize:
            raise InvalidArgument(f"an array of {data.dtype} cannot stand for {element.name}")
        return cls(over_address(stored.ctypes.data, stored.shape, onnx_element_type, stored))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        return cls(
            empty_on(memory_named(device_type, device_id, vendor_id), list(shape), element_of(element_type).number)
        )

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(from_array(np.from_dlpack(data)))

    def __reduce__(self) -> tuple[Any, ...]:
        return OrtValue.ortvalue_from_numpy, (self.numpy(),)

    def numpy(self) -> Array:
        if not self.is_tensor():
            raise InvalidArgument("only a tensor can become an array")
        return np.asarray(self._ortvalue.to_python())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: "Array | OrtValue") -> None:
        (data._ortvalue if isinstance(data, OrtValue) else from_array(data)).copy_to(self._ortvalue)

    def data_ptr(self) -> int:
        return self._ortvalue.address()

    def device_name(self) -> str:
        return ["cpu", "gpu", "fpga", "npu"][self._ortvalue.device()]

    def shape(self) -> list[int]:
        return self._ortvalue.shape()

    def data_type(self) -> str:
        return type_name(self._ortvalue)

    def element_type(self) -> int:
        """As onnx.TensorProto numbers it."""
        return ELEMENTS[self._ortvalue.element_type()].onnx_number

    def tensor_size_in_bytes(self) -> int:
        return self._ortvalue.byte_count()

    def has_value(self) -> bool:
        return self._ortvalue.kind() != Kind.NONE

    def is_tensor(self) -> bool:
        return self._ortvalue.kind() == Kind.TENSOR

    def is_sparse_tensor(self) -> bool:
        return self._ortvalue.kind() == Kind.SPARSE_TENSOR

    def is_tensor_sequence(self) -> bool:
        return self._ortvalue.kind() == Kind.SEQUENCE and "map" not in self.data_type()


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    """The copies are complete on return."""
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
