"""Models that reach the engine's shared state, each with a function from a size to its inputs."""

import numpy as np
from onnx import TensorProto

from support import Graph, normal


def numbers(*shape):
    return normal(np.random.default_rng(shape), *shape)


def images():
    g = Graph()
    x = g.input(numbers(1, 3, 1, 1), [1, 3, "h", "w"])
    x = g.MaxPool(g.Relu(g.Conv(x, numbers(32, 3, 3, 3), pads=[1] * 4)), kernel_shape=[2, 2], pads=[0, 0, 1, 1])
    x = g.Add(x, g.Conv(x, numbers(32, 32, 3, 3), pads=[1] * 4))
    return g.model(g.ReduceMean(x, [2, 3]), x), lambda n: {"x0": numbers(1, 3, 1 + n % 61, 1 + n // 3)}


def text():
    """Its two inputs claim one length. Where they differ, the general program is compiled."""
    g = Graph()
    ids, bias = g.input(np.zeros(1, np.int64), ["n"]), g.input(numbers(1), ["n"])
    x = g.LayerNormalization(g.Gather(numbers(50, 48), ids), numbers(48))
    q, k, v = (g.MatMul(x, numbers(48, 48) / scale) for scale in (5, 6, 7))
    y = g.MatMul(g.Softmax(g.Add(g.MatMul(q, g.Transpose(k)), bias)), v)
    return g.model(y, g.ReduceSum(y)), lambda n: {"x0": np.arange(n + 1) % 50, "x1": numbers(n + 1 if n % 5 else 1)}


def loop():
    g, body = Graph(), Graph(prefix="body")
    trips, x = g.input(np.array(1)), g.input(numbers(1, 16))
    _, go, state = (body.parameter() for _ in range(3))
    state = body.Tanh(body.MatMul(state, numbers(16, 16)))
    step = body.body(body.Identity(go), state, body.ReduceSum(state, [0], keepdims=0))
    last, sums = g.Loop(trips, None, x, body=step, outputs=2)
    words = g.Cast(g.NonZero(g.Relu(sums)), to=TensorProto.STRING)
    return g.model(last, g.Cast(words, to=TensorProto.FLOAT)), lambda n: {
        "x0": np.array(1 + n % 7),
        "x1": numbers(1 + n, 16),
    }


def forest_attributes(trees):
    random = np.random.default_rng(0)
    return {
        "n_targets": 1,
        "nodes_treeids": np.arange(trees).repeat(3).tolist(),
        "nodes_nodeids": [0, 1, 2] * trees,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * trees,
        "nodes_featureids": random.integers(8, size=3 * trees).tolist(),
        "nodes_values": normal(random, 3 * trees).tolist(),
        "nodes_truenodeids": [1, 0, 0] * trees,
        "nodes_falsenodeids": [2, 0, 0] * trees,
        "target_treeids": np.arange(trees).repeat(2).tolist(),
        "target_nodeids": [1, 2] * trees,
        "target_ids": [0, 0] * trees,
        "target_weights": normal(random, 2 * trees).tolist(),
    }


def forest():
    g = Graph()
    y = g.TreeEnsembleRegressor(g.input(numbers(1, 8)), domain="ai.onnx.ml", **forest_attributes(700))
    return g.model(y), lambda n: {"x0": numbers(1 + n, 8)}


def integers():
    g = Graph()
    x, _, zero = g.DynamicQuantizeLinear(g.input(numbers(1, 96)), outputs=3)
    y = g.MatMulInteger(x, (numbers(96, 96) * 30).astype(np.int8), zero)
    z = g.LSTM(
        g.Unsqueeze(g.Cast(y, to=TensorProto.FLOAT), [1]), numbers(1, 64, 96) / 1e5, numbers(1, 64, 16), hidden_size=16
    )
    return g.model(y, z), lambda n: {"x0": numbers(1 + n, 96)}


MODELS = [images, text, loop, forest, integers]


def swelling():
    """It needs twice the bytes that its input names, gives them as its second output, and sums them for its first."""
    g = Graph()
    many = g.Sin(g.Cast(g.Range(0, g.Div(g.input(np.array(1)), 8), 1), to=TensorProto.FLOAT))
    return g.model(g.ReduceMax(many), many).SerializeToString()


def bits(outputs):
    return [(x.shape, x.tobytes()) for x in outputs]
