"""What versions 31 and 32 append to the tables."""

import ctypes as c

import pytest

from ort_client import Pointer

from .abi import INVALID_ARGUMENT, NOT_IMPLEMENTED, SLOTS


def later_slot(table, name, index, arguments):
    return c.CFUNCTYPE(Pointer, *[Pointer] * arguments)(c.cast(table, c.POINTER(Pointer))[len(SLOTS[name]) + index])


@pytest.mark.parametrize("index", [2, 3], ids=["reader", "writer"])
def test_a_plugin_learns_that_no_function_handles_its_compiled_data(ort, index):
    table, config, function, state = ort.GetEpApi(), Pointer(), Pointer(1), Pointer(1)
    ort.check(later_slot(table, "OrtEpApi", 0, 2)(ort.options(1), c.byref(config)))
    get = later_slot(table, "OrtEpApi", index, 3)
    ort.check(get(config, c.byref(function), c.byref(state)))
    assert (function.value, state.value) == (None, None)
    assert ort.code(ort.check, get(None, c.byref(function), c.byref(state))) == INVALID_ARGUMENT
    later_slot(table, "OrtEpApi", 1, 1)(config)


@pytest.mark.parametrize("index", range(4))
def test_later_compile_slots_fail_cleanly(ort, index):
    if ort.is_peer:
        pytest.skip("it has built them")
    assert ort.code(ort.check, later_slot(ort.GetCompileApi(), "OrtCompileApi", index, 0)()) == NOT_IMPLEMENTED
