"""From Python's objects to the engine's values. Plain NumPy arrays do not come this way."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ortolan._elements import STRING, Array, Element, element_of
from ortolan._enums import Kind
from ortolan._native import Value
from ortolan._ports import Declared
from ortolan.errors import InvalidArgument


def dense(array: Array) -> Array:
    """The same array if its layout allows."""
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.require(array, native, ["C", "A", "E"])


def from_array(array: Array) -> Value:
    element = element_of(array.dtype)
    if element is STRING:
        return Value.strings(array.shape, array.ravel().tolist())
    stored = element.packed(array) if element.bits < 8 else dense(array)
    return Value.over_memory(stored.ctypes.data, stored.nbytes, array.shape, element.number, stored)


def typed_array(given: Any, element: Element) -> Array:
    """An array keeps its type. Python's numbers take that of the input, unless they would change."""
    if isinstance(given, np.ndarray | np.generic):
        return np.asarray(given)
    if hasattr(given, "__dlpack__"):
        return np.from_dlpack(given)
    if element is STRING:
        return np.asarray(given, object)
    found = np.asarray(given)
    if found.dtype.kind not in "biufc" or (found.dtype.kind == "c" and element.dtype.kind != "c"):
        raise InvalidArgument(f"it must hold numbers of the type {element.name}, but holds {found.dtype}")
    with np.errstate(invalid="ignore"):
        typed = found.astype(element.dtype)
    if "float" not in element.numpy_name and element.dtype.kind != "c" and not np.array_equal(typed, found):
        raise InvalidArgument(f"the type {element.name} cannot hold its numbers")
    return typed


def to_value(given: Any, declared: Declared) -> Value:
    if value := getattr(given, "_ortvalue", None):
        assert isinstance(value, Value)
        return value
    inner = declared.inner
    if inner is None or isinstance(given, np.ndarray):
        return from_array(typed_array(given, declared.element))
    if declared.kind == Kind.OPTIONAL:
        return to_value(given, inner)
    if declared.kind == Kind.MAP and isinstance(given, list) and len(given) == 1:
        given = given[0]  # converters' examples pass a map as a batch of one
    if declared.kind == Kind.MAP and isinstance(given, Mapping):
        parts = typed_array(list(given), declared.element), typed_array(list(given.values()), inner.element)
        return Value.container([from_array(part) for part in parts], True)
    if declared.kind == Kind.SEQUENCE and isinstance(given, list | tuple):
        return Value.container([to_value(item, inner) for item in given], False)
    raise InvalidArgument(f"it must be a {declared}, but is a {type(given).__name__}")
