import ctypes
import subprocess
import sys
from pathlib import Path

import pytest

import ortolan
from ort_client import ROOT, Runtime

MODEL = ROOT / "examples/digits/model.onnx"
PACKAGE = Path(ortolan.__file__).parent


def test_the_command_is_installed():
    assert b"probabilities" in subprocess.check_output([Path(sys.executable).with_name("ortolan"), "run", MODEL])


@pytest.mark.parametrize("name", ["libonnxruntime.so", "libonnxruntime.so.1", "libonnxruntime.so.1.16.3"])
def test_each_name_gives_the_library(name):
    assert Runtime(PACKAGE / "lib" / name).raw("GetBuildInfoString", returns=ctypes.c_char_p).startswith(b"Ortolan")


def test_a_program_that_was_linked_to_an_old_release_runs(tmp_path):
    (tmp_path / "old.c").write_text("void OrtGetApiBase(void) {}")
    (tmp_path / "old.map").write_text("VERS_1.16.3 { global: OrtGetApiBase; };")
    old = "-shared -fPIC old.c -o old.so -Wl,--version-script=old.map,-soname,libonnxruntime.so.1.16.3"
    subprocess.check_call(["cc", *old.split()], cwd=tmp_path)
    subprocess.check_call(["cc", "-I", ROOT / "include", ROOT / "tests/clients/c_client.c", "old.so"], cwd=tmp_path)
    subprocess.check_call([tmp_path / "a.out", MODEL], env={"LD_LIBRARY_PATH": PACKAGE / "lib"})


def test_licences_are_included():
    assert {"highway.txt", "nanobind.txt", "re2.txt"} <= {file.name for file in (PACKAGE / "licences").iterdir()}
