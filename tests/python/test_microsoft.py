"""The `com.microsoft` operators, with random attributes and shapes, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper

from float64 import reference
from operator_cases import Dice
from ort_client import OrtError
from support import Graph, assert_same, normal

RECIPES = {}
STRAYS = (
    "Affine",
    "Crop",
    "DynamicSlice",
    "ImageScaler",
    "ParametricSoftplus",
    "Scale",
    "ScaledTanh",
    "SimplifiedLayerNormalization",
)


class Fed:
    """An input that is fed. Other arrays are constants."""

    def __init__(self, array):
        self.array = array


class Kit(Dice):
    def normal(self, *shape):
        return normal(self.random, *shape)

    def x(self, *shape):
        return Fed(self.normal(*shape))

    def bytes(self, dtype, *shape):
        """Weights of 7 bits, where ONNX Runtime's products cannot saturate."""
        return self.random.integers(*((-64, 64) if dtype == np.int8 else (0, 128)), shape).astype(dtype)

    def scale(self, *shape):
        return self.random.uniform(0.01, 0.05, shape).astype(np.float32)

    def byte_type(self):
        return self.pick(np.int8, np.uint8)

    def quantized(self, dtype, *shape):
        return [Fed(self.bytes(dtype, *shape)), self.scale(), self.bytes(dtype)]

    def codes(self, *shape):
        return self.random.integers(0, 256, shape, np.uint8)


def int32(values):
    return np.array(values, np.int32)


def recipe(names):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), function))

    return register


recipe("Gelu")(lambda r: ([r.x(*r.shape())], {}))
recipe("QuickGelu Affine")(lambda r: ([r.x(*r.shape())], {"alpha": r.float()}))
recipe("Scale")(lambda r: ([r.x(3, 2)], {"scale": r.float()}))
recipe("ScaledTanh ParametricSoftplus")(lambda r: ([r.x(3, 2)], {"alpha": r.float(), "beta": r.float()}))
recipe("ImageScaler")(lambda r: ([r.x(2, 3, 2, 2)], {"scale": r.float(), "bias": r.floats(3)}))
recipe("Crop")(lambda r: ([r.x(1, 2, 7, 8)], {"border": r.ints(4, 0, 2), "scale": r.maybe(r.ints(2, 1, 4))}))
recipe("DynamicSlice")(lambda r: ([r.x(4, 5), np.array([1, 0]), np.array(r.ints(2, 2, 9))], {}))
recipe("BiasGelu FastGelu")(lambda r: ([r.x(*r.full_shape(1, 2), 19), r.normal(19)], {}))
recipe("SimplifiedLayerNormalization")(lambda r: ([r.x(2, 3, 19), r.normal(19)], {"epsilon": 0.01}))
recipe("SkipLayerNormalization")(
    lambda r: (
        [
            r.x(2, 3, 19),
            r.x(*r.pick((2, 3), (1, 3), (3,)), 19),
            r.normal(19),
            r.maybe(r.normal(19)),
            r.maybe(r.normal(19)),
        ],
        {"outputs": r.pick([0], [0, 3])},
    )
)
recipe("SkipSimplifiedLayerNormalization")(
    lambda r: ([r.x(2, 3, 19), r.x(2, 3, 19), r.normal(19), r.maybe(r.normal(19))], {"outputs": r.pick([0], [0, 3])})
)
recipe("CDist")(
    lambda r: (
        [r.x(r.int(1, 5), depth := r.int(1, 20)), r.normal(r.int(1, 5), depth)],
        {"metric": r.pick("euclidean", "sqeuclidean")},
    )
)
recipe("Inverse")(lambda r: ([Fed(r.normal(2, size := r.int(1, 5), size) + 4 * np.eye(size, dtype=np.float32))], {}))
recipe("ExpandDims")(lambda r: ([r.x(2, 3), int32(r.int(-3, 2))], {}))
recipe("Pad")(
    lambda r: ([r.x(3, 4), np.array(r.ints(4, 0, 2)), r.normal(1)], {"mode": r.pick("constant", "edge", "reflect")})
)
recipe("Range")(lambda r: ([Fed(int32(r.int(0, 3))), int32(9), r.maybe(int32(2))], {}))
recipe("Trilu")(lambda r: ([r.x(2, 3, 4), np.array(r.int(-2, 2))], {"upper": r.flag()}))
recipe("GatherND")(lambda r: ([r.x(3, 4, 2), r.indices((5, 2), 3)], {}))
recipe("GridSample")(lambda r: ([r.x(1, 2, 3, 4), r.x(1, 3, 2, 2)], {"mode": r.pick("bilinear", "nearest", "bicubic")}))
recipe("Unique")(lambda r: ([Fed(np.round(r.normal(12)))], {"outputs": [0, 1, 2]}))
recipe("UnfoldTensor")(lambda r: ([r.x(2, 9, 3)], {"dim": 1, "size": r.int(1, 4), "step": r.int(1, 3)}))
recipe("QuantizeLinear")(lambda r: ([r.x(2, 3), r.scale(), r.bytes(r.byte_type())], {}))
recipe("DequantizeLinear")(lambda r: (r.quantized(r.byte_type(), 2, 3), {}))
recipe("MatMulInteger16")(
    lambda r: ([Fed(r.bytes(np.int8, 3, 4).astype(np.int16) * 99), r.bytes(np.int8, 4, 5).astype(np.int16)], {})
)
recipe("NhwcMaxPool")(
    lambda r: ([Fed(r.bytes(r.byte_type(), 2, 6, 5, 3))], {"kernel_shape": r.ints(2, 2, 3), "pads": r.ints(4, 0, 1)})
)
recipe("CausalConvWithState")(
    lambda r: (
        [r.x(2, 3, r.int(1, 5)), r.normal(3, 1, 4), r.normal(3), r.x(2, 3, 3)],
        {"activation": "silu", "outputs": [0, 1]},
    )
)


