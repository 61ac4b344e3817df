"""Answers imports of onnxruntime with Ortolan. It may load while Python starts, so it imports little."""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

SWITCH = "ORTOLAN_AS_ONNXRUNTIME"
EXTENSION = "onnxruntime.capi.onnxruntime_pybind11_state"
ENGINE = {
    "onnxruntime",
    "onnxruntime.capi",
    "onnxruntime.capi._pybind_state",
    "onnxruntime.capi.onnxruntime_inference_collection",
    EXTENSION,
}
# For the parts of ONNX Runtime's tools that packages import just to run a model.
SUBSTITUTES = os.path.join(os.path.dirname(__file__), "substitutes")


class Redirect:
    """The tools of an installed ONNX Runtime stay where they are, and then run their models on Ortolan too."""

    def __init__(self) -> None:
        self.extension = sys.modules.get(EXTENSION)

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in ENGINE:
            return None
        spec = ModuleSpec(name, self, origin=__file__)  # type: ignore[arg-type]
        spec.loader_state = real = PathFinder.find_spec(name, path)
        spec.has_location = True
        if name.count(".") < 2:
            spec.submodule_search_locations = list((real and real.submodule_search_locations) or [SUBSTITUTES])
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        import ortolan

        vars(module).update({name: getattr(ortolan, name) for name in ortolan.__all__}, __version__=ortolan.__version__)
        if module.__name__ == "onnxruntime":
            __import__("onnxruntime.capi._pybind_state")
            __import__("onnxruntime.capi.onnxruntime_inference_collection")
            __import__(EXTENSION)
        elif module.__name__ != "onnxruntime.capi":
            vars(module).update({kind.__name__: kind for kind in ortolan.errors.Error.by_code.values()})
            vars(module).update(Session=ortolan.InferenceSession, __getattr__=self.tool_function)

    def tool_function(self, name: str) -> Any:
        """The quantizers have kernels in ONNX Runtime's extension. Its sessions stay out of reach."""
        spec = name.startswith("quantize_") and sys.modules[EXTENSION].__spec__
        if not spec or not spec.loader_state:
            raise AttributeError(f"Ortolan stands in for onnxruntime, and has no {name!r}")
        if self.extension is None:
            from importlib.util import module_from_spec

            ours = sys.modules.pop(EXTENSION)
            try:
                self.extension = module_from_spec(spec.loader_state)
                spec.loader_state.loader.exec_module(self.extension)
            finally:
                sys.modules[EXTENSION] = ours
        return getattr(self.extension, name)

    def find_distributions(self, context: Any) -> Iterator[Any]:
        """Packages ask for the version of onnxruntime before they import it."""
        if (context.name or "").lower() == "onnxruntime" and not any(PathFinder.find_distributions(context)):
            from _ortolan_redirect.distribution import StandIn

            yield StandIn()


def install() -> None:
    os.environ[SWITCH] = "1"
    if any(isinstance(finder, Redirect) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, Redirect())
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]
