"""Each rewrite fires on what it is for, and gives the answer of the graph as it was written."""

import math

import numpy as np
import pytest

from support import Graph, normal

ROOT_2, SLOPE = math.sqrt(2), math.sqrt(2 / math.pi)


def cube(g, x):
    return g.Mul(g.Pow(x, 3.0), 0.044715)


ACTIVATIONS = [
    ("Gelu", lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, ROOT_2)), 1.0)), 0.5)),
    ("Gelu", lambda g, x: g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Erf(g.Mul(1 / ROOT_2, x))))),
    ("Gelu", lambda g, x: g.Mul(x, g.Div(g.Add(g.Erf(g.Div(x, ROOT_2)), 1.0), 2.0))),
    ("GeluTanh", lambda g, x: g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(g.Mul(g.Add(x, cube(g, x)), SLOPE)), 1.0))),
    ("Silu", lambda g, x: g.Mul(g.Sigmoid(x), x)),
    ("HardSwish", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=0.3, beta=0.4))),
    ("HardSwish", lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0)),
    ("Mul", lambda g, x: g.Pow(x, 2.0)),
    # Near misses.
    ("Elementwise", lambda g, x: g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 1.41)), 1.0)), 0.5)),
    ("Elementwise", lambda g, x: g.Mul(g.Sigmoid(g.Neg(x)), x)),
    ("Elementwise", lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 5.0)), 6.0)),
    ("Elementwise", lambda g, x: g.Div(2.0, g.Mul(x, g.Add(g.Erf(g.Div(g.Abs(x), ROOT_2)), 1.0)))),
]


@pytest.mark.parametrize(("step", "spelling"), ACTIVATIONS)
def test_activations(engine, random, step, spelling):
    g = Graph()
    y = spelling(g, g.input(3 * normal(random, 4, 50)))
    assert engine.steps(g, y) == [step]
    engine.check(g, y)


@pytest.mark.parametrize("spelling", [spelling for _, spelling in ACTIVATIONS])
def test_activations_of_what_is_not_finite(each_engine, spelling):
    g = Graph()
    y = spelling(g, g.input(np.float32([-np.inf, np.inf, np.nan])))
    np.testing.assert_array_equal(each_engine.run(g, y), each_engine.run(g, y, optimize=False))


def test_a_scalar_of_higher_rank_still_broadcasts(engine, random):
    g = Graph()
    x = g.input(normal(random, 5))
    engine.check(g, g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, ROOT_2)), 1.0)), np.full((1, 1), 0.5, np.float32)))


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize(("axes", "parameter_shape"), [([-1], (20,)), ([1, 2], (6, 20)), ([1], (6, 1))])
@pytest.mark.parametrize("by_inverse", [True, False])
def test_norms(engine, random, centred, axes, parameter_shape, by_inverse):
    g = Graph()
    d = x = g.input(normal(random, 3, 6, 20) + 2, [None, 6, 20])
    if centred:
        d = g.Sub(x, g.ReduceMean(x, axes))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Mul(d, d) if by_inverse else g.Pow(d, 2.0), axes), 0.01))
    plain = g.Mul(d, g.Div(1.0, deviation)) if by_inverse else g.Div(d, deviation)
    y = g.Add(g.Mul(normal(random, *parameter_shape), plain), normal(random, *parameter_shape))
    assert {step.split(",")[0] for step in engine.steps(g, y)} == {"LayerNorm" if centred else "RMSNorm"}
    engine.check(g, y)


@pytest.mark.parametrize(
    ("mean_axis", "keeps", "scale_shape"), [(0, 1, (6,)), (1, 0, (6,)), (1, 1, (6, 1)), (1, 1, (2, 6, 6))]
)
def test_what_only_looks_like_a_norm(engine, random, mean_axis, keeps, scale_shape):
    g = Graph()
    x = g.fixed_input(normal(random, 6, 6))
    d = g.Sub(x, g.ReduceMean(x, [mean_axis], keepdims=keeps))
    engine.check(
        g, g.Mul(g.Div(d, g.Sqrt(g.Add(g.ReduceMean(g.Pow(d, 2.0), [1]), 0.01))), normal(random, *scale_shape))
    )


def test_group_norm_stays_channels_last(each_engine, random):
    g = Graph()
    x = g.Conv(
        g.input(normal(random, 2, 3, 40, 31), ["n", 3, "h", "w"]), normal(random, 32, 3, 1, 1), normal(random, 32) + 30
    )
    y = g.Reshape(g.InstanceNormalization(g.Reshape(x, [0, 4, -1]), normal(random, 4), normal(random, 4)), g.Shape(x))
    assert each_engine.steps(g, y)[1:] == ["Conv, direct", "GroupNorm"]
    each_engine.check(g, y)


def test_padding_and_batch_norm_fold_into_a_convolution(engine, random):
    g = Graph()
    x = g.Pad(g.input(normal(random, 2, 1, 9, 8)), [0, 0, 1, 0, 0, 0, 2, 1])
    y = g.BatchNormalization(
        g.Conv(x, normal(random, 5, 1, 3, 3), pads=[1, 0, 0, 1]),
        *(normal(random, 5) for _ in range(3)),
        1 + normal(random, 5) ** 2,
    )
    y = g.Relu(g.Mul(y, normal(random, 1, 5, 1, 1)))
    assert engine.steps(g, y) == ["Conv, direct"]
    engine.check(g, y)


