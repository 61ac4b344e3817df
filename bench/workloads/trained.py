"""Trained models from Hugging Face, on real inputs."""

import shutil
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from sklearn.datasets import load_sample_image
from tokenizers import Tokenizer

from ort_client import Feed
from workloads.export import Maker

MINILM = "Xenova/all-MiniLM-L6-v2"
PASSAGE = (
    "The ortolan is a small bunting that breeds on dry farmland in Europe and winters south of the Sahara. "
    "It feeds on seeds and, while it has young, on beetles; its song is a short, slow and rather sad phrase."
)


def minilm_trained(path: Path) -> list[Feed]:
    """Xenova/all-MiniLM-L6-v2 as published: single sentences from 3 tokens to 512, and a padded batch."""
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), path)
    return sentences()


def sentences() -> list[Feed]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(512)
    words = PASSAGE.split() * 14
    batches = [[count] for count in (1, 2, 4, 7, 10, 13, 19, 27, 40, 61, 97, 170, len(words))] + [[3, 31, 9, 18, 1]]
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    encoded = [tokenizer.encode_batch([" ".join(words[:count]) for count in batch]) for batch in batches]
    return [
        {name: np.array([getattr(e, field) for e in batch], np.int64) for name, field in fields.items()}
        for batch in encoded
    ]


def resnet50_trained(path: Path) -> list[Feed]:
    """timm/resnet50.a1_in1k, on the two photographs that come with scikit-learn."""
    model = timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = [transform(Image.fromarray(load_sample_image(name)))[None] for name in ("china.jpg", "flower.jpg")]
    torch.onnx.export(model, (images[0],), path, input_names=["image"], output_names=["logits"], verbose=False)
    return [{"image": image.numpy()} for image in images]


ALL: list[Maker] = [minilm_trained, resnet50_trained]
