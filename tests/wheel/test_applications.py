"""Unmodified packages from PyPI give the same results on the installed wheel as on ONNX Runtime."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ort_client import relative_error


@pytest.mark.parametrize("name", ["sentence_transformers", "fastembed", "rapidocr", "piper", "silero_vad"])
def test_package(tmp_path_factory, name):
    def run(*options):
        folder = tmp_path_factory.mktemp(name)
        subprocess.check_call([sys.executable, *options, Path(__file__).with_name("applications.py"), name, folder])
        return json.loads((folder / "result.json").read_text())

    ours, theirs = run("-m", "ortolan"), run()
    assert (ours["engines"], ours["has_theirs"], theirs["has_theirs"]) == (["ortolan._session"], False, True)
    assert ours["result"]
    if name in ("rapidocr", "silero_vad"):
        assert ours["result"] == theirs["result"]
    else:
        assert relative_error(np.array(ours["result"]), np.array(theirs["result"])) < 1e-3
