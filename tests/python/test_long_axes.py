"""Operators choose other loops for long rows, short rows and wide bands than the small cases reach."""

import numpy as np
import pytest
from onnx import helper

from support import Graph, assert_same, normal

SHAPES = [(3, 700), (700, 3), (2, 40, 530), (300, 9, 1)]
TYPES = [np.float32, np.float64, np.int32, np.int64, np.uint8, np.int16]


def values(random, dtype, *shape):
    return random.integers(0 if dtype == np.uint8 else -20, 20, shape).astype(dtype)


def check(engine, g, pairs):
    outputs, wanted = zip(*pairs, strict=True)
    for threads in (1, 3):
        for got, want in zip(engine.run(g, *outputs, threads=threads), wanted, strict=True):
            assert_same(got, want, 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_broadcasts_casts_and_transposes(each_engine, random, shape, dtype):
    g, x, pairs = Graph(), values(random, dtype, *shape), []
    name = g.input(x)
    for other in (shape, shape[-1:], (*shape[:-1], 1), ()):
        y = values(random, dtype, *other[::-1])
        turned, y = g.Transpose(g.input(y)), y.T
        pairs += [(g.Mul(name, turned), x * y), (g.Max(turned, name), np.maximum(x, y)), (g.Less(turned, name), y < x)]
        pairs.append((g.Where(g.Equal(name, turned), g.Abs(name), turned), np.where(x == y, abs(x), y)))
    for to in (np.float32, np.float64, np.int32, np.int64, np.uint8, np.bool_):
        pairs.append((g.Cast(g.Abs(name), to=helper.np_dtype_to_tensor_dtype(np.dtype(to))), abs(x).astype(to)))
    check(each_engine, g, [*pairs, (g.Transpose(name), x.T)])


def test_any_byte_but_zero_is_true(engine):
    g, a, b = Graph(), np.uint8([0, 1, 2, 128] * 40), np.uint8([0, 1, 2, 128]).repeat(40)
    x, y = (g.BitCast(g.input(v), to=helper.TensorProto.BOOL) for v in (a, b))
    g.opset, a, b = 26, a != 0, b != 0
    pairs = [(g.And(x, y), a & b), (g.Or(x, y), a | b), (g.Xor(x, y), a ^ b), (g.Equal(x, y), a == b), (g.Not(x), ~a)]
    check(engine, g, pairs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("shape", SHAPES)
def test_along_each_axis(each_engine, random, shape, dtype):
    g, x, pairs = Graph(), values(random, dtype, *shape), []
    if dtype != np.int32:
        x.flat[random.integers(x.size, size=3)] = np.nan
    name = g.input(x)
    for axis, length in enumerate(shape):
        flipped = np.flip(x, axis)
        sums = np.flip(flipped.cumsum(axis, dtype), axis)
        pairs += [
            (g.ArgMax(name, axis=axis, keepdims=0), x.argmax(axis)),
            (g.ArgMin(name, axis=axis, keepdims=0, select_last_index=1), length - 1 - flipped.argmin(axis)),
            (g.CumSum(name, axis), x.cumsum(axis, dtype)),
            (
                g.CumSum(name, axis, reverse=1, exclusive=1),
                np.append(sums.take(range(1, length), axis), np.zeros_like(x.take([0], axis)), axis),
            ),
            (g.ReduceSum(name, [axis], keepdims=0), x.sum(axis, dtype)),
            (g.ReduceMin(name, [axis], keepdims=0), x.min(axis)),
        ]
        for k in {1, min(length, 7)}:
            pairs.append(
                (g.TopK(name, [k], axis=axis, largest=0, outputs=2)[1], x.argsort(axis, "stable").take(range(k), axis))
            )
        indices = random.integers(-length, length, shape)
        pairs.append((g.GatherElements(name, indices, axis=axis), np.take_along_axis(x, indices, axis)))
        places, added = list(np.indices(shape)), x.copy()
        places[axis] = indices
        np.add.at(added, tuple(places), x)
        pairs.append((g.ScatterElements(name, indices, name, axis=axis, reduction="add"), added))
        if dtype != np.int32:
            pairs.append(
                (g.Hardmax(name, axis=axis), (np.indices(shape)[axis] == x.argmax(axis, keepdims=True)).astype(dtype))
            )
    check(each_engine, g, pairs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(5, 2), (70, 4), (9, 8), (4, 37), (40_001, 3), (3, 5, 70)])
def test_reductions_and_rankings(each_engine, random, shape, dtype):
    g, x, pairs = Graph(), values(random, dtype, *shape), []
    name = g.input(x)
    for axes in {(0,), (-1,), (0, -1)}:
        pairs.append((g.ReduceSum(name, list(axes)), x.sum(axes, dtype, keepdims=True)))
        pairs.append((g.ReduceMax(name, list(axes), keepdims=0), x.max(axes)))
        pairs.append((g.ReduceMean(name, list(axes), keepdims=0), x.mean(axes, np.float64).astype(dtype)))
    for k in {2, shape[-1]}:
        places = (-x).argsort(-1, "stable")[..., :k]
        pairs += zip(g.TopK(name, [k], outputs=2), (np.take_along_axis(x, places, -1), places), strict=True)
    pairs.append((g.NonZero(g.Greater(name, np.array(3, dtype))), np.array(np.nonzero(x > 3))))
    pairs.append((g.Gather(name, [1, -1, 0], axis=-1), x[..., [1, -1, 0]]))
    pairs.append((g.Clip(name, np.array(-3, dtype), np.array(7, dtype)), x.clip(-3, 7)))
    check(each_engine, g, pairs)


def test_float64_exponentials_are_within_three_units(each_engine, random):
    edges = [0.0, -0.0, 1e-300, 709.7, 709.8, -708.4, -745.0, -745.2, np.inf, -np.inf, np.nan]
    x = np.concatenate([edges, random.uniform(-740, 709, 5000), random.normal(size=5000), 2.0 ** -np.arange(60)])
    g = Graph()
    name, exact = g.input(x), x.astype(np.longdouble)
    got = each_engine.run(g, g.Exp(name), g.Tanh(name))
    with np.errstate(over="ignore"):
        for result, wanted in zip(got, (np.exp(exact), np.tanh(exact)), strict=True):
            np.testing.assert_allclose(result, wanted.astype(np.float64), 3 * 2.0**-52, 5e-324)


@pytest.mark.parametrize("extra", [1, -1])
def test_int32_quotients_are_exact(each_engine, random, extra):
    a = np.append(random.integers(-(2**31), 2**31, 3000), [-(2**31), 2**31 - 1, -(2**31)])
    b = np.append(random.integers(2, 2 ** random.integers(2, 32, 3000)) * random.choice([1, -1], 3000), [3, 2, extra])
    g = Graph()
    wanted = (np.sign(a) * np.sign(b) * (abs(a) // abs(b))).astype(np.int32)
    [got] = each_engine.run(g, g.Div(g.input(a.astype(np.int32)), g.input(b.astype(np.int32))))
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.uint64])
def test_products_of_other_types(each_engine, random, dtype):
    g, a, b = Graph(), values(random, dtype, 2, 131, 29), values(random, dtype, 2, 29, 35)
    check(each_engine, g, [(g.MatMul(g.input(a), g.input(b)), a @ b), (g.MatMul(g.input(a), b[0]), a @ b[0])])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(37, 50), (9, 100), (300, 2), (300, 3)])
