"""What `ortolan` does and `onnxruntime` does not."""

import ast
import copy
import os
import pickle
import re
import signal
import subprocess
import sys
import threading

import ml_dtypes
import numpy as np
import pytest

import ortolan
from check_layers import ROOT
from support import SITE_PACKAGES

from .models import ENDLESS, NEGATE, identity, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Foreign:
    """Speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(">f4"),
        lambda x: np.asfortranarray(x.astype(">f4")),
        lambda x: np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
        lambda x: x.astype(int).tolist(),
        Foreign,
        ortolan.OrtValue.ortvalue_from_numpy,
    ],
)
def test_unusual_arrays(form):
    np.testing.assert_array_equal(ortolan.InferenceSession(NEGATE).run(["y"], {"x": form(X)})[0], -X)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "int4", "uint4"])
def test_types_from_ml_dtypes(name):
    x = np.array([[0, 1, 2], [3, 4, 6], [7, 1, 2 if name == "uint4" else -2]]).astype(getattr(ml_dtypes, name)).T
    kind = name.replace("_", "")
    session = ortolan.InferenceSession(
        parse(f"({kind}[3, 3] x) => (float[] y, {kind}[] same) {{ y = Cast<to = 1>(x)  same = Identity(x) }}")
    )
    y, same = session.run(None, {"x": x})
    assert (y.tolist(), same.dtype, same.astype(float).tolist()) == (x.astype(float).tolist(), x.dtype, y.tolist())


@pytest.mark.parametrize("given", [[1.5], [2**31], ["1"], [[1], [1, 2]], {"a": 1}, np.array(["2020"], "M8[Y]")])
def test_numbers_that_would_change_are_refused(given):
    with pytest.raises(ortolan.errors.InvalidArgument, match="the input 'x'"):
        ortolan.InferenceSession(identity(np.dtype("i4"))).run(None, {"x": given})


def test_any_text_survives():
    texts = ["a\0b", "\udcff", "ü"]
    session = ortolan.InferenceSession(identity(np.dtype(object)))
    for given in (texts, np.array([b"a\0b", b"\xff", "ü".encode()]), np.array(texts, ">U3")):
        assert session.run(None, {"x": given})[0].tolist() == texts
    with pytest.raises(ortolan.errors.InvalidArgument, match="NUL"):
        session.run(["y\0"], {"x": texts})


@pytest.mark.parametrize("options", [None, ortolan.RunOptions()])
def test_ctrl_c_ends_a_run(options):
    session = ortolan.InferenceSession(ENDLESS)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Event().wait(0.02)
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run(None, {"x": [1]}, options)
    assert ortolan.InferenceSession(NEGATE).run(["shape"], {"x": X}, options)[0].tolist() == [2, 3]


def test_the_command_refuses_to_run_a_program_that_it_cannot_switch():
    environment = os.environ | {"PYTHONPATH": str(SITE_PACKAGES)}
    command = [sys.executable, "-m", "ortolan", "-c", "print('ran')"]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "has not read ortolan.pth" in ended.stderr


EXIT_WHILE_AT_WORK = """
import sys, threading, time, numpy as np, ortolan
model = sys.stdin.buffer.read()
session = ortolan.InferenceSession(model)
ortolan.set_default_logger_callback(lambda *record: time.sleep(0.01), 0)
def forever(work):
    while True:
        work()
for work in (
    lambda: session.run(None, {"x": np.ones((1000, 3), np.float32)}),
    lambda: session.run(None, {"x": [[1, 2, 3]] * 1000}),
    lambda: ortolan.InferenceSession(model),
):
    threading.Thread(target=forever, args=[work], daemon=True).start()
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)
sys.slow_exit = SlowExit()
time.sleep(0.1)
"""


def test_the_interpreter_exits_while_daemon_threads_work():
    environment = os.environ | {"PYTHONPATH": str(SITE_PACKAGES)}
    ended = subprocess.run([sys.executable, "-c", EXIT_WHILE_AT_WORK], input=NEGATE, env=environment, check=False)
    assert ended.returncode == 0


@pytest.mark.parametrize("by_path", [False, True])
def test_sessions_pickle_with_their_options(tmp_path, monkeypatch, by_path):
    model = parse("(float[n, 3] x) => (float[n, 3] y) <float[3] w = {1, 1, 1}> { y = Mul(x, w) }")
    (tmp_path / "m.onnx").write_bytes(model)
    monkeypatch.chdir(tmp_path)
    options = ortolan.SessionOptions()
    options.add_initializer("w", ortolan.OrtValue.ortvalue_from_numpy(X[1]))
    session = ortolan.InferenceSession("m.onnx" if by_path else model, options)
    monkeypatch.chdir("/")
    assert (model in pickle.dumps(session)) != by_path
    for twin in (pickle.loads(pickle.dumps(session)), copy.deepcopy(session), copy.copy(session)):
        np.testing.assert_array_equal(twin.run(None, {"x": X})[0], X * X[1])


def test_a_seed_and_a_log_function(monkeypatch):
    monkeypatch.setattr(ortolan._process.DEFAULTS, "seed", None)
    model, lines = parse("() => (float[9] y) { y = RandomNormal<shape = [9]>() }"), []
    ortolan.set_default_logger_callback(lambda *record: lines.append(record[-1]), 1)
    draws = [ortolan.set_seed(seed) or ortolan.InferenceSession(model).run(None, {})[0].tolist() for seed in (1, 1, 2)]
    ortolan.set_default_logger_callback(None)
    assert draws[0] == draws[1] != draws[2]
    assert "compiled 1 nodes" in lines[0]


def test_the_stub_names_what_the_native_module_has():
    def names(body):
        return {getattr(item, "name", None) or item.target.id for item in body if not isinstance(item, ast.ImportFrom)}

    def public(found):
        return {name for name in found if not name.startswith("__")}

    stub = ast.parse((SITE_PACKAGES / "ortolan/_native.pyi").read_text()).body
    assert names(stub) == public(vars(ortolan._native))
    for kind in (item for item in stub if isinstance(item, ast.ClassDef)):
        assert public(names(kind.body)) == public(vars(getattr(ortolan._native, kind.name)))


def test_the_example_in_the_docs_runs():
    code = (
        re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1] + "print(probabilities.shape)"
    )
    environment = os.environ | {"PYTHONPATH": str(SITE_PACKAGES)}
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment) == b"(1, 10)\n"
