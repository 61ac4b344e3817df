import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest

from ort_client import installed_peer
from support import LIBRARY, Engine, instruction_sets


@pytest.fixture(scope="session")
def engines(tmp_path_factory):
    """A library chooses its instruction set once, so each set gets a copy of the library."""
    loaded = {}
    for name in instruction_sets():
        folder = tmp_path_factory.mktemp(name)
        os.environ["ORTOLAN_ISA"] = name
        shutil.copy(LIBRARY.with_name("libortolan_images.so"), folder)
        loaded[name] = Engine(Path(shutil.copy(LIBRARY, folder)), folder)
        del os.environ["ORTOLAN_ISA"]
    return loaded


@pytest.fixture(params=instruction_sets())
def each_engine(request, engines):
    return engines[request.param]


@pytest.fixture
def engine(engines):
    return engines[instruction_sets()[-1]]


@pytest.fixture(scope="session")
def peer(tmp_path_factory):
    """ONNX Runtime, through the same client."""
    return Engine(installed_peer(), tmp_path_factory.mktemp("peer"))


@pytest.fixture
def random(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()) + int(os.environ.get("ORTOLAN_TEST_SEED", "0")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The last test of the C API counts the calls of the others, so they share one process."""
    for item in items:
        if item.path.parent.name == "c_api":
            item.add_marker(pytest.mark.xdist_group("c_api"))
