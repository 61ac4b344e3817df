"""A trained language model."""

from pathlib import Path

import torch
import transformers

from ort_client import Feed
from workloads.export import Maker
from workloads.suite import decoder, quantize_int4
from workloads.trained import PASSAGE

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smollm(path: Path, pasts: range, new: int = 1, is_int4: bool = True) -> list[Feed]:
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32, attn_implementation="sdpa")
    config = model.config
    shape = config.num_hidden_layers, config.num_key_value_heads, config.head_dim
    feeds = [dict(feed) for feed in decoder(model.requires_grad_(False), path, *shape, pasts, new)]
    # With random caches, the least rounding would change the answer.
    text = transformers.AutoTokenizer.from_pretrained(SMOLLM)(PASSAGE * 60, return_tensors="pt")["input_ids"]
    layers = model(text[:, : pasts.stop], logits_to_keep=1).past_key_values.layers
    for past, feed in zip(pasts, feeds, strict=True):
        feed["input_ids"] = text[:, past : past + new].numpy()
        for index, layer in enumerate(layers):
            feed[f"past.{index}.key"] = layer.keys[:, :, :past].contiguous().numpy()
            feed[f"past.{index}.value"] = layer.values[:, :, :past].contiguous().numpy()
    if is_int4:
        quantize_int4(path)
    return [*feeds]


def smollm_float(path: Path) -> list[Feed]:
    return smollm(path, range(32, 36), is_int4=False)


def smollm_short(path: Path) -> list[Feed]:
    return smollm(path, range(32, 36))


def smollm_long(path: Path) -> list[Feed]:
    return smollm(path, range(2048, 2050))


def smollm_prompt(path: Path) -> list[Feed]:
    return smollm(path, range(1), new=200)


ALL: list[Maker] = [smollm_float, smollm_short, smollm_long, smollm_prompt]