@recipe("LinearAttention")
def _(r):
    inputs = [r.x(2, 3, 12), r.x(2, 3, 6), r.x(2, 3, 8), r.x(2, 2, 3, 4), Fed(-r.scale(2, 3, 2)), Fed(r.scale(2, 3, 2))]
    return inputs, {"q_num_heads": 4, "kv_num_heads": 2, "outputs": [0, 1]}


@recipe("MurmurHash3")
def _(r):
    keys = r.pick(r.words(5), r.normal(5), np.array(r.ints(5, -99, 99)), int32(r.ints(5, -99, 99)))
    return [Fed(keys)], {"seed": r.int(0, 99), "positive": r.flag()}


@recipe("Tokenizer")
def _(r):
    mode = r.pick(
        {"separators": [" ", "b"]},
        {"separators": [""], "mincharnum": 1},
        {"tokenexp": "[a-zÄ]+"},
        {"tokenexp": r"\b\w\w+\b"},
    )
    return [Fed(r.words(*r.pick((4,), (2, 3))))], {"mark": r.flag(), "mincharnum": r.int(1, 2), "pad_value": "#"} | mode


@recipe("EmbedLayerNormalization")
def _(r):
    tokens, segments = (Fed(int32(r.random.integers(0, 2, (2, 5)))) for _ in range(2))
    mask = r.maybe(Fed(int32([[1, 1, 1, 0, 0], [1] * 5])))
    tables = [r.normal(3, 19), r.normal(7, 19), r.normal(2, 19), r.normal(19), r.normal(19)]
    return [tokens, segments, *tables, mask, r.maybe(int32([[4, 3, 2, 1, 6]]))], {"outputs": [0, 1, 2]}


@recipe("QEmbedLayerNormalization")
def _(r):
    tables = [r.bytes(np.uint8, *shape) for shape in ((3, 8), (7, 8), (2, 8), (8,), (8,))]
    inputs = [Fed(int32(r.random.integers(0, 2, (2, 5)))) for _ in range(2)] + tables + [Fed(int32([[1] * 5] * 2))]
    return inputs + [r.scale() for _ in tables] + [r.bytes(np.uint8) for _ in tables], {"outputs": [0, 1]}


@recipe("TransposeMatMul")
def _(r):
    return [r.x(3, 3, 3), r.pick(r.x(3, 3, 3), r.normal(3, 3, 3))], {
        "transA": r.flag(),
        "transB": r.flag(),
        "alpha": r.float(),
    }


recipe("FusedMatMul")(
    lambda r: (
        [r.x(3, 3, 3, 3), r.x(3, 3, 3, 3)],
        {name: r.flag() for name in ("transA", "transB", "transBatchA", "transBatchB")},
    )
)


@recipe("FusedGemm")
def _(r):
    activation = r.pick(
        {"activation": r.pick("Relu", "Tanh", "Sigmoid")}, {"activation": "LeakyRelu", "activation_alpha": 0.3}
    )
    return [r.x(3, 4), r.normal(5, 4), r.normal(5)], {"transB": 1, "alpha": r.float()} | activation