def test_transposes_and_steps(each_engine, random, shape, dtype):
    g, x = Graph(), random.integers(256, size=shape).astype(dtype)
    name = g.input(x)
    check(each_engine, g, [(g.Transpose(name), x.T), (g.Slice(name, [0], [999], [1], [2]), x[:, ::2])])


def test_many_strings(engine, random):
    words = np.array([f"a longer word {n}" for n in random.integers(900, size=3000)], object)
    g, known = Graph(), [f"a longer word {n}" for n in range(500)]
    name = g.input(words)
    joined = g.StringConcat(name, g.input(words[:1]))
    numbers = g.CategoryMapper(name, domain="ai.onnx.ml", cats_strings=known, cats_int64s=list(range(500)))
    got = engine.run(g, joined, g.Identity(joined), g.StringSplit(name, outputs=2)[0], numbers, threads=3)
    assert got[0].tolist() == got[1].tolist() == (words + words[0]).tolist()
    assert got[2].tolist() == [word.split() for word in words]
    assert got[3].tolist() == [known.index(word) if word in known else -1 for word in words]


@pytest.mark.parametrize(
    ("left", "right"),
    [((1, 300), (300, 211)), ((300,), (300, 70)), ((2, 130, 77), (77, 1)), ((211, 77), (77,)), ((1, 130), (130, 2101))],
)
def test_a_vector_and_a_matrix_that_is_no_weight(each_engine, random, left, right):
    g = Graph()
    each_engine.check(g, g.MatMul(g.input(normal(random, *left)), g.input(normal(random, *right))))


def test_many_rows_times_one_column_of_weights(each_engine, random):
    g = Graph()
    scores = g.Gemm(g.input(normal(random, 203, 41)), normal(random, 41, 1), normal(random, 1))
    each_engine.check(g, g.Tanh(g.Relu(g.Add(scores, g.input(normal(random, 203, 1))))))


def test_log_softmax_of_many_short_rows(each_engine, random):
    g, x = Graph(), 10 * normal(random, 300, 3)
    shifted = (x - x.max(1, keepdims=True)).astype(np.float64)
    wanted = shifted - np.log1p(np.where(shifted == 0, 0, np.exp(shifted)).sum(1, keepdims=True))
    np.testing.assert_allclose(each_engine.run(g, g.LogSoftmax(g.input(x)))[0], wanted, 1e-5)
