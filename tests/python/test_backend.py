"""The ONNX project's own operator tests, as far as they use what we support."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from ort_client import OrtError

NOT_IMPLEMENTED = 9
# These divide by a fractional length. The specification's text says the length of the resized tensor.
AGAINST_THE_TEXT = {f"test_resize_downsample_scales_{mode}_align_corners" for mode in ("linear", "cubic")}


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def test_what_loads_is_right(engine):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if case.name not in AGAINST_THE_TEXT]
    passed, failures = 0, []
    for case, optimize in ((case, optimize) for case in cases for optimize in (True, False)):
        try:
            session = engine.load(case.model, optimize=optimize)
            for inputs, outputs in case.data_sets * 2:
                results = session.run(dict(zip(session.inputs, map(as_array, inputs), strict=True)))
                for got, wanted in zip(results, map(as_array, outputs), strict=True):
                    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
                    rtol = max(case.rtol, {"bfloat16": 2**-6, "float16": 2**-9}.get(wanted.dtype.name, 0))
                    np.testing.assert_allclose(got.astype(np.float64), wanted.astype(np.float64), rtol, case.atol)
            passed += optimize
        except (OrtError, AssertionError) as error:
            if getattr(error, "code", None) != NOT_IMPLEMENTED:
                failures.append(f"{case.name}: {' '.join(str(error).split())[:200]}")
    assert not failures, "\n".join(dict.fromkeys(failures))
    assert passed >= 993