def test_what_must_not_fold(engine, random):
    g, w = Graph(), normal(random, 4, 4, 1, 1)
    x = g.input(-abs(normal(random, 1, 4, 4, 4)))
    pads, shared = [0, 0, 1, 1] * 2, g.Conv(x, w)
    outputs = [
        g.MaxPool(g.Pad(x, pads), kernel_shape=[2, 2], strides=[2, 2]),
        g.Conv(g.Pad(x, pads, 1.0), w),
        g.Conv(g.Pad(x, pads, mode="edge"), w),
        g.Mul(g.Conv(x, 2 * w), normal(random, 4)),
        g.Sub(normal(random, 4, 1, 1), g.Conv(x, 3 * w)),
        g.Mul(shared, 2.0),
        shared,
    ]
    engine.check(g, *outputs)


def test_repeated_and_dead_nodes_go(engine, random):
    g = Graph()
    x = g.input(normal(random, 3, 4))
    g.Softmax(g.Exp(x))
    outputs = [
        g.Softmax(x, axis=0),
        g.Softmax(g.Identity(x), axis=0),
        g.Softmax(x, axis=1),
        g.Softmax(g.Exp(normal(random, 3))),
    ]
    assert [step for step in engine.steps(g, *outputs) if "copy" not in step] == ["Softmax"] * 2
    engine.check(g, *outputs)


def test_long_and_wide_chains_are_cut(engine, random):
    g = Graph()
    terms = [g.Tanh(g.input(normal(random, 70), ["n"])) for _ in range(30)]
    y = g.Sum(*terms)
    for term in terms:
        y = g.Sub(g.Mul(y, 0.9), term)
    assert len(engine.steps(g, y)) < 45
    engine.check(g, y)


def test_a_residual_block_is_one_step_for_each_product(engine, random):
    g = Graph()
    x = g.input(normal(random, 2, 9, 16), ["batch", "length", 16])
    hidden = g.Gelu(g.Add(g.MatMul(x, normal(random, 16, 40)), normal(random, 40)))
    y = g.Add(x, g.Add(g.MatMul(hidden, normal(random, 40, 16)), normal(random, 16)))
    assert engine.steps(g, y) == ["MatMul", "MatMul"]
    engine.check(g, y)


def test_projections_of_one_input_merge(each_engine, random):
    g = Graph()
    x = g.input(normal(random, 2, 9, 16), ["batch", "length", 16])
    q, k, v, gate, odd = (g.MatMul(x, normal(random, 16, n)) for n in (64, 128, 64, 64, 5))
    parts = [g.Add(q, normal(random, 64)), k, g.Add(normal(random, 64), v), g.Relu(gate), odd]
    y = g.Concat(*parts, axis=-1)
    assert each_engine.steps(g, y) == ["MatMul"] * 3 + ["Concat"]
    each_engine.check(g, y)


def test_powers_of_one_half_are_not_quite_roots(engine):
    g = Graph()
    x = g.input(np.float32([-0.0, 4, -np.inf]))
    outputs = engine.run(g, g.Div(1.0, g.Pow(x, 0.5)), g.Pow(x, -0.5))
    assert [y.tolist() for y in outputs] == [[np.inf, 0.5, 0]] * 2


def spelled_log_softmax(g, x, peak_axes, sum_axes, keeps=1):
    shifted = g.Sub(x, g.ReduceMax(x, peak_axes))
    return g.Sub(shifted, g.Log(g.ReduceSum(g.Exp(shifted), sum_axes, keepdims=keeps)))


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [3, 40])
def test_a_spelled_out_log_softmax_keeps_results_near_zero(engine, optimize, dtype, length):
    g = Graph()
    x = np.where(np.eye(length, 2), 7, -38).astype(dtype)
    (y,) = engine.run(g, spelled_log_softmax(g, g.input(x), [0], [-2]), optimize=optimize)
    np.testing.assert_allclose(y, (x - 7) - np.log1p((length - 1) * np.exp(-45)), rtol=1e-5)


@pytest.mark.parametrize("spelling", [([0], [1]), ([1], [1], 0), ([0, 1], [0, 1]), ([0, 1], [1])])
def test_what_only_looks_like_a_log_softmax(engine, random, spelling):
    g = Graph()
    engine.check(g, spelled_log_softmax(g, g.input(normal(random, 5, 5)), *spelling))


def test_a_mask_that_replaces_scores_replaces_earlier_masks_too(engine, random):
    g = Graph()
    q, k, v = (g.fixed_input(normal(random, 3, 3)) for _ in range(3))
    scores = g.Add(g.MatMul(q, k), g.fixed_input(np.float32([0, -np.inf, 0])))
    y = g.MatMul(g.Softmax(g.Where(g.fixed_input(np.zeros((3, 3), bool)), scores, -3e38)), v)
    assert engine.steps(g, y)[-1].startswith("Attention")
    engine.check(g, y, expected=[np.tile(g.feed["x2"].mean(0), (3, 1))])
