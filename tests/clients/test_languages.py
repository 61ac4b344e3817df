"""Builds and runs the clients in examples/."""

import os
import shutil
import subprocess
import sys

from ort_client import ROOT

LIBRARIES = ROOT / "build/lib"
EXAMPLES = ROOT / "examples"


def check_client(*command):
    def run(model):
        variables = os.environ | {"LD_LIBRARY_PATH": str(LIBRARIES)}
        return subprocess.run([*command, model], capture_output=True, text=True, env=variables, check=False)

    said = run(EXAMPLES / "digits/model.onnx")
    assert (said.returncode, said.stdout.split()[:1], said.stdout.split()[2:]) == (
        0,
        ["Ortolan"],
        ["sees", "a", "1"],
    ), said.stderr
    refused = run("absent.onnx")
    assert refused.returncode == 1
    assert "cannot read 'absent.onnx'" in refused.stderr


def test_rust(tmp_path):
    subprocess.check_call(["rustc", "-Dwarnings", EXAMPLES / "rust/classify_digit.rs", "-L", LIBRARIES], cwd=tmp_path)
    check_client(tmp_path / "classify_digit")


def test_java():
    check_client("java", "--enable-native-access=ALL-UNNAMED", EXAMPLES / "java/ClassifyDigit.java")


def test_zig(tmp_path):
    zig = [sys.executable, "-m", "ziglang"]
    shutil.copy(EXAMPLES / "zig/classify_digit.zig", tmp_path)
    (tmp_path / "abi.zig").write_bytes(
        subprocess.check_output([*zig, "translate-c", "-lc", ROOT / "include/ortolan/abi.h"])
    )
    subprocess.check_call(
        [*zig, "build-exe", "classify_digit.zig", "-lc", "-L", LIBRARIES, "-lonnxruntime"], cwd=tmp_path
    )
    check_client(tmp_path / "classify_digit")
