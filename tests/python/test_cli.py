import subprocess

import numpy as np
import onnx
import pytest

from support import BUILD, LIBRARY, Graph, normal


def ortolan(*arguments, status=0):
    result = subprocess.run([BUILD / "bin/ortolan", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return result.stderr if status else result.stdout


@pytest.fixture
def model(tmp_path):
    """Two outputs, whose names would be the same file and would leave the folder."""
    g = Graph()
    x = g.input(np.zeros((2, 3, 4), np.float32), ["batch", 3, 4])
    g.Neg(x), g.Cast(x, to=onnx.TensorProto.INT64)
    g.nodes[0].output[0], g.nodes[1].output[0] = "../a", "..:a"
    built = g.model("../a", "..:a")
    onnx.helper.set_model_props(built, {"licence": "MIT"})
    onnx.save(built, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize(
    "layout", [np.ascontiguousarray, np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x[:0]]
)
@pytest.mark.parametrize("version", [(1, 0), (3, 0)])
def test_run_reads_and_writes_npy(model, tmp_path, random, layout, version):
    x = layout(9 * normal(random, 2, 3, 4))
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    ortolan("run", model, f"x0={tmp_path}/x.npy", "-o", tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/.._a.npy"), -x)
    np.testing.assert_array_equal(np.load(tmp_path / "out/.._a_2.npy"), x.astype(np.int64), strict=True)


def test_run_prints_the_chosen_output(model, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(12, dtype=np.float32).reshape(1, 3, 4))
    assert (
        ortolan("run", model, tmp_path / "x.npy", "--only", "..:a")
        == "..:a int64 [1, 3, 4]: 0 1 2 3 4 5 6 7 8 9 ... (largest 11, at 11)\n"
    )


@pytest.mark.parametrize(
    ("array", "keep", "message"),
    [
        (np.zeros((1, 3, 4)), None, "the input 'x0' must have the type float32, but has float64"),
        (np.zeros(5, np.float32), None, "the input 'x0' must have the shape [batch, 3, 4], but has [5]"),
        (np.zeros((1, 3, 4), np.float32), -1, "x.npy': it is truncated"),
        (np.zeros(1), 20, "too short"),
        (np.array(["text"]), None, "the NumPy type <U4"),
    ],
)
def test_bad_inputs(model, tmp_path, array, keep, message):
    np.save(file := tmp_path / "x.npy", array)
    file.write_bytes(file.read_bytes()[:keep])
    assert message in ortolan("run", model, file, status=1)


def test_usage_errors(model):
    assert "model" in ortolan("run", status=2)
    assert "no input has a dimension named 'size'" in ortolan("bench", model, "--dim", "size=3", status=1)
    assert "cannot load the library" in ortolan("bench", model, "--vs", model, status=1)


def test_inspect(model):
    text = " ".join(ortolan("inspect", model).split())
    assert "Inputs x0 float32 [batch, 3, 4] Outputs ../a float32 [batch, 3, 4]" in text
    assert "licence: MIT" in text


def test_bench_compares_with_another_library(model):
    text = ortolan("bench", model, "--dim", "batch=5", "--seconds", 0, "--vs", LIBRARY)
    assert "x0 float32 [5, 3, 4]" in text
    assert "The answers differ by 0.0e+00" in text


def test_profile_shows_what_was_fused(tmp_path, random):
    g = Graph()
    y = g.Relu(
        g.Add(g.MatMul(g.input(normal(random, 1, 8), ["n", 8]), normal(random, 8, 8), name='a "b"'), normal(random, 8))
    )
    onnx.save(g.model(y), tmp_path / "model.onnx")
    text = ortolan("profile", tmp_path / "model.onnx", "--seconds", 0)
    assert 'MatMul a "b" + Add Relu' in text
    assert "all 1 steps" in text
