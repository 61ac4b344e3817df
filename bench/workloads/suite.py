"""The speed suite: real architectures with seeded random weights."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from skl2onnx import to_onnx
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ort_client import Feed
from workloads.export import Maker, export, image_model, randint, randn, text_encoder, wrap


def bert(**config: int) -> Any:
    return transformers.BertModel(transformers.BertConfig(attn_implementation="eager", **config))


def minilm() -> Any:
    return bert(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)


def decoder(
    module: Any, path: Path, layers: int, kv_heads: int, head_size: int, pasts: range, new: int = 1
) -> list[Feed]:
    """Decoding steps, with the key/value cache as graph inputs and outputs."""

    def step(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        out = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return (out.logits, *(t for layer in out.past_key_values.layers for t in (layer.keys, layer.values)))

    names = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]

    def feed(new: int, past: int) -> Feed:
        return {
            "input_ids": randint(5, 30000, 1, new),
            "attention_mask": np.ones((1, past + new), np.int64),
            "position_ids": np.arange(past, past + new)[None],
            **{f"past.{name}": randn(1, kv_heads, past, head_size) for name in names},
        }

    axes = {
        "input_ids": {1: "new"},
        "attention_mask": {1: "total"},
        "position_ids": {1: "new"},
        **{f"past.{name}": {2: "past"} for name in names},
    }
    export(wrap(module, step), feed(3, 5), path, axes, ["logits", *(f"present.{name}" for name in names)])
    return [feed(new, past) for past in pasts]


def quantize_dynamic(path: Path) -> None:
    quantization.quantize_dynamic(path, path, weight_type=quantization.QuantType.QInt8)


def quantize_static(path: Path, feeds: list[Feed]) -> None:
    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        pending = iter(feeds)

        def get_next(self) -> Feed | None:
            return next(self.pending, None)

    quantization.quantize_static(path, path, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8)


def quantize_int4(path: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def tabular(estimator: Any, path: Path, rows: int, classes: int = 0) -> list[Feed]:
    if classes:
        x, y = make_classification(20000, 30, n_informative=15, n_classes=classes, random_state=0)
    else:
        x, y = make_regression(20000, 30, n_informative=15, noise=5, random_state=0)
    x = x.astype(np.float32)
    estimator.fit(x[:4000], y[:4000])
    path.write_bytes(to_onnx(estimator, x[:1], options={"zipmap": False} if classes else None).SerializeToString())
    return [{"X": x[4000 + i * rows :][:rows]} for i in range(min(64, 16000 // rows))]


def vision(name: str) -> Any:
    return torchvision.models.get_model(name)


def resnet50(path: Path) -> list[Feed]:
    return image_model(vision("resnet50"), path)


def resnet18_batch8(path: Path) -> list[Feed]:
    return image_model(vision("resnet18"), path, batch=8)


def resnet50_int8(path: Path) -> list[Feed]:
    feeds = resnet50(path)
    quantize_static(path, feeds)
    return feeds


def mobilenet_v2(path: Path) -> list[Feed]:
    return image_model(vision("mobilenet_v2"), path)


def efficientnet_b0(path: Path) -> list[Feed]:
    return image_model(vision("efficientnet_b0"), path)


def convnext_tiny(path: Path) -> list[Feed]:
    return image_model(vision("convnext_tiny"), path)


def minilm_query(path: Path) -> list[Feed]:
    return text_encoder(minilm(), path, [(1, length) for length in range(6, 22)])


def minilm_batch(path: Path) -> list[Feed]:
    return text_encoder(minilm(), path, [(8, 128)])


def minilm_int8(path: Path) -> list[Feed]:
    feeds = text_encoder(minilm(), path, [(1, 64), (1, 128), (1, 256)])
    quantize_dynamic(path)
    return feeds


def bert_base(path: Path) -> list[Feed]:
    return text_encoder(bert(), path, [(1, 128)])


def whisper_encoder(path: Path) -> list[Feed]:
    encoder = transformers.WhisperModel(transformers.WhisperConfig(attn_implementation="eager")).encoder
    feed = {"features": randn(1, 80, 3000)}
    export(wrap(encoder, lambda m, x: m(x).last_hidden_state), feed, path)
    return [feed]


def llama_decode(path: Path) -> list[Feed]:
    config = transformers.LlamaConfig(
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        vocab_size=49152,
        num_attention_heads=9,
        num_key_value_heads=3,
        attn_implementation="eager",
    )
    return decoder(transformers.LlamaForCausalLM(config), path, 30, 3, 64, range(256, 260))


def llama_decode_int4(path: Path) -> list[Feed]:
    feeds = llama_decode(path)
    quantize_int4(path)
    return feeds


def vocoder(path: Path) -> list[Feed]:
    module = transformers.SpeechT5HifiGan(
        transformers.SpeechT5HifiGanConfig(upsample_initial_channel=256, initializer_range=0.03)
    )
    feed = {"spectrogram": randn(1, 100, 80)}
    export(module, feed, path, {"spectrogram": {1: "frames"}})
    return [feed]


def lstm_stream(path: Path) -> list[Feed]:
    nn = torch.nn
    parts = nn.ModuleList(
        [
            nn.Sequential(nn.Conv1d(64, 128, 3, padding=1), nn.ReLU(), nn.Conv1d(128, 64, 3, 2, 1), nn.ReLU()),
            nn.LSTM(64, 128),
            nn.Linear(128, 1),
        ]
    )

    def step(m: Any, frames: Any, h: Any, c: Any) -> Any:
        y, (h, c) = m[1](m[0](frames).permute(2, 0, 1), (h, c))
        return m[2](y[-1]).sigmoid(), h, c

    feed = {"frames": randn(1, 64, 4), "h": randn(1, 1, 128), "c": randn(1, 1, 128)}
    export(wrap(parts, step), feed, path, outputs=("speech", "next_h", "next_c"))
    return [feed]


def forest() -> Any:
    return RandomForestClassifier(100, max_depth=12, random_state=0)


def forest_row(path: Path) -> list[Feed]:
    return tabular(forest(), path, rows=1, classes=3)


def boosting_batch(path: Path) -> list[Feed]:
    return tabular(
        GradientBoostingRegressor(n_estimators=300, max_depth=6, max_features=6, random_state=0), path, rows=4000
    )


def mlp_row(path: Path) -> list[Feed]:
    return tabular(
        make_pipeline(StandardScaler(), MLPClassifier((64, 32), max_iter=20, random_state=0)), path, rows=1, classes=3
    )


FLOAT: list[Maker] = [
    resnet50,
    resnet18_batch8,
    mobilenet_v2,
    efficientnet_b0,
    convnext_tiny,
    vocoder,
    minilm_query,
    minilm_batch,
    bert_base,
    whisper_encoder,
]
ALL: list[Maker] = [
    *FLOAT,
    resnet50_int8,
    minilm_int8,
    llama_decode,
    llama_decode_int4,
    lstm_stream,
    mlp_row,
    forest_row,
    boosting_batch,
]
