"""InferenceSession, as onnxruntime has it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tindra import _native
from tindra._arguments import ModelLike, model_source, session_options
from tindra._options import RunOptions, SessionOptions
from tindra._providers import Provider, choose_providers
from tindra.errors import CancelledError

_SEVERITY_OF_ERRORS = 3


@dataclass(frozen=True)
class NodeArg:
    """An input or output as the model declares it."""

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
        self._options = SessionOptions() if sess_options is None else sess_options
        self._session = _native.Session.open(model_source(path_or_bytes), session_options(self._options))
        if self._options.log_severity_level < _SEVERITY_OF_ERRORS:
            for warning in self._warnings():
                warnings.warn(warning, stacklevel=2)

    def _warnings(self) -> list[str]:
        found = self._session.warnings()
        if self._options.optimized_model_filepath:
            found.append("optimized_model_filepath is ignored. Use tindra.optimize")
        if self._options.enable_profiling:
            found.append("enable_profiling is ignored. Use tindra.bench with profile=True")
        return found

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all for None: an array for a tensor, a list for a sequence, None for an empty
        optional. They are the caller's to keep and to change."""
        if run_options is not None and run_options.terminate:
            raise CancelledError("the run was not started, since RunOptions.terminate is set")
        return self._session.run(output_names, input_feed)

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
        return self._options
