import json
import os
import pty
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest

from ort_client import installed_peer
from support import BUILD, LIBRARY, Graph, normal


def ortolan(*arguments, status=0):
    result = subprocess.run([BUILD / "bin/ortolan", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return (
        json.loads(result.stdout)
        if "--json" in arguments
        else result.stderr
        if status == 1 or status == 2
        else result.stdout
    )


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
        (np.array(["text"]), None, "must have the type float32, but has string"),
        (np.array([None]), None, "pickled"),
        (np.zeros(1, "f4,f4"), None, "records"),
        (np.zeros(1), 3, "neither a .npy file"),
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
    assert "Operators Cast: 1 Neg: 1" in text


def test_inspect_counts_and_names_what_is_not_supported(tmp_path):
    g = Graph()
    onnx.save(g.model(g.Sing(g.Relu(g.Relu(np.zeros((3, 5), np.float16))), domain="birds")), tmp_path / "m.onnx")
    report = ortolan("inspect", tmp_path / "m.onnx", "--json", status=4)
    assert (report["operators"], report["parameters"]) == ({"Relu": 2, "birds.Sing": 1}, {"float16": 15})
    assert "birds.Sing" in report["unsupported"]
    assert "birds.Sing" in ortolan("run", tmp_path / "m.onnx", "--json", status=4)["error"]


def save_npz(save, named):
    return lambda folder, arrays: [
        save(folder / "all.npz", *arrays.values())
        if not named
        else save(folder / "all.npz", **dict(reversed(arrays.items())))
    ]


def save_protos(folder, arrays):
    for i, (name, x) in enumerate(reversed(arrays.items())):
        onnx.save_tensor(
            onnx.helper.make_tensor(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, x.ravel()),
            folder / f"{i}.pb",
        )


def save_nameless_protos(folder, arrays):
    for i, x in enumerate(arrays.values()):
        onnx.save_tensor(onnx.numpy_helper.from_array(x), folder / f"{i}.pb")


@pytest.mark.parametrize(
    "save", [save_npz(np.savez, True), save_npz(np.savez_compressed, False), save_protos, save_nameless_protos]
)
def test_run_reads_files_as_numpy_and_onnx_write_them(tmp_path, random, save):
    g = Graph()
    arrays = [
        normal(random, 3, 2).T,
        np.array([["Grüße", ""], ["世界", "a b"]]).T,
        np.array(2**60 + 1),
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.array([1 + 2j], "c8"),
    ]
    outputs = [g.Identity(g.input(x)) for x in arrays]
    onnx.save(g.model(*outputs), tmp_path / "m.onnx")
    (folder := tmp_path / "in").mkdir()
    save(folder, g.feed)
    ortolan("run", tmp_path / "m.onnx", *sorted(folder.iterdir()), "-o", tmp_path)
    for name, x in zip(outputs, arrays, strict=True):
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy").view(x.dtype), x, strict=True)
    printed = ortolan("run", tmp_path / "m.onnx", *sorted(folder.iterdir()), "--json")["outputs"]
    assert [output["values"] for output in printed[1:4]] == [["Grüße", "世界", "", "a b"], [2**60 + 1], [1.5, -2]]


def test_a_damaged_archive_is_named(model, tmp_path):
    np.savez(file := tmp_path / "x.npz", np.zeros((1, 3, 4), np.float32))
    whole = file.read_bytes()
    for damaged in (whole[:-30], whole[:200] + b"\1" + whole[201:]):
        file.write_bytes(damaged)
        assert "x.npz': it is a zip archive that is damaged" in ortolan("run", model, file, status=1)


def test_run_prints_maps(tmp_path):
    g = Graph()
    onnx.save(
        g.model(g.ZipMap(np.array([[0.25, 0.75]], "f4"), domain="ai.onnx.ml", classlabels_strings=['a"', "b"])),
        tmp_path / "m.onnx",
    )
    assert ortolan("run", tmp_path / "m.onnx", "--json")["outputs"][0]["values"] == [{'a"': 0.25, "b": 0.75}]


def test_check_names_the_first_node_that_differs(model, tmp_path):
    assert "agree" in ortolan("check", model, "--vs", installed_peer())
    g = Graph()
    x = g.fixed_input(np.zeros(50, np.float32))
    for _ in range(200):
        x = g.Neg(x)
    y = g.Abs(g.Add(g.RandomNormalLike(x, name="dice"), x))
    g.nodes.reverse()
    onnx.save(g.model(y), tmp_path / "m.onnx")
    report = ortolan("check", tmp_path / "m.onnx", "--vs", installed_peer(), "--json", status=3)
    assert (report["agree"], report["first_difference"]["node"]) == (False, "dice")
    assert "RandomNormalLike 'dice'" in ortolan("check", tmp_path / "m.onnx", "--vs", installed_peer(), status=3)
    assert (
        ortolan("bench", tmp_path / "m.onnx", "-s", 0, "--vs", LIBRARY, "--json", status=3)["other"]["memory_bytes"] > 0
    )


def test_bench_shows_progress_only_on_a_terminal(model):
    command, (screen, terminal) = [BUILD / "bin/ortolan", "bench", model, "-s", "0"], pty.openpty()
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    subprocess.check_call(command, stderr=terminal)
    assert b"Measuring [" in os.read(screen, 4096)


def test_bench_compares_with_another_library(model):
    text = ortolan("bench", model, "--dim", "batch=5", "--seconds", 0, "--vs", LIBRARY)
    assert "x0 float32 [5, 3, 4]" in text
    assert "The answers differ by 0.0e+00" in text


def test_profile_shows_what_was_fused(tmp_path, random):
    g = Graph()
    y = g.Relu(
        g.Add(g.MatMul(g.input(normal(random, 1, 8), ["n", 8]), normal(random, 8, 8), name='a "b"'), normal(random, 8))
    )
    onnx.save(g.model(g.Concat(y, g.Softmax(g.Reshape(y, [1, 8]), name="<script>'"), axis=1)), tmp_path / "model.onnx")
    text = ortolan(
        "profile", tmp_path / "model.onnx", "-s", 0, "--html", tmp_path / "r.html", "--trace", tmp_path / "t.json"
    )
    assert 'MatMul a "b" + Add Relu' in text
    assert "all 3 steps" in text
    assert "X" in {event["ph"] for event in json.loads((tmp_path / "t.json").read_text())}
    page = (tmp_path / "r.html").read_text()
    assert "Softmax &#60;script&#62;&#39;" in page and "<script" not in page and "http" not in page
    steps = ortolan("profile", tmp_path / "model.onnx", "-s", 0, "--json")["steps"]
    assert [(step["sources"], step["live_bytes"]) for step in steps] == [([], 32), ([0], 64), ([0, 1], 128)]


def test_a_plugin_takes_its_share(model, tmp_path):
    plugin = ["--plugin", BUILD / "lib/libexample_compiling_plugin.so"]
    assert "ExampleCompiler" in ortolan("inspect", model, *plugin)
    assert "ExampleCompiler" in ortolan("profile", model, "-s", 0.01, *plugin)
    assert ortolan("run", model, "--json", *plugin) == ortolan("run", model, "--json")
    ortolan("check", model, "--vs", installed_peer(), *plugin)
    assert "told to fail" in ortolan("run", model, *plugin, "--option", "fault=run", status=1)
    assert "no device 3" in ortolan("run", model, *plugin, "--device", 3, status=1)
    assert "absent.so" in ortolan("run", model, "--plugin", tmp_path / "absent.so", status=1)
