"""One large node for each case of the operator sweep, with awkward axes and broadcasts among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from ort_client import Array

RANDOM = np.random.default_rng(0)
# The operator, its inputs and its attributes. A list or a Fixed is a constant.
Case = tuple[str, list[Any], dict[str, Any]]
MATRIX, IMAGES, TOKENS = (512, 1024), (2, 64, 56, 56), (8, 128, 384)
NUMBERS: tuple[Any, ...] = (np.float32, np.float64, np.int32, np.int64)


@dataclass
class Fixed:
    array: Array


def f(*shape: int, dtype: Any = np.float32) -> Array:
    """Floats between 0.1 and 0.9, which every function takes, or integers from 1 to 89."""
    x = RANDOM.uniform(0.1, 0.9, shape)
    return np.asarray(x > 0.5 if dtype is np.bool_ else x if np.dtype(dtype).kind == "f" else x * 100).astype(dtype)


def weight(*shape: int, dtype: Any = np.float32) -> Fixed:
    return Fixed(f(*shape, dtype=dtype))


def below(bound: int, *shape: int) -> Array:
    return RANDOM.integers(bound, size=shape)


def case(op_type: str, *inputs: Any, **attributes: Any) -> Case:
    return op_type, list(inputs), attributes


def elementwise() -> Iterator[Case]:
    unary = (
        "Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity "
        "IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign "
        "Sqrt Tan Tanh ThresholdedRelu"
    )
    for name in unary.split():
        yield case(name, f(*MATRIX) if name in ("Log", "Sqrt") else 2 * f(*MATRIX) - 1)
    yield case("Acosh", f(*MATRIX) + 1)
    yield from (case(name, f(*MATRIX, dtype=np.float64)) for name in ("Abs", "Exp", "Log", "Sqrt", "Sigmoid", "Tanh"))
    for name in ("Add", "Mul", "Div", "Max", "Less", "Equal", "Pow"):
        yield from (case(name, f(*MATRIX, dtype=t), f(*MATRIX, dtype=t) % 4 + t(1)) for t in NUMBERS)
    for name in ("Sub", "Min", "Mean", "Sum", "PRelu", "Greater"):
        yield case(name, f(*MATRIX), f(*MATRIX))
    for left, right in [
        (IMAGES, (64, 1, 1)),
        (MATRIX, (1024,)),
        ((512, 1), (1024,)),
        ((200_000, 3), (3,)),
        ((200_000, 3), (200_000, 1)),
    ]:
        yield from (case(name, f(*left), f(*right)) for name in ("Add", "Less"))
    yield case("Add", f(*MATRIX, dtype=np.float16), f(*MATRIX, dtype=np.float16))
    yield case("Mod", f(*MATRIX, dtype=np.int64), f(*MATRIX, dtype=np.int64))
    yield from (case(name, f(*MATRIX, dtype=np.bool_), f(*MATRIX, dtype=np.bool_)) for name in ("And", "Xor"))
    yield case("Not", f(*MATRIX, dtype=np.bool_))
    yield from (case("BitwiseAnd", f(*MATRIX, dtype=t), f(*MATRIX, dtype=t)) for t in (np.uint8, np.int32))
    yield case("BitShift", f(*MATRIX, dtype=np.uint32), np.array(2, np.uint32), direction="LEFT")
    yield from (case("Clip", f(*MATRIX, dtype=t), Fixed(np.array(0, t)), Fixed(np.array(6, t))) for t in NUMBERS)
    yield from (
        case("Where", f(*MATRIX, dtype=np.bool_), f(*MATRIX, dtype=t), f(dtype=t)) for t in (np.float32, np.int64)
    )
    casts = {
        np.float32: "FLOAT16 INT64 INT32 UINT8 BOOL DOUBLE",
        np.int64: "FLOAT INT32 BOOL",
        np.uint8: "FLOAT",
        np.bool_: "FLOAT INT64",
        np.float16: "FLOAT",
    }
    for source, targets in casts.items():
        yield from (case("Cast", f(*MATRIX, dtype=source), to=getattr(TensorProto, to)) for to in targets.split())
    yield case("QuantizeLinear", f(*IMAGES), weight(), weight(dtype=np.uint8))
    yield case("QuantizeLinear", f(*IMAGES), weight(64), weight(64, dtype=np.uint8))
    yield case("DequantizeLinear", f(*IMAGES, dtype=np.uint8), weight(), weight(dtype=np.uint8))
    yield case("DequantizeLinear", f(*IMAGES, dtype=np.int8), weight(64), weight(64, dtype=np.int8))
    yield case("DynamicQuantizeLinear", f(*MATRIX), outputs=3)


def reductions() -> Iterator[Case]:
    for name in ("Sum", "Mean", "Max", "Prod", "L2", "LogSumExp"):
        yield from (case(f"Reduce{name}", f(*TOKENS) + 0.5, axes) for axes in ([2], [1], [0, 2]))
    yield from (case(name, f(*TOKENS, dtype=t), [2]) for name in ("ReduceSum", "ReduceMax") for t in NUMBERS[1:])
    yield from (case(name, f(200_000, 3), [axis]) for name in ("ReduceSum", "ReduceMax") for axis in (0, 1))
    for name in ("ArgMax", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
        yield from (case(name, f(*shape), axis=axis) for shape, axis in [(TOKENS, 2), (TOKENS, 1), ((200_000, 3), 1)])
    yield from (
        case("CumSum", f(*MATRIX, dtype=t), Fixed(np.array(axis))) for axis in (0, 1) for t in (np.float32, np.int64)
    )
    yield from (
        case("TopK", f(*shape), [k], outputs=2)
        for shape, k in [((8, 50_000), 5), ((8, 50_000), 1), ((1, 100_000), 5000), ((50_000, 8), 2)]
    )
    yield case("LayerNormalization", f(*TOKENS), weight(384), weight(384))
    yield case("InstanceNormalization", f(*IMAGES), weight(64), weight(64))
    yield case("BatchNormalization", f(*IMAGES), *(weight(64) for _ in range(4)))
    yield case("GroupNormalization", f(*IMAGES), weight(64), weight(64), num_groups=8)
    yield case("MeanVarianceNormalization", f(*IMAGES))
    yield case("LRN", f(*IMAGES), size=5)
    yield from (case(name, f(*IMAGES)) for name in ("GlobalAveragePool", "GlobalMaxPool"))
    yield case("NonZero", f(*MATRIX, dtype=np.bool_))
    yield case("Unique", below(1000, 50_000))


def movers() -> Iterator[Case]:
    for shape, order in [
        (MATRIX, [1, 0]),
        (IMAGES, [0, 2, 3, 1]),
        ((1, 480, 640, 3), [0, 3, 1, 2]),
        ((1, 3, 480, 640), [0, 2, 3, 1]),
        ((8, 128, 12, 32), [0, 2, 1, 3]),
    ]:
        yield from (case("Transpose", f(*shape, dtype=t), perm=order) for t in (np.float32, np.uint8, np.int64))
    yield from (case("Concat", f(*shape), f(*shape), axis=1) for shape in (IMAGES, (200_000, 1), (50_000, 4)))
    yield from (case("Split", f(*shape), axis=1, num_outputs=2, outputs=2) for shape in (IMAGES, (200_000, 2)))
    yield from (
        case("Slice", f(*IMAGES), [start], [end], [3], [step])
        for start, end, step in [(1, 50, 1), (0, 56, 2), (-1, -99, -1)]
    )
    yield case("Reshape", f(*IMAGES), [-1])
    yield from (case("Expand", f(*shape), list(MATRIX)) for shape in [(512, 1), (1024,)])
    yield from (case("Tile", f(256, 256), repeats) for repeats in ([8, 1], [1, 8]))
    yield from (case("Pad", f(*IMAGES), [0, 0, 2, 2] * 2, mode=mode) for mode in ("constant", "reflect", "edge"))
    yield case("Gather", weight(30_000, 384), below(30_000, 8, 128))
    yield case("Gather", f(*MATRIX), below(1024, 500), axis=1)
    yield case("Gather", f(100_000), below(100_000, 200_000))
    yield from (case("GatherElements", f(*MATRIX), below(512, *MATRIX), axis=axis) for axis in (0, 1))
    yield case("GatherND", f(*MATRIX), below(512, 100_000, 2))
    yield case("ScatterElements", f(*MATRIX), below(1024, 512, 256), f(512, 256), axis=1, reduction="add")
    yield case("ScatterND", f(*MATRIX), RANDOM.permutation(512)[:256, None], f(256, 1024))
    yield case("ScatterND", f(*MATRIX), below(512, 50_000, 2), f(50_000), reduction="add")
    yield case("Compress", f(*MATRIX), f(512, dtype=np.bool_), axis=0)
    yield case("Compress", f(500_000), f(500_000, dtype=np.bool_))
    yield case("OneHot", below(500, 1000), Fixed(np.array(500)), Fixed(np.array([0, 1], np.float32)))
    yield from (case(name, f(*IMAGES), blocksize=2) for name in ("DepthToSpace", "SpaceToDepth"))
    yield case("Trilu", f(*MATRIX))
    yield case("ReverseSequence", f(*TOKENS), below(9, 128))
    yield case("EyeLike", f(*MATRIX))
    yield case("ConstantOfShape", np.array(MATRIX))
    yield from (case("Range", *(np.array(n, t) for n in (0, 500_000, 1))) for t in (np.float32, np.int64))
    yield from (case(name, f(*MATRIX)) for name in ("RandomNormalLike", "RandomUniformLike"))


def images_and_signals() -> Iterator[Case]:
    for mode in ("nearest", "linear", "cubic"):
        yield case("Resize", f(*IMAGES), None, Fixed(np.array([1, 1, 2, 2], np.float32)), mode=mode)
        yield case("Resize", f(1, 3, 480, 640), None, None, [1, 3, 224, 224], mode=mode)
    yield case("Resize", f(1, 480, 640, 3, dtype=np.uint8), None, None, [1, 224, 224, 3], mode="linear")
    for name in ("MaxPool", "AveragePool", "LpPool"):
        yield case(name, f(*IMAGES), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        yield case(name, f(2, 64, 4000), kernel_shape=[2], strides=[2])
    yield case("MaxPool", f(*IMAGES), kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield case("GridSample", f(*IMAGES), f(2, 56, 56, 2))
    yield case("AffineGrid", f(4, 2, 3), [4, 1, 256, 256])
    yield case(
        "RoiAlign",
        f(*IMAGES),
        np.sort(f(50, 2, 2) * 56, 1).reshape(50, 4),
        below(2, 50),
        output_height=7,
        output_width=7,
        sampling_ratio=2,
    )
    yield case("NonMaxSuppression", f(1, 5000, 4), f(1, 4, 5000), [200], Fixed(np.array([0.5], np.float32)))
    yield case("Col2Im", f(1, 16 * 9, 54 * 54), [56, 56], [3, 3])
    yield case("Conv", f(*IMAGES), weight(64, 64, 3, 3), pads=[1] * 4)
    yield case("Conv", f(*IMAGES), weight(64, 64, 1, 1))
    yield case("Conv", f(*IMAGES), weight(64, 1, 3, 3), group=64, pads=[1] * 4)
    yield case("Conv", f(2, 64, 4000), weight(64, 64, 5), dilations=[2])
    yield case("Conv", f(1, 16, 16, 32, 32), weight(32, 16, 3, 3, 3))
    yield case("ConvTranspose", f(*IMAGES), weight(64, 32, 4, 4), strides=[2, 2], pads=[1] * 4)
    yield from (case("DFT", f(64, length, 1), None, Fixed(np.array(1))) for length in (1024, 400))
    yield case("STFT", f(1, 48_000, 1), Fixed(np.array(160)), weight(512))


def products() -> Iterator[Case]:
    for left, right in [
        ((256, 512), (512, 512)),
        ((1, 2048), (2048, 1024)),
        ((2048, 512), (512, 1)),
        ((96, 64, 32), (96, 32, 64)),
        ((20_000, 3, 3), (20_000, 3, 3)),
    ]:
        yield case("MatMul", f(*left), f(*right))
    yield case("MatMul", f(256, 512), weight(512, 512))
    yield from (
        case("MatMul", f(128, 256, dtype=t), weight(256, 256, dtype=t)) for t in (np.float64, np.int32, np.float16)
    )
    yield case("Gemm", f(512, 256), f(512, 512), f(512), transA=1, transB=1)
    yield case("MatMulInteger", f(256, 512, dtype=np.uint8), weight(512, 512, dtype=np.int8))
    yield case("Einsum", f(8, 128, 6, 32), f(8, 128, 6, 32), equation="bqhd,bkhd->bhqk")
    yield case("Einsum", f(*MATRIX), f(*MATRIX), equation="ij,ij->i")
    yield case("Det", f(2000, 8, 8))
    for name, gates in [("LSTM", 4), ("GRU", 3), ("RNN", 1)]:
        yield case(
            name, f(50, 8, 128) - 0.5, weight(1, gates * 128, 128), Fixed(f(1, gates * 128, 128) / 200), hidden_size=128
        )


def learning_and_text() -> Iterator[Case]:
    ml, rows = {"domain": "ai.onnx.ml"}, f(10_000, 40)
    words = np.array([f"word {n}" for n in below(1000, 20_000)], object)
    known = [f"word {n}" for n in range(500)]
    yield case("Scaler", rows, offset=[0.5] * 40, scale=[2.0] * 40, **ml)
    yield case("Normalizer", rows, norm="L2", **ml)
    yield case("Binarizer", rows, threshold=0.5, **ml)
    yield case("Imputer", rows, imputed_value_floats=[1.0] * 40, replaced_value_float=np.nan, **ml)
    yield case("ArrayFeatureExtractor", rows, [1, 5, 7], **ml)
    yield case("LinearRegressor", rows, coefficients=[0.5] * 40, intercepts=[1.0], **ml)
    yield case("LabelEncoder", words, keys_strings=known, values_int64s=list(range(500)), **ml)
    yield case("OneHotEncoder", below(50, 10_000), cats_int64s=list(range(50)), **ml)
    yield case("StringConcat", words, words)
    yield case("StringSplit", words, outputs=2)
    yield case("RegexFullMatch", words, pattern=r"\w+ 1\d*")
    yield case("Equal", words, words[::-1])
    yield case("Cast", below(1000, 20_000), to=TensorProto.STRING)


FAMILIES = (elementwise, reductions, movers, images_and_signals, products, learning_and_text)
