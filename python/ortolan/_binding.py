from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ortolan._convert import from_array
from ortolan._elements import Array
from ortolan._native import Binding, Value
from ortolan._providers import memory_named
from ortolan._value import OrtValue, over_address

if TYPE_CHECKING:
    from ortolan._session import InferenceSession


class IOBinding:
    """Inputs and outputs that stay in place from run to run. Memory that is given by its address must outlive that."""

    def __init__(self, session: "InferenceSession") -> None:
        self._iobinding = Binding(session)
        # These keep alive what the values borrow.
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, Value | None] = {}

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._iobinding.bind_input(name, ortvalue._ortvalue)
        self._inputs[name] = ortvalue._ortvalue

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.bind_ortvalue_input(name, OrtValue(from_array(np.asarray(arr_on_cpu))))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        device = memory_named(device_type, device_id)
        self.bind_ortvalue_input(name, OrtValue(over_address(buffer_ptr, shape, element_type, None, device)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._iobinding.bind_output(name, ortvalue._ortvalue)
        self._outputs[name] = ortvalue._ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without an address, each run allocates the output."""
        device = memory_named(device_type, device_id)
        if buffer_ptr is None:
            self._iobinding.bind_new_output(name, device)
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("an output with a buffer_ptr also needs an element_type and a shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(over_address(buffer_ptr, shape, element_type, None, device)))

    def get_outputs(self) -> list[OrtValue]:
        pairs = zip(self._outputs.values(), self._iobinding.outputs(), strict=True)
        return [OrtValue(given or made) for given, made in pairs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        outputs = (value.to_python() for value in self._iobinding.outputs())
        return [output.copy() if isinstance(output, np.ndarray) else output for output in outputs]

    def clear_binding_inputs(self) -> None:
        self._iobinding.clear_inputs()
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._iobinding.clear_outputs()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Returns at once: a run copies its inputs itself."""

    def synchronize_outputs(self) -> None:
        """Returns at once: outputs are complete when a run returns."""
