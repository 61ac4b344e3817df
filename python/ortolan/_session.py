import copy
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ortolan._binding import IOBinding
from ortolan._convert import to_value
from ortolan._enums import Kind
from ortolan._native import RunOptions, Session, Value, assignment, set_dynamic_option
from ortolan._options import Path, SessionOptions, choice_named
from ortolan._ports import Declared, ModelMetadata, NodeArg
from ortolan._providers import CPU, OrtEpAssignedNode, OrtEpAssignedSubgraph, get_available_providers
from ortolan._value import OrtValue
from ortolan.errors import Error, InvalidArgument

Providers = Sequence[str | tuple[str, dict[Any, Any]]]
ProviderOptions = Sequence[dict[Any, Any]]


def available(providers: Providers | None, options: ProviderOptions | None) -> dict[str, dict[str, str]]:
    """Those that are here, with their options."""
    providers = [providers] if isinstance(providers, str) else providers or []
    if options and len(options) != len(providers):
        raise ValueError(f"there are {len(providers)} providers, but options for {len(options)}")
    chosen = {}
    for index, provider in enumerate(providers):
        name, own = (provider, options[index] if options else {}) if isinstance(provider, str) else provider
        if name == CPU or name in get_available_providers():
            chosen[name] = {str(key): str(value) for key, value in own.items()}
        else:
            warnings.warn(f"the provider {name!r} is not available, so the CPU takes its place", stacklevel=4)
    return chosen


def ports(described: list[tuple[str, Any]]) -> list[NodeArg]:
    return [NodeArg(name, Declared.of(declared)) for name, declared in described]


class InferenceSession(Session):
    """A loaded model. Any number of threads may run it at once. It pickles as its path, or the bytes it was given."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model must be a path or bytes, but is a {type(path_or_bytes).__name__}")
        # Some subclasses call this again to restore themselves.
        if "_source" not in vars(self):
            Session.__init__(self)
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.path.abspath(path_or_bytes)
        self._sess_options = copy.copy(sess_options) if sess_options else SessionOptions()
        self._background: tuple[int, ThreadPoolExecutor] | None = None
        self._open(sess_options or self._sess_options, available(providers, provider_options))

    def _open(self, options: SessionOptions, providers: dict[str, dict[str, str]]) -> None:
        source, self._asked = self._source, providers
        choices = options._chosen() or [
            choice_named(name, own) for name, own in providers.items() if list(providers) != [CPU]
        ]
        self._load(
            source if isinstance(source, bytes) else os.fsencode(source),
            isinstance(source, str),
            options._to_native(choices),
        )
        used = {devices[0].ep_name: own for devices, own in choices}
        if not choices and options.has_providers():
            used = {name: {} for name, _ in assignment(self) if name != CPU}
        self._provider_options: dict[str, dict[str, str]] = used | {CPU: {}}
        self._providers = list(self._provider_options)
        self._inputs_meta = ports(self._describe_inputs())
        self._outputs_meta = ports(self._describe_outputs())
        self._overridable_initializers = ports(self._describe_initializers())
        self._declared = {port.name: port._declared for port in self._inputs_meta + self._overridable_initializers}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_background": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Session.__init__(self)
        vars(self).update(state)
        self._open(self._sess_options, self._asked)

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._describe_model())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again, unless nothing would change."""
        chosen = available(providers, provider_options)
        if list((chosen | {CPU: {}}).items()) != list(self._provider_options.items()):
            self._open(self._sess_options, chosen)

    def get_provider_graph_assignment_info(self) -> list[OrtEpAssignedSubgraph]:
        return [
            OrtEpAssignedSubgraph(name, [OrtEpAssignedNode(*node) for node in nodes])
            for name, nodes in assignment(self)
        ]

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        for key, value in options.items():
            set_dynamic_option(self, key, value)

    def disable_fallback(self) -> None:
        """Has no effect: a provider's failure is always raised."""

    def enable_fallback(self) -> None:
        """Has no effect: a provider's failure is always raised."""

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(value) for value in self._run_to_values(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._iobinding.run(self, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Such runs take turns on another thread. `callback` gets the outputs, `user_data`, and an error's text."""
        names, feed = output_names and list(output_names), dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            try:
                callback(outputs, user_data, message)
            except Exception as error:
                sys.excepthook(type(error), error, error.__traceback__)

        if self._background is None or self._background[0] != os.getpid():
            self._background = os.getpid(), ThreadPoolExecutor(1)
        self._background[1].submit(work)

    # The native `run` calls these two.

    def _to_value(self, name: str, given: Any) -> Value:
        if name not in self._declared:
            raise InvalidArgument(f"the model has no input {name!r}; its inputs are {list(self._declared)}")
        try:
            return to_value(given, self._declared[name])
        except (Error, ValueError) as error:
            raise InvalidArgument(f"the input {name!r}: {error}") from None

    def _validate_input(self, feed: Mapping[str, Any]) -> None:
        needed = [port.name for port in self._inputs_meta if port._declared.kind != Kind.OPTIONAL]
        if missing := [name for name in needed if name not in feed]:
            raise ValueError(f"the inputs {missing} are missing; the feed has {list(feed)}")
