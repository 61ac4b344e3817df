from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

import ortolan


class StandIn(Distribution):
    """The metadata of an onnxruntime that is not installed."""

    def read_text(self, filename: str) -> str | None:
        text = f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {ortolan.__version__}\nSummary: Ortolan\n"
        return text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(ortolan.__file__).parents[1].joinpath(path)
