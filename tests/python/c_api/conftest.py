import shutil

import pytest

from ort_client import installed_peer
from support import LIBRARY

from .abi import Library


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    """Copies, because a library has one environment, which the other tests hold on to."""
    paths = {"ortolan": LIBRARY, "peer": installed_peer()}
    return {
        name: Library(shutil.copy(path, tmp_path_factory.mktemp(name)), name == "peer") for name, path in paths.items()
    }


@pytest.fixture(params=["ortolan", "peer"])
def ort(request, libraries):
    yield libraries[request.param]
    libraries[request.param].release_all()


@pytest.fixture
def ours(libraries):
    yield libraries["ortolan"]
    libraries["ortolan"].release_all()


@pytest.fixture
def theirs(libraries):
    yield libraries["peer"]
    libraries["peer"].release_all()