@recipe("FusedConv")
def _(r):
    name, parameters = r.pick(("Relu", None), ("LeakyRelu", [0.3]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.2, 0.4]))
    return [r.x(1, 2, 5, 5), r.normal(3, 2, 3, 3), r.normal(3), r.maybe(r.x(1, 3, 3, 3))], {
        "activation": name,
        "activation_params": parameters,
    }


def key_mask(r, queries, keys):
    flags = r.random.integers(0, 2, (2, queries, keys))
    flags[..., 0] = 1
    return r.pick(None, *(Fed(int32(mask)) for mask in (r.ints(2, 1, keys), flags[:, 0], flags)))


@recipe("Attention")
def _(r):
    steps, past = r.int(1, 6), r.pick(0, 3)
    sizes = [8, 8, 8 if past else r.pick(8, 12)]
    mask = r.pick(key_mask(r, steps, past + steps), Fed(int32([past + steps, 1, 0, 0])))
    inputs = [
        r.x(2, steps, 5),
        r.normal(5, sum(sizes)),
        r.normal(sum(sizes)),
        mask,
        r.x(2, 2, 2, past, 4) if past else None,
    ]
    attributes = {
        "num_heads": 2,
        "unidirectional": r.flag(),
        "scale": r.maybe(0.3),
        "qkv_hidden_sizes": sizes,
        "outputs": [0, 1] if past else [0],
    }
    return [*inputs, None if past else r.maybe(r.x(r.int(1, 2), r.int(1, 2), steps, steps))], attributes


@recipe("QAttention")
def _(r):
    dtype, each = r.byte_type(), r.pick((), (24,))
    inputs = [
        Fed(r.bytes(np.uint8, 2, 4, 8)),
        r.bytes(dtype, 8, 24),
        r.normal(24),
        r.scale(),
        r.scale(*each),
        r.maybe(Fed(int32([4, 2]))),
    ]
    return [*inputs, r.bytes(np.uint8), r.bytes(dtype, *each)], {"num_heads": 2, "unidirectional": r.flag()}


@recipe("MultiHeadAttention")
def _(r):
    steps, past, is_cached = r.int(1, 6), r.pick(0, 3), r.flag()
    keys = steps if past else r.int(1, 6)
    if is_cached and not past:
        return [r.x(2, steps, 8), r.x(2, 2, keys, 4), r.x(2, 2, keys, 4)], {"num_heads": 2}
    inputs = [
        r.x(2, steps, 8),
        r.x(2, keys, 8),
        r.x(2, keys, 8),
        r.maybe(r.normal(24)),
        key_mask(r, steps, past + keys),
        r.maybe(r.x(1, 2, steps, past + keys)),
    ]
    attributes = {"num_heads": 2, "unidirectional": r.flag() if keys == steps else 0, "outputs": [0, 1, 2]}
    return inputs + [r.x(2, 2, past, 4) if past else None for _ in range(2)], attributes


