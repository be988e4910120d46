"""InferenceSession, as onnxruntime has it."""

import copy
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tindra import _native
from tindra._arguments import ModelLike, model_content, model_source, session_options
from tindra._optimize import optimize
from tindra._options import RunOptions, SessionOptions, shows_warnings
from tindra._pickling import Origin, Snapshot
from tindra._profiler import Profiler
from tindra._providers import Provider, choose_providers
from tindra._values import IOBinding, OrtValue
from tindra.errors import InvalidArgumentError

_SHRINK = "memory.enable_memory_arena_shrinkage"


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it, with the sizes that loading could infer."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None]
    """A dynamic axis is its name, or None if it has none."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """An open model. It no longer depends on its ONNX files, and any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: ModelLike,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        """Other keyword arguments are onnxruntime's, such as disabled_optimizers, and are ignored."""
        self._providers = choose_providers(providers, provider_options)
        native_options = session_options(sess_options)
        # A copy, since a pickle must have the options that the session was opened with.
        self._options = options = SessionOptions() if sess_options is None else copy.deepcopy(sess_options)
        self._profiler = Profiler(options.profile_file_prefix) if options.enable_profiling else None
        start = time.perf_counter()
        model = model_content(path_or_bytes)
        self._origin = Origin.of(model)
        self._session = _native.Session.open(model_source(model), native_options)
        if self._profiler:
            self._profiler.record("session_initialization", start)
            weakref.finalize(self, self._profiler.save)
        if options.optimized_model_filepath:
            optimize(model, options.optimized_model_filepath, compare=False, threads=native_options.threads)
        if shows_warnings(options.log_severity_level):
            for warning in self._session.warnings():
                warnings.warn(warning, stacklevel=2)

    def __getstate__(self) -> dict[str, Any]:
        snapshot = Snapshot.of(self._session, session_options(self._options))
        return {**vars(self), "_session": snapshot, "_profiler": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._session = state["_session"].restore(self._origin, session_options(self._options))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all for None: an array for a tensor, a list for a sequence, None for an empty
        optional. They are the caller's to keep and to change."""
        if run_options is None and self._profiler is None:
            return self._session.run(output_names, input_feed, None, None)
        options = RunOptions() if run_options is None else run_options
        if not isinstance(options, RunOptions):
            raise InvalidArgumentError(f"expected tindra.RunOptions, got {type(options)}")
        profiler, start = self._profiler, time.perf_counter()
        steps: list[_native.Step] = []
        outputs = self._session.run(output_names, input_feed, options._stop, steps if profiler else None)
        if profiler:
            profiler.record("model_run", start, steps)
        if options._config_entries.get(_SHRINK):
            self.release_working_memory()
        return outputs

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error)`. The error is "" if none."""
        feed = dict(input_feed)

        def run_and_call_back() -> None:
            try:
                outputs, error = self.run(output_names, feed, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        threading.Thread(target=run_and_call_back).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value._value for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feed, run_options)]

    def io_binding(self) -> IOBinding:
        inputs = self.get_inputs() + self.get_overridable_initializers()
        return IOBinding([port.name for port in inputs], [port.name for port in self.get_outputs()])

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if not iobinding._places:
            raise InvalidArgumentError("no output is bound. Call bind_output first")
        iobinding._deliver(self.run(list(iobinding._places), iobinding._inputs, run_options))

    def release_working_memory(self) -> None:
        """Gives back the memory that is kept from run to run, except what runs in progress are using."""
        self._session.release_working_memory()

    def end_profiling(self) -> str:
        """Writes the trace and returns its path, or "" if the session is not profiling."""
        profiler, self._profiler = self._profiler, None
        return profiler.save() if profiler else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiler.start_time_ns if self._profiler else 0

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        self._providers = choose_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """Changes nothing: a failed run is never tried again on another provider."""

    enable_fallback = disable_fallback

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(*port) for port in self._session.inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(*port) for port in self._session.outputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default in the model."""
        return [NodeArg(*port) for port in self._session.optional_inputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._session.metadata())

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def get_session_options(self) -> SessionOptions:
        return copy.deepcopy(self._options)
