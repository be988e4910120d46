"""The options of a session and of a run, under onnxruntime's names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from tindra import _native
from tindra.errors import InvalidArgumentError

_SEVERITY_OF_ERRORS = 3
_default_severity = 2


def set_default_logger_severity(severity: int, /) -> None:
    """For sessions whose options set none. 3 and above silence the warnings of loading."""
    global _default_severity
    _default_severity = severity


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Tindra has no verbose log."""


def shows_warnings(severity: int) -> bool:
    return (severity if severity >= 0 else _default_severity) < _SEVERITY_OF_ERRORS


def disable_telemetry_events() -> None:
    """Tindra has none."""


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgumentError(f"the options have no entry {key!r}")
    return entries[key]


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How a session loads and runs its model. A misspelt field raises AttributeError."""

    intra_op_num_threads: int = 0
    """0: every core that affinity and the container's quota allow."""
    log_severity_level: int = -1
    """3 and above silence the warnings of loading."""
    optimized_model_filepath: str = ""
    """Where opening a session also writes the simplified model, as standard ONNX."""
    enable_profiling: bool = False
    """Times every step of every run, until InferenceSession.end_profiling or the session's end."""
    profile_file_prefix: str = "onnxruntime_profile_"

    backend: str = "cpu"
    """Also "cuda", and "reference": plain loops that define what each operator does."""
    precision: str = "float32"
    """Of the cuda back end's convolutions and matrix products: also "tf32" or "float16"."""
    device: int = 0
    """Which GPU the cuda back end uses."""
    exclude_ops: Sequence[str] = ()
    """Operators left to the next back end."""
    disabled_rules: Sequence[str] = ()
    """Rewrites and algorithms switched off, by name."""
    max_batch: int = 0
    """Most samples run at once, where they are independent. 0: chosen by size."""
    memory_limit: int | str = 0
    """Most working memory for one run, in bytes or as "512MB". 0: the machine's memory."""

    # These tune onnxruntime's own machinery, and change nothing here.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_verbosity_level: int = 0
    logid: str = ""

    _config_entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def __setstate__(self, state: tuple[None, dict[str, object]]) -> None:
        """An older pickle lacks the newer fields."""
        SessionOptions.__init__(self)
        for name, value in state[1].items():
            setattr(self, name, value)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Keeps one of onnxruntime's settings. None changes what Tindra does."""
        self._config_entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return _entry(self._config_entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Changes nothing: each input shape gets a plan of its own anyway."""


class RunOptions:
    __slots__ = ("_config_entries", "_stop", "log_severity_level", "log_verbosity_level", "logid")

    def __init__(
        self, *, terminate: bool = False, log_severity_level: int = -1, log_verbosity_level: int = 0, logid: str = ""
    ) -> None:
        self._config_entries: dict[str, str] = {}
        self._stop = _native.StopFlag()
        self.terminate = terminate
        self.log_severity_level, self.log_verbosity_level, self.logid = log_severity_level, log_verbosity_level, logid

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options raise CancelledError, also those in progress on other threads."""
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Only "memory.enable_memory_arena_shrinkage" acts: the session gives back its working memory after the run."""
        self._config_entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return _entry(self._config_entries, key)
