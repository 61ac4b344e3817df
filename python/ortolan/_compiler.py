import os
from collections.abc import Callable

from ortolan import _native
from ortolan._enums import GraphOptimizationLevel
from ortolan._options import Path, SessionOptions


class ModelCompiler:
    """Lets the options' providers compile a model once, into one with EPContext nodes that loads sooner."""

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: Path | bytes,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: Path | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = 0,
        graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_DISABLE_ALL,
    ) -> None:
        self._options, self._source = sess_options, input_model_path_or_bytes
        self._embeds, self._flags = embed_compiled_data_into_model, int(flags)
        self._data_file = os.fspath(external_initializers_file_path or "")
        self._least_external = external_initializers_size_threshold

    def _compile(self, target: str) -> bytes:
        source = os.fsencode(self._source)
        settings = self._embeds, self._flags, self._data_file, self._least_external
        return _native.compile_model(
            self._options._to_native(), source, not isinstance(self._source, bytes), target, *settings
        )

    def compile_to_file(self, output_model_path: Path | None = None) -> None:
        if output_model_path is None:
            if isinstance(self._source, bytes):
                raise ValueError("a model from bytes needs an output_model_path")
            output_model_path = os.path.splitext(self._source)[0] + "_ctx.onnx"
        self._compile(os.fspath(output_model_path))

    def compile_to_bytes(self) -> bytes:
        return self._compile("")

    def compile_to_stream(self, write_function: Callable[[bytes], object]) -> None:
        write_function(self.compile_to_bytes())
