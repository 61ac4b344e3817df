"""Checks that each folder of src/ includes only those before it, and that programs use only the public API."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    "base",
    "kernels",
    "tensor",
    "graph",
    "ops",
    "onnx",
    "passes",
    "runtime",
    "session",
    "handles",
    "providers",
    "plugins",
    "capi",
    "images",
    "redirect",
]


def allowed_for(path: Path) -> list[str]:
    top, layer = path.parts[:2]
    if top != "src":
        return []
    if layer not in LAYERS:
        sys.exit(f"{path}: src/{layer} is not a layer; add it to {Path(__file__).name} and docs/architecture.md")
    return LAYERS[: LAYERS.index(layer) + 1]


def violations(root: Path) -> list[str]:
    found = []
    for file in sorted(f for folder in ("src", "include", "cli", "examples") for f in (root / folder).rglob("*")):
        if file.suffix not in (".h", ".hpp", ".cpp"):
            continue
        path = file.relative_to(root)
        for header in re.findall(r'^#include [<"](.+)[>"]', file.read_text(), re.M):
            folder = header.split("/")[0]
            is_simd = header.startswith(("hwy/", "kernels/simd/"))
            if (
                folder == ".."
                or (folder in LAYERS and folder not in allowed_for(path))
                or (is_simd and not path.is_relative_to("src/kernels/simd"))
            ):
                found.append(f"{path} must not include {header}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(ROOT)) or 0)
