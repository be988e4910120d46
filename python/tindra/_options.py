"""The options of a session and of a run, under onnxruntime's names."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from tindra.errors import InvalidArgumentError


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How a session loads and runs its model. A misspelt field raises AttributeError."""

    intra_op_num_threads: int = 0
    """0: every core that affinity and the container's quota allow."""
    log_severity_level: int = -1
    """3 and above silence the warnings of loading."""

    backend: str = "cpu"
    """Also "reference": plain loops that define what each operator does."""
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
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_verbosity_level: int = 0
    logid: str = ""

    # These promise a file that Tindra does not write, so setting them warns.
    optimized_model_filepath: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    _config_entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Keeps one of onnxruntime's settings. None changes what Tindra does."""
        self._config_entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._config_entries:
            raise InvalidArgumentError(f"the options have no entry {key!r}")
        return self._config_entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    terminate: bool = False
    """While it is set, a run that is given these options does not start."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
