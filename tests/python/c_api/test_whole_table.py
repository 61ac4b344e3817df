"""It counts the calls of the other tests in this folder, so its name sorts after theirs."""

from pathlib import Path

import pytest

from .abi import SLOTS


def test_every_slot_for_applications_was_called_in_both_libraries(request, libraries):
    files = set(Path(__file__).parent.glob("test_*.py"))
    if request.config.option.keyword or not files <= {item.path for item in request.session.items}:
        pytest.skip("not all tests of this folder were run")
    wanted = {name for table in ["", "ModelEditor", "Compile", "Interop"] for name in SLOTS[f"Ort{table}Api"]}
    assert wanted - libraries["ortolan"].called - {"GetEpApi"} == set()
    assert wanted - libraries["peer"].called - {"GetEpApi"} == {"EnableTelemetryEvents"}
