"""Quantized graphs run on integers or narrow weights, and give what they give in float64."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from float64 import reference
from ort_client import relative_error
from support import Graph, normal

BYTES = [np.uint8, np.int8]


def codes(random, dtype, *shape):
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def coded(random, dtype, scale):
    """With powers of two for scales, float32 is exact and no rounding can go either way."""
    return np.float32(scale), codes(random, dtype)


def round_trip(g, x, code):
    return g.DequantizeLinear(g.QuantizeLinear(x, *code), *code)


def weight(g, random, dtype, shape, axis):
    each = [shape[axis]] * random.integers(2)
    scales = (2.0 ** random.integers(-9, -7, each)).astype(np.float32)
    zeros = (codes(random, np.int8, *each) // 16 * random.integers(2) + 128 * (dtype == np.uint8)).astype(dtype)
    return g.DequantizeLinear(codes(random, dtype, *shape), scales, zeros.reshape(each), axis=axis)


def kinds(engine, g, *outputs):
    return [step.split(",")[0] for step in engine.steps(g, *outputs) if "copy of" not in step]


WINDOWS = [
    ((1, 19, 7, 9), (40, 19, 1, 1), {}),
    ((2, 3, 17, 12), (21, 3, 5, 5), {"strides": [2, 2], "pads": [2, 1, 2, 0]}),
    ((1, 16, 9, 9), (18, 8, 3, 3), {"group": 2, "dilations": [2, 1], "pads": [1] * 4}),
    ((2, 35, 8, 11), (35, 1, 3, 3), {"group": 35, "strides": [1, 2], "pads": [1] * 4}),
    ((1, 6, 50), (12, 1, 4), {"group": 6, "pads": [3, 0]}),
    ((1, 4, 5, 6, 7), (9, 4, 2, 3, 2), {"pads": [1] * 6}),
]


@pytest.mark.parametrize("right", BYTES)
@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize(("image", "filters", "window"), WINDOWS)
def test_static_convolutions(each_engine, random, left, right, image, filters, window):
    g = Graph()
    x = g.DequantizeLinear(g.input(codes(random, left, *image)), *coded(random, left, 2**-5))
    bias = g.DequantizeLinear(random.integers(-9000, 9000, filters[0], np.int32), 2.0**-13)
    y = g.Conv(x, weight(g, random, right, filters, 0), bias, **window)
    y = g.QuantizeLinear(g.Relu(y), *coded(random, left, 2**-3))
    assert kinds(each_engine, g, y) == ["IntegerConv"]
    each_engine.check(g, y)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("is_rounded_before_the_sum", [False, True])
def test_a_residual_block_stays_in_bytes(each_engine, random, dtype, is_rounded_before_the_sum):
    g = Graph()
    first = coded(random, dtype, 2**-5)
    x = round_trip(g, g.input(normal(random, 1, 24, 12, 12), [1, 24, None, None]), first)
    x = round_trip(g, g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), first)
    y = round_trip(g, g.Conv(x, weight(g, random, np.int8, (8, 24, 1, 1), 0)), coded(random, dtype, 2**-3))
    y = g.Conv(y, weight(g, random, np.int8, (24, 8, 3, 3), 0), pads=[1] * 4)
    y = round_trip(g, y, coded(random, dtype, 2**-2)) if is_rounded_before_the_sum else y
    y = g.QuantizeLinear(g.Clip(g.Add(x, y), -3.0, 6.0), *coded(random, dtype, 2**-4))
    assert kinds(each_engine, g, y) == ["Quantize", "MaxPool", "IntegerConv", "IntegerConv"]
    each_engine.check(g, y)


@pytest.mark.parametrize("right", BYTES)
@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize("spelling", ["MatMul", "Gemm"])
def test_static_products(each_engine, random, left, right, spelling):
    for rows, depth, columns in [(1, 5, 3), (37, 130, 150)]:
        g = Graph()
        x = round_trip(g, g.input(normal(random, rows, depth)), coded(random, left, 2**-5))
        if spelling == "Gemm":
            y = g.Gemm(x, weight(g, random, right, (columns, depth), 0), normal(random, columns), transB=1)
        else:
            y = g.Tanh(g.Mul(g.MatMul(x, weight(g, random, right, (depth, columns), 1)), 0.1))
        assert kinds(each_engine, g, y) == ["Quantize", "IntegerMatMul"]
        each_engine.check(g, y)


@pytest.mark.parametrize("near_miss", ["scales_along_the_depth", "two_codes", "floats_are_an_output", "broadcast_sum"])
def test_what_only_looks_like_an_integer_step(engine, random, near_miss):
    g = Graph()
    code = coded(random, np.uint8, 2**-5)
    x = round_trip(g, g.fixed_input(normal(random, 6, 16)), code)
    if near_miss == "two_codes":
        x = round_trip(g, g.Reshape(x, [6, 16]), coded(random, np.uint8, 2**-3))
    y = g.MatMul(x, weight(g, random, np.int8, (16, 16), int(near_miss != "scales_along_the_depth")))
    other = round_trip(g, g.fixed_input(normal(random, *[2, 1, 16] if near_miss == "broadcast_sum" else [6, 16])), code)
    engine.check(g, g.QuantizeLinear(g.Add(y, other), *code), *[y] * (near_miss == "floats_are_an_output"))


@pytest.mark.parametrize("right", BYTES)
@pytest.mark.parametrize("op_type", ["MatMulInteger", "ConvInteger"])
def test_dynamic_quantization(each_engine, random, op_type, right):
    g = Graph()
    is_conv = op_type == "ConvInteger"
    x = normal(random, 2, 20, 6, 20)
    x, scale, zero = g.DynamicQuantizeLinear(g.fixed_input(np.rint(x * 20).clip(-55, 200) / 4), outputs=3)
    g.feed["x0"].flat[:2] = -55 / 4, 200 / 4
    weights = codes(random, right, *(33, 20, 2, 2) if is_conv else (20, 33))
    sums = getattr(g, op_type)(x, weights, zero, codes(random, right))
    y = g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.Mul(scale, 0.01))
    y = g.Relu(g.Add(y, normal(random, 33, *[1, 1] * is_conv)))
    assert kinds(each_engine, g, y)[-1] == ("IntegerConv" if is_conv else "IntegerMatMul")
    each_engine.check(g, y)


def test_the_largest_products_do_not_saturate(each_engine):
    g = Graph()
    right = np.tile(np.array([127, -128], np.int8), (1000, 9))
    y = g.MatMulInteger(g.input(np.full((7, 1000), 255, np.uint8)), right)
    each_engine.check(g, y, expected=[np.tile(np.array([127, -128], np.int32) * 255_000, (7, 9))])


def nbits(g, random, x, depth, columns, bits=4, block=32, has_zeros=False, level=0):
    blocks = -(-depth // block)
    zeros = [codes(random, np.uint8, columns, -(-blocks * bits // 8))] * has_zeros
    form = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    packed = codes(random, np.uint8, columns, blocks, block * bits // 8)
    return g.MatMulNBits(x, packed, normal(random, columns, blocks), *zeros, domain="com.microsoft", **form)


def rows_for(random, level, *shape):
    """At level 4, each block lies on the grid of 8 bits that its peak sets, so rounding changes nothing."""
    x = normal(random, *shape)
    if level == 4:
        x = np.rint(x * 40).clip(-127, 127) / 32
        x[:, ::16] = -127 / 32
    return x


@pytest.mark.parametrize("level", [0, 1, 4])
@pytest.mark.parametrize("block", [16, 32, 128])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_block_codes(each_engine, peer, random, bits, block, level):
    for has_zeros, depth, columns in [(False, 256, 64), (True, 200, 77)]:
        g = Graph()
        y = nbits(g, random, g.input(normal(random, 1, depth)), depth, columns, bits, block, has_zeros, level)
        assert each_engine.steps(g, y) == ["CodedMatMul, 8-bit rows" if level == 4 else "CodedMatMul"]
        each_engine.check(g, y, feeds=[{"x0": rows_for(random, level, rows, depth)} for rows in (1, 3, 41)])
        if (bits, level) == (4, 4):
            feed = {"x0": normal(random, 41, depth)}
            exact = reference(g.model(y), feed)[0]
            ours, theirs = (relative_error(e.load(g.model(y)).run(feed)[0], exact) for e in (each_engine, peer))
            assert ours <= 1.01 * theirs


@pytest.mark.parametrize(("kind", "level"), [("codes", 0), ("codes", 4), (np.float16, 0), (ml_dtypes.bfloat16, 0)])
def test_narrow_projections_of_one_input_merge(each_engine, random, kind, level):
    g = Graph()
    x = g.input(normal(random, 1, 64))

    def projection(columns):
        if kind == "codes":
            return nbits(g, random, x, 64, columns, has_zeros=True, level=level)
        return g.MatMul(x, g.Cast(normal(random, 64, columns).astype(kind), to=TensorProto.FLOAT))

    y = g.Concat(*(g.Add(projection(columns), normal(random, columns)) for columns in (384, 192, 192)), axis=1)
    assert kinds(each_engine, g, y).count("CodedMatMul" if kind == "codes" else "HalfMatMul") == 1
    each_engine.check(g, y, feeds=[{"x0": rows_for(random, level, rows, 64)} for rows in (1, 4, 30)])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_model_in_halves_keeps_them(each_engine, random, dtype):
    g = Graph()
    x, w = normal(random, 9, 75).astype(dtype), normal(random, 50, 75).astype(dtype)
    y = g.Gemm(g.input(x), w, transB=1)
    assert "HalfMatMul" in kinds(each_engine, g, y)
    exact = x.astype(np.float64) @ w.astype(np.float64).T
    np.testing.assert_allclose(each_engine.run(g, y)[0].astype(float), exact, float(ml_dtypes.finfo(dtype).eps), 1e-4)
