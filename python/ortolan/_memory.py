"""Where values lie."""

from dataclasses import dataclass

from ortolan import _native
from ortolan._enums import OrtAllocatorType, OrtMemType
from ortolan.errors import InvalidArgument


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgument(f"this takes only the device 'cpu', not {device_type!r}")


class OrtDevice:
    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        check_device(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    """Of its settings, only the most bytes have an effect. Zero means no limit."""

    def __init__(self, max_mem: int | dict[str, int], *_others: int) -> None:
        self.max_mem = max_mem.get("max_mem", 0) if isinstance(max_mem, dict) else max_mem


def create_and_register_allocator(memory_info: OrtMemoryInfo, arena_cfg: OrtArenaCfg | None) -> None:
    """For the sessions with the config entry session.use_env_allocators."""
    check_device(memory_info.name)
    _native.register_arena(arena_cfg.max_mem if arena_cfg else 0)
