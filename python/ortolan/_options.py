import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ortolan._enums import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, OrtExecutionProviderDevicePolicy
from ortolan._native import LoadOptions, add_provider
from ortolan._process import DEFAULTS
from ortolan._providers import OrtEpDevice, get_ep_devices
from ortolan._value import OrtValue

Choice = tuple[list[OrtEpDevice], dict[str, str]]
Path = str | os.PathLike[str]


def default_threads() -> int:
    """Ray tells a worker its share of the cores in this variable. Zero leaves the choice to the engine."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return int(share) if "RAY_JOB_ID" in os.environ and share.isdecimal() else 0


def choice_named(name: str, options: Mapping[str, str]) -> Choice:
    return [device for device in get_ep_devices() if device.ep_name == name][:1], dict(options)


class SessionOptions:
    intra_op_num_threads: int = 0
    use_per_session_threads: bool = True
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    log_severity_level: int = -1
    logid: str = ""

    # These have no effect here.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0

    def __init__(self) -> None:
        self._config: dict[str, str] = {}
        # Methods of LoadOptions, with their arguments.
        self._calls: list[tuple[Any, ...]] = []
        self._choices: list[Choice] = []
        self._delegate: Callable[..., Sequence[OrtEpDevice]] | None = None
        self._is_canceled = False

    def __setattr__(self, name: str, value: object) -> None:
        if type(self) is SessionOptions and not name.startswith("_") and not hasattr(SessionOptions, name):
            raise AttributeError(f"SessionOptions has no attribute {name!r}")
        super().__setattr__(name, value)

    def __copy__(self) -> "SessionOptions":
        twin = object.__new__(type(self))
        vars(twin).update(
            vars(self), _config=dict(self._config), _calls=list(self._calls), _choices=list(self._choices)
        )
        return twin

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._config:
            raise RuntimeError(f"the session options have no entry {key!r}")
        return self._config[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._calls.append(("fix_named_dimension", name, size))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._calls.append(("fix_denoted_dimension", denotation, size))

    def add_initializer(self, name: str, value: OrtValue) -> None:
        self._calls.append(("add_initializer", name, value, False))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        self._calls += [("add_initializer", *pair, True) for pair in zip(names, values, strict=True)]

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            self._calls.append(("add_file", name, bytes(buffer)[:length]))

    def register_custom_ops_library(self, path: Path) -> None:
        LoadOptions().add_operator_library(os.fspath(path))  # a bad one fails now
        self._calls.append(
            ("add_operator_library", os.path.abspath(path) if os.sep in os.fspath(path) else os.fspath(path))
        )

    def add_provider_for_devices(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> None:
        self._choices.append((list(devices), dict(options)))

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        self._choices.append(choice_named(name, options))

    def has_providers(self) -> bool:
        return bool(self._choices or self._delegate or any(call[0] == "set_policy" for call in self._calls))

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        self._calls.append(("set_policy", int(policy)))

    def set_provider_selection_policy_delegate(self, delegate: Callable[..., Sequence[OrtEpDevice]]) -> None:
        """It gets the devices, two dictionaries that are empty here, and the most devices that it may select."""
        self._delegate = delegate

    def _chosen(self) -> list[Choice]:
        if self._choices or self._delegate is None:
            return self._choices
        selected = self._delegate(get_ep_devices(), {}, {}, 8)
        names = dict.fromkeys(device.ep_name for device in selected)
        return [([device for device in selected if device.ep_name == name], {}) for name in names]

    def set_load_cancellation_flag(self, is_canceled: bool) -> None:
        """Also reaches the loads that are under way with these options."""
        self._is_canceled = is_canceled
        for options in list(_LOADS.get(self, [])):
            options.cancel(is_canceled)

    def _to_native(self, choices: list[Choice] | None = None) -> LoadOptions:
        options = LoadOptions()
        options.set_threads(self.intra_op_num_threads or default_threads())
        options.set_optimization(self.graph_optimization_level)
        options.set_log_id(self.logid)
        if not self.use_per_session_threads:
            options.use_shared_threads()
        if self.optimized_model_filepath:
            options.save_model(os.fspath(self.optimized_model_filepath))
        if self.enable_profiling:
            options.profile(os.fspath(self.profile_file_prefix))
        if self.log_severity_level >= 0:
            options.set_log_level(self.log_severity_level)
        if DEFAULTS.log_function:
            options.set_log_function(DEFAULTS.log_function)
        if DEFAULTS.seed is not None:
            options.set_config("ortolan.seed", str(DEFAULTS.seed % 2**23))
        for key, value in self._config.items():
            options.set_config(key, value)
        for method, *arguments in self._calls:
            getattr(options, method)(*(x._ortvalue if isinstance(x, OrtValue) else x for x in arguments))
        for devices, settings in self._chosen() if choices is None else choices:
            add_provider(options, [device._current_address() for device in devices], settings)
        if any(call[0] == "set_policy" for call in self._calls):
            options.set_config("session.record_ep_graph_assignment_info", "1")
        _LOADS.setdefault(self, weakref.WeakSet()).add(options)
        options.cancel(self._is_canceled)
        return options


_LOADS: weakref.WeakKeyDictionary[SessionOptions, weakref.WeakSet[LoadOptions]] = weakref.WeakKeyDictionary()
