import numpy as np
import pytest

from support import Graph, normal

LOWEST = float(np.finfo(np.float32).min)


def test_matmul(each_engine, random):
    batches = [((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 3), (2, 3)), ((1,), (1, 1)), ((0,), (1,))]
    for _ in range(120):
        m, k, n = (int(random.choice([0, 1, 2, 7, 16, 33, 150], p=[0.03, *[0.97 / 6] * 6])) for _ in range(3))
        left, right = batches[random.integers(len(batches))]
        a = normal(random, *left, m, k) if random.random() < 0.9 else normal(random, k)
        b = normal(random, *right, k, n) if random.random() < 0.9 else normal(random, k)
        g = Graph()

        def operand(x, g=g):
            if x.ndim > 1 and random.random() < 0.3:
                return g.Transpose(
                    operand(x.swapaxes(-1, -2).copy()), perm=[*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
                )
            return g.Identity(x) if random.random() < 0.4 else g.input(x)

        y, expected = g.MatMul(operand(a), operand(b)), a.astype(np.float64) @ b
        for _ in range(random.integers(4)):
            term = normal(
                random,
                *(
                    size if random.random() < 0.6 else 1
                    for size in expected.shape[random.integers(expected.ndim + 1) :]
                ),
            )
            y, expected = (
                (g.Add(operand(term), y), expected + term)
                if random.random() < 0.7
                else (g.Mul(y, operand(term)), expected * term)
            )
        each_engine.check(g, y, expected=[np.asarray(expected)])


def test_deep_and_wide_products(each_engine, random):
    g = Graph()
    x = g.input(normal(random, 301, 3300))
    each_engine.check(g, g.Relu(g.Gemm(x, normal(random, 203, 3300), normal(random, 203), transB=1)))


def heads(g, random, *shape):
    """[batch, heads, length, depth], as a view of a projection."""
    batch, count, length, depth = shape
    return g.Transpose(
        g.input(normal(random, batch, length, count, depth), ["batch", None, count, depth]), perm=[0, 2, 1, 3]
    )


def padding_mask(random, batch, length):
    return (np.arange(length) < random.integers(1, length + 1, (batch, 1))).reshape(batch, 1, 1, length)


@pytest.mark.parametrize("spelling", ["eager", "divided", "sdpa", "masked_fill", "two_biases", "folded_heads"])
@pytest.mark.parametrize(("queries", "length", "depth"), [(1, 9, 8), (3, 700, 72), (13, 13, 20), (101, 1100, 32)])
def test_attention(each_engine, random, spelling, queries, length, depth):
    g = Graph()
    q, k, v = (heads(g, random, 2, 3, n, depth) for n in (queries, length, length))
    keep = padding_mask(random, 2, length)
    mask = g.input(np.where(keep, 0, LOWEST).astype(np.float32), ["batch", 1, 1, None])
    keys = g.Transpose(k, perm=[0, 1, 3, 2])

    def fold(x, *batch):
        return g.Reshape(x, g.Concat(list(batch), g.Shape(x, start=-2), axis=0))

    if spelling == "folded_heads":
        scores = fold(g.Add(fold(g.MatMul(fold(q, -1), fold(keys, -1)), -1, 3), mask), -1)
        v = fold(v, -1)
    elif spelling == "sdpa":
        scores = g.Add(g.MatMul(g.Mul(q, 0.4), g.Mul(keys, 0.4)), mask)
    elif spelling == "masked_fill":
        scores = g.Where(g.input(~keep), -np.inf, g.Mul(0.2, g.MatMul(q, keys)))
    elif spelling == "two_biases":
        scores = g.Add(mask, g.Add(g.MatMul(q, keys), normal(random, 3, queries, length)))
    else:
        scores = g.Add(g.Div(g.MatMul(q, keys), 5.0) if spelling == "divided" else g.Mul(g.MatMul(q, keys), 0.2), mask)
    weights = g.Softmax(scores)
    y = g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights) if spelling == "sdpa" else weights, v)
    steps = each_engine.steps(g, y)
    assert {"Attention, in place", "Attention"} & set(steps) and "Softmax" not in steps
    each_engine.check(g, y)


