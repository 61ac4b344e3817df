"""What the native module asks of Python."""

import math
import signal
import threading

import numpy as np

from ortolan._elements import ELEMENTS, LAST_OF_NUMPY, Array
from ortolan._native import Value
from ortolan.errors import Error, Fail


def exception(code: int, message: str) -> Error:
    kind = Error.by_code.get(code, Fail)
    # Programs look for this prefix.
    return kind(f"[ONNXRuntimeError] : {code} : {kind.label} : {message}")


def special_array(value: Value) -> Array:
    """For a tensor on a device, or of a type from ml_dtypes."""
    element, shape = ELEMENTS[value.element_type()], value.shape()
    if value.device() != 0:
        on_device, value = value, Value.empty(shape, element.number)
        on_device.copy_to(value)
    if element.number <= LAST_OF_NUMPY:
        return np.asarray(value.to_python())
    size = value.byte_count()
    stored = Value.over_memory(value.address(), size, [size], 2, value).to_python()
    return element.unpacked(stored, math.prod(shape)).reshape(shape)


def interruptible_thread() -> int:
    """The thread in which Ctrl-C raises KeyboardInterrupt, or 0."""
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return (threading.main_thread().ident or 0) if is_default else 0
