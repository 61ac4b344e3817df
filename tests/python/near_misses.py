"""Random graphs of what the rewrites look for, with small slips, and with declared shapes that mislead."""

import math

import numpy as np
from onnx import TensorProto, helper

from support import Graph, normal

SIBLINGS = [("Add", "Sub", "Mul"), ("Div", "Mul"), ("Sigmoid", "Tanh", "Erf", "Relu"), ("ReduceMean", "ReduceMax")]


class Slipping(Graph):
    """Now and then a node gets another operator, order, operand or constant, or becomes an output."""

    def __init__(self, random):
        super().__init__()
        self.random, self.rate, self.shown, self.recent = random, random.choice([0, 0.02, 0.06]), [], []

    def slips(self):
        return bool(self.random.random() < self.rate)

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def either(self, right, *wrong):
        return self.pick(wrong) if self.random.random() < 3 * self.rate else right

    def misdeclared_input(self, array):
        """Its open dimensions may share a name whatever their sizes."""
        share = self.pick([0, 0.3, 1])
        names = [self.pick(["a", "b", f"size{n}", f"size{n}", f"size{n}", None]) for n in array.shape]
        dims = [name if self.random.random() < share else n for name, n in zip(names, array.shape, strict=True)]
        return self.input(array, None if self.slips() else dims)

    def _operand(self, value):
        if isinstance(value, float) and self.slips():
            value = self.pick([value * 2, -value, value + 0.25, np.full([1] * self.pick([1, 5]), value, np.float32)])
        if isinstance(value, float | np.ndarray) and self.slips():
            return self.misdeclared_input(np.asarray(value, np.float32 if isinstance(value, float) else None))
        return super()._operand(value)

    def __getattr__(self, op_type):
        def add(*inputs, **attributes):
            family = next((family for family in SIBLINGS if op_type in family), None)
            if (op_type in ("Add", "Mul") and self.random.random() < 0.5) or (op_type == "Sub" and self.slips()):
                inputs = inputs[::-1]
            if family and self.recent and self.slips():
                inputs = self.pick(self.recent[-4:]), *inputs[1:]
            name = Graph.__getattr__(self, self.pick(family) if family and self.slips() else op_type)(
                *inputs, **attributes
            )
            self.recent += [name] * bool(family)
            self.shown += [name] * (isinstance(name, str) and self.slips())
            return name

        return add

    def numbers(self, *shape):
        """On a grid, so that sums before a quantization are exact."""
        return np.rint(normal(self.random, *shape) * 8) / 8

    def along(self, shape, axis):
        """A constant that varies along that axis, or nearly so."""
        sizes = [shape[axis]] + [1] * (3 - axis % 4)
        return self.numbers(*self.either(sizes, [1], shape[2:], [shape[3]], [shape[2], 1], [2, 1, 1, 1, 1]))


# Each takes a value of four axes and its shape, and gives another.
def activation(g, x, shape):
    def cubic():
        return g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), math.sqrt(2 / math.pi))

    spellings = [
        lambda: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1.0)), 0.5),
        lambda: g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(cubic()), 1.0)),
        lambda: g.Mul(x, g.Sigmoid(x)),
        lambda: g.Mul(x, g.HardSigmoid(x, alpha=g.pick([0.2, 1 / 6]))),
        lambda: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), np.float32(g.either(0, -1)), np.float32(g.either(6, 5)))), 6.0),
        lambda: g.Pow(g.Add(g.Abs(x), 0.5), g.pick([1.0, 2.0, 3.0, 4.0, 0.5, -0.5, -1.0, 1.5])),
        lambda: g.Relu(g.Add(g.Tanh(x), g.misdeclared_input(g.numbers(*(g.pick([n, n, 1]) for n in shape))))),
    ]
    return g.pick(spellings)(), shape


def layer_norm(g, x, shape):
    axes = g.pick([[-1], [3], [2, 3], [1]])
    d = g.Sub(x, g.ReduceMean(x, g.either(axes, [2], [1, 3]))) if g.pick([0, 1, 1]) else x
    variance = g.Add(g.ReduceMean(g.pick([lambda: g.Pow(d, 2.0), lambda: g.Mul(d, d)])(), axes), 0.25)
    y = g.pick(
        [
            lambda: g.Div(d, g.Sqrt(variance)),
            lambda: g.Mul(d, g.Reciprocal(g.Sqrt(variance))),
            lambda: g.Mul(d, g.Pow(variance, -0.5)),
        ]
    )()
    for op in g.pick([[], [g.Mul], [g.Add], [g.Mul, g.Add], [g.Mul, g.Add]]):
        y = op(y, g.numbers(*shape[2:]) if len(axes) == 2 else g.along(shape, axes[0]))
    return y, shape


