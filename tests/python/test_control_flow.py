"""Subgraphs, functions and the other ways in which a model is more than a list of nodes."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

from ort_client import OrtError
from support import Graph, assert_same, normal


def parse(text, opset=21, ir_version=10):
    return parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}, "own": 1]> model {text}')


def floats(*values):
    return np.array(values, np.float32)


def check(engine, model, *runs):
    """Each run is a feed and its results. One session takes them all twice, so that each meets the plan of another."""
    for optimize in (True, False):
        session = engine.load(model, optimize=optimize)
        for feed, wanted in runs * 2:
            assert_same(session.run(feed), wanted, 1e-5, 1e-5)


def test_branches_of_different_ranks_and_one_that_is_invalid_for_other_shapes(engine):
    model = parse("""(float[?, ?] x) => (y) {
        sizes = Shape<end = 1>(x)  one = Constant<value_ints = [1]>()  single = Equal(sizes, one)
        picked = If(single) <then_branch = a () => (t) { zero = Constant<value_ints = [0]>()  t = Squeeze(x, zero) },
                             else_branch = b () => (e) { e = Neg(x) }>
        y = Softmax(picked) }""")
    row, rows = np.zeros((1, 4), np.float32), np.zeros((3, 2), np.float32)
    check(engine, model, ({"x": row}, [row[0] + 0.25]), ({"x": rows}, [rows + 0.5]))


def test_a_branch_that_cannot_run_fails_only_when_it_is_taken(engine):
    model = parse("""(bool c, float[3] x) => (y) <int64[1] zero = {0}> {
        y = If(c) <then_branch = a () => (t) { [narrow] t = Squeeze(x, zero) },
                   else_branch = b () => (e) { e = Neg(x) }> }""")
    check(engine, model, ({"c": np.array(False), "x": floats(1, 2, 3)}, [floats(-1, -2, -3)]))
    with pytest.raises(OrtError, match=r"If node.*Squeeze node 'narrow'.*cannot be squeezed"):
        engine.load(model).run({"c": np.array(True), "x": floats(1, 2, 3)})


def test_branches_share_outer_weights_and_see_through_two_levels(engine, random):
    g, inner, outer, other = Graph(), Graph(prefix="i"), Graph(prefix="o"), Graph(prefix="e")
    x, w = normal(random, 3, 40), normal(random, 40, 50)
    first, second, data, weights = g.input(np.array(True)), g.input(np.array(True)), g.input(x), g.Identity(w)
    later = "v2_0"  # the file is unsorted, and only a subgraph uses this
    deep = outer.If(
        second,
        then_branch=inner.body(inner.MatMul(later, weights)),
        else_branch=other.body(other.MatMul(data, weights)),
    )
    y = g.If(first, then_branch=outer.body(deep), else_branch=Graph().body(weights))
    assert g.Neg(data) == later
    feeds = [
        g.feed | {first: np.array(a), second: np.array(b)} for a, b in ((True, True), (True, False), (False, False))
    ]
    check(engine, g.model(y), *zip(feeds, ([-x @ w], [x @ w], [w]), strict=True))


def test_carried_values_may_grow_and_change_their_rank(engine):
    model = parse("""(int64 n, float[1] x) => (long, deep, counts) <int64[1] zero = {0}> {
        long, deep, counts = Loop(n, "", x, x) <body = b (i, go, a, d) => (go, a2, d2, count) {
            a2 = Concat<axis = 0>(a, a)  d2 = Unsqueeze(d, zero)  count = Size(a2) }> }""")
    check(
        engine,
        model,
        *[
            (
                {"n": np.array(n), "x": floats(7)},
                [np.full(2**n, 7, np.float32), np.full([1] * (n + 1), 7, np.float32), 2 ** np.arange(1, n + 1)],
            )
            for n in (3, 0, 1, 16)
        ],
    )


def test_a_condition_ends_a_loop_only_if_it_is_given(engine):
    body = "<body = b (i, go, a) => (more, a2) { a2 = Add(a, a)  more = Less(a2, limit) }>"
    model = parse(f"""(int64 n, bool c, float x) => (p, q, r) <float limit = {{10}}> {{
        p = Loop(n, c, x) {body}  q = Loop(n, "", x) {body}  r = Loop("", c, x) {body} }}""")
    feed = {"n": np.array(6), "c": np.array(True), "x": np.float32(1)}
    check(engine, model, (feed, list(floats(16, 64, 16))), (feed | {"c": np.array(False)}, list(floats(1, 64, 1))))


def test_carried_values_that_trade_places(engine):
    model = parse("""(int64 n, float[?] x, float[?] y) => (p, q, all) {
        p, q, all = Loop(n, "", x, y) <body = b (i, go, a, c) => (go, c, sum, a) { sum = Add(a, c) }> }""")
    for size in (2, 40_000):
        x = np.ones(size, np.float32)
        check(engine, model, ({"n": np.array(5), "x": x, "y": x}, [8 * x, 13 * x, np.outer(floats(1, 1, 2, 3, 5), x)]))


def test_strings_and_sequences_outlive_their_iteration(engine):
    model = parse("""(int64 n, string[1] s) => (last, each, list) {
        empty = SequenceEmpty<dtype = 8>()
        last, list, each = Loop(n, "", s, empty) <body = b (i, go, text, items) => (go, longer, more, longer) {
            digit = Cast<to = 8>(i)  longer = StringConcat(text, digit)  more = SequenceInsert(items, longer) }> }""")
    texts = np.array([["a long enough prefix 0"], ["a long enough prefix 01"], ["a long enough prefix 012"]], object)
    check(
        engine,
        model,
        ({"n": np.array(3), "s": np.array(["a long enough prefix "], object)}, [texts[2], texts, list(texts)]),
    )


def test_appending_to_one_sequence_twice_gives_two_sequences(engine):
    model = parse("""(seq(float[?]) s, float[1] x, float[1] y) => (a, b, base) {
        base = SequenceInsert(s, x)  a = SequenceInsert(base, x)  b = SequenceInsert(base, y) }""")
    x, y = floats(1), floats(2)
    check(engine, model, ({"s": [], "x": x, "y": y}, [[x, x], [x, y], [x]]))


def test_a_scan_output_that_changes_its_shape_is_an_error(engine):
    model = parse("""(int64 n) => (y) <int64 one = {1}> {
        y = Loop(n, "") <body = b (i, go) => (go, r) { r = Range(one, i, one) }> }""")
    with pytest.raises(OrtError, match=r"Loop node.*changes its shape from \[0\] to \[1\]"):
        engine.load(model).run({"n": np.array(4)})


def test_scan_along_other_axes_and_backwards(engine, random):
    model = parse("""(float[?] s, float[?, ?] x) => (total, sums) {
        total, sums = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (a, row) => (sum, sum) { sum = Add(a, row) }> }""")
    x = normal(random, 3, 5)
    check(engine, model, ({"s": np.zeros(3, np.float32), "x": x}, [x.sum(1), x[:, ::-1].cumsum(1)[:, ::-1]]))


def test_shapes_that_follow_from_values_change_from_run_to_run(engine, random):
    """Each part of a plan is kept only while what it has read stays the same."""
    model = parse("""(float[12] x, int64[1] end, float bound) => (y, z) <int64[1] zero = {0}, int64[1] one = {1}> {
        e = Exp(x)  stop = Add(end, one)  head = Slice(e, zero, stop)  big = Greater(head, bound)
        y = Compress(head, big)
        n = Shape(y)  tail = Slice(e, n, stop)  t = Neg(tail)  z = Concat<axis = 0>(t, y, e) }""")
    runs = []
    for _ in range(40):
        x, end, bound = normal(random, 12), random.integers(4, 6), np.float32(random.choice([0, 1]))
        e = np.exp(x)
        y = e[: end + 1][e[: end + 1] > bound]
        runs.append(
            ({"x": x, "end": np.array([end]), "bound": bound}, [y, np.concatenate([-e[len(y) : end + 1], y, e])])
        )
    check(engine, model, *runs)


FUNCTIONS = """
    <domain: "own", opset_import: ["": 13]> Leaky <slope: float = 0.5> (x, low) => (y, unused) {
        t = LeakyRelu<alpha: float = @slope>(x)  y = Clip(t, low)  unused = Identity(x) }
    <domain: "own", opset_import: ["": 11, "own": 1]> Twice <slope> (x) => (y) {
        t = own.Leaky<slope: float = @slope>(x)  u = own.Leaky(t)  y = Unsqueeze<axes = [0]>(u) }"""


def test_functions_have_defaults_omitted_inputs_and_opsets_of_their_own(engine):
    model = parse(
        "(float[2] x) => (a, b, c) <float low = {-3}>"
        "{ a = own.Twice<slope = 0.25>(x)  b = own.Twice(x)  c = own.Leaky(x, low) }" + FUNCTIONS
    )
    check(engine, model, ({"x": floats(-8, 1)}, [floats(-1, 1)[None], floats(-2, 1)[None], floats(-3, 1)]))


def test_functions_that_recurse_or_explode_are_refused(engine):
    def function(name, callee):
        body = f"{{ t = own.{callee}(x)  y = own.{callee}(t) }}"
        return f'<domain: "own", opset_import: ["own": 1]> {name} (x) => (y) {body}'

    main = "(float x) => (y) { y = own.F0(x) }"
    with pytest.raises(OrtError, match="'F0' calls itself"):
        engine.load(parse(main + function("F0", "F1") + function("F1", "F0")))
    with pytest.raises(OrtError, match="past the limit of 10000000 nodes"):
        engine.load(parse(main + "".join(function(f"F{i}", f"F{i + 1}") for i in range(40))))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_and_constants(engine, indices):
    def sparse(places):
        return helper.make_sparse_tensor(
            numpy_helper.from_array(floats(7, 8), "w"), numpy_helper.from_array(np.array(places)), [2, 3]
        )

    g = Graph()
    model = g.model(g.Add("w", g.Constant(sparse_value=sparse(indices))))
    model.graph.sparse_initializer.append(sparse(indices))
    check(engine, model, ({}, [floats(0, 14, 0, 0, 0, 16).reshape(2, 3)]))
    model.graph.sparse_initializer[0].CopyFrom(sparse(np.array(indices) + 1))
    with pytest.raises(OrtError, match=r"sparse tensor 'w'.*out of range"):
        engine.load(model)


def test_an_input_overrides_its_initializer_from_ir_version_4_on(engine):
    text = """(float[1, 2] x, float[2, ?] w, float b) => (y) <float[2, 1] w = {1, 2}, float b = {10}> {
        m = MatMul(x, w)  y = Add(m, b) }"""
    x = {"x": floats(1, 1)[None]}
    check(
        engine,
        parse(text),
        (x, [floats(13)[None]]),
        (x | {"w": np.ones((2, 2), np.float32)}, [floats(12, 12)[None]]),
        (x | {"b": np.float32(0)}, [floats(3)[None]]),
    )
    assert engine.load(parse(text)).inputs == ["x"]
    with pytest.raises(OrtError, match="has no input 'b'"):
        engine.load(parse(text, ir_version=3)).run(x | {"b": np.float32(0)})


def test_containers_of_the_wrong_kind_are_named(engine):
    session = engine.load(parse("(seq(float[?]) s) => (y) { y = SequenceLength(s) }"))
    for value, description in (
        ([np.zeros(1)], r"sequence\(float64\)"),
        (floats(1), "float32"),
        ({1: 2}, r"map\(int64, int64\)"),
    ):
        with pytest.raises(OrtError, match=rf"'s' must have the type sequence\(float32\), but has {description}"):
            session.run({"s": value})
    with pytest.raises(OrtError, match=r"Neg node.*input 0 is sequence\(float32\), but must be a tensor"):
        engine.load(parse("(seq(float[?]) s) => (y) { y = Neg(s) }"))


def test_an_optional_may_be_left_out(engine):
    model = parse("(optional(float[?]) x) => (has, same) { has = OptionalHasElement(x)  same = Identity(x) }")
    check(engine, model, ({}, [np.array(False), None]), ({"x": floats(1)}, [np.array(True), floats(1)]))
    with pytest.raises(OrtError, match=r"OptionalGetElement node.*no value"):
        engine.load(parse("(optional(float[?]) x) => (y) { y = OptionalGetElement(x) }")).run({})


@pytest.mark.parametrize("element", range(1, onnx.TensorProto.DataType.values()[-1] + 1))
def test_initializers_of_each_type_in_typed_fields_and_as_raw_bytes(engine, element):
    values = np.array([1, 1, 1, 0.5, 1]).astype(helper.tensor_dtype_to_np_dtype(element))
    values = np.array(["a", "", "ü", "d", "e"], object) if values.dtype == object else values
    g = Graph()
    g.constants = [numpy_helper.from_array(values, "raw"), helper.make_tensor("typed", element, [5], values)]
    check(engine, g.model(g.Concat("raw", "typed", axis=0), "raw"), ({}, [np.concatenate([values, values]), values]))
