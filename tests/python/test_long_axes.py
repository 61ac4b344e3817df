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


@pytest.mark.parametrize(
    ("left", "right"), [((1, 300), (300, 211)), ((300,), (300, 70)), ((2, 130, 77), (77, 1)), ((211, 77), (77,))]
)
def test_a_vector_and_a_matrix_that_is_no_weight(each_engine, random, left, right):
    g = Graph()
    each_engine.check(g, g.MatMul(g.input(normal(random, *left)), g.input(normal(random, *right))))


def test_log_softmax_of_many_short_rows(each_engine, random):
    g, x = Graph(), 10 * normal(random, 300, 3)
    shifted = (x - x.max(1, keepdims=True)).astype(np.float64)
    wanted = shifted - np.log1p(np.where(shifted == 0, 0, np.exp(shifted)).sum(1, keepdims=True))
    np.testing.assert_allclose(each_engine.run(g, g.LogSoftmax(g.input(x)))[0], wanted, 1e-5)
