"""Unmodified packages from PyPI give the same results on the installed wheel as on ONNX Runtime."""

import json
import subprocess
import sys

import numpy as np
import pytest

from ort_client import ROOT, relative_error


@pytest.mark.parametrize("name", ["sentence_transformers", "fastembed", "rapidocr", "piper", "silero_vad"])
def test_package(tmp_path, name):
    def run(*options):
        command = [sys.executable, *options, ROOT / "bench/applications.py", name, tmp_path]
        return json.loads(subprocess.check_output(command, input=b"\n"))

    ours, theirs = run("-m", "ortolan"), run()
    assert (ours["engines"], ours["has_theirs"], theirs["has_theirs"]) == (["ortolan._session"], False, True)
    assert ours["result"]
    if name in ("rapidocr", "silero_vad"):
        assert ours["result"] == theirs["result"]
    else:
        assert relative_error(np.array(ours["result"]), np.array(theirs["result"])) < 1e-3
