"""Settings and facts of the whole process."""

from collections.abc import Callable
from dataclasses import dataclass

from ortolan import _native

# It takes the severity, category, log id, location and message.
LogFunction = Callable[[int, str, str, str, str], None]


@dataclass
class Defaults:
    """For the sessions that are made from now on."""

    log_function: LogFunction | None = None
    seed: int | None = None


DEFAULTS = Defaults()


def get_version_string() -> str:
    """The release of ONNX Runtime that this one stands in for."""
    return _native.release


def get_build_info() -> str:
    return _native.build_info


def get_device() -> str:
    return "CPU"


def has_collective_ops() -> bool:
    return False


def set_default_logger_severity(severity: int) -> None:
    """From 0 for verbose to 4 for fatal."""
    _native.set_log_level(severity)


def set_default_logger_callback(callback: LogFunction | None, severity: int = 2) -> None:
    DEFAULTS.log_function = callback
    set_default_logger_severity(severity)


def set_global_thread_pool_sizes(intra_op_num_threads: int = 0, inter_op_num_threads: int = 0) -> None:
    """For the sessions without `use_per_session_threads`. It must come before any session."""
    _native.share_threads(intra_op_num_threads)


def set_seed(seed: int) -> None:
    """For the random operators that have no seed of their own."""
    DEFAULTS.seed = seed


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: there is one verbose level."""


def enable_telemetry_events() -> None:
    """Has no effect: nothing is ever sent."""


def disable_telemetry_events() -> None:
    """Has no effect: nothing is ever sent."""


def preload_dlls(cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None) -> None:
    """Has no effect: the engine needs none of these libraries."""
