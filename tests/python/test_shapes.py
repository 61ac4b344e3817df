"""Symbolic shapes, their guards, and shapes that only a run can tell."""

import numpy as np
import pytest
from onnx import helper

from ort_client import OrtError
from support import Graph, assert_same, normal


def test_shape_arithmetic_leaves_no_step(engine, random):
    g = Graph()
    x = g.input(normal(random, 2, 5, 12), ["batch", "length", 12])
    rows = g.Mul(g.Gather(g.Shape(x), 0), g.Gather(g.Shape(x), 1))
    y = g.Softmax(g.Reshape(x, g.Concat(g.Unsqueeze(rows, [0]), [-1, 4], axis=0)))
    assert engine.steps(g, y) == ["Softmax"]
    engine.check(g, y, feeds=[{"x0": normal(random, n, m, 12)} for n, m in ((2, 5), (1, 1), (7, 3), (2, 5))])


def test_one_name_for_dimensions_that_differ(engine, random):
    g = Graph()
    a, b = (g.input(normal(random, 3, 4), ["n", 4]) for _ in range(2))
    outputs = g.Shape(g.Concat(a, b, axis=0)), g.Add(g.MatMul(a, normal(random, 4, 4)), b)
    engine.check(
        g,
        *outputs,
        feeds=[
            {"x0": normal(random, n, 4), "x1": normal(random, m, 4)}
            for n, m in ((3, 3), (1, 5), (5, 1), (0, 1), (3, 3))
        ],
    )


def test_names_that_contradict_the_graph(engine, random):
    g = Graph()
    a, b = g.input(normal(random, 3), ["n"]), g.input(normal(random, 5), ["n"])
    engine.check(g, g.Add(g.Concat(a, normal(random, 2), axis=0), b))


def test_a_wrong_declared_output_shape_is_ignored(engine, random):
    g = Graph()
    model = g.model(y := g.Relu(g.input(normal(random, 3, 4))))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, 1, [100]))
    assert engine.load(model).run(g.feed)[0].shape == (3, 4)


def test_a_computed_zero_still_keeps_a_dimension(engine, random):
    g = Graph()
    x, sizes = g.input(normal(random, 2, 6), [2, 6]), g.input(normal(random, 3))
    engine.check(
        g,
        g.Shape(g.Reshape(x, g.Concat(g.Shape(sizes), [-1], axis=0))),
        feeds=[{**g.feed, "x1": normal(random, n)} for n in (3, 0, 4)],
    )


def test_slices_with_bounds_from_shapes(engine, random):
    g = Graph()
    x, other = g.input(normal(random, 6)), g.input(normal(random, 2))
    n = g.Shape(other)
    bounds = [
        ([0], n, 1),
        (g.Neg(n), [2**63 - 1], 1),
        (g.Sub(n, [3]), [-1], 2),
        (n, [-(2**63)], -1),
        ([-1], g.Neg(n), -2),
    ]
    outputs = [g.Shape(g.Slice(x, start, end, [0], [step])) for start, end, step in bounds]
    engine.check(
        g, *outputs, feeds=[{"x0": normal(random, a), "x1": normal(random, b)} for a in (6, 1, 0) for b in (4, 0, 1, 9)]
    )


def test_unknown_rank(engine, random):
    g = Graph()
    x = g.input(normal(random, 2, 3), None)
    normed = g.BatchNormalization(x, *(1 + normal(random, 3) ** 2 for _ in range(4)))
    engine.check(
        g,
        g.Softmax(g.MatMul(g.Relu(normed), normal(random, 3, 5))),
        feeds=[{"x0": normal(random, *shape)} for shape in ((2, 3), (4, 3, 3), (1, 3, 2, 3))],
    )


def test_shapes_that_depend_on_values(engine, random):
    g = Graph()
    x, sizes = g.input(normal(random, 24)), g.input(np.array([2, 12]), [2])
    kept = g.Gather(x, g.Squeeze(g.NonZero(g.Greater(x, 0.0)), [0]))
    outputs = (
        g.Exp(g.Reshape(g.Neg(x), sizes)),
        g.Tile(g.Concat(g.Tanh(kept), x, axis=0), g.ReduceMin(sizes)),
        g.Size(kept),
    )
    engine.check(
        g, *outputs, feeds=[{"x0": normal(random, 24), "x1": np.array(shape)} for shape in ([2, 12], [4, 6], [24, 1])]
    )


def test_one_element_serves_as_a_scalar(engine):
    g = Graph()
    y = g.Neg(g.input(np.array([3]), []))
    assert engine.run(g, y)[0].tolist() == -3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.Reshape(x, [5, -1]), r"Reshape node #0: the shape \[2, 3\] cannot be reshaped to \[5, -1\]"),
        (
            lambda g, x: g.Gather(x, g.input(np.array([0, 2]))),
            "Gather node #0: the index 2 is out of range for an axis of size 2",
        ),
        (lambda g, x: g.MatMul(x, x), r"the shapes \[2, 3\] and \[2, 3\] cannot be multiplied"),
        (lambda g, x: g.Softmax(x, axis=2), "axis 2 is out of range for a tensor of rank 2"),
        (lambda g, x: g.Expand(x, [2**40, 2**40, 1, 1]), "past the limit"),
        (lambda g, x: g.Div(g.input(np.array([1])), g.input(np.array([0]))), "integer division by zero"),
        (lambda g, x: g.Add(x, [1]), "input 1 has the type int64, but must be float32"),
    ],
)
def test_errors_say_what_is_wrong(engine, random, build, message):
    g = Graph()
    y = build(g, g.input(normal(random, 2, 3)))
    with pytest.raises(OrtError, match=message):
        engine.run(g, y)


def test_a_plan_that_is_partly_kept_equals_a_fresh_one(engine, random):
    """Each input changes its shape at its own times, so that any of the steps may keep its decisions."""
    g = Graph()
    a, b, c = (g.input(normal(random, 1, 8)) for _ in range(3))
    left = g.Tanh(g.MatMul(a, normal(random, 8, 8)))
    joined = g.Concat(g.Relu(b), left, axis=0)
    ramp = g.Cast(g.Range(np.int64(0), g.Gather(g.Shape(joined), np.int64(0)), np.int64(1)), to=1)
    weights = g.Softmax(g.Add(g.MatMul(c, g.Transpose(joined)), ramp))
    picked = g.Compress(left, g.Greater(g.ReduceSum(left, [1], keepdims=0), 0.0), axis=0)
    model = g.model(g.Mul(g.MatMul(weights, joined), c), joined, g.Exp(picked))
    session, rows = engine.load(model), [1, 1, 1]
    for _ in range(150):
        rows[random.integers(3)] = random.choice([1, 2, 3, 7, 300])
        feed = {f"x{i}": normal(random, count, 8) for i, count in enumerate(rows)}
        assert_same(session.run(feed), engine.load(model).run(feed), 0, 0)
