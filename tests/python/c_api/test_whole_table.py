"""It counts the calls of the other tests in this folder, so its name sorts after theirs."""

import re
from pathlib import Path

import pytest

from .abi import NOT_IMPLEMENTED, SLOTS, Table

FOR_PLUGINS = re.compile(
    r"(ValueInfo|Graph|Node|ExternalInitializerInfo|DeviceEpIncompatibilityDetails|EpAssigned\w+|SyncStream|Session)_"
    r"|(Un)?[rR]egisterExecutionProviderLibrary|\w*(Compatibility|Incompatibility|Weightless|ExternalInitializerInfo)"
    r"|(Create|Release|RunOptionsSet)SyncStream"
)


def test_the_slots_for_plugins_fail_by_name(ours):
    tables = [(ours, [name for name in SLOTS["OrtApi"] if FOR_PLUGINS.match(name)], "OrtApi")]
    for name in ["Compile", "Interop", "Ep"]:
        tables.append(
            (Table(ours, f"Ort{name}Api", getattr(ours, f"Get{name}Api")()), SLOTS[f"Ort{name}Api"], f"Ort{name}Api")
        )
    for table, names, table_name in tables:
        for name in names:
            _, result, parameters = SLOTS[table_name][name]
            if not result.startswith("OrtStatus"):
                assert not getattr(table, name)(*[0] * len(parameters))
                continue
            with pytest.raises(Exception, match=f"^{name} is not implemented in Ortolan$") as caught:
                getattr(table, name)(*[0] * len(parameters))
            assert caught.value.code == NOT_IMPLEMENTED


def test_every_other_slot_was_called_in_both_libraries(request, libraries):
    files = set(Path(__file__).parent.glob("test_*.py"))
    if request.config.option.keyword or not files <= {item.path for item in request.session.items}:
        pytest.skip("not all tests of this folder were run")
    wanted = {name for name in SLOTS["OrtApi"] if not FOR_PLUGINS.match(name)} | set(SLOTS["OrtModelEditorApi"])
    assert wanted - libraries["ortolan"].called == set()
    assert wanted - libraries["peer"].called == {"EnableTelemetryEvents"}
