"""What the engine raises, under ONNX Runtime's names."""

from typing import ClassVar


class Error(Exception):
    """The base of the others."""

    by_code: ClassVar[dict[int, type["Error"]]] = {}
    label: ClassVar[str] = "FAIL"

    def __init_subclass__(cls, code: int | None = None, label: str = "FAIL") -> None:
        if code is not None:
            Error.by_code[code], cls.label = cls, label


class Fail(Error, code=1, label="FAIL"): ...


class InvalidArgument(Error, code=2, label="INVALID_ARGUMENT"): ...


class NoSuchFile(Error, code=3, label="NO_SUCHFILE"): ...


class NoModel(Error, code=4, label="NO_MODEL"): ...


class EngineError(Error, code=5, label="ENGINE_ERROR"): ...


class RuntimeException(Error, code=6, label="RUNTIME_EXCEPTION"): ...


class InvalidProtobuf(Error, code=7, label="INVALID_PROTOBUF"): ...


class ModelLoaded(Error, code=8, label="MODEL_LOADED"): ...


class NotImplemented(Error, code=9, label="NOT_IMPLEMENTED"): ...


class InvalidGraph(Error, code=10, label="INVALID_GRAPH"): ...


class EPFail(Error, code=11, label="EP_FAIL"): ...


class ModelLoadCanceled(Error, code=12, label="MODEL_LOAD_CANCELED"): ...


class ModelRequiresCompilation(Error, code=13, label="MODEL_REQUIRES_COMPILATION"): ...


class NotFound(Error, code=14, label="NOT_FOUND"): ...
