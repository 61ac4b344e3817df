import importlib
import sys

import pytest

from support import SITE_PACKAGES

sys.path.insert(0, str(SITE_PACKAGES))


@pytest.fixture(params=["ortolan", "onnxruntime"])
def ort(request):
    """What both packages must do alike."""
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return getattr(ort, "errors", None) or ort.capi.onnxruntime_pybind11_state