@pytest.mark.parametrize("fill", [LOWEST, -np.inf])
@pytest.mark.parametrize("cleans", [False, True])
@pytest.mark.parametrize("queries", [4, 70])
def test_attention_with_masked_blocks_and_rows(engine, random, fill, cleans, queries):
    keep = np.tril(np.ones((queries, 1200), bool), 600)
    keep[1], keep[queries * 3 // 4 :, :590] = False, False
    g = Graph()
    q, k, v = (g.input(normal(random, *shape)) for shape in ((2, queries, 8), (2, 1200, 8), (2, 1200, 5)))
    keys = g.Transpose(k, perm=[0, 2, 1])
    weights = g.Softmax(g.Add(g.MatMul(q, keys), np.where(keep, 0, fill).astype(np.float32)))
    y = g.MatMul(g.Where(g.IsNaN(weights), 0.0, weights) if cleans else weights, v)
    assert engine.steps(g, y)[-1] == ("Attention, in place" if queries == 4 else "Attention")
    engine.check(g, y)


def test_attention_broadcasts_like_its_parts(engine, random):
    g = Graph()
    shapes = [(2, 3, 5, 4), (2, 3, 4, 6), (2, 3, 6, 7), (2, 3, 5, 6)]
    q, keys, v, bias = (g.input(normal(random, *shape)) for shape in shapes)
    y = g.MatMul(g.Softmax(g.Add(g.MatMul(q, keys), bias)), v)
    variants = [
        {},
        {0: (1, 3, 1, 4)},
        {1: (2, 1, 4, 1)},
        {3: (1, 1, 5, 1)},
        {0: (1, 1, 5, 4), 1: (1, 1, 4, 6), 3: (1, 1, 1, 6)},
        {0: (2, 3, 0, 4), 3: (2, 3, 0, 6)},
    ]
    engine.check(
        g,
        y,
        feeds=[
            {f"x{i}": normal(random, *changed.get(i, shape)) for i, shape in enumerate(shapes)} for changed in variants
        ],
    )


def test_grouped_heads_with_a_cache_are_not_repeated(engine, random):
    g = Graph()

    def repeated(past, new):
        joined = g.Concat(g.input(past, [1, 2, "past", 8]), g.input(new, [1, 2, "new", 8]), axis=2)
        length = g.Shape(joined, start=2, end=3)
        many = g.Expand(g.Unsqueeze(joined, [2]), g.Concat([1, 2, 3], length, [8], axis=0))
        return g.Reshape(many, g.Concat([1, 6], length, [8], axis=0))

    k, v = (repeated(normal(random, 1, 2, 11, 8), normal(random, 1, 2, 4, 8)) for _ in range(2))
    q, bias = (
        g.input(normal(random, 1, 6, 4, 8), [1, 6, "new", 8]),
        g.input(normal(random, 1, 6, 4, 15), [1, 6, "new", "total"]),
    )
    y = g.MatMul(g.Softmax(g.Add(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), bias)), v)
    assert engine.steps(g, y) == ["Concat", "Concat", "Attention, in place"]
    first_step = {
        name: x[:, :, :0] if x.shape[2] == 11 else x[..., :4] if x.shape[3] == 15 else x for name, x in g.feed.items()
    }
    engine.check(g, y, feeds=[g.feed, first_step])


@pytest.mark.parametrize("near_miss", ["other_axis", "weights_are_an_output", "scaled_bias", "mild_fill"])
def test_what_only_looks_like_attention(engine, random, near_miss):
    g = Graph()
    q, keys, v, bias = (g.input(normal(random, 2, 6, 6)) for _ in range(4))
    scores = g.Add(g.MatMul(q, keys), bias)
    if near_miss == "scaled_bias":
        scores = g.Mul(scores, 0.5)
    if near_miss == "mild_fill":
        scores = g.Where(g.Less(bias, 0.0), -3.0, scores)
    weights = g.Softmax(scores, axis=1 if near_miss == "other_axis" else -1)
    engine.check(g, g.MatMul(weights, v), *[weights] * (near_miss == "weights_are_an_output"))
