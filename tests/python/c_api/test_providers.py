import ctypes as c
import re

import numpy as np
import pytest

from .abi import FAIL, INVALID_ARGUMENT, NEGATE, OK, SLOTS, Pointer, items

VENDORS = [
    name for name in SLOTS["OrtApi"] if re.search("CUDA|ROCM|OpenVINO|TensorRT|MIGraphX|CANN|Dnnl|VitisAI|Gpu", name)
]


def cpu_device(ort):
    return next(
        x for x in items(*ort.GetEpDevices(ort.environment())) if ort.EpDevice_EpName(x) == "CPUExecutionProvider"
    )


def test_the_cpu_is_the_last_provider(ort):
    names, count = ort.GetAvailableProviders()
    assert items(names, count, c.c_char_p)[-1] == "CPUExecutionProvider"
    ort.ReleaseAvailableProviders(names, count)


@pytest.mark.parametrize("name", VENDORS)
def test_a_vendors_provider_is_refused_and_the_options_stay_usable(ort, name):
    if name.startswith("Release"):
        assert getattr(ort, name)(None) is None
        return
    options = ort.options()
    arguments = [
        options if text == "OrtSessionOptions *" else np.zeros(256, np.int64) if "*" in text else 0
        for text in SLOTS["OrtApi"][name][2]
    ]
    assert ort.code(getattr(ort, name), *arguments) in (
        [FAIL, INVALID_ARGUMENT] if name.endswith("CUDA_V2") else [FAIL]
    )
    assert ort.run(ort.session(NEGATE, options), {"x": [1]}) == [-1]


def test_providers_by_name(ort):
    options = ort.options()
    for name in ["QNN", "XNNPACK", "CoreML", "WebGPU", "Abacus"]:
        assert ort.code(ort.SessionOptionsAppendExecutionProvider, options, name, None, None, 0) == INVALID_ARGUMENT
    assert ort.code(ort.GetExecutionProviderApi, "DML", 30) == INVALID_ARGUMENT
    assert ort.code(ort.EnableOrtCustomOps, options) == FAIL
    ort.SessionOptionsAppendExecutionProvider(options, "CPU", None, None, 0)
    assert ort.run(ort.session(NEGATE, options), {"x": [1]}) == [-1]
    assert ort.handle.OrtSessionOptionsAppendExecutionProvider_CPU(Pointer(ort.options()), 1) == 0


def test_forbidding_the_cpu_leaves_nothing_to_run_on(ort):
    assert ort.code(ort.session, NEGATE, ort.options(disable_cpu_ep_fallback="1")) == FAIL


def test_the_cpu_is_a_device(ort):
    device = cpu_device(ort)
    hardware = ort.EpDevice_Device(device)
    listed = (Pointer * ort.GetNumHardwareDevices(ort.env))()
    ort.GetHardwareDevices(ort.env, listed, len(listed))
    assert hardware in listed
    assert (ort.HardwareDevice_Type(hardware), ort.HardwareDevice_DeviceId(hardware)) == (0, 0)
    assert ort.HardwareDevice_VendorId(hardware) == {"AMD": 0x1022, "Intel": 0x8086}.get(
        ort.HardwareDevice_Vendor(hardware), 0
    )
    assert ort.pairs(ort.HardwareDevice_Metadata(hardware)) == ort.pairs(ort.EpDevice_EpOptions(device)) == {}
    assert ort.EpDevice_EpVendor(device) == ort.either("Ortolan", "Microsoft")
    assert "version" in ort.pairs(ort.EpDevice_EpMetadata(device))
    assert [ort.EpDevice_MemoryInfo(device, kind) for kind in (0, 5)] == [None, None]


def test_the_cpus_shared_allocator_does_not_belong_to_its_device(ort):
    device = cpu_device(ort)
    allocator = ort.GetSharedAllocator(ort.env, ort.cpu)
    ort.AllocatorFree(allocator, ort.AllocatorAlloc(allocator, 16))
    assert ort.code(ort.CreateSharedAllocator, ort.env, device, 0, 0, None) == INVALID_ARGUMENT
    assert ort.code(ort.ReleaseSharedAllocator, ort.env, device, 0) == INVALID_ARGUMENT
    assert ort.GetSharedAllocator(ort.env, ort.cpu) == allocator
    assert ort.GetSharedAllocator(ort.env, ort.own("MemoryInfo", ort.CreateMemoryInfo("Cuda", 0, 0, 0))) is None


@pytest.mark.parametrize("way", ["none", "append", "policy", "delegate"])
def test_every_way_of_choosing_a_device_ends_on_the_cpu(ort, way):
    device, options, asked = cpu_device(ort), ort.options(), []

    @c.CFUNCTYPE(
        Pointer, Pointer, c.c_size_t, Pointer, Pointer, c.POINTER(Pointer), c.c_size_t, c.POINTER(c.c_size_t), Pointer
    )
    def select(devices, count, _model, _runtime, selected, _room, selected_count, state):
        asked.append((device in items(devices, count), state))
        selected[0], selected_count[0] = device, 1

    if way == "append":
        ort.SessionOptionsAppendExecutionProvider_V2(options, ort.env, [device], 1, None, None, 0)
    elif way == "policy":
        ort.SessionOptionsSetEpSelectionPolicy(options, 3)
    elif way == "delegate":
        ort.SessionOptionsSetEpSelectionPolicyDelegate(options, select, 6)
    session = ort.session(NEGATE, options)
    assert asked == [(True, 6)] * (way == "delegate")
    assert ort.run(session, {"x": [1]}) == [-1]
    for side in ["Inputs", "Outputs"]:
        found = (Pointer * 1)()
        getattr(ort, f"SessionGetMemoryInfoFor{side}")(session, found, 1)
        assert ort.MemoryInfoGetName(found[0]) == "Cpu"
        getattr(ort, f"SessionGetEpDeviceFor{side}")(session, found, 1)
        assert found[0] == device
    assert ort.code(ort.SetEpDynamicOptions, session, ["ep.dynamic.workload_type"], ["Efficient"], 1) == OK
    assert ort.code(ort.SessionReleaseCapturedGraph, session, 1) == OK
