"""Classical, recurrent and quantized models beyond the suite's."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import torch
import torchvision
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from onnxruntime import quantization
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from ort_client import Array, Feed
from workloads.export import Maker, export, image_model, randn, wrap
from workloads.suite import quantize_static

FEATURES = 48


def table(classes: int, has_gaps: bool = False) -> tuple[Array, Array]:
    x, y = make_classification(30000, FEATURES, n_informative=25, n_classes=classes, random_state=1)
    x[:, 0] = np.floor(np.abs(x[:, 0] * 4 + y))
    gaps = has_gaps & (np.random.default_rng(1).random(x.shape) < 0.05)
    return np.where(gaps, np.nan, x).astype(np.float32), y


def batches(x: Array, rows: int) -> list[Feed]:
    return [{"X": x[i * rows :][:rows]} for i in range(min(64, 6000 // rows))]


def lightgbm_model(path: Path, rows: int) -> list[Feed]:
    """Unbalanced trees, with missing values and a categorical feature."""
    x, y = table(2, has_gaps=True)
    estimator = lightgbm.LGBMClassifier(n_estimators=400, num_leaves=63, verbose=-1).fit(x, y, categorical_feature=[0])
    estimator.booster_.save_model(path.with_name("lightgbm.txt"))
    inputs = [("X", FloatTensorType([None, FEATURES]))]
    onnxmltools.save_model(onnxmltools.convert_lightgbm(estimator, initial_types=inputs, zipmap=False), path)
    return batches(x, rows)


def xgboost_model(path: Path, rows: int) -> list[Feed]:
    x, y = table(4, has_gaps=True)
    estimator = xgboost.XGBClassifier(n_estimators=120, max_depth=7).fit(x, y)
    estimator.save_model(path.with_name("xgboost.json"))
    inputs = [("X", FloatTensorType([None, FEATURES]))]
    onnxmltools.save_model(onnxmltools.convert_xgboost(estimator, initial_types=inputs), path)
    return batches(x, rows)


def with_zipmap(estimator: Any, path: Path, rows: int) -> list[Feed]:
    x, y = table(4)
    path.write_bytes(to_onnx(estimator.fit(x[-2000:], y[-2000:]), x[:1]).SerializeToString())
    return batches(x, rows)


def lightgbm_row(path: Path) -> list[Feed]:
    return lightgbm_model(path, 1)


def lightgbm_batch(path: Path) -> list[Feed]:
    return lightgbm_model(path, 3000)


def xgboost_row(path: Path) -> list[Feed]:
    return xgboost_model(path, 1)


def xgboost_batch(path: Path) -> list[Feed]:
    return xgboost_model(path, 3000)


def svm_row(path: Path) -> list[Feed]:
    return with_zipmap(SVC(probability=True, random_state=0), path, 1)


def svm_batch(path: Path) -> list[Feed]:
    return with_zipmap(SVC(probability=True, random_state=0), path, 500)


def linear_row(path: Path) -> list[Feed]:
    return with_zipmap(LogisticRegression(), path, 1)


def linear_batch(path: Path) -> list[Feed]:
    return with_zipmap(LogisticRegression(), path, 3000)


def bidirectional_gru(path: Path) -> list[Feed]:
    tagger = torch.nn.ModuleList([torch.nn.GRU(100, 160, 2, bidirectional=True), torch.nn.Linear(320, 17)])
    axes = {"words": {0: "length", 1: "batch"}}
    export(wrap(tagger, lambda m, x: m[1](m[0](x)[0])), {"words": randn(9, 1, 100)}, path, axes)
    return [{"words": randn(length, batch, 100)} for length, batch in [(23, 1), (70, 1), (31, 8)]]


def mobilenet_static(path: Path) -> list[Feed]:
    feeds = image_model(torchvision.models.mobilenet_v2(), path)
    quantize_static(path, feeds)
    return feeds


def mobilenet_dynamic(path: Path) -> list[Feed]:
    feeds = image_model(torchvision.models.mobilenet_v2(), path)
    quantization.quantize_dynamic(path, path, weight_type=quantization.QuantType.QUInt8)
    return feeds + [{"image": randn(1, 3, 224, 224)} for _ in range(3)]


ALL: list[Maker] = [
    lightgbm_row,
    lightgbm_batch,
    xgboost_row,
    xgboost_batch,
    svm_row,
    svm_batch,
    linear_row,
    linear_batch,
    bidirectional_gru,
    mobilenet_static,
    mobilenet_dynamic,
]
