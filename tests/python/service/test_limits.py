"""A model, a request or a full disk gives an error, and leaves everything as it was."""

import resource

import numpy as np
import onnx
import pytest

import ortolan
from ortolan.errors import Error
from scaling import peak_megabytes
from support import Graph

from .models import forest_attributes, loop, numbers, swelling
from .process import in_new_process, load, unsanitized

MB = 2**20


def test_a_memory_cap_covers_runs_and_the_outputs_that_are_held():
    session = load(swelling(), memory_limit_bytes=10 * MB)
    with pytest.raises(Error, match=f"out of memory: .* the session's limit is {10 * MB}"):
        session.run(None, {"x0": np.array(12 * MB)})
    held = []
    with pytest.raises(Error, match="out of memory"):
        for _ in range(20):
            held.append(session.run(None, {"x0": np.array(2 * MB)}))
    assert len(held) >= 6
    held.clear()
    for size in [3 * MB, 4 * MB, 5 * MB] * 10:
        assert session.run(None, {"x0": np.array(size)})[1].size == size // 8


def test_a_memory_cap_covers_weights():
    g = Graph()
    model = g.model(g.MatMul(g.input(numbers(1, 512)), numbers(512, 512)))
    with pytest.raises(Error, match=r"cannot load the model: .*out of memory"):
        load(model, memory_limit_bytes=MB // 2)
    assert load(model, memory_limit_bytes=MB + MB // 8).run(None, g.feed)[0].shape == (1, 512)
    with pytest.raises(Error, match="must be an integer"):
        load(model, memory_limit_bytes="1G")


def run_out_of_memory():
    session = load(swelling(), 1)
    resource.setrlimit(resource.RLIMIT_AS, (4096 * MB, resource.RLIM_INFINITY))
    for size in (2**32, 2**40):
        with pytest.raises(Error, match="out of memory"):
            session.run(None, {"x0": np.array(size)})
        assert session.run(None, {"x0": np.array(16)})[0] == pytest.approx(np.sin(1))


@unsanitized
def test_a_session_works_after_the_system_has_refused_memory():
    in_new_process(run_out_of_memory)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_time_limit_ends_a_loop_and_one_long_step(threads):
    model, feed_of = loop()
    session, options = load(model, threads), ortolan.RunOptions()
    options.add_run_config_entry("ortolan.time_limit_ms", "20")
    with pytest.raises(Error, match="time limit"):
        session.run(None, feed_of(0) | {"x0": np.array(2**62)}, options)

    g = Graph()
    x = g.input(numbers(1, 1, 1))
    session = load(g.model(g.Conv(x, x, pads=[0, 1_000_000])), threads, time_limit_ms=20)
    with pytest.raises(Error, match="time limit"):
        session.run(None, {"x0": numbers(1, 1, 1_000_000)})
    options.add_run_config_entry("ortolan.time_limit_ms", "1000000")
    assert session.run(None, {"x0": np.full((1, 1, 1), 3, np.float32)}, options)[0][0, 0, 0] == 9


def load_what_would_fold_without_end():
    for grow in (lambda g, x: g.Concat(x, x, x, x, axis=0), lambda g, x: g.ReduceSum(g.Expand(g.Sin(x), [2**40]))):
        g, x = Graph(), numbers(1)
        for _ in range(20):
            x = grow(g, x)
        load(g.model(x))
    g = Graph()
    x = g.Range(0.0, 1e6, 1.0)
    load(g.model(*(g.Add(x, float(n)) for n in range(5000))))
    assert peak_megabytes() < 1500  # not 20,000


@unsanitized
def test_folding_has_limits():
    in_new_process(load_what_would_fold_without_end)


@pytest.mark.parametrize(
    ("attribute", "values"),
    [
        ("nodes_truenodeids", [0, 0, 0]),
        ("nodes_falsenodeids", [7, 0, 0]),
        ("nodes_featureids", [8, 0, 0]),
        ("nodes_featureids", [-1, 0, 0]),
        ("nodes_values", [0.5]),
        ("target_ids", [0, 1]),
    ],
)
def test_trees_with_cycles_or_wrong_indices_are_refused(attribute, values):
    g = Graph()
    y = g.TreeEnsembleRegressor(
        g.input(numbers(1, 8)), domain="ai.onnx.ml", **forest_attributes(1) | {attribute: values}
    )
    with pytest.raises(Error, match="TreeEnsembleRegressor"):
        load(g.model(y)).run(None, g.feed)


def test_subgraphs_nest_up_to_the_limit():
    def field(number, content):
        size, length = len(content), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + content

    def nested(depth):
        """Protobuf's own library would refuse the depth."""
        graph = leaf = field(1, field(1, b"x0") + field(2, b"y0") + field(4, b"Not")) + field(12, field(1, b"y0"))
        for level in range(1, depth + 1):
            branches = field(5, field(1, b"then_branch") + field(6, graph)) + field(
                5, field(1, b"else_branch") + field(6, leaf)
            )
            graph = field(1, field(1, b"x0") + field(2, b"y%d" % level) + field(4, b"If") + branches)
            graph += field(12, field(1, b"y%d" % level))
        g = Graph()
        g.input(np.array(True))
        return b"\x08\x0a" + field(7, graph + field(11, g.inputs[0].SerializeToString())) + field(8, b"\x10\x15")

    assert load(nested(60)).run(None, {"x0": np.array(True)}) == [False]
    with pytest.raises(Error, match="nested past the limit of 64"):
        load(nested(5000))


def write_to_a_full_disk(folder):
    def save(weight, nodes):
        g = Graph()
        y = g.Mul(g.input(numbers(300)), np.full(300, weight, np.float32))
        for _ in range(nodes):
            y = g.Neg(y)
        options = ortolan.SessionOptions()
        options.optimized_model_filepath = str(folder / "model.onnx")
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "data")
        options.enable_profiling, options.profile_file_prefix = weight == 1, str(folder / "trace")
        return ortolan.InferenceSession(g.model(y).SerializeToString(), options)

    session = save(1, 0)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    for _ in range(100):
        session.run(None, {"x0": numbers(300)})
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    for write in (lambda: save(2, 500), session.end_profiling):
        with pytest.raises(Error, match=r"cannot write .*File too large"):
            write()
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
    assert onnx.numpy_helper.to_array(onnx.load(folder / "model.onnx").graph.initializer[0])[0] == 1


def test_files_appear_whole_or_not_at_all(tmp_path):
    in_new_process(write_to_a_full_disk, tmp_path)
