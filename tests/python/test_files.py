"""Model files as people really have them."""

import gzip

import numpy as np
import onnx
import pytest

from float64 import reference
from ort_client import OrtError
from support import Graph, assert_close, normal

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1234\n"


@pytest.fixture
def layer(random):
    g = Graph()
    return g.model(g.Add(g.MatMul(g.input(normal(random, 2, 40)), normal(random, 40, 70)), normal(random, 70))), g.feed


def save_with_external_data(model, path, location="weights.bin"):
    path.parent.mkdir(exist_ok=True)
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def test_a_missing_file_or_a_folder(engine, tmp_path):
    with pytest.raises(OrtError, match=r"cannot read '.*absent.onnx': No such file") as caught:
        engine.load(tmp_path / "absent.onnx")
    assert caught.value.code == 3
    with pytest.raises(OrtError, match="it is a folder"):
        engine.load(tmp_path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (LFS_POINTER, "git lfs pull"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"PK\3\4....", "zip archive"),
        (gzip.compress(b"x", mtime=0), "gzip"),
        (b"plain words", "not an ONNX model"),
    ],
)
def test_other_files_are_named_for_what_they_are(engine, tmp_path, contents, cause):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(OrtError, match=f"model.onnx.*{cause}"):
        engine.load(tmp_path / "model.onnx")


def test_every_truncation_says_so(engine, layer):
    data = layer[0].SerializeToString()
    for size in [*range(1, 300), *range(len(data) - 300, len(data))]:
        with pytest.raises(OrtError, match="truncated"):
            engine.load(data[:size])


def test_damaged_bytes_give_an_error_or_a_session(engine, random):
    g = Graph(opset=9)  # with sizes as attributes, one byte cannot ask for gigabytes
    x = g.Conv(g.input(normal(random, 1, 2, 5, 5)), normal(random, 3, 2, 1, 2), pads=[1, 0, 1, 1], strides=[1, 2])
    x = g.Slice(g.Pad(g.MaxPool(x, kernel_shape=[2, 2]), pads=[0, 1] * 4), starts=[1], ends=[3])
    data = g.model(g.Softmax(g.Transpose(g.Concat(x, x, axis=1), perm=[0, 2, 3, 1]))).SerializeToString()
    outcomes = set()
    for _ in range(3000):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.choice([0, 1, 2, 3, 7, 64, 127, 255])
        try:
            engine.load(bytes(damaged), 1).run(g.feed)
            outcomes.add("ran")
        except (OrtError, UnicodeDecodeError):
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}


def test_all_unsupported_operators_are_listed_at_once(engine, random):
    g = Graph()
    y = g.Frobnicate(g.Frobnicate(g.Twiddle(g.Relu(g.input(normal(random, 2))), domain="org.example")))
    with pytest.raises(
        OrtError, match=r"unsupported operators: 'Frobnicate' \(2 nodes\), 'org.example.Twiddle' \(1 node\)"
    ):
        engine.run(g, y)


def test_unsorted_nodes_run_and_cycles_do_not(engine, random):
    g = Graph()
    y = g.Neg(g.Abs(g.input(normal(random, 3))))
    g.nodes.reverse()
    assert_close(engine.run(g, y)[0], -abs(g.feed["x0"]))
    g.nodes[1].input[0] = y
    with pytest.raises(OrtError, match="cycle"):
        engine.run(g, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int8, np.int64, np.uint64, np.bool_])
def test_values_in_typed_fields(engine, dtype):
    g, values = Graph(), np.array([1, 0, -3]).astype(dtype)
    y = g.Constant(value=onnx.helper.make_tensor("t", onnx.helper.np_dtype_to_tensor_dtype(values.dtype), [3], values))
    np.testing.assert_array_equal(engine.run(g, y)[0], values, strict=True)


def test_a_session_does_not_need_its_files(engine, layer, tmp_path):
    model, feed = layer
    session = engine.load(save_with_external_data(model, tmp_path / "model.onnx"))
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert_close(session.run(feed)[0], reference(model, feed)[0])


def test_external_data_in_a_hugging_face_cache(engine, layer, tmp_path):
    model, feed = layer
    path = save_with_external_data(model, tmp_path / "snapshot/model.onnx")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list(path.parent.iterdir())):
        file.rename(tmp_path / f"blobs/{number}")
        file.symlink_to(f"../blobs/{number}")
    assert_close(engine.load(path).run(feed)[0], reference(model, feed)[0])


@pytest.mark.parametrize("escape", ["../weights.bin", "absolute", "link"])
def test_external_data_stays_in_the_folder(engine, layer, tmp_path, escape):
    path = save_with_external_data(layer[0], tmp_path / "model/model.onnx")
    outside = (path.parent / "weights.bin").rename(tmp_path / "weights.bin")
    (path.parent / "link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = str(outside) if escape == "absolute" else escape
    path.write_bytes(model.SerializeToString())
    with pytest.raises(OrtError, match="outside the model's folder"):
        engine.load(path)


@pytest.mark.parametrize(
    ("contents", "cause"), [(None, "No such file"), (b"short", "truncated"), (LFS_POINTER, "git lfs pull")]
)
def test_bad_external_data(engine, layer, tmp_path, contents, cause):
    path = save_with_external_data(layer[0], tmp_path / "model.onnx")
    with pytest.raises(OrtError, match="load it by its path"):
        engine.load(path.read_bytes())
    (tmp_path / "weights.bin").unlink()
    if contents:
        (tmp_path / "weights.bin").write_bytes(contents)
    with pytest.raises(OrtError, match=f"weights.bin.*{cause}"):
        engine.load(path)
