"""Architectures that nothing was tuned on, at odd sizes and from both of PyTorch's exporters."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers
from torch import nn

from ort_client import Feed
from workloads.export import Maker, export, image_model, randint, randn, text_encoder, tokens, wrap


def unet(path: Path) -> list[Feed]:
    def block(a: int, b: int) -> Any:
        return nn.Sequential(
            *(m for c in (a, b) for m in (nn.Conv2d(c, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU()))
        )

    widths = [32, 64, 128, 256, 512]
    steps = list(pairwise(widths))
    parts = nn.ModuleDict(
        {
            "down": nn.ModuleList(block(a, b) for a, b in [(3, widths[0]), *steps]),
            "up": nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in reversed(steps)),
            "merge": nn.ModuleList(block(b, a) for a, b in reversed(steps)),
            "head": nn.Conv2d(widths[0], 3, 1),
        }
    )

    def forward(m: Any, x: Any) -> Any:
        skips = [m.down[0](x)]
        for down in m.down[1:]:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(m.up, m.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return m.head(x)

    return image_model(wrap(parts, forward), path, (208, 304))


def fcos_detector(path: Path) -> list[Feed]:
    """The backbone, feature pyramid and heads, without the selection of boxes."""
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=nn.BatchNorm2d, returned_layers=[2, 3, 4]
    )
    model = wrap(
        detection.FCOS(
            backbone, 80, anchor_generator=detection.anchor_utils.AnchorGenerator(((8,),) * 4, ((1.0,),) * 4)
        ),
        lambda m, x: tuple(m.head(list(m.backbone(x).values())).values()),
    )
    return image_model(model, path, (300, 404), outputs=("classes", "boxes", "centres"))


def vit_small(path: Path) -> list[Feed]:
    config = transformers.ViTConfig(
        hidden_size=384, num_attention_heads=6, intermediate_size=1536, attn_implementation="sdpa"
    )
    return image_model(
        wrap(transformers.ViTModel(config), lambda m, x: m(x).last_hidden_state), path, batch=3, dynamo=True
    )


def t5_small(path: Path) -> list[Feed]:
    def feed(source: int, target: int) -> Feed:
        return {**tokens(2, source), "decoder_ids": randint(5, 30000, 2, target)}

    model = wrap(
        transformers.T5Model(transformers.T5Config(use_cache=False, attn_implementation="eager")),
        lambda m, ids, mask, target: m(input_ids=ids, attention_mask=mask, decoder_input_ids=target).last_hidden_state,
    )
    axes = {"input_ids": {1: "source"}, "attention_mask": {1: "source"}, "decoder_ids": {1: "target"}}
    export(model, feed(11, 7), path, axes, dynamo=True)
    return [feed(37, 19)]


def wav2vec2(path: Path) -> list[Feed]:
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=6, attn_implementation="sdpa"))
    feed = {"samples": randn(1, 43210)}
    export(wrap(model, lambda m, x: m(x).last_hidden_state), feed, path, {"samples": {1: "samples"}})
    return [feed]


def densenet121(path: Path) -> list[Feed]:
    return image_model(torchvision.models.densenet121(), path, (199, 231), batch=3, dynamo=True)


def mobilenet_v3(path: Path) -> list[Feed]:
    return image_model(torchvision.models.mobilenet_v3_large(), path, (257, 193), batch=2, dynamo=True)


def gpt2_prompt(path: Path) -> list[Feed]:
    model = transformers.GPT2Model(transformers.GPT2Config(n_layer=6, use_cache=False, attn_implementation="sdpa"))
    return text_encoder(model, path, [(1, 333)])


ALL: list[Maker] = [unet, fcos_detector, vit_small, t5_small, wav2vec2, densenet121, mobilenet_v3, gpt2_prompt]