@recipe("GroupQueryAttention")
def _(r):
    batch, steps, past = r.pick((2, 5, 0), (2, 1, 6), (1, 3, 4))
    total = past + steps
    lengths = [total - 1] + [total - 1 - r.flag() * (steps == 1)] * (batch - 1)
    qkv = r.pick(
        [r.x(batch, steps, 64), r.x(batch, steps, 32), r.x(batch, steps, 32)], [r.x(batch, steps, 128), None, None]
    )
    attributes = {
        "num_heads": 4,
        "kv_num_heads": 2,
        "local_window_size": r.pick(-1, 2),
        "softcap": r.pick(0.0, 0.0, 3.0),
        "scale": r.maybe(0.3),
    }
    attributes |= {
        "do_rotary": r.flag(),
        "rotary_interleaved": r.flag(),
        "smooth_softmax": r.pick(0, 0, 1),
        "outputs": [0, 1, 2],
    }
    caches, scales = [r.x(batch, 2, past, 16) for _ in range(2)], [None, None]
    if past and r.int(0, 2) == 0:
        bits, each = r.pick(8, 4), r.pick(("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16)))
        caches = [
            Fed(r.bytes(np.int8, batch, 2, past, 16) if bits == 8 else r.codes(batch, 2, past, 8)) for _ in range(2)
        ]
        scales = [r.scale(*each[1]) * (8 if bits == 4 else 1) for _ in range(2)]
        attributes |= {"k_quant_type": each[0], "v_quant_type": each[0], "kv_cache_bit_width": bits}
    tables = [r.normal(12, 8) if attributes["do_rotary"] else None for _ in range(2)]
    positions = r.maybe(Fed(r.random.integers(0, 12, (batch, steps)))) if past and attributes["do_rotary"] else None
    extras = [
        positions,
        r.maybe(r.x(r.int(1, batch), r.pick(1, 4), steps, total)),
        r.pick(None, None, r.normal(4)),
        *scales,
    ]
    return [*qkv, *caches, Fed(int32(lengths)), Fed(int32([total])), *tables, *extras], attributes


@recipe("RotaryEmbedding")
def _(r):
    turned = r.pick(0, 4)
    positions = r.pick(np.array([2]), r.random.integers(0, 9, (2, 3)))
    tables = [r.normal(9, (turned or 8) // 2) for _ in range(2)]
    return [r.pick(r.x(2, 3, 16), r.x(2, 2, 3, 8)), Fed(positions), *tables], {
        "interleaved": r.flag(),
        "rotary_embedding_dim": turned,
        "num_heads": turned // 2,
    }


@recipe("MatMulNBits")
def _(r):
    bits, block, depth, columns = r.pick(2, 4, 8), r.pick(16, 32), r.pick(64, 77), r.int(1, 60)
    blocks = -(-depth // block)
    zero_points = r.pick(
        None, r.codes(columns, -(-blocks * bits // 8)), r.normal(columns, blocks) if bits == 4 else None
    )
    # With block indices, the peer misreads packed zero points.
    order = (
        r.maybe(int32(r.random.permutation(depth) // block))
        if (bits, depth) == (4, 64) and zero_points is None
        else None
    )
    inputs = [
        r.x(*r.full_shape(1, 2), depth),
        r.codes(columns, blocks, block * bits // 8),
        r.scale(columns, blocks),
        zero_points,
        order,
        r.maybe(r.normal(columns)),
    ]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block}


@recipe("MatMulBnb4")
def _(r):
    depth, columns = r.int(1, 40), r.int(1, 40)
    inputs = [r.x(3, depth), r.codes((depth * columns + 1) // 2), r.scale(-(-depth * columns // 16))]
    return inputs, {"K": depth, "N": columns, "block_size": 16, "quant_type": r.flag()}


@recipe("GatherBlockQuantized")
def _(r):
    indices = Fed(r.indices((2, 3), 5))
    if r.flag():
        bits = r.pick(2, 4, 8)
        return [r.codes(5, 6 * bits), indices, r.scale(5, 3), r.maybe(r.codes(5, -(-3 * bits // 8)))], {
            "bits": bits,
            "block_size": 16,
        }
    dtype, axis = helper.tensor_dtype_to_np_dtype(r.pick(onnx.TensorProto.INT4, onnx.TensorProto.UINT4)), r.int(0, 2)
    blocks = [2 if a == axis else 20 for a in range(3)]
    table, zero_points = (r.random.integers(0, 8, shape).astype(dtype) for shape in ((20, 20, 20), blocks))
    return [table, indices, r.scale(*blocks), r.maybe(zero_points)], {
        "block_size": 16,
        "gather_axis": r.int(0, 2),
        "quantize_axis": axis,
    }


def mixture(r):
    activation = r.pick("relu", "gelu", "silu", "identity", "swiglu")
    attributes = {"k": r.int(1, 3), "activation_type": activation, "normalize_routing_weights": r.flag()}
    if activation == "swiglu":
        attributes |= {
            "swiglu_fusion": 1,
            "activation_alpha": 1.702,
            "activation_beta": 1.0,
            "swiglu_limit": r.maybe(2.0),
        }
    return [r.x(2, 3, 32), r.x(6, 4)], attributes, 64 * (1 + (activation == "swiglu"))


@recipe("MoE")
def _(r):
    inputs, attributes, width = mixture(r)
    return [
        *inputs,
        r.normal(4, width, 32) / 6,
        r.maybe(r.normal(4, width)),
        r.normal(4, 32, 64) / 8,
        r.maybe(r.normal(4, 32)),
    ], attributes


@recipe("QMoE")
def _(r):
    inputs, attributes, width = mixture(r)
    while attributes["activation_type"] != "swiglu":
        inputs, attributes, width = mixture(r)
    bits, block = r.pick((4, 16), (4, None), (8, None))  # for blocks of 8 bits, the peer rounds the activations
    zero_points = []
    for columns, depth in ((width, 32), (32, 64)):
        scales = r.scale(4, columns, *([depth // block] if block else [])) * 16 / 2**bits
        inputs += [r.codes(4, columns, depth * bits // 8), scales, r.maybe(r.normal(4, columns))]
        zero_points.append(r.codes(4, columns, (depth // block if block else 1) * bits // 8) if block else None)
    return [*inputs, None, None, None, *r.pick([None, None], zero_points)], attributes | {
        "expert_weight_bits": bits,
        "block_size": block,
    }


def weights_of(r, depth, columns):
    dtype, each = r.byte_type(), r.pick((), (columns,))
    return r.bytes(dtype, depth, columns), r.scale(*each), r.bytes(dtype, *each)


recipe("DynamicQuantizeMatMul")(lambda r: ([r.x(2, 3, 21), *weights_of(r, 21, 19), r.maybe(r.normal(19))], {}))


@recipe("MatMulIntegerToFloat")
def _(r):
    (a, a_scale, a_zero), (b, b_scale, b_zero) = r.quantized(np.uint8, 2, 3, 21), weights_of(r, 21, 19)
    return [a, b, a_scale, b_scale, a_zero, b_zero, r.maybe(r.normal(19))], {}


@recipe("QGemm")
def _(r):
    result = r.pick([], [r.scale() * 9, r.bytes(np.uint8)])
    inputs = [*r.quantized(np.uint8, 7, 7), *weights_of(r, 7, 7), r.maybe(int32(r.ints(7, -999, 999))), *result]
    return inputs, {"transA": r.flag(), "transB": r.flag(), "alpha": r.float()}


@recipe("DynamicQuantizeLSTM")
def _(r):
    sides, dtype = r.int(1, 2), r.byte_type()
    each = r.pick((sides,), (sides, 20))
    middle = np.full(each, 0 if dtype == np.int8 else 64, dtype)
    inputs = [
        r.x(3, 2, 4),
        r.bytes(dtype, sides, 4, 20),
        r.bytes(dtype, sides, 5, 20),
        r.normal(sides, 40),
        *[None] * 4,
    ]
    return [*inputs, r.scale(*each) / 4, middle, r.scale(*each) / 4, middle], {
        "hidden_size": 5,
        "direction": ("forward", "bidirectional")[sides - 1],
        "outputs": [0, 1, 2],
    }


def unary(r, *shape):
    return r.quantized(dtype := r.byte_type(), *shape) + r.quantized(dtype)[1:]


recipe("QLinearAdd QLinearMul")(
    lambda r: (
        r.quantized(dtype := r.byte_type(), 3, 4) + r.quantized(dtype, *r.narrower((3, 4))) + r.quantized(dtype)[1:],
        {},
    )
)
recipe("QLinearSigmoid")(lambda r: (unary(r, 3, 9), {}))
recipe("QLinearLeakyRelu")(lambda r: (unary(r, 3, 9), {"alpha": r.float()}))
recipe("QLinearGlobalAveragePool")(lambda r: (unary(r, 2, 3, 4, 5), {"channels_last": r.flag()}))
recipe("QLinearAveragePool")(
    lambda r: (
        unary(r, 2, 4, 4, 5),
        {"channels_last": r.flag(), "kernel_shape": [2, 3], "pads": r.ints(4, 0, 1), "count_include_pad": r.flag()},
    )
)
recipe("QLinearSoftmax")(
    lambda r: (
        [*r.quantized(np.uint8, 2, 3, 4), np.float32(1 / 256), np.uint8(0)],
        {"opset": r.pick(11, 13), "axis": r.int(1, 2)},
    )
)
recipe("QLinearConcat")(
    lambda r: (
        r.quantized(dtype := r.byte_type())[1:] + r.quantized(dtype, 2, 3) + r.quantized(dtype, 2, 3),
        {"axis": r.flag()},
    )
)
recipe("QLinearWhere")(
    lambda r: (
        [Fed(r.normal(3, 4) > 0), *r.quantized(np.uint8, 3, 4), *r.quantized(np.uint8, 4), *r.quantized(np.uint8)[1:]],
        {},
    )
)
recipe("QLinearConv")(
    lambda r: (
        [
            *r.quantized(np.uint8, 1, 4, 4, 4),
            r.bytes(np.int8, 3, 4, 2, 2),
            r.scale(3),
            np.zeros(3, np.int8),
            r.scale() * 9,
            r.bytes(np.uint8),
        ],
        {"channels_last": r.flag()},
    )
)


def model_of(op_type, inputs, attributes, declares_shapes):
    g = Graph(9 if op_type in STRAYS else 21)
    names = [(g.fixed_input if declares_shapes else g.input)(x.array) if isinstance(x, Fed) else x for x in inputs]
    while names[-1] is None:
        names.pop()
    wanted = attributes.pop("outputs", [0])
    getattr(g, op_type)(
        *names, outputs=max(wanted) + 1, domain="" if op_type in STRAYS else "com.microsoft", **attributes
    )
    g.nodes[0].output[:] = [name if i in wanted else "" for i, name in enumerate(g.nodes[0].output)]
    return g.model(*filter(None, g.nodes[0].output)), g.feed


@pytest.mark.parametrize("op_type", sorted(RECIPES))
def test_against_the_peer(engine, peer, random, op_type):
    for turn in range(40 if "Attention" in op_type else 12):
        inputs, attributes = RECIPES[op_type](Kit(random, 21, True))
        model, feed = model_of(op_type, inputs, attributes, turn % 2)
        # The peer rounds this one's activations to 8 bits, and we do not.
        tolerance = 2e-2 if op_type == "DynamicQuantizeLSTM" else 3e-4
        try:
            wanted = peer.load(model, optimize=False).run(feed)
            for got, want in zip(engine.load(model, optimize=turn % 3 > 0).run(feed), wanted, strict=True):
                if want.dtype.itemsize == 1 and op_type.startswith("Q"):
                    assert (got.dtype, got.shape) == (want.dtype, want.shape)
                    np.testing.assert_allclose(got.astype(int), want.astype(int), 0, 1)
                else:
                    assert_same(got, want, tolerance, tolerance)
        except (OrtError, AssertionError) as error:
            shapes = [getattr(x, "array", x).shape if x is not None else None for x in inputs]
            pytest.fail(f"{' '.join(str(error).split())[:300]}\n{attributes} {shapes}", pytrace=False)


def test_what_the_peer_runs_only_on_other_devices(engine, random):
    x, skip, scale, bias = normal(random, 2, 3, 4, 6), normal(random, 2, 6), normal(random, 6), normal(random, 6)

    def group_norm(y):
        groups = y.astype(np.float64).reshape(2, 12, 2, 3)
        y = ((groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)).reshape(
            x.shape
        ) * scale + bias
        return y / (1 + np.exp(-y))

    g = Graph()
    common = {"domain": "com.microsoft"}
    outputs = [
        g.GroupNorm(g.input(x), scale, bias, groups=2, activation=1, **common),
        g.SkipGroupNorm(g.input(x), scale, bias, skip, bias, groups=2, activation=1, **common),
        g.BiasAdd(g.input(x), bias, x, **common),
        g.BiasSplitGelu(g.input(x), bias, **common),
    ]
    h = Graph()
    gated = h.Mul(h.input((x + bias)[..., :3]), h.Gelu(h.input((x + bias)[..., 3:])))
    expected = [
        group_norm(x),
        group_norm(x + skip[:, None, None] + bias),
        2 * x + bias,
        *reference(h.model(gated), h.feed),
    ]
    engine.check(g, *outputs, expected=expected)


def test_group_query_attention_with_norms_and_a_padded_chunk(engine, peer, random):
    """The peer has neither on the CPU, so it gets normalized heads and a chunk without its padding."""
    r = Kit(random, 21, True)
    q, k, v, caches = r.normal(1, 5, 64), r.normal(1, 5, 32), r.normal(1, 5, 32), [r.x(1, 2, 4, 16) for _ in range(2)]
    common = [*caches, Fed(int32([6])), Fed(int32([7])), r.normal(12, 8), r.normal(12, 8)]
    weights, attributes = [r.normal(16), r.normal(16)], {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}

    def normalized(x, weight):
        heads = x.reshape(5, -1, 16)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 1e-6) * weight).reshape(x.shape)

    def run(runner, inputs):
        model, feed = model_of("GroupQueryAttention", inputs, attributes | {"outputs": [0, 1, 2]}, True)
        return runner.load(model).run(feed)

    y, *present = run(engine, [Fed(q), Fed(k), Fed(v), *common, *[None] * 5, *weights, Fed(int32([3]))])
    plain = [Fed(x[:, :3]) for x in (normalized(q, weights[0]), normalized(k, weights[1]), v)]
    assert_same([y[:, :3], *present], run(peer, plain + common), 1e-4, 1e-4)
