"""Kinds of mistake that engines make, each across the operators that could make it.

Missing types, empty tensors and scalars are in test_schemas.py, and near misses of each rewrite in test_rewrites.py.
"""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from operator_cases import Dice
from ort_client import OrtError
from schema_models import SCHEMAS, choices_of_types, make_case
from support import Graph, assert_same
from test_microsoft import RECIPES, Kit, model_of

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]


def results_of(engine, g, *outputs):
    """The same with and without optimization, and with the inputs as constants."""
    model = g.model(*outputs)
    results = engine.load(model).run(g.feed)
    assert_same(engine.load(model, optimize=False).run(g.feed), results, 1e-6, 0)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in g.feed.items())
    del model.graph.input[:]
    assert_same(engine.load(model).run({}), results, 1e-6, 0)
    return results


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_keep_every_bit_at_the_ends_of_their_range(engine, dtype):
    info = np.iinfo(dtype)
    a = np.array([info.max, info.max - 1, info.min, info.min + 1, info.max // 2 + 2, 3], dtype)
    b = np.array([info.max - 1, info.max, info.min + 1, 1, info.max // 2 + 1, 2], dtype)
    g = Graph(29)
    x, y, zero = g.input(a), g.input(b), np.array(0)
    quotients = np.array(
        [abs(p) // abs(q) * (1 if (p < 0) == (q < 0) else -1) for p, q in zip(a.tolist(), b.tolist(), strict=True)],
        dtype,
    )
    pairs = [
        (g.Add(x, y), a + b),
        (g.Sub(x, y), a - b),
        (g.Mul(x, y), a * b),
        (g.Div(x, y), quotients),
        (g.Mod(x, y), a % b),
        (g.Max(x, y), np.maximum(a, b)),
        (g.Clip(x, None, b[0]), np.minimum(a, b[0])),
        (g.Less(x, y), a < b),
        (g.Equal(x, y), a == b),
        (g.ReduceMax(x), a.max(keepdims=True)),
        (g.ReduceSum(x), a.sum(dtype=dtype, keepdims=True)),
        (g.CumSum(x, zero), a.cumsum(dtype=dtype)),
        (g.ArgMax(y), np.array([1])),
        (g.TopK(x, [6], outputs=2)[0], np.sort(a)[::-1]),
        (g.Unique(x), np.sort(a)),
        (g.MatMul(x, y), a @ b),
        (g.Cast(g.Cast(x, to=TensorProto.STRING), to=helper.np_dtype_to_tensor_dtype(a.dtype)), a),
        (g.BitwiseNot(x), ~a),
        (
            g.ScatterElements(x, np.arange(6), y, reduction="mean"),
            np.array([(p + q) // 2 for p, q in zip(a.tolist(), b.tolist(), strict=True)], dtype),
        ),
    ]
    assert_same(results_of(engine, g, *[name for name, _ in pairs]), [wanted for _, wanted in pairs], 0, 0)


@pytest.mark.parametrize(("left", "right"), list(itertools.product([np.int8, np.uint8], repeat=2)))
def test_integer_products_do_not_saturate(each_engine, left, right):
    for pick_a, pick_b in itertools.product((min, max), repeat=2):
        (a, a_zero), (b, b_zero) = (
            (t(pick(np.iinfo(t).min, np.iinfo(t).max)), ~t(pick(np.iinfo(t).min, np.iinfo(t).max)))
            for t, pick in ((left, pick_a), (right, pick_b))
        )
        g = Graph()
        x = g.input(np.full((1, 1, 999), a))
        outputs = (
            g.MatMulInteger(x, np.full((999, 1), b), a_zero, b_zero),
            g.ConvInteger(x, np.full((1, 1, 999), b), a_zero, b_zero),
        )
        assert [y.item() for y in results_of(each_engine, g, *outputs)] == [
            999 * (int(a) - int(a_zero)) * (int(b) - int(b_zero))
        ] * 2


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_comes_through_reductions_and_extremes(engine, dtype):
    names = ["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]
    for place in (0, 17, 40):
        g = Graph()
        x = g.input(np.where(np.arange(41) == place, np.nan, 1).astype(dtype))
        outputs = [getattr(g, f"Reduce{name}")(x) for name in names] + [
            g.Gather(y, place) for y in (g.Max(np.zeros((), dtype), x), g.Min(x, np.zeros((), dtype)), g.Relu(x))
        ]
        assert np.isnan(np.hstack(results_of(engine, g, *outputs))).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_statistics_and_tails_keep_their_digits(engine, dtype):
    far = (50_000 if dtype == np.float32 else 1e12) + np.arange(4, dtype=dtype).reshape(1, 1, 4)
    g, one, zero = Graph(29), np.ones(1, dtype), np.zeros(1, dtype)
    x = g.input(far)
    norms = [
        g.LayerNormalization(x, np.ones(4, dtype)),
        g.InstanceNormalization(x, one, zero),
        g.GroupNormalization(x, one, zero, num_groups=1),
        g.MeanVarianceNormalization(x, axes=[2]),
        g.BatchNormalization(x, one, zero, zero, one, training_mode=1, outputs=3)[0],
    ]
    for y in results_of(engine, g, *norms):
        np.testing.assert_allclose(y.ravel(), [-1.3416, -0.4472, 0.4472, 1.3416], 1e-4)
    g = Graph(29)
    tail, large = g.input(np.array([-18, -40], dtype)), g.input(np.array([1000, 1000], dtype))
    outputs = (
        g.Log(g.Sigmoid(tail)),
        g.Log(g.Softplus(tail)),
        g.Log(g.Neg(g.LogSoftmax(tail))),
        g.ReduceLogSumExp(large),
        g.LogCumSumExp(large),
        g.Softplus(large),
    )
    wanted = [-18, -40, -18, -40, -22, np.log(22), 1000 + np.log(2), 1000, 1000 + np.log(2), 1000, 1000]
    np.testing.assert_allclose(np.hstack(results_of(engine, g, *outputs)), wanted, 1e-6)


def test_no_cast_in_a_chain_is_dropped(each_engine):
    values = np.array([0, 0.3, 0.6, 1.5, 2.0009, 100.7, 127], np.float32)
    elements = [
        getattr(TensorProto, name)
        for name in ["BOOL", "INT8", "UINT8", "INT32", "INT64", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE", "FLOAT8E5M2"]
    ]
    g = Graph()
    x = g.input(values)
    chains = list(itertools.product(elements, repeat=2))
    results = results_of(
        each_engine, g, *[g.Cast(g.Cast(g.Cast(x, to=a), to=b), to=TensorProto.FLOAT) for a, b in chains]
    )
    for chain, got in zip(chains, results, strict=True):
        wanted = values
        for element in chain:
            wanted = wanted.astype(helper.tensor_dtype_to_np_dtype(element)).astype(np.float32)
        # A float past the range of an integer type has no defined result.
        assert got[:-1].tolist() == wanted[:-1].tolist(), chain


@pytest.mark.parametrize(
    "name",
    [
        "FLOAT16",
        "BFLOAT16",
        "FLOAT8E4M3FN",
        "FLOAT8E4M3FNUZ",
        "FLOAT8E5M2",
        "FLOAT8E5M2FNUZ",
        "FLOAT6E2M3",
        "FLOAT6E3M2",
        "FLOAT4E2M1",
    ],
)
def test_each_code_of_a_small_float_and_each_tie_between_two(each_engine, name):
    element = getattr(TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(element)
    codes = np.arange(2 ** (16 if "16" in name else int(name[5]))).astype(f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        values = codes.astype(np.float32)
        finite = np.sort(values[np.isfinite(values)])
        ties = finite[1:] / 2 + finite[:-1] / 2
        special = [np.inf, -np.inf, 1.1 * finite[-1]] + [np.nan] * bool(np.isnan(values).any())
        floats = np.concatenate([finite, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), special]).astype(
            np.float32
        )
        rounded = floats.astype(dtype)
    g = Graph(28)
    narrowed = [g.Cast(g.input(floats.astype(wide)), to=element, saturate=0) for wide in (np.float32, np.float64)]
    results = each_engine.run(g, g.Cast(g.input(codes), to=TensorProto.FLOAT), *narrowed)
    for got, wanted in zip(results, (values, rounded, rounded), strict=True):
        np.testing.assert_array_equal(got.astype(np.float32), wanted.astype(np.float32))


def test_an_index_out_of_range_names_the_node_and_the_value(engine):
    x, bad = np.ones((3, 3), np.float32), np.array([[77]])
    makers = [
        lambda g, i: g.Gather(x, i),
        lambda g, i: g.GatherElements(x, i),
        lambda g, i: g.GatherND(x, i),
        lambda g, i: g.ScatterElements(x, i, x[:1, :1]),
        lambda g, i: g.ScatterND(x, i, x[:1]),
        lambda g, i: g.SequenceAt(g.SequenceConstruct(x), i),
        lambda g, i: g.SequenceErase(g.SequenceConstruct(x), i),
        lambda g, i: g.GroupedMatMul(x[:1], x[None], i),
        lambda g, i: g.NegativeLogLikelihoodLoss(x[:1, :, None], i),
        lambda g, i: g.ArrayFeatureExtractor(x, i, domain="ai.onnx.ml"),
        lambda g, i: g.RoiAlign(x[None, None], np.ones((1, 4), np.float32), g.Reshape(i, [1])),
        lambda g, i: g.MaxUnpool(x[:1, :1, None], g.Reshape(i, [1, 1, 1]), kernel_shape=[2]),
        lambda g, i: g.TensorScatter(x[None], x[None], g.Reshape(i, [1])),
        lambda g, i: g.RotaryEmbedding(x[None, None, :1, :2], x[:, :1], x[:, :1], i),
    ]
    for make in makers:
        g = Graph(29)
        y = make(g, g.input(bad))
        g.nodes[-1].name = "culprit"
        with pytest.raises(OrtError, match=r"'culprit'.*index 77"):
            engine.run(g, y)


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(engine, op_type):
    for dtype in INTEGERS:
        g = Graph()
        with pytest.raises(OrtError, match=f"{op_type} node.*division by zero"):
            engine.run(g, getattr(g, op_type)(g.input(np.ones(99, dtype)), g.input(np.zeros(1, dtype))))


def test_transforms_of_a_large_prime_length(engine, random):
    """A quadratic method would take minutes."""
    x = random.standard_normal((1, 100_003, 2))
    g = Graph()
    wanted = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    np.testing.assert_allclose(engine.run(g, g.DFT(g.input(x)))[0], np.stack([wanted.real, wanted.imag], -1), atol=1e-8)


def test_the_exported_phase_of_a_steady_signal_is_a_number(engine):
    g = Graph()
    spectrum = g.STFT(g.input(np.array([[1] * 20, [0] * 20], np.float32)), 20, None, 20)
    bins, phases = engine.run(g, spectrum, g.Atan(g.Div(g.Gather(spectrum, 1, axis=3), g.Gather(spectrum, 0, axis=3))))
    assert np.isfinite(phases[0]).all()
    assert not bins[1].any()


def test_each_post_transform_of_a_tree_ensemble(engine):
    scores = np.array([0.2, 0, 0.9])
    powers = np.exp(scores)
    expected = [
        scores,
        powers / powers.sum(),
        powers / (1 + powers),
        powers * [1, 0, 1] / (powers.sum() - 1),
        [-0.8416212336, -np.inf, 1.2815515655],
    ]
    for transform, wanted in enumerate(expected):
        g = Graph()
        y = g.TreeEnsemble(
            g.input(np.zeros((1, 1))),
            domain="ai.onnx.ml",
            n_targets=3,
            post_transform=transform,
            tree_roots=[0, 1],
            leaf_targetids=[0, 2],
            leaf_weights=numpy_helper.from_array(scores[::2]),
            nodes_splits=numpy_helper.from_array(np.ones(2)),
            nodes_modes=numpy_helper.from_array(np.zeros(2, np.uint8)),
            nodes_featureids=[0, 0],
            **{
                f"nodes_{side}{part}": value
                for side in ("true", "false")
                for part, value in (("nodeids", [0, 1]), ("leafs", [1, 1]))
            },
        )
        np.testing.assert_allclose(engine.run(g, y)[0][0], wanted, 1e-9)


def test_random_draws_have_their_distribution_and_follow_their_seed(engine):
    g = Graph()
    like = g.input(np.full((2, 20_000), 0.3, np.float32))
    twins = [g.RandomUniformLike(like) for _ in range(2)]
    outputs = (
        g.RandomNormal(shape=[40_000], mean=3.0, scale=2.0, seed=1.0),
        g.RandomUniformLike(like, low=2.0, high=8.0, seed=2.0),
        g.Bernoulli(like, seed=3.0),
    )
    outputs += (
        g.Multinomial(np.log(np.array([[1, 3]], np.float32)), sample_size=40_000, seed=4.0),
        g.Dropout(like, 0.25, np.array(True), seed=5),
    )
    session = engine.load(g.model(*outputs, *twins))
    first, second, again = session.run(g.feed), session.run(g.feed), engine.run(g, *outputs)
    moments = [(3, 2), (5, 3**0.5), (0.3, 0.21**0.5), (0.75, 0.1875**0.5), (0.3, 0.03**0.5)]
    np.testing.assert_allclose([(y.mean(), y.std()) for y in first[:5]], moments, 0.03)
    assert_same(again, first[:5], 0, 0)
    assert not any(np.array_equal(a, b) for a, b in [*zip(first, second, strict=True), first[-2:]])


@pytest.mark.parametrize("seed", [0.0, 5.0, 2147483648.0])
def test_a_seed_gives_the_numbers_of_onnx_runtime(engine, peer, seed):
    g = Graph()
    outputs = [g.Multinomial(g.input(np.float32([[0, 1, 0.5]])), sample_size=99, seed=seed)]
    for dtype in (TensorProto.FLOAT, TensorProto.DOUBLE):
        outputs.append(g.RandomUniform(shape=[1001], low=2.0, high=8.0, dtype=dtype, seed=seed))
        outputs.append(g.RandomNormal(shape=[1001], mean=3.0, scale=2.0, dtype=dtype, seed=seed))
    ours, theirs = (each.load(g.model(*outputs)) for each in (engine, peer))
    for _ in range(2):
        assert_same(ours.run(g.feed), theirs.run(g.feed), 1e-6, 1e-6)


def without_constants(model, feed):
    model, feed = onnx.ModelProto.FromString(model.SerializeToString()), dict(feed)
    model.graph.input.extend(helper.make_tensor_value_info(t.name, t.data_type, None) for t in model.graph.initializer)
    feed |= {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
    del model.graph.initializer[:]
    return model, feed


def damaged(model, feed, random):
    """The model with one input of another shape, type or value, one input missing, or one attribute changed."""
    model, feed = without_constants(model, feed)
    node, extremes = model.graph.node[0], [-1, 0, 1, 2, 5, -(2**63), 2**63 - 1]
    attributes = [a for a in node.attribute if a.ints or a.floats or a.type == a.INT]
    tensors = [info for info in model.graph.input if info.type.HasField("tensor_type")]
    kind = random.integers(6)
    if kind == 0 and attributes:
        attribute = attributes[random.integers(len(attributes))]
        values = attribute.ints or attribute.floats
        attribute.i = random.choice(extremes)
        if values and random.integers(2):
            values[random.integers(len(values))] = attribute.i
        elif values:
            values.pop()
    elif kind == 1 and node.input:
        node.input[random.integers(len(node.input))] = ""
    elif tensors:
        info = tensors[random.integers(len(tensors))]
        x = np.asarray(feed[info.name])
        if kind == 2:
            x = np.ones(x.shape, random.choice([np.int8, np.int64, np.float32, np.float64]))
        elif kind == 3 and x.dtype.kind in "if":
            x = np.full(x.shape, random.choice([np.nan, np.inf, -1e30] if x.dtype.kind == "f" else extremes)).astype(
                x.dtype
            )
        else:
            shape = np.maximum(
                np.array(x.shape, int) + random.integers(-1, 2, x.ndim) * random.integers(0, 2, x.ndim), 0
            ).tolist()
            x = np.resize(x, [shape, shape[1:], [*shape, 2], shape][random.integers(4)]) if x.size else x.ravel()
        feed[info.name] = x
        info.type.CopyFrom(
            helper.make_tensor_type_proto(numpy_helper.from_array(x).data_type, [None, x.shape][random.integers(2)])
        )
    return model, feed


def one_case_of_each_operator(random, turn):
    newest = {
        schema.name: schema
        for schema in sorted(SCHEMAS, key=lambda s: (not s.deprecated, s.since_version))
        if schema.name != "Loop"
    }
    cases = [make_case(s, choices_of_types(s)[0], Dice(random, s.since_version, True), None) for s in newest.values()]
    return cases + [model_of(name, *make(Kit(random, 21, True)), turn % 2) for name, make in RECIPES.items()]


def check_result_or_named_error(engine, model, feed):
    try:
        engine.load(model).run(feed)
    except OrtError as error:
        assert " node " in str(error) or "out of memory" in str(error), onnx.printer.to_text(model)


def test_a_damaged_node_gives_a_result_or_an_error_that_names_it(engine, random):
    for turn in range(12):
        for case in one_case_of_each_operator(random, turn):
            with np.errstate(all="ignore"):
                model, feed = damaged(*case, random)
            check_result_or_named_error(engine, model, feed)


def test_no_input_of_bytes_is_read_as_a_wider_type(engine, random):
    """It is the sanitizer that sees such a read."""
    for case in one_case_of_each_operator(random, 0) + one_case_of_each_operator(random, 1):
        names = [info.name for info in without_constants(*case)[0].graph.input if info.type.HasField("tensor_type")]
        for narrowed in [names, *([name] for name in names)]:
            model, feed = without_constants(*case)
            for info in (info for info in model.graph.input if info.name in narrowed):
                feed[info.name] = np.ones(np.shape(feed[info.name]), np.int8)
                info.type.tensor_type.elem_type = TensorProto.INT8
            check_result_or_named_error(engine, model, feed)
