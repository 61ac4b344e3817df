"""Exporting PyTorch modules with seeded random weights that behave like trained ones."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ort_client import Array, Feed

Maker = Callable[[Path], list[Feed]]
Axes = dict[str, dict[int, str]]


def randn(*shape: int) -> Array:
    return np.asarray(torch.randn(shape).numpy())


def randint(low: int, high: int, *shape: int) -> Array:
    return np.asarray(torch.randint(low, high, shape).numpy())


def export(
    module: Any,
    feed: Feed,
    path: Path,
    dynamic: Axes | None = None,
    outputs: Sequence[str] = ("output",),
    dynamo: bool = False,
) -> None:
    # Fresh modules have all-zero biases, which exporters drop or merge; trained ones do not.
    # Their attention is also nearly uniform, which would hide a wrong mask.
    for name, parameter in module.named_parameters():
        if not parameter.requires_grad:  # trained already
            continue
        if not parameter.any() or parameter.dim() == 1:
            parameter.data += 0.02 * torch.randn_like(parameter)
        elif re.search(r"\.(query|key|value|[qkv]_proj|[qkv]_lin)\.", name) and parameter.shape[1] < 500:
            parameter.data *= 3
    arguments = tuple(torch.from_numpy(x) for x in feed.values())
    options: dict[str, Any] = {"opset_version": 17, "dynamic_axes": dynamic}
    if dynamo:
        shapes = tuple(dict.fromkeys((dynamic or {}).get(name, {}), torch.export.Dim.AUTO) for name in feed)
        options = {
            "dynamic_shapes": (shapes,) if hasattr(module, "inner") else shapes,
            "external_data": False,
            "verbose": False,
        }
    torch.onnx.export(
        module.eval(), arguments, path, dynamo=dynamo, input_names=list(feed), output_names=list(outputs), **options
    )


def wrap(module: Any, forward: Callable[..., Any]) -> Any:
    class Wrapped(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.inner = module

        def forward(self, *args: Any) -> Any:
            return forward(self.inner, *args)

    return Wrapped()


def image_model(
    module: Any,
    path: Path,
    size: tuple[int, int] = (224, 224),
    batch: int = 1,
    outputs: Sequence[str] = ("output",),
    dynamo: bool = False,
) -> list[Feed]:
    """Calibrates batch norms first, so that activations neither vanish nor explode."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.bias.data += 0.5  # as after training, a rounding error then no longer grows with depth
        if hasattr(layer, "bn3"):
            layer.bn3.weight.data *= 0.2
    with torch.no_grad():
        module.train()(torch.randn(4, 3, *size))
    feed = {"image": randn(batch, 3, *size)}
    export(module, feed, path, {"image": {0: "batch"}}, outputs, dynamo)
    return [feed]


def tokens(batch: int, length: int) -> Feed:
    mask = np.ones((batch, length), np.int64)
    for row in range(1, batch):
        mask[row, int(randint(length // 2, length + 1)) :] = 0
    return {"input_ids": randint(5, 30000, batch, length), "attention_mask": mask}


def text_encoder(module: Any, path: Path, shapes: Sequence[tuple[int, int]], dynamo: bool = False) -> list[Feed]:
    axes = {0: "batch", 1: "length"}
    encoder = wrap(module, lambda m, ids, mask: m(input_ids=ids, attention_mask=mask).last_hidden_state)
    export(encoder, tokens(2, 16), path, {"input_ids": axes, "attention_mask": axes, "output": axes}, dynamo=dynamo)
    return [tokens(*shape) for shape in shapes]
