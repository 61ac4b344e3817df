"""Plugin execution providers, and their devices."""

import os
from dataclasses import dataclass, field

from ortolan import _native
from ortolan._enums import OrtHardwareDeviceType
from ortolan.errors import InvalidArgument

CPU = "CPUExecutionProvider"


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType
    vendor_id: int
    vendor: str
    device_id: int
    metadata: dict[str, str]


@dataclass(frozen=True)
class OrtEpDevice:
    """Equal to its counterpart in another process, so that options with it can be pickled."""

    _address: int = field(compare=False, repr=False)
    ep_name: str
    ep_vendor: str
    ep_metadata: dict[str, str] = field(compare=False)
    ep_options: dict[str, str]
    _has_memory: bool = field(repr=False)
    device: OrtHardwareDevice

    def _current_address(self) -> int:
        for device in get_ep_devices():
            if device == self:
                return device._address
        raise InvalidArgument(f"the library of the provider {self.ep_name!r} is not registered")


@dataclass(frozen=True)
class OrtEpAssignedNode:
    name: str
    domain: str
    op_type: str


@dataclass(frozen=True)
class OrtEpAssignedSubgraph:
    ep_name: str
    _nodes: list[OrtEpAssignedNode]

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        return list(self._nodes)


def register_execution_provider_library(name: str, path: str | os.PathLike[str]) -> None:
    _native.register_library(name, os.fspath(path))


def unregister_execution_provider_library(name: str) -> None:
    """Sessions that use it keep working. Values on its device must be gone."""
    _native.unregister_library(name)


def get_ep_devices() -> list[OrtEpDevice]:
    return [
        OrtEpDevice(*own, device=OrtHardwareDevice(OrtHardwareDeviceType(kind), *hardware))  # type: ignore[misc]
        for *own, (kind, *hardware) in _native.describe_devices()
    ]


def get_available_providers() -> list[str]:
    return list(dict.fromkeys([*(device.ep_name for device in get_ep_devices() if device.ep_name != CPU), CPU]))


def get_all_providers() -> list[str]:
    return get_available_providers()


def memory_named(device_type: str, device_id: int = 0, vendor_id: int = -1) -> int:
    """The address of the device that has this memory, or 0 for the processor."""
    if device_type.lower() == "cpu":
        return 0
    fitting = [
        own._address
        for own in get_ep_devices()
        if own._has_memory
        and vendor_id in (-1, own.device.vendor_id)
        and (own.device.type.name == device_type.upper() or own.ep_name.lower().startswith(device_type.lower()))
    ]
    if device_id >= len(fitting):
        raise InvalidArgument(f"no registered plugin has the memory of device {device_id} of the type {device_type!r}")
    return fitting[device_id]
