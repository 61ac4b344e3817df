"""The ONNX project's own tests, but for training operators and for draws from NumPy's generator."""

import re
import warnings
from pathlib import Path

import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from ort_client import OrtError
from support import assert_same

RANDOM_DRAWS = r"bernoulli|training_dropout(?!_zero_ratio)"
# docs/compatibility.md gives the reasons. Each must fail, so that the list cannot outlive them.
WRONG_EXPECTATIONS = r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = [(case.name, case.model, case.data_sets, case.rtol, case.atol) for case in collect_testcases(None)]
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/simple/*/model.onnx")):
        sets = [
            [[onnx.load_tensor(file) for file in sorted(folder.glob(f"{side}_*.pb"))] for side in ("input", "output")]
            for folder in path.parent.glob("test_data_set_*")
        ]
        found.append((path.parent.name, onnx.load(path), sets, 1e-3, 1e-7))
    return [
        case
        for case in found
        if not re.search(RANDOM_DRAWS, case[0])
        and not any("training" in opset.domain for opset in case[1].opset_import)
    ]


def as_value(x):
    if isinstance(x, list):
        return list(map(as_value, x))
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


@pytest.mark.parametrize("optimize", [True, False])
def test_every_case(engine, cases, optimize):
    surprises = []
    for name, model, sets, rtol, atol in cases:
        failure = None
        try:
            session = engine.load(model, optimize=optimize)
            for inputs, outputs in sets * 2:
                feed = {key: as_value(x) for key, x in zip(session.inputs, inputs, strict=False) if x is not None}
                # A transform has sums in the thousands that cancel to zero.
                assert_same(session.run(feed), list(outputs), rtol, 1e-3 if re.search("dft|stft", name) else atol)
        except (OrtError, AssertionError) as error:
            failure = " ".join(str(error).split())[:200]
        if (failure is None) == bool(re.search(WRONG_EXPECTATIONS, name)):
            surprises.append(f"{name}: {failure}")
    assert not surprises, "\n".join(surprises)
    assert len(cases) > 2200
