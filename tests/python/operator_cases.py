"""For each standard operator, a recipe for random valid inputs and attributes, in the form of its newest version.

A recipe gives (inputs, attributes). `Data` stands for values of whichever type is being tested. The attribute `outputs`
is the number of outputs, where that is not all of them.
"""

from dataclasses import dataclass

import numpy as np
from onnx import helper

from support import Graph


@dataclass
class Data:
    shape: tuple
    low: float = -3
    high: float = 3


class Dice:
    def __init__(self, random, version, is_free):
        """Only free dice give empty tensors, and attributes that some types do not go with."""
        self.random, self.version, self.is_free = random, version, is_free

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def flag(self):
        return self.int(0, 1)

    def float(self, low=0.25, high=2):
        return float(np.float32(self.random.uniform(low, high)))

    def floats(self, count, low=-1, high=1):
        return [self.float(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def maybe(self, value):
        return self.pick(value, None)

    def since(self, version, value, before=None):
        return value if self.version >= version else before

    def size(self):
        return 0 if self.is_free and self.int(0, 7) == 0 else self.int(1, 4)

    def shape(self, least=0, most=4):
        return tuple(self.size() for _ in range(self.int(least, most)))

    def full_shape(self, least, most=None):
        return tuple(self.ints(self.int(least, most or least), 1, 4))

    def axis(self, rank):
        return self.int(-rank if self.version >= 11 else 0, rank - 1)

    def axes(self, rank):
        return self.random.permutation(rank)[: self.int(1, rank)].tolist()

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        return tuple(self.pick(size, 1) for size in shape[self.int(0, len(shape)) :]) if self.version >= 8 else shape

    def indices(self, shape, size):
        return np.array(self.random.integers(-size if self.version >= 11 else 0, size, shape))

    def words(self, *shape):
        return self.random.choice(np.array(["a b", "Äb", "", "c  d ", "ab"], object), shape)


RECIPES = {}


def recipe(*names):
    def register(function):
        RECIPES.update(dict.fromkeys(" ".join(names).split(), function))

    return register


def unary(names, low=-3, high=3, **attributes):
    recipe(names)(lambda r: ([Data(r.shape(), low, high)], {k: make(r) for k, make in attributes.items()}))


def with_size(shape, axis, size):
    return tuple(size if a == axis % len(shape) else old for a, old in enumerate(shape))


unary("Abs Neg Sign Floor Ceil Round Exp Expm1 Erf Tanh Sin Cos Atan Sinh Cosh Asinh Sigmoid Softplus Softsign Relu")
unary("Mish HardSwish Not BitwiseNot IsNaN Identity Size NonZero Optional OptionalHasElement OptionalGetElement")
unary("Sqrt Log Log1p Reciprocal Acosh", 1, 4)
unary("Asin Acos Atanh Tan", -0.9, 0.9)
unary("LeakyRelu Elu Celu Swish ThresholdedRelu", alpha=Dice.float)
unary("Selu HardSigmoid", alpha=Dice.float, gamma=Dice.float, beta=Dice.float)
unary("Gelu", approximate=lambda r: r.pick("none", "tanh"))
unary("Shrink", lambd=Dice.float, bias=lambda r: 1.0)
unary("IsInf", detect_negative=Dice.flag)
unary("Shape", start=lambda r: r.int(-5, 5), end=lambda r: r.int(-5, 5))
unary("Cast BitCast", 0.5, 1)
unary("Binarizer", threshold=Dice.float)
unary("Dropout RandomNormalLike RandomUniformLike Bernoulli", 0, 1, is_test=lambda r: 1)


@recipe(
    "Add Sub Mul Equal Less Greater LessOrEqual GreaterOrEqual",
    "And Or Xor BitwiseAnd BitwiseOr BitwiseXor PRelu StringConcat",
)
def _(r):
    shape = r.shape()
    return [Data(shape), Data(r.narrower(shape))], {}


@recipe("Div Mod Pow BitShift")
def _(r):
    shape = r.shape()
    attributes = {"fmod": r.since(28, r.flag(), 1), "direction": r.pick("LEFT", "RIGHT")}
    return [Data(shape, 1, 4), Data(r.narrower(shape), 1, 3)], attributes


@recipe("Min Max Sum Mean")
def _(r):
    shape = r.shape()
    return [Data(shape)] + [Data(r.narrower(shape)) for _ in range(r.int(0, 2))], {}


@recipe("SwiGLU GeGLU")
def _(r):
    return [Data(r.shape())] * 2, {"alpha": r.float()}


recipe("CastLike")(lambda r: ([Data(r.shape(), 0.5, 1), Data((1,), 1, 1)], {}))
recipe("Clip")(lambda r: ([Data(r.shape()), r.maybe(np.array(1.0)), r.maybe(np.array(2.0))], {}))
recipe("Where")(lambda r: ([Data(shape := r.shape()), Data(r.narrower(shape)), Data(r.narrower(shape))], {}))
recipe("Constant")(lambda r: ([], {}))
recipe("ConstantOfShape")(lambda r: ([np.array(r.shape(), int)], {}))
recipe("Range")(lambda r: ([np.array(r.int(-3, 3)), np.array(r.int(-9, 9)), np.array(r.pick(-2, 1, 3))], {}))
recipe("EyeLike")(lambda r: ([Data(r.shape(2, 2))], {"k": r.int(-2, 2)}))
recipe("Trilu")(lambda r: ([Data(r.shape(2)), r.maybe(np.array(r.int(-3, 3)))], {"upper": r.flag()}))
recipe("Det")(lambda r: ([Data((*r.shape(0, 2), size := r.int(1, 4), size))], {}))
recipe("RandomNormal RandomUniform")(lambda r: ([], {"shape": r.full_shape(1, 3)}))
recipe("Multinomial")(lambda r: ([Data(r.full_shape(2))], {"sample_size": r.int(1, 3)}))
recipe("HannWindow HammingWindow BlackmanWindow")(lambda r: ([np.array(r.int(2, 9))], {"periodic": r.flag()}))
recipe("MelWeightMatrix")(lambda r: (list(map(np.array, (r.int(2, 9), 64, 8192, 32 * r.int(0, 4), 4096))), {}))
recipe("Expand")(lambda r: ([Data(r.narrower(shape := r.shape())), np.array(shape, int)], {}))
recipe("Reshape")(lambda r: ([Data(shape := r.full_shape(2, 4)), np.array([0, -1, shape[-1]])], {}))
recipe("Flatten")(lambda r: ([Data(shape := r.shape(1))], {"axis": r.axis(len(shape))}))
recipe("Transpose")(
    lambda r: ([Data(shape := r.shape(1))], {"perm": r.maybe(r.random.permutation(len(shape)).tolist())})
)
recipe("Squeeze")(lambda r: ([Data((1, *r.shape(), 1)), r.maybe(np.array([0]))], {}))
recipe("Unsqueeze")(lambda r: ([Data(shape := r.shape()), np.array([r.axis(len(shape) + 1)])], {}))
recipe("SpaceToDepth")(lambda r: ([Data((r.size(), 2, 4, 6))], {"blocksize": 2, "mode": r.pick("DCR", "CRD")}))
recipe("DepthToSpace")(lambda r: ([Data((r.size(), 8, 2, 3))], {"blocksize": 2, "mode": r.pick("DCR", "CRD")}))
recipe("CenterCropPad")(
    lambda r: ([Data(r.full_shape(3)), np.array(r.ints(2, 1, 6))], {"axes": r.pick([0, 1], [-1, 0])})
)
recipe("CumSum CumProd")(
    lambda r: (
        [Data(shape := r.shape(1), 0, 2), np.array(r.axis(len(shape)))],
        {"exclusive": r.flag(), "reverse": r.flag()},
    )
)
recipe("Softmax LogSoftmax Hardmax LogCumSumExp")(
    lambda r: ([Data(shape := r.shape(2))], {"axis": r.since(13, r.axis(len(shape)), len(shape) - 1)})
)
recipe("LpNormalization")(lambda r: ([Data(shape := r.shape(1))], {"axis": r.axis(len(shape)), "p": r.int(1, 2)}))
recipe("MeanVarianceNormalization")(lambda r: ([Data((3, 2, 3, r.int(1, 3)))], {"axes": r.maybe([0, 2])}))
recipe("LRN")(
    lambda r: (
        [Data(r.full_shape(4))],
        {"size": r.pick(1, 3, 5), "alpha": r.float(), "beta": r.float(), "bias": r.float()},
    )
)
recipe("GlobalAveragePool GlobalMaxPool GlobalLpPool")(lambda r: ([Data((r.size(), *r.full_shape(2, 4)))], {}))
recipe("Unique")(
    lambda r: ([Data(shape := r.shape(1, 3), 0, 1)], {"sorted": r.flag(), "axis": r.maybe(r.axis(len(shape)))})
)
recipe("Compress")(lambda r: ([Data((3, 4)), Data((r.int(1, 3),))], {"axis": r.maybe(r.axis(2))}))
recipe("OneHot")(lambda r: ([np.array(r.ints(3, 0, 4)), np.array(r.int(2, 4)), Data((2,))], {"axis": r.pick(-1, 0)}))
recipe("ReverseSequence")(
    lambda r: (
        [Data((3, 3, r.size())), np.array(r.ints(3, 1, 3))],
        {"batch_axis": (axis := r.flag()), "time_axis": 1 - axis},
    )
)
recipe("TensorScatter")(
    lambda r: (
        [Data((2, 3, 5, 2)), Data((2, 3, 2, 2)), r.maybe(np.array(r.ints(2, 0, 3)))],
        {"mode": r.pick("linear", "circular")},
    )
)


@recipe("Tile")
def _(r):
    shape = r.shape(1)
    repeats = [np.array(r.ints(len(shape), 0, 2))] if r.version >= 6 else [np.array(2), np.array(0)]
    return [Data(shape), *repeats], {}


@recipe("Concat")
def _(r):
    axis = r.axis(len(shape := r.shape(1)))
    return [Data(with_size(shape, axis, r.size())) for _ in range(r.int(1, 3))], {"axis": axis}


@recipe("Split SplitToSequence")
def _(r):
    axis, sizes = r.axis(len(shape := r.shape(1))), [r.size() for _ in range(r.int(1, 3))]
    return [Data(with_size(shape, axis, sum(sizes))), np.array(sizes)], {"axis": axis, "outputs": len(sizes)}


@recipe("Slice")
def _(r):
    axes = r.axes(len(shape := r.shape(1)))
    lists = r.ints(len(axes), -1, 5), r.ints(len(axes), -5, 5), axes
    return [Data(shape), *map(np.array, lists), r.since(10, np.array([r.pick(1, 2, -1) for _ in axes]))], {}


@recipe("Pad")
def _(r):
    shape = tuple(r.ints(r.int(1, 3), 3, 4))
    mode = r.pick("constant", "reflect", "edge", r.since(19, "wrap", "edge"))
    pads = r.ints(2 * len(shape), 0, 2)
    return [Data(shape), np.array(pads), r.since(11, Data(()))], {"mode": mode, "paddings": pads}


@recipe("Gather")
def _(r):
    axis = r.axis(len(shape := r.shape(1)))
    return [Data(with_size(shape, axis, 3)), r.indices(r.shape(0, 2), 3)], {"axis": axis}


@recipe("GatherND")
def _(r):
    batch = r.since(12, r.flag(), 0)
    return [Data((2, 3, 3, r.size())), r.indices((2, r.size(), r.int(1, 2)), 2)], {"batch_dims": batch}


@recipe("GatherElements Scatter ScatterElements")
def _(r):
    axis = r.axis(len(shape := r.shape(1, 3)))
    indices = r.indices(with_size(shape, axis, 1), 3)
    return [Data(with_size(shape, axis, 3)), indices, Data(indices.shape)], {"axis": axis}


@recipe("ScatterND")
def _(r):
    reduction = r.pick("none", "add", "mul", *r.since(18, ["max", "min"], []), *r.since(29, ["mean"], []))
    reduction = reduction if r.is_free and r.version >= 16 else "none"
    indices = np.array([[0], [2]] if reduction == "none" else [[1], [1]])
    return [Data((3, size := r.size())), indices, Data((2, size))], {"reduction": reduction}


@recipe(
    "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp"
)
def _(r):
    shape = r.shape(1, 3) if r.version >= 18 else r.full_shape(1, 3)
    attributes = {"keepdims": r.flag(), "noop_with_empty_axes": r.flag()}
    return [Data(tuple(min(size, 2) for size in shape), 1, 1.5), r.maybe(np.array(r.axes(len(shape))))], attributes


@recipe("ArgMax ArgMin TopK")
def _(r):
    axis = r.axis(len(shape := r.shape(1)))
    attributes = {"axis": axis, "keepdims": r.flag(), "select_last_index": r.flag(), "largest": r.flag()}
    return [Data(with_size(shape, axis, r.pick(3, 70))), np.array([r.int(1, 3)])], attributes


@recipe("MatMul")
def _(r):
    batch, depth = r.shape(0, 2), r.size()
    left = r.pick((*batch, r.size(), depth), (depth,))
    return [Data(left), Data(r.pick((*r.narrower(batch), depth, r.pick(r.size(), 9)), (depth,)))], {}


@recipe("Gemm")
def _(r):
    m, k, n, a, b = r.size(), r.size(), r.size(), r.flag(), r.flag()
    inputs = [Data((k, m) if a else (m, k)), Data((n, k) if b else (k, n)), Data(r.narrower((m, n)))]
    return inputs, {"transA": a, "transB": b, "alpha": r.pick(1.0, 2.0), "beta": r.pick(0.0, 3.0)}


@recipe("GroupedMatMul")
def _(r):
    m, k, n, transposed = r.size(), r.int(1, 9), r.int(1, 30), r.flag()
    weights = Data((3, n, k) if transposed else (3, k, n))
    return [Data((m, k)), weights, r.random.integers(0, 3, (m, r.size())), r.maybe(Data((3, n)))], {
        "transB": transposed
    }


@recipe("Einsum")
def _(r):
    sizes = {label: r.size() for label in "abcD."}
    terms = ["".join(r.pick(*"abcD") for _ in range(r.int(0, 3))) for _ in range(r.int(1, 3))]
    terms = [r.pick(term, term, "." + term, term + ".") for term in terms]
    labels = r.random.permutation(sorted(set("".join(terms)))).tolist()
    result = "".join(label for label in labels if label == "." or r.flag())
    equation = ",".join(terms) + r.pick("", "->" + result)
    return [Data(tuple(sizes[label] for label in term), 0, 1) for term in terms], {
        "equation": equation.replace(".", "...") or "->"
    }


def window(r, rank, dilates=True):
    kernel = r.ints(rank, 1, 3)
    pads = [r.int(0, size - 1) for size in kernel * 2]
    return {"kernel_shape": kernel, "strides": r.ints(rank, 1, 2), "pads": pads} | (
        {"dilations": r.ints(rank, 1, 2)} if dilates else {}
    )


@recipe("AveragePool MaxPool LpPool")
def _(r):
    attributes = window(r, rank := r.int(1, 3), r.version >= 19) | {
        "count_include_pad": r.flag(),
        "outputs": r.int(1, 2),
    }
    return [Data((r.int(1, 2), 2, *r.ints(rank, 5, 6)))], attributes


@recipe("MaxUnpool")
def _(r):
    return [Data((1, 2, 2)), r.random.permutation(8)[:4].reshape(1, 2, 2)], {"kernel_shape": [2], "strides": [2]}


def convolution(r):
    rank, groups, inputs, outputs = r.ints(4, 1, 2)
    attributes = window(r, rank) | {"group": groups}
    x = Data((r.int(1, 2), groups * inputs, *r.ints(rank, 5, 7)))
    return x, Data((groups * outputs, inputs, *attributes["kernel_shape"])), attributes


@recipe("Conv")
def _(r):
    x, w, attributes = convolution(r)
    return [x, w, r.maybe(Data(w.shape[:1]))], attributes


@recipe("ConvTranspose")
def _(r):
    x, w, attributes = convolution(r)
    return [x, Data((x.shape[1], *w.shape[1:])), r.maybe(Data((w.shape[1] * attributes["group"],)))], attributes


@recipe("ConvInteger")
def _(r):
    x, w, attributes = convolution(r)
    return [Data(x.shape, -128, 255), Data(w.shape, -128, 255), r.maybe(Data(())), r.maybe(Data(()))], attributes


@recipe("QLinearConv")
def _(r):
    x, w, attributes = convolution(r)
    each = r.pick((), w.shape[:1])
    scales = np.array(0.51), np.full(each, 0.27), np.array(0.43)
    return [
        x,
        scales[0],
        Data(()),
        w,
        scales[1],
        Data(each),
        scales[2],
        Data(()),
        r.maybe(Data(w.shape[:1])),
    ], attributes


@recipe("DeformConv")
def _(r):
    groups, places = r.int(1, 2), (4, 3)
    inputs = [
        Data((2, 4, 5, 4)),
        Data((2, 4 // groups, 2, 2)),
        Data((2, 16, *places), -2, 2),
        r.maybe(Data((2,))),
        r.maybe(Data((2, 8, *places))),
    ]
    return inputs, {"group": groups, "offset_group": 2}


@recipe("Col2Im")
def _(r):
    pad = r.flag()
    return [Data((r.size(), 8, (2 + 2 * pad) * (3 + 2 * pad)), 0, 1), np.array([3, 4]), np.array([2, 2])], {
        "pads": [pad] * 4
    }


@recipe("MatMulInteger")
def _(r):
    m, k, n = r.pick(r.size(), 7), r.pick(r.size(), 33), r.pick(r.size(), 37)
    return [Data((2, m, k), -128, 255), Data((k, n), -128, 255), r.maybe(Data(())), r.maybe(Data(r.pick((), (n,))))], {}


@recipe("QLinearMatMul")
def _(r):
    m, k, n = r.full_shape(3)
    return [
        Data((m, k)),
        np.array(0.5),
        Data((), 0, 0),
        Data((k, n)),
        np.array(0.25),
        Data((), 0, 0),
        np.array(0.125),
        Data((), 0, 0),
    ], {}


@recipe("QuantizeLinear DequantizeLinear")
def _(r):
    shape, block = (r.size(), 5, 2), r.since(21, r.pick(0, 2), 0)
    each = (shape[0], 3, 2) if block else r.since(13, r.pick((), (5,)), ())
    return [Data(shape, -6, 6), 2.0 ** r.random.integers(0, 2, each), Data(each, 0, 0)], {"block_size": block}


recipe("DynamicQuantizeLinear")(lambda r: ([Data(r.full_shape(0, 3), r.pick(-3, 1))], {}))
recipe("Pack")(
    lambda r: (
        [Data(r.shape(1), 0, 2)],
        r.pick({"bits": r.int(2, 8)}, {"radix": 3, "group_size": r.int(1, 9)}) | {"axis": r.pick(0, -1)},
    )
)
recipe("Unpack")(lambda r: ([Data((r.size(), 1), 0, 255), np.array(r.int(1, 2))], {"bits": 4}))
recipe("DequantizePacked")(
    lambda r: ([Data((36,), 0, 60)], {"format": r.pick("gguf:q4_0", "gguf:iq4_nl"), "shape": [2, 32]})
)


@recipe("BatchNormalization")
def _(r):
    shape, training = (4, *r.full_shape(1, 3)), r.since(14, r.flag(), 0)
    return [Data(shape), *[Data(shape[1:2], 0.5, 2)] * 4], {
        "is_test": 1,
        "training_mode": training,
        "outputs": 1 + 2 * training,
    }


recipe("InstanceNormalization GroupNormalization")(
    lambda r: ([Data((r.size(), 4, 5, r.int(1, 3))), *[Data((2 if r.version == 18 else 4,))] * 2], {"num_groups": 2})
)


@recipe("LayerNormalization RMSNormalization")
def _(r):
    axis = r.axis(len(shape := (*r.shape(0, 2), 5)))
    return [Data(shape), Data(shape[axis:]), r.maybe(Data(shape[axis:]))], {"axis": axis}


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def _(r):
    rest = r.full_shape(0, 2)
    attributes = {"reduction": r.pick("none", "sum", "mean"), "ignore_index": r.maybe(1)}
    return [Data((5, 4, *rest)), r.random.integers(0, 4, (5, *rest)), r.maybe(Data((4,), 1, 2))], attributes


def recurrent(gates):
    def make(r):
        steps, batch, inputs, size = r.int(1, 4), r.int(1, 3), r.int(1, 3), r.pick(2, 19)
        direction, layout = r.pick("forward", "reverse", "bidirectional"), r.since(14, r.flag(), 0)
        sides = 1 + (direction == "bidirectional")
        state = Data((batch, sides, size) if layout else (sides, batch, size), -1, 1)
        weights = [Data((sides, gates * size, width), -0.4, 0.4) for width in (inputs, size)]
        lengths = None if layout else r.maybe(np.array(r.ints(batch, 1, steps)))
        rest = [
            r.maybe(Data((sides, 2 * gates * size), -1, 1)),
            lengths,
            r.maybe(state),
            r.maybe(state),
            r.maybe(Data((sides, 3 * size), -1, 1)),
        ]
        attributes = {"hidden_size": size, "direction": direction, "layout": layout, "linear_before_reset": r.flag()}
        if not layout and r.flag():
            attributes |= {
                "clip": r.float(),
                "activations": [r.pick("Relu", "Softsign", "Sigmoid")] * (sides * min(gates, (gates + 2) // 2)),
            }
        return [Data((batch, steps, inputs) if layout else (steps, batch, inputs)), *weights, *rest], attributes

    return make


RECIPES.update(RNN=recurrent(1), GRU=recurrent(3), LSTM=recurrent(4))


@recipe("Attention")
def _(r):
    batch, shared, queries, keys, past = r.int(1, 2), r.int(1, 2), r.int(1, 9), r.int(1, 9), r.pick(0, 3)
    heads, merged = shared * r.int(1, 2), r.flag()

    def heads_of(count, steps, size):
        return Data((batch, steps, count * size) if merged else (batch, count, steps, size), -1, 1)

    mask = r.maybe(Data((*r.narrower((batch, heads)), queries, past + keys), 0, 1))
    caches = [Data((batch, shared, past, size), -1, 1) if past else None for size in (4, 3)]
    attributes = {"softcap": r.pick(0.0, 2.0), "qk_matmul_output_mode": r.int(0, 3)}
    attributes |= {"is_causal": r.flag(), "left_window_size": r.pick(-1, 2)} if r.is_free else {}
    attributes |= {"q_num_heads": heads, "kv_num_heads": shared} if merged else {}
    return [
        heads_of(heads, queries, 4),
        heads_of(shared, keys, 4),
        heads_of(shared, keys, 3),
        mask,
        *caches,
    ], attributes | {"outputs": r.pick(3, 4) if past else 1}


recipe("FlexAttention")(
    lambda r: ([Data((2, 4, r.int(1, 5), 3)), Data((2, 2, 4, 3)), Data((2, 2, 4, 5))], {"scale": r.maybe(0.5)})
)


@recipe("RotaryEmbedding")
def _(r):
    turned, positions = r.pick(4, 8), r.maybe(r.random.integers(0, 7, (2, 3)))
    table = Data((2, 3, turned // 2) if positions is None else (7, turned // 2), -1, 1)
    attributes = {"interleaved": r.flag(), "rotary_embedding_dim": turned, "num_heads": 2}
    return [Data(r.pick((2, 3, 16), (2, 2, 3, 8))), table, table, positions], attributes


@recipe("LinearAttention")
def _(r):
    rule, steps = r.pick("linear", "gated", "delta", "gated_delta"), r.size()
    decay = Data((2, steps, r.pick(2, 6)), -1, 0) if "gated" in rule else None
    beta = Data((2, steps, r.int(1, 2)), 0, 1) if "delta" in rule else None
    inputs = [Data((2, steps, width), -1, 1) for width in (12, 6, 22)]
    return [*inputs, Data((2, 2, 3, 11)), decay, beta], {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule}


@recipe("CausalConvWithState")
def _(r):
    taps, dilation = r.int(1, 4), r.since(29, r.int(1, 2), 1)
    inputs = [
        Data((2, 3, r.size())),
        Data((3, 1, taps)),
        r.maybe(Data((3,))),
        r.maybe(Data((2, 3, (taps - 1) * dilation))),
    ]
    return inputs, {"dilation": dilation, "activation": r.pick("none", "silu")}


@recipe("DFT")
def _(r):
    inverse, one_sided, axis = r.flag(), r.flag(), r.int(1, 2)
    parts = 1 + inverse if one_sided else r.int(1, 2)
    x = Data((r.size(), r.int(2, 23), r.int(2, 9), parts), -1, 1)
    return [x, r.maybe(np.array(r.int(2, 30))), np.array(axis)], {"inverse": inverse, "onesided": one_sided}


recipe("STFT")(
    lambda r: (
        [Data((2, 30, 1), -1, 1), np.array(r.int(1, 5)), r.maybe(Data((size := r.int(2, 14),), 0, 1)), np.array(size)],
        {"onesided": r.flag()},
    )
)


@recipe("Resize Upsample")
def _(r):
    scales = np.array([1, 1, r.pick(1, 2), r.pick(2, 3)], float)
    mode = r.pick("nearest", "linear", "cubic") if r.is_free and r.version >= 11 else "nearest"
    inputs = [np.zeros(0), scales] if r.version >= 11 else [scales]
    return [Data((1, 2, 3, 2)), *inputs], {"mode": mode, "height_scale": scales[2], "width_scale": scales[3]}


@recipe("GridSample")
def _(r):
    rank = r.since(20, r.int(1, 3), 2)
    prefix = r.since(20, "", "bi")
    mode = r.pick("nearest", prefix + "linear", prefix + "cubic") if r.is_free else "nearest"
    attributes = {
        "mode": mode,
        "padding_mode": r.pick("zeros", "border", "reflection") if r.is_free else "border",
        "align_corners": r.flag(),
    }
    return [Data((2, 2, *r.ints(rank, 2, 4))), Data((2, *r.ints(rank, 1, 2), rank), -2.5, 2.5)], attributes


recipe("AffineGrid")(
    lambda r: (
        [Data((2, rank := r.int(2, 3), rank + 1)), np.array([2, 1, *r.ints(rank, 2, 4)])],
        {"align_corners": r.flag()},
    )
)


def boxes(r, count):
    corners = r.random.integers(-2, 16, (count, 2)) / 2
    return np.hstack([corners, corners + r.random.integers(1, 12, (count, 2)) / 2])


@recipe("RoiAlign")
def _(r):
    attributes = {
        "mode": r.pick("avg", "max"),
        "output_height": 2,
        "output_width": r.int(1, 3),
        "sampling_ratio": r.int(0, 2),
        "spatial_scale": 0.6875,
    }
    return [Data((2, 2, 6, 7)), boxes(r, 3), np.array(r.ints(3, 0, 1))], attributes


recipe("MaxRoiPool")(
    lambda r: ([Data((2, 2, 6, 7)), np.insert(boxes(r, 3), 0, 1, axis=1)], {"pooled_shape": [2, r.int(1, 3)]})
)


@recipe("NonMaxSuppression")
def _(r):
    limits = [np.array([value]) for value in (r.int(0, 9), r.float(0, 0.5), r.float(-3, 0))]
    return [boxes(r, 24).reshape(2, 12, 4), Data((2, 3, 12)), *limits], {}


recipe("ImageDecoder")(
    lambda r: (
        [np.frombuffer(b"P6 2 1 255\n" + bytes(r.ints(6, 0, 255)), np.uint8)],
        {"pixel_format": r.pick("RGB", "BGR")},
    )
)
recipe("RegexFullMatch")(lambda r: ([r.words(*r.shape())], {"pattern": r.pick(".b", r"\w\s+.*")}))
recipe("StringSplit")(lambda r: ([r.words(3)], {"delimiter": r.maybe(" "), "maxsplit": r.maybe(2)}))
recipe("StringNormalizer")(
    lambda r: (
        [r.words(4)],
        {
            "stopwords": ["ab"],
            "is_case_sensitive": r.flag(),
            "case_change_action": r.pick("LOWER", "UPPER"),
            "locale": "C.UTF-8",
        },
    )
)


@recipe("TfIdfVectorizer")
def _(r):
    attributes = {
        "ngram_counts": [0, 2],
        "ngram_indexes": [0, 1, 2, 3],
        "weights": r.floats(4, 0, 1),
        "mode": r.pick("TF", "IDF", "TFIDF"),
    }
    attributes |= {"min_gram_length": r.int(1, 2), "max_gram_length": 2, "max_skip_count": r.int(0, 2)}
    return [Data(r.pick((9,), (2, 9)), 0, 2)], attributes | {"pool": [0, 1, 0, 1, 2, 2]}


recipe("SequenceEmpty")(lambda r: ([], {}))
recipe("SequenceConstruct")(lambda r: ([Data(r.shape()) for _ in range(r.int(1, 3))], {}))
recipe("SequenceInsert")(lambda r: ([Data(r.shape()), Data(r.shape()), r.maybe(np.array(r.int(0, 1)))], {}))
recipe("SequenceErase SequenceAt SequenceLength")(lambda r: ([Data(r.shape()), np.array(r.int(-2, 1))], {}))
recipe("ConcatFromSequence")(
    lambda r: ([Data(shape := r.shape(1))], {"axis": r.axis(len(shape)), "new_axis": r.flag()})
)


def passing_on(count, first=0):
    g = Graph(prefix="body_")
    return g.body(*[g.Identity(x) for x in [g.parameter() for _ in range(count)][first:]])


@recipe("If")
def _(r):
    branches = {name: (g := Graph(prefix=name)).body(g.Identity("captured")) for name in ("then_branch", "else_branch")}
    return [Data(())], branches | {"captured": Data(r.shape()), "outputs": 1}


recipe("Loop")(
    lambda r: ([np.array(r.int(0, 3)), np.array(True), Data(r.shape())], {"body": passing_on(3, 1), "outputs": 1})
)
recipe("SequenceMap")(lambda r: ([Data(r.shape()), Data(r.shape())], {"body": passing_on(2), "outputs": 2}))


@recipe("Scan")
def _(r):
    inputs = [Data((2, r.size())), Data((2, 3, r.size()))]
    return inputs if r.version > 8 else [None, *inputs], {"body": passing_on(2), "num_scan_inputs": 1, "outputs": 2}


# In `ai.onnx.ml`, the attributes `keys` and `values` get the name and the type that go with the input and the output.
recipe("ArrayFeatureExtractor")(lambda r: ([Data((r.size(), 4)), np.array(r.ints(3, 0, 3))], {}))
recipe("Normalizer")(lambda r: ([Data(r.full_shape(2), 1, 4)], {"norm": r.pick("MAX", "L1", "L2")}))
recipe("Scaler")(lambda r: ([Data((r.size(), 3))], {"offset": r.floats(3), "scale": r.floats(3)}))
recipe("FeatureVectorizer")(
    lambda r: ([Data((2, r.int(1, 4))), Data((2, r.int(1, 4)))], {"inputdimensions": r.ints(2, 1, 4)})
)
recipe("Imputer")(lambda r: ([Data((4, 3), 0, 0)], {"imputed": r.ints(3, 1, 9)}))
recipe("OneHotEncoder")(lambda r: ([Data((r.size(), 2), 0, 2)], {"cats": [2, 0]}))
recipe("CategoryMapper")(lambda r: ([Data(r.shape(1), 0, 2)], {"cats_int64s": [2, 0], "cats_strings": ["0", "1"]}))
recipe("LabelEncoder")(
    lambda r: (
        [Data(r.shape(1), 0, 2)],
        {"keys": [2, 0], "values": [5, 6], "classes_strings": r.since(2, None, ["2", "0"])},
    )
)
recipe("DictVectorizer")(lambda r: ([Data((2,))], {"vocabulary": [1, 7, 0]}))
recipe("CastMap")(lambda r: ([Data((2,), 1, 1)], {"map_form": r.pick("DENSE", "SPARSE"), "max_map": 4}))
recipe("ZipMap")(lambda r: ([Data((r.int(1, 3), 3))], {"classlabels": [4, 2, 7]}))


def transform(r):
    return r.pick("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")


@recipe("LinearRegressor LinearClassifier")
def _(r):
    attributes = {"coefficients": r.floats(6), "intercepts": r.floats(3), "targets": 3, "post_transform": transform(r)}
    return [Data((r.int(1, 4), 2))], attributes | {"classlabels": [4, 2, 7]}


def kernel(r):
    return {
        "kernel_type": r.pick("LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [0.3, 0.5, 2.0],
        "support_vectors": r.floats(8),
    }


recipe("SVMRegressor")(
    lambda r: (
        [Data((3, 2))],
        kernel(r) | {"n_supports": 4, "coefficients": r.floats(4), "rho": [0.2], "one_class": r.flag()},
    )
)


@recipe("SVMClassifier")
def _(r):
    attributes = kernel(r) | {
        "vectors_per_class": [1, 2, 1],
        "coefficients": r.floats(8),
        "rho": r.floats(3),
        "classlabels": [4, 2, 7],
    }
    return [Data((3, 2))], attributes | r.pick({}, {"prob_a": r.floats(3), "prob_b": r.floats(3)})


@recipe("TreeEnsembleRegressor TreeEnsembleClassifier")
def _(r):
    modes = [f"BRANCH_{r.pick('LEQ', 'LT', 'GTE', 'GT', 'EQ', 'NEQ')}" for _ in range(2)]
    nodes = {
        "treeids": [0] * 5 + [1],
        "nodeids": [0, 1, 2, 3, 4, 0],
        "featureids": r.ints(6, 0, 1),
        "values": [0.0, 1.0] * 3,
        "modes": modes + ["LEAF"] * 4,
    }
    nodes |= {"truenodeids": [1, 3, 0, 0, 0, 0], "falsenodeids": [2, 4, 0, 0, 0, 0]}
    votes = {"treeids": [0, 0, 0, 1, 1, 1], "nodeids": [2, 3, 4, 0, 0, 0], "ids": [0, 1, 2] * 2, "weights": r.floats(6)}
    attributes = {f"nodes_{name}": value for name, value in nodes.items()}
    attributes |= {f"{side}_{name}": value for name, value in votes.items() for side in ("target", "class")}
    attributes |= {"n_targets": 3, "classlabels": [4, 2, 7], "base_values": r.floats(3), "post_transform": transform(r)}
    return [Data((5, 2))], attributes | {"aggregate_function": r.pick("SUM", "AVERAGE", "MIN", "MAX")}


@recipe("TreeEnsemble")
def _(r):
    nodes = {
        "featureids": [0, 1],
        "truenodeids": [1, 1],
        "trueleafs": [0, 1],
        "falsenodeids": [0, 2],
        "falseleafs": [1, 1],
        "splits": Data((2,)),
    }
    attributes = {f"nodes_{name}": value for name, value in nodes.items()}
    attributes |= {
        "nodes_modes": helper.make_tensor("", 2, [2], r.ints(2, 0, 5)),
        "leaf_weights": Data((3,)),
        "leaf_targetids": [0, 1, 0],
    }
    return [Data((5, 2))], attributes | {"tree_roots": [0], "n_targets": 2, "aggregate_function": r.int(0, 1)}
