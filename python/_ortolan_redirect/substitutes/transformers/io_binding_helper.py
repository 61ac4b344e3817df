from typing import Any

from ortolan import InferenceSession
from ortolan._elements import ELEMENTS


class TypeHelper:
    """Types are written as in NodeArg, such as "tensor(float)"."""

    @staticmethod
    def get_input_type(session: InferenceSession, name: str) -> str:
        return {port.name: port.type for port in session.get_inputs()}[name]

    @staticmethod
    def get_output_type(session: InferenceSession, name: str) -> str:
        return {port.name: port.type for port in session.get_outputs()}[name]

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return next(element for element in ELEMENTS if ort_type == f"tensor({element.name})").dtype.type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        return getattr(torch, TypeHelper.ort_type_to_numpy_type(ort_type).__name__)

    @staticmethod
    def get_io_numpy_type_map(session: InferenceSession) -> dict[str, Any]:
        ports = session.get_inputs() + session.get_outputs()
        return {port.name: TypeHelper.ort_type_to_numpy_type(port.type) for port in ports}