def group_norm(g, x, shape):
    groups = g.pick([n for n in (1, 2, 3, 4, shape[1]) if math.prod(shape[1:]) % n == 0])
    y = g.InstanceNormalization(g.Reshape(x, [0, groups, -1]), g.numbers(groups), g.numbers(groups), epsilon=0.25)
    if g.slips():
        shape = [shape[0], shape[2], shape[1], shape[3]]
        return g.Reshape(y, shape), shape
    return g.Reshape(y, g.Shape(x)), shape


def attention(g, q, shape):
    batch, heads, queries, depth = shape
    keys, folds = g.pick([1, 5, queries, 19]), g.random.random() < 0.25

    def cache(repeats):
        if not repeats:
            return g.misdeclared_input(g.numbers(g.either(batch, 1), g.either(heads, 1), keys, depth))
        place = g.either(2, 1)
        x = g.Unsqueeze(g.misdeclared_input(g.numbers(batch, heads // repeats, keys, depth)), [place])
        return g.Reshape(g.Expand(x, [repeats if axis == place else 1 for axis in range(5)]), [0, heads, -1, depth])

    repeats = g.pick([0, 0, *(n for n in (2, 3, heads) if heads % n == 0)])
    k, v = g.Transpose(cache(repeats), perm=[0, 1, 3, 2]), cache(g.either(repeats, 0, heads))
    q = g.Mul(q, 0.5) if g.pick([0, 1]) else q
    if folds:
        q, k, v = g.Reshape(q, [-1, queries, depth]), g.Reshape(k, [-1, depth, keys]), g.Reshape(v, [-1, keys, depth])
    scores = g.MatMul(q, k)
    scores = g.Reshape(scores, [batch, heads, queries, keys]) if folds else scores
    for _ in range(g.pick([0, 1, 2, 3])):
        sizes = [g.pick([n, 1]) for n in (batch, heads, queries, keys)][g.pick([0, 0, 1, 2, 3]) :]
        kept = g.random.random(sizes) < 0.7
        kept[..., 0] |= g.either(True, False)
        mask = g.pick([-np.inf, -3e38, -1e4])
        match g.pick(["scale", "bias", "mask", "where"]):
            case "scale":
                scores = g.Div(scores, 4.0)
            case "bias":
                scores = g.Add(scores, g.misdeclared_input(g.numbers(*sizes)))
            case "mask":
                scores = g.Add(scores, g.misdeclared_input(np.where(kept, 0, mask).astype(np.float32)))
            case _ if g.pick([0, 1]):
                scores = g.Where(g.misdeclared_input(kept), scores, np.float32(mask))
            case _:
                scores = g.Where(g.misdeclared_input(~kept), np.float32(mask), scores)
    weights = g.Softmax(g.Reshape(scores, [-1, queries, keys]) if folds else scores, axis=g.either(-1, -2))
    weights = g.Where(g.IsNaN(weights), 0.0, weights) if g.pick([0, 0, 1]) else weights
    y = g.MatMul(weights, v)
    return g.Reshape(y, shape) if folds else y, shape


def convolve(g, x, shape, kernel, is_depthwise=False, weights=lambda w: w):
    channels = shape[1] if is_depthwise else g.pick([shape[1], 3, 8, 24])
    stride, pad = g.pick([1, 1, 1, 2]), kernel // 2 + g.either(0, 1)
    w = weights(g.numbers(channels, 1 if is_depthwise else shape[1], kernel, kernel) / 4)
    y = g.Conv(
        x,
        w,
        g.pick([None, g.numbers(channels)]),
        group=channels if is_depthwise else 1,
        strides=[stride] * 2,
        pads=[pad] * 4,
    )
    return y, [shape[0], channels, *((n + 2 * pad - kernel) // stride + 1 for n in shape[2:])]


def convolution(g, x, shape):
    if g.pick([0, 1]):
        pads = [0, g.either(0, 1), g.pick([0, 1, 2]), g.either(1, -1), 0, 0, g.pick([0, 1]), 1]
        x = g.Pad(x, pads, np.float32(g.either(0, 1)), mode=g.either("constant", "edge"))
        shape = [n + pads[axis] + pads[axis + 4] for axis, n in enumerate(shape)]
    y, shape = convolve(g, x, shape, g.pick([1, 3]), g.pick([False, False, True]))
    if g.pick([0, 1]):
        y = g.BatchNormalization(y, *(g.numbers(shape[1]) for _ in range(3)), 1 + g.numbers(shape[1]) ** 2)
    for _ in range(g.pick([0, 1, 2])):
        y = g.pick([g.Add, g.Mul, g.Sub])(y, g.along(shape, 1))
    return g.Relu(g.Add(y, g.misdeclared_input(g.numbers(*shape[g.either(0, 1, 2) :])))) if g.pick([0, 1]) else y, shape


def chain_of_layers(g, x, shape):
    y, shape = convolve(g, x, shape, g.either(1, 3))
    y = g.Relu(y) if g.pick([0, 1]) else y
    if g.pick([0, 1]):
        y, shape = convolve(g, y, shape, g.pick([3, 5]), g.either(True, False))
    else:
        y = g.pick([g.MaxPool, g.AveragePool])(y, kernel_shape=[3, 3], pads=[1] * 4)
    z, last = convolve(g, g.Mul(y, g.Sigmoid(y)) if g.pick([0, 1]) else y, shape, g.either(1, 3))
    return g.Add(z, y) if last == shape else z, last


def projections(g, x, shape):
    parts, widths = [], [g.either(g.pick([48, 96]), 5, 64) for _ in range(g.pick([1, 2, 3]))]
    is_half = g.pick([0, 0, 1])
    for width in widths:
        w = g.numbers(shape[3], width) / 4
        if g.either(is_half, not is_half):
            w = (
                g.Transpose(g.Cast(w.T.astype(np.float16), to=TensorProto.FLOAT))
                if g.pick([0, 1])
                else g.Cast(w.astype(np.float16), to=TensorProto.FLOAT)
            )
        y = g.MatMul(g.Neg(x) if g.slips() else x, w)
        parts.append(g.Add(y, g.along([*shape[:3], width], 3)) if g.pick([0, 1]) else y)
    return g.Concat(*parts, axis=-1), [*shape[:3], sum(widths)]


def quantized(g, x, shape):
    """With scales that are powers of two. It must come first, while the values are still on the grid."""

    def new_code():
        dtype = g.pick([np.uint8, np.int8])
        return np.float32(2.0 ** -g.pick([2, 3, 4])), dtype(g.pick([0, 3, 120]))

    def round_trip(value, code):
        return g.DequantizeLinear(g.QuantizeLinear(value, *code), g.either(code[0], 2 * code[0]), code[1])

    def weights(w, axis=0):
        axis = g.either(axis, 1 - axis)
        each, dtype = [w.shape[axis]] * g.pick([0, 1]), g.pick([np.uint8, np.int8])
        zeros = (g.random.integers(-2, 3, each) * g.pick([0, 1]) + 128 * (dtype == np.uint8)).astype(dtype)
        scales = (2.0 ** g.random.integers(-6, -4, each)).astype(np.float32)
        return g.DequantizeLinear((w * 32 + 128 * (dtype == np.uint8)).astype(dtype), scales, zeros, axis=axis)

    first = new_code()
    x = round_trip(x, first)
    if g.pick([0, 1]):
        x = g.pick([lambda: g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), lambda: g.Reshape(x, shape)])()
        x = round_trip(x, g.either(first, new_code()))
    if g.pick([0, 1]):
        y, result = convolve(g, x, shape, g.pick([1, 3]), g.pick([False, True]), weights)
    else:
        y, result = g.MatMul(x, weights(g.numbers(shape[3], shape[3]) / 4, 1)), shape
        y = g.Add(y, g.along(shape, 3)) if g.pick([0, 1]) else y
    y = round_trip(y, new_code()) if g.pick([0, 1]) else y
    y = g.Add(y, x) if result == shape else y
    return round_trip(g.Relu(y) if g.pick([0, 1]) else y, new_code()), result


def views(g, x, shape):
    """Some change nothing, and some are computed twice."""
    order = g.pick([[0, 1, 2, 3], [0, 2, 3, 1], [0, 1, 3, 2], [0, 2, 1, 3]])
    shape = [shape[axis] for axis in order]
    y = g.Add(g.Transpose(x, perm=order), g.Transpose(x, perm=order))
    same = [lambda: g.Expand(y, g.Shape(y)), lambda: g.Tile(y, [1] * 4), lambda: g.Reshape(y, [0, 0, -1, shape[3]])]
    return g.pick([*same, lambda: g.Slice(y, [-1], [-99], [g.pick([1, 2, 3])], [-1])])(), shape


RECIPES = [activation, layer_norm, group_norm, attention, attention, convolution, chain_of_layers, projections, views]


def random_model(random):
    g = Slipping(random)
    shape = [g.pick([1, 2]), g.pick([1, 2, 4, 6, 8]), g.pick([1, 2, 4, 6, 9]), g.pick([2, 4, 6, 16])]
    x = g.misdeclared_input(g.numbers(*shape))
    for recipe in [g.pick([*RECIPES, quantized, quantized]), *(g.pick(RECIPES) for _ in range(g.pick([0, 1])))]:
        x, shape = recipe(g, x, shape)
    model = g.model(*dict.fromkeys([x, *g.shown]))
    # What a file says of its outputs and inner values is often wrong.
    declared = helper.make_tensor_value_info(x, TensorProto.FLOAT, [g.pick([n, n, 7, "a"]) for n in shape])
    model.graph.output[0].CopyFrom(declared)
    model.graph.value_info.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["a", 1]) for name in g.recent[:2]
    )
    return model, g.feed
